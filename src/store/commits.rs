//! The recording's thread: it puts entries into the tables, and commits and syncs them.

use super::writer::RecordingTrouble;
use super::{FORMAT, totals};
use crate::load::Metric;
use crate::record::{Entry, Record, TICK};
use rusqlite::{Connection, params};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{Receiver, SyncSender};
use std::thread::Thread;
use std::time::{Duration, Instant};

const COMMIT_INTERVAL: Duration = Duration::from_millis(500);
/// Users copy the main file alone, so it must not fall far behind the log.
const FOLD_INTERVAL: Duration = Duration::from_secs(30);
/// A commit that takes this long is worth an event.
const HELD_UP: Duration = Duration::from_secs(5);

pub enum Order {
    /// They are committed together, so that a checkpoint always matches the rows beside it.
    Write(Vec<Entry>),
    Sync,
}

pub struct Committer {
    pub connection: Connection,
    /// It syncs only on order.
    pub on_target: bool,
    pub queued: Arc<AtomicUsize>,
    pub troubles: SyncSender<RecordingTrouble>,
    /// Told when each sync took place, and the thread that waits for that.
    pub synced: (SyncSender<Range<Instant>>, Thread),
}

impl Committer {
    pub fn run(&self, orders: Receiver<Order>) {
        if let Err(error) = self.write_all(orders) {
            let _ = self.troubles.send(RecordingTrouble::Stopped(error.to_string()));
        }
        if fold(&self.connection) == Ok(false) {
            let _ = self.troubles.send(RecordingTrouble::Split);
        }
    }

    fn write_all(&self, orders: Receiver<Order>) -> rusqlite::Result<()> {
        let connection = &self.connection;
        let last_seq = "SELECT max(coalesce((SELECT max(seq) FROM journal), 0), coalesce((SELECT max(seq) FROM seconds), 0),
                                   coalesce((SELECT max(seq) FROM minutes), 0))";
        let mut seq: i64 = connection.query_row(last_seq, [], |row| row.get(0))?;
        let mut folded = None::<Instant>;
        // The first commit comes at once, so that the file says what it is however soon the run is killed.
        let mut interval = Duration::from_millis(10);
        while let Ok(first) = orders.recv() {
            let deadline = Instant::now() + std::mem::replace(&mut interval, COMMIT_INTERVAL);
            connection.execute_batch("BEGIN")?;
            let mut next = Some(first);
            while let Some(Order::Write(entries)) = next {
                let is_urgent = entries.iter().any(|entry| entry.record.is_urgent());
                for entry in entries {
                    self.queued.fetch_sub(1, Ordering::Relaxed);
                    seq += i64::from(!matches!(
                        entry.record,
                        Record::Tick(_) | Record::Checkpoint(_) | Record::Capture(_)
                    ));
                    insert(connection, seq, entry)?;
                }
                let left = deadline.checked_duration_since(Instant::now());
                next = if is_urgent { None } else { left.and_then(|left| orders.recv_timeout(left).ok()) };
            }
            let must_sync = next.is_some();
            let committing = Instant::now();
            connection.execute_batch("COMMIT")?;
            if (must_sync || !self.on_target) && folded.is_none_or(|then| then.elapsed() >= FOLD_INTERVAL) {
                connection.execute_batch("PRAGMA wal_checkpoint(PASSIVE)")?;
                folded = Some(Instant::now());
            }
            if must_sync {
                // A write of its own, since the first after a fold begins the log anew, which takes a sync too.
                connection.execute_batch(&format!(
                    "PRAGMA synchronous = FULL; PRAGMA user_version = {FORMAT}; PRAGMA synchronous = NORMAL"
                ))?;
                let _ = self.synced.0.try_send(committing..Instant::now());
                self.synced.1.unpark();
            }
            if committing.elapsed() >= HELD_UP {
                let _ = self.troubles.try_send(RecordingTrouble::HeldUp(committing.elapsed().into()));
            }
        }
        Ok(())
    }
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
        Record::Capture(ios) => {
            let sql = "INSERT INTO capture (start_ns, ios, data) VALUES (?, ?, ?)";
            return connection.prepare_cached(sql)?.execute(params![ios.start.0, ios.count, ios.data]);
        }
        Record::Checkpoint(checkpoint) => {
            let sql =
                "INSERT INTO checkpoints VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET state = excluded.state";
            for (part, state) in &checkpoint.0 {
                connection.prepare_cached(sql)?.execute(params![target, part, state])?;
            }
            return Ok(checkpoint.0.len());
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
