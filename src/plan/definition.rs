//! A whole plan, however it was written.

use super::group::{Condition, StepGroup};
use super::step::Step;
use crate::load::{Limit, Stream};
use crate::record::SegmentKind;
use crate::steady::SteadyRule;
use crate::target::WriteIntent;
use crate::units::Bytes;
use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

pub const STEP_LIMIT: usize = 10_000;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Plan {
    pub title: String,
    pub purpose: String,
    /// How long it takes, in the author's words.
    pub takes: Option<String>,
    pub groups: Vec<StepGroup>,
    /// Said once before the run: what was ignored, or read in a surprising way.
    pub notes: Vec<String>,
    /// The load settings that its steps give.
    pub keys_set: BTreeSet<String>,
    /// They hold for the whole run, as `--require` does.
    pub required: Vec<Limit>,
    /// As the flags of these names, where the target allows.
    pub poll: bool,
    pub sqpoll: bool,
    /// As `--engine sync`, unless a flag says otherwise.
    pub wants_sync_engine: bool,
    /// Failing that, as `--engine aio`, where every step allows it.
    pub wants_aio_engine: bool,
    /// Or as POSIX AIO does.
    pub wants_posix_aio_engine: bool,
    /// One of its loads is to read what the page cache holds already.
    pub keeps_cache: bool,
    /// It verifies what an earlier run wrote, so no file may be made or grown for it.
    pub checks_earlier_data: bool,
    /// As fio does, whose trims of a file fail.
    pub trims_only_devices: bool,
    /// The user asked for preconditioning, so no verdict is to be on a drive that has been emptied since.
    pub must_stay_full: bool,
    /// As the flags give it, whatever a step makes of it.
    #[serde(default)]
    pub rule: SteadyRule,
    /// As `--verify` does for a load from flags.
    pub reads_back_each_step: bool,
}

impl Plan {
    /// One that has no name, and so no findings but its verdicts.
    pub fn of(step: Step) -> Self {
        Self {
            title: step.label(),
            groups: vec![StepGroup { steps: vec![step], ..StepGroup::default() }],
            ..Self::default()
        }
    }

    /// Steps in turn, with no findings of their own.
    pub fn named(name: &str, title: &str, steps: Vec<Step>) -> Self {
        let group =
            |steps| StepGroup { plan: name.into(), plan_title: title.into(), steps, ..StepGroup::default() };
        let mut groups: Vec<StepGroup> = steps.into_iter().map(|step| group(vec![step])).collect();
        if groups.is_empty() {
            groups.push(group(Vec::new()));
        }
        Self { title: title.into(), groups, ..Self::default() }
    }

    /// Runs another plan after this one.
    pub fn append(&mut self, next: Self) -> Result<()> {
        self.title = if self.groups.is_empty() {
            next.title.clone()
        } else {
            format!("{}; {}", self.title, next.title)
        };
        self.wants_sync_engine = next.wants_sync_engine && (self.groups.is_empty() || self.wants_sync_engine);
        self.include(next);
        self.check_size()
    }

    /// Takes its steps, and what it asks of the whole run.
    pub(super) fn include(&mut self, next: Self) {
        self.trims_only_devices |= next.trims_only_devices;
        self.checks_earlier_data |= next.checks_earlier_data && !self.steps().any(Step::writes);
        self.groups.extend(next.groups);
        self.notes.extend(next.notes);
        self.poll |= next.poll;
        self.sqpoll |= next.sqpoll;
        self.required.extend(next.required);
        self.keys_set.extend(next.keys_set);
    }

    pub(super) fn check_size(&self) -> Result<()> {
        let count = self.groups.iter().map(|group| group.steps.len().max(1)).sum::<usize>();
        ensure!(
            count <= STEP_LIMIT,
            "the plan expands to more than the limit of {STEP_LIMIT} steps; split it"
        );
        Ok(())
    }

    pub fn steps(&self) -> impl Iterator<Item = &Step> {
        self.groups.iter().flat_map(|group| &group.steps)
    }

    pub fn has_end(&self) -> bool {
        self.steps().all(Step::has_end)
    }

    pub fn streams_mut(&mut self) -> impl Iterator<Item = &mut Stream> {
        self.groups.iter_mut().flat_map(|group| &mut group.steps).flat_map(|step| &mut step.streams)
    }

    /// The permission that it needs. A fill that is done only where allowed needs none until it is fitted.
    pub fn intent(&self) -> Option<WriteIntent> {
        let sure = self.groups.iter().filter(|group| group.only_if.is_none()).flat_map(|group| &group.steps);
        sure.filter_map(Step::intent).max()
    }

    /// The size of a file to make for it, where every stream gives its own, as in most fio jobs.
    pub fn file_size(&self) -> Option<Bytes> {
        let reaches: Option<Vec<Bytes>> =
            self.steps().flat_map(|step| &step.streams).map(Stream::reach).collect();
        reaches?.into_iter().max()
    }

    pub fn sets_power_state(&self) -> bool {
        self.steps().any(|step| step.power_state.is_some())
    }

    pub fn keeps_cache_off(&self) -> bool {
        let mut steps =
            self.groups.iter().filter(|group| !group.write_cache_off).flat_map(|group| &group.steps);
        steps.all(|step| step.write_cache_off || step.action != SegmentKind::Load)
    }

    pub fn fills_if_unwritten(&self) -> bool {
        self.groups.iter().any(|group| group.only_if == Some(Condition::Unwritten))
    }
}
