//! Checks a trace as it is read, adds up what is in it, and keeps its I/Os in a temporary file.

use super::requests::{BlockEvent, RequestsInFlight, Stage};
use super::{LARGEST_TRACED, TracedIo, packing};
use crate::load::{IoKind, Operation, TRIM_LIMIT, TraceContents};
use crate::record::PackedIos;
use crate::stats::{Histogram, HistogramRecorder};
use crate::units::{Bytes, Nanos, show, text};
use anyhow::{Context, Result, anyhow, ensure};
use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use xxhash_rust::xxh3::xxh3_64_with_seed;

const ENTRY_LIMIT: u64 = 1_000_000_000;
const LONGEST: Nanos = Nanos::secs(366 * 86_400);
const FURTHEST: u64 = 1 << 62;
/// Processors' clocks and buffers put events a little out of order. More than this is damage.
const DISORDER_TOLERATED: Nanos = Nanos::SECOND;
const CHUNK_IOS: usize = 4096;
const SOURCES_COUNTED: usize = 1000;

#[derive(Debug)]
struct ChunkPlace {
    start: Nanos,
    count: u64,
    file_offset: u64,
    len: usize,
}

/// Its times count from its first I/O.
#[derive(Debug)]
pub struct Trace {
    pub contents: Arc<TraceContents>,
    /// What the user should know of how it was read.
    pub remarks: Vec<String>,
    /// The entries before which a log opens its file again, in order.
    pub(super) reopenings: Vec<u64>,
    file: File,
    chunks: Vec<ChunkPlace>,
}

impl Trace {
    /// From the entry of this number to the end of its chunk. Past the last there are none.
    pub(super) fn read_from(&self, entry: u64) -> Result<Vec<TracedIo>> {
        let Some(place) = self.chunks.get(entry as usize / CHUNK_IOS) else { return Ok(Vec::new()) };
        let mut packed = PackedIos { start: place.start, count: place.count, data: vec![0; place.len] };
        self.file.read_exact_at(&mut packed.data, place.file_offset)?;
        let mut ios = packing::unpack(&packed).context("the trace's temporary file is damaged")?;
        ios.drain(..ios.len().min(entry as usize % CHUNK_IOS));
        Ok(ios)
    }
}

pub struct TraceBuilder {
    contents: TraceContents,
    first_at: Option<Nanos>,
    /// The time of the latest I/O as it was given, and how many have had an earlier time than the one before them.
    given_at: Nanos,
    steps_back: u64,
    file: File,
    file_len: u64,
    chunks: Vec<ChunkPlace>,
    unpacked: Vec<TracedIo>,
    /// Where a request's time begins, in a trace of the block layer.
    begins_at: Stage,
    in_flight: RequestsInFlight,
    latencies: BTreeMap<IoKind, HistogramRecorder>,
    /// The devices or files that it names.
    sources: BTreeSet<u64>,
    reopenings: Vec<u64>,
    pub remarks: Vec<String>,
}

fn no_room(error: &std::io::Error) -> anyhow::Error {
    anyhow!(
        "cannot keep a copy of the trace in {}: {}; set TMPDIR to a folder with room",
        std::env::temp_dir().display(),
        text::cause(error)
    )
}

impl TraceBuilder {
    pub fn new(begins_at: Stage) -> Result<Self> {
        Ok(Self {
            contents: TraceContents::default(),
            first_at: None,
            given_at: Nanos::ZERO,
            steps_back: 0,
            file: tempfile::tempfile().map_err(|error| no_room(&error))?,
            file_len: 0,
            chunks: Vec::new(),
            unpacked: Vec::new(),
            begins_at,
            in_flight: RequestsInFlight::default(),
            latencies: BTreeMap::new(),
            sources: BTreeSet::new(),
            reopenings: Vec::new(),
            remarks: Vec::new(),
        })
    }

    pub fn has_ios(&self) -> bool {
        self.contents.entries() > self.contents.flushes.ios
    }

    pub fn add_source(&mut self, source: u64) {
        if self.sources.len() < SOURCES_COUNTED {
            self.sources.insert(source);
        }
    }

    /// Its file is opened at this point.
    pub fn open(&mut self) {
        let entry = self.contents.entries();
        if entry > self.reopenings.last().copied().unwrap_or(0) {
            self.reopenings.push(entry);
        }
    }

    /// Unless it has begun. Otherwise it begins with its first I/O.
    pub fn begin_at(&mut self, at: Nanos) {
        self.first_at.get_or_insert(at);
    }

