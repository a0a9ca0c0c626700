//! `/jobs`: the commands that the model has left running in the background.

use anyhow::{Context, Result};

use super::{Repl, remark};
use crate::ui::{self, calls};
use crate::util::text;

const LAST_LINES: usize = 3;

impl Repl {
    pub(super) async fn jobs(&mut self, words: &str) -> Result<()> {
        let sandbox = self.app.agent.scope(&mut self.session).sandbox.clone();
        if !words.is_empty() {
            let id = words
                .strip_prefix("stop ")
                .and_then(|id| id.trim().parse().ok());
            let id = id.context("write /jobs, or /jobs stop N")?;
            sandbox.stop_job(id).await?;
            return ui::print(&format!("stopped job {id}"));
        }
        let jobs = sandbox.jobs();
        if jobs.is_empty() {
            remark("there are no background jobs");
        }
        for job in jobs {
            let seconds = job.running_for.as_secs();
            ui::print(&format!(
                "{}  $ {}  ({}, {seconds} s)",
                job.id,
                job.command.trim(),
                job.state
            ))?;
            let lines = calls::output_lines(&job.last_lines);
            for line in &lines[lines.len().saturating_sub(LAST_LINES)..] {
                let line = text::one_line(line, ui::width() - 4);
                ui::print(&format!("{}{line}", calls::GUTTER))?;
            }
        }
        Ok(())
    }
}
