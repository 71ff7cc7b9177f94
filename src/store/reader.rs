//! Reads a session, finished or not. It changes nothing in it.

use super::old_findings;
use super::plausible::{is_plausible, is_time};
use super::{APPLICATION_ID, FORMAT, format1, mapping, totals, with_suffix};
use crate::record::{Checkpoint, Entry, Interval, PackedIos, Record, TICK, Tick};
use crate::stats::Workload;
use crate::units::{Nanos, text};
use anyhow::{Context, Result, anyhow, bail, ensure};
use rusqlite::{Connection, ErrorCode, OpenFlags, Row, params};
use std::borrow::Cow;
use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};
use strum::VariantNames;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resolution {
    Seconds,
    Minutes,
}

impl Resolution {
    fn table(self) -> &'static str {
        if self == Self::Seconds { "seconds" } else { "minutes" }
    }
}

pub struct SessionReader {
    connection: Connection,
    pub path: PathBuf,
    format: i32,
    /// Holds the copy that is read where the session's own folder cannot be written.
    _copy: Option<tempfile::TempDir>,
    /// Closing any descriptor of a file drops all of this process's locks on it, another reader's too.
    _header: File,
}

const DAMAGED: &str =
    "the session is damaged or cut short; if it was copied, copy it again, with any -wal file beside it";

fn plainly(error: rusqlite::Error) -> anyhow::Error {
    match error.sqlite_error_code() {
        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) | None => anyhow!(DAMAGED),
        _ => anyhow!("the session cannot be read: {}", text::plain(&error.to_string())),
    }
}

/// Gives the file and its format. Judged from the header, so that SQLite is never pointed at a file that is not ours.
fn check_header(path: &Path) -> Result<(File, i32)> {
    let failed = |error| anyhow!("{}; `iodyno sessions` lists the recordings", text::cause(&error));
    ensure!(std::fs::metadata(path).map_err(failed)?.is_file(), "this is no file, so no iodyno session");
    let file = File::open(path).map_err(failed)?;
    let mut header = Vec::new();
    (&file).take(100).read_to_end(&mut header).map_err(failed)?;
    let word = |at: usize| Some(i32::from_be_bytes(*header.get(at..)?.first_chunk()?));
    match (header.starts_with(b"SQLite format 3\0"), word(68), word(60)) {
        (true, Some(APPLICATION_ID), Some(format)) if format > FORMAT => {
            bail!(
                "a newer iodyno recorded this session, in format {format}, and this one reads up to {FORMAT}; upgrade iodyno"
            )
        }
        (true, Some(APPLICATION_ID), Some(format)) => Ok((file, format)),
        (true, None, _) => bail!(DAMAGED),
        _ => bail!("this is not an iodyno session; `iodyno sessions` lists the recordings"),
    }
}

fn connect(path: &Path) -> rusqlite::Result<Connection> {
    mapping::reserve_before_mapping();
    let connection = Connection::open_with_flags(
        path,
        OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX,
    )?;
    connection.execute_batch("PRAGMA trusted_schema = OFF; SELECT count(*) FROM sqlite_schema")?;
    Ok(connection)
}

fn connect_to_copy(path: &Path) -> Result<(Connection, tempfile::TempDir)> {
    let folder = tempfile::tempdir()?;
    let copy = folder.path().join("session");
    for suffix in ["", "-wal", "-journal"].into_iter().filter(|suffix| with_suffix(path, suffix).exists()) {
        // Not `fs::copy`, which would carry a read-only mode over.
        std::io::copy(
            &mut File::open(with_suffix(path, suffix))?,
            &mut File::create(with_suffix(&copy, suffix))?,
        )?;
    }
    Ok((Connection::open(&copy).map_err(plainly)?, folder))
}

impl SessionReader {
    pub fn open(path: &Path) -> Result<Self> {
        let opened = check_header(path).and_then(|(header, format)| {
            let path = path.canonicalize()?;
            let (connection, copy) = match connect(&path) {
                // An unfinished session needs an index beside it, which a read-only folder cannot take.
                Err(error)
                    if matches!(
                        error.sqlite_error_code(),
                        Some(ErrorCode::CannotOpen | ErrorCode::ReadOnly)
                    ) =>
                {
                    connect_to_copy(&path).map(|(connection, folder)| (connection, Some(folder)))?
                }
                connection => (connection.map_err(plainly)?, None),
            };
            Ok(Self { connection, path, format, _copy: copy, _header: header })
        });
        opened.with_context(|| text::plain(&path.to_string_lossy()))
    }

