//! Package caches of a workspace's own. They start from the user's and never change them, so a command cannot
//! plant a package that the user's other projects would then build with.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::Result;

use super::Config;
use super::scratch::{Scratch, remove_tree};
use crate::sys::process::{make_link, space_used};
use crate::util::disk::create_private_dir;
use crate::workspace::real_path;

/// For one workspace. Past it, its caches are emptied.
pub const LARGEST: u64 = 10 << 30;
const LARGEST_OF_ALL: u64 = 20 << 30;
const DAY: Duration = Duration::from_secs(86_400);
const KEPT_UNUSED: Duration = Duration::from_secs(30 * 86_400);
/// Sessions that run at once in one workspace each take a set of caches. Further ones get a temporary set.
const MOST_SETS: usize = 8;

struct Kind {
    /// The variable that moves the folder.
    variable: &'static str,
    /// Its place in the home folder. With none, it is a cache only where the user has set the variable.
    default: Option<&'static str>,
    /// The parts that start from the user's. The rest, where logins are kept, starts empty. `.` is the whole.
    shared: &'static str,
}

const fn kind(variable: &'static str, default: Option<&'static str>, shared: &'static str) -> Kind {
    Kind {
        variable,
        default,
        shared,
    }
}

const KINDS: &[Kind] = &[
    kind(
        "XDG_CACHE_HOME",
        Some(".cache"),
        "pip uv pypoetry pdm pipenv pre-commit yarn pnpm node node-gyp ms-playwright puppeteer Cypress deno \
        go-build composer ccache sccache huggingface/hub torch",
    ),
    kind("XDG_STATE_HOME", Some(".local/state"), ""),
    kind("NPM_CONFIG_CACHE", Some(".npm"), "_cacache _npx"),
    kind("CARGO_HOME", Some(".cargo"), "registry git"),
    kind("GOPATH", Some("go"), "pkg"),
    kind("GRADLE_USER_HOME", Some(".gradle"), "caches wrapper"),
    kind("MAVEN_USER_HOME", Some(".m2"), "repository wrapper"),
    kind("YARN_GLOBAL_FOLDER", Some(".yarn/berry"), "cache"),
    kind("BUN_INSTALL_CACHE_DIR", Some(".bun/install/cache"), "."),
    kind(
        "PNPM_CONFIG_STORE_DIR",
        Some(".local/share/pnpm/store"),
        ".",
    ),
    kind("UV_PYTHON_INSTALL_DIR", Some(".local/share/uv/python"), "."),
    kind("UV_CACHE_DIR", None, "."),
    kind("PIP_CACHE_DIR", None, "."),
    kind("GOCACHE", None, "."),
    kind("GOMODCACHE", None, "."),
    kind("CARGO_TARGET_DIR", None, "."),
];

/// Where nothing can be mounted, these parts start as links to the user's, from this many levels down.
const LINKED: &[(&str, &str, usize)] = &[
    ("CARGO_HOME", "config.toml", 0),
    ("CARGO_HOME", "bin", 0),
    ("CARGO_HOME", "registry/index", 9),
    ("CARGO_HOME", "registry/cache", 2),
    ("CARGO_HOME", "registry/src", 2),
    ("XDG_CACHE_HOME", "ms-playwright", 1),
    ("XDG_CACHE_HOME", "pypoetry/virtualenvs", 1),
    ("XDG_CACHE_HOME", "node/corepack", 3),
    ("UV_PYTHON_INSTALL_DIR", "", 1),
];

pub struct Cache {
    pub variable: &'static str,
    /// The user's folder, which need not exist.
    pub real: PathBuf,
    /// The folder that commands write in.
    pub own: PathBuf,
    /// The parts of `real` that exist and that `own` starts from, as relative paths.
    pub shared: Vec<PathBuf>,
    /// Whether commands find `own` at the path of `real`. If not, `variable` leads them to it.
    pub in_place: bool,
}

pub struct Caches {
    pub folder: PathBuf,
    pub list: Vec<Cache>,
    _lock: File,
}

impl Caches {
    pub fn open(
        config: &Config,
        user: Option<&str>,
        scratch: &Scratch,
        can_mount: bool,
    ) -> Result<Self> {
        let kept = config.data.as_ref().and_then(|data| {
            let name = set_name(&config.workspace.root, user, can_mount);
            take_free_set(&real_path(data).join("caches"), &name)
        });
        let (folder, lock) = match kept {
            Some(set) => set,
            None => {
                log::debug!("package caches will last for this session only");
                let folder = scratch.folder("caches")?;
                let lock = File::open(&folder)?;
                (folder, lock)
            }
        };
        let files = folder.join("files");
        let is_new = !files.exists();
        let mut list = Vec::new();
        for kind in KINDS {
            let Some(real) = users_folder(config, kind) else {
                continue;
            };
            let own = files.join(kind.variable.to_lowercase());
            create_private_dir(&own)?;
            let in_place = can_mount && real.is_dir();
            let mut shared = Vec::new();
            if in_place {
                shared.extend(kind.shared.split_whitespace().map(PathBuf::from));
                shared.retain(|part| real.join(part).is_dir());
            }
            list.push(Cache {
                variable: kind.variable,
                real,
                own,
                shared,
                in_place,
            });
        }
        let caches = Self {
            folder,
            list,
            _lock: lock,
        };
        // Only while no command has been in the folders, and so no link of its making can steer us.
        if is_new && !can_mount {
            caches.link_to_users();
        }
        Ok(caches)
    }

