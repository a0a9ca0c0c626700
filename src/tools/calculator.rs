//! Exact arithmetic and units on fend, after rewriting expressions from the way models write them.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use async_trait::async_trait;
use serde_json::{Value, json};

use crate::tool::{CallContext, Exposure, Output, Tool};
use crate::types::effect::Effect;
use crate::types::model::ToolSpec;

pub const NAME: &str = "calculator";
const LONGEST: usize = 4_000;
const DEEPEST: usize = 40;
const TIME_LIMIT: Duration = Duration::from_secs(2);
/// fend recurses for each operator. This much is reserved, not used.
const STACK: usize = 256 << 20;

pub struct Calculator;

#[async_trait]
impl Tool for Calculator {
    fn spec(&self) -> ToolSpec {
        let expr = json!({"expr": {"type": "string", "description": "e.g. 2*(3+4), sqrt(2), 5 km to miles"}});
        ToolSpec::new(
            NAME,
            "Evaluate a math expression exactly. Use for any arithmetic or unit conversion.",
            super::parameters(expr, &["expr"]),
        )
    }

    fn exposure(&self) -> Exposure {
        Exposure::Basic
    }

    fn effect(&self, _: &Value, _: &CallContext) -> Result<Effect> {
        Ok(Effect::Harmless)
    }

    async fn call(&self, arguments: &Value, _: &CallContext) -> Result<Output> {
        let written = super::text(arguments, "expr")?
            .trim()
            .trim_end_matches(['=', '?', '＝', '？', ' '])
            .to_owned();
        let (done, result) = tokio::sync::oneshot::channel();
        std::thread::Builder::new()
            .stack_size(STACK)
            .spawn(move || done.send(calculate(&written)))?;
        Ok(result.await??.into())
    }
}

/// The result as `EXPRESSION = VALUE`, which even small models copy right.
fn calculate(written: &str) -> Result<String> {
    ensure!(
        written.len() <= LONGEST,
        "the expression is over {LONGEST} bytes; work it out in parts"
    );
    let spoken = written
        .split(['万', '亿'])
        .skip(1)
        .any(|after| after.starts_with(|c: char| c.is_ascii_digit()));
    ensure!(
        !spoken,
        "write a number such as 1万5 in figures, or as 1.5万"
    );
    let plain = respell(written);
    if let Some(value) = super::dates::calculate(&plain) {
        return Ok(format!("{written} = {}", value?));
    }
    let depths = plain.chars().scan(0isize, |depth, c| {
        *depth += isize::from(c == '(') - isize::from(c == ')');
        Some(*depth)
    });
    ensure!(
        depths.max().unwrap_or(0) <= DEEPEST as isize,
        "brackets are nested more than {DEEPEST} deep"
    );
    // A function could call itself until the stack runs out.
    ensure!(
        !plain.contains(['\\', ':', 'λ']) && !plain.contains("=>"),
        "write a plain expression, such as 2*(3+4)"
    );
    ensure!(
        !adds_percentage(&plain),
        "adding a percentage is ambiguous; write 200*(1+10%) or 200+0.1"
    );
    let clock = Deadline(Instant::now() + TIME_LIMIT);
    let expression = clock.expand_functions(&with_plain_shares(&plain))?;
    let mut value = clock.evaluate(&expression)?;
    // Ten decimal places say little about a tiny number.
    if value
        .trim_start_matches("approx. ")
        .trim_start_matches('-')
        .starts_with("0.0000")
        || value.split(' ').take(2).eq(["approx.", "0"])
    {
        value = clock
            .evaluate(&format!("({expression}) to 10 sf"))
            .ok()
            .filter(|finer| finer.len() < 30 || !is_trigonometric(&plain))
            .unwrap_or(value);
    }
    let note = if plain.contains("log(") && !plain.contains(',') {
        " (log is base 10; ln is natural)"
    } else {
        ""
    };
    Ok(match value.strip_prefix("approx. ") {
        Some(value) => format!("{written} ≈ {value}{note}"),
        None => format!(
            "{written} = {value}{}{note}",
            grouped(&value).unwrap_or_default()
        ),
    })
}

