//! Amounts with units, which fend works out. It is given one operation at a time, and never the model's own text,
//! because its language also has functions, dice and much else that reads like a mistyped sum.

use std::time::Instant;

use anyhow::{Result, anyhow, ensure};

use super::number::{Number, TOO_LARGE};

/// A number with a unit.
#[derive(Clone)]
pub struct Amount {
    /// The fend variable that holds it.
    pub variable: String,
    /// Such as `3.1068559612 miles`.
    pub text: String,
    pub exact: bool,
    /// The number and the unit, if it was written so and not worked out.
    pub written: Option<(Number, String)>,
}

pub struct Units {
    variables: fend_core::Context,
    count: usize,
    deadline: Deadline,
}

struct Deadline(Instant);

impl fend_core::Interrupt for Deadline {
    fn should_interrupt(&self) -> bool {
        Instant::now() > self.0
    }
}

impl Units {
    pub fn new(deadline: Instant) -> Self {
        Self {
            variables: fend_core::Context::new(),
            count: 0,
            deadline: Deadline(deadline),
        }
    }

    pub fn check_time(&self) -> Result<()> {
        ensure!(Instant::now() <= self.deadline.0, TOO_LARGE);
        Ok(())
    }

    pub fn amount(&mut self, number: &Number, unit: &str) -> Result<Amount> {
        self.check_unit(unit)?;
        let mut amount = self.evaluate(&format!("({}) {unit}", number.value), number.exact)?;
        amount.written = Some((number.clone(), unit.to_owned()));
        Ok(amount)
    }

    pub fn convert(&mut self, amount: &Amount, unit: &str) -> Result<Amount> {
        self.check_unit(unit)?;
        self.evaluate(&format!("{} to {unit}", amount.variable), amount.exact)
    }

    fn check_unit(&mut self, unit: &str) -> Result<()> {
        // fend's functions and constants would make something else of the 1.
        let one = self.run(&format!("1 {unit}")).unwrap_or_default();
        let is_unit = one.starts_with("1 ") || one.starts_with("1°");
        ensure!(
            is_unit,
            "`{unit}` is not a known unit; leave it out, or use its English name"
        );
        Ok(())
    }

    /// `operation` is in fend's language, and `exact` says whether its operands were.
    pub fn evaluate(&mut self, operation: &str, exact: bool) -> Result<Amount> {
        self.count += 1;
        let variable = format!("amount{}", self.count);
        let mut text = self.run(&format!("{variable} = ({operation})"))?;
        // fend's ten decimals say little of a tiny amount.
        let size = text.replace('-', "");
        if size.starts_with("approx. 0 ") || size.starts_with("approx. 0.0000") {
            text = self.run(&format!("{variable} to 10 sf"))?;
        }
        Ok(Amount {
            variable,
            text: text.trim_start_matches("approx. ").to_owned(),
            exact: exact && !text.starts_with("approx. "),
            written: None,
        })
    }

    fn run(&mut self, code: &str) -> Result<String> {
        let result = fend_core::evaluate_with_interrupt(code, &mut self.variables, &self.deadline);
        self.check_time()?;
        Ok(result
            .map_err(|error| anyhow!(error))?
            .get_main_result()
            .to_owned())
    }
}
