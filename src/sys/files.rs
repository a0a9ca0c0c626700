//! Files: their modes, owners, links and access lists, and drafts that no one sees until they are whole.

use std::fs::{DirBuilder, File, Metadata, OpenOptions, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

use rustix::fs::XattrFlags;

/// Whether the file was removed after it was opened.
pub fn is_removed(metadata: &Metadata) -> bool {
    metadata.nlink() == 0
}

/// Whether the file has another name, made by a hard link.
pub fn has_other_names(metadata: &Metadata) -> bool {
    metadata.nlink() > 1
}

/// Its size and the time of its last change, which together tell one version of a file from the next.
pub fn version(metadata: &Metadata) -> String {
    format!(
        "{}:{}.{}",
        metadata.len(),
        metadata.mtime(),
        metadata.mtime_nsec()
    )
}

/// Creates a folder, and those above it, for their owner alone.
pub fn create_private_dir(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// The mode that `options` gives a file that it creates, less the umask.
pub fn create_with_mode(options: &mut OpenOptions, mode: u32) -> &mut OpenOptions {
    options.create(true).mode(mode)
}

pub fn permissions(mode: u32) -> Permissions {
    Permissions::from_mode(mode)
}

/// A new file in `folder` that has no name yet, so that nothing is left if the process is killed.
#[cfg(target_os = "linux")]
pub fn create_unnamed(folder: &Path, mode: u32) -> io::Result<File> {
    // `give_name` goes through /proc.
    Path::new("/proc/self/fd").metadata()?;
    let mut options = OpenOptions::new();
    options.read(true).write(true).mode(mode);
    options.custom_flags(libc::O_TMPFILE).open(folder)
}

#[cfg(not(target_os = "linux"))]
pub fn create_unnamed(_folder: &Path, _mode: u32) -> io::Result<File> {
    Err(io::ErrorKind::Unsupported.into())
}

/// Names a file from `create_unnamed`. It fails if the name is taken.
pub fn give_name(file: &File, path: &Path) -> io::Result<()> {
    use std::os::fd::AsRawFd;

    use rustix::fs::{AtFlags, CWD, linkat};
    let own = format!("/proc/self/fd/{}", file.as_raw_fd());
    Ok(linkat(
        CWD,
        own.as_str(),
        CWD,
        path,
        AtFlags::SYMLINK_FOLLOW,
    )?)
}

/// Gives `draft` the owner, the mode, the access list and the other attributes of the file at `original`.
/// Returns whether the owner and the group could be kept: only root may give a file away.
pub fn copy_access(original: &Path, metadata: &Metadata, draft: &File) -> io::Result<bool> {
    let kept_owner =
        std::os::unix::fs::fchown(draft, Some(metadata.uid()), Some(metadata.gid())).is_ok();
    if !kept_owner {
        let _ = std::os::unix::fs::fchown(draft, None, Some(metadata.gid()));
    }
    // The draft may have inherited a list from its folder, which the original does not have.
    let _ = rustix::fs::fremovexattr(draft, ACCESS_LIST);
    copy_attributes(original, draft)?;
    draft.set_permissions(metadata.permissions())?;
    Ok(kept_owner)
}

const ACCESS_LIST: &str = "system.posix_acl_access";

fn copy_attributes(original: &Path, draft: &File) -> io::Result<()> {
    // Linux's limit for the names together, and for each value.
    const LARGEST: usize = 64 << 10;
    let mut names = vec![0_u8; LARGEST];
    // A file system may have no attributes at all.
    let length = rustix::fs::listxattr(original, &mut names[..]).unwrap_or(0);
    for name in names[..length].split(|byte| *byte == 0) {
        // As a write would, this drops the privileges that the old content had.
        if name.is_empty() || name == b"security.capability" {
            continue;
        }
        let mut value = vec![0_u8; LARGEST];
        let copied = rustix::fs::getxattr(original, name, &mut value[..]).and_then(|length| {
            rustix::fs::fsetxattr(draft, name, &value[..length], XattrFlags::empty())
        });
        // Without its list, the mode would open the file to the whole group.
        if name == ACCESS_LIST.as_bytes() {
            copied?;
        }
    }
    Ok(())
}
