//! How a file that iodyno made is known to be still its own: within a run, and from one run to the next.
//!
//! Between runs an extended attribute holds its inode and last change. A copy has another inode, and a file that
//! anything else wrote to has another time, so both need permission. So does one whose run was killed while it
//! wrote, since nothing says who has written to it since.

use super::FileOrigin;
use crate::sys::{descriptors, upper_name};
use rustix::fs::{XattrFlags, fsetxattr, getxattr, inotify};
use std::fs::{File, Metadata};
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

const NAME: &str = "user.iodyno";

fn version(metadata: std::io::Result<Metadata>) -> Option<String> {
    metadata.ok().map(|meta| format!("{} {}.{}", meta.ino(), meta.mtime(), meta.mtime_nsec()))
}

/// It does not open the file, which would break a lease on it.
pub(super) fn origin(file: &Path) -> FileOrigin {
    let mut stored = [0; 64];
    let Ok(len) = getxattr(file, NAME, &mut stored[..]) else { return FileOrigin::Foreign };
    if version(file.metadata()).is_some_and(|version| version.as_bytes() == &stored[..len]) {
        FileOrigin::Ours
    } else {
        FileOrigin::Changed
    }
}

/// Tells a run's own changes to its file from anybody else's.
///
/// While the run does not write, the file's time shows them. While it does, only the kernel can: it says when a
/// descriptor that could write is closed, and the run keeps its own open to the end.
#[derive(Debug)]
pub(super) struct FileOwnership {
    file: File,
    /// The file as the run last left it. `None` while the run writes.
    left_as: Option<String>,
    /// `None` where the kernel has no watch to spare.
    closed_writers: Option<OwnedFd>,
    has_written: bool,
    lost: bool,
}

impl FileOwnership {
    pub fn watch(file: &File) -> std::io::Result<Self> {
        let watch = || {
            let events = inotify::init(inotify::CreateFlags::CLOEXEC | inotify::CreateFlags::NONBLOCK)?;
            let path = descriptors::path_of(file);
            inotify::add_watch(&events, &path, inotify::WatchFlags::CLOSE_WRITE)?;
            // An overlay is not told of a write by this name. Only those outside a container can reach it.
            if let Some(upper) = upper_name(&path) {
                let _ = inotify::add_watch(&events, upper, inotify::WatchFlags::CLOSE_WRITE);
            }
            rustix::io::Result::Ok(events)
        };
        Ok(Self {
            closed_writers: watch().ok(),
            left_as: version(file.metadata()),
            file: file.try_clone()?,
            has_written: false,
            lost: false,
        })
    }

    /// Looks again. Once lost, the file stays lost.
    pub fn holds(&mut self) -> bool {
        if let Some(events) = &self.closed_writers {
            self.lost |= rustix::io::ioctl_fionread(events) != Ok(0);
        }
        self.lost |= self.left_as.is_some() && self.left_as != version(self.file.metadata());
        !self.lost
    }

    /// At the end of the run, takes the mark off if a writer is still there that may have written under cover of ours.
    /// `is_used` says that a loop device or swap is on it.
    pub fn close(&mut self, is_used: bool) {
        if self.has_written && (is_used || !self.holds() || descriptors::has_other_writer(&self.file)) {
            self.lost = true;
            let _ = fsetxattr(&self.file, NAME, b"changed", XattrFlags::REPLACE);
        }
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
        self.left_as = version(self.file.metadata());
        if self.holds()
            && let Some(version) = &self.left_as
        {
            let _ = fsetxattr(&self.file, NAME, version.as_bytes(), XattrFlags::empty());
        }
    }
}
