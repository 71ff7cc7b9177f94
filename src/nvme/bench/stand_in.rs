//! Three releases of nvme-cli, as far as iodyno uses them. Each refuses the names and options that it lacks.

use super::drive::{Answer, BenchDrive};
use crate::nvme::program::NvmeProgram;
use crate::sys::lock;
use crate::sys::tool::ToolFailure;
use crate::units::Nanos;
use std::collections::HashMap;
use std::sync::{Arc, Mutex};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Release {
    V1_9,
    V2_3,
    /// Built without the old names, and set to print JSON by default.
    V3,
}

impl Release {
    pub const ALL: [Self; 3] = [Self::V1_9, Self::V2_3, Self::V3];

    /// The command's name before version 3.
    fn old_name(self, command: &str) -> Option<&str> {
        let renamed = [
            ("id-ctrl", "id ctrl"),
            ("id-ns", "id ns"),
            ("id-uuid", "id uuid"),
            ("smart-log", "log smart"),
            ("endurance-log", "log endurance"),
        ];
        match renamed.into_iter().find(|(old, new)| command == *old || command == *new) {
            Some((old, new)) => ((command == new) == (self == Self::V3)).then_some(old),
            None => Some(command),
        }
    }

    fn takes(self, command: &str, option: &str) -> bool {
        let own: &[&str] = match command {
            "get-log" => &["log-id", "log-len", "raw-binary", "uuid-index", "namespace-id"],
            "admin-passthru" => &["opcode", "cdw10", "data-len", "read", "raw-binary"],
            "get-feature" => &["feature-id"],
            "set-feature" => &["feature-id", "value", "namespace-id"],
            "format" if option == "force" => return self != Self::V1_9,
            "format" => &["namespace-id", "lbaf", "ms", "pi", "pil", "timeout", "ses"],
            "endurance-log" => &["output-format", "group-id"],
            _ => &["output-format"],
        };
        own.contains(&option) || (option == "output-format" && self == Self::V3)
    }
}

pub struct StandIn {
    pub release: Release,
    pub drive: Arc<Mutex<BenchDrive>>,
}

struct Options<'a>(HashMap<&'a str, &'a str>);

impl Options<'_> {
    fn number(&self, name: &str) -> u64 {
        let value = self.0.get(name).copied().unwrap_or("0");
        value.strip_prefix("0x").map_or_else(|| value.parse(), |hex| u64::from_str_radix(hex, 16)).unwrap()
    }
}

impl StandIn {
    fn send(&self, command: &str, node: &str, options: &Options<'_>) -> Answer {
        let mut drive = lock(&self.drive);
        match command {
            "id-ns" => drive.identify(0x00),
            "id-ctrl" => drive.identify(0x01),
            "id-uuid" => drive.identify(0x17),
            "admin-passthru" => drive.identify(options.number("cdw10")),
            "smart-log" => drive.log(0x02, 0, 512),
            "endurance-log" => drive.log(0x09, 0, 512),
            "get-log" => drive.log(
                options.number("log-id") as u8,
                options.number("uuid-index") as u8,
                options.number("log-len") as usize,
            ),
            "get-feature" => {
                let value = drive.feature(options.number("feature-id"))?;
                let prefix = if value == 0 { "00" } else { "0x" };
                Ok(format!("get-feature:0x02 (Some Feature), Current value:{prefix}{value:06x}\n")
                    .into_bytes())
            }
            "set-feature" => drive.set_feature(options.number("feature-id"), options.number("value") as u32),
            "format" => {
                assert_eq!(options.number("lbaf"), 1, "the format in use was not kept");
                drive.format(node)
            }
            _ => panic!("the stand-in has no command {command}"),
        }
    }
}

impl NvmeProgram for StandIn {
    fn run(&self, arguments: &[String], _: Nanos) -> Result<Vec<u8>, ToolFailure> {
        let Some(node) = arguments.iter().position(|argument| argument.starts_with('/')) else {
            return Ok(match self.release {
                Release::V1_9 => "nvme version 1.9\n",
                Release::V2_3 => "nvme version 2.3 (git 2.3)\nlibnvme version 1.3 (git 1.3)\n",
                Release::V3 => "nvme version 3.0 (git 3.0)\nlibnvme version 3.0 (git 3.0)\n",
            }
            .into());
        };
        let typed = arguments[..node].join(" ");
        let command =
            self.release.old_name(&typed).ok_or(ToolFailure::Failed("Invalid sub-command".into()))?;
        let mut options = Options(HashMap::new());
        for argument in &arguments[node + 1..] {
            let (name, value) = argument[2..].split_once('=').unwrap_or((&argument[2..], ""));
            if !self.release.takes(command, name) {
                return Err(ToolFailure::Failed(format!("unrecognized option --{name}")));
            }
            options.0.insert(name, value);
        }
        if command == "format" && self.release != Release::V1_9 && !options.0.contains_key("force") {
            return Err(ToolFailure::Failed("Failed to open: Device or resource busy".into()));
        }
        let answer = self.send(command, &arguments[node], &options);
        let bytes = answer.map_err(|status| ToolFailure::Failed(format!("NVMe status: ({status:#x})")))?;
        if command == "format" && self.release == Release::V2_3 && lock(&self.drive).formats_all {
            return Err(ToolFailure::Failed("failed to set block size to 4096".into()));
        }
        if self.release == Release::V3 && !options.0.contains_key("output-format") {
            return Ok(b"{}\n".to_vec());
        }
        Ok(bytes)
    }
}
