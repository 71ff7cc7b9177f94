//! Where a job's I/Os come from: what each one does, where it goes, and when it is due.
//!
//! The issuer draws from this and knows none of the three, so another way to choose I/Os is added here alone.

use super::job::{Job, Quota};
use super::offsets::{BlockOrder, OffsetGenerator, Random, SequentialPosition, odds};
use super::pace::{OperationCaps, RateSchedule, Weighing};
use super::player::TracePlayer;
use super::scheduled_work::MovedIo;
use super::{CutWork, VerifiedPasses};
use crate::load::{Operation, Pattern, PerOperation, Stream, VerifyInterval};
use crate::units::{Nanos, Percent};
use rand_xoshiro::rand_core::{Rng, SeedableRng};
use std::collections::HashSet;

#[derive(Clone, Copy, Debug)]
pub struct ChosenIo {
    pub operation: Operation,
    pub offset: u64,
    pub len: u32,
}

/// The shares of a stream's operations, as thresholds for a 32-bit draw. Reads take what is left.
struct OperationMix {
    thresholds: Vec<(u64, Operation)>,
    /// Its own, so that an offset that is drawn again has no bearing on the operations that follow.
    random: Random,
}

impl OperationMix {
    fn of(stream: &Stream, seed: u64) -> Self {
        let mut thresholds = Vec::new();
        let mut sum = 0;
        for operation in Operation::ALL {
            if operation != Operation::Read && stream.does(operation) {
                sum += odds(stream.share(operation));
                thresholds.push((sum, operation));
            }
        }
        // Rounding must leave no room for a read in a stream that has none.
        if let (false, Some((last, _))) = (stream.reads(), thresholds.last_mut()) {
            *last = u64::MAX;
        }
        Self { thresholds, random: Random::seed_from_u64(seed) }
    }

    #[inline]
    fn pick(&mut self) -> Operation {
        if self.thresholds.is_empty() {
            return Operation::Read;
        }
        let draw = self.random.next_u64() >> 32;
        self.thresholds
            .iter()
            .find(|(threshold, _)| draw < *threshold)
            .map_or(Operation::Read, |(_, operation)| *operation)
    }
}

/// Verified writes and trims, and the blocks that are in flight. No block is in flight twice, so what a read must find is
/// never in doubt.
struct VerifiedWrites {
    passes: VerifiedPasses,
    busy: HashSet<u64>,
    /// What was drawn for an I/O whose block was busy.
    held: Option<Operation>,
    read_back: Option<RollingReadBack>,
}

/// Reads that follow a stream's writes, so many steps behind.
struct RollingReadBack {
    interval: u64,
    next_step: u64,
    /// That step's write is still in flight.
    is_waiting: bool,
    /// The page cache would answer for the last pass, which is left to the reading back after the step.
    leaves_last_pass: bool,
}

/// Workers that share a bandwidth take their I/Os in turn from one list, which each draws for itself. With lists of
/// their own, each could be a large I/O ahead of the rate.
struct SharedList {
    sizes: Random,
    workers: u32,
}

pub struct IoSource {
    random: Random,
    mix: OperationMix,
    offsets: OffsetGenerator,
    /// `None` for a stream with no rate, whose next I/O is always due.
    schedule: Option<RateSchedule>,
    caps: Option<OperationCaps>,
    verified: Option<VerifiedWrites>,
    shared_list: Option<SharedList>,
    moved_io: Option<MovedIo>,
    /// With one, none of the above is used.
    pub player: Option<Box<TracePlayer>>,
}

