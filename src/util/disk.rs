//! Writing files: whole or not at all, and for their owner alone when they are ours.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tempfile::{NamedTempFile, TempPath};

use crate::sys::files;
pub use crate::sys::files::create_private_dir;

pub const PRIVATE: u32 = 0o600;
pub const ORDINARY: u32 = 0o666;
/// How the name of a file begins until it is whole.
pub const DRAFT: &str = ".draft-";

/// Opens one of our own files, creating it and its folders for the owner alone.
pub fn open_private(path: &Path, options: &mut OpenOptions) -> io::Result<File> {
    let options = files::create_with_mode(options, PRIVATE);
    match (options.open(path), path.parent()) {
        (Err(error), Some(folder)) if error.kind() == io::ErrorKind::NotFound => {
            create_private_dir(folder)?;
            options.open(path)
        }
        (opened, _) => opened,
    }
}

/// A file's next content, written beside it. Dropping it leaves nothing behind.
pub struct Draft {
    target: PathBuf,
    file: File,
    /// `None` where the system can make a file with no name, which not even a kill leaves behind.
    name: Option<TempPath>,
    /// False if the target belongs to someone else, and the draft could not be given to them.
    pub has_same_owner: bool,
}

impl Draft {
    /// It has the owner, mode and access list of `target`. If that is new, it has `new_mode`, less the umask.
    pub fn new(target: &Path, content: &[u8], new_mode: u32) -> io::Result<Self> {
        let old = fs::metadata(target).ok();
        let mode = if old.is_some() { PRIVATE } else { new_mode };
        let (mut file, name) = match files::create_unnamed(folder_of(target), mode) {
            Ok(file) => (file, None),
            Err(_) => {
                let (file, name) = named_draft(target, mode)?.into_parts();
                (file, Some(name))
            }
        };
        file.write_all(content)?;
        let has_same_owner = match old {
            Some(old) => files::copy_access(target, &old, &file)?,
            None => true,
        };
        file.sync_data()?;
        Ok(Self {
            target: target.to_owned(),
            file,
            name,
            has_same_owner,
        })
    }

    /// Puts it in the target's place, in one step.
    pub fn publish(self) -> io::Result<()> {
        let name = match self.name {
            Some(name) => name,
            None => tempfile::Builder::new()
                .prefix(DRAFT)
                .make_in(folder_of(&self.target), |path| {
                    files::give_name(&self.file, path)
                })?
                .into_temp_path(),
        };
        Ok(name.persist(&self.target)?)
    }
}

fn folder_of(path: &Path) -> &Path {
    match path.parent() {
        Some(folder) if folder != "" => folder,
        _ => Path::new("."),
    }
}

fn named_draft(target: &Path, mode: u32) -> io::Result<NamedTempFile> {
    tempfile::Builder::new()
        .prefix(DRAFT)
        .permissions(files::permissions(mode))
        .tempfile_in(folder_of(target))
}

/// Replaces a file in one step, keeping who may use it. A new file gets `new_mode`, less the umask.
pub fn replace(path: &Path, content: &[u8], new_mode: u32) -> Result<()> {
    Ok(Draft::new(path, content, new_mode)?.publish()?)
}

/// `replace`, for content that `write` puts into a draft that has a path.
pub fn replace_with(
    path: &Path,
    new_mode: u32,
    write: impl FnOnce(&mut NamedTempFile) -> Result<()>,
) -> Result<()> {
    let old = fs::metadata(path).ok();
    let mut draft = named_draft(path, if old.is_some() { PRIVATE } else { new_mode })?;
    write(&mut draft)?;
    if let Some(old) = old {
        files::copy_access(path, &old, draft.as_file())?;
    }
    draft.as_file().sync_data()?;
    draft.persist(path).map_err(|failure| failure.error)?;
    Ok(())
}

/// Saves one of our own files. A link, as dotfile managers make them, is followed.
pub fn save_private(path: &Path, content: &[u8]) -> Result<()> {
    let target = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let cannot_write = || format!("cannot write {}", path.display());
    create_private_dir(folder_of(&target)).with_context(cannot_write)?;
    replace(&target, content, PRIVATE).with_context(cannot_write)
}

/// A file's text without its byte order mark, or `None` if there is no such file.
pub fn read_optional(path: &Path) -> Result<Option<String>> {
    if !path.is_file() {
        return Ok(None);
    }
    let bytes = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(Some(encoding_rs::UTF_8.decode(&bytes).0.into_owned()))
}
