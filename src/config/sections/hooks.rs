//! `[hooks]`: the user's programs that run before a call, after it, and at the end of a question.

use std::time::Duration;

use anyhow::{Result, ensure};
use serde::Deserialize;

const DEFAULT_TIMEOUT_S: f64 = 10.0;

/// Each hook is a program and its arguments. An empty one is not set.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Hooks {
    pub before_tool: Vec<String>,
    pub after_tool: Vec<String>,
    pub done: Vec<String>,
    timeout_s: Option<f64>,
    /// The hooks of nearer settings. They run too, so a folder cannot switch off the user's policy.
    #[serde(skip)]
    nearer: Vec<Hooks>,
}

impl Hooks {
    pub fn overlay(&mut self, nearer: Self) {
        self.nearer.push(nearer);
    }

    pub fn check(&self) -> Result<()> {
        ensure!(
            self.timeout_s
                .is_none_or(|seconds| (0.01..1e7).contains(&seconds)),
            "[hooks]: `timeout_s` is a number of seconds, from 0.01"
        );
        Ok(())
    }

    pub fn timeout(&self) -> Duration {
        Duration::from_secs_f64(self.timeout_s.unwrap_or(DEFAULT_TIMEOUT_S))
    }

    /// The `[hooks]` table of each settings file, the user's first.
    pub fn tables(&self) -> Vec<&Self> {
        let mut tables = vec![self];
        tables.extend(&self.nearer);
        tables
    }

    /// Every hook that is set.
    pub fn commands(&self) -> Vec<&Vec<String>> {
        let mut commands = Vec::new();
        for table in self.tables() {
            commands.extend([&table.before_tool, &table.after_tool, &table.done]);
        }
        commands.retain(|command| !command.is_empty());
        commands
    }
}
