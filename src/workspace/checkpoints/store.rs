//! One workspace's private store. A file in it is whole or absent, and is named by its content, so any number of
//! runs can add to it at once. Only pruning removes anything, and it waits until no run holds the store.
//!
//! | in the store | what |
//! | --- | --- |
//! | `turns/ID.jsonl` | what each turn changed |
//! | `open/ID` | the tree at the start of a turn that has not ended |
//! | `tree` | the last such tree, which saves the next turn from reading unchanged files |
//! | `git/` | hard links to git's objects and packs |
//! | `small/ID`, `whole/ID` | content that git does not have: compressed, or cloned as it is |

use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, ensure};
use flate2::Compression;
use flate2::write::ZlibEncoder;
use tempfile::NamedTempFile;

use super::git_format::{self, Pack};
use super::identify;
use super::state::{Id, Kind, State};
use crate::sys::tree;
use crate::util::sync::Locked;
use crate::util::{disk, text};

/// Larger files are cloned, which costs no space where the file system can do it.
const LARGEST_COMPRESSED: u64 = 1 << 20;
/// The least that a file takes on disk.
pub const BLOCK: u64 = 4_096;
/// The growth of all stores is counted by the length of one file, to which any run can append: a byte for so many.
pub const GROWTH_UNIT: u64 = 64 << 10;
const WRITER_WAIT: Duration = Duration::from_secs(10);

pub struct Store {
    pub folder: PathBuf,
    _lock: File,
    /// Opened when first needed, and again after a pack was added.
    packs: Mutex<Option<Arc<Vec<Pack>>>>,
    /// The bytes that this process has added.
    added: AtomicU64,
}

impl Store {
    pub fn folder_for(data: &Path, workspace: &Path) -> PathBuf {
        let name = text::fingerprint(workspace.as_os_str().as_encoded_bytes());
        data.join("checkpoints").join(name)
    }

    /// Opens or creates the store, and keeps pruning away until it is dropped.
    pub fn open(folder: &Path) -> io::Result<Self> {
        let path = folder.join("lock");
        loop {
            let is_new = !path.exists();
            let lock = disk::open_private(&path, OpenOptions::new().read(true).write(true))?;
            if is_new {
                lock.set_modified(SystemTime::UNIX_EPOCH)?; // See `mark_gap`.
            }
            lock.lock_shared()?;
            // Pruning may have removed the whole store while we waited.
            if path.exists() {
                return Ok(Self::holding(folder, lock));
            }
        }
    }

    /// Opens the store if no run is using it, and keeps all runs away until it is dropped.
    pub fn open_alone(folder: &Path) -> Option<Self> {
        let lock = OpenOptions::new()
            .write(true)
            .open(folder.join("lock"))
            .ok()?;
        lock.try_lock().ok()?;
        Some(Self::holding(folder, lock))
    }

    fn holding(folder: &Path, lock: File) -> Self {
        Self {
            folder: folder.to_owned(),
            _lock: lock,
            packs: Mutex::default(),
            added: AtomicU64::new(0),
        }
    }

    /// Notes that the workspace may change now with no checkpoint. It sets a file's time, which a full disk allows.
    pub fn mark_gap(folder: &Path) {
        if let Ok(lock) = OpenOptions::new().write(true).open(folder.join("lock")) {
            let _ = lock.set_modified(SystemTime::now());
        }
    }

    /// When the workspace last changed with no checkpoint.
    pub fn last_gap(&self) -> io::Result<SystemTime> {
        self.folder.join("lock").metadata()?.modified()
    }

    /// Keeps other runs from writing a file or scanning, or with `shared` only from writing, so that each change is
    /// noted by the run that made it. Only that depends on it, so a run that hangs is not waited for long.
    pub fn exclude_writers(&self, shared: bool) -> io::Result<File> {
        let path = self.folder.join("writers");
        let lock = disk::open_private(&path, OpenOptions::new().read(true).write(true))?;
        let started = Instant::now();
        loop {
            let attempt = if shared {
                lock.try_lock_shared()
            } else {
                lock.try_lock()
            };
            if attempt.is_ok() {
                return Ok(lock);
            }
            if started.elapsed() > WRITER_WAIT {
                log::debug!("going on beside another run that is writing");
                return Ok(lock);
            }
            std::thread::sleep(Duration::from_millis(2));
        }
    }

    pub fn added(&self) -> u64 {
        self.added.load(Ordering::Relaxed)
    }

