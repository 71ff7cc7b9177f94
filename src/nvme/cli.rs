//! The command line for each thing that is asked of a drive.
//!
//! The output format is stated wherever the version takes one, since version 3 can be set to print JSON by default.

use super::Feature;
use super::pages::{self, ControllerIdentity, ErrorEntry, NamespaceIdentity, SelfTest, SmartLog};
use super::program::{InstalledNvme, NvmeProgram, TIME_LIMIT};
use crate::sys::tool::ToolFailure;
use crate::units::Nanos;
use std::path::PathBuf;
use std::sync::Arc;

const FORMAT_TIME_LIMIT: Nanos = Nanos::secs(3600);

/// Through a namespace's node nvme-cli would name that namespace, and a drive refuses that for its own features.
const ALL_NAMESPACES: &str = "--namespace-id=0xffffffff";

/// A `uuid_index` is 0, unless the drive has several logs under one number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Page {
    Controller,
    Namespace,
    /// Attached or not, where the drive manages its namespaces. Otherwise all are attached.
    NamespaceList {
        is_managed: bool,
    },
    UuidList,
    SupportedLogs,
    Smart,
    Errors {
        entries: usize,
    },
    SelfTests,
    Endurance {
        group: u16,
    },
    Ocp {
        uuid_index: u8,
    },
    Intel {
        uuid_index: u8,
    },
    Amazon {
        namespace: u32,
    },
}

impl Page {
    pub fn len(self) -> usize {
        match self {
            Self::Controller | Self::Namespace | Self::NamespaceList { .. } | Self::UuidList => 4096,
            Self::Smart | Self::Endurance { .. } | Self::Ocp { .. } | Self::Intel { .. } => 512,
            Self::SupportedLogs => 1024,
            Self::Errors { entries } => entries * ErrorEntry::LEN,
            Self::SelfTests => 564,
            Self::Amazon { .. } => 4096,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Controller => "id-ctrl",
            Self::Namespace => "id-ns",
            Self::NamespaceList { .. } => "namespace-list",
            Self::UuidList => "uuid-list",
            Self::SupportedLogs => "log-00-supported",
            Self::Errors { .. } => "log-01-errors",
            Self::Smart => "log-02-smart",
            Self::SelfTests => "log-06-self-tests",
            Self::Endurance { .. } => "log-09-endurance",
            Self::Ocp { .. } => "log-c0-ocp",
            Self::Intel { .. } => "log-ca-intel",
            Self::Amazon { .. } => "log-d0-amazon",
        }
    }
}

/// One device node, of a namespace or a controller.
#[derive(Clone)]
pub struct NvmeCli {
    node: PathBuf,
    program: Arc<dyn NvmeProgram>,
}

impl NvmeCli {
    pub fn new(node: PathBuf) -> Self {
        Self::through(Arc::new(InstalledNvme), node)
    }

    pub(super) fn through(program: Arc<dyn NvmeProgram>, node: PathBuf) -> Self {
        Self { node, program }
    }

    fn arguments(&self, command: &str, options: &str) -> Vec<String> {
        let mut arguments: Vec<String> = command.split(' ').map(String::from).collect();
        arguments.push(self.node.to_string_lossy().into_owned());
        arguments.extend(options.split_whitespace().map(String::from));
        arguments
    }

    /// For a command that decodes no page.
    fn undecoded(&self, command: &str, options: &str) -> Result<Vec<String>, ToolFailure> {
        let mut arguments = self.arguments(command, options);
        if self.program.version()?.has_output_format_everywhere() {
            let format = if options.contains("--raw-binary") { "binary" } else { "normal" };
            arguments.push(format!("--output-format={format}"));
        }
        Ok(arguments)
    }

    fn page_arguments(&self, page: Page) -> Result<Vec<String>, ToolFailure> {
        let has_new_names = self.program.version()?.has_new_names();
        let named = |old_name, new_name, options: &str| {
            let name = if has_new_names { new_name } else { old_name };
            Ok(self.arguments(name, &format!("--output-format=binary {options}")))
        };
        let log = |id: u8, options: &str| {
            self.undecoded(
                "get-log",
                &format!("--log-id={id:#04x} --log-len={} --raw-binary {options}", page.len()),
            )
        };
        let by_uuid = |index: u8| if index == 0 { String::new() } else { format!("--uuid-index={index}") };
        match page {
            Page::Controller => named("id-ctrl", "id ctrl", ""),
            Page::Namespace => named("id-ns", "id ns", ""),
            Page::UuidList => named("id-uuid", "id uuid", ""),
            Page::Smart => named("smart-log", "log smart", ""),
            Page::Endurance { group } => {
                named("endurance-log", "log endurance", &format!("--group-id={group}"))
            }
            Page::SupportedLogs => log(0x00, ""),
            Page::Errors { .. } => log(0x01, ""),
            Page::SelfTests => log(0x06, ""),
            Page::Ocp { uuid_index } => log(0xc0, &by_uuid(uuid_index)),
            Page::Intel { uuid_index } => log(0xca, &by_uuid(uuid_index)),
            Page::Amazon { namespace } => log(0xd0, &format!("--namespace-id={namespace}")),
            // No version of `list-ns` prints the page, so Identify is sent as it stands.
            Page::NamespaceList { is_managed } => {
                let list = if is_managed { 0x10 } else { 0x02 };
                let options = format!("--opcode=6 --cdw10={list} --data-len=4096 --read --raw-binary");
                self.undecoded("admin-passthru", &options)
            }
        }
    }

