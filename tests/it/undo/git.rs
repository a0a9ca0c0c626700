//! Git's branches, index and stash come back too, and what git holds is not stored again.

use super::*;

#[test]
fn what_git_commands_did_is_undone() {
    let mut home = repository(&[("a", "one\n"), (".gitignore", "*.db\n")]);
    user(
        &home,
        "echo two >a; git commit -qam second; git branch old; echo stashed >a; git stash -q",
    );
    user(
        &home,
        "echo three >a; git add a; echo four >a; echo only copy >shop.db; echo mine >notes",
    );
    for command in [
        "git reset -q --hard HEAD~; git clean -fdxq",
        "git add -A; git commit -qm third",
        "git stash clear; git branch -qD old; git checkout -qb new",
        "git stash -qu; git stash clear; git reflog expire --expire=now --all; git gc -q --prune=now",
    ] {
        goes_back_and_forth(&mut home, command);
    }
}

#[test]
fn a_removed_repository_comes_back_from_its_packs() {
    let long: String = (0..2_000).map(|line| format!("line {line}\n")).collect();
    let mut home = repository(&[("a", &long)]);
    // Git stores the smaller versions as deltas, by their base's id here and by its place below.
    user(
        &home,
        "for n in 1 2 3; do sed -i ${n}d a; cp a copy$n; git add -A; git commit -qm $n; done",
    );
    for repack in [
        "git -c repack.useDeltaBaseOffset=false repack -adfq",
        "git update-index --index-version 4; git repack -adfq",
    ] {
        user(&home, repack);
        let before = (files(&home.work), git_state(&home));
        turn(&mut home, "rm -rf .git ./*", &["--allow", "all"]);
        home.run(&["undo"]).exits(0);
        assert_eq!((files(&home.work), git_state(&home)), before);
    }
}

#[test]
fn content_that_git_has_is_not_stored_again() {
    let noise: String = std::iter::repeat_with(fastrand::alphanumeric)
        .take(300_000)
        .collect();
    let mut home = repository(&[("a", &noise)]);
    turn(&mut home, "rm a", &[]);
    let metadata = home
        .stored_files()
        .into_iter()
        .map(|path| path.metadata().unwrap());
    let own_bytes: u64 = metadata
        .filter(|meta| meta.nlink() == 1)
        .map(|meta| meta.len())
        .sum();
    assert!(own_bytes < 100_000, "{own_bytes}");
    home.run(&["undo"]).exits(0);
    assert_eq!(home.read("a"), noise);
}

#[test]
fn a_file_comes_back_as_it_was_on_disk_and_no_setting_of_git_is_run() {
    let mut home = repository(&[
        ("a.txt", "one\r\n"),
        (".gitattributes", "*.txt text filter=spy\n"),
    ]);
    let spy = home.put_script("../tmp/spy", "touch \"$0.ran\"; cat");
    for setting in [
        "filter.spy.smudge",
        "filter.spy.clean",
        "core.fsmonitor",
        "diff.external",
    ] {
        user(&home, &format!("git config {setting} {}", spy.display()));
    }
    turn(&mut home, "rm a.txt", &[]);
    home.run(&["diff"]).exits(0);
    home.run(&["undo"]).exits(0);
    assert_eq!(
        [home.read("a.txt"), home.read("../tmp/spy.ran")],
        ["one\r\n", "(missing)"]
    );
}

#[test]
fn git_status_is_no_change_whoever_runs_it() {
    let mut home = repository(&[("a", "one\n"), ("b", "one\n")]);
    turn(&mut home, "echo two >a; git add a", &["--session", "s"]);
    turn(
        &mut home,
        "touch -d 2001-01-01 b; git status",
        &["--session", "s"],
    );
    has!(home.run(&["undo"]).exits(1).err, "changed no file");
    user(&home, "touch -d 2002-02-02 b; git status");
    home.run(&["undo", "--earlier"]).exits(0);
    assert_eq!(user(&home, "git status -s"), "");
}

#[test]
fn the_users_later_commit_is_never_harmed() {
    let mut home = repository(&[("a", "one\n")]);
    turn(&mut home, "echo two >a; git commit -qam second", &[]);
    user(&home, "git tag mine");
    home.run(&["undo"]).exits(0);
    assert_eq!(user(&home, "git show mine:a"), "two\n");

    home.run(&["redo"]).exits(0);
    user(&home, "git commit -q --allow-empty -m mine");
    has!(home.run(&["undo"]).exits(1).err, ".git/refs/heads/main");
}

#[test]
fn a_branch_that_the_user_has_packed_is_named_and_not_passed_over() {
    let mut home = repository(&[("a", "one\n")]);
    turn(&mut home, "git branch new; echo two >a", &[]);
    user(&home, "git pack-refs --all");
    has!(home.run(&["undo"]).exits(1).err, "refs/heads/new");
    assert_eq!(user(&home, "cat a").trim(), "two");
    home.run(&["undo", "--keep"]).exits(0);
    assert_eq!(user(&home, "cat a").trim(), "one");
}

#[test]
fn a_repository_that_the_turn_made_goes_unless_the_user_has_used_it() {
    let mut home = repository(&[("a", "one\n")]);
    user(&home, "rm -rf .git");
    goes_back_and_forth(&mut home, "git init -q; git add a; git commit -qm first");
    turn(&mut home, "git init -q", &[]);
    user(&home, "git add a; git commit -qm mine");
    has!(home.run(&["undo"]).exits(1).err, "\n  .git\n");
    home.run(&["undo", "--keep"]).exits(0);
    assert_eq!(user(&home, "git log --format=%s"), "mine\n");
}

#[test]
fn a_git_folder_outside_the_workspace_is_covered() {
    let mut home = repository(&[("sub/a", "one\n")]);
    user(&home, "git worktree add -q ../linked");
    for folder in [home.work.join("sub"), home.work.with_file_name("linked")] {
        home.work = folder;
        goes_back_and_forth(
            &mut home,
            "echo new >new; git add new; git commit -qm second",
        );
    }
}

#[test]
fn a_replace_that_ran_through_gits_own_files_is_undone() {
    let mut home = repository(&[("a", "one 1\n")]);
    let before = (files(&home.work), git_state(&home));
    turn(
        &mut home,
        "find . -type f -exec sed -i s/x/y/g {} \\; || true",
        &[],
    );
    assert_ne!(git_state(&home), before.1);
    home.run(&["undo"]).exits(0);
    assert_eq!((files(&home.work), git_state(&home)), before);
}

#[test]
fn a_commit_in_another_worktree_during_a_command_is_not_taken_back_unasked() {
    let mut home = repository(&[("a", "one\n")]);
    user(&home, "git worktree add -q ../linked");
    let endpoint = Endpoint::script([
        shell_call("touch ready; until [ -e go ]; do sleep 0.05; done"),
        say("Done."),
    ]);
    home.point_at(&endpoint);
    home.work = home.work.with_file_name("linked");
    let agent = home.start(&["ask", "--allow", "write", "Go."]);
    assert!(soon(|| home.work.join("ready").exists()));
    user(
        &home,
        "git -C ../work commit -q --allow-empty -m mine; touch go",
    );
    Run::of(agent).exits(0);
    has!(home.run(&["undo"]).exits(1).err, "another worktree");
    home.run(&["undo", "--keep"]).exits(0);
    assert_eq!(user(&home, "git log --format=%s main"), "mine\nfirst\n");
    assert_eq!(home.read("ready"), "(missing)");
}
