//! What this kernel offers, found by trying, and what `agent doctor` says about it.

use std::fs;
use std::os::fd::AsRawFd;
use std::path::Path;
use std::sync::OnceLock;

use rustix::process::{PidfdFlags, PidfdGetfdFlags, getpid, pidfd_getfd, pidfd_open};

use super::helper;
use super::syscalls::{self, Handling, Treatment};
use crate::sandbox::Diagnosis;
use crate::sandbox::plan::Plan;
use crate::util::text::shell_quote;

/// The versions of Landlock that first control signals, and unix sockets that have a path.
const CONTROLS_SIGNALS: i64 = 6;
const CONTROLS_SOCKETS: i64 = 9;

#[derive(Default)]
pub struct Kernel {
    pub(super) landlock: OnceLock<i64>,
    pub(super) brokering: OnceLock<Brokering>,
}

/// How far we can act for a command whose system call seccomp has handed to us.
#[derive(Clone, Copy, PartialEq)]
pub enum Brokering {
    Impossible,
    /// As in Docker: we can give it a socket of ours, but not use one of its own.
    ByReplacing,
    Full,
}

impl Kernel {
    /// The version of Landlock, or less than 1 if there is none.
    pub fn landlock(&self) -> i64 {
        // SAFETY: with this flag the call only returns the version.
        let ask =
            || unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0usize, 0usize, 1u32) };
        *self.landlock.get_or_init(ask)
    }

    pub fn brokering(&self) -> Brokering {
        *self.brokering.get_or_init(|| {
            // From level 2, not even a parent may read its child's memory.
            let may_read_children =
                number_in("/proc/sys/kernel/yama/ptrace_scope").unwrap_or(0) < 2;
            // It fails if something around us, such as WSL, listens to seccomp already.
            if !may_read_children || helper::run(syscalls::try_listening).is_err() {
                log::debug!("seccomp cannot hand calls to us here");
                return Brokering::Impossible;
            }
            let own = pidfd_open(getpid(), PidfdFlags::empty());
            match own.and_then(|own| pidfd_getfd(&own, own.as_raw_fd(), PidfdGetfdFlags::empty())) {
                Ok(_) => Brokering::Full,
                Err(_) => Brokering::ByReplacing,
            }
        })
    }

    /// Which calls the filters must deal with, given what the other layers cover here.
    pub fn handling(
        &self,
        plan: &Plan,
        has_namespaces: bool,
        judges_each_socket: bool,
    ) -> Handling {
        let unless_covered = |is_covered: bool| {
            if is_covered {
                Treatment::Allow
            } else if self.brokering() == Brokering::Impossible {
                Treatment::Refuse
            } else {
                Treatment::Broker
            }
        };
        let internet = unless_covered(plan.net || has_namespaces);
        let controls_sockets = self.landlock() >= CONTROLS_SOCKETS;
        let mut unix =
            unless_covered(controls_sockets && !judges_each_socket && internet == Treatment::Allow);
        let mut replaces_sockets = false;
        if unix == Treatment::Broker && self.brokering() == Brokering::ByReplacing {
            // The broker would get every `connect`, and it can replace only the plainest of sockets.
            replaces_sockets = internet == Treatment::Broker;
            if !replaces_sockets {
                unix = Treatment::Refuse;
            }
        }
        if unix == Treatment::Refuse && controls_sockets {
            unix = Treatment::Allow;
        }
        let mut metadata = unless_covered(has_namespaces);
        if metadata == Treatment::Refuse && plan.write {
            metadata = Treatment::Allow;
        }
        Handling {
            internet,
            unix,
            unix_datagrams: controls_sockets && !replaces_sockets,
            metadata,
            signals: unless_covered(self.landlock() >= CONTROLS_SIGNALS),
            has_namespaces,
            replaces_sockets,
        }
    }

    pub fn diagnose(&self, works: bool, has_namespaces: bool) -> Diagnosis {
        if !works {
            let advice = "it needs Linux 5.13 with namespaces, or 6.2 without, and `landlock` in the kernel's lsm= list";
            return Diagnosis {
                layers: "no usable Landlock".into(),
                advice: Some(advice.into()),
            };
        }
        let version = self.landlock();
        if has_namespaces {
            return Diagnosis {
                layers: format!("Landlock {version}, seccomp and namespaces"),
                advice: None,
            };
        }
        Diagnosis {
            layers: format!("Landlock {version} and seccomp"),
            advice: Some(format!(
                "this system denies user namespaces, so with `write` a secret file cannot be hidden and a \
                background job is asked. To allow them, {}",
                remedy()
            )),
        }
    }
}

fn remedy() -> String {
    if Path::new("/.dockerenv").exists() || Path::new("/run/.containerenv").exists() {
        return "start the container with `--security-opt seccomp=unconfined --security-opt apparmor=unconfined`".into();
    }
    let setting = |name: &str| number_in(&format!("/proc/sys/{}", name.replace('.', "/")));
    if setting("kernel.apparmor_restrict_unprivileged_userns") == Some(1) {
        let program = std::env::current_exe().unwrap_or_default();
        let profile = format!(
            "abi <abi/4.0>, profile agent \"{}\" flags=(unconfined) {{ userns, }}",
            program.display()
        );
        return format!(
            "run once: echo {} | sudo tee /etc/apparmor.d/agent && sudo apparmor_parser -r /etc/apparmor.d/agent",
            shell_quote(&profile)
        );
    }
    let switches = [
        ("kernel.unprivileged_userns_clone", 1),
        ("user.max_user_namespaces", 15_000),
    ];
    for (name, value) in switches {
        if setting(name) == Some(0) {
            return format!(
                "run once: echo {name}={value} | sudo tee /etc/sysctl.d/60-agent.conf && sudo sysctl --system"
            );
        }
    }
    "lift the filter on `unshare` that the container or service runs under; for Docker that is \
    `--security-opt seccomp=unconfined`, for systemd `RestrictNamespaces=no`"
        .into()
}

fn number_in(file: &str) -> Option<u64> {
    fs::read_to_string(file).ok()?.trim().parse().ok()
}

/// How many threads the machine has. The limit on processes counts all of a user's, so a command's starts from here.
pub fn threads_now() -> u64 {
    let load = fs::read_to_string("/proc/loadavg").unwrap_or_default();
    let after_slash = load.split_once('/').map_or("", |(_, after)| after);
    let count = after_slash.split(' ').next().unwrap_or_default();
    count.parse().unwrap_or(0)
}
