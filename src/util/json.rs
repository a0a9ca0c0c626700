//! Reads JSON as models write it. Harmless slips are mended; what was cut off is never completed.

use serde_json::{Error, Value};

/// serde_json reads 128 levels, and arguments must still be readable inside a saved session or a request.
const DEEPEST_ARGUMENTS: usize = 100;

/// Parses `text`, forgiving a code fence, trailing commas and raw line breaks inside strings.
pub fn parse_forgiving(text: &str) -> Result<Value, Error> {
    serde_json::from_str(text).or_else(|error| {
        log::debug!("mending JSON that does not parse: {error}");
        serde_json::from_str(&mended(text))
    })
}

/// Parses a tool call's arguments, which may also be missing or encoded twice. A long integer becomes a string.
pub fn parse_arguments(text: &str) -> Result<Value, String> {
    let parse = |text: &str| {
        parse_forgiving(&quote_long_integers(text))
            .map_err(|error| format!("the arguments are not valid JSON ({error})"))
    };
    let mut parsed = Value::Null;
    if !text.trim().is_empty() {
        parsed = parse(text)?;
    }
    if let Value::String(inner) = &parsed {
        parsed = parse(inner)?;
    }
    if depth(&parsed) > DEEPEST_ARGUMENTS {
        return Err(format!(
            "the arguments are nested more than {DEEPEST_ARGUMENTS} deep"
        ));
    }
    match parsed {
        Value::Null => Ok(Value::Object(Default::default())),
        Value::Object(_) => Ok(parsed),
        _ => Err("the arguments are not a JSON object".into()),
    }
}

/// How many lists and objects lie around the innermost value.
pub fn depth(value: &Value) -> usize {
    let deepest = match value {
        Value::Array(items) => items.iter().map(depth).max(),
        Value::Object(fields) => fields.values().map(depth).max(),
        _ => return 0,
    };
    deepest.unwrap_or(0) + 1
}

/// A value as a person would write it: strings without their quotes.
pub fn plain(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Null => String::new(),
        other => other.to_string(),
    }
}

/// Whether `text` is an integer that 64 bits cannot hold, and that a `Value` would therefore round.
pub fn is_long_integer(text: &str) -> bool {
    let digits = text.strip_prefix('-').unwrap_or(text);
    let is_integer = digits.starts_with(|c| matches!(c, '1'..='9'))
        && digits.bytes().all(|b| b.is_ascii_digit());
    is_integer && text.parse::<i64>().is_err() && text.parse::<u64>().is_err()
}

/// Puts quotes around each long integer, so that parsing keeps its digits.
pub fn quote_long_integers(text: &str) -> String {
    let mut quoted = String::with_capacity(text.len());
    for token in tokens(text) {
        if is_long_integer(token) {
            quoted.extend(["\"", token, "\""]);
        } else {
            quoted.push_str(token);
        }
    }
    quoted
}

/// `text` without a code fence and trailing commas, and with the line breaks and tabs in its strings escaped.
pub fn mended(text: &str) -> String {
    let mut mended = String::with_capacity(text.len());
    for token in tokens(unfenced(text).trim()) {
        if token.starts_with('"') {
            mended += &token
                .replace('\n', "\\n")
                .replace('\r', "\\r")
                .replace('\t', "\\t");
            continue;
        }
        if matches!(token, "}" | "]") && mended.trim_end().ends_with(',') {
            mended.remove(mended.trim_end().len() - 1);
        }
        mended += token;
    }
    mended
}

fn unfenced(text: &str) -> &str {
    let inner = text
        .trim()
        .strip_prefix("```")
        .and_then(|rest| rest.strip_suffix("```"));
    match inner {
        Some(inner) => inner.trim_start_matches("json").trim_start_matches("JSON"),
        None => text,
    }
}

/// All of `text` in pieces: each string with its quotes, each number, and each other character.
fn tokens(mut rest: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let length = match rest.chars().next()? {
            '"' => string_length(rest),
            '-' | '0'..='9' => rest
                .find(|c| !matches!(c, '0'..='9' | '+' | '-' | '.' | 'e' | 'E'))
                .unwrap_or(rest.len()),
            other => other.len_utf8(),
        };
        let (token, after) = rest.split_at(length);
        rest = after;
        Some(token)
    })
}

/// The length of the string that `text` begins with. One that is never closed runs to the end.
fn string_length(text: &str) -> usize {
    let mut bytes = text.bytes().enumerate().skip(1);
    while let Some((at, byte)) = bytes.next() {
        if byte == b'"' {
            return at + 1;
        }
        if byte == b'\\' {
            bytes.next();
        }
    }
    text.len()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    const AWKWARD: &str = "([a,}\\]\"\\\\\n\t杭` ]|[1-9]{22}){0,8}";

    proptest! {
        #![proptest_config(crate::util::testing::config())]

        #[test]
        fn slips_are_mended_and_right_json_is_left_alone(text in AWKWARD, number: i64, size: u64) {
            let value = json!({"command": text, "list": [number, text, size, 1.5e300]});
            let clean = format!("{value:#}");
            prop_assert_eq!(&mended(&clean), &clean);
            prop_assert_eq!(&quote_long_integers(&clean), &clean);
            let with_comma = format!("{}, \n}}", &clean[..clean.len() - 1]);
            let fenced = format!("```json\n{with_comma}\n```");
            let encoded_twice = json!(clean).to_string();
            for sent in [clean, with_comma, fenced, encoded_twice] {
                prop_assert_eq!(parse_arguments(&sent), Ok(value.clone()), "{}", sent);
            }
        }

        #[test]
        fn raw_line_breaks_stay_in_their_string(text in "[a,}\n\r\t ]{0,12}") {
            prop_assert_eq!(parse_arguments(&format!("{{\"a\": \"{text}\"}}")), Ok(json!({"a": text})));
        }

        #[test]
        fn no_cut_is_accepted(text in AWKWARD) {
            let whole = json!({"command": text, "list": [1, text]}).to_string();
            for (cut, _) in whole.char_indices().skip(1) {
                prop_assert!(parse_arguments(&whole[..cut]).is_err(), "{}", &whole[..cut]);
            }
        }

        #[test]
        fn an_integer_keeps_its_digits(digits in "-?[1-9][0-9]{0,40}") {
            let sent = format!("{{\"id\": [{digits}]}}");
            for sent in [json!(sent).to_string(), sent] {
                prop_assert_eq!(&plain(&parse_arguments(&sent).unwrap()["id"][0]), &digits);
            }
        }
    }
}
