//! Who is using a device or file. For devices this gives the words; the kernel's exclusive open decides.

use super::mounts::{Mount, block_at, unescape};
use super::{BlockDevice, CounterSource};
use crate::units::text;
use procfs::process::{FDInfo, FDPermissions, FDTarget, all_processes};
use std::fs::{File, Metadata};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::Duration;

/// How long a device is watched to see whether it is idle.
const IDLE_WATCH: Duration = Duration::from_secs(1);

fn swaps() -> Vec<String> {
    let table = std::fs::read_to_string("/proc/swaps").unwrap_or_default();
    table.lines().skip(1).filter_map(|line| line.split_whitespace().next()).map(unescape).collect()
}

fn loops() -> impl Iterator<Item = (BlockDevice, PathBuf)> {
    BlockDevice::all().into_iter().filter_map(|block| {
        let backing = std::fs::read_to_string(block.file("loop/backing_file")).ok()?;
        Some((block, backing.trim_end_matches('\n').into()))
    })
}

pub fn with_partitions(block: &BlockDevice) -> Vec<BlockDevice> {
    [vec![block.clone()], block.partitions()].concat()
}

/// Uses that the kernel guards with an exclusive claim.
pub fn claims(block: &BlockDevice) -> Vec<String> {
    let mounts: Vec<_> = Mount::all().into_iter().map(|mount| (mount.blocks(), mount.point)).collect();
    let swaps: Vec<_> = swaps().iter().filter_map(block_at).collect();
    let mut uses = Vec::new();
    for part in with_partitions(block) {
        let name = part.name();
        if let Some((_, point)) = mounts.iter().find(|(blocks, _)| blocks.contains(&part)) {
            uses.push(format!("{name} is mounted on {}", text::plain(&point.to_string_lossy())));
        }
        if swaps.contains(&part) {
            uses.push(format!("{name} is swap"));
        }
        uses.extend(part.linked("holders").iter().map(|holder| {
            let kind = match holder.get("dm/uuid").unwrap_or_default().split('-').next() {
                _ if holder.get("md/level").is_some() => "the md array",
                Some("LVM") => "the LVM volume",
                Some("CRYPT") => "the encrypted volume",
                _ => "the device",
            };
            let alias = holder.get("dm/name").map(|alias| format!(" ({alias})")).unwrap_or_default();
            format!("{name} is part of {kind} {}{alias}", holder.name())
        }));
    }
    uses
}

/// Uses that the kernel does not guard: a loop device claims nothing.
pub fn unclaimed(block: &BlockDevice) -> Vec<String> {
    let overlapping = [with_partitions(block), vec![block.disk()]].concat();
    let own_file = loops().find(|(device, _)| *device == block.disk()).map(|(_, file)| file);
    let use_by = |(device, file): (BlockDevice, PathBuf)| {
        if let Some(part) = block_at(&file).filter(|part| overlapping.contains(part)) {
            return Some(format!("{} backs {}", part.name(), device.name()));
        }
        let twin = device != block.disk() && own_file.as_ref() == Some(&file);
        if !twin {
            return None;
        }
        claims(&device).first().map(|claim| format!("its file also backs {claim}"))
    };
    loops().filter_map(use_by).collect()
}

pub fn of_device(block: &BlockDevice) -> Vec<String> {
    [claims(block), unclaimed(block)].concat()
}

/// What depends on the other namespaces of a drive's controller, besides this process.
pub fn of_siblings(drive: &BlockDevice) -> Vec<String> {
    let siblings = drive.siblings();
    let uses: Vec<String> = siblings.iter().flat_map(of_device).collect();
    if uses.is_empty() && !siblings.is_empty() {
        let parts: Vec<BlockDevice> = siblings.iter().flat_map(with_partitions).collect();
        for (process, descriptor) in others_descriptors() {
            let FDTarget::Path(path) = &descriptor.target else { continue };
            if let Some(part) = parts.iter().find(|part| part.node() == *path) {
                return vec![format!("{} is open in process {process}", part.name())];
            }
            if let Some(sibling) = siblings.iter().find(|sibling| sibling.passthrough_node() == *path) {
                return vec![format!("{} is open in process {process}", sibling.name())];
            }
        }
    }
    uses
}

/// The other processes that have any of these nodes open.
pub fn holders(nodes: &[PathBuf]) -> Vec<i32> {
    let mut processes = Vec::new();
    for (process, descriptor) in others_descriptors() {
        if matches!(&descriptor.target, FDTarget::Path(path) if nodes.contains(path)) {
            processes.push(process);
        }
    }
    processes.dedup();
    processes
}

/// Waits a while, unless there is nothing to watch.
pub fn doing_io(blocks: &[BlockDevice]) -> Vec<String> {
    if blocks.is_empty() {
        return Vec::new();
    }
    let count = |block| CounterSource::of(block)?.read();
    let before: Vec<_> = blocks.iter().map(count).collect();
    std::thread::sleep(IDLE_WATCH);
    let mut uses = Vec::new();
    for (block, before) in blocks.iter().zip(before) {
        if count(block) != before || before.is_some_and(|counters| counters.in_flight > 0) {
            uses.push(format!("{} is doing I/O", block.name()));
        }
    }
    uses
}

pub fn of_file(file: &Metadata) -> Vec<String> {
    let same = |path: &PathBuf| {
        std::fs::metadata(path).is_ok_and(|m| (m.dev(), m.ino()) == (file.dev(), file.ino()))
    };
    let as_swap = swaps().into_iter().map(PathBuf::from).filter(same).map(|_| "it is swap".to_owned());
    as_swap
        .chain(
            loops().filter(|(_, path)| same(path)).map(|(device, _)| format!("it backs {}", device.name())),
        )
        .collect()
}

/// Whether another process has the file open for writing, among those that this user may look into.
pub fn has_other_writer(file: &File) -> bool {
    // By name, since asking for the inode behind somebody's descriptor could wait on a dead server.
    let Ok(name) = std::fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd())) else { return false };
    others_descriptors().any(|(_, descriptor)| {
        let is_the_file = matches!(&descriptor.target, FDTarget::Path(path) if *path == name);
        is_the_file && descriptor.mode().contains(FDPermissions::WRITE)
    })
}

/// Each with its process's ID.
fn others_descriptors() -> impl Iterator<Item = (i32, FDInfo)> {
    let me = std::process::id() as i32;
    let processes = all_processes().into_iter().flatten().flatten();
    // Between fork and exec, a child holds all of this process's descriptors.
    let others = processes
        .filter(move |process| process.pid != me && !process.stat().is_ok_and(|stat| stat.ppid == me));
    others.flat_map(|process| {
        process.fd().into_iter().flatten().flatten().map(move |descriptor| (process.pid, descriptor))
    })
}
