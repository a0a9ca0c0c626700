//! Secret files: which they are, and the credentials in those of a folder.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use super::scanner;
use super::values::{is_distinctive, is_placeholder};
use super::words::is_among;

const NAMES: &[&str] = &[
    ".aws",
    ".azure",
    ".dev.vars",
    ".dockercfg",
    ".envrc",
    ".git-credentials",
    ".gnupg",
    ".htpasswd",
    ".kube",
    ".my.cnf",
    ".netrc",
    ".npmrc",
    ".pgpass",
    ".pypirc",
    ".s3cfg",
    ".secrets",
    ".ssh",
    ".vault-token",
    ".vault_pass",
    "_netrc",
    "credentials.json",
    "credentials.toml",
    "credentials.tfrc.json",
    "id_dsa",
    "id_ecdsa",
    "id_ecdsa_sk",
    "id_ed25519",
    "id_ed25519_sk",
    "id_rsa",
    "kubeconfig",
    "kubeconfig.yaml",
    "kubeconfig.yml",
    "secrets.json",
    "secrets.toml",
    "secrets.yaml",
    "secrets.yml",
    "service-account.json",
];

const EXTENSIONS: &[&str] = &[
    "env",
    "jks",
    "kdbx",
    "key",
    "keystore",
    "keytab",
    "kubeconfig",
    "p12",
    "p8",
    "pem",
    "pfx",
    "ppk",
    "tfstate",
];

/// Endings of a copy, which is as secret as its original.
const COPIES: &[&str] = &["backup", "bak", "old", "orig", "save"];

const TEMPLATES: &str = "example examples sample template tmpl tpl dist defaults schema j2 in";

/// Code and prose about the environment, such as `.env.d.ts`.
const SOURCE_EXTENSIONS: &str = "ts js mjs cjs py md";

/// Bounds on the search for secret files, which every run may pay for.
const MOST_FOLDERS: usize = 64;
const MOST_ENTRIES: usize = 5_000;
const MOST_BYTES: u64 = 1 << 20;

/// By the name alone: whether [`is_secret_file`] could hold. It allocates nothing, and saves a walk most of its work.
pub fn may_be_secret_file(name: &str) -> bool {
    let name = name.trim_end_matches('~');
    let is_in =
        |list: &[&str], word: &str| list.iter().any(|entry| entry.eq_ignore_ascii_case(word));
    let (stem, extension) = name.rsplit_once('.').unwrap_or((name, ""));
    if is_in(COPIES, extension) && may_be_secret_file(stem) {
        return true;
    }
    let starts_with = |start: &str| {
        name.get(..start.len())
            .is_some_and(|own| own.eq_ignore_ascii_case(start))
    };
    is_in(EXTENSIONS, extension)
        || starts_with(".env")
        || is_in(NAMES, name)
        || (extension == "json" && starts_with("client_secret"))
}

/// Whether the file or folder has a name that is usual for secrets, and is no template.
pub fn is_secret_file(path: &Path) -> bool {
    let name = path
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .to_lowercase();
    if !may_be_secret_file(&name)
        || name
            .split(['.', '-', '_'])
            .any(|part| is_among(part, TEMPLATES))
    {
        return false;
    }
    let extension = name.rsplit('.').next().unwrap_or_default();
    if is_among(extension, SOURCE_EXTENSIONS) {
        return false;
    }
    if extension == "pem" {
        // Certificate bundles are .pem files too, and programs need them.
        let text = start_of(path).unwrap_or_default();
        let is_public = text.contains("BEGIN CERTIFICATE")
            || text.contains("PUBLIC KEY")
            || text.contains("PARAMETERS");
        return text.contains("PRIVATE KEY") || !is_public;
    }
    if name == ".npmrc" {
        // Most only name a registry. Hiding that would send npm to the public one.
        let holds_login = |text: String| {
            text.lines().any(|line| {
                !scanner::by_shape(line).is_empty()
                    || line.contains("_auth") && !line.contains("${")
            })
        };
        return start_of(path).is_none_or(holds_login);
    }
    // `.env` is also a usual name for a Python virtual environment.
    !path.join("pyvenv.cfg").exists()
}

/// The start of a regular file. Opening a pipe could block for ever.
fn start_of(path: &Path) -> Option<String> {
    if !path.is_file() {
        return None;
    }
    let mut bytes = Vec::new();
    File::open(path)
        .ok()?
        .take(MOST_BYTES)
        .read_to_end(&mut bytes)
        .ok()?;
    Some(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

/// The credentials in the secret files of `root` and of the folders nearest to it.
pub fn values_under(root: &Path) -> Vec<String> {
    secret_files_under(root)
        .iter()
        .flat_map(|file| values_in(file))
        .collect()
}

/// The credentials in a secret file that are safe to look for anywhere.
pub fn values_in(file: &Path) -> Vec<String> {
    let Some(text) = start_of(file) else {
        return Vec::new();
    };
    let mut found: Vec<&str> = scanner::by_shape(&text)
        .into_iter()
        .map(|range| &text[range])
        .collect();
    let whole = text.trim();
    if file.ends_with(".pgpass") {
        found.extend(text.lines().filter_map(|line| line.splitn(5, ':').nth(4)));
    } else if !whole.contains(char::is_whitespace)
        && !whole.trim_end_matches('=').contains(['=', ':'])
    {
        // As in `.vault-token` and Rails's `master.key`, the file is the value.
        found.push(whole);
    }
    found.retain(|value| is_distinctive(value) && !is_placeholder(value));
    log::debug!("{} holds {} values to mask", file.display(), found.len());
    found.into_iter().map(str::to_owned).collect()
}

fn secret_files_under(root: &Path) -> Vec<PathBuf> {
    // Named outright, so that they are found in a folder of any size.
    let mut files = vec![root.join(".env"), root.join(".env.local")];
    let mut folders = VecDeque::from([root.to_owned()]);
    let mut entries_left = MOST_ENTRIES;
    for _ in 0..MOST_FOLDERS {
        let Some(folder) = folders.pop_front() else {
            break;
        };
        let Ok(entries) = fs::read_dir(&folder) else {
            continue;
        };
        for entry in entries.flatten().take(entries_left) {
            entries_left -= 1;
            let name = entry.file_name();
            let name = name.to_string_lossy();
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                let is_hidden = name.starts_with('.') && name != ".streamlit";
                if !is_hidden
                    && !is_among(
                        &name,
                        "node_modules target venv vendor dist build __pycache__",
                    )
                {
                    folders.push_back(entry.path());
                }
            } else if may_be_secret_file(&name)
                && is_secret_file(&entry.path())
                && !files.contains(&entry.path())
            {
                files.push(entry.path());
            }
        }
    }
    files
}
