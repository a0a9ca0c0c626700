//! Values whose name is not beside them: in a column of a CSV file, or in the data of a Kubernetes Secret.

use std::ops::Range;

use memchr::memmem;

use super::names::{self, Kind};
use super::values;
use super::words::line_before;

const LONGEST_HEADER: usize = 280;

/// If the line around `at` is a table's header, adds the cells under its credentials. Returns where to go on.
pub fn find_columns(text: &str, at: usize, found: &mut Vec<Range<usize>>) -> usize {
    let line_end =
        memchr::memchr(b'\n', &text.as_bytes()[at..]).map_or(text.len(), |length| at + length);
    let start = at - line_before(text, at).len();
    if line_end - start > LONGEST_HEADER || line_end == text.len() {
        return line_end;
    }
    find_in_table(text, start..line_end, found).unwrap_or(line_end)
}

fn find_in_table(text: &str, header: Range<usize>, found: &mut Vec<Range<usize>>) -> Option<usize> {
    let mut row_start = header.end + 1;
    let header = &text[header];
    let separator = header.chars().find(|c| ",\t;|".contains(*c))?;
    // Code has its commas too, but puts spaces after them and indents.
    let is_in_a_header =
        |c: char| c.is_alphanumeric() || c == separator || "_- \"\r\u{feff}".contains(c);
    let is_indented = header.starts_with([' ', '\t']) && separator != '|';
    let is_a_list = header.contains(", ") || header.trim_end().ends_with([',', ';']);
    if is_indented || is_a_list || !header.chars().all(is_in_a_header) {
        return None;
    }
    let columns: Vec<(&str, Option<Kind>)> = cells(header, separator)
        .map(|cell| (&header[cell.clone()], names::kind_of(&header[cell])))
        .collect();
    if columns
        .iter()
        .all(|(_, kind)| kind.is_none_or(|kind| kind == Kind::Key))
    {
        return None;
    }

    for row in text[row_start..].split_inclusive('\n') {
        let row_cells: Vec<Range<usize>> = cells(row, separator).collect();
        if row_cells.len() == columns.len() {
            for ((name, kind), cell) in columns.iter().zip(row_cells) {
                let value = &row[cell.clone()];
                if kind
                    .is_some_and(|kind| kind != Kind::Key && values::is_secret(kind, name, value))
                    && !value.contains(' ')
                {
                    found.push(row_start + cell.start..row_start + cell.end);
                }
            }
        } else if !row.starts_with("--") {
            break;
        }
        row_start += row.len();
    }
    Some(row_start)
}

/// The cells of a row, without the spaces and quotes around them.
fn cells(row: &str, separator: char) -> impl Iterator<Item = Range<usize>> {
    let mut is_quoted = false;
    let ends_a_cell = move |c: char| {
        is_quoted ^= c == '"';
        c == separator && !is_quoted
    };
    let is_padding = |c: char| c.is_whitespace() || c == '"' || c == '`';
    let mut start = 0;
    row.split(ends_a_cell).map(move |cell| {
        let from = start + cell.len() - cell.trim_start_matches(is_padding).len();
        start += cell.len() + 1;
        from..from + cell.trim_matches(is_padding).len()
    })
}

/// Every value of a Secret is one, whatever its name. `kubectl` prints `data` before `kind`.
pub fn find_kubernetes_data(text: &str, found: &mut Vec<Range<usize>>) {
    let mut done = 0;
    for at in memmem::find_iter(text.as_bytes(), "kind: Secret") {
        let indent = line_before(text, at);
        let after = at + "kind: Secret".len();
        if at < done
            || !indent.bytes().all(|byte| byte == b' ')
            || !text[after..].starts_with(['\r', '\n'])
        {
            continue;
        }
        let start = text[done..at]
            .rfind("apiVersion:")
            .map_or(at, |start| done + start);
        let mut line_start = start;
        let mut is_in_data = false;
        for line in text[start..].split_inclusive('\n') {
            let content = line.trim();
            if line_start > at && (content.starts_with("---") || content.contains("apiVersion:")) {
                break;
            }
            let depth = line.len() - line.trim_start().len();
            if depth <= indent.len() {
                is_in_data = content == "data:" || content == "stringData:";
            } else if is_in_data
                && depth <= indent.len() + 4
                && let Some((_, value)) = content.split_once(": ")
            {
                let value = value
                    .split(" #")
                    .next()
                    .unwrap_or_default()
                    .trim()
                    .trim_matches(['"', '\'']);
                if value.len() >= 8 && !values::is_placeholder(value) {
                    let value_start = line_start + line.rfind(value).unwrap_or_default();
                    found.push(value_start..value_start + value.len());
                }
            }
            line_start += line.len();
        }
        done = line_start;
    }
}
