//! `bind` and `connect`: a command reaches the sockets that its own session has made, and none of the machine's.

use std::collections::HashSet;
use std::fs;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType};
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

use super::{Answer, Broker, Call, last_error, process_of};
use crate::sandbox::Host;
use crate::sandbox::linux::mounts::path_of;
use crate::sandbox::linux::syscalls::Treatment;
use crate::sandbox::proxy::{Refusal, is_loopback};
use crate::util::sync::Locked;

/// The sockets that a session's commands have bound.
#[derive(Default)]
pub struct OwnSockets(Mutex<HashSet<Own>>);

#[derive(PartialEq, Eq, Hash)]
enum Own {
    /// By inode, since a port can pass to another program.
    Tcp(u64),
    Path(PathBuf),
    Abstract(Vec<u8>),
}

impl OwnSockets {
    pub fn has_inode(&self, inode: u64) -> bool {
        self.has(&Own::Tcp(inode))
    }

    fn has(&self, socket: &Own) -> bool {
        self.0.locked().contains(socket)
    }

    fn add(&self, socket: Own) {
        self.0.locked().insert(socket);
    }
}

/// The inodes of the machine's TCP sockets that listen on `port`.
pub fn listeners_on(port: u16) -> Vec<u64> {
    let ending = format!(":{port:04X}");
    let mut inodes = Vec::new();
    for table in ["/proc/net/tcp", "/proc/net/tcp6"] {
        for row in fs::read_to_string(table).unwrap_or_default().lines() {
            let columns: Vec<&str> = row.split_whitespace().collect();
            if let [_, local, _, "0A", _, _, _, _, _, inode, ..] = columns[..]
                && local.ends_with(&ending)
            {
                inodes.push(inode.parse().unwrap_or(0));
            }
        }
    }
    inodes
}

enum Address {
    Internet(SocketAddr),
    Path(Vec<u8>),
    Abstract(Vec<u8>),
    /// Netlink, or a datagram socket that is being disconnected.
    Other,
}

impl Address {
    /// From the bytes of a `sockaddr`.
    fn parse(raw: &[u8]) -> Result<Self, Errno> {
        let (family, rest) = raw.split_first_chunk().ok_or(Errno::INVAL)?;
        let internet = |ip: IpAddr| {
            Self::Internet(SocketAddr::new(ip, u16::from_be_bytes([rest[0], rest[1]])))
        };
        let bytes_at = |start: usize| rest.get(start..).unwrap_or_default();
        Ok(match i32::from(u16::from_ne_bytes(*family)) {
            libc::AF_INET => internet(IpAddr::from(
                *bytes_at(2).first_chunk::<4>().ok_or(Errno::INVAL)?,
            )),
            libc::AF_INET6 => internet(IpAddr::from(
                *bytes_at(6).first_chunk::<16>().ok_or(Errno::INVAL)?,
            )),
            libc::AF_UNIX => match rest {
                [] => Self::Other,
                [0, name @ ..] => Self::Abstract(name.to_vec()),
                path => Self::Path(path.iter().copied().take_while(|byte| *byte != 0).collect()),
            },
            _ => Self::Other,
        })
    }
}

impl Broker {
    pub(super) fn connect(self: &Arc<Self>, call: Call) {
        let broker = self.clone();
        let call = Arc::new(call);
        let waiting = call.clone();
        // On a thread, as a connection can take long, or wait for a server whose own calls we have yet to answer.
        let thread =
            std::thread::Builder::new().spawn(move || call.answer(broker.try_connect(&call)));
        if thread.is_err() {
            waiting.answer(Err(Errno::AGAIN));
        }
    }

    fn try_connect(&self, call: &Call) -> Result<Answer, Errno> {
        let raw = read_address(call)?;
        let address = Address::parse(&raw)?;
        match &address {
            Address::Path(path) => return self.connect_to_path(call, path),
            Address::Internet(address) => self.check_internet(*address)?,
            Address::Abstract(name) => {
                let has_own_network = self.handling.has_namespaces && !self.net;
                if !has_own_network && !self.own_sockets.has(&Own::Abstract(name.clone())) {
                    return Err(Errno::CONNREFUSED);
                }
            }
            Address::Other => {}
        }
        let socket = self.socket_of(call, &address)?;
        // SAFETY: the pointer and the length are those of `raw`.
        match unsafe { libc::connect(socket.as_raw_fd(), raw.as_ptr().cast(), raw.len() as u32) } {
            0 => Ok(Answer::Done),
            _ => Err(last_error()),
        }
    }

