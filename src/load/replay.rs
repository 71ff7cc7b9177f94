//! A stream whose I/Os come from a trace: which file, how fast, and what is known to be in it.

use super::{IoKind, Operation, PerOperation, Stream};
use crate::units::{Bytes, Nanos, Percent, parse_number, show, text};
use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};
use std::ops::RangeInclusive;
use std::sync::Arc;

pub const SPEED_RANGE: RangeInclusive<f64> = 0.001..=1e6;
/// The settings that still mean something when a trace chooses the I/Os.
const KEYS_BESIDE_TRACE: &[&str] = &[
    "qd",
    "threads",
    "entropy",
    "data",
    "duplicates",
    "buffered",
    "advice",
    "slow",
    "offset",
    "size",
    "delay",
    "batch",
    "reap_batch",
    "huge_pages",
    "registered_buffers",
    "hand_off",
    "scramble",
];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Replay {
    pub path: String,
    /// Of those in a CSV file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub disk: Option<String>,
    pub speed: f64,
    /// `speed max`: its times are passed over.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_unpaced: bool,
    /// It is played as fio would: by fio's clock, and with none of its I/Os moved to fit the target.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_exact: bool,
    pub played: Played,
    /// `None` until the file has been read.
    pub contents: Option<Arc<TraceContents>>,
}

/// Which of a trace's I/Os are sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Played {
    All,
    AllButTrims,
    Reads,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TraceContents {
    /// Of its I/Os, by which it is known again.
    pub digest: u64,
    /// From its first I/O to its last. A trace that has no times has none.
    pub duration: Nanos,
    pub operations: PerOperation<TracedOperation>,
    pub flushes: TracedOperation,
    pub has_durable_writes: bool,
    /// Where the furthest I/O ends.
    pub reach: Bytes,
    /// Each bit that is set in the offset or the length of any write or trim.
    #[serde(default)]
    pub edges_of_changes: u64,
    /// It names several devices or files.
    #[serde(default)]
    pub has_several_sources: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TracedOperation {
    pub ios: u64,
    pub bytes: u64,
    pub largest: Bytes,
    /// What the traced drive took.
    pub original: LatencySummary,
}

/// In nanoseconds, as far as they are known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LatencySummary {
    pub mean: Option<f64>,
    pub p50: Option<f64>,
    pub p99: Option<f64>,
    pub p99_9: Option<f64>,
    pub max: Option<f64>,
}

impl TraceContents {
    pub fn of(&self, kind: IoKind) -> &TracedOperation {
        match kind {
            IoKind::Data(operation) => &self.operations[operation],
            IoKind::Flush => &self.flushes,
        }
    }

    pub fn of_mut(&mut self, kind: IoKind) -> &mut TracedOperation {
        match kind {
            IoKind::Data(operation) => &mut self.operations[operation],
            IoKind::Flush => &mut self.flushes,
        }
    }

    /// Its I/Os and flushes, which a replay counts its place by.
    pub fn entries(&self) -> u64 {
        IoKind::ALL.into_iter().map(|kind| self.of(kind).ios).fold(0, u64::saturating_add)
    }
}

impl Replay {
    pub fn name(&self) -> String {
        text::plain(self.path.rsplit('/').next().unwrap_or_default())
    }

    pub fn digest(&self) -> Option<u64> {
        Some(self.contents.as_ref()?.digest)
    }

    pub fn plays(&self, kind: IoKind) -> bool {
        match kind {
            IoKind::Data(Operation::Read) => true,
            IoKind::Data(Operation::Write) => self.played != Played::Reads,
            IoKind::Data(Operation::Trim) => self.played == Played::All,
            // With no change of ours, a flush would only write out somebody else's.
            IoKind::Flush => {
                self.ios_of(IoKind::Data(Operation::Write)) + self.ios_of(IoKind::Data(Operation::Trim)) > 0
            }
        }
    }

    /// Of those that are played.
    pub fn ios_of(&self, kind: IoKind) -> u64 {
        match &self.contents {
            Some(contents) if self.plays(kind) => contents.of(kind).ios,
            _ => 0,
        }
    }

    pub fn bytes_of(&self, operation: Operation) -> u64 {
        match &self.contents {
            Some(contents) if self.plays(IoKind::Data(operation)) => contents.operations[operation].bytes,
            _ => 0,
        }
    }

    pub fn ios(&self) -> u64 {
        let each = Operation::ALL.map(|operation| self.ios_of(IoKind::Data(operation)));
        each.into_iter().fold(0, u64::saturating_add)
    }

    /// At this speed. `None` for a trace with no times, which goes as fast as the drive takes it.
    pub fn duration(&self) -> Option<Nanos> {
        let traced = self.contents.as_ref()?.duration;
        (traced > Nanos::ZERO && !self.is_unpaced).then(|| traced.scaled(1.0 / self.speed))
    }

    /// `played` is on the trace's own clock.
    pub fn time_left(&self, played: Nanos) -> Option<Nanos> {
        Some(self.duration()? - played.scaled(1.0 / self.speed))
    }

    pub fn show_speed(&self) -> String {
        if self.is_unpaced { "max".into() } else { format!("×{}", show::trimmed(self.speed)) }
    }

