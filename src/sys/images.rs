//! Images that are mounted with no loop device. The table of mounts may name them wrongly, or not at all.

use super::descriptors::Descriptor;
use super::mounts::Mount;
use super::{BlockDevice, StoredFile, entries, file_name};
use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

const EROFS_MAGIC: [u8; 4] = 0xe0f5_e1e2_u32.to_le_bytes();
const EROFS_SUPERBLOCK_OFFSET: u64 = 1024;
const EROFS_SUPERBLOCK_BYTES: usize = 128;
const EROFS_EXTRA_DEVICES: std::ops::Range<usize> = 86..88;
/// libc has no name for it.
const F_SETSIG: i32 = 10;

/// The FUSE driver that has any of these open, if one has.
pub fn fuse_driver_of(blocks: &[&BlockDevice], files: &[&StoredFile]) -> Option<i32> {
    let descriptors: Vec<Descriptor> = Descriptor::all().collect();
    let drivers: Vec<i32> = descriptors
        .iter()
        .filter(|each| each.has_name(Path::new("/dev/fuse")))
        .map(|each| each.process)
        .collect();
    let is_on_it = |each: &&Descriptor| drivers.contains(&each.process) && each.is_of_any(blocks, files);
    descriptors.iter().find(is_on_it).map(|each| each.process)
}

/// The kernel lists every erofs here, in any container and after a lazy unmount, by its device if it has one.
fn has_erofs_on_file() -> bool {
    let is_on_file = |name: String| name != "features" && !Path::new("/sys/class/block").join(name).exists();
    entries("/sys/fs/erofs").iter().map(|entry| file_name(entry)).any(is_on_file)
}

fn erofs_superblock(image: &Path) -> Option<[u8; EROFS_SUPERBLOCK_BYTES]> {
    let mut superblock = [0; EROFS_SUPERBLOCK_BYTES];
    let image = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(image).ok()?;
    image.read_exact_at(&mut superblock, EROFS_SUPERBLOCK_OFFSET).ok()?;
    superblock.starts_with(&EROFS_MAGIC).then_some(superblock)
}

/// Nothing says which file such a mount reads, so any erofs image may be the one.
pub fn may_be_mounted_erofs(file: &StoredFile) -> bool {
    has_erofs_on_file() && erofs_superblock(&file.path).is_some()
}

/// Whether an erofs that is mounted straight from a file keeps data in other files, which nothing names.
pub fn has_erofs_data_apart() -> bool {
    let has_more_files = |mount: &Mount| {
        let superblock = erofs_superblock(Path::new(&mount.source));
        superblock.is_some_and(|superblock| superblock[EROFS_EXTRA_DEVICES] != [0, 0])
    };
    let is_on_file = |mount: &&Mount| mount.kind == "erofs" && mount.blocks().is_empty();
    has_erofs_on_file() && Mount::all().iter().filter(is_on_file).any(has_more_files)
}

/// The data of an erofs can lie in a plain file, which only the kernel has open. `only` is this process's one descriptor of it.
pub fn may_hold_erofs_data(only: &File, file: &StoredFile) -> bool {
    if !has_erofs_on_file() {
        return false;
    }
    // A lease is given only to a file's one opener. SIGURG does no harm if another comes in that moment.
    // SAFETY: the calls take no pointers.
    let is_open_elsewhere = unsafe {
        libc::fcntl(only.as_raw_fd(), F_SETSIG, libc::SIGURG);
        let is_refused = libc::fcntl(only.as_raw_fd(), libc::F_SETLEASE, libc::F_WRLCK) != 0
            && std::io::Error::last_os_error().kind() == std::io::ErrorKind::WouldBlock;
        libc::fcntl(only.as_raw_fd(), libc::F_SETLEASE, libc::F_UNLCK);
        is_refused
    };
    is_open_elsewhere && !Descriptor::all().any(|descriptor| descriptor.is_of(file))
}