    pub fn count_added(&self, bytes: u64) {
        self.added.fetch_add(bytes.max(BLOCK), Ordering::Relaxed);
    }

    pub fn small(&self, id: Id) -> PathBuf {
        self.folder.join(format!("small/{id}"))
    }

    pub fn whole(&self, id: Id) -> PathBuf {
        self.folder.join(format!("whole/{id}"))
    }

    pub fn loose(&self, id: Id) -> PathBuf {
        let hex = id.to_string();
        self.folder.join(format!("git/{}/{}", &hex[..2], &hex[2..]))
    }

    /// Where the link to the git object at `path` belongs.
    pub fn git_link(&self, path: &Path) -> PathBuf {
        let mut link = self.folder.join("git");
        link.extend(path.parent().and_then(Path::file_name));
        link.extend(path.file_name());
        link
    }

    pub fn packs(&self) -> Arc<Vec<Pack>> {
        let mut packs = self.packs.locked();
        packs
            .get_or_insert_with(|| Arc::new(self.open_packs()))
            .clone()
    }

    fn open_packs(&self) -> Vec<Pack> {
        let mut packs = Vec::new();
        for path in entries(&self.folder.join("git/pack")) {
            if path
                .extension()
                .is_some_and(|extension| extension == "pack")
            {
                match Pack::open(path) {
                    Ok(pack) => packs.push(pack),
                    Err(error) => log::debug!("a pack is passed over: {error}"),
                }
            }
        }
        packs
    }

    /// Whether `path` can be put back into `state`.
    pub fn has(&self, path: &Path, state: &State) -> bool {
        match state.kind {
            Kind::Folder | Kind::Rebuilt => true,
            Kind::GitObject => self.git_link(path).exists(),
            Kind::Opaque => {
                // It may be a hard link to a file that was written since.
                let kept = self.whole(state.id);
                tree::stat(&kept).is_ok_and(|stat| identify::opaque(&kept, &stat).id == state.id)
            }
            Kind::File | Kind::Link => {
                self.packs()
                    .iter()
                    .any(|pack| pack.find(state.id).is_some())
                    || self.has_outside_packs(state.id)
            }
        }
    }

    /// Whether we have a clone of an opaque file, which a write to the file itself would leave as it is.
    pub fn has_clone(&self, state: &State) -> bool {
        let kept = self.whole(state.id);
        tree::stat(&kept).is_ok_and(|stat| stat.links == 1) && self.has(&kept, state)
    }

    pub fn has_outside_packs(&self, id: Id) -> bool {
        // A power cut can leave an empty file.
        let is_whole = |path: PathBuf| tree::stat(&path).is_ok_and(|stat| stat.size > 0);
        is_whole(self.loose(id)) || is_whole(self.small(id)) || is_whole(self.whole(id))
    }

    /// Stores the file or link at `path`. It may have changed since `state` was read, so this returns what was stored.
    pub fn keep(&self, path: &Path, mut state: State) -> io::Result<State> {
        if state.size > LARGEST_COMPRESSED {
            let mut draft = self.clone_or_copy(path)?;
            state.size = draft.as_file().metadata()?.len();
            draft.rewind()?;
            state.id = Id::of_stream(draft.as_file(), state.size)?;
            self.publish(draft, &self.whole(state.id))?;
            return Ok(state);
        }
        let mut content = Vec::new();
        if state.kind == Kind::Link {
            content = identify::link_target(path)?;
        } else {
            tree::open_file(path)?.read_to_end(&mut content)?;
        }
        state.size = content.len() as u64;
        state.id = self.keep_bytes(&content)?;
        Ok(state)
    }

    /// Stores `content` in the form of a loose git object.
    pub fn keep_bytes(&self, content: &[u8]) -> io::Result<Id> {
        let mut encoder = ZlibEncoder::new(Vec::new(), Compression::fast());
        write!(encoder, "blob {}\0", content.len())?;
        encoder.write_all(content)?;
        let mut draft = self.draft()?;
        draft.as_file_mut().write_all(&encoder.finish()?)?;
        let id = Id::of(content);
        self.publish(draft, &self.small(id))?;
        Ok(id)
    }

