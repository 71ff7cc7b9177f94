//! Keeps track of what the target must hold, what is still to be read back, and what verifying has shown.

use super::sequencer::ReadBack;
use crate::engine::{JobProgress, WorkerReport, WrittenBlocks, WrittenRanges};
use crate::load::{Geometry, Pattern, Region, Stream, WorkAmount};
use crate::marks::{self, Mark};
use crate::payload::stamp::{self, Stamp};
use crate::plan::{self, DriveEvidence, FinishedStep, IntegrityCounts, Step};
use crate::record::{Evidence, Finding, Found, IntegrityFigures, Purpose, SegmentStop};
use crate::stats::{StreamStats, Totals};
use crate::units::{Bytes, Percent};
use serde::{Deserialize, Serialize};
use std::collections::VecDeque;

const GAP_LIMIT: usize = 16;

/// What the run's last finding must say of integrity.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum OwedFinding {
    #[default]
    Nothing,
    /// Blocks were stamped for a later run to check.
    Stamping,
    Verdict,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Verifier {
    /// Saved apart, since it can be large and seldom changes.
    #[serde(skip)]
    pub written: WrittenRanges,
    /// Each with the stream that wrote it.
    owed: VecDeque<ReadBack>,
    /// Where verified writes went that no read-back is owed for, and that no whole pass has checked since.
    unread: Vec<Region>,
    found: IntegrityCounts,
    /// Of the unstamped bytes, those that a load read for no other purpose than to check them.
    unchecked_bytes: u64,
    /// Written before a gap in the run, and not found after it.
    doubtful_bytes: u64,
    unstated: OwedFinding,
    has_stated: bool,
}

/// Whether it has been to every block of its region, in one direction.
fn has_covered_region(stream: &Stream, workers: &[&JobProgress], geometry: &Geometry) -> bool {
    let leaves_no_gaps =
        Stream { backward: stream.backward && stream.counts_passes(), ..stream.clone() }.has_regular_blocks();
    let is_in_order =
        leaves_no_gaps && (stream.pattern == Pattern::Sequential || stream.visits_once() || stream.writes());
    let is_of_one_kind = !(stream.reads() && stream.writes());
    let Ok(region) = stream.region(geometry) else { return false };
    let done = || workers.iter().map(|worker| worker.done_bytes);
    let has_done_amount = stream.counts_passes()
        && stream.amount_bytes(geometry).is_some_and(|bytes| done().sum::<u64>() >= bytes.0);
    let parts = if stream.partitioned() { workers.len().max(1) as u64 } else { 1 };
    is_in_order
        && is_of_one_kind
        && (has_done_amount || done().min().unwrap_or(0) >= region.len.div_ceil(parts))
}

impl Verifier {
    pub fn new(stamped_layout: Option<(Region, Stamp)>) -> Self {
        let mut written = WrittenRanges::new();
        if let Some((region, stamp)) = stamped_layout {
            written.add_layout(region, stamp);
        }
        Self { written, ..Self::default() }
    }

    /// All but what the target must hold.
    pub fn without_written(&self) -> Self {
        Self {
            written: WrittenRanges::default(),
            owed: self.owed.clone(),
            unread: self.unread.clone(),
            found: self.found.clone(),
            ..*self
        }
    }

    /// The run was cut off. `is_lost` says that the target's data went with it, as a scratch file's does.
    pub fn resumed(&mut self, is_lost: bool) {
        self.written.add_gap();
        if is_lost && !(self.unread.is_empty() && self.owed.is_empty()) {
            self.owed.clear();
            self.add_gap("what was written before the run was cut off was lost with it".into());
        }
    }

    pub fn owes_verdict(&self) -> bool {
        self.unstated == OwedFinding::Verdict
    }

    /// What verifying has shown, unless a plan's finding has said it all.
    pub fn owed_finding(&self, drive: &DriveEvidence) -> Option<Finding> {
        match self.unstated {
            OwedFinding::Nothing => None,
            OwedFinding::Stamping => {
                let message = "nothing was verified: the blocks were stamped, for a later run to check";
                Some(Finding::new(Found::Integrity(IntegrityFigures::default()), message))
            }
            OwedFinding::Verdict => Some(plan::integrity(drive, Evidence::default())),
        }
    }

