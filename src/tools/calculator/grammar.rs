//! The calculator's grammar. Each rule is one method, which reads its part and works it out.
//!
//! ```text
//! conversion = sum [("to" | "in" | "as" | "->") unit]
//! sum        = product {("+" | "-") product}
//! product    = signed {("*" | "x" | "of" | "/" | "//" | "%" | "mod") signed}
//! signed     = ("-" | "+") signed | amount
//! amount     = power [unit {number unit}]             5 ft 3 in
//! power      = factor ["^" ["-"] power]
//! factor     = atom {"!" | "%" | "²" | "³"}
//! atom       = number | date | "today" | constant | "√" factor | "(" conversion ")" | function "(" arguments ")"
//! ```
//!
//! A `*` may be left out before a bracket, a constant or a function. Whatever could be read in two ways is refused,
//! with a message that says how to write it.

use anyhow::{Result, anyhow, bail, ensure};

use super::functions;
use super::number::Number;
use super::tokens::Token;
use super::units::Units;
use super::value::Value;

/// Each level takes room on the stack.
const DEEPEST: usize = 40;
const CONVERSIONS: [&str; 4] = ["to", "in", "as", "->"];
const PRODUCTS: [&str; 7] = ["*", "x", "of", "/", "//", "%", "mod"];
const UNCLEAR_COMMA: &str = "a comma is unclear here; leave out thousands separators, use a point for decimals, and put a space after each argument's comma";

pub fn evaluate(tokens: &[Token], units: Units) -> Result<Value> {
    let mut parser = Parser {
        rest: tokens,
        units,
        depth: 0,
    };
    let value = parser.conversion()?;
    if !parser.rest.is_empty() {
        return Err(parser.unexpected());
    }
    Ok(value)
}

struct Parser<'a> {
    rest: &'a [Token],
    units: Units,
    depth: usize,
}

