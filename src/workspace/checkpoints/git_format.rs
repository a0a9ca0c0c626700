//! Reads git's objects, packs, index and packed branches. Git itself is never run, so a repository's settings can start
//! nothing. The formats are those of gitformat-pack(5) and gitformat-index(5).

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use flate2::bufread::ZlibDecoder;
use ring::digest;

use super::LARGEST_FILE;
use super::state::Id;
use crate::sys::tree;

const DAMAGED: &str = "a git object is damaged";
/// Git itself writes no longer chain of deltas.
const LONGEST_CHAIN: usize = 4_096;
/// Where the sorted ids begin in a pack's index: after its header and 256 counts.
const IDS_START: u64 = 8 + 256 * 4;

/// The content of a loose object.
pub fn read_loose(path: &Path) -> Result<Vec<u8>> {
    let mut object = inflate(BufReader::new(File::open(path)?))?;
    let header_end = memchr::memchr(0, &object).context(DAMAGED)?;
    object.drain(..=header_end);
    Ok(object)
}

fn inflate(compressed: impl BufRead) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    ZlibDecoder::new(compressed)
        .take(2 * LARGEST_FILE)
        .read_to_end(&mut bytes)?;
    Ok(bytes)
}

pub struct Pack {
    pub path: PathBuf,
    index: File,
    /// For each first byte of an id, how many ids begin with that byte or a lower one.
    counts: Vec<u64>,
}

impl Pack {
    pub fn open(path: PathBuf) -> Result<Self> {
        let index = File::open(path.with_extension("idx"))?;
        let mut start = [0; IDS_START as usize];
        tree::read_at(&index, 0, &mut start)?;
        ensure!(
            start.starts_with(b"\xfftOc\0\0\0\x02"),
            "its index is not of version 2"
        );
        let counts = start[8..].chunks(4).map(big_endian).collect();
        Ok(Self {
            path,
            index,
            counts,
        })
    }

