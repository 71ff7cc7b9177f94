//! What smartctl printed. Any part may be missing, and then is unknown.

use crate::nvme::pages::{SelfTest, SelfTestKind, SelfTestResult};
use crate::units::{Celsius, text};
use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::HashMap;
use std::ops::RangeInclusive;

/// The bits of its exit status that say that it could not begin: bad arguments, or a drive that did not open.
const NOT_BEGUN: u64 = 0b11;
const COMMAND_FAILED: u64 = 1 << 2;
const DISK_FAILING: u64 = 1 << 3;
const SELF_TEST_FAILED: u64 = 1 << 7;
/// Many drives give 0, or the ends of a byte, for a limit that they do not have.
const BELIEVABLE_LIMITS: RangeInclusive<f64> = 45.0..=125.0;
const SCSI_SELF_TESTS_KEPT: usize = 20;
/// An additional sense code, and its qualifiers for a failed self-test, a scan's medium error, a cache that is no longer safe, and a failing head.
const SCSI_WARNING: u64 = 0x0b;
const WARNINGS_ABOUT_DATA: [u64; 6] = [0x03, 0x04, 0x05, 0x06, 0x07, 0x14];
const SCSI_TEST_ALARM: [u64; 2] = [0x5d, 0xff];
/// The high half of an ATA self-test's status.
const ATA_TEST_FAILURES: RangeInclusive<u64> = 3..=8;
/// The sense keys of a medium error and a hardware error.
const NOT_RECOVERED: [u64; 2] = [3, 4];
/// By a fatal error, or by a pattern of errors.
const SCAN_HALTED: [u64; 2] = [3, 4];
/// It waits to be written or reassigned, or the drive or the host failed to reassign it.
const UNREPAIRED: [u64; 3] = [1, 4, 8];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Transport {
    Nvme,
    Sata,
    Sas,
}

/// An ATA attribute that has reached its maker's threshold.
pub struct FailedAttribute {
    pub name: String,
    pub is_failing_now: bool,
    /// Its maker says that it foretells a failure, and not only old age.
    pub is_prefailure: bool,
}

#[derive(Default)]
pub struct ScannedSector {
    pub was_unreadable: bool,
    pub is_unreadable: bool,
    /// It was read with effort, and has not been replaced.
    pub is_weak: bool,
}

pub struct Report(Value);

/// A program that passed the report on may have made text of it.
fn number(value: &Value, path: &str) -> Option<f64> {
    let found = value.pointer(path)?;
    found.as_f64().or_else(|| found.as_str()?.trim().parse().ok())
}

pub(super) fn count(value: &Value, path: &str) -> Option<u64> {
    number(value, path).filter(|count| *count >= 0.0).map(|count| count as u64)
}

fn words(value: &Value, path: &str) -> Option<String> {
    let words = text::plain(value.pointer(path)?.as_str()?.trim());
    (!words.is_empty()).then(|| text::clipped(&words, 200))
}

