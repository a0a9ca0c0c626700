//! The Linux sandbox, in layers:
//!
//! - `rules`: Landlock decides what can be read and written.
//! - `syscalls`: seccomp shuts the side doors.
//! - `world` and `view`: namespaces, where the system gives them, add a private `/tmp` and loopback, and make the
//!   exceptions inside a writable workspace.
//! - `broker`: where one of those is missing or old, we judge the calls that it would have covered.

mod broker;
mod helper;
mod kernel;
mod lookups;
mod mounts;
mod rules;
mod syscalls;
#[cfg(test)]
mod tests;
mod view;
mod world;

use std::fs::File;
use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};

use anyhow::Result;
use kernel::{Brokering, Kernel};
use rustix::fs::{Mode as FileMode, OFlags};
use rustix::process::{Resource, Rlimit};
use rustix::thread::{CapabilitySet, CapabilitySets};
use syscalls::{Filters, Handling};
use tokio::process::Command;
use view::View;
use world::World;

use super::confinement::{Confined, Launch, Mode};
use super::guard::{Guarded, Rule};
use super::plan::Plan;
use super::proxy::Refusals;
use super::session::Session;
use super::{Diagnosis, bounds};
use crate::sys::process::Setup;
use crate::util::sync::Locked;

#[derive(Default)]
pub struct Jail {
    kernel: Kernel,
    /// `None` inside where the system denies namespaces.
    world: OnceLock<Option<Arc<World>>>,
    /// Building one opens hundreds of paths, so it is kept while nothing changes.
    last: Mutex<Option<Arc<Prepared>>>,
    own_sockets: OnceLock<Arc<broker::OwnSockets>>,
    has_had_a_job: AtomicBool,
}

/// All that a command needs to enter the sandbox.
struct Prepared {
    plan: Arc<Plan>,
    view: Option<View>,
    ruleset: OwnedFd,
    handling: Handling,
    filters: Filters,
    /// Where a command can write, as it sees the paths.
    writable: Vec<PathBuf>,
    tmp: PathBuf,
    workspace: PathBuf,
    most_processes: u64,
    /// Set once a command has changed the view's copies of git's files.
    is_stale: AtomicBool,
}

impl Jail {
    fn world(&self, session: &Session) -> Option<&Arc<World>> {
        let made = self.world.get_or_init(|| match World::new(session) {
            Ok(world) => Some(Arc::new(world)),
            Err(error) => {
                log::debug!("no namespaces: {error:#}");
                None
            }
        });
        made.as_ref()
    }

    fn made_world(&self) -> Option<&Arc<World>> {
        self.world.get()?.as_ref()
    }

    pub fn works(&self, session: &Session) -> bool {
        // Before version 3, Landlock lets any file be truncated, which only a read-only mount stops.
        let version = self.kernel.landlock();
        syscalls::SUPPORTED && (version >= 3 || (version > 0 && self.can_mount(session)))
    }

    /// Whether a command can be shown other files, and another loopback, than the machine's.
    pub fn can_mount(&self, session: &Session) -> bool {
        self.world(session).is_some()
    }

    /// Whether a path inside a writable folder can be hidden or kept read-only.
    pub fn can_hide(&self, session: &Session) -> bool {
        self.can_mount(session)
    }

    pub fn hides_owners(&self) -> bool {
        self.made_world()
            .is_some_and(|world| world.has_user_namespace())
    }

    /// Whether commands have a folder of their own in the place of `path`.
    pub fn covers(&self, path: &Path) -> bool {
        self.made_world()
            .is_some_and(|world| path.starts_with(&world.tmp))
    }

    /// Whether one of the machine's own programs listens on `port`.
    pub fn hides_port(&self, port: u16) -> bool {
        let own = self.own_sockets.get_or_init(Arc::default);
        broker::listeners_on(port)
            .iter()
            .any(|inode| !own.has_inode(*inode))
    }

    pub fn open_temporary(&self, path: &Path) -> Option<File> {
        self.made_world()?.open_temporary(path)
    }

