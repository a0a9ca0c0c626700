//! The seccomp filters: the ways out that neither Landlock nor a namespace covers on this system.

use std::collections::BTreeMap;
use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, FromRawFd, OwnedFd};

use anyhow::Result;
use libc::*;
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags};
use seccompiler::SeccompCmpOp::{self, Eq, MaskedEq, Ne};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCondition, SeccompFilter, SeccompRule,
};

pub const SUPPORTED: bool = cfg!(any(
    target_arch = "x86_64",
    target_arch = "aarch64",
    target_arch = "riscv64"
));

// Newer than the libc crate's tables; these numbers are the same on every architecture.
pub const FCHMODAT2: c_long = 452;
const SETXATTRAT: c_long = 463;
const REMOVEXATTRAT: c_long = 466;
const OPEN_TREE_ATTR: c_long = 467;
const FILE_SETATTR: c_long = 469;
const FS_IOC_FSSETXATTR: u64 = 0x401c_5820;
const F_SETOWN_EX: u64 = 15;

/// io_uring opens sockets unseen, keyrings hold secrets, and the rest could lift the mounts.
const ALWAYS: &[c_long] = &[
    SYS_io_uring_setup,
    SYS_keyctl,
    SYS_add_key,
    SYS_request_key,
    SYS_open_by_handle_at,
    SYS_open_tree,
    OPEN_TREE_ATTR,
    SYS_mount_setattr,
    SYS_fsopen,
    SYS_setns,
    SYS_bpf,
    SYS_syslog,
];

/// Outside a namespace, these objects are shared with the user's other programs.
const SYSTEM_V: &[c_long] = &[
    SYS_shmget,
    SYS_shmat,
    SYS_shmctl,
    SYS_msgget,
    SYS_msgsnd,
    SYS_msgrcv,
    SYS_msgctl,
    SYS_semget,
    SYS_semop,
    SYS_semtimedop,
    SYS_semctl,
    SYS_mq_open,
    SYS_mq_unlink,
];

/// Changes of mode, owner, time and attributes, which Landlock does not see.
const METADATA: &[c_long] = &[
    SYS_fchmod,
    SYS_fchmodat,
    FCHMODAT2,
    SYS_fchown,
    SYS_fchownat,
    SYS_utimensat,
    SYS_setxattr,
    SYS_lsetxattr,
    SYS_fsetxattr,
    SETXATTRAT,
    SYS_removexattr,
    SYS_lremovexattr,
    SYS_fremovexattr,
    REMOVEXATTRAT,
    FILE_SETATTR,
];
#[cfg(target_arch = "x86_64")]
const OLD_METADATA: &[c_long] = &[
    SYS_chmod,
    SYS_chown,
    SYS_lchown,
    SYS_utime,
    SYS_utimes,
    SYS_futimesat,
];
#[cfg(not(target_arch = "x86_64"))]
const OLD_METADATA: &[c_long] = &[];

pub const SIGNALS: &[c_long] = &[
    SYS_kill,
    SYS_tkill,
    SYS_tgkill,
    SYS_rt_sigqueueinfo,
    SYS_rt_tgsigqueueinfo,
];

/// What the filters do with one group of calls.
#[derive(Clone, Copy, PartialEq)]
pub enum Treatment {
    /// It was granted, or another layer limits it more finely.
    Allow,
    Broker,
    Refuse,
}

#[derive(Clone, Copy)]
pub struct Handling {
    pub internet: Treatment,
    pub unix: Treatment,
    /// A datagram can name its receiver in each message, where only Landlock sees it.
    pub unix_datagrams: bool,
    pub metadata: Treatment,
    pub signals: Treatment,
    pub has_namespaces: bool,
    pub replaces_sockets: bool,
}

impl Handling {
    pub fn needs_broker(&self) -> bool {
        !self.brokered().is_empty()
    }

    fn brokered(&self) -> Vec<c_long> {
        let mut calls = Vec::new();
        if self.unix == Treatment::Broker {
            calls.extend([SYS_connect, SYS_bind]);
        }
        if self.internet == Treatment::Broker {
            calls.push(SYS_listen);
        }
        if self.metadata == Treatment::Broker {
            calls.extend([METADATA, OLD_METADATA].concat());
        }
        if self.signals == Treatment::Broker {
            calls.extend(SIGNALS);
        }
        calls
    }

