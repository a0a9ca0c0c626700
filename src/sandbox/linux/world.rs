//! The namespaces that one session's commands share: a `/tmp`, terminals, a loopback, and layers over the caches.
//!
//! No process lives in them. Open descriptors keep them alive, so they vanish with `agent`, however it ends.

use std::fs::{self, File};
use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener, UdpSocket};
use std::os::fd::{AsFd, AsRawFd};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Context, Result, ensure};
use rustix::fs::{Mode, OFlags, ResolveFlags};
use rustix::mount::{MountPropagationFlags, mount_change};
use rustix::net::{AddressFamily, SocketFlags, SocketType};
use rustix::thread::move_into_link_name_space;

use super::{helper, mounts};
use crate::sandbox::bounds;
use crate::sandbox::caches::Caches;
use crate::sandbox::scratch::remove_tree;
use crate::sandbox::session::Session;

const NAME_SERVER: Ipv4Addr = Ipv4Addr::new(127, 0, 0, 53);

pub struct World {
    /// Root needs none, and in one it could not reach other users' files.
    user: Option<File>,
    network: File,
    ipc: File,
    mounts: File,
    /// Where its one tmpfs is mounted, inside. From outside, that is an empty folder.
    pub root: PathBuf,
    opened_root: File,
    /// Where commands find their temporary folder.
    pub tmp: PathBuf,
    pub name_server: UdpSocket,
    has_cache_layers: OnceLock<()>,
    has_layered_tmp: OnceLock<bool>,
}

impl World {
    pub fn new(session: &Session) -> Result<Self> {
        let root = session.scratch()?.path().join("world");
        fs::create_dir(&root)?;
        let system_tmp = Path::new("/tmp");
        let can_replace_tmp = session.config.workspace.root != system_tmp
            && system_tmp
                .symlink_metadata()
                .is_ok_and(|meta| meta.is_dir());
        let tmp = if can_replace_tmp {
            system_tmp.to_owned()
        } else {
            root.join("tmp")
        };
        helper::run(|| {
            let has_user_namespace = unshare_all()?;
            mount_change(
                "/",
                MountPropagationFlags::PRIVATE | MountPropagationFlags::REC,
            )?;
            furnish(&root).context("cannot mount")?;
            let name_server = start_loopback().context("cannot start the loopback")?;
            let open = |name: &str| File::open(format!("/proc/self/ns/{name}"));
            Ok(Self {
                user: has_user_namespace.then(|| open("user")).transpose()?,
                network: open("net")?,
                ipc: open("ipc")?,
                mounts: open("mnt")?,
                opened_root: File::open(&root)?,
                root,
                tmp,
                name_server,
                has_cache_layers: OnceLock::new(),
                has_layered_tmp: OnceLock::new(),
            })
        })
    }

    pub fn has_user_namespace(&self) -> bool {
        self.user.is_some()
    }

    /// Moves this process in, with the given mounts, or else the world's own.
    pub fn enter(&self, mounts: Option<&File>, keep_network: bool) -> io::Result<()> {
        let join = |namespace: &File| move_into_link_name_space(namespace.as_fd(), None);
        if let Some(user) = &self.user {
            join(user)?;
        }
        if !keep_network {
            join(&self.network)?;
        }
        join(&self.ipc)?;
        Ok(join(mounts.unwrap_or(&self.mounts))?)
    }

    /// The path by which we, outside, reach what is at `path` below `root`.
    pub fn reach(&self, path: &Path) -> PathBuf {
        let names = path.strip_prefix(&self.root).unwrap_or(path);
        Path::new(&mounts::path_of(&self.opened_root)).join(names)
    }

    pub fn open_temporary(&self, path: &Path) -> Option<File> {
        let names = path.strip_prefix(&self.tmp).ok()?;
        let folder = File::open(self.reach(&self.root.join("tmp"))).ok()?;
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
        // A command's link must not lead us to a file that the command could not read.
        let opened =
            rustix::fs::openat2(folder, names, flags, Mode::empty(), ResolveFlags::BENEATH);
        let file = File::from(opened.ok()?);
        file.metadata().ok()?.is_file().then_some(file)
    }

    pub fn listen(&self, port: u16) -> Result<TcpListener> {
        helper::run(|| {
            self.enter(None, false)?;
            Ok(TcpListener::bind((Ipv4Addr::LOCALHOST, port))?)
        })
    }

