//! What is left of a package manager's settings without its credentials.

use std::fs;
use std::path::Path;

/// Parts of the names under which package managers keep a login.
const CREDENTIAL_WORDS: &[&str] = &["_auth", "authident", "token", "password", "passphrase"];

const LARGEST_READ: u64 = 4 << 20;

/// The text of a regular file of modest size.
pub fn read_small(path: &Path) -> Option<String> {
    let meta = path.metadata().ok()?;
    if !meta.is_file() || meta.len() > LARGEST_READ {
        return None;
    }
    Some(String::from_utf8_lossy(&fs::read(path).ok()?).into_owned())
}

/// A package manager's settings, less each line that sets a credential and each login in a URL.
pub fn without_credentials(settings: &str) -> String {
    let mut kept = String::new();
    for line in settings.split_inclusive('\n') {
        if !sets_credential(line) {
            kept += &without_logins(line);
        }
    }
    kept
}

fn sets_credential(line: &str) -> bool {
    let line = line.trim().to_lowercase();
    for word in CREDENTIAL_WORDS {
        for (at, _) in line.match_indices(word) {
            let is_in_name = |c: char| c.is_ascii_alphanumeric() || "_-\"'".contains(c);
            let after_name = line[at..].trim_start_matches(is_in_name).trim_start();
            // `name = value`, `name: value`, `<name>value`, and yarn's `name "value"`.
            if !after_name.starts_with(['=', ':', '>', '"']) {
                continue;
            }
            let value = after_name[1..].trim_matches([' ', '"', '\'']);
            let is_variable = value.starts_with("${") && value.ends_with('}');
            if !value.is_empty() && !is_variable {
                return true;
            }
        }
    }
    false
}

/// `text`, with `user:password@` taken out of each URL. So is a lone name in an HTTP URL, where it is a token.
pub fn without_logins(text: &str) -> String {
    let mut kept = String::new();
    let mut rest = text;
    while let Some((scheme, after)) = rest.split_once("://") {
        kept += scheme;
        kept += "://";
        let end = after.find(|c: char| c == '/' || c.is_whitespace());
        let authority = &after[..end.unwrap_or(after.len())];
        let is_http = scheme.ends_with("http") || scheme.ends_with("https");
        rest = match authority.rsplit_once('@') {
            Some((login, _)) if is_http || login.contains(':') => &after[login.len() + 1..],
            _ => after,
        };
    }
    kept + rest
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_lose_their_credentials_and_nothing_else() {
        let ordinary = "registry=https://npm.example/\r\nalways-auth=true\n//npm.example/:_authToken=${NPM_TOKEN}\n\
            index = \"ssh://git@git.example/index\"\nglobal-credential-providers = [\"cargo:token\"]\n";
        assert_eq!(without_credentials(ordinary), ordinary);
        let secret = "//npm.example/:_authToken=abc\ntoken = \"abc\"\nnpmAuthToken: abc\n<password>abc</password>\n\
            index-url = https://ada:p@ss@pypi.example/simple\n";
        assert_eq!(
            without_credentials(secret),
            "index-url = https://pypi.example/simple\n"
        );
    }
}
