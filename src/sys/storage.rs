//! The storage that a file or a device is a view of, through every layer below it.

use super::layers::{self, Layout, Mapping, Storage, StoredFile};
use super::{BlockDevice, StorageStack};
use std::collections::HashMap;
use std::ops::Range;

#[derive(Clone, Debug)]
struct Extent {
    storage: Storage,
    bytes: Range<u64>,
    /// Otherwise only some of these bytes are meant, and nothing says which.
    is_exact: bool,
}

/// The bytes of something, and those that they come to on each layer below.
#[derive(Debug, Default)]
pub struct Footprint(Vec<Extent>);

impl Footprint {
    fn meetings<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = (&'a Extent, &'a Extent)> {
        let pairs = self.0.iter().flat_map(|own| other.0.iter().map(move |others| (own, others)));
        pairs.filter(|(own, others)| {
            own.bytes.start < others.bytes.end
                && others.bytes.start < own.bytes.end
                && own.storage == others.storage
        })
    }

    /// Two that lie somewhere in one pool or array are kept apart by it.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.meetings(other).any(|(own, others)| own.is_exact || others.is_exact)
    }

    /// Whether the other reaches bytes that are known to be this one's.
    pub fn is_surely_reached_by(&self, other: &Self) -> bool {
        self.meetings(other).any(|(own, _)| own.is_exact)
    }

    pub fn devices(&self) -> impl Iterator<Item = &BlockDevice> {
        self.0.iter().filter_map(|extent| {
            if let Storage::Device(block) = &extent.storage { Some(block) } else { None }
        })
    }

    pub fn files(&self) -> impl Iterator<Item = &StoredFile> {
        self.0
            .iter()
            .filter_map(|extent| if let Storage::File(file) = &extent.storage { Some(file) } else { None })
    }
}

/// How the machine's block devices lie on each other, at one moment.
#[derive(Default)]
pub struct StorageMap {
    /// With their partitions.
    pub devices: Vec<BlockDevice>,
    mappings: HashMap<BlockDevice, Vec<Mapping>>,
}

impl StorageMap {
    pub fn read() -> Self {
        Self::of(|_| true)
    }

    /// Enough for a file, since whatever lies on one does so through a loop device.
    pub fn of_loops() -> Self {
        Self::of(BlockDevice::is_loop)
    }

    fn of(is_wanted: fn(&BlockDevice) -> bool) -> Self {
        let mut map = Self::default();
        let mut first_paths = HashMap::new();
        for disk in
            BlockDevice::all().iter().filter(|disk| is_wanted(disk) && disk.number("hidden") != Some(1))
        {
            for block in disk.with_partitions() {
                map.mappings.insert(block.clone(), layers::below(&block));
                map.devices.push(block);
            }
            // A drive with two ports has two names, unless multipath joins them.
            let Some(name) = disk.worldwide_name() else { continue };
            let first_path = first_paths.entry(name).or_insert(disk.clone());
            if first_path != disk {
                map.mappings.insert(
                    disk.clone(),
                    vec![Mapping::linear(disk, Storage::Device(first_path.clone()), 0)],
                );
            }
        }
        map
    }

    pub fn below(&self, block: &BlockDevice) -> &[Mapping] {
        self.mappings.get(block).map_or(&[], Vec::as_slice)
    }

    pub fn footprint(&self, top: &Storage) -> Footprint {
        let mut found = Vec::new();
        let mut waiting = vec![Extent { storage: top.clone(), bytes: 0..u64::MAX, is_exact: true }];
        while let Some(extent) = waiting.pop() {
            if let Storage::Device(block) = &extent.storage {
                waiting.extend(self.below(block).iter().filter_map(|mapping| carried_down(&extent, mapping)));
            }
            found.push(extent);
        }
        Footprint(found)
    }

    /// Every disk that has work to do for these, the lowest last. A controller's namespaces all share its work.
    pub fn disks_under(&self, top: &[BlockDevice]) -> Vec<BlockDevice> {
        let mut disks = Vec::new();
        for block in top {
            let footprint = self.footprint(&Storage::Device(block.clone()));
            for disk in footprint.devices().filter(|block| !block.is_partition()) {
                disks.extend(disk.siblings());
                disks.push(disk.clone());
            }
            for file in footprint.files() {
                disks.extend(self.disks_under(&devices_holding(file)));
            }
        }
        disks
    }

