//! A drive that holds its data, goes wrong on cue, and logs every I/O.

use super::admin::Hardware;
use super::dice::Dice;
use super::log::{DriveLog, Held, Kind, LoggedIo, LoggedLoad};
use super::scenario::TargetSpec;
use crate::engine::{Io, IoError, IoRequest, IoResult, SimulatedDrive};
use crate::payload::stamp::{self, UNIT};
use crate::units::Nanos;
use std::ops::Range;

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
    pub const NAMED: [(&str, Self); 8] = [
        ("lost writes", Self::LostWrite),
        ("misplaced writes", Self::MisplacedWrite),
        ("corrupt writes", Self::CorruptWrite),
        ("stale reads", Self::StaleRead),
        ("media errors", Self::MediaError),
        ("errors", Self::Error),
        ("stalls", Self::Stall),
        ("hangs", Self::Hang),
    ];

    fn can_strike(self, kind: Kind) -> bool {
        match self {
            Self::LostWrite | Self::CorruptWrite => kind == Kind::Write,
            Self::MisplacedWrite => matches!(kind, Kind::Write | Kind::Trim),
            Self::StaleRead => kind == Kind::Read,
            Self::MediaError | Self::Error | Self::Stall | Self::Hang => true,
        }
    }
}

/// When it takes three times as long over each I/O.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Temper {
    Even,
    SlowsAt(Nanos),
    SlowUntil(Nanos),
    /// For half of each second, so that it never settles.
    Swings,
}

const STALL: Nanos = Nanos::secs(2);
const CHANNELS: usize = 8;
/// How long a write may stay in a volatile cache.
const CACHE_TIME: Nanos = Nanos::SECOND;

#[derive(Clone, Copy, Default)]
struct Sector {
    /// This run put a stamp there, and nothing has replaced it.
    is_stamped: bool,
    /// A load without stamps has run since, so the run cannot know that the stamp should still be there.
    is_doubtful: bool,
    /// A verifying load trimmed it, and none has written it since.
    is_trimmed: bool,
    changed_at: Nanos,
    is_in_cache: bool,
}

pub struct FaultyDrive {
    pub log: DriveLog,
    pub media_errors: u64,
    frozen_until: Nanos,
    spec: TargetSpec,
    media: Vec<u8>,
    /// What a sound drive would hold.
    truth: Vec<u8>,
    before_last_write: Vec<u8>,
    sectors: Vec<Sector>,
    busy_until: [Nanos; CHANNELS],
    hardware: Hardware,
    dice: Dice,
}

fn bytes_of(sectors: &Range<usize>) -> Range<usize> {
    sectors.start * UNIT..sectors.end * UNIT
}

impl FaultyDrive {
    pub fn new(contents: Vec<u8>, spec: TargetSpec, hardware: Hardware, seed: u64) -> Self {
        let laid_out = |unit| Sector { is_stamped: stamp::read(unit).is_some(), ..Sector::default() };
        Self {
            log: DriveLog::default(),
            media_errors: 0,
            frozen_until: Nanos::ZERO,
            spec,
            sectors: contents.as_chunks().0.iter().map(laid_out).collect(),
            truth: contents.clone(),
            before_last_write: contents.clone(),
            media: contents,
            busy_until: [Nanos::ZERO; CHANNELS],
            hardware,
            dice: Dice::new(seed),
        }
    }

    pub fn begin(&mut self, load: LoggedLoad) {
        self.stop(load.start);
        if !load.verifies && load.threads > 0 {
            for sector in &mut self.sectors {
                sector.is_doubtful = true;
            }
        }
        self.log.loads.push(load);
    }

    pub fn stop(&mut self, now: Nanos) {
        if let Some(last) = self.log.loads.last_mut() {
            last.until = last.until.min(now);
        }
    }

