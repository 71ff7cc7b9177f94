//! What the kernel counted on the targets' disks during the jobs, which fio gives after them.

use crate::sys;
use crate::timeline::Timeline;
use crate::units::Nanos;
use std::collections::BTreeSet;
use std::path::PathBuf;

/// The places in a line of the kernel's `stat`, in fio's order: reads and writes of each of the first four.
const COUNTS: [(&str, usize); 9] = [
    ("read_ios", 0),
    ("write_ios", 4),
    ("read_sectors", 2),
    ("write_sectors", 6),
    ("read_merges", 1),
    ("write_merges", 5),
    ("read_ticks", 3),
    ("write_ticks", 7),
    ("in_queue", 10),
];
const BUSY_MS: usize = 9;

pub struct DiskUse {
    pub name: String,
    pub counts: [(&'static str, u64); 9],
    pub busy_pct: f64,
}

pub struct DiskCounters {
    since: Nanos,
    /// Each disk's folder in sysfs, with its counts then.
    disks: Vec<(PathBuf, Vec<u64>)>,
}

fn read(folder: &std::path::Path) -> Option<Vec<u64>> {
    let counts: Vec<u64> =
        sys::attribute(folder.join("stat"))?.split_whitespace().flat_map(str::parse).collect();
    (counts.len() > 10).then_some(counts)
}

impl DiskCounters {
    pub fn start(timeline: &Timeline, since: Nanos) -> Self {
        let numbers: BTreeSet<&String> =
            timeline.info.targets.iter().flat_map(|target| &target.disk_number).collect();
        let folders =
            numbers.into_iter().flat_map(|number| std::fs::canonicalize(format!("/sys/dev/block/{number}")));
        let disks = folders.filter_map(|folder| Some((folder.clone(), read(&folder)?))).collect();
        Self { since, disks }
    }

    pub fn use_until(&self, now: Nanos) -> Vec<DiskUse> {
        let elapsed = (now - self.since).max(Nanos::millis(1));
        let mut disks = Vec::new();
        for (folder, before) in &self.disks {
            let Some(counts) = read(folder) else { continue };
            let grown = |place: usize| counts[place].saturating_sub(before[place]);
            disks.push(DiskUse {
                name: sys::file_name(folder),
                counts: COUNTS.map(|(name, place)| (name, grown(place))),
                busy_pct: (Nanos::millis(grown(BUSY_MS)).as_secs() / elapsed.as_secs() * 100.0).min(100.0),
            });
        }
        disks
    }
}