    /// Where the object begins in the pack.
    pub fn find(&self, id: Id) -> Option<u64> {
        let first_byte = usize::from(id.0[0]);
        let mut low = if first_byte == 0 {
            0
        } else {
            self.counts[first_byte - 1]
        };
        let mut high = self.counts[first_byte];
        while low < high {
            let middle = (low + high) / 2;
            let found: [u8; 20] = self.index_bytes(IDS_START + middle * 20)?;
            if found == id.0 {
                return self.offset_of(middle);
            }
            if found < id.0 {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        None
    }

    fn offset_of(&self, position: u64) -> Option<u64> {
        const IS_LONG: u64 = 1 << 31;
        let objects = self.counts[255];
        // After the ids come a checksum for each object, a short offset for each, and the long offsets.
        let short_offsets = IDS_START + objects * (20 + 4);
        let offset = big_endian(&self.index_bytes::<4>(short_offsets + position * 4)?);
        if offset < IS_LONG {
            return Some(offset);
        }
        let long_offsets = short_offsets + objects * 4;
        Some(big_endian(
            &self.index_bytes::<8>(long_offsets + (offset - IS_LONG) * 8)?,
        ))
    }

    fn index_bytes<const N: usize>(&self, offset: u64) -> Option<[u8; N]> {
        let mut bytes = [0; N];
        tree::read_at(&self.index, offset, &mut bytes).ok()?;
        Some(bytes)
    }

    /// The content of the object at `offset`. It may be stored as a delta to another, and that one likewise.
    pub fn read(&self, mut offset: u64) -> Result<Vec<u8>> {
        const DELTA_BY_DISTANCE: u8 = 6;
        const DELTA_BY_ID: u8 = 7;
        let mut pack = BufReader::new(File::open(&self.path)?);
        let mut deltas = Vec::new();
        while deltas.len() <= LONGEST_CHAIN {
            pack.seek(SeekFrom::Start(offset))?;
            let first = byte(&mut pack)?;
            if first & 0x80 != 0 {
                length(&mut pack)?; // The rest of its size, which the compressed data shows too.
            }
            offset = match (first >> 4) & 7 {
                DELTA_BY_DISTANCE => offset.checked_sub(distance(&mut pack)?).context(DAMAGED)?,
                DELTA_BY_ID => {
                    let mut base = Id::default();
                    pack.read_exact(&mut base.0)?;
                    self.find(base).context(DAMAGED)?
                }
                _ => {
                    let mut content = inflate(&mut pack)?;
                    while let Some(position) = deltas.pop() {
                        pack.seek(SeekFrom::Start(position))?;
                        content = apply_delta(&content, &inflate(&mut pack)?)?;
                    }
                    return Ok(content);
                }
            };
            deltas.push(pack.stream_position()?);
        }
        bail!(DAMAGED)
    }
}

/// A delta is a list of steps, each of which copies a piece of the base or inserts new bytes.
fn apply_delta(base: &[u8], mut delta: &[u8]) -> Result<Vec<u8>> {
    length(&mut delta)?; // The size of the base.
    let size = length(&mut delta)?.min(2 * LARGEST_FILE);
    let mut result = Vec::new();
    while !delta.is_empty() {
        let step = byte(&mut delta)?;
        let piece = if step & 0x80 == 0 {
            delta.split_off(..usize::from(step))
        } else {
            let start = sparse_number(&mut delta, step, 4)?;
            let count = match sparse_number(&mut delta, step >> 4, 3)? {
                0 => 0x10000,
                count => count,
            };
            base.get(start..start.saturating_add(count))
        };
        result.extend_from_slice(piece.context(DAMAGED)?);
        ensure!(result.len() as u64 <= size, DAMAGED);
    }
    Ok(result)
}

/// A digest of what an index stages: each path with its mode, object and flags, and none of its cached times.
pub fn staged_digest(index: &[u8]) -> Option<Id> {
    // The index does not say whether its repository uses SHA-1 or SHA-256. Only the right length parses.
    let staged = staged_entries(index, &digest::SHA1_FOR_LEGACY_USE_ONLY)
        .or_else(|| staged_entries(index, &digest::SHA256))?;
    Some(Id::of(&staged))
}

fn staged_entries(index: &[u8], hash: &'static digest::Algorithm) -> Option<Vec<u8>> {
    const HAS_MORE_FLAGS: u64 = 0x4000;
    const PATH_LENGTH: u64 = 0xfff;
    let id_length = hash.output_len();
    // A damaged index must differ from the sound one. With `index.skipHash`, the checksum is zero.
    let (content, checksum) = index.split_at_checked(index.len().checked_sub(id_length)?)?;
    let is_skipped = checksum.iter().all(|byte| *byte == 0);
    if !is_skipped && digest::digest(hash, content).as_ref() != checksum {
        return None;
    }
    let mut rest = index.strip_prefix(b"DIRC")?;
    let version = big_endian(rest.split_off(..4)?);
    let entries = big_endian(rest.split_off(..4)?);
    let mut staged = Vec::new();
    let mut path = Vec::new();
    for _ in 0..entries {
        let length_before = rest.len();
        let cached_stat = rest.split_off(..40)?;
        staged.extend_from_slice(&cached_stat[24..28]); // The mode.
        staged.extend_from_slice(rest.split_off(..id_length)?);
        let flags = big_endian(rest.split_off(..2)?);
        staged.extend_from_slice(&flags.to_be_bytes());
        if flags & HAS_MORE_FLAGS != 0 {
            staged.extend_from_slice(rest.split_off(..2)?);
        }
        // Version 4 spells only the end in which a path differs from the one before.
        let dropped = if version == 4 {
            distance(&mut rest).ok()? as usize
        } else {
            path.len()
        };
        path.truncate(path.len().checked_sub(dropped)?);
        path.extend_from_slice(rest.split_off(..memchr::memchr(0, rest)?)?);
        if (path.len() as u64).min(PATH_LENGTH) != flags & PATH_LENGTH {
            return None;
        }
        staged.extend_from_slice(&path);
        let padding = if version == 4 {
            1
        } else {
            8 - (length_before - rest.len()) % 8
        };
        rest.split_off(..padding)?;
    }
    // A split index has most of its entries in another file, so these do not tell what is staged.
    if rest.starts_with(b"link") {
        return None;
    }
    Some(staged)
}

fn big_endian(bytes: &[u8]) -> u64 {
    bytes
        .iter()
        .fold(0, |number, byte| number << 8 | u64::from(*byte))
}

fn byte(input: &mut impl Read) -> Result<u8> {
    let mut byte = [0];
    input.read_exact(&mut byte).context(DAMAGED)?;
    Ok(byte[0])
}

/// Seven bits in each byte, the low ones first. The top bit says that more follow.
fn length(input: &mut impl Read) -> Result<u64> {
    let mut number = 0;
    for shift in (0..64).step_by(7) {
        let next = byte(input)?;
        number |= u64::from(next & 0x7f) << shift;
        if next & 0x80 == 0 {
            return Ok(number);
        }
    }
    bail!(DAMAGED)
}

/// Seven bits in each byte, the high ones first, with one added for each further byte.
fn distance(input: &mut impl Read) -> Result<u64> {
    let mut number = 0;
    for _ in 0..9 {
        let next = byte(input)?;
        number = number << 7 | u64::from(next & 0x7f);
        if next & 0x80 == 0 {
            return Ok(number);
        }
        number += 1;
    }
    bail!(DAMAGED)
}

/// A number of up to `bytes` bytes, the low ones first. The bits of `present` say which of them are not zero.
fn sparse_number(input: &mut impl Read, present: u8, bytes: usize) -> Result<usize> {
    let mut number = 0;
    for position in 0..bytes {
        if present & (1 << position) != 0 {
            number |= usize::from(byte(input)?) << (8 * position);
        }
    }
    Ok(number)
}

/// Whether the branch or tag whose own file would be at `path` is listed in its repository's `packed-refs`.
pub fn is_packed_ref(path: &Path) -> bool {
    let mut refs_folders = path.ancestors().filter(|above| above.ends_with("refs"));
    refs_folders.any(|refs| {
        let name = path.strip_prefix(refs.with_file_name("")).unwrap_or(path);
        let packed = std::fs::read_to_string(refs.with_file_name("packed-refs"));
        let ending = format!(" {}", name.display());
        packed.is_ok_and(|packed| packed.lines().any(|line| line.ends_with(&ending)))
    })
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_delta_copies_and_inserts() {
        let delta = [11, 8, 0x91, 6, 5, 3, b'!', b'!', b'!'];
        assert_eq!(apply_delta(b"hello world", &delta).unwrap(), b"world!!!");
        assert!(apply_delta(b"hello", &delta).is_err());
    }

    proptest! {
        #![proptest_config(crate::util::testing::config())]

        #[test]
        fn damaged_input_is_an_error_and_never_a_panic(bytes in vec(any::<u8>(), 0..200), version in 2u8..5) {
            let _ = apply_delta(b"some base", &bytes);
            let index = [b"DIRC\0\0\0", &[version, 0, 0, 0, 9][..], &bytes].concat();
            prop_assert!(staged_digest(&index).is_none());
        }
    }
}
