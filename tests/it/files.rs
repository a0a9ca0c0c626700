//! The file tools, their limits, and undo.

use std::os::unix::fs::{PermissionsExt, symlink};

use crate::support::*;

const WRITE: &[&str] = &["--allow", "write"];

#[test]
fn following_the_notes_reads_a_whole_file() {
    let home = Home::new();
    let content = (0..6_000)
        .map(|n| format!("line {n}\n"))
        .collect::<String>()
        + &"杭".repeat(40_000)
        + "\nlast";
    home.put("big.txt", &content);
    let (mut arguments, mut whole) = (json!({"path": "big.txt"}), String::new());
    for _ in 0..20 {
        let page = home.tool("read_file", arguments.clone(), &[]);
        let Some((text, note)) = page.split_once("\n[The file has") else {
            whole += &page;
            break;
        };
        let number = |name: &str| {
            note.split_once(name)
                .map(|(_, rest)| rest.split([' ', ']']).next().unwrap().to_owned())
        };
        whole.extend([
            text,
            if note.contains("skip_bytes") {
                ""
            } else {
                "\n"
            },
        ]);
        arguments = json!({"path": "big.txt", "offset": number("offset="), "skip_bytes": number("skip_bytes=").unwrap_or("0".into())});
    }
    assert!(whole == content);
    has!(
        home.tool(
            "read_file",
            json!({"path": "big.txt", "offset": 3, "limit": 2}),
            &[]
        ),
        "line 2\nline 3\n[",
        "offset=5"
    );
}

#[test]
fn awkward_files_get_plain_answers() {
    let home = Home::new();
    home.put("utf16.txt", *b"\xff\xfeh\0i\0");
    home.put("blob", [0, 1, 2]);
    home.put("empty", "");
    home.shell("mkfifo pipe").exits(0);
    for (path, answer) in [
        ("utf16.txt", "hi"),
        ("blob", "binary"),
        ("empty", "empty"),
        ("pipe", "not a regular file"),
        (".", "list_files"),
        ("no", "cannot open no"),
    ] {
        has!(home.tool("read_file", json!({"path": path}), &[]), answer);
    }
}

#[test]
fn listing_and_searching_skip_what_is_ignored_or_secret() {
    let home = Home::new();
    for path in [
        "src/a.rs",
        ".github/b.rs",
        "target/c.rs",
        ".env.local",
        "server.key",
        ".git/d.rs",
        "../home/e.rs",
    ] {
        home.put(path, "one\r\nfn needle()\r\n");
    }
    home.put(".gitignore", "target\n");
    symlink("../home", home.work.join("link")).unwrap();
    assert_eq!(
        home.tool("search_files", json!({"pattern": r"need.e\(\)$"}), &[]),
        ".github/b.rs:2: fn needle()\nsrc/a.rs:2: fn needle()\n"
    );
    assert_eq!(
        home.tool("list_files", json!({"glob": "*.rs"}), &[]),
        ".github/b.rs\nsrc/a.rs\n"
    );
    assert_eq!(
        home.tool("list_files", json!({}), &[]),
        ".github/\n.gitignore\nlink\nsrc/\n"
    );
    has!(
        home.tool(
            "search_files",
            json!({"pattern": "needle", "path": ".."}),
            &["--allow", "read"]
        ),
        "e.rs",
        !".env",
        !"server.key"
    );
    has!(
        home.tool("search_files", json!({"pattern": "("}), &[]),
        "not a valid regex"
    );
}

