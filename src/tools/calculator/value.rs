//! What a part of an expression comes to, and how two of them combine.

use anyhow::{Context, Result, bail, ensure};
use jiff::civil::Date;

use super::dates;
use super::number::Number;
use super::units::{Amount, Units};

const ADDED_PERCENTAGE: &str = "adding a percentage is ambiguous; write 200*(1+10%) or 200+0.1, and a remainder as mod(17, -5)";

#[derive(Clone)]
pub enum Value {
    Number(Number),
    /// `15%`, held as 0.15.
    Percentage(Number),
    Amount(Amount),
    Date(Date),
    /// From one date to another. Beside a plain number it is one too, as in `(end - start + 1) * 200`.
    Days(i64),
}

impl Value {
    pub fn number(&self) -> Result<Number> {
        match self {
            Self::Number(number) | Self::Percentage(number) => Ok(number.clone()),
            Self::Days(days) => Ok(Number::from(*days)),
            Self::Amount(amount) => bail!("a plain number is needed in place of {}", amount.text),
            Self::Date(_) => bail!(dates::FORMS),
        }
    }

    pub fn amount(&self, units: &mut Units) -> Result<Amount> {
        match self {
            Self::Amount(amount) => Ok(amount.clone()),
            Self::Days(days) => units.amount(&Number::from(*days), "days"),
            other => {
                let number = other.number()?;
                units.evaluate(&number.value.to_string(), number.exact)
            }
        }
    }

    /// `sign` is one of `+ - * / // % ^`.
    pub fn apply(&self, sign: &str, other: &Self, units: &mut Units) -> Result<Self> {
        units.check_time()?;
        match (self, other) {
            (Self::Date(date), _) => apply_to_date(*date, sign, other),
            (Self::Amount(_), _) | (_, Self::Amount(_)) => {
                self.apply_with_units(sign, other, units)
            }
            _ => self.apply_to_numbers(sign, other),
        }
    }

    fn apply_to_numbers(&self, sign: &str, other: &Self) -> Result<Self> {
        let left = self.number()?;
        let right = other.number()?;
        let result = left.apply(sign, &right)?;
        let one = Number::from(1);
        let is_percentage = match (self, sign, other) {
            (Self::Percentage(_), "+" | "-", Self::Percentage(_)) => true,
            // `3/4 * 100%` is how people ask for a percentage.
            (_, "*", Self::Percentage(_)) => right == one,
            // `200 + 10%` is 220 on a desk calculator and 200.1 in a spreadsheet. `1 + 10%` is 1.1 on both.
            (_, "+" | "-", Self::Percentage(_)) if left != one => bail!(ADDED_PERCENTAGE),
            (Self::Percentage(_), "+" | "-", _) if right != one => bail!(ADDED_PERCENTAGE),
            _ => false,
        };
        if is_percentage {
            return Ok(Self::Percentage(result));
        }
        Ok(Self::Number(result))
    }

    fn apply_with_units(&self, sign: &str, other: &Self, units: &mut Units) -> Result<Self> {
        ensure!(
            !matches!(sign, "//" | "%"),
            "`{sign}` takes plain numbers, with no unit"
        );
        if sign == "^" {
            let is_small = other.number()?.to_float()?.abs() <= 10.0;
            ensure!(is_small, "the power of a unit is at most 10");
        }
        let left = self.amount(units)?;
        let right = other.amount(units)?;
        let operation = format!("{} {sign} {}", left.variable, right.variable);
        Ok(Self::Amount(
            units.evaluate(&operation, left.exact && right.exact)?,
        ))
    }

    pub fn negate(&self, units: &mut Units) -> Result<Self> {
        let minus_one = Number::from(-1);
        match self {
            Self::Percentage(number) => Ok(Self::Percentage(number.apply("*", &minus_one)?)),
            // So that it still counts as written, for `date + -3 days`.
            Self::Amount(Amount {
                written: Some((number, unit)),
                ..
            }) => Ok(Self::Amount(
                units.amount(&number.apply("*", &minus_one)?, unit)?,
            )),
            _ => self.apply("*", &Self::Number(minus_one), units),
        }
    }

    /// The value in words and figures, and whether they are exact.
    pub fn text(&self) -> Result<(String, bool)> {
        Ok(match self {
            Self::Number(number) => number.text(),
            Self::Percentage(number) => {
                let (hundredths, exact) = number.apply("*", &Number::from(100))?.text();
                (format!("{hundredths}%"), exact)
            }
            Self::Amount(amount) => (amount.text.clone(), amount.exact),
            Self::Date(date) => (date.strftime("%Y-%m-%d, a %A").to_string(), true),
            Self::Days(days) => (format!("{days} days"), true),
        })
    }
}

fn apply_to_date(date: Date, sign: &str, other: &Value) -> Result<Value> {
    let (count, unit) = match other {
        Value::Date(earlier) if sign == "-" => {
            return Ok(Value::Days(date.since(*earlier)?.get_days().into()));
        }
        Value::Days(days) => (*days, "days"),
        Value::Amount(Amount {
            written: Some((number, unit)),
            ..
        }) => (number.small_whole().context(dates::FORMS)?, unit.as_str()),
        _ => bail!(dates::FORMS),
    };
    match sign {
        "+" => Ok(Value::Date(dates::add(date, count, unit)?)),
        "-" => Ok(Value::Date(dates::add(date, count.saturating_neg(), unit)?)),
        _ => bail!(dates::FORMS),
    }
}
