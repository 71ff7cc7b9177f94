//! Where recordings go when the user does not say.

use super::side_files;
use crate::sys::{entries, sudo_user::SudoUser};
use crate::units::{Bytes, text};
use anyhow::{Context, Result, anyhow};
use std::collections::HashSet;
use std::path::{Path, PathBuf};

pub const EXTENSION: &str = "iodyno";
/// Within the folder. It holds a link to each recording that `--record` put somewhere else.
const ELSEWHERE: &str = "elsewhere";

pub fn path() -> Result<PathBuf> {
    let absolute = |name| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let home = || SudoUser::find().and_then(SudoUser::home).or_else(std::env::home_dir);
    let state = absolute("XDG_STATE_HOME").or_else(|| Some(home()?.join(".local/state")));
    Ok(state.context("there is no home folder for recordings")?.join("iodyno"))
}

/// Makes sure that the user can write in it.
pub fn make() -> Result<()> {
    let folder = path()?;
    let as_user = || {
        SudoUser::find().map_or(Ok(()), SudoUser::become_on_this_thread)?;
        std::fs::create_dir_all(&folder)?;
        std::io::Result::Ok(rustix::fs::access(&folder, rustix::fs::Access::WRITE_OK)?)
    };
    let made = std::thread::scope(|scope| scope.spawn(as_user).join()).unwrap_or(Ok(()));
    made.map_err(|error| {
        anyhow!("{} cannot be written: {}", text::plain(&folder.to_string_lossy()), text::cause(&error))
    })
}

/// A session's name, and where its file is.
pub struct Recording {
    pub name: String,
    pub path: PathBuf,
}

impl Recording {
    /// With its side files.
    pub fn size(&self) -> Bytes {
        let size = |file: &PathBuf| file.metadata().map_or(0, |meta| meta.len());
        Bytes(size(&self.path) + side_files(&self.path).iter().map(size).sum::<u64>())
    }
}

/// Oldest first: the names begin with the time in UTC.
pub fn recordings() -> Result<Vec<Recording>> {
    let name = |file: &Path| file.file_stem().unwrap_or_default().to_string_lossy().into_owned();
    let mut found = Vec::new();
    for file in entries(path()?) {
        if file.extension().is_some_and(|end| end == EXTENSION) {
            found.push(Recording { name: name(&file), path: file });
        }
    }
    let mut seen: HashSet<PathBuf> = found.iter().filter_map(|each| each.path.canonicalize().ok()).collect();
    let mut links = entries(path()?.join(ELSEWHERE));
    links.sort();
    // A name that was used again holds only the latest of its sessions.
    for link in links.iter().rev() {
        if let Ok(file) = link.canonicalize()
            && seen.insert(file.clone())
        {
            found.push(Recording { name: name(link), path: file });
        }
    }
    found.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(found)
}

/// Those that lie in the folder itself, and are no links to somewhere else.
pub fn own_recordings() -> Result<Vec<Recording>> {
    let folder = path()?;
    let mut own = recordings()?;
    own.retain(|file| file.path.parent() == Some(&folder) && !file.path.is_symlink());
    Ok(own)
}

/// Has a recording listed that lies elsewhere. It is of use even where that fails.
pub fn remember(id: &str, recording: &Path) {
    let link = || -> Result<()> {
        let links = path()?.join(ELSEWHERE);
        SudoUser::find().map_or(Ok(()), SudoUser::become_on_this_thread)?;
        std::fs::create_dir_all(&links)?;
        Ok(std::os::unix::fs::symlink(recording, links.join(id))?)
    };
    let _ = std::thread::scope(|scope| scope.spawn(link).join());
}