/// A long whole number again, in thousands. Left to do that themselves, small models add or lose digits.
fn grouped(value: &str) -> Option<String> {
    let digits = Some(value).filter(|value| {
        (5..=15).contains(&value.len()) && value.bytes().all(|b| b.is_ascii_digit())
    })?;
    let groups: Vec<_> = digits
        .as_bytes()
        .rchunks(3)
        .rev()
        .map(String::from_utf8_lossy)
        .collect();
    Some(format!(" ({})", groups.join(",")))
}

/// These are computed in floating point, so their tiny results are noise.
fn is_trigonometric(expression: &str) -> bool {
    ["sin", "cos", "tan"]
        .iter()
        .any(|name| expression.contains(name))
}

fn respell(written: &str) -> String {
    let narrow = |c: char| match c {
        '！'..='～' => char::from_u32(c as u32 - 0xfee0).unwrap_or(c),
        '×' | '·' | '∗' => '*',
        '÷' => '/',
        '−' | '–' => '-',
        '\u{3000}' | '\n' => ' ',
        _ => c,
    };
    let mut plain: String = written.chars().map(narrow).collect();
    let spellings = [
        ("**", "^"),
        ("math.", ""),
        ("Math.", ""),
        (" x ", " * "),
        ("√", "sqrt "),
        ("万", "e4"),
        ("亿", "e8"),
        ("([", "(("),
        ("])", "))"),
    ];
    for (from, to) in spellings {
        plain = plain.replace(from, to);
    }
    plain
}

fn adds_percentage(expression: &str) -> bool {
    expression.match_indices('%').any(|(at, _)| {
        let is_remainder_or_share = expression[at + 1..]
            .trim_start()
            .starts_with(|c: char| c.is_alphanumeric() || "(*".contains(c));
        let before =
            expression[..at].trim_end_matches(|c: char| c.is_ascii_digit() || c == '.' || c == ' ');
        let left = before.strip_suffix(['+', '-']).map_or("", str::trim_end);
        let is_factor = left.rsplit(['(', ' ']).next() == Some("1");
        !is_remainder_or_share
            && !is_factor
            && left.ends_with(|c: char| c.is_ascii_digit() || c == ')')
    })
}

/// Writes `13%` as `(13/100)` in a product or a quotient. fend takes it for a unit, so `5000*13%` would be 65000% and
/// `26/13%` would be 2%.
fn with_plain_shares(expression: &str) -> String {
    let wants_percentage =
        expression.replace(' ', "").ends_with("*100%") || expression.trim_end().ends_with(" %");
    let (mut plain, mut rest) = (String::new(), expression);
    while let Some((before, after)) = rest
        .split_once('%')
        .filter(|_| expression.contains(['*', '/']) && !wants_percentage)
    {
        let (start, number) = before.split_at(
            before
                .trim_end_matches(|c: char| c.is_ascii_digit() || c == '.')
                .len(),
        );
        let is_share = !number.is_empty()
            && !after
                .trim_start()
                .starts_with(|c: char| c.is_alphanumeric() || c == '(');
        plain += &if is_share {
            format!("{start}({number}/100)")
        } else {
            format!("{before}%")
        };
        rest = after;
    }
    plain + rest
}

/// Whether a comma among these arguments may group thousands, as in `max(1,200, 900)`.
fn has_unclear_comma(name: &str, arguments: &[&str]) -> bool {
    let others_are_spaced = arguments
        .iter()
        .skip(1)
        .any(|argument| argument.starts_with(' '));
    let could_group =
        |argument: &&str| argument.bytes().take_while(u8::is_ascii_digit).count() == 3;
    arguments
        .iter()
        .skip(1)
        .filter(|a| could_group(a))
        .any(|a| others_are_spaced || a.starts_with('0') || name == "round")
}

struct Deadline(Instant);

impl fend_core::Interrupt for Deadline {
    fn should_interrupt(&self) -> bool {
        Instant::now() > self.0
    }
}

