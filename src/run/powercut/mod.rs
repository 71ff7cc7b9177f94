//! A target's part in a power-cut test: the [`writing`] up to the cut, or the [`checking`] after it.

mod checking;
mod writing;

pub use writing::CutWriting;

use super::RunOptions;
use crate::engine::{CutWork, WorkerReport};
use crate::plan::{Plan, Step};
use crate::powercut::CutTask;
use crate::record::CutStage;
use crate::target::Target;
use anyhow::Result;
use checking::CutChecking;

pub enum CutRun {
    Writing(Box<CutWriting>),
    Checking(Box<CutChecking>),
}

impl CutRun {
    /// For a target that exists by now. `None` for any other kind of run.
    pub fn begin(
        options: &RunOptions,
        target: &mut Target,
        plan: &Plan,
        thread_per_io: bool,
    ) -> Result<Option<Self>> {
        Ok(match &options.powercut {
            Some(CutTask::Write(task)) => {
                Some(Self::Writing(Box::new(CutWriting::begin(task, options, target, plan, thread_per_io)?)))
            }
            Some(CutTask::Check(task)) => Some(Self::Checking(Box::new(CutChecking::new(task)))),
            None => None,
        })
    }

    pub fn work_in(&self, step: &Step) -> CutWork {
        match self {
            Self::Writing(writing) => writing.work_in(step),
            Self::Checking(checking) => checking.work(),
        }
    }

    pub fn segment_begins(&mut self, step: &Step, workers: usize) {
        match self {
            Self::Writing(writing) => writing.segment_begins(step, workers),
            Self::Checking(checking) => checking.awaited_workers = workers,
        }
    }

    pub fn take_from(&mut self, report: &mut WorkerReport) {
        match self {
            Self::Writing(writing) => writing.take_from(report),
            Self::Checking(checking) => checking.take_from(report),
        }
    }

    pub fn stage(&self) -> CutStage {
        match self {
            Self::Writing(writing) if writing.is_cut_suspected() => CutStage::Waiting,
            Self::Writing(writing) if writing.is_ready() => CutStage::Ready,
            Self::Writing(_) => CutStage::Preparing,
            Self::Checking(_) => CutStage::Checking,
        }
    }

    /// While the region is being overwritten, when a target that goes away is no failure.
    pub fn awaiting_cut(&mut self) -> Option<&mut CutWriting> {
        match self {
            Self::Writing(writing) if writing.is_overwriting() => Some(writing),
            _ => None,
        }
    }
}
