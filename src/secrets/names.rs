//! Which names announce a credential. The last word decides: `TOKEN_EXPIRE_SECONDS` is a number of seconds.

use super::words::{is_among, words};

/// How much a name says about its value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// `password`, `api_key`: any literal value is a secret.
    Password,
    /// `token`, `auth`: parsers use these words too, so the value must not be plain words.
    Token,
    /// `maps_key`, `TOKEN_FOR_CI`: most keys only look something up, so the value must look random.
    Key,
}

/// Every credential's name holds one of these. The scanner looks no closer at text that has none.
pub const STEMS: &[&str] = &[
    "pass",
    "pw",
    "secret",
    "token",
    "key",
    "auth",
    "credential",
    "cookie",
    "psk",
];

pub const CHINESE: &[&str] = &["密码", "口令", "密钥", "秘钥", "令牌", "授权码", "密碼"];

/// Last words that say which copy or what form, and leave the meaning to the word before.
const SUFFIXES: &str = "prod production dev development staging test live local old new value val \
    base b hex data str string text plain plaintext raw v confirm confirmation default";

const PASSWORD_ENDS: &[&str] = &["password", "passwd", "passphrase", "passcode", "secret"];

/// Words that make `pass` a password, unlike `render_pass`.
const BEFORE_PASS: &str = "db database smtp mail email imap pop user admin root redis mysql pg postgres \
    mongo ftp sftp ssh auth store key require default login ldap mqtt wifi vpn rpc sasl http sudo become";

/// Words that make a key or a token a credential.
const BEFORE_KEY: &str = "api secret private priv access app application auth master encryption encrypt \
    signing license licence account subscription shared preshared admin consumer refresh bearer bot \
    oauth personal security jwt hmac deploy webhook";

/// Keys and tokens that are public or that look something up. A model must be able to pass a cursor on.
const HARMLESS_BEFORE: &str = "public pub publishable site host primary foreign sort partition row \
    cache object project idempotency next page prev previous continuation pagination cursor \
    sync resume cancel cancellation eos bos pad unk mask sep cls start end stop max min gpg pgp ssh \
    existing pull tls issue parent unique lookup hash group dedup storage";

/// Last words of names that describe a credential and do not hold it.
const DESCRIPTIONS: &str = "id ids name names file path dir url uri endpoint env var type kind hash \
    sha md digest checksum fingerprint arn ref header field prefix suffix pattern regex re format \
    version address region sock alphabet chars charset oid guid uuid";

pub fn kind_of(name: &str) -> Option<Kind> {
    if CHINESE.iter().any(|word| name.ends_with(word)) {
        return Some(Kind::Password);
    }
    let mut words = words(name);
    while words.len() > 1 && words.last().is_some_and(|word| is_suffix(word)) {
        words.pop();
    }
    let last = words.pop()?.to_ascii_lowercase();
    let before = words.last().copied().unwrap_or_default();
    let in_capitals = !name.bytes().any(|byte| byte.is_ascii_lowercase());

    if last.ends_with("secret") && is_among(before, HARMLESS_BEFORE) {
        return None;
    }
    if PASSWORD_ENDS.iter().any(|end| last.ends_with(end)) {
        return Some(Kind::Password);
    }
    if last.ends_with("pwd") || last == "pw" || last == "psk" {
        // The shell keeps the working folder in these two.
        return (name != "PWD" && name != "OLDPWD").then_some(Kind::Password);
    }
    if let Some(joined) = last.strip_suffix("pass") {
        let qualifier = if joined.is_empty() { before } else { joined };
        let is_variable = in_capitals && joined.is_empty();
        if qualifier.is_empty() || is_variable || is_among(qualifier, BEFORE_PASS) {
            return Some(Kind::Password);
        }
        return joined.is_empty().then_some(Kind::Token);
    }
    for (end, kind) in [
        ("token", Kind::Token),
        ("key", Kind::Key),
        ("keys", Kind::Key),
    ] {
        let Some(joined) = last.strip_suffix(end) else {
            continue;
        };
        let qualifier = if joined.is_empty() { before } else { joined };
        if is_among(qualifier, BEFORE_KEY) {
            return Some(if end == "keys" {
                Kind::Token
            } else {
                Kind::Password
            });
        }
        if is_among(qualifier, HARMLESS_BEFORE) && !looks_like_a_variable(name, qualifier) {
            return None;
        }
        return Some(kind);
    }
    // Vault's word for an application's password. Elsewhere it is a secret's name, which is not random.
    if last == "id" && before.eq_ignore_ascii_case("secret") {
        return Some(Kind::Key);
    }
    let is_token = "auth authorization masterauth credential credentials cookie secrets passwords";
    if is_among(&last, is_token) || (last == "pat" && in_capitals && !words.is_empty()) {
        return Some(Kind::Token);
    }
    let credentials = "password passwd secret token apikey key";
    let holds_credential = words.iter().any(|word| is_among(word, credentials));
    let is_harmless = words.iter().any(|word| is_among(word, HARMLESS_BEFORE));
    if holds_credential && !is_harmless && !is_among(&last, DESCRIPTIONS) {
        return Some(Kind::Key);
    }
    None
}

/// `SSH_KEY` and `AZURE_STORAGE_KEY` hold the key itself, where `storageKey` in code names a slot.
fn looks_like_a_variable(name: &str, qualifier: &str) -> bool {
    is_among(qualifier, "ssh storage project primary")
        && !name.bytes().any(|byte| byte.is_ascii_lowercase())
}

fn is_suffix(word: &str) -> bool {
    word.as_bytes()[0].is_ascii_digit() || is_among(word, SUFFIXES)
}
