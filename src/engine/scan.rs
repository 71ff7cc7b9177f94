//! The reads that a surface scan adds to its pass: samples first, to learn what is usual, and then a second look at
//! each block that fails or is slow. A scan has one read in flight.

use crate::load::Region;
use crate::stats::ScanResult;
use crate::units::Nanos;
use std::collections::VecDeque;

const SAMPLES: u64 = 64;
/// Unwritten blocks are no measure of written ones, so they are left out where this many are not.
const WRITTEN_SAMPLES_NEEDED: usize = 8;
const SLOW_FACTOR: f64 = 5.0;
const LEAST_SLOW: Nanos = Nanos::millis(1);
/// A block is slow only if it is so in each of its reads, since the host can hold up any one.
const READS_TO_CONFIRM: u32 = 3;
/// A read that takes this long is one that a drive struggles with.
const STRUGGLE: Nanos = Nanos::millis(50);

/// How one read went.
#[derive(Clone, Copy)]
pub enum ReadOutcome {
    Data,
    Blank,
    Failed,
}

enum ScanPhase {
    Sampling {
        left: VecDeque<Region>,
        written: Vec<Nanos>,
        blank: Vec<Nanos>,
    },
    Passing,
    /// The rest of a block that failed.
    Narrowing(Region),
    Confirming {
        block: Region,
        reads: u32,
        fastest: Nanos,
    },
}

pub struct Scanner {
    phase: ScanPhase,
    sector_bytes: u64,
    typical: Nanos,
    /// Time that may yet go on reads that fail or struggle, and on second looks.
    patience: Nanos,
    time_to_look_again: Nanos,
    /// Since it was last taken.
    pub found: ScanResult,
    /// Of the block in hand. A run that is cut off reads that block again, so it counts only once it is settled.
    in_hand: ScanResult,
}

impl Scanner {
    pub fn new(slice: Region, block_bytes: u64, sector_bytes: u64, patience: Nanos) -> Self {
        let blocks = slice.len / block_bytes;
        let count = SAMPLES.min(blocks);
        // From the end, so that no sample is read ahead for the pass.
        let sample =
            |index| Region { start: slice.start + index * blocks / count * block_bytes, len: block_bytes };
        Self {
            phase: ScanPhase::Sampling {
                left: (0..count).rev().map(sample).collect(),
                written: Vec::new(),
                blank: Vec::new(),
            },
            sector_bytes,
            typical: Nanos::ZERO,
            patience,
            time_to_look_again: patience.scaled(0.5),
            found: ScanResult::default(),
            in_hand: ScanResult::default(),
        }
    }

    pub fn has_given_up(&self) -> bool {
        self.patience == Nanos::ZERO
    }

    /// Whether it has yet to make up its mind about the last block of the pass.
    pub fn is_looking_again(&self) -> bool {
        matches!(self.phase, ScanPhase::Narrowing(_) | ScanPhase::Confirming { .. })
    }

    /// What to read before the pass goes on.
    pub fn next_read(&self) -> Option<Region> {
        match &self.phase {
            ScanPhase::Sampling { left, .. } => left.front().copied(),
            ScanPhase::Passing => None,
            ScanPhase::Narrowing(rest) => {
                Some(Region { start: rest.start, len: self.sector_bytes.min(rest.len) })
            }
            ScanPhase::Confirming { block, .. } => Some(*block),
        }
    }

    fn slow_limit(&self) -> Nanos {
        self.typical.scaled(SLOW_FACTOR).max(LEAST_SLOW)
    }

