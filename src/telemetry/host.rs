//! The machine around the drive, from sysinfo.

use super::{ReadingSink, SharedReading};
use crate::record::{BusyProcess, HostInfo};
use crate::stats::{Gauge, Gauges};
use crate::units::{Bytes, text};
use procfs::{Current, IoPressure};
use std::time::{Duration, Instant};
use sysinfo::{CpuRefreshKind, ProcessRefreshKind, ProcessesToUpdate, System};

const BUSIEST: usize = 5;
/// Listing every process is not cheap.
const SECONDS_BETWEEN_LISTS: u32 = 2;

pub fn describe_host() -> HostInfo {
    let mut system = System::new().ok();
    if let Some(system) = &mut system {
        system.refresh_cpu_list(CpuRefreshKind::nothing());
        system.refresh_memory();
    }
    HostInfo {
        name: System::host_name().ok().map(|name| text::plain(&name)),
        kernel: System::kernel_version().ok(),
        cpu: system
            .as_ref()
            .and_then(|system| system.cpus().first())
            .map(|cpu| text::plain(cpu.brand().trim())),
        cores: crate::sys::cores(),
        memory_bytes: Bytes(system.map_or(0, |system| system.total_memory())),
    }
}

/// `None` where it cannot be told.
pub fn available_memory() -> Option<Bytes> {
    let mut system = System::new().ok()?;
    system.refresh_memory();
    let allowed = system.cgroup_limits().map_or(u64::MAX, |limits| limits.total_memory);
    Some(Bytes(system.available_memory().min(allowed))).filter(|bytes| bytes.0 > 0)
}

fn stalled_us() -> Option<f64> {
    IoPressure::current().ok().map(|pressure| pressure.some.total as f64)
}

fn busiest(system: &mut System, span: Duration) -> Vec<BusyProcess> {
    system.refresh_processes_specifics(
        ProcessesToUpdate::All,
        true,
        ProcessRefreshKind::nothing().without_tasks().with_disk_usage(),
    );
    let rate = |bytes: u64| (bytes as f64 / span.as_secs_f64()).round();
    let processes = system.processes().values().map(|process| BusyProcess {
        pid: process.pid().as_u32(),
        name: text::plain(&process.name().to_string_lossy()),
        read_bytes_per_s: rate(process.disk_usage().read_bytes),
        write_bytes_per_s: rate(process.disk_usage().written_bytes),
    });
    let total = |process: &BusyProcess| process.read_bytes_per_s + process.write_bytes_per_s;
    let mut busy: Vec<BusyProcess> =
        processes.filter(|process| total(process) > 0.0 && process.pid != std::process::id()).collect();
    busy.sort_by(|a, b| total(b).total_cmp(&total(a)));
    busy.truncate(BUSIEST);
    busy
}

/// Reads the host each second until the run is over.
pub fn watch_host(with_processes: bool, outlet: ReadingSink) -> std::io::Result<()> {
    let watch = move || {
        let mut system = System::new().ok()?;
        system.refresh_cpu_usage();
        if with_processes {
            busiest(&mut system, Duration::from_secs(1));
        }
        let mut stalled = stalled_us();
        let mut read_at = Instant::now();
        let mut listed_at = Instant::now();
        for second in 0.. {
            std::thread::sleep(Duration::from_millis(if second == 0 { 500 } else { 1000 }));
            system.refresh_cpu_usage();
            system.refresh_memory();
            let span = std::mem::replace(&mut read_at, Instant::now()).elapsed();
            let before = std::mem::replace(&mut stalled, stalled_us());
            let memory_share = system.used_memory() as f64 / system.total_memory().max(1) as f64;
            let mut gauges = Gauges {
                host_cpu_pct: Gauge::of(f64::from(system.global_cpu_usage()).round()),
                host_memory_pct: Gauge::of((memory_share * 100.0).round()),
                ..Gauges::default()
            };
            // The share of the last second in which some task waited for I/O.
            if let Some((now, then)) = stalled.zip(before) {
                gauges.io_pressure_pct =
                    Gauge::of(((now - then) / span.as_secs_f64() / 1e4).clamp(0.0, 100.0));
            }
            outlet(SharedReading::Host(Box::new(gauges))).then_some(())?;
            if with_processes && second % SECONDS_BETWEEN_LISTS == 1 {
                let span = std::mem::replace(&mut listed_at, Instant::now()).elapsed();
                outlet(SharedReading::Busiest(busiest(&mut system, span)));
            }
        }
        Some(())
    };
    std::thread::Builder::new().name("iodyno-host".into()).spawn(watch).map(drop)
}
