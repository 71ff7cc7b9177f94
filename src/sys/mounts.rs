//! From a path to its file system and the devices under that.

use super::{BlockDevice, CounterSource, entries};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

pub(super) struct Mount {
    pub point: PathBuf,
    pub kind: String,
    pub number: u64,
    pub source: String,
    /// Where the files under `point` really are, in an overlay that can be written.
    upper_folder: Option<PathBuf>,
}

/// Undoes the `\040` with which the kernel writes a space in a path.
pub(super) fn unescape(field: &str) -> String {
    [("\\040", " "), ("\\011", "\t"), ("\\012", "\n"), ("\\043", "#"), ("\\054", ","), ("\\134", "\\")]
        .iter()
        .fold(field.to_owned(), |text, (code, character)| text.replace(code, character))
}

/// From `major:minor`.
pub(super) fn parse_device_number(text: &str) -> Option<u64> {
    let (major, minor) = text.split_once(':')?;
    Some(rustix::fs::makedev(major.parse().ok()?, minor.parse().ok()?))
}

pub fn block_at(node: impl AsRef<Path>) -> Option<BlockDevice> {
    let meta = std::fs::metadata(node).ok().filter(|meta| meta.file_type().is_block_device())?;
    BlockDevice::numbered(meta.rdev())
}

impl Mount {
    pub fn all() -> Vec<Self> {
        let table = std::fs::read("/proc/self/mountinfo").unwrap_or_default();
        let parse = |line: &str| {
            let (before, after) = line.split_once(" - ")?;
            let before = before.split(' ').collect::<Vec<_>>();
            let mut after = after.split(' ');
            let kind = after.next()?.into();
            let source = unescape(after.next()?);
            let upper = after.next()?.split(',').find_map(|option| option.strip_prefix("upperdir="));
            let root = before.get(3)?;
            Some(Self {
                point: unescape(before.get(4)?).into(),
                number: parse_device_number(before.get(2)?)?,
                kind,
                source,
                upper_folder: upper.map(|upper| unescape(&format!("{upper}{root}")).into()),
            })
        };
        String::from_utf8_lossy(&table).lines().filter_map(parse).collect()
    }

    /// For a path with no links in it.
    pub fn holding(path: &Path) -> Option<Self> {
        // Of mounts on one point, the last is on top.
        let covering = Self::all().into_iter().filter(|mount| path.starts_with(&mount.point));
        covering.max_by_key(|mount| mount.point.as_os_str().len())
    }

    /// btrfs has no device number of its own, and may span several devices.
    pub fn blocks(&self) -> Vec<BlockDevice> {
        let named = || self.source.starts_with("/dev/").then(|| block_at(&self.source)).flatten();
        let Some(block) = BlockDevice::numbered(self.number).or_else(named) else { return Vec::new() };
        let members =
            |fs: PathBuf| entries(fs.join("devices")).iter().filter_map(BlockDevice::at).collect::<Vec<_>>();
        if self.kind != "btrfs" {
            return vec![block];
        }
        let mut pools = entries("/sys/fs/btrfs").into_iter().map(members);
        pools.find(|pool| pool.contains(&block)).unwrap_or_else(|| vec![block])
    }
}

pub fn has_overlays() -> bool {
    Mount::all().iter().any(|mount| mount.kind == "overlay")
}

/// The name that a file on an overlay has in the file system under it.
pub fn upper_name(file: &Path) -> Option<PathBuf> {
    let file = file.canonicalize().ok()?;
    let mount = Mount::holding(&file)?;
    let upper = mount.upper_folder?.join(file.strip_prefix(&mount.point).ok()?);
    upper.is_file().then_some(upper)
}

/// What lies under a target.
#[derive(Clone, Debug, Default)]
pub struct StorageStack {
    pub file_system: Option<String>,
    /// The device itself, or those that the file system is on.
    pub top: Vec<BlockDevice>,
    pub drives: Vec<BlockDevice>,
}

impl StorageStack {
    pub fn of_device(block: &BlockDevice) -> Self {
        Self { file_system: None, top: vec![block.clone()], drives: block.drives() }
    }

    pub fn of_path(path: &Path) -> Self {
        let Ok(path) = path.canonicalize() else { return Self::default() };
        let mount = Mount::holding(&path);
        let own = std::fs::metadata(&path).ok().and_then(|meta| BlockDevice::numbered(meta.dev()));
        let top =
            own.map(|block| vec![block]).or_else(|| mount.as_ref().map(Mount::blocks)).unwrap_or_default();
        Self { file_system: mount.map(|mount| mount.kind), drives: BlockDevice::drives_of(&top), top }
    }

    /// Counters that see each of our I/Os once, and as much of other people's as can be had.
    pub fn counters(&self) -> Option<CounterSource> {
        match (self.drives.as_slice(), self.top.as_slice()) {
            ([drive], _) => CounterSource::of(drive),
            (_, [top]) => CounterSource::of(&top.disk()),
            _ => None,
        }
    }

    /// ext4 with `data=journal` takes direct writes into the page cache.
    pub fn journals_data(&self) -> bool {
        let options =
            |block: &BlockDevice| std::fs::read_to_string(format!("/proc/fs/ext4/{}/options", block.name()));
        self.file_system.is_some()
            && self.top.iter().any(|block| options(block).is_ok_and(|listed| listed.contains("data=journal")))
    }

    /// File systems that answer from memory even when asked for direct I/O.
    pub fn is_memory_backed(&self) -> bool {
        self.file_system
            .as_deref()
            .is_some_and(|fs| matches!(fs, "tmpfs" | "ramfs" | "zfs") || fs.starts_with("fuse"))
    }
}
