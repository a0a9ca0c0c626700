//! What can go into a question beside its words: `@file`, the output of `!command`, and text from `$EDITOR`.

use std::collections::HashSet;
use std::io::{Read, Write};

use anyhow::{Context, Result, ensure};

use super::{Repl, remark};
use crate::sandbox::output::Ends;
use crate::sys::signals;
use crate::types::input::Input;
use crate::ui;
use crate::ui::attach;
use crate::util::text;

const KEPT_OUTPUT: usize = 32_000;

impl Repl {
    /// The question in `line`, with the files that it names and whatever was waiting.
    pub(super) fn compose(&mut self, line: &str) -> Result<Input> {
        let (mut input, workspace) = (Input::typed(line), &self.app.agent.workspace());
        let line = line.replace("\\ ", "\0");
        // After a letter or a digit, it is a mail address.
        let mentions = line
            .match_indices('@')
            .filter(|(at, _)| !line[..*at].ends_with(|c: char| c.is_ascii_alphanumeric()));
        let mut attached = HashSet::new();
        for (at, _) in mentions {
            let word = text::head(&line[at + 1..], 400);
            let word = word.strip_prefix('"').map_or_else(
                || word.split(char::is_whitespace).next(),
                |quoted| quoted.split('"').next(),
            );
            let word = word.unwrap_or_default().replace('\0', " ");
            // Punctuation or Chinese text may follow the name with no space.
            let goes_on = |rest: &str| {
                rest.trim_start_matches(['.', '-', '_', '/'])
                    .starts_with(|c: char| c.is_ascii_alphanumeric())
            };
            let ends = word
                .char_indices()
                .map(|(end, _)| end)
                .filter(|end| !goes_on(&word[*end..]))
                .chain([word.len()]);
            let Some(name) = ends
                .rev()
                .map(|end| &word[..end])
                .find(|name| workspace.absolute(name).is_file())
            else {
                if !word.is_empty() && workspace.absolute(&word).is_dir() {
                    remark(&format!(
                        "{word} is a folder, so nothing was attached; the model can list it"
                    ));
                } else if word.contains(['/', '.']) {
                    remark(&format!("there is no file {word}, so nothing was attached"));
                }
                continue;
            };
            let path = workspace.absolute(name);
            if !attached.insert(path.clone()) {
                continue;
            }
            // A pasted text could name one too.
            let is_secret = workspace.leads_to_secret(&path);
            ensure!(
                !is_secret
                    || self
                        .app
                        .agent
                        .rights()
                        .has(&crate::types::rights::Right::All),
                "{name} holds secrets; attach it with -f if you mean to send it"
            );
            attach::add_file(&mut input, &path, name, &|text| self.terminal.notice(text))?;
            remark(&format!("attached {name}"));
        }
        input.append(std::mem::take(&mut self.pending));
        Ok(input)
    }

    /// Runs the user's own command, outside the sandbox. With a second `!`, its output is not kept for the model.
    pub(super) async fn run_own_command(&mut self, line: &str) -> Result<()> {
        let script = line.trim_start_matches('!').trim();
        ensure!(
            !script.is_empty(),
            "write a command after the `!`, such as !git status"
        );
        let only_moves =
            script.split(' ').next() == Some("cd") && !script.contains([';', '&', '|']);
        ensure!(
            !only_moves,
            "a command cannot change the workspace; start `agent -C FOLDER`, or write !cd FOLDER && …"
        );
        let mut command = std::process::Command::new(
            self.app
                .settings
                .environment
                .get("SHELL")
                .unwrap_or("/bin/sh"),
        );
        command
            .arg("-c")
            .arg(script)
            .current_dir(&self.app.settings.folder);
        let keep = !line.starts_with('!');
        let running = tokio::task::spawn_blocking(move || {
            if keep {
                run_and_keep(command)
            } else {
                Ok((command.status()?, String::new()))
            }
        });
        // Ctrl-C reaches the command too, so it is enough to wait for it.
        let (ran, signal) = signals::cancelling(running, || ()).await;
        self.after_signal(signal);
        // A row of spaces wraps only if the output ended within a line, which the prompt would overwrite.
        ui::write_err(&format!("{:1$}\r", "", ui::width()));
        let (status, output) = ran?.context("cannot run the shell")?;
        if !status.success() && signal.is_none() {
            remark(&status.to_string());
        }
        if keep && signal.is_none() {
            self.pending.append(Input::untrusted(&format!(
                "I ran `{script}` ({status}):\n{output}"
            )));
            remark("this output goes with your next question; !!command keeps it to yourself");
        }
        Ok(())
    }

    pub(super) async fn write_in_editor(&self, draft: &str) -> Result<String> {
        let file = tempfile::Builder::new()
            .prefix("question-")
            .suffix(".md")
            .tempfile()?;
        std::fs::write(file.path(), draft)?;
        let editor = ["VISUAL", "EDITOR"]
            .iter()
            .find_map(|name| self.app.settings.environment.get(name))
            .unwrap_or("vi");
        let status = tokio::process::Command::new("/bin/sh")
            .args(["-c", &format!("{editor} \"$1\""), "sh"])
            .arg(file.path())
            .status()
            .await?;
        ensure!(
            status.success(),
            "{editor} failed, so nothing was sent; set EDITOR to your editor"
        );
        Ok(crate::util::disk::read_optional(file.path())?
            .unwrap_or_default()
            .trim()
            .to_owned())
    }
}

fn run_and_keep(mut command: std::process::Command) -> Result<(std::process::ExitStatus, String)> {
    let (mut output, writer) = std::io::pipe()?;
    let mut child = command.stdout(writer.try_clone()?).stderr(writer).spawn()?;
    drop(command);
    let (mut kept, mut block) = (Ends::new(KEPT_OUTPUT), [0; 8_192]);
    // Something that the command left running may hold the pipe open for ever.
    loop {
        let ended = child.try_wait()?.is_some();
        let length = match crate::ui::tty::has_input(
            &output,
            std::time::Duration::from_millis(if ended { 0 } else { 50 }),
        ) {
            true => output.read(&mut block)?,
            false if ended => 0,
            false => continue,
        };
        if length == 0 {
            return Ok((child.wait()?, kept.into_text()));
        }
        let mut screen = std::io::stdout();
        screen
            .write_all(&block[..length])
            .and_then(|()| screen.flush())?;
        kept.push(&block[..length]);
    }
}