    /// Whether any disk has work to do for both.
    pub fn share_a_disk(&self, some: &[BlockDevice], others: &[BlockDevice]) -> bool {
        let under_others = self.disks_under(others);
        self.disks_under(some).iter().any(|disk| under_others.contains(disk))
    }

    /// What tells it from all other storage across reboots, if anything does.
    pub fn lasting_name(&self, storage: &Storage) -> Option<String> {
        let block = match storage {
            Storage::Device(block) => block,
            Storage::File(file) => return self.lasting_name_of_file(file),
        };
        let disk = block.disk();
        if let Some(serial) = disk.serial() {
            let namespace =
                disk.number("nsid").map(|number| format!(", namespace {number}")).unwrap_or_default();
            let model = disk.model().unwrap_or_else(|| "a drive".into());
            return Some(format!(
                "{model} with serial {serial}{namespace}{}",
                block.describe_place_on_disk()
            ));
        }
        let name_of = |mapping: &Mapping| {
            Some(format!("{} from byte {}", self.lasting_name(&mapping.lower)?, mapping.lower_bytes.start))
        };
        let mut lower = self.below(&disk).iter().map(name_of).collect::<Option<Vec<_>>>().unwrap_or_default();
        // An array lists its members by their kernel names.
        if self.below(&disk).iter().any(|mapping| mapping.layout == Layout::Unknown) {
            lower.sort();
        }
        let id = ["dm/uuid", "md/uuid", "wwid", "device/wwid"].into_iter().find_map(|name| disk.get(name));
        let name = match id {
            Some(id) if lower.is_empty() || disk.is_physical() => format!("the device {id}"),
            // A copy of a drive has the same UUIDs.
            Some(id) => format!("the device {id} on {}", lower.join(" and ")),
            None if lower.is_empty() => return None,
            None if disk.is_loop() => format!("a loop device on {}", lower.join(" and ")),
            None => format!("a mapped device on {}", lower.join(" and ")),
        };
        Some(name + &block.describe_place_on_disk())
    }

    fn lasting_name_of_file(&self, file: &StoredFile) -> Option<String> {
        let mut name = format!("the file with inode {}", file.id?.inode);
        // A new file often gets the inode of one that was just removed.
        if let Some(born) =
            file.metadata()?.created().ok().and_then(|time| jiff::Timestamp::try_from(time).ok())
        {
            name += &format!(" (made {born})");
        }
        for lower in self.lasting_names(&devices_holding(file)) {
            name += &format!(" on {lower}");
        }
        Some(name)
    }

    /// Of those that have one.
    pub fn lasting_names(&self, blocks: &[BlockDevice]) -> Vec<String> {
        let mut names: Vec<String> =
            blocks.iter().filter_map(|block| self.lasting_name(&Storage::Device(block.clone()))).collect();
        names.sort();
        names
    }
}

/// Those that its file system is on.
fn devices_holding(file: &StoredFile) -> Vec<BlockDevice> {
    match file.id.and_then(|id| BlockDevice::numbered(id.device)) {
        Some(block) => vec![block],
        None if file.metadata().is_some() => StorageStack::of_path(&file.path).top,
        None => Vec::new(),
    }
}

fn carried_down(extent: &Extent, mapping: &Mapping) -> Option<Extent> {
    let part = extent.bytes.start.max(mapping.bytes.start)..extent.bytes.end.min(mapping.bytes.end);
    if part.is_empty() {
        return None;
    }
    let lower_place = |place: u64| mapping.lower_bytes.start.saturating_add(place - mapping.bytes.start);
    let (bytes, is_exact) = match mapping.layout {
        Layout::Linear => (lower_place(part.start)..lower_place(part.end), true),
        Layout::Striped => (mapping.lower_bytes.clone(), part == mapping.bytes),
        Layout::Unknown => (mapping.lower_bytes.clone(), false),
    };
    Some(Extent { storage: mapping.lower.clone(), bytes, is_exact: is_exact && extent.is_exact })
}
