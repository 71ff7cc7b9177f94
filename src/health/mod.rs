//! Whether a drive is sound, judged from its own logs with no load.
//!
//! [`subject`] finds the drives behind what was typed, and [`logs`] reads each, or [`saved`] what was kept of one.
//! Each thing that they tell is a [`mod@line`], from [`nvme`] or [`disk`] or what those have in [`common`].
//! [`mod@dump`] saves the raw pages.

mod common;
mod disk;
mod dump;
mod line;
mod logs;
mod nvme;
mod saved;
mod subject;
#[cfg(test)]
mod tests;

pub use dump::dump;
pub use line::{HealthLine, Standing};
pub use saved::saved_checkups;
pub use subject::{Subject, subjects};

use crate::nvme::pages::SmartLog;
use crate::record::{DriveInfo, Evidence};
use crate::smartctl::{Report, Transport};
use logs::NvmeLogs;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Checkup {
    pub model: Option<String>,
    pub serial: Option<String>,
    pub firmware: Option<String>,
    pub transport: Option<Transport>,
    pub lines: Vec<HealthLine>,
}

impl Checkup {
    pub fn of(subject: &Subject) -> Self {
        logs::check(subject)
    }

    pub fn of_simulated(info: DriveInfo, smart: SmartLog) -> Self {
        let logs = NvmeLogs { info, smart, errors: Some(Ok(Vec::new())), ..NvmeLogs::default() };
        Self { transport: None, ..Self::of_nvme(logs) }
    }

    fn of_nvme(logs: NvmeLogs) -> Self {
        Self {
            lines: nvme::lines(&logs),
            transport: Some(Transport::Nvme),
            model: logs.info.model,
            serial: logs.info.serial,
            firmware: logs.info.firmware,
        }
    }

    fn of_report(report: &Report) -> Self {
        if let Some(logs) = NvmeLogs::of_report(report) {
            let raises_no_alarm = logs.smart.critical_warning == 0;
            let mut checkup = Self::of_nvme(logs);
            // A report may have been edited, and then the worse of its two words counts.
            if report.is_failing() == Some(true) && raises_no_alarm {
                checkup.lines.insert(0, disk::status(report));
            }
            return checkup;
        }
        let is_nvme = report.transport() == Some(Transport::Nvme);
        let lines = match report.why_unread() {
            Some(why) => vec![common::unread(&format!("smartctl failed: {why}"))],
            None if is_nvme && report.is_failing() != Some(true) => {
                vec![common::unread("the report lacks the drive's SMART log")]
            }
            None => disk::lines(report),
        };
        Self {
            model: report.model(),
            serial: report.serial(),
            firmware: report.firmware(),
            transport: report.transport(),
            lines,
        }
    }

    fn unread(why: &str, transport: Option<Transport>) -> Self {
        Self { lines: vec![common::unread(why)], transport, ..Self::default() }
    }

    /// With `is_strict`, a caution fails.
    pub fn evidence(&self, is_strict: bool) -> Evidence {
        let mut evidence = Evidence::default();
        for of_line in self.lines.iter().filter_map(|line| line.evidence(is_strict)) {
            evidence.add(of_line);
        }
        evidence
    }

    /// Those of its lines that stand so.
    pub fn titles(&self, standing: Standing) -> Vec<&str> {
        self.lines.iter().filter(|line| line.standing == standing).map(|line| line.title.as_str()).collect()
    }

    /// From the line of that kind.
    fn count(&self, kind: &str, key: &str) -> Option<u64> {
        self.lines.iter().find(|line| line.kind == kind)?.count(key)
    }

    pub fn power_cycles(&self) -> Option<u64> {
        self.lines.iter().find_map(|line| line.count("power_cycles"))
    }

    pub fn unsafe_shutdowns(&self) -> Option<u64> {
        self.count("unsafe_shutdowns", "count")
    }

    /// `3% worn, after 1.20 TB written in 500 h`, as far as it tells those.
    pub fn describe_life(&self) -> Option<String> {
        let count = |key| self.lines.iter().find_map(|line| line.count(key));
        let hours = count("power_on_hours")?;
        let life = common::describe_life(count("written_bytes"), Some(hours));
        Some(
            count("used_pct")
                .map_or(format!("its wear is unknown, {life}"), |pct| format!("it is {pct}% worn, {life}")),
        )
    }

    /// Its model, serial and firmware, as far as it tells them.
    pub fn identity(&self) -> Vec<String> {
        let mut parts = Vec::from_iter(self.model.clone());
        parts.extend(self.serial.as_ref().map(|serial| format!("serial {serial}")));
        parts.extend(self.firmware.as_ref().map(|firmware| format!("firmware {firmware}")));
        parts
    }
}
