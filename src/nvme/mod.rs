//! NVMe admin commands, through nvme-cli. Its JSON changes with its version, so the binary pages are read.
//!
//! [`program`] runs nvme-cli and knows its version, and [`cli`] spells each command for that version. [`pages`]
//! decodes what comes back, and [`logs`] finds out which of the optional logs a drive has.

#[cfg(test)]
pub mod bench;
mod cli;
mod logs;
pub mod pages;
mod program;

pub use cli::{NvmeCli, Page};
pub use logs::OptionalLogs;

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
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