    pub fn stop_host(&mut self, stop: &Range<Nanos>) {
        self.frozen_until = stop.end;
        self.log.host_stops.push(stop.clone());
        for io in self.log.loads.iter_mut().flat_map(|load| &mut load.ios) {
            if io.completed > stop.start {
                io.completed = io.completed.max(stop.end);
            }
        }
    }

    /// The run is gone. Nothing can be asked of the sectors that it changed after its recording ends.
    pub fn cut_off(&mut self, now: Nanos, recorded_until: Nanos, is_power_cut: bool) {
        self.stop(now);
        self.frozen_until = Nanos::ZERO;
        self.busy_until.fill(Nanos::ZERO);
        for load in &mut self.log.loads {
            load.cut_at.get_or_insert(now);
        }
        for (number, sector) in self.sectors.iter_mut().enumerate() {
            let is_volatile = std::mem::take(&mut sector.is_in_cache) && sector.changed_at + CACHE_TIME > now;
            if is_power_cut && is_volatile {
                let bytes = bytes_of(&(number..number + 1));
                self.media[bytes.clone()].copy_from_slice(&self.before_last_write[bytes]);
            }
            if sector.changed_at >= recorded_until {
                sector.is_stamped = false;
            }
        }
    }

    pub fn purge(&mut self, sectors: Range<usize>) {
        self.sectors[sectors.clone()].fill(Sector::default());
        self.media[bytes_of(&sectors)].fill(0);
        self.truth[bytes_of(&sectors)].fill(0);
        let load = self.log.loads.last_mut().unwrap();
        load.purges = true;
        self.log.purges.push((load.start, sectors));
    }

    fn write(&mut self, io: &LoggedIo, data: &mut [u8], verifies: bool) {
        if !verifies {
            // The simulator makes no data for such writes.
            data.fill(1 + self.dice.below(200) as u8);
        }
        let bytes = bytes_of(&io.sectors);
        self.before_last_write[bytes.clone()].copy_from_slice(&self.media[bytes.clone()]);
        self.truth[bytes.clone()].copy_from_slice(data);
        for sector in &mut self.sectors[io.sectors.clone()] {
            *sector = Sector {
                is_stamped: verifies,
                is_doubtful: false,
                is_trimmed: sector.is_trimmed && !verifies,
                changed_at: io.completed,
                is_in_cache: io.is_cache_on && self.spec.has_volatile_cache,
            };
        }
        let elsewhere = (bytes.start + UNIT) % (self.media.len() - data.len() + UNIT);
        match io.fault {
            Some(InjectedFault::LostWrite) => {}
            Some(InjectedFault::MisplacedWrite) => {
                self.media[elsewhere..][..data.len()].copy_from_slice(data);
            }
            _ => self.media[bytes.clone()].copy_from_slice(data),
        }
        if io.fault == Some(InjectedFault::CorruptWrite) {
            self.media[bytes.start + self.dice.below(data.len() as u64) as usize] ^= 1 << self.dice.below(8);
        }
    }

    fn trim(&mut self, io: &LoggedIo, verifies: bool) {
        for sector in &mut self.sectors[io.sectors.clone()] {
            *sector = Sector { is_trimmed: sector.is_trimmed || verifies, ..Sector::default() };
        }
        let overreaches = io.fault == Some(InjectedFault::MisplacedWrite);
        let end = (io.sectors.end + usize::from(overreaches)).min(self.sectors.len());
        // A drive may give zeros or ones afterwards, or ignore a trim.
        if overreaches || !verifies || self.dice.chance(70) {
            self.media[bytes_of(&(io.sectors.start..end))].fill(self.dice.pick(&[0, 0xff]));
        }
    }

