//! Keys in a provider's exact format. A pattern is compiled only when a long word begins with its prefix.

use std::ops::Range;
use std::sync::OnceLock;

use regex::bytes::{Regex, RegexBuilder};

use super::values::{is_placeholder, looks_random};
use super::words::{ahead, is_base64, is_name_byte, run_end};

/// A prefix, and the pattern of what follows it. `\w` is an ASCII letter, a digit or `_`.
const FORMATS: &[(&str, &str)] = &[
    // Model providers. Plain `sk-` is OpenAI's old format, DeepSeek's, Moonshot's and DashScope's.
    ("sk-", r"[[:alnum:]]{32,100}"),
    (
        "sk-",
        r"(proj|svcacct|admin|None|kimi|ant-[a-z]+\d\d)-[\w-]{40,250}",
    ),
    ("sk-", r"(or-v1-[0-9a-f]{64}|lf-[0-9a-f-]{36})"),
    ("gsk_", r"[[:alnum:]]{52}"),
    ("xai-", r"[[:alnum:]]{80}"),
    ("pplx-", r"[[:alnum:]]{48}"),
    ("hf_", r"[[:alnum:]]{34}"),
    ("r8_", r"[[:alnum:]]{37}"),
    ("nvapi-", r"[\w-]{64}"),
    ("tvly-", r"(dev-|prod-)?[[:alnum:]]{32,60}"),
    ("lsv2_", r"(pt|sk)_[0-9a-f]{32}_[0-9a-f]{10}"),
    ("pcsk_", r"\w{60,80}"),
    // Code hosts and package registries.
    ("ghp_", r"[[:alnum:]]{36}"),
    ("gho_", r"[[:alnum:]]{36}"),
    ("ghu_", r"[[:alnum:]]{36}"),
    ("ghs_", r"[[:alnum:]]{36}"),
    ("ghr_", r"[[:alnum:]]{36,76}"),
    ("github_pat_", r"\w{82}"),
    ("glpat-", r"[\w-]{20,300}(\.[0-9a-z]{2}\.?[0-9a-z]{7,9})?"),
    ("glrt-", r"[\w-]{20,300}(\.[0-9a-z]{2}\.?[0-9a-z]{7,9})?"),
    ("gldt-", r"[\w-]{20}"),
    ("glptt-", r"[0-9a-f]{40}"),
    ("ATATT3", r"[\w=-]{186}"),
    ("npm_", r"[[:alnum:]]{36}"),
    ("pypi-AgE", r"[\w-]{60,}"),
    ("rubygems_", r"[0-9a-f]{48}"),
    ("dckr_pat_", r"[\w-]{27}"),
    ("AKCp", r"[[:alnum:]]{69}"),
    // Clouds.
    ("AKIA", r"[A-Z0-9]{16}"),
    ("ASIA", r"[A-Z2-7]{16}"),
    ("LTAI", r"[[:alnum:]]{20}"),
    ("AKID", r"[[:alnum:]]{32}"),
    ("AIza", r"[\w-]{35}"),
    ("GOCSPX-", r"[\w-]{28}"),
    ("ya29.", r"[\w.-]{50,}"),
    ("dop_v1_", r"[0-9a-f]{64}"),
    ("doo_v1_", r"[0-9a-f]{64}"),
    ("dapi", r"[0-9a-f]{32}(-\d)?"),
    ("hvs.", r"[\w-]{24,200}"),
    (
        "dp.",
        r"(pt|st|sa|ct)\.([a-z0-9_-]{2,35}\.)?[[:alnum:]]{40,44}",
    ),
    ("pul-", r"[0-9a-f]{40}"),
    ("sbp_", r"[0-9a-f]{40}"),
    ("sb_secret_", r"[\w-]{31}"),
    ("pscale_", r"(pw|tkn)_[\w-]{32,64}"),
    ("tskey-", r"[a-z]+-[[:alnum:]]{8,20}-[[:alnum:]]{20,64}"),
    ("AGE-SECRET-KEY-1", r"[A-Z0-9]{58}"),
    // Other services.
    ("xox", r"[abeprs]-\d{1,14}-[[:alnum:]-]{20,200}"),
    ("xapp-", r"\d-[A-Z0-9]+-\d+-[0-9a-f]{64}"),
    ("sk_", r"(live|test)_[[:alnum:]]{24,99}"),
    ("rk_", r"(live|test)_[[:alnum:]]{24,99}"),
    ("whsec_", r"[[:alnum:]]{32,64}"),
    ("shp", r"(at|ca|pa|ss)_[0-9a-f]{32}"),
    ("sq0", r"(atp-[\w-]{22}|csp-[\w-]{43})"),
    ("SG.", r"[\w-]{22}\.[\w-]{43}"),
    ("xkeysib-", r"[0-9a-f]{64}-[[:alnum:]]{16}"),
    ("lin_api_", r"[[:alnum:]]{40}"),
    ("ntn_", r"\d{11}[[:alnum:]]{35}"),
    ("figd_", r"[\w-]{40}"),
    ("PMAK-", r"[0-9a-f]{24}-[0-9a-f]{34}"),
    ("NRAK-", r"[A-Z0-9]{27}"),
    ("glsa_", r"[[:alnum:]]{32}_[0-9a-f]{8}"),
    ("sntryu_", r"[0-9a-f]{64}"),
    ("sqp_", r"[0-9a-f]{40}"),
    ("squ_", r"[0-9a-f]{40}"),
    // A signed JSON Web Token.
    ("eyJ", r"[\w-]{10,}\.eyJ[\w-]{8,}\.[\w-]{20,}"),
];