    /// A plan's finding has said all that is known so far.
    pub fn stated(&mut self) {
        self.unstated = OwedFinding::Nothing;
        self.has_stated = true;
    }

    fn note_asked(&mut self, step: &Step) {
        if step.checks_data() {
            self.unstated = OwedFinding::Verdict;
        } else if step.verifies() && !self.has_stated {
            self.unstated = self.unstated.max(OwedFinding::Stamping);
        }
    }

    pub fn segment_begins(&mut self, step: &Step, geometry: &Geometry) {
        self.note_asked(step);
        for stream in step.streams.iter().filter(|stream| stream.changes_target() && !stream.verify) {
            let mut sizes = stream.blocks().chain(stream.align);
            let whole_sectors = sizes.all(|size| size.0.is_multiple_of(stamp::UNIT as u64));
            for region in stream.regions(geometry) {
                self.written.add_unstamped(region, whole_sectors);
            }
        }
    }

    pub fn add_report(&mut self, stream: &Stream, report: &WorkerReport) {
        if !stream.verify {
            return;
        }
        let tally = &report.tally;
        let explained = tally.verified_bytes + report.read_trimmed_bytes + report.read_doubtful_bytes;
        let unstamped =
            if stream.checks_reads() { tally.operations.read.bytes.saturating_sub(explained) } else { 0 };
        self.doubtful_bytes += report.read_doubtful_bytes;
        self.found.trimmed_bytes += report.read_trimmed_bytes;
        if !stream.buffered {
            self.found.verified_bytes += tally.verified_bytes;
        }
        self.found.bad_blocks += tally.bad_blocks;
        self.found.unstamped_bytes += unstamped;
        // A mixed load also reads the blocks that it has not written yet.
        if !stream.changes_target() {
            self.unchecked_bytes += unstamped;
        }
    }

    /// `workers` is `None` where some of them were not heard from in the end.
    pub fn segment_ended(
        &mut self,
        step: &Step,
        workers: Option<&[JobProgress]>,
        totals: &Totals,
        geometry: &Geometry,
    ) {
        let Some(stream) = step.streams.iter().find(|stream| stream.verify) else { return };
        let mut blocks = Vec::new();
        for worker in workers.unwrap_or_default() {
            if let Some(passes) = &worker.passes {
                blocks.push(passes.blocks());
                self.written.add_verified(passes.clone());
            }
        }
        let has_read_back = workers.is_some_and(|workers| workers.iter().all(|worker| worker.has_read_back));
        let has_written = stream.writes() && blocks.iter().any(|each| each.count > 0);
        for (place, (stream, tally)) in step.streams.iter().zip(&totals.streams).enumerate() {
            if !stream.verify {
                continue;
            }
            if stream.buffered {
                self.add_buffered_reads(step, stream, tally, geometry);
            }
            let is_all_checked = if stream.writes() { step.read_back } else { !stream.trims() };
            let own: Vec<&JobProgress> =
                workers.iter().copied().flatten().filter(|worker| worker.stream == place).collect();
            let has_covered = is_all_checked && has_covered_region(stream, &own, geometry);
            for region in stream.regions(geometry) {
                if has_covered {
                    // Only a pass takes in a last block that is short.
                    let unit = if stream.counts_passes() { 1 } else { stream.block.0 };
                    let covered = Region { len: region.len / unit * unit, ..region };
                    self.unread = self.unread.iter().flat_map(|unread| unread.without(covered)).collect();
                } else if has_written && !step.read_back && !has_read_back && !self.unread.contains(&region) {
                    self.unread.push(region);
                }
            }
        }
        if has_read_back {
            return;
        }

        if has_written && step.read_back {
            self.owe(stream, blocks);
        } else if stream.changes_target() && workers.is_none() {
            self.add_gap("some writes were still in flight at the end".into());
        }
    }

    /// The page cache was dropped before them, so each block came from the drive once, unless the load wrote it.
    fn add_buffered_reads(&mut self, step: &Step, stream: &Stream, tally: &StreamStats, geometry: &Geometry) {
        if !stream.writes() {
            let region_bytes = stream.regions(geometry).iter().map(|region| region.len).sum();
            self.found.verified_bytes += tally.verified_bytes.min(region_bytes);
        } else if stream.checks_reads() && !step.read_back {
            self.add_gap(
                "the page cache answered the reads of what the load wrote; add read_back = true".into(),
            );
        }
    }

