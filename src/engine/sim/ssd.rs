//! The model's timing: a controller, parallel dies and a write buffer in front of the flash.

use super::SimulatedDrive;
use super::consumer::ConsumerParts;
use super::flash::FlashModel;
use super::heat::{self, ThermalModel};
use crate::engine::backend::{Io, IoRequest, IoResult};
use crate::engine::offsets::{Random, below};
use crate::load::Durability;
use crate::load::Region;
use crate::nvme::pages::{MediaSource, MediaWrites, OcpLog, PowerState, SmartLog};
use crate::payload::stamp::{self, Stamp};
use crate::record::{DriveHealth, DriveInfo, TemperatureReading};
use crate::target::{SIMULATED_SSD_SIZE as SIZE, SsdDesign};
use crate::units::{Bytes, Celsius, Nanos, Watts};
use rand_xoshiro::rand_core::SeedableRng;
use std::collections::VecDeque;

const PAGE: u64 = 4096;
const SPARE: f64 = 0.25;
const DIES: usize = 16;
/// Mapped pages that one sensing of the flash reads.
const PAGES_PER_SENSE: u32 = 4;
const BUFFER_PAGES: usize = 1024;

const HOST_NS: u64 = 9_000;
const COMMAND_NS: u64 = 1_200;
const LINK_BYTES_PER_US: u64 = 3_400;
const SENSE_NS: u64 = 55_000;
const PROGRAM_NS: u64 = 350_000;
const ERASE_NS: u64 = 15_000_000;
/// The controller does nothing else while it goes through its map for a trim.
const TRIM_NS: u64 = 15_000;
const TRIM_PAGE_NS: u64 = 20;
const UNMAP_PAGE_NS: u64 = 200;
/// The longest that a read waits for a die to put a program aside.
const SUSPEND_NS: u64 = 180_000;
const SLEEP_AFTER: Nanos = Nanos::millis(200);
const WAKE: Nanos = Nanos::millis(2);

const SENSE_J: f64 = 20e-6;
const PROGRAM_J: f64 = 165e-6;
const ERASE_J: f64 = 5.5e-3;

/// Each with its ceiling, and how many times longer flash operations take in it.
const POWER_STATES: [(Watts, f64); 3] = [(Watts(12.0), 1.0), (Watts(7.0), 1.6), (Watts(4.5), 3.2)];

/// Reads go ahead of a die's programs, and delay them.
#[derive(Clone, Copy, Default)]
struct Die {
    reading_until: Nanos,
    programming_until: Nanos,
}

pub struct SsdModel {
    design: SsdDesign,
    consumer: Option<ConsumerParts>,
    flash: FlashModel,
    heat: ThermalModel,
    random: Random,
    dies: [Die; DIES],
    next_die: usize,
    /// When each page in the write buffer reaches the flash.
    buffer: VecDeque<Nanos>,
    link_free: Nanos,
    quiet_since: Nanos,
    power_state: usize,
    slowdown: f64,
    read_bytes: u64,
    written_bytes: u64,
    /// The model keeps no data, only which verified write each sector holds.
    passes: Vec<u64>,
    run: u64,
    stamps: bool,
}

impl SsdModel {
    pub fn new(design: SsdDesign, seed: u64) -> Self {
        Self {
            design,
            consumer: if let SsdDesign::Consumer(parts) = design {
                Some(ConsumerParts::new(parts))
            } else {
                None
            },
            flash: FlashModel::new((SIZE.0 / PAGE) as u32, SPARE),
            heat: ThermalModel::new(),
            random: Random::seed_from_u64(seed),
            dies: Default::default(),
            next_die: 0,
            buffer: VecDeque::new(),
            link_free: Nanos::ZERO,
            quiet_since: Nanos::ZERO,
            power_state: 0,
            slowdown: 1.0,
            read_bytes: 0,
            written_bytes: 0,
            passes: Vec::new(),
            run: 0,
            stamps: false,
        }
    }

    fn slowed(&self, ns: u64) -> Nanos {
        Nanos((ns as f64 * self.slowdown) as u64)
    }

    fn sense(&mut self, now: Nanos, physical: u32) -> Nanos {
        // Pages differ in how long they take, and now and then one must be read again.
        let tries = if below(&mut self.random, 2000) == 0 { 5 } else { 1 };
        let time = SENSE_NS + below(&mut self.random, SENSE_NS / 2);
        let time = self.slowed(time * tries);
        let suspend = Nanos(below(&mut self.random, SUSPEND_NS));
        let die = &mut self.dies[(physical / PAGES_PER_SENSE) as usize % DIES];
        let start = die.reading_until.max(if die.programming_until > now { now + suspend } else { now });
        die.reading_until = start + time;
        die.programming_until += if die.programming_until > now { time } else { Nanos::ZERO };
        self.heat.spent_j += SENSE_J;
        die.reading_until
    }