impl<'a> Parser<'a> {
    /// The sign or word that is `ahead` tokens away, or "".
    fn peek(&self, ahead: usize) -> &'a str {
        match self.rest.get(ahead) {
            Some(Token::Sign(sign)) => sign,
            Some(Token::Word(word)) => word,
            _ => "",
        }
    }

    fn advance(&mut self) -> &'a str {
        let text = self.peek(0);
        self.rest = &self.rest[1..];
        text
    }

    /// Passes over the next token if it is one of `choices`.
    fn take(&mut self, choices: &[&str]) -> Option<&'a str> {
        choices.contains(&self.peek(0)).then(|| self.advance())
    }

    fn expect(&mut self, sign: &str) -> Result<()> {
        match self.take(&[sign]) {
            Some(_) => Ok(()),
            None if self.rest.is_empty() => bail!("a bracket is not closed"),
            None => Err(self.unexpected()),
        }
    }

    fn unexpected(&self) -> anyhow::Error {
        match self.rest.first() {
            None => anyhow!("the expression is not complete"),
            Some(Token::Sign(",")) => anyhow!(UNCLEAR_COMMA),
            Some(Token::Sign(_) | Token::Word(_)) => {
                anyhow!(
                    "`{}` is not expected there; write one plain expression, such as 2*(3+4)",
                    self.peek(0)
                )
            }
            Some(_) => anyhow!("a sign such as + or * is missing between two numbers"),
        }
    }

    fn nested(&mut self, rule: fn(&mut Self) -> Result<Value>) -> Result<Value> {
        ensure!(
            self.depth < DEEPEST,
            "the expression is nested more than {DEEPEST} deep"
        );
        self.depth += 1;
        let value = rule(self);
        self.depth -= 1;
        value
    }

    fn conversion(&mut self) -> Result<Value> {
        let value = self.sum()?;
        if self.take(&CONVERSIONS).is_none() {
            return Ok(value);
        }
        if self.take(&["%", "percent"]).is_some() {
            return Ok(Value::Percentage(value.number()?));
        }
        let Some(unit) = self.unit() else {
            return Err(self.unexpected());
        };
        let amount = value.amount(&mut self.units)?;
        Ok(Value::Amount(self.units.convert(&amount, &unit)?))
    }

    fn sum(&mut self) -> Result<Value> {
        let mut total = self.product()?;
        while let Some(sign) = self.take(&["+", "-"]) {
            let term = self.product()?;
            total = total.apply(sign, &term, &mut self.units)?;
        }
        Ok(total)
    }

    fn product(&mut self) -> Result<Value> {
        let mut result = self.signed()?;
        let mut sign = "*";
        loop {
            sign = match self.take(&PRODUCTS) {
                Some("x" | "of") => "*",
                Some("mod") => "%",
                Some(written) => written,
                None if self.starts_factor(0) => {
                    ensure!(
                        sign == "*",
                        "6/2(1+2) can be read in two ways; write the * and add brackets"
                    );
                    "*"
                }
                None => return Ok(result),
            };
            let operand = self.signed()?;
            result = match (&result, &operand) {
                // In `1/2 cup`, the unit belongs to the whole fraction.
                (Value::Number(above), Value::Amount(amount))
                    if sign == "/"
                        && let Some((below, unit)) = &amount.written =>
                {
                    Value::Amount(self.units.amount(&above.apply("/", below)?, unit)?)
                }
                _ => result.apply(sign, &operand, &mut self.units)?,
            };
        }
    }

    /// Whether a factor other than a number begins there.
    fn starts_factor(&self, ahead: usize) -> bool {
        let next = self.peek(ahead);
        let is_call = next != "mod"
            && functions::is_function(&next.to_lowercase())
            && self.peek(ahead + 1) == "(";
        matches!(next, "(" | "√") || is_call || functions::constant(next).is_some()
    }

    fn is_number(&self, ahead: usize) -> bool {
        matches!(
            self.rest.get(ahead),
            Some(Token::Number(_) | Token::Grouped { .. })
        )
    }

    fn signed(&mut self) -> Result<Value> {
        match self.take(&["-", "+"]) {
            Some("-") => self.nested(Self::signed)?.negate(&mut self.units),
            Some(_) => self.nested(Self::signed),
            None => self.amount(),
        }
    }

    fn amount(&mut self) -> Result<Value> {
        let value = self.power()?;
        if !matches!(value, Value::Number(_)) {
            return Ok(value);
        }
        let Some(unit) = self.unit() else {
            return Ok(value);
        };
        let amount = Value::Amount(self.units.amount(&value.number()?, &unit)?);
        if self.is_number(0) && self.is_unit(1) {
            let smaller_part = self.nested(Self::amount)?;
            return amount.apply("+", &smaller_part, &mut self.units);
        }
        Ok(amount)
    }

    fn is_unit(&self, ahead: usize) -> bool {
        let Some(Token::Word(word)) = self.rest.get(ahead) else {
            return false;
        };
        // `in` is inches in `3 in to cm`, but not in `3 km in miles`.
        if word == "in" {
            let next = self.peek(ahead + 1);
            let has_word_next = matches!(self.rest.get(ahead + 1), Some(Token::Word(_)));
            return !has_word_next
                || CONVERSIONS.contains(&next) && self.rest.len() > ahead + 2
                || PRODUCTS.contains(&next);
        }
        let is_operator = CONVERSIONS.contains(&word.as_str()) || PRODUCTS.contains(&word.as_str());
        !is_operator && !self.starts_factor(ahead)
    }

    /// Such as `km`, `square feet` or `m/s^2`.
    fn unit(&mut self) -> Option<String> {
        if !self.is_unit(0) {
            return None;
        }
        let mut unit = self.simple_unit();
        while matches!(self.peek(0), "/" | "per") && self.is_unit(1) {
            self.advance();
            unit = format!("{unit}/({})", self.simple_unit());
        }
        Some(unit)
    }

    fn simple_unit(&mut self) -> String {
        let word = self.advance();
        let is_first_of_two = self.is_unit(0) && self.peek(0) != "in";
        let name = match word {
            "in" => "inches".to_owned(),
            "degree" | "degrees" | "deg" | "°" if is_first_of_two && self.peek(0) != "per" => {
                self.advance().to_owned()
            }
            "square" | "sq" if is_first_of_two => format!("{}^2", self.advance()),
            "fluid" | "fl"
                if is_first_of_two && self.take(&["ounce", "ounces", "oz"]).is_some() =>
            {
                "floz".to_owned()
            }
            "cubic" if is_first_of_two => format!("{}^3", self.advance()),
            "light" | "nautical" if is_first_of_two => format!("{word}_{}", self.advance()),
            _ => word.to_owned(),
        };
        if let Some(power) = self.take(&["²", "³"]) {
            return name + if power == "²" { "^2" } else { "^3" };
        }
        if let [Token::Sign("^"), Token::Number(power), rest @ ..] = self.rest
            && let Some(power @ 1..=9) = power.small_whole()
        {
            self.rest = rest;
            return format!("{name}^{power}");
        }
        name
    }

    fn power(&mut self) -> Result<Value> {
        let base = self.factor()?;
        if self.take(&["^"]).is_none() {
            return Ok(base);
        }
        let is_negative = self.take(&["-", "+"]) == Some("-");
        let mut exponent = self.nested(Self::power)?;
        if is_negative {
            exponent = exponent.negate(&mut self.units)?;
        }
        ensure!(
            !self.starts_factor(0),
            "2^3(4) can be read in two ways; write the * and add brackets"
        );
        base.apply("^", &exponent, &mut self.units)
    }

    fn factor(&mut self) -> Result<Value> {
        let mut value = self.atom()?;
        loop {
            value = match self.peek(0) {
                "!" => {
                    ensure!(
                        self.peek(1) != "!",
                        "!! can be read in two ways; write (n!)! or the product"
                    );
                    functions::call("factorial", &[value], &mut self.units)?
                }
                "²" => value.apply("^", &Value::Number(Number::from(2)), &mut self.units)?,
                "³" => value.apply("^", &Value::Number(Number::from(3)), &mut self.units)?,
                // Before another operand, `%` is a remainder.
                "%" if !self.is_number(1) && !self.starts_factor(1) => {
                    Value::Percentage(value.number()?.apply("/", &Number::from(100))?)
                }
                _ => return Ok(value),
            };
            self.advance();
            ensure!(
                !matches!(self.peek(0), "²" | "³"),
                "write a power with ^, as in 2^23"
            );
        }
    }

    fn atom(&mut self) -> Result<Value> {
        let Some(token) = self.rest.first() else {
            return Err(self.unexpected());
        };
        if matches!(token, Token::Sign(sign) if !matches!(*sign, "(" | "√")) {
            return Err(self.unexpected());
        }
        self.advance();
        match token {
            Token::Number(number) | Token::Grouped { whole: number, .. } => {
                Ok(Value::Number(number.clone()))
            }
            Token::Date(date) => Ok(Value::Date(*date)),
            Token::Word(word) => self.named(word),
            Token::Sign("√") => {
                let square = self.nested(Self::factor)?;
                functions::call("sqrt", &[square], &mut self.units)
            }
            Token::Sign(_) => {
                let value = self.nested(Self::conversion)?;
                self.expect(")")?;
                Ok(value)
            }
        }
    }

    fn named(&mut self, word: &str) -> Result<Value> {
        if let Some(constant) = functions::constant(word) {
            return Ok(Value::Number(constant));
        }
        let name = word.to_lowercase();
        if name == "today" {
            return Ok(Value::Date(jiff::ZonedDateTime::now().date()));
        }
        if !functions::is_function(&name) {
            return Err(functions::unknown(word));
        }
        ensure!(
            self.take(&["("]).is_some(),
            "write {name}(…), with brackets"
        );
        let is_list = self.take(&["["]).is_some();
        let arguments = self.arguments(&name)?;
        if is_list {
            self.expect("]")?;
        }
        self.expect(")")?;
        functions::call(&name, &arguments, &mut self.units)
    }

    fn arguments(&mut self, function: &str) -> Result<Vec<Value>> {
        let takes_several = functions::OF_SEVERAL
            .split(' ')
            .any(|name| name == function);
        if takes_several
            && let [Token::Grouped { text, .. }, Token::Sign(")" | "]"), ..] = self.rest
        {
            self.advance();
            return listed_numbers(text);
        }
        // Is `max(1,200, 900)` of two numbers or of three?
        if takes_several || matches!(function, "round" | "log") {
            ensure!(!has_grouped_argument(self.rest), UNCLEAR_COMMA);
        }
        let mut arguments = vec![self.nested(Self::conversion)?];
        while self.take(&[","]).is_some() {
            arguments.push(self.nested(Self::conversion)?);
        }
        Ok(arguments)
    }
}

/// The three numbers of `100,200,300`.
fn listed_numbers(text: &str) -> Result<Vec<Value>> {
    let mut numbers = Vec::new();
    for digits in text.split(',') {
        let is_plain = !digits.starts_with('0') && digits.bytes().all(|b| b.is_ascii_digit());
        ensure!(is_plain, UNCLEAR_COMMA);
        numbers.push(Value::Number(Number::from_digits(digits, 10, 0)?));
    }
    Ok(numbers)
}

/// Whether digits with commas come before the bracket that ends these arguments, and in no bracket of their own.
fn has_grouped_argument(tokens: &[Token]) -> bool {
    let mut depth = 0;
    for token in tokens {
        match token {
            Token::Grouped { .. } if depth == 0 => return true,
            Token::Sign(")") if depth == 0 => return false,
            Token::Sign(")") => depth -= 1,
            Token::Sign("(") => depth += 1,
            _ => {}
        }
    }
    false
}
