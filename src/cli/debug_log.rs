//! With `AGENT_LOG` set, standard error says why each retry, refusal and guess happened.

use std::sync::LazyLock;
use std::time::Instant;

use log::{LevelFilter, Log, Metadata, Record};

use crate::secrets::Secrets;
use crate::ui;
use crate::util::text;

static STARTED: LazyLock<Instant> = LazyLock::new(Instant::now);

/// Our own variables' values, and whatever else the scanner knows for a secret, stay out of the log.
struct DebugLog(Secrets);

pub fn start_if_asked() {
    let Ok(setting) = std::env::var("AGENT_LOG") else {
        return;
    };
    let level = match setting.trim() {
        "" | "0" => return,
        other => other.parse().unwrap_or(LevelFilter::Debug),
    };
    let mut secrets = Secrets::default();
    for (name, value) in std::env::vars_os() {
        secrets.add_variable(&name.to_string_lossy(), &value.to_string_lossy());
    }
    LazyLock::force(&STARTED);
    if log::set_logger(Box::leak(Box::new(DebugLog(secrets)))).is_ok() {
        log::set_max_level(level);
    }
}

impl Log for DebugLog {
    /// Libraries are left out, since they log whole headers and URLs.
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.target().starts_with("agent::")
    }

    fn log(&self, record: &Record) {
        if !self.enabled(record.metadata()) {
            return;
        }
        let message = record.args().to_string();
        let module = record.target().trim_start_matches("agent::");
        let seconds = STARTED.elapsed().as_secs_f64();
        ui::write_err(&format!(
            "[{seconds:.3} {module}] {}\n",
            text::printable(&self.0.scrub(&message))
        ));
    }

    fn flush(&self) {}
}
