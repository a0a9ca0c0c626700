//! The walk that listing and searching share. It skips what git ignores, links and secret files, and counts that.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use anyhow::Result;
use globset::{GlobBuilder, GlobMatcher};
use ignore::{DirEntry, WalkBuilder, WalkState};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::encoding;
use super::paths::{self, path_of};
use crate::policy::{self, Verdict};
use crate::tool::CallContext;
use crate::tools::optional_text;
use crate::types::effect::Effect;
use crate::util::sync::Locked;
use crate::util::text;
use crate::workspace::real_path;

/// How many skipped files of each kind are named.
const NAMED: usize = 5;

/// Why a file was not looked through.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Skip {
    Unreadable,
    NotUtf8,
    Binary,
    Link,
}

/// What looking at one entry gave.
#[derive(Default)]
pub struct Visit {
    pub lines: String,
    pub skip: Option<Skip>,
}

#[derive(Default)]
struct Findings {
    /// Each file's lines.
    found: Vec<(PathBuf, String)>,
    bytes: usize,
    /// For each reason: how many, and the first few.
    skipped: BTreeMap<Skip, (usize, Vec<PathBuf>)>,
    entries: usize,
    saw_ignore_file: bool,
}

pub struct Walk {
    root: PathBuf,
    glob: Option<GlobMatcher>,
    cx: CallContext,
    secret_files: Arc<AtomicUsize>,
    stop: CancellationToken,
}

impl Walk {
    pub fn new(arguments: &Value, cx: &CallContext) -> Result<Self> {
        let root = real_path(&path_of(arguments, cx));
        paths::metadata(&root, cx)?;
        Ok(Self {
            root,
            glob: optional_text(arguments, "glob").map(compile).transpose()?,
            cx: cx.clone(),
            secret_files: Arc::default(),
            stop: CancellationToken::new(),
        })
    }

    /// Walks on all cores. `new_visitor` makes, for each thread, what looks at an entry and the path to show for it.
    pub async fn run<V>(
        self,
        depth: Option<usize>,
        if_none: &'static str,
        new_visitor: impl Fn() -> V + Send + 'static,
    ) -> Result<String>
    where
        V: FnMut(&DirEntry, &Path) -> Visit + Send,
    {
        let _stop_when_dropped = self.stop.clone().drop_guard();
        let work = move || {
            let mut findings = self.collect(depth, true, &new_visitor);
            // A folder in which everything is ignored was asked for by name, so its rules were not meant.
            if findings.entries == 0 && self.root.is_dir() {
                log::debug!(
                    "nothing is left of {}; walking it without ignore files",
                    self.root.display()
                );
                self.secret_files.store(0, Ordering::Relaxed);
                findings = self.collect(depth, false, &new_visitor);
            }
            self.report(findings, if_none)
        };
        Ok(tokio::task::spawn_blocking(work).await?)
    }

    fn collect<V>(
        &self,
        depth: Option<usize>,
        obey_ignore_files: bool,
        new_visitor: impl Fn() -> V,
    ) -> Findings
    where
        V: FnMut(&DirEntry, &Path) -> Visit + Send,
    {
        let mut builder = WalkBuilder::new(&self.root);
        builder
            .standard_filters(obey_ignore_files)
            .hidden(false)
            .max_depth(depth);
        // In a repository, as for git, no .gitignore above it counts.
        builder.require_git(self.is_in_a_repository());
        let cx = self.cx.clone();
        let secret_files = self.secret_files.clone();
        builder.filter_entry(move |entry| {
            if entry.file_name() == ".git" {
                return false;
            }
            let is_hidden =
                cx.workspace().is_secret_entry(entry.path()) && !may_read(entry.path(), &cx);
            if is_hidden {
                secret_files.fetch_add(1, Ordering::Relaxed);
            }
            !is_hidden
        });

        let findings = Mutex::new(Findings::default());
        builder.build_parallel().run(|| {
            let mut visitor = new_visitor();
            let findings = &findings;
            Box::new(move |entry| {
                match entry {
                    Ok(entry) => self.visit(&entry, &mut visitor, findings),
                    Err(ignore::Error::WithPath { path, .. }) => {
                        findings.locked().skip(Skip::Unreadable, self.shown(&path))
                    }
                    Err(error) => log::debug!("while walking: {error}"),
                }
                let is_full = findings.locked().bytes > self.cx.result_limit;
                if is_full || self.stop.is_cancelled() {
                    WalkState::Quit
                } else {
                    WalkState::Continue
                }
            })
        });
        std::mem::take(&mut findings.locked())
    }