    pub fn take_read(&mut self, read: Region, latency: Nanos, outcome: ReadOutcome) {
        let has_failed = matches!(outcome, ReadOutcome::Failed);
        if has_failed || latency >= STRUGGLE {
            self.patience = self.patience - latency;
        }
        match &mut self.phase {
            ScanPhase::Sampling { left, written, blank } => {
                left.pop_front();
                match outcome {
                    ReadOutcome::Data => written.push(latency),
                    ReadOutcome::Blank => blank.push(latency),
                    ReadOutcome::Failed => {}
                }
                // On a dying drive the samples must not use up the time.
                if left.is_empty() || self.patience < self.time_to_look_again.scaled(1.8) {
                    if written.len() < WRITTEN_SAMPLES_NEEDED {
                        written.append(blank);
                    }
                    written.sort_unstable();
                    self.typical = written.get(written.len() / 2).copied().unwrap_or_default();
                    self.found.typical = self.typical;
                    self.phase = ScanPhase::Passing;
                }
            }
            ScanPhase::Passing => self.take_block(read, latency, outcome),
            ScanPhase::Narrowing(rest) => {
                *rest = Region { start: read.end(), len: rest.len - read.len };
                if rest.len == 0 {
                    self.phase = ScanPhase::Passing;
                }
                if has_failed {
                    self.in_hand.bad.add(read);
                }
                self.time_to_look_again = self.time_to_look_again - latency;
            }
            ScanPhase::Confirming { .. } if has_failed => self.phase = ScanPhase::Narrowing(read),
            &mut ScanPhase::Confirming { block, reads, fastest } => {
                self.confirm(block, reads + 1, fastest.min(latency));
                self.time_to_look_again = self.time_to_look_again - latency;
            }
        }
        if self.time_to_look_again == Nanos::ZERO || self.has_given_up() {
            self.stop_looking();
        }
        self.found.gave_up |= self.has_given_up();
        self.settle();
    }

    fn settle(&mut self) {
        if !self.is_looking_again() {
            self.found.merge(&std::mem::take(&mut self.in_hand));
        }
    }

    fn take_block(&mut self, block: Region, latency: Nanos, outcome: ReadOutcome) {
        self.in_hand.scanned_bytes += block.len;
        match outcome {
            ReadOutcome::Failed => return self.phase = ScanPhase::Narrowing(block),
            ReadOutcome::Blank => self.in_hand.blank_bytes += block.len,
            ReadOutcome::Data => {}
        }
        self.confirm(block, 1, latency);
    }

    fn confirm(&mut self, block: Region, reads: u32, fastest: Nanos) {
        let is_slow = fastest > self.slow_limit();
        if is_slow && reads < READS_TO_CONFIRM {
            self.phase = ScanPhase::Confirming { block, reads, fastest };
            return;
        }
        if is_slow {
            self.in_hand.slow.add(block);
        }
        self.in_hand.slowest = self.in_hand.slowest.max(fastest);
        self.phase = ScanPhase::Passing;
    }

    /// For a pause or a stop. One read that was a little late is more likely the host's doing than the block's.
    pub fn break_off(&mut self) {
        if matches!(self.phase, ScanPhase::Confirming { fastest, .. } if fastest < STRUGGLE) {
            self.phase = ScanPhase::Passing;
        }
        self.stop_looking();
        self.settle();
    }