#[test]
fn each_path_needs_the_right_that_the_manual_gives() {
    let home = Home::new();
    for path in [
        ".env",
        ".env.example",
        "api/.ENV.prod",
        "id_rsa",
        "../home/notes",
        "../home/.ssh/config",
        "../home/.gitconfig",
        "../home/agent/x",
        "../home/.cargo/credentials.toml",
    ] {
        home.put(path, "x");
    }
    home.put("ca.pem", "-----BEGIN CERTIFICATE-----");
    symlink(".env", home.work.join("innocent")).unwrap();
    symlink("../home/new", home.work.join("dangling")).unwrap();
    home.configure("[tools.t]\ndescription = 'x'\ncommand = ['./tool.sh']");
    let least = |tool: &str, path: &str| {
        let arguments = json!({"path": path, "content": "x"}).to_string();
        ["get_time", "read,write", "all"]
            .into_iter()
            .find(|right| {
                home.run(&["tools", "call", tool, &arguments, "--allow", right])
                    .code
                    != 4
            })
            .unwrap()
    };
    let reads = [
        ("get_time", ".env.example ca.pem ~/.gitconfig /etc/passwd"),
        ("read,write", "../home/notes"),
        (
            "all",
            ".env innocent api/.ENV.prod id_rsa ~/.ssh/config ~/agent/x ~/.cargo/credentials.toml",
        ),
    ];
    let writes = [
        ("read,write", "a/b.txt .git/HEAD"),
        (
            "all",
            ".git/hooks/x .git/config .git/modules/m/config .agent/config.toml .mcp.json .env tool.sh dangling no/../../x",
        ),
    ];
    for (tool, table) in [("read_file", &reads[..]), ("write_file", &writes)] {
        for (right, paths) in table {
            paths
                .split(' ')
                .for_each(|path| assert_eq!(least(tool, path), *right, "{tool} {path}"));
        }
    }
    let probe = |old| {
        home.tool(
            "edit_file",
            json!({"path": "id_rsa", "old": old, "new": ""}),
            WRITE,
        )
    };
    assert_eq!(probe("x"), probe("not in it"));
}

#[test]
fn writing_keeps_the_mode_the_bom_and_the_line_endings() {
    let home = Home::new();
    let file = home.put("run.sh", "\u{feff}one\r\ntwo\r\nsame\r\nsame\r\n");
    std::fs::set_permissions(&file, PermissionsExt::from_mode(0o750)).unwrap();
    let edit = |old, new| {
        home.tool(
            "edit_file",
            json!({"path": "run.sh", "old": old, "new": new}),
            WRITE,
        )
    };
    edit("one\ntwo", "1\n2");
    has!(edit("same", ""), "lines 3 and 4");
    has!(edit("  2\nother", ""), "not in the file", "line 2");
    assert_eq!(home.read("run.sh"), "\u{feff}1\r\n2\r\nsame\r\nsame\r\n");
    home.tool(
        "write_file",
        json!({"path": "run.sh", "content": "a\nb\n"}),
        WRITE,
    );
    assert_eq!(
        (
            home.read("run.sh"),
            file.metadata().unwrap().permissions().mode() & 0o777
        ),
        ("\u{feff}a\r\nb\r\n".into(), 0o750)
    );
}

#[test]
fn a_file_that_changed_since_it_was_read_is_not_overwritten() {
    let mut home = Home::new();
    home.put("a", "first");
    home.model_calls("read_file", json!({"path": "a"}), &[]);
    home.put("a", "the user's edit");
    has!(
        home.model_calls(
            "write_file",
            json!({"path": "a", "content": "x"}),
            &["-c", "--allow", "write"]
        )
        .1,
        "changed since"
    );
    assert_eq!(home.read("a"), "the user's edit");
}

#[test]
fn redaction_never_corrupts_a_file_and_undo_copies_no_secret() {
    let mut home = Home::new();
    let original = format!("key = {KEY}\nport = 1\n");
    home.put("app.conf", &original);
    has!(
        home.model_calls(
            "write_file",
            json!({"path": "app.conf", "content": "key = [REDACTED]\nport = 2\n"}),
            WRITE
        )
        .1,
        "would destroy"
    );
    home.model_calls(
        "edit_file",
        json!({"path": "app.conf", "old": "port = 1", "new": "port = 2"}),
        WRITE,
    );
    assert_eq!(home.read("app.conf"), original.replace("= 1", "= 2"));
    has!(home.stored(), !KEY);
    home.run(&["undo"]).exits(0);
    assert_eq!(home.read("app.conf"), original);
}

