//! `/skill words`, which works in `agent ask` as it does in the REPL.

use anyhow::{Context, Result};

use crate::instructions::Skill;
use crate::types::input::Input;
use crate::util::disk;

/// The question that `line` stands for, if it begins with the name of a skill.
pub fn question(line: &str, skills: &[Skill]) -> Result<Option<Input>> {
    let Some((name, words)) = super::slash_command(line) else {
        return Ok(None);
    };
    let Some(skill) = skills.iter().find(|skill| skill.name == name) else {
        return Ok(None);
    };
    let body = disk::read_optional(&skill.file)?.context("the skill's file is gone")?;
    Ok(Some(Input {
        typed: format!("Follow the skill `{name}` below. {words}")
            .trim()
            .to_owned(),
        material: format!("The skill, from {}:\n\n{body}", skill.file.display()),
        ..Input::default()
    }))
}
