//! The APIs that models speak. A wire turns a request into a body, and a stream's events into a reply. It does no
//! input or output, and a body depends on [`Outgoing`] alone, so a trace can build it again.

mod chat;
mod ending;
mod messages;
mod outgoing;
mod responses;
mod schema;

pub use outgoing::Outgoing;

use super::refusal::Refusal;
use crate::config::endpoint::Endpoint;
use crate::types::model::{ModelError, Sink};
use crate::types::reply::{Api, Reply};

/// More calls in one reply mean a model that is stuck in a loop.
const MOST_CALLS: usize = 1_000;
/// The fault of a call that the model did not get to finish.
const CUT_OFF: &str = "the arguments were cut off at the output limit; send less at once";

pub trait Wire: Sync {
    /// Its path under the base URL.
    fn resource(&self) -> &'static str;

    /// The headers that every request to the endpoint needs.
    fn credentials(&self, endpoint: &Endpoint) -> Vec<(&'static str, String)> {
        let Some(key) = &endpoint.key else {
            return Vec::new();
        };
        // Azure's older API has a header of its own.
        if endpoint.base_url.path().contains("/openai/deployments/") {
            return vec![("api-key", key.value.clone())];
        }
        vec![("authorization", format!("Bearer {}", key.value))]
    }

    fn body(&self, outgoing: &Outgoing) -> serde_json::Result<Vec<u8>>;

    fn assembler<'a>(&self, outgoing: &Outgoing<'a>) -> Box<dyn Assembler + 'a>;
}

pub fn wire(api: Api) -> &'static dyn Wire {
    match api {
        Api::Chat => &chat::Chat,
        Api::Responses => &responses::Responses,
        Api::Messages => &messages::Messages,
    }
}

/// Puts one reply together from its pieces.
pub trait Assembler: Send {
    /// Takes one event's data, or a whole JSON reply.
    fn take(&mut self, data: &str, sink: Sink) -> Result<Flow, Refusal>;

    /// The bytes of content so far. Keep-alives add none.
    fn size(&self) -> usize;

    /// Whether the model has said why it stopped.
    fn has_ending(&self) -> bool;

    fn finish(self: Box<Self>, sink: Sink) -> Result<Assembled, Refusal>;
}

/// Whether more events are to come.
#[derive(PartialEq)]
pub enum Flow {
    More,
    Done,
}

/// A reply that came to its end, and so has been paid for.
pub struct Assembled {
    pub reply: Reply,
    /// Why it is of no use, if so.
    pub flaw: Option<ModelError>,
}

fn check_call_count(calls: usize) -> Result<(), Refusal> {
    if calls > MOST_CALLS {
        return Err(Refusal::fatal(format!(
            "the reply has more than {MOST_CALLS} tool calls"
        )));
    }
    Ok(())
}