    pub fn filters(&self) -> Result<Filters> {
        let refusing = compile(self.refused()?, SeccompAction::Errno(EPERM as u32))?;
        Ok(Filters {
            refusing: [refuse_x32(), refusing].concat(),
            brokering: self
                .needs_broker()
                .then(|| hand_over(&self.brokered()))
                .transpose()?,
        })
    }

    /// A call is refused if any of its rules matches, or always if it has none.
    fn refused(&self) -> Result<Calls> {
        let mut refused = Calls::new();
        let mut always = ALWAYS.to_vec();
        refused.insert(SYS_socket, self.refused_sockets()?);
        if !self.unix_datagrams {
            refused.insert(SYS_socketpair, datagrams_of(AF_UNIX)?);
        }
        refused.insert(SYS_prlimit64, vec![when(&[(0, Ne, 0)])?]);
        let of_others = vec![when(&[(1, Ne, 0)])?, when(&[(0, Eq, PRIO_USER as u64)])?];
        refused.insert(SYS_setpriority, of_others);
        if self.internet == Treatment::Broker {
            // TCP Fast Open connects with no `connect`.
            let fast_open = MSG_FASTOPEN as u64;
            for (call, flags) in [(SYS_sendto, 3), (SYS_sendmsg, 2), (SYS_sendmmsg, 3)] {
                refused.insert(
                    call,
                    vec![when(&[(flags, MaskedEq(fast_open), fast_open)])?],
                );
            }
        }
        if !self.has_namespaces {
            always.extend(SYSTEM_V);
            let flags =
                [FS_IOC_SETFLAGS as _, FS_IOC_FSSETXATTR].map(|request| when(&[(1, Eq, request)]));
            refused.insert(SYS_ioctl, flags.into_iter().collect::<Result<_>>()?);
        }
        if self.metadata == Treatment::Refuse {
            always.extend([METADATA, OLD_METADATA].concat());
        }
        if self.signals != Treatment::Allow {
            always.push(SYS_pidfd_send_signal);
            let owners = vec![
                when(&[(1, Eq, F_SETOWN as u64)])?,
                when(&[(1, Eq, F_SETOWN_EX)])?,
            ];
            refused.insert(SYS_fcntl, owners);
        }
        if self.signals == Treatment::Refuse {
            always.extend(SIGNALS.iter().filter(|call| **call != SYS_kill));
            refused.insert(SYS_kill, vec![when(&[(0, Ne, 0)])?]);
        }
        refused.extend(always.into_iter().map(|call| (call, Vec::new())));
        Ok(refused)
    }

    fn refused_sockets(&self) -> Result<Vec<SeccompRule>> {
        let mut families = vec![AF_NETLINK];
        let mut rules = Vec::new();
        if self.unix != Treatment::Refuse {
            families.push(AF_UNIX);
        }
        if !self.unix_datagrams {
            rules.extend(datagrams_of(AF_UNIX)?);
        }
        if self.internet != Treatment::Refuse {
            families.extend([AF_INET, AF_INET6]);
        }
        if self.internet == Treatment::Broker {
            // Plain TCP only, where every way out begins with `connect`.
            for family in [AF_INET, AF_INET6] {
                rules.extend(datagrams_of(family)?);
                rules.push(when(&[
                    (0, Eq, family as u64),
                    (2, Ne, 0),
                    (2, Ne, IPPROTO_TCP as u64),
                ])?);
            }
        }
        let others: Vec<_> = families
            .iter()
            .map(|family| (0, Ne, *family as u64))
            .collect();
        rules.push(when(&others)?);
        Ok(rules)
    }
}

type Calls = BTreeMap<c_long, Vec<SeccompRule>>;

/// A unix socket takes SOCK_RAW as a datagram too. Outside unix, SOCK_SEQPACKET is SCTP.
fn datagrams_of(family: c_int) -> Result<Vec<SeccompRule>> {
    let mut kinds = vec![SOCK_DGRAM, SOCK_RAW];
    if family != AF_UNIX {
        kinds.push(SOCK_SEQPACKET);
    }
    let rule = |kind: c_int| when(&[(0, Eq, family as u64), (1, MaskedEq(0xf), kind as u64)]);
    kinds.into_iter().map(rule).collect()
}

