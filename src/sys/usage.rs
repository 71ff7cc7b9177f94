//! Who is using a device or a file, or any of the storage under it.

use super::descriptors::Descriptor;
use super::layers::{FileId, Mapping, Storage, StoredFile};
use super::mounts::{self, Mount, block_at, unescape};
use super::storage::{Footprint, StorageMap};
use super::{BlockDevice, CounterSource, file_name};
use super::{images, locks};
use crate::units::text;
use std::collections::HashMap;
use std::fs::{File, Metadata};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

pub const MAY_BE_EROFS: &str = "an erofs is mounted straight from a file, which may be this one";
/// How long a device is watched to see whether it is idle.
const IDLE_WATCH: Duration = Duration::from_secs(1);

fn swaps() -> Vec<PathBuf> {
    let table = std::fs::read_to_string("/proc/swaps").unwrap_or_default();
    table
        .lines()
        .skip(1)
        .filter_map(|line| line.split_whitespace().next())
        .map(|name| unescape(name).into())
        .collect()
}

fn name_of(storage: &Storage, target: &Storage) -> String {
    match storage {
        Storage::File(_) if storage == target => "it".into(),
        Storage::Device(block) => block.name(),
        Storage::File(file) => text::plain(&file.path.to_string_lossy()),
    }
}

/// For a loop device, a mapped one or an array.
fn describe_stacked(block: &BlockDevice, lower: &str) -> String {
    let kind = match block.get("dm/uuid").unwrap_or_default().split('-').next() {
        _ if block.is_loop() => return format!("{lower} backs {}", block.name()),
        _ if block.get("md/level").is_some() => "the md array",
        Some("LVM") => "the LVM volume",
        Some("CRYPT") => "the encrypted volume",
        _ => "the device",
    };
    let alias = block.get("dm/name").map(|alias| format!(" ({alias})")).unwrap_or_default();
    format!("{lower} is part of {kind} {}{alias}", block.name())
}

/// The devices through which some of these bytes can be reached.
fn views_of<'a>(map: &'a StorageMap, footprint: &Footprint) -> Vec<&'a BlockDevice> {
    map.devices
        .iter()
        .filter(|block| footprint.overlaps(&map.footprint(&Storage::Device((*block).clone()))))
        .collect()
}

/// The mounts, swap and other devices that lie on any part of it, or of what it lies on.
pub fn in_kernel(map: &StorageMap, storage: &Storage) -> Vec<String> {
    let footprint = map.footprint(storage);
    let views = views_of(map, &footprint);
    let mounts = if views.is_empty() { Vec::new() } else { Mount::all() };
    let mounts: Vec<_> = mounts.into_iter().map(|mount| (mount.blocks(), mount.point)).collect();
    let mut uses = Vec::new();
    for swap in swaps() {
        let swap = block_at(&swap).map_or_else(|| Storage::File(StoredFile::at(swap)), Storage::Device);
        if footprint.overlaps(&map.footprint(&swap)) {
            uses.push(format!("{} is swap", name_of(&swap, storage)));
        }
    }
    for block in views {
        if let Some((_, point)) = mounts.iter().find(|(blocks, _)| blocks.contains(block)) {
            uses.push(format!("{} is mounted on {}", block.name(), text::plain(&point.to_string_lossy())));
        }
        if block.is_partition() || block.is_physical() || footprint.devices().any(|own| own == block) {
            continue;
        }
        // LVM keeps an idle device over the whole of a thin pool, beside the volumes in it.
        let is_in_the_way = block.is_loop()
            || !block.linked("holders").is_empty()
            || footprint.is_surely_reached_by(&map.footprint(&Storage::Device(block.clone())));
        let mut lower = map.below(block).iter().map(|mapping| &mapping.lower);
        if is_in_the_way && let Some(lower) = lower.find(|lower| footprint.overlaps(&map.footprint(lower))) {
            uses.push(describe_stacked(block, &name_of(lower, storage)));
        }
    }
    uses
}

pub fn of_device(map: &StorageMap, block: &BlockDevice) -> Vec<String> {
    in_kernel(map, &Storage::Device(block.clone()))
}

/// For each device, what people know it by: the mounts and swap that lie on it, or else the devices or the file.
pub fn contents(blocks: &[BlockDevice]) -> Vec<String> {
    let mut places = HashMap::<BlockDevice, String>::new();
    for mount in Mount::all() {
        for block in mount.blocks() {
            places.entry(block).or_insert_with(|| mount.point.to_string_lossy().into_owned());
        }
    }
    places.extend(swaps().iter().filter_map(block_at).map(|block| (block, "swap".into())));
    let describe = |block: &BlockDevice| {
        let mut found: Vec<String> = Vec::new();
        let mut waiting = vec![block.clone()];
        while let Some(next) = waiting.pop() {
            let above = [next.partitions(), next.linked("holders")].concat();
            match places.get(&next) {
                Some(place) => found.push(place.clone()),
                None if above.is_empty() && next.disk() != block.disk() => {
                    found.push(next.get("dm/name").unwrap_or_else(|| next.name()));
                }
                None => {}
            }
            waiting.extend(above.into_iter().rev());
        }
        found.dedup();
        if found.is_empty() {
            found.extend(block.get("loop/backing_file").map(|file| file_name(Path::new(&file))));
        }
        text::plain(&found.join(", "))
    };
    blocks.iter().map(describe).collect()
}

