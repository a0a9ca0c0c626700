//! When `--check` gives up.

use super::*;

#[test]
fn the_same_failure_with_nothing_changed_ends_the_run() {
    let endpoint =
        Endpoint::answering(
            |seen| match seen.messages().last().unwrap()["role"].as_str() {
                Some("tool") => say("I cannot fix this."),
                _ => shell("ls"),
            },
        );
    let check = "echo failed in 0.$RANDOM s; false";
    let run = Home::with(&endpoint)
        .run(&["ask", "Go.", "--allow", "write", "--check", check])
        .exits(3);
    has!(run.err, "keeps failing", "failed in");
    assert_eq!(endpoint.seen().len(), 6);
}

#[test]
fn the_same_failure_goes_on_while_files_change() {
    let endpoint =
        Endpoint::answering(
            |seen| match seen.messages().last().unwrap()["role"].as_str() {
                Some("tool") => say("Done."),
                _ => shell(&format!("echo {} >>tries", seen.results().len())),
            },
        );
    let home = Home::with(&endpoint);
    home.run(&[
        "ask",
        "Go.",
        "--allow",
        "write",
        "--check",
        "grep -q 6 tries",
    ])
    .exits(0);
}
