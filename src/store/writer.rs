//! Writes a session on a thread of its own, so that a slow or full disk never holds up the run.

use super::{APPLICATION_ID, FORMAT, blob, folder, with_suffix};
use crate::record::{Entry, Record, TICK};
use crate::stats::Metric;
use crate::sys::{Block, Stack, invoker::Invoker};
use crate::target::output;
use crate::units::text;
use anyhow::{Context, Result, anyhow, ensure};
use rusqlite::{Connection, OpenFlags, params};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, TrySendError, channel, sync_channel};
use std::time::{Duration, Instant};

const COMMIT_INTERVAL: Duration = Duration::from_millis(500);
/// Users copy the main file alone, so it must not fall far behind.
const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(30);
/// Some minutes of records for one target.
const QUEUE: usize = 4096;

#[derive(Clone, Debug)]
pub enum Destination {
    File(PathBuf),
    /// A new file of this name, in the folder for recordings.
    Folder(String),
}

pub struct Writer {
    pub path: PathBuf,
    /// It lies on a drive that is being measured.
    pub on_target: bool,
    queue: Option<SyncSender<Entry>>,
    /// Why recording stopped. Closed when the thread is done.
    failures: Receiver<String>,
    overrun: bool,
}

impl Writer {
    /// `measured` are the drives under test, on which commits are not synced.
    pub fn create(destination: Destination, measured: Vec<Block>) -> Result<Self> {
        let ((queue, entries), (created, result), (failed, failures)) =
            (sync_channel(QUEUE), channel(), channel());
        std::thread::Builder::new().name("iodyno-store".into()).spawn(move || {
            match open(&destination, &measured) {
                Err(error) => drop(created.send(Err(error))),
                Ok((connection, path, on_target)) => {
                    let _ = created.send(Ok((path, on_target)));
                    if let Err(error) = write_all(&connection, &entries) {
                        let _ = failed.send(error.to_string());
                    }
                    // Leaves one file. This fails harmlessly while a reader has it open.
                    let _ = connection.execute_batch("ROLLBACK");
                    let _ =
                        connection.execute_batch("PRAGMA synchronous = FULL; PRAGMA wal_checkpoint(FULL)");
                    let _ = connection.execute_batch("PRAGMA journal_mode = DELETE");
                }
            }
        })?;
        let (path, on_target) = result.recv()?.context("cannot record")?;
        Ok(Self { path, on_target, queue: Some(queue), failures, overrun: false })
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
    pub fn failure(&mut self) -> Option<String> {
        let overrun = std::mem::take(&mut self.overrun).then(|| "its disk does not keep up".into());
        overrun.or_else(|| self.failures.try_recv().ok())
    }

    /// Says what went wrong, if anything did.
    pub fn close(mut self, patience: Duration) -> Option<String> {
        self.queue = None;
        let deadline = Instant::now() + patience;
        let mut failure = None;
        loop {
            match self.failures.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
                Ok(why) => failure = Some(why),
                Err(RecvTimeoutError::Timeout) => return failure.or(Some("its disk does not answer".into())),
                Err(RecvTimeoutError::Disconnected) => return failure,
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

fn open(destination: &Destination, measured: &[Block]) -> Result<(Connection, PathBuf, bool)> {
    let invoker = Invoker::find();
    let path = match destination {
        Destination::File(path) => {
            output::resolve(path).with_context(|| text::plain(&path.to_string_lossy()))?
        }
        Destination::Folder(name) => {
            let folder = folder::path()?;
            let made = invoker
                .map_or(Ok(()), Invoker::become_on_this_thread)
                .and_then(|()| std::fs::create_dir_all(&folder));
            made.map_err(|e| {
                anyhow!("{}: {}; give --record FILE or --no-record", folder.display(), text::cause(&e))
            })?;
            folder.canonicalize()?.join(name).with_extension(folder::EXTENSION)
        }
    };
    // SQLite would overwrite these without asking.
    for side in ["-wal", "-shm", "-journal"].map(|end| with_suffix(&path, end)) {
        ensure!(
            side.symlink_metadata().is_err(),
            "{} exists already, and is never overwritten; choose another name",
            side.display()
        );
    }
    let file = output::create(&path)?;
    invoker.inspect(|invoker| invoker.give(&file));
    drop(file);
    let on_target = Stack::of_path(&path).drives.iter().any(|drive| measured.contains(drive));
    let connection = initialise(&path, !on_target).inspect_err(|_| drop(std::fs::remove_file(&path)));
    let way_out =
        |error| anyhow!("{}: {error}; give --record FILE on another disk, or --no-record", path.display());
    Ok((connection.map_err(way_out)?, path, on_target))
}

fn initialise(path: &Path, sync: bool) -> rusqlite::Result<Connection> {
    let flags =
        OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX | OpenFlags::SQLITE_OPEN_NOFOLLOW;
    let connection = Connection::open_with_flags(path, flags)?;
    // A reader that lingers must not hold up a checkpoint or the close.
    connection.busy_timeout(Duration::from_millis(100))?;
    // The schema goes in before WAL is on, so that the main file alone is a session from the start.
    connection.execute_batch(&format!(
        "PRAGMA page_size = 8192; PRAGMA synchronous = OFF; BEGIN; PRAGMA application_id = {APPLICATION_ID};
         PRAGMA user_version = {FORMAT}; {} COMMIT;
         PRAGMA journal_mode = WAL; PRAGMA synchronous = {};",
        include_str!("schema.sql"),
        // Even a checkpoint's flush would stall the load on the drive under test.
        if sync { "FULL" } else { "OFF" }
    ))?;
    Ok(connection)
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
