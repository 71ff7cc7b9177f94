//! A drive that holds its data, goes wrong on cue, and keeps its own account of what it was asked to do.
//!
//! That account shares no code with the verifier, so the two can be held against each other.

use super::admin::Hardware;
use super::dice::Dice;
use crate::engine::{Io, IoError, IoRequest, IoResult, SimulatedDrive};
use crate::load::Region;
use crate::payload::stamp::{self, UNIT};
use crate::record::TICK;
use crate::run::conclusions::STUCK;
use crate::units::Nanos;
use std::collections::{BTreeMap, BTreeSet};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InjectedFault {
    LostWrite,
    /// Or a trim that takes the next sector too.
    MisplacedWrite,
    CorruptWrite,
    /// A read gives what the blocks held before their last write.
    StaleRead,
    /// The drive counts a media error, and no I/O fails.
    MediaError,
    Error,
    Stall,
    Hang,
}

impl InjectedFault {
    pub const ALL: [Self; 8] = [
        Self::LostWrite,
        Self::MisplacedWrite,
        Self::CorruptWrite,
        Self::StaleRead,
        Self::MediaError,
        Self::Error,
        Self::Stall,
        Self::Hang,
    ];

    /// Those that only verifying can find.
    pub const OF_DATA: [Self; 4] =
        [Self::LostWrite, Self::MisplacedWrite, Self::CorruptWrite, Self::StaleRead];

    fn can_strike(self, request: IoRequest) -> bool {
        match self {
            Self::LostWrite | Self::CorruptWrite => matches!(request, IoRequest::Write { .. }),
            Self::MisplacedWrite => matches!(request, IoRequest::Write { .. } | IoRequest::Trim { .. }),
            Self::StaleRead => matches!(request, IoRequest::Read(_)),
            Self::MediaError | Self::Error | Self::Stall | Self::Hang => true,
        }
    }
}

pub const STALL: Nanos = Nanos::secs(2);
/// Of the I/Os that no fault strikes.
const SLOWEST: Nanos = Nanos::millis(4);

/// Counts the segments that had workers, from 0.
pub type LoadIndex = usize;

#[derive(Clone, Copy, Debug, Default)]
struct Sector {
    /// This run put a stamp there, and nothing has replaced it.
    is_stamped: bool,
    /// A load without stamps has run since, so the run cannot know that the stamp should still be there.
    is_doubtful: bool,
    /// A verifying load trimmed it, and none has written it since.
    is_trimmed: bool,
    /// The verifying load that wrote it, until a verifying load reads it.
    unread_from: Option<LoadIndex>,
    changed_at: Nanos,
}

#[derive(Clone, Copy, Debug)]
pub struct Strike {
    pub fault: InjectedFault,
    pub load: LoadIndex,
    pub at: Nanos,
}

/// What the drive has seen.
#[derive(Debug, Default)]
pub struct DriveLog {
    pub ios: u64,
    /// Of any kind that changes it.
    pub writes: u64,
    pub trims: u64,
    pub last_io: Nanos,
    pub wrote_outside: bool,
    pub struck: Vec<Strike>,
    /// A fault struck in time that a kill took from the recording, so the run may or may not have seen it.
    pub struck_unrecorded: bool,
    /// When a verifying read was first given something other than what the run had put there.
    pub gave_damage_at: Option<Nanos>,
    /// A verifying read met a sector that rightly has no stamp.
    pub gave_unstamped: bool,
    /// The verifying loads that were given a sector with no stamp, rightly or not.
    pub loads_given_unstamped: BTreeSet<LoadIndex>,
    pub media_errors: u64,
    pub loads_with_cache_on: BTreeSet<LoadIndex>,
    /// Each load, with each power state in which an I/O of it was served.
    pub power_states: BTreeSet<(LoadIndex, u32)>,
    /// Each sector that each load has read.
    pub sectors_read: BTreeSet<(LoadIndex, usize)>,
    pub sectors_written: BTreeSet<usize>,
    /// The instant at which each load's last I/O was done.
    pub last_done: BTreeMap<LoadIndex, Nanos>,
}

pub struct FaultyDrive {
    pub log: DriveLog,
    pub frozen_until: Nanos,
    region: Region,
    media: Vec<u8>,
    /// What a sound drive would hold.
    truth: Vec<u8>,
    before_last_write: Vec<u8>,
    sectors: Vec<Sector>,
    /// Each sector that each verifying load has read.
    checked: BTreeSet<(LoadIndex, usize)>,
    /// Each strikes the first I/O that it can, from its time on.
    faults: Vec<(Nanos, InjectedFault)>,
    loads: usize,
    is_verifying: bool,
    hardware: Hardware,
    dice: Dice,
}

