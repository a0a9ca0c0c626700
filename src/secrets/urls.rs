//! Secrets in URLs: the password before the `@`, and the last part of a webhook's address.
//! A query's `token=…` is an assignment like any other.

use std::ops::Range;

use memchr::memmem;

use super::values::{is_placeholder, looks_random};
use super::words::{ahead, is_name_byte, is_quote, line_before, run_end};

/// Whoever knows one of these addresses can post to it.
const WEBHOOKS: &[&str] = &[
    "hooks.slack.com/",
    "discord.com/api/webhooks/",
    "discordapp.com/api/webhooks/",
    "open.feishu.cn/open-apis/bot/v2/hook/",
    "open.larksuite.com/open-apis/bot/v2/hook/",
];

pub fn find(text: &str, found: &mut Vec<Range<usize>>) {
    for at in memmem::find_iter(text.as_bytes(), "://") {
        let start = at + "://".len();
        let near = ahead(text, start, 2_000);
        if memchr::memchr2(b'@', b'?', near.as_bytes()).is_none() && webhook(near).is_none() {
            continue;
        }
        let authority = &near[..run_end(near, 0, |byte| is_in_url(byte) && byte != b'/')];
        if let Some(secret) = password(near, authority)
            .or_else(|| webhook(near))
            .or_else(|| signature(near, authority))
        {
            found.push(start + secret.start..start + secret.end);
        }
    }
    // Go's MySQL driver writes `user:password@tcp(host)`, with no scheme.
    for at in memmem::find_iter(text.as_bytes(), "@tcp(") {
        let word = line_before(text, at)
            .rsplit([' ', '"', '\'', '`'])
            .next()
            .unwrap_or_default();
        let user_info = word.rsplit("://").next().unwrap_or(word);
        if let Some((_, password)) = user_info.split_once(':')
            && !is_placeholder(password)
        {
            found.push(at - password.len()..at);
        }
    }
}

fn is_in_url(byte: u8) -> bool {
    byte.is_ascii_graphic() && !is_quote(byte) && byte != b'\\'
}

fn password(url: &str, authority: &str) -> Option<Range<usize>> {
    let user_info = match authority.rsplit_once('@') {
        Some((user_info, _)) => user_info,
        None => user_info_with_a_slash(url, authority)?,
    };
    let (user, password) = user_info.split_once(':').unwrap_or((user_info, ""));
    if user.contains(['?', '#', ',', '[']) {
        return None;
    }
    // A token may stand in the user's place, alone or with a dummy password.
    if looks_random(user)
        && !is_placeholder(user)
        && (password.is_empty() || password.starts_with('x'))
    {
        return Some(0..user.len());
    }
    let is_port = password
        .split(['?', '#', ','])
        .next()
        .is_some_and(|port| port.len() < password.len() && port.parse::<u16>().is_ok());
    if password.len() < 4 || is_port || is_placeholder(password) {
        return None;
    }
    Some(user.len() + 1..user_info.len())
}

/// A generated password may hold a `/` that nobody escaped. Then what follows the colon is no port.
fn user_info_with_a_slash<'a>(url: &'a str, authority: &str) -> Option<&'a str> {
    let (user, start) = authority.split_once(':')?;
    if !user.bytes().all(is_name_byte) || start.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let (user_info, _) = url[..run_end(url, 0, is_in_url)].split_once('@')?;
    looks_random(&user_info[user.len()..]).then_some(user_info)
}

fn webhook(url: &str) -> Option<Range<usize>> {
    if !WEBHOOKS.iter().any(|start| url.starts_with(start)) {
        return None;
    }
    let path = url[..run_end(url, 0, |byte| is_name_byte(byte) || byte == b'/')]
        .trim_end_matches(['.', '/']);
    let (_, last) = path.rsplit_once('/')?;
    (looks_random(last) && !is_placeholder(last)).then_some(path.len() - last.len()..path.len())
}

/// The signature that makes a storage URL work without a login.
fn signature(url: &str, authority: &str) -> Option<Range<usize>> {
    let query = authority.len()
        + url[authority.len()..run_end(url, authority.len(), is_in_url)].find('?')?;
    let mut start = query + 1;
    for pair in url[start..run_end(url, start, is_in_url)].split('&') {
        if let Some((name, value)) = pair.split_once('=')
            && (name == "sig" || name.ends_with("Signature"))
        {
            let value = &value[..run_end(value, 0, |byte| {
                byte.is_ascii_alphanumeric() || b"%+/=-_".contains(&byte)
            })];
            let value_start = start + name.len() + 1;
            return looks_random(value).then_some(value_start..value_start + value.len());
        }
        start += pair.len() + 1;
    }
    None
}