impl IoSource {
    pub fn new(job: &Job) -> Self {
        let stream = &job.stream;
        let mut offsets = OffsetGenerator::new(stream, job.slice, job.order_seed, job.done_bytes);
        if let Some(theta) = stream.zipf {
            offsets.skew(theta, stream.smallest_block(), job.run_seed);
        }
        if let Some(blocks) = job.retrace {
            offsets.retrace(blocks.order, blocks.order.steps_in(job.done_bytes));
        }
        let writes_in_order = stream.verifies_changes() || matches!(job.cut, Some(CutWork::Overwrite { .. }));
        let verified = writes_in_order.then(|| {
            let order = BlockOrder::new(stream, job.slice, job.order_seed);
            let done = job.verified_steps;
            let changes = stream.share(Operation::Write).0 + stream.trim.0;
            let trim_odds = odds(Percent(stream.trim.0 / changes * 100.0));
            let passes =
                VerifiedPasses { order, first_pass: job.written.next_pass(), steps: done..done, trim_odds };
            if stream.reads() && stream.pattern == Pattern::Random && stream.visits_once() {
                // In step with the writes, its reads would all be of blocks that a cache has just been given.
                let written_in_pass = (order.blocks as f64 * changes / 100.0) as u64;
                offsets.retrace(order, order.steps_in(job.done_bytes).saturating_sub(done) + written_in_pass);
            }
            let read_back = job.read_back_interval().map(|interval| {
                // After a pause it first reads whatever the segment before may have left unread.
                RollingReadBack {
                    interval,
                    next_step: done.saturating_sub(interval),
                    is_waiting: false,
                    leaves_last_pass: stream.buffered && stream.verify_every == Some(VerifyInterval::Pass),
                }
            });
            VerifiedWrites {
                passes,
                busy: HashSet::with_capacity(job.depth as usize * 4),
                held: None,
                read_back,
            }
        });
        let mut seeds = Random::seed_from_u64(!job.seed);
        let (rank, workers) = job.rank;
        let shares_list =
            workers > 1 && Weighing::of(stream) != Weighing::Alike && job.quota == Quota::UNLIMITED;
        let mut source = Self {
            random: Random::seed_from_u64(job.seed),
            mix: OperationMix::of(stream, if shares_list { job.stream_seed() } else { seeds.next_u64() }),
            shared_list: shares_list
                .then(|| SharedList { sizes: Random::seed_from_u64(job.stream_seed() ^ 1), workers }),
            moved_io: job.moved_io,
            offsets,
            schedule: stream.rate_iops().map(|iops| RateSchedule::of_job(iops, job, seeds.next_u64())),
            caps: OperationCaps::of(job, &mut seeds),
            verified,
            player: job
                .feed
                .clone()
                .zip(stream.replay.as_ref())
                .map(|(feed, replay)| Box::new(TracePlayer::new(feed, replay, job.replayed, job.rank.1))),
        };
        if shares_list {
            let bytes_before = source.pass_over(rank) / f64::from(workers);
            if let Some(schedule) = &mut source.schedule {
                schedule.begin_after(bytes_before);
            }
        }
        source
    }

    /// Leaves so many I/Os of the shared list to other workers, and gives their bytes.
    fn pass_over(&mut self, ios: u32) -> f64 {
        let Some(list) = &mut self.shared_list else { return 0.0 };
        let mut bytes = 0.0;
        for _ in 0..ios {
            bytes += f64::from(self.offsets.draw_size(&mut list.sizes, self.mix.pick()));
        }
        bytes
    }

    #[inline(never)]
    fn next_of_shared_list(&mut self) -> Option<ChosenIo> {
        let list = self.shared_list.as_mut()?;
        let workers = list.workers;
        let operation = self.mix.pick();
        let size = self.offsets.draw_size(&mut list.sizes, operation);
        let (offset, len) = self.offsets.next_of_size(&mut self.random, operation, size);
        let bytes_of_round = f64::from(len) + self.pass_over(workers - 1);
        self.take_turn(bytes_of_round / f64::from(workers));
        Some(ChosenIo { operation, offset, len })
    }

    /// `None` until its turn has come. It draws on nothing that the other I/Os do.
    #[inline(never)]
    fn next_moved(&mut self) -> Option<ChosenIo> {
        let moved = self.moved_io.as_mut()?;
        if moved.after_ios > 0 {
            moved.after_ios -= 1;
            return None;
        }
        let MovedIo { operation, len, .. } = self.moved_io.take()?;
        let mut own_random = Random::seed_from_u64(self.random.clone().next_u64());
        let (offset, len) = self.offsets.next_of_size(&mut own_random, operation, len);
        self.take_turn(len.into());
        Some(ChosenIo { operation, offset, len })
    }

    /// `elapsed` is how long its step has run, and `earlier` where a sequential stream is to go on from.
    pub fn begin(&mut self, job: &Job, start: Nanos, elapsed: Nanos, earlier: Option<SequentialPosition>) {
        if let Some(schedule) = &mut self.schedule {
            schedule.begin(start + schedule.wait_after(elapsed, job));
        }
        if let Some(caps) = &mut self.caps {
            caps.begin(start, job.rhythm.cap_waits);
        }
        if let Some(player) = &mut self.player {
            player.begin(start);
        }
        if let Some(earlier) = earlier {
            self.offsets.follow(earlier);
        }
    }

    pub fn bookmark(&self) -> Option<SequentialPosition> {
        self.offsets.bookmark()
    }

    pub fn passes(&self) -> Option<&VerifiedPasses> {
        self.verified.as_ref().map(|verified| &verified.passes)
    }

    /// When the next I/O is due. `None` without a rate.
    #[inline]
    pub fn due(&self) -> Option<Nanos> {
        match &self.player {
            Some(player) => player.due(),
            None => self.schedule.as_ref().map(RateSchedule::due),
        }
    }

    pub fn planned_end(&self) -> Option<Nanos> {
        self.schedule.as_ref()?.planned_end()
    }

    /// All has been issued, so what is due from now on is the end.
    pub fn finish_schedule(&mut self) {
        if let Some(schedule) = &mut self.schedule {
            schedule.finish();
        }
    }

    /// Of its rate's schedule.
    pub fn places_in(&self, time: Nanos) -> u64 {
        self.schedule.as_ref().map_or(0, |schedule| schedule.places_in(time))
    }

