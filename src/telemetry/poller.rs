//! Reads the drives under a target, on a thread and on a schedule.

use super::drive::DriveReader;
use super::{DriveReading, DriveSensors, ReadingTicket};
use crate::nvme::NvmeCli;
use crate::record::{DriveHealth, GaugeSource, GaugeSources};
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
}

/// Reads the drives under one target. Its thread ends when this is dropped.
pub struct DrivePoller {
    wanted: Arc<Mutex<PollRequest>>,
    wake: SyncSender<()>,
    readings: Receiver<DriveReading>,
}

impl DrivePoller {
    /// It reads nothing until it is told to, and wakes the calling thread with each reading.
    pub fn start(drives: Vec<(BlockDevice, NvmeCli)>) -> std::io::Result<Self> {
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
            .spawn(move || serve(&drives, &shared, &woken, &give))?;
        Ok(Self { wanted, wake, readings })
    }
}

impl DriveSensors for DrivePoller {
    fn read_every(&mut self, interval: Option<Nanos>) {
        lock(&self.wanted).interval = interval;
        let _ = self.wake.try_send(());
    }

    fn read_now(&mut self, ticket: ReadingTicket, settings_changed: bool) {
        let mut wanted = lock(&self.wanted);
        wanted.ticket = ticket;
        wanted.settings_changed |= settings_changed;
        let _ = self.wake.try_send(());
    }

    fn poll(&mut self, _: Nanos) -> Option<DriveReading> {
        self.readings.try_recv().ok()
    }
}

fn serve(
    drives: &[(BlockDevice, NvmeCli)],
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
        drop(request);
        if !is_due && ticket == answered {
            continue;
        }
        read_at = Instant::now();
        if probes.is_empty() {
            probes.extend(drives.iter().map(|(block, nvme)| DriveReader::new(block.clone(), nvme.clone())));
            // nvme-cli may be slow, and a temperature need not wait for it.
            if let Some(reading) = read_hwmon(&probes) {
                give(reading);
            }
        }
        if ticket != answered {
            for probe in &mut probes {
                probe.refresh_used_bytes();
            }
        }
        give(read_health(&mut probes));
        let mut learned = false;
        for (drive, probe) in probes.iter_mut().enumerate() {
            learned |= probe.learn_settings(settings_changed);
            give(DriveReading::Info { drive, info: Box::new(probe.info.clone()) });
        }
        if learned {
            give(read_health(&mut probes));
        }
        for (drive, probe) in probes.iter_mut().enumerate() {
            if let Some((count, entries)) = probe.new_errors() {
                give(DriveReading::Errors { drive, count, entries });
            }
        }
        if probes.iter().any(DriveReader::sends_commands) {
            give(DriveReading::Took(read_at.elapsed().into()));
        }
        give(DriveReading::Answered(ticket));
        answered = ticket;
    }
}

fn read_hwmon(probes: &[DriveReader]) -> Option<DriveReading> {
    let healths: Vec<_> =
        probes.iter().map(|probe| DriveHealth { sensors: probe.hwmon(), ..DriveHealth::default() }).collect();
    if healths.iter().all(|health| health.temperature().is_none()) {
        return None;
    }
    let sources = GaugeSources { temperature: GaugeSource::From("hwmon".into()), ..GaugeSources::default() };
    Some(DriveReading::Health { healths, sources, smart_failure: None, power_span: Nanos::SECOND })
}

fn read_health(probes: &mut [DriveReader]) -> DriveReading {
    let healths: Vec<DriveHealth> = probes.iter_mut().map(DriveReader::read).collect();
    let each: Vec<GaugeSources> =
        probes.iter().zip(&healths).map(|(probe, health)| probe.sources(health)).collect();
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
    let smart_failure = probes.iter().find_map(DriveReader::passing_failure);
    // An NVMe drive reports the mean of the last second.
    DriveReading::Health { healths, sources, smart_failure, power_span: Nanos::SECOND }
}
