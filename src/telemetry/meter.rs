//! The user's own power meter: a command that prints watts, or a hwmon sensor on the slot.

use super::{ReadingSink, SharedReading};
use crate::sys::{attribute, file_name, tool};
use crate::units::{Nanos, Watts, text};
use anyhow::{Context, Result, ensure};
use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

const LINE_LIMIT: u64 = 1024;
/// A fast meter's readings are averaged over this, so that they cannot flood the run.
const BATCH: Duration = Duration::from_millis(50);

#[derive(Clone, Debug)]
pub enum PowerMeterSource {
    Command(String),
    Sensor(PathBuf),
}

impl PowerMeterSource {
    pub fn sensor(path: &Path) -> Result<Self> {
        let name = file_name(path);
        let shown = text::plain(&path.to_string_lossy());
        ensure!(
            name.starts_with("power") || name.starts_with("energy"),
            "--power-sensor {shown}: its name does not give its unit; use a hwmon power*_input (µW) or energy*_input (µJ)"
        );
        ensure!(
            path.is_file() && micro(path).is_some(),
            "--power-sensor {shown}: no number can be read from it"
        );
        Ok(Self::Sensor(path.into()))
    }

    pub fn name(&self) -> &'static str {
        if matches!(self, Self::Command(_)) { "command" } else { "sensor" }
    }
}

/// Why there is no reading of power.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum MeterFailure {
    NotWatts(String),
    CommandEnded,
    SensorUnreadable,
    Silent,
}

impl std::fmt::Display for MeterFailure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::NotWatts(line) => {
                write!(f, "the power meter printed {}, which is not watts", text::quoted(line))
            }
            Self::CommandEnded => f.write_str("the power meter's command has ended"),
            Self::SensorUnreadable => f.write_str("the power sensor gives no number"),
            Self::Silent => f.write_str(
                "the power meter has gone silent; it must print, and flush, a line for each reading",
            ),
        }
    }
}

fn micro(path: &Path) -> Option<f64> {
    attribute(path)?.parse::<u64>().ok().map(|micro| micro as f64 / 1e6)
}

/// Ends the meter's command when dropped.
pub struct PowerMeter(Option<Child>);

impl PowerMeter {
    pub fn start(source: &PowerMeterSource, interval: Nanos, outlet: ReadingSink) -> Result<Self> {
        let thread = std::thread::Builder::new().name("iodyno-meter".into());
        match source.clone() {
            PowerMeterSource::Sensor(path) => {
                Ok(thread.spawn(move || poll_sensor(&path, interval, &outlet)).map(|_| Self(None))?)
            }
            PowerMeterSource::Command(line) => {
                let mut command = Command::new("/bin/sh");
                command
                    .args(["-c", &line])
                    .stdin(Stdio::null())
                    .stdout(Stdio::piped())
                    .stderr(Stdio::null())
                    .process_group(0);
                let mut child = command.spawn().context("cannot start --power-cmd")?;
                let output = child.stdout.take().context("--power-cmd has no output")?;
                let meter = Self(Some(child));
                thread.spawn(move || read_lines(BufReader::new(output), &outlet))?;
                Ok(meter)
            }
        }
    }
}

impl Drop for PowerMeter {
    fn drop(&mut self) {
        if let Some(child) = self.0.take() {
            tool::end_group(child);
        }
    }
}

fn read_lines(mut output: impl BufRead, outlet: &ReadingSink) {
    let mut line = Vec::new();
    let mut sum = 0.0;
    let mut count = 0.0;
    let mut sent = None::<Instant>;
    let mut has_sent_failure = false;
    while output.by_ref().take(LINE_LIMIT).read_until(b'\n', &mut line).is_ok_and(|read| read > 0) {
        let typed = String::from_utf8_lossy(&line).into_owned();
        line.clear();
        let watts = typed.parse::<Watts>();
        if let Ok(watts) = &watts {
            sum += watts.0;
            count += 1.0;
        }
        // A failure is not lost among the readings of a fast meter.
        let is_news = watts.is_err() && !has_sent_failure;
        if typed.trim().is_empty() || (!is_news && sent.is_some_and(|sent| sent.elapsed() < BATCH)) {
            continue;
        }
        has_sent_failure = watts.is_err();
        let reading = match watts {
            Ok(_) => Ok(Watts(std::mem::take(&mut sum) / std::mem::take(&mut count))),
            Err(_) => Err(MeterFailure::NotWatts(typed)),
        };
        sent = Some(Instant::now());
        if !outlet(SharedReading::Power(reading)) {
            return;
        }
    }
    if count > 0.0 {
        outlet(SharedReading::Power(Ok(Watts(sum / count))));
    }
    outlet(SharedReading::Power(Err(MeterFailure::CommandEnded)));
}

fn poll_sensor(path: &Path, interval: Nanos, outlet: &ReadingSink) {
    let is_energy = file_name(path).starts_with("energy");
    let mut before = None::<(f64, Instant)>;
    loop {
        let value = micro(path);
        let earlier = std::mem::replace(&mut before, value.map(|value| (value, Instant::now())));
        let reading = match (value, earlier) {
            (None, _) => Some(Err(MeterFailure::SensorUnreadable)),
            (Some(watts), _) if !is_energy => Some(Ok(Watts(watts))),
            (Some(joules), Some((then, at))) if joules >= then => {
                Some(Ok(Watts((joules - then) / at.elapsed().as_secs_f64())))
            }
            // The first reading of a counter, or one after it wrapped, gives no power.
            (Some(_), _) => None,
        };
        if reading.is_some_and(|reading| !outlet(SharedReading::Power(reading))) {
            return;
        }
        std::thread::sleep(interval.into());
    }
}
