//! Plans: made from flags, TOML or fio job files, fitted to a target, then followed step by step.
//!
//! A [`Plan`] is a list of groups, each with its [`Step`]s and the [`findings`] that it asks for. [`read`] makes one
//! through [`toml`] or [`fio`], [`fit`] checks it against a target, and [`cursor`] follows it, with a
//! [`group_run`] for the group in hand. [`estimate`] says how
//! long it will take, [`charts`] how each group is drawn, and [`export`] writes a session out as one.

mod charts;
mod cursor;
mod definition;
mod departures;
mod digests;
mod estimate;
pub mod export;
mod fills;
mod findings;
pub mod fio;
mod fit;
mod group;
mod group_run;
mod inputs;
mod ladders;
mod left_out;
mod peaks;
mod precondition;
pub mod presets;
mod read;
mod reordering;
mod rests;
mod search;
mod source;
mod step;
mod toml;
pub mod twins;
mod work_left;

pub use cursor::{CursorCall, FinishedStep, PlanCursor, Sequel};
pub use definition::{Plan, STEP_LIMIT};
pub use findings::limits::check as check_limit;
pub use findings::{DriveEvidence, DriveLogs, IntegrityCounts, SegmentResult, WriteLevels, integrity};
pub use fit::{FitContext, FitTarget};
use group::{Condition, SmallBlockPolicy};
pub use group::{Repetition, StepGroup};
pub use group_run::NextStep;
pub use inputs::PlanInputs;
pub use precondition::Precondition;
use search::{Search, SearchDial};
pub use step::{FRESH_FILE, JobCriterion, PASSING, Step, THREAD_TRIAL_TIME};

#[cfg(test)]
mod tests;
