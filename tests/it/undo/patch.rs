//! `agent diff`, and the line that ends a turn.

use super::*;

#[test]
fn git_applies_the_patch_both_ways() {
    let long: String = (0..40).map(|line| format!("line {line}\n")).collect();
    let mut home = repository(&[
        ("long", &long),
        ("with space.txt", "one\n"),
        ("笔记.md", "no newline"),
        ("crlf", "a\r\nb\r\n"),
        ("run.sh", "x\n"),
        ("becomes-link", "x\n"),
        ("emptied", "x\n"),
        ("old/empty", ""),
        ("data.bin", "\0\x01\x02"),
    ]);
    home.put("gbk", b"\xba\xbc\n");
    let before = files(&home.work);
    let command = r#"sed -i '1d; 20s/^/new\n/; $d' long; echo two >>'with space.txt'; printf ' still' >>笔记.md
        sed -i s/b/c/ crlf; chmod +x run.sh; ln -sf run.sh becomes-link; : >emptied; mv old new
        head -c 999 /dev/urandom >>data.bin; printf '\326\335\n' >>gbk; echo x >"$(printf 'odd\t"\377')""#;
    turn(&mut home, command, &[]);
    let after = files(&home.work);
    user(
        &home,
        "agent diff >../turn.patch; git apply -R ../turn.patch",
    );
    let contents = |files: Files| {
        Vec::from_iter(
            files
                .into_iter()
                .map(|(path, (mode, content))| (path, mode & 0o170100, content)),
        )
    };
    assert_eq!(contents(files(&home.work)), contents(before));
    user(&home, "git apply ../turn.patch");
    assert_eq!(contents(files(&home.work)), contents(after));
}

#[test]
fn in_a_subfolder_the_patch_has_paths_that_git_takes_there() {
    let mut home = repository(&[("sub/a", "one\n")]);
    home.work = home.work.join("sub");
    turn(&mut home, "echo two >a", &[]);
    user(&home, "agent diff | git apply -R");
    assert_eq!(home.read("a"), "one\n");
}

#[test]
fn a_turn_ends_with_its_counts_and_the_diff_is_coloured_on_a_terminal() {
    let mut home = repository(&[("a", "one\ntwo\n")]);
    let run = turn(
        &mut home,
        r"printf 'one\n2\n\033[2J\n' >a; echo new >b; git add b",
        &[],
    );
    has!(run.err, "changed 2 files (+3 -1) and git's state");
    let expected = "diff --git a/b b/b\nnew file mode 100644\nindex 0000000000000000000000000000000000000000..3e757656cf36eca53338e520d134963a44f793f8\n--- /dev/null\n+++ b/b\n@@ -0,0 +1,1 @@\n+new\n";
    has!(home.run(&["diff"]).exits(0).out, expected, "+\x1b[2J\n");

    let pty = Pty::start(home.program(AGENT, &["diff"]));
    pty.shows("+new");
    has!(pty.raw(), "\x1b[31m-two", "\x1b[32m+2", !"\x1b[2J");
}
