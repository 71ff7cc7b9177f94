//! The settings that a run changes on one controller, which all of its namespaces share.
//!
//! Targets say what they want. [`Controller::poll`] sends whichever command brings the controller nearer to that,
//! one at a time, so that putting a setting back never overtakes a change.

use super::admin::{AdminCommand, AdminReply, ControllerAdmin};
use crate::nvme::Feature;
use std::collections::BTreeSet;

/// A target's place on the command line.
pub type TargetIndex = usize;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SettingState {
    AsFound,
    /// A command is under way, or about to be.
    Changing,
    /// It has the value that is wanted.
    Held(u32),
    /// The controller has no such setting.
    Absent,
    /// The change was refused, for this reason.
    Refused(String),
    /// It could not be put back, for this reason.
    Stuck(String),
}

#[derive(Debug)]
struct ControllerSetting {
    feature: Feature,
    /// Only the feature's own bits.
    wanted: Option<u32>,
    /// The whole of the feature's value, from before the first change.
    original: Option<u32>,
    /// The same, from a run that was cut off with the setting changed. It counts once the setting has been read.
    inherited: Option<u32>,
    /// `None` after a command that failed, which may have taken effect all the same.
    current: Option<u32>,
    /// Why nothing more is tried until something else is wanted.
    dead_end: Option<SettingState>,
    /// To be read again, in case something else has changed it.
    in_doubt: bool,
    /// How often something else was found to have changed it.
    times_overruled: u32,
}

impl ControllerSetting {
    fn new(feature: Feature) -> Self {
        Self {
            feature,
            wanted: None,
            original: None,
            inherited: None,
            current: None,
            dead_end: None,
            in_doubt: false,
            times_overruled: 0,
        }
    }

    fn want(&mut self, wanted: Option<u32>) {
        self.wanted = wanted;
        self.dead_end = None;
    }

    fn next_command(&self) -> Option<AdminCommand> {
        let feature = self.feature;
        if self.dead_end.is_some() {
            return None;
        }
        match (self.wanted, self.original) {
            (Some(_), None) => Some(AdminCommand::Read(feature)),
            (None, None) if self.inherited.is_some() => Some(AdminCommand::Read(feature)),
            (Some(_), Some(_)) if self.in_doubt => Some(AdminCommand::Read(feature)),
            (Some(bits), Some(original)) => {
                let value = original & !feature.mask() | bits;
                (self.current != Some(value)).then_some(AdminCommand::Change { feature, value, original })
            }
            (None, Some(original)) if self.current != Some(original) => {
                Some(AdminCommand::Restore { feature, original })
            }
            (None, _) => None,
        }
    }

    fn take_reply(&mut self, command: AdminCommand, reply: AdminReply) {
        self.in_doubt = false;
        match (command, reply) {
            (AdminCommand::Read(_), Ok(Some(value))) => {
                if self.original.is_none() {
                    self.original = Some(self.inherited.take().unwrap_or(value));
                } else if self.current != Some(value) {
                    // Whatever changed it has had the last word, so that is how it is left.
                    self.times_overruled += 1;
                    self.original = Some(value);
                }
                self.current = Some(value);
            }
            (_, Ok(Some(value))) => self.current = Some(value),
            (_, Ok(None)) => self.dead_end = Some(SettingState::Absent),
            (_, Err(error)) if self.wanted.is_none() && self.inherited.is_some() => {
                self.original = self.inherited.take();
                self.dead_end = Some(SettingState::Stuck(error.to_string()));
            }
            (AdminCommand::Restore { .. }, Err(error)) => {
                self.current = None;
                self.dead_end = self.wanted.is_none().then(|| SettingState::Stuck(error.to_string()));
            }
            (_, Err(error)) => {
                self.current = None;
                self.dead_end = self.wanted.is_some().then(|| SettingState::Refused(error.to_string()));
            }
        }
    }
}

pub struct Controller {
    admin: Box<dyn ControllerAdmin>,
    write_cache: ControllerSetting,
    power_state: ControllerSetting,
    under_way: Option<AdminCommand>,
    /// The targets on it that have not ended.
    users: BTreeSet<TargetIndex>,
    /// Those of them that want the write cache off.
    cache_holders: BTreeSet<TargetIndex>,
}

impl Controller {
    pub fn new(admin: Box<dyn ControllerAdmin>) -> Self {
        Self {
            admin,
            write_cache: ControllerSetting::new(Feature::WriteCache),
            power_state: ControllerSetting::new(Feature::PowerState),
            under_way: None,
            users: BTreeSet::new(),
            cache_holders: BTreeSet::new(),
        }
    }

