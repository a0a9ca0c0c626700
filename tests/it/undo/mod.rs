//! Checkpoints: `agent undo`, `redo` and `diff`.

mod conflicts;
mod git;
mod patch;
mod random;
mod store;
mod turns;

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Child;
use std::time::{Duration, SystemTime};

use crate::support::*;

const WRITE: &[&str] = &["--allow", "write"];

/// Each path outside `.git`, with its type and mode, and its content or target.
type Files = BTreeMap<PathBuf, (u32, Vec<u8>)>;

fn files(root: &Path) -> Files {
    let mut found = Files::new();
    let mut folders = vec![root.to_owned()];
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder).unwrap() {
            let path = entry.unwrap().path();
            if path.ends_with(".git") {
                continue;
            }
            let meta = path.symlink_metadata().unwrap();
            let content = if meta.is_symlink() {
                path.read_link()
                    .unwrap()
                    .into_os_string()
                    .into_encoded_bytes()
            } else if meta.is_file() {
                fs::read(&path).unwrap()
            } else {
                folders.push(path.clone());
                Vec::new()
            };
            found.insert(
                path.strip_prefix(root).unwrap().to_owned(),
                (meta.mode(), content),
            );
        }
    }
    found
}

/// Runs a script as the user, outside the agent.
#[track_caller]
fn user(home: &Home, script: &str) -> String {
    home.shell(&format!("set -e\n{script}")).exits(0).out
}

/// A home whose workspace is a repository, in which these files are committed.
fn repository(committed: &[(&str, &str)]) -> Home {
    let home = Home::new();
    home.put(
        "../home/.gitconfig",
        "[user]\nname = a\nemail = a@example.com\n[init]\ndefaultBranch = main\n",
    );
    for (path, content) in committed {
        home.put(path, content);
    }
    user(&home, "git init -q; git add -A; git commit -qm first");
    home
}

/// The branches, the index and the stash, and whether the objects that they need are there.
fn git_state(home: &Home) -> String {
    let script = "test -e .git || [ -e ../.git ] || { echo none; exit; }
        git for-each-ref; git rev-parse --symbolic-full-name HEAD; git ls-files -s; git stash list
        git fsck --no-dangling --no-progress >/dev/null 2>&1; echo fsck $?";
    home.shell(script).out
}

fn shell_call(command: &str) -> Reply {
    call("shell", json!({"command": command}))
}

/// A turn in which the model runs one command, which must succeed.
#[track_caller]
fn turn(home: &mut Home, command: &str, flags: &[&str]) -> Run {
    let command = format!("set -e\n{command}\necho ran-$((6 * 7))");
    let (run, told) = home.model_calls(
        "shell",
        json!({"command": command}),
        &[WRITE, flags].concat(),
    );
    has!(told, "ran-42");
    run.exits(0)
}

/// Checks that a command changes something, and that undo and redo lead exactly back and forth.
#[track_caller]
fn goes_back_and_forth(home: &mut Home, command: &str) {
    let state = |home: &Home| (files(&home.work), git_state(home));
    let before = state(home);
    turn(home, command, &[]);
    let after = state(home);
    assert!(after != before, "{command} changed nothing");
    for (verb, expected) in [("undo", &before), ("redo", &after), ("undo", &before)] {
        home.run(&[verb]).exits(0);
        assert_eq!(&state(home), expected, "after the {verb} of {command}");
    }
}

fn turn_logs(home: &Home) -> Vec<PathBuf> {
    let mut logs = home.stored_files();
    logs.retain(|path| path.parent().unwrap().ends_with("turns"));
    logs.sort_by_key(|log| log.metadata().unwrap().modified().unwrap());
    logs
}

/// The end of a command that is to be killed by `kill_when_ready`.
const THEN_HANG: &str = "touch ready; sleep 60";

fn kill_when_ready(home: &Home, mut agent: Child, signal_number: i32) {
    assert!(soon(|| home.work.join("ready").exists()));
    // Wait for a heartbeat, which a loaded machine may delay.
    let now = SystemTime::now();
    let log = turn_logs(home).pop().unwrap();
    assert!(soon(|| log.metadata().unwrap().modified().unwrap() > now));
    signal(&agent, signal_number);
    agent.wait().unwrap();
    // What follows must be clearly later than the kill.
    std::thread::sleep(Duration::from_millis(250));
}
