//! A fraction of any size that knows whether it is exact. Roots, logarithms and angles go through floating point,
//! and all that is made from them is marked as approximate.

use anyhow::{Context, Result, ensure};
use num_bigint::BigInt;
use num_rational::BigRational;
use num_traits::{Pow, Signed, ToPrimitive, Zero};

/// About 10,000 digits. Larger fractions take seconds to reduce, and no model can copy them.
const MOST_BITS: u64 = 33_300;
pub const TOO_LARGE: &str = "the result is too large to work out";
/// How many digits of an approximate number are right. Floating point has 15, and each step loses a little.
const TRUSTED_DIGITS: i32 = 13;
const SHOWN_DECIMALS: i32 = 10;
/// An exact number with more decimals than this is shown rounded.
const MOST_DECIMALS: i32 = 40;

#[derive(Clone, Debug, PartialEq)]
pub struct Number {
    pub value: BigRational,
    pub exact: bool,
}

fn ten_to(exponent: i32) -> BigRational {
    BigRational::from_integer(10.into()).pow(exponent)
}

fn bits(value: &BigRational) -> u64 {
    value.numer().bits().max(value.denom().bits())
}

/// Halves go away from zero, as in school and in spreadsheets.
fn round_to(value: &BigRational, decimals: i32) -> BigRational {
    (value * ten_to(decimals)).round() / ten_to(decimals)
}

/// The place of the first digit: 2 for 345, and -3 for 0.001.
fn magnitude(value: &BigRational) -> i32 {
    let length = |n: &BigInt| n.magnitude().to_string().len() as i32;
    let estimate = length(value.numer()) - length(value.denom());
    if value.abs() < ten_to(estimate) {
        estimate - 1
    } else {
        estimate
    }
}

/// `value` rounded to `decimals`, with no zeros after the last other decimal.
fn decimal_text(value: &BigRational, decimals: i32) -> String {
    let scaled = (value * ten_to(decimals)).round().to_integer();
    let width = decimals as usize + 1;
    let digits = format!("{:0>width$}", scaled.magnitude().to_string());
    let (whole, fraction) = digits.split_at(digits.len() - decimals as usize);
    let sign = if scaled.is_negative() { "-" } else { "" };
    match fraction.trim_end_matches('0') {
        "" => format!("{sign}{whole}"),
        fraction => format!("{sign}{whole}.{fraction}"),
    }
}

impl From<i64> for Number {
    fn from(whole: i64) -> Self {
        Self {
            value: BigRational::from_integer(whole.into()),
            exact: true,
        }
    }
}

impl Number {
    pub fn new(value: BigRational, exact: bool) -> Result<Self> {
        if bits(&value) > MOST_BITS {
            return Self::from_float(Self { value, exact }.to_float()?);
        }
        Ok(Self { value, exact })
    }

    /// `digits` times ten to the power of `exponent`.
    pub fn from_digits(digits: &str, radix: u32, exponent: i32) -> Result<Self> {
        let whole =
            BigInt::parse_bytes(digits.as_bytes(), radix).context("this is not a number")?;
        Self::new(ten_to(exponent) * whole, true)
    }

    pub fn from_float(float: f64) -> Result<Self> {
        ensure!(!float.is_nan(), "the result is not a real number");
        let value = BigRational::from_float(float).context(TOO_LARGE)?;
        Ok(Self {
            value,
            exact: false,
        })
    }

    pub fn to_float(&self) -> Result<f64> {
        let float = self.value.to_f64().context(TOO_LARGE)?;
        ensure!(float.is_finite(), TOO_LARGE);
        ensure!(
            float.is_normal() || self.value.is_zero(),
            "a number is too small to work with"
        );
        Ok(float)
    }

    /// The value, if it is a whole number.
    pub fn whole(&self) -> Option<BigInt> {
        let value = self.trusted();
        value.is_integer().then(|| value.to_integer())
    }

    pub fn small_whole(&self) -> Option<i64> {
        self.whole()?.to_i64()
    }

    /// The value without its doubtful digits, so that `floor(log(243, 3))` is 5 and not the floor of 4.999….
    pub fn trusted(&self) -> BigRational {
        if self.exact {
            return self.value.clone();
        }
        round_to(&self.value, TRUSTED_DIGITS - 1 - magnitude(&self.value))
    }

