//! Writes a session on a thread of its own, so that a slow or full disk never holds up the run.

use super::create::{self, RecordingPath};
use super::thinning::Thinning;
use super::totals;
use crate::record::{Entry, Record, TICK};
use crate::stats::Metric;
use crate::sys::BlockDevice;
use crate::units::Nanos;
use anyhow::{Context, Result};
use rusqlite::{Connection, params};
use std::fmt;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, SyncSender, channel, sync_channel};
use std::time::{Duration, Instant};

const COMMIT_INTERVAL: Duration = Duration::from_millis(500);
/// Users copy the main file alone, so it must not fall far behind.
const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(30);
/// A commit that takes this long is worth an event.
const HELD_UP: Duration = Duration::from_secs(5);
/// Entries waiting for the disk. Under the first figure all is well. The second is two minutes of the most targets,
/// and past it the detail is thinned out. The third takes hours to reach, and ends the recording.
const BACKED_UP: usize = 4096;
const THIN_OUT: usize = 32_768;
const QUEUE_LIMIT: usize = 65_536;

#[derive(Clone, Debug)]
pub enum RecordingTrouble {
    /// The disk took this long over a commit.
    HeldUp(Nanos),
    /// Ticks were dropped and seconds were merged.
    Gap(Range<Nanos>),
    /// Recording has stopped, for this reason.
    Stopped(String),
    /// Another program was in the middle of reading, so the last of it is in the `-wal` file alone.
    Split,
}

impl fmt::Display for RecordingTrouble {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::HeldUp(time) => write!(f, "the recording stalled for {time}, and has gone on from where it was"),
            Self::Gap(span) => write!(
                f,
                "the recording has a gap in its detail from {} to {}, as its disk stalled: there are no ticks, and \
                 seconds are merged. The totals are whole",
                span.start.clock(),
                span.end.clock()
            ),
            Self::Stopped(why) => write!(
                f,
                "recording has stopped: {why}. The load goes on, and what was recorded until now can be opened"
            ),
            Self::Split => f.write_str(
                "another program was reading the recording, so its end is in the -wal file beside it; copy the two \
                 together",
            ),
        }
    }
}

pub struct SessionWriter {
    pub path: PathBuf,
    /// It lies on a drive that is being measured.
    pub on_target: bool,
    /// `None` once recording has stopped.
    queue: Option<Sender<Entry>>,
    queued: Arc<AtomicUsize>,
    thinning: Option<Thinning>,
    /// Closed when the thread is done.
    troubles: Receiver<RecordingTrouble>,
    own_trouble: Option<RecordingTrouble>,
}

impl SessionWriter {
    /// `measured` are the drives under test, on which commits are not synced.
    pub fn create(destination: RecordingPath, measured: Vec<BlockDevice>) -> Result<Self> {
        let (queue, entries) = channel();
        let (created, result) = sync_channel(1);
        let (tell, troubles) = sync_channel(16);
        let queued = Arc::<AtomicUsize>::default();
        let waiting = queued.clone();
        std::thread::Builder::new().name("iodyno-store".into()).spawn(move || {
            let (connection, path, on_target) = match create::open(&destination, &measured) {
                Ok(opened) => opened,
                Err(error) => return drop(created.send(Err(error))),
            };
            let _ = created.send(Ok((path, on_target)));
            if let Err(error) = write_all(&connection, entries, &waiting, &tell) {
                let _ = tell.send(RecordingTrouble::Stopped(error.to_string()));
            }
            if fold(&connection) == Ok(false) {
                let _ = tell.send(RecordingTrouble::Split);
            }
        })?;
        let (path, on_target) = result.recv()?.context("cannot record")?;
        Ok(Self { path, on_target, queue: Some(queue), queued, thinning: None, troubles, own_trouble: None })
    }

    pub fn is_backed_up(&self) -> bool {
        self.queue.is_some() && self.queued.load(Ordering::Relaxed) >= BACKED_UP
    }

