//! Quantities: their types, how users write them and how they are shown.
//!
//! [`size`], [`time`], [`rate`] and [`number`] each parse one kind. [`show`] and [`scale`] format them, and
//! [`text`] makes other people's text safe to print.

mod number;
mod rate;
pub mod scale;
pub mod show;
mod size;
pub mod text;
mod time;

pub use number::{Celsius, Percent, Watts, parse_count, parse_number, parse_switch};
pub use rate::Rate;
pub use size::{Bytes, SizeOrPercent};
pub use time::Nanos;

#[cfg(test)]
mod tests;
