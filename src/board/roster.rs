//! Which drives the board has, and what each holds.

use crate::sys::{BlockDevice, StorageStack, usage};
use crate::units::{Nanos, text};
use anyhow::{Context, Result, anyhow, ensure};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::Path;

/// Mounts are looked at this often. A host with many containers has thousands.
const MOUNTS_INTERVAL: Nanos = Nanos::secs(5);

/// So many named drives are timed even while they are idle, so that their first requests are seen.
const FEW: usize = 8;

/// A block device itself, or those that a file or a folder lies on.
pub fn devices_under(path: &Path) -> Result<Vec<BlockDevice>> {
    let shown = text::plain(&path.to_string_lossy());
    let by_name = || {
        BlockDevice::all()
            .into_iter()
            .flat_map(|disk| disk.with_partitions())
            .find(|block| Path::new(&block.name()) == path)
    };
    let metadata = match path.metadata() {
        Ok(metadata) => metadata,
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => {
            let block = by_name().with_context(|| {
                format!("{shown}: No such device or path; `iodyno list` shows the drives")
            })?;
            return Ok(vec![block]);
        }
        Err(error) => return Err(anyhow!("{shown}: {}", text::cause(&error))),
    };
    if metadata.file_type().is_block_device() {
        let block = BlockDevice::numbered(metadata.rdev());
        return Ok(vec![block.with_context(|| {
            format!("{shown}: No such device behind this name; `iodyno list` shows the drives")
        })?]);
    }
    let stack = StorageStack::of_path(path);
    ensure!(
        !stack.top.is_empty(),
        "{shown} is no block device, and its file system ({}) lies on none; `iodyno list` shows what can be watched",
        stack.file_system.as_deref().unwrap_or("unknown")
    );
    // The kernel counts such a partition only with its whole namespace.
    Ok(stack
        .top
        .into_iter()
        .map(|block| if block.is_multipath_partition() { block.disk() } else { block })
        .collect())
}

pub struct Roster {
    /// With none, it is every drive.
    named: Vec<BlockDevice>,
    /// The kernel's list of devices and their sizes, and the mounts, when they were last looked at.
    devices_seen: Option<String>,
    mounts_seen: String,
    mounts_due: Nanos,
}

fn read(path: &str) -> String {
    String::from_utf8_lossy(&std::fs::read(path).unwrap_or_default()).into_owned()
}

impl Roster {
    pub fn new(named: Vec<BlockDevice>) -> Self {
        Self { named, devices_seen: None, mounts_seen: String::new(), mounts_due: Nanos::ZERO }
    }

    pub fn has_few_named(&self) -> bool {
        (1..=FEW).contains(&self.named.len())
    }

    pub fn look_again(&mut self) {
        self.devices_seen = None;
    }

    /// Each drive with what it holds. `None` if that is as it was, which costs little to find.
    pub fn take_if_changed(&mut self, now: Nanos) -> Option<Vec<(BlockDevice, String)>> {
        let devices = Some(read("/proc/partitions"));
        let mut has_changed = devices != self.devices_seen;
        self.devices_seen = devices;
        if now >= self.mounts_due {
            self.mounts_due = now + MOUNTS_INTERVAL;
            let mounts = read("/proc/self/mountinfo");
            has_changed |= mounts != self.mounts_seen;
            self.mounts_seen = mounts;
        }
        if !has_changed {
            return None;
        }
        let mut blocks = if self.named.is_empty() { BlockDevice::listed() } else { self.named.clone() };
        blocks.retain(|block| block.size().0 > 0);
        let contents = usage::contents(&blocks);
        Some(blocks.into_iter().zip(contents).collect())
    }
}
