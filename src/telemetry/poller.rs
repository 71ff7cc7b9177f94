//! Reads the drives under a target, on a thread and on a schedule.

use super::disk::DiskReader;
use super::drive::NvmeReader;
use super::{DriveReading, DriveSensors, ReadingExtent, ReadingTicket};
use crate::health::{Checkup, Subject};
use crate::nvme::NvmeCli;
use crate::record::{DriveHealth, DriveInfo, GaugeSource, GaugeSources};
use crate::sys::{BlockDevice, lock};
use crate::units::Nanos;
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

const READING_LIMIT: usize = 64;

/// What is wanted of the thread. Requests that pile up behind a slow reading are answered by one.
#[derive(Clone, Copy, Debug, Default)]
struct PollRequest {
    interval: Option<Nanos>,
    ticket: ReadingTicket,
    settings_changed: bool,
    is_in_full: bool,
    with_logs: bool,
}

enum DriveReader {
    Nvme(Box<NvmeReader>),
    Disk(Box<DiskReader>),
}

impl DriveReader {
    fn new(block: &BlockDevice, nvme: &NvmeCli, spares_sleep: bool) -> Self {
        if block.is_nvme() {
            Self::Nvme(Box::new(NvmeReader::new(block.clone(), nvme.clone())))
        } else {
            Self::Disk(Box::new(DiskReader::new(block.clone(), spares_sleep)))
        }
    }

    fn nvme(&mut self) -> Option<&mut NvmeReader> {
        if let Self::Nvme(reader) = self { Some(reader) } else { None }
    }

    fn info(&self) -> &DriveInfo {
        match self {
            Self::Nvme(reader) => &reader.info,
            Self::Disk(reader) => &reader.info,
        }
    }

    /// With where its gauges are from, and why it gave no SMART where that may pass.
    fn read(&mut self, is_in_full: bool) -> (DriveHealth, GaugeSources, Option<String>) {
        match self {
            Self::Nvme(reader) => {
                let health = reader.read();
                let sources = reader.sources(&health);
                (health, sources, reader.passing_failure())
            }
            Self::Disk(reader) => {
                let health = reader.read(is_in_full);
                let sources = reader.sources(&health);
                (health, sources, reader.passing_failure())
            }
        }
    }

    fn has_sent_commands(&self) -> bool {
        match self {
            Self::Nvme(reader) => reader.sends_commands(),
            Self::Disk(reader) => reader.was_disturbed,
        }
    }
}

/// Reads the drives under one target. Its thread ends when this is dropped.
pub struct DrivePoller {
    wanted: Arc<Mutex<PollRequest>>,
    wake: SyncSender<()>,
    readings: Receiver<DriveReading>,
}

impl DrivePoller {
    /// It reads nothing until it is told to, and wakes the calling thread with each reading.
    /// With `spares_sleep`, a disk that could spin down is asked only while it works.
    pub fn start(drives: Vec<(BlockDevice, NvmeCli)>, spares_sleep: bool) -> std::io::Result<Self> {
        let wanted = Arc::<Mutex<PollRequest>>::default();
        let (wake, woken) = sync_channel(1);
        let (sender, readings) = sync_channel(READING_LIMIT);
        let shared = wanted.clone();
        let caller = std::thread::current();
        let give = move |reading| {
            let _ = sender.send(reading);
            caller.unpark();
        };
        std::thread::Builder::new()
            .name("iodyno-drive".into())
            .spawn(move || serve(&drives, spares_sleep, &shared, &woken, &give))?;
        Ok(Self { wanted, wake, readings })
    }
}

impl DriveSensors for DrivePoller {
    fn read_every(&mut self, interval: Option<Nanos>) {
        lock(&self.wanted).interval = interval;
        let _ = self.wake.try_send(());
    }

    fn read_now(&mut self, ticket: ReadingTicket, extent: ReadingExtent) {
        let mut wanted = lock(&self.wanted);
        wanted.ticket = ticket;
        wanted.settings_changed |= extent == ReadingExtent::Settings;
        wanted.is_in_full |= matches!(extent, ReadingExtent::InFull | ReadingExtent::Logs);
        wanted.with_logs |= extent == ReadingExtent::Logs;
        let _ = self.wake.try_send(());
    }

    fn poll(&mut self, _: Nanos) -> Option<DriveReading> {
        self.readings.try_recv().ok()
    }
}

