//! A saved session as Markdown.

use crate::session::record::{Line, Record};
use crate::types::reply::{Ending, Reply};

pub fn markdown(id: &str, lines: &[Line]) -> String {
    let mut parts = vec![format!("# Session {id}")];
    for line in lines.iter().filter(|line| line.parent.is_none()) {
        match &line.record {
            Record::User(user) => {
                let speaker = if user.from_agent { "Note" } else { "User" };
                parts.push(format!("## {speaker}\n\n{}", user.text));
            }
            Record::Assistant(reply) => parts.extend(reply_parts(reply)),
            Record::Tool(result) => parts.push(format!(
                "Result of `{}`:\n\n{}",
                result.name,
                fenced(&result.text)
            )),
            Record::Done {
                error: Some(error), ..
            } => parts.push(format!("> Ended with no answer: {error}")),
            _ => {}
        }
    }
    parts.join("\n\n") + "\n"
}

fn reply_parts(reply: &Reply) -> Vec<String> {
    let ending = if reply.ending == Ending::Complete {
        ""
    } else {
        " (unfinished)"
    };
    let mut parts = vec![format!("## Assistant{ending}")];
    if !reply.text.is_empty() {
        parts.push(reply.text.clone());
    }
    for call in &reply.calls {
        let arguments = fenced(&call.arguments.to_string());
        parts.push(format!("Calls `{}`:\n\n{arguments}", call.name));
    }
    parts
}

/// A code block that nothing inside can close.
fn fenced(text: &str) -> String {
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run.max(2) + 1);
    format!("{fence}\n{}\n{fence}", text.trim_end())
}