impl FaultyDrive {
    pub fn new(
        contents: Vec<u8>,
        region: Region,
        faults: Vec<(Nanos, InjectedFault)>,
        hardware: Hardware,
        dice: Dice,
    ) -> Self {
        let laid_out = |unit| Sector { is_stamped: stamp::read(unit).is_some(), ..Sector::default() };
        Self {
            log: DriveLog::default(),
            frozen_until: Nanos::ZERO,
            region,
            sectors: contents.as_chunks().0.iter().map(laid_out).collect(),
            checked: BTreeSet::new(),
            truth: contents.clone(),
            before_last_write: contents.clone(),
            media: contents,
            faults,
            loads: 0,
            is_verifying: false,
            hardware,
            dice,
        }
    }

    /// The loads that wrote something that was never read afterwards.
    pub fn loads_with_unread_writes(&self) -> BTreeSet<LoadIndex> {
        self.sectors.iter().filter_map(|sector| sector.unread_from).collect()
    }

    pub fn sectors_checked_by(&self, load: LoadIndex) -> impl Iterator<Item = usize> {
        self.checked.range((load, 0)..(load + 1, 0)).map(|(_, sector)| *sector)
    }

    /// The run was killed. Its recording reaches to `saved_at`, and has the first `loads` loads.
    pub fn forget_unrecorded(&mut self, saved_at: Nanos, loads: usize) {
        // What was in flight, or waiting for the next tick, was not recorded either.
        let known_until = saved_at - TICK - SLOWEST;
        let log = &mut self.log;
        // An I/O that had only just begun to wait cannot be told from any other in flight.
        let is_known = |strike: &Strike| match strike.fault {
            InjectedFault::Stall | InjectedFault::Hang => strike.at < known_until - STUCK,
            _ => strike.at < known_until,
        };
        log.struck_unrecorded |= !log.struck.iter().all(is_known);
        log.struck.retain(is_known);
        log.gave_damage_at.take_if(|at| *at >= known_until);
        log.loads_given_unstamped.retain(|load| load + 1 < loads);
        log.loads_with_cache_on.retain(|load| *load < loads);
        log.power_states.retain(|(load, _)| *load < loads);
        log.sectors_read.retain(|(load, _)| *load < loads);
        log.last_done.retain(|load, _| load + 1 < loads);
        self.checked.retain(|(load, _)| *load < loads);
        self.loads = loads;
        for sector in &mut self.sectors {
            if sector.changed_at >= known_until {
                *sector = Sector { is_trimmed: sector.is_trimmed, ..Sector::default() };
            }
        }
    }

    pub fn purge(&mut self, region: Region) {
        self.log.writes += 1;
        self.log.wrote_outside |= !self.region.holds(region.start, region.len);
        let bytes = region.start as usize..region.end() as usize;
        self.sectors[bytes.start / UNIT..bytes.end / UNIT].fill(Sector::default());
        self.media[bytes.clone()].fill(0);
        self.truth[bytes].fill(0);
    }

    fn write(&mut self, offset: usize, data: &mut [u8], fault: Option<InjectedFault>) {
        self.log.writes += 1;
        self.log.wrote_outside |= !self.region.holds(offset as u64, data.len() as u64);
        if !self.is_verifying {
            // The simulator makes no data for such writes.
            data.fill(1 + self.dice.below(200) as u8);
        }
        let bytes = offset..offset + data.len();
        self.before_last_write[bytes.clone()].copy_from_slice(&self.media[bytes.clone()]);
        self.truth[bytes.clone()].copy_from_slice(data);
        self.log.sectors_written.extend(bytes.start / UNIT..bytes.end / UNIT);
        let unread_from = self.is_verifying.then_some(self.loads - 1);
        for sector in &mut self.sectors[bytes.start / UNIT..bytes.end / UNIT] {
            let is_trimmed = sector.is_trimmed && !self.is_verifying;
            *sector = Sector {
                is_stamped: self.is_verifying,
                is_doubtful: false,
                is_trimmed,
                unread_from,
                changed_at: self.log.last_io,
            };
        }
        match fault {
            Some(InjectedFault::LostWrite) => {}
            Some(InjectedFault::MisplacedWrite) => {
                let elsewhere = (offset + UNIT) % (self.media.len() - data.len() + UNIT);
                self.media[elsewhere..][..data.len()].copy_from_slice(data);
            }
            _ => self.media[bytes].copy_from_slice(data),
        }
        if fault == Some(InjectedFault::CorruptWrite) {
            self.media[offset + self.dice.below(data.len() as u64) as usize] ^= 1 << self.dice.below(8);
        }
    }