    pub fn add(&mut self, io: TracedIo) -> Result<()> {
        let largest = if io.kind == IoKind::Data(Operation::Trim) { TRIM_LIMIT } else { LARGEST_TRACED };
        let len = Bytes(io.len.into());
        ensure!(len <= largest, "a {} of {len} is over the limit of {largest}", io.kind.name());
        ensure!(io.len > 0 || io.kind == IoKind::Flush, "this {} has no length", io.kind.name());
        ensure!(io.offset < FURTHEST, "an offset of {} is beyond any drive", io.offset);
        let first_at = *self.first_at.get_or_insert(io.at);
        let latest = first_at + self.contents.duration;
        ensure!(
            io.at + DISORDER_TOLERATED >= latest,
            "time goes back here by {}; a trace must be in order, and two must not be joined",
            latest - io.at
        );
        self.steps_back += u64::from(io.at < self.given_at);
        self.given_at = io.at;
        // In whole microseconds, as it will be packed.
        let at = Nanos::micros((io.at.max(latest) - first_at).0 / 1000);
        ensure!(at <= LONGEST, "it comes over the limit of 366 days after the first I/O");
        ensure!(
            self.contents.entries() < ENTRY_LIMIT,
            "the trace has more than the limit of {} I/Os; split it",
            show::grouped(ENTRY_LIMIT)
        );
        self.contents.duration = at;
        self.contents.has_durable_writes |= io.is_durable && io.kind != IoKind::Flush;
        if io.kind != IoKind::Data(Operation::Read) {
            self.contents.edges_of_changes |= io.offset | len.0;
        }
        self.contents.reach = self.contents.reach.max(Bytes(io.end()));
        let counts = self.contents.of_mut(io.kind);
        counts.ios += 1;
        counts.bytes += len.0;
        counts.largest = counts.largest.max(len);
        self.unpacked.push(TracedIo { at, ..io });
        if self.unpacked.len() == CHUNK_IOS {
            self.write_chunk()?;
        }
        Ok(())
    }

    pub fn add_event(&mut self, event: &BlockEvent) -> Result<()> {
        let Some(io) = event.io() else { return Ok(()) };
        match event.stage {
            Stage::Completed if self.begins_at == Stage::Completed => {
                self.add_source(event.device.into());
                for piece in io.pieces() {
                    self.add(piece)?;
                }
            }
            stage if stage == self.begins_at => {
                if self.in_flight.issue(event.device, io) {
                    self.add_source(event.device.into());
                    if let Some(flush) = event.flush_before() {
                        self.add(flush)?;
                    }
                    for piece in io.pieces() {
                        self.add(piece)?;
                    }
                }
            }
            Stage::Requeued if self.begins_at == Stage::Issued => self.in_flight.requeue(event.device, &io),
            Stage::Completed => {
                if let Some(issued) = self.in_flight.complete(event.device, &io) {
                    self.add_latency(io.kind, event.at - issued.at);
                }
            }
            Stage::Failed => drop(self.in_flight.complete(event.device, &io)),
            Stage::Queued | Stage::Issued | Stage::Requeued => {}
        }
        Ok(())
    }

    /// What the traced drive took for an I/O.
    pub fn add_latency(&mut self, kind: IoKind, latency: Nanos) {
        self.latencies.entry(kind).or_default().record(latency);
    }

    pub fn events_were_lost(&mut self) {
        self.in_flight.forget_all();
    }

    pub fn set_latencies(&mut self, kind: IoKind, latencies: &Histogram) {
        self.contents.of_mut(kind).original = latencies.summary();
    }

    fn write_chunk(&mut self) -> Result<()> {
        let PackedIos { start, count, data } = packing::pack(&self.unpacked);
        self.unpacked.clear();
        self.file.write_all(&data).map_err(|error| no_room(&error))?;
        self.contents.digest = xxh3_64_with_seed(&data, self.contents.digest ^ start.0);
        self.chunks.push(ChunkPlace { start, count, file_offset: self.file_len, len: data.len() });
        self.file_len += data.len() as u64;
        Ok(())
    }

    pub fn finish(mut self) -> Result<Trace> {
        ensure!(self.has_ios(), "it holds no read, write or trim, so there is nothing to replay");
        ensure!(
            self.steps_back <= self.contents.entries() / 2,
            "its times go backwards; sort it with the earliest I/O first"
        );
        self.write_chunk()?;
        for (kind, mut latencies) in std::mem::take(&mut self.latencies) {
            self.set_latencies(kind, &latencies.take());
        }
        if self.begins_at == Stage::Queued {
            self.remarks.push("it has no issue (D) events, so its queued (Q) ones are played".into());
        }
        if self.begins_at == Stage::Completed {
            self.remarks.push(
                "it has only completions (C), so each I/O is played at the time at which it completed".into(),
            );
        }
        self.contents.has_several_sources = self.sources.len() > 1;
        if self.sources.len() > 1 {
            let count = self.sources.len();
            self.remarks.push(format!("the I/Os of its {count} devices or files all go to each target"));
        }
        Ok(Trace {
            contents: Arc::new(self.contents),
            remarks: self.remarks,
            reopenings: self.reopenings,
            file: self.file,
            chunks: self.chunks,
        })
    }
}
