//! The file tools: reading, searching, editing, and writers that meet.

use std::os::unix::fs::{PermissionsExt, symlink};

use crate::support::*;

const WRITE: &[&str] = &["--allow", "write"];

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
            for path in paths.split(' ') {
                assert_eq!(least(tool, path), *right, "{tool} {path}");
            }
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
    has!(edit("  2\nother", ""), "not in the file", "line 3");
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

fn bytes_of(home: &Home, path: &str) -> Vec<u8> {
    std::fs::read(home.work.join(path)).unwrap()
}

fn gbk(text: &str) -> Vec<u8> {
    encoding_rs::GBK.encode(text).0.into_owned()
}

fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect()
}

#[test]
fn following_the_notes_reads_a_whole_file() {
    let home = Home::new();
    let content = (0..6_000)
        .map(|n| format!("line {n}\n"))
        .collect::<String>()
        + &"杭".repeat(40_000)
        + "\nlast";
    home.put("big.txt", &content);
    let mut arguments = json!({"path": "big.txt"});
    let mut whole = String::new();
    for _ in 0..20 {
        let page = home.tool("read_file", arguments.clone(), &[]);
        let Some((text, note)) = page.split_once("\n[The file has") else {
            whole += &page;
            break;
        };
        let number = |name: &str| {
            Some(
                note.split_once(name)?
                    .1
                    .split([' ', ']'])
                    .next()?
                    .to_owned(),
            )
        };
        whole += text;
        if !note.contains("skip_bytes") {
            whole.push('\n');
        }
        arguments = json!({"path": "big.txt", "offset": number("offset="), "skip_bytes": number("skip_bytes=").unwrap_or("0".into())});
    }
    assert!(whole == content);
    let read = |offset: usize| {
        home.tool(
            "read_file",
            json!({"path": "big.txt", "offset": offset, "limit": 2}),
            &[],
        )
    };
    has!(read(3), "line 2\nline 3\n[", "offset=5");
    has!(read(9_000), "ends at line 6002");
}

#[test]
fn awkward_files_get_plain_answers() {
    let home = Home::new();
    home.put("utf16.txt", utf16("杭州 is far"));
    home.put("holes.log", b"started\n\0\0\0\0ERROR disk\n");
    home.put("blob", [0, 1, 2]);
    home.put("empty", "");
    home.shell("mkfifo pipe").exits(0);
    let read = |path: &str| home.tool("read_file", json!({"path": path}), &[]);
    assert_eq!(read("utf16.txt"), "杭州 is far");
    assert_eq!(read("holes.log"), "started\n[4 NUL bytes]ERROR disk\n");
    for (path, answer) in [
        ("blob", "a binary file of 3 bytes"),
        ("empty", "the file is empty"),
        ("pipe", "not a regular file"),
        (".", "list_files"),
        ("no", "cannot open no"),
    ] {
        has!(read(path), answer);
    }
}

#[test]
fn a_wrong_path_gets_the_near_name() {
    let home = Home::new();
    for path in [
        "第3季度报告.md",
        "src/parser.rs",
        "deep/er/config.yaml",
        ".env.local",
    ] {
        home.put(path, "x");
    }
    let read = |path: &str| home.tool("read_file", json!({"path": path}), &[]);
    has!(read("第 3 季度报告.md"), "`第3季度报告.md`");
    has!(read("Src/parsre.rs"), "`src/parser.rs`");
    has!(read("config.yaml"), "`deep/er/config.yaml`");
    has!(read("deep/er/config.yml"), "`deep/er/config.yaml`");
    has!(read("env.local"), !"Did you mean");
    has!(read("unrelated.txt"), !"Did you mean");
    has!(
        home.tool("write_file", json!({"path": "d/", "content": ""}), WRITE),
        "must name a file"
    );
}

#[test]
fn a_search_names_what_it_skipped() {
    let home = Home::new();
    let search = |arguments: Value| home.tool("search_files", arguments, &[]);
    home.put("plain.txt", "nothing\n");
    assert_eq!(search(json!({"pattern": "过热"})), "No matches.");

    home.put(".gitignore", "*.out");
    home.put("run.out", "过热\n");
    home.put("motor.c", gbk("// 电机过热保护\n"));
    home.put("blob", "\0\u{1}过热");
    home.put(".env", "A=过热");
    symlink("run.out", home.work.join("link")).unwrap();
    has!(
        search(json!({"pattern": "过热"})),
        "motor.c (not UTF-8",
        "blob (binary)",
        "link (links",
        "1 secret file",
        ".gitignore"
    );
    assert_eq!(
        search(json!({"pattern": "过热", "encoding": "gbk"})),
        "motor.c:1: // 电机过热保护\n"
    );
    assert_eq!(
        search(json!({"pattern": "过热", "path": "run.out"})),
        "run.out:1: 过热\n"
    );

    home.put("app.log", b"started\n\0\0\0restarted\nERROR disk\n");
    home.put("windows.log", utf16("ok\r\nERROR 磁盘\r\n"));
    assert_eq!(
        search(json!({"pattern": "ERROR"})),
        "app.log:3: ERROR disk\nwindows.log:2: ERROR 磁盘\n"
    );
}

#[test]
fn a_gitignore_above_the_project_hides_nothing() {
    let home = Home::new();
    home.put("../.gitignore", "*\n");
    home.put("main.py", "def main(): pass\n");
    has!(home.tool("list_files", json!({}), &[]), "main.py");
    home.put(".git/HEAD", "ref: refs/heads/main\n");
    home.put(".gitignore", "*.log\n");
    home.put("a.log", "def main\n");
    assert_eq!(
        home.tool("search_files", json!({"pattern": "def main"}), &[]),
        "main.py:1: def main(): pass\n"
    );
}

