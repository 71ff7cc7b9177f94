//! NVMe admin commands, through nvme-cli. Its JSON changes with its version, so the binary pages are read.

pub mod pages;

use crate::sys::tool::{self, ToolFailure};
use crate::units::Nanos;
use pages::{ControllerIdentity, NamespaceFormat, OcpLog, SmartLog};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

const TIME_LIMIT: Nanos = Nanos::secs(5);

/// Through a namespace's node nvme-cli would name that namespace, and a drive refuses that for its own features.
const ALL_NAMESPACES: &str = "--namespace-id=0xffffffff";

/// Set once nvme-cli is found to know only the command names of its version 3.
static NEW_NAMES: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Feature {
    PowerState = 0x02,
    WriteCache = 0x06,
    AutonomousPowerStates = 0x0c,
}

impl Feature {
    pub fn name(self) -> &'static str {
        match self {
            Self::PowerState => "power state",
            Self::WriteCache => "write cache",
            Self::AutonomousPowerStates => "APST",
        }
    }

    /// The bits that hold the setting.
    pub fn mask(self) -> u32 {
        if self == Self::PowerState { 0x1f } else { 1 }
    }
}

/// A namespace's node, which takes admin commands too.
#[derive(Clone, Debug)]
pub struct NvmeCli(pub PathBuf);

impl NvmeCli {
    fn run(&self, command: &str, options: &[&str], limit: Nanos) -> Result<Vec<u8>, ToolFailure> {
        let node = self.0.to_string_lossy();
        tool::run("nvme", &[command.split(' ').collect(), vec![&*node], options.to_vec()].concat(), limit)
    }

    /// `names` are the command's in nvme-cli 2 and 3.
    fn ask(&self, names: [&str; 2], options: &[&str]) -> Result<Vec<u8>, ToolFailure> {
        let renamed = NEW_NAMES.load(Ordering::Relaxed);
        self.run(names[usize::from(renamed)], options, TIME_LIMIT).or_else(|failure| {
            let retry = matches!(failure, ToolFailure::Failed(_)) && !renamed && names[0] != names[1];
            let bytes =
                retry.then(|| self.run(names[1], options, TIME_LIMIT).ok()).flatten().ok_or(failure)?;
            NEW_NAMES.store(matches!(bytes.len(), 512 | 4096), Ordering::Relaxed);
            Ok(bytes)
        })
    }

    fn page<const LEN: usize>(&self, names: [&str; 2], options: &[&str]) -> Result<[u8; LEN], ToolFailure> {
        let wrong = |bytes: Vec<u8>| {
            ToolFailure::Failed(format!("it printed {} bytes for a page of {LEN}", bytes.len()))
        };
        self.ask(names, options)?.try_into().map_err(wrong)
    }

    pub fn smart(&self) -> Result<SmartLog, ToolFailure> {
        let page = self.page(["smart-log", "log smart"], &["--output-format=binary"])?;
        SmartLog::decode(&page).ok_or_else(|| ToolFailure::Failed("what it printed is no SMART page".into()))
    }

    pub fn identity(&self) -> Result<ControllerIdentity, ToolFailure> {
        self.page(["id-ctrl", "id ctrl"], &["--output-format=binary"])
            .map(|page| ControllerIdentity::decode(&page))
    }

    pub fn namespace(&self) -> Result<NamespaceFormat, ToolFailure> {
        self.page(["id-ns", "id ns"], &["--output-format=binary"]).map(|page| NamespaceFormat::decode(&page))
    }

    /// `uuid_index` is 0, unless the drive has several logs under this number.
    pub fn ocp(&self, uuid_index: u8) -> Option<OcpLog> {
        let options =
            ["--log-id=0xc0", "--log-len=512", "--raw-binary", &format!("--uuid-index={uuid_index}")];
        OcpLog::decode(&self.page(["get-log"; 2], &options).ok()?)
    }

    pub fn ocp_uuid_index(&self) -> Option<u8> {
        OcpLog::uuid_index(&self.page(["id-uuid", "id uuid"], &["--output-format=binary"]).ok()?)
    }

    /// Attached or not.
    pub fn namespace_count(&self) -> Result<usize, ToolFailure> {
        let listed = self.ask(["list-ns", "id ns-list"], &["--all"])?;
        Ok(String::from_utf8_lossy(&listed).lines().filter(|line| line.contains("]:")).count())
    }

    pub fn feature(&self, feature: Feature) -> Result<u32, ToolFailure> {
        let printed = self.run("get-feature", &[&format!("--feature-id={}", feature as u8)], TIME_LIMIT)?;
        pages::feature_value(&String::from_utf8_lossy(&printed))
            .ok_or_else(|| ToolFailure::Failed("it printed no value for the feature".into()))
    }

    /// Never saved, so a power cycle undoes it too.
    pub fn set_feature_arguments(&self, feature: Feature, value: u32) -> Vec<String> {
        vec![
            "set-feature".into(),
            self.0.to_string_lossy().into_owned(),
            format!("--feature-id={}", feature as u8),
            format!("--value={value}"),
            ALL_NAMESPACES.into(),
        ]
    }

    pub fn set_feature(&self, feature: Feature, value: u32) -> Result<(), ToolFailure> {
        tool::run("nvme", &self.set_feature_arguments(feature, value), TIME_LIMIT).map(drop)
    }
}
