//! nvme-cli itself, and what each of its versions takes.

use crate::sys::tool::{self, ToolFailure};
use crate::units::Nanos;
use std::sync::OnceLock;

pub const TIME_LIMIT: Nanos = Nanos::secs(5);

/// The installed nvme-cli, or a stand-in for one.
pub trait NvmeProgram: Send + Sync {
    /// What it printed.
    fn run(&self, arguments: &[String], limit: Nanos) -> Result<Vec<u8>, ToolFailure>;

    fn version(&self) -> Result<CliVersion, ToolFailure> {
        ask_version(self)
    }
}

fn ask_version(program: &(impl NvmeProgram + ?Sized)) -> Result<CliVersion, ToolFailure> {
    match program.run(&["version".into()], TIME_LIMIT) {
        Ok(printed) => Ok(CliVersion::parse(&String::from_utf8_lossy(&printed)).unwrap_or(CliVersion::USUAL)),
        Err(ToolFailure::Failed(_)) => Ok(CliVersion::USUAL),
        Err(failure) => Err(failure),
    }
}

pub struct InstalledNvme;

impl NvmeProgram for InstalledNvme {
    fn run(&self, arguments: &[String], limit: Nanos) -> Result<Vec<u8>, ToolFailure> {
        tool::run("nvme", arguments, limit)
    }

    fn version(&self) -> Result<CliVersion, ToolFailure> {
        static KNOWN: OnceLock<CliVersion> = OnceLock::new();
        if let Some(version) = KNOWN.get() {
            return Ok(*version);
        }
        let version = ask_version(self)?;
        Ok(*KNOWN.get_or_init(|| version))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct CliVersion {
    major: u32,
    minor: u32,
}

impl CliVersion {
    /// For a program that does not say. The commands of this version are taken by the most others.
    const USUAL: Self = Self { major: 2, minor: 0 };

    /// From `nvme version 2.3 (git 2.3)`.
    fn parse(printed: &str) -> Option<Self> {
        let number = printed.split_once("nvme version ")?.1.split_whitespace().next()?;
        // The alphas and betas of version 3 still have the commands of version 2.
        if number.starts_with("3.0-a") || number.starts_with("3.0-b") {
            return Some(Self { major: 2, minor: 16 });
        }
        let mut parts = number.trim_start_matches('v').split(|c: char| !c.is_ascii_digit());
        Some(Self { major: parts.next()?.parse().ok()?, minor: parts.next()?.parse().ok()? })
    }

    /// `log smart` for `smart-log`, and so on.
    pub fn has_new_names(self) -> bool {
        self.major >= 3
    }

    /// Before this, only the commands that decode a page take `--output-format`.
    pub fn has_output_format_everywhere(self) -> bool {
        self >= Self { major: 2, minor: 6 }
    }

    pub fn has_forced_format(self) -> bool {
        self >= Self { major: 1, minor: 10 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_are_compared_by_number() {
        let traits = |printed| {
            let version = CliVersion::parse(printed).unwrap();
            [version.has_forced_format(), version.has_output_format_everywhere(), version.has_new_names()]
        };
        assert_eq!(traits("nvme version 1.9\n"), [false, false, false]);
        assert_eq!(traits("nvme version 1.16\n"), [true, false, false]);
        assert_eq!(traits("nvme version 2.11 (git 2.11)\nlibnvme version 1.11"), [true, true, false]);
        assert_eq!(traits("nvme version 3.0-b.2 (git 3.0-b.2)"), [true, true, false]);
        assert_eq!(traits("nvme version 3.0-rc1 (git 3.0-rc1)"), [true, true, true]);
        assert_eq!(CliVersion::parse("nonsense"), None);
    }
}
