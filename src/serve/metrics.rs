//! Counts of what each user's runs did, and their text in Prometheus's format.

use std::time::Duration;

use crate::types::outcome::{Outcome, Status};

/// Upper bounds of the latency histogram, in seconds.
const BUCKETS: [f64; 12] = [
    0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 120.0, 300.0, 900.0,
];

/// One user's, since the server started.
#[derive(Clone, Default)]
pub struct Counts {
    pub running: u64,
    pub runs: u64,
    pub errors: u64,
    pub timeouts: u64,
    pub bounds_hit: u64,
    pub cancelled: u64,
    pub refused: u64,
    denied: u64,
    input_tokens: u64,
    cached_tokens: u64,
    output_tokens: u64,
    cost_usd: f64,
    unknown_cost: u64,
    seconds: f64,
    /// How many runs took at most each bucket's time.
    within: [u64; BUCKETS.len()],
}

impl Counts {
    pub fn add(&mut self, outcome: &Outcome, took: Duration) {
        self.runs += 1;
        match outcome.status {
            Status::Ok => {}
            Status::Error => self.errors += 1,
            Status::Limit => self.bounds_hit += 1,
            Status::Interrupted => self.cancelled += 1,
        }
        self.timeouts += u64::from(outcome.timed_out);
        self.denied += u64::from(outcome.denied);

        let usage = outcome.usage;
        self.input_tokens = self.input_tokens.saturating_add(usage.input_tokens);
        self.cached_tokens = self.cached_tokens.saturating_add(usage.cached_tokens);
        self.output_tokens = self.output_tokens.saturating_add(usage.output_tokens);
        match usage.cost_usd {
            Some(usd) => self.cost_usd += usd,
            None if outcome.steps > 0 => self.unknown_cost += 1,
            None => {}
        }

        let seconds = took.as_secs_f64();
        self.seconds += seconds;
        for (bound, count) in BUCKETS.iter().zip(&mut self.within) {
            if seconds <= *bound {
                *count += 1;
            }
        }
    }
}

/// The page at `/metrics`. Users' names are letters, digits, `-` and `_`, so they need no escaping.
pub fn page(users: &[(&str, Counts)]) -> String {
    let mut lines = Vec::new();
    let mut metric = |name: &str, help: &str, value: fn(&Counts) -> f64| {
        let kind = if name.ends_with("_total") {
            "counter"
        } else {
            "gauge"
        };
        lines.push(format!("# HELP agent_{name} {help}"));
        lines.push(format!("# TYPE agent_{name} {kind}"));
        for (user, counts) in users {
            lines.push(format!("agent_{name}{{user=\"{user}\"}} {}", value(counts)));
        }
    };
    metric("running", "Runs under way.", |c| c.running as f64);
    metric("runs_total", "Runs that ended.", |c| c.runs as f64);
    metric("errors_total", "Runs that failed.", |c| c.errors as f64);
    metric("timeouts_total", "Runs that ran out of time.", |c| {
        c.timeouts as f64
    });
    metric(
        "unfinished_total",
        "Runs that hit a bound or were cancelled.",
        |c| (c.bounds_hit + c.cancelled) as f64,
    );
    metric("denied_total", "Runs with a denied call.", |c| {
        c.denied as f64
    });
    metric(
        "refused_total",
        "Runs refused for rate, cost or load.",
        |c| c.refused as f64,
    );
    metric("input_tokens_total", "Tokens sent to models.", |c| {
        c.input_tokens as f64
    });
    metric(
        "cached_tokens_total",
        "Input tokens that were cached.",
        |c| c.cached_tokens as f64,
    );
    metric("output_tokens_total", "Tokens that models wrote.", |c| {
        c.output_tokens as f64
    });
    metric("cost_usd_total", "What runs cost, where known.", |c| {
        c.cost_usd
    });
    metric("unknown_cost_total", "Runs whose cost is unknown.", |c| {
        c.unknown_cost as f64
    });

    let name = "agent_run_duration_seconds";
    lines.push(format!(
        "# HELP {name} Latency from the start of a run to its end."
    ));
    lines.push(format!("# TYPE {name} histogram"));
    for (user, counts) in users {
        let user = format!("user=\"{user}\"");
        for (bound, count) in BUCKETS.iter().zip(counts.within) {
            lines.push(format!("{name}_bucket{{{user},le=\"{bound}\"}} {count}"));
        }
        lines.push(format!(
            "{name}_bucket{{{user},le=\"+Inf\"}} {}",
            counts.runs
        ));
        lines.push(format!("{name}_sum{{{user}}} {}", counts.seconds));
        lines.push(format!("{name}_count{{{user}}} {}", counts.runs));
    }
    lines.join("\n") + "\n"
}
