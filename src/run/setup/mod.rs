//! From options to a session. Everything that can be refused is refused here, before the first I/O.
//!
//! [`check`] looks and changes nothing, so a dry run ends after it. [`start`] then builds the session.

mod check;
mod start;

pub use check::{PlannedTarget, check_engine, check_memory, preview, slow_links};
#[cfg(test)]
pub use start::DriveInterfaces;

use super::{RunOptions, Work};
use crate::engine::{BackendKind, RingOptions, probe_polling};
use crate::load::Stream;
use crate::plan::{Plan, Step};
use crate::record::SegmentKind;
use crate::store::SessionWriter;
use crate::target::{Refusal, Target, WriteIntent};
use crate::units::Bytes;
use anyhow::{Context, Result, ensure};
use check::{PowerStateReader, choose_backend, fit, inspect, unpolled};

/// Checked, admitted and laid out.
pub struct PreparedRun {
    options: RunOptions,
    targets: Vec<PlannedTarget>,
    backend: BackendKind,
    fallback: Option<String>,
    writer: Option<SessionWriter>,
}

impl PreparedRun {
    /// `progress` is told of each file that is laid out: the bytes done and needed. It says whether to go on.
    pub fn new(options: RunOptions, progress: &mut dyn FnMut(&Target, Bytes, Bytes) -> bool) -> Result<Self> {
        Self::with_power_states(options, check::power_states_of, progress)
    }

    pub(super) fn with_power_states(
        options: RunOptions,
        read_power_states: PowerStateReader,
        progress: &mut dyn FnMut(&Target, Bytes, Bytes) -> bool,
    ) -> Result<Self> {
        let watching = matches!(&options.work, Work::Manual(step) if step.action == SegmentKind::Watch);
        let mut targets = inspect(&options)?;

        ensure!(
            options.meter.is_none() || targets.len() == 1 || options.in_turn,
            "one power meter cannot tell several targets apart; run them with --in-turn, or one at a time"
        );
        let real = !watching && targets.iter().any(|target| target.model().is_none());
        ensure!(real || options.ring == RingOptions::default(), "--poll and --sqpoll need a real target");
        let (backend, fallback) = if real { choose_backend(&options)? } else { (BackendKind::Null, None) };
        for target in &mut targets {
            target.set_consent(options.consent.clone());
            if !watching {
                target.open()?;
            }
        }
        let targets = targets.into_iter().map(|target| {
            Ok(PlannedTarget { plan: fit(&options, &target, backend, read_power_states)?, target })
        });
        let mut prepared =
            Self { targets: targets.collect::<Result<_>>()?, options, backend, fallback, writer: None };
        match if watching { prepared.open_recording() } else { prepared.make_ready(progress) } {
            Ok(()) => Ok(prepared),
            Err(error) => {
                if let Some(writer) = prepared.writer.take() {
                    writer.discard();
                }
                for each in &mut prepared.targets {
                    each.target.abandon();
                }
                Err(error)
            }
        }
    }

    fn steps<'a>(work: &'a Work, plan: Option<&'a Plan>) -> impl Iterator<Item = &'a Step> {
        plan.into_iter().flat_map(Plan::steps).chain(if let Work::Manual(step) = work {
            Some(step)
        } else {
            None
        })
    }

    fn open_recording(&mut self) -> Result<()> {
        let Some(destination) = self.options.record.clone() else { return Ok(()) };
        if let crate::store::RecordingPath::File(path) = &destination {
            ensure!(
                !self.targets.iter().any(|each| each.target.is_at(path)),
                "--record names the target itself; choose another file"
            );
            for side in crate::store::side_files(path) {
                ensure!(
                    !self.targets.iter().any(|each| each.target.is_at(&side)),
                    "the recording would keep its log in {}, which is the target; choose another name for one of them",
                    side.display()
                );
            }
        }
        let drives = self.targets.iter().flat_map(|each| each.target.stack.drives.clone()).collect();
        self.writer = Some(SessionWriter::create(destination, drives)?);
        Ok(())
    }

    fn make_ready(&mut self, progress: &mut dyn FnMut(&Target, Bytes, Bytes) -> bool) -> Result<()> {
        let ids = self.options.consent.check_ids(self.targets.iter().map(|each| &each.target));
        for PlannedTarget { target, plan } in self.targets.iter_mut().filter(|each| !each.target.is_own()) {
            let writes = Self::steps(&self.options.work, plan.as_ref()).filter_map(Step::intent).max();
            if let Some(intent) = plan.as_ref().and_then(Plan::intent).or(writes) {
                match target.admit(intent) {
                    Err(Refusal::NeedsConsent { .. }) if ids.is_err() => break,
                    admitted => admitted?,
                }
            }
        }
        ids?;
        for PlannedTarget { target, plan } in &self.targets {
            if plan.as_ref().is_some_and(Plan::sets_power_state) {
                let refusal = || format!("the plan sets the power state under {}", target.info.path);
                target.check_settings_allowed().with_context(refusal)?;
            }
        }
        self.open_recording()?;
        for PlannedTarget { target, plan } in &mut self.targets {
            let streams = || Self::steps(&self.options.work, plan.as_ref()).flat_map(|step| &step.streams);
            let needed = target.layout_needed();
            let direct = streams().any(|stream| !stream.buffered);
            if target.is_own()
                && (needed.0 > 0
                    || streams().any(Stream::changes_target)
                    || plan.as_ref().and_then(Plan::intent).is_some())
            {
                target.admit(WriteIntent::Purge)?;
            }
            let handle = target.handle(false, !direct)?;
            target.lay_out(streams().any(|stream| stream.verify), &mut |target, done| {
                progress(target, done, needed)
            })?;
            if self.options.ring.poll && target.model().is_none() {
                let refusal = || {
                    let why = unpolled(target).map(|why| format!(", as {why}")).unwrap_or_default();
                    format!("--poll does not work on {}{why}", target.info.path)
                };
                probe_polling(&handle, &target.geometry()).with_context(refusal)?;
            }
        }
        Ok(())
    }
}
