//! The files as a command with one plan sees them: a mount namespace in which all is read-only but what was granted.
//!
//! Unlike Landlock, a mount can take away. It covers a secret, or swaps git's hooks for a copy, inside a folder that
//! is otherwise writable. It also stops changes of mode and time.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};

use super::helper;
use super::mounts::{self, Tree};
use super::rules::Grants;
use super::world::World;
use crate::sandbox::caches::Caches;
use crate::sandbox::guard::{Guarded, Rule};
use crate::sandbox::plan::Plan;
use crate::sandbox::scratch::remove_tree;
use crate::sys::process::{create_with_mode, make_link, mode_of};
use crate::workspace::{Workspace, real_path};

pub struct View {
    world: Arc<World>,
    mounts: File,
    /// Its own files in the world: stand-ins, and under `copies` what commands may change.
    folder: PathBuf,
    copies: Vec<(Guarded, PathBuf)>,
    protected: BTreeSet<PathBuf>,
}

impl View {
    /// Also returns the Landlock rules, which have to name the files as they are seen inside.
    pub fn new(world: &Arc<World>, grants: &Grants) -> Result<(Self, OwnedFd)> {
        let session = grants.session;
        let caches = session.caches(true)?;
        let scratch = session.scratch()?.path();
        let built = helper::run(|| {
            world.enter(None, true)?;
            world.layer_caches(caches);
            let tmp = world.tmp_source(grants.plan.read);
            // SAFETY: the helper has one thread, and shares nothing that this flag would part it from.
            if unsafe { libc::unshare(libc::CLONE_NEWNS) } != 0 {
                return Err(io::Error::last_os_error().into());
            }
            let mut builder = Builder::new(
                world,
                &session.config.workspace,
                grants.plan,
                caches,
                scratch,
            )?;
            builder.build(&tmp)?;
            let ruleset = grants.with_mounts(&builder.folder.join("copies"))?;
            let view = Self {
                world: world.clone(),
                mounts: File::open("/proc/self/ns/mnt")?,
                folder: builder.folder,
                copies: builder.copies,
                protected: builder.protected,
            };
            Ok((view, ruleset))
        });
        built.context("cannot set up the sandbox")
    }

    pub fn enter(&self, keep_network: bool) -> io::Result<()> {
        self.world.enter(Some(&self.mounts), keep_network)
    }

    /// Whether a mount keeps commands from the real file at this guarded path.
    pub fn protects(&self, path: &Path) -> bool {
        self.protected.contains(path)
    }

    /// Each guarded path that commands see a copy of, and where we can read that copy.
    pub fn copies(&self) -> impl Iterator<Item = (&Guarded, PathBuf)> {
        let copies = self.copies.iter();
        copies.map(|(guarded, copy)| (guarded, self.world.reach(copy)))
    }
}

impl Drop for View {
    fn drop(&mut self) {
        remove_tree(&self.world.reach(&self.folder));
    }
}

struct Builder<'a> {
    world: &'a World,
    workspace: &'a Workspace,
    plan: &'a Plan,
    caches: &'a Caches,
    folder: PathBuf,
    /// What must stay in sight when a folder above it is covered.
    needed: BTreeSet<PathBuf>,
    copies: Vec<(Guarded, PathBuf)>,
    protected: BTreeSet<PathBuf>,
}

impl<'a> Builder<'a> {
    fn new(
        world: &'a World,
        workspace: &'a Workspace,
        plan: &'a Plan,
        caches: &'a Caches,
        scratch: &Path,
    ) -> Result<Self> {
        let folder = tempfile::tempdir_in(world.root.join("views"))?.keep();
        fs::create_dir(folder.join("copies"))?;
        let mut needed = BTreeSet::from([
            scratch.to_owned(),
            folder.join("copies"),
            caches.folder.join("files"),
        ]);
        needed.extend(workspace.project_folders());
        if let Some(repository) = workspace.repository() {
            needed.extend(repository.worktree_pointers());
        }
        needed.extend(workspace.public_places().iter().cloned());
        needed.extend(workspace.sandboxed_programs.iter().cloned());
        needed.extend(plan.stand_ins.keys().cloned());
        Ok(Self {
            world,
            workspace,
            plan,
            caches,
            folder,
            needed,
            copies: Vec::new(),
            protected: BTreeSet::new(),
        })
    }

