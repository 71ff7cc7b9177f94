//! From what was typed to the drives behind it.

use super::Checkup;
use crate::nvme::NvmeCli;
use crate::sys::{BlockDevice, StorageStack, file_name};
use crate::target::is_simulated;
use crate::units::text;
use anyhow::{Context, Result, anyhow, bail, ensure};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

pub(super) const DRIVE_LIMIT: usize = 256;

pub struct Subject {
    pub path: String,
    pub name: String,
    pub(super) kind: SubjectKind,
}

pub(super) enum SubjectKind {
    Nvme(NvmeDrive),
    /// SATA, SAS or USB.
    ScsiDisk,
    Simulated(Checkup),
    Other,
}

pub(super) struct NvmeDrive {
    pub nvme: NvmeCli,
    /// `None` where the controller itself was named.
    pub namespace_id: Option<u32>,
    /// Its folder in sysfs.
    pub pci_function: PathBuf,
}

impl Subject {
    pub fn simulated(name: String, checkup: Checkup) -> Self {
        Self { path: name.clone(), name, kind: SubjectKind::Simulated(checkup) }
    }

    pub fn of_drive(drive: &BlockDevice, nvme: NvmeCli) -> Self {
        let mut kind = if drive.is_scsi_disk() { SubjectKind::ScsiDisk } else { SubjectKind::Other };
        if drive.is_nvme() {
            let namespace_id = drive.number("nsid").map(|id| id as u32);
            kind = SubjectKind::Nvme(NvmeDrive { nvme, namespace_id, pci_function: drive.hardware() });
        }
        Self { path: drive.node().to_string_lossy().into_owned(), name: drive.name(), kind }
    }

    /// A used drive may have no namespace at all.
    fn of_controller(device: u64) -> Result<Self> {
        let link = format!("/sys/dev/char/{}:{}", rustix::fs::major(device), rustix::fs::minor(device));
        let folder = Path::new(&link).canonicalize().ok().filter(|folder| folder.join("cntlid").exists());
        let folder = folder.context("this is no drive; `iodyno list` shows the drives")?;
        let name = file_name(&folder);
        let path = format!("/dev/{name}");
        let nvme = NvmeCli::new(PathBuf::from(&path));
        let drive = NvmeDrive { nvme, namespace_id: None, pci_function: folder.join("device") };
        Ok(Self { path, name, kind: SubjectKind::Nvme(drive) })
    }
}

fn behind(typed: &Path) -> Result<Vec<Subject>> {
    let meta = std::fs::metadata(typed).map_err(|error| {
        let device = Path::new("/dev").join(typed);
        if device.exists() {
            anyhow!("{}; did you mean {}?", text::cause(&error), device.display())
        } else {
            anyhow!("{}; `iodyno list` shows the drives", text::cause(&error))
        }
    })?;
    if meta.file_type().is_char_device() {
        if let Some(drive) = BlockDevice::all().iter().find(|drive| drive.passthrough_node() == typed) {
            return Ok(vec![Subject::of_drive(drive, NvmeCli::new(drive.node()))]);
        }
        return Ok(vec![Subject::of_controller(meta.rdev())?]);
    }
    let drives = if meta.file_type().is_block_device() {
        BlockDevice::numbered(meta.rdev()).map(|block| block.drives()).unwrap_or_default()
    } else {
        StorageStack::of_path(typed).drives
    };
    if drives.is_empty() {
        bail!("no drive was found under it; `iodyno list` shows the drives");
    }
    Ok(drives.iter().map(|drive| Subject::of_drive(drive, NvmeCli::new(drive.node()))).collect())
}

/// Each drive once, in the order given. `simulated` gives the drive for a name that is of no real one.
pub fn subjects(typed: &[PathBuf], simulated: fn(&Path) -> Result<Subject>) -> Result<Vec<Subject>> {
    ensure!(typed.len() <= DRIVE_LIMIT, "{} drives are over the limit of {DRIVE_LIMIT}", typed.len());
    let mut subjects: Vec<Subject> = Vec::new();
    for path in typed {
        let shown = text::plain(&path.to_string_lossy());
        let found =
            if is_simulated(&shown) { simulated(path).map(|subject| vec![subject]) } else { behind(path) };
        for subject in found.context(shown)? {
            if subjects.iter().all(|known| known.path != subject.path) {
                subjects.push(subject);
            }
        }
    }
    Ok(subjects)
}
