//! The state of every path in the workspace at one moment: how two of these differ, and how one is saved.

use std::collections::{BTreeMap, HashMap};
use std::ffi::{OsStr, OsString};
use std::fs;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::state::{AnyPath, Change, Id, Kind, State};
use crate::sys::tree::name_from_bytes;

/// How a saved tree begins. The digit is the version of its format.
const MAGIC: &[u8] = b"agent tree 1\n";
/// A kind is saved as its position here.
const KINDS: [Kind; 6] = [
    Kind::File,
    Kind::Link,
    Kind::Folder,
    Kind::Rebuilt,
    Kind::GitObject,
    Kind::Opaque,
];

/// A digest of what the system knows of a path. While it stays the same, the path need not be read again.
pub type Stamp = u64;
/// The stamp of a path that must be read again in any case.
pub const UNSETTLED: Stamp = 0;

#[derive(Clone)]
pub struct Item {
    pub name: OsString,
    pub stamp: Stamp,
    pub state: State,
}

/// One folder's items, sorted by name.
#[derive(Default)]
pub struct Listing {
    pub stamp: Stamp,
    pub items: Vec<Item>,
}

impl Listing {
    pub fn find(&self, name: &OsStr) -> Option<&Item> {
        let position = self.items.binary_search_by(|item| (*item.name).cmp(name));
        Some(&self.items[position.ok()?])
    }
}

/// A folder that did not change shares its listing with the tree before.
#[derive(Default)]
pub struct Tree {
    pub folders: HashMap<PathBuf, Arc<Listing>>,
}

impl Tree {
    /// Each item, with the folder that it is in.
    pub fn items(&self) -> impl Iterator<Item = (&Path, &Item)> {
        self.folders.iter().flat_map(|(folder, listing)| {
            listing
                .items
                .iter()
                .map(move |item| (folder.as_path(), item))
        })
    }

    pub fn states(&self) -> BTreeMap<PathBuf, State> {
        self.items()
            .map(|(folder, item)| (folder.join(&item.name), item.state))
            .collect()
    }

    pub fn rebuilt_folders(&self) -> Vec<AnyPath> {
        let rebuilt = self
            .items()
            .filter(|(_, item)| item.state.kind == Kind::Rebuilt);
        rebuilt
            .map(|(folder, item)| AnyPath(folder.join(&item.name)))
            .collect()
    }

    pub fn changes_to(&self, new: &Tree) -> Vec<Change> {
        let empty = Arc::default();
        let mut changes = Vec::new();
        for (folder, after) in &new.folders {
            let before = self.folders.get(folder).unwrap_or(&empty);
            if !Arc::ptr_eq(before, after) {
                compare(folder, before, after, &mut changes);
            }
        }
        for (folder, before) in &self.folders {
            if !new.folders.contains_key(folder) {
                compare(folder, before, &empty, &mut changes);
            }
        }
        changes
    }

    pub fn save(&self, file: impl Write) -> io::Result<()> {
        let mut file = BufWriter::with_capacity(1 << 16, file);
        file.write_all(MAGIC)?;
        file.write_all(&(self.folders.len() as u64).to_le_bytes())?;
        for (folder, listing) in &self.folders {
            write_name(&mut file, folder.as_os_str())?;
            file.write_all(&listing.stamp.to_le_bytes())?;
            file.write_all(&(listing.items.len() as u64).to_le_bytes())?;
            for item in &listing.items {
                write_item(&mut file, item)?;
            }
        }
        file.flush()
    }

    /// `None` if the file is missing, damaged or of another version.
    pub fn load(path: &Path) -> Option<Self> {
        Self::parse(&fs::read(path).ok()?)
    }

    fn parse(bytes: &[u8]) -> Option<Self> {
        let rest = &mut bytes.strip_prefix(MAGIC)?;
        let mut tree = Self::default();
        for _ in 0..u64::from_le_bytes(take(rest)?) {
            let folder = read_name(rest)?.into();
            let stamp = u64::from_le_bytes(take(rest)?);
            let mut items = Vec::new();
            for _ in 0..u64::from_le_bytes(take(rest)?) {
                items.push(read_item(rest)?);
            }
            items.shrink_to_fit();
            tree.folders
                .insert(folder, Arc::new(Listing { stamp, items }));
        }
        Some(tree)
    }
}

fn compare(folder: &Path, before: &Listing, after: &Listing, changes: &mut Vec<Change>) {
    for item in &after.items {
        let old = before.find(&item.name).map(|old| old.state);
        if old != Some(item.state) {
            changes.push(Change::new(&folder.join(&item.name), old, Some(item.state)));
        }
    }
    for old in &before.items {
        if after.find(&old.name).is_none() {
            changes.push(Change::new(&folder.join(&old.name), Some(old.state), None));
        }
    }
}

fn write_name(file: &mut impl Write, name: &OsStr) -> io::Result<()> {
    file.write_all(name.as_encoded_bytes())?;
    file.write_all(&[0])
}

fn write_item(file: &mut impl Write, item: &Item) -> io::Result<()> {
    let state = &item.state;
    let kind = KINDS.iter().position(|kind| *kind == state.kind);
    write_name(file, &item.name)?;
    file.write_all(&item.stamp.to_le_bytes())?;
    file.write_all(&[kind.unwrap_or_default() as u8])?;
    file.write_all(&state.mode.to_le_bytes())?;
    file.write_all(&state.owner.0.to_le_bytes())?;
    file.write_all(&state.owner.1.to_le_bytes())?;
    file.write_all(&state.size.to_le_bytes())?;
    file.write_all(&state.id.0)?;
    file.write_all(&[u8::from(state.staged.is_some())])?;
    if let Some(staged) = state.staged {
        file.write_all(&staged.0)?;
    }
    Ok(())
}

fn take<const N: usize>(rest: &mut &[u8]) -> Option<[u8; N]> {
    rest.split_off(..N)?.try_into().ok()
}

fn read_name(rest: &mut &[u8]) -> Option<OsString> {
    let name = rest.split_off(..memchr::memchr(0, rest)?)?;
    rest.split_off_first();
    Some(name_from_bytes(name.to_vec()))
}

fn read_item(rest: &mut &[u8]) -> Option<Item> {
    Some(Item {
        name: read_name(rest)?,
        stamp: u64::from_le_bytes(take(rest)?),
        state: State {
            kind: *KINDS.get(usize::from(*rest.split_off_first()?))?,
            mode: u32::from_le_bytes(take(rest)?),
            owner: (
                u32::from_le_bytes(take(rest)?),
                u32::from_le_bytes(take(rest)?),
            ),
            size: u64::from_le_bytes(take(rest)?),
            id: Id(take(rest)?),
            staged: match take(rest)? {
                [0] => None,
                _ => Some(Id(take(rest)?)),
            },
        },
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_saved_tree_loads_whole_or_not_at_all() {
        let state = State {
            kind: Kind::File,
            mode: 0o644,
            owner: (1, 2),
            size: 3,
            id: Id::of(b"abc"),
            staged: Some(Id::of(b"staged")),
        };
        let name = "笔记".into();
        let items = vec![Item {
            name,
            stamp: 7,
            state,
        }];
        let mut tree = Tree::default();
        tree.folders
            .insert("/work".into(), Arc::new(Listing { stamp: 9, items }));
        let mut bytes = Vec::new();
        tree.save(&mut bytes).unwrap();

        let mut again = Vec::new();
        Tree::parse(&bytes).unwrap().save(&mut again).unwrap();
        assert_eq!(again, bytes);
        for length in 0..bytes.len() {
            assert!(Tree::parse(&bytes[..length]).is_none());
        }
    }
}
