//! The front end of one prompt: events become `session/update`s, and approvals `session/request_permission`.

use std::path::PathBuf;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use serde_json::{Value, json};

use super::calls;
use super::rpc::Peer;
use crate::types::effect::Action;
use crate::types::event::{Approval, Decision, Event, Frontend, Reason};
use crate::types::message::{CallStatus, ToolResult};
use crate::types::outcome::Outcome;
use crate::types::reply::ToolCall;
use crate::ui;
use crate::util::sync::Locked;
use crate::util::text;

/// An update replaces all of a call's content, so live output is sent as its end, and not too often.
const LIVE_OUTPUT_BYTES: usize = 4_000;
const LIVE_OUTPUT_INTERVAL: Duration = Duration::from_millis(200);

pub struct Editor {
    peer: Peer,
    session_id: String,
    folder: PathBuf,
    /// The text of the latest reply that had any, as it was shown.
    reply: Mutex<ShownReply>,
    open_calls: Mutex<Vec<OpenCall>>,
}

#[derive(Default)]
struct ShownReply {
    text: String,
    /// Further text belongs to another reply.
    has_ended: bool,
}

struct OpenCall {
    /// The id that the editor knows it by.
    id: String,
    call: ToolCall,
    output: String,
    output_sent: Option<Instant>,
}

impl Editor {
    pub fn new(peer: Peer, session_id: String, folder: PathBuf) -> Self {
        Self {
            peer,
            session_id,
            folder,
            reply: Mutex::default(),
            open_calls: Mutex::default(),
        }
    }

    pub fn update(&self, kind: &str, mut fields: Value) {
        fields["sessionUpdate"] = kind.into();
        let params = json!({"sessionId": self.session_id, "update": fields});
        self.peer.notify("session/update", params);
    }

    pub fn chunk(&self, kind: &str, text: &str) {
        self.update(kind, json!({"content": {"type": "text", "text": text}}));
    }

    /// Shows a piece of a reply. Each reply gets a paragraph of its own.
    fn say(&self, text: &str) {
        let mut reply = self.reply.locked();
        if reply.has_ended && !reply.text.is_empty() {
            self.chunk("agent_message_chunk", "\n\n");
            reply.text.clear();
        }
        reply.has_ended = false;
        reply.text.push_str(text);
        self.chunk("agent_message_chunk", text);
    }

    pub fn say_apart(&self, text: &str) {
        self.reply.locked().has_ended = true;
        self.say(text);
        self.reply.locked().has_ended = true;
    }

    /// The protocol has no place for these, and in the message they would pass for a part of the answer.
    fn tell(&self, text: &str) {
        ui::tell(text);
        self.chunk("agent_thought_chunk", &format!("\n{text}\n"));
    }

    fn retry(&self, reason: &str, wait_s: f64) {
        self.tell(&ui::retry(reason, wait_s));
        let reply = self.reply.locked();
        let is_half_shown = !reply.has_ended && !reply.text.is_empty();
        drop(reply);
        if is_half_shown {
            self.say_apart("*(That reply is void, and the model is asked again.)*");
        }
    }

    pub fn start_call(&self, call: &ToolCall, action: &Action) {
        let id = calls::new_id();
        let mut fields = calls::describe(&id, call, action, &self.folder);
        fields["status"] = "in_progress".into();
        self.update("tool_call", fields);
        self.open_calls.locked().push(OpenCall {
            id,
            call: call.clone(),
            output: String::new(),
            output_sent: None,
        });
    }

    fn show_output(&self, call_id: &str, text: &str) {
        let mut open_calls = self.open_calls.locked();
        let Some(open) = open_calls.iter_mut().rfind(|open| open.call.id == call_id) else {
            return;
        };
        open.output.push_str(text);
        open.output = text::tail(&open.output, LIVE_OUTPUT_BYTES).to_owned();
        if open
            .output_sent
            .is_none_or(|sent| sent.elapsed() >= LIVE_OUTPUT_INTERVAL)
        {
            open.output_sent = Some(Instant::now());
            let content = [calls::output_content(&open.output)];
            self.update(
                "tool_call_update",
                json!({"toolCallId": open.id, "content": content}),
            );
        }
    }

