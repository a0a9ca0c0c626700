//! Tells the model when the sandbox was why something failed, and names the smallest right that would help.
//!
//! Words in the output are never enough. Each is checked against what this command really could not do.

mod network;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::Host;
use super::confinement::Confinement;
use super::output::Finished;

use super::session::Session;
use crate::sys::process::may_access;
use crate::workspace::{Workspace, real_path};

const DENIED: &[&str] = &["permission denied", "not permitted", "eacces", "eperm"];
const READ_ONLY: &[&str] = &["read-only file system", "erofs", "resource busy", "ebusy"];
const MISSING: &[&str] = &["no such file", "enoent"];
/// The end of the output is where the cause is, and each line costs a few system calls.
const MOST_LINES: usize = 40;

/// A right that a hint can name.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Need {
    Read,
    Write,
    Net,
    Host(Host),
    Secrets,
    Large,
    All,
}

impl Need {
    /// As `needs` and `--allow` spell it.
    fn word(&self) -> String {
        match self {
            Self::Read => "read".into(),
            Self::Write => "write".into(),
            Self::Net => "net".into(),
            Self::Host(host) => format!("net:{host}"),
            Self::Secrets => "secrets".into(),
            Self::Large => "large-files".into(),
            Self::All => "all".into(),
        }
    }
}

struct Examination<'a> {
    session: &'a Session,
    workspace: &'a Workspace,
    confinement: &'a Confinement,
    needs: BTreeSet<Need>,
    causes: Vec<String>,
    notes: Vec<String>,
}

pub fn explain(session: &Session, confinement: &Confinement, finished: &Finished) -> Vec<String> {
    let mut examination = Examination {
        session,
        workspace: &session.config.workspace,
        confinement,
        needs: BTreeSet::new(),
        causes: Vec::new(),
        notes: Vec::new(),
    };
    let output = format!("{}\n{}", finished.stdout, finished.stderr);
    let mut examined = 0;
    for line in output.lines().rev() {
        if examined < MOST_LINES && examination.look_at_files(line) {
            examined += 1;
        }
    }
    examination.look_at_network(&output, finished.succeeded());
    examination.mention_stand_ins();
    let shows_nobody = output.contains("nobody") || output.contains("65534");
    if shows_nobody && session.jail.hides_owners() {
        examination.note_once("the sandbox shows each owner but the user as nobody".into());
    }
    examination.into_notes()
}

fn mentions(lower_case: &str, phrases: &[&str]) -> bool {
    phrases.iter().any(|phrase| lower_case.contains(phrase))
}

