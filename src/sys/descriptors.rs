//! What other processes have open, among those that this user may look into.

use super::BlockDevice;
use super::layers::{Birthmark, FileId, StoredFile};
use procfs::process::{
    FDInfo, FDPermissions, FDTarget, MMPermissions, MemoryMap, Process, VmFlags, all_processes,
};
use rustix::fs::{AtFlags, CWD, FileType, Statx, StatxFlags, makedev};
use std::fs::File;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

/// Another process's descriptor of a file or a device node.
pub struct Descriptor {
    pub process: i32,
    info: FDInfo,
}

fn other_processes() -> impl Iterator<Item = Process> {
    let me = std::process::id() as i32;
    let processes = all_processes().into_iter().flatten().flatten();
    // Between fork and exec, a child holds all of this process's descriptors.
    processes.filter(move |process| process.pid != me && !process.stat().is_ok_and(|stat| stat.ppid == me))
}

impl Descriptor {
    pub fn all() -> impl Iterator<Item = Self> {
        let all = other_processes().flat_map(|process| {
            process.fd().into_iter().flatten().flatten().map(move |info| Self { process: process.pid, info })
        });
        all.filter(|descriptor| matches!(descriptor.info.target, FDTarget::Path(_)))
    }

    /// The one by which it was opened.
    pub fn name(&self) -> Option<&Path> {
        if let FDTarget::Path(path) = &self.info.target { Some(path) } else { None }
    }

    pub fn has_name(&self, name: &Path) -> bool {
        self.name() == Some(name)
    }

    fn link(&self) -> PathBuf {
        format!("/proc/{}/fd/{}", self.process, self.info.fd).into()
    }

    /// From what the kernel has at hand, since a dead server would never answer.
    fn status(&self) -> Option<Statx> {
        rustix::fs::statx(
            CWD,
            self.link(),
            AtFlags::STATX_DONT_SYNC,
            StatxFlags::BASIC_STATS | StatxFlags::BTIME,
        )
        .ok()
    }

    fn block_device_number(&self) -> Option<u64> {
        let status = self
            .status()
            .filter(|status| FileType::from_raw_mode(status.stx_mode.into()) == FileType::BlockDevice)?;
        Some(makedev(status.stx_rdev_major, status.stx_rdev_minor))
    }

    /// By any of its names.
    pub fn is_of(&self, file: &StoredFile) -> bool {
        let Some(status) = self.status() else { return false };
        let id =
            FileId { device: makedev(status.stx_dev_major, status.stx_dev_minor), inode: status.stx_ino };
        let has_its_birthmark = file.birthmark.is_some() && file.birthmark == Birthmark::of(&status);
        file.id == Some(id) || (has_its_birthmark && StoredFile::at(self.link()) == *file)
    }

    pub fn is_of_any(&self, blocks: &[&BlockDevice], files: &[&StoredFile]) -> bool {
        let is_of_block = |number| blocks.iter().any(|block| block.device_number() == Some(number));
        self.block_device_number().is_some_and(is_of_block) || files.iter().any(|file| self.is_of(file))
    }

    pub fn has_lock(&self) -> bool {
        let details = std::fs::read_to_string(format!("/proc/{}/fdinfo/{}", self.process, self.info.fd));
        details.is_ok_and(|details| details.contains("\nlock:"))
    }
}

/// The other processes that have any of these nodes open.
pub fn holders(nodes: &[PathBuf]) -> Vec<i32> {
    let open = Descriptor::all().filter(|descriptor| nodes.iter().any(|node| descriptor.has_name(node)));
    let mut processes: Vec<i32> = open.map(|descriptor| descriptor.process).collect();
    processes.dedup();
    processes
}

/// It leads to the same inode, whatever is renamed.
pub fn path_of(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

/// A mapping outlasts its descriptor, and one that is read-only now may not have been.
fn has_shared_mapping(process: &Process, file: &StoredFile) -> bool {
    let is_of_file = |mapping: &MemoryMap| {
        // btrfs and overlays state another device here, whose major number is 0.
        let is_on_its_device = |id: FileId| {
            id.device == makedev(mapping.dev.0 as u32, mapping.dev.1 as u32)
                || rustix::fs::major(id.device) == 0
        };
        file.id.is_some_and(|id| id.inode == mapping.inode && is_on_its_device(id))
            && mapping.perms.contains(MMPermissions::SHARED)
    };
    let may_write =
        |mapping: MemoryMap| is_of_file(&mapping) && mapping.extension.vm_flags.contains(VmFlags::MW);
    // The second list says more, and costs far more.
    process.maps().iter().flatten().any(is_of_file)
        && process.smaps().map_or(true, |all| all.into_iter().any(may_write))
}

/// Whether a process can write to the file now that is not among those that started this one.
pub fn has_writer_besides_callers(file: &File) -> bool {
    let parent_of = |process: &i32| Some(Process::new(*process).ok()?.stat().ok()?.ppid);
    let callers: Vec<i32> = std::iter::successors(Some(std::process::id() as i32), parent_of).collect();
    let file = StoredFile::at(path_of(file));
    let mut others = Descriptor::all().filter(|descriptor| !callers.contains(&descriptor.process));
    others.any(|descriptor| descriptor.info.mode().contains(FDPermissions::WRITE) && descriptor.is_of(&file))
}

/// Whether another process can write to the file now.
pub fn has_other_writer(file: &File) -> bool {
    let file = StoredFile::at(path_of(file));
    Descriptor::all()
        .any(|descriptor| descriptor.info.mode().contains(FDPermissions::WRITE) && descriptor.is_of(&file))
        || other_processes().any(|process| has_shared_mapping(&process, &file))
}