    fn check_internet(&self, address: SocketAddr) -> Result<(), Errno> {
        if self.handling.internet == Treatment::Allow {
            return Ok(());
        }
        let ip = address.ip().to_canonical();
        let is_local = ip.is_loopback() || ip.is_unspecified();
        let wanted: Host = SocketAddr::new(ip, address.port())
            .to_string()
            .parse()
            .map_err(|_| Errno::INVAL)?;
        let is_granted = self.hosts.iter().any(|host| {
            let same_port = host.port.is_none_or(|port| port == address.port());
            host.covers(&wanted) || (is_local && is_loopback(host) && same_port)
        });
        if is_granted || (ip == Ipv4Addr::LOCALHOST && Some(address.port()) == self.proxy_port) {
            return Ok(());
        }
        if !is_local {
            return Err(Errno::NETUNREACH);
        }
        let listeners = listeners_on(address.port());
        if listeners.is_empty()
            || !listeners
                .iter()
                .all(|inode| self.own_sockets.has_inode(*inode))
        {
            return Err(Errno::CONNREFUSED);
        }
        Ok(())
    }

    fn connect_to_path(&self, call: &Call, path: &[u8]) -> Result<Answer, Errno> {
        let (target, real) = open_path(&call.path_for_us(libc::AT_FDCWD, path))?;
        if !self.own_sockets.has(&Own::Path(real.clone())) {
            self.refusals.add(Refusal::Socket(real));
            return Err(Errno::ACCESS);
        }
        let socket = self.socket_of(call, &Address::Path(Vec::new()))?;
        rustix::net::connect(socket, &SocketAddrUnix::new(path_of(&target))?)?;
        Ok(Answer::Done)
    }

    pub(super) fn bind(&self, call: &Call) -> Result<Answer, Errno> {
        let address = Address::parse(&read_address(call)?)?;
        match &address {
            Address::Path(path) => {
                // Landlock decides whether the file may be made, so this call can be left to the kernel.
                let path = call.path_for_us(libc::AT_FDCWD, path);
                let name = path.file_name().ok_or(Errno::INVAL)?;
                let (_, folder) = open_path(path.parent().ok_or(Errno::INVAL)?)?;
                if self.may_write(&folder) && path.symlink_metadata().is_err() {
                    self.own_sockets.add(Own::Path(folder.join(name)));
                }
            }
            Address::Abstract(name) => {
                let socket = self.socket_of(call, &address)?;
                rustix::net::bind(socket, &SocketAddrUnix::new_abstract_name(name)?)?;
                self.own_sockets.add(Own::Abstract(name.clone()));
                return Ok(Answer::Done);
            }
            Address::Internet(wanted) if self.handling.internet == Treatment::Broker => {
                let socket = self.socket_of(call, &address)?;
                match rustix::net::bind(&socket, &on_loopback(*wanted)?) {
                    // The socket is for IPv6 only.
                    Err(Errno::INVAL) if wanted.ip() == Ipv6Addr::UNSPECIFIED => rustix::net::bind(
                        &socket,
                        &SocketAddr::from((Ipv6Addr::LOCALHOST, wanted.port())),
                    )?,
                    other => other?,
                }
                self.own_sockets
                    .add(Own::Tcp(rustix::fs::fstat(&socket)?.st_ino));
                return Ok(Answer::Done);
            }
            Address::Internet(_) | Address::Other => {}
        }
        Ok(Answer::Continue)
    }

