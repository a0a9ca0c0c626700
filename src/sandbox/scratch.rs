//! A session's private folder, for long texts and temporary files. It is removed however the session ends.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::OnceLock;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::sys::process::{is_own_private_folder, leave_process_group, make_owner_writable};
use crate::util::disk::create_private_dir;

/// Waits until our end of its input closes, which `kill -9` does too.
const REMOVE_WHEN_ORPHANED: &str =
    r#"trap '' HUP INT TERM; read _; chmod -R u+rwx "$0"; rm -rf "$0"; rmdir "${0%/*}""#;

pub struct Scratch {
    path: PathBuf,
    /// Locked while the session lives, which tells `remove_abandoned` to leave the folder alone.
    _lock: File,
    remover: OnceLock<io::Result<Child>>,
}

impl Scratch {
    /// All sessions' folders are in one `parent`, so that one rule hides them from each other.
    pub fn new(parent: &Path) -> Result<Self> {
        let mut made = Self::try_new(parent);
        // Another session that ends just now removes the parent if it is empty.
        for _ in 0..3 {
            if made.is_err() {
                made = Self::try_new(parent);
            }
        }
        made.with_context(|| format!("cannot make a temporary folder in {}", parent.display()))
    }

    fn try_new(parent: &Path) -> Result<Self> {
        create_private_dir(parent)?;
        ensure!(
            is_own_private_folder(parent),
            "it is not this user's alone; remove it, or set TMPDIR"
        );
        remove_abandoned(parent);
        let path = tempfile::Builder::new()
            .prefix("s")
            .tempdir_in(parent)?
            .keep();
        let lock = File::open(&path)?;
        // Some network file systems have no locks. Then nothing is taken as abandoned either.
        let _ = lock.try_lock();
        Ok(Self {
            path,
            _lock: lock,
            remover: OnceLock::new(),
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn new_file(&self, kind: &str) -> Result<(File, PathBuf)> {
        self.remove_even_if_killed();
        let prefix = format!("{kind}-");
        let mut builder = tempfile::Builder::new();
        let file = builder
            .prefix(&prefix)
            .suffix(".txt")
            .tempfile_in(&self.path)?;
        Ok(file.keep()?)
    }

    /// The folder `name`, for commands to write in.
    pub fn folder(&self, name: &str) -> Result<PathBuf> {
        self.remove_even_if_killed();
        let folder = self.path.join(name);
        create_private_dir(&folder)?;
        Ok(folder)
    }

    fn remove_even_if_killed(&self) {
        self.remover.get_or_init(|| {
            let mut remover = Command::new("/bin/sh");
            remover.args(["-c", REMOVE_WHEN_ORPHANED]).arg(&self.path);
            remover
                .env_clear()
                .env("PATH", "/usr/bin:/bin")
                .current_dir("/");
            remover.stdin(Stdio::piped());
            remover.stdout(Stdio::null()).stderr(Stdio::null());
            leave_process_group(&mut remover);
            remover.spawn()
        });
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        remove_tree(&self.path);
        if let Some(parent) = self.path.parent() {
            let _ = fs::remove_dir(parent);
        }
        if let Some(Ok(remover)) = self.remover.get_mut() {
            let _ = remover.kill();
            let _ = remover.wait();
        }
    }
}

/// Removes what a power cut, or a kill of every process, left behind.
fn remove_abandoned(parent: &Path) {
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        // A folder is made a moment before it is locked.
        let modified = entry.metadata().and_then(|meta| meta.modified());
        let age = modified.map(|time| time.elapsed().unwrap_or_default());
        let is_old = age.is_ok_and(|age| age > Duration::from_secs(10));
        if is_old && File::open(entry.path()).is_ok_and(|folder| folder.try_lock().is_ok()) {
            log::debug!("removing the abandoned {}", entry.path().display());
            remove_tree(&entry.path());
        }
    }
}

/// Removes a file or a folder, also where a program made its folders read-only, as Go does.
pub fn remove_tree(path: &Path) {
    let Ok(meta) = path.symlink_metadata() else {
        return;
    };
    if !meta.is_dir() {
        let _ = fs::remove_file(path);
        return;
    }
    if fs::remove_dir_all(path).is_ok() {
        return;
    }
    let mut pending = vec![path.to_owned()];
    while let Some(folder) = pending.pop() {
        make_owner_writable(&folder);
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                pending.push(entry.path());
            }
        }
    }
    let _ = fs::remove_dir_all(path);
}
