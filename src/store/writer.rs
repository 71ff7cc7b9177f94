//! Writes a session on a thread of its own, so that a slow or full disk never holds up the run.

use super::blob;
use super::create::{Destination, open};
use crate::record::{Entry, Record, TICK};
use crate::stats::Metric;
use crate::sys::Block;
use anyhow::{Context, Result};
use rusqlite::{Connection, params};
use std::path::PathBuf;
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, TrySendError, channel, sync_channel};
use std::time::{Duration, Instant};

const COMMIT_INTERVAL: Duration = Duration::from_millis(500);
/// Users copy the main file alone, so it must not fall far behind.
const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(30);
/// Some minutes of records for one target.
const QUEUE: usize = 4096;

#[derive(Clone, Debug)]
pub enum Trouble {
    /// Recording has stopped, for this reason.
    Stopped(String),
    /// Another program was in the middle of reading, so the last of it is in the `-wal` file alone.
    Split,
}

pub struct Writer {
    pub path: PathBuf,
    /// It lies on a drive that is being measured.
    pub on_target: bool,
    queue: Option<SyncSender<Entry>>,
    /// Closed when the thread is done.
    troubles: Receiver<Trouble>,
    overrun: bool,
}

impl Writer {
    /// `measured` are the drives under test, on which commits are not synced.
    pub fn create(destination: Destination, measured: Vec<Block>) -> Result<Self> {
        let ((queue, entries), (created, result), (tell, troubles)) =
            (sync_channel(QUEUE), channel(), channel());
        std::thread::Builder::new().name("iodyno-store".into()).spawn(move || {
            match open(&destination, &measured) {
                Err(error) => drop(created.send(Err(error))),
                Ok((connection, path, on_target)) => {
                    let _ = created.send(Ok((path, on_target)));
                    if let Err(error) = write_all(&connection, &entries) {
                        let _ = tell.send(Trouble::Stopped(error.to_string()));
                    }
                    if fold(&connection) == Ok(false) {
                        let _ = tell.send(Trouble::Split);
                    }
                }
            }
        })?;
        let (path, on_target) = result.recv()?.context("cannot record")?;
        Ok(Self { path, on_target, queue: Some(queue), troubles, overrun: false })
    }

    /// `wait` is for a simulated clock, which can run faster than any disk.
    pub fn write(&mut self, entry: Entry, wait: bool) {
        let Some(queue) = &self.queue else { return };
        if wait {
            let _ = queue.send(entry);
        } else if let Err(TrySendError::Full(_)) = queue.try_send(entry) {
            (self.queue, self.overrun) = (None, true);
        }
    }

    /// Why recording has stopped, once.
    pub fn trouble(&mut self) -> Option<Trouble> {
        let overrun =
            std::mem::take(&mut self.overrun).then(|| Trouble::Stopped("its disk does not keep up".into()));
        overrun.or_else(|| self.troubles.try_recv().ok())
    }

    /// Says what went wrong, if anything did.
    pub fn close(mut self, patience: Duration) -> Vec<Trouble> {
        self.queue = None;
        let (deadline, mut troubles) = (Instant::now() + patience, Vec::new());
        loop {
            match self.troubles.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
                Ok(trouble) => troubles.push(trouble),
                Err(RecvTimeoutError::Timeout) if troubles.is_empty() => {
                    return vec![Trouble::Stopped("its disk does not answer".into())];
                }
                Err(_) => return troubles,
            }
        }
    }

    /// Removes the file of a run that never started.
    pub fn discard(self) {
        let path = self.path.clone();
        self.close(Duration::from_secs(2));
        let _ = std::fs::remove_file(path);
    }
}

fn write_all(connection: &Connection, entries: &Receiver<Entry>) -> rusqlite::Result<()> {
    let (mut seq, mut checkpointed) = (0i64, None::<Instant>);
    while let Ok(first) = entries.recv() {
        // The first commit comes at once, so that the file says what it is however soon the run is killed.
        let deadline = Instant::now() + if seq == 0 { Duration::ZERO } else { COMMIT_INTERVAL };
        let more = std::iter::from_fn(|| {
            entries.recv_timeout(deadline.checked_duration_since(Instant::now())?).ok()
        });
        connection.execute_batch("BEGIN")?;
        for entry in [first].into_iter().chain(more) {
            seq += i64::from(!matches!(entry.record, Record::Tick(_)));
            insert(connection, seq, entry)?;
        }
        connection.execute_batch("COMMIT")?;
        if checkpointed.is_none_or(|then| then.elapsed() >= CHECKPOINT_INTERVAL) {
            connection.execute_batch("PRAGMA wal_checkpoint(PASSIVE)")?;
            checkpointed = Some(Instant::now());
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
                t.backlog
            ];
            return connection
                .prepare_cached("INSERT OR IGNORE INTO ticks VALUES (?, ?, ?, ?, ?, ?, ?, ?)")?
                .execute(row);
        }
        other => {
            let json = serde_json::to_value(other)
                .map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))?;
            let row = params![seq, at.0, target, json["kind"].as_str(), json["data"].to_string()];
            return connection.prepare_cached("INSERT INTO journal VALUES (?, ?, ?, ?, ?)")?.execute(row);
        }
    };
    let (end, totals) = (interval.end(), interval.totals);
    let [p50, p99, max, watts] =
        [Metric::P50, Metric::P99, Metric::Max, Metric::Watts].map(|metric| metric.of(&totals));
    let (all, celsius) = (totals.all(), totals.gauges.temperature_c.mean());
    let (reads, writes, blob) = (all.read.ios(), all.write.ios(), blob::pack(totals));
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
        blob
    ];
    connection
        .prepare_cached(&format!("INSERT INTO {table} VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"))?
        .execute(row)
}
