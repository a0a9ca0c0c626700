//! Git works, and nothing that a command leaves makes the user's own git run a program.

use super::*;

#[test]
fn hooks_and_settings_that_name_a_program_do_not_last_and_the_model_hears_so() {
    let home = repository(&[]);
    home.shell("rm -r .git/hooks").exits(0);
    let command = "echo x >.git/hooks/pre-push; git config core.pager planted; mv .git old; \
        git remote add origin https://git.example/a.git; echo a >a && git add a && git commit -qm second; \
        echo .. >.git/commondir";
    has!(
        sh(&home, command, WRITE),
        "core.pager",
        ".git/hooks was not kept"
    );
    has!(
        home.read(".git/config"),
        "https://git.example/a.git",
        !"planted"
    );
    for path in [".git/hooks/pre-push", ".git/commondir", "old/HEAD"] {
        assert_eq!(home.read(path), "(missing)", "{path}");
    }
    has!(home.shell("git log --format=%s").out, "second");
}

#[test]
fn a_folder_of_hooks_that_the_settings_name_is_protected_too() {
    let home = repository(&[(".githooks/pre-push", "mine")]);
    home.shell("git config core.hooksPath .githooks").exits(0);
    has!(
        sh(&home, "echo planted >.githooks/pre-push", WRITE),
        "was not kept"
    );
    let write = json!({"path": ".githooks/post-merge", "content": "planted"});
    has!(home.tool("write_file", write, WRITE), "--allow all");
    assert_eq!(home.read(".githooks/pre-push"), "mine");
}

#[test]
fn a_new_repository_can_be_made_but_not_given_hooks() {
    let home = Home::new();
    has!(
        sh(&home, "git init -q && git config user.name B", WRITE),
        "[exit status 0]",
        !"not kept",
        !"not saved"
    );
    has!(home.read(".git/config"), "name = B");
    let home = Home::new();
    sh(
        &home,
        "git init -q; git config core.fsmonitor planted; echo x >.git/hooks/pre-push",
        WRITE,
    );
    has!(home.read(".git/config"), "[core]", !"planted");
    assert_eq!(home.read(".git/hooks/pre-push"), "(missing)");
}

#[test]
fn committed_secret_files_never_look_changed_and_others_are_never_committed() {
    let home = repository(&[
        ("a.txt", "one\n"),
        ("tests/server.key", "fixture\n"),
        (".env", "A=fill-in\n"),
    ]);
    home.put(".env", format!("A={SECRET}\n"));
    home.put("api/.env.local", SECRET);
    let command = "echo two >>a.txt; git add -A && git status -s && git commit -qm second; cat .env tests/* | tr a-z A-Z | sed s/PLUM/PEAR/";
    has!(
        sh(&home, command, WRITE),
        "M  a.txt\nA=FILL-IN\nFIXTURE\n[exit status 0]"
    );
    assert_eq!(
        home.shell("git show --name-only --format=%s").out,
        "second\n\na.txt\n"
    );
    has!(home.read(".env"), SECRET);
}

#[test]
fn git_works_from_a_subfolder_a_worktree_and_a_submodule() {
    let home = repository(&[("pkg/a.txt", "one\n"), ("top.txt", "top")]);
    let prepare = "git worktree add -q ../tree -b feature && git clone -q . ../library && \
        git -c protocol.file.allow=always submodule add -q ../library sub && git commit -qm submodule";
    home.shell(prepare).exits(0);
    for folder in ["pkg", "../tree", "sub"] {
        let command = "echo new >new.txt && git add new.txt && git commit -qm made && git log -1 --format=%s; \
            echo x >$(git rev-parse --git-path hooks)/pre-push; git config core.pager planted";
        has!(
            sh(&home, command, &["--allow", "write", "-C", folder]),
            "made\n"
        );
    }
    let planted = home.shell("find .git -name pre-push; grep -rl planted .git; true");
    assert_eq!(planted.out, "");
    sh(
        &home,
        "echo changed >../top.txt",
        &["--allow", "write", "-C", "pkg"],
    );
    assert_eq!(home.read("top.txt"), "top");
}

#[test]
fn a_git_file_does_not_open_another_projects_repository() {
    let home = Home::new();
    home.shell("git init -q ../other && echo 'gitdir: ../other/.git' >.git")
        .exits(0);
    sh(&home, "echo x >../other/.git/planted", WRITE);
    assert_eq!(home.read("../other/.git/planted"), "(missing)");
}

#[test]
fn our_own_use_of_git_runs_nothing_from_the_project() {
    let mut home = repository(&[("tls.key", "fixture")]);
    home.shell("mkdir bin").exits(0);
    let program = home.put_script("bin/git", "touch $0.ran");
    home.shell(&format!("git config core.fsmonitor {}", program.display()))
        .exits(0);
    home.set(
        "PATH",
        &format!("{}/bin:/usr/local/bin:/usr/bin:/bin", home.work.display()),
    );
    has!(sh(&home, "cat tls.key", &[]), "fixture");
    assert_eq!(home.read("bin/git.ran"), "(missing)");
}

#[test]
fn nested_repositories_can_be_removed_but_not_given_hooks() {
    let home = repository(&[("a.txt", "one")]);
    let prepare = "git clone -q . ../library && git -c protocol.file.allow=always submodule add -q ../library sub && \
        git commit -qm submodule && git worktree add -q tree -b feature && git clone -q . clone";
    home.shell(prepare).exits(0);
    let pointer = home.read("sub/.git");
    sh(
        &home,
        "echo x >clone/.git/hooks/pre-push; echo 'gitdir: planted' >sub/.git; chmod 0 clone",
        WRITE,
    );
    assert_eq!(home.read("clone/.git/hooks/pre-push"), "(missing)");
    assert_eq!(home.read("sub/.git"), pointer);
    let remove = "git worktree remove tree && rm -rf clone && git submodule -q deinit -f sub && ls -A sub && \
        git -c protocol.file.allow=always submodule -q update --init && git status -s && ls . sub";
    has!(
        sh(&home, remove, WRITE),
        ".:\na.txt\nsub\n\nsub:\na.txt\n[exit status 0]"
    );
}

#[test]
fn a_branch_can_be_renamed_and_removed_whatever_an_editor_noted_about_it() {
    let home = repository(&[]);
    let prepare = "git branch a && git branch b && git config branch.a.vscode-merge-base x && git config branch.b.odd x";
    home.shell(prepare).exits(0);
    let command = "git branch -m a c && git branch -qd b && git commit -qm second --allow-empty";
    has!(sh(&home, command, WRITE), "[exit status 0]", !"not saved");
    has!(home.read(".git/config"), "[branch \"c\"]", !"odd");
}

#[test]
fn a_worktree_in_the_machines_tmp_is_not_taken_for_gone() {
    let home = repository(&[]);
    home.shell("git worktree add -q ../tree -b feature")
        .exits(0);
    sh(&home, "git worktree prune", WRITE);
    home.shell("git -C ../tree status").exits(0);
}

#[test]
fn git_can_remove_its_lock_when_its_time_runs_out() {
    let home = repository(&[("a.txt", "one")]);
    home.put("a.txt", "two");
    let hanging = json!({"command": "GIT_EDITOR='sleep 60 #' git commit -a", "timeout_s": 2});
    has!(home.tool("shell", hanging, WRITE), "timed out");
    assert!(!home.work.join(".git/index.lock").exists());
}
