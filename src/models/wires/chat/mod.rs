//! OpenAI's Chat Completions, which nearly every server speaks, each in its own way.

mod calls;
mod history;
mod reply;
mod request;

use super::{Assembler, Outgoing, Wire};

/// Where a reply's `echo` keeps thinking that came inside the text, to go back there.
const THINKING_IN_TEXT: &str = "think";

pub struct Chat;

impl Wire for Chat {
    fn resource(&self) -> &'static str {
        "chat/completions"
    }

    fn body(&self, outgoing: &Outgoing) -> serde_json::Result<Vec<u8>> {
        request::body(outgoing)
    }

    fn assembler<'a>(&self, outgoing: &Outgoing<'a>) -> Box<dyn Assembler + 'a> {
        Box::new(reply::ChatReply::new(outgoing))
    }
}