    /// Lays the workspace's own caches over the user's. Call it inside the world's own mounts.
    pub fn layer_caches(&self, caches: &Caches) {
        if self.has_cache_layers.set(()).is_err() {
            return;
        }
        remove_tree(&caches.folder.join("work"));
        let parts = caches
            .list
            .iter()
            .flat_map(|cache| cache.shared.iter().map(move |part| (cache, part)));
        for (number, (cache, part)) in parts.enumerate() {
            let work = Path::new("work").join(number.to_string());
            let layer = || -> Result<()> {
                let own = make_folder_without_links(&cache.own, part)?;
                let lower = cache.real.join(part);
                fs::create_dir_all(caches.folder.join(&work))?;
                if mounts::overlay(&lower, &own, &caches.folder.join(&work), &own).is_ok() {
                    return Ok(());
                }
                // Some disks, such as NFS, cannot hold a layer. Then the changes last for this session only.
                let upper = self.root.join(&work).with_extension("upper");
                fs::create_dir_all(self.root.join(&work))?;
                fs::create_dir(&upper)?;
                Ok(mounts::overlay(
                    &lower,
                    &upper,
                    &self.root.join(&work),
                    &own,
                )?)
            };
            if let Err(error) = layer() {
                log::debug!("{} starts empty: {error}", cache.real.join(part).display());
            }
        }
    }

    /// What to show as `/tmp`. With `read`, the machine's files show through. Call it inside the world's own mounts.
    pub fn tmp_source(&self, read: bool) -> PathBuf {
        let own = self.root.join("tmp");
        let layered = self.root.join("layered-tmp");
        let layer = || {
            let work = self.root.join("tmp-work");
            let made = fs::create_dir(&work).and_then(|()| fs::create_dir(&layered));
            made.and_then(|()| mounts::overlay(&self.tmp, &own, &work, &layered))
                .is_ok()
        };
        if read && self.tmp != own && *self.has_layered_tmp.get_or_init(layer) {
            return layered;
        }
        own
    }
}

/// Returns whether it took a user namespace.
fn unshare_all() -> Result<bool> {
    let user = rustix::process::geteuid().as_raw();
    let group = rustix::process::getegid().as_raw();
    let flags = libc::CLONE_NEWNS | libc::CLONE_NEWNET | libc::CLONE_NEWIPC;
    // SAFETY: the helper has one thread, and shares nothing that these flags would part it from.
    let unshare = |flags| unsafe { libc::unshare(flags) } == 0;
    if unshare(flags) {
        return Ok(false);
    }
    if !unshare(flags | libc::CLONE_NEWUSER) {
        return Err(io::Error::last_os_error()).context("unshare");
    }
    fs::write("/proc/self/setgroups", "deny").context("setgroups")?;
    fs::write("/proc/self/uid_map", format!("{user} {user} 1")).context("uid_map")?;
    fs::write("/proc/self/gid_map", format!("{group} {group} 1")).context("gid_map")?;
    Ok(true)
}

fn furnish(root: &Path) -> io::Result<()> {
    mounts::new(
        "tmpfs",
        root,
        &format!("mode=700,size={}", bounds::largest_tmp()),
    )?;
    for name in ["tmp", "shm", "pts", "empty"] {
        fs::create_dir(root.join(name))?;
    }
    for name in ["tmp", "shm"] {
        rustix::fs::chmod(root.join(name), Mode::from_raw_mode(0o1777))?;
    }
    fs::write(
        root.join("resolv.conf"),
        format!("nameserver {NAME_SERVER}\n"),
    )?;
    // The views are on a small tmpfs of their own, so that they can still be built when `/tmp` is full.
    fs::create_dir(root.join("views"))?;
    mounts::new("tmpfs", &root.join("views"), "mode=700,size=256m")?;
    mounts::new(
        "devpts",
        &root.join("pts"),
        "newinstance,ptmxmode=0666,mode=0620,max=256",
    )
}

/// Brings the loopback up, and returns the socket of its name server.
fn start_loopback() -> io::Result<UdpSocket> {
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    let socket = rustix::net::socket_with(AddressFamily::INET, SocketType::DGRAM, flags, None)?;
    // SAFETY: all zeroes is a valid request, and the call reads no more than that structure.
    unsafe {
        let mut request: libc::ifreq = std::mem::zeroed();
        request.ifr_name[..2].copy_from_slice(&[b'l' as _, b'o' as _]);
        request.ifr_ifru.ifru_flags = (libc::IFF_UP | libc::IFF_RUNNING) as _;
        if libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request) != 0 {
            return Err(io::Error::last_os_error());
        }
    }
    rustix::net::bind(&socket, &SocketAddr::from((NAME_SERVER, 53)))?;
    Ok(socket.into())
}

/// An earlier session's command could have put a link on the way.
fn make_folder_without_links(base: &Path, part: &Path) -> Result<PathBuf> {
    let mut folder = base.to_owned();
    for name in part.iter().filter(|name| *name != ".") {
        folder.push(name);
        let _ = fs::create_dir(&folder);
        ensure!(folder.symlink_metadata()?.is_dir(), "it is not a folder");
    }
    Ok(folder)
}