    /// Never waits.
    pub fn write(&mut self, entry: Entry) {
        if !self.is_backed_up() {
            self.end_gap();
        } else if self.thinning.is_none() && self.queued.load(Ordering::Relaxed) >= THIN_OUT {
            self.thinning = Some(Thinning::new(entry.at));
        }
        let Some(thinning) = &mut self.thinning else { return self.send(entry) };
        for kept in thinning.take(entry) {
            self.send(kept);
        }
    }

    /// Goes back to recording every detail.
    pub fn end_gap(&mut self) {
        let Some(thinning) = self.thinning.take() else { return };
        self.own_trouble.get_or_insert(RecordingTrouble::Gap(thinning.span.clone()));
        for kept in thinning.finish() {
            self.send(kept);
        }
    }

    fn send(&mut self, entry: Entry) {
        let Some(queue) = &self.queue else { return };
        if self.queued.fetch_add(1, Ordering::Relaxed) >= QUEUE_LIMIT {
            self.own_trouble = Some(RecordingTrouble::Stopped("its disk does not keep up".into()));
            self.queue = None;
        } else if queue.send(entry).is_err() {
            self.queue = None;
        }
    }

    /// Each is given once.
    pub fn trouble(&mut self) -> Option<RecordingTrouble> {
        let trouble = self.own_trouble.take().or_else(|| self.troubles.try_recv().ok());
        if matches!(trouble, Some(RecordingTrouble::Stopped(_))) {
            self.queue = None;
            self.thinning = None;
        }
        trouble
    }

    /// Says what went wrong, if anything did.
    pub fn close(mut self, patience: Duration) -> Vec<RecordingTrouble> {
        self.queue = None;
        let deadline = Instant::now() + patience;
        let mut troubles = Vec::new();
        loop {
            match self.troubles.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
                // It is too late to record that, and nothing was lost.
                Ok(RecordingTrouble::HeldUp(_)) => {}
                Ok(trouble) => troubles.push(trouble),
                Err(RecvTimeoutError::Timeout) if troubles.is_empty() => {
                    return vec![RecordingTrouble::Stopped("its disk does not answer".into())];
                }
                Err(_) => return troubles,
            }
        }
    }

    /// Removes the file of a run that never started.
    pub fn discard(self) {
        let path = self.path.clone();
        self.close(Duration::from_secs(2));
        create::remove(&path);
    }
}

fn write_all(
    connection: &Connection,
    entries: Receiver<Entry>,
    queued: &AtomicUsize,
    tell: &SyncSender<RecordingTrouble>,
) -> rusqlite::Result<()> {
    let mut seq = 0i64;
    let mut checkpointed = None::<Instant>;
    while let Ok(first) = entries.recv() {
        // The first commit comes at once, so that the file says what it is however soon the run is killed.
        let deadline = Instant::now() + if seq == 0 { Duration::from_millis(10) } else { COMMIT_INTERVAL };
        connection.execute_batch("BEGIN")?;
        let mut next = Some(first);
        while let Some(entry) = next {
            queued.fetch_sub(1, Ordering::Relaxed);
            seq += i64::from(!matches!(entry.record, Record::Tick(_)));
            insert(connection, seq, entry)?;
            let left = deadline.checked_duration_since(Instant::now());
            next = left.and_then(|left| entries.recv_timeout(left).ok());
        }
        let committing = Instant::now();
        connection.execute_batch("COMMIT")?;
        if checkpointed.is_none_or(|then| then.elapsed() >= CHECKPOINT_INTERVAL) {
            connection.execute_batch("PRAGMA wal_checkpoint(PASSIVE)")?;
            checkpointed = Some(Instant::now());
        }
        if committing.elapsed() >= HELD_UP {
            let _ = tell.try_send(RecordingTrouble::HeldUp(committing.elapsed().into()));
        }
    }
    Ok(())
}