    /// `at ×2 reads only`.
    pub fn show_pace(&self) -> String {
        let pace = if self.is_unpaced {
            "at full speed".into()
        } else if self.contents.is_some() && self.duration().is_none() {
            "untimed".into()
        } else {
            format!("at {}", self.show_speed())
        };
        match self.played {
            Played::All => pace,
            Played::AllButTrims => format!("{pace} without trims"),
            Played::Reads => format!("{pace} reads only"),
        }
    }

    pub(super) fn settings(&self) -> Vec<(&'static str, String)> {
        let speed = if self.is_unpaced { "max".into() } else { self.speed.to_string() };
        let mut settings = vec![("trace", self.path.clone()), ("speed", speed)];
        settings.extend(self.disk.clone().map(|disk| ("trace_disk", disk)));
        match self.played {
            Played::All => {}
            Played::AllButTrims => settings.push(("trim", "0".into())),
            Played::Reads => settings.push(("read", "100".into())),
        }
        settings
    }
}

pub fn goes_with_trace(key: &str) -> bool {
    KEYS_BESIDE_TRACE.contains(&key)
}

pub fn is_full_speed(typed: &str) -> bool {
    text::word(typed) == "max"
}

pub fn parse_speed(typed: &str) -> Result<f64> {
    let speed = parse_number(typed.trim().trim_matches(['x', 'X', '×']))?;
    ensure!(SPEED_RANGE.contains(&speed), "the speed must be from 0.001 to 1M, or max; 2 is twice as fast");
    Ok(speed)
}

impl Stream {
    /// Begins or ends a replay. Of its other settings, it keeps those that go with either.
    pub(super) fn set_trace(&mut self, typed: &str) -> Result<()> {
        let path = typed.trim();
        ensure!(!path.is_empty(), "a trace needs the name of its file");
        let is_off = ["off", "none"].contains(&text::word(path).as_str());
        if is_off && self.replay.is_none() {
            return Ok(());
        }
        let replay = Replay {
            path: path.into(),
            disk: None,
            is_unpaced: false,
            is_exact: false,
            speed: 1.0,
            played: Played::All,
            contents: None,
        };
        *self = Self {
            name: std::mem::take(&mut self.name),
            replay: if is_off { None } else { Some(replay) },
            qd: self.qd,
            threads: self.threads,
            adds_threads: self.adds_threads,
            entropy: self.entropy,
            data: std::mem::take(&mut self.data),
            duplicates: self.duplicates,
            buffered: self.buffered,
            advice: self.advice,
            batch: self.batch,
            reap_batch: self.reap_batch,
            huge_pages: self.huge_pages,
            registered_buffers: self.registered_buffers,
            hand_off: self.hand_off,
            scramble: self.scramble,
            slow: self.slow,
            offset: self.offset,
            size: self.size,
            delay: self.delay,
            duration: self.duration,
            ..Self::default()
        };
        Ok(())
    }

    /// For a key that means something else beside a trace, or nothing.
    pub(super) fn set_for_replay(&mut self, key: &str, value: &str) -> Result<()> {
        let Some(replay) = &mut self.replay else {
            ensure!(key == "speed", "{key} is for a trace; name one before it");
            if !is_full_speed(value) {
                parse_speed(value)?;
            }
            bail!("speed is for a trace; name one too, or give this load a rate");
        };
        match key {
            "speed" => {
                replay.is_unpaced = is_full_speed(value);
                replay.speed = if replay.is_unpaced { 1.0 } else { parse_speed(value)? };
            }
            "trace_disk" => {
                replay.disk = Some(value.trim().into());
                replay.contents = None;
            }
            "read" if value.parse::<Percent>()? == Percent::ALL => replay.played = Played::Reads,
            "trim" if value.parse::<Percent>()? == Percent::NONE => {
                if replay.played == Played::All {
                    replay.played = Played::AllButTrims;
                }
            }
            "read" | "trim" => bail!(
                "a trace has its own mix; read 100 plays only its reads, and trim 0 leaves out its trims"
            ),
            "rate" | "hold" => bail!("a trace has its own times, so it takes no {key}; give it a speed"),
            _ => bail!("a trace chooses its own I/Os, so {key} does not go with it; leave that out"),
        }
        self.take_shape_of_trace();
        Ok(())
    }

    /// Gives it the mix and the largest block of what is played. Permission and buffers follow from those.
    pub fn take_shape_of_trace(&mut self) {
        let Some(replay @ Replay { contents: Some(contents), .. }) = &self.replay else { return };
        let [reads, writes, trims] =
            Operation::ALL.map(|operation| replay.ios_of(IoKind::Data(operation)) as f64);
        self.read = if writes > 0.0 { Percent(reads / (reads + writes) * 100.0) } else { Percent::ALL };
        self.trim =
            if trims > 0.0 { Percent(trims / (reads + writes + trims) * 100.0) } else { Percent::NONE };
        let mut largest = contents.operations.read.largest;
        if writes > 0.0 {
            largest = largest.max(contents.operations.write.largest);
        }
        self.block = Bytes(largest.0.max(1).next_multiple_of(Bytes::kib(4).0));
    }
}

/// A load has one at most.
pub fn replay_in(streams: &[Stream]) -> Option<&Replay> {
    streams.iter().find_map(|stream| stream.replay.as_ref())
}