    fn read(&self, io: &LoggedIo, data: &mut [u8], verifies: bool) -> Held {
        let source =
            if io.fault == Some(InjectedFault::StaleRead) { &self.before_last_write } else { &self.media };
        data.copy_from_slice(&source[bytes_of(&io.sectors)]);
        let mut worst = Held::Sound;
        for (given, number) in data.as_chunks::<UNIT>().0.iter().zip(io.sectors.clone()) {
            let sector = self.sectors[number];
            if *given == [0; UNIT] || *given == [0xff; UNIT] {
                worst = worst.max(Held::Blank);
            }
            if !verifies || sector.is_trimmed {
                continue;
            }
            if !sector.is_stamped || (sector.is_doubtful && stamp::read(given).is_none()) {
                worst = worst.max(if stamp::read(given).is_none() { Held::Unstamped } else { Held::Sound });
            } else if given[..] != self.truth[number * UNIT..][..UNIT] {
                worst = Held::Damaged;
            }
        }
        worst
    }

    /// Uneven, so that I/Os complete out of order.
    fn completion_time(&mut self, now: Nanos) -> Nanos {
        let is_slow = match self.spec.temper {
            Temper::Even => false,
            Temper::SlowsAt(at) => now >= at,
            Temper::SlowUntil(at) => now < at,
            Temper::Swings => now.0 % Nanos::SECOND.0 >= Nanos::SECOND.0 / 2,
        };
        let time = Nanos::micros((1000 + self.dice.below(3000)) * if is_slow { 3 } else { 1 });
        let channel = self.busy_until.iter_mut().min().unwrap();
        *channel = now.max(*channel) + time;
        *channel
    }

    fn take(&mut self, now: Nanos, kind: Kind, sectors: Range<usize>, data: &mut [u8]) -> &LoggedIo {
        let faults = &mut self.spec.faults;
        let due = faults.iter().position(|(from, fault)| *from <= now && fault.can_strike(kind));
        let mut io = LoggedIo {
            kind,
            sectors,
            issued: now,
            fault: due.map(|index| faults.remove(index).1),
            completed: self.completion_time(now),
            held: Held::Sound,
            is_cache_on: self.hardware.cache_is_on.get(),
            power_state: self.hardware.power_state.get(),
        };
        if io.fault == Some(InjectedFault::Stall) {
            io.completed += STALL;
        }
        self.media_errors += u64::from(io.fault == Some(InjectedFault::MediaError));
        let verifies = self.log.loads.last().unwrap().verifies;
        match (io.fault, kind) {
            (Some(InjectedFault::Error), _) => {}
            (Some(InjectedFault::Hang), _) => io.completed = Nanos::NEVER,
            (_, Kind::Read) => io.held = self.read(&io, data, verifies),
            (_, Kind::Write) => self.write(&io, data, verifies),
            (_, Kind::Trim) => self.trim(&io, verifies),
            (_, Kind::Flush) => {
                for sector in &mut self.sectors {
                    sector.is_in_cache = false;
                }
            }
        }
        self.log.loads.last_mut().unwrap().ios.push_mut(io)
    }
}

impl SimulatedDrive for FaultyDrive {
    unsafe fn serve(&mut self, now: Nanos, io: &Io) -> (Nanos, IoResult) {
        // SAFETY: the caller vouches for the buffer.
        let data = unsafe { io.buffer.bytes() };
        let (kind, offset, len) = match io.request {
            IoRequest::Read(offset) => (Kind::Read, offset, data.len()),
            IoRequest::Write { at, .. } => (Kind::Write, at.offset(), data.len()),
            IoRequest::Trim { at, .. } => (Kind::Trim, at.offset(), at.len() as usize),
            IoRequest::Flush { .. } => (Kind::Flush, 0, 0),
        };
        let error = self.dice.pick(&[IoError::Errno(libc::EIO), IoError::NvmeStatus(0x281)]);
        let logged = self.take(now, kind, offset as usize / UNIT..(offset as usize + len) / UNIT, data);
        (logged.completed, if logged.has_failed() { Err(error) } else { Ok(io.buffer.len) })
    }

    fn host_resumes(&self, now: Nanos) -> Nanos {
        now.max(self.frozen_until)
    }
}
