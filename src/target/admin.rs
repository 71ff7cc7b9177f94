//! Commands that read and change a controller's settings, and how they reach a real one.

use crate::nvme::{Feature, NvmeCli};
use crate::sys::tool::{self, UndoOnExit};
use crate::sys::{Background, BlockDevice};
use anyhow::{Result, anyhow};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AdminCommand {
    Read(Feature),
    Change { feature: Feature, value: u32, original: u32 },
    Restore { feature: Feature, original: u32 },
}

/// A setting's value after a command, or `None` if the controller has no such setting.
pub type AdminReply = Result<Option<u32>>;

/// One command at a time. A dying drive can hold one for ever, so neither call waits.
pub trait ControllerAdmin {
    fn send(&mut self, command: AdminCommand);

    /// The reply to the last command, once.
    fn poll(&mut self) -> Option<AdminReply>;

    /// How the user can set a feature by hand.
    fn command_line(&self, feature: Feature, value: u32) -> String;
}

/// Through nvme-cli.
pub struct NvmeAdmin {
    nvme: NvmeCli,
    running: Option<(AdminCommand, Background<Option<u32>>)>,
    /// For each setting that is changed, what puts it back if this process dies.
    undos: Vec<(Feature, UndoOnExit)>,
}

impl NvmeAdmin {
    pub fn new(namespace: &BlockDevice) -> Self {
        Self { nvme: NvmeCli(namespace.node()), running: None, undos: Vec::new() }
    }
}

fn carry_out(nvme: &NvmeCli, command: AdminCommand) -> Result<Option<u32>, tool::ToolFailure> {
    match command {
        AdminCommand::Read(Feature::WriteCache) if !nvme.identity()?.has_write_cache => Ok(None),
        AdminCommand::Read(feature) => nvme.feature(feature).map(Some),
        AdminCommand::Change { feature, value, .. } => nvme.set_feature(feature, value).map(|()| Some(value)),
        AdminCommand::Restore { feature, original } => match nvme.set_feature(feature, original) {
            // A command that failed may still have taken effect.
            Err(failure) if nvme.feature(feature) != Ok(original) => Err(failure),
            _ => Ok(Some(original)),
        },
    }
}

impl ControllerAdmin for NvmeAdmin {
    fn send(&mut self, command: AdminCommand) {
        if let AdminCommand::Change { feature, original, .. } = command
            && self.undos.iter().all(|(changed, _)| *changed != feature)
            && let Some(undo) = UndoOnExit::arm("nvme", &self.nvme.set_feature_arguments(feature, original))
        {
            self.undos.push((feature, undo));
        }
        let nvme = self.nvme.clone();
        let work = move || carry_out(&nvme, command).map_err(|failure| anyhow!("nvme-cli {failure}"));
        self.running = Some((command, Background::start(work)));
    }

    fn poll(&mut self) -> Option<AdminReply> {
        let reply = self.running.as_ref()?.1.poll()?;
        if let Some((AdminCommand::Restore { feature, .. }, _)) = self.running.take() {
            for (_, undo) in self.undos.extract_if(.., |(changed, _)| *changed == feature) {
                undo.disarm();
            }
        }
        Some(reply)
    }

    fn command_line(&self, feature: Feature, value: u32) -> String {
        format!("nvme {}", self.nvme.set_feature_arguments(feature, value).join(" "))
    }
}
