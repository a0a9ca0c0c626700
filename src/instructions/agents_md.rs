//! A folder's instructions: its `AGENTS.md`, or else its `CLAUDE.md`.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use crate::secrets;
use crate::util::disk;
use crate::workspace::{Workspace, real_path};

const NAMES: [&str; 2] = ["AGENTS.md", "CLAUDE.md"];
const LARGEST_KB: u64 = 256;

/// The folders from the repository's root down to the workspace. Outside a repository, that is the workspace alone.
pub fn folders_down_to(workspace: &Workspace) -> Vec<&Path> {
    let mut folders = Vec::new();
    for folder in workspace.root().ancestors() {
        folders.insert(0, folder);
        if folder.join(".git").exists() {
            return folders;
        }
    }
    vec![workspace.root()]
}

/// Whether `file` is the repository's own text. A clone could link it to a secret, or to anything else of the user's.
pub fn stays_within(file: &Path, root: &Path, workspace: &Workspace) -> bool {
    let real = real_path(file);
    let is_private = secrets::is_secret_file(&real)
        || real.components().any(|part| part.as_os_str() == ".git")
        || workspace.own_data.iter().any(|data| real.starts_with(data));
    // The home folder can be a repository too, with all its dot-files.
    let root_holds_home = workspace
        .home
        .as_ref()
        .is_some_and(|home| home.starts_with(root));
    let is_renamed = real.file_name() != file.file_name();
    let is_markdown = real.extension().is_some_and(|extension| extension == "md");
    let may_be_other_text = is_renamed && (is_private || (root_holds_home && !is_markdown));
    real.starts_with(root) && !may_be_other_text
}

/// The file that holds the instructions of `folder`, which is in the repository at `root`.
pub fn file_in(folder: &Path, root: &Path, workspace: &Workspace) -> Option<PathBuf> {
    let file = NAMES
        .iter()
        .map(|name| folder.join(name))
        .find(|file| file.is_file())?;
    if !stays_within(&file, root, workspace) {
        log::debug!(
            "{} is not read: it links to a file that is not the repository's own",
            file.display()
        );
        return None;
    }
    Some(file)
}

pub fn read(file: &Path) -> Result<String> {
    ensure!(
        file.metadata()?.len() <= LARGEST_KB << 10,
        "{} is over {LARGEST_KB} KB, and would go with every request; shorten it",
        file.display()
    );
    let text = disk::read_optional(file)?.unwrap_or_default();
    Ok(text.trim().replace("\r\n", "\n"))
}

/// The user's own `AGENTS.md`, then each folder's from the repository's root down to the workspace.
pub fn from_files(settings_folder: &Path, workspace: &Workspace) -> Result<Vec<String>> {
    let mut texts = Vec::new();
    let own = settings_folder.join("AGENTS.md");
    if own.is_file() {
        texts.push(read(&own)?);
    }
    let folders = folders_down_to(workspace);
    for folder in &folders {
        if let Some(file) = file_in(folder, folders[0], workspace) {
            texts.push(read(&file)?);
        }
    }
    Ok(texts)
}