/// Words for the mounts that read these themselves, with no loop device between.
pub fn mounted_images(blocks: &[&BlockDevice], files: &[&StoredFile]) -> Vec<String> {
    let mut uses = Vec::from_iter(
        images::fuse_driver_of(blocks, files)
            .map(|process| format!("process {process} has it mounted through FUSE")),
    );
    if files.iter().any(|file| images::may_be_mounted_erofs(file)) {
        uses.push(MAY_BE_EROFS.into());
    }
    uses
}

fn claim(block: &BlockDevice) -> std::io::Result<File> {
    File::options().read(true).custom_flags(libc::O_EXCL).open(block.node())
}

/// As by a mount in another container, which no table here lists.
fn is_claimed(block: &BlockDevice) -> bool {
    let is_held = |block: &BlockDevice| !block.linked("holders").is_empty();
    if is_held(block) || is_held(&block.disk()) {
        return false;
    }
    if !claim(block).is_err_and(|error| error.kind() == std::io::ErrorKind::ResourceBusy) {
        return false;
    }
    // Any part's claim holds its whole disk too. Nobody has the whole disk if a part is free, or is known to be another's.
    let mounted: Vec<BlockDevice> = Mount::all().iter().flat_map(Mount::blocks).collect();
    !block.partitions().iter().any(|part| is_held(part) || mounted.contains(part) || claim(part).is_ok())
}

/// Locks and claims on whatever shares bytes with a device, apart from claims on its own disk. `node` is its name.
pub fn by_programs(map: &StorageMap, block: &BlockDevice, node: &Path) -> Vec<String> {
    let footprint = map.footprint(&Storage::Device(block.clone()));
    let mut files: Vec<StoredFile> = footprint.files().cloned().collect();
    files.push(StoredFile::at(node.into()));
    let views = views_of(map, &footprint);
    let mut uses = Vec::new();
    for view in &views {
        if view.node() != node {
            files.push(StoredFile::at(view.node()));
        }
        if view.disk() != block.disk() && is_claimed(view) {
            uses.push(format!("another program holds {} exclusively", view.name()));
        }
    }
    uses.extend(locks::on_files(&files));
    uses.extend(locks::on_journals(&footprint.files().collect::<Vec<_>>()));
    uses.extend(mounted_images(&views, &footprint.files().collect::<Vec<_>>()));
    // A loop device has its file open itself, which hides whether the kernel has too.
    if footprint.files().next().is_some() && images::has_erofs_data_apart() {
        uses.push(MAY_BE_EROFS.into());
    }
    if uses.is_empty() {
        uses.extend(locks_by_other_names(&views, &footprint.files().collect::<Vec<_>>()));
    }
    uses
}

/// A lock is on one name only, and a virtual machine under libvirt has a /dev of its own, as an overlay has its own inodes.
pub fn locks_by_other_names(blocks: &[&BlockDevice], files: &[&StoredFile]) -> Vec<String> {
    let files = if mounts::has_overlays() { files } else { &[] };
    if blocks.is_empty() && files.is_empty() {
        return Vec::new();
    }
    let locked =
        Descriptor::all().filter(|descriptor| descriptor.is_of_any(blocks, files) && descriptor.has_lock());
    let uses: Vec<String> = locked
        .map(|descriptor| format!("process {} has locked it by another name", descriptor.process))
        .collect();
    if !uses.is_empty() {
        return uses;
    }
    // A program that has mapped the file under an overlay keeps its lock with no descriptor. On the overlay it loses it.
    let names = files.iter().filter_map(|file| mounts::upper_name(&file.path));
    locks::on_files(&Vec::from_iter(names.map(StoredFile::at)))
}

/// Loop devices that are as large as a file, and whose own file has lost its name and cannot be told for sure.
pub fn loops_that_may_be_on(map: &StorageMap, file: &Metadata) -> Vec<String> {
    let mut uses = Vec::new();
    for block in &map.devices {
        let [Mapping { lower: Storage::File(backing), lower_bytes, .. }] = map.below(block) else { continue };
        // An overlay gives a file another device number, whose major number is 0, and another inode once it is copied up.
        let may_be_overlaid = |id: FileId| {
            let is_under_overlay = id.inode == file.ino() && rustix::fs::major(file.dev()) == 0;
            id.device != file.dev() && (rustix::fs::major(id.device) == 0 || is_under_overlay)
        };
        if backing.metadata().is_some() || !backing.id.is_none_or(may_be_overlaid) {
            continue;
        }
        let Some(beyond) = file.len().checked_sub(lower_bytes.end) else { continue };
        if beyond < block.sector().0 || block.number("loop/sizelimit") != Some(0) {
            uses.push(format!("it may back {}, whose file has lost its name", block.name()));
        }
    }
    uses
}

/// What depends on the other namespaces of a drive's controller, besides this process.
pub fn of_siblings(map: &StorageMap, drive: &BlockDevice) -> Vec<String> {
    let siblings = drive.siblings();
    let uses: Vec<String> = siblings.iter().flat_map(|sibling| of_device(map, sibling)).collect();
    if uses.is_empty() && !siblings.is_empty() {
        let parts: Vec<BlockDevice> = siblings.iter().flat_map(BlockDevice::with_partitions).collect();
        for descriptor in Descriptor::all() {
            let process = descriptor.process;
            if let Some(part) = parts.iter().find(|part| descriptor.has_name(&part.node())) {
                return vec![format!("{} is open in process {process}", part.name())];
            }
            if let Some(sibling) =
                siblings.iter().find(|sibling| descriptor.has_name(&sibling.passthrough_node()))
            {
                return vec![format!("{} is open in process {process}", sibling.name())];
            }
        }
    }
    uses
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