/// Each condition is an argument's position, a test and a value. All must hold.
fn when(conditions: &[(u8, SeccompCmpOp, u64)]) -> Result<SeccompRule> {
    let mut all = Vec::new();
    for (argument, test, value) in conditions.iter().cloned() {
        all.push(SeccompCondition::new(
            argument,
            SeccompCmpArgLen::Dword,
            test,
            value,
        )?);
    }
    Ok(SeccompRule::new(all)?)
}

fn compile(calls: Calls, action: SeccompAction) -> Result<BpfProgram> {
    let architecture = std::env::consts::ARCH.try_into()?;
    Ok(SeccompFilter::new(calls, SeccompAction::Allow, action, architecture)?.try_into()?)
}

/// A filter that hands `calls` to a listener. The library has no such action, so another is swapped for it.
fn hand_over(calls: &[c_long]) -> Result<BpfProgram> {
    let calls = calls.iter().map(|call| (*call, Vec::new())).collect();
    let mut program = compile(calls, SeccompAction::Trace(0))?;
    for instruction in &mut program {
        if u32::from(instruction.code) == BPF_RET | BPF_K && instruction.k == SECCOMP_RET_TRACE {
            instruction.k = SECCOMP_RET_USER_NOTIF;
        }
    }
    Ok(program)
}

/// The x32 ABI reaches every call under a second number, with bit 30 set.
fn refuse_x32() -> BpfProgram {
    let instruction = |code: u32, jf, k| seccompiler::sock_filter {
        code: code as u16,
        jt: 0,
        jf,
        k,
    };
    vec![
        instruction(BPF_LD | BPF_W | BPF_ABS, 0, 0),
        instruction(BPF_JMP | BPF_JGE | BPF_K, 1, 1 << 30),
        instruction(BPF_RET | BPF_K, 0, SECCOMP_RET_ERRNO | ENOSYS as u32),
    ]
}

pub struct Filters {
    refusing: BpfProgram,
    brokering: Option<BpfProgram>,
}

impl Filters {
    /// Runs between fork and exec.
    pub fn apply(&self, to_broker: Option<&OwnedFd>) -> io::Result<()> {
        load(&self.refusing, 0)?;
        if let (Some(program), Some(to_broker)) = (&self.brokering, to_broker) {
            send_listener(to_broker, &listen_to(program)?)?;
        }
        Ok(())
    }
}

/// Call it in a helper, as the filter stays.
pub fn try_listening() -> Result<()> {
    rustix::thread::set_no_new_privs(true)?;
    listen_to(&hand_over(&[SYS_connect])?)?;
    Ok(())
}

fn listen_to(program: &BpfProgram) -> io::Result<OwnedFd> {
    // From Linux 5.19, a signal need not interrupt a call that we are already making for the command.
    let patient = SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
    let listener =
        load(program, patient).or_else(|_| load(program, SECCOMP_FILTER_FLAG_NEW_LISTENER))?;
    // SAFETY: with that flag, the call returns a new descriptor.
    Ok(unsafe { OwnedFd::from_raw_fd(listener) })
}

fn load(program: &BpfProgram, flags: c_ulong) -> io::Result<c_int> {
    let program = sock_fprog {
        len: program.len() as u16,
        filter: program.as_ptr().cast_mut().cast(),
    };
    // SAFETY: the library's instructions have the kernel's layout, and the kernel only reads them.
    match unsafe { syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program) } {
        -1 => Err(io::Error::last_os_error()),
        result => Ok(result as c_int),
    }
}

fn send_listener(socket: &OwnedFd, listener: &OwnedFd) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut extra = SendAncillaryBuffer::new(&mut space);
    let descriptors = [listener.as_fd()];
    extra.push(SendAncillaryMessage::ScmRights(&descriptors));
    rustix::net::sendmsg(
        socket,
        &[IoSlice::new(&[0])],
        &mut extra,
        SendFlags::empty(),
    )?;
    Ok(())
}
