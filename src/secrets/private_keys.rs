//! The bodies of private keys in PEM, PGP and PuTTY form.
//!
//! Each line of a body is a secret of its own. So whatever stands between the lines stays as it is: the `+` of a
//! diff, the file name that grep adds, the quotes of a string in code, or `\n` in JSON.

use std::ops::Range;

use memchr::memmem;

use super::values::looks_random;
use super::words::{ahead, is_base64, line_before, run_end};

/// The most text between two lines of a body. A long path before each line fits, and so do a key's headers.
const LONGEST_GAP: usize = 400;
/// Bodies are wrapped at 64 to 76 characters.
const SHORTEST_FULL_LINE: usize = 40;

pub fn find(text: &str, found: &mut Vec<Range<usize>>) {
    let mut done = 0;
    for at in memmem::find_iter(text.as_bytes(), "PRIVATE KEY") {
        let after = at + "PRIVATE KEY".len();
        let is_marker = text[after..]
            .trim_start_matches(" BLOCK")
            .trim_start_matches(' ')
            .starts_with("----");
        let Some((_, label)) = line_before(text, at).rsplit_once("----") else {
            continue;
        };
        if !is_marker || at < done {
            continue;
        }
        if label.trim_start().starts_with("BEGIN") {
            done = body_after(text, after, found);
        } else if label.trim_start().starts_with("END") {
            // A page or a hunk of a diff may begin inside a key.
            body_before(text, done..at - label.len(), found);
            done = after;
        }
    }
    for at in memmem::find_iter(text.as_bytes(), "Private-Lines: ") {
        body_after(text, at, found);
    }
    // Kubernetes keeps a whole PEM file in base64 once more. Its first line tells a key from a certificate.
    for at in memmem::find_iter(text.as_bytes(), "LS0tLS1CRUdJTi") {
        let start = ahead(text, at, 64);
        let private_in_base64 = ["UFJJVkFURS", "BSSVZBVEU", "QUklWQVRF"];
        if found.last().is_none_or(|last| last.end <= at)
            && private_in_base64.iter().any(|word| start.contains(word))
        {
            found.push(at..run_end(text, at, is_base64));
        }
    }
}

/// Adds the lines from `from` to the key's end, and returns where that is.
fn body_after(text: &str, from: usize, found: &mut Vec<Range<usize>>) -> usize {
    let mut lines = Vec::new();
    let mut last_end = from;
    let mut at = from;
    while let Some(run) = next_run(text, at) {
        let is_end_marker =
            &text[run.clone()] == "END" && text[..run.start].trim_end().ends_with("----");
        if is_end_marker || run.start - last_end > LONGEST_GAP {
            break;
        }
        at = run.end;
        if is_full_line(&text[run.clone()]) {
            last_end = run.end;
        } else if lines.is_empty() {
            continue;
        }
        lines.push(run);
    }
    keep_body(text, &lines, found);
    last_end.max(at) + if lines.is_empty() { 0 } else { 40 }
}

/// Adds the lines that lead up to the END marker at the end of `span`.
fn body_before(text: &str, span: Range<usize>, found: &mut Vec<Range<usize>>) {
    let mut at = span.start.max(span.end.saturating_sub(16 << 10));
    let mut lines = Vec::new();
    let mut last_end = at;
    while let Some(run) = next_run(text, at).filter(|run| run.end <= span.end) {
        let follows_marker = text[..run.start].ends_with("-----");
        if follows_marker || run.start - last_end > LONGEST_GAP {
            lines.clear();
        }
        at = run.end;
        if is_full_line(&text[run.clone()]) {
            last_end = run.end;
        } else if lines.is_empty() && !text[run.clone()].ends_with('=') {
            continue;
        }
        lines.push(run);
    }
    keep_body(text, &lines, found);
}

/// Of the `runs` in a body, keeps the full lines, and the shorter last line, which is whole groups of four.
fn keep_body(text: &str, runs: &[Range<usize>], found: &mut Vec<Range<usize>>) {
    let last_full = runs
        .iter()
        .rposition(|run| is_full_line(&text[run.clone()]));
    let Some(last_full) = last_full else { return };
    let full_lines = runs
        .iter()
        .filter(|run| is_full_line(&text[(*run).clone()]));
    found.extend(full_lines.cloned());

    for run in &runs[last_full + 1..] {
        let ends_its_line = !text[run.end..].starts_with(['-', ':', '.', '_', '\t']);
        let word = &text[run.clone()];
        let is_encoded = word.ends_with('=')
            || looks_random(word)
            || word.len().is_multiple_of(4) && word[1..].contains(char::is_uppercase);
        if ends_its_line && is_encoded && word.len() >= 4 {
            found.push(run.clone());
            break;
        }
    }
}

fn is_full_line(run: &str) -> bool {
    // The headers of OpenSSH keys are mostly `A`, so this asks less than `looks_random`. A path has few capitals.
    let capitals = run.bytes().filter(u8::is_ascii_uppercase).count();
    run.len() >= SHORTEST_FULL_LINE && capitals * 6 >= run.len()
}

/// The next run of base64 characters, without the letter of an escape or the `+` of a diff before it.
fn next_run(text: &str, from: usize) -> Option<Range<usize>> {
    let bytes = text.as_bytes();
    let mut start = from
        + bytes
            .get(from..)?
            .iter()
            .position(|byte| is_base64(*byte))?;
    let end = run_end(text, start, is_base64);
    let is_escape = bytes[..start].ends_with(b"\\") && matches!(bytes[start], b'n' | b'r' | b't');
    let is_diff_mark = bytes[start] == b'+' && matches!(end - start, 65 | 71 | 77);
    if (is_escape || is_diff_mark) && end - start > 1 {
        start += 1;
    }
    Some(start..end)
}
