//! What a value looks like: random, an ordinary word, a placeholder, or code.

use super::names::Kind;
use super::words::{is_among, run_end, starts_a_word, words};

/// Words that stand where a value is to be filled in, or where there is none.
const PLACEHOLDER_WORDS: &str = "your yours example placeholder dummy fake sample redacted changeme \
    todo tbd insert replace here";

/// A value made of these alone only talks about a credential.
const VOCABULARY: &str = "password passwd pass pwd pw passphrase secret secrets token tokens key keys api \
    apikey auth access private client credential credentials user username my the a an x some new old \
    current change me test testing wrong bad invalid valid none null nil undefined true false yes no on \
    off empty not set unset required optional hidden masked unknown string str bytes text value foo bar \
    baz spam bearer basic digest oauth jwt sk abc xyz default auto enabled disabled include omit";

/// Whether `value` reads like the output of a random generator.
pub fn looks_random(value: &str) -> bool {
    let bytes = value.as_bytes();
    if bytes.len() < 16 || !bytes.iter().all(u8::is_ascii_graphic) {
        return false;
    }
    let count = |test: fn(&u8) -> bool| bytes.iter().filter(|byte| test(byte)).count();
    let digits = count(u8::is_ascii_digit);
    let letters = count(u8::is_ascii_alphabetic);
    if letters == 0 {
        return false;
    }
    if digits > 0 && count(|byte| byte.is_ascii_hexdigit() || *byte == b'-') == bytes.len() {
        return true;
    }
    if is_worded(value) {
        return false;
    }
    // Names change between letters, capitals and digits every sixth character or so, random text every second.
    let is_inside =
        |at: usize| bytes[at - 1].is_ascii_alphanumeric() && bytes[at].is_ascii_alphanumeric();
    let changes = (1..bytes.len())
        .filter(|at| is_inside(*at) && starts_a_word(bytes, *at))
        .count();
    if digits > 0 && changes * 5 >= letters + digits {
        return true;
    }
    // Two in five letters of a word are vowels, and one in five of random letters.
    let vowels = count(|byte| b"aeiouAEIOU".contains(byte));
    let is_unbroken = (letters + digits) * 10 >= bytes.len() * 9;
    is_unbroken && vowels * 100 < letters * 27 + changes * 20
}

/// Whether most of `value` is words, as in `PrivatePkcs1KeyDer` or `x25519_private_key`.
fn is_worded(value: &str) -> bool {
    let is_word = |word: &&str| {
        (3..16).contains(&word.len())
            && word[1..].bytes().all(|byte| byte.is_ascii_lowercase())
            && word.contains(['a', 'e', 'i', 'o', 'u', 'y'])
    };
    let words = words(value);
    let in_words: usize = words.iter().copied().filter(is_word).map(str::len).sum();
    let in_all: usize = words.iter().map(|word| word.len()).sum();
    let has_breaks = value.contains(|c: char| c.is_ascii_uppercase() || c == '_' || c == '-');
    has_breaks && in_words * 100 >= in_all * 65
}

/// A name of a setting or a path to one, such as `prod/db-password-2`.
pub fn is_worded_name(value: &str) -> bool {
    let has_number = words(value)
        .iter()
        .any(|word| word.len() > 2 && word.parse::<u64>().is_ok());
    let is_separated = value.contains(['_', '.', '/', ' ', '-', ':', '\\', '{']);
    !looks_random(value) && !has_number && (is_separated || is_plain_name(value))
}

/// Whether `value` could not be an ordinary word, number or name, so that it is safe to look for anywhere.
pub fn is_distinctive(value: &str) -> bool {
    if value.len() < 8 {
        return false;
    }
    let has_letter = value.chars().any(char::is_alphabetic);
    if value.len() >= 20 || looks_random(value) {
        return true;
    }
    let digits = value.bytes().filter(u8::is_ascii_digit).count();
    let has_symbol = value.contains(|c: char| c.is_ascii_punctuation() && !"-_./:,'?".contains(c));
    // `acme-runner-2` and `us-east-1` are names, and `Tr0ub4dor` is not.
    let digit_in_a_word = value
        .as_bytes()
        .windows(2)
        .any(|pair| pair[0].is_ascii_digit() && pair[1].is_ascii_alphabetic());
    let is_mixed = digit_in_a_word && value.contains(|c: char| c.is_ascii_uppercase());
    has_letter && (has_symbol || digits >= 2 || is_mixed)
}

