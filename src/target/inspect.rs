//! From what the user typed to a target. Nothing here creates or changes anything.

use super::{
    Consent, FileOrigin, SimulatedModel, Target, TargetBacking, TargetInfo, TargetKind, is_simulated, mark,
    output,
};
use crate::load::Region;
use crate::nvme::{NvmeCli, pages::NamespaceIdentity};
use crate::sys::{BlockDevice, StorageStack, StoredFile, descriptors, file_name, images};
use crate::units::{Bytes, SizeOrPercent, text};
use anyhow::{Context, Result, anyhow, bail, ensure};
use rustix::fs::{AtFlags, CWD, StatxFlags};
use std::fs::{File, Metadata};
use std::io::ErrorKind;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

const SCRATCH_SIZE: Bytes = Bytes::gib(1);

/// The region that was asked for.
#[derive(Clone, Copy, Debug, Default)]
pub struct RequestedRegion {
    pub offset: Option<SizeOrPercent>,
    pub size: Option<SizeOrPercent>,
    /// What the work needs, which stands in for the size of a file that iodyno makes.
    pub needed: Option<Bytes>,
    /// With permission, any file grows to that.
    pub grows: bool,
}

impl RequestedRegion {
    fn has_size(self) -> bool {
        self.size.is_some() || self.needed.is_some()
    }
}

impl Target {
    pub fn inspect(typed: &Path, bounds: RequestedRegion) -> Result<Self> {
        let shown = text::plain(&typed.to_string_lossy());
        let found = if is_simulated(&shown) {
            SimulatedModel::parse(&shown).map(simulated)
        } else {
            match std::fs::metadata(typed) {
                Ok(meta) => existing(typed.canonicalize()?, &meta, bounds),
                Err(error) if error.kind() == ErrorKind::NotFound => missing(typed, bounds),
                Err(error) => Err(anyhow!(text::cause(&error))),
            }
        };
        let mut target = found.with_context(|| shown.clone())?;
        let info = &mut target.info;
        info.region = info
            .region
            .narrow(bounds.offset, bounds.size, info.sector_bytes)
            .with_context(|| shown.clone())?;
        Ok(target)
    }

    /// Opens an existing target, read-only.
    pub fn open(&mut self) -> Result<()> {
        if let TargetBacking::Files(files) = &mut self.backing {
            for file in files {
                file.open()?;
            }
            return Ok(());
        }
        if self.model().is_some() || self.is_new_file() {
            return Ok(());
        }
        let file = File::open(&self.path).map_err(|error| self.open_error(&error))?;
        if let TargetBacking::File(origin) = &mut self.backing {
            // Watched first, so that no change falls between the two.
            let ownership = super::ownership::FileOwnership::watch(&file, false)?;
            // Judged again on the descriptor, in case the name has come to mean another file.
            *origin = mark::origin(&descriptors::path_of(&file));
            self.may_hold_mounted_data = *origin != FileOrigin::Ours
                && images::may_hold_erofs_data(&file, &StoredFile::at(self.path.clone()));
            self.ownership = (*origin == FileOrigin::Ours).then_some(ownership);
        }
        self.anchor = Some(file);
        Ok(())
    }

    pub(super) fn open_error(&self, error: &std::io::Error) -> anyhow::Error {
        let way_out = match error.kind() {
            ErrorKind::PermissionDenied if !rustix::process::geteuid().is_root() => "; run it with sudo",
            _ => "",
        };
        anyhow!("{}: {}{way_out}", self.info.path, text::cause(error))
    }
}

pub(super) fn target(
    path: PathBuf,
    name: String,
    body: TargetBacking,
    stack: StorageStack,
    size: Bytes,
    sector: Bytes,
) -> Target {
    let drive = if let [only] = stack.drives.as_slice() { Some(only) } else { None };
    let (kind, model, serial) = match &body {
        TargetBacking::Device(block) => {
            (TargetKind::Device, drive.and_then(BlockDevice::model), block.serial())
        }
        TargetBacking::File(_) | TargetBacking::Files(_) => {
            (TargetKind::File, drive.and_then(BlockDevice::model), drive.and_then(BlockDevice::serial))
        }
        TargetBacking::Simulated(model) => (TargetKind::Simulated, Some(model.model_name().into()), None),
    };
    let upper_disk = if let [only] = stack.top.as_slice() { Some(only.disk()) } else { None };
    let queuing_disk = upper_disk.filter(|disk| disk.file("mq").exists()).or(drive.cloned());
    let under = Bytes(stack.drives.iter().map(|drive| drive.size().0).sum());
    let info = TargetInfo {
        drive_bytes: if kind == TargetKind::Simulated { Some(size) } else { (under.0 > 0).then_some(under) },
        path: text::plain(&path.to_string_lossy()),
        name: text::plain(&name),
        kind,
        size_bytes: size,
        sector_bytes: sector,
        model,
        serial,
        region: Region::whole(size),
        scratch: matches!(body, TargetBacking::File(FileOrigin::Scratch)),
        file_system: stack.file_system.clone(),
        disk_number: queuing_disk.and_then(|disk| disk.get("dev")),
    };
    Target {
        info,
        stack,
        path,
        backing: body,
        anchor: None,
        ownership: None,
        consent: Consent::default(),
        permit: None,
        passthrough: None,
        keeps_cache: false,
        stamped_layout: None,
        may_hold_mounted_data: false,
        request: None,
        yet_to_grow: Bytes(0),
    }
}

pub(super) fn simulated(model: SimulatedModel) -> Target {
    let name = model.name();
    let backing = TargetBacking::Simulated(model);
    target(name.clone().into(), name, backing, StorageStack::default(), super::SIMULATED_SSD_SIZE, Bytes(512))
}

