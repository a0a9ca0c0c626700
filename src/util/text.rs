//! Small operations on text that every layer needs. Cuts always fall between characters.

use std::borrow::Cow;
use std::fmt::Write;

use unicode_width::UnicodeWidthChar;

pub fn head(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

pub fn tail(text: &str, bytes: usize) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(bytes))..]
}

/// About `bytes` of the start and end of `text`. The gap says its size and how to get the `rest`.
pub fn without_middle(text: &str, bytes: usize, rest: &str) -> String {
    if text.len() <= bytes {
        return text.to_owned();
    }
    let start = head(text, bytes - bytes / 4);
    let end = tail(text, bytes / 4);
    let left_out = text.len() - start.len() - end.len();
    format!("{start}\n[{left_out} bytes left out; {rest}]\n{end}")
}

/// Makes text safe for a terminal: control characters are shown, never obeyed.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(steers_terminal) {
        return text.into();
    }
    text.replace("\r\n", "\n").chars().map(harmless).collect()
}

fn steers_terminal(c: char) -> bool {
    let turns_direction = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    turns_direction || (c.is_control() && c != '\n' && c != '\t')
}

fn harmless(c: char) -> char {
    /// Unicode has a picture for each ASCII control character, such as ␛.
    const PICTURES: u32 = 0x2400;
    if !steers_terminal(c) {
        c
    } else if c < ' ' {
        char::from_u32(PICTURES + c as u32).unwrap_or(char::REPLACEMENT_CHARACTER)
    } else {
        char::REPLACEMENT_CHARACTER
    }
}

/// The start of `text` on one line of at most `columns`.
pub fn one_line(text: &str, columns: usize) -> String {
    let words = head(text.trim_start(), columns * 16)
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ");
    let mut line = String::new();
    let mut used = 0;
    for c in printable(&words).chars() {
        used += c.width().unwrap_or(0);
        if used >= columns {
            line.push('…');
            break;
        }
        line.push(c);
    }
    line
}

/// A token count that needs no tokenizer: four ASCII bytes or one Chinese character each.
pub fn estimate_tokens(text: &str) -> usize {
    let wide_bytes = if text.is_ascii() {
        0
    } else {
        text.bytes().filter(|b| !b.is_ascii()).count()
    };
    (text.len() - wide_bytes) / 4 + wide_bytes / 3 + 1
}

/// `text` with only the commas that change a number: 56,088 is 56088, but 1,5 is not 15.
pub fn without_idle_commas(text: &str) -> String {
    let mut parts = text.split(',');
    let mut joined = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let is_in_number = joined.ends_with(char::is_numeric) && part.starts_with(char::is_numeric);
        let groups_thousands = part.bytes().take_while(u8::is_ascii_digit).count() == 3;
        if is_in_number && !groups_thousands {
            joined.push(',');
        }
        joined.push_str(part);
    }
    joined
}

pub fn hex(bytes: &[u8]) -> String {
    let mut hex = String::with_capacity(bytes.len() * 2);
    for byte in bytes {
        let _ = write!(hex, "{byte:02x}");
    }
    hex
}

pub fn sha256(bytes: impl AsRef<[u8]>) -> String {
    hex(ring::digest::digest(&ring::digest::SHA256, bytes.as_ref()).as_ref())
}

/// A short, stable name for some content.
pub fn fingerprint(bytes: impl AsRef<[u8]>) -> String {
    sha256(bytes)[..16].to_owned()
}

/// `" Did you mean …?"` for the closest of `known`, or nothing when none is close.
pub fn did_you_mean<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let word = head(word, 100).to_lowercase();
    let scored = known
        .into_iter()
        .map(|name| (strsim::jaro_winkler(&word, &name.to_lowercase()), name));
    match scored.max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((likeness, name)) if likeness > 0.75 => format!(" Did you mean `{name}`?"),
        _ => String::new(),
    }
}

/// Scripts that are written without spaces between words.
pub fn is_cjk(c: char) -> bool {
    matches!(c, '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}' | '\u{ac00}'..='\u{d7af}' | '\u{20000}'..='\u{2fa1f}')
}

const FILLER_WORDS: &str = "a about an and any are as at be by can did do does for from had has have how i if in is it \
    its me my of on or our please s should so tell that the their there this to us was we were what when where which \
    who why will with you your 的 了 是 在 我 你 吗 呢 和 有 这 那 请 什么 怎么 哪里 一个 我们 我的 是什";

/// What to look for when searching by `query`: lower-case words, and each pair of Chinese characters.
pub fn search_terms(query: &str) -> Vec<String> {
    let mut terms = Vec::new();
    for word in query.to_lowercase().split(|c: char| !c.is_alphanumeric()) {
        let chars: Vec<char> = word.chars().collect();
        for run in chars.chunk_by(|a, b| is_cjk(*a) == is_cjk(*b)) {
            let size = if is_cjk(run[0]) {
                run.len().min(2)
            } else {
                run.len()
            };
            terms.extend(run.windows(size).map(String::from_iter));
        }
    }
    terms.retain(|term| !is_filler(term));
    terms
}

pub fn is_filler(term: &str) -> bool {
    FILLER_WORDS.split(' ').any(|filler| filler == term)
}

pub fn count(n: usize, noun: &str) -> String {
    format!("{n} {noun}{}", if n == 1 { "" } else { "s" })
}

/// Quotes one word for a POSIX shell.
pub fn shell_quote(word: &str) -> String {
    format!("'{}'", word.replace('\'', r"'\''"))
}

pub fn is_yes(answer: &str) -> bool {
    is_one_of(
        answer,
        "y|ｙ|yes|yes please|ok|okay|sure|是|是的|好|好的|可以|行|继续",
    )
}

pub fn is_no(answer: &str) -> bool {
    is_one_of(answer, "n|ｎ|no|否|不")
}

fn is_one_of(answer: &str, spellings: &str) -> bool {
    let answer = answer
        .trim_end_matches(['.', '!', '。', '！'])
        .to_lowercase();
    spellings.split('|').any(|spelling| spelling == answer)
}
