//! What files add to the system prompt: `AGENTS.md`, and the names and descriptions of skills.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use crate::util::{disk, text};
use crate::workspace::{Workspace, real_path};

const LARGEST: u64 = 256 << 10;

pub struct Skill {
    pub name: String,
    pub description: String,
    pub file: PathBuf,
}

/// A cloned folder could link one of these files to a secret, or to anything else of the user's.
fn read_within(path: &Path, root: &Path, workspace: &Workspace) -> Result<Option<String>> {
    let Some(meta) = path.metadata().ok() else {
        return Ok(None);
    };
    let real = real_path(path);
    if !real.starts_with(root)
        || (workspace.is_secret(&real) && real.file_name() != path.file_name())
    {
        return Ok(None);
    }
    ensure!(
        meta.len() <= LARGEST,
        "{} is over {} KB, and would go with every request; shorten it",
        path.display(),
        LARGEST >> 10
    );
    disk::read_optional(path)
}

/// The user's own `AGENTS.md`, then each one from the repository's root down to the workspace.
pub fn from_files(settings_folder: &Path, workspace: &Workspace) -> Result<Vec<String>> {
    let above = workspace
        .root
        .ancestors()
        .position(|folder| folder.join(".git").exists())
        .unwrap_or(0);
    let folders: Vec<&Path> = workspace.root.ancestors().take(above + 1).collect();
    let mut texts = Vec::from_iter(disk::read_optional(&settings_folder.join("AGENTS.md"))?);
    for folder in folders.iter().rev() {
        texts.extend(read_within(
            &folder.join("AGENTS.md"),
            folders[above],
            workspace,
        )?);
    }
    Ok(texts
        .iter()
        .map(|text| text.trim().replace("\r\n", "\n"))
        .collect())
}

/// The skills of the workspace and of the home folder. The workspace's win.
pub fn skills(workspace: &Workspace) -> Vec<Skill> {
    let mut skills: Vec<Skill> = Vec::new();
    for (base, within) in [
        (Some(&workspace.root), workspace.root.as_path()),
        (workspace.home.as_ref(), Path::new("/")),
    ] {
        let entries = base.into_iter().flat_map(|base| {
            std::fs::read_dir(base.join(".agents/skills"))
                .into_iter()
                .flatten()
                .flatten()
        });
        for entry in entries {
            let (name, file) = (
                entry.file_name().to_string_lossy().into_owned(),
                entry.path().join("SKILL.md"),
            );
            if let Ok(Some(source)) = read_within(&file, within, workspace)
                && !skills.iter().any(|skill| skill.name == name)
            {
                skills.push(Skill {
                    name,
                    description: description_in(&source),
                    file,
                });
            }
        }
    }
    skills.sort_by(|a, b| a.name.cmp(&b.name));
    skills
}

/// The front matter's `description`, which may be quoted or run over several lines; else the first line of text.
fn description_in(source: &str) -> String {
    let front_matter = source
        .trim_start()
        .strip_prefix("---")
        .and_then(|rest| rest.split("\n---").next())
        .unwrap_or_default();
    let mut lines = front_matter
        .lines()
        .skip_while(|line| !line.to_lowercase().starts_with("description:"));
    let description = match lines.next().and_then(|line| line.split_once(':')) {
        Some((_, first)) => {
            let more = lines.take_while(|line| line.starts_with([' ', '\t']) || line.is_empty());
            [first.trim().trim_start_matches(['>', '|', '-', '+'])]
                .into_iter()
                .chain(more)
                .collect::<Vec<_>>()
                .join(" ")
        }
        None => source
            .lines()
            .find(|line| line.chars().any(char::is_alphanumeric))
            .unwrap_or_default()
            .to_owned(),
    };
    text::one_line(description.trim().trim_matches(['"', '\'']), 1_024)
}

pub fn skill_list(skills: &[Skill], workspace: &Workspace) -> Option<String> {
    let line = |skill: &Skill| {
        format!(
            "\n- {}: {} ({})",
            skill.name,
            skill.description,
            workspace.relative(&skill.file).display()
        )
    };
    (!skills.is_empty()).then(|| {
        format!(
            "Skills. When one fits the task, read its file and follow it:{}",
            skills.iter().map(line).collect::<String>()
        )
    })
}
