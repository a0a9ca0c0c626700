//! `list_files` and `search_files`, on ripgrep's libraries. They skip what git ignores, links and secrets.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::{Context, Result};
use async_trait::async_trait;
use globset::{GlobBuilder, GlobMatcher};
use grep_regex::RegexMatcherBuilder;
use grep_searcher::{BinaryDetection, SearcherBuilder, sinks};
use ignore::{DirEntry, WalkBuilder, WalkState};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::path_of;
use crate::secrets::{self, Secrets};
use crate::tool::{CallContext, Exposure, Output, Tool};
use crate::tools::{self, optional_text, parameters};
use crate::types::effect::Effect;
use crate::types::model::ToolSpec;
use crate::util::sync::Locked;
use crate::util::text;
use crate::workspace::real_path;

const LONGEST_MATCH: usize = 300;
/// A longer line ends the search of its file.
const LINE_MEMORY: usize = 128 << 20;

pub struct ListFiles;

#[async_trait]
impl Tool for ListFiles {
    fn spec(&self) -> ToolSpec {
        let description = "List a folder, or find files under it by a glob.";
        ToolSpec::new(
            "list_files",
            description,
            parameters(json!({"path": "string", "glob": "string"}), &[]),
        )
    }

    fn exposure(&self) -> Exposure {
        Exposure::Basic
    }

    fn effect(&self, arguments: &Value, cx: &CallContext) -> Result<Effect> {
        Ok(Effect::Read(path_of(arguments, cx)))
    }

    async fn call(&self, arguments: &Value, cx: &CallContext) -> Result<Output> {
        let walk = Walk::new(arguments, cx)?;
        let depth = walk.glob.is_none().then_some(1);
        let line = |entry: &DirEntry, shown: &Path, _| {
            let is_dir = entry.file_type().is_some_and(|kind| kind.is_dir());
            (entry.depth() > 0 || !is_dir)
                .then(|| format!("{}{}\n", shown.display(), if is_dir { "/" } else { "" }))
        };
        walk.run(depth, "No files found.", move || line).await
    }
}

pub struct SearchFiles;

#[async_trait]
impl Tool for SearchFiles {
    fn spec(&self) -> ToolSpec {
        let properties = json!({"pattern": "string", "path": "string", "glob": "string"});
        ToolSpec::new(
            "search_files",
            "Search inside files by regex. Use to find text or code.",
            parameters(properties, &["pattern"]),
        )
    }

    fn exposure(&self) -> Exposure {
        Exposure::Basic
    }

    fn effect(&self, arguments: &Value, cx: &CallContext) -> Result<Effect> {
        Ok(Effect::Read(path_of(arguments, cx)))
    }

    async fn call(&self, arguments: &Value, cx: &CallContext) -> Result<Output> {
        let mut builder = RegexMatcherBuilder::new();
        let matcher = builder
            .case_smart(true)
            .multi_line(true)
            .crlf(true)
            .line_terminator(Some(b'\n'))
            .build(tools::text(arguments, "pattern")?);
        let matcher = matcher
            .context("the pattern is not a valid regex; escape characters such as ( [ * with \\")?;
        let secrets = cx.scope.secrets.clone();
        let for_each_thread = move || {
            let (matcher, secrets) = (matcher.clone(), secrets.clone());
            let mut searcher = SearcherBuilder::new()
                .binary_detection(BinaryDetection::quit(0))
                .heap_limit(Some(LINE_MEMORY))
                .build();
            move |entry: &DirEntry, shown: &Path, room: usize| {
                entry.file_type().filter(|kind| kind.is_file())?;
                let mut found = String::new();
                let holds_key = std::cell::LazyCell::new(|| holds_private_key(entry.path()));
                let each_line = sinks::Lossy(|number, line| {
                    // A match comes without the lines around it, by which a private key is known.
                    let is_key = line.trim().len() >= 16
                        && line
                            .trim()
                            .bytes()
                            .all(|b| b.is_ascii_alphanumeric() || b"+/=".contains(&b))
                        && *holds_key;
                    let line = if is_key { secrets::MARK } else { line };
                    found += &format!(
                        "{}:{number}: {}\n",
                        shown.display(),
                        excerpt(line, &matcher, &secrets)
                    );
                    Ok(found.len() <= room)
                });
                if let Err(error) = searcher.search_path(&matcher, entry.path(), each_line) {
                    found += &format!("{}: not searched to its end: {error}\n", shown.display());
                }
                Some(found).filter(|found| !found.is_empty())
            }
        };
        Walk::new(arguments, cx)?
            .run(None, "No matches.", for_each_thread)
            .await
    }
}

fn holds_private_key(path: &Path) -> bool {
    let mut start = Vec::new();
    let _ = std::fs::File::open(path).and_then(|file| file.take(1 << 20).read_to_end(&mut start));
    memchr::memmem::find(&start, b"PRIVATE KEY-----").is_some()
}

