use proptest::prelude::*;

use super::evaluate::calculate;

#[track_caller]
fn check(cases: &[(&str, &str)]) {
    let mut wrong = Vec::new();
    for (expression, expected) in cases {
        let result = calculate(expression).unwrap_or_else(|error| format!("Error: {error}"));
        if result != format!("{expression} {expected}") {
            wrong.push(format!("{expression} {expected}, but got: {result}"));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn arithmetic_is_exact() {
    check(&[
        ("0.1+0.2", "= 0.3"),
        ("123 × 456", "= 56088 (56,088)"),
        ("3 x 4", "= 12"),
        ("2**70", "= 1180591620717411303424"),
        ("（1+2）÷4", "= 0.75"),
        ("1,234,567 + 1", "= 1234568 (1,234,568)"),
        ("2(1,000+1)", "= 2002"),
        ("1000//3", "= 333"),
        ("-7//2", "= -4"),
        ("-7 mod 3", "= 2"),
        ("2*7%4", "= 2"),
        ("-2^2", "= -4"),
        ("2^3^2", "= 512"),
        ("2^-2", "= 0.25"),
        ("(-8)^(1/3)", "= -2"),
        ("5! + 3²", "= 129"),
        ("3万亿/1亿", "= 30000 (30,000)"),
        ("1.5 million / 1000", "= 1500"),
        ("1.5e3 + .5", "= 1500.5"),
        ("0xff + 0b1", "= 256"),
        ("255 in hex", "= 0xff"),
        ("1/3", "≈ 0.3333333333"),
        ("-2/300", "≈ -0.006666666667"),
        ("1/3e12", "≈ 3.3333333333e-13"),
        ("10^20/3", "≈ 33333333333333333333.3333333333"),
        ("1000*(1+0.05/365)^(365*30)", "≈ 4481.228688525"),
    ]);
}

#[test]
fn functions_are_exact_or_say_that_they_are_not() {
    check(&[
        ("round(2/3, 2)", "= 0.67"),
        ("round(1.005, 2)", "= 1.01"),
        ("round(1250, -2)", "= 1300"),
        ("floor(10^30/7)", "= 142857142857142857142857142857"),
        ("max(1, 250, pow(2, 3))", "= 250"),
        ("min([4, -2, 9])", "= -2"),
        ("sum(100,200,300)", "= 600"),
        ("mean(1, 2)", "= 1.5"),
        ("math.sqrt(1764) + √4", "= 44"),
        ("sqrt(1,764)", "= 42"),
        (
            "comb(52, 5) - lcm(4, 6) - gcd(4, 6)",
            "= 2598946 (2,598,946)",
        ),
        ("sqrt(2)", "≈ 1.4142135624"),
        ("sqrt(2)*10^20", "≈ 1.4142135624e20"),
        ("2pi", "≈ 6.2831853072"),
        ("floor(ln(243)/ln(3))", "≈ 5"),
        ("log10(1000) + log2(8)", "≈ 6"),
        ("log(100)", "≈ 2 (log(x) is base 10; ln(x) is natural)"),
        (
            "sin(pi)",
            "≈ 0 (angles are in radians; for degrees, write sin(30°))",
        ),
        ("sin(30°)", "= 0.5"),
        ("cos(radians(60))", "≈ 0.5"),
    ]);
}

#[test]
fn a_percentage_is_a_number() {
    check(&[
        ("15% of 80", "= 12"),
        ("5000*13%", "= 650"),
        ("26/13%", "= 200"),
        ("1e1%*200", "= 20"),
        ("200*(1+10%)", "= 220"),
        ("3/4*100%", "= 75%"),
        ("10% + 5%", "= 15%"),
        ("1/8 to %", "= 12.5%"),
    ]);
}

#[test]
fn units_are_converted() {
    check(&[
        ("2 km to m", "= 2000 m"),
        ("5 km in miles", "≈ 3.1068559612 miles"),
        ("round(5 km to miles, 2)", "≈ 3.11 miles"),
        ("3 in to cm", "= 7.62 cm"),
        ("2.54 cm in in", "= 1 inch"),
        ("5 ft 3 in in cm", "= 160.02 cm"),
        ("100 km / 2 h", "= 50 km / h"),
        ("36 km/h to m/s", "= 10 m / s"),
        ("1/2 kg to g", "= 500 g"),
        ("-40 °C to °F", "= -40 °F"),
        ("98.6 fahrenheit to celsius", "= 37 celsius"),
        (
            "100 degrees celsius to degrees fahrenheit",
            "= 212 fahrenheit",
        ),
        ("36 km per hour to m/s", "= 10 m / s"),
        ("3 m * 4 m to m²", "= 12 m^2"),
        ("1 acre to square feet", "= 43560 feet^2"),
        ("2^10 MiB to GiB", "= 1 GiB"),
        ("2 hours + 30 min to min", "= 150 mins"),
        ("1 nm to km", "= 0.000000000001 km"),
        ("1 nm to miles", "≈ 0.0000000000006213711922 miles"),
    ]);
}

#[test]
fn dates_are_not_read_as_subtractions() {
    check(&[
        ("2027-01-04 - 2026-12-25", "= 10 days"),
        ("2027/01/04 - 2026/12/25", "= 10 days"),
        ("'2027-1-4' - '2026-2-5'", "= 333 days"),
        ("(2024-03-01)-(2024-02-02) in weeks", "= 4 weeks"),
        ("(2027-01-04 - 2026-12-25 + 1) * 200", "= 2200"),
        ("2027-01-04 + 90 days", "= 2027-04-04, a Sunday"),
        ("2027-01-04 - 2 weeks", "= 2026-12-21, a Monday"),
        ("2024-01-31 + 1 month", "= 2024-02-29, a Thursday"),
        ("@2027-01-04", "= 2027-01-04, a Monday"),
        ("2027 - 01 - 04", "= 2022"),
        ("1200/12/2", "= 50"),
        ("2000-50-20", "= 1930"),
    ]);
    assert!(calculate("today + 3 days").unwrap().contains(", a "));
}

#[test]
fn what_is_unclear_or_too_large_is_refused() {
    let deep = "(".repeat(500) + "1" + &")".repeat(500);
    let signs = "-".repeat(3_000) + "1";
    let long = "1+".repeat(5_000) + "1";
    let cases = [
        ("1/0", "zero"),
        ("0^-1", "zero"),
        ("tan(pi/2)", "zero"),
        ("sqrt(-1)", "not a real number"),
        ("9^9^9", "too large"),
        ("1e999999999", "too large"),
        ("100000!", "too large"),
        ("0.5^99999999", "too small"),
        ("1.1^1000.5 % 7", "exactly enough"),
        ("1,5*2", "comma"),
        ("max(1,200, 900)", "comma"),
        ("sum(1,000,2,500)", "comma"),
        ("log(1,500)", "comma"),
        ("200+10%", "ambiguous"),
        ("17 % -5", "ambiguous"),
        ("6/2(1+2)", "two ways"),
        ("5!!", "two ways"),
        ("2²³", "with ^"),
        ("1万5", "figures"),
        ("1 000 + 1", "missing"),
        ("1.2.3", "missing"),
        ("(1+2", "not closed"),
        ("1+", "not complete"),
        ("1 << 3", "no meaning"),
        ("d6", "not known"),
        ("3 sqrt", "not a known unit"),
        ("5 apples", "not a known unit"),
        ("10^15 to roman", "not a known unit"),
        ("1 km + 1 kg", "cannot convert"),
        ("2027-02-30 + 1 day", "no day"),
        ("2027-01-04 - 12 hours", "with dates"),
        ("2000/10/4 - 5", "with dates"),
        ("2000/10/4", "with dates"),
        (&deep, "nested"),
        (&signs, "nested"),
        (&long, "in parts"),
    ];
    for (expression, cause) in cases {
        let result = calculate(expression).map_err(|error| error.to_string());
        assert!(
            result.as_ref().is_err_and(|error| error.contains(cause)),
            "{expression:.40}: {result:?}"
        );
    }
}

/// An expression, with its value worked out apart from the calculator's own arithmetic.
#[derive(Clone, Debug)]
struct Known {
    text: String,
    /// How tightly its outermost sign binds: 0 for a sum, and 4 for what never needs brackets.
    level: u8,
    /// Numerator and denominator. `None` after a division by zero or an overflow.
    value: Option<(i128, i128)>,
}

impl Known {
    /// The text, in brackets only if a sign of `level` would otherwise split it.
    fn at(&self, level: u8) -> String {
        if self.level < level {
            format!("({})", self.text)
        } else {
            self.text.clone()
        }
    }
}

fn combine(sign: &str, (a, b): (i128, i128), (c, d): (i128, i128)) -> Option<(i128, i128)> {
    let ad = a.checked_mul(d)?;
    let cb = c.checked_mul(b)?;
    let bd = b.checked_mul(d)?;
    let floor = || (ad * cb.signum()).checked_div_euclid(cb.abs());
    match sign {
        "+" => Some((ad.checked_add(cb)?, bd)),
        "-" => Some((ad.checked_sub(cb)?, bd)),
        "*" | "×" => Some((a.checked_mul(c)?, bd)),
        "/" | "÷" => (c != 0).then_some((ad * cb.signum(), cb.abs())),
        "//" => Some((floor()?, 1)),
        _ => Some((ad.checked_sub(floor()?.checked_mul(cb)?)?, bd)),
    }
}

fn known() -> impl Strategy<Value = Known> {
    let whole = (0..2_000i128).prop_map(|n| (n.to_string(), (n, 1)));
    let decimal = (0..10_000i128).prop_map(|n| (format!("{}.{:02}", n / 100, n % 100), (n, 100)));
    let number = prop_oneof![whole, decimal].prop_map(|(text, value)| Known {
        text,
        level: 4,
        value: Some(value),
    });
    number.prop_recursive(4, 12, 2, |inner| {
        let signs = proptest::sample::select(&["+", "-", "*", "×", "/", "÷", "//", "mod"][..]);
        let binary = (inner.clone(), signs, inner.clone()).prop_map(|(left, sign, right)| {
            let level = if matches!(sign, "+" | "-") { 0 } else { 1 };
            Known {
                text: format!("{} {sign} {}", left.at(level), right.at(level + 1)),
                level,
                value: left
                    .value
                    .zip(right.value)
                    .and_then(|(left, right)| combine(sign, left, right)),
            }
        });
        let negated = inner.clone().prop_map(|x| Known {
            text: format!("-{}", x.at(2)),
            level: 2,
            value: x.value.map(|(a, b)| (-a, b)),
        });
        let power = (inner, 0..4u32).prop_map(|(x, n)| Known {
            text: format!("{}^{n}", x.at(4)),
            level: 3,
            value: x
                .value
                .and_then(|(a, b)| a.checked_pow(n).zip(b.checked_pow(n))),
        });
        prop_oneof![4 => binary, 1 => negated, 1 => power]
    })
}

proptest! {
    #![proptest_config(crate::util::testing::config())]

    #[test]
    fn every_result_is_that_of_exact_fractions(known in known()) {
        use num_rational::BigRational;
        use num_traits::Signed;

        prop_assume!(known.value.is_some());
        let (above, below) = known.value.unwrap();
        let expected = BigRational::new(above.into(), below.into());

        let line = calculate(&known.text).unwrap();
        let words: Vec<&str> = line[known.text.len()..].split_whitespace().collect();
        let (figures, exponent) = words[1].split_once('e').unwrap_or((words[1], "0"));
        let decimals = figures.split_once('.').map_or(0, |(_, decimals)| decimals.len() as i32);
        let ten = BigRational::from_integer(10.into());
        let digits: BigRational = figures.replace('.', "").parse().unwrap();
        let shown = digits * ten.pow(exponent.parse::<i32>().unwrap() - decimals);
        if words[0] == "=" {
            prop_assert_eq!(shown, expected, "{}", line);
        } else {
            prop_assert!((shown - &expected).abs() <= expected.abs() * ten.pow(-9), "{}", line);
        }
    }

    #[test]
    fn no_text_makes_it_panic(pieces in proptest::collection::vec(
        "[0-9]{1,4}|[-+*/^%!(),. \\[\\]²√万]|to |in |km|sqrt|round\\(|max\\(|2027-01-04|days|e|0x|\\PC", 0..14,
    )) {
        let _ = calculate(&pieces.concat());
    }
}
