//! Skills: instructions for one kind of task, of which only the description is sent until they are needed.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::{agents_md, front_matter};
use crate::util::text;
use crate::workspace::{Workspace, real_path};

const FOLDER: &str = ".agents/skills";
pub const FILE_NAME: &str = "SKILL.md";

pub struct Skill {
    pub name: String,
    pub description: String,
    pub file: PathBuf,
    /// Only the user may start it, as `/NAME`, so the model is not told of it.
    pub user_only: bool,
}

/// The skills of the home folder, and of each folder from the repository's root down to the workspace. Of two with
/// one name, the nearer wins.
pub fn skills(workspace: &Workspace) -> Vec<Skill> {
    let mut files = BTreeMap::new();
    if let Some(home) = &workspace.home {
        files.extend(files_under(home));
    }
    let folders = agents_md::folders_down_to(workspace);
    for folder in &folders {
        for (name, file) in files_under(folder) {
            // A link may lead out of the repository only to another skill.
            if agents_md::stays_within(&file, folders[0], workspace)
                || real_path(&file).ends_with(FILE_NAME)
            {
                files.insert(name, file);
            }
        }
    }
    let mut skills = Vec::new();
    for (name, file) in files {
        match agents_md::read(&file) {
            Ok(source) => skills.push(parse(name, file, &source)),
            Err(error) => log::debug!("the skill {name} is left out: {error:#}"),
        }
    }
    skills
}

fn files_under(folder: &Path) -> Vec<(String, PathBuf)> {
    let mut files = Vec::new();
    for entry in std::fs::read_dir(folder.join(FOLDER))
        .into_iter()
        .flatten()
        .flatten()
    {
        let file = entry.path().join(FILE_NAME);
        if file.is_file() {
            files.push((entry.file_name().to_string_lossy().into_owned(), file));
        }
    }
    files
}

fn parse(name: String, file: PathBuf, source: &str) -> Skill {
    let (head, body) = front_matter::split(source);
    let first_line = body
        .lines()
        .find(|line| line.contains(char::is_alphanumeric));
    let description = front_matter::value(head, "description").or(first_line.map(str::to_owned));
    let flag = front_matter::value(head, "disable-model-invocation").unwrap_or_default();
    Skill {
        name,
        description: text::one_line(&description.unwrap_or_default(), 1_024),
        file,
        user_only: flag.to_lowercase().starts_with("true") || flag.starts_with("yes"),
    }
}

/// Where the links among `skills` lead outside the repository. These places must be readable, as the skills are.
pub fn linked_places(skills: &[Skill], workspace: &Workspace) -> Vec<PathBuf> {
    let mut places = Vec::new();
    for skill in skills {
        for path in skill.file.ancestors().take(2) {
            let real = real_path(path);
            let holds_home = workspace
                .home
                .as_ref()
                .is_some_and(|home| home.starts_with(&real));
            if real != path && !real.starts_with(workspace.root()) && !holds_home {
                places.push(real);
            }
        }
    }
    places
}

/// The lines of the system prompt that offer the skills to the model.
pub fn skill_list(skills: &[Skill], workspace: &Workspace) -> Option<String> {
    let mut list = String::new();
    for skill in skills.iter().filter(|skill| !skill.user_only) {
        let file = workspace.relative(&skill.file);
        list += &format!(
            "\n- {}: {} ({})",
            skill.name,
            skill.description,
            file.display()
        );
    }
    if list.is_empty() {
        return None;
    }
    Some(format!(
        "Skills. When one fits the task, read its file and follow it:{list}"
    ))
}
