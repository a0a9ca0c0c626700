//! The store: private, bounded, and needed for every write.

use super::*;

/// Makes the store look as if it had last been pruned, and its logs last written, so many days ago.
fn age(home: &Home, logs: &[PathBuf], days: u64) {
    let then = SystemTime::now() - Duration::from_secs(days * 24 * 60 * 60);
    for path in logs.iter().chain([&home.data.join("checkpoints/pruned")]) {
        fs::File::open(path).unwrap().set_modified(then).unwrap();
    }
}

#[test]
fn the_store_is_private() {
    let mut home = Home::new();
    home.put("a", "0");
    home.put("large", vec![1; 2 << 20]);
    turn(&mut home, "rm a large", &[]);
    for (path, (mode, _)) in files(&home.data.join("checkpoints")) {
        assert_eq!(mode & 0o077, 0, "{path:?}");
    }
}

#[test]
fn with_no_checkpoint_there_is_no_write() {
    let mut home = Home::new();
    home.put("a", "my only copy");
    home.put(
        "../home/agent/checkpoints",
        "a file, where the folder should be",
    );
    let write = json!({"path": "a", "content": "gone"});
    for (tool, arguments) in [
        ("shell", json!({"command": "rm a"})),
        ("write_file", write.clone()),
    ] {
        let (run, told) = home.model_calls(tool, arguments, WRITE);
        has!(run.exits(4).err, "no checkpoint", "--no-session");
        has!(told, "Denied");
        assert_eq!(home.read("a"), "my only copy");
    }
    home.model_calls("write_file", write, &["--allow", "write", "--no-session"])
        .0
        .exits(0);
    assert_eq!(home.read("a"), "gone");
}

#[test]
fn a_turn_that_left_no_record_is_not_passed_over() {
    let mut home = Home::new();
    turn(&mut home, "echo wanted >a", &["--session", "s"]);
    let turns = turn_logs(&home)[0].parent().unwrap().to_owned();
    let aside = turns.with_file_name("aside");
    fs::rename(&turns, &aside).unwrap();
    fs::write(&turns, "a file, where the folder should be").unwrap();
    has!(
        home.run(&[
            "tools",
            "call",
            "shell",
            r#"{"command": "rm a"}"#,
            "--allow",
            "write"
        ])
        .err,
        "no checkpoint"
    );
    fs::remove_file(&turns).unwrap();
    fs::rename(&aside, &turns).unwrap();

    has!(
        home.run(&["undo"]).exits(1).err,
        "had no checkpoint",
        "--earlier"
    );
    assert_eq!(home.read("a"), "wanted\n");
}

#[test]
fn old_turns_are_pruned_and_the_others_stay_whole() {
    let mut home = repository(&[("committed", "only in a pack")]);
    user(&home, "git gc -q");
    home.put("large", vec![1; 2 << 20]);
    turn(&mut home, "rm large", &["--session", "old"]);
    let old_logs = turn_logs(&home);
    turn(&mut home, "rm committed", &["--session", "recent"]);
    user(&home, "rm -rf .git");
    age(&home, &old_logs, 15);
    turn(&mut home, "touch new", &[]);

    let stored = home.stored_files();
    assert!(
        stored
            .iter()
            .all(|path| path.metadata().unwrap().len() < 1 << 20)
    );
    assert!(
        stored
            .iter()
            .all(|path| !path.to_string_lossy().contains("pack-"))
    );
    has!(home.run(&["undo", "old"]).exits(1).err, "no longer kept");
    home.run(&["undo", "recent"]).exits(0);
    assert_eq!(home.read("committed"), "only in a pack");
}

#[test]
fn removing_a_session_removes_its_checkpoints() {
    let mut home = Home::new();
    home.put("a", "0");
    turn(&mut home, "rm a", &["--session", "s"]);
    home.run(&["sessions", "rm", "s"]).exits(0);
    let stores = fs::read_dir(home.data.join("checkpoints")).unwrap();
    assert!(stores.flatten().all(|entry| entry.path().is_file()));
}

#[test]
fn a_file_too_large_to_keep_is_not_lost_unasked() {
    const SIZE: u64 = 300 << 20;
    let mut home = Home::new();
    fs::File::create(home.put("data/huge", ""))
        .unwrap()
        .set_len(SIZE)
        .unwrap();
    let size =
        |home: &Home, path: &str| home.work.join(path).metadata().map(|meta| meta.len()).ok();
    // It is read-only, or the command is refused, or the file system has cloned it.
    home.model_calls(
        "shell",
        json!({"command": ": >data/huge; rm data/huge"}),
        WRITE,
    );
    home.run(&["undo"]);
    assert_eq!(size(&home, "data/huge"), Some(SIZE));

    turn(
        &mut home,
        "mv data/huge moved; truncate -s 301M new",
        &["--allow", "large-files"],
    );
    home.run(&["undo"]).exits(0);
    assert_eq!(
        ["data/huge", "moved", "new"].map(|path| size(&home, path)),
        [Some(SIZE), None, None]
    );
    home.run(&["redo"]).exits(0);
    assert_eq!(
        ["data/huge", "moved", "new"].map(|path| size(&home, path)),
        [None, Some(SIZE), Some(301 << 20)]
    );
}

#[test]
fn an_undo_that_stopped_partway_can_be_finished_and_reversed() {
    let mut home = Home::new();
    home.put("a", "first");
    home.put("b", "second");
    turn(&mut home, "rm a b", &[]);
    let mut contents = home.stored_files();
    contents.retain(|path| path.parent().unwrap().ends_with("small"));
    let whole = fs::read(&contents[0]).unwrap();
    fs::write(&contents[0], fs::read(&contents[1]).unwrap()).unwrap();
    has!(
        home.run(&["undo"]).exits(1).err,
        "stopped partway",
        "damaged"
    );
    assert_eq!(files(&home.work).len(), 1);

    fs::write(&contents[0], whole).unwrap();
    home.run(&["undo"]).exits(0);
    assert_eq!([home.read("a"), home.read("b")], ["first", "second"]);
    home.run(&["redo"]).exits(0);
    assert_eq!(files(&home.work).len(), 0);
}
