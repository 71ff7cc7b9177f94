//! How a file that iodyno made is known again: an extended attribute with its inode and last change.
//!
//! A copy has another inode, and a file that anything else wrote to has another time, so both need permission.

use super::Origin;
use rustix::fs::{XattrFlags, fgetxattr, fsetxattr};
use std::fs::File;
use std::os::unix::fs::MetadataExt;

const NAME: &str = "user.iodyno";

/// While a run may write, and after one that was killed, the time is not known.
fn value(file: &File, in_use: bool) -> Option<String> {
    let meta = file.metadata().ok()?;
    let state = if in_use { "open".into() } else { format!("{}.{}", meta.mtime(), meta.mtime_nsec()) };
    Some(format!("{} {state}", meta.ino()))
}

pub(super) fn origin(file: &File) -> Origin {
    let mut stored = [0; 64];
    let Ok(len) = fgetxattr(file, NAME, &mut stored[..]) else { return Origin::Foreign };
    let matches = |in_use| value(file, in_use).is_some_and(|value| value.as_bytes() == &stored[..len]);
    if matches(false) || matches(true) { Origin::Ours } else { Origin::Changed }
}

/// Where the file system has no such attributes, the file needs permission next time.
pub(super) fn set(file: &File, in_use: bool) {
    if let Some(value) = value(file, in_use) {
        let _ = fsetxattr(file, NAME, value.as_bytes(), XattrFlags::empty());
    }
}
