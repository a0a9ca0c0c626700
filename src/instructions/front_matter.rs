//! The YAML between two `---` lines at the top of a skill. Only its top-level keys with text are read.
//!
//! This is more forgiving than a YAML parser, on purpose: many skills have `description: Use when: …`, which is no YAML.

/// The front matter, which may be empty, and the text after it.
pub fn split(source: &str) -> (&str, &str) {
    let parts = source
        .trim_start()
        .strip_prefix("---")
        .and_then(|rest| rest.split_once("\n---"));
    parts.unwrap_or(("", source))
}

/// The value of `key` on one line. It may be quoted, or run over several indented lines.
pub fn value(front_matter: &str, key: &str) -> Option<String> {
    let mut lines = front_matter.lines();
    let first = lines.find_map(|line| {
        let (name, rest) = line.split_once(':')?;
        name.trim_end()
            .eq_ignore_ascii_case(key)
            .then_some(rest.trim())
    })?;
    let mut words = Vec::new();
    let starts_block = matches!(first.trim_end_matches(['-', '+']), ">" | "|");
    if !starts_block {
        words.extend(first.split_whitespace());
    }
    for line in lines.take_while(|line| line.is_empty() || line.starts_with([' ', '\t'])) {
        words.extend(line.split_whitespace());
    }
    Some(unquoted(&words.join(" ")))
}

fn unquoted(text: &str) -> String {
    if let Some(inner) = text
        .strip_prefix('\'')
        .and_then(|rest| rest.strip_suffix('\''))
    {
        return inner.replace("''", "'");
    }
    // YAML's double quotes have the escapes of JSON.
    serde_json::from_str(text).unwrap_or_else(|_| text.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_read_however_it_is_written() {
        for (written, meant) in [
            ("description: Use when: cutting", "Use when: cutting"),
            (
                "description: >-\r\n  Cut a\r\n\r\n  release\r\nlicense: x",
                "Cut a release",
            ),
            (
                "metadata:\n  description: inner\ndescription:\n  outer",
                "outer",
            ),
            (r#"description: "Say \"hi\" \u4f60""#, "Say \"hi\" 你"),
            ("description: 'It''s'", "It's"),
            ("description: \"Fast\" builds", "\"Fast\" builds"),
            ("Description: -5% deals", "-5% deals"),
        ] {
            let source = format!("---\nname: a\n{written}\n---\ndescription: body");
            assert_eq!(value(split(&source).0, "description").unwrap(), meant);
        }
        assert_eq!(
            value(split("description: no front matter").0, "description"),
            None
        );
    }
}