fn existing(path: PathBuf, meta: &Metadata, bounds: RequestedRegion) -> Result<Target> {
    let kind = meta.file_type();
    if kind.is_block_device() {
        let block = BlockDevice::numbered(meta.rdev())
            .context("No such device behind this name; `iodyno list` shows the drives")?;
        let name = block.name();
        let stack = StorageStack::of_device(&block);
        let size = block.size();
        let sector = block.sector();
        ensure!(size.0 > 0, explain_empty(&block));
        return Ok(target(path, name, TargetBacking::Device(block), stack, size, sector));
    }
    if kind.is_dir() {
        output::refuse_dev(&path)?;
        let size = size_to_create(bounds)?;
        return Ok(file(path.clone(), &path, FileOrigin::Scratch, size));
    }
    if !kind.is_file() {
        let behind = |block: &BlockDevice| {
            block.is_physical() && block.controllers().iter().any(|c| c.file_name() == path.file_name())
        };
        let namespaces: Vec<_> =
            BlockDevice::all().iter().filter(|b| behind(b)).map(|b| b.node().display().to_string()).collect();
        ensure!(
            namespaces.is_empty(),
            "this is a controller; give one of its namespaces: {}",
            namespaces.join(", ")
        );
        if let Some(block) =
            BlockDevice::all().iter().find(|block| block.is_nvme() && block.passthrough_node() == path)
        {
            bail!(
                "this is a generic node; give its namespace, {}, with --engine nvme",
                block.node().display()
            );
        }
        bail!("this is not a block device, a file or a folder; `iodyno list` shows the drives");
    }
    let origin = mark::origin(&path);
    let may_grow = origin == FileOrigin::Ours || bounds.grows;
    let wanted = if may_grow && bounds.has_size() { size_to_create(bounds).ok() } else { None };
    let size = Bytes(meta.len()).max(wanted.unwrap_or_default());
    ensure!(
        size.0 > 0,
        "the file is empty; name one that does not exist yet, with --size, and it will be laid out"
    );
    let mut target = file(path.clone(), &path, origin, size);
    if origin != FileOrigin::Ours {
        target.yet_to_grow = Bytes(size.0 - meta.len());
    }
    Ok(target)
}

fn explain_empty(block: &BlockDevice) -> String {
    if !block.is_nvme() {
        return "the device is empty: it has no medium, or nothing is attached to it".into();
    }
    match NvmeCli::new(block.node()).namespace() {
        Ok(namespace) if namespace.inline_metadata && namespace.metadata_bytes > 0 => {
            let NamespaceIdentity { format, metadata_bytes, sector_bytes, plain_format, .. } = namespace;
            let plain = plain_format.map_or("N".into(), |number| number.to_string());
            format!(
                "the namespace is in LBA format {format}, with {metadata_bytes} B of metadata inside each sector of \
                 {sector_bytes} B, which Linux cannot use; this erases it and gives it plain sectors: nvme format {} \
                 --lbaf={plain}",
                block.node().display()
            )
        }
        _ => format!(
            "the namespace has a size of 0, as one does whose format Linux cannot use; to see its format, run: sudo \
             nvme id-ns --human-readable {}",
            block.node().display()
        ),
    }
}

fn missing(typed: &Path, bounds: RequestedRegion) -> Result<Target> {
    let no_device = "No such device; `iodyno list` shows the drives";
    ensure!(!typed.to_string_lossy().ends_with('/'), "No such folder; make it first");
    let path = match output::resolve(typed) {
        Ok(path) => path,
        Err(_) if typed.starts_with("/dev") => bail!(no_device),
        Err(error) => return Err(error),
    };
    let folder = path.parent().unwrap_or(&path).to_owned();
    output::refuse_dev(&folder).map_err(|_| anyhow!(no_device))?;
    ensure!(!path.is_symlink(), "this is a link to something that does not exist");
    let device = Path::new("/dev").join(typed);
    ensure!(
        typed.is_absolute() || bounds.size.is_some() || !device.exists(),
        "No such file; did you mean {}?",
        device.display()
    );
    ensure!(bounds.has_size(), "No such file; to create it, give its size, as in --size 1G");
    Ok(file(path, &folder, FileOrigin::New, size_to_create(bounds)?))
}

fn size_to_create(RequestedRegion { offset, size, needed, .. }: RequestedRegion) -> Result<Bytes> {
    let bytes = |extent| match extent {
        Some(SizeOrPercent::Percent(_)) => {
            bail!("a file that does not exist yet has no percentages; give a size like 1G")
        }
        Some(SizeOrPercent::Bytes(bytes)) => Ok(Some(bytes)),
        None => Ok(None),
    };
    let offset = bytes(offset)?.unwrap_or_default();
    Ok(Bytes(offset.0.saturating_add(bytes(size)?.or(needed).unwrap_or(SCRATCH_SIZE).0)))
}

/// `present` is the file, or the folder that it will be in.
fn file(path: PathBuf, present: &Path, origin: FileOrigin, size: Bytes) -> Target {
    let stack = StorageStack::of_path(present);
    let stated = rustix::fs::statx(CWD, present, AtFlags::empty(), StatxFlags::DIOALIGN).ok();
    let stated = stated.map(|stat| Bytes(stat.stx_dio_offset_align.into())).filter(|align| align.0 > 0);
    // btrfs quietly buffers direct I/O that is finer than its own blocks.
    let least = Bytes(if stack.file_system.as_deref() == Some("btrfs") { 4096 } else { 512 });
    let sector =
        stated.or_else(|| stack.top.iter().map(BlockDevice::sector).max()).unwrap_or(least).max(least);
    let name = if origin == FileOrigin::Scratch { "scratch file".into() } else { file_name(&path) };
    target(path, name, TargetBacking::File(origin), stack, size, sector)
}
