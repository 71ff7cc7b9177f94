//! Reads what a drive tells of itself. It asks only for logs that the drive says it has.

use super::Checkup;
use super::subject::{NvmeDrive, Subject, SubjectKind};
use crate::nvme::pages::{ControllerIdentity, ErrorEntry, SelfTest, SmartLog};
use crate::record::DriveInfo;
use crate::smartctl::{self, Extent, Report, Transport};
use crate::sys::PcieLink;
use crate::sys::tool::ToolFailure;
use crate::units::Celsius;
use std::path::Path;
use std::time::Duration;

/// Some drives give one false temperature now and then.
const CONFIRMATION: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct NvmeLogs {
    pub info: DriveInfo,
    pub smart: SmartLog,
    /// A temperature over a limit that the next reading did not repeat.
    pub unconfirmed_temperature: Option<Celsius>,
    /// The drive was asked again where it seemed too hot.
    pub is_temperature_confirmed: bool,
    /// The log has entries beyond those that the report lists.
    pub has_unlisted_errors: bool,
    /// These two are `None` where the drive, or what was saved of it, has no such log.
    pub errors: Option<Result<Vec<ErrorEntry>, String>>,
    pub self_tests: Option<Result<Vec<SelfTest>, String>>,
}

impl NvmeLogs {
    pub fn of_report(report: &Report) -> Option<Self> {
        let failure = |log| report.failure_to_read(log).map(|words| format!("smartctl said: {words}"));
        let of_errors = failure("Error Information Log");
        // It gives up at the first log that it cannot read.
        let of_self_tests = failure("Self-test Log").or(of_errors.clone());
        Some(Self {
            smart: report.nvme_smart()?,
            unconfirmed_temperature: None,
            is_temperature_confirmed: false,
            has_unlisted_errors: report.has_unlisted_nvme_errors(),
            errors: report.nvme_errors().map(Ok).or(of_errors.map(Err)),
            self_tests: report.self_tests().map(Ok).or(of_self_tests.map(Err)),
            info: DriveInfo {
                model: report.model(),
                serial: report.serial(),
                firmware: report.firmware(),
                warning_c: report.warning_temperature(),
                critical_c: report.critical_temperature(),
                ..DriveInfo::default()
            },
        })
    }
}

pub fn info_of(identity: ControllerIdentity) -> DriveInfo {
    let stated = |field: String| (!field.is_empty()).then_some(field);
    DriveInfo {
        model: stated(identity.model),
        serial: stated(identity.serial),
        firmware: stated(identity.firmware),
        warning_c: identity.warning,
        critical_c: identity.critical,
        ..DriveInfo::default()
    }
}

/// With the way out.
fn describe_failure(failure: &ToolFailure, tool: &str, package: &str) -> String {
    match failure {
        ToolFailure::Missing => format!("it needs {tool}; install the {package} package"),
        _ if failure.needs_root() => "it needs root; run it with sudo".into(),
        _ => format!("{tool} {failure}"),
    }
}

pub fn check(subject: &Subject) -> Checkup {
    match &subject.kind {
        SubjectKind::Nvme(drive) => match read_nvme(drive) {
            Ok(logs) => Checkup::of_nvme(logs),
            Err(failure) => {
                Checkup::unread(&describe_failure(&failure, "nvme-cli", "nvme-cli"), Some(Transport::Nvme))
            }
        },
        SubjectKind::ScsiDisk => match smartctl::read(Path::new(&subject.path), Extent::Everything) {
            Ok(report) => Checkup::of_report(&report),
            Err(failure) => Checkup::unread(&describe_failure(&failure, "smartctl", "smartmontools"), None),
        },
        SubjectKind::Simulated(checkup) => checkup.clone(),
        SubjectKind::Other => Checkup::unread(
            "it is no NVMe, SATA, SAS or USB drive, and keeps no logs that iodyno can read",
            None,
        ),
    }
}

fn read_nvme(NvmeDrive { nvme, pci_function, .. }: &NvmeDrive) -> Result<NvmeLogs, ToolFailure> {
    let identity = nvme.identity()?;
    let mut smart = nvme.smart()?;
    let limit = identity.warning.or(identity.critical);
    let is_hot = |smart: &SmartLog| limit.is_some() && smart.temperature_c >= limit;
    let mut unconfirmed_temperature = None;
    if is_hot(&smart) {
        std::thread::sleep(CONFIRMATION);
        let first = std::mem::replace(&mut smart, nvme.smart()?);
        let is_critical =
            |smart: &SmartLog| identity.critical.is_some() && smart.temperature_c >= identity.critical;
        if !is_hot(&smart) {
            unconfirmed_temperature = first.temperature_c;
        } else if is_critical(&smart) && !is_critical(&first) {
            // The second reading may be the false one.
            smart = nvme.smart()?;
        }
    }
    let in_words = |failure: ToolFailure| format!("nvme-cli {failure}");
    Ok(NvmeLogs {
        smart,
        unconfirmed_temperature,
        is_temperature_confirmed: true,
        has_unlisted_errors: false,
        errors: Some(nvme.errors(&identity).map_err(in_words)),
        self_tests: identity.has_self_tests.then(|| nvme.self_tests().map_err(in_words)),
        info: DriveInfo { link: PcieLink::of(pci_function), ..info_of(identity) },
    })
}