    /// Segments that went through the same blocks in the same order are read back once, as far as any of them got.
    fn owe(&mut self, writer: &Stream, blocks: Vec<WrittenBlocks>) {
        let has_same_orders = |owed: &&mut ReadBack| {
            owed.blocks.iter().map(|each| each.order).eq(blocks.iter().map(|each| each.order))
        };
        match self.owed.iter_mut().find(has_same_orders) {
            Some(owed) => {
                for (earlier, later) in owed.blocks.iter_mut().zip(&blocks) {
                    earlier.count = earlier.count.max(later.count);
                }
            }
            None => self.owed.push_back(ReadBack { stream: writer.clone(), blocks }),
        }
    }

    /// `direct` says that the target takes direct I/O. Through the page cache, a read-back would check memory.
    pub fn next_read_back(&self, geometry: &Geometry, direct: bool) -> Option<ReadBack> {
        let ReadBack { stream: writer, blocks } = self.owed.front()?;
        let bytes: u64 = blocks.iter().map(WrittenBlocks::bytes).sum();
        let is_whole_region = bytes >= writer.regions(geometry).iter().map(|region| region.len).sum();
        let stream = Stream {
            read: Percent::ALL,
            trim: Percent::NONE,
            rate: None,
            hold: None,
            caps: Default::default(),
            verify_every: None,
            delay: None,
            think: None,
            duration: None,
            overlap: false,
            buffered: writer.buffered && !direct,
            once: writer.pattern == Pattern::Random,
            qd: Some(writer.depth()),
            amount: Some(if is_whole_region {
                WorkAmount::Passes(1)
            } else {
                WorkAmount::Bytes(Bytes(bytes))
            }),
            ..writer.clone()
        };
        Some(ReadBack { stream, blocks: blocks.clone() })
    }

    pub fn read_back_done(&mut self) {
        self.owed.pop_front();
    }

    /// What is owed will not be read.
    pub fn forgo_read_back(&mut self) {
        if let Some(owed) = self.owed.front() {
            self.add_gap(format!("what \"{}\" wrote was not all read back", owed.stream.describe()));
        }
        self.owed.clear();
    }

    /// `streams` are to take the place of a step that was to run to an end.
    pub fn dialled_away(&mut self, step: &Step, streams: &[Stream]) {
        if step.has_end() && step.checks_data() && !streams.iter().any(|stream| stream.verify) {
            self.add_gap("verifying was turned off before the end".into());
        }
    }

    pub fn step_ended(&mut self, finished: &FinishedStep) {
        let FinishedStep { step, stop, .. } = finished;
        // A step may have had no segment at all.
        if finished.purpose != Purpose::Dialled {
            self.note_asked(step);
        }
        // A dialled load that takes its place goes on with its work.
        let is_cut_short =
            *stop != SegmentStop::Changed && (stop.is_cut_short() || *stop == SegmentStop::Backlog);
        if is_cut_short && step.verifies() {
            self.add_gap(format!("\"{}\" was cut short", step.label()));
        }
    }

    fn add_gap(&mut self, gap: String) {
        if self.found.gaps.len() < GAP_LIMIT && !self.found.gaps.contains(&gap) {
            self.found.gaps.push(gap);
        }
    }

    pub fn integrity(&self) -> IntegrityCounts {
        let mut found = IntegrityCounts { has_unread_writes: !self.unread.is_empty(), ..self.found.clone() };
        if self.unchecked_bytes > 0 && found.verified_bytes > 0 {
            found.gaps.push(format!("{} that was to be checked had no stamp", Bytes(self.unchecked_bytes)));
        }
        if self.doubtful_bytes > 0 {
            marks::hit(Mark::DoubtAfterGap);
            found.gaps.push(format!(
                "{} did not hold what was written before the run was cut off, which may not be the drive's fault",
                Bytes(self.doubtful_bytes)
            ));
        }
        if self.written.has_overflowed() {
            found.gaps.push("too many partial passes were written to remember them all".into());
        }
        found
    }
}