    pub fn end_call(&self, call: &ToolCall, action: &Action, result: &ToolResult) {
        let mut open_calls = self.open_calls.locked();
        let Some(position) = position_of(call, &open_calls) else {
            return;
        };
        let id = open_calls.remove(position).id;
        let mut content = calls::diffs(action);
        if result.status != CallStatus::Ok {
            content.clear();
        }
        content.push(calls::output_content(&result.text));
        let status = calls::status(result.status);
        self.update(
            "tool_call_update",
            json!({"toolCallId": id, "status": status, "content": content}),
        );
    }

    /// Marks the calls that were cut off as failed, so that the editor does not show them as running for good.
    fn end_open_calls(&self) {
        for open in self.open_calls.locked().drain(..) {
            self.update(
                "tool_call_update",
                json!({"toolCallId": open.id, "status": "failed"}),
            );
        }
    }

    fn finish(&self, outcome: &Outcome) {
        self.end_open_calls();
        // The answer differs from the streamed text when a secret was put back, or JSON was taken out of it.
        if let Some(answer) = &outcome.answer
            && answer.trim() != self.reply.locked().text.trim()
        {
            self.say_apart(answer);
        }
    }
}

/// Sub-agents side by side may use one id, so the call itself is compared first.
fn position_of(call: &ToolCall, open_calls: &[OpenCall]) -> Option<usize> {
    let same_call = open_calls.iter().rposition(|open| open.call == *call);
    same_call.or_else(|| open_calls.iter().rposition(|open| open.call.id == call.id))
}

#[async_trait]
impl Frontend for Editor {
    fn event(&self, event: &Event) {
        match *event {
            Event::Step { .. } => self.reply.locked().has_ended = true,
            Event::Text { text } => self.say(text),
            Event::Reasoning { text } => self.chunk("agent_thought_chunk", text),
            Event::Retry { reason, wait_s } => self.retry(reason, wait_s),
            Event::ToolCall { call, action, .. } => self.start_call(call, action),
            Event::ToolOutput { id, text } => self.show_output(id, text),
            Event::ToolResult {
                call,
                action,
                result,
                ..
            } => self.end_call(call, action, result),
            Event::Plan { text } => {
                self.update("plan", json!({"entries": calls::plan_entries(text)}))
            }
            Event::Notice { text } => self.tell(text),
            Event::Warning { text } => self.tell(&format!("warning: {text}")),
            Event::Done(outcome) => self.finish(outcome),
            _ => {}
        }
    }

    fn is_attended(&self) -> bool {
        true
    }

    async fn approve(&self, approval: &Approval) -> Decision {
        let id = {
            let open_calls = self.open_calls.locked();
            match position_of(&approval.call, &open_calls) {
                Some(position) => open_calls[position].id.clone(),
                None => calls::new_id(),
            }
        };
        let mut call = calls::describe(&id, &approval.call, &approval.action, &self.folder);
        call["status"] = "pending".into();
        let mut content = calls::diffs(&approval.action);
        content.push(calls::text_content(&why(approval)));
        call["content"] = content.into();

        let option = |kind: &str, name: &str| json!({"optionId": kind, "kind": kind, "name": name});
        let mut options = vec![option("allow_once", "Allow")];
        if approval.can_last() {
            let name = format!("Allow `{}` for this session", approval.rights);
            options.push(option("allow_always", &name));
        }
        options.push(option("reject_once", "Reject"));
        let params = json!({"sessionId": self.session_id, "toolCall": call, "options": options});
        let response = self
            .peer
            .request("session/request_permission", params)
            .await;

        let decision = match response["outcome"]["optionId"].as_str() {
            Some("allow_once") => Decision::Once,
            Some("allow_always") => Decision::Always,
            // A cancellation, an error and an unknown choice are all a no.
            _ => return Decision::No(String::new()),
        };
        self.update(
            "tool_call_update",
            json!({"toolCallId": id, "status": "in_progress"}),
        );
        decision
    }
}

fn why(approval: &Approval) -> String {
    let mut sentences = Vec::new();
    if !approval.rights.is_empty() {
        sentences.push(format!("This needs the right `{}`.", approval.rights));
    }
    if let Some(reason) = &approval.reason {
        sentences.push(match reason {
            Reason::ProtectedFile => "The file steers git, a tool or the agent.".into(),
            Reason::PrivateAddress => "The address is on this machine or its network.".into(),
            Reason::OutsideContent => "The model has read text that you did not write.".into(),
            Reason::WeakSandbox(why) => format!("The sandbox cannot hold it: {why}."),
            Reason::NoUndo(why) => format!("It could not be undone: {why}."),
        });
    }
    sentences.join(" ")
}
