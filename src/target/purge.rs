//! Returns a region to its unwritten state, by the strongest method that touches nothing else.

use super::format::{self, FormatOutcome};
use super::{Target, TargetBacking, WriteIntent};
use crate::load::Region;
use crate::nvme::NvmeCli;
use crate::sys::{Background, BlockDevice, discard};
use crate::units::text;
use anyhow::{Context, Result, anyhow, bail};
use rustix::fs::FallocateFlags;
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::os::unix::fs::MetadataExt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PurgeMethod {
    Format,
    Discard,
    PunchHole,
    FreshFile,
    Simulated,
    None,
}

impl PurgeMethod {
    pub fn describe(self) -> &'static str {
        match self {
            Self::Format => "purged by NVMe format with user data erase",
            Self::Discard => "the region was discarded",
            Self::PunchHole => "the region was punched out of the file",
            Self::FreshFile => {
                "the file was made fresh: its blocks are allocated, and have never been written"
            }
            Self::Simulated => "purged in the simulator",
            Self::None => "the target can neither format nor discard, and was left as it was",
        }
    }
}

#[derive(Clone, Debug)]
pub struct Purged {
    pub method: PurgeMethod,
    /// Why it is no true purge, if it is not.
    pub shortfall: Option<String>,
}

/// Carries out a purge, which can take minutes, so neither call waits.
pub trait Purger {
    fn start(&mut self, purge: Purge);

    /// How the last purge went, once.
    fn poll(&mut self) -> Option<Result<Purged>>;
}

/// For a real device or a file.
#[derive(Default)]
pub struct DevicePurger(Option<Background<Purged>>);

impl Purger for DevicePurger {
    fn start(&mut self, purge: Purge) {
        self.0 = Some(Background::start(|| purge.run()));
    }

    fn poll(&mut self) -> Option<Result<Purged>> {
        let result = self.0.as_ref()?.poll()?;
        self.0 = None;
        Some(result)
    }
}

/// A purge that has passed the guard.
pub struct Purge {
    file: Option<File>,
    block: Option<BlockDevice>,
    region: Region,
    is_fresh_file: bool,
}

impl Target {
    pub fn purge(&self, is_fresh_file: bool) -> Result<Purge> {
        anyhow::ensure!(!is_fresh_file || self.device().is_none(), "a device cannot be made a fresh file");
        let permit = self.permit.as_ref().context("purging was not allowed")?;
        let file = match self.backing {
            TargetBacking::Simulated(_) => None,
            _ => Some(permit.file(WriteIntent::Purge).context("purging was not allowed")?.try_clone()?),
        };
        Ok(Purge { file, block: self.device().cloned(), region: self.info.region, is_fresh_file })
    }
}

impl Purge {
    pub fn region(&self) -> Region {
        self.region
    }

    fn run(self) -> Result<Purged> {
        let Self { file: Some(file), block, region, is_fresh_file } = self else {
            return Ok(Purged { method: PurgeMethod::Simulated, shortfall: None });
        };
        if is_fresh_file {
            allocate_anew(&file, region).map_err(|error| {
                anyhow!(
                    "the file could not be made fresh, which needs a file system that punches holes: {}",
                    text::cause(&error)
                )
            })?;
            return Ok(Purged { method: PurgeMethod::FreshFile, shortfall: None });
        }
        let (method, done, why) = match &block {
            None => {
                let done = punch_hole(&file, region).and_then(|()| file.sync_all());
                (PurgeMethod::PunchHole, done, "a file cannot be formatted".into())
            }
            Some(block) => match try_format(block, &file, region)? {
                FormatOutcome::Erased => return Ok(Purged { method: PurgeMethod::Format, shortfall: None }),
                FormatOutcome::NotErased(why) => {
                    (PurgeMethod::Discard, discard(&file, region.start, region.len), why)
                }
            },
        };
        match done {
            Ok(()) => Ok(Purged { method, shortfall: Some(why) }),
            Err(error) if error.raw_os_error() == Some(libc::EOPNOTSUPP) => {
                Ok(Purged { method: PurgeMethod::None, shortfall: Some(why) })
            }
            Err(error) => bail!("the purge failed: {}", text::cause(&error)),
        }
    }
}

fn punch_hole(file: &File, region: Region) -> std::io::Result<()> {
    let punch = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
    Ok(rustix::fs::fallocate(file, punch, region.start, region.len)?)
}

fn allocate_anew(file: &File, region: Region) -> std::io::Result<()> {
    punch_hole(file, region)?;
    // Where blocks cannot be allocated beforehand, a program's own new file has none either.
    let _ = rustix::fs::fallocate(file, FallocateFlags::empty(), region.start, region.len);
    file.sync_all()
}

fn try_format(block: &BlockDevice, claim: &File, region: Region) -> Result<FormatOutcome> {
    // nvme-cli takes a name, and in a container that may be another drive's.
    let named = block.node().metadata().map(|meta| meta.rdev()).ok();
    if named != Some(claim.metadata()?.rdev()) {
        return Ok(FormatOutcome::NotErased(format!("{} is not this device here", block.node().display())));
    }
    if block.is_partition() || region != Region::whole(block.size()) {
        return Ok(FormatOutcome::NotErased("a format would reach beyond the region".into()));
    }
    format::erase(block, &NvmeCli::new(block.node()), claim)
}
