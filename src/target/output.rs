//! Files that iodyno makes for its results. None of them may land on a device or on somebody's data.

use crate::sys::sudo_user::SudoUser;
use crate::units::text;
use anyhow::{Context, Result, anyhow, ensure};
use std::fs::File;
use std::io::ErrorKind;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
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
