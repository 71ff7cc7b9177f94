//! Other programs' locks on files and device nodes: flock, POSIX, OFD and leases.

use super::descriptors::Descriptor;
use super::layers::{FileId, StoredFile};
use super::mounts::Mount;
use crate::units::text;
use std::ffi::OsStr;
use std::fs::{File, TryLockError};
use std::io::ErrorKind;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

pub struct FileLock {
    file: FileId,
    pub is_lease: bool,
    /// An OFD lock has none.
    process: Option<u32>,
}

/// From a line such as `1: POSIX  ADVISORY  WRITE 412 08:01:7864448 128 128`.
fn parse(line: &str) -> Option<FileLock> {
    let words: Vec<&str> = line.split_whitespace().collect();
    let [.., process, file, _first_byte, _last_byte] = words.as_slice() else { return None };
    let mut numbers = file.split(':');
    let major = u32::from_str_radix(numbers.next()?, 16).ok()?;
    let minor = u32::from_str_radix(numbers.next()?, 16).ok()?;
    Some(FileLock {
        file: FileId { device: rustix::fs::makedev(major, minor), inode: numbers.next()?.parse().ok()? },
        is_lease: words.contains(&"LEASE") || words.contains(&"DELEG"),
        process: process.parse().ok(),
    })
}

impl FileLock {
    /// It opens no file, which would break a lease. It takes some milliseconds.
    pub fn all() -> Vec<Self> {
        std::fs::read_to_string("/proc/locks").unwrap_or_default().lines().filter_map(parse).collect()
    }

    pub fn is_on(&self, file: &StoredFile) -> bool {
        let Some(id) = file.id.filter(|id| id.inode == self.file.inode) else { return false };
        // On btrfs and overlayfs, a file states another device number than its file system has.
        id.device == self.file.device
            || Mount::holding(&file.path).is_some_and(|mount| mount.number == self.file.device)
    }

    pub fn describe(&self, name: &str) -> String {
        let who = self.process.map_or("another program".into(), |process| format!("process {process}"));
        if self.is_lease {
            format!("{who} has a lease on {name}")
        } else {
            format!("{who} has locked {name}")
        }
    }
}

/// Whether any part has a POSIX or an OFD lock. This also sees those of other containers and other machines.
pub fn has_record_lock(file: &File) -> bool {
    let mut lock = libc::flock {
        l_type: libc::F_WRLCK as _,
        l_whence: libc::SEEK_SET as _,
        l_start: 0,
        l_len: 0,
        l_pid: 0,
    };
    // SAFETY: the lock outlives the call.
    let result = unsafe { libc::fcntl(file.as_raw_fd(), libc::F_OFD_GETLK, &mut lock) };
    result == 0 && i32::from(lock.l_type) != libc::F_UNLCK
}

/// By a lock of any kind but a lease. It takes and drops a lock of its own, so it is not for a file that the run has locked.
pub fn is_locked(file: &File) -> bool {
    match file.try_lock() {
        Err(TryLockError::WouldBlock) => return true,
        Ok(()) => drop(file.unlock()),
        // Not every file system has locks.
        Err(TryLockError::Error(_)) => {}
    }
    has_record_lock(file)
}

fn database_of(journal: &Path) -> Option<PathBuf> {
    let name = journal.as_os_str().as_bytes();
    let database = name.strip_suffix(b"-wal").or(name.strip_suffix(b"-journal"))?;
    Some(OsStr::from_bytes(database).into())
}

/// SQLite locks a database, and not the journal beside it, which holds its latest commits. It keeps that open.
pub fn on_journals(files: &[&StoredFile]) -> Vec<String> {
    let mut uses = Vec::new();
    if files.is_empty() {
        return uses;
    }
    for descriptor in Descriptor::all() {
        if descriptor.name().and_then(database_of).is_some() && descriptor.is_of_any(&[], files) {
            uses.push(format!("process {} has it open as the journal of a database", descriptor.process));
        }
    }
    // Another user's descriptors cannot be seen.
    let databases: Vec<StoredFile> =
        files.iter().filter_map(|file| database_of(&file.path)).map(StoredFile::at).collect();
    if uses.is_empty() { on_files(&databases) } else { uses }
}

/// Words for the other programs' locks on these files.
pub fn on_files(files: &[StoredFile]) -> Vec<String> {
    let listed = if files.is_empty() { Vec::new() } else { FileLock::all() };
    let mut uses = Vec::new();
    for file in files {
        let name = text::plain(&file.path.to_string_lossy());
        if let Some(lock) = listed.iter().find(|lock| lock.is_on(file)) {
            uses.push(lock.describe(&name));
        } else if file.metadata().is_some() {
            // The list leaves out the locks of other PID namespaces.
            let opened = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(&file.path);
            if opened.map_or_else(|error| error.kind() == ErrorKind::WouldBlock, |opened| is_locked(&opened))
            {
                uses.push(format!("another program has locked {name}"));
            }
        }
    }
    uses
}

/// Whether the file is open for writing, in any container, which the kernel shows by refusing a lease on it. `file` is
/// read-only. `None` where it cannot say: it tells only the file's owner, and a server may refuse for any reason.
pub fn has_writer(file: &File) -> Option<bool> {
    const F_SETSIG: i32 = 10;
    let control = |command: i32, argument: i32| {
        // SAFETY: these commands take a number.
        unsafe { libc::fcntl(file.as_raw_fd(), command, argument) == 0 }
    };
    // The usual signal for a broken lease would end the process.
    if is_remote(file) || !control(F_SETSIG, libc::SIGURG) {
        return None;
    }
    if control(libc::F_SETLEASE, libc::F_RDLCK) {
        control(libc::F_SETLEASE, libc::F_UNLCK);
        return Some(false);
    }
    (std::io::Error::last_os_error().kind() == ErrorKind::WouldBlock).then_some(true)
}

/// Whether other machines may write to it.
pub fn is_remote(file: &File) -> bool {
    const NFS_CIFS_SMB2_AND_CEPH: [u32; 4] = [0x6969, 0xff53_4d42, 0xfe53_4d42, 0x00c3_6400];
    rustix::fs::fstatfs(file).is_ok_and(|of| NFS_CIFS_SMB2_AND_CEPH.contains(&(of.f_type as u32)))
}
