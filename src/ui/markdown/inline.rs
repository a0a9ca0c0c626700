//! The Markdown inside a line: code, emphasis, links and formulas.
//!
//! This is not CommonMark, for two reasons. Models write `**注意：**这是`, which CommonMark leaves unrendered. They also
//! write `单价*数量+运费*件数` and `a[0](x)`, from which it removes characters. A mark that is left in does no harm, so
//! a doubtful one stays.

use anstyle::Style;

use super::latex;
use crate::ui::style::{self, Paint};
use crate::ui::wrap::Span;
use crate::util::text;

/// How far ahead a closing mark is looked for. It keeps the time linear in a line that is full of opening marks.
const LOOK_AHEAD: usize = 2_000;

/// A piece of marked text: how it is shown, and the bytes that it took.
struct Marked {
    spans: Vec<Span>,
    length: usize,
}

impl Marked {
    fn one(style: Style, text: &str, length: usize) -> Self {
        let spans = vec![(style, text.to_owned())];
        Self { spans, length }
    }
}

pub fn spans(line: &str, base: Style, paint: Paint) -> Vec<Span> {
    let mut spans = Vec::new();
    let mut at = 0;
    while let Some(found) = line[at..].find(['*', '_', '~', '`', '[', '\\', '$']) {
        let start = at + found;
        spans.push((base, line[at..start].to_owned()));
        let before = line[..start].chars().next_back().unwrap_or(' ');
        let rest = text::head(&line[start..], LOOK_AHEAD);
        let marked = marked(before, rest, base, paint).unwrap_or_else(|| {
            let marks = opening_marks(rest);
            Marked::one(base, marks, marks.len())
        });
        spans.extend(marked.spans);
        at = start + marked.length;
    }
    spans.push((base, line[at..].to_owned()));
    spans
}

/// The run of equal marks that `text` begins with.
fn opening_marks(text: &str) -> &str {
    if text.starts_with('[') {
        return "[";
    }
    let after = text.trim_start_matches(&text[..1]);
    &text[..text.len() - after.len()]
}

fn marked(before: char, text: &str, base: Style, paint: Paint) -> Option<Marked> {
    if let Some((source, length)) = formula(before, text) {
        return Some(Marked::one(base, &latex::to_text(source), length));
    }
    let marks = opening_marks(text);
    let after = &text[marks.len()..];
    if marks.starts_with('`') {
        let end = after.find(marks)?;
        let length = end + 2 * marks.len();
        let code = if paint.is_on() {
            &after[..end]
        } else {
            &text[..length]
        };
        return Some(Marked::one(style::CODE, code, length));
    }
    // Without styles, the marks are all that shows emphasis.
    if !paint.is_on() {
        return None;
    }
    match marks {
        "\\" if after.starts_with(['*', '`']) => Some(Marked::one(base, &after[..1], 2)),
        "\\" if after.starts_with('$') && after[1..].starts_with(|c: char| c.is_ascii_digit()) => {
            Some(Marked::one(base, "$", 2))
        }
        "[" if !ends_operand(before) => link(after, base, paint),
        _ => emphasis(before, marks, after, base, paint),
    }
}

fn ends_operand(c: char) -> bool {
    c.is_ascii_alphanumeric() || ")]/".contains(c)
}

/// `text` follows the opening bracket.
fn link(text: &str, base: Style, paint: Paint) -> Option<Marked> {
    let (label, after_label) = text.split_once(']')?;
    let (target, _) = after_label.strip_prefix('(')?.split_once(')')?;
    let mut spans = spans(label, base.underline(), paint);
    if label != target {
        spans.push((style::DIM, format!(" ({target})")));
    }
    let length = label.len() + target.len() + "[]()".len();
    Some(Marked { spans, length })
}

fn emphasis(before: char, marks: &str, after: &str, base: Style, paint: Paint) -> Option<Marked> {
    let next = after.chars().next()?;
    let begins_word = before.is_whitespace() || "，。：；（(“\"".contains(before);
    let may_be_bold = !ends_operand(before) && !" ,)，。、）".contains(next);
    let style = match marks {
        "*" if begins_word && before != '(' && next.is_alphabetic() => base.italic(),
        "_" if begins_word && !next.is_whitespace() => base.italic(),
        "**" if may_be_bold => base.bold(),
        "***" if may_be_bold => base.bold().italic(),
        "__" if begins_word && !next.is_whitespace() => base.bold(),
        "~~" => base.strikethrough(),
        _ => return None,
    };
    let inner = &after[..closing_marks(after, marks)?];
    let is_dunder = marks == "__" && inner.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    // After a space, the marks open something of their own, as the second do in `**kwargs and **this**`.
    if is_dunder || inner.ends_with(' ') {
        return None;
    }
    Some(Marked {
        spans: spans(inner, style, paint),
        length: inner.len() + 2 * marks.len(),
    })
}

/// Where `marks` come again in `text`.
fn closing_marks(text: &str, marks: &str) -> Option<usize> {
    let mark = &marks[..1];
    let mut at = 0;
    loop {
        let start = at + text[at..].find(mark)?;
        let run = opening_marks(&text[start..]);
        at = start + run.len();
        let is_escaped = text[..start].ends_with('\\');
        let is_inside_word = mark == "_" && text[at..].starts_with(char::is_alphanumeric);
        // Three marks close italics inside bold, or bold inside italics.
        if (run == marks || run.len() == 3) && !is_escaped && !is_inside_word {
            return Some(at - marks.len());
        }
    }
}

/// The source of the formula that `text` begins with, and its length with the marks around it.
fn formula(before: char, text: &str) -> Option<(&str, usize)> {
    const MARKS: [(&str, &str); 4] = [("\\(", "\\)"), ("\\[", "\\]"), ("$$", "$$"), ("$", "$")];
    let (opener, closer) = MARKS.iter().find(|(opener, _)| text.starts_with(opener))?;
    let (source, after) = text[opener.len()..].split_once(closer)?;
    let has_command = latex::has_command(source);
    // Prices, shell variables and regular expressions have the same marks, but stand beside other characters.
    let touches_word = before.is_ascii_alphanumeric()
        || after.starts_with(|c: char| c.is_ascii_alphanumeric() || "{(_\\".contains(c));
    let is_padded = source.starts_with(' ') || source.ends_with(' ');
    let has_operator = source.contains(['=', '^', '_', '+', '<', '>']);
    let has_word = source
        .split(' ')
        .any(|word| word.len() > 2 && word.chars().all(char::is_alphabetic));
    let is_formula = match *opener {
        _ if source.trim().is_empty() || source.contains('`') => false,
        "\\(" => has_command || is_padded || !(touches_word || "/)".contains(before)),
        "\\[" => has_command || is_padded || has_operator,
        "$$" => has_command || has_operator || !is_padded,
        _ if touches_word => false,
        _ if is_padded => {
            has_command || (has_operator && source.starts_with(' ') && source.ends_with(' '))
        }
        _ => has_command || (source.is_ascii() && (has_operator || !has_word)),
    };
    is_formula.then_some((source, opener.len() + source.len() + closer.len()))
}
