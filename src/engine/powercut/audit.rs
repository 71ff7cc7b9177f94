//! What each block holds after a power cut, against what was promised. It takes one pass, and a fixed amount of memory.

use super::PREPARED;
use crate::engine::job::order_seed;
use crate::engine::offsets::BlockOrder;
use crate::load::{Region, Stream};
use crate::payload::stamp::{self, UNIT};
use crate::payload::{is_wholly_blank, run_number};
use crate::record::{BadBlock, CutDamage};
use std::sync::Arc;

/// Of all the writers together.
const OLDEST_KEPT: usize = 1 << 16;
const BLOCKS_LISTED: usize = 16;

/// What the witness says.
#[derive(Debug)]
pub struct Expected {
    run: u64,
    /// A run with a number between that one and this has written since.
    newest_run: u64,
    block: usize,
    sector: usize,
    orders: Vec<BlockOrder>,
    /// For each writer.
    promised: Vec<u64>,
}

impl Expected {
    /// `stream` overwrote that region, with one writer for each count in `promised`.
    pub fn new(
        run: u64,
        stream: &Stream,
        overwritten: Region,
        sector: u64,
        seed: u64,
        promised: Vec<u64>,
    ) -> Self {
        let writers = promised.len() as u32;
        let mut orders = Vec::new();
        for writer in 0..writers {
            let slice = overwritten.part(writer, writers, stream.block.0);
            orders.push(BlockOrder::new(stream, slice, order_seed(seed, writer as usize)));
        }
        let (block, sector) = (stream.block.0 as usize, sector as usize);
        Self { run, newest_run: run_number(), block, sector, orders, promised }
    }

    fn kept_for_each_writer(&self) -> usize {
        OLDEST_KEPT.div_ceil(self.orders.len())
    }

    fn writer_at(&self, offset: u64) -> Option<usize> {
        let writer = self.orders.partition_point(|order| order.slice.end() <= offset);
        (writer < self.orders.len()).then_some(writer)
    }
}

/// A block that has one of the test's writes, and so lacks the next that went there, if one did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct AgedBlock {
    /// How many of its writer's writes came before that one.
    first_lacking: u64,
    offset: u64,
}

#[derive(Debug, Default)]
struct WriterFindings {
    /// The most that any surviving stamp says had been promised. It may be more than the witness heard.
    proven: u64,
    /// That is known only at the end, so the blocks that it may show to be lost are kept.
    oldest: Vec<AgedBlock>,
    /// The oldest that has been let go.
    too_young: Option<AgedBlock>,
}

impl WriterFindings {
    /// They are thinned seldom and in bulk, which costs far less for each block than keeping them in order.
    fn keep_among_oldest(&mut self, block: AgedBlock, count: usize) {
        if self.too_young.is_some_and(|limit| block >= limit) {
            return;
        }
        self.oldest.push(block);
        if self.oldest.len() >= 2 * count {
            self.thin_to(count);
        }
    }

    fn thin_to(&mut self, count: usize) {
        if self.oldest.len() > count {
            self.too_young = Some(*self.oldest.select_nth_unstable(count).1);
            self.oldest.truncate(count);
        }
    }
}

#[derive(Debug, Default)]
pub struct AuditResult {
    pub damage: CutDamage,
    pub listed: Vec<BadBlock>,
    pub read_bytes: u64,
    /// Sectors that have this test's stamp, and that have a later run's.
    pub own_units: u64,
    pub later_units: u64,
    /// Of the corrupt blocks, those with no stamp at all. They may be what was there before the test.
    pub unstamped: u64,
    /// The stamps prove more losses than there was room to count.
    pub has_uncounted: bool,
    writers: Vec<WriterFindings>,
}

impl AuditResult {
    pub fn merge(&mut self, other: Self) {
        self.damage.merge(&other.damage);
        self.listed.extend(other.listed);
        self.read_bytes += other.read_bytes;
        self.own_units += other.own_units;
        self.later_units += other.later_units;
        self.unstamped += other.unstamped;
        self.writers.resize_with(other.writers.len(), WriterFindings::default);
        for (own, mut others) in self.writers.iter_mut().zip(other.writers) {
            own.proven = own.proven.max(others.proven);
            own.oldest.append(&mut others.oldest);
            own.too_young = own.too_young.into_iter().chain(others.too_young).min();
        }
    }

    fn list(&mut self, kind: &str, offset: u64) {
        if self.listed.len() < BLOCKS_LISTED {
            self.listed.push(BadBlock { kind: kind.into(), offset });
        }
    }

    /// Once every part is in: counts what the stamps prove, and gives the lost blocks that the witness did not cover.
    pub fn weigh_stamps(&mut self, expected: &Expected) -> Vec<u64> {
        let mut offsets = Vec::new();
        for (writer, witnessed) in self.writers.iter_mut().zip(&expected.promised) {
            self.has_uncounted |= writer.too_young.is_some_and(|block| block.first_lacking < writer.proven);
            for block in writer.oldest.drain(..).filter(|block| block.first_lacking < writer.proven) {
                self.damage.out_of_order += 1;
                if block.first_lacking >= *witnessed {
                    offsets.push(block.offset);
                }
            }
        }
        self.damage.lost += offsets.len() as u64;
        for offset in &offsets {
            self.list("lost", *offset);
        }
        self.listed.sort_by_key(|block| block.offset);
        self.listed.truncate(BLOCKS_LISTED);
        offsets
    }