/// No key is shorter.
const SHORTEST: usize = 20;
const LONGEST: usize = 16 << 10;
/// How many prefixes in one word may turn out to be no key. Each try may read far ahead.
const MOST_TRIES: usize = 16;

static COMPILED: [OnceLock<Regex>; FORMATS.len()] = [const { OnceLock::new() }; FORMATS.len()];

/// For each first byte of a prefix, a bit for each second byte. It rules out nearly every word at once.
const FIRST_PAIRS: [u128; 128] = {
    let mut pairs = [0; 128];
    let mut index = 0;
    while index < FORMATS.len() {
        let prefix = FORMATS[index].0.as_bytes();
        pairs[prefix[0] as usize] |= 1 << prefix[1];
        index += 1;
    }
    pairs
};

/// `is_name_byte` as a table, because this is the scanner's innermost loop.
const IN_WORD: [bool; 256] = {
    let mut table = [false; 256];
    let mut byte = 0;
    while byte < 128 {
        table[byte] = is_name_byte(byte as u8);
        byte += 1;
    }
    table
};

pub fn find(text: &str, found: &mut Vec<Range<usize>>) {
    let bytes = text.as_bytes();
    let mut start = 0;
    while let Some(window) = bytes.get(start..start + SHORTEST) {
        // Reading the window from its end skips most of the text: a long word cannot span a space.
        if let Some(gap) = window.iter().rposition(|byte| !IN_WORD[*byte as usize]) {
            start += gap + 1;
            continue;
        }
        let end = run_end(text, start + SHORTEST, |byte| IN_WORD[byte as usize]);
        find_in_word(text, start..end, found);
        start = end;
    }
}

fn find_in_word(text: &str, word: Range<usize>, found: &mut Vec<Range<usize>>) {
    let bytes = text.as_bytes();
    let mut at = word.start;
    let mut tries_left = MOST_TRIES;
    while at + SHORTEST <= word.end && tries_left > 0 {
        let may_be_prefix = FIRST_PAIRS[bytes[at] as usize] >> bytes[at + 1] & 1 == 1;
        if !may_be_prefix || !may_begin_at(text, at) {
            at += 1;
        } else if let Some(end) = key_end(text, at) {
            found.push(at..end);
            found.extend(secret_half(text, at..end));
            at = end;
        } else {
            tries_left -= 1;
            at += 1;
        }
    }
    found.extend(key_without_prefix(text, word));
}

