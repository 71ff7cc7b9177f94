//! How a file that iodyno made is known again: an extended attribute with its inode and last change.
//!
//! A copy has another inode, and a file that anything else wrote to has another time, so both need permission.
//! So does one whose run was killed while it wrote, since nothing says who has written to it since.

use super::Origin;
use rustix::fs::{XattrFlags, fgetxattr, fsetxattr};
use std::fs::File;
use std::os::unix::fs::MetadataExt;

const NAME: &str = "user.iodyno";

fn value(file: &File) -> Option<String> {
    file.metadata().ok().map(|meta| format!("{} {}.{}", meta.ino(), meta.mtime(), meta.mtime_nsec()))
}

pub(super) fn origin(file: &File) -> Origin {
    let mut stored = [0; 64];
    let Ok(len) = fgetxattr(file, NAME, &mut stored[..]) else { return Origin::Foreign };
    if value(file).is_some_and(|value| value.as_bytes() == &stored[..len]) {
        Origin::Ours
    } else {
        Origin::Changed
    }
}

/// Where the file system has no such attributes, the file needs permission next time.
pub(super) fn set(file: &File) {
    if let Some(value) = value(file) {
        let _ = fsetxattr(file, NAME, value.as_bytes(), XattrFlags::empty());
    }
}
