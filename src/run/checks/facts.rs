//! What is known of a target before the run, as far as it bears on the figures.

use crate::record::Warning;
use crate::sys::BlockDevice;
use crate::target::Target;
use crate::units::Bytes;
use std::path::PathBuf;

/// The largest I/O that the kernel gives a drive whole.
#[derive(Clone, Debug)]
pub struct TransferLimit {
    /// The device whose queue has the setting.
    pub queue: String,
    pub bytes: Bytes,
    /// What the setting can be raised to.
    pub hardware_bytes: Bytes,
}

/// What is known of the target for the whole run.
#[derive(Clone, Debug, Default)]
pub struct TargetFacts {
    /// `None` for a device, which cannot say.
    pub has_holes: Option<bool>,
    pub is_file: bool,
    pub copies_on_write: bool,
    pub journals_data: bool,
    /// The session is being written to the same drive.
    pub holds_recording: bool,
    /// Every device node through which another program could reach its drives.
    pub nodes: Vec<PathBuf>,
    /// A file system that answers from memory.
    pub memory_backed: Option<String>,
    /// A queue and the scheduler that is in its way.
    pub scheduler: Option<(String, String)>,
    pub transfer_limit: Option<TransferLimit>,
    /// The size of the drives under it, and of its own region.
    pub drive_bytes: Bytes,
    pub region_bytes: Bytes,
    /// It lies over its drives through device mapper or md.
    pub is_mapped: bool,
    pub cores: u32,
    /// Its share of them, among the targets that run at once.
    pub cores_of_its_own: u32,
    /// The kernel's counters miss its own I/O, so all that they have is somebody else's.
    pub is_uncounted: bool,
    pub thread_per_io: bool,
    /// Warnings that hold for every segment.
    pub standing: Vec<Warning>,
}

impl TargetFacts {
    /// Those that do not depend on the run's options.
    pub fn of(target: &Target) -> Self {
        let stack = &target.stack;
        let mut facts = Self {
            has_holes: target.has_holes(),
            is_file: stack.file_system.is_some(),
            memory_backed: if stack.is_memory_backed() { stack.file_system.clone() } else { None },
            copies_on_write: target.copies_on_write(),
            journals_data: stack.journals_data(),
            nodes: stack.top.iter().map(BlockDevice::node).collect(),
            region_bytes: Bytes(target.info.region.len),
            is_mapped: target.is_mapped(),
            ..Self::default()
        };
        for drive in &stack.drives {
            facts.add_drive(drive);
        }
        if let Some(passthrough) = &target.passthrough {
            facts.is_uncounted = !passthrough.is_counted;
            facts.scheduler = None;
            facts.transfer_limit = None;
        }
        facts
    }

    fn add_drive(&mut self, drive: &BlockDevice) {
        self.nodes.extend(drive.with_partitions().iter().map(BlockDevice::node));
        self.drive_bytes.0 += drive.size().0;
        // A disk that spins needs its scheduler.
        let spins = drive.number("queue/rotational") == Some(1) && drive.is_physical();
        for queue in drive.queues() {
            if let Some(name) = queue.scheduler()
                && name != "none"
                && !spins
            {
                self.scheduler.get_or_insert((queue.name(), name));
            }
        }
        // Under multipath an I/O is split at the namespace, and again at its path.
        for queue in [drive.queues(), vec![drive.clone()]].concat() {
            if let Some(bytes) = queue.number("queue/max_sectors_kb").map(Bytes::kib)
                && self.transfer_limit.as_ref().is_none_or(|limit| bytes < limit.bytes)
            {
                let hardware_bytes = queue.number("queue/max_hw_sectors_kb").map_or(bytes, Bytes::kib);
                self.transfer_limit = Some(TransferLimit { queue: queue.name(), bytes, hardware_bytes });
            }
        }
    }
}
