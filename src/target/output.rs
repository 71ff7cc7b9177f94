//! Files that iodyno makes for its results. None of them may land on a device or on somebody's data.

use crate::sys::sudo_user::SudoUser;
use crate::units::text;
use anyhow::{Context, Result, anyhow, ensure};
use std::fs::File;
use std::io::{ErrorKind, Read, Write};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

/// The absolute path of something that may not exist yet, with the links in its folder followed.
pub fn resolve(path: &Path) -> Result<PathBuf> {
    let absolute = std::path::absolute(path).context("an empty name is no file")?;
    let (folder, name) = absolute.parent().zip(absolute.file_name()).context("this names no file")?;
    let missing =
        |error| anyhow!("its folder, {}: {}", text::plain(&folder.to_string_lossy()), text::cause(&error));
    Ok(folder.canonicalize().map_err(missing)?.join(name))
}

/// A file there is a mistyped device, and would take up memory. /dev/shm is a file system of its own.
pub(super) fn refuse_dev(folder: &Path) -> Result<()> {
    let device = |path: &Path| std::fs::metadata(path).map(|meta| meta.dev()).ok();
    let in_dev = folder.starts_with("/dev") && device(folder) == device(Path::new("/dev"));
    ensure!(!in_dev, "no file is ever created under /dev; choose another folder");
    Ok(())
}

/// Creates a file that does not exist yet, even as a link.
pub fn create(path: &Path) -> Result<File> {
    let created = resolve(path).and_then(|path| {
        let exists = "it exists already, and is never overwritten; choose another name";
        ensure!(path.symlink_metadata().is_err(), exists);
        refuse_dev(path.parent().unwrap_or(&path))?;
        File::options().read(true).write(true).create_new(true).open(&path).map_err(|error| {
            match error.kind() {
                ErrorKind::AlreadyExists => anyhow!(exists),
                _ => anyhow!(text::cause(&error)),
            }
        })
    });
    created.with_context(|| text::plain(&path.to_string_lossy()))
}

/// The same, for a result. Under sudo it is the user's.
pub fn create_for_user(path: &Path) -> Result<File> {
    let file = create(path)?;
    if let Some(user) = SudoUser::find() {
        user.give(&file);
    }
    Ok(file)
}

/// Creates a folder that does not exist yet. Under sudo it is the user's.
pub fn create_folder(path: &Path) -> Result<()> {
    let created = resolve(path).and_then(|path| {
        refuse_dev(path.parent().unwrap_or(&path))?;
        std::fs::create_dir(&path).map_err(|error| match error.kind() {
            ErrorKind::AlreadyExists => {
                anyhow!("it exists already, and is never overwritten; choose another folder")
            }
            _ => anyhow!(text::cause(&error)),
        })?;
        let folder =
            File::options().read(true).custom_flags(libc::O_DIRECTORY | libc::O_NOFOLLOW).open(&path)?;
        if let Some(user) = SudoUser::find() {
            user.give(&folder);
        }
        Ok(())
    });
    created.with_context(|| text::plain(&path.to_string_lossy()))
}

/// Opens a plain file that is empty or has this beginning, and so holds nothing but iodyno's own output.
fn open_own(path: &Path, beginning: &str, options: &mut std::fs::OpenOptions) -> Result<File> {
    let foreign = "it exists already, and is never overwritten; choose another name";
    ensure!(path.symlink_metadata().is_ok_and(|meta| meta.is_file()), foreign);
    let file = options
        .read(true)
        .custom_flags(libc::O_NOFOLLOW)
        .open(path)
        .map_err(|error| anyhow!(text::cause(&error)))?;
    let mut start = Vec::new();
    (&file).take(beginning.len() as u64).read_to_end(&mut start)?;
    ensure!(start.is_empty() || start == beginning.as_bytes(), foreign);
    Ok(file)
}

/// Makes sure that a file is new or iodyno's own output, and none of the `others` that the run uses.
pub fn check_own(path: &Path, beginning: &str, others: &[PathBuf]) -> Result<()> {
    let checked = resolve(path).and_then(|path| {
        let is_same = |other: &PathBuf| {
            other.canonicalize().or_else(|_| resolve(other)).is_ok_and(|other| other == path)
        };
        ensure!(
            !others.iter().any(is_same),
            "the run uses that file for something else; choose another name"
        );
        refuse_dev(path.parent().unwrap_or(&path))?;
        if path.symlink_metadata().is_ok() {
            open_own(&path, beginning, &mut File::options())?;
        }
        Ok(())
    });
    checked.with_context(|| text::plain(&path.to_string_lossy()))
}

/// Makes sure that a file could be made there, for one that is written only once a run is over.
pub fn check_folder(path: &Path) -> Result<()> {
    let folder = resolve(path)?.with_file_name("");
    rustix::fs::access(&folder, rustix::fs::Access::WRITE_OK).map_err(|error| {
        anyhow!(
            "{}: {}; choose another folder",
            text::plain(&folder.to_string_lossy()),
            text::cause(&error.into())
        )
    })
}

/// Creates a file, or adds to one that is iodyno's own output.
pub fn append(path: &Path, beginning: &str) -> Result<File> {
    if path.symlink_metadata().is_err() {
        return create_for_user(path);
    }
    let mut file = open_own(path, beginning, File::options().append(true))?;
    // A run that was cut off may have left half a line.
    let mut last = [b'\n'];
    if let Some(end) = file.metadata()?.len().checked_sub(1) {
        file.read_exact_at(&mut last, end)?;
    }
    if last != [b'\n'] {
        file.write_all(b"\n")?;
    }
    Ok(file)
}

/// Creates a file, or replaces one that is iodyno's own output, so that no reader ever sees a part of it.
pub fn replace(path: &Path, beginning: &str, contents: &str) -> Result<()> {
    check_own(path, beginning, &[])?;
    let write = || {
        let mut builder = tempfile::Builder::new();
        builder.prefix(".iodyno").permissions(std::fs::Permissions::from_mode(0o644));
        let mut file = builder.tempfile_in(path.parent().unwrap_or(path))?;
        file.write_all(contents.as_bytes())?;
        file.persist(path)?;
        std::io::Result::Ok(())
    };
    write().map_err(|error| anyhow!("{}: {}", text::plain(&path.to_string_lossy()), text::cause(&error)))
}
