//! The tables that the screen, the summary and the report all show.

mod drive;
mod phrases;
mod spikes;
mod steps;
mod workload;

pub use drive::{drive, smart, smart_news, smart_of_run};
pub use phrases::{date, engine, host, power, run, target, trims};
pub use spikes::{
    describe_io, describe_spikes, map_facts, slow_threshold, spikes, worst_latency, worst_spikes,
};
pub use steps::{latency, parts, settling, steps, steps_following, warnings};
pub use workload::{watch_method, workload};

use crate::units::Nanos;
use crate::units::show;

/// Columns given up, in this order, where the terminal is narrow. The worst news goes last.
#[rustfmt::skip]
pub const EXPENDABLE: &[&str] = &[
    "MB/s/W", "mean", "p99.99", "IOPS/W", "QD", "p99.9", "power", "temp", "time", "model", "firmware", "p50", "change",
    "bandwidth", "flush p99",
];

pub type Facts = Vec<(&'static str, String)>;

pub fn time(span: Nanos) -> String {
    if span < Nanos::secs(10) { show::latency(span.0 as f64) } else { (span + Nanos::millis(500)).clock() }
}
