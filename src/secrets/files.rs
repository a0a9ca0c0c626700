//! The files that hold secrets.

use std::path::Path;

const KEY_FILES: &str = "id_rsa id_dsa id_ecdsa id_ed25519 id_ecdsa_sk id_ed25519_sk .netrc .npmrc .pypirc .pgpass \
    .git-credentials .htpasswd credentials.json credentials.toml .ssh .aws .gnupg .kube";

/// By the name alone: whether `is_secret_file` could hold. It saves a walk most of its work.
pub fn may_be_secret_file(name: &str) -> bool {
    let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
    let is_key = ["pem", "key", "p12", "pfx", "ppk", "jks", "keystore", "env"]
        .iter()
        .any(|e| e.eq_ignore_ascii_case(extension));
    is_key
        || name
            .get(..4)
            .is_some_and(|start| start.eq_ignore_ascii_case(".env"))
        || (name.starts_with(['.', 'i', 'I', 'c', 'C'])
            && KEY_FILES
                .split(' ')
                .any(|key| key.eq_ignore_ascii_case(name)))
}

pub fn is_secret_file(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    if !may_be_secret_file(&name) || name.eq_ignore_ascii_case(".env.example") {
        return false;
    }
    if name.to_lowercase().ends_with(".pem") {
        // Certificate bundles are .pem files too, and programs need them.
        let small = path
            .metadata()
            .is_ok_and(|meta| meta.is_file() && meta.len() < 4 << 20);
        let text = small
            .then(|| std::fs::read_to_string(path).ok())
            .flatten()
            .unwrap_or_default();
        return text.contains("PRIVATE KEY")
            || !(text.contains("BEGIN CERTIFICATE") || text.contains("PUBLIC KEY"));
    }
    // `.env` is also a usual name for a Python virtual environment.
    !path.join("pyvenv.cfg").exists()
}