    pub fn promised_writes(&self, expected: &Expected) -> u64 {
        let proven = |writer: usize| self.writers.get(writer).map_or(0, |findings| findings.proven);
        let each =
            expected.promised.iter().enumerate().map(|(writer, witnessed)| proven(writer).max(*witnessed));
        each.fold(0, u64::saturating_add)
    }
}

/// What one stamped unit of a block holds.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Held {
    /// Damaged, or written for another place.
    Garbled,
    Unstamped,
    /// Zeros, ones or an earlier run's stamp.
    OlderData,
    /// With its stamp's `pass`.
    Write(u64),
}

pub struct Audit {
    expected: Arc<Expected>,
    result: AuditResult,
}

impl Audit {
    pub(super) fn new(expected: Arc<Expected>) -> Self {
        let mut result = AuditResult::default();
        result.writers.resize_with(expected.orders.len(), WriterFindings::default);
        Self { expected, result }
    }

    pub(super) fn take_result(&mut self) -> AuditResult {
        for writer in &mut self.result.writers {
            writer.thin_to(self.expected.kept_for_each_writer());
        }
        std::mem::take(&mut self.result)
    }

    /// `damaged` is told the offset of each block that breaks a promise.
    pub fn take_read(&mut self, offset: u64, bytes: &[u8], mut damaged: impl FnMut(u64)) {
        self.result.read_bytes += bytes.len() as u64;
        for (block, offset) in bytes.chunks(self.expected.block).zip((offset..).step_by(self.expected.block))
        {
            if let Some(kind) = self.judge_block(offset, block) {
                self.result.list(kind, offset);
                damaged(offset);
            }
        }
    }

    /// Every block of it counts, since the drive does not say which is at fault.
    pub fn take_failed_read(&mut self, offset: u64, len: u32) {
        self.result.read_bytes += u64::from(len);
        self.result.damage.corrupt += u64::from(len).div_ceil(self.expected.block as u64);
        self.result.list("unreadable", offset);
    }

    fn held_by(&mut self, unit: &[u8; UNIT], offset: u64) -> Held {
        let Some(stamp) = stamp::read(unit) else {
            return if is_wholly_blank(unit) { Held::OlderData } else { Held::Unstamped };
        };
        if !stamp::is_intact(unit) || stamp::offset_of(unit) != offset {
            return Held::Garbled;
        }
        if stamp.run == self.expected.run {
            self.result.own_units += 1;
            return Held::Write(stamp.pass);
        }
        self.result.later_units +=
            u64::from((self.expected.run..=self.expected.newest_run).contains(&stamp.run));
        Held::OlderData
    }

    /// Names the promise that it breaks, if it breaks one.
    fn judge_block(&mut self, offset: u64, block: &[u8]) -> Option<&'static str> {
        let mut oldest = Held::Write(u64::MAX);
        let mut newest = Held::Garbled;
        let mut previous = Held::Garbled;
        let mut is_torn_in_sector = false;
        let mut proven = 0;
        let later_before = self.result.later_units;
        for (unit, within) in block.as_chunks::<UNIT>().0.iter().zip((0..).step_by(UNIT)) {
            let held = self.held_by(unit, offset + within as u64);
            if held > Held::Write(PREPARED) {
                proven = proven.max(stamp::promised_in(unit));
            }
            is_torn_in_sector |= held != previous && within % self.expected.sector != 0;
            previous = held;
            oldest = oldest.min(held);
            newest = newest.max(held);
        }
        // What a later run wrote is no damage, and leaves the check not judged.
        if self.result.later_units > later_before {
            return None;
        }
        let damage = &mut self.result.damage;
        let Some(writer) = self.expected.writer_at(offset) else {
            let is_harmed = oldest != Held::Write(PREPARED) || newest != oldest;
            damage.bystanders += u64::from(is_harmed);
            return is_harmed.then_some("bystander");
        };
        let findings = &mut self.result.writers[writer];
        findings.proven = findings.proven.max(proven);
        let order = &self.expected.orders[writer];
        let first_lacking = match oldest {
            Held::Garbled | Held::Unstamped => {
                damage.corrupt += 1;
                self.result.unstamped += u64::from(oldest == Held::Unstamped);
                return Some("corrupt");
            }
            Held::OlderData => {
                damage.lost += 1;
                return Some("lost");
            }
            Held::Write(PREPARED) => order.place_of(offset)?,
            Held::Write(number) => (number - 1).saturating_add(order.blocks),
        };
        damage.torn += u64::from(oldest != newest);
        damage.torn_in_sector += u64::from(is_torn_in_sector);
        findings.keep_among_oldest(AgedBlock { first_lacking, offset }, self.expected.kept_for_each_writer());
        if first_lacking < self.expected.promised[writer] {
            damage.lost += 1;
            return Some("lost");
        }
        is_torn_in_sector.then_some("torn")
    }
}
