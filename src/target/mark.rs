//! How a file that iodyno made is known to be still its own: within a run, and from one run to the next.
//!
//! Between runs an extended attribute holds its inode, its size and its last change. A copy has another inode, and a file
//! that anything else wrote to has other times, so both need permission. So does one whose run was killed while it
//! wrote, since nothing says who has written to it since.

use super::FileOrigin;
use crate::sys::{descriptors, locks, upper_name};
use rustix::fs::{XattrFlags, fsetxattr, getxattr, inotify};
use std::fs::{File, Metadata};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

const NAME: &str = "user.iodyno";
const CHANGED: &[u8] = b"changed";
const MARK_TIME_MS: i64 = 10;
const MARK_TRIES: usize = 10;
/// More than a tick of the clock that files' times come from.
const CLOCK_TICK: Duration = Duration::from_millis(100);
/// A ring keeps its files for a moment after it is closed.
const RING_LETS_GO: Duration = Duration::from_millis(250);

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
fn shows_every_change(file: &File) -> std::io::Result<bool> {
    let is_in_memory = match rustix::fs::fstatfs(file)?.f_type {
        libc::TMPFS_MAGIC => true,
        libc::OVERLAYFS_SUPER_MAGIC => !has_extents(file),
        _ => false,
    };
    Ok(!is_in_memory && file.metadata()?.ctime_nsec() != 0)
}

/// To mark a file changes it, so the mark names a time just ahead.
fn set_mark(file: &File) -> std::io::Result<()> {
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

/// Tells a run's own changes to its file from anybody else's.
///
/// While the run does not write, the file's time shows them. While it does, only the kernel can: it says when the file
/// is opened, and when a descriptor that could write is closed. The run keeps its own open to the end.
#[derive(Debug)]
pub(super) struct FileOwnership {
    file: File,
    /// The file as the run last left it. `None` while the run writes.
    left_as: Option<String>,
    /// `None` where the kernel has no watch to spare.
    events: Option<OwnedFd>,
    /// It has been opened since the last search for other writers, or there has been no search.
    may_have_writer: bool,
    has_written: bool,
    lost: bool,
}

impl FileOwnership {
    pub fn watch(file: &File) -> std::io::Result<Self> {
        let watch = || {
            let events = inotify::init(inotify::CreateFlags::CLOEXEC | inotify::CreateFlags::NONBLOCK)?;
            let path = descriptors::path_of(file);
            let wanted = inotify::WatchFlags::OPEN | inotify::WatchFlags::CLOSE_WRITE;
            inotify::add_watch(&events, &path, wanted)?;
            // An overlay is not told of a write by this name. Only those outside a container can reach it.
            if let Some(upper) = upper_name(&path) {
                let _ = inotify::add_watch(&events, upper, wanted);
            }
            rustix::io::Result::Ok(events)
        };
        Ok(Self {
            events: watch().ok(),
            may_have_writer: true,
            left_as: file.metadata().ok().as_ref().map(version),
            file: file.try_clone()?,
            has_written: false,
            lost: false,
        })
    }

    fn take_events(&mut self) {
        let Some(events) = &self.events else {
            self.may_have_writer = true;
            return;
        };
        let mut buffer = [MaybeUninit::uninit(); 512];
        let mut reader = inotify::Reader::new(events, &mut buffer);
        while let Ok(event) = reader.next() {
            if event.events() == inotify::ReadFlags::OPEN {
                self.may_have_writer = true;
            } else {
                self.lost = true;
            }
        }
    }

    /// Looks again. Once lost, the file stays lost.
    pub fn holds(&mut self) -> bool {
        self.take_events();
        // A writer that is still there may have written under cover of ours.
        if self.has_written && std::mem::take(&mut self.may_have_writer) {
            self.lost |= descriptors::has_other_writer(&self.file);
            // It may have left during the search.
            self.take_events();
        }
        self.lost |=
            self.left_as.is_some() && self.left_as != self.file.metadata().ok().as_ref().map(version);
        !self.lost
    }

    /// At the end of the run, takes the mark off if another may have written unseen. `is_used` says that a loop device or
    /// swap is on it. `close_own` closes the run's own descriptors that can write.
    pub fn close(&mut self, is_used: bool, close_own: impl FnOnce()) {
        if !self.has_written {
            return;
        }
        if !is_used && self.events.is_some() && self.holds() {
            close_own();
            if !self.has_unseen_writer() {
                return;
            }
        }
        self.lost = true;
        let _ = fsetxattr(&self.file, NAME, CHANGED, XattrFlags::REPLACE);
    }

    /// One in another container, or of another user, is not in /proc.
    fn has_unseen_writer(&self) -> bool {
        let start = Instant::now();
        while locks::is_free_of_writers(&self.file) == Some(false) {
            if start.elapsed() > RING_LETS_GO {
                return true;
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        false
    }

    pub fn writing_begins(&mut self) {
        self.holds();
        self.left_as = None;
        self.has_written = true;
    }

    /// Marks the file, if every change so far was the run's own. Where the file system has no extended attributes,
    /// the file needs permission next time.
    pub fn writing_ended(&mut self) {
        if self.left_as.is_some() {
            return;
        }
        // A write within the same tick of the file system's clock would otherwise leave the time as it is.
        if self.holds() {
            let _ = self.file.set_modified(SystemTime::now() - CLOCK_TICK);
        }
        self.left_as = self.file.metadata().ok().as_ref().map(version);
        if self.holds() {
            let _ = set_mark(&self.file);
        }
    }
}
