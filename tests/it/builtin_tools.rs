//! The calculator, the clock, the weather and the web.

use crate::support::*;

fn calculate(home: &Home, expr: &str) -> String {
    home.tool("calculator", json!({"expr": expr}), &[])
}

#[test]
fn the_calculator_reads_expressions_as_models_write_them() {
    let home = Home::new();
    let right = [
        ("0.1+0.2", "= 0.3"),
        ("123 × 456 =", "= 56088 (56,088)"),
        ("2**70", "= 1180591620717411303424"),
        ("（1+2）÷4", "= 0.75"),
        ("1,234,567 + 1", "= 1234568 (1,234,568)"),
        ("round(2/3, 2)", "= 0.67"),
        ("max(1, 250, pow(2, 3))", "= 250"),
        ("min([4, -2, 9])", "= -2"),
        ("sum(100,200,300)", "= 600"),
        ("math.sqrt(1764)", "= 42"),
        ("2*(1,000+1)", "= 2002"),
        ("15% of 80", "= 12"),
        ("17 % 5", "= 2"),
        ("200*(1+10%)", "= 220"),
        ("3万*2", "= 60000 (60,000)"),
        ("2 km to m", "= 2000 m"),
        ("1/3", "≈ 0.3333333333"),
        ("1/3e12", "≈ 0.0000000000003333333333"),
    ];
    for (expr, value) in right {
        let result = calculate(&home, expr);
        assert!(result.ends_with(value), "{result}");
    }
    let (deep, long) = (
        "(".repeat(500) + "1" + &")".repeat(500),
        "1+".repeat(5000) + "1",
    );
    let refused = [
        ("1/0", "zero"),
        ("9^9^9", "too large"),
        ("1,5*2", "comma"),
        ("200+10%", "ambiguous"),
        ("(200+10%)+5", "ambiguous"),
        ("max(1,200, 900)", "comma"),
        ("sum(1,000,2,500)", "comma"),
        ("1万5", "figures"),
        (&deep, "nested"),
        (&long, "in parts"),
        ("(x:x x)(x:x x)", "plain"),
    ];
    for (expr, cause) in refused {
        has!(calculate(&home, expr), "Error", cause);
    }
    has!(calculate(&home, &("-".repeat(3000) + "1")), "= 1");
}

#[test]
fn time_zones_go_by_their_everyday_names() {
    let home = Home::new();
    for (name, offset) in [
        ("Asia/Beijing", "+08:00"),
        ("杭州", "+08:00"),
        ("tokyo", "+09:00"),
        ("GMT-3:30", "-03:30"),
        ("+0545", "+05:45"),
    ] {
        has!(
            home.tool("get_time", json!({"timezone": name}), &[]),
            offset
        );
    }
    has!(
        home.tool("get_time", json!({"timezone": "Europe/Pariss"}), &[]),
        "Did you mean `Europe/Paris`"
    );
}

#[test]
fn the_weather_is_that_of_the_largest_place_and_is_never_made_up() {
    let meteo = Endpoint::answering(|seen| {
        let place = |name, admin1, population| json!({"name": name, "admin1": admin1, "population": population, "latitude": population, "longitude": 1});
        let daily = json!({"time": ["2027-01-04"], "weather_code": [61], "temperature_2m_min": [null], "temperature_2m_max": [4.5], "precipitation_probability_max": [80]});
        match () {
            () if seen.path.contains("latitude=20&") => json_reply(
                json!({"current": {"temperature_2m": -2.5, "weather_code": 3}, "daily": daily}),
            ),
            () if seen.path.contains("%E4%BA%AC%E5%B8%82&language=zh") => {
                json_reply(json!({"results": [place("北京市", "北京市", 20)]}))
            }
            () if seen.path.contains("%E4%BA%AC&language=zh") => {
                json_reply(json!({"results": [place("北京", "重庆市", 1)]}))
            }
            () if seen.path.contains("Down") => error(500, ""),
            () => json_reply(json!({})),
        }
    });
    let mut home = Home::new();
    home.set("AGENT_WEATHER_URL", &meteo.origin);
    let report = home.tool("get_weather", json!({"city": "北京"}), &[]);
    has!(
        report,
        "北京市 now: overcast, -2.5°C\n",
        "2027-01-04: light rain, high 4.5°C, chance of rain 80%",
        "open-meteo.com"
    );
    has!(
        home.tool("get_weather", json!({"city": "Nowhere&x=1"}), &[]),
        "no place called"
    );
    has!(meteo.last().path, "Nowhere%26x%3D1");
    has!(
        home.tool("get_weather", json!({"city": "Down"}), &[]),
        "service failed"
    );
}