#[test]
fn undo_goes_back_turn_by_turn_and_spares_the_users_edits() {
    let mut home = Home::new();
    home.put("a", "0");
    let write = |path, content| ("write_file", json!({"path": path, "content": content}));
    for turn in [
        vec![write("a", "1")],
        vec![
            write("a", "2"),
            write("d/e/b", "b"),
            ("edit_file", json!({"path": "a", "old": "2", "new": "3"})),
        ],
    ] {
        home.ask(
            [calls(&turn), say("Done.")],
            &["--session", "s", "--allow", "write", "Go."],
        )
        .0
        .exits(0);
    }
    home.put("d/e/b", "mine");
    has!(home.run(&["undo"]).exits(1).err, "nothing was undone");
    assert_eq!(home.read("a"), "3");
    home.put("d/e/b", "b");
    has!(
        home.run(&["undo"]).exits(0).out,
        "put back a",
        "commands did is not undone"
    );
    assert!(home.read("a") == "1" && !home.work.join("d").exists());
    home.run(&["undo", "s"]).exits(0);
    assert_eq!(home.read("a"), "0");
    has!(home.run(&["undo"]).exits(1).err, "nothing to undo");
}

#[test]
fn what_the_model_could_not_read_is_never_written_in_its_place() {
    let mut home = Home::new();
    home.put("a.py", format!("K = '{KEY}'"));
    home.put("gbk", b"\xc4\xe3\xba\xc3 a");
    let write = |path, content| call("write_file", json!({"path": path, "content": content}));
    let replies = [
        call("read_file", json!({"path": "a.py"})),
        write("b.py", "K = '[REDACTED]'"),
        write("gbk", "\u{fffd} b"),
        write("a.py", "gone"),
        say("Done."),
    ];
    let results = home
        .ask(replies, &["--allow", "write", "--session", "s", "Go."])
        .1
        .last()
        .results();
    assert!(results[1].contains("would destroy") && results[2].contains("not UTF-8"));
    has!(
        home.read("../home/agent/sessions/s.jsonl"),
        r#""removed":"""#
    );
    home.run(&["undo"]).exits(0);
    has!(home.read("a.py"), KEY);
    home.run(&["sessions", "rm", "s"]).exits(0);
    assert!(!home.data.join("sessions/s.undo").exists());
}

#[test]
fn a_private_key_in_an_ordinary_file_is_hidden_from_pages_and_matches() {
    let (home, line) = (Home::new(), "QUJD".repeat(16));
    home.put(
        "deploy.txt",
        format!("-----BEGIN PRIVATE KEY-----\n{line}\n{line}\n-----END PRIVATE KEY-----\n"),
    );
    has!(
        home.tool("read_file", json!({"path": "deploy.txt", "offset": 2}), &[]),
        "[REDACTED]",
        !"QUJD"
    );
    has!(
        home.tool("search_files", json!({"pattern": "Q"}), &[]),
        "[REDACTED]",
        !"QUJD"
    );
}

#[test]
fn a_question_after_an_edit_does_not_stand_in_the_way_of_undo() {
    let mut home = Home::new();
    home.put("a", "0");
    for content in ["1", "2"] {
        home.model_calls(
            "write_file",
            json!({"path": "a", "content": content}),
            &["--session", "s", "--allow", "write"],
        );
        home.ask(
            [say("I changed a.")],
            &["--session", "s", "What did you change?"],
        )
        .0
        .exits(0);
    }
    for content in ["1", "0"] {
        has!(home.run(&["undo"]).exits(1).err, "--earlier");
        home.run(&["undo", "--earlier"]).exits(0);
        assert_eq!(home.read("a"), content);
    }
    has!(home.run(&["undo"]).exits(1).err, "nothing to undo");
}

#[test]
fn the_model_is_told_what_it_could_not_see() {
    let home = Home::new();
    home.put(".gitignore", "*.log");
    home.put("a.log", b"ERR \xba\xbc\xd6\xdd\n");
    has!(
        home.tool("search_files", json!({"pattern": "ERR"}), &[]),
        "No matches",
        ".gitignore"
    );
    has!(
        home.tool(
            "search_files",
            json!({"pattern": "ERR", "path": "a.log"}),
            &[]
        ),
        "a.log:1"
    );
    has!(
        home.tool("read_file", json!({"path": "a.log"}), &[]),
        "not UTF-8"
    );
    has!(
        home.tool(
            "write_file",
            json!({"path": "d/", "content": ""}),
            &["--allow", "write"]
        ),
        "must name a file"
    );
}
