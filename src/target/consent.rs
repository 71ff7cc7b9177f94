//! Permission, which only a flag or a typed word can give.

use super::Target;
use crate::sys::BlockDevice;
use crate::units::text;
use anyhow::{Result, bail};

/// What the user said, by flag or by typing. Plans and job files have no way to make one.
#[derive(Clone, Debug, Default)]
pub struct Consent {
    allow_writes: bool,
    erase: Vec<String>,
    allow_settings: bool,
    /// It outweighs every permission, and holds for iodyno's own files too.
    is_read_only: bool,
    /// A job file chose the target, so no ID counts.
    is_for_job_file: bool,
}

impl Consent {
    pub fn from_flags(allow_writes: bool, erase: &[String]) -> Self {
        Self { allow_writes, erase: erase.to_vec(), ..Self::default() }
    }

    pub fn read_only() -> Self {
        Self { is_read_only: true, ..Self::default() }
    }

    pub fn is_read_only(&self) -> bool {
        self.is_read_only
    }

    pub fn for_job_file(self) -> Self {
        Self { is_for_job_file: true, ..self }
    }

    pub(super) fn is_for_job_file(&self) -> bool {
        self.is_for_job_file
    }

    pub fn with_settings(self, allow_settings: bool) -> Self {
        Self { allow_settings, ..self }
    }

    pub(super) fn allows_settings(&self) -> bool {
        self.allow_settings
    }

    /// `None` unless the answer is the word that this target asks for.
    pub fn typed(target: &Target, answer: &str) -> Option<Self> {
        let typed = Self { allow_writes: true, erase: vec![answer.into()], ..target.consent };
        typed.names(target).then_some(typed)
    }

    pub fn allows_writes(&self) -> bool {
        self.allow_writes
    }

    pub(super) fn names(&self, target: &Target) -> bool {
        self.erase.iter().any(|given| target.answers_to(given))
    }

    /// An ID that fits no device may mean that the names have moved, and that this is the wrong drive.
    pub fn check_ids<'a>(&self, targets: impl Iterator<Item = &'a Target>) -> Result<()> {
        let devices: Vec<&Target> = targets.filter(|target| target.device().is_some()).collect();
        for given in &self.erase {
            if !devices.is_empty() && !devices.iter().any(|device| device.answers_to(given)) {
                let ids: Vec<String> = devices.iter().map(|device| device.consent_word()).collect();
                bail!(
                    "--erase {} names none of the targets; check that this is the drive and the partition that you \
                     mean. Their IDs are: {}",
                    text::quoted(given),
                    ids.join(", ")
                );
            }
        }
        Ok(())
    }
}

/// The other disks that state its serial number: its drive's other namespaces, or other drives behind like bridges.
fn namesakes(disk: &BlockDevice) -> Vec<BlockDevice> {
    let mut others = BlockDevice::all();
    others.retain(|other| other != disk && other.is_physical() && other.serial() == disk.serial());
    others
}

/// A serial number is shared by all of a drive's namespaces and partitions, so the ID says which one it is.
fn device_id(block: &BlockDevice) -> String {
    let Some(serial) = block.serial() else { return block.name() };
    let disk = block.disk();
    if namesakes(&disk).iter().any(|other| other.number("nsid") == disk.number("nsid")) {
        return format!("{serial}:{}", block.name());
    }
    let namespace = disk.number("nsid").map(|number| format!("n{number}"));
    let partition = block.number("partition").map(|number| format!("p{number}"));
    let part: String = namespace.into_iter().chain(partition).collect();
    format!("{serial}:{}", if part.is_empty() { "disk" } else { &part })
}

/// Its serial number, if that can mean nothing but this device.
fn unshared_serial(block: &BlockDevice) -> Option<String> {
    let is_whole_drive = !block.is_partition() && block.partitions().is_empty();
    if is_whole_drive && namesakes(block).is_empty() { block.serial() } else { None }
}

impl Target {
    /// What `--erase` takes and the screen asks for.
    pub fn consent_word(&self) -> String {
        self.device().map_or_else(|| "write".into(), device_id)
    }

    fn answers_to(&self, given: &str) -> bool {
        let given = given.trim().trim_start_matches("/dev/");
        let serial = self.device().and_then(unshared_serial);
        given.eq_ignore_ascii_case(&self.consent_word())
            || serial.is_some_and(|serial| given.eq_ignore_ascii_case(&serial))
    }
}
