//! The session file: SQLite in WAL mode, which survives `kill -9` and can be read while it is written.
//!
//! [`create`] makes the file and [`writer`] hands entries to the thread that [`commits`] them.
//! [`thinning`] says what is kept if the disk stalls.
//! [`reader`] reads any format: [`totals`] holds the current one's figures, and [`format1`] the first one's.
//! [`old_findings`] completes those that were stored without a type. A [`held`] session can be labelled or deleted.

mod commits;
mod create;
pub mod folder;
mod format1;
mod held;
mod mapping;
mod old_findings;
mod plausible;
mod reader;
mod thinning;
mod totals;
mod writer;

pub use create::{RecordingPath, check_free};
pub use held::HeldSession;
pub use reader::{Resolution, SessionReader};
pub use writer::{RecordingTrouble, SessionWriter};

/// "iody", in SQLite's header.
const APPLICATION_ID: i32 = 0x696f_6479;
/// What is written. It changes only if an older reader would misread a session, and not for what it can skip.
const FORMAT: i32 = 2;

/// The files that SQLite keeps beside a session, and would overwrite or remove without asking.
pub fn side_files(path: &std::path::Path) -> [std::path::PathBuf; 3] {
    ["-wal", "-shm", "-journal"].map(|suffix| with_suffix(path, suffix))
}

/// The name of one of SQLite's side files.
fn with_suffix(path: &std::path::Path, suffix: &str) -> std::path::PathBuf {
    [path.as_os_str(), suffix.as_ref()].join("".as_ref()).into()
}
