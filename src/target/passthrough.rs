//! A target as NVMe commands reach it: through its namespace's generic node, past the block layer.
//!
//! The kernel checks nothing on that path. The node spans every partition, cannot be held exclusively, and lets root
//! write through a read-only descriptor. So the block device stays held as for any run, and only [`Namespace::blocks`]
//! turns an offset into LBAs.

use super::Target;
use crate::load::Region;
use crate::nvme::NvmeCli;
use crate::sys::{self, BlockDevice};
use crate::units::{Bytes, text};
use anyhow::{Context, Result, anyhow, bail, ensure};
use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

const NVME_IOCTL_ID: libc::Ioctl = 0x4e40;
/// Sysfs counts a partition's start in these.
const KERNEL_SECTOR: u64 = 512;
/// A read or a write counts its blocks in 16 bits.
const MOST_BLOCKS: u64 = 1 << 16;

#[derive(Clone, Copy, Debug)]
pub struct Namespace {
    pub id: u32,
    /// Nothing splits a command on this path.
    pub transfer_limit: Bytes,
    /// Some kernels refuse a command that uses only part of a registered buffer.
    pub takes_registered_buffers: bool,
    block_bytes: u64,
    /// Where the target begins in the namespace, which is past 0 for a partition.
    start: u64,
    /// Of the target.
    region: Region,
}

/// Never empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BlockRange {
    pub first_lba: u64,
    pub count: u32,
}

impl Namespace {
    /// `None` unless they are whole blocks inside the run's region.
    #[inline]
    pub fn blocks(&self, offset: u64, len: u32) -> Option<BlockRange> {
        let len = u64::from(len);
        let is_whole = len > 0 && (offset | len).is_multiple_of(self.block_bytes);
        if !is_whole || !self.region.holds(offset, len) {
            return None;
        }
        Some(BlockRange {
            first_lba: (self.start + offset) / self.block_bytes,
            count: (len / self.block_bytes) as u32,
        })
    }

    #[cfg(test)]
    pub fn of_partition(start: u64, region: Region) -> Self {
        Self {
            id: 7,
            takes_registered_buffers: true,
            transfer_limit: Bytes::kib(128),
            block_bytes: 4096,
            start,
            region,
        }
    }
}

#[derive(Debug)]
pub struct Passthrough {
    /// Read-only. One that may write is opened through it.
    pub(super) node: File,
    pub namespace: Namespace,
    pub trim_limit: Bytes,
    /// The kernel's counters have these commands, which they do only when told to.
    pub is_counted: bool,
}

/// The nodes beside a namespace's in sysfs are of its own drive, whatever their numbers.
fn open_generic_node(disk: &BlockDevice, id: u32) -> Result<File> {
    for folder in sys::entries(disk.file("device")) {
        let name = sys::file_name(&folder);
        if !name.starts_with("ng") {
            continue;
        }
        let path = Path::new("/dev").join(&name);
        let node =
            File::open(&path).map_err(|error| anyhow!("{}: {}", path.display(), text::cause(&error)))?;
        let number = node.metadata()?.rdev();
        let number = format!("{}:{}", rustix::fs::major(number), rustix::fs::minor(number));
        // SAFETY: it takes no argument, and the node is known to be the driver's.
        let is_own = sys::attribute(folder.join("dev")) == Some(number)
            && unsafe { libc::ioctl(node.as_raw_fd(), NVME_IOCTL_ID) } as u32 == id;
        if is_own {
            return Ok(node);
        }
    }
    bail!("it has no generic node, like /dev/ng0n1, which Linux gives from 5.13")
}

fn check_format(disk: &BlockDevice) -> Result<()> {
    let identity = NvmeCli::new(disk.node()).namespace().map_err(|failure| {
        anyhow!("its format must be read first, which needs root and nvme-cli, and nvme-cli {failure}")
    })?;
    let format = identity.format;
    ensure!(
        identity.metadata_bytes == 0,
        "its LBA format {format} has {} B of metadata with each sector{}, which this engine does not send",
        identity.metadata_bytes,
        if identity.protection > 0 {
            format!(" and protection of type {}", identity.protection)
        } else {
            String::new()
        }
    );
    ensure!(
        identity.sector_bytes == disk.sector().0,
        "its LBA format {format} has sectors of {} B, and Linux takes them for {}",
        identity.sector_bytes,
        disk.sector()
    );
    Ok(())
}

impl Passthrough {
    fn open(block: &BlockDevice, region: Region) -> Result<Self> {
        let disk = block.disk();
        let id = disk.number("nsid").context("Linux gives it no namespace ID")? as u32;
        check_format(&disk)?;
        let block_bytes = disk.sector().0;
        let mut start = 0;
        if block.is_partition() {
            start = block.number("start").context("Linux does not say where it begins")? * KERNEL_SECTOR;
        }
        ensure!(start.is_multiple_of(block_bytes), "it does not begin at a whole sector");
        let queues = disk.queues();
        let least = |name| queues.iter().filter_map(|queue| queue.number(name)).min().unwrap_or(0);
        // A buffer may lie in as many pieces as it has pages.
        let by_pieces = least("queue/max_segments") * rustix::param::page_size() as u64;
        let transfer_limit =
            Bytes::kib(least("queue/max_hw_sectors_kb")).min(Bytes(by_pieces.min(MOST_BLOCKS * block_bytes)));
        Ok(Self {
            node: open_generic_node(&disk, id)?,
            namespace: Namespace {
                id,
                takes_registered_buffers: true,
                transfer_limit,
                block_bytes,
                start,
                region,
            },
            trim_limit: Bytes(least("queue/discard_max_hw_bytes")),
            is_counted: least("queue/iostats_passthrough") == 1,
        })
    }
}

impl Target {
    /// From now on, the descriptors for its loads take NVMe commands.
    pub fn use_passthrough(&mut self) -> Result<()> {
        let opened = match self.device() {
            Some(block) if block.disk().is_nvme() => Passthrough::open(block, self.info.region),
            _ => Err(anyhow!("it is neither an NVMe namespace nor a partition of one")),
        };
        let refusal =
            |why| anyhow!("--engine nvme cannot drive {}: {why}; use --engine uring", self.info.path);
        self.passthrough = Some(opened.map_err(refusal)?);
        Ok(())
    }
}
