//! A scratch home and workspace in which to run the binary.

mod endpoint;
mod pty;

use std::collections::HashMap;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

pub use endpoint::*;
pub use pty::Pty;
pub use serde_json::{Value, json};

pub const AGENT: &str = env!("CARGO_BIN_EXE_agent");
pub const KEY: &str = "made-up-key-0123456789";

/// Asserts that the text has each needle, or with `!` lacks it.
#[macro_export]
macro_rules! has {
    ($text:expr, ! $needle:expr $(, $($rest:tt)+)?) => {{
        let text = String::from(&*$text);
        assert!(!text.contains(&*$needle), "found {:?} in:\n{:.3000}", $needle, text);
        $($crate::has!(text, $($rest)+);)?
    }};
    ($text:expr, $needle:expr $(, $($rest:tt)+)?) => {{
        let text = String::from(&*$text);
        assert!(text.contains(&*$needle), "no {:?} in:\n{:.3000}", $needle, text);
        $($crate::has!(text, $($rest)+);)?
    }};
}
pub use has;

pub fn soon(mut condition: impl FnMut() -> bool) -> bool {
    let end = Instant::now() + Duration::from_secs(20);
    while Instant::now() < end {
        if condition() {
            return true;
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    false
}

#[derive(Debug)]
pub struct Run {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl Run {
    pub fn of(child: Child) -> Self {
        let output = child.wait_with_output().unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let run = Self {
            code: output.status.code().unwrap_or(-1),
            out: text(&output.stdout),
            err: text(&output.stderr),
        };
        has!(run.err, !"panicked");
        run
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(
            self.code, code,
            "stdout: {:.2000}\nstderr: {:.2000}",
            self.out, self.err
        );
        self
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|_| panic!("not JSON: {self:?}"))
    }
}

pub fn json_lines(text: &str) -> Vec<Value> {
    text.lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

pub fn signal(child: &Child, signal: i32) {
    // SAFETY: the child is ours and has not been waited for.
    unsafe { libc::kill(child.id() as i32, signal) };
}

pub struct Home {
    _root: tempfile::TempDir,
    pub work: PathBuf,
    pub data: PathBuf,
    pub env: HashMap<String, String>,
}

impl Home {
    pub fn new() -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().canonicalize().unwrap();
        let mut home = Self {
            work: root.join("work"),
            data: root.join("home/agent"),
            env: HashMap::new(),
            _root: scratch,
        };
        ["work", "home", "tmp"]
            .iter()
            .for_each(|folder| std::fs::create_dir(root.join(folder)).unwrap());
        for (name, path) in [
            ("HOME", "home"),
            ("AGENT_HOME", "home/agent"),
            ("TMPDIR", "tmp"),
        ] {
            home.set(name, root.join(path).to_str().unwrap());
        }
        home.set(
            "PATH",
            &format!(
                "{}:/usr/local/bin:/usr/bin:/bin",
                Path::new(AGENT).parent().unwrap().display()
            ),
        );
        home.set("TERM", "xterm");
        home.set("LANG", "C.UTF-8");
        home
    }

    /// A home whose model is `endpoint`.
    pub fn with(endpoint: &Endpoint) -> Self {
        let mut home = Self::new();
        home.point_at(endpoint);
        home
    }

    pub fn point_at(&mut self, endpoint: &Endpoint) {
        self.set("OPENAI_BASE_URL", &endpoint.url);
        self.set("OPENAI_API_KEY", KEY);
        self.set("OPENAI_MODEL", "m");
    }

    pub fn set(&mut self, name: &str, value: &str) {
        self.env.insert(name.into(), value.into());
    }

    pub fn put(&self, path: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.work.join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, content).unwrap();
        path
    }

    pub fn put_script(&self, path: &str, body: &str) -> PathBuf {
        // Written by another process: a file that any of our threads has open for writing cannot be run.
        let (draft, path) = (
            self.put("../tmp/draft", format!("#!/bin/sh\n{body}\n")),
            self.work.join(path),
        );
        assert!(
            Command::new("cp")
                .arg(draft)
                .arg(&path)
                .status()
                .unwrap()
                .success()
        );
        std::fs::set_permissions(&path, PermissionsExt::from_mode(0o755)).unwrap();
        path
    }

    pub fn read(&self, path: &str) -> String {
        std::fs::read_to_string(self.work.join(path)).unwrap_or_else(|_| "(missing)".into())
    }

    pub fn configure(&self, toml: &str) {
        self.put("../home/agent/config.toml", toml);
    }

    /// Every file that the agent has saved, its settings aside.
    pub fn stored_files(&self) -> Vec<PathBuf> {
        let entries = ignore::WalkBuilder::new(&self.data)
            .standard_filters(false)
            .build()
            .flatten();
        entries
            .map(|entry| entry.into_path())
            .filter(|path| path.is_file() && !path.ends_with("config.toml"))
            .collect()
    }

    pub fn stored(&self) -> String {
        self.stored_files()
            .iter()
            .map(|path| String::from_utf8_lossy(&std::fs::read(path).unwrap()).into_owned())
            .collect()
    }

    /// A program with no terminal, as cron would start it.
    pub fn program(&self, program: &str, arguments: &[&str]) -> Command {
        let mut command = Command::new(program);
        command
            .args(arguments)
            .current_dir(&self.work)
            .env_clear()
            .envs(&self.env);
        command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        // SAFETY: the calls are async-signal-safe. A background job would pass on that these signals are ignored.
        unsafe {
            command.pre_exec(|| {
                for number in [libc::SIGINT, libc::SIGQUIT, libc::SIGHUP] {
                    libc::signal(number, libc::SIG_DFL);
                }
                Ok(rustix::process::setsid().map(drop)?)
            })
        };
        command
    }

    pub fn start(&self, arguments: &[&str]) -> Child {
        self.program(AGENT, arguments).spawn().unwrap()
    }

    pub fn run(&self, arguments: &[&str]) -> Run {
        Run::of(self.start(arguments))
    }

    pub fn shell(&self, script: &str) -> Run {
        Run::of(self.program("sh", &["-c", script]).spawn().unwrap())
    }

    pub fn pipe(&self, input: impl Into<Vec<u8>>, arguments: &[&str]) -> Run {
        let mut child = self
            .program(AGENT, arguments)
            .stdin(Stdio::piped())
            .spawn()
            .unwrap();
        let (mut stdin, input) = (child.stdin.take().unwrap(), input.into());
        std::thread::spawn(move || stdin.write_all(&input));
        Run::of(child)
    }

    /// `agent ask ARGUMENTS` against these replies.
    pub fn ask(
        &mut self,
        replies: impl IntoIterator<Item = Reply>,
        arguments: &[&str],
    ) -> (Run, Endpoint) {
        let endpoint = Endpoint::script(replies);
        self.point_at(&endpoint);
        (self.run(&[&["ask"], arguments].concat()), endpoint)
    }

    /// The model calls one tool and then answers. Returns the run, and what the model was told.
    pub fn model_calls(&mut self, tool: &str, arguments: Value, flags: &[&str]) -> (Run, String) {
        let (run, endpoint) = self.ask(
            [call(tool, arguments), say("Done.")],
            &[flags, &["Go."]].concat(),
        );
        assert_eq!(run.out, "Done.\n", "{run:?}");
        (run, endpoint.last().results().pop().unwrap())
    }

    /// A tool's result or error, with no model.
    pub fn tool(&self, tool: &str, arguments: Value, flags: &[&str]) -> String {
        self.run(
            &[
                &["tools", "call", tool, &arguments.to_string(), "--json"],
                flags,
            ]
            .concat(),
        )
        .json()["text"]
            .as_str()
            .unwrap()
            .into()
    }
}
