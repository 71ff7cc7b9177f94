//! Tells the witness what has been promised, and finds out how the writing ended.

use crate::engine::{CutReport, CutWork, Engine, WorkerReport};
use crate::payload::run_number;
use crate::plan::{Plan, Step};
use crate::powercut::{CutTest, Ending, PowerRecord, WitnessOutlet, WriteTask, sync_folder_of};
use crate::record::{Evidence, Finding, Found, SegmentKind};
use crate::run::RunOptions;
use crate::sys::{Background, BlockDevice};
use crate::target::{Target, TargetHandle};
use crate::units::{Bytes, Nanos, show, text};
use anyhow::{Context, Result};
use std::sync::Arc;
use std::task::Poll;

/// For a read, before the target counts as gone. Drives that are well can stall for many seconds.
const PATIENCE: Nanos = Nanos::secs(17);
/// A run that was told to stop cannot wait so long, and its giving up shows nothing.
const PATIENCE_ON_STOP: Nanos = Nanos::millis(2700);

const LONGEST_BETWEEN_LOOKS: Nanos = Nanos::millis(500);

pub struct CutWriting {
    test: CutTest,
    /// `None` once it is closed.
    outlet: Option<WitnessOutlet>,
    check_command: String,
    /// Opened beforehand, since a target that has gone may not open.
    reader: Arc<TargetHandle>,
    /// For each writer. It is empty until the overwriting begins.
    promised: Vec<u64>,
    told: Vec<u64>,
    pub is_cut_by_operator: bool,
    pub has_faltered: bool,
    /// When a long stop of iodyno itself ended, until the load has been going again for a while.
    pub held_up_until: Option<Nanos>,
    sign_of_life: Option<Background<bool>>,
    /// For that, as of the last look. Time in which iodyno itself did not run is left out.
    waited: Nanos,
    looked_at: Nanos,
    pub told_to_stop_at: Option<Nanos>,
}

impl CutWriting {
    pub(super) fn begin(
        task: &WriteTask,
        options: &RunOptions,
        target: &mut Target,
        plan: &Plan,
        thread_per_io: bool,
    ) -> Result<Self> {
        let stream = plan.steps().flat_map(|step| &step.streams).last().context("the plan has no load")?;
        sync_folder_of(target.path());
        let test = CutTest {
            run: run_number(),
            promise: task.promise,
            typed: text::plain(&task.typed.to_string_lossy()),
            target: target.info.clone(),
            identity: target.identity(),
            overwritten: Bytes(stream.region(&target.geometry())?.len),
            block: stream.block,
            // A file system may ask for larger writes than its drive takes whole.
            sector: target
                .stack
                .drives
                .iter()
                .map(BlockDevice::sector)
                .fold(target.info.sector_bytes, Bytes::min),
            pattern: stream.pattern,
            writers: stream.workers(thread_per_io),
            seed: options.seed,
            power: PowerRecord::read(options.drives_to_ask(target)),
            earlier: task.earlier,
        };
        let witness =
            if task.witness.as_os_str() == "-" { "FILE".into() } else { task.witness.to_string_lossy() };
        let words = ["iodyno", "powercut", &test.typed, "--check", "--witness", &witness].map(String::from);
        Ok(Self {
            reader: target.handle(false, false)?,
            outlet: Some(WitnessOutlet::open(task, &test).context("--witness")?),
            check_command: text::for_shell(&words),
            test,
            promised: Vec::new(),
            told: Vec::new(),
            is_cut_by_operator: task.is_cut_by_operator,
            has_faltered: false,
            held_up_until: None,
            sign_of_life: None,
            waited: Nanos::ZERO,
            looked_at: Nanos::ZERO,
            told_to_stop_at: None,
        })
    }

    pub(super) fn work_in(&self, step: &Step) -> CutWork {
        let CutTest { run, promise, .. } = self.test;
        if step.action == SegmentKind::Fill {
            CutWork::Prepare { run }
        } else {
            CutWork::Overwrite { run, promise }
        }
    }

