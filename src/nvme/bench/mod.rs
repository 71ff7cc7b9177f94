//! A bench of awkward drives, for tests.
//!
//! A [`Bench`] is a [`drive`] that behaves as reports say real ones do, behind a [`stand_in`] for one version of
//! nvme-cli, with folders laid out as sysfs has them and a file for its blocks. None of it uses the product's decoders.

mod drive;
mod stand_in;

pub use drive::{BenchDrive, FormatBehaviour};
pub use stand_in::Release;

use super::NvmeCli;
use crate::sys::{BlockDevice, lock};
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};

pub const BLOCKS_BYTES: usize = 256 << 10;
pub const PCI_FUNCTION: &str = "pci";

pub struct Bench {
    folder: tempfile::TempDir,
    drive: Arc<Mutex<BenchDrive>>,
    release: Release,
}

impl Bench {
    pub fn new(drive: BenchDrive) -> Self {
        Self::through(Release::V2_3, drive)
    }

    pub fn through(release: Release, drive: BenchDrive) -> Self {
        // Beside the build, since the usual folder for such files may have no direct I/O.
        let folder = tempfile::tempdir_in(std::env::current_exe().unwrap().parent().unwrap()).unwrap();
        let bench = Self { folder, drive: Arc::new(Mutex::new(drive)), release };
        bench.set("pci/nvme/nvme7/cntlid", "0");
        symlink(bench.path(PCI_FUNCTION), bench.path("pci/nvme/nvme7/device")).unwrap();
        bench.add_namespace(1);
        std::fs::write(bench.blocks(), vec![0x5a; BLOCKS_BYTES]).unwrap();
        bench
    }

    /// Gives its folder. It is named as no real device is.
    pub fn add_namespace(&self, id: u32) -> String {
        let folder = format!("pci/nvme/nvme7/bench7n{id}");
        self.set(&format!("{folder}/nsid"), &id.to_string());
        self.set(&format!("{folder}/size"), &(BLOCKS_BYTES / 512).to_string());
        self.set(&format!("{folder}/stat"), "0 0 0 0 0 0 0 0 0 0 0");
        symlink(self.path("pci/nvme/nvme7"), self.path(&format!("{folder}/device"))).unwrap();
        folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Writes a file of its sysfs.
    pub fn set(&self, name: &str, value: &str) {
        let path = self.path(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, format!("{value}\n")).unwrap();
    }

    /// Each side is a speed and a width.
    pub fn set_link(&self, current: (&str, &str), max: (&str, &str)) {
        for (side, (speed, width)) in [("current", current), ("max", max)] {
            self.set(&format!("{PCI_FUNCTION}/{side}_link_speed"), speed);
            self.set(&format!("{PCI_FUNCTION}/{side}_link_width"), width);
        }
    }

    pub fn blocks(&self) -> PathBuf {
        self.path("blocks")
    }

    pub fn block(&self) -> BlockDevice {
        BlockDevice::at(self.path("pci/nvme/nvme7/bench7n1")).unwrap()
    }

    pub fn nvme(&self) -> NvmeCli {
        let program = stand_in::StandIn { release: self.release, drive: self.drive.clone() };
        NvmeCli::through(Arc::new(program), self.blocks())
    }

    pub fn drive(&self) -> MutexGuard<'_, BenchDrive> {
        lock(&self.drive)
    }
}
