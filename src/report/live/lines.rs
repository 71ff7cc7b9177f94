//! `--json-lines`: an object for each second of each target, and one for each event.

use super::target_name;
use crate::record::{Entry, EventKind, Interval, OutputTroubles, Record, SegmentKind};
use crate::report::STDOUT;
use crate::report::json::IoFiguresJson;
use crate::target::output::{self, Existing};
use crate::timeline::Timeline;
use crate::units::{show, text};
use anyhow::Result;
use serde::Serialize;
use serde_json::json;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileExt, FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, TrySendError, sync_channel};
use std::time::Duration;

const EXISTING: Existing = Existing::Append(has_own_lines);
/// The first keys of a second, and of an event.
const FIRST_KEYS: [[&str; 5]; 2] = [
    ["time_utc", "target", "start_s", "duration_s", "label"],
    ["time_utc", "target", "at_s", "kind", "message"],
];
/// More than any two lines.
const END_READ: u64 = 1 << 20;
/// Lines that wait for the reader. Later ones are dropped.
const QUEUE_LIMIT: usize = 4096;
const PATIENCE_AT_END: Duration = Duration::from_secs(1);

#[derive(Serialize)]
struct SecondJson<'a> {
    time_utc: String,
    target: &'a str,
    start_s: f64,
    duration_s: f64,
    label: &'a str,
    action: SegmentKind,
    #[serde(flatten)]
    figures: IoFiguresJson,
    temperature_c: Option<f64>,
    power_w: Option<f64>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    estimated_writes: bool,
    /// Where there are several.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    streams: Vec<StreamJson<'a>>,
}

#[derive(Serialize)]
struct StreamJson<'a> {
    name: &'a str,
    #[serde(flatten)]
    figures: IoFiguresJson,
}

fn second<'a>(timeline: &'a Timeline, target: usize, row: &Interval) -> Option<SecondJson<'a>> {
    let segment = &timeline.targets[target].segments.get(row.segment)?.segment;
    let mut streams = Vec::new();
    if segment.streams.len() > 1 {
        for (index, stream) in segment.streams.iter().enumerate() {
            let figures = IoFiguresJson::of(&row.totals.only(index), std::slice::from_ref(stream), false);
            streams.push(StreamJson { name: &stream.name, figures });
        }
    }
    Some(SecondJson {
        time_utc: timeline.time_utc(row.start),
        target: target_name(timeline, target),
        start_s: row.start.as_secs(),
        duration_s: row.totals.span.as_secs(),
        label: &segment.label,
        action: segment.action,
        figures: IoFiguresJson::of(&row.totals, &segment.streams, segment.action == SegmentKind::Watch),
        temperature_c: row.totals.gauges.temperature_c.mean(),
        power_w: row.totals.gauges.power_w.mean(),
        estimated_writes: row.totals.are_iops_estimated(),
        streams,
    })
}

fn is_own_line(line: &[u8]) -> bool {
    let Ok(object) = serde_json::from_slice::<serde_json::Map<_, _>>(line) else { return false };
    FIRST_KEYS.iter().any(|keys| object.keys().take(keys.len()).eq(keys))
}

/// By its first line and its last whole one. A run that was cut off may have left half a line after that.
fn has_own_lines(file: &File) -> io::Result<bool> {
    let size = file.metadata()?.len();
    let mut head = vec![0; size.min(END_READ) as usize];
    let mut tail = head.clone();
    file.read_exact_at(&mut head, 0)?;
    file.read_exact_at(&mut tail, size.saturating_sub(END_READ))?;
    let is_line_end = |byte: &u8| *byte == b'\n';
    Ok(head.split(is_line_end).next().is_some_and(is_own_line)
        && tail.rsplit(is_line_end).nth(1).is_some_and(is_own_line))
}

fn open_file(path: &Path) -> Result<File> {
    let mut file = output::open(path, EXISTING)?.file;
    let mut last = [b'\n'];
    if let Some(end) = file.metadata()?.len().checked_sub(1) {
        file.read_exact_at(&mut last, end)?;
    }
    if last != [b'\n'] {
        file.write_all(b"\n")?;
    }
    Ok(file)
}

