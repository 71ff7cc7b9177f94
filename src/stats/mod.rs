//! What was counted and timed. Everything here merges, so any range has exact figures.

mod gauge;
mod histogram;
mod metric;
mod tally;
pub mod varint;

pub use gauge::{Gauge, Gauges};
pub use histogram::{Histogram, Recorder};
pub use metric::{Metric, Totals};
pub use tally::{Side, Tally};
