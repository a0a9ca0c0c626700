//! `!command`: the user's own command, which runs outside the sandbox.

use std::io::{Read, Write};
use std::process::{Command, ExitStatus};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::{Repl, remark};
use crate::sandbox::output::Ends;
use crate::sys::{signals, terminal};
use crate::types::input::Input;
use crate::ui;

const KEPT_OUTPUT: usize = 32_000;

impl Repl {
    /// `line` follows the `!`. With a second one, the command has the terminal, and its output is not kept.
    pub(super) async fn run_own_command(&mut self, line: &str) -> Result<()> {
        let keeps_output = !line.starts_with('!');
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
        let settings = &self.app.settings;
        let mut command = Command::new(settings.environment.get("SHELL").unwrap_or("/bin/sh"));
        command.arg("-c").arg(script).current_dir(&settings.folder);
        let running = tokio::task::spawn_blocking(move || {
            if keeps_output {
                run_and_keep(command)
            } else {
                Ok((command.status()?, String::new()))
            }
        });
        // Ctrl-C reaches the command too, so it is enough to wait for it.
        let (ran, signal) = signals::cancelling(running, || ()).await;
        self.after_signal(signal);
        // A row of spaces wraps only if the output ended within a line, which the prompt would overwrite.
        ui::write_err(&format!("{}\r", " ".repeat(ui::width() + 1)));
        let (status, output) = ran?.context("cannot run the shell")?;
        if signal.is_some() {
            return Ok(());
        }
        if !status.success() {
            remark(&status.to_string());
        }
        if keeps_output {
            self.pending.append(Input::untrusted(&format!(
                "I ran `{script}` ({status}):\n{output}"
            )));
            remark("this output goes with your next question; !!command keeps it to yourself");
        }
        Ok(())
    }
}

/// Shows the command's output as it comes, and keeps its start and its end.
fn run_and_keep(mut command: Command) -> Result<(ExitStatus, String)> {
    let (mut output, writer) = std::io::pipe()?;
    let mut child = command.stdout(writer.try_clone()?).stderr(writer).spawn()?;
    // It holds our ends of the pipe, which would keep the pipe open.
    drop(command);
    let mut kept = Ends::new(KEPT_OUTPUT);
    let mut block = [0; 8_192];
    loop {
        // Something that the command left running may hold the pipe open for ever.
        let has_ended = child.try_wait()?.is_some();
        let wait = Duration::from_millis(if has_ended { 0 } else { 50 });
        if !terminal::has_input(&output, wait) {
            if has_ended {
                break;
            }
            continue;
        }
        let length = output.read(&mut block)?;
        if length == 0 {
            break;
        }
        let mut screen = std::io::stdout();
        screen.write_all(&block[..length])?;
        screen.flush()?;
        kept.push(&block[..length]);
    }
    Ok((child.wait()?, kept.into_text()))
}
