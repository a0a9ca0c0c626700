//! Instructions that come with a tool's result: those of a subfolder, the first time that a call touches it.

use std::path::{Path, PathBuf};

use async_trait::async_trait;

use super::{agents_md, skills};
use crate::agent::hook::Hook;
use crate::session::state::Update;
use crate::tool::{CallContext, Output};
use crate::types::effect::{Action, Kind};
use crate::types::message::CallStatus;
use crate::types::reply::ToolCall;
use crate::util::text;
use crate::workspace::real_path;

/// Other people's code, whose instructions are for its own developers.
const DEPENDENCIES: [&str; 4] = ["node_modules", "site-packages", "vendor", "third_party"];
/// A result with instructions is never dropped to make room, so a longer one only names their file.
const LONGEST_KEPT_RESULT: usize = 8_000;
const MOST_COMMAND_WORDS: usize = 50;

pub struct TouchedFolders;

#[async_trait]
impl Hook for TouchedFolders {
    async fn after_tool(
        &self,
        _: &ToolCall,
        action: &Action,
        status: CallStatus,
        output: &mut Output,
        cx: &CallContext,
    ) {
        let mut read_file = None;
        if action.kind == Kind::Read && status == CallStatus::Ok {
            read_file = action.paths.first();
        }
        if read_file.is_some_and(|file| is_skill(file, cx)) {
            output.keep = true;
        }
        let is_short = output.text.len() <= LONGEST_KEPT_RESULT;
        for file in instruction_files(action, cx) {
            let instructions = match agents_md::read(&file) {
                Ok(instructions) => instructions,
                Err(error) => {
                    cx.warn(&format!("{error:#}"));
                    continue;
                }
            };
            // By content too, so that changed instructions are told again.
            let key = text::fingerprint(format!("{}\n{instructions}", file.display()));
            if instructions.is_empty()
                || cx
                    .scope
                    .journal
                    .model_state()
                    .told_instructions
                    .contains(&key)
            {
                continue;
            }
            if read_file != Some(&real_path(&file)) {
                let name = cx.workspace().relative(&file).display().to_string();
                if !is_short || output.text.len() + instructions.len() > cx.result_limit {
                    output.text += &format!(
                        "\n\n[{name} has instructions for its folder. Read it before you go on.]"
                    );
                    continue;
                }
                output.text += &format!(
                    "\n\n[Instructions for work in its folder, from {name}]\n{instructions}"
                );
            }
            output.keep = true;
            cx.scope.journal.update(Update::ToldInstructions(key));
        }
    }
}

fn is_skill(file: &Path, cx: &CallContext) -> bool {
    let is_its_file = |skill: &skills::Skill| real_path(&skill.file) == file;
    file.ends_with(skills::FILE_NAME) && skills::skills(cx.workspace()).iter().any(is_its_file)
}

/// The instructions of each subfolder on the way to what `action` touches, the outermost first.
fn instruction_files(action: &Action, cx: &CallContext) -> Vec<PathBuf> {
    let workspace = cx.workspace();
    let root = workspace.root();
    let mut touched = action.paths.clone();
    if let Some(command) = &action.command {
        // Any word may be a path. One that is none leads to no instructions.
        let words = command.split(|c: char| c.is_whitespace() || "\"';&|<>()=".contains(c));
        let words = words
            .filter(|word| !word.is_empty())
            .take(MOST_COMMAND_WORDS);
        touched.extend(words.map(|word| root.join(word)));
    }
    let mut files = Vec::new();
    for path in &touched {
        let Ok(relative) = path.strip_prefix(root) else {
            continue;
        };
        let mut folder = root.to_owned();
        for name in relative {
            folder.push(name);
            let is_ordinary = !name.to_string_lossy().starts_with('.')
                && !DEPENDENCIES.iter().any(|other| name == *other);
            if !is_ordinary || !folder.is_dir() {
                break;
            }
            if let Some(file) = agents_md::file_in(&folder, root, workspace)
                && !files.contains(&file)
            {
                files.push(file);
            }
        }
    }
    files
}
