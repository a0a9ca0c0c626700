//! Recognises the Markdown that takes a whole line: fences, headings, list items, quotes and table rows.

/// The line that opened a block of code.
#[derive(Clone)]
pub struct Fence {
    /// Three or more backticks or tildes.
    marks: String,
    /// The bytes before the marks: indentation, and the marks of a list or a quote.
    margin: usize,
    is_quoted: bool,
    pub language: String,
}

impl Fence {
    pub fn opened_by(line: &str) -> Option<Self> {
        let start =
            line.trim_start_matches(|c: char| "-*+.)> \t".contains(c) || c.is_ascii_digit());
        let mark = start.chars().next().filter(|c| matches!(c, '`' | '~'))?;
        let info = start.trim_start_matches(mark);
        let marks = &start[..start.len() - info.len()];
        if marks.len() < 3 || info.contains('`') {
            return None;
        }
        let margin = line.len() - start.len();
        Some(Self {
            marks: marks.to_owned(),
            margin,
            is_quoted: line[..margin].contains('>'),
            language: info.trim().to_lowercase(),
        })
    }

    pub fn is_closed_by(&self, line: &str) -> bool {
        let line = self.without_margin(line);
        let marks = line.trim();
        // Marks that are indented much further are part of the code, as in a docstring.
        !line.starts_with("    ")
            && marks.starts_with(&self.marks)
            && marks.trim_start_matches(&self.marks[..1]).is_empty()
    }

    fn without_margin<'a>(&self, line: &'a str) -> &'a str {
        let is_margin = |c: char| c == ' ' || c == '\t' || (c == '>' && self.is_quoted);
        let margin = line.len() - line.trim_start_matches(is_margin).len();
        &line[margin.min(self.margin)..]
    }
}

/// The content of the first block of code, with a newline after each line.
pub fn first_code_block(markdown: &str) -> Option<String> {
    let mut lines = markdown.lines();
    let fence = lines.find_map(Fence::opened_by)?;
    let mut code = String::new();
    for line in lines.take_while(|line| !fence.is_closed_by(line)) {
        code += fence.without_margin(line);
        code.push('\n');
    }
    Some(code)
}

/// If `line` begins a formula that goes on in the next lines, the mark that will end it.
pub fn open_formula(line: &str) -> Option<&'static str> {
    for (opener, closer) in [("$$", "$$"), ("\\[", "\\]")] {
        if let Some(rest) = line.trim_start().strip_prefix(opener)
            && !rest.contains(closer)
        {
            return Some(closer);
        }
    }
    None
}

pub fn heading(line: &str) -> Option<&str> {
    let words = line.trim_start_matches('#');
    let level = line.len() - words.len();
    if (1..=6).contains(&level) {
        words.strip_prefix(' ')
    } else {
        None
    }
}

pub fn after_quote_mark(line: &str) -> Option<&str> {
    let quoted = line.strip_prefix('>')?;
    let is_comparison = quoted.starts_with(|c: char| c == '=' || c.is_ascii_digit());
    if is_comparison {
        return None;
    }
    Some(quoted.trim_start())
}

/// The bullet or number to show, and the item's words.
pub fn list_item(line: &str) -> Option<(&str, &str)> {
    let (mark, item) = line.split_once(' ')?;
    if matches!(mark, "-" | "*" | "+") {
        return Some(("•", item));
    }
    let digits = mark.strip_suffix(['.', ')'])?;
    digits.parse::<u16>().is_ok().then_some((mark, item))
}

pub fn is_table_rule(line: &str) -> bool {
    line.contains('|') && line.contains('-') && line.chars().all(|c| "|-: \t".contains(c))
}

/// The cells of a row, whose outer pipes are optional. A pipe in code or after a backslash divides nothing.
pub fn cells(row: &str) -> Vec<String> {
    let row = row.trim();
    let row = row.strip_prefix('|').unwrap_or(row);
    let backticks_pair_up = row.matches('`').count().is_multiple_of(2);
    let mut cells = Vec::new();
    let mut cell = String::new();
    let mut in_code = false;
    for c in row.chars() {
        if c == '`' && backticks_pair_up {
            in_code = !in_code;
        }
        if c == '|' && cell.ends_with('\\') {
            cell.pop();
            cell.push('|');
        } else if c == '|' && !in_code {
            cells.push(cell.trim().to_owned());
            cell.clear();
        } else {
            cell.push(c);
        }
    }
    if !cell.is_empty() {
        cells.push(cell.trim().to_owned());
    }
    cells
}

#[cfg(test)]
mod tests {
    use super::first_code_block;

    #[test]
    fn the_first_block_is_taken_whole_and_without_its_margin() {
        for (markdown, code) in [
            (
                "Here:\r\n```py\r\na\r\n\r\n b\r\n```\r\n```\nc\n```",
                Some("a\n\n b\n"),
            ),
            (
                "1. Run:\n   ```sh\n   if x\n     y\n   ```",
                Some("if x\n  y\n"),
            ),
            ("````md\n```sh\nls\n```\n````", Some("```sh\nls\n```\n")),
            ("```py\n'''\n    ```\n'''\n```", Some("'''\n    ```\n'''\n")),
            ("> ~~~\n> > a\n> ~~~", Some("> a\n")),
            ("Use ```ls``` here.", None),
        ] {
            assert_eq!(first_code_block(markdown).as_deref(), code, "{markdown}");
        }
    }
}
