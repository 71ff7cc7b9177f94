//! The user behind `sudo`, whose recordings these are.

use super::tool;
use crate::units::Nanos;
use rustix::process::{Gid, Uid};
use std::path::PathBuf;

#[derive(Clone, Copy, Debug)]
pub struct SudoUser {
    uid: Uid,
    gid: Gid,
}

impl SudoUser {
    /// `None` unless this is root by way of sudo.
    pub fn find() -> Option<Self> {
        let id = |name| std::env::var(name).ok()?.parse::<u32>().ok().filter(|id| *id != u32::MAX);
        let invoker = Self { uid: Uid::from_raw(id("SUDO_UID")?), gid: Gid::from_raw(id("SUDO_GID")?) };
        (rustix::process::geteuid().is_root() && !invoker.uid.is_root()).then_some(invoker)
    }

    pub fn home(self) -> Option<PathBuf> {
        let entry = tool::run("getent", &["passwd", &self.uid.as_raw().to_string()], Nanos::secs(5)).ok()?;
        String::from_utf8_lossy(&entry).split(':').nth(5).map(PathBuf::from)
    }

    /// Drops the calling thread, and no other, to this user for good. A link that the user planted in their
    /// own folder then leads nowhere that they could not go themselves.
    pub fn become_on_this_thread(self) -> std::io::Result<()> {
        rustix::thread::set_thread_groups(&[self.gid])?;
        rustix::thread::set_thread_res_gid(self.gid, self.gid, self.gid)?;
        Ok(rustix::thread::set_thread_res_uid(self.uid, self.uid, self.uid)?)
    }

    /// Not every file system has owners, and the file is of use either way.
    pub fn give(self, file: &std::fs::File) {
        let _ = rustix::fs::fchown(file, Some(self.uid), Some(self.gid));
    }
}
