//! Reads what a path holds and gives it an id. Nothing is stored here.

use std::fs;
use std::io::{self, ErrorKind, Read};
use std::path::Path;

use super::LARGEST_FILE;
use super::area::Area;
use super::git_format;
use super::state::{Id, Kind, State};
use crate::sys::tree::{self, Stat, Type};

const SAMPLES: u64 = 16;
const SAMPLE_SIZE: usize = 4_096;

/// What is at `path` now. A pipe, a socket or a device counts as nothing.
pub fn look(area: &Area, path: &Path) -> io::Result<Option<State>> {
    match tree::stat(path) {
        Ok(stat) => identify(area, path, &stat),
        Err(error) if is_gone(&error) => Ok(None),
        Err(error) => Err(error),
    }
}

pub fn is_gone(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}

/// Whether the path is there but out of our reach: its mode forbids it, or it is nested too deeply to be named.
pub fn is_closed(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::PermissionDenied | ErrorKind::InvalidFilename
    )
}

pub fn identify(area: &Area, path: &Path, stat: &Stat) -> io::Result<Option<State>> {
    let state = match stat.kind {
        Type::Special => return Ok(None),
        Type::Folder => Ok(State::new(Kind::Folder, stat)),
        Type::Link => link_target(path).map(|target| State {
            id: Id::of(&target),
            ..State::new(Kind::Link, stat)
        }),
        Type::File if area.is_git_object(path) => Ok(State {
            // `sed -i` puts another file in its place, which can have the same size.
            id: Id::of(&stat.inode.to_be_bytes()),
            ..State::new(Kind::GitObject, stat)
        }),
        Type::File if stat.size > LARGEST_FILE => Ok(opaque(path, stat)),
        Type::File => file(area, path, stat),
    };
    match state {
        Ok(state) => Ok(Some(state)),
        Err(error) if is_gone(&error) => Ok(None),
        Err(error) if is_closed(&error) => Ok(Some(opaque(path, stat))),
        Err(error) => Err(error),
    }
}

fn file(area: &Area, path: &Path, stat: &Stat) -> io::Result<State> {
    let mut state = State::new(Kind::File, stat);
    let file = tree::open_file(path)?;
    if area.is_git_index(path) {
        let mut index = Vec::new();
        file.take(stat.size).read_to_end(&mut index)?;
        state.id = Id::of(&index);
        state.staged = git_format::staged_digest(&index);
    } else {
        state.id = Id::of_stream(file, stat.size)?;
    }
    Ok(state)
}

pub fn link_target(path: &Path) -> io::Result<Vec<u8>> {
    Ok(fs::read_link(path)?.into_os_string().into_encoded_bytes())
}

/// The id stays the same when the file is moved or cloned with its time, and changes when it is written.
pub fn opaque(path: &Path, stat: &Stat) -> State {
    let mut facts = format!("opaque {} {} ", stat.size, stat.modified).into_bytes();
    match tree::open_file(path) {
        // The parts of a split archive can have the same size and time.
        Ok(file) => {
            let mut sample = [0; SAMPLE_SIZE];
            for part in 0..SAMPLES {
                if tree::read_at(&file, stat.size / SAMPLES * part, &mut sample).is_ok() {
                    facts.extend_from_slice(&sample);
                }
            }
        }
        Err(_) => facts.extend_from_slice(&stat.inode.to_be_bytes()),
    }
    State {
        id: Id::of(&facts),
        ..State::new(Kind::Opaque, stat)
    }
}
