//! A turn's changes as a patch in git's format, and the count of the lines in it.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use flate2::Compression;
use flate2::write::ZlibEncoder;
use similar::{Algorithm, DiffOp, DiffTag};

use super::area::Area;
use super::state::{Change, Id, Kind, State};
use super::store::Store;
use super::turn::Step;

/// After this long, a diff settles for one that is right but not the shortest.
const DIFF_TIME: Duration = Duration::from_secs(1);
/// A turn's closing line is not worth a longer wait.
const COUNT_TIME: Duration = Duration::from_secs(1);
const LARGEST_COUNTED: u64 = 16 << 20;
const CONTEXT_LINES: usize = 3;

/// One file's part of a patch.
pub struct FileDiff {
    pub path: PathBuf,
    /// An error if the checkpoint does not have the content.
    pub patch: Result<Vec<u8>>,
}

/// The changes to the workspace's files and links, with relative paths. A folder counts as nothing.
pub fn changed_files(area: &Area, steps: &[Step]) -> Vec<Change> {
    let unless_folder = |state: Option<State>| state.filter(|state| state.kind != Kind::Folder);
    let mut files = Vec::new();
    for Step { change, .. } in steps {
        if let Ok(path) = change.path.strip_prefix(&area.workspace)
            && change.touches_a_file()
            && !area.is_in_git(&change.path)
        {
            files.push(Change::new(
                path,
                unless_folder(change.before),
                unless_folder(change.after),
            ));
        }
    }
    files
}

/// How many lines were added, and how many removed. `None` if that would take long.
pub fn count_lines(store: &Store, files: &[Change]) -> Option<(usize, usize)> {
    let deadline = Instant::now() + COUNT_TIME;
    let mut added = 0;
    let mut removed = 0;
    for change in files {
        let sizes = [change.before, change.after].map(|state| state.map_or(0, |state| state.size));
        if sizes.iter().any(|size| *size > LARGEST_COUNTED) {
            continue;
        }
        let before = content(store, change.before).ok()?;
        let after = content(store, change.after).ok()?;
        if !is_binary(&before) && !is_binary(&after) {
            for operation in line_diff(&lines(&before), &lines(&after), deadline) {
                if operation.tag() != DiffTag::Equal {
                    removed += operation.old_range().len();
                    added += operation.new_range().len();
                }
            }
        }
        if Instant::now() > deadline {
            return None;
        }
    }
    Some((added, removed))
}

/// `prefix` leads from the top of the repository to the workspace, as `git apply` wants paths from the top.
pub fn of_file(store: &Store, prefix: &Path, change: &Change) -> FileDiff {
    let path = prefix.join(&change.path);
    let patch = match (change.before, change.after) {
        // Git spells a file that became a link as one removed and one added.
        (Some(before), Some(after)) if before.kind != after.kind => {
            write_file(store, &path, Some(before), None).and_then(|removal| {
                Ok([removal, write_file(store, &path, None, Some(after))?].concat())
            })
        }
        (before, after) => write_file(store, &path, before, after),
    };
    FileDiff {
        path: change.path.clone(),
        patch,
    }
}

fn write_file(
    store: &Store,
    path: &Path,
    before: Option<State>,
    after: Option<State>,
) -> Result<Vec<u8>> {
    let old_name = quoted("a", path);
    let new_name = quoted("b", path);
    let old_mode = before.map(git_mode);
    let new_mode = after.map(git_mode);
    let old_id = before.map_or_else(Id::default, |state| state.id);
    let new_id = after.map_or_else(Id::default, |state| state.id);
    let mut patch = Vec::new();
    if old_id == new_id && old_mode == new_mode {
        return Ok(patch); // Git knows no mode but whether a file can be run.
    }
    writeln!(patch, "diff --git {old_name} {new_name}")?;
    let mut same_mode = String::new();
    match (old_mode, new_mode) {
        (None, Some(mode)) => writeln!(patch, "new file mode {mode}")?,
        (Some(mode), None) => writeln!(patch, "deleted file mode {mode}")?,
        (Some(old), Some(new)) if old != new => writeln!(patch, "old mode {old}\nnew mode {new}")?,
        (mode, _) => same_mode = format!(" {}", mode.unwrap_or_default()),
    }
    if old_id == new_id {
        return Ok(patch);
    }
    writeln!(patch, "index {old_id}..{new_id}{same_mode}")?;
    let old = content(store, before)?;
    let new = content(store, after)?;
    if is_binary(&old) || is_binary(&new) {
        writeln!(patch, "GIT binary patch")?;
        write_binary(&mut patch, &new)?;
        write_binary(&mut patch, &old)?; // For `git apply -R`.
    } else if old != new {
        for (mark, name, state) in [("---", old_name, before), ("+++", new_name, after)] {
            match state {
                None => writeln!(patch, "{mark} /dev/null")?,
                // The tab shows where a name with spaces ends.
                Some(_) if name.contains(' ') => writeln!(patch, "{mark} {name}\t")?,
                Some(_) => writeln!(patch, "{mark} {name}")?,
            }
        }
        write_hunks(&mut patch, &lines(&old), &lines(&new))?;
    }
    Ok(patch)
}