    fn build(&mut self, tmp: &Path) -> Result<()> {
        let world = self.world;
        // What is to be writable is copied first, and attached once all the rest is read-only.
        let mut writable = vec![self.caches.folder.join("files"), self.folder.join("copies")];
        if self.plan.write {
            writable.extend(self.workspace.writable_folders());
        }
        let writable_trees: Vec<Tree> = writable
            .iter()
            .map(|path| Tree::of(path))
            .collect::<Result<_, _>>()?;
        let own_tmp = Tree::of(tmp)?;
        let shared_memory = Tree::of(&world.root.join("shm"))?;
        let terminals = Tree::of(&world.root.join("pts"))?;
        mounts::make_all_read_only()?;

        self.pin_folders()?;
        for (tree, path) in writable_trees.into_iter().zip(&writable) {
            tree.attach(path)?;
        }
        self.protect_project()?;
        self.show_stand_ins()?;
        self.show_caches()?;
        for path in self
            .plan
            .hidden
            .iter()
            .filter(|path| self.workspace.is_in_project(path))
        {
            self.hide(path)?;
        }
        self.hide(&world.root)?;

        unless_gone(terminals.attach(Path::new("/dev/pts")))?;
        unless_gone(self.cover(Path::new("/dev/shm"), |at| shared_memory.attach(at)))?;
        if world.tmp.starts_with(&world.root) {
            // The folder that hides the world is read-only by now, so it is covered once more.
            self.cover(&world.root, |at| mounts::new("tmpfs", at, "size=64k"))?;
            own_tmp.attach_making_room(&world.tmp)?;
            return Ok(mounts::make_read_only(&world.root)?);
        }
        self.cover(&world.tmp, |at| own_tmp.attach(at))?;
        // Landlock grants all of `/tmp`, so what shows through from the machine's is hidden here.
        if tmp != world.root.join("tmp") {
            let in_tmp = self
                .plan
                .hidden
                .iter()
                .filter(|path| path.starts_with(&world.tmp));
            for path in in_tmp.filter(|path| !self.workspace.is_in_project(path)) {
                self.hide(path)?;
            }
        }
        Ok(())
    }

    /// Keeps the folders above what is protected from being renamed, which would take it out of the next survey's
    /// sight. A folder that has a mount on it cannot be renamed, even when that mount is itself covered. So these go
    /// under the workspace's mount, where they do not make a move between two folders a move between two disks.
    fn pin_folders(&self) -> io::Result<()> {
        if !self.plan.write {
            return Ok(());
        }
        let guarded = self.plan.guarded.iter().map(|guarded| &guarded.path);
        let kept = guarded.chain(&self.plan.hidden).chain(&self.plan.read_only);
        let above: BTreeSet<&Path> = kept
            .filter(|path| path.symlink_metadata().is_ok())
            .flat_map(|path| path.ancestors().skip(1))
            .collect();
        let roots = self.workspace.writable_folders();
        // The deepest first, as a pin covers what is below it.
        for folder in above.into_iter().rev() {
            if roots
                .iter()
                .any(|root| folder.starts_with(root) && folder != root)
            {
                unless_gone(Tree::of(&self.world.root.join("empty"))?.attach(folder))?;
            }
        }
        Ok(())
    }

