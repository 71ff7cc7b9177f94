//! Whether a drive keeps what it promised when its power goes.
//!
//! One run writes until the cut, and its [`witness`] goes through an [`outlet`] to other storage. A second run must
//! [`locate()`] the drive and read it. Both are [`steps`] like any other. The [`verdict`] rests on what was read, and on
//! the evidence that the [`power`] went.

mod canary;
mod locate;
mod outlet;
mod power;
pub mod steps;
mod survivor;
mod verdict;
mod witness;

pub use locate::{Whereabouts, locate};
pub use outlet::{WitnessOutlet, check_witness_place, is_on_a_drive, sync_folder_of};
pub use power::PowerRecord;
pub use verdict::CheckTask;
pub use witness::{CleanCuts, CutTest, Ending, Witness};

use crate::record::Promise;
use std::path::PathBuf;

#[derive(Clone, Debug)]
pub enum CutTask {
    Write(WriteTask),
    Check(Box<CheckTask>),
}

#[derive(Clone, Debug)]
pub struct WriteTask {
    /// `-` is stdout.
    pub witness: PathBuf,
    /// The target's name, as the user gave it.
    pub typed: PathBuf,
    pub promise: Promise,
    pub earlier: CleanCuts,
    pub is_cut_by_operator: bool,
    /// The host keeps a witness of its own. Only a simulation does without.
    pub has_hosts_own: bool,
}