    /// Listens on the loopback that commands without `net` have.
    pub fn listen(&self, session: &Session, port: u16) -> Result<TcpListener> {
        match self.world(session) {
            Some(world) => world.listen(port),
            None => Ok(TcpListener::bind((Ipv4Addr::LOCALHOST, port))?),
        }
    }

    /// A task that notes the names that a command looks up, if there is a way to.
    pub fn note_lookups(
        &self,
        session: &Session,
        refusals: Refusals,
    ) -> Option<impl Future<Output = ()> + use<>> {
        let socket = self.world(session)?.name_server.try_clone().ok()?;
        Some(lookups::refuse_all(socket, refusals))
    }

    pub fn diagnose(&self, session: &Session) -> Diagnosis {
        self.kernel
            .diagnose(self.works(session), self.can_mount(session))
    }

    pub fn confine(&self, mut command: Command, launch: Launch) -> Result<Confined> {
        let prepared = self.prepare(&launch)?;
        command.env("TMPDIR", &prepared.tmp);
        if launch.session.config.variable("XDG_RUNTIME_DIR").is_some() {
            command.env("XDG_RUNTIME_DIR", &prepared.tmp);
        }
        let mut broker = None;
        let mut to_broker = None;
        if prepared.handling.needs_broker() {
            let own_sockets = self.own_sockets.get_or_init(Arc::default).clone();
            let (waiting, sender) = broker::Waiting::new(&launch, &prepared, own_sockets)?;
            broker = Some(waiting);
            to_broker = Some(sender);
        }
        let in_place = prepared.guarded_in_place(launch.mode);
        let workspace = prepared.workspace.clone();
        let put_back = move || {
            let notes = in_place
                .iter()
                .filter_map(|guarded| guarded.put_back(&workspace));
            notes.collect()
        };
        let entered = prepared.clone();
        Ok(Confined {
            command,
            setup: Setup {
                confine: Some(Box::new(move || entered.enter(to_broker.as_ref()))),
                clean_up: Some(Box::new(put_back)),
                ..Setup::default()
            },
            on_start: Box::new(|reaper| match broker {
                Some(broker) => broker.start(reaper),
                None => Ok(()),
            }),
            on_end: Box::new(move || prepared.carry_over()),
        })
    }

    fn prepare(&self, launch: &Launch) -> Result<Arc<Prepared>> {
        let mut last = self.last.locked();
        // A job keeps its copies of git's files for long, so it shares them with no other command.
        let is_job = launch.mode == Mode::Job;
        if is_job && !self.has_had_a_job.swap(true, Relaxed) {
            *last = None;
        }
        if let Some(known) = last.as_ref()
            && !is_job
            && known.plan == launch.plan
            && !known.is_stale.load(Relaxed)
        {
            return Ok(known.clone());
        }
        let prepared = Arc::new(Prepared::new(self, launch.session, launch.plan.clone())?);
        if !is_job {
            *last = Some(prepared.clone());
        }
        Ok(prepared)
    }
}

impl Prepared {
    fn new(jail: &Jail, session: &Session, plan: Arc<Plan>) -> Result<Self> {
        let workspace = &session.config.workspace;
        let world = jail.world(session);
        let tmp = match world {
            Some(world) => world.tmp.clone(),
            None => session.scratch()?.folder("tmp")?,
        };
        let mut writable = vec![tmp.clone()];
        for cache in &session.caches(world.is_some())?.list {
            writable.push(
                if cache.in_place {
                    &cache.real
                } else {
                    &cache.own
                }
                .clone(),
            );
        }
        if plan.write {
            writable.extend(workspace.writable_folders());
        }
        let folders = workspace.project_folders();
        let project_is_in_tmp = folders.iter().any(|folder| folder.starts_with(&tmp));
        // Landlock can open the sockets of a whole folder, or of none. That would not do for a project in /tmp, which
        // can hold the machine's, or for those that a job makes in the workspace.
        let shares_with_jobs =
            jail.has_had_a_job.load(Relaxed) && jail.kernel.brokering() == Brokering::Full;
        let judges_each_socket = project_is_in_tmp || shares_with_jobs;
        let handling = jail
            .kernel
            .handling(&plan, world.is_some(), judges_each_socket);
        let grants = rules::Grants {
            session,
            plan: &plan,
            writable: &writable,
            sockets_in: (!project_is_in_tmp).then_some(&tmp),
            landlock: jail.kernel.landlock(),
        };
        let (view, ruleset) = match world {
            Some(world) => {
                let (view, ruleset) = View::new(world, &grants)?;
                (Some(view), ruleset)
            }
            None => (None, grants.without_mounts()?),
        };
        Ok(Self {
            filters: handling.filters()?,
            most_processes: kernel::threads_now() + 4 * bounds::MOST_PROCESSES as u64,
            workspace: workspace.root.clone(),
            is_stale: AtomicBool::new(false),
            plan,
            view,
            ruleset,
            handling,
            writable,
            tmp,
        })
    }

