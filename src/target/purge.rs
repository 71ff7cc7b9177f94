//! Returns a region to its unwritten state, by the strongest method that touches nothing else.

use super::{Target, TargetBacking, WriteIntent};
use crate::load::Region;
use crate::nvme::{NvmeCli, pages::NamespaceFormat};
use crate::sys::{Background, BlockDevice, tool};
use crate::units::{Nanos, text};
use anyhow::{Context, Result, anyhow, bail, ensure};
use rustix::fs::FallocateFlags;
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::os::{fd::AsRawFd, unix::fs::MetadataExt};

const FORMAT_TIME_LIMIT: Nanos = Nanos::secs(3600);
const BLKDISCARD: u32 = 0x1277;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PurgeMethod {
    Format,
    Discard,
    PunchHole,
    Simulated,
    None,
}

impl PurgeMethod {
    pub fn describe(self) -> &'static str {
        match self {
            Self::Format => "purged by NVMe format with user data erase",
            Self::Discard => "the region was discarded",
            Self::PunchHole => "the region was punched out of the file",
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
}

impl Target {
    pub fn purge(&self) -> Result<Purge> {
        let permit = self.permit.as_ref().context("purging was not allowed")?;
        let file = match self.backing {
            TargetBacking::Simulated(_) => None,
            _ => Some(permit.file(WriteIntent::Purge).context("purging was not allowed")?.try_clone()?),
        };
        Ok(Purge { file, block: self.device().cloned(), region: self.info.region })
    }
}

impl Purge {
    pub fn region(&self) -> Region {
        self.region
    }

    fn run(self) -> Result<Purged> {
        let Self { file: Some(file), block, region } = self else {
            return Ok(Purged { method: PurgeMethod::Simulated, shortfall: None });
        };
        let (method, done, why) = match &block {
            None => {
                let punch = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
                let done = rustix::fs::fallocate(&file, punch, region.start, region.len).map_err(Into::into);
                (
                    PurgeMethod::PunchHole,
                    done.and_then(|()| file.sync_all()),
                    "a file cannot be formatted".into(),
                )
            }
            Some(block) => match formattable(block, &file, region) {
                Ok((id, namespace)) => {
                    return format(block, id, namespace)
                        .map(|()| Purged { method: PurgeMethod::Format, shortfall: None });
                }
                Err(why) => (PurgeMethod::Discard, discard(&file, region), why.to_string()),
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

fn formattable(block: &BlockDevice, claim: &File, region: Region) -> Result<(u64, NamespaceFormat)> {
    // nvme-cli takes a name, and in a container that may be another drive's.
    let named = block.node().metadata().map(|meta| meta.rdev()).ok();
    ensure!(named == Some(claim.metadata()?.rdev()), "{} is not this device here", block.node().display());
    ensure!(
        !block.is_partition() && region == Region::whole(block.size()),
        "a format would reach beyond the region"
    );
    let id = if block.is_nvme() { block.number("nsid") } else { None };
    let id = id.context("only NVMe namespaces are formatted")?;
    let nvme = NvmeCli(block.node());
    let unasked = |failure| anyhow!("nvme-cli {failure}");
    let identity = nvme.identity().map_err(unasked)?;
    ensure!(identity.can_format, "the drive has no format command");
    let alone = || identity.namespace_limit == 1 || nvme.namespace_count() == Ok(1);
    ensure!(!identity.formats_all || alone(), "a format on this drive would erase its other namespaces too");
    let namespace = nvme.namespace().map_err(unasked)?;
    ensure!(
        namespace.sector_bytes == block.sector().0,
        "nvme-cli and the kernel disagree on the sector format"
    );
    Ok((id, namespace))
}

/// Forced, because our own claim on the device looks like a use to nvme-cli. The claim is the check.
fn format(block: &BlockDevice, id: u64, keep: NamespaceFormat) -> Result<()> {
    let args = [
        "format".into(),
        block.node().to_string_lossy().into_owned(),
        format!("--namespace-id={id}"),
        format!("--lbaf={}", keep.format),
        format!("--ms={}", u8::from(keep.inline_metadata)),
        format!("--pi={}", keep.protection),
        format!("--pil={}", u8::from(keep.protection_first)),
        format!("--timeout={}", FORMAT_TIME_LIMIT.0 / 1_000_000),
        "--ses=1".into(),
        "--force".into(),
    ];
    tool::run("nvme", &args, FORMAT_TIME_LIMIT).map(drop).map_err(|failure| anyhow!("nvme format {failure}"))
}

fn discard(device: &File, region: Region) -> std::io::Result<()> {
    let range = [region.start, region.len];
    // SAFETY: BLKDISCARD reads two u64 from the pointer, and `range` outlives the call.
    match unsafe { libc::ioctl(device.as_raw_fd(), BLKDISCARD as _, range.as_ptr()) } {
        0 => Ok(()),
        _ => Err(std::io::Error::last_os_error()),
    }
}
