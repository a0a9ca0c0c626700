//! A saved session as Markdown.

use std::fmt::Write;

use crate::session::record::{Line, Record};
use crate::types::reply::Ending;

pub fn markdown(id: &str, lines: &[Line]) -> String {
    let mut page = format!("# Session {id}\n");
    for line in lines.iter().filter(|line| line.parent.is_none()) {
        let _ = match &line.record {
            Record::User(user) => {
                write!(
                    page,
                    "\n## {}\n\n{}\n",
                    if user.from_agent { "Note" } else { "User" },
                    user.text
                )
            }
            Record::Assistant(reply) => {
                let ending = if reply.ending == Ending::Complete {
                    ""
                } else {
                    " (unfinished)"
                };
                let calls = reply.calls.iter().map(|call| {
                    format!(
                        "Calls `{}`:\n\n{}",
                        call.name,
                        fenced(&call.arguments.to_string())
                    )
                });
                let parts: Vec<_> = [reply.text.clone()]
                    .into_iter()
                    .filter(|text| !text.is_empty())
                    .chain(calls)
                    .collect();
                write!(page, "\n## Assistant{ending}\n\n{}\n", parts.join("\n\n"))
            }
            Record::Tool(result) => write!(
                page,
                "\nResult of `{}`:\n\n{}\n",
                result.name,
                fenced(&result.text)
            ),
            Record::Done {
                error: Some(error), ..
            } => write!(page, "\n> Ended with no answer: {error}\n"),
            _ => Ok(()),
        };
    }
    page
}

/// A code block that nothing inside can close.
fn fenced(text: &str) -> String {
    let fence = "`".repeat(
        text.split(|c| c != '`')
            .map(str::len)
            .max()
            .unwrap_or(0)
            .max(2)
            + 1,
    );
    format!("{fence}\n{}\n{fence}", text.trim_end())
}