    pub fn read(&self, page: Page) -> Result<Vec<u8>, ToolFailure> {
        let bytes = self.program.run(&self.page_arguments(page)?, TIME_LIMIT)?;
        if bytes.len() != page.len() {
            let wrong = format!("it printed {} bytes for a page of {}", bytes.len(), page.len());
            return Err(ToolFailure::Failed(wrong));
        }
        Ok(bytes)
    }

    pub fn version_text(&self) -> Result<String, ToolFailure> {
        Ok(String::from_utf8_lossy(&self.program.run(&["version".into()], TIME_LIMIT)?).into_owned())
    }

    pub fn smart(&self) -> Result<SmartLog, ToolFailure> {
        SmartLog::decode(&self.read(Page::Smart)?)
            .ok_or_else(|| ToolFailure::Failed("what it printed is no SMART page".into()))
    }

    pub fn identity(&self) -> Result<ControllerIdentity, ToolFailure> {
        Ok(ControllerIdentity::decode(&self.read(Page::Controller)?))
    }

    pub fn namespace(&self) -> Result<NamespaceIdentity, ToolFailure> {
        Ok(NamespaceIdentity::decode(&self.read(Page::Namespace)?))
    }

    pub fn namespace_count(&self, identity: &ControllerIdentity) -> Result<usize, ToolFailure> {
        let list = self.read(Page::NamespaceList { is_managed: identity.manages_namespaces })?;
        Ok(pages::count_namespaces(&list))
    }

    /// Oldest first.
    pub fn errors(&self, identity: &ControllerIdentity) -> Result<Vec<ErrorEntry>, ToolFailure> {
        Ok(ErrorEntry::decode_log(&self.read(Page::Errors { entries: identity.error_log_entries })?))
    }

    /// Newest first.
    pub fn self_tests(&self) -> Result<Vec<SelfTest>, ToolFailure> {
        Ok(SelfTest::decode_log(&self.read(Page::SelfTests)?))
    }

    pub fn feature(&self, feature: Feature) -> Result<u32, ToolFailure> {
        let arguments = self.undecoded("get-feature", &format!("--feature-id={}", feature as u8))?;
        let printed = self.program.run(&arguments, TIME_LIMIT)?;
        feature_value(&String::from_utf8_lossy(&printed))
            .ok_or_else(|| ToolFailure::Failed("it printed no value for the feature".into()))
    }

    /// The same in every version, since nothing that it prints is read. Never saved, so a power cycle undoes it too.
    pub fn set_feature_arguments(&self, feature: Feature, value: u32) -> Vec<String> {
        self.arguments(
            "set-feature",
            &format!("--feature-id={} --value={value} {ALL_NAMESPACES}", feature as u8),
        )
    }

    pub fn set_feature(&self, feature: Feature, value: u32) -> Result<(), ToolFailure> {
        self.program.run(&self.set_feature_arguments(feature, value), TIME_LIMIT).map(drop)
    }

    /// Erases a namespace, and keeps its format.
    pub fn format(&self, namespace_id: u64, keep: &NamespaceIdentity) -> Result<(), ToolFailure> {
        let mut options = format!(
            "--namespace-id={namespace_id} --lbaf={} --ms={} --pi={} --pil={} --timeout={} --ses=1",
            keep.format,
            u8::from(keep.inline_metadata),
            keep.protection,
            u8::from(keep.protection_first),
            FORMAT_TIME_LIMIT.0 / 1_000_000
        );
        // Our own claim on the device looks like a use to nvme-cli. The claim is the check.
        if self.program.version()?.has_forced_format() {
            options += " --force";
        }
        self.program.run(&self.undecoded("format", &options)?, FORMAT_TIME_LIMIT).map(drop)
    }
}

/// The hex after `value:`, which has no `0x` when it is zero.
fn feature_value(printed: &str) -> Option<u32> {
    let word = printed.split_once("value:")?.1.split_whitespace().next()?;
    u32::from_str_radix(word.trim_start_matches("0x"), 16).ok()
}
