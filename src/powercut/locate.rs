//! Finds a witness's target again. A drive often comes back under another name.

use super::CutTest;
use crate::engine::ask_for_sign_of_life;
use crate::target::{RequestedRegion, Target};
use crate::units::text;
use anyhow::{Result, bail, ensure};
use std::fs::File;
use std::io::ErrorKind;
use std::path::Path;
use std::time::Duration;

/// A disk may have to spin up.
const PATIENCE: Duration = Duration::from_secs(30);

pub enum Whereabouts {
    Found(Box<Target>),
    /// With the reason.
    Gone(String),
}

/// By its name and its size, which is all that there is to go by.
fn nameless(test: &CutTest, typed: Result<Target>) -> Result<Target> {
    let target = typed?;
    let (now, was) = (&target.info, &test.target);
    let is_alike =
        (now.kind, now.size_bytes, now.sector_bytes) == (was.kind, was.size_bytes, was.sector_bytes);
    ensure!(
        is_alike && target.identity().is_nameless(),
        "{} is another device now, of {}",
        now.path,
        now.size_bytes
    );
    Ok(target)
}

/// A drive with no power may keep its node, and a file system its mount.
fn answering(mut target: Target) -> Result<Whereabouts> {
    let path = target.info.path.clone();
    match File::open(target.path()) {
        Err(error) if error.kind() != ErrorKind::PermissionDenied => {
            return Ok(Whereabouts::Gone(format!("{path}: {}", text::cause(&error))));
        }
        _ => target.open()?,
    }
    if ask_for_sign_of_life(target.handle(false, false)?, target.geometry()).wait(PATIENCE) != Some(true) {
        return Ok(Whereabouts::Gone(format!("{path} cannot be read")));
    }
    Ok(Whereabouts::Found(Box::new(target)))
}

/// It is an error if `typed` is some other target than the witness's.
pub fn locate(test: &CutTest, typed: &Path) -> Result<Whereabouts> {
    let shown = text::plain(&typed.to_string_lossy());
    if typed.metadata().is_err_and(|error| error.kind() == ErrorKind::PermissionDenied) {
        bail!("{shown}: Permission denied; run it with sudo");
    }
    let named = Target::inspect(typed, RequestedRegion::default());
    let named_path = named.as_ref().ok().map(|target| target.info.path.clone());
    let named_size = named.as_ref().ok().map(|target| target.info.size_bytes);
    let found =
        if test.identity.is_nameless() { nameless(test, named) } else { test.identity.find(&test.target) };
    let has_grown =
        named_size > Some(test.target.size_bytes) && named_path.as_ref() == Some(&test.target.path);
    ensure!(
        !(has_grown && typed.is_file()),
        "{shown} has grown since the test, so another program has written it; run the test again"
    );
    if let Some(path) = named_path {
        let is_old_name = path == test.target.path || (typed.is_absolute() && shown == test.typed);
        ensure!(
            is_old_name || found.as_ref().is_ok_and(|target| target.info.path == path),
            "the witness is of {}, and {path} is another target; name that one, or this one's witness",
            test.target.path
        );
    }
    Ok(match found {
        Ok(target) if target.layout_needed().0 > 0 => {
            Whereabouts::Gone(format!("{} has shrunk", target.info.path))
        }
        Ok(target) => answering(target)?,
        // What follows the cause is advice for a run that resumes.
        Err(error) => Whereabouts::Gone(format!("{error:#}").split("; ").next().unwrap_or_default().into()),
    })
}