/// The part of a long line where the match is.
fn excerpt(line: &str, matcher: &grep_regex::RegexMatcher, secrets: &Secrets) -> String {
    use grep_matcher::Matcher;
    if line.len() <= LONGEST_MATCH {
        return line.trim_end().to_owned();
    }
    // Before the cut: half a key would not be recognised as a secret.
    let line = secrets.scrub(line.trim_end());
    let start = matcher
        .find(line.as_bytes())
        .ok()
        .flatten()
        .map_or(0, |found| found.start());
    format!(
        "…{}…",
        text::head(
            &line[line.floor_char_boundary(start.saturating_sub(LONGEST_MATCH / 3))..],
            LONGEST_MATCH
        )
    )
}

struct Walk {
    root: PathBuf,
    glob: Option<GlobMatcher>,
    cx: CallContext,
}

impl Walk {
    fn new(arguments: &Value, cx: &CallContext) -> Result<Self> {
        let root = real_path(&path_of(arguments, cx));
        root.metadata()
            .with_context(|| format!("cannot open {}", cx.workspace().relative(&root).display()))?;
        let compile = |glob: &str| {
            // As in .gitignore, a bare name matches at any depth.
            let glob = if glob.contains('/') {
                glob.trim_start_matches("./").to_owned()
            } else {
                format!("**/{glob}")
            };
            GlobBuilder::new(&glob)
                .literal_separator(true)
                .build()
                .map(|glob| glob.compile_matcher())
        };
        Ok(Self {
            root,
            glob: optional_text(arguments, "glob").map(compile).transpose()?,
            cx: cx.clone(),
        })
    }

    /// Walks on all cores. `describe` gives the lines for an entry, from its shown path and the room that there is.
    async fn run<D>(
        self,
        depth: Option<usize>,
        if_none: &'static str,
        describe: impl Fn() -> D + Send + 'static,
    ) -> Result<Output>
    where
        D: FnMut(&DirEntry, &Path, usize) -> Option<String> + Send,
    {
        let stop = CancellationToken::new();
        let _stop_when_dropped = stop.clone().drop_guard();
        let (room, skips) = (
            self.cx.result_limit,
            self.root.is_dir() && self.cx.workspace().root.join(".gitignore").exists(),
        );
        let mut found =
            tokio::task::spawn_blocking(move || self.collect(depth, describe, &stop)).await?;
        found.sort_by(|a, b| a.split(':').next().cmp(&b.split(':').next()));
        Ok(match found.concat() {
            all if all.is_empty() && skips => {
                format!(
                    "{if_none} What .gitignore names was skipped; give it as `path` to look there."
                )
            }
            all if all.is_empty() => if_none.to_owned(),
            all if all.len() <= room => all,
            all => {
                let whole_lines = text::head(&all, room)
                    .rsplit_once('\n')
                    .map_or("", |(lines, _)| lines);
                format!("{whole_lines}\n[There are more. Narrow the path, the glob or the pattern]")
            }
        }
        .into())
    }

    fn collect<D>(
        &self,
        depth: Option<usize>,
        describe: impl Fn() -> D,
        stop: &CancellationToken,
    ) -> Vec<String>
    where
        D: FnMut(&DirEntry, &Path, usize) -> Option<String> + Send,
    {
        let (workspace, sees_secrets) = (
            self.cx.scope.workspace.clone(),
            self.cx.scope.has(&crate::types::rights::Right::All),
        );
        let mut builder = WalkBuilder::new(&self.root);
        builder.hidden(false).require_git(false).max_depth(depth);
        builder.filter_entry(move |entry| {
            entry.file_name() != ".git"
                && (sees_secrets || !workspace.is_secret_entry(entry.path()))
        });
        let (found, room) = (Mutex::new((Vec::new(), 0)), self.cx.result_limit);
        builder.build_parallel().run(|| {
            let (mut describe, found) = (describe(), &found);
            Box::new(move |entry| {
                let wanted = |entry: &DirEntry| {
                    let within = |glob: &GlobMatcher| {
                        glob.is_match(
                            entry
                                .path()
                                .strip_prefix(&self.root)
                                .unwrap_or(entry.path()),
                        )
                    };
                    self.glob.as_ref().is_none_or(|glob| {
                        within(glob) || glob.is_match(self.cx.workspace().relative(entry.path()))
                    })
                };
                if let Some(lines) = entry.ok().filter(wanted).and_then(|entry| {
                    describe(&entry, self.cx.workspace().relative(entry.path()), room)
                }) {
                    let (all, size) = &mut *found.locked();
                    *size += lines.len();
                    all.push(lines);
                    if *size > room {
                        return WalkState::Quit;
                    }
                }
                if stop.is_cancelled() {
                    WalkState::Quit
                } else {
                    WalkState::Continue
                }
            })
        });
        std::mem::take(&mut found.locked().0)
    }
}
