//! A session that no other program has open, and that may therefore be given new labels or deleted.

use super::{SessionReader, create};
use crate::record::Labels;
use crate::units::text;
use anyhow::{Result, anyhow};
use rusqlite::{Connection, ErrorCode};
use std::path::PathBuf;
use std::time::Duration;

const FIRST_ROW: &str = "seq = (SELECT min(seq) FROM journal) AND kind = 'session'";
/// Time for a report that is reading it to finish.
const PATIENCE: Duration = Duration::from_secs(2);

pub struct HeldSession {
    connection: Connection,
    path: PathBuf,
}

fn plainly(error: rusqlite::Error) -> anyhow::Error {
    match error.sqlite_error_code() {
        Some(ErrorCode::DatabaseBusy) => {
            anyhow!("its run is still going, or another program has it open; try again when that has ended")
        }
        Some(ErrorCode::ReadOnly | ErrorCode::CannotOpen) => {
            anyhow!("it or its folder is read-only; copy it to where it can be written")
        }
        _ => anyhow!("it cannot be changed: {}", text::plain(&error.to_string())),
    }
}

impl HeldSession {
    /// It takes the place of a reader, since closing that would drop this one's lock.
    pub fn take(reader: SessionReader) -> Result<Self> {
        let path = reader.path.clone();
        drop(reader);
        let connection = create::connect(&path).map_err(plainly)?;
        connection.busy_timeout(PATIENCE).map_err(plainly)?;
        let hold = "PRAGMA locking_mode = EXCLUSIVE; PRAGMA trusted_schema = OFF; PRAGMA synchronous = FULL; BEGIN EXCLUSIVE";
        connection.execute_batch(hold).map_err(plainly)?;
        Ok(Self { connection, path })
    }

    pub fn labels(&self) -> Result<Labels> {
        let sql = format!("SELECT coalesce(data -> '$.labels', '{{}}') FROM journal WHERE {FIRST_ROW}");
        let stored: String = self.connection.query_row(&sql, [], |row| row.get(0)).map_err(plainly)?;
        Ok(serde_json::from_str(&stored)?)
    }

    /// In one transaction, so that a kill leaves the old labels or the new.
    pub fn set_labels(self, labels: &Labels) -> Result<()> {
        let sql = format!("UPDATE journal SET data = json_set(data, '$.labels', json(?)) WHERE {FIRST_ROW}");
        self.connection.execute(&sql, [serde_json::to_string(labels)?]).map_err(plainly)?;
        self.connection.execute_batch("COMMIT").map_err(plainly)
    }

    pub fn delete(self) -> Result<()> {
        std::fs::remove_file(&self.path).map_err(|error| anyhow!(text::cause(&error)))?;
        create::remove(&self.path);
        Ok(())
    }
}
