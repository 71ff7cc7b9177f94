//! blktrace's binary files. It writes one for each processor, and they are merged by time.

use super::builder::TraceBuilder;
use super::requests::{BlockEvent, RequestFlags, SECTOR, Stage};
use crate::load::Operation;
use crate::sys;
use crate::units::{Nanos, show, text};
use anyhow::{Context, Result, bail, ensure};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};
use std::io::{BufRead, Read};
use std::path::{Path, PathBuf};

const RECORD_BYTES: usize = 48;
/// The version is in the low byte.
const MAGIC: u64 = 0x6561_7400;
const VERSION: u64 = 7;
const SUFFIX: &str = ".blktrace.";
const MISSING_LISTED: usize = 16;
const SEQUENCES_FOLLOWED: usize = 65_536;

// The top half of a record's action.
const READ: u64 = 1 << 16;
const WRITE: u64 = 1 << 17;
const FLUSH: u64 = 1 << 18;
const PASSTHROUGH: u64 = 1 << 25;
const NOTE: u64 = 1 << 26;
const DISCARD: u64 = 1 << 29;
const FUA: u64 = 1 << 31;

/// In the byte order of the machine that recorded it.
struct RawRecord {
    bytes: [u8; RECORD_BYTES],
    is_big_endian: bool,
}

impl RawRecord {
    /// `None` without the magic number.
    fn of(bytes: [u8; RECORD_BYTES]) -> Option<Self> {
        let either = [false, true].map(|is_big_endian| Self { bytes, is_big_endian });
        either.into_iter().find(|record| record.field(0, 4) & !0xff == MAGIC)
    }

    fn field(&self, offset: usize, len: usize) -> u64 {
        let mut value = 0;
        for index in 0..len {
            let place = if self.is_big_endian { index } else { len - 1 - index };
            value = value << 8 | u64::from(self.bytes[offset + place]);
        }
        value
    }

    fn version(&self) -> u64 {
        self.field(0, 4) & 0xff
    }

    fn sequence(&self) -> u32 {
        self.field(4, 4) as u32
    }

    fn time(&self) -> Nanos {
        Nanos(self.field(8, 8)).min(Nanos::NEVER)
    }

    fn action(&self) -> u64 {
        self.field(28, 4)
    }

    fn device(&self) -> u32 {
        self.field(36, 4) as u32
    }

    fn processor(&self) -> u32 {
        self.field(40, 4) as u32
    }

    fn payload_len(&self) -> u64 {
        self.field(46, 2)
    }

    fn event(&self) -> Option<BlockEvent> {
        let action = self.action();
        let has_failed = self.field(44, 2) != 0;
        let stage = match action & 0xff {
            _ if action & PASSTHROUGH != 0 => return None,
            1 => Stage::Queued,
            6 => Stage::Requeued,
            7 => Stage::Issued,
            8 if has_failed => Stage::Failed,
            8 => Stage::Completed,
            _ => return None,
        };
        // A discard is marked as a write too.
        let operation = if action & DISCARD != 0 {
            Some(Operation::Trim)
        } else if action & WRITE != 0 {
            Some(Operation::Write)
        } else {
            (action & READ != 0).then_some(Operation::Read)
        };
        Some(BlockEvent {
            at: self.time(),
            stage,
            device: self.device(),
            flags: RequestFlags { operation, flushes: action & FLUSH != 0, is_durable: action & FUA != 0 },
            offset: self.field(16, 8).saturating_mul(SECTOR),
            len: self.field(24, 4) as u32,
        })
    }
}

pub(super) fn begins_one(head: &[u8]) -> bool {
    let Some(&magic) = head.first_chunk() else { return false };
    [u32::from_le_bytes(magic), u32::from_be_bytes(magic)].iter().any(|word| u64::from(word & !0xff) == MAGIC)
}

/// The files of one recording, from the name of any of them, or from the name that they share.
pub(super) fn files_of(path: &Path) -> Vec<PathBuf> {
    let name = sys::file_name(path);
    let shared_name = |name: &str| {
        let (shared, processor) = name.rsplit_once(SUFFIX)?;
        processor.parse::<u32>().is_ok().then(|| shared.to_owned())
    };
    let shared = match shared_name(&name) {
        Some(shared) if path.exists() => shared,
        None if !path.exists() => name,
        _ => return Vec::new(),
    };
    let mut files = sys::entries(path.parent().unwrap_or(path));
    files.retain(|file| file.is_file() && shared_name(&sys::file_name(file)).as_ref() == Some(&shared));
    files
}