/// Whether the literal `value` is a secret, after a name of this `kind`.
pub fn is_secret(kind: Kind, name: &str, value: &str) -> bool {
    let fits = match kind {
        Kind::Password => value.len() >= 4 && !is_prose(value),
        Kind::Token => looks_random(value) || is_made_up_token(value),
        Kind::Key => value.len() >= 20 && looks_random(value) && is_token_text(value),
    };
    fits && !is_placeholder(value) && !is_location(value) && !repeats_the_name(name, value)
}

fn is_token_text(value: &str) -> bool {
    value
        .bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || b"-_.~+/=%|:".contains(&byte))
}

/// A token that a person chose, such as `orchid-5521-gate`.
fn is_made_up_token(value: &str) -> bool {
    let digits = value.bytes().filter(u8::is_ascii_digit).count();
    let letters = value.bytes().filter(u8::is_ascii_alphabetic).count();
    let is_name = value.len() < 14
        && value.bytes().all(|byte| byte.is_ascii_alphanumeric())
        && is_worded(value);
    value.len() >= 10
        && digits >= 3
        && letters >= 3
        && !is_name
        && value.bytes().all(|byte| byte.is_ascii_graphic())
}

/// A label or a message. A few lower-case words in a row are more likely a passphrase.
fn is_prose(value: &str) -> bool {
    if !value.is_ascii() {
        return !value.contains(|c: char| c.is_ascii_digit()) || value.contains(' ');
    }
    if !value.contains(' ') {
        return false;
    }
    let common =
        "the a an is are was be to of for in on or and not no your you with this that it if as by";
    let parts: Vec<&str> = value.split_whitespace().collect();
    let talks = |part: &&str| {
        let word = part.trim_matches(|c: char| c.is_ascii_punctuation());
        is_among(word, common) || is_among(word, VOCABULARY) || is_placeholder(part)
    };
    let is_label = value.starts_with(|c: char| !c.is_ascii_lowercase() && !c.is_ascii_digit())
        && !value.contains(|c: char| c.is_ascii_digit());
    parts.len() < 2 || value.starts_with(' ') || is_label || parts.iter().any(talks)
}

/// A reference to a value that is kept elsewhere, or a stand-in for one.
pub fn is_placeholder(value: &str) -> bool {
    if is_reference(value) {
        return true;
    }
    // Bytes that are spelled out one by one are a test vector.
    if value.contains("EXAMPLE")
        || value.starts_with("\\x")
        || value.contains("ABCDEFGHIJKLMNOPQRSTUVWXYZ")
    {
        return true;
    }
    // A long random value may hold such a run by chance.
    let filler = ["xxxx", "XXXX", "****", "...", "…", "0000000000"];
    if filler.iter().any(|run| value.contains(run)) && (value.len() < 100 || !looks_random(value)) {
        return true;
    }
    if !value.chars().any(char::is_alphanumeric) {
        return true;
    }
    let words = words(value);
    if words.iter().any(|word| is_among(word, PLACEHOLDER_WORDS)) && !looks_random(value) {
        return true;
    }
    let is_plain = value
        .bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || b"-_. :".contains(&byte));
    let is_filler = |word: &&str| word.len() == 1 || is_among(word, VOCABULARY);
    is_plain && words.len() < 6 && words.iter().all(is_filler)
}

/// `$NAME`, `{{ name }}`, `<name>`, `%s` and their like. A password may hold the same signs, but not in these shapes.
fn is_reference(value: &str) -> bool {
    let wrappers = [
        ('<', '>'),
        ('[', ']'),
        ('{', '}'),
        ('(', ')'),
        ('%', '%'),
        ('@', '@'),
        ('_', '_'),
    ];
    let is_wrapped =
        |(open, close): &(char, char)| value.starts_with(*open) && value.ends_with(*close);
    if wrappers.iter().any(is_wrapped) {
        return true;
    }
    let openings = ["${", "$(", "{{", "#{", "%(", "<%", "%{", "\\("];
    let starts = [
        "ENC[",
        "ENC(",
        "env:",
        "env(",
        "op://",
        "vault:",
        "arn:",
        "os.environ/",
        "!",
    ];
    let is_tag =
        |start: &&str| value.starts_with(*start) && (*start != "!" || is_plain_name(&value[1..]));
    if starts.iter().any(is_tag) || value.contains(super::MASK_START) {
        return true;
    }
    if openings.iter().any(|opening| value.starts_with(opening)) {
        return true;
    }
    if looks_random(value) {
        return false;
    }
    if openings.iter().any(|opening| value.contains(opening)) || value.contains("%s") {
        return true;
    }
    if let Some((_, rest)) = value.split_once('{')
        && let Some((inside, _)) = rest.split_once('}')
    {
        return inside.len() < 2 || is_plain_name(inside) || is_code(inside);
    }
    match value.strip_prefix(['$', '@', ':', '%']) {
        Some(name) => {
            is_plain_name(name) || is_code(name) || name.len() < 3 || name.starts_with("env:")
        }
        None => false,
    }
}

