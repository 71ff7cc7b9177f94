//! Whether the power really went. A process that is killed loses nothing, so a check after that proves nothing.

use super::Ending;
use crate::health::{Checkup, Subject};
use crate::nvme::NvmeCli;
use crate::sys::{self, BlockDevice};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct DriveCounts {
    serial: Option<String>,
    power_cycles: u64,
    unsafe_shutdowns: Option<u64>,
}

/// What a power cut would change.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PowerRecord {
    machine: Option<String>,
    boot: Option<String>,
    /// Those that count their power cycles.
    drives: Vec<DriveCounts>,
}

impl PowerRecord {
    pub fn read(drives: &[BlockDevice]) -> Self {
        let machine = sys::attribute("/etc/machine-id").or(sys::attribute("/proc/sys/kernel/hostname"));
        // The machine's ID is not for other eyes, and a witness may be passed on.
        let machine = machine.map(|id| format!("{:016x}", xxhash_rust::xxh3::xxh3_64(id.as_bytes())));
        let mut record = Self { machine, boot: sys::boot_id(), drives: Vec::new() };
        for drive in drives {
            let checkup = Checkup::of(&Subject::of_drive(drive, NvmeCli::new(drive.node())));
            // A drive that has power has had one cycle, so one that says none does not count them.
            if let Some(power_cycles @ 1..) = checkup.power_cycles() {
                let unsafe_shutdowns = checkup.unsafe_shutdowns();
                record.drives.push(DriveCounts { serial: checkup.serial, power_cycles, unsafe_shutdowns });
            }
        }
        record
    }

    /// The evidence that the power went under the load, between this record and `now`; or why there is none.
    pub fn evidence_of_cut(&self, now: &Self, ending: Option<Ending>) -> Result<String, &'static str> {
        if ending == Some(Ending::Stopped) {
            return Err("the writing was stopped before any cut");
        }
        if ending == Some(Ending::HeldUp) {
            return Err("the host kept the run from writing at the end, so the drive could empty its cache");
        }
        let is_same_boot = self.boot.is_some() && self.boot == now.boot;
        if ending == Some(Ending::Killed) || (ending.is_none() && is_same_boot) {
            return Err(
                "the writer died before any cut was seen, and a process that is only killed loses nothing",
            );
        }
        let mut counted = Vec::new();
        // Drives that give no serial cannot be told from each other.
        for before in self.drives.iter().filter(|drive| drive.serial.is_some() || self.drives.len() == 1) {
            counted.extend(
                now.drives.iter().find(|after| after.serial == before.serial).map(|after| (before, after)),
            );
        }
        let has_cycled =
            |(before, after): &&(&DriveCounts, &DriveCounts)| after.power_cycles > before.power_cycles;
        if counted.iter().any(|(before, after)| {
            before.unsafe_shutdowns.is_some() && after.unsafe_shutdowns > before.unsafe_shutdowns
        }) {
            return Ok("the drive counted an unsafe shutdown".into());
        }
        match (counted.iter().find(has_cycled), ending) {
            (Some((_, after)), None) if after.unsafe_shutdowns.is_some() => {
                Err("the drive counted no unsafe shutdown, so it was switched off in order")
            }
            (Some(_), _) => Ok("the drive counted a power cycle".into()),
            (None, _) if !counted.is_empty() => Err("the drive counted no power cycle, so it kept its power"),
            (None, Some(Ending::Vanished)) => {
                Ok("the target vanished under the load, as it also does if only its link is lost".into())
            }
            (None, Some(_)) => {
                Err("the target faltered, but was not seen to vanish, so nothing shows that its power went")
            }
            (None, None) if self.machine == now.machine && self.boot != now.boot => {
                Ok("the host has restarted, which does not show that the drive lost its power".into())
            }
            (None, None) => {
                Err("nothing shows that the power went, and a process that is only killed loses nothing")
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record(machine: &str, boot: &str, counts: Option<(u64, Option<u64>)>) -> PowerRecord {
        let drives = counts.map(|(power_cycles, unsafe_shutdowns)| DriveCounts {
            serial: None,
            power_cycles,
            unsafe_shutdowns,
        });
        PowerRecord {
            machine: Some(machine.into()),
            boot: Some(boot.into()),
            drives: drives.into_iter().collect(),
        }
    }

    #[test]
    fn a_drives_own_counts_outweigh_what_the_host_saw() {
        use Ending::*;
        let nvme = Some((5, Some(2)));
        let sata = Some((5, None));
        for (before, after, ending, is_cut) in [
            (None, record("a", "1", None), None, false),
            (None, record("a", "2", None), None, true),
            (None, record("b", "2", None), None, false),
            (None, record("a", "2", None), Some(Stopped), false),
            (None, record("a", "2", None), Some(HeldUp), false),
            (None, record("a", "2", None), Some(Faltered), false),
            (None, record("a", "1", None), Some(Vanished), true),
            (nvme, record("a", "2", nvme), Some(Vanished), false),
            (nvme, record("a", "2", Some((6, Some(2)))), None, false),
            (nvme, record("a", "2", Some((6, Some(3)))), None, true),
            (nvme, record("a", "1", Some((6, Some(3)))), Some(Stopped), false),
            (nvme, record("a", "1", Some((6, Some(3)))), None, false),
            (sata, record("a", "1", Some((6, None))), Some(Faltered), true),
        ] {
            let evidence = record("a", "1", before).evidence_of_cut(&after, ending);
            assert_eq!(evidence.is_ok(), is_cut, "{before:?} {after:?} {ending:?}: {evidence:?}");
        }
    }
}
