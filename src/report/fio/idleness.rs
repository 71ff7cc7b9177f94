//! How idle the host's processors were during the run, by the kernel's own accounts.

use crate::plan::fio::IdleDetail;
use std::time::Instant;
use sysinfo::{MINIMUM_CPU_UPDATE_INTERVAL, System};

#[derive(Default)]
pub struct Idleness {
    /// `None` for a run that was too short to tell.
    pub system_pct: Option<f64>,
    /// Empty unless it is asked for.
    pub each_pct: Vec<f64>,
}

pub struct IdleCounters {
    system: System,
    detail: IdleDetail,
    since: Instant,
}

impl IdleCounters {
    pub fn start(detail: IdleDetail) -> Option<Self> {
        let mut system = System::new().ok()?;
        system.refresh_cpu_usage();
        Some(Self { system, detail, since: Instant::now() })
    }

    pub fn finish(mut self) -> Idleness {
        if self.since.elapsed() <= MINIMUM_CPU_UPDATE_INTERVAL {
            return Idleness::default();
        }
        self.system.refresh_cpu_usage();
        let idle_pct = |used_pct: f32| 100.0 - f64::from(used_pct);
        let mut each_pct = Vec::new();
        if self.detail == IdleDetail::EachProcessor {
            each_pct.extend(self.system.cpus().iter().map(|cpu| idle_pct(cpu.usage())));
        }
        Idleness { system_pct: Some(idle_pct(self.system.global_cpu_usage())), each_pct }
    }
}
