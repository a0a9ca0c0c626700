//! Writing files: whole or not at all, and for their owner alone when they are ours.

use std::fs::{self, DirBuilder, File, OpenOptions, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

use anyhow::{Context, Result};
use tempfile::NamedTempFile;

pub const PRIVATE: u32 = 0o600;
pub const ORDINARY: u32 = 0o666;
/// How the name of a file begins until it is whole.
pub const DRAFT: &str = ".draft-";

pub fn create_private_dir(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Opens one of our own files, creating it and its folders for the owner alone.
pub fn open_private(path: &Path, options: &mut OpenOptions) -> io::Result<File> {
    options.create(true).mode(PRIVATE);
    options.open(path).or_else(|error| match path.parent() {
        Some(folder) if error.kind() == io::ErrorKind::NotFound => {
            create_private_dir(folder)?;
            options.open(path)
        }
        _ => Err(error),
    })
}

/// Replaces a file in one step, keeping its mode and owner. A new file gets `new_mode`, less the umask.
pub fn replace(path: &Path, content: &[u8], new_mode: u32) -> Result<()> {
    replace_with(path, new_mode, |draft| Ok(draft.write_all(content)?))
}

/// `replace`, for content that `write` puts into the draft.
pub fn replace_with(
    path: &Path,
    new_mode: u32,
    write: impl FnOnce(&mut NamedTempFile) -> Result<()>,
) -> Result<()> {
    let folder = path
        .parent()
        .filter(|folder| !folder.as_os_str().is_empty())
        .unwrap_or(Path::new("."));
    let old = fs::metadata(path).ok();
    let mode = Permissions::from_mode(if old.is_some() { PRIVATE } else { new_mode });
    let mut draft = tempfile::Builder::new()
        .prefix(DRAFT)
        .permissions(mode)
        .tempfile_in(folder)?;
    write(&mut draft)?;
    if let Some(old) = old {
        // Only root may give a file away; for others the owner is already right.
        let _ = std::os::unix::fs::fchown(draft.as_file(), Some(old.uid()), Some(old.gid()));
        draft.as_file().set_permissions(old.permissions())?;
    }
    draft.as_file().sync_data()?;
    draft.persist(path).map_err(|failure| failure.error)?;
    Ok(())
}

/// Saves one of our own files. A link, as dotfile managers make them, is followed.
pub fn save_private(path: &Path, content: &[u8]) -> Result<()> {
    let target = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    target
        .parent()
        .map_or(Ok(()), |folder| Ok(create_private_dir(folder)?))
        .and_then(|()| replace(&target, content, PRIVATE))
        .with_context(|| format!("cannot write {}", path.display()))
}

/// A file's text without its byte order mark, or `None` if there is no such file.
pub fn read_optional(path: &Path) -> Result<Option<String>> {
    if !path.is_file() {
        return Ok(None);
    }
    let bytes = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(Some(encoding_rs::UTF_8.decode(&bytes).0.into_owned()))
}
