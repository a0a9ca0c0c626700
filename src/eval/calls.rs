//! Whether a run made the calls that a case expects.

use serde_json::{Map, Value};

use super::case::ExpectedCall;
use crate::types::outcome::CallSummary;
use crate::util::text::without_idle_commas;

/// What is wrong with the calls, if anything. An empty `expected` means that there should be none.
pub fn fault(expected: &[ExpectedCall], made: &[CallSummary], no_others: bool) -> Option<String> {
    let described = || {
        made.iter()
            .map(|call| format!("{} {}", call.name, call.arguments))
            .collect::<Vec<_>>()
            .join("; ")
    };
    let mut taken_by = vec![None; made.len()];
    for (index, wanted) in expected.iter().enumerate() {
        if !assign(
            index,
            expected,
            made,
            &mut taken_by,
            &mut vec![false; made.len()],
        ) {
            let wanted = match wanted {
                ExpectedCall::With { name, arguments } if !arguments.is_empty() => {
                    format!("{name} {}", Value::from(arguments.clone()))
                }
                ExpectedCall::With { name, .. } | ExpectedCall::Named(name) => name.clone(),
            };
            return Some(format!(
                "no call of {wanted}; the calls were [{}]",
                described()
            ));
        }
    }
    if (no_others || expected.is_empty()) && made.len() > expected.len() {
        return Some(format!("more calls than expected: [{}]", described()));
    }
    None
}

/// Finds a call for expectation `index`, moving earlier expectations to other calls if that helps.
fn assign(
    index: usize,
    expected: &[ExpectedCall],
    made: &[CallSummary],
    taken_by: &mut [Option<usize>],
    tried: &mut [bool],
) -> bool {
    for (at, call) in made.iter().enumerate() {
        let fits = match &expected[index] {
            ExpectedCall::Named(name) => *name == call.name,
            ExpectedCall::With { name, arguments } => {
                *name == call.name && has_fields(&call.arguments, arguments)
            }
        };
        if !fits || tried[at] {
            continue;
        }
        tried[at] = true;
        if taken_by[at].is_none_or(|other| assign(other, expected, made, taken_by, tried)) {
            taken_by[at] = Some(index);
            return true;
        }
    }
    false
}

/// Each field has its accepted value, or one of a list of them. `null` accepts a field that was left out.
fn has_fields(given: &Value, accepted: &Map<String, Value>) -> bool {
    accepted.iter().all(|(name, accepted)| {
        same(&given[name], accepted)
            || accepted
                .as_array()
                .is_some_and(|choices| choices.iter().any(|choice| same(&given[name], choice)))
    })
}

fn same(given: &Value, accepted: &Value) -> bool {
    // Case, spaces and the punctuation inside names do not count: "New York, NY" is "new york ny".
    let plain = |text: &str| {
        without_idle_commas(&text.to_lowercase())
            .replace([' ', '_'], "")
            .replace('\'', "\"")
    };
    match (given, accepted) {
        (Value::String(given), Value::String(accepted)) => plain(given) == plain(accepted),
        (Value::Number(given), Value::Number(accepted)) => given.as_f64() == accepted.as_f64(),
        (Value::Array(given), Value::Array(accepted)) => {
            given.len() == accepted.len() && given.iter().zip(accepted).all(|(a, b)| same(a, b))
        }
        (Value::Object(_), Value::Object(accepted)) => has_fields(given, accepted),
        _ => given == accepted,
    }
}
