//! When each call of a reply runs. Neighbouring read-only calls run side by side, and may start while the reply
//! still streams. A call that changes things waits for the whole reply and for all calls before it.

use std::collections::VecDeque;

use tokio_util::task::AbortOnDropHandle;

use super::gate::{self, Prepared, Schedule};
use super::turn::Turn;
use crate::secrets::Scanned;
use crate::session::record::Record;
use crate::types::message::{CallStatus, ToolResult};
use crate::types::outcome::Stop;
use crate::types::reply::{Timing, ToolCall};

const SIDE_BY_SIDE: usize = 16;

type Task = AbortOnDropHandle<ToolResult>;

/// The first calls of a reply, as far as they got while it streamed. Dropping this, as a retry does, stops them.
#[derive(Default)]
pub struct Started(VecDeque<(ToolCall, Early)>);

enum Early {
    Running(Task),
    /// It has to wait for the whole reply, so the calls after it are left alone.
    Waiting(Box<Prepared>),
}

impl Started {
    /// Takes the next call of the reply, and starts it if that is safe.
    pub fn offer(&mut self, call: &ToolCall, turn: &Turn) {
        let one_waits = matches!(self.0.back(), Some((_, Early::Waiting(_))));
        if one_waits || self.0.len() >= SIDE_BY_SIDE {
            return;
        }
        let prepared = turn.prepare(call);
        let early = match prepared.schedule() {
            Schedule::ReadOnly => Early::Running(start(prepared)),
            Schedule::SubAgent | Schedule::Alone => Early::Waiting(Box::new(prepared)),
        };
        self.0.push_back((call.clone(), early));
    }

    /// What was begun for `call`, unless the finished reply has turned out to differ.
    fn take(&mut self, call: &ToolCall) -> Option<Early> {
        let (offered, early) = self.0.pop_front()?;
        let is_same = offered.id == call.id
            && offered.name == call.name
            && offered.arguments == call.arguments;
        if is_same && call.fault.is_none() {
            return Some(early);
        }
        self.0.clear();
        None
    }
}

fn start(prepared: Prepared) -> Task {
    AbortOnDropHandle::new(tokio::spawn(prepared.run()))
}

/// Calls that are running side by side, in the model's order.
struct Group<'a> {
    schedule: Schedule,
    tasks: VecDeque<(&'a ToolCall, Task)>,
}

impl Turn<'_> {
    fn prepare(&self, call: &ToolCall) -> Prepared {
        gate::prepare(self.agent, call, self.call_context())
    }

    /// Records one result for each call, in the model's order.
    pub(super) async fn run_calls(
        &mut self,
        calls: &[ToolCall],
        mut started: Started,
    ) -> Result<(), Stop> {
        let mut group = Group {
            schedule: Schedule::ReadOnly,
            tasks: VecDeque::new(),
        };
        for call in calls {
            // A call is prepared against what the calls before it leave behind.
            let is_another_sub_agent = group
                .tasks
                .back()
                .is_some_and(|(last, _)| last.name == call.name);
            match group.schedule {
                Schedule::ReadOnly => {}
                Schedule::SubAgent if is_another_sub_agent => {}
                Schedule::SubAgent | Schedule::Alone => self.wait_until(&mut group, 0).await,
            }
            let prepared = match started.take(call) {
                Some(Early::Running(task)) => {
                    group.tasks.push_back((call, task));
                    continue;
                }
                Some(Early::Waiting(prepared)) => *prepared,
                None => self.prepare(call),
            };
            let schedule = prepared.schedule();
            let joins_group = schedule == group.schedule && schedule != Schedule::Alone;
            self.wait_until(&mut group, if joins_group { SIDE_BY_SIDE - 1 } else { 0 })
                .await;
            group.schedule = schedule;
            group.tasks.push_back((call, start(prepared)));
        }
        self.wait_until(&mut group, 1).await;
        if let Some((call, task)) = group.tasks.pop_front() {
            let mut result = self.result_of(call, task).await;
            if let Some(news) = self.news() {
                result.text = Scanned::trusted(format!("{}\n{news}", result.text));
            }
            self.session.record(Record::Tool(result));
        }
        self.repeats.check()
    }

    /// Records the oldest results until only `still_running` calls are left.
    async fn wait_until(&mut self, group: &mut Group<'_>, still_running: usize) {
        while group.tasks.len() > still_running
            && let Some((call, task)) = group.tasks.pop_front()
        {
            let result = self.result_of(call, task).await;
            self.session.record(Record::Tool(result));
        }
    }

    async fn result_of(&mut self, call: &ToolCall, task: Task) -> ToolResult {
        let result = task.await.unwrap_or_else(|_| {
            let text = Scanned::trusted("Error: the call crashed");
            ToolResult::new(call, CallStatus::Error, text, Timing::start())
        });
        self.note_call(call, result.status);
        if result.allowed_by.is_some() {
            self.long_input.note_call(call);
        }
        self.repeats.observe(call, &result);
        result
    }
}
