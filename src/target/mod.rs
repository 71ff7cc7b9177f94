//! What a load runs on: finding it, describing it, and guarding it.
//!
//! [`inspect`] turns a name into a [`Target`]. Every change to one passes [`guard`], on the user's [`consent`] or
//! because [`mark`] shows the file to be iodyno's own. A drive's settings belong to its [`controller`].
//! A job may ask for several [`files`], which then make one target.
//! With [`passthrough`], its loads go to the drive as NVMe commands.

mod admin;
mod consent;
mod controller;
mod files;
mod format;
mod guard;
mod identity;
mod inspect;
mod layout;
mod mark;
pub mod output;
mod ownership;
mod passthrough;
mod purge;
mod sample;
pub mod seal;
mod signature;
mod simulated;
mod size_check;

pub use admin::{AdminCommand, AdminReply, ControllerAdmin, NvmeAdmin};
pub use consent::Consent;
pub use controller::{Controller, SettingState, TargetIndex};
pub use files::FileRequest;
pub use guard::{Refusal, TargetHandle, WriteAt, WriteIntent};
pub use identity::TargetIdentity;
pub use inspect::RequestedRegion;
pub use layout::FileContents;
pub use passthrough::{BlockRange, Namespace, Passthrough};
pub use purge::{DevicePurger, Purge, PurgeMethod, Purged, Purger};
pub use simulated::{ConsumerDesign, SIMULATED_SSD_SIZE, SimulatedModel, SsdDesign, is_simulated};
pub use size_check::SizeCheck;

use crate::load::{Geometry, Region};
use crate::payload::stamp::Stamp;
use crate::sys::{BlockDevice, FileId, Storage, StorageMap, StorageStack, StoredFile, usage};
use crate::units::Bytes;
use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::path::PathBuf;

pub const TARGET_LIMIT: usize = 24;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TargetKind {
    Device,
    File,
    Simulated,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TargetInfo {
    /// For a scratch file, which has no name, its folder.
    pub path: String,
    /// Short, and unlike that of the session's other targets.
    pub name: String,
    pub kind: TargetKind,
    #[serde(default)]
    pub scratch: bool,
    pub size_bytes: Bytes,
    pub sector_bytes: Bytes,
    pub model: Option<String>,
    pub serial: Option<String>,
    pub region: Region,
    pub file_system: Option<String>,
    /// The size of the drives under it.
    #[serde(default)]
    pub drive_bytes: Option<Bytes>,
    /// `MAJOR:MINOR` of the one whole disk that queues its I/O.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub disk_number: Option<String>,
}

impl TargetInfo {
    pub fn geometry(&self) -> Geometry {
        Geometry { region: self.region, sector: self.sector_bytes, drive: self.drive_bytes }
    }
}

/// Whose a file is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum FileOrigin {
    Scratch,
    New,
    /// Made by an earlier run, and changed by nothing else since.
    Ours,
    /// Made by an earlier run, then changed by something else.
    Changed,
    Foreign,
}

#[derive(Debug)]
enum TargetBacking {
    Device(BlockDevice),
    File(FileOrigin),
    /// Each is a target of its own, which the guard weighs alone.
    Files(Vec<Target>),
    Simulated(SimulatedModel),
}

#[derive(Debug)]
pub struct Target {
    pub info: TargetInfo,
    pub stack: StorageStack,
    path: PathBuf,
    backing: TargetBacking,
    /// Read-only. Other descriptors are opened through it, so they reach the same inode whatever is renamed.
    anchor: Option<File>,
    /// For a named file that is iodyno's own, or was when it was opened.
    ownership: Option<ownership::FileOwnership>,
    consent: Consent,
    permit: Option<guard::WritePermit>,
    pub passthrough: Option<Passthrough>,
    /// The run is to find the page cache as it is.
    pub keeps_cache: bool,
    /// What this run laid out with stamps.
    pub stamped_layout: Option<(Region, Stamp)>,
    /// It can be told only while the run has the file open just once.
    may_hold_mounted_data: bool,
    request: Option<FileRequest>,
    /// For a file that is not iodyno's own and is to grow: what it lacks so far.
    yet_to_grow: Bytes,
}