    /// The block that was being looked at again stands as its first read showed it.
    fn stop_looking(&mut self) {
        match self.phase {
            ScanPhase::Narrowing(rest) => {
                self.in_hand.bad.add(rest);
                self.in_hand.unnarrowed_bytes += rest.len;
            }
            ScanPhase::Confirming { block, fastest, .. } => {
                self.in_hand.slow.add(block);
                self.in_hand.slowest = self.in_hand.slowest.max(fastest);
                self.in_hand.unconfirmed_bytes += block.len;
            }
            ScanPhase::Sampling { .. } | ScanPhase::Passing => return,
        }
        self.phase = ScanPhase::Passing;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BLOCK: u64 = 128 << 10;
    const DRIVE: Region = Region { start: 0, len: 200 * BLOCK };

    /// Gives what was found, and how long it took.
    fn scan(patience: Nanos, mut drive: impl FnMut(Region) -> (Nanos, ReadOutcome)) -> (ScanResult, Nanos) {
        let mut scanner = Scanner::new(DRIVE, BLOCK, 512, patience);
        let mut pass = (0..DRIVE.len).step_by(BLOCK as usize).map(|start| Region { start, len: BLOCK });
        let mut time = Nanos::ZERO;
        while !scanner.has_given_up()
            && let Some(read) = scanner.next_read().or_else(|| pass.next())
        {
            let (latency, outcome) = drive(read);
            time += latency;
            scanner.take_read(read, latency, outcome);
        }
        (scanner.found, time)
    }

    #[test]
    fn a_block_that_a_kill_would_have_read_again_has_not_been_counted() {
        let mut scanner = Scanner::new(DRIVE, BLOCK, 512, Nanos::MINUTE);
        while let Some(sample) = scanner.next_read() {
            scanner.take_read(sample, Nanos::micros(100), ReadOutcome::Data);
        }
        let mut read = Some(Region { start: 0, len: BLOCK });
        while let Some(part) = read {
            assert_eq!((scanner.found.scanned_bytes, scanner.found.bad.bytes), (0, 0));
            scanner.take_read(part, Nanos::micros(100), ReadOutcome::Failed);
            read = scanner.next_read();
        }
        assert_eq!((scanner.found.scanned_bytes, scanner.found.bad.bytes), (BLOCK, BLOCK));
    }

    #[test]
    fn a_pause_after_one_late_read_lists_the_block_only_if_the_drive_struggled() {
        for (latency, slow_bytes) in [(Nanos::millis(2), 0), (Nanos::millis(600), BLOCK)] {
            let mut scanner = Scanner::new(DRIVE, BLOCK, 512, Nanos::MINUTE);
            while let Some(sample) = scanner.next_read() {
                scanner.take_read(sample, Nanos::micros(100), ReadOutcome::Data);
            }
            scanner.take_read(Region { start: 0, len: BLOCK }, latency, ReadOutcome::Data);
            scanner.break_off();
            assert_eq!(scanner.found.slow.bytes, slow_bytes);
            assert_eq!(scanner.found.slowest == latency, slow_bytes > 0);
        }
    }

    #[test]
    fn dead_sectors_and_a_slow_start_are_found_exactly_and_one_late_read_is_not() {
        let dead =
            [Region { start: 50 * BLOCK - 512, len: 1024 }, Region { start: DRIVE.len - 512, len: 512 }];
        let slow = Region { start: 0, len: 20 * BLOCK };
        let mut reads = 0;
        let (found, _) = scan(Nanos::MINUTE, |read| {
            reads += 1;
            match read.start / BLOCK {
                _ if dead.iter().any(|sector| sector.overlaps(read)) => {
                    (Nanos::millis(3), ReadOutcome::Failed)
                }
                100..180 => (Nanos::micros(20), ReadOutcome::Blank),
                _ if slow.overlaps(read) || reads % 37 == 0 => (Nanos::millis(20), ReadOutcome::Data),
                _ => (Nanos::millis(2), ReadOutcome::Data),
            }
        });
        assert_eq!((found.bad.listed, found.slow.listed), (dead.to_vec(), vec![slow]));
        assert_eq!(
            (found.scanned_bytes, found.blank_bytes, found.unnarrowed_bytes),
            (DRIVE.len, 80 * BLOCK, 0)
        );
    }

    #[test]
    fn a_dying_drive_is_given_up_on_in_time() {
        let (found, time) = scan(Nanos::MINUTE, |_| (Nanos::secs(2), ReadOutcome::Failed));
        assert!(found.gave_up && time <= Nanos::secs(62), "{time}");
        assert!(
            found.unnarrowed_bytes > 0
                && found.bad.bytes == found.scanned_bytes
                && found.scanned_bytes < DRIVE.len
        );
    }
}