/// It waits for the reader.
fn open_pipe(path: &Path) -> io::Result<File> {
    let pipe = File::options().append(true).open(path)?;
    if pipe.metadata()?.file_type().is_fifo() {
        Ok(pipe)
    } else {
        Err(io::Error::other("it is no longer a pipe"))
    }
}

fn is_pipe(path: &Path) -> bool {
    path.metadata().is_ok_and(|meta| meta.file_type().is_fifo())
}

pub fn check(path: &Path, others: &[PathBuf]) -> Result<()> {
    if path == Path::new(STDOUT) || is_pipe(path) { Ok(()) } else { output::check(path, EXISTING, others) }
}

pub struct JsonLines {
    queue: SyncSender<String>,
    outcome: Receiver<io::Result<()>>,
    /// Since the last line that was queued, and in all.
    dropped_lately: u64,
    dropped: u64,
}

impl JsonLines {
    pub fn start(path: &Path) -> Result<Self> {
        let mut file = None;
        if path == Path::new(STDOUT) {
            file = Some(File::from(io::stdout().as_fd().try_clone_to_owned()?));
        } else if !is_pipe(path) {
            file = Some(open_file(path)?);
        }
        let is_named_file = file.is_some() && path != Path::new(STDOUT);
        let path = path.to_owned();
        let (queue, lines) = sync_channel::<String>(QUEUE_LIMIT);
        let (done, outcome) = sync_channel(1);
        let write_all = move || {
            let mut file = file.map_or_else(|| open_pipe(&path), Ok)?;
            for line in lines {
                file.write_all(line.as_bytes())?;
            }
            if is_named_file && file.metadata()?.nlink() == 0 {
                return Err(io::Error::other("its file was removed or replaced during the run"));
            }
            Ok(())
        };
        std::thread::Builder::new().name("iodyno-lines".into()).spawn(move || done.send(write_all()))?;
        Ok(Self { queue, outcome, dropped_lately: 0, dropped: 0 })
    }

    /// Says whether there was room for it.
    fn send(&self, object: &impl Serialize) -> bool {
        let line = serde_json::to_string(object).unwrap_or_default() + "\n";
        !matches!(self.queue.try_send(line), Err(TrySendError::Full(_)))
    }

    pub fn tell(&mut self, timeline: &Timeline, entry: &Entry) {
        if !matches!(entry.record, Record::Second(_) | Record::Event(_)) {
            return;
        }
        let event = |target: Option<usize>, kind: EventKind, message: &str| {
            self.send(&json!({
                "time_utc": timeline.time_utc(entry.at),
                "target": target.map(|target| target_name(timeline, target)),
                "at_s": entry.at.as_secs(),
                "kind": kind,
                "message": message,
            }))
        };
        let has_caught_up = self.dropped_lately == 0
            || event(None, EventKind::Warning, &describe_dropped(self.dropped_lately));
        let is_sent = match (&entry.record, entry.target) {
            _ if !has_caught_up => false,
            (Record::Event(said), target) => event(target, said.kind, &said.message),
            (Record::Second(row), Some(target)) => {
                second(timeline, target, row).is_none_or(|line| self.send(&line))
            }
            _ => true,
        };
        if has_caught_up {
            self.dropped_lately = 0;
        }
        if !is_sent {
            self.dropped_lately += 1;
            self.dropped += 1;
        }
    }

    /// A reader that has gone, as `head` does, is no trouble, and one that lags is no failure.
    pub fn finish(self, troubles: &mut OutputTroubles) {
        drop(self.queue);
        let (list, trouble) = match self.outcome.recv_timeout(PATIENCE_AT_END) {
            Ok(Err(error)) if error.kind() != io::ErrorKind::BrokenPipe => {
                (&mut troubles.failures, text::cause(&error))
            }
            Err(RecvTimeoutError::Timeout) => {
                (&mut troubles.remarks, "its reader has not taken the last lines".into())
            }
            _ if self.dropped > 0 => (&mut troubles.remarks, describe_dropped(self.dropped)),
            _ => return,
        };
        list.push(format!(
            "--json-lines: {trouble}; a recording has every second, for `iodyno report --csv --per-second`"
        ));
    }
}

fn describe_dropped(count: u64) -> String {
    format!("{} left out, as the reader did not keep up", show::plural(count, "line"))
}