    fn trim(&mut self, offset: usize, len: usize, fault: Option<InjectedFault>) {
        self.log.writes += 1;
        self.log.trims += 1;
        self.log.wrote_outside |= !self.region.holds(offset as u64, len as u64);
        for sector in &mut self.sectors[offset / UNIT..(offset + len) / UNIT] {
            *sector = Sector { is_trimmed: sector.is_trimmed || self.is_verifying, ..Sector::default() };
        }
        let overreach = if fault == Some(InjectedFault::MisplacedWrite) { UNIT } else { 0 };
        let end = (offset + len + overreach).min(self.media.len());
        // A drive may give zeros or ones afterwards, or ignore a trim.
        if overreach > 0 || !self.is_verifying || self.dice.chance(70) {
            self.media[offset..end].fill(self.dice.pick(&[0, 0xff]));
        }
    }

    fn read(&mut self, offset: usize, data: &mut [u8], fault: Option<InjectedFault>) {
        let source =
            if fault == Some(InjectedFault::StaleRead) { &self.before_last_write } else { &self.media };
        data.copy_from_slice(&source[offset..][..data.len()]);
        self.log
            .sectors_read
            .extend((offset / UNIT..(offset + data.len()) / UNIT).map(|sector| (self.loads - 1, sector)));
        if !self.is_verifying {
            return;
        }
        for (given, at) in data.as_chunks::<UNIT>().0.iter().zip((offset..).step_by(UNIT)) {
            let sector = &mut self.sectors[at / UNIT];
            sector.unread_from = None;
            self.checked.insert((self.loads - 1, at / UNIT));
            if sector.is_trimmed {
                continue;
            }
            if stamp::read(given).is_none() {
                self.log.loads_given_unstamped.insert(self.loads - 1);
            }
            let may_be_overwritten = sector.is_doubtful && stamp::read(given).is_none();
            self.log.gave_unstamped |= !sector.is_stamped;
            if sector.is_stamped && !may_be_overwritten && given[..] != self.truth[at..][..UNIT] {
                self.log.gave_damage_at.get_or_insert(self.log.last_io);
            }
        }
    }
}

impl SimulatedDrive for FaultyDrive {
    unsafe fn serve(&mut self, now: Nanos, io: &Io) -> (Nanos, IoResult) {
        // SAFETY: the caller vouches for the buffer.
        let data = unsafe { io.buffer.bytes() };
        let load = self.loads - 1;
        let due = self.faults.iter().position(|(from, fault)| *from <= now && fault.can_strike(io.request));
        let fault = due.map(|index| self.faults.remove(index).1);
        self.log.struck.extend(fault.map(|fault| Strike { fault, load, at: now }));
        self.log.last_io = now;
        self.log.power_states.insert((load, self.hardware.power_state.get()));
        if self.hardware.cache_is_on.get() {
            self.log.loads_with_cache_on.insert(load);
        }
        // Uneven, so that I/Os complete out of order.
        let mut done = now + Nanos::micros(1000 + self.dice.below(3000));
        match fault {
            Some(InjectedFault::Error) => {
                return (done, Err(self.dice.pick(&[IoError::Errno(libc::EIO), IoError::NvmeStatus(0x281)])));
            }
            Some(InjectedFault::Hang) => return (Nanos::NEVER, Ok(0)),
            Some(InjectedFault::Stall) => done += STALL,
            Some(InjectedFault::MediaError) => self.log.media_errors += 1,
            _ => {}
        }
        let last_done = self.log.last_done.entry(load).or_default();
        *last_done = done.max(*last_done);
        match io.request {
            IoRequest::Read(offset) => self.read(offset as usize, data, fault),
            IoRequest::Write { at, .. } => self.write(at.offset() as usize, data, fault),
            IoRequest::Trim { at, .. } => self.trim(at.offset() as usize, at.len() as usize, fault),
            IoRequest::Flush { .. } => return (done, Ok(0)),
        }
        self.log.ios += 1;
        (done, Ok(io.buffer.len))
    }

    fn expect_stamps(&mut self, stamps: bool) {
        self.loads += 1;
        self.is_verifying = stamps;
        if !stamps {
            for sector in &mut self.sectors {
                sector.is_doubtful = true;
            }
        }
    }

    fn host_resumes(&self, now: Nanos) -> Nanos {
        now.max(self.frozen_until)
    }
}
