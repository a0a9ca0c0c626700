//! `{name}` placeholders, as in tool commands, URLs and batch prompts. A filled-in value is never read again.

use anyhow::Result;

/// Replaces each `{name}` for which `lookup` has a value. Other braces, such as JSON's, stay as they are.
pub fn fill(template: &str, lookup: impl FnMut(&str) -> Result<Option<String>>) -> Result<String> {
    fill_with_names(template, |_| false, lookup)
}

/// `fill`, where what `is_known` accepts is a name even if it looks like JSON, as a column `Q1: Why?` does.
pub fn fill_with_names(
    template: &str,
    is_known: impl Fn(&str) -> bool,
    mut lookup: impl FnMut(&str) -> Result<Option<String>>,
) -> Result<String> {
    let (mut filled, mut rest) = (String::new(), template);
    while let Some((before, after)) = rest.split_once('{') {
        filled.push_str(before);
        let placeholder = after
            .split_once('}')
            .filter(|(name, _)| is_name(name) || is_known(name));
        rest = after;
        match placeholder
            .map(|(name, _)| lookup(name))
            .transpose()?
            .flatten()
            .zip(placeholder)
        {
            Some((value, (_, after_placeholder))) => {
                filled.push_str(&value);
                rest = after_placeholder;
            }
            None => filled.push('{'),
        }
    }
    Ok(filled + rest)
}

pub fn names(template: &str) -> Vec<String> {
    let mut names = Vec::new();
    let _ = fill(template, |name| {
        names.push(name.to_owned());
        Ok(None)
    });
    names
}

fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| c.is_alphanumeric() || c == '_')
        && !text.contains(['{', '"', '\'', ':', '\n'])
}
