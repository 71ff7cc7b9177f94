//! What was counted and timed. Everything here merges, so any range has exact figures.

mod counts;
mod gauge;
mod histogram;
mod knee;
mod metric;
mod periods;
mod tally;
mod totals;
pub mod varint;

pub use gauge::{Gauge, Gauges};
pub use histogram::{Histogram, Recorder};
pub use knee::{KNEE_SHARE, Knee};
pub use metric::Metric;
pub use periods::{Period, Periods};
pub use tally::{DepthTime, Side, Tally};
pub use totals::Totals;
