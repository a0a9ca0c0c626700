//! What can go into a question beside its words: `@file`, and text from `$EDITOR`.

use anyhow::{Context as _, Result, ensure};

use super::{Repl, remark};
use crate::types::context::Context;
use crate::types::input::Input;
use crate::types::rights::Right;
use crate::ui::attach::Attachments;
use crate::util::{disk, text};

const LONGEST_PATH: usize = 400;

impl Repl {
    /// Adds to `question` what it names with `@`, and whatever was waiting.
    pub(super) async fn compose(&mut self, mut question: Input) -> Result<Input> {
        let mut names = Vec::new();
        for mention in mentions(&question.typed) {
            if let Some(name) = self.attachable(&mention)?
                && !names.contains(&name)
            {
                names.push(name);
            }
        }
        if !names.is_empty() {
            let cx = Context::new(self.terminal.clone());
            let settings = self.app.settings.clone();
            let read = self
                .stoppable(Attachments::read(&names, &settings, &cx))
                .await;
            let attached = read.context("interrupted, so nothing was sent")??;
            attached.add_to(&mut question, &self.app.agent, &mut self.session, &cx);
            remark(&format!("attached {}", names.join(", ")));
        }
        question.append(std::mem::take(&mut self.pending));
        Ok(question)
    }

    /// The URL, file or folder that `mention` names.
    fn attachable(&self, mention: &str) -> Result<Option<String>> {
        if mention.starts_with("http://") || mention.starts_with("https://") {
            let url = mention
                .split(['，', '。', '；', '？', '！', '）'])
                .next()
                .unwrap_or(mention);
            return Ok(Some(
                url.trim_end_matches([',', '.', ';', '?', '!']).to_owned(),
            ));
        }
        let workspace = self.app.agent.workspace();
        for name in possible_names(mention) {
            let path = workspace.absolute(name);
            // A folder needs its slash, or a pasted `@app` would attach one.
            let is_folder = path.is_dir() && name.ends_with('/');
            if path.is_file() || is_folder {
                // A pasted text could name one too.
                ensure!(
                    !workspace.leads_to_secret(&path)
                        || self.app.agent.rights().has(&Right::Secrets),
                    "{name} holds secrets; attach it with -f if you mean to send it"
                );
                return Ok(Some(name.to_owned()));
            }
        }
        if workspace.absolute(mention).is_dir() {
            remark(&format!(
                "{mention} is a folder; write @{mention}/ to attach it"
            ));
        } else if mention.contains(['/', '.']) {
            remark(&format!(
                "there is no file {mention}, so nothing was attached"
            ));
        }
        Ok(None)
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
        // The folder of a file that does not exist is not what was meant.
        let is_parent = mention[..end].ends_with('/')
            && mention[end..].contains(['.', '/'])
            && rest.starts_with(char::is_alphanumeric);
        if end > 0 && !is_inside_name && !is_parent {
            names.push(&mention[..end]);
        }
    }
    names
}
