//! Makes a session's file, where it overwrites nothing and belongs to the right user.

use super::{APPLICATION_ID, FORMAT, folder, mapping, side_files};
use crate::sys::{BlockDevice, StorageMap, StorageStack, sudo_user::SudoUser};
use crate::target::output;
use crate::units::text;
use anyhow::{Context, Result, anyhow, ensure};
use rusqlite::{Connection, OpenFlags};
use std::path::{Path, PathBuf};
use std::time::Duration;

#[derive(Clone, Debug)]
pub enum RecordingPath {
    File(PathBuf),
    /// A new file of this name, in the folder for recordings.
    Folder(String),
    /// A session that was cut off, and is added to.
    Resumed(PathBuf),
}

/// Whether a new session could have this name. It makes nothing.
pub fn check_free(path: &Path) -> Result<()> {
    let path = output::resolve(path).with_context(|| text::plain(&path.to_string_lossy()))?;
    for side in side_files(&path) {
        ensure!(
            side.symlink_metadata().is_err(),
            "{} exists already, and is never overwritten; choose another name",
            side.display()
        );
    }
    output::check(&path, output::Existing::Refuse, &[])
}

/// With its path, and whether it shares a drive with the `measured` devices.
pub(super) fn open(
    destination: &RecordingPath,
    measured: &[BlockDevice],
) -> Result<(Connection, PathBuf, bool)> {
    let map = StorageMap::read();
    let is_measured = |path: &Path| map.share_a_disk(&StorageStack::of_path(path).top, measured);
    let path = match destination {
        RecordingPath::Resumed(path) => {
            let on_target = is_measured(path);
            let connection = connect(path).and_then(|connection| start_log(connection, on_target));
            let way_out = |error| anyhow!("{}: {error}; copy it to where it can be written", path.display());
            return Ok((connection.map_err(way_out)?, path.clone(), on_target));
        }
        RecordingPath::File(path) => {
            output::resolve(path).with_context(|| text::plain(&path.to_string_lossy()))?
        }
        RecordingPath::Folder(name) => {
            SudoUser::find().map_or(Ok(()), SudoUser::become_on_this_thread)?;
            folder::path()?.canonicalize()?.join(name).with_extension(folder::EXTENSION)
        }
    };
    check_free(&path)?;
    output::open(&path, output::Existing::Refuse)?;
    let on_target = is_measured(&path);
    let connection = initialise(&path, on_target).inspect_err(|_| remove(&path));
    let way_out =
        |error| anyhow!("{}: {error}; give --record FILE on another disk, or --no-record", path.display());
    Ok((connection.map_err(way_out)?, path, on_target))
}

/// With its side files. Only for a session that this process has just made, or holds.
pub(super) fn remove(path: &Path) {
    let _ = std::fs::remove_file(path);
    for side in side_files(path) {
        let _ = std::fs::remove_file(side);
    }
}

pub(super) fn connect(path: &Path) -> rusqlite::Result<Connection> {
    mapping::reserve_before_mapping();
    let flags =
        OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX | OpenFlags::SQLITE_OPEN_NOFOLLOW;
    let connection = Connection::open_with_flags(path, flags)?;
    // A reader that lingers must not hold up a checkpoint or the close.
    connection.busy_timeout(Duration::from_millis(100))?;
    Ok(connection)
}

fn initialise(path: &Path, on_target: bool) -> rusqlite::Result<Connection> {
    let connection = connect(path)?;
    // The schema goes in before WAL is on, so that the main file alone is a session from the start.
    connection.execute_batch(&format!(
        "PRAGMA page_size = 8192; PRAGMA synchronous = OFF; BEGIN; PRAGMA application_id = {APPLICATION_ID};
         PRAGMA user_version = {FORMAT}; {} COMMIT;",
        include_str!("schema.sql"),
    ))?;
    start_log(connection, on_target)
}

/// On the drive under test a flush would stall the load. So there SQLite syncs only when it moves its log into the
/// main file, which keeps a power cut from damaging either, and it does that only when it is told to.
fn start_log(connection: Connection, on_target: bool) -> rusqlite::Result<Connection> {
    let syncing =
        if on_target { "synchronous = NORMAL; PRAGMA wal_autocheckpoint = 0" } else { "synchronous = FULL" };
    connection.execute_batch(&format!(
        "PRAGMA journal_mode = WAL; PRAGMA {syncing}; SELECT count(*) FROM journal;"
    ))?;
    Ok(connection)
}
