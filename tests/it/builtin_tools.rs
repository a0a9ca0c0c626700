//! The calculator, the clock, the weather and the web.

use crate::support::*;

#[test]
fn the_calculator_answers_with_the_expression_or_says_why_not() {
    let home = Home::new();
    let calculate = |expr: &str| home.tool("calculator", json!({"expr": expr}), &[]);
    assert_eq!(calculate("123 × 456 ="), "123 × 456 = 56088 (56,088)");
    has!(calculate("2027-01-04 + 90 days"), "= 2027-04-04, a Sunday");
    has!(calculate("1 << 3"), "Error", "plain expression");
    has!(
        calculate(&("sqrt(".repeat(39) + "1" + &")".repeat(39))),
        "= 1"
    );
    has!(calculate(&("1 m+".repeat(200) + "1 m")), "= 201 m");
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
        let asks = |part| seen.path.contains(part);
        if asks("latitude=20&") {
            json_reply(
                json!({"current": {"temperature_2m": -2.5, "weather_code": 3}, "daily": daily}),
            )
        } else if asks("%E4%BA%AC%E5%B8%82&language=zh") {
            json_reply(json!({"results": [place("北京市", "北京市", 20)]}))
        } else if asks("%E4%BA%AC&language=zh") {
            json_reply(json!({"results": [place("北京", "重庆市", 1)]}))
        } else if asks("Down") {
            error(500, "")
        } else {
            json_reply(json!({}))
        }
    });
    let mut home = Home::new();
    home.set("AGENT_WEATHER_URL", &meteo.origin);
    let report = home.tool("get_weather", json!({"city": "北京", "days": 1}), &[]);
    has!(meteo.last().path, "forecast_days=2");
    has!(
        report,
        "北京市 now: overcast, -2.5°C\n",
        "Today Monday 2027-01-04: light rain, high 4.5°C, chance of rain 80%",
        "open-meteo.com"
    );
    has!(
        home.tool("get_weather", json!({"city": "Nowhere&x=1"}), &[]),
        "no place called"
    );
    has!(meteo.last().path, "Nowhere%26x%3D1");
    has!(
        home.tool("get_weather", json!({"city": "北京，四川"}), &[]),
        "no place fits",
        "北京, 重庆市",
        !"°C"
    );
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
}

#[test]
fn arguments_too_deep_to_save_are_refused_and_the_session_goes_on() {
    let mut home = Home::new();
    let deep = (0..124).fold(json!([]), |inner, _| json!([inner]));
    let (_, told) = home.model_calls("calculator", json!({"expr": "1", "x": deep}), &[]);
    has!(told, "nested more than 100 deep");
    home.ask([say("Done.")], &["-c", "Go on."]).0.exits(0);
}
