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
    let mut pieces = template.split('{');
    let mut filled = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        if let Some((name, after)) = piece.split_once('}')
            && (is_name(name) || is_known(name))
            && let Some(value) = lookup(name)?
        {
            filled.push_str(&value);
            filled.push_str(after);
        } else {
            filled.push('{');
            filled.push_str(piece);
        }
    }
    Ok(filled)
}

pub fn names(template: &str) -> Vec<String> {
    let mut names = Vec::new();
    for piece in template.split('{').skip(1) {
        if let Some((name, _)) = piece.split_once('}')
            && is_name(name)
        {
            names.push(name.to_owned());
        }
    }
    names
}

fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| c.is_alphanumeric() || c == '_')
        && !text.contains(['"', '\'', ':', '\n'])
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const TEXT: &str = "[a名 {}\":\n]{0,16}";

    proptest! {
        #![proptest_config(crate::util::testing::config())]

        #[test]
        fn a_template_with_no_known_name_is_unchanged(template in TEXT) {
            prop_assert_eq!(fill(&template, |_| Ok(None)).unwrap(), template);
        }

        #[test]
        fn a_value_goes_in_once_and_as_it_is(before in TEXT, after in TEXT, value in "(\\{x\\}|[{}x])*") {
            let template = format!("{before}{{x}}{after}");
            let filled = fill(&template, |name| Ok((name == "x").then(|| value.clone())));
            prop_assert_eq!(filled.unwrap(), format!("{before}{value}{after}"));
            prop_assert!(names(&template).contains(&"x".to_owned()));
        }
    }
}