#[test]
fn only_a_typed_url_is_fetched_unasked() {
    let site = Endpoint::script([body(
        200,
        "text/html; charset=gbk",
        *b"<script>junk</script><h1>\xb1\xea\xcc\xe2</h1><a href='/x'>link</a>",
    )]);
    let url = format!("{}/page", site.origin);
    let mut home = Home::new();
    home.put("note.txt", &url);
    for flags in [&[][..], &["--allow", "net"], &["-f", "note.txt"]] {
        has!(
            home.model_calls("fetch_url", json!({"url": url}), flags)
                .0
                .exits(4)
                .err,
            "--allow all"
        );
    }
    home.model_calls(
        "fetch_url",
        json!({"url": format!("{url}?leak=1")}),
        &[&url],
    )
    .0
    .exits(4);
    assert_eq!(site.connections(), 0);
    assert_eq!(
        home.model_calls(
            "fetch_url",
            json!({"url": url}),
            &[&format!("总结{url}的内容。")]
        )
        .1,
        "# 标题\n\n[link](/x)"
    );
    has!(
        home.model_calls("fetch_url", json!({"url": "https://site.invalid/"}), &[])
            .0
            .exits(4)
            .err,
        "--allow net"
    );
    has!(
        home.model_calls(
            "fetch_url",
            json!({"url": "file:///etc/hostname"}),
            &["--allow", "all"]
        )
        .1,
        "http://"
    );
}

#[test]
fn a_redirect_may_not_lead_to_another_private_address() {
    let inner = Endpoint::script([say("")]);
    let target = inner.origin.clone();
    let site = Endpoint::answering(move |seen| match seen.path.as_str() {
        "/out" => error(302, "").header("location", &target),
        "/moved" => error(301, "").header("location", "/long"),
        "/loop" => error(302, "").header("location", "/loop"),
        "/huge" => body(200, "text/plain", vec![b'x'; 11 << 20]),
        _ => body(200, "text/plain", "杭".repeat(30_000) + "the end"),
    });
    let home = Home::new();
    let fetch = |path: &str, page| {
        home.tool(
            "fetch_url",
            json!({"url": format!("{}{path}", site.origin), "page": page}),
            &[],
        )
    };
    has!(fetch("/out", 1), "Denied");
    assert_eq!(inner.connections(), 0);
    has!(fetch("/moved", 1), "Page 1 of 3", "page=2");
    has!(fetch("/moved", 3), "the end");
    has!(fetch("/loop", 1), "redirects more than");
    has!(fetch("/huge", 1), "10 MB");
}

#[test]
fn a_share_of_a_number_is_a_number() {
    let home = Home::new();
    for (expr, value) in [
        ("5000*13%", "650"),
        ("26/13%", "200"),
        ("3/4*100%", "75%"),
        ("10% + 5%", "15%"),
        ("10%/3", "0.0333"),
        ("2*7%4", "2"),
        ("200*(1+10%)", "220"),
    ] {
        has!(
            calculate(&home, expr).replace('≈', "="),
            format!("{expr} = {value}")
        );
    }
}

#[test]
fn dates_are_not_read_as_subtractions() {
    let home = Home::new();
    let cases = [
        ("2027-01-04 - 2026-12-25", "= 10 days"),
        ("(2024-03-01)-(2024-02-01) in days", "= 29 days"),
        ("2027-01-04 + 90 days", "= 2027-04-04, a Sunday"),
        ("2027-01-04 - 2 weeks", "= 2026-12-21, a Monday"),
        ("(2027-01-04 - 2026-12-25) * 24", "with dates, write"),
        ("2027-02-30 + 1 day", "with dates, write"),
        ("2027 - 01 - 04", "= 2022"),
        ("2000-50-20", "= 1930"),
        ("2027/01/04 - 2026/12/25", "= 10 days"),
        ("2000/10/4 - 5", "= 45"),
        ("5000-2000-10-10", "= 2980"),
        ("2027-1-4 - 2026-2-5", "= 333 days"),
        ("2027-01-04 - 12 hours", "with dates, write"),
        ("@2027-01-04", "Monday"),
    ];
    for (expr, expected) in cases {
        has!(calculate(&home, expr), expected);
    }
}