#[test]
fn an_edit_replaces_one_match_or_all() {
    let home = Home::new();
    home.put("a", "x = x + 1\naaa\n");
    let edit = |old: &str, all: bool| {
        home.tool(
            "edit_file",
            json!({"path": "a", "old": old, "new": "$1\\", "all": all}),
            WRITE,
        )
    };
    has!(edit("x", false), "2 times", "`all`");
    has!(edit("aa", false), "2 times");
    has!(edit("x", true), "Changed a");
    assert_eq!(home.read("a"), "$1\\ = $1\\ + 1\naaa\n");
}

#[test]
fn a_file_keeps_its_encoding_unless_the_call_names_another() {
    let home = Home::new();
    home.put("a.c", gbk("// 读取温度\r\nint limit = 10;\r\n"));
    let edit = |old: &str, new: &str, encoding: &str| {
        home.tool(
            "edit_file",
            json!({"path": "a.c", "old": old, "new": new, "encoding": encoding}),
            WRITE,
        )
    };
    let write = |content: &str, encoding: &str| {
        home.tool(
            "write_file",
            json!({"path": "a.c", "content": content, "encoding": encoding}),
            WRITE,
        )
    };
    has!(
        home.tool("read_file", json!({"path": "a.c"}), &[]),
        "not UTF-8",
        "`encoding`"
    );
    has!(
        home.tool("read_file", json!({"path": "a.c", "encoding": "gbk"}), &[]),
        "读取温度",
        !"UTF-8"
    );

    edit("10", "20", "");
    has!(edit("int", "/* 新 */ int", ""), "not UTF-8");
    has!(edit("int", "😀", "gbk"), "lacks a character");
    has!(write("// 新\n", ""), "not UTF-8");
    has!(write("// \u{fffd}\n", "utf-8"), "would destroy");
    edit("温度", "湿度", "gbk");
    assert_eq!(
        bytes_of(&home, "a.c"),
        gbk("// 读取湿度\r\nint limit = 20;\r\n")
    );
    write("// 新\n", "gbk");
    assert_eq!(bytes_of(&home, "a.c"), gbk("// 新\r\n"));
    has!(write("// 新\n", "utf-8"), "UTF-8");
    assert_eq!(home.read("a.c"), "// 新\r\n");

    home.put("a.c", utf16("one\r\n二\r\n"));
    edit("one\n二", "1\n两", "");
    assert_eq!(bytes_of(&home, "a.c"), utf16("1\r\n两\r\n"));
}

#[cfg(target_os = "linux")]
#[test]
fn an_edit_keeps_attributes_and_tells_of_a_hard_link() {
    let home = Home::new();
    let file = home.put("a", "one\n");
    std::fs::hard_link(&file, home.work.join("b")).unwrap();
    let has_attributes =
        rustix::fs::setxattr(&file, "user.tag", b"red", rustix::fs::XattrFlags::empty()).is_ok();
    has!(
        home.tool(
            "edit_file",
            json!({"path": "a", "old": "one", "new": "two"}),
            WRITE
        ),
        "hard link"
    );
    assert_eq!([home.read("a"), home.read("b")], ["two\n", "one\n"]);
    assert_eq!(
        rustix::fs::getxattr(&file, "user.tag", &mut [0_u8; 8][..]).is_ok(),
        has_attributes
    );
    assert_eq!(home.work.read_dir().unwrap().count(), 2);
}

#[test]
fn eight_runs_on_one_file_lose_no_edit() {
    let home = Home::new();
    let list = |mark: char| {
        (0..8)
            .map(|n| format!("[{mark}] task {n}\n"))
            .collect::<String>()
            + &"notes\n".repeat(5_000)
    };
    home.put("todo", list(' '));
    let start = |n: usize| {
        let edit =
            json!({"path": "todo", "old": format!("[ ] task {n}"), "new": format!("[x] task {n}")});
        home.start(&[
            "tools",
            "call",
            "edit_file",
            &edit.to_string(),
            "--allow",
            "write",
        ])
    };
    let runs: Vec<_> = (0..8).map(start).collect();
    for run in runs {
        Run::of(run).exits(0);
    }
    assert!(home.read("todo") == list('x'));
}

#[test]
fn a_rewrite_never_replaces_what_the_model_has_not_seen() {
    let mut home = Home::new();
    let session = ["--session", "s", "--allow", "write"];
    home.put("a", "one\n");
    home.ask([say("Hello.")], &["--session", "s", "Hello."])
        .0
        .exits(0);
    // File times are as coarse as the system's tick.
    std::thread::sleep(std::time::Duration::from_millis(30));
    home.put("a", "one\nthe user's line\n");

    let rewrite = json!({"path": "a", "content": "ONE\n"});
    has!(
        home.model_calls("write_file", rewrite.clone(), &session).1,
        "read it"
    );
    home.model_calls(
        "edit_file",
        json!({"path": "a", "old": "one", "new": "1"}),
        &session,
    );
    has!(
        home.model_calls("write_file", rewrite.clone(), &session).1,
        "read it"
    );
    assert_eq!(home.read("a"), "1\nthe user's line\n");
    home.model_calls("read_file", json!({"path": "a"}), &session);
    has!(
        home.model_calls("write_file", rewrite, &session).1,
        "Changed a"
    );
}

#[cfg(target_os = "linux")]
#[test]
fn a_file_that_the_models_own_command_made_can_be_rewritten_unread() {
    let mut home = Home::new();
    let replies = [
        call("shell", json!({"command": "echo draft >main.rs"})),
        call(
            "write_file",
            json!({"path": "main.rs", "content": "final\n"}),
        ),
        say("Done."),
    ];
    home.ask(replies, &["--allow", "all", "Go."]).0.exits(0);
    assert_eq!(home.read("main.rs"), "final\n");
}
