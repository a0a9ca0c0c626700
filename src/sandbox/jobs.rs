//! Commands that go on in the background until they end, are stopped, or their session ends.

use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tokio::sync::watch;

use super::confinement::Mode;
use super::log_file::LongOutput;
use super::process::Process;
use super::{Access, Sandbox};
use crate::sys::process::Lifeline;
use crate::util::sync::Locked;

const MOST_RUNNING: usize = 16;
const FOR_EVER: Duration = Duration::from_secs(365 * 86_400);
/// How much of the latest output is kept for the user's list, and to find the cause of a failure in.
const TAIL: usize = 4_000;

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum JobState {
    Running,
    Exited(i32),
    Stopped,
}

impl fmt::Display for JobState {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Running => f.write_str("running"),
            Self::Exited(status) => write!(f, "ended with exit status {status}"),
            Self::Stopped => f.write_str("stopped"),
        }
    }
}

pub struct JobSummary {
    pub id: usize,
    pub command: String,
    pub running_for: Duration,
    pub state: JobState,
    /// As the program printed them, control characters and all.
    pub last_lines: String,
}

#[derive(Default)]
pub struct Jobs(Mutex<Vec<Arc<Job>>>);

struct Job {
    command: String,
    may_write: bool,
    started: Instant,
    state: watch::Sender<JobState>,
    progress: Mutex<Progress>,
}

struct Progress {
    /// `None` once the job was stopped or has ended.
    lifeline: Option<Arc<Lifeline>>,
    output: LongOutput,
    tail: Vec<u8>,
    notes: Vec<String>,
    took: Option<Duration>,
}

impl Sandbox {
    /// Starts `script` and returns the job's number. About `keep` bytes of its unread output are kept.
    pub async fn start_job(&self, script: &str, access: &Access, keep: usize) -> Result<usize> {
        let jobs = self.jobs();
        let running = jobs.iter().filter(|job| job.state == JobState::Running);
        ensure!(
            running.count() < MOST_RUNNING,
            "{MOST_RUNNING} jobs are running; stop one first"
        );
        let mut command = self.shell(script, access);
        // Into a pipe, Python would hold back its "Listening" for good.
        command.env("PYTHONUNBUFFERED", "1");
        let process = self.session.spawn(command, access, Mode::Job).await?;
        let job = Arc::new(Job {
            command: script.to_owned(),
            may_write: access.write,
            started: Instant::now(),
            state: watch::Sender::new(JobState::Running),
            progress: Mutex::new(Progress {
                lifeline: Some(process.lifeline.clone()),
                output: LongOutput::new(Some(self.session.clone()), keep),
                tail: Vec::new(),
                notes: Vec::new(),
                took: None,
            }),
        });
        tokio::spawn(job.clone().run(process));
        let mut jobs = self.jobs.0.locked();
        jobs.push(job);
        Ok(jobs.len())
    }

    pub fn jobs(&self) -> Vec<JobSummary> {
        let mut summaries = Vec::new();
        for (index, job) in self.jobs.0.locked().iter().enumerate() {
            let progress = job.progress.locked();
            let tail = String::from_utf8_lossy(&progress.tail);
            let lines: Vec<&str> = tail.lines().collect();
            summaries.push(JobSummary {
                id: index + 1,
                command: job.command.clone(),
                running_for: progress.took.unwrap_or(job.started.elapsed()),
                state: *job.state.borrow(),
                last_lines: lines[lines.len().saturating_sub(5)..].join("\n"),
            });
        }
        summaries
    }

    /// Whether the workspace can change between one call and the next.
    pub fn has_writing_job(&self) -> bool {
        let jobs = self.jobs.0.locked();
        jobs.iter()
            .any(|job| job.may_write && *job.state.borrow() == JobState::Running)
    }

    pub async fn stop_job(&self, id: usize) -> Result<()> {
        let job = self.job(id)?;
        job.stop();
        job.wait(Duration::from_secs(10)).await;
        Ok(())
    }

    /// Waits up to `patience` for the job to end. Returns its state, and its new output with a line that gives it.
    pub async fn read_job(&self, id: usize, patience: Duration) -> Result<(JobState, String)> {
        let job = self.job(id)?;
        job.wait(patience).await;
        let mut progress = job.progress.locked();
        let state = *job.state.borrow();
        let mut lines = vec![progress.output.take_text().trim_end().to_owned()];
        lines.push(format!("[job {id}: {state}]"));
        lines.extend(progress.notes.drain(..).map(|note| format!("[{note}]")));
        lines.retain(|line| !line.is_empty());
        Ok((state, lines.join("\n")))
    }

    fn job(&self, id: usize) -> Result<Arc<Job>> {
        let job = self.jobs.0.locked().get(id.wrapping_sub(1)).cloned();
        job.with_context(|| format!("there is no job {id}; jobs end when the agent exits"))
    }
}

impl Job {
    async fn run(self: Arc<Self>, mut process: Process) {
        let take = |piece: &[u8]| {
            let mut progress = self.progress.locked();
            progress.output.push(piece);
            progress.tail.extend_from_slice(piece);
            let excess = progress.tail.len().saturating_sub(TAIL);
            progress.tail.drain(..excess);
        };
        let status = process.stream(b"", FOR_EVER, take).await.ok().flatten();
        let mut progress = self.progress.locked();
        let tail = String::from_utf8_lossy(&progress.tail).into_owned();
        progress.notes = process.conclude(status, tail, String::new()).notes;
        progress.took = Some(self.started.elapsed());
        let was_stopped = progress.lifeline.take().is_none();
        self.state.send_replace(match status {
            Some(status) if !was_stopped => JobState::Exited(status),
            _ => JobState::Stopped,
        });
    }

    fn stop(&self) {
        if let Some(lifeline) = self.progress.locked().lifeline.take() {
            lifeline.cut();
        }
    }

    async fn wait(&self, patience: Duration) {
        let mut state = self.state.subscribe();
        let ended = state.wait_for(|state| *state != JobState::Running);
        let _ = tokio::time::timeout(patience, ended).await;
    }
}

impl Drop for Jobs {
    fn drop(&mut self) {
        for job in self.0.locked().iter() {
            job.stop();
        }
    }
}
