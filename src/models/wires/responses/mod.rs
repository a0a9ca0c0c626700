//! OpenAI's Responses API, used without state: each request holds the whole conversation, encrypted reasoning too.

mod reply;
mod request;

use super::{Assembler, Outgoing, Wire};

pub struct Responses;

impl Wire for Responses {
    fn resource(&self) -> &'static str {
        "responses"
    }

    fn body(&self, outgoing: &Outgoing) -> serde_json::Result<Vec<u8>> {
        serde_json::to_vec(&request::body(outgoing))
    }

    fn assembler<'a>(&self, outgoing: &Outgoing<'a>) -> Box<dyn Assembler + 'a> {
        Box::new(reply::ResponsesReply::new(outgoing))
    }
}
