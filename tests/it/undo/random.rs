//! Random commands, kills and edits by the user. What should come back is worked out from full copies of the
//! workspace, taken between the calls. `UNDO_SEEDS=500` runs more seeds.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use fastrand::Rng;

use super::*;

const PATHS: &[&str] = &["a", "b", "d", "d/a", "d/e", "d/e/a", "x.db", "笔记 1"];
/// `$p` and `$q` are two of the paths, and `$n` is a number. Many fail, as a model's do.
const COMMANDS: &[&str] = &[
    r#"echo $n >"$p""#,
    r#"echo $n >>"$p""#,
    r#"sed -i "s/^/$n/" "$p""#,
    r#"rm -rf "$p""#,
    r#"rm -rf "$p"; mkdir -p "$p"; echo $n >"$p/a""#,
    r#"rm -rf "$p"; echo $n >"$p""#,
    r#"mv "$p" "$q""#,
    r#"cp -r "$p" "$q""#,
    r#"ln -sfn "$q" "$p""#,
    r#"chmod 7$((n % 8))0 "$p""#,
    "git add -A",
    "git commit -qam $n",
    "git reset -q --hard HEAD~",
    "git checkout -q .",
    "git checkout -qb b$n",
    "git clean -fdxq",
    "git stash -qu",
    "git stash pop",
    "git reflog expire --expire=now --all; git gc -q --prune=now",
    "rm -rf .git",
    "git init -q",
];

/// Who changed what in one turn.
#[derive(Default)]
struct Story {
    now: Files,
    /// What each file that the agent changed held just before it first did.
    agents: BTreeMap<PathBuf, Option<(u32, Vec<u8>)>>,
    users: BTreeSet<PathBuf>,
    /// The files that the user changed after the agent had.
    overwritten: BTreeSet<PathBuf>,
}

impl Story {
    fn changed_paths(&self, new: &Files) -> Vec<PathBuf> {
        let paths = self.now.keys().chain(new.keys());
        paths
            .filter(|path| self.now.get(*path) != new.get(*path))
            .cloned()
            .collect()
    }

    fn agent_has_acted(&mut self, work: &Path) {
        let new = files(work);
        for path in self.changed_paths(&new) {
            let before = self.now.get(&path).cloned();
            self.agents.entry(path).or_insert(before);
        }
        self.now = new;
    }

    fn user_edits(&mut self, work: &Path, random: &mut Rng, may_remove: bool) {
        let path = work.join(random.choice(PATHS).unwrap());
        if may_remove && random.u8(..4) == 0 {
            let _ = fs::remove_file(path);
        } else {
            let _ = fs::write(path, format!("mine {}\n", random.u32(..)));
        }
        let new = files(work);
        for path in self.changed_paths(&new) {
            if self.agents.contains_key(&path) {
                self.overwritten.insert(path.clone());
            }
            self.users.insert(path);
        }
        self.now = new;
    }

    /// Whether both changed this path, or one changed it and the other something above or below it.
    fn is_shared(&self, path: &Path) -> bool {
        let is_near = |other: &PathBuf| other.starts_with(path) || path.starts_with(other);
        self.users.iter().any(is_near) && self.agents.keys().any(is_near)
    }
}

fn random_call(random: &mut Rng, ending: &str) -> Reply {
    if ending.is_empty() && random.u8(..5) == 0 {
        let content = format!("written {}\n", random.u32(..));
        return call(
            "write_file",
            json!({"path": random.choice(PATHS), "content": content}),
        );
    }
    let mut script = String::new();
    for _ in 0..random.u8(1..4) {
        let [p, q] = [(); 2].map(|()| random.choice(PATHS).unwrap());
        script += &format!(
            "p='{p}' q='{q}' n={}; {}\n",
            random.u16(..),
            random.choice(COMMANDS).unwrap()
        );
    }
    shell_call(&(script + ending))
}