/// Moves the log into the main file, and says whether all of it went.
fn fold(connection: &Connection) -> rusqlite::Result<bool> {
    let _ = connection.execute_batch("ROLLBACK");
    connection.busy_timeout(Duration::from_millis(400))?;
    connection.execute_batch("PRAGMA synchronous = FULL")?;
    // Being held up by a reader is reported in the row, and is no error.
    let blocked: bool = connection.query_row("PRAGMA wal_checkpoint(FULL)", [], |row| row.get(0))?;
    connection.busy_timeout(Duration::ZERO)?;
    // Leaves one file. With an idle reader this fails, and the side files that stay hold nothing new.
    let _ = connection.execute_batch("PRAGMA journal_mode = DELETE");
    Ok(!blocked)
}

fn insert(connection: &Connection, seq: i64, Entry { at, target, record }: Entry) -> rusqlite::Result<usize> {
    let (table, interval) = match record {
        Record::Second(interval) => ("seconds", interval),
        Record::Minute(interval) => ("minutes", interval),
        Record::Tick(t) => {
            let row = params![
                target,
                t.end.0 / TICK.0,
                t.read_ios,
                t.write_ios,
                t.bytes,
                t.depth_us,
                t.oldest_us,
                t.backlog,
                t.trim_ios
            ];
            return connection
                .prepare_cached("INSERT OR IGNORE INTO ticks VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)")?
                .execute(row);
        }
        other => {
            let json = serde_json::to_value(other)
                .map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))?;
            let row = params![seq, at.0, target, json["kind"].as_str(), json["data"].to_string()];
            return connection.prepare_cached("INSERT INTO journal VALUES (?, ?, ?, ?, ?)")?.execute(row);
        }
    };
    let end = interval.end();
    let totals = interval.totals;
    let [p50, p99, max, watts] =
        [Metric::P50, Metric::P99, Metric::Max, Metric::Watts].map(|metric| metric.of(&totals));
    let all = totals.all();
    let celsius = totals.gauges.temperature_c.mean();
    let reads = all.operations.read.ios();
    let writes = all.operations.write.ios();
    let blob = totals::pack(&totals);
    let row = params![
        seq,
        target,
        interval.segment,
        interval.start.0,
        end.0,
        reads,
        writes,
        all.bytes(),
        p50,
        p99,
        max,
        celsius,
        watts,
        blob,
        all.operations.trim.ios()
    ];
    connection
        .prepare_cached(&format!("INSERT INTO {table} VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"))?
        .execute(row)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::{Interval, Tick};
    use crate::stats::Totals;

    #[test]
    fn an_hour_with_no_disk_keeps_every_byte_counted_and_marks_the_gap() {
        let (queue, entries) = channel();
        let (_tell, troubles) = sync_channel(1);
        let queued = Arc::<AtomicUsize>::default();
        let mut writer = SessionWriter {
            path: PathBuf::new(),
            on_target: false,
            queue: Some(queue),
            queued: queued.clone(),
            thinning: None,
            troubles,
            own_trouble: None,
        };
        for second in 0..3600 {
            let at = Nanos::secs(second + 1);
            let mut totals = Totals { span: Nanos::SECOND, ..Totals::default() };
            totals.stream_mut(0).operations.read.bytes = 1;
            for target in (0..24).map(Some) {
                let row = Interval { segment: 0, start: Nanos::secs(second), totals: totals.clone() };
                writer.write(Entry { at, target, record: Record::Second(row) });
                for _ in 0..10 {
                    writer.write(Entry { at, target, record: Record::Tick(Tick::default()) });
                }
            }
        }
        assert!(writer.trouble().is_none() && queued.swap(0, Ordering::Relaxed) <= THIN_OUT);
        writer.write(Entry { at: Nanos::secs(3600), target: Some(0), record: Record::Tick(Tick::default()) });
        assert!(
            matches!(writer.trouble(), Some(RecordingTrouble::Gap(span)) if span.end == Nanos::secs(3600))
        );
        let bytes = entries.try_iter().map(|entry| match entry.record {
            Record::Second(row) => row.totals.all().bytes(),
            _ => 0,
        });
        assert_eq!(bytes.sum::<u64>(), 24 * 3600);
    }
}