    /// A TCP socket that was not bound would listen on every address of the machine.
    pub(super) fn listen(&self, call: &Call) -> Result<Answer, Errno> {
        let socket = call.path_for_us(call.arguments[0] as i32, b"");
        let mut protocol = [0; 32];
        rustix::fs::getxattr(&socket, "system.sockprotoname", &mut protocol)?;
        if protocol.starts_with(b"UNIX")
            || self
                .own_sockets
                .has_inode(rustix::fs::stat(&socket)?.st_ino)
        {
            return Ok(Answer::Continue);
        }
        Err(Errno::ACCESS)
    }

    /// The socket that the call is about, or a new one that has taken its place in the caller.
    fn socket_of(&self, call: &Call, address: &Address) -> Result<OwnedFd, Errno> {
        let descriptor = call.arguments[0] as i32;
        if !self.handling.replaces_sockets {
            let process = Pid::from_raw(process_of(call.thread)? as i32).ok_or(Errno::SRCH)?;
            return pidfd_getfd(
                pidfd_open(process, PidfdFlags::empty())?,
                descriptor,
                PidfdGetfdFlags::empty(),
            );
        }
        let family = match address {
            Address::Internet(SocketAddr::V4(_)) => AddressFamily::INET,
            Address::Internet(SocketAddr::V6(_)) => AddressFamily::INET6,
            Address::Path(_) | Address::Abstract(_) => AddressFamily::UNIX,
            Address::Other => return Err(Errno::AFNOSUPPORT),
        };
        replace_socket(call, descriptor, family)
    }
}

fn read_address(call: &Call) -> Result<Vec<u8>, Errno> {
    let length = (call.arguments[2] as u32 as usize).min(size_of::<libc::sockaddr_storage>());
    call.read(call.arguments[1], length)
}

/// Holds on to a file, and gives its path as the command would write it.
fn open_path(path: &Path) -> Result<(OwnedFd, PathBuf), Errno> {
    let opened = rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
    let real = fs::read_link(path_of(&opened)).map_err(|_| Errno::NOENT)?;
    Ok((opened, real))
}

/// A server that asks for every address gets the loopback, so that nothing outside can reach it.
fn on_loopback(mut address: SocketAddr) -> Result<SocketAddr, Errno> {
    match address.ip() {
        IpAddr::V4(ip) if ip.is_unspecified() => address.set_ip(Ipv4Addr::LOCALHOST.into()),
        // Such a server expects clients at 127.0.0.1, and those that say `localhost` try both kinds of address.
        IpAddr::V6(ip) if ip.is_unspecified() => {
            address.set_ip(Ipv4Addr::LOCALHOST.to_ipv6_mapped().into())
        }
        ip if ip.to_canonical().is_loopback() => {}
        _ => return Err(Errno::ADDRNOTAVAIL),
    }
    Ok(address)
}

fn replace_socket(call: &Call, descriptor: i32, family: AddressFamily) -> Result<OwnedFd, Errno> {
    let about = fs::read_to_string(format!("/proc/{}/fdinfo/{descriptor}", call.thread))
        .map_err(|_| Errno::BADF)?;
    let flags = about.lines().find_map(|line| line.strip_prefix("flags:"));
    let flags = flags
        .and_then(|octal| i32::from_str_radix(octal.trim(), 8).ok())
        .unwrap_or(0);
    let mut wanted = SocketFlags::CLOEXEC;
    wanted.set(SocketFlags::NONBLOCK, flags & libc::O_NONBLOCK != 0);
    let socket = rustix::net::socket_with(family, SocketType::STREAM, wanted, None)?;
    // The options that the caller had set are lost. This is the one that a server depends on.
    rustix::net::sockopt::set_socket_reuseaddr(&socket, true)?;
    let request = libc::seccomp_notif_addfd {
        id: call.id,
        flags: libc::SECCOMP_ADDFD_FLAG_SETFD as u32,
        srcfd: socket.as_raw_fd() as u32,
        newfd: descriptor as u32,
        newfd_flags: (flags & libc::O_CLOEXEC) as u32,
    };
    // SAFETY: the call only reads the structure.
    match unsafe {
        libc::ioctl(
            call.listener.as_raw_fd(),
            libc::SECCOMP_IOCTL_NOTIF_ADDFD,
            &request,
        )
    } {
        -1 => Err(last_error()),
        _ => Ok(socket),
    }
}