impl Deadline {
    fn evaluate(&self, expression: &str) -> Result<String> {
        // fend would read `1,5` as 15.
        let groups_thousands =
            |after: &str| after.bytes().take_while(u8::is_ascii_digit).count() == 3;
        ensure!(
            expression.split(',').skip(1).all(groups_thousands),
            "a comma is unclear here; write one expression, with a point for decimals"
        );
        match fend_core::evaluate_with_interrupt(expression, &mut fend_core::Context::new(), self) {
            Ok(result) if result.get_main_result().is_empty() => bail!("the expression is empty"),
            Ok(result) => Ok(result.get_main_result().to_owned()),
            Err(_) if Instant::now() > self.0 => bail!("the result is too large to work out"),
            Err(error) => Err(anyhow!("{error}")),
        }
    }

    /// Rewrites the functions of several arguments, which fend lacks.
    fn expand_functions(&self, expression: &str) -> Result<String> {
        let Some((before, after)) = expression.split_once('(') else {
            return Ok(expression.to_owned());
        };
        let (inside, rest) = split_arguments(after).context("a bracket is not closed")?;
        let start = before.trim_end_matches(|c: char| c.is_ascii_alphabetic());
        let name = before[start.len()..].to_lowercase();
        let takes_several = [
            "round", "pow", "log", "mod", "min", "max", "sum", "avg", "mean", "average",
        ]
        .contains(&name.as_str());
        ensure!(
            !(takes_several && has_unclear_comma(&name, &inside)),
            "a comma is unclear here; leave out thousands separators"
        );
        let listed = match inside[..] {
            [only] => only
                .trim()
                .strip_prefix('(')
                .and_then(split_arguments)
                .filter(|(_, rest)| rest.is_empty())
                .map(|(list, _)| list),
            _ => None,
        };
        let parts = if takes_several {
            listed
                .unwrap_or(inside)
                .into_iter()
                .map(str::to_owned)
                .collect()
        } else {
            vec![inside.join(",")]
        };
        let parts = parts
            .iter()
            .map(|part| Ok(format!("({})", self.expand_functions(part)?)))
            .collect::<Result<Vec<_>>>()?;
        let call = match (name.as_str(), &parts[..]) {
            ("round", [x, places]) => format!("(round({x}*10^{places})/10^{places})"),
            ("pow", [x, y]) => format!("({x}^{y})"),
            ("log", [x, base]) => format!("(ln{x}/ln{base})"),
            ("mod", [x, y]) => format!("({x} mod {y})"),
            ("sum", _) => format!("({})", parts.join("+")),
            ("avg" | "mean" | "average", _) => format!("(({})/{})", parts.join("+"), parts.len()),
            ("min" | "max", [first, others @ ..]) => {
                others.iter().try_fold(first.clone(), |best, other| {
                    let smaller = self
                        .evaluate(&format!("{other}-{best}"))?
                        .trim_start_matches("approx. ")
                        .starts_with('-');
                    anyhow::Ok(if smaller == (name == "min") {
                        other.clone()
                    } else {
                        best
                    })
                })?
            }
            ("factorial", [x]) => format!("({x}!)"),
            (_, [x]) => format!("{}{x}", &before[start.len()..]),
            _ => bail!("{name} does not take {} arguments", parts.len()),
        };
        ensure!(
            call.len() < LONGEST * 10,
            "the expression is too intricate; work it out in parts"
        );
        Ok(format!("{start}{call}{}", self.expand_functions(rest)?))
    }
}

/// The arguments that follow an opening bracket, and the text after its closing one.
fn split_arguments(text: &str) -> Option<(Vec<&str>, &str)> {
    let (mut arguments, mut from, mut depth) = (Vec::new(), 0, 0);
    for (at, c) in text.char_indices() {
        match c {
            '(' => depth += 1,
            ')' if depth > 0 => depth -= 1,
            ',' | ')' if depth == 0 => {
                arguments.push(&text[std::mem::replace(&mut from, at + 1)..at]);
                if c == ')' {
                    return Some((arguments, &text[from..]));
                }
            }
            _ => {}
        }
    }
    None
}