    pub(super) fn segment_begins(&mut self, step: &Step, workers: usize) {
        if step.action == SegmentKind::Load {
            self.promised = vec![0; workers];
        }
    }

    pub(super) fn take_from(&mut self, report: &WorkerReport) {
        if let Some(CutReport::Promised { writes, is_final }) = report.cut {
            let is_going = writes > self.promised[report.worker] && !is_final && !self.is_cut_suspected();
            if is_going && self.held_up_until.is_some_and(|until| report.through > until + Nanos::SECOND) {
                self.held_up_until = None;
            }
            self.promised[report.worker] = writes;
            self.has_faltered |= is_final;
        }
    }

    pub(super) fn is_overwriting(&self) -> bool {
        !self.promised.is_empty()
    }

    pub fn is_ready(&self) -> bool {
        self.told.iter().any(|writes| *writes > 0)
    }

    pub fn tell_witness(&mut self) -> Result<()> {
        let Some(outlet) = &self.outlet else { return Ok(()) };
        if self.told == self.promised {
            return Ok(());
        }
        self.told.clone_from(&self.promised);
        outlet.tell_promised(&self.promised)
    }

    /// An error or a silence may be a cut, or only a fault. Asked at once, since the power may soon be back.
    pub fn suspect_cut(&mut self, engine: &dyn Engine) {
        if self.sign_of_life.is_none() {
            let answer = engine.ask_for_sign_of_life(self.reader.clone(), self.test.target.geometry());
            self.sign_of_life = Some(answer);
            self.looked_at = engine.now();
        }
    }

    pub fn is_cut_suspected(&self) -> bool {
        self.sign_of_life.is_some()
    }

    /// Ask until it is ready, and then no more.
    pub fn poll_ending(&mut self, now: Nanos) -> Poll<Ending> {
        let Some(answer) = &self.sign_of_life else { return Poll::Ready(Ending::Stopped) };
        self.waited += (now - self.looked_at).min(LONGEST_BETWEEN_LOOKS);
        self.looked_at = now;
        if self.held_up_until.is_some() {
            // The drive lay idle and could empty its cache, so not even its vanishing is a cut under load.
            return Poll::Ready(Ending::HeldUp);
        }
        match answer.poll() {
            Some(Ok(false)) => Poll::Ready(Ending::Vanished),
            Some(_) => Poll::Ready(Ending::Faltered),
            None if self.waited >= PATIENCE => Poll::Ready(Ending::Vanished),
            None if self.told_to_stop_at.is_some_and(|at| now >= at + PATIENCE_ON_STOP) => {
                Poll::Ready(Ending::Faltered)
            }
            None => Poll::Pending,
        }
    }

    /// Closes the witness, and says what to do next.
    pub fn finish(&mut self, ending: Ending) -> Finding {
        if !self.outlet.take().is_some_and(|outlet| outlet.close(&self.promised, ending)) {
            let why =
                "the end of the witness could not be written, so a check may lack the evidence of a cut";
            return Finding::new(Found::Open, why).judged(&Evidence::of_gap(why));
        }
        let promised = show::plural(self.promised.iter().sum(), "promised write");
        let command = &self.check_command;
        let message = match ending {
            Ending::Stopped | Ending::Killed => {
                "the writing ended before any cut, so a check would prove nothing".into()
            }
            Ending::HeldUp => {
                "the host kept the run from writing just before it ended, so a check would prove nothing; run the test again".into()
            }
            Ending::Faltered => format!(
                "the target faltered after {promised}, and was not seen to vanish. If that was a cut, run: {command}"
            ),
            Ending::Vanished => {
                format!("the target vanished after {promised}. Give it power again, and run: {command}")
            }
        };
        Finding::new(Found::Open, message)
    }
}
