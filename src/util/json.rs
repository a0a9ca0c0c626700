//! Reads JSON as models write it. Harmless slips are mended; what was cut off is never completed.

use serde_json::{Error, Value};

/// Parses `text`, forgiving a code fence, trailing commas and raw line breaks inside strings.
pub fn parse_forgiving(text: &str) -> Result<Value, Error> {
    serde_json::from_str(text).or_else(|_| serde_json::from_str(&mended(text)))
}

/// Parses a tool call's arguments, which may also be missing or encoded twice.
pub fn parse_arguments(text: &str) -> Result<Value, String> {
    let parsed = match parse_forgiving(text) {
        _ if text.trim().is_empty() => Ok(Value::Null),
        Ok(Value::String(inner)) => parse_forgiving(&inner),
        other => other,
    };
    match parsed {
        Ok(Value::Null) => Ok(Value::Object(Default::default())),
        Ok(object @ Value::Object(_)) => Ok(object),
        Ok(_) => Err("the arguments are not a JSON object".into()),
        Err(error) => Err(format!("the arguments are not valid JSON ({error})")),
    }
}

/// A value as a person would write it: strings without their quotes.
pub fn plain(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Null => String::new(),
        other => other.to_string(),
    }
}

fn unfenced(text: &str) -> &str {
    let inner = text
        .trim()
        .strip_prefix("```")
        .and_then(|rest| rest.strip_suffix("```"));
    inner.map_or(text, |inner| {
        inner
            .strip_prefix("json")
            .or(inner.strip_prefix("JSON"))
            .unwrap_or(inner)
    })
}

pub fn mended(text: &str) -> String {
    let text = unfenced(text).trim();
    let mut mended = String::with_capacity(text.len());
    let (mut in_string, mut escaped) = (false, false);
    for (at, c) in text.char_indices() {
        match c {
            '\n' if in_string => mended.push_str("\\n"),
            '\r' if in_string => mended.push_str("\\r"),
            '\t' if in_string => mended.push_str("\\t"),
            ',' if !in_string && text[at + 1..].trim_start().starts_with(['}', ']']) => {}
            _ => mended.push(c),
        }
        in_string ^= c == '"' && !escaped;
        escaped = in_string && c == '\\' && !escaped;
    }
    mended
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn slips_are_mended_and_no_cut_is_accepted() {
        let mut random = fastrand::Rng::with_seed(2);
        let alphabet = ['a', ',', '}', ']', '"', '\\', '\n', '杭', '`', ' '];
        for _ in 0..300 {
            let text: String = (0..random.usize(..12))
                .map(|_| random.choice(alphabet).unwrap())
                .collect();
            let value = json!({"command": text, "list": [1, text]});
            let clean = value.to_string();
            let with_comma = format!("{},}}", &clean[..clean.len() - 1]);
            for sent in [
                &clean,
                &with_comma,
                &format!("```json\n{with_comma}\n```"),
                &json!(clean).to_string(),
            ] {
                assert_eq!(parse_arguments(sent).as_ref(), Ok(&value), "{sent}");
            }
            for (cut, _) in clean.char_indices().skip(1) {
                assert!(parse_arguments(&clean[..cut]).is_err(), "{}", &clean[..cut]);
            }
        }
    }
}