/// A key does not begin in the middle of a word, but it may follow `\n`, `%20` or a terminal's colour code.
fn may_begin_at(text: &str, at: usize) -> bool {
    match text.as_bytes()[..at] {
        [.., b'\\', b'n' | b'r' | b't'] | [.., b'%', _, _] => true,
        [.., b'[' | b';' | b'0'..=b'9', b'm'] | [.., b'[', b'K'] => true,
        [.., before] => !before.is_ascii_alphanumeric(),
        [] => true,
    }
}

fn key_end(text: &str, at: usize) -> Option<usize> {
    let candidate = ahead(text, at, LONGEST);
    for ((prefix, pattern), compiled) in FORMATS.iter().zip(&COMPILED) {
        let Some(rest) = candidate.strip_prefix(prefix) else {
            continue;
        };
        let Some(body) = compiled
            .get_or_init(|| compile(pattern))
            .find(rest.as_bytes())
        else {
            continue;
        };
        let goes_on = rest[body.end()..].starts_with(|c: char| c.is_ascii_alphanumeric());
        if !goes_on && is_generated(&rest[..body.end()]) {
            return Some(at + prefix.len() + body.end());
        }
    }
    None
}

/// Documentation fills a format with `xxxx`, and a name made of short words may fit one by chance.
fn is_generated(body: &str) -> bool {
    let has_long_part = body.split(['-', '_']).any(|part| part.len() >= 12);
    let is_mixed = body.contains(|c: char| c.is_ascii_digit())
        || body.contains(char::is_uppercase) && body.contains(char::is_lowercase);
    !is_placeholder(body) && (looks_random(body) || has_long_part && is_mixed)
}

fn compile(pattern: &str) -> Regex {
    RegexBuilder::new(&format!("^(?:{pattern})"))
        .unicode(false)
        .build()
        .expect("a test compiles every pattern")
}

/// Clouds issue an id and a secret together. The secret has no prefix, and is known by standing near the id.
fn secret_half(text: &str, id: Range<usize>) -> Option<Range<usize>> {
    let length = match &text[id.start..id.start + 4] {
        "AKIA" | "ASIA" => 40,
        "LTAI" => 30,
        "AKID" => 32,
        _ => return None,
    };
    let from = text.ceil_char_boundary(id.start.saturating_sub(200));
    let near = ahead(text, from, 500);
    let mut start = 0;
    while start < near.len() {
        let end = run_end(near, start, |byte| is_base64(byte) && byte != b'=');
        if end - start == length {
            let word = &near[start..end];
            if looks_random(word) && word.contains(char::is_uppercase) {
                return Some(from + start..from + end);
            }
        }
        start = end + 1;
    }
    None
}

/// Formats whose fixed part is not at their start.
fn key_without_prefix(text: &str, word: Range<usize>) -> Option<Range<usize>> {
    let key = text[word.clone()].trim_end_matches('.');
    let range = word.start..word.start + key.len();
    let before = &text.as_bytes()[..word.start];
    // Telegram: the bot's number, a colon, and 35 characters.
    if key.len() == 35 && key.starts_with("AA") && matches!(before, [.., b'0'..=b'9', b':']) {
        return looks_random(key).then_some(range);
    }
    // Zhipu: 32 hexadecimal digits, a dot, and 16 characters.
    if key.len() == 49 && key.as_bytes()[32] == b'.' {
        let is_hex = key[..32].bytes().all(|byte| byte.is_ascii_hexdigit());
        let is_mixed =
            key[33..].contains(char::is_uppercase) && !key[33..].contains(['.', '_', '-']);
        return (is_hex && is_mixed).then_some(range);
    }
    // Microsoft Entra: three characters, a digit, `Q~`, and 31 to 34 more.
    if (31..=34).contains(&key.len()) && matches!(before, [.., _, _, _, b'0'..=b'9', b'Q', b'~']) {
        return before[before.len() - 6..]
            .is_ascii()
            .then_some(range.start - 6..range.end);
    }
    None
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_pattern_compiles_and_needs_a_body() {
        for (_, pattern) in super::FORMATS {
            assert!(!super::compile(pattern).is_match(b"short"), "{pattern}");
        }
    }
}