fn random_turn(home: &mut Home, random: &mut Rng) -> (Story, bool) {
    let is_killed = random.u8(..4) == 0;
    let mut replies: Vec<Reply> = (0..random.u8(1..4))
        .map(|_| random_call(random, ""))
        .collect();
    replies.push(if is_killed {
        random_call(random, THEN_HANG)
    } else {
        say("Done.")
    });
    let story = Story {
        now: files(&home.work),
        ..Story::default()
    };
    let shared = Arc::new(Mutex::new((story, random.fork())));
    let endpoint = Endpoint::answering({
        let shared = shared.clone();
        let work = home.work.clone();
        move |seen| {
            let (story, random) = &mut *shared.lock().unwrap();
            story.agent_has_acted(&work);
            if random.u8(..3) == 0 {
                story.user_edits(&work, random, true);
            }
            replies[seen.results().len()].clone()
        }
    });
    home.point_at(&endpoint);
    let agent = home.start(&["ask", "--allow", "write", "Go."]);
    if is_killed {
        kill_when_ready(home, agent, libc::SIGKILL);
    } else {
        Run::of(agent);
    }
    let mut story = std::mem::take(&mut shared.lock().unwrap().0);
    story.agent_has_acted(&home.work);
    if random.bool() {
        // After a kill, nothing tells who removed a file.
        story.user_edits(&home.work, random, !is_killed);
        home.shell("git status");
    }
    (story, is_killed)
}

fn check_one_turn(home: &mut Home, random: &mut Rng, context: &str) {
    let state = |home: &Home| (files(&home.work), git_state(home));
    let git_before = git_state(home);
    let (story, is_killed) = random_turn(home, random);
    let after_turn = state(home);

    let mut undo = home.run(&["undo"]);
    let is_forced = undo.err.contains("nothing was undone");
    if undo.code != 0 {
        assert_eq!(
            state(home),
            after_turn,
            "{context}: a refused undo changed something"
        );
    }
    if is_forced {
        assert!(
            story.users.iter().any(|path| story.is_shared(path)),
            "{context}: {}",
            undo.err
        );
        undo = home.run(&["undo", "--force"]).exits(0);
    }
    let undone = state(home);
    assert_eq!(undone.1, git_before, "{context}: {undo:?}");
    for path in story
        .agents
        .keys()
        .chain(undone.0.keys())
        .chain(story.now.keys())
    {
        let is_the_users = story.users.contains(path);
        let expected = match story.agents.get(path) {
            Some(_) if story.overwritten.contains(path) && !is_forced => story.now.get(path),
            Some(before) if !story.is_shared(path) || is_the_users && !is_forced => before.as_ref(),
            None if !is_forced || !(story.is_shared(path) || is_killed && is_the_users) => {
                story.now.get(path)
            }
            // A folder that holds the user's file stays, and --force takes what is in its way.
            _ => continue,
        };
        assert_eq!(
            undone.0.get(path),
            expected,
            "{context}: {path:?} after {undo:?}"
        );
    }
    if undo.code == 0 {
        home.run(&["redo"]).exits(0);
        assert_eq!(state(home), after_turn, "{context}: after the redo");
        if random.bool() {
            home.run(&["undo"]).exits(0);
            assert_eq!(state(home), undone, "{context}: after the second undo");
        }
    }
    let _ = fs::remove_file(home.work.join("ready"));
}

#[test]
fn the_tree_and_git_are_right_after_every_undo_and_redo() {
    let seeds = std::env::var("UNDO_SEEDS").map_or(6, |count| count.parse().unwrap());
    for seed in 0..seeds {
        let mut random = Rng::with_seed(seed);
        let mut home = repository(&[
            ("a", "a\n"),
            ("d/a", "da\n"),
            ("d/e/a", "dea\n"),
            (".gitignore", "*.db\n"),
        ]);
        user(
            &home,
            "echo second >b; git add b; git commit -qm second; echo ignored >x.db",
        );
        for round in 0..4 {
            check_one_turn(
                &mut home,
                &mut random,
                &format!("seed {seed}, turn {round}"),
            );
        }
    }
}