    fn link_to_users(&self) {
        for cache in &self.list {
            for (variable, part, depth) in LINKED {
                if *variable == cache.variable {
                    link_tree(&cache.real.join(part), &cache.own.join(part), *depth);
                }
            }
        }
    }

    /// What tells a command's tools where their caches are.
    pub fn variables(&self, config: &Config) -> Vec<(String, PathBuf)> {
        let mut variables = Vec::new();
        for cache in &self.list {
            let path = if cache.in_place {
                &cache.real
            } else {
                &cache.own
            };
            let lower_case = cache.variable.to_lowercase();
            if cache.variable == "PNPM_CONFIG_STORE_DIR" {
                // pnpm would put its store in the project, to be on the same mount. Up to version 10 it reads
                // npm's variables, and npm warns about one that it does not know.
                let mut folders = config.workspace.root.ancestors();
                if folders.any(|folder| folder.join("pnpm-lock.yaml").exists()) {
                    variables.push(("npm_config_store_dir".into(), path.clone()));
                }
                variables.push((lower_case, path.clone()));
            } else if !cache.in_place {
                if config.variable(&lower_case).is_some() {
                    variables.push((lower_case, path.clone()));
                }
                variables.push((cache.variable.into(), path.clone()));
            }
        }
        variables
    }
}

/// `None` where no cache of our own is called for.
fn users_folder(config: &Config, kind: &Kind) -> Option<PathBuf> {
    let workspace = &config.workspace;
    let set = config.variable(kind.variable);
    let folder = match set.or(config.variable(&kind.variable.to_lowercase())) {
        Some(set) => workspace.root.join(std::env::split_paths(set).next()?),
        None => workspace.home.as_ref()?.join(kind.default?),
    };
    let folder = real_path(&folder);
    let is_projects = workspace.contains(&folder) && !workspace.holds_home(&workspace.root);
    let is_too_wide =
        workspace.holds_home(&folder) || workspace.scratch_parent().starts_with(&folder);
    (!is_projects && !is_too_wide).then_some(folder)
}

fn set_name(workspace: &Path, user: Option<&str>, can_mount: bool) -> String {
    let key = format!("{workspace:?} {user:?}");
    let digest = ring::digest::digest(&ring::digest::SHA256, key.as_bytes());
    let bytes = digest.as_ref().iter().take(8);
    let hex: String = bytes.map(|byte| format!("{byte:02x}")).collect();
    // The 1 is the version of the layout.
    format!("1-{hex}-{}", if can_mount { "layered" } else { "plain" })
}

/// The first set of this name that no other session holds. Two overlays must not share one upper folder.
fn take_free_set(all_sets: &Path, name: &str) -> Option<(PathBuf, File)> {
    create_private_dir(all_sets).ok()?;
    trim_daily(all_sets);
    for number in 0..MOST_SETS {
        let folder = all_sets.join(format!("{name}-{number}"));
        create_private_dir(&folder).ok()?;
        let lock = File::open(&folder).ok()?;
        if lock.try_lock().is_ok() {
            let _ = lock.set_modified(SystemTime::now());
            return Some((folder, lock));
        }
    }
    None
}

fn age_of(path: &Path) -> Option<Duration> {
    let modified = path.metadata().ok()?.modified().ok()?;
    Some(modified.elapsed().unwrap_or_default())
}

/// Has the next session start this set anew, by making it look long unused and the daily trim due.
pub fn discard_later(set: &Path) {
    let _ = File::open(set).and_then(|folder| folder.set_modified(SystemTime::UNIX_EPOCH));
    let _ = fs::remove_dir(set.with_file_name("trimmed"));
}

/// Removes the sets that are too large or long unused, then the least recently used until all fit.
fn trim_daily(all_sets: &Path) {
    // An empty folder, whose time says when this was last done.
    let mark = all_sets.join("trimmed");
    if age_of(&mark).is_some_and(|age| age < DAY) {
        return;
    }
    let _ = fs::remove_dir(&mark);
    let _ = create_private_dir(&mark);
    let entries = fs::read_dir(all_sets).into_iter().flatten().flatten();
    let mut sets: Vec<PathBuf> = entries.map(|entry| entry.path()).collect();
    sets.retain(|set| set.is_dir() && *set != mark);
    sets.sort_by_cached_key(|set| age_of(set));
    let mut total = 0;
    for set in sets {
        let size = space_used(&set);
        let is_old = age_of(&set).is_some_and(|age| age > KEPT_UNUSED);
        let must_go = is_old || size > LARGEST || total + size > LARGEST_OF_ALL;
        if must_go
            && let Ok(lock) = File::open(&set)
            && lock.try_lock().is_ok()
        {
            log::debug!("removing the package caches in {}", set.display());
            remove_tree(&set);
        } else {
            total += size;
        }
    }
}

/// Makes the folders of `real` at `own`, and from `depth` levels down links to what is in them.
fn link_tree(real: &Path, own: &Path, depth: usize) {
    if depth > 0 && real.is_dir() {
        let _ = fs::create_dir_all(own);
        for entry in fs::read_dir(real).into_iter().flatten().flatten() {
            link_tree(&entry.path(), &own.join(entry.file_name()), depth - 1);
        }
    } else if real.exists() {
        let _ = make_link(real, own);
    }
}
