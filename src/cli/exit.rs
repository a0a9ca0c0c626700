//! The one place where endings become exit statuses.

use crate::secrets::Secrets;
use crate::sys::signals;
use crate::types::outcome::{Outcome, Status};
use crate::ui;

pub const SUCCESS: u8 = 0;
pub const FAILURE: u8 = 1;
pub const MISUSE: u8 = 2;
pub const BOUND_HIT: u8 = 3;
pub const DENIED: u8 = 4;
/// What a shell reports for a command that SIGPIPE ended.
pub const READER_LEFT: u8 = 141;

/// Marks an error as wrong usage or settings.
#[derive(Debug)]
struct Misuse(anyhow::Error);

impl std::fmt::Display for Misuse {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{:#}", self.0)
    }
}

impl std::error::Error for Misuse {}

pub fn misuse(error: anyhow::Error) -> anyhow::Error {
    Misuse(error).into()
}

/// A key may have been pasted into a setting that the error names.
pub fn describe(error: &anyhow::Error) -> String {
    Secrets::default().scrub(&format!("{error:#}")).into_owned()
}

/// Shows an error, and returns its exit status.
pub fn report(error: &anyhow::Error) -> u8 {
    ui::error(&describe(error));
    if error.is::<Misuse>() {
        MISUSE
    } else {
        FAILURE
    }
}

pub fn status_of(outcome: &Outcome) -> u8 {
    match outcome.status {
        Status::Ok if outcome.denied => DENIED,
        Status::Ok => SUCCESS,
        Status::Limit => BOUND_HIT,
        Status::Error => FAILURE,
        Status::Interrupted => signals::INTERRUPTED,
    }
}
