//! The calculator's functions and constants.

use std::f64::consts;

use anyhow::{Context, Result, bail, ensure};
use num_bigint::BigInt;
use num_rational::BigRational;
use num_traits::{Signed, Zero};

use super::number::{Number, TOO_LARGE};
use super::units::Units;
use super::value::Value;

/// These make no sense of one argument, so in `max(100,200)` the comma cannot group thousands.
pub const OF_SEVERAL: &str = "sum avg mean average min max pow mod gcd lcm comb perm";
const OTHERS: &str = "sqrt cbrt abs round floor ceil exp ln log log2 log10 factorial \
sin cos tan asin acos atan radians degrees";
/// 3000! has about 9,000 digits.
const LARGEST_FACTORIAL: i64 = 3_000;

pub fn is_function(name: &str) -> bool {
    OF_SEVERAL
        .split(' ')
        .chain(OTHERS.split(' '))
        .any(|known| known == name)
}

pub fn unknown(name: &str) -> anyhow::Error {
    anyhow::anyhow!("`{name}` is not known; the functions are {OTHERS} {OF_SEVERAL}")
}

pub fn constant(name: &str) -> Option<Number> {
    match name {
        "pi" | "PI" | "π" => Number::from_float(consts::PI).ok(),
        "e" | "E" => Number::from_float(consts::E).ok(),
        _ => None,
    }
}

pub fn call(name: &str, arguments: &[Value], units: &mut Units) -> Result<Value> {
    match (name, arguments) {
        ("sum", [first, others @ ..]) => {
            let mut total = first.clone();
            for other in others {
                total = total.apply("+", other, units)?;
            }
            Ok(total)
        }
        ("avg" | "mean" | "average", _) => {
            let count = Value::Number(Number::from(arguments.len() as i64));
            call("sum", arguments, units)?.apply("/", &count, units)
        }
        ("sqrt" | "abs" | "sin" | "cos" | "tan", [Value::Amount(amount)]) => {
            let result = units.evaluate(&format!("{name}({})", amount.variable), amount.exact)?;
            Ok(Value::Amount(result))
        }
        ("round", [Value::Amount(amount), rest @ ..]) if rest.len() <= 1 => {
            let places = match rest.first() {
                Some(places) => decimal_places(&places.number()?)?,
                None => 0,
            };
            let operation = format!("round({} * 10^({places})) / 10^({places})", amount.variable);
            // fend rounds in floating point.
            Ok(Value::Amount(units.evaluate(&operation, false)?))
        }
        // `round(2/3 * 100%, 1)` asks for 66.7%.
        ("round", [Value::Percentage(_), ..]) => {
            bail!("round the number itself, as in round(2/3*100, 1)")
        }
        _ => {
            let numbers: Result<Vec<Number>> = arguments.iter().map(Value::number).collect();
            Ok(Value::Number(of_numbers(name, &numbers?)?))
        }
    }
}

