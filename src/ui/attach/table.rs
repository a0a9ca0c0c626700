//! A large table goes to the model as a description, a sample and a path. Sent whole, it would be paid for at every
//! step, and a model adds up ten thousand rows worse than a command does.

use std::fmt::Write;
use std::path::PathBuf;

use crate::agent::Agent;
use crate::documents::sheet::Sheet;
use crate::documents::{Document, sample};
use crate::session::Session;
use crate::tool::CallContext;
use crate::types::context::Context;
use crate::types::effect::Effect;

pub struct LargeTable {
    description: String,
    /// Where the file is, unless it was downloaded.
    path: Option<PathBuf>,
    /// A workbook's long sheets by name, as CSV, since commands cannot read a workbook.
    copies: Vec<(String, String)>,
}

impl LargeTable {
    /// `None` unless `document` is a large table.
    pub fn of(document: &mut Document, label: &str, path: Option<PathBuf>) -> Option<Self> {
        if document.text.len() <= sample::LARGE_BYTES {
            return None;
        }
        let mut sheets = std::mem::take(&mut document.sheets);
        let long_sheets = sheets.iter().filter(|sheet| sample::is_long(sheet));
        let copies = long_sheets.map(named_csv).collect();
        let name = label.to_lowercase();
        if sheets.is_empty() && (name.ends_with(".csv") || name.ends_with(".tsv")) {
            sheets.push(sample::sheet_of_csv(&document.text, label)?);
        }
        if !sheets.iter().any(sample::is_long) {
            return None;
        }
        let descriptions: Vec<String> = sheets.iter().map(sample::describe).collect();
        Some(Self {
            description: descriptions.join("\n"),
            path,
            copies,
        })
    }

    /// What to send in the place of the `whole` text. `None` if the model would have no way to the rest.
    pub fn sample(
        &self,
        label: &str,
        whole: &str,
        agent: &Agent,
        session: &mut Session,
        cx: &Context,
    ) -> Option<String> {
        let scope = agent.scope(session);
        if !has_tool_that_reads(agent, &agent.call_context(&scope, cx)) {
            return None;
        }
        let mut places = String::new();
        match &self.path {
            Some(path) if path.is_file() && scope.workspace.contains(path) => {
                let path = scope.workspace.relative(path).display();
                let _ = write!(places, " All of it is in {path}.");
            }
            _ if self.copies.is_empty() => {
                let copy = scope.sandbox.set_aside(whole).ok()?;
                let _ = write!(places, " All of it is in {}.", copy.display());
            }
            _ => {}
        }
        for (name, csv) in &self.copies {
            let copy = scope.sandbox.set_aside(csv).ok()?;
            let _ = write!(
                places,
                " The sheet {name:?} is in {} as CSV.",
                copy.display()
            );
        }
        cx.warn(&format!(
            "{label} is a large table, so the model gets a description and a sample, and can search, page through or compute on the rest"
        ));
        Some(format!(
            "[This is only a description and a sample of a large table.{places} \
            Before you answer about rows that are not shown, search it, read it in parts or compute on it.]\n{}",
            self.description
        ))
    }
}

fn named_csv(sheet: &Sheet) -> (String, String) {
    let mut csv = String::new();
    for row in &sheet.rows {
        row.write(&mut csv);
    }
    (sheet.name.clone(), csv)
}

fn has_tool_that_reads(agent: &Agent, cx: &CallContext) -> bool {
    let arguments = serde_json::json!({"path": "."});
    let tools = agent.tools().all();
    let mut effects = tools.iter().map(|entry| entry.tool.effect(&arguments, cx));
    effects.any(|effect| matches!(effect, Ok(Effect::Read(_))))
}