    fn each(
        &self,
        sql: &str,
        values: impl rusqlite::Params,
        mut visit: impl FnMut(&Row<'_>) -> Result<()>,
    ) -> Result<()> {
        let read = || {
            let mut statement = self.connection.prepare_cached(sql).map_err(plainly)?;
            let mut rows = statement.query(values).map_err(plainly)?;
            while let Some(row) = rows.next().map_err(plainly)? {
                visit(row).map_err(|error| error.downcast().map_or_else(|other| other, plainly))?;
            }
            anyhow::Ok(())
        };
        read().with_context(|| text::plain(&self.path.to_string_lossy()))
    }

    /// The time of the last thing recorded.
    pub fn end(&self) -> Result<Nanos> {
        let sql = "SELECT coalesce((SELECT max(tick) FROM ticks) * ?, 0), coalesce((SELECT max(end_ns) FROM seconds), 0),
                          coalesce((SELECT max(at_ns) FROM journal), 0)";
        let mut end = 0;
        self.each(sql, [TICK.0], |row| {
            end = row.get::<_, u64>(0)?.max(row.get(1)?).max(row.get(2)?);
            Ok(())
        })?;
        ensure!(is_time(Nanos(end)), DAMAGED);
        Ok(Nanos(end))
    }

    /// `None` for a kind that a later version has added.
    fn journal_entry(&self, row: &Row<'_>) -> Result<Option<Entry>> {
        let kind = row.get_ref(3)?.as_str().context(DAMAGED)?;
        let data = row.get_ref(4)?.as_str().context(DAMAGED)?;
        if self.format > 1 && !Record::VARIANTS.contains(&kind) {
            return Ok(None);
        }
        let mut data = Cow::Borrowed(data);
        if kind == "finding" {
            let mut finding = serde_json::from_str(&data).map_err(|_| anyhow!(DAMAGED))?;
            old_findings::upgrade(&mut finding);
            data = serde_json::to_string(&finding)?.into();
        }
        let record = serde_json::from_str(&format!("{{\"kind\":\"{kind}\",\"data\":{data}}}"))
            .map_err(|_| anyhow!(DAMAGED))?;
        let entry = Entry { at: Nanos(row.get(1)?), target: row.get(2)?, record };
        ensure!(is_plausible(&entry), DAMAGED);
        Ok(Some(entry))
    }

    /// The first and last rows of the journal, which say what the session is and how it ended.
    pub fn bookends(&self) -> Result<Vec<Entry>> {
        let mut entries = Vec::new();
        let sql = "SELECT * FROM journal WHERE seq IN ((SELECT min(seq) FROM journal), (SELECT max(seq) FROM journal))";
        self.each(sql, [], |row| self.journal_entry(row).map(|entry| entries.extend(entry)))?;
        Ok(entries)
    }

    pub fn has_checkpoints(&self) -> bool {
        self.connection.query_row("SELECT 1 FROM checkpoints LIMIT 1", [], |_| Ok(())).is_ok()
    }

    pub fn was_resumed(&self) -> bool {
        self.connection
            .query_row("SELECT 1 FROM journal WHERE kind = 'resumed' LIMIT 1", [], |_| Ok(()))
            .is_ok()
    }

    pub fn has_capture(&self) -> bool {
        self.connection.query_row("SELECT 1 FROM capture LIMIT 1", [], |_| Ok(())).is_ok()
    }

    /// In order. An error of `visit` comes back as it is.
    pub fn capture(&self, mut visit: impl FnMut(PackedIos) -> Result<()>) -> Result<()> {
        let mut statement = self
            .connection
            .prepare("SELECT start_ns, ios, data FROM capture ORDER BY id")
            .map_err(plainly)?;
        let rows = statement.query_map([], |row| {
            Ok(PackedIos { start: Nanos(row.get(0)?), count: row.get(1)?, data: row.get(2)? })
        });
        for ios in rows.map_err(plainly)? {
            visit(ios.map_err(plainly)?)?;
        }
        Ok(())
    }

    /// That of the whole watch.
    pub fn workload(&self) -> Result<Workload> {
        let mut whole = Workload::default();
        self.each("SELECT * FROM journal WHERE kind = 'workload'", [], |row| {
            if let Some(Entry { record: Record::Workload(part), .. }) = self.journal_entry(row)? {
                whole.merge(&part);
            }
            Ok(())
        })?;
        Ok(whole)
    }

    /// The latest of each part that a target has saved.
    pub fn checkpoint(&self, target: usize) -> Result<Checkpoint> {
        let mut checkpoint = Checkpoint::default();
        self.each("SELECT part, state FROM checkpoints WHERE target = ?", [target], |row| {
            checkpoint.0.insert(row.get(0)?, row.get(1)?);
            Ok(())
        })?;
        Ok(checkpoint)
    }

    fn interval(&self, row: &Row<'_>) -> Result<Interval> {
        let end = Nanos(row.get(1)?);
        let start = Nanos(row.get(6)?);
        ensure!(start <= end, DAMAGED);
        let unpack = if self.format == 1 { format1::unpack } else { totals::unpack };
        let totals = row.get_ref(4)?.as_blob().ok().and_then(|bytes| unpack(end - start, bytes));
        Ok(Interval { segment: row.get(5)?, start, totals: totals.context(DAMAGED)? })
    }

    fn select(level: Resolution) -> String {
        format!("SELECT seq, end_ns, target, '{0}', totals, segment, start_ns FROM {0}", level.table())
    }

    /// What was recorded after `span.start` and up to `span.end`, in order; or from the beginning, if `span.start`
    /// is zero. Seconds and ticks come only after the times given, since minutes stand for the rest.
    pub fn entries(
        &self,
        span: Range<Nanos>,
        seconds_after: Nanos,
        ticks_after: Nanos,
        mut visit: impl FnMut(Entry),
    ) -> Result<()> {
        let after = if span.start == Nanos::ZERO { -1 } else { span.start.0 as i64 };
        // Only the numbers are sorted, so that no row's bulk passes through a temporary file.
        let sql = format!(
            "SELECT seq, at_ns, target, kind, data, 0, 0 FROM journal
             WHERE seq IN (SELECT seq FROM journal WHERE at_ns > ?1 AND at_ns <= ?2)
             UNION ALL {} WHERE seq IN (SELECT seq FROM minutes WHERE end_ns > ?1 AND end_ns <= ?2)
             UNION ALL {} WHERE seq IN (SELECT seq FROM seconds WHERE end_ns > max(?1, ?3) AND end_ns <= ?2) ORDER BY 1",
            Self::select(Resolution::Minutes),
            Self::select(Resolution::Seconds)
        );
        self.each(&sql, params![after, span.end.0, seconds_after.0], |row| {
            let interval = |wrap: fn(Interval) -> Record| {
                anyhow::Ok(Entry {
                    at: Nanos(row.get(1)?),
                    target: row.get(2)?,
                    record: wrap(self.interval(row)?),
                })
            };
            let entry = match row.get_ref(3)?.as_str() {
                Ok("seconds") => Some(interval(Record::Second)?),
                Ok("minutes") => Some(interval(Record::Minute)?),
                _ => self.journal_entry(row)?,
            };
            if let Some(entry) = entry {
                visit(entry);
            }
            Ok(())
        })?;
        let ticks = [span.start.max(ticks_after).0 / TICK.0, span.end.0 / TICK.0];
        self.each("SELECT * FROM ticks WHERE tick > ? AND tick <= ? ORDER BY tick, target", ticks, |row| {
            let end = Nanos(row.get::<_, u64>(1)?.saturating_mul(TICK.0));
            let read_ios = row.get(2)?;
            let write_ios = row.get(3)?;
            let bytes = row.get(4)?;
            let tick = Tick {
                end,
                read_ios,
                write_ios,
                bytes,
                depth_us: row.get(5)?,
                oldest_us: row.get(6)?,
                backlog: row.get(7)?,
                // Older sessions lack the column.
                trim_ios: if row.as_ref().column_count() > 8 { row.get(8)? } else { 0 },
            };
            visit(Entry { at: end, target: row.get(0)?, record: Record::Tick(tick) });
            Ok(())
        })
    }

    /// One target's intervals that lie within `span`. A segment's last may run on for a sliver after its second.
    pub fn intervals(
        &self,
        level: Resolution,
        target: usize,
        span: Range<Nanos>,
        mut visit: impl FnMut(Interval) -> Result<()>,
    ) -> Result<()> {
        let sliver = if span.end.0.is_multiple_of(Nanos::SECOND.0) { TICK - Nanos(1) } else { Nanos::ZERO };
        let sql = format!(
            "{} WHERE end_ns BETWEEN ?1 AND ?4 AND start_ns >= ?1 AND (start_ns < ?2 OR end_ns = ?2) AND target = ?3
             ORDER BY end_ns",
            Self::select(level)
        );
        self.each(
            &sql,
            params![span.start.0, span.end.0, target, (span.end + sliver).min(Nanos::NEVER).0],
            |row| visit(self.interval(row)?),
        )
    }
}