fn of_numbers(name: &str, arguments: &[Number]) -> Result<Number> {
    let one_over = |degree: i64| Number::from(1).apply("/", &Number::from(degree));
    let by_value = |a: &&Number, b: &&Number| a.value.cmp(&b.value);
    match (name, arguments) {
        ("min", _) => arguments
            .iter()
            .min_by(by_value)
            .cloned()
            .context("min needs numbers"),
        ("max", _) => arguments
            .iter()
            .max_by(by_value)
            .cloned()
            .context("max needs numbers"),
        ("pow", [x, y]) => x.apply("^", y),
        ("mod", [x, y]) => x.apply("%", y),
        ("sqrt", [x]) => x.apply("^", &one_over(2)?),
        ("cbrt", [x]) => x.apply("^", &one_over(3)?),
        ("abs", [x]) => Ok(x.map(Signed::abs)),
        ("floor", [x]) => Ok(x.map(BigRational::floor)),
        ("ceil", [x]) => Ok(x.map(BigRational::ceil)),
        ("round", [x]) => Ok(x.round(0)),
        ("round", [x, places]) => Ok(x.round(decimal_places(places)?)),
        ("factorial", [n]) => arrangements(n, n),
        ("perm", [n, k]) => arrangements(n, k),
        ("comb", [n, k]) => arrangements(n, k)?.apply("/", &arrangements(k, k)?),
        ("gcd", [x, y]) => common_divisor(x, y),
        ("lcm", [x, y]) => Ok(x
            .apply("*", y)?
            .apply("/", &common_divisor(x, y)?)?
            .map(Signed::abs)),
        ("ln", [x]) => Number::from_float(logarithm(x)?),
        ("log" | "log10", [x]) => Number::from_float(logarithm(x)? / consts::LN_10),
        ("log2", [x]) => Number::from_float(logarithm(x)? / consts::LN_2),
        ("log", [x, base]) => {
            Number::from_float(logarithm(x)?)?.apply("/", &Number::from_float(logarithm(base)?)?)
        }
        ("exp", [x]) => Number::from_float(consts::E)?.apply("^", x),
        ("sin" | "cos" | "tan", [x]) => of_angle(name, x.to_float()?),
        ("asin", [x]) => Number::from_float(x.to_float()?.asin()),
        ("acos", [x]) => Number::from_float(x.to_float()?.acos()),
        ("atan", [x]) => Number::from_float(x.to_float()?.atan()),
        ("radians", [x]) => Number::from_float(x.to_float()?.to_radians()),
        ("degrees", [x]) => Number::from_float(x.to_float()?.to_degrees()),
        _ => bail!("{name} does not take {} arguments", arguments.len()),
    }
}

fn decimal_places(places: &Number) -> Result<i32> {
    match places.small_whole() {
        Some(places @ -40..=40) => Ok(places as i32),
        _ => bail!("round takes a whole number of decimal places, up to 40"),
    }
}

fn logarithm(x: &Number) -> Result<f64> {
    ensure!(
        x.value.is_positive(),
        "a logarithm needs a number above zero"
    );
    // Near 1, the digits that matter are those of the difference.
    let excess = x.apply("-", &Number::from(1))?.to_float()?;
    if excess.abs() < 0.5 {
        return Ok(excess.ln_1p());
    }
    Ok(x.to_float()?.ln())
}

/// In how many orders `k` things can be taken from `n`.
fn arrangements(n: &Number, k: &Number) -> Result<Number> {
    let (Some(all @ 0..), Some(taken @ 0..)) = (n.small_whole(), k.small_whole()) else {
        bail!("a factorial needs a whole number from 0 to {LARGEST_FACTORIAL}");
    };
    ensure!(taken <= LARGEST_FACTORIAL, TOO_LARGE);
    let product: BigInt = (0..taken).map(|step| BigInt::from(all - step)).product();
    Number::new(product.into(), n.exact && k.exact)
}

fn common_divisor(x: &Number, y: &Number) -> Result<Number> {
    let (Some(mut a), Some(mut b)) = (x.whole(), y.whole()) else {
        bail!("gcd and lcm need whole numbers");
    };
    ensure!(x.exact && y.exact, "gcd and lcm need exact numbers");
    while !b.is_zero() {
        let remainder = &a % &b;
        a = b;
        b = remainder;
    }
    Number::new(a.abs().into(), true)
}

fn of_angle(name: &str, radians: f64) -> Result<Number> {
    ensure!(radians.abs() < 1e6, "the angle is too large to work with");
    // Floating point has no exact π, so it gives 1e-16 for sin(π). Anything as small as that is zero.
    let noise = radians.abs() * 1e-15;
    let cleaned = |value: f64| if value.abs() < noise { 0.0 } else { value };
    let sine = Number::from_float(cleaned(radians.sin()))?;
    let cosine = Number::from_float(cleaned(radians.cos()))?;
    match name {
        "sin" => Ok(sine),
        "cos" => Ok(cosine),
        _ => sine.apply("/", &cosine),
    }
}