impl Report {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let (decoded, ..) = encoding_rs::UTF_8.decode(bytes);
        let way_out = "ask for the whole output of `smartctl -x --json`";
        let value: Value =
            serde_json::from_str(&decoded).with_context(|| format!("it is not JSON; {way_out}"))?;
        ensure!(value.is_object(), "it is not one report of smartctl; {way_out}");
        Ok(Self(value))
    }

    pub(super) fn count(&self, path: &str) -> Option<u64> {
        count(&self.0, path)
    }

    pub(super) fn number(&self, path: &str) -> Option<f64> {
        number(&self.0, path)
    }

    fn words(&self, path: &str) -> Option<String> {
        words(&self.0, path)
    }

    pub(super) fn list(&self, path: &str) -> &[Value] {
        self.0.pointer(path).and_then(Value::as_array).map_or(&[], Vec::as_slice)
    }

    pub(super) fn has(&self, path: &str) -> bool {
        self.0.pointer(path).is_some()
    }

    pub(super) fn switch(&self, path: &str) -> Option<bool> {
        self.0.pointer(path)?.as_bool()
    }

    fn messages(&self) -> impl Iterator<Item = String> {
        self.list("/smartctl/messages").iter().filter_map(|message| words(message, "/string"))
    }

    fn has_exit_bit(&self, bits: u64) -> bool {
        self.count("/smartctl/exit_status").is_some_and(|status| status & bits != 0)
    }

    /// A SATA drive says so outside its log too.
    pub fn has_failed_last_self_test(&self) -> bool {
        let status = self.count("/ata_smart_data/self_test/status/value");
        self.switch("/ata_smart_data/self_test/status/passed") == Some(false)
            || status.is_some_and(|status| ATA_TEST_FAILURES.contains(&(status >> 4)))
    }

    pub fn tells_of_failed_self_test(&self) -> bool {
        self.has_exit_bit(SELF_TEST_FAILED)
    }

    /// What smartctl said, if it never came to read the drive.
    pub fn why_unread(&self) -> Option<String> {
        let has_begun = !self.has_exit_bit(NOT_BEGUN);
        if has_begun || self.is_failing().is_some() {
            return None;
        }
        Some(self.messages().next().unwrap_or_else(|| "it could not open the drive".into()))
    }

    /// What smartctl said of a log that it tried to read, and could not.
    pub fn failure_to_read(&self, log: &str) -> Option<String> {
        self.messages().find(|message| message.contains(&format!("{log} failed")))
    }

    /// Whether a SATA drive keeps this log, and smartctl failed over some command. Most such failures have no message.
    pub fn may_have_failed_on(&self, capability: &str) -> bool {
        let is_kept = self.switch(&format!("/ata_smart_data/capabilities/{capability}")) == Some(true);
        is_kept && self.has_exit_bit(COMMAND_FAILED)
    }

    pub fn is_asleep(&self) -> bool {
        self.messages().any(|message| message.starts_with("Device is in ") && message.contains(", exit("))
    }

    pub fn transport(&self) -> Option<Transport> {
        match self.words("/device/protocol")?.as_str() {
            "NVMe" => Some(Transport::Nvme),
            "ATA" => Some(Transport::Sata),
            "SCSI" => Some(Transport::Sas),
            _ => None,
        }
    }

    pub fn model(&self) -> Option<String> {
        self.words("/model_name").or_else(|| self.words("/scsi_model_name"))
    }

    pub fn serial(&self) -> Option<String> {
        self.words("/serial_number")
    }

    pub fn firmware(&self) -> Option<String> {
        ["/firmware_version", "/scsi_revision", "/revision"].into_iter().find_map(|path| self.words(path))
    }

    pub fn taken(&self) -> Option<String> {
        self.words("/local_time/asctime")
    }

    /// The drive's own verdict. smartctl calls a SCSI disk that has no SMART "OK", and that is none.
    pub fn is_failing(&self) -> Option<bool> {
        let passed = self.switch("/smart_status/passed");
        if passed == Some(false) || self.has_exit_bit(DISK_FAILING) {
            return Some(true);
        }
        if self.switch("/smart_support/available") == Some(false) {
            return None;
        }
        passed.map(|passed| !passed)
    }

    /// Whether a SCSI drive's alarm is only a test, or a warning of something like heat, which puts no data at risk now.
    pub fn has_only_warning(&self) -> bool {
        match ["asc", "ascq"].map(|code| self.count(&format!("/smart_status/scsi/{code}"))) {
            [Some(SCSI_WARNING), Some(which)] => !WARNINGS_ABOUT_DATA.contains(&which),
            codes => codes == SCSI_TEST_ALARM.map(Some),
        }
    }

    /// The latest word on each sector that a SCSI drive's own scans have listed.
    pub fn scanned_sectors(&self) -> Vec<ScannedSector> {
        let listed = self.0.get("scsi_background_scan").and_then(Value::as_object);
        let mut entries = Vec::from_iter(listed.into_iter().flatten());
        // The log goes round, and a report's keys may have been sorted as text.
        entries
            .sort_by_key(|(name, entry)| (count(entry, "/accumulated_power_on/minutes"), name.len(), *name));
        let mut sectors: HashMap<Option<u64>, ScannedSector> = HashMap::new();
        for (_, entry) in entries {
            let Some(sense_key) = count(entry, "/sense_key/value") else { continue };
            let sector = sectors.entry(count(entry, "/lba")).or_default();
            let has_failed = NOT_RECOVERED.contains(&sense_key);
            let is_unrepaired =
                count(entry, "/reassign_status/value").is_some_and(|status| UNREPAIRED.contains(&status));
            sector.was_unreadable |= has_failed;
            sector.is_unreadable = is_unrepaired && (has_failed || sector.is_unreadable);
            sector.is_weak = is_unrepaired && !sector.is_unreadable;
        }
        sectors.into_values().collect()
    }

    pub fn has_halted_scan(&self) -> bool {
        self.count("/scsi_background_scan/status/value").is_some_and(|status| SCAN_HALTED.contains(&status))
    }

    /// smartctl puts no message about that in its JSON.
    pub fn has_unread_thresholds(&self) -> bool {
        let lacks_threshold =
            |attribute: &Value| attribute.get("thresh").or(attribute.get("when_failed")).is_none();
        self.has_exit_bit(COMMAND_FAILED)
            && self.list("/ata_smart_attributes/table").iter().all(lacks_threshold)
    }

    pub fn has_unread_statistics(&self) -> bool {
        self.messages()
            .any(|message| message.starts_with("Read Device Statistics") && message.contains("failed"))
    }

    /// What a SCSI drive that is failing says of it.
    pub fn failure_words(&self) -> Option<String> {
        self.words("/smart_status/scsi/ie_string")
    }

    pub fn temperature(&self) -> Option<Celsius> {
        let paths = ["/temperature/current", "/scsi_environmental_reports/temperature_1/current"];
        let degrees = paths.into_iter().find_map(|path| self.number(path))?;
        // A drive with no sensor gives 0 or 255.
        (degrees != 0.0 && (-60.0..200.0).contains(&degrees)).then_some(Celsius(degrees))
    }

    fn temperature_limit(&self, names: &[&str]) -> Option<Celsius> {
        let mut stated = names.iter().filter_map(|name| self.number(&format!("/temperature/{name}")));
        stated.find(|limit| BELIEVABLE_LIMITS.contains(limit)).map(Celsius)
    }

    pub fn warning_temperature(&self) -> Option<Celsius> {
        self.temperature_limit(&["op_limit_max"])
    }

    pub fn critical_temperature(&self) -> Option<Celsius> {
        self.temperature_limit(&["critical_limit_max", "limit_max", "drive_trip"])
    }

    pub fn attribute_count(&self) -> usize {
        self.list("/ata_smart_attributes/table").len()
    }

    pub fn failed_attributes(&self) -> Vec<FailedAttribute> {
        let mut failed = Vec::new();
        for attribute in self.list("/ata_smart_attributes/table") {
            let Some(when) = words(attribute, "/when_failed") else { continue };
            failed.push(FailedAttribute {
                name: words(attribute, "/name").unwrap_or_else(|| "one with no name".into()),
                is_failing_now: when == "now",
                is_prefailure: attribute["flags"]["prefailure"] == true,
            });
        }
        failed
    }

    /// A SATA link's speed now and at best, in Gb/s.
    pub fn link_speeds(&self) -> Option<[f64; 2]> {
        let speed = |which: &str| {
            let units = self.count(&format!("/interface_speed/{which}/units_per_second"))?;
            let bits_per_unit = self.count(&format!("/interface_speed/{which}/bits_per_unit"))?;
            Some(units as f64 * bits_per_unit as f64 / 1e9)
        };
        Some([speed("current")?, speed("max")?])
    }

    /// Newest first. `None` if the report has no such log.
    pub fn self_tests(&self) -> Option<Vec<SelfTest>> {
        for log in ["/ata_smart_self_test_log/extended", "/ata_smart_self_test_log/standard"] {
            if self.has(log) {
                return Some(self.list(&format!("{log}/table")).iter().filter_map(ata_self_test).collect());
            }
        }
        if self.has("/nvme_self_test_log") {
            return Some(
                self.list("/nvme_self_test_log/table").iter().filter_map(super::nvme::self_test).collect(),
            );
        }
        let entries =
            (0..SCSI_SELF_TESTS_KEPT).filter_map(|number| self.0.get(format!("scsi_self_test_{number}")));
        let tests: Vec<SelfTest> = entries.filter_map(scsi_self_test).collect();
        (!tests.is_empty()).then_some(tests)
    }
}

