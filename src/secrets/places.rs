//! Where a mask stands. It becomes its value again only in a place like the one that it came from.

use std::ops::Range;

use super::words::{is_among, is_quote, run_end, run_start};

/// How much of a line counts on each side of a mask.
const REACH: usize = 1_000;

/// A mask and the text on its line.
pub struct Place<'a> {
    before: &'a str,
    mask: &'a str,
    after: &'a str,
    /// All three together.
    line: &'a str,
    /// The whole text that the line is in.
    text: &'a str,
}

impl<'a> Place<'a> {
    pub fn of(text: &'a str, mask: Range<usize>) -> Self {
        let before = &text[text.ceil_char_boundary(mask.start.saturating_sub(REACH))..mask.start];
        let before = before.rsplit('\n').next().unwrap_or_default();
        let after = &text[mask.end..text.floor_char_boundary(mask.end + REACH)];
        let after = after.split('\n').next().unwrap_or_default();
        Self {
            before,
            after,
            line: &text[mask.start - before.len()..mask.end + after.len()],
            mask: &text[mask],
            text,
        }
    }

    /// Whether this is the same line as `origin`, or the value of the same name.
    pub fn is_like(&self, origin: &Place) -> bool {
        if bare(self.line) == bare(origin.line)
            || (self.is_a_keys_line() && origin.is_a_keys_line())
        {
            return true;
        }
        self.name().is_some_and(|name| Some(name) == origin.name())
    }

    /// Each line of a private key has a mask. In a JSON string, `\n` ends the line before it.
    fn is_a_keys_line(&self) -> bool {
        self.line.trim() == self.mask
            || self.before.ends_with("-----\\n")
            || self.before.ends_with("]\\n")
    }

    /// The name whose value the mask is, or is part of, spelled so that `api-key` and `apiKey` are the same.
    fn name(&self) -> Option<String> {
        let word_start = match self.url() {
            Some(url) => self.before.len() - url.find(self.mask)?,
            None => self.before.len(),
        };
        let mut before = self.before[..word_start].trim_end();
        if let Some((rest, scheme)) = before.rsplit_once([' ', '"', '\''])
            && is_among(scheme, "Bearer Basic Token")
        {
            before = rest;
        }
        let with_name = before.trim_end_matches(|c: char| !c.is_alphanumeric());
        let name = with_name
            .rsplit(|c: char| !c.is_alphanumeric() && c != '_' && c != '-')
            .next()?;
        let is_assigned = before[with_name.len()..].contains(['=', ':', '：', '>', ','])
            || name.starts_with("--");
        if name.is_empty() || !is_assigned {
            return None;
        }
        Some(name.replace(['_', '-'], "").to_lowercase())
    }

    /// The URL that the mask is part of. It need not have a scheme: a browser would open `a.example/?k=…` too.
    pub fn url(&self) -> Option<&'a str> {
        let start = run_start(self.before, self.before.len(), is_in_url);
        let end = run_end(self.after, 0, is_in_url);
        let lead = &self.before[start..];
        if !lead.contains(['/', '?']) && !self.after[..end].contains(['@', '/']) {
            return None;
        }
        // What is assigned to `NAME=` is the URL, and the name is not.
        let scheme_end = lead.find(['/', '?', ':']).unwrap_or(lead.len());
        let start = start + lead[..scheme_end].rfind('=').map_or(0, |sign| sign + 1);
        let url = &self.line[start..self.before.len() + self.mask.len() + end];
        Some(url.trim_end_matches([',', ';', '.']))
    }

    /// The URLs that begin earlier on the line. Quotes or brackets could make the mask a part of one.
    pub fn earlier_urls(&self) -> Vec<&'a str> {
        let mut urls = Vec::new();
        for (start, _) in self.before.match_indices("//") {
            urls.push(
                self.before[start..run_end(self.before, start, is_in_url)]
                    .trim_end_matches([',', ';']),
            );
        }
        urls.retain(|url| url.len() > 2);
        urls
    }

    /// `value`, which stood at `origin`, written so that it means the same here.
    pub fn spell(&self, value: &str, origin: &Place) -> String {
        if self.line == origin.line || origin.text.contains(self.line) {
            return value.to_owned();
        }
        // A mask looks as if it needed no quotes, but a value with a space, `#` or `*` does.
        let is_plain = |c: char| c.is_alphanumeric() || "-_./+=".contains(c);
        if let Some(quote) = origin.quote_around()
            && self.is_a_bare_value()
            && !value.chars().all(is_plain)
        {
            return format!("{quote}{value}{quote}");
        }
        if self.is_in_double_quotes() && !origin.is_in_double_quotes() {
            return value.replace('\\', "\\\\").replace('"', "\\\"");
        }
        value.to_owned()
    }

    fn quote_around(&self) -> Option<char> {
        ['"', '\'']
            .into_iter()
            .find(|quote| self.before.ends_with(*quote) && self.after.starts_with(*quote))
    }

    /// As in `name: value` or `NAME=value`, with no quotes.
    fn is_a_bare_value(&self) -> bool {
        let is_quoted = self.is_in_double_quotes() || self.before.matches('\'').count() % 2 == 1;
        !is_quoted
            && self.before.trim_end().ends_with([':', '='])
            && self.after.chars().next().is_none_or(char::is_whitespace)
    }

    fn is_in_double_quotes(&self) -> bool {
        (self.before.matches('"').count() - self.before.matches("\\\"").count()) % 2 == 1
    }
}

fn is_in_url(byte: u8) -> bool {
    byte.is_ascii_graphic() && !is_quote(byte) && !b"<>()\\".contains(&byte)
}

/// A line without what tidying may change: spaces, quotes, and a list's marks.
fn bare(line: &str) -> String {
    let line = line
        .trim()
        .trim_start_matches(['-', '+'])
        .trim_end_matches([',', ';']);
    line.replace(|c: char| c.is_whitespace() || c == '"' || c == '\'', "")
}
