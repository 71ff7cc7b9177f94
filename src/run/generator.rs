//! Puts a segment's load on one target, and turns its rate if it holds a latency.

use super::RunOptions;
use super::hold::Governor;
use super::outbox::Outbox;
use super::sequencer::{SegmentRole, SegmentSpec};
use crate::engine::{CutWork, Engine, LoadSpec, StartedLoad, WorkerReport, WrittenRanges};
use crate::record::{EventKind, HoldState, PlanPosition, Record, SegmentId, SegmentKind, Tick, TrimMethod};
use crate::stats::ThreadDetail;
use crate::target::Target;
use crate::trace::TraceShelf;
use anyhow::Result;

pub struct LoadGenerator {
    pub engine: Box<dyn Engine>,
    /// That of the latest load that held a latency.
    governor: Option<Governor>,
    traces: TraceShelf,
    seed: u64,
    thread_detail: Option<ThreadDetail>,
}

impl LoadGenerator {
    pub fn new(engine: Box<dyn Engine>, options: &RunOptions) -> Self {
        Self {
            engine,
            governor: None,
            traces: options.traces.clone(),
            seed: options.seed,
            thread_detail: options.thread_detail,
        }
    }

    /// Also says how the load's trims reach the target, if it has any.
    pub fn start(
        &mut self,
        segment: SegmentId,
        spec: &SegmentSpec,
        target: &mut Target,
        written: &WrittenRanges,
        cut: Option<CutWork>,
    ) -> Result<(StartedLoad, Option<TrimMethod>)> {
        let step = &spec.step;
        let mut streams = Vec::new();
        for stream in &step.streams {
            streams.push((stream.clone(), target.handle_for(stream)?));
        }
        let governor = Governor::new(segment, &step.streams, self.governor.as_ref());
        if let Some(governor) = &governor {
            streams[governor.turned].0 = governor.first_stream();
        }
        let mut trim_method = None;
        if step.trims() {
            trim_method = Some(self.engine.trim_method(&*target.handle(false, true)?));
        }
        let started = self.engine.start(&LoadSpec {
            segment,
            streams,
            geometry: target.geometry(),
            trim_method: trim_method.unwrap_or_default(),
            // The run ends a warm-up, so that it keeps going until the run is ready for what follows.
            duration: if spec.role == SegmentRole::WarmUp { None } else { spec.duration },
            resume: spec.resume.clone(),
            rewind: step.streams.iter().any(|stream| stream.amount.is_some()),
            is_warm_up: step.action == SegmentKind::Warmup,
            seed: self.seed,
            place: spec.place.as_ref().map_or(0, PlanPosition::digest),
            written,
            retrace: spec.retrace.clone(),
            periods: spec.periods.clone(),
            trace: step.replay().and_then(|replay| self.traces.get(replay)),
            cut,
            thread_detail: self.thread_detail,
        })?;
        if let Some(mut governor) = governor {
            governor.begin(started.at + step.longest_delay());
            self.governor = Some(governor);
        }
        Ok((started, trim_method))
    }

    pub fn add_report(&mut self, report: &WorkerReport) {
        if let Some(governor) = &mut self.governor {
            governor.add_report(report);
        }
    }

    pub fn has_unmet_hold(&self, segment: SegmentId) -> bool {
        let own = self.governor.as_ref().filter(|governor| governor.segment == segment);
        own.is_some_and(|governor| matches!(governor.state(), HoldState::Unmet { .. }))
    }

    /// If the running segment holds a latency, gives its governor these ticks and passes on what that decides.
    pub fn keep_hold(&mut self, running: SegmentId, ticks: &[Tick], out: &mut Outbox) {
        let Some(governor) = &mut self.governor else { return };
        if governor.segment != running {
            return;
        }
        let now = self.engine.now();
        let before = governor.state();
        for tick in ticks {
            governor.end_tick(tick);
        }
        if let Some(iops) = governor.take_new_rate(now) {
            self.engine.retune(governor.turned, iops);
        }
        let state = governor.state();
        if state == before {
            return;
        }
        out.push(now, Record::Hold { segment: running, state });
        if let HoldState::Unmet { iops } = state {
            out.note(now, EventKind::Warning, governor.describe_unmet(iops));
        }
    }
}