    /// Keeps one of git's objects by a hard link, or by a copy if it is on another disk.
    pub fn keep_git_object(&self, path: &Path) -> io::Result<()> {
        let link = self.git_link(path);
        match with_parent(&link, || fs::hard_link(path, &link)) {
            Ok(()) => {}
            Err(_) if link.exists() => {}
            Err(_) => {
                self.check_space(tree::stat(path)?.size)?;
                self.publish(self.clone_or_copy(path)?, &link)?;
            }
        }
        if link.extension().is_some() {
            *self.packs.locked() = None;
        }
        Ok(())
    }

    /// Keeps a file that is too large to copy, if the file system can clone it.
    pub fn clone_opaque(&self, path: &Path, state: &State) -> io::Result<()> {
        let file = tree::open_file(path)?;
        let draft = self.draft()?;
        reflink_copy::reflink_file(&file, draft.as_file())?;
        draft.as_file().set_modified(file.metadata()?.modified()?)?;
        self.publish(draft, &self.whole(state.id))
    }

    /// Keeps a file that is too large to copy and is about to be removed, so that nothing will write it again.
    pub fn adopt_opaque(&self, path: &Path, state: &State) -> io::Result<()> {
        let kept = self.whole(state.id);
        let _ = fs::remove_file(&kept); // An earlier link whose file was written since.
        if with_parent(&kept, || fs::hard_link(path, &kept)).is_ok() {
            self.count_added(state.size);
            return Ok(());
        }
        self.check_space(state.size)?;
        let draft = self.clone_or_copy(path)?;
        draft.as_file().set_modified(path.metadata()?.modified()?)?;
        self.publish(draft, &kept)
    }

    /// The content that has this id, checked against it.
    pub fn read(&self, id: Id) -> Result<Vec<u8>> {
        let packs = self.packs();
        let content = if let Ok(content) = fs::read(self.whole(id)) {
            content
        } else if self.small(id).exists() {
            git_format::read_loose(&self.small(id))?
        } else if let Some((pack, offset)) =
            packs.iter().find_map(|pack| Some((pack, pack.find(id)?)))
        {
            pack.read(offset)?
        } else {
            git_format::read_loose(&self.loose(id))
                .context("its content is not in the checkpoint")?
        };
        ensure!(
            Id::of(&content) == id,
            "its content in the checkpoint is damaged"
        );
        Ok(content)
    }

    /// Fails if `bytes` more would leave the disk nearly full: the user's own work needs the room more.
    pub fn check_space(&self, bytes: u64) -> io::Result<()> {
        let (free, total) = tree::disk_space(&self.folder)?;
        let reserve = (total / 50).min(64 << 20);
        // Some file systems report no size at all.
        if total > 0 && bytes > free.saturating_sub(reserve) {
            return Err(io::Error::new(ErrorKind::StorageFull, "the disk is full"));
        }
        Ok(())
    }

    pub fn draft(&self) -> io::Result<NamedTempFile> {
        let folder = self.folder.join("drafts");
        with_parent(&folder.join("draft"), || NamedTempFile::new_in(&folder))
    }

    fn clone_or_copy(&self, path: &Path) -> io::Result<NamedTempFile> {
        let mut draft = self.draft()?;
        clone_or_copy(&mut tree::open_file(path)?, draft.as_file_mut())?;
        Ok(draft)
    }

    pub fn publish(&self, draft: NamedTempFile, path: &Path) -> io::Result<()> {
        self.count_added(draft.as_file().metadata()?.len());
        let mut draft = draft.into_temp_path();
        with_parent(path, || fs::rename(&draft, path))?;
        draft.disable_cleanup(true);
        Ok(())
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        let units = self.added().div_ceil(GROWTH_UNIT) as usize;
        let path = self.folder.with_file_name("growth");
        if units > 0
            && let Ok(mut file) = disk::open_private(&path, OpenOptions::new().append(true))
        {
            let _ = file.write_all(&vec![b'.'; units]);
        }
    }
}

pub fn clone_or_copy(from: &mut File, to: &mut File) -> io::Result<()> {
    if reflink_copy::reflink_file(from, to).is_err() {
        io::copy(from, to)?;
    }
    Ok(())
}

/// Runs `create`, which makes `path`. The store's folders are made when first needed.
fn with_parent<T>(path: &Path, create: impl Fn() -> io::Result<T>) -> io::Result<T> {
    match (create(), path.parent()) {
        (Err(error), Some(folder)) if error.kind() == ErrorKind::NotFound => {
            disk::create_private_dir(folder)?;
            create()
        }
        (result, _) => result,
    }
}

/// The paths in a folder, which need not exist.
pub fn entries(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| entry.path()).collect()
}