impl Target {
    pub fn geometry(&self) -> Geometry {
        self.info.geometry()
    }

    pub fn path(&self) -> &std::path::Path {
        &self.path
    }

    pub fn ssd_design(&self) -> Option<SsdDesign> {
        if let Some(SimulatedModel::Ssd(design)) = self.model() { Some(design) } else { None }
    }

    pub fn model(&self) -> Option<SimulatedModel> {
        if let TargetBacking::Simulated(model) = self.backing { Some(model) } else { None }
    }

    pub fn device(&self) -> Option<&BlockDevice> {
        if let TargetBacking::Device(block) = &self.backing { Some(block) } else { None }
    }

    /// The smallest write that the drive takes whole. Linux gives an NVMe namespace's as its minimum I/O size.
    pub fn mapping_unit(&self) -> Bytes {
        let nvme = self.stack.drives.iter().filter(|drive| drive.is_nvme());
        let stated = nvme.filter_map(|drive| drive.number("queue/minimum_io_size")).max().unwrap_or(0);
        Bytes(stated.min(Bytes::kib(64).0)).max(Bytes::kib(4)).max(self.info.sector_bytes)
    }

    /// Whether writing needs no permission: nothing on it is anybody else's.
    pub fn is_own(&self) -> bool {
        if let TargetBacking::Files(files) = &self.backing {
            return files.iter().all(Self::is_own);
        }
        matches!(
            self.backing,
            TargetBacking::Simulated(_)
                | TargetBacking::File(FileOrigin::Scratch | FileOrigin::New | FileOrigin::Ours)
        )
    }

    /// Whether it is a file that this run makes.
    pub fn is_new_file(&self) -> bool {
        matches!(self.backing, TargetBacking::File(FileOrigin::Scratch | FileOrigin::New))
    }

    /// What else would feel a change to the drive's write cache or power state, unless the user has allowed that.
    pub fn describe_shared_use(&self) -> Option<String> {
        if self.consent.allows_settings() {
            return None;
        }
        let map = StorageMap::read();
        let mut uses = Vec::new();
        for drive in self.stack.drives.iter().filter(|drive| drive.is_nvme()) {
            uses.extend(usage::of_device(&map, drive));
            uses.extend(usage::of_siblings(&map, drive));
        }
        (!uses.is_empty()).then(|| uses.join("; "))
    }

    pub fn check_settings_allowed(&self) -> Result<()> {
        match self.describe_shared_use() {
            Some(uses) => bail!(
                "the drive is in use ({uses}); to change its settings all the same, add --allow-settings"
            ),
            None => Ok(()),
        }
    }

    pub fn is_writable(&self) -> bool {
        self.permit.is_some() || self.files().iter().any(Self::is_writable)
    }

    /// `None` for a scratch file and a simulated drive, which nothing else can reach.
    fn storage(&self) -> Option<Storage> {
        match &self.backing {
            TargetBacking::Device(block) => Some(Storage::Device(block.clone())),
            TargetBacking::File(FileOrigin::Scratch)
            | TargetBacking::Files(_)
            | TargetBacking::Simulated(_) => None,
            TargetBacking::File(_) => {
                let metadata = self.anchor.as_ref().map_or_else(|| self.path.metadata(), File::metadata);
                Some(Storage::File(StoredFile::known_as(
                    metadata.ok().as_ref().map(FileId::of),
                    self.path.clone(),
                )))
            }
        }
    }

    /// Whether a load on one would reach bytes of the other.
    pub fn overlaps(&self, other: &Self, map: &StorageMap) -> bool {
        let Some((own, others)) = self.storage().zip(other.storage()) else { return false };
        map.footprint(&own).overlaps(&map.footprint(&others))
    }

    /// Whether it has this path, or would once it is made.
    pub fn is_at(&self, path: &std::path::Path) -> bool {
        output::resolve(path).is_ok_and(|path| path == self.path)
            || self.files().iter().any(|file| file.is_at(path))
    }
}
