//! The files of an attached folder.

use std::fs::File;
use std::io::{Read, Seek};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use encoding_rs::Encoding;

use crate::documents::text::NotText;
use crate::documents::{self, Document};
use crate::types::message::Image;
use crate::workspace::{Workspace, real_path};

const MOST_FILES: usize = 10_000;
const MOST_TEXT_MB: usize = 64;
const WAY_OUT: &str = "attach less of it, or name it in the prompt and the model will search it";

#[derive(Default)]
pub struct Listing {
    /// Each with the name under which it is attached.
    pub files: Vec<(PathBuf, String)>,
    /// Names, each with the reason.
    pub left_out: Vec<String>,
}

/// All that is in `folder`, less what `.gitignore` names. The user did not name its secret files, nor whatever its
/// links point to elsewhere, so those are left out.
pub fn list(folder: &Path, label: &str, workspace: &Workspace) -> Result<Listing> {
    let folder = real_path(folder);
    let walk = ignore::WalkBuilder::new(&folder)
        .hidden(false)
        .require_git(false)
        .filter_entry(|entry| entry.file_name() != ".git")
        .sort_by_file_name(Ord::cmp)
        .build();
    let mut listing = Listing::default();
    for (seen, entry) in walk.enumerate() {
        ensure!(
            seen <= MOST_FILES,
            "{label} has over the limit of {MOST_FILES} files; {WAY_OUT}"
        );
        let entry = entry.with_context(|| format!("cannot read all of {label}"))?;
        if entry.file_type().is_some_and(|kind| kind.is_dir()) {
            continue;
        }
        let path = entry.into_path();
        let name = Path::new(label).join(path.strip_prefix(&folder)?);
        let name = name.strip_prefix(".").unwrap_or(&name).to_string_lossy();
        if workspace.leads_to_secret(&path) {
            listing.left_out.push(format!("{name} (holds secrets)"));
        } else if !path.is_file() || !real_path(&path).starts_with(&folder) {
            listing
                .left_out
                .push(format!("{name} (a link or a special file)"));
        } else {
            listing.files.push((path.clone(), name.into_owned()));
        }
    }
    Ok(listing)
}

/// `None` for a picture or another binary file.
pub fn read(
    path: &Path,
    name: &str,
    encoding: Option<&'static Encoding>,
) -> Result<Option<Document>> {
    let cannot = || format!("cannot read {name}");
    let mut file = File::open(path).with_context(cannot)?;
    // A film is known by its start, and need not be read to its end.
    let mut start = Vec::new();
    file.by_ref()
        .take(8_192)
        .read_to_end(&mut start)
        .with_context(cannot)?;
    if !documents::is_document(name, &start) {
        let is_picture = Image::from_bytes(&start).is_some();
        let decoded = documents::text::decode(start, name, encoding);
        if is_picture || decoded.is_err_and(|error| error.is::<NotText>()) {
            return Ok(None);
        }
    }
    file.rewind().with_context(cannot)?;
    let bytes = documents::read_bytes(file, name)?;
    Ok(Some(documents::read(bytes, name, encoding)?))
}

pub fn check_size(bytes: usize, label: &str) -> Result<()> {
    ensure!(
        bytes <= MOST_TEXT_MB << 20,
        "{label} has over the limit of {MOST_TEXT_MB} MB of text; {WAY_OUT}"
    );
    Ok(())
}