    /// How many I/Os are overdue.
    pub fn backlog(&self, now: Nanos) -> u64 {
        match &self.player {
            Some(player) => player.backlog(now),
            None => self.schedule.as_ref().map_or(0, |schedule| schedule.backlog(now)),
        }
    }

    #[inline]
    pub fn has_run_out(&self) -> bool {
        self.player.as_ref().is_some_and(|player| player.has_ended())
    }

    /// `iops` is the whole stream's. A stream with no rate keeps none.
    pub fn retune(&mut self, now: Nanos, iops: f64) {
        if let Some(schedule) = &mut self.schedule {
            schedule.retune(now, iops);
        }
    }

    /// Whether the next I/O must wait for one that is in flight.
    pub fn is_blocked(&self) -> bool {
        self.verified.as_ref().is_some_and(|verified| {
            verified.held.is_some()
                || verified.read_back.as_ref().is_some_and(|read_back| read_back.is_waiting)
        })
    }

    pub fn cap_waits(&self, now: Nanos) -> PerOperation<Option<Nanos>> {
        self.caps.as_ref().map(|caps| caps.waits(now)).unwrap_or_default()
    }

    /// When a stream with caps may next issue.
    pub fn next_opening(&self) -> Option<Nanos> {
        self.caps.as_ref().map(OperationCaps::next_opening)
    }

    /// `None` while it is blocked, or every operation is at its cap.
    #[inline(always)]
    pub fn next(&mut self, now: Nanos) -> Option<ChosenIo> {
        if self.shared_list.is_some() {
            return self.next_of_shared_list();
        }
        if self.moved_io.is_some()
            && let Some(moved) = self.next_moved()
        {
            return Some(moved);
        }
        let held = self.verified.as_mut().and_then(|verified| verified.held.take());
        let mut operation = held.unwrap_or_else(|| self.mix.pick());
        if let Some(caps) = &self.caps {
            operation = caps.choose(operation, now)?;
        }
        let chosen = if self.verified.is_some() {
            self.next_verified(operation)?
        } else {
            let (offset, len) = self.offsets.next(&mut self.random, operation);
            ChosenIo { operation, offset, len }
        };
        if let Some(caps) = &mut self.caps {
            caps.count(chosen.operation, chosen.len);
        }
        self.take_turn(chosen.len.into());
        Some(chosen)
    }

    /// For a stream with no rate, caps or verifying.
    #[inline(always)]
    pub fn next_plain(&mut self) -> ChosenIo {
        let operation = self.mix.pick();
        let (offset, len) = self.offsets.next(&mut self.random, operation);
        ChosenIo { operation, offset, len }
    }

    /// Whether blocks are to be read back before any more are written. After the last write, all of them are.
    #[inline]
    pub fn owes_reads(&self, has_written_all: bool) -> bool {
        let Some(VerifiedWrites { passes, read_back: Some(read_back), .. }) = &self.verified else {
            return false;
        };
        if has_written_all && read_back.leaves_last_pass {
            return false;
        }
        let since_interval = (passes.steps.end - passes.steps.start) % read_back.interval;
        let may_stay_unread = if has_written_all { 0 } else { since_interval };
        read_back.next_step + may_stay_unread < passes.steps.end
    }

    /// The next of those reads, or `None` while its block is still being written.
    pub fn next_owed_read(&mut self) -> Option<ChosenIo> {
        let VerifiedWrites { passes, busy, read_back, .. } = self.verified.as_mut()?;
        let read_back = read_back.as_mut()?;
        let (offset, len) = passes.order.at(read_back.next_step);
        read_back.is_waiting = !busy.insert(offset);
        if read_back.is_waiting {
            return None;
        }
        read_back.next_step += 1;
        self.take_turn(len.into());
        Some(ChosenIo { operation: Operation::Read, offset, len })
    }

    /// Uses up an I/O's place in the rate's schedule.
    #[inline]
    pub fn take_turn(&mut self, bytes: f64) {
        if let Some(schedule) = &mut self.schedule {
            schedule.advance(bytes);
        }
    }

    #[inline(never)]
    fn next_verified(&mut self, mut operation: Operation) -> Option<ChosenIo> {
        let VerifiedWrites { passes, busy, held, .. } = self.verified.as_mut()?;

        let (offset, len) = if operation.changes_target() {
            // Which of the two it is must follow from the step, to be known again when the block is read.
            operation = if passes.trims_at(passes.steps.end) { Operation::Trim } else { Operation::Write };
            passes.order.at(passes.steps.end)
        } else {
            self.offsets.next(&mut self.random, operation)
        };
        if !busy.insert(offset) {
            *held = Some(operation);
            return None;
        }
        if operation.changes_target() {
            passes.steps.end += 1;
        }
        Some(ChosenIo { operation, offset, len })
    }

    #[inline]
    pub fn completed(&mut self, offset: u64) {
        if let Some(verified) = &mut self.verified {
            verified.busy.remove(&offset);
        }
    }
}
