//! What was counted and timed. Everything here merges, so any range has exact figures.
//!
//! [`Totals`] holds a [`StreamStats`] for each stream, with its latencies in a [`Histogram`], and a [`Gauge`] for
//! each sensor. [`metric`] reads a figure from them by name, [`periods`] cuts a step's into periods, and [`knee`]
//! finds the knee of a curve. [`position`] and [`scan`] count by place, and not by time. [`workload`] has what a
//! watched load is made of.

mod counts;
mod gauge;
mod histogram;
mod knee;
mod metric;
mod periods;
mod position;
mod scan;
mod stream_stats;
mod thread;
mod totals;
pub mod varint;
mod workload;

pub use gauge::{Gauge, Gauges};
pub use histogram::{Histogram, HistogramRecorder};
pub use knee::{KNEE_SHARE, Knee};

pub use periods::{Period, Periods};
pub use position::{MAP_PARTS, PartFinder, PartStats, PositionMap};
pub use scan::ScanResult;
pub use stream_stats::{CpuModes, DepthTime, OperationStats, StreamStats};
pub use thread::{Classes, SendingStats, ThreadDetail, ThreadSecond};
pub use totals::Totals;
pub use workload::{Coverage, Issuer, RequestShapes, SizeClass, Workload};
