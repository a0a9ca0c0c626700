//! The variables that a command gets.

use crate::secrets;
use crate::workspace::settings_files::without_logins;

/// What a program gets that is not trusted with the whole environment. A closing `*` stands for any ending.
const USUAL: &str = "PATH HOME USER LOGNAME SHELL LANG LANGUAGE LC_* TZ CI CARGO_* RUSTUP_* RUSTFLAGS GOPATH \
    GOROOT JAVA_HOME VIRTUAL_ENV CONDA_PREFIX PYENV_* PYTHONPATH NVM_DIR NODE_PATH NODE_EXTRA_CA_CERTS SSL_CERT_* \
    GIT_AUTHOR_* GIT_COMMITTER_* HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY";

/// No one is there to answer a prompt or close an editor. Without the last, `git status` tries to write the index.
pub const UNATTENDED: &[(&str, &str)] = &[
    ("TERM", "dumb"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("GIT_EDITOR", "true"),
    ("GIT_OPTIONAL_LOCKS", "0"),
];

pub fn is_usual(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    USUAL.split(' ').any(|usual| match usual.strip_suffix('*') {
        Some(start) => name.starts_with(start),
        None => name == usual,
    })
}

/// A URL only loses its login. Without the whole of `PIP_INDEX_URL`, pip would turn to the public index.
pub fn without_secrets(environment: &[(String, String)]) -> Vec<(String, String)> {
    let mut kept = Vec::new();
    for (name, value) in environment {
        let value = without_logins(value);
        if !secrets::is_secret_variable(name, &value) {
            kept.push((name.clone(), value));
        }
    }
    kept
}
