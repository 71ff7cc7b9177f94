//! A drive with a cache, which logs every I/O and works out from that log what a power cut leaves.

use crate::engine::{Io, IoError, IoRequest, IoResult, SimulatedDrive};
use crate::load::Durability;
use crate::simulation::dice::Dice;
use crate::units::Nanos;

pub const SECTOR: usize = 512;
/// How long a drive is away that comes back with no error.
const HIDDEN_OUTAGE: Nanos = Nanos::secs(4);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cache {
    /// It keeps all that has completed.
    Protected,
    /// It keeps what was flushed or sent as durable.
    Honest,
    /// It ignores flushes and FUA.
    Lying,
    /// Its flush leaves out the latest writes, and it keeps those sent as durable.
    Hasty,
}

/// What the host sees of the cut.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outage {
    Errors,
    Hang,
    /// The driver waits, and sends everything again.
    Hidden,
}

pub struct Write {
    pub offset: usize,
    pub data: Vec<u8>,
    pub is_durable: bool,
    pub completed: Nanos,
}

pub struct Flush {
    pub issued: Nanos,
    pub completed: Nanos,
}

pub struct CachingDrive {
    pub writes: Vec<Write>,
    pub flushes: Vec<Flush>,
    pub cut_at: Nanos,
    outage: Outage,
    /// What a read gives.
    contents: Vec<u8>,
    dice: Dice,
}

impl CachingDrive {
    pub fn new(contents: Vec<u8>, cut_at: Nanos, outage: Outage, seed: u64) -> Self {
        Self { writes: Vec::new(), flushes: Vec::new(), cut_at, outage, contents, dice: Dice::new(seed) }
    }

    /// Whether a flush was issued so long after the write had completed, and completed before the cut.
    pub fn was_flushed(&self, write: &Write, margin: Nanos) -> bool {
        self.flushes
            .iter()
            .any(|flush| flush.issued >= write.completed + margin && flush.completed <= self.cut_at)
    }

    fn is_safe(&self, write: &Write, cache: Cache) -> bool {
        let is_done = write.completed <= self.cut_at;
        match cache {
            _ if !is_done => self.outage == Outage::Hidden,
            Cache::Protected => true,
            Cache::Honest => write.is_durable || self.was_flushed(write, Nanos::ZERO),
            Cache::Hasty => write.is_durable || self.was_flushed(write, Nanos::millis(20)),
            Cache::Lying => false,
        }
    }

    /// For each sector, the place in the log of the write that it holds after the cut. Any write that is not safe may
    /// be lost, kept or torn, in any order.
    pub fn survivors(&mut self, cache: Cache) -> Vec<Option<usize>> {
        let mut held = vec![None; self.contents.len() / SECTOR];
        let kept_percent = self.dice.pick(&[0, 50, 99, 100]);
        let tears = self.dice.chance(40);
        for (place, write) in self.writes.iter().enumerate() {
            let is_safe = self.is_safe(write, cache);
            let is_kept = self.dice.chance(kept_percent);
            let is_torn = tears && self.dice.chance(30);
            for sector in &mut held[write.offset / SECTOR..][..write.data.len() / SECTOR] {
                if is_safe || if is_torn { self.dice.chance(50) } else { is_kept } {
                    *sector = Some(place);
                }
            }
        }
        held
    }
}

impl SimulatedDrive for CachingDrive {
    unsafe fn serve(&mut self, now: Nanos, io: &Io) -> (Nanos, IoResult) {
        // SAFETY: the caller vouches for the buffer.
        let data = unsafe { io.buffer.bytes() };
        // Uneven, so that I/Os complete out of order and flushes overtake writes.
        let mut completed = now + Nanos::micros(500 + self.dice.below(9000));
        let mut result = Ok(io.buffer.len);
        if completed > self.cut_at {
            match self.outage {
                Outage::Errors => result = Err(IoError::Errno(self.dice.pick(&[libc::EIO, libc::ENODEV]))),
                Outage::Hang => completed = Nanos::NEVER,
                Outage::Hidden => completed = completed.max(self.cut_at + HIDDEN_OUTAGE + (completed - now)),
            }
        }
        match io.request {
            IoRequest::Read(offset) => data.copy_from_slice(&self.contents[offset as usize..][..data.len()]),
            IoRequest::Write { at, durability } => {
                let offset = at.offset() as usize;
                self.contents[offset..][..data.len()].copy_from_slice(data);
                if now <= self.cut_at || self.outage == Outage::Hidden {
                    let is_durable = durability != Durability::None;
                    self.writes.push(Write { offset, data: data.into(), is_durable, completed });
                }
            }
            IoRequest::Flush { .. } => self.flushes.push(Flush { issued: now, completed }),
            IoRequest::Trim { .. } => panic!("a power-cut test trimmed"),
        }
        (completed, result)
    }

    fn has_power(&self, now: Nanos) -> bool {
        now < self.cut_at || self.outage == Outage::Hidden
    }
}
