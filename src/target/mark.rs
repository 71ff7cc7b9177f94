//! How a file that iodyno made is known to be still its own, from one run to the next.
//!
//! An extended attribute holds its inode, its size and its last change. A copy has another inode, and a file
//! that anything else wrote to has other times, so both need permission. So does one whose run was killed while it
//! wrote, since nothing says who has written to it since.

use super::FileOrigin;
use crate::sys::locks;

use rustix::fs::{XattrFlags, fsetxattr, getxattr};
use std::fs::{File, Metadata};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

const NAME: &str = "user.iodyno";
const CHANGED: &[u8] = b"changed";
const MARK_TIME_MS: i64 = 10;
const MARK_TRIES: usize = 10;

pub(super) fn version_of(file: &File) -> Option<String> {
    file.metadata().ok().as_ref().map(version)
}

fn version(metadata: &Metadata) -> String {
    format!("{} {} {}.{}", metadata.ino(), metadata.len(), metadata.mtime(), metadata.mtime_nsec())
}

/// In milliseconds. No program can put it back, as it can the time of the last write.
fn changed_at(metadata: &Metadata) -> i64 {
    metadata.ctime().saturating_mul(1000).saturating_add(metadata.ctime_nsec() / 1_000_000)
}

fn is_marked_as(mark: &[u8], metadata: &Metadata) -> bool {
    let mark = String::from_utf8_lossy(mark);
    let Some((marked, until)) = mark.rsplit_once(' ') else { return false };
    marked == version(metadata) && until.parse().is_ok_and(|until: i64| changed_at(metadata) <= until)
}

/// Whether its file system can say where its data lies, as none can that is in memory.
fn has_extents(file: &File) -> bool {
    const FS_IOC_FIEMAP: u32 = 0xc020_660b;
    // From byte 0, for one byte, with room for no extents.
    let mut request: [u64; 4] = [0, 1, 0, 0];
    // SAFETY: the request has the size of the kernel's `struct fiemap`, and outlives the call.
    unsafe { libc::ioctl(file.as_raw_fd(), FS_IOC_FIEMAP as _, request.as_mut_ptr()) == 0 }
}

/// On tmpfs, which may lie under an overlay, a write through a mapping leaves no trace. Whole seconds hide any that follows at once.
/// On a server, another machine's write may hide among the run's own.
fn shows_every_change(file: &File) -> std::io::Result<bool> {
    let is_in_memory = match rustix::fs::fstatfs(file)?.f_type {
        libc::TMPFS_MAGIC => true,
        libc::OVERLAYFS_SUPER_MAGIC => !has_extents(file),
        _ => false,
    };
    Ok(!is_in_memory && !locks::is_remote(file) && file.metadata()?.ctime_nsec() != 0)
}

/// To mark a file changes it, so the mark names a time just ahead.
pub(super) fn set(file: &File) -> std::io::Result<()> {
    if !shows_every_change(file)? {
        return Ok(fsetxattr(file, NAME, CHANGED, XattrFlags::REPLACE)?);
    }
    for _ in 0..MARK_TRIES {
        let before = file.metadata()?;
        let mark = format!("{} {}", version(&before), changed_at(&before) + MARK_TIME_MS);
        fsetxattr(file, NAME, mark.as_bytes(), XattrFlags::empty())?;
        if is_marked_as(mark.as_bytes(), &file.metadata()?) {
            break;
        }
    }
    Ok(())
}

/// It does not open the file, which would break a lease on it.
pub(super) fn origin(file: &Path) -> FileOrigin {
    let mut stored = [0; 128];
    let Ok(len) = getxattr(file, NAME, &mut stored[..]) else { return FileOrigin::Foreign };
    if file.metadata().is_ok_and(|metadata| is_marked_as(&stored[..len], &metadata)) {
        FileOrigin::Ours
    } else {
        FileOrigin::Changed
    }
}

/// Where the file has a mark, it then says that the file was changed.
pub(super) fn spoil(file: &File) {
    let _ = fsetxattr(file, NAME, CHANGED, XattrFlags::REPLACE);
}