fn ata_self_test(entry: &Value) -> Option<SelfTest> {
    // The top bit says only whether the host waited for it.
    let kind = SelfTestKind::of_code((count(entry, "/type/value")? & 0x7f) as u8);
    let result = match count(entry, "/status/value")? >> 4 {
        _ if entry["status"]["passed"] == false => SelfTestResult::Failed,
        0 => SelfTestResult::Passed,
        status if ATA_TEST_FAILURES.contains(&status) => SelfTestResult::Failed,
        _ => SelfTestResult::Aborted,
    };
    let power_on_hours = count(entry, "/lifetime_hours").unwrap_or(0);
    Some(SelfTest { kind, result, power_on_hours, failing_lba: count(entry, "/lba") })
}

fn scsi_self_test(entry: &Value) -> Option<SelfTest> {
    let kind = match count(entry, "/code/value")? {
        1 | 5 => SelfTestKind::Short,
        2 | 6 => SelfTestKind::Extended,
        _ => SelfTestKind::Other,
    };
    let result = match count(entry, "/result/value")? {
        0 => SelfTestResult::Passed,
        3..=7 => SelfTestResult::Failed,
        _ => SelfTestResult::Aborted,
    };
    let power_on_hours = count(entry, "/power_on_time/hours").unwrap_or(0);
    Some(SelfTest { kind, result, power_on_hours, failing_lba: count(entry, "/lba_first_failure/value") })
}