    fn protect_project(&mut self) -> Result<()> {
        for path in self.plan.read_only.iter().chain(&self.plan.too_large) {
            unless_gone(keep_read_only(path))?;
        }
        for guarded in &self.plan.guarded {
            let Ok(meta) = guarded.path.symlink_metadata() else {
                continue;
            };
            self.protected.insert(guarded.path.clone());
            let copy = self
                .folder
                .join("copies")
                .join(self.copies.len().to_string());
            if meta.is_dir() {
                guarded.copy_to(&copy)?;
                fs::create_dir_all(&copy)?;
                Tree::of(&copy)?.attach(&guarded.path)?;
            } else if guarded.rule == Rule::GitSettings && guarded.exists() {
                // Git saves by renaming a new file over the old, which a mount forbids. But it follows a link first.
                guarded.copy_to(&copy)?;
                let link = self.folder.join(format!("link-{}", self.copies.len()));
                make_link(&copy, &self.world.reach(&link))?;
                Tree::of(&link)?.attach(&guarded.path)?;
            } else {
                keep_read_only(&guarded.path)?;
                continue;
            }
            self.copies.push((guarded.clone(), copy));
        }
        Ok(())
    }

    fn show_stand_ins(&self) -> Result<()> {
        for (number, (path, content)) in self.plan.stand_ins.iter().enumerate() {
            let Ok(meta) = path.metadata() else { continue };
            let file = self.folder.join(format!("stand-in-{number}"));
            create_with_mode(&self.world.reach(&file), content, mode_of(&meta))?;
            Tree::of(&file)?.read_only()?.attach(path)?;
        }
        if !self.plan.net {
            let own = Tree::of(&self.world.root.join("resolv.conf"))?;
            unless_gone(own.attach(&real_path(Path::new("/etc/resolv.conf"))))?;
        }
        Ok(())
    }

    fn show_caches(&mut self) -> Result<()> {
        let project = self.workspace.project_folders();
        for cache in self.caches.list.iter().filter(|cache| cache.in_place) {
            let is_layered = |path: &Path| {
                cache
                    .shared
                    .iter()
                    .any(|part| path.starts_with(cache.real.join(part)))
            };
            self.needed
                .retain(|path| !is_layered(path) || project.contains(path));
            let own = Tree::of(&cache.own)?;
            self.cover(&cache.real, |at| own.attach(at))
                .with_context(|| format!("cannot mount on {}", cache.real.display()))?;
            self.needed.insert(cache.real.clone());
        }
        Ok(())
    }

    fn hide(&self, path: &Path) -> Result<()> {
        let is_cache = self
            .caches
            .list
            .iter()
            .any(|cache| cache.in_place && cache.real == path);
        // Those two are covered already.
        let hidden = if is_cache || self.plan.stand_ins.contains_key(path) {
            Ok(())
        } else if path.is_dir() {
            self.cover(path, |at| mounts::new("tmpfs", at, "mode=711,size=64k"))
                .and_then(|()| mounts::make_read_only(path))
        } else {
            // A device that cannot be opened. An empty file would pass for the real content.
            Tree::of(Path::new("/dev/null"))?.read_only()?.attach(path)
        };
        unless_gone(hidden).with_context(|| format!("cannot hide {}", path.display()))
    }

    /// Has `mount` put something on `folder`, and brings back what is needed from below it.
    fn cover(&self, folder: &Path, mount: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<()> {
        let mut kept: Vec<(&Path, Tree)> = Vec::new();
        for path in &self.needed {
            let is_below = path.starts_with(folder) && path != folder;
            let comes_along = kept
                .last()
                .is_some_and(|(outer, _)| path.starts_with(outer));
            if is_below && !comes_along && path.exists() {
                kept.push((path, Tree::of(path)?));
            }
        }
        mount(folder)?;
        for (path, tree) in kept {
            tree.attach_making_room(path)?;
        }
        Ok(())
    }
}

fn keep_read_only(path: &Path) -> io::Result<()> {
    Tree::of(path)?.read_only()?.attach(path)
}

/// What was removed since the survey needs no protection.
fn unless_gone(result: io::Result<()>) -> io::Result<()> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        other => other,
    }
}
