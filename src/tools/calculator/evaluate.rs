//! From an expression as a model wrote it to the line that it gets back.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use num_traits::Signed;

use super::tokens::{self, BASES, Token};
use super::units::Units;
use super::value::Value;
use super::{dates, grammar};

const LONGEST: usize = 4_000;
const TIME_LIMIT: Duration = Duration::from_secs(2);

/// The result as `EXPRESSION = VALUE`, which even small models copy right, or with `≈` if it is rounded.
pub fn calculate(written: &str) -> Result<String> {
    let written = written.trim().trim_end_matches(['=', '?', '＝', '？', ' ']);
    ensure!(
        written.len() <= LONGEST,
        "the expression is over {LONGEST} bytes; work it out in parts"
    );
    let tokens = tokens::split(written)?;
    let units = Units::new(Instant::now() + TIME_LIMIT);

    if let [expression @ .., Token::Word(to), Token::Word(target)] = &tokens[..]
        && matches!(to.as_str(), "to" | "in" | "as")
        && let Some((_, prefix, radix)) = BASES.iter().find(|(name, ..)| name == target)
    {
        let number = grammar::evaluate(expression, units)?.number()?;
        ensure!(
            number.exact,
            "only an exact number can be written in {target}"
        );
        let whole = number
            .whole()
            .with_context(|| format!("only a whole number can be written in {target}"))?;
        let sign = if whole.is_negative() { "-" } else { "" };
        return Ok(format!(
            "{written} = {sign}{prefix}{}",
            whole.magnitude().to_str_radix(*radix)
        ));
    }
    // `2000/10/4` alone is more likely two divisions than a question about a weekday.
    let is_lone_date = matches!(tokens[..], [Token::Date(_)]);
    ensure!(!(is_lone_date && written.contains('/')), dates::FORMS);

    let value = grammar::evaluate(&tokens, units)?;
    let (text, exact) = value.text()?;
    let mut line = format!("{written} {} {text}", if exact { "=" } else { "≈" });
    if let Value::Number(_) = value
        && let Some(grouped) = in_thousands(&text)
    {
        line += &format!(" ({grouped})");
    }
    let has_word = |name: &str| {
        tokens
            .iter()
            .any(|token| matches!(token, Token::Word(word) if word.eq_ignore_ascii_case(name)))
    };
    if has_word("log") {
        line += " (log(x) is base 10; ln(x) is natural)";
    }
    let has_unit = matches!(value, Value::Amount(_));
    if ["sin", "cos", "tan"].into_iter().any(has_word) && !has_unit && !has_word("radians") {
        line += " (angles are in radians; for degrees, write sin(30°))";
    }
    Ok(line)
}

/// A long whole number again, with commas. Left to do that themselves, small models add or lose digits.
fn in_thousands(digits: &str) -> Option<String> {
    if !(5..=15).contains(&digits.len()) || !digits.bytes().all(|b| b.is_ascii_digit()) {
        return None;
    }
    let groups: Vec<_> = digits
        .as_bytes()
        .rchunks(3)
        .rev()
        .map(String::from_utf8_lossy)
        .collect();
    Some(groups.join(","))
}
