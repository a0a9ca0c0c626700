//! What one path holds at one moment, and a change from one such state to another.

use std::fmt;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use ring::digest::{Context, SHA1_FOR_LEGACY_USE_ONLY};
use serde::{Deserialize, Serialize};

use crate::sys::tree::{self, Stat};
use crate::util::text;

/// The name of some content. It is the name that git gives it, so that what git holds already is not stored again.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Id(pub [u8; 20]);

impl Id {
    pub fn of(content: &[u8]) -> Self {
        let mut hash = Self::start(content.len() as u64);
        hash.update(content);
        Self::finish(hash)
    }

    /// The id of the first `size` bytes of `content`.
    pub fn of_stream(content: impl Read, size: u64) -> io::Result<Self> {
        let mut content = content.take(size);
        let mut hash = Self::start(size);
        let mut buffer = vec![0; size.min(1 << 16) as usize];
        loop {
            let length = content.read(&mut buffer)?;
            if length == 0 {
                return Ok(Self::finish(hash));
            }
            hash.update(&buffer[..length]);
        }
    }

    fn start(size: u64) -> Context {
        let mut hash = Context::new(&SHA1_FOR_LEGACY_USE_ONLY);
        hash.update(format!("blob {size}\0").as_bytes());
        hash
    }

    fn finish(hash: Context) -> Self {
        let mut id = [0; 20];
        id.copy_from_slice(hash.finish().as_ref());
        Self(id)
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&text::hex(&self.0))
    }
}

impl From<Id> for String {
    fn from(id: Id) -> Self {
        id.to_string()
    }
}

impl TryFrom<String> for Id {
    type Error = &'static str;

    fn try_from(hex: String) -> Result<Self, Self::Error> {
        const WRONG: &str = "an id is 40 hexadecimal digits";
        if hex.len() != 40 || !hex.is_ascii() {
            return Err(WRONG);
        }
        let mut id = [0; 20];
        for (index, byte) in id.iter_mut().enumerate() {
            *byte = u8::from_str_radix(&hex[2 * index..2 * index + 2], 16).map_err(|_| WRONG)?;
        }
        Ok(Self(id))
    }
}

#[derive(Clone, Copy, PartialEq, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    File,
    /// A symbolic link. Its content is its target.
    Link,
    Folder,
    /// A folder that a tool rebuilds, such as `node_modules`. What is in it is not kept.
    Rebuilt,
    /// One of git's objects or packs. These never change, so the file's name says what it holds.
    GitObject,
    /// A file that is too large to copy, or that we may not read. Its id comes from its size, time and some samples.
    Opaque,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct State {
    pub kind: Kind,
    pub mode: u32,
    pub owner: (u32, u32),
    pub size: u64,
    pub id: Id,
    /// For git's index: a digest of what is staged. `git status` rewrites the file without changing that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub staged: Option<Id>,
}

impl State {
    /// The state of `stat`, with no id yet.
    pub fn new(kind: Kind, stat: &Stat) -> Self {
        let is_folder = matches!(kind, Kind::Folder | Kind::Rebuilt);
        Self {
            kind,
            mode: stat.mode,
            owner: stat.owner,
            size: if is_folder { 0 } else { stat.size },
            id: Id::default(),
            staged: None,
        }
    }

    /// Whether its id names bytes that can be read from the store.
    pub fn has_content(&self) -> bool {
        matches!(self.kind, Kind::File | Kind::Link)
    }
}

/// Two states are equal when going from one to the other is no change worth undoing.
impl PartialEq for State {
    fn eq(&self, other: &Self) -> bool {
        if self.kind != other.kind {
            return false;
        }
        // Only root can change an owner, or put one back. Git's index is replaced by whoever runs git.
        let has_an_owner = matches!(self.kind, Kind::File | Kind::Folder) && self.staged.is_none();
        if has_an_owner && self.owner != other.owner && tree::can_set_owner() {
            return false;
        }
        match self.kind {
            Kind::GitObject => self.size == other.size && self.id == other.id,
            Kind::Link | Kind::Rebuilt => self.id == other.id,
            _ if self.staged.is_some() => self.staged == other.staged,
            _ => self.id == other.id && self.mode == other.mode,
        }
    }
}

pub fn is_kind(state: Option<State>, kind: Kind) -> bool {
    state.is_some_and(|state| state.kind == kind)
}

/// A state of `None` means that nothing is at the path.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Change {
    #[serde(with = "any_path")]
    pub path: PathBuf,
    pub before: Option<State>,
    pub after: Option<State>,
}

impl Change {
    pub fn new(path: &Path, before: Option<State>, after: Option<State>) -> Self {
        Self {
            path: path.to_owned(),
            before,
            after,
        }
    }

    pub fn reversed(&self) -> Self {
        Self::new(&self.path, self.after, self.before)
    }

    /// Whether there is a file or a link on either side, and not only a folder.
    pub fn touches_a_file(&self) -> bool {
        let is_file = |state: State| !matches!(state.kind, Kind::Folder | Kind::Rebuilt);
        self.before.is_some_and(is_file) || self.after.is_some_and(is_file)
    }
}

/// A path in JSON: a string, or a list of bytes if it is not UTF-8.
pub mod any_path {
    use std::path::{Path, PathBuf};

    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use crate::sys::tree;

    #[derive(Deserialize)]
    #[serde(untagged)]
    enum Spelling {
        Text(String),
        Bytes(Vec<u8>),
    }

    pub fn serialize<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
        match path.to_str() {
            Some(text) => text.serialize(serializer),
            None => path.as_os_str().as_encoded_bytes().serialize(serializer),
        }
    }

    pub fn deserialize<'a, D: Deserializer<'a>>(deserializer: D) -> Result<PathBuf, D::Error> {
        Ok(match Spelling::deserialize(deserializer)? {
            Spelling::Text(text) => text.into(),
            Spelling::Bytes(bytes) => tree::name_from_bytes(bytes).into(),
        })
    }
}

/// A path that can stand in a list in JSON.
#[derive(Clone, Serialize, Deserialize)]
pub struct AnyPath(#[serde(with = "any_path")] pub PathBuf);