    fn read(&mut self, now: Nanos, pages: std::ops::Range<u32>) -> Nanos {
        let missing = self.consumer.as_mut().and_then(|parts| parts.look_up(u64::from(pages.start) * PAGE));
        let now = missing.map_or(now, |map_page| self.sense(now, map_page as u32 * PAGES_PER_SENSE));
        let mut done = now;
        let mut sensed = None;
        for page in pages {
            // A page that was never written is answered by the controller alone.
            if let Some(physical) = self.flash.find(page).filter(|p| sensed != Some(p / PAGES_PER_SENSE)) {
                sensed = Some(physical / PAGES_PER_SENSE);
                done = done.max(self.sense(now, physical));
            }
        }
        done
    }

    /// When the page has a place in the buffer, and when it is on the flash.
    fn write(&mut self, now: Nanos, page: u32) -> (Nanos, Nanos) {
        let full = self.buffer.len() == BUFFER_PAGES;
        let taken = if full { self.buffer.pop_front().unwrap_or_default().max(now) } else { now };
        let share = self.consumer.as_mut().map_or(1.0, |parts| parts.take_write(PAGE));
        let work = self.flash.write(page);
        if work.erased_blocks > 0 {
            let moving = u64::from(work.moved_pages) * (PROGRAM_NS + SENSE_NS);
            let each =
                self.slowed((moving + u64::from(work.erased_blocks) * ERASE_NS) / DIES as u64).scaled(share);
            for die in &mut self.dies {
                die.programming_until = die.programming_until.max(taken) + each;
            }
        }
        self.heat.spent_j +=
            PROGRAM_J * share.min(1.0) + f64::from(work.moved_pages) * (PROGRAM_J + SENSE_J / 4.0);
        self.heat.spent_j += f64::from(work.erased_blocks) * ERASE_J;
        self.next_die = (self.next_die + 1) % DIES;
        let time = PROGRAM_NS * 9 / 10 + below(&mut self.random, PROGRAM_NS / 5);
        let time = self.slowed(time).scaled(share);
        let die = &mut self.dies[self.next_die];
        die.programming_until = die.programming_until.max(taken) + time;
        self.buffer.push_back(die.programming_until);
        (taken, die.programming_until)
    }

    /// Frees the pages that it covers whole, and says when that is done.
    fn trim(&mut self, start: Nanos, offset: u64, len: u64) -> Nanos {
        let mut time = TRIM_NS;
        for page in offset.div_ceil(PAGE)..(offset + len) / PAGE {
            time += TRIM_PAGE_NS;
            if self.flash.find(page as u32).is_some() {
                time += UNMAP_PAGE_NS;
                self.flash.trim(page as u32);
                let units = (page * PAGE) as usize / stamp::UNIT..((page + 1) * PAGE) as usize / stamp::UNIT;
                if let Some(passes) = self.passes.get_mut(units) {
                    passes.fill(0);
                }
            }
        }
        self.link_free = start + Nanos(time);
        self.link_free
    }

    fn keep(&mut self, offset: u64, bytes: &[u8]) {
        if self.stamps && self.passes.is_empty() {
            self.passes = vec![0; SIZE.0 as usize / stamp::UNIT];
        }
        for (unit, pass) in
            bytes.as_chunks().0.iter().zip(self.passes.iter_mut().skip(offset as usize / stamp::UNIT))
        {
            *pass = 0;
            if self.stamps
                && let Some(stamp) = stamp::read(unit)
            {
                self.run = stamp.run;
                *pass = stamp.pass;
            }
        }
    }

    fn recall(&self, offset: u64, bytes: &mut [u8]) {
        if !self.stamps {
            // Only enough of each page to tell it from a blank one.
            for (page, offset) in bytes.chunks_mut(PAGE as usize).zip((offset..).step_by(PAGE as usize)) {
                if self.flash.find((offset / PAGE) as u32).is_some() {
                    page[0] = 0x5a;
                } else {
                    page.fill(0);
                }
            }
            return;
        }
        for (unit, offset) in bytes.chunks_mut(stamp::UNIT).zip((offset..).step_by(stamp::UNIT)) {
            unit.fill(if self.flash.find((offset / PAGE) as u32).is_some() { 0x5a } else { 0 });
            if let Some(&pass) = self.passes.get(offset as usize / stamp::UNIT).filter(|pass| **pass > 0) {
                stamp::apply(unit, offset, Stamp { run: self.run, pass });
            }
        }
    }

