//! What the whole host lacked, tick by tick, and who else is using a drive.

use crate::sys::descriptors;
use crate::units::{Nanos, text};
use procfs::process::{Process, all_processes};
use procfs::{CpuPressure, Current, CurrentSI, KernelStats};
use std::collections::HashMap;
use std::ops::Range;
use std::path::PathBuf;
use std::time::Duration;

/// How long the processes' I/O is counted for, and how much the busiest must do in that time to be named.
const WATCH: Duration = Duration::from_millis(100);
const LEAST_BUSY_BYTES: u64 = 256 << 10;

#[derive(Clone, Debug, PartialEq)]
pub struct HostContention {
    pub span: Range<Nanos>,
    /// Time in which some task waited for a core.
    pub cpu_pressure: Nanos,
    /// The most that the hypervisor took from any one processor.
    pub stolen: Nanos,
}

#[derive(Default)]
pub struct ContentionMeter {
    last: Option<(Nanos, Nanos, Vec<Nanos>)>,
}

impl ContentionMeter {
    /// Since the last reading. What the kernel does not count reads as none.
    pub fn read(&mut self, now: Nanos) -> Option<HostContention> {
        let pressure =
            CpuPressure::current().map_or(Nanos::ZERO, |pressure| Nanos::micros(pressure.some.total));
        let processors = KernelStats::current().map(|stats| stats.cpu_time).unwrap_or_default();
        let stolen: Vec<Nanos> =
            processors.iter().map(|time| Nanos::millis(time.steal_ms().unwrap_or(0))).collect();
        let (then, pressure_then, stolen_then) = self.last.replace((now, pressure, stolen.clone()))?;
        let grown = stolen.into_iter().zip(stolen_then).map(|(now, then)| now - then);
        Some(HostContention {
            span: then..now,
            cpu_pressure: pressure - pressure_then,
            stolen: grown.max().unwrap_or_default(),
        })
    }
}

fn bytes_by_process() -> HashMap<i32, u64> {
    let mut bytes = HashMap::new();
    for process in all_processes().into_iter().flatten().flatten() {
        // By thread, since a process's own count takes in its children's as they end.
        for thread in process.tasks().into_iter().flatten().flatten() {
            if let Ok(io) = thread.io() {
                *bytes.entry(process.pid).or_default() += io.read_bytes + io.write_bytes;
            }
        }
    }
    bytes
}

/// The likeliest source of other I/O on these devices, in words that say how it is known. It takes a while.
pub fn find_neighbour(nodes: &[PathBuf]) -> Option<String> {
    let name =
        |pid: i32| Some(format!("{} (pid {pid})", text::plain(&Process::new(pid).ok()?.stat().ok()?.comm)));
    // Named at once, since one may have ended by the time that the busiest is known.
    let holders: Vec<(i32, String)> =
        descriptors::holders(nodes).into_iter().filter_map(|pid| Some((pid, name(pid)?))).collect();
    if let [(_, only)] = holders.as_slice() {
        return Some(format!("{only} had it open"));
    }
    let before = bytes_by_process();
    std::thread::sleep(WATCH);
    let mut moved = bytes_by_process();
    for (pid, bytes) in &mut moved {
        *bytes = bytes.saturating_sub(before.get(pid).copied().unwrap_or(0));
    }
    moved.retain(|pid, bytes| *pid != std::process::id() as i32 && *bytes >= LEAST_BUSY_BYTES);
    if let Some((_, holder)) =
        holders.iter().filter(|(pid, _)| moved.contains_key(pid)).max_by_key(|(pid, _)| moved[pid])
    {
        return Some(format!("{holder} had it open"));
    }
    let (pid, _) = moved.into_iter().max_by_key(|(_, bytes)| *bytes)?;
    Some(format!("the busiest process, on any drive, was {}", name(pid)?))
}
