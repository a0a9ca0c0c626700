//! The seccomp filter: the ways out that Landlock does not cover.

use std::collections::BTreeMap;

use anyhow::Result;
use libc::*;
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
const FCHMODAT2: c_long = 452;
const SETXATTRAT: c_long = 463;
const REMOVEXATTRAT: c_long = 466;
const OPEN_TREE_ATTR: c_long = 467;
const FILE_SETATTR: c_long = 469;
const FS_IOC_FSSETXATTR: u64 = 0x401c_5820;
const F_SETOWN_EX: u64 = 15;

/// io_uring opens sockets unseen, keyrings hold secrets, System V objects are shared, the rest could lift the mounts.
const ALWAYS: &[c_long] = &[
    SYS_io_uring_setup,
    SYS_keyctl,
    SYS_add_key,
    SYS_request_key,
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
    SYS_open_by_handle_at,
    SYS_open_tree,
    OPEN_TREE_ATTR,
    SYS_mount_setattr,
    SYS_fsopen,
    SYS_setns,
    SYS_bpf,
    SYS_syslog,
];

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

const SIGNALS: &[c_long] = &[
    SYS_tkill,
    SYS_tgkill,
    SYS_rt_sigqueueinfo,
    SYS_rt_tgsigqueueinfo,
    SYS_pidfd_send_signal,
];

/// What the filter lets through, because it was granted or because another layer limits it more finely.
pub struct Allowed {
    pub network: bool,
    /// Changes of mode, owner and time.
    pub metadata: bool,
    pub signals: bool,
}

pub fn filter(allowed: Allowed) -> Result<BpfProgram> {
    // A call is refused if any of its rules matches, or always if it has none.
    let mut refused: BTreeMap<c_long, Vec<SeccompRule>> =
        ALWAYS.iter().map(|call| (*call, Vec::new())).collect();
    let internet = [AF_INET, AF_INET6, AF_NETLINK].map(|family| (0, Ne, family as u64));
    refused.insert(
        SYS_socket,
        if allowed.network {
            vec![when(&internet)?]
        } else {
            Vec::new()
        },
    );
    // One end of a datagram pair can send to any unix socket. SOCK_RAW is taken as a datagram.
    let pairs = [SOCK_DGRAM, SOCK_RAW].map(|kind| when(&[(1, MaskedEq(0xf), kind as u64)]));
    refused.insert(SYS_socketpair, pairs.into_iter().collect::<Result<_>>()?);
    refused.insert(SYS_prlimit64, vec![when(&[(0, Ne, 0)])?]);
    refused.insert(
        SYS_setpriority,
        vec![when(&[(1, Ne, 0)])?, when(&[(0, Eq, PRIO_USER as u64)])?],
    );
    if !allowed.metadata {
        refused.extend(
            METADATA
                .iter()
                .chain(OLD_METADATA)
                .map(|call| (*call, Vec::new())),
        );
        refused.insert(
            SYS_ioctl,
            vec![
                when(&[(1, Eq, FS_IOC_SETFLAGS as _)])?,
                when(&[(1, Eq, FS_IOC_FSSETXATTR)])?,
            ],
        );
    }
    if !allowed.signals {
        refused.extend(SIGNALS.iter().map(|call| (*call, Vec::new())));
        refused.insert(SYS_kill, vec![when(&[(0, Ne, 0)])?]);
        refused.insert(
            SYS_fcntl,
            vec![
                when(&[(1, Eq, F_SETOWN as u64)])?,
                when(&[(1, Eq, F_SETOWN_EX)])?,
            ],
        );
    }
    let refusal = SeccompAction::Errno(EPERM as u32);
    let filter = SeccompFilter::new(
        refused,
        SeccompAction::Allow,
        refusal,
        std::env::consts::ARCH.try_into()?,
    )?;
    Ok([refuse_x32(), filter.try_into()?].concat())
}

fn when(conditions: &[(u8, SeccompCmpOp, u64)]) -> Result<SeccompRule> {
    let conditions = conditions.iter().cloned().map(|(argument, test, value)| {
        SeccompCondition::new(argument, SeccompCmpArgLen::Dword, test, value)
    });
    Ok(SeccompRule::new(conditions.collect::<Result<_, _>>()?)?)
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
