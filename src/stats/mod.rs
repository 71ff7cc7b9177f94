//! What was counted and timed. Everything here merges, so any range has exact figures.

mod counts;
mod gauge;
mod histogram;
mod metric;
mod tally;
mod totals;
pub mod varint;

pub use gauge::{Gauge, Gauges};
pub use histogram::{Histogram, Recorder};
pub use metric::Metric;
pub use tally::{Side, Tally};
pub use totals::Totals;
