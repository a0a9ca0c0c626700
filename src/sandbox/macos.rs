//! The macOS sandbox: a `sandbox-exec` profile, in which the last matching rule wins. Other systems have none.
//!
//! It is trusted only after it has refused a write and a connection on this very machine.

use std::ffi::OsString;
use std::fs::File;
use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;
use std::process::Stdio;
use std::sync::OnceLock;

use anyhow::{Result, ensure};
use tokio::process::Command;

use super::Diagnosis;
use super::confinement::{Confined, Launch, Mode};
use super::proxy::{Refusals, is_loopback};
use super::session::Session;
use crate::sys::process::Setup;

const SANDBOX_EXEC: &str = "/usr/bin/sandbox-exec";

const BASE: &str = r#"(version 1) (deny default)
(allow process-exec process-fork sysctl-read file-read-metadata ipc-posix-sem ipc-posix-shm user-preference-read)
(allow signal process-info* (target same-sandbox))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo") (global-name "com.apple.bsd.dirhelper"))
(allow iokit-open (iokit-registry-entry-class "RootDomainUserClient"))
(allow file-read* (literal "/") (subpath "/private/etc") (subpath "/private/var/db/timezone") (subpath "/System"))
(allow file-read* (subpath "/private/var/select") (literal "/private/var/db/xcode_select_link") (subpath "/usr/lib"))
(allow file-read* (subpath "/bin") (literal "/dev/zero") (literal "/dev/random") (literal "/dev/urandom"))
(allow file-read* file-write* (literal "/dev/null") (subpath "/dev/fd"))
(allow pseudo-tty)
(allow file-read* file-write* file-ioctl (literal "/dev/ptmx"))
(allow file-read* file-write* file-ioctl (require-all (regex #"^/dev/ttys[0-9]+") (extension "com.apple.sandbox.pty")))
(allow system-socket (socket-domain AF_UNIX))
"#;

const NETWORK: &str = r#"(allow network* (local ip) (remote ip)) (allow system-socket)
(allow network-outbound (literal "/private/var/run/mDNSResponder"))
"#;

const CERTIFICATES: &str = r#"(allow mach-lookup (global-name "com.apple.trustd.agent") (global-name "com.apple.SystemConfiguration.configd"))
"#;

#[derive(Default)]
pub struct Jail {
    is_proven: OnceLock<bool>,
}

/// Paths go in as parameters, so that no name can be read as part of the profile.
struct Profile {
    text: String,
    parameters: Vec<OsString>,
}

impl Profile {
    fn new() -> Self {
        Self {
            text: BASE.to_owned(),
            parameters: Vec::new(),
        }
    }

    fn rule(&mut self, verdict: &str, filter: &str, path: &Path) {
        let name = format!("P{}", self.parameters.len());
        self.text += &format!("({verdict} ({filter} (param \"{name}\")))\n");
        self.parameters
            .push([name.as_ref(), path.as_os_str()].join("=".as_ref()));
    }

    fn below(&mut self, verdict: &str, path: &Path) {
        self.rule(verdict, "subpath", path);
    }

    fn into_command(self) -> std::process::Command {
        let mut command = std::process::Command::new(SANDBOX_EXEC);
        for parameter in self.parameters {
            command.arg("-D").arg(parameter);
        }
        command.arg("-p").arg(self.text).arg("--");
        command
    }
}

impl Jail {
    pub fn works(&self, session: &Session) -> bool {
        *self.is_proven.get_or_init(|| match prove(session) {
            Ok(()) => true,
            Err(error) => {
                log::debug!("no sandbox: {error:#}");
                false
            }
        })
    }

    pub fn can_mount(&self, _: &Session) -> bool {
        false
    }

    pub fn can_hide(&self, session: &Session) -> bool {
        self.works(session)
    }

    pub fn hides_owners(&self) -> bool {
        false
    }

    pub fn covers(&self, _: &Path) -> bool {
        false
    }

    /// No port of this machine is open to a command that was not granted it.
    pub fn hides_port(&self, port: u16) -> bool {
        port > 1023 && TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_err()
    }

    pub fn open_temporary(&self, _: &Path) -> Option<File> {
        None
    }

    pub fn listen(&self, _: &Session, port: u16) -> Result<TcpListener> {
        Ok(TcpListener::bind((Ipv4Addr::LOCALHOST, port))?)
    }

    pub fn note_lookups(&self, _: &Session, _: Refusals) -> Option<std::future::Ready<()>> {
        None
    }

    pub fn diagnose(&self, session: &Session) -> Diagnosis {
        Diagnosis {
            layers: "sandbox-exec".into(),
            advice: prove(session).err().map(|error| format!("{error:#}")),
        }
    }

    pub fn confine(&self, command: Command, launch: Launch) -> Result<Confined> {
        let tmp = launch.session.scratch()?.folder("tmp")?;
        let mut profile = Profile::new();
        allow_network(&mut profile, &launch);
        allow_files(&mut profile, &launch)?;
        profile.below(
            "allow file-read* file-write* network-bind network-inbound network-outbound",
            &tmp,
        );

        let inner = command.as_std();
        let variables = inner
            .get_envs()
            .filter_map(|(name, value)| Some((name, value?)));
        let mut confined = Command::from(profile.into_command());
        confined.arg(inner.get_program()).args(inner.get_args());
        confined.current_dir(&launch.session.config.workspace.root);
        confined.env_clear().envs(variables).env("TMPDIR", tmp);
        // The input is closed when there is nothing to feed.
        confined.stdin(Stdio::piped()).stdout(Stdio::piped());
        confined.stderr(if launch.mode == Mode::TwoStreams {
            Stdio::piped()
        } else {
            Stdio::null()
        });
        Ok(Confined {
            command: confined,
            setup: Setup::default(),
            on_start: Box::new(|_| Ok(())),
            on_end: Box::new(Vec::new),
        })
    }
}

fn allow_network(profile: &mut Profile, launch: &Launch) {
    if launch.access.net {
        profile.text += NETWORK;
    }
    if launch.access.net || launch.proxy_port.is_some() {
        profile.text += CERTIFICATES;
    }
    let local = launch.access.hosts.iter().filter(|host| is_loopback(host));
    for port in local.filter_map(|host| host.port).chain(launch.proxy_port) {
        profile.text += &format!("(allow network-outbound (remote ip \"localhost:{port}\"))\n");
    }
}

fn allow_files(profile: &mut Profile, launch: &Launch) -> Result<()> {
    let Launch { session, plan, .. } = launch;
    let workspace = &session.config.workspace;
    if plan.read {
        profile.below("allow file-read*", Path::new("/"));
    }
    for folder in workspace
        .project_folders()
        .iter()
        .chain(workspace.public_places())
    {
        profile.below("allow file-read*", folder);
    }
    if plan.write {
        for folder in workspace.writable_folders() {
            profile.below("allow file-write*", &folder);
        }
    }
    for secret in &plan.hidden {
        profile.below("deny file-read* file-write*", secret);
        let inside = workspace
            .public_places()
            .iter()
            .chain(&workspace.sandboxed_programs);
        for place in inside.filter(|place| place.starts_with(secret)) {
            profile.below("allow file-read*", place);
        }
    }
    // A repository that does not exist yet is left open, or `git init` could not make it.
    let guarded = plan
        .guarded
        .iter()
        .chain(&plan.guarded_in_place)
        .map(|guarded| &guarded.path);
    let guarded = guarded.filter(|path| path.parent().is_some_and(Path::exists));
    let kept: Vec<_> = guarded.chain(&plan.read_only).collect();
    for path in kept.iter().copied().chain(&plan.too_large) {
        profile.below("deny file-write*", path);
    }
    // Rules go by path, so renaming a folder above one would escape it.
    let above = kept
        .into_iter()
        .chain(&plan.hidden)
        .flat_map(|path| path.ancestors().skip(1));
    for folder in above.filter(|folder| workspace.is_in_project(folder)) {
        profile.rule("deny file-write-unlink", "literal", folder);
    }
    profile.below("allow file-read*", session.scratch()?.path());
    for cache in &session.caches(false)?.list {
        profile.below("allow file-read* file-write*", &cache.own);
        profile.rule("deny file-write-unlink", "literal", &cache.own);
    }
    Ok(())
}

/// Runs a shell under the base profile, and checks that it starts, and can neither write nor connect.
fn prove(session: &Session) -> Result<()> {
    ensure!(
        Path::new(SANDBOX_EXEC).exists(),
        "this system has no sandbox"
    );
    let file = session.scratch()?.path().join("proof");
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    listener.set_nonblocking(true)?;
    let port = listener.local_addr()?.port();
    let script = format!(r#"echo x >"$0"; echo x >/dev/tcp/127.0.0.1/{port}; echo ran"#);
    let mut command = Profile::new().into_command();
    command.args(["/bin/bash", "-c", &script]).arg(&file);
    let output = command.env_clear().current_dir("/").output()?;
    ensure!(
        output.stdout == b"ran\n",
        "a test command did not start: {}",
        String::from_utf8_lossy(&output.stderr).trim()
    );
    ensure!(
        !file.exists(),
        "a test command could write outside the sandbox"
    );
    ensure!(
        listener.accept().is_err(),
        "a test command could use the network"
    );
    Ok(())
}
