//! Commands that read and change a controller's settings, and how they reach a real one.

use crate::nvme::{Feature, NvmeCli};
use crate::sys::Background;
use crate::sys::tool::{self, UndoOnExit};
use anyhow::{Result, anyhow};
use std::fs::{File, TryLockError};
use std::path::PathBuf;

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
    /// The controller's folder in sysfs.
    folder: PathBuf,
    /// On that folder, from the reading of the power state until it is back.
    power_state_lock: Option<File>,
    running: Option<(AdminCommand, Background<Option<u32>>)>,
    /// For each setting that is changed, what puts it back if this process dies.
    undos: Vec<(Feature, UndoOnExit)>,
}

impl NvmeAdmin {
    pub fn new(nvme: NvmeCli, folder: PathBuf) -> Self {
        Self { nvme, folder, power_state_lock: None, running: None, undos: Vec::new() }
    }

    /// A second run would take the first one's power state for the drive's own, and put that back.
    fn lock_power_state(&mut self) -> Result<()> {
        if self.power_state_lock.is_none() {
            let folder = File::open(&self.folder)?;
            if let Err(TryLockError::WouldBlock) = folder.try_lock() {
                return Err(anyhow!("another run has set this drive's power state; wait for it to end"));
            }
            self.power_state_lock = Some(folder);
        }
        Ok(())
    }
}

/// A drive may accept a setting and ignore it. One that has gone to sleep shows no power state to compare.
fn read_back(nvme: &NvmeCli, feature: Feature, value: u32) -> Result<Option<u32>, tool::ToolFailure> {
    let found = nvme.feature(feature)? & feature.mask();
    if found == value & feature.mask()
        || (feature == Feature::PowerState && !nvme.identity()?.is_operational(found))
    {
        return Ok(Some(value));
    }
    Err(tool::ToolFailure::Failed(match feature {
        Feature::PowerState => format!("the drive stayed in power state {found}"),
        _ => format!("the drive kept its {} as it was", feature.name()),
    }))
}

fn carry_out(nvme: &NvmeCli, command: AdminCommand) -> Result<Option<u32>, tool::ToolFailure> {
    match command {
        AdminCommand::Read(Feature::WriteCache) if !nvme.identity()?.has_write_cache => Ok(None),
        AdminCommand::Read(Feature::PowerState) => {
            let value = nvme.feature(Feature::PowerState)?;
            // An idle drive is found asleep. Putting that back would undo nothing, since the next I/O returns it to
            // the last state in which it worked. So it is given the state in which it starts.
            let is_asleep = !nvme.identity()?.is_operational(value & Feature::PowerState.mask());
            Ok(Some(if is_asleep { value & !Feature::PowerState.mask() } else { value }))
        }
        AdminCommand::Read(feature) => nvme.feature(feature).map(Some),
        AdminCommand::Change { feature, value, .. } => {
            nvme.set_feature(feature, value)?;
            read_back(nvme, feature, value)
        }
        AdminCommand::Restore { feature, original } => match nvme.set_feature(feature, original) {
            // A command that failed may still have taken effect.
            Err(failure) => read_back(nvme, feature, original).map_err(|_| failure),
            Ok(()) => read_back(nvme, feature, original),
        },
    }
}

impl ControllerAdmin for NvmeAdmin {
    fn send(&mut self, command: AdminCommand) {
        if command == AdminCommand::Read(Feature::PowerState)
            && let Err(why) = self.lock_power_state()
        {
            self.running = Some((command, Background::start(move || Err(why))));
            return;
        }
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
            if let Some(folder) = self.power_state_lock.take_if(|_| feature == Feature::PowerState) {
                // Closing would not do, while a child that is being started shares it.
                let _ = folder.unlock();
            }
        }
        Some(reply)
    }

    fn command_line(&self, feature: Feature, value: u32) -> String {
        format!("nvme {}", self.nvme.set_feature_arguments(feature, value).join(" "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::nvme::bench::{Bench, BenchDrive, Release};
    use crate::target::{Controller, SettingState};

    fn settle(controller: &mut Controller, feature: Feature) -> SettingState {
        while controller.state(feature) == SettingState::Changing {
            controller.poll();
            std::thread::yield_now();
        }
        controller.state(feature)
    }

    fn controller_of(bench: &Bench) -> Controller {
        let mut controller =
            Controller::new(Box::new(NvmeAdmin::new(bench.nvme(), bench.path("pci/nvme/nvme7"))));
        controller.join(0);
        controller
    }

    #[test]
    fn a_drive_that_was_found_asleep_is_not_left_working_in_a_slow_state() {
        for release in Release::ALL {
            let bench = Bench::through(
                release,
                BenchDrive { has_apst: true, is_asleep: true, ..BenchDrive::default() },
            );
            let mut controller = controller_of(&bench);
            controller.set_power_state(Some(2));
            assert_eq!(settle(&mut controller, Feature::PowerState), SettingState::Held(2), "{release:?}");
            assert_eq!(bench.drive().working_state, 2);
            controller.leave(0);
            assert_eq!(settle(&mut controller, Feature::PowerState), SettingState::AsFound);
            assert_eq!(bench.drive().working_state, 0);
        }
    }

    #[test]
    fn a_power_state_that_is_taken_and_ignored_does_not_count_as_set() {
        let bench = Bench::new(BenchDrive { ignores_power_state: true, ..BenchDrive::default() });
        let mut controller = controller_of(&bench);
        controller.set_power_state(Some(1));
        let state = settle(&mut controller, Feature::PowerState);
        assert!(
            matches!(&state, SettingState::Refused(why) if why.contains("stayed in power state 0")),
            "{state:?}"
        );
        controller.leave(0);
        settle(&mut controller, Feature::PowerState);
    }

    #[test]
    fn a_setting_that_is_put_back_is_read_back() {
        let bench = Bench::new(BenchDrive::default());
        let mut controller = controller_of(&bench);
        controller.set_power_state(Some(1));
        settle(&mut controller, Feature::PowerState);
        bench.drive().ignores_power_state = true;
        controller.leave(0);
        assert!(matches!(settle(&mut controller, Feature::PowerState), SettingState::Stuck(_)));
    }

    #[test]
    fn a_second_run_cannot_set_the_power_state_while_the_first_has() {
        let bench = Bench::new(BenchDrive::default());
        let mut first = controller_of(&bench);
        let mut second = controller_of(&bench);
        first.set_power_state(Some(1));
        settle(&mut first, Feature::PowerState);
        second.set_power_state(Some(2));
        let state = settle(&mut second, Feature::PowerState);
        assert!(matches!(&state, SettingState::Refused(why) if why.contains("another run")), "{state:?}");
        for controller in [&mut first, &mut second] {
            controller.leave(0);
            settle(controller, Feature::PowerState);
        }
        assert_eq!(bench.drive().working_state, 0);
    }

    #[test]
    fn every_version_turns_the_write_cache_off_and_back() {
        for release in Release::ALL {
            let bench = Bench::through(release, BenchDrive::default());
            let mut controller = controller_of(&bench);
            for hold in [true, false] {
                controller.hold_cache_off(0, hold);
                settle(&mut controller, Feature::WriteCache);
                assert_eq!(bench.drive().cache_is_off, hold, "{release:?}");
            }
        }
    }
}
