//! Reads what a drive tells of itself. It asks only for logs that the drive says it has.

use super::subject::{NvmeDrive, Subject, SubjectKind};
use crate::engine::SsdModel;
use crate::nvme::pages::{ErrorEntry, SelfTest, SmartLog};
use crate::record::DriveInfo;
use crate::sys::PcieLink;
use crate::sys::tool::ToolFailure;
use crate::units::Celsius;
use std::time::Duration;

/// Some drives give one false temperature now and then.
const CONFIRMATION: Duration = Duration::from_secs(1);

pub struct HealthLogs {
    pub info: DriveInfo,
    pub smart: SmartLog,
    /// A temperature over a limit that the next reading did not repeat.
    pub unconfirmed_temperature: Option<Celsius>,
    pub errors: Result<Vec<ErrorEntry>, ToolFailure>,
    /// `None` for a drive that has no self-tests.
    pub self_tests: Option<Result<Vec<SelfTest>, ToolFailure>>,
}

/// Or why they cannot be read, and the way out.
pub fn read(subject: &Subject) -> Result<HealthLogs, String> {
    match &subject.kind {
        SubjectKind::Nvme(drive) => read_nvme(drive).map_err(|failure| match failure {
            ToolFailure::Missing => "it needs nvme-cli; install the nvme-cli package".into(),
            _ if failure.needs_root() => "it needs root; run it with sudo".into(),
            _ => format!("nvme-cli {failure}"),
        }),
        SubjectKind::Simulated => Ok(HealthLogs {
            info: SsdModel::info(),
            smart: SsdModel::new(0).health().smart.unwrap_or_default(),
            unconfirmed_temperature: None,
            errors: Ok(Vec::new()),
            self_tests: None,
        }),
        SubjectKind::Other => Err("this is not an NVMe drive; for SATA and SAS, use smartctl".into()),
    }
}

fn read_nvme(NvmeDrive { nvme, pci_function, .. }: &NvmeDrive) -> Result<HealthLogs, ToolFailure> {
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
    let stated = |field: String| (!field.is_empty()).then_some(field);
    Ok(HealthLogs {
        smart,
        unconfirmed_temperature,
        errors: nvme.errors(&identity),
        self_tests: identity.has_self_tests.then(|| nvme.self_tests()),
        info: DriveInfo {
            model: stated(identity.model),
            serial: stated(identity.serial),
            firmware: stated(identity.firmware),
            warning_c: identity.warning,
            critical_c: identity.critical,
            link: PcieLink::of(pci_function),
            ..DriveInfo::default()
        },
    })
}