    /// What no mount protects, and the reaper must therefore put back.
    fn guarded_in_place(&self, mode: Mode) -> Vec<Guarded> {
        let mut guarded = self.plan.guarded.clone();
        match &self.view {
            Some(view) => guarded.retain(|guarded| !view.protects(&guarded.path)),
            None => {
                let read_only = self.plan.read_only.iter().cloned();
                guarded.extend(read_only.map(|path| Guarded::new(path, Rule::Unchanged)));
            }
        }
        guarded.extend(self.plan.guarded_in_place.iter().cloned());
        // A repository that appears while a job runs may be the user's.
        if mode == Mode::Job {
            guarded.retain(|guarded| guarded.path.parent().is_some_and(Path::exists));
        }
        guarded
    }

    fn carry_over(&self) -> Vec<String> {
        let mut notes = Vec::new();
        for (guarded, copy) in self.view.iter().flat_map(View::copies) {
            if let Some(said) = guarded.carry_over(&copy) {
                self.is_stale.store(true, Relaxed);
                notes.extend(said);
            }
        }
        notes
    }

    /// Runs between fork and exec.
    fn enter(&self, to_broker: Option<&OwnedFd>) -> io::Result<()> {
        self.bound();
        if let Some(view) = &self.view {
            view.enter(self.plan.net)?;
            rustix::process::chdir(&self.workspace)?;
        }
        drop_capabilities()?;
        rustix::thread::set_no_new_privs(true)?;
        // SAFETY: both calls take plain numbers. The first keeps descriptors that we inherited from the command.
        unsafe {
            libc::syscall(
                libc::SYS_close_range,
                3,
                libc::c_int::MAX,
                libc::CLOSE_RANGE_CLOEXEC,
            );
            if libc::syscall(
                libc::SYS_landlock_restrict_self,
                self.ruleset.as_raw_fd(),
                0,
            ) != 0
            {
                return Err(io::Error::last_os_error());
            }
        }
        self.filters.apply(to_broker)
    }

    /// When memory runs out, the kernel picks the command first. A fork bomb meets the limit on processes.
    fn bound(&self) {
        let flags = OFlags::WRONLY | OFlags::CLOEXEC;
        if let Ok(score) = rustix::fs::open(c"/proc/self/oom_score_adj", flags, FileMode::empty()) {
            let _ = rustix::io::write(score, b"1000");
        }
        let now = rustix::process::getrlimit(Resource::Nproc).current;
        let most = Some(now.unwrap_or(u64::MAX).min(self.most_processes));
        let limit = Rlimit {
            current: most,
            maximum: most,
        };
        let _ = rustix::process::setrlimit(Resource::Nproc, limit);
    }
}

/// Root keeps its way with files that others own, as in a container that works on the host's checkout.
fn drop_capabilities() -> io::Result<()> {
    let harmless = CapabilitySet::DAC_OVERRIDE
        | CapabilitySet::FOWNER
        | CapabilitySet::CHOWN
        | CapabilitySet::NET_BIND_SERVICE;
    let kept = rustix::thread::capabilities(None)?.permitted & harmless;
    let sets = CapabilitySets {
        effective: kept,
        permitted: kept,
        inheritable: CapabilitySet::empty(),
    };
    Ok(rustix::thread::set_capabilities(None, sets)?)
}