/// A path or a URL says where a secret is. The password in a URL has a rule of its own.
pub fn is_location(value: &str) -> bool {
    if value.contains("://") {
        return true;
    }
    let starts_as_path = ["/", "./", "../", "~/", "file:", "classpath:"]
        .iter()
        .any(|start| value.starts_with(start));
    let is_base64 = looks_random(value) && !value.contains(['.', '-', '_']);
    let extension = value
        .rsplit_once('.')
        .map_or("", |(_, extension)| extension);
    (starts_as_path && !is_base64)
        || value.get(1..3) == Some(":\\")
        || is_among(
            extension,
            "pem key crt json txt yml yaml p12 pfx jks der pub html js py",
        )
}

/// As in `ACCESS_TOKEN = "aws_access_token"`, or `api_key: OPENAI_API_KEY`.
fn repeats_the_name(name: &str, value: &str) -> bool {
    let value_words = words(value);
    let is_worded =
        |word: &&str| !word.starts_with(|c: char| c.is_ascii_digit()) || word.len() == 1;
    let is_plain = value
        .bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || b"-_.:/".contains(&byte));
    if !is_plain || !value_words.iter().all(is_worded) {
        return false;
    }
    let is_variable = value.contains('_') && !value.contains(|c: char| c.is_ascii_lowercase());
    let name_words = words(name);
    let is_repeated = |word: &&str| value_words.iter().any(|own| own.eq_ignore_ascii_case(word));
    let has_whole_name = name_words.len() > 1 && name_words.iter().all(is_repeated);
    is_variable || has_whole_name || value.eq_ignore_ascii_case(name)
}

/// A name as programmers write them: words, and at most a short number at the end.
pub fn is_plain_name(value: &str) -> bool {
    let stem = value
        .strip_suffix(|c: char| c.is_ascii_digit())
        .unwrap_or(value);
    !stem.is_empty()
        && stem
            .bytes()
            .all(|byte| byte.is_ascii_alphabetic() || byte == b'_')
        && !looks_random(value)
}

/// Whether a value without quotes is an expression, such as `config.get(`, `&self.key` or `Option<String>`.
pub fn is_code(value: &str) -> bool {
    let is_bracketed = ["&[", "&(", "*(", "(", "[", "{"]
        .iter()
        .any(|start| value.starts_with(start));
    if is_bracketed && !(looks_random(value) && value.contains(['@', '#', '$', '%', '^'])) {
        return true;
    }
    let value =
        value.trim_start_matches(['&', '*', '!', '(', '[', '{', '|', '-', '+', '<', '\\', '?']);
    let name_end = run_end(value, 0, |byte| {
        byte.is_ascii_alphanumeric() || byte == b'_'
    });
    let (name, rest) = value.split_at(name_end);
    if name.starts_with(|c: char| c.is_ascii_digit()) {
        return name.starts_with("0x") && name.len() < 20 || name.len() < 5 && value.len() < 8;
    }
    if looks_random(name) || rest.contains(['@', '#', '^', '~']) {
        return false;
    }
    if let Some(member) = rest.strip_prefix('.').or(rest.strip_prefix("?.")) {
        let is_member = member.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_');
        let is_field_number = name == "self" || member.len() == 1;
        let member_end = run_end(member, 0, |byte| byte.is_ascii_alphanumeric());
        return is_field_number || (is_member && !looks_random(&member[..member_end]));
    }
    let continues = ["(", "[", "<", "::", "->", "!(", "![", "{", "|"];
    // A call closes its bracket, or goes on with a word or a string. A generated password does neither.
    let has_digit_soup = looks_random(value)
        && !value.contains(['.', '_'])
        && !value.contains("->")
        && !value.ends_with([')', ']', '>', '(']);
    continues.iter().any(|start| rest.starts_with(start)) && !has_digit_soup
}
