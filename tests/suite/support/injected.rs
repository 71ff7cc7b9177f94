//! Trouble of a known cause, put in the way of a load on a loop device. It needs root.

use super::{Lab, finish, list, number, signal};
use rustix::process::Signal;
use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trouble {
    Stopped,
    BusyCores,
    NeighbourWrites,
    NeighbourTrims,
    Frozen,
}

impl Trouble {
    pub const ALL: [Self; 5] =
        [Self::Stopped, Self::BusyCores, Self::NeighbourWrites, Self::NeighbourTrims, Self::Frozen];

    /// `None` for trouble inside the device.
    pub fn cause(self) -> Option<&'static str> {
        match self {
            Self::Stopped | Self::BusyCores => Some("host"),
            Self::NeighbourWrites | Self::NeighbourTrims => Some("foreign_io"),
            Self::Frozen => None,
        }
    }
}

/// A loop device whose file is on a file system of its own, which can be frozen.
pub struct Rig<'a> {
    lab: &'a Lab,
    outer: String,
    pub device: String,
}

impl<'a> Rig<'a> {
    pub fn new(lab: &'a Lab) -> Self {
        let outer = lab.shell("truncate -s 400M outer; mkfs.ext4 -q outer; losetup --find --show outer");
        let mut rig = Self { lab, outer, device: String::new() };
        rig.device = lab.shell(&format!(
            "mkdir mnt; mount {} mnt; head -c 272M /dev/urandom > mnt/inner; sync -f mnt; losetup --find --show mnt/inner",
            rig.outer
        ));
        rig
    }

    fn fill_rest(&self) -> String {
        format!(
            "dd if=/dev/zero of={} bs=64M seek=16M count=4 oflag=direct,seek_bytes status=none",
            self.device
        )
    }

    /// The load keeps to the first 16 MiB, and neighbours to the rest.
    pub fn run_with(&self, trouble: Trouble) -> Value {
        let lab = self.lab;
        if trouble == Trouble::NeighbourTrims {
            lab.shell(&format!("{}; sync -f mnt", self.fill_rest()));
        }
        let writes = if trouble == Trouble::Frozen { "--read 0 --allow-writes" } else { "" };
        lab.shell("rm -f live.iodyno");
        let child = lab.start(&format!("run {} --size 16M {writes} --duration 10m", self.device));
        // A load learns its usual tail from the median of its ticks, so the quiet must outlast the trouble.
        let quiet_s = if trouble == Trouble::BusyCores { 3 } else { 1 };
        std::thread::sleep(std::time::Duration::from_secs(quiet_s));
        match trouble {
            Trouble::Stopped => {
                signal(child.id(), Signal::STOP);
                std::thread::sleep(std::time::Duration::from_millis(300));
                signal(child.id(), Signal::CONT);
            }
            // A scheduler may favour a thread that often sleeps, so these outrank it.
            Trouble::BusyCores => drop(lab.shell(
                "for loop in $(seq $((4 * $(nproc)))); do nice -n -4 timeout 2 sh -c 'while :; do :; done' & done; wait",
            )),
            Trouble::NeighbourWrites => drop(lab.shell(&self.fill_rest())),
            Trouble::NeighbourTrims => drop(lab.shell(&format!("blkdiscard -f -o 16M {} 2>/dev/null", self.device))),
            Trouble::Frozen => drop(lab.shell("fsfreeze -f mnt; sleep 0.5; fsfreeze -u mnt")),
        }
        std::thread::sleep(std::time::Duration::from_millis(700));
        signal(child.id(), Signal::INT);
        finish(child).exits(130).json()
    }
}

impl Drop for Rig<'_> {
    fn drop(&mut self) {
        self.lab.try_shell(&format!(
            "fsfreeze -u mnt; losetup -d {}; umount mnt; losetup -d {}",
            self.device, self.outer
        ));
    }
}

pub fn causes_of(spike: &Value) -> Vec<&str> {
    list(&spike["causes"]).iter().filter_map(|cause| cause["kind"].as_str()).collect()
}

/// The worst after the first second, which is when trouble is put in.
pub fn worst_spike(summary: &Value) -> Option<&Value> {
    let spikes = list(&summary["targets"][0]["spikes"]).iter();
    let late = spikes.filter(|spike| number(&spike["at_s"]) + number(&spike["duration_s"]) > 1.0);
    late.max_by(|a, b| number(&a["worst_us"]).total_cmp(&number(&b["worst_us"])))
}
