//! One step down from a block device: to a partition's disk, a loop device's file, or the members of a volume.

use super::mapper::{self, TableLine};
use super::{BlockDevice, mounts};
use rustix::fs::{Statx, StatxFlags};
use std::ffi::OsString;
use std::fs::{File, Metadata};
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

const SECTOR: u64 = 512;

const LOOP_GET_STATUS64: u32 = 0x4c05;
/// The kernel's `loop_info64` is so many words, and begins with the file's device, inode and own device number.
const LOOP_INFO_WORDS: usize = 29;
/// Each names its devices with the sector at which it begins on them.
const PLAIN_TABLE_KINDS: [&str; 8] =
    ["linear", "striped", "delay", "flakey", "dust", "crypt", "zero", "error"];

/// What a file is, under any of its names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FileId {
    pub device: u64,
    pub inode: u64,
}

impl FileId {
    pub fn of(metadata: &Metadata) -> Self {
        Self { device: metadata.dev(), inode: metadata.ino() }
    }
}

#[derive(Clone, Debug)]
pub struct StoredFile {
    /// `None` for one that is yet to be made, or whose name has gone and that only root could ask about.
    pub id: Option<FileId>,
    pub path: PathBuf,
    pub birthmark: Option<Birthmark>,
    is_on_overlay: bool,
}

/// When a file was made, and its size. An overlay shows these unchanged, under another device number and inode.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Birthmark(SystemTime, u64);

impl Birthmark {
    pub fn of(status: &Statx) -> Option<Self> {
        let since_1970 = Duration::new(status.stx_btime.tv_sec.try_into().ok()?, status.stx_btime.tv_nsec);
        StatxFlags::from_bits_retain(status.stx_mask)
            .contains(StatxFlags::BTIME)
            .then_some(Self(UNIX_EPOCH + since_1970, status.stx_size))
    }
}

impl StoredFile {
    pub fn at(path: PathBuf) -> Self {
        Self::known_as(path.metadata().ok().as_ref().map(FileId::of), path)
    }

    pub fn known_as(id: Option<FileId>, path: PathBuf) -> Self {
        let mut file = Self { id, path, birthmark: None, is_on_overlay: false };
        if let Some(metadata) = file.metadata() {
            file.birthmark = metadata.created().ok().map(|born| Birthmark(born, metadata.len()));
            file.is_on_overlay = rustix::fs::statfs(&file.path)
                .is_ok_and(|system| system.f_type == libc::OVERLAYFS_SUPER_MAGIC);
        }
        file
    }

    /// Unless its name now leads to another file.
    pub fn metadata(&self) -> Option<Metadata> {
        self.path.metadata().ok().filter(|metadata| Some(FileId::of(metadata)) == self.id)
    }
}

impl PartialEq for StoredFile {
    fn eq(&self, other: &Self) -> bool {
        let Some((own, others)) = self.id.zip(other.id) else {
            return self.id == other.id && self.path == other.path;
        };
        let is_seen_through_overlay =
            own.device != others.device && (self.is_on_overlay || other.is_on_overlay);
        own == others
            || (is_seen_through_overlay && self.birthmark.is_some() && self.birthmark == other.birthmark)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Storage {
    Device(BlockDevice),
    File(StoredFile),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    /// Byte for byte, in order.
    Linear,
    /// It fills the lower range, but not in order.
    Striped,
    /// Somewhere in the lower range, which others may have parts of too, as in a thin pool.
    Unknown,
}

/// Where some bytes of a device lie on what is below it.
#[derive(Clone, Debug)]
pub struct Mapping {
    pub bytes: Range<u64>,
    pub lower: Storage,
    pub lower_bytes: Range<u64>,
    pub layout: Layout,
}

impl Mapping {
    pub(super) fn linear(block: &BlockDevice, lower: Storage, start: u64) -> Self {
        let size = block.size().0;
        Self { bytes: 0..size, lower, lower_bytes: start..start.saturating_add(size), layout: Layout::Linear }
    }
}

/// The kernel knows the file by its inode. Its name may have been removed, or belong to another mount namespace.
fn ask_for_backing(block: &BlockDevice, path: PathBuf) -> Option<Storage> {
    let node = File::open(block.node()).ok()?;
    let mut info = [0u64; LOOP_INFO_WORDS];
    let is_right_node = Some(node.metadata().ok()?.rdev()) == block.device_number();
    // SAFETY: the array is as large as what the kernel writes.
    if !is_right_node
        || unsafe { libc::ioctl(node.as_raw_fd(), LOOP_GET_STATUS64 as _, info.as_mut_ptr()) } != 0
    {
        return None;
    }
    let [device, inode, own_number, ..] = info;
    Some(match BlockDevice::numbered(own_number) {
        Some(lower) => Storage::Device(lower),
        None => Storage::File(StoredFile::known_as(Some(FileId { device, inode }), path)),
    })
}

fn of_loop(block: &BlockDevice) -> Option<Mapping> {
    let mut name = std::fs::read(block.file("loop/backing_file")).ok()?;
    name.pop_if(|last| *last == b'\n');
    let path = PathBuf::from(OsString::from_vec(name));
    let by_name = || {
        mounts::block_at(&path).map_or_else(|| Storage::File(StoredFile::at(path.clone())), Storage::Device)
    };
    let lower = ask_for_backing(block, path.clone()).unwrap_or_else(by_name);
    Some(Mapping::linear(block, lower, block.number("loop/offset").unwrap_or(0)))
}

fn of_table_line(line: &TableLine) -> Option<Vec<Mapping>> {
    if !PLAIN_TABLE_KINDS.contains(&line.kind.as_str()) {
        return None;
    }
    let words: Vec<&str> = line.arguments.split(' ').collect();
    let is_striped = line.kind == "striped";
    let stripes: u64 = if is_striped { words[0].parse().ok()? } else { 1 };
    let mut mappings = Vec::new();
    for pair in words.windows(2).filter(|pair| pair[0].contains(':')) {
        let Some(lower) = BlockDevice::at(format!("/sys/dev/block/{}", pair[0])) else { continue };
        let start = pair[1].parse::<u64>().ok()? * SECTOR;
        mappings.push(Mapping {
            bytes: line.first_sector * SECTOR..(line.first_sector + line.sectors) * SECTOR,
            lower: Storage::Device(lower),
            lower_bytes: start..start + line.sectors.checked_div(stripes)? * SECTOR,
            layout: if stripes > 1 { Layout::Striped } else { Layout::Linear },
        });
    }
    Some(mappings)
}

fn of_table(block: &BlockDevice) -> Option<Vec<Mapping>> {
    let lines: Option<Vec<_>> = mapper::table(block)?.iter().map(of_table_line).collect();
    Some(lines?.concat())
}

/// Empty for a drive.
pub(super) fn below(block: &BlockDevice) -> Vec<Mapping> {
    if block.is_partition() {
        return vec![Mapping::linear(
            block,
            Storage::Device(block.disk()),
            block.number("start").unwrap_or(0) * SECTOR,
        )];
    }
    if let Some(mapping) = of_loop(block) {
        return vec![mapping];
    }
    let somewhere_on = |member: BlockDevice| Mapping {
        bytes: 0..block.size().0,
        lower_bytes: 0..member.size().0,
        lower: Storage::Device(member),
        layout: Layout::Unknown,
    };
    of_table(block).unwrap_or_else(|| block.linked("slaves").into_iter().map(somewhere_on).collect())
}
