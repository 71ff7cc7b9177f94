//! A block device's folder in sysfs, and the ways from it to its drive.

use super::{attribute, entries, file_name};
use crate::units::Bytes;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct BlockDevice(PathBuf);

impl BlockDevice {
    pub fn at(path: impl AsRef<Path>) -> Option<Self> {
        path.as_ref().canonicalize().ok().map(Self)
    }

    pub fn numbered(device: u64) -> Option<Self> {
        Self::at(format!("/sys/dev/block/{}:{}", rustix::fs::major(device), rustix::fs::minor(device)))
    }

    /// Every whole disk, virtual ones too.
    pub fn all() -> Vec<Self> {
        entries("/sys/block").iter().filter_map(Self::at).collect()
    }

    /// Those that people think of as drives: real ones first, and NVMe before the rest.
    pub fn listed() -> Vec<Self> {
        let mut blocks = Self::all();
        blocks.retain(|block| {
            (block.size().0 > 0 || block.is_nvme())
                && block.number("hidden") != Some(1)
                && !block.name().starts_with("ram")
        });
        blocks.sort_by_cached_key(|block| (!block.is_nvme(), !block.is_physical()));
        blocks
    }

    pub fn get(&self, name: &str) -> Option<String> {
        attribute(self.0.join(name))
    }

    pub fn number(&self, name: &str) -> Option<u64> {
        self.get(name)?.parse().ok()
    }

    /// The kernel's name: `nvme0n1`.
    pub fn name(&self) -> String {
        file_name(&self.0)
    }

    pub fn node(&self) -> PathBuf {
        Path::new("/dev").join(self.name().replace('!', "/"))
    }

    pub fn device_number(&self) -> Option<u64> {
        super::mounts::parse_device_number(&self.get("dev")?)
    }

    /// As tracepoints give it. A multipath namespace's hidden paths have theirs only in /proc/diskstats.
    pub fn traced_number(&self) -> Option<u32> {
        let name = self.name().replace('!', "/");
        let disk = procfs::diskstats().ok()?.into_iter().find(|disk| disk.name == name)?;
        (disk.major > 0).then_some((disk.major as u32) << 20 | disk.minor as u32)
    }

    pub fn size(&self) -> Bytes {
        Bytes(self.number("size").unwrap_or(0) * 512)
    }

    pub fn sector(&self) -> Bytes {
        Bytes(self.disk().number("queue/logical_block_size").unwrap_or(512).max(512))
    }

    pub fn is_partition(&self) -> bool {
        self.0.join("partition").exists()
    }

    /// The disk that holds a partition; a disk is its own.
    pub fn disk(&self) -> Self {
        match self.0.parent() {
            Some(disk) if self.is_partition() => Self(disk.into()),
            _ => self.clone(),
        }
    }

    pub fn partitions(&self) -> Vec<Self> {
        // The name spares a look into each of its other entries.
        let name = self.name();
        let own = |path: &PathBuf| file_name(path).starts_with(&name) && path.join("partition").exists();
        entries(&self.0).into_iter().filter(own).map(Self).collect()
    }

    pub fn with_partitions(&self) -> Vec<Self> {
        [vec![self.clone()], self.partitions()].concat()
    }

    /// Empty for a whole disk.
    pub fn describe_place_on_disk(&self) -> String {
        match self.number("partition").zip(self.number("start")) {
            Some((number, start)) => format!(", partition {number} from sector {start}"),
            None => String::new(),
        }
    }

    /// It differs for a device that is made anew under the same name.
    pub fn incarnation(&self) -> Option<u64> {
        Some(self.0.metadata().ok()?.ino())
    }

    /// One that has something attached.
    pub fn is_loop(&self) -> bool {
        self.0.join("loop").exists()
    }

    /// What a subfolder links to: `slaves`, `holders` or `multipath`.
    pub fn linked(&self, folder: &str) -> Vec<Self> {
        entries(self.0.join(folder)).iter().filter_map(Self::at).collect()
    }

    /// The disks at the bottom, through partitions, device mapper and md.
    pub fn drives(&self) -> Vec<Self> {
        let disk = self.disk();
        let below = disk.linked("slaves");
        if below.is_empty() { vec![disk] } else { Self::drives_of(&below) }
    }

    pub fn drives_of(blocks: &[Self]) -> Vec<Self> {
        let mut drives: Vec<Self> = blocks.iter().flat_map(Self::drives).collect();
        drives.sort_by_key(Self::name);
        drives.dedup();
        drives
    }