    fn visit(
        &self,
        entry: &DirEntry,
        visitor: &mut impl FnMut(&DirEntry, &Path) -> Visit,
        findings: &Mutex<Findings>,
    ) {
        let shown = self.shown(entry.path());
        let visit = if self.fits_glob(entry.path()) {
            visitor(entry, shown)
        } else {
            Visit::default()
        };

        let mut findings = findings.locked();
        findings.entries += usize::from(entry.depth() > 0);
        findings.saw_ignore_file |=
            entry.file_name() == ".gitignore" || entry.file_name() == ".ignore";
        if let Some(skip) = visit.skip {
            findings.skip(skip, shown);
        }
        if !visit.lines.is_empty() {
            findings.bytes += visit.lines.len();
            findings.found.push((shown.to_owned(), visit.lines));
        }
    }

    fn shown<'a>(&self, path: &'a Path) -> &'a Path {
        self.cx.workspace().relative(path)
    }

    fn fits_glob(&self, path: &Path) -> bool {
        let Some(glob) = &self.glob else { return true };
        glob.is_match(path.strip_prefix(&self.root).unwrap_or(path))
            || glob.is_match(self.shown(path))
    }

    fn is_in_a_repository(&self) -> bool {
        self.root
            .ancestors()
            .any(|folder| folder.join(".git").exists())
    }

    fn report(&self, mut findings: Findings, if_none: &str) -> String {
        findings.found.sort();
        let mut report: String = findings
            .found
            .iter()
            .map(|(_, lines)| lines.as_str())
            .collect();
        if report.len() > self.cx.result_limit {
            let fitting = text::head(&report, self.cx.result_limit);
            let whole_lines = fitting.rsplit_once('\n').map_or("", |(lines, _)| lines);
            return format!(
                "{whole_lines}\n[There are more. Narrow the path, the glob or the pattern]"
            );
        }
        let is_empty = report.is_empty();
        let skipped = self.describe_skipped(&findings, is_empty);
        if is_empty {
            report = format!(
                "{if_none}{}",
                if skipped.is_empty() {
                    "."
                } else {
                    " in the rest.\n"
                }
            );
        }
        if !skipped.is_empty() {
            report += &format!("[Skipped: {}]", skipped.join("; "));
        }
        report
    }

    /// What every walk skips is worth its words only when nothing was found.
    fn describe_skipped(&self, findings: &Findings, nothing_found: bool) -> Vec<String> {
        let mut notes = Vec::new();
        for (skip, (count, first)) in &findings.skipped {
            let why = match skip {
                Skip::Unreadable => "cannot be read".into(),
                Skip::NotUtf8 => format!("not UTF-8; {}", encoding::NAME_IT),
                Skip::Binary if nothing_found => "binary".into(),
                Skip::Link if nothing_found => "links; give one as `path` to follow it".into(),
                Skip::Binary | Skip::Link => continue,
            };
            let names: Vec<_> = first.iter().map(|path| path.to_string_lossy()).collect();
            let more = if *count > NAMED {
                format!(" and {} more", count - NAMED)
            } else {
                String::new()
            };
            notes.push(format!("{}{more} ({why})", names.join(", ")));
        }
        if !nothing_found {
            return notes;
        }
        let secret_files = self.secret_files.load(Ordering::Relaxed);
        if secret_files > 0 {
            notes.push(text::count(secret_files, "secret file"));
        }
        let has_rules = findings.saw_ignore_file
            || self
                .root
                .ancestors()
                .any(|folder| folder.join(".gitignore").exists());
        if has_rules && self.root.is_dir() {
            notes.push("what .gitignore names (give it as `path` to look there)".into());
        }
        notes
    }
}

impl Findings {
    fn skip(&mut self, skip: Skip, path: &Path) {
        let (count, first) = self.skipped.entry(skip).or_default();
        *count += 1;
        if first.len() < NAMED {
            first.push(path.to_owned());
            first.sort();
        }
    }
}

fn may_read(path: &Path, cx: &CallContext) -> bool {
    let verdict = policy::judge(
        "read_file",
        &Effect::Read(path.to_owned()),
        &cx.scope,
        &cx.run,
    );
    matches!(verdict, Verdict::Allow(_))
}

fn compile(glob: &str) -> Result<GlobMatcher> {
    // As in .gitignore, a bare name matches at any depth.
    let glob = if glob.contains('/') {
        glob.trim_start_matches("./").to_owned()
    } else {
        format!("**/{glob}")
    };
    Ok(GlobBuilder::new(&glob)
        .literal_separator(true)
        .build()?
        .compile_matcher())
}
