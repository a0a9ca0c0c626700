//! Measures the scanner: secrets missed, false masks, and speed.
//!
//!     cargo bench --bench secrets -- [--show] [FOLDER...]
//!
//! The folders hold ordinary source code, in which every mask is counted as false. `--show` prints each mistake.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use agent::{Masks, Secrets};

#[path = "../evals/secrets/labelled.rs"]
mod labelled;

/// How often each shape is filled with new values.
const ROUNDS: u64 = 50;
const SOURCE_EXTENSIONS: &[&str] = &["py", "rs", "js", "ts", "c", "h", "go", "java", "sh"];

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let show = arguments.iter().any(|argument| argument == "--show");
    measure_misses("tuned", labelled::TUNED, show);
    measure_misses(
        "held out",
        include_str!("../evals/secrets/held-out.txt"),
        show,
    );
    for folder in arguments
        .iter()
        .filter(|argument| !argument.starts_with("--"))
    {
        measure_source(Path::new(folder), show);
    }
}

fn new_masks() -> Masks {
    Masks::new(Arc::new(Secrets::default()), 0, false)
}

fn measure_misses(name: &str, set: &str, show: bool) {
    let mut secrets = 0;
    let mut missed = 0;
    for seed in 0..ROUNDS {
        for sample in labelled::samples(set, seed) {
            let found = new_masks().find(&sample.text);
            secrets += sample.secrets.len();
            for secret in sample.secrets {
                // It counts as missed if any of it is left outside the masks.
                if secret
                    .clone()
                    .all(|at| found.iter().any(|mask| mask.contains(&at)))
                {
                    continue;
                }
                missed += 1;
                if show {
                    println!("  missed: {}", line_around(&sample.text, secret));
                }
            }
        }
    }
    let rate = 100.0 * f64::from(missed) / secrets as f64;
    println!(
        "{name}: {missed} of {secrets} secrets missed ({rate:.2}%), in {} places",
        secrets as u64 / ROUNDS
    );
}

#[derive(Default)]
struct Tally {
    lines: usize,
    masks: usize,
}

fn measure_source(folder: &Path, show: bool) {
    let mut code = Tally::default();
    let mut tests = Tally::default();
    let mut bytes = 0;
    let mut seconds = 0.0;
    for entry in ignore::WalkBuilder::new(folder)
        .standard_filters(false)
        .build()
        .flatten()
    {
        let path = entry.path();
        let extension = path.extension().unwrap_or_default();
        if !SOURCE_EXTENSIONS.iter().any(|source| extension == *source) {
            continue;
        }
        let Ok(text) = std::fs::read_to_string(path) else {
            continue;
        };
        // The best of three, since other programs share the machine.
        seconds += (0..3).map(|_| time_of_scan(&text)).fold(f64::MAX, f64::min);
        bytes += text.len();

        // Tests hold made-up passwords and keys, which no scanner can tell from real ones, so they are counted apart.
        let in_tests = path
            .strip_prefix(folder)
            .is_ok_and(|path| path.to_string_lossy().contains("test"));
        let tests_from = if in_tests {
            0
        } else {
            text.find("#[cfg(test)]\nmod ").unwrap_or(text.len())
        };
        code.lines += text[..tests_from].lines().count();
        tests.lines += text[tests_from..].lines().count();
        for mask in new_masks().find(&text) {
            let is_test = mask.start >= tests_from;
            let tally = if is_test { &mut tests } else { &mut code };
            tally.masks += 1;
            if show {
                let kind = if is_test { "test" } else { "code" };
                println!("  {kind} {}: {}", path.display(), line_around(&text, mask));
            }
        }
    }
    println!(
        "{}: {} MB at {:.0} MB/s",
        folder.display(),
        bytes / 1_000_000,
        bytes as f64 / 1e6 / seconds
    );
    for (name, tally) in [("code", code), ("tests", tests)] {
        let rate = 1e5 * tally.masks as f64 / tally.lines.max(1) as f64;
        println!(
            "  {name}: {} masks in {} lines ({rate:.2} in 100,000)",
            tally.masks, tally.lines
        );
    }
}

fn time_of_scan(text: &str) -> f64 {
    let masks = new_masks();
    let copy = text.to_owned();
    let start = Instant::now();
    std::hint::black_box(masks.scan(copy));
    start.elapsed().as_secs_f64()
}

fn line_around(text: &str, range: Range<usize>) -> String {
    let before = &text[text.ceil_char_boundary(range.start.saturating_sub(50))..range.start];
    let after = &text[range.end..text.floor_char_boundary(range.end + 20)];
    let value = &text[range];
    format!(
        "{}«{}»{}",
        before.rsplit('\n').next().unwrap_or_default().trim_start(),
        &value[..value.floor_char_boundary(50)],
        after.split('\n').next().unwrap_or_default()
    )
}
