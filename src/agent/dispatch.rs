//! When each call of a reply runs. Neighbouring read-only calls run side by side, and may start while the reply
//! still streams. A call that changes things waits for the whole reply and for all calls before it.

use std::collections::VecDeque;

use tokio_util::task::AbortOnDropHandle;

use super::gate::{self, Pace};
use super::turn::Turn;
use crate::session::record::Record;
use crate::tool::CallContext;
use crate::types::message::{CallStatus, Timing, ToolCall, ToolResult};

const SIDE_BY_SIDE: usize = 16;

type Running = AbortOnDropHandle<ToolResult>;

/// Calls that were started early. Dropping this, as a retry does, stops them.
#[derive(Default)]
pub struct Started {
    calls: VecDeque<(ToolCall, Running)>,
    /// A call had to wait, so all after it wait too.
    closed: bool,
}

impl Started {
    pub fn offer(&mut self, call: &ToolCall, cx: CallContext) {
        self.closed =
            self.closed || self.calls.len() >= SIDE_BY_SIDE || gate::pace(call, &cx) != Pace::Early;
        if !self.closed {
            self.calls.push_back((call.clone(), start(call, cx)));
        }
    }

    /// The running task for `call`, if it is the next one and did not change after it was started.
    fn take(&mut self, call: &ToolCall) -> Option<Running> {
        let same = |early: &ToolCall| {
            (&early.id, &early.name, &early.arguments) == (&call.id, &call.name, &call.arguments)
        };
        self.calls
            .pop_front()
            .filter(|(early, _)| same(early) && call.fault.is_none())
            .map(|(_, running)| running)
    }
}

fn start(call: &ToolCall, cx: CallContext) -> Running {
    AbortOnDropHandle::new(tokio::spawn(gate::pass(call.clone(), cx)))
}

impl Turn<'_> {
    /// Records one result for each call, in the model's order.
    pub(super) async fn run_calls(&mut self, calls: &[ToolCall], mut started: Started) {
        let (mut running, mut previous) = (VecDeque::new(), Pace::Early);
        for call in calls {
            let (early, cx) = (started.take(call), self.call_context());
            let pace = if early.is_some() {
                Pace::Early
            } else {
                gate::pace(call, &cx)
            };
            let joins = pace != Pace::Alone && pace == previous;
            self.collect(&mut running, if joins { SIDE_BY_SIDE - 1 } else { 0 })
                .await;
            running.push_back((call, early.unwrap_or_else(|| start(call, cx))));
            // The next call is judged against what this one leaves behind.
            if pace == Pace::Alone {
                self.collect(&mut running, 0).await;
            }
            previous = pace;
        }
        self.collect(&mut running, 0).await;
    }

    async fn collect(&mut self, running: &mut VecDeque<(&ToolCall, Running)>, leave: usize) {
        while running.len() > leave
            && let Some((call, task)) = running.pop_front()
        {
            let crashed = |_| {
                ToolResult::new(
                    call,
                    CallStatus::Error,
                    "Error: the tool crashed".into(),
                    Timing::start(),
                )
            };
            let result = task.await.unwrap_or_else(crashed);
            self.note_call(call, result.status);
            self.session.record(Record::Tool(result));
        }
    }

    /// Runs one call with no model, through the same gate.
    pub(crate) async fn call_directly(&self, call: ToolCall) -> ToolResult {
        gate::pass(call, self.call_context()).await
    }
}