    pub fn purge(&mut self, region: Region) {
        for page in region.start.div_ceil(PAGE)..region.end() / PAGE {
            self.flash.trim(page as u32);
        }
        self.flash.erase_empty();
        self.passes.clear();
        if let Some(parts) = &mut self.consumer {
            parts.purge();
        }
    }

    pub fn power_state(&self) -> u8 {
        self.power_state as u8
    }

    pub fn set_power_state(&mut self, state: u8) {
        self.power_state = usize::from(state).min(POWER_STATES.len() - 1);
    }

    pub fn power_states() -> Vec<PowerState> {
        let state = |(rated, _)| PowerState { rated_w: Some(rated), operational: true, exit_latency_us: 0 };
        POWER_STATES.map(state).into()
    }

    pub fn info(&self) -> DriveInfo {
        DriveInfo {
            name: self.design.name(),
            model: Some(self.design.model_name().into()),
            size_bytes: SIZE,
            sector_bytes: Bytes(512),
            physical_sector_bytes: Some(Bytes(PAGE)),
            warning_c: Some(heat::WARNING),
            critical_c: Some(heat::CRITICAL),
            power_states: Self::power_states(),
            ..DriveInfo::default()
        }
    }

    pub fn health(&mut self) -> DriveHealth {
        let temperature_c = Celsius((self.heat.temperature.0 * 10.0).round() / 10.0);
        let smart = SmartLog {
            temperature_c: Some(temperature_c),
            spare_pct: 100,
            spare_threshold_pct: 10,
            read_bytes: self.read_bytes,
            written_bytes: self.written_bytes,
            throttle_count: self.heat.throttle_count,
            throttle_s: self.heat.throttled.as_secs() as u64,
            power_w: self.heat.read_meter(),
            ..SmartLog::default()
        };
        let throttle_level = u8::from(self.heat.temperature > heat::WARNING);
        let media_written_bytes = self.flash.programmed_pages * PAGE;
        let warning_c = Some(heat::WARNING);
        let critical_c = Some(heat::CRITICAL);
        DriveHealth {
            sensors: vec![TemperatureReading {
                name: "Composite".into(),
                temperature_c,
                warning_c,
                critical_c,
            }],
            smart: Some(smart),
            ocp: Some(OcpLog { media_written_bytes, throttle_count: 0, throttle_level }),
            power_state: Some(self.power_state as u8),
            media_writes: Some(MediaWrites::at_once(
                MediaSource::Simulated,
                self.written_bytes,
                media_written_bytes,
            )),
            ..DriveHealth::default()
        }
    }
}

impl SimulatedDrive for SsdModel {
    unsafe fn serve(&mut self, now: Nanos, io: &Io) -> (Nanos, IoResult) {
        // SAFETY: the caller vouches for the buffer.
        let bytes = unsafe { io.buffer.bytes() };
        let len = u64::from(io.buffer.len);
        if let Some(parts) = &mut self.consumer {
            parts.rest(now - self.quiet_since);
        }
        let awake = if now > self.quiet_since + SLEEP_AFTER { now + WAKE } else { now };
        self.link_free = self.link_free.max(awake) + Nanos(COMMAND_NS + len * 1000 / LINK_BYTES_PER_US);
        let start = self.link_free;
        let pages = |offset: u64| (offset / PAGE) as u32..(offset + len).div_ceil(PAGE) as u32;
        let done = match io.request {
            IoRequest::Read(offset) => {
                self.read_bytes += len;
                self.recall(offset, bytes);
                self.read(start, pages(offset))
            }
            IoRequest::Write { at, durability } => {
                let offset = at.offset();
                self.written_bytes += len;
                self.keep(offset, bytes);
                // Part of a page is read, changed and written whole.
                let start = if (offset | len) % PAGE == 0 { start } else { self.read(start, pages(offset)) };
                let times = pages(offset).map(|page| self.write(start, page));
                times
                    .map(|(taken, safe)| if durability == Durability::None { taken } else { safe })
                    .max()
                    .unwrap_or(start)
            }
            IoRequest::Trim { at, .. } => self.trim(start, at.offset(), at.len().into()),
            IoRequest::Flush { .. } => {
                self.dies.iter().map(|die| die.programming_until).fold(start, Nanos::max)
            }
        };
        self.quiet_since = self.quiet_since.max(done);
        (done + Nanos(HOST_NS + below(&mut self.random, HOST_NS / 4)), Ok(io.buffer.len))
    }

    fn advance(&mut self, now: Nanos) {
        self.heat.advance(now, POWER_STATES[self.power_state].0);
        self.slowdown = self.heat.slowdown() * POWER_STATES[self.power_state].1;
    }

    fn expect_stamps(&mut self, stamps: bool) {
        self.stamps = stamps;
    }
}
