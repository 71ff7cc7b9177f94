//! Where recordings go when the user does not say.

use crate::sys::{entries, sudo_user::SudoUser};
use anyhow::{Context, Result};
use std::path::PathBuf;

pub const EXTENSION: &str = "iodyno";

pub fn path() -> Result<PathBuf> {
    let absolute = |name| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let home = || SudoUser::find().and_then(SudoUser::home).or_else(std::env::home_dir);
    let state = absolute("XDG_STATE_HOME").or_else(|| Some(home()?.join(".local/state")));
    Ok(state
        .context("there is no home folder for recordings; give --record FILE or --no-record")?
        .join("iodyno"))
}

/// Oldest first: the names begin with the time in UTC.
pub fn recordings() -> Result<Vec<PathBuf>> {
    let mut files = entries(path()?);
    files.retain(|file| file.extension().is_some_and(|end| end == EXTENSION));
    files.sort();
    Ok(files)
}