fn content(store: &Store, state: Option<State>) -> Result<Vec<u8>> {
    let Some(state) = state else {
        return Ok(Vec::new());
    };
    ensure!(
        state.has_content(),
        "it is too large to keep, or may not be read"
    );
    store.read(state.id)
}

fn git_mode(state: State) -> &'static str {
    if state.kind == Kind::Link {
        "120000"
    } else if state.mode & 0o100 != 0 {
        "100755"
    } else {
        "100644"
    }
}

/// The name as git spells it: in quotes, with escapes, unless it is plain text.
fn quoted(side: &str, path: &Path) -> String {
    let mut name = side.as_bytes().to_vec();
    for part in path {
        name.push(b'/');
        name.extend_from_slice(part.as_encoded_bytes());
    }
    if let Ok(text) = str::from_utf8(&name)
        && !text.contains(|c: char| c.is_control() || c == '"' || c == '\\')
    {
        return text.to_owned();
    }
    let mut text = String::from('"');
    for byte in name {
        if byte == b'"' || byte == b'\\' || !(b' '..=b'~').contains(&byte) {
            text += &format!("\\{byte:03o}");
        } else {
            text.push(char::from(byte));
        }
    }
    text + "\""
}

fn is_binary(content: &[u8]) -> bool {
    memchr::memchr(0, content).is_some()
}

/// Lines are bytes with their endings, so that a file in any encoding comes through whole.
fn lines(content: &[u8]) -> Vec<&[u8]> {
    content.split_inclusive(|byte| *byte == b'\n').collect()
}

fn line_diff(old: &[&[u8]], new: &[&[u8]], deadline: Instant) -> Vec<DiffOp> {
    similar::capture_diff_slices_deadline(Algorithm::Myers, old, new, Some(deadline))
}

fn write_hunks(patch: &mut Vec<u8>, old: &[&[u8]], new: &[&[u8]]) -> Result<()> {
    let operations = line_diff(old, new, Instant::now() + DIFF_TIME);
    // Lines that were added, less those removed, in the hunks so far.
    let mut shift = 0;
    for hunk in similar::group_diff_ops(operations, CONTEXT_LINES) {
        let old_count: usize = hunk
            .iter()
            .map(|operation| operation.old_range().len())
            .sum();
        let new_count: usize = hunk
            .iter()
            .map(|operation| operation.new_range().len())
            .sum();
        let first_old = hunk
            .iter()
            .map(DiffOp::old_range)
            .find(|range| !range.is_empty());
        let old_start = first_old.map_or(0, |range| range.start);
        let new_start = old_start
            .checked_add_signed(shift)
            .context("the diff is out of order")?;
        shift += new_count as isize - old_count as isize;
        // Lines count from one, but an empty range names the line before it.
        let range =
            |start: usize, count: usize| format!("{},{count}", start + usize::from(count > 0));
        writeln!(
            patch,
            "@@ -{} +{} @@",
            range(old_start, old_count),
            range(new_start, new_count)
        )?;
        for operation in hunk {
            if operation.tag() == DiffTag::Equal {
                write_lines(patch, b' ', &old[operation.old_range()]);
            } else {
                write_lines(patch, b'-', &old[operation.old_range()]);
                write_lines(patch, b'+', &new[operation.new_range()]);
            }
        }
    }
    Ok(())
}

fn write_lines(patch: &mut Vec<u8>, mark: u8, lines: &[&[u8]]) {
    for line in lines {
        patch.push(mark);
        patch.extend_from_slice(line);
        if !line.ends_with(b"\n") {
            patch.extend_from_slice(b"\n\\ No newline at end of file\n");
        }
    }
}

/// Compressed, then in git's base 85. Each line begins with a letter that gives its length in bytes.
fn write_binary(patch: &mut Vec<u8>, content: &[u8]) -> Result<()> {
    const DIGITS: &[u8; 85] =
        b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";
    const LENGTHS: &[u8; 52] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(content)?;
    writeln!(patch, "literal {}", content.len())?;
    for line in encoder.finish()?.chunks(LENGTHS.len()) {
        patch.push(LENGTHS[line.len() - 1]);
        for group in line.chunks(4) {
            let mut padded = [0; 4];
            padded[..group.len()].copy_from_slice(group);
            let number = u32::from_be_bytes(padded);
            for place in (0..5).rev() {
                patch.push(DIGITS[(number / 85u32.pow(place) % 85) as usize]);
            }
        }
        patch.push(b'\n');
    }
    patch.push(b'\n');
    Ok(())
}