    pub fn map(&self, function: impl Fn(&BigRational) -> BigRational) -> Self {
        Self {
            value: function(&self.trusted()),
            exact: self.exact,
        }
    }

    pub fn round(&self, decimals: i32) -> Self {
        self.map(|value| round_to(value, decimals))
    }

    /// `sign` is one of `+ - * / // % ^`. `//` rounds down and `%` has the sign of the divisor, as in Python.
    pub fn apply(&self, sign: &str, other: &Self) -> Result<Self> {
        let divides = matches!(sign, "/" | "//" | "%");
        ensure!(!(divides && other.value.is_zero()), "division by zero");
        let value = match sign {
            "+" => &self.value + &other.value,
            "-" => &self.value - &other.value,
            "*" => &self.value * &other.value,
            "/" => &self.value / &other.value,
            "//" => (self.trusted() / other.trusted()).floor(),
            "%" => {
                // A remainder is made of the last digits, which an approximate number does not have.
                ensure!(
                    (self.exact && other.exact) || magnitude(&self.value) < TRUSTED_DIGITS / 2,
                    "the number is not known exactly enough for a remainder"
                );
                self.trusted() - (self.trusted() / other.trusted()).floor() * other.trusted()
            }
            _ => return self.power(other),
        };
        Self::new(value, self.exact && other.exact)
    }

    fn power(&self, exponent: &Self) -> Result<Self> {
        ensure!(
            !(self.value.is_zero() && exponent.value.is_negative()),
            "division by zero"
        );
        if let Some(value) = exact_power(&self.value, &exponent.value) {
            return Self::new(value, self.exact && exponent.exact);
        }
        let size = float_power(&self.value.abs(), exponent.to_float()?)?;
        if !self.value.is_negative() {
            return Self::from_float(size);
        }
        ensure!(
            exponent.value.denom().bit(0),
            "the result is not a real number"
        );
        let is_odd = exponent.value.numer().bit(0);
        Self::from_float(if is_odd { -size } else { size })
    }

    /// The number in figures, and whether they are exact.
    pub fn text(&self) -> (String, bool) {
        if self.exact && (&self.value * ten_to(MOST_DECIMALS)).is_integer() {
            return (decimal_text(&self.value, MOST_DECIMALS), true);
        }
        let value = self.trusted();
        let magnitude = magnitude(&value);
        let lacks_whole_digits = !self.exact && magnitude >= TRUSTED_DIGITS;
        let text = if value.is_zero() {
            "0".to_owned()
        } else if lacks_whole_digits || magnitude < -SHOWN_DECIMALS {
            let leading = decimal_text(&(value / ten_to(magnitude)), SHOWN_DECIMALS);
            format!("{leading}e{magnitude}")
        } else {
            // A small number gets more decimals, so that as many digits say something.
            decimal_text(&value, SHOWN_DECIMALS + (-magnitude - 1).max(0))
        };
        (text, false)
    }
}

/// `None` where the power is irrational or has too many digits.
fn exact_power(base: &BigRational, exponent: &BigRational) -> Option<BigRational> {
    let times = exponent.numer().to_i32()?;
    let degree = exponent.denom().to_u8()?.into();
    if base.is_negative() && degree % 2 == 0 {
        return None;
    }
    let root = BigRational::new(base.numer().nth_root(degree), base.denom().nth_root(degree));
    let least_bits = (bits(&root) - 1) * u64::from(times.unsigned_abs());
    if least_bits > MOST_BITS || Pow::pow(&root, degree) != *base {
        return None;
    }
    Some(root.pow(times))
}

fn float_power(base: &BigRational, exponent: f64) -> Result<f64> {
    let float = |value| Number { value, exact: true }.to_float();
    let excess = float(base - BigInt::from(1))?;
    // In (1 + 0.05/365)^10950, the digits that matter are those after the 1, which a float of the sum would lose.
    let power = if excess.abs() < 0.5 {
        (excess.ln_1p() * exponent).exp()
    } else {
        float(base.clone())?.powf(exponent)
    };
    ensure!(
        power != 0.0 || base.is_zero(),
        "the result is too small to work out"
    );
    Ok(power)
}
