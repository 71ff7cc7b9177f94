//! An NVMe drive's pages, from a report of smartctl.

use super::Report;
use super::report::count;
use crate::nvme::pages::{DATA_UNIT_BYTES, ErrorEntry, SelfTest, SelfTestKind, SelfTestResult, SmartLog};
use serde_json::Value;

impl Report {
    /// `None` unless it has all the figures that every NVMe drive gives.
    pub fn nvme_smart(&self) -> Option<SmartLog> {
        let field = |name: &str| self.count(&format!("/nvme_smart_health_information_log/{name}"));
        let byte = |name: &str| field(name).map(|value| u8::try_from(value).unwrap_or(u8::MAX));
        Some(SmartLog {
            critical_warning: byte("critical_warning")?,
            temperature_c: self.temperature(),
            spare_pct: byte("available_spare")?,
            spare_threshold_pct: byte("available_spare_threshold")?,
            used_pct: byte("percentage_used")?,
            read_bytes: field("data_units_read")?.saturating_mul(DATA_UNIT_BYTES),
            written_bytes: field("data_units_written")?.saturating_mul(DATA_UNIT_BYTES),
            power_on_hours: field("power_on_hours")?,
            unsafe_shutdowns: field("unsafe_shutdowns")?,
            media_errors: field("media_errors")?,
            error_log_entries: field("num_err_log_entries")?,
            power_cycles: field("power_cycles"),
            over_warning_minutes: field("warning_temp_time"),
            over_critical_minutes: field("critical_comp_time"),
            ..SmartLog::default()
        })
    }

    pub fn has_unlisted_nvme_errors(&self) -> bool {
        self.count("/nvme_error_information_log/unread").is_some_and(|count| count > 0)
    }

    /// Oldest first. Before version 7.4, smartctl left them out of its JSON.
    pub fn nvme_errors(&self) -> Option<Vec<ErrorEntry>> {
        let table = self.list("/nvme_error_information_log/table");
        self.has("/nvme_error_information_log").then(|| table.iter().rev().filter_map(error_entry).collect())
    }
}

fn error_entry(entry: &Value) -> Option<ErrorEntry> {
    Some(ErrorEntry {
        number: count(entry, "/error_count")?,
        queue: count(entry, "/submission_queue_id").map_or(u16::MAX, |queue| queue as u16),
        status: count(entry, "/status_field/value")? as u16 & 0x7ff,
        lba: count(entry, "/lba/value"),
        namespace: count(entry, "/nsid").map(|namespace| namespace as u32),
    })
}

pub(super) fn self_test(entry: &Value) -> Option<SelfTest> {
    Some(SelfTest {
        kind: SelfTestKind::of_code(count(entry, "/self_test_code/value")? as u8),
        result: SelfTestResult::of_code(count(entry, "/self_test_result/value")? as u8),
        power_on_hours: count(entry, "/power_on_hours").unwrap_or(0),
        failing_lba: count(entry, "/lba"),
    })
}