impl Examination<'_> {
    fn blame(&mut self, right: Need, cause: String) {
        if self.needs.insert(right) {
            log::debug!("the sandbox stopped {cause}");
            self.causes.push(cause);
        }
    }

    fn note_once(&mut self, note: String) {
        if self.session.is_news(&note) {
            self.notes.push(note);
        }
    }

    fn into_notes(mut self) -> Vec<String> {
        // Tools probe many places that they do not need, so `all` is named only when nothing smaller is.
        if self.needs.len() > 1 {
            self.needs.remove(&Need::All);
        }
        if !self.needs.is_empty() {
            let needs: Vec<String> = self.needs.iter().map(Need::word).collect();
            let needs = needs.join(",");
            self.notes.push(format!(
                "the sandbox stopped {}. If that is needed, call again with `needs` set to \"{needs}\"",
                self.causes.join("; ")
            ));
        }
        self.notes
    }

    /// Returns whether the line looked like a failure at all.
    fn look_at_files(&mut self, line: &str) -> bool {
        let lower_case = line.to_ascii_lowercase();
        let read_only = mentions(&lower_case, READ_ONLY);
        let denied = mentions(&lower_case, DENIED);
        if !read_only && !denied {
            let missing = mentions(&lower_case, MISSING);
            if missing {
                self.look_at_missing(line);
            }
            return missing;
        }
        let paths = self.paths_in(line);
        let found = paths
            .iter()
            .find_map(|path| Some((path, self.right_for(path, read_only)?)));
        if let Some((path, right)) = found {
            let name = self.workspace.relative(path).display();
            let cause = match right {
                Need::Large => format!("a change to {name}, which is too large for undo to keep"),
                _ if read_only || right == Need::Write => format!("a change to {name}"),
                _ => format!("the use of {name}"),
            };
            self.blame(right, cause);
        } else if paths.is_empty()
            && !self.confinement.access.write
            && lower_case.contains("read-only file system")
        {
            self.blame(Need::Write, "a write".into());
        }
        true
    }

    fn look_at_missing(&mut self, line: &str) {
        for path in self.paths_in(line) {
            if path.starts_with("/tmp") && self.session.jail.covers(&path) && path.exists() {
                let is_in_view =
                    self.workspace.is_in_project(&path) || self.confinement.access.read;
                if !is_in_view && self.confinement.plan.hiding(&path).is_none() {
                    self.blame(Need::Read, format!("the use of {}", path.display()));
                }
            }
        }
    }

    /// The words of an error message that look like paths, resolved. Those in quotes may hold spaces.
    fn paths_in(&self, line: &str) -> Vec<PathBuf> {
        let quotes = ['\'', '"', '`', '‘', '’'];
        let mut words: Vec<&str> = line.split(quotes).skip(1).step_by(2).collect();
        // In `bash: line 1: notes: Permission denied`, the name comes just before the reason.
        let parts: Vec<&str> = line.split(": ").collect();
        if let [_, .., name, _] = parts[..]
            && !name.contains(' ')
        {
            words.push(name);
        }
        // The first part is the program that is speaking.
        let message = line.split_once(": ").map_or(line, |(_, message)| message);
        let loose =
            message.split(|c: char| c.is_whitespace() || quotes.contains(&c) || ":,()".contains(c));
        words.extend(loose.filter(|word| word.starts_with(['/', '~']) || word.starts_with("./")));
        words.retain(|word| !word.is_empty() && word.len() < 1_000);
        let written = words
            .iter()
            .take(8)
            .map(|word| self.workspace.absolute(word));
        written.map(|path| real_path(&path)).collect()
    }

    /// The right that opens `path`, if the sandbox closes it and the user could use it outside.
    fn right_for(&self, path: &Path, was_a_write: bool) -> Option<Need> {
        let Confinement { access, plan, .. } = self.confinement;
        let workspace = self.workspace;
        let scratch = self.session.scratch.get();
        let is_own = scratch.is_some_and(|scratch| path.starts_with(scratch.path()));
        if is_own || path.starts_with("/proc") || path.starts_with("/dev") {
            return None;
        }
        let exists = path.exists();
        // With mounts, a refused write says "read-only". Without them it reads like any other refusal.
        let can_mount = self.session.jail.can_mount(self.session);
        if !exists && !was_a_write && can_mount {
            return None;
        }
        let was_a_write = was_a_write || !exists;
        let nearest = path.ancestors().find(|above| above.exists())?;
        if !may_access(nearest, was_a_write) {
            return None;
        }
        // A socket, such as Docker's. No smaller right opens one.
        if exists && !path.is_file() && !path.is_dir() && !was_a_write {
            return Some(Need::All);
        }
        if plan.hiding(path).is_some() {
            let opens = workspace.is_project_secret(path) && !was_a_write;
            return Some(if opens { Need::Secrets } else { Need::All });
        }
        let is_writable = workspace
            .writable_folders()
            .iter()
            .any(|folder| path.starts_with(folder));
        let could_be_a_write = was_a_write || (!can_mount && may_access(path, true));
        if is_writable && !access.write {
            return could_be_a_write.then_some(Need::Write);
        }
        if is_writable && was_a_write && plan.too_large.contains(path) {
            return Some(Need::Large);
        }
        if is_writable {
            let mut kept = plan.read_only.iter().chain(&plan.hidden);
            let holds_kept = kept.any(|kept| path.starts_with(kept) || kept.starts_with(path));
            let holds_git = plan.guarded.iter().any(|kept| kept.path.starts_with(path));
            return (was_a_write && (holds_kept || holds_git)).then_some(Need::All);
        }
        if self.session.jail.covers(path) && !workspace.is_in_project(path) {
            return None;
        }
        let is_readable = access.read || workspace.is_in_project(path) || workspace.is_public(path);
        if !is_readable && !was_a_write {
            return Some(if workspace.is_secret(path) {
                Need::All
            } else {
                Need::Read
            });
        }
        // A file that cannot be run is refused outside the sandbox too.
        was_a_write.then_some(Need::All)
    }

    /// A command that sees other content than the user does would otherwise mislead the model.
    fn mention_stand_ins(&mut self) {
        let can_mount = self.session.jail.can_mount(self.session);
        let Confinement { plan, access, .. } = self.confinement;
        let has_network = access.net || !access.hosts.is_empty();
        for path in plan.stand_ins.keys() {
            let matters = self.workspace.contains(path) || has_network;
            if !matters || path.ends_with("info/exclude") {
                continue;
            }
            let seen = if can_mount {
                "see it without them"
            } else {
                "cannot read it"
            };
            let name = self.workspace.relative(path).display();
            self.note_once(format!("{name} holds secrets, so commands {seen}"));
        }
    }
}