fn serve(
    drives: &[(BlockDevice, NvmeCli)],
    spares_sleep: bool,
    wanted: &Mutex<PollRequest>,
    woken: &Receiver<()>,
    give: &dyn Fn(DriveReading),
) {
    let mut probes = Vec::new();
    let mut read_at = Instant::now();
    let mut answered = 0;
    loop {
        let interval = lock(wanted).interval;
        let wait =
            interval.map_or(Duration::MAX, |every| Duration::from(every).saturating_sub(read_at.elapsed()));
        let is_due = match woken.recv_timeout(wait) {
            Ok(()) => false,
            Err(RecvTimeoutError::Timeout) => true,
            Err(RecvTimeoutError::Disconnected) => return,
        };
        let mut request = lock(wanted);
        let ticket = request.ticket;
        let settings_changed = std::mem::take(&mut request.settings_changed);
        let is_in_full = std::mem::take(&mut request.is_in_full);
        let with_logs = std::mem::take(&mut request.with_logs);
        drop(request);
        if !is_due && ticket == answered {
            continue;
        }
        read_at = Instant::now();
        if probes.is_empty() {
            probes.extend(drives.iter().map(|(block, nvme)| DriveReader::new(block, nvme, spares_sleep)));
            // nvme-cli may be slow, and a temperature need not wait for it.
            if let Some(reading) = read_hwmon(&mut probes) {
                give(reading);
            }
        }
        if ticket != answered {
            for probe in probes.iter_mut().filter_map(DriveReader::nvme) {
                probe.refresh_used_bytes();
            }
        }
        give(read_health(&mut probes, is_in_full));
        let has_sent_commands = probes.iter().any(DriveReader::has_sent_commands);
        let mut learned = false;
        for (drive, probe) in probes.iter_mut().enumerate() {
            learned |= probe.nvme().is_some_and(|nvme| nvme.learn_settings(settings_changed));
            give(DriveReading::Info { drive, info: Box::new(probe.info().clone()) });
        }
        if learned {
            give(read_health(&mut probes, false));
        }
        for (drive, probe) in probes.iter_mut().enumerate() {
            if let Some((count, entries)) = probe.nvme().and_then(NvmeReader::new_errors) {
                give(DriveReading::Errors { drive, count, entries });
            }
        }
        if with_logs {
            let subjects = drives.iter().map(|(block, nvme)| Subject::of_drive(block, nvme.clone()));
            give(DriveReading::Checkups(subjects.map(|subject| Checkup::of(&subject)).collect()));
        }
        if has_sent_commands {
            give(DriveReading::Took(read_at.elapsed().into()));
        }
        give(DriveReading::Answered(ticket));
        answered = ticket;
    }
}

fn read_hwmon(probes: &mut [DriveReader]) -> Option<DriveReading> {
    let mut healths = Vec::new();
    for probe in probes {
        let sensors = probe.nvme().map(|nvme| nvme.hwmon()).unwrap_or_default();
        healths.push(DriveHealth { sensors, ..DriveHealth::default() });
    }
    if healths.iter().all(|health| health.temperature().is_none()) {
        return None;
    }
    let sources = GaugeSources { temperature: GaugeSource::From("hwmon".into()), ..GaugeSources::default() };
    Some(DriveReading::Health { healths, sources, smart_failure: None, power_span: Nanos::SECOND })
}

fn read_health(probes: &mut [DriveReader], is_in_full: bool) -> DriveReading {
    let mut healths = Vec::new();
    let mut each = Vec::new();
    let mut smart_failure = None;
    for probe in probes {
        let (health, sources, failure) = probe.read(is_in_full);
        healths.push(health);
        each.push(sources);
        smart_failure = smart_failure.or(failure);
    }
    let pick = |of: fn(&GaugeSources) -> &GaugeSource, found: bool| {
        let sources = || each.iter().map(of);
        sources()
            .find(|source| source.name().is_some() == found)
            .or(sources().next())
            .cloned()
            .unwrap_or_default()
    };
    // One temperature is worth having, but power is known only if every drive measures it.
    let sources = GaugeSources {
        temperature: pick(|s| &s.temperature, true),
        power: pick(|s| &s.power, false),
        smart: pick(|s| &s.smart, true),
    };

    // An NVMe drive reports the mean of the last second.
    DriveReading::Health { healths, sources, smart_failure, power_span: Nanos::SECOND }
}
