//! How a target is found again when a run is resumed. Devices' names move, so none is trusted.

use super::{FileOrigin, RequestedRegion, SimulatedModel, Target, TargetBacking, TargetInfo};
use crate::sys::{self, BlockDevice, Storage, StorageMap};
use crate::units::{Bytes, SizeOrPercent};
use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum TargetIdentity {
    Device {
        /// What it is known by across reboots, if anything.
        lasting: Option<String>,
        /// What tells it from every other device until the next.
        in_this_boot: String,
    },
    File {
        path: OsString,
        inode: u64,
        /// A new file often gets the inode of one that was just removed.
        born: Option<SystemTime>,
        /// A copy of a whole drive has the same inodes, born at the same times.
        storage: String,
    },
    /// A scratch file's folder or a simulated drive's name. Its data ends with the process.
    Fleeting { name: OsString, storage: String },
}

fn name_in_this_boot(block: &BlockDevice) -> String {
    let boot = sys::boot_id().unwrap_or_default();
    let attachment = block.disk().get("diskseq").unwrap_or_default();
    format!("{boot} {attachment} {}{}", block.name(), block.describe_place_on_disk())
}

/// What a file or a folder lies on. An empty mount point has the same path as the file system that was mounted there.
fn storage_under(target: &Target) -> String {
    let mut names = Vec::from_iter(target.info.file_system.clone());
    let lasting = StorageMap::read().lasting_names(&target.stack.top);
    // A named file has its inode to go by as well.
    if lasting.is_empty() && target.info.scratch {
        names.extend(target.stack.top.iter().map(BlockDevice::name));
    }
    [names, lasting].concat().join(" on ")
}

fn find_device(lasting: Option<&str>, in_this_boot: &str, was: &TargetInfo) -> Result<PathBuf> {
    let map = StorageMap::read();
    let mut devices = map.devices.clone();
    devices.retain(|block| map.lasting_name(&Storage::Device(block.clone())).as_deref() == lasting);
    if let Some(same) = devices.iter().find(|block| name_in_this_boot(block) == in_this_boot) {
        return Ok(same.node());
    }
    let Some(lasting) = lasting else {
        bail!(
            "{} has no serial number or UUID, so nothing says that a device is still that one; begin a new run",
            was.path
        );
    };
    match devices.as_slice() {
        [only] => Ok(only.node()),
        [] => {
            bail!("{} was {lasting}, and that is not attached now; `iodyno list` shows the drives", was.path)
        }
        several => {
            let names: Vec<String> = several.iter().map(BlockDevice::name).collect();
            bail!("{} was {lasting}, which {} all are; detach the others", was.path, names.join(" and "))
        }
    }
}

impl TargetIdentity {
    pub fn keeps_data(&self) -> bool {
        !matches!(self, Self::Fleeting { .. })
    }

    /// Nothing tells it from another device of its size, once it has been detached.
    pub fn is_nameless(&self) -> bool {
        matches!(self, Self::Device { lasting: None, .. })
    }

    /// The same target, with the same region. Nothing is opened or changed.
    pub fn find(&self, was: &TargetInfo) -> Result<Target> {
        let path = match self {
            Self::Device { lasting, in_this_boot } => find_device(lasting.as_deref(), in_this_boot, was)?,
            Self::File { path, inode, born, .. } => {
                let is_same =
                    |meta: Metadata| meta.is_file() && meta.ino() == *inode && meta.created().ok() == *born;
                ensure!(
                    Path::new(path).metadata().is_ok_and(is_same),
                    "{} is gone, or is another file now; mount its file system, or begin a new run",
                    was.path
                );
                path.into()
            }
            Self::Fleeting { name, .. } => name.into(),
        };
        let [offset, size] =
            [was.region.start, was.region.len].map(|bytes| Some(SizeOrPercent::Bytes(Bytes(bytes))));
        let mut target =
            Target::inspect(&path, RequestedRegion { offset, size, ..RequestedRegion::default() })?;
        if let Self::Fleeting { storage, .. } | Self::File { storage, .. } = self {
            ensure!(
                *storage == storage_under(&target),
                "{} was on {storage}, and is now on {}; mount its file system, or begin a new run",
                was.path,
                storage_under(&target)
            );
        }
        let now = &target.info;
        let has_same_size = !self.keeps_data() || now.size_bytes == was.size_bytes;
        ensure!(
            has_same_size
                && (now.kind, now.scratch, now.sector_bytes) == (was.kind, was.scratch, was.sector_bytes),
            "{} had {} in sectors of {}, and now has {} in sectors of {}; begin a new run",
            was.path,
            was.size_bytes,
            was.sector_bytes,
            now.size_bytes,
            now.sector_bytes
        );
        target.info.name.clone_from(&was.name);
        Ok(target)
    }
}

impl Target {
    /// For a target that exists by now.
    pub fn identity(&self) -> TargetIdentity {
        match &self.backing {
            TargetBacking::Device(block) => TargetIdentity::Device {
                lasting: StorageMap::read().lasting_name(&Storage::Device(block.clone())),
                in_this_boot: name_in_this_boot(block),
            },
            TargetBacking::File(FileOrigin::Scratch)
            | TargetBacking::Files(_)
            | TargetBacking::Simulated(_) => {
                TargetIdentity::Fleeting { name: self.path.clone().into(), storage: storage_under(self) }
            }
            TargetBacking::File(_) => {
                let meta = self.anchor.as_ref().and_then(|file| file.metadata().ok());
                TargetIdentity::File {
                    path: self.path.clone().into(),
                    inode: meta.as_ref().map_or(0, Metadata::ino),
                    born: meta.and_then(|meta| meta.created().ok()),
                    storage: storage_under(self),
                }
            }
        }
    }

    /// Takes the place of a target whose run was over before the gap, and which need not be there any more.
    pub fn finished(was: &TargetInfo) -> Self {
        let mut target = super::inspect::simulated(SimulatedModel::Null);
        target.info = was.clone();
        target
    }
}
