//! What can go into a question beside its words: `@file`, and text from `$EDITOR`.

use std::collections::HashSet;

use anyhow::{Result, ensure};

use super::{Repl, remark};
use crate::types::input::Input;
use crate::types::rights::Right;
use crate::ui::attach;
use crate::util::{disk, text};

const LONGEST_PATH: usize = 400;

impl Repl {
    /// Adds to `question` the files that it names, and whatever was waiting.
    pub(super) async fn compose(&mut self, mut question: Input) -> Result<Input> {
        let workspace = self.app.agent.workspace();
        let mut attached = HashSet::new();
        for mention in mentions(&question.typed) {
            let names = possible_names(&mention);
            let Some(name) = names
                .into_iter()
                .find(|name| workspace.absolute(name).is_file())
            else {
                if workspace.absolute(&mention).is_dir() {
                    remark(&format!(
                        "{mention} is a folder, so nothing was attached; the model can list it"
                    ));
                } else if mention.contains(['/', '.']) {
                    remark(&format!(
                        "there is no file {mention}, so nothing was attached"
                    ));
                }
                continue;
            };
            let path = workspace.absolute(name);
            if !attached.insert(path.clone()) {
                continue;
            }
            // A pasted text could name one too.
            ensure!(
                !workspace.leads_to_secret(&path) || self.app.agent.rights().has(&Right::All),
                "{name} holds secrets; attach it with -f if you mean to send it"
            );
            attach::add_file(&mut question, &path, name, &|text| self.terminal.warn(text))?;
            remark(&format!("attached {name}"));
        }
        question.append(std::mem::take(&mut self.pending));
        Ok(question)
    }

    pub(super) async fn write_in_editor(&self, draft: &str) -> Result<String> {
        let file = tempfile::Builder::new()
            .prefix("question-")
            .suffix(".md")
            .tempfile()?;
        std::fs::write(file.path(), draft)?;
        let environment = &self.app.settings.environment;
        let editor = environment
            .get("VISUAL")
            .or(environment.get("EDITOR"))
            .unwrap_or("vi");
        // Through a shell, since the variable may hold options too.
        let status = tokio::process::Command::new("/bin/sh")
            .args(["-c", &format!("{editor} \"$1\""), "sh"])
            .arg(file.path())
            .status()
            .await?;
        ensure!(
            status.success(),
            "{editor} failed, so nothing was sent; set EDITOR to your editor"
        );
        let written = disk::read_optional(file.path())?.unwrap_or_default();
        Ok(written.trim().to_owned())
    }
}

/// What follows each `@` in `line`, up to a space. Quotes or a backslash keep a space in.
fn mentions(line: &str) -> Vec<String> {
    let mut mentions = Vec::new();
    for (at, _) in line.match_indices('@') {
        let is_mail_address = line[..at].ends_with(|c: char| c.is_ascii_alphanumeric());
        let after = text::head(&line[at + 1..], LONGEST_PATH).replace("\\ ", "\0");
        let mention = match after.strip_prefix('"') {
            Some(quoted) => quoted.split('"').next(),
            None => after.split(char::is_whitespace).next(),
        };
        let mention = mention.unwrap_or_default().replace('\0', " ");
        if !is_mail_address && !mention.is_empty() {
            mentions.push(mention);
        }
    }
    mentions
}

/// Punctuation or Chinese text may follow a name with no space. These are the names it could be, longest first.
fn possible_names(mention: &str) -> Vec<&str> {
    let mut names = vec![mention];
    for (end, _) in mention.char_indices().rev() {
        let rest = mention[end..].trim_start_matches(['.', '-', '_', '/']);
        let is_inside_name = rest.starts_with(|c: char| c.is_ascii_alphanumeric());
        if end > 0 && !is_inside_name {
            names.push(&mention[..end]);
        }
    }
    names
}
