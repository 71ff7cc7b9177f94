//! Files that iodyno makes for the user. [`open`] opens them all, so none lands on a device or on somebody's data.

use super::seal;
use crate::sys::sudo_user::SudoUser;
use crate::sys::{StoredFile, descriptors, locks};
use crate::units::text;
use anyhow::{Context, Result, anyhow, ensure};
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use tempfile::TempPath;

/// Whether a file holds nothing but iodyno's own output of one form.
pub type Proof = fn(&File) -> io::Result<bool>;

/// What becomes of a file that is there already.
#[derive(Clone, Copy)]
pub enum Existing {
    Refuse,
    /// If it has a [`seal`] of this kind.
    ReplaceSealed(&'static str),
    /// The same, and an empty one that the calling program made and still has open is filled.
    ReplaceForCaller(&'static str),
    Replace(Proof),
    Append(Proof),
}

pub struct OutputFile {
    pub file: File,
    /// Where it lies until it takes the earlier file's place, so that no reader sees a part of it.
    beside: Option<TempPath>,
}

fn cause(error: io::Error) -> anyhow::Error {
    anyhow!(text::cause(&error))
}

fn named<T>(path: &Path, work: impl FnOnce(&Path) -> Result<T>) -> Result<T> {
    resolve(path).and_then(|path| work(&path)).with_context(|| text::plain(&path.to_string_lossy()))
}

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

fn is_callers(existing: Existing, metadata: &std::fs::Metadata) -> bool {
    matches!(existing, Existing::ReplaceForCaller(_)) && metadata.len() == 0
}

/// The file that is there, if there is one. It is an error if that must be left alone.
fn earlier(path: &Path, existing: Existing) -> Result<Option<File>> {
    refuse_dev(path.parent().unwrap_or(path))?;
    let Ok(metadata) = path.symlink_metadata() else { return Ok(None) };
    ensure!(
        !metadata.is_symlink(),
        "it exists already as a link, and is never overwritten or followed; choose another name"
    );
    ensure!(
        metadata.is_file() && !matches!(existing, Existing::Refuse),
        "it exists already, and is never overwritten; choose another name"
    );
    let file = File::options()
        .read(true)
        .append(matches!(existing, Existing::Append(_)) || is_callers(existing, &metadata))
        .custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK)
        .open(path)
        .map_err(cause)?;
    let opened = file.metadata()?;
    let is_own = match existing {
        _ if !opened.is_file() => false,
        _ if is_callers(existing, &opened) => {
            !descriptors::has_writer_besides_callers(&file) && !locks::is_locked(&file)
        }
        // As from mktemp, and not another program's new log.
        _ if opened.len() == 0 => !descriptors::has_other_writer(&file) && !locks::is_locked(&file),
        Existing::Refuse => false,
        Existing::ReplaceSealed(kind) | Existing::ReplaceForCaller(kind) => {
            seal::holds(&file, kind).map_err(cause)?
        }
        Existing::Replace(proof) | Existing::Append(proof) => proof(&file).map_err(cause)?,
    };
    ensure!(
        is_own,
        "it exists already, and is never overwritten unless it is just as this version of iodyno wrote it; remove it, or choose another name"
    );
    Ok(Some(file))
}

/// It follows no link. Under sudo, a file that it makes is the user's.
pub fn open(path: &Path, existing: Existing) -> Result<OutputFile> {
    named(path, |path| {
        let output = match (earlier(path, existing)?, existing) {
            (Some(file), Existing::Append(_)) => return Ok(OutputFile { file, beside: None }),
            (Some(file), _) if is_callers(existing, &file.metadata()?) => {
                return Ok(OutputFile { file, beside: None });
            }
            (Some(earlier), _) => {
                let folder = path.with_file_name("");
                let (file, beside) = tempfile::Builder::new()
                    .prefix(".iodyno")
                    .tempfile_in(folder)
                    .map_err(cause)?
                    .into_parts();
                // Not every file system has permissions.
                let _ = file.set_permissions(earlier.metadata()?.permissions());
                OutputFile { file, beside: Some(beside) }
            }
            (None, _) => {
                let appends = matches!(existing, Existing::Append(_));
                let file = File::options()
                    .read(true)
                    .write(true)
                    .append(appends)
                    .create_new(true)
                    .open(path)
                    .map_err(cause)?;
                OutputFile { file, beside: None }
            }
        };
        if let Some(user) = SudoUser::find() {
            user.give(&output.file);
        }
        Ok(output)
    })
}

/// For a file that is read while it is written. It takes an earlier one's place at once.
pub fn begin(path: &Path, existing: Existing) -> Result<File> {
    let OutputFile { file, beside } = open(path, existing)?;
    if let Some(beside) = beside {
        named(path, |path| beside.persist(path).map_err(|failure| cause(failure.error)))?;
    }
    Ok(file)
}

/// Writes a whole file. If that fails, whatever it held before is left.
pub fn write(path: &Path, existing: Existing, contents: impl Into<Vec<u8>>) -> Result<()> {
    let mut contents = contents.into();
    let mut to_attach = None;
    if let Existing::ReplaceSealed(kind) | Existing::ReplaceForCaller(kind) = existing {
        if seal::is_within(&contents) {
            contents = seal::sealed(contents, kind);
        } else {
            to_attach = Some(kind);
        }
    }
    let was_there = path.symlink_metadata().is_ok();
    let OutputFile { mut file, beside } = open(path, existing)?;
    named(path, |path| {
        let written = file.write_all(&contents);
        if let Some(kind) = to_attach {
            seal::AttachedSeal::new(kind).add(&file, &contents);
        }
        let written = written.and_then(|()| close(file)).map_err(cause);
        match beside {
            Some(beside) => {
                written.and_then(|()| beside.persist(path).map_err(|failure| cause(failure.error)))
            }
            None if was_there => written,
            None => written.inspect_err(|_| drop(std::fs::remove_file(path))),
        }
    })
}

/// A network file system says only now that it is full.
fn close(file: File) -> io::Result<()> {
    // SAFETY: the descriptor is owned, and is not used again.
    let result = unsafe { libc::close(std::os::fd::IntoRawFd::into_raw_fd(file)) };
    if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// Makes sure beforehand that [`open`] will work, and that the file is none of the `others` that the run uses.
pub fn check(path: &Path, existing: Existing, others: &[PathBuf]) -> Result<()> {
    named(path, |path| {
        let is_same = |other: &PathBuf| {
            resolve(other).is_ok_and(|other| StoredFile::at(other) == StoredFile::at(path.into()))
        };
        ensure!(
            !others.iter().any(is_same),
            "the run uses that file for something else; choose another name"
        );
        if earlier(path, existing)?.is_some() && matches!(existing, Existing::Append(_)) {
            return Ok(());
        }
        rustix::fs::access(path.with_file_name(""), rustix::fs::Access::WRITE_OK)
            .map_err(|error| anyhow!("{}; choose another folder", cause(error.into())))
    })
}

/// Creates a folder that does not exist yet. Under sudo it is the user's.
pub fn create_folder(path: &Path) -> Result<()> {
    named(path, |path| {
        refuse_dev(path.parent().unwrap_or(path))?;
        ensure!(
            path.symlink_metadata().is_err(),
            "it exists already, and is never overwritten; choose another folder"
        );
        std::fs::create_dir(path).map_err(cause)?;
        let folder =
            File::options().read(true).custom_flags(libc::O_DIRECTORY | libc::O_NOFOLLOW).open(path)?;
        if let Some(user) = SudoUser::find() {
            user.give(&folder);
        }
        Ok(())
    })
}

/// Creates what is missing of a folder that the user named.
pub fn create_missing_folders(path: &Path) -> Result<()> {
    let missing: Vec<&Path> =
        path.ancestors().take_while(|folder| !folder.as_os_str().is_empty() && !folder.is_dir()).collect();
    for folder in missing.into_iter().rev() {
        create_folder(folder)?;
    }
    Ok(())
}