    fn setting(&self, feature: Feature) -> &ControllerSetting {
        if feature == Feature::WriteCache { &self.write_cache } else { &self.power_state }
    }

    /// The settings that may not be as they were found, with the values that put them back.
    pub fn changed_settings(&self) -> Vec<(Feature, u32)> {
        let mut changed = Vec::new();
        for setting in [&self.write_cache, &self.power_state] {
            if let Some(original) = setting.original.or(setting.inherited)
                && (setting.wanted.is_some() || setting.current != Some(original))
            {
                changed.push((setting.feature, original));
            }
        }
        changed
    }

    /// Has a setting put back that an earlier part of the run may have left changed.
    pub fn inherit(&mut self, feature: Feature, original: u32) {
        let setting =
            if feature == Feature::WriteCache { &mut self.write_cache } else { &mut self.power_state };
        setting.inherited = Some(original);
    }

    pub fn command_line(&self, feature: Feature, value: u32) -> String {
        self.admin.command_line(feature, value)
    }

    pub fn join(&mut self, target: TargetIndex) {
        self.users.insert(target);
    }

    /// When the last target leaves, every setting is put back.
    pub fn leave(&mut self, target: TargetIndex) {
        self.hold_cache_off(target, false);
        if self.users.remove(&target) && self.users.is_empty() {
            self.power_state.want(None);
            self.write_cache.want(None);
        }
    }

    pub fn has_users(&self) -> bool {
        !self.users.is_empty()
    }

    /// The cache is off for as long as any target holds it so.
    pub fn hold_cache_off(&mut self, target: TargetIndex, hold: bool) {
        if hold {
            self.cache_holders.insert(target);
        } else {
            self.cache_holders.remove(&target);
        }
        let wanted = if self.cache_holders.is_empty() { None } else { Some(0) };
        if wanted != self.write_cache.wanted {
            self.write_cache.want(wanted);
        }
    }

    /// Has the write cache read again. [`Controller::times_cache_overruled`] rises if it is no longer off.
    pub fn check_cache(&mut self) {
        self.write_cache.in_doubt = matches!(self.state(Feature::WriteCache), SettingState::Held(_));
    }

    pub fn times_cache_overruled(&self) -> u32 {
        self.write_cache.times_overruled
    }

    /// Whether the write cache is off only because a target of this run holds it so.
    pub fn has_turned_cache_off(&self) -> bool {
        self.write_cache.wanted.is_some() && self.write_cache.current != self.write_cache.original
    }

    /// `None` puts it back.
    pub fn set_power_state(&mut self, state: Option<u8>) {
        self.power_state.want(state.map(u32::from));
    }

    pub fn state(&self, feature: Feature) -> SettingState {
        let setting = self.setting(feature);
        let is_under_way = self.under_way.is_some_and(|command| feature_of(command) == feature);
        if is_under_way || setting.next_command().is_some() {
            return SettingState::Changing;
        }
        setting.dead_end.clone().unwrap_or(setting.wanted.map_or(SettingState::AsFound, SettingState::Held))
    }

    /// Takes any reply, and sends the next command that is needed.
    pub fn poll(&mut self) {
        loop {
            if let Some(command) = self.under_way {
                let Some(reply) = self.admin.poll() else { return };
                let is_cache = feature_of(command) == Feature::WriteCache;
                let setting = if is_cache { &mut self.write_cache } else { &mut self.power_state };
                setting.take_reply(command, reply);
            }
            self.under_way = self.write_cache.next_command().or(self.power_state.next_command());
            let Some(command) = self.under_way else { return };
            self.admin.send(command);
        }
    }

    /// For a setting that nobody wants changed, and that is not back: what is wrong, and how to mend it by hand.
    pub fn describe_not_restored(&self, feature: Feature) -> Option<String> {
        let setting = self.setting(feature);
        if setting.wanted.is_some() {
            return None;
        }
        let what = match self.state(feature) {
            SettingState::Stuck(why) => format!("could not be put back, as {why}"),
            SettingState::Changing => "may not have been put back, as nvme-cli has not answered".into(),
            _ => return None,
        };
        Some(format!(
            "the drive's {} {what}; run: {}",
            feature.name(),
            self.admin.command_line(feature, setting.original?)
        ))
    }
}

fn feature_of(command: AdminCommand) -> Feature {
    let (AdminCommand::Read(feature)
    | AdminCommand::Change { feature, .. }
    | AdminCommand::Restore { feature, .. }) = command;
    feature
}
