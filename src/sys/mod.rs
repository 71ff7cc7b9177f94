//! What Linux says about block devices, and the outside programs that are asked.
//!
//! [`block`], [`counters`], [`hwmon`] and [`pcie`] read sysfs. [`layers`] and [`mapper`] go one step down from a device,
//! and [`storage`] all the way. [`mounts`], [`images`], [`locks`], [`descriptors`] and [`usage`] say who else is using any of that.
//! [`tool`] runs a program with a time limit, and [`background`] keeps a call that may hang off the
//! caller's thread. [`tracepoint`] reads the kernel's description of its events, and [`perf`] receives them.

mod background;
mod block;
mod counters;
pub mod descriptors;
mod discard;
pub mod hwmon;
pub mod images;
mod layers;
pub mod locks;
mod mapper;
mod mounts;
mod pcie;
pub mod perf;
pub mod signals;
mod storage;
pub mod sudo_user;
pub mod tool;
pub mod tracepoint;
pub mod usage;

pub use background::Background;
pub use block::BlockDevice;
pub use counters::{CounterSource, KernelCounters, OperationCounters, WriteSize};
pub use discard::discard;
pub use layers::{FileId, Storage, StoredFile};
pub use mounts::{StorageStack, block_at, upper_name};
pub use pcie::PcieLink;
pub use storage::StorageMap;

use crate::units::Bytes;
use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// A one-line file of sysfs, unless it is missing or empty.
pub fn attribute(path: impl AsRef<Path>) -> Option<String> {
    let bytes = fs::read(path).ok()?;
    let text = crate::units::text::plain(String::from_utf8_lossy(&bytes).trim_matches(|c: char| c <= ' '));
    (!text.is_empty()).then_some(text)
}

/// A file that the user named. `what` it is goes into the refusal of one that is too large.
pub fn read_within(path: &Path, limit: Bytes, what: &str) -> anyhow::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let read = fs::File::open(path).and_then(|file| file.take(limit.0 + 1).read_to_end(&mut bytes));
    read.map_err(|error| anyhow::anyhow!(crate::units::text::cause(&error)))?;
    anyhow::ensure!(bytes.len() as u64 <= limit.0, "it is over the limit of {limit} for {what}");
    Ok(bytes)
}

/// What a folder holds, in order of name, with `nvme2` before `nvme10`.
pub fn entries(folder: impl AsRef<Path>) -> Vec<PathBuf> {
    let mut paths: Vec<PathBuf> =
        fs::read_dir(folder).into_iter().flatten().flatten().map(|e| e.path()).collect();
    paths.sort_by_cached_key(|path| {
        let name = file_name(path);
        (
            name.trim_end_matches(|c: char| !c.is_ascii_alphabetic()).chars().take(2).collect::<String>(),
            name.len(),
            name,
        )
    });
    paths
}

pub fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// `0-3,8` as the kernel and `taskset` write it.
pub fn parse_cpu_list(typed: &str) -> anyhow::Result<Vec<usize>> {
    const LIMIT: usize = rustix::thread::CpuSet::MAX_CPU;
    let range = |part: &str| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        let (first, last): (usize, usize) = (first.trim().parse().ok()?, last.trim().parse().ok()?);
        (first <= last && last < LIMIT).then_some(first..=last)
    };
    let ranges: Option<Vec<_>> = typed.split(',').map(range).collect();
    let cpus: Option<std::collections::BTreeSet<usize>> = ranges.map(|r| r.into_iter().flatten().collect());
    cpus.map(Vec::from_iter).ok_or_else(|| {
        let shown = crate::units::text::quoted(typed);
        anyhow::anyhow!("{shown} is not a list of processors under {LIMIT}; write it like 0-3,8")
    })
}

/// The processors that this process may run on.
pub fn allowed_cpus() -> Vec<usize> {
    let set = rustix::thread::sched_getaffinity(None).ok();
    (0..rustix::thread::CpuSet::MAX_CPU).filter(|cpu| set.is_some_and(|set| set.is_set(*cpu))).collect()
}

pub fn online_cpus() -> Vec<usize> {
    let listed = attribute("/sys/devices/system/cpu/online").unwrap_or_default();
    parse_cpu_list(&listed).unwrap_or_default()
}

/// For what takes several on each of many processors.
pub fn allow_most_descriptors() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let maximum = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
}

pub fn boot_id() -> Option<String> {
    attribute("/proc/sys/kernel/random/boot_id")
}

pub fn cores() -> u32 {
    std::thread::available_parallelism().map_or(1, |cores| cores.get() as u32)
}

/// Another thread's panic is no reason for this one to stop too.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