/// The files that lie between these by their processors' numbers, and are not there.
pub(super) fn missing_among(files: &[PathBuf]) -> Vec<String> {
    let mut shared = String::new();
    let mut processors = BTreeSet::new();
    for name in files.iter().map(|file| sys::file_name(file)) {
        if let Some((stem, processor)) = name.rsplit_once(SUFFIX) {
            stem.clone_into(&mut shared);
            processors.extend(processor.parse::<u32>());
        }
    }
    let absent = (0..processors.last().copied().unwrap_or(0)).filter(|number| !processors.contains(number));
    absent.take(MISSING_LISTED).map(|number| text::plain(&format!("{shared}{SUFFIX}{number}"))).collect()
}

struct RecordReader<R> {
    name: String,
    input: R,
    /// Of the record that was read last, and of the next.
    place: u64,
    next_place: u64,
}

impl<R: BufRead> RecordReader<R> {
    fn describe_place(&self) -> String {
        format!("at byte {} of {}", self.place, self.name)
    }

    /// It passes over notes.
    fn next(&mut self) -> Result<Option<RawRecord>> {
        while !self.input.fill_buf()?.is_empty() {
            self.place = self.next_place;
            let record = self.read_record().with_context(|| self.describe_place())?;
            self.next_place += RECORD_BYTES as u64 + record.payload_len();
            if record.action() & NOTE == 0 {
                return Ok(Some(record));
            }
        }
        Ok(None)
    }

    fn read_record(&mut self) -> Result<RawRecord> {
        let way_out = || format!("to keep what comes before, cut the file with truncate -s {}", self.place);
        let cut_short = || format!("the file ends inside a record; {}", way_out());
        let mut bytes = [0; RECORD_BYTES];
        self.input.read_exact(&mut bytes).ok().with_context(cut_short)?;
        let Some(record) = RawRecord::of(bytes) else {
            bail!("this is no record of blktrace; {}", way_out())
        };
        ensure!(
            record.version() == VERSION,
            "the record is of version {}, and only {VERSION} is read; give blkparse's text of it",
            record.version()
        );
        let skipped =
            std::io::copy(&mut self.input.by_ref().take(record.payload_len()), &mut std::io::sink())?;
        ensure!(skipped == record.payload_len(), cut_short());
        Ok(record)
    }
}

/// Each file comes with its name.
pub(super) fn read(files: Vec<(String, impl BufRead)>, trace: &mut TraceBuilder) -> Result<()> {
    if files.len() > 1 {
        trace.remarks.push(format!("the files of {} processors are merged", files.len()));
    }
    let mut readers = Vec::new();
    let mut heads = Vec::new();
    let mut by_time = BinaryHeap::new();
    for (index, (name, input)) in files.into_iter().enumerate() {
        let mut reader = RecordReader { name, input, place: 0, next_place: 0 };
        let head = reader.next()?;
        by_time.extend(head.as_ref().map(|record| Reverse((record.time(), index))));
        heads.push(head);
        readers.push(reader);
    }
    let mut sequences = BTreeMap::new();
    let mut missing = 0;
    while let Some(Reverse((_, index))) = by_time.pop() {
        let Some(record) = heads[index].take() else { continue };
        if sequences.len() >= SEQUENCES_FOLLOWED {
            sequences.clear();
        }
        let before = sequences.insert((record.device(), record.processor()), record.sequence());
        let skipped = before.map_or(0, |before| record.sequence().saturating_sub(before).saturating_sub(1));
        if skipped > 0 {
            missing += u64::from(skipped);
            trace.events_were_lost();
        }
        if let Some(event) = record.event() {
            trace.add_event(&event).with_context(|| readers[index].describe_place())?;
        }
        heads[index] = readers[index].next()?;
        by_time.extend(heads[index].as_ref().map(|record| Reverse((record.time(), index))));
    }
    if missing > 0 {
        trace.remarks.push(format!("by their numbers, {} missing from it", show::plural(missing, "event")));
    }
    Ok(())
}