    /// Backed by hardware, or by what passes for it in a virtual machine.
    pub fn is_physical(&self) -> bool {
        self.0.join("device").exists() && self.number("hidden") != Some(1)
    }

    /// A namespace's controllers: one, or each path's with native multipath. Never guessed from its name.
    pub fn controllers(&self) -> Vec<PathBuf> {
        let Ok(device) = self.0.join("device").canonicalize() else { return Vec::new() };
        let is_controller = |path: &PathBuf| path.join("cntlid").exists();
        if is_controller(&device) {
            return vec![device];
        }
        let links = entries(&device).into_iter().filter(|path| file_name(path).starts_with("nvme"));
        links.filter_map(|link| link.canonicalize().ok()).filter(is_controller).collect()
    }

    pub fn is_nvme(&self) -> bool {
        !self.controllers().is_empty()
    }

    /// SATA, SAS and USB disks all come to Linux as SCSI disks.
    pub fn is_scsi_disk(&self) -> bool {
        self.0.join("device/scsi_disk").exists()
    }

    /// The character device through which programs send a namespace raw commands.
    pub fn passthrough_node(&self) -> PathBuf {
        Path::new("/dev").join(self.name().replacen("nvme", "ng", 1))
    }

    /// The hidden disks that carry a multipath namespace's I/O.
    pub fn paths(&self) -> Vec<Self> {
        let in_controllers = self.controllers().into_iter().flat_map(entries).map(Self);
        in_controllers
            .filter(|path| path.number("hidden") == Some(1) && path.get("nsid") == self.get("nsid"))
            .collect()
    }

    /// The kernel counts its I/O only as the whole namespace's.
    pub fn is_multipath_partition(&self) -> bool {
        self.is_partition() && !self.disk().paths().is_empty()
    }

    /// The disks whose queue settings apply: the paths under multipath, and otherwise this one.
    pub fn queues(&self) -> Vec<Self> {
        let paths = self.paths();
        if paths.is_empty() { vec![self.clone()] } else { paths }
    }

    /// The other namespaces of its controller.
    pub fn siblings(&self) -> Vec<Self> {
        let beside = entries(self.0.join("device")).into_iter().filter_map(Self::at);
        beside
            .filter(|other| other != self && other.number("nsid").is_some() && other.is_physical())
            .collect()
    }

    /// It takes writes only in order, zone by zone.
    pub fn is_zoned(&self) -> bool {
        self.disk().get("queue/zoned").as_deref() == Some("host-managed")
    }

    pub fn is_write_through(&self) -> bool {
        self.disk().get("queue/write_cache").as_deref() == Some("write through")
    }

    /// The folder of the device itself: a PCI function for NVMe.
    pub fn hardware(&self) -> PathBuf {
        self.controllers().first().unwrap_or(&self.0).join("device")
    }

    pub fn model(&self) -> Option<String> {
        self.disk().get("device/model")
    }

    pub fn firmware(&self) -> Option<String> {
        let disk = self.disk();
        disk.get("device/firmware_rev").or_else(|| disk.get("device/rev"))
    }

    pub fn serial(&self) -> Option<String> {
        let disk = self.disk();
        let scsi = || {
            let page = std::fs::read(disk.0.join("device/vpd_pg80")).ok()?;
            let serial = String::from_utf8_lossy(page.get(4..)?);
            Some(crate::units::text::plain(serial.trim_matches(|c: char| c <= ' '))).filter(|s| !s.is_empty())
        };
        disk.get("device/serial").or_else(|| disk.get("serial")).or_else(scsi)
    }

    /// The same on every path to one drive. Many USB bridges make theirs up.
    pub fn worldwide_name(&self) -> Option<String> {
        let id = self.get("wwid").or_else(|| self.get("device/wwid"))?;
        let is_behind_usb = self.0.ancestors().any(|folder| file_name(folder).starts_with("usb"));
        (!is_behind_usb)
            .then(|| format!("{id} {:?} {:?} {}", self.serial(), self.number("nsid"), self.size().0))
    }

    /// The one in brackets, of `none [mq-deadline] kyber`.
    pub fn scheduler(&self) -> Option<String> {
        let listed = self.queues().first()?.get("queue/scheduler")?;
        Some(listed.split(['[', ']']).nth(1).unwrap_or(&listed).to_owned())
    }

    /// The processors on the drive's NUMA node, where the machine has several nodes.
    pub fn local_cpus(&self) -> Option<Vec<usize>> {
        let node: u32 = attribute(self.hardware().join("numa_node"))?.parse().ok()?;
        super::parse_cpu_list(&attribute(format!("/sys/devices/system/node/node{node}/cpulist"))?).ok()
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }
}
