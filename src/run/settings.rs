//! One target's claim on its controller's settings, and what it has to tell of them.

use crate::nvme::Feature;
use crate::plan::Plan;
use crate::record::{Departure, EventKind};
use crate::target::{Controller, SettingState, Target, TargetIndex};
use anyhow::{Result, anyhow};
use std::cell::RefCell;
use std::rc::Rc;
use std::task::Poll;

pub type SharedController = Rc<RefCell<Controller>>;

#[derive(Debug)]
pub enum SettingNews {
    Finding(&'static str),
    Event(EventKind, String),
    Departure(Departure, String),
    /// The plan has changed a setting, or put one back.
    Changed,
    PowerStateSet(u8),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum CacheClaim {
    #[default]
    None,
    Asked,
    /// With how often the controller had been overruled by then.
    Holding(u32),
    /// It is being read again, before the run says that it was off.
    Checking(u32),
    Releasing,
}

#[derive(Default)]
pub struct DriveSettings {
    /// `None` unless the target lies on one drive that has settings.
    controller: Option<SharedController>,
    target: TargetIndex,
    /// Only a whole namespace may turn the cache off: under anything less lies somebody else's data.
    is_namespace: bool,
    cache: CacheClaim,
    /// The power state is the plan's to set, and not the operator's.
    pub plan_sets_power_state: bool,
    /// Every load of the plan asks for the write cache to be off.
    plan_keeps_cache_off: bool,
    /// The last that the plan set, or that the operator set on any target of the controller.
    power_state: Option<u8>,
    asked_power_state: Option<u8>,
    /// What a kill may have left changed, until it is back.
    inherited: Vec<Feature>,
    pub news: Vec<SettingNews>,
}

impl DriveSettings {
    pub fn new(
        controller: Option<SharedController>,
        target: TargetIndex,
        is_namespace: bool,
        plan: &Plan,
    ) -> Self {
        if let Some(controller) = &controller {
            controller.borrow_mut().join(target);
        }
        Self {
            controller,
            target,
            is_namespace,
            plan_sets_power_state: plan.sets_power_state(),
            plan_keeps_cache_off: plan.keeps_cache_off(),
            ..Self::default()
        }
    }

    pub fn has_controller(&self) -> bool {
        self.controller.is_some()
    }

    pub fn changed(&self) -> Vec<(Feature, u32)> {
        self.controller.as_ref().map(|controller| controller.borrow().changed_settings()).unwrap_or_default()
    }

    /// Puts back what was [`DriveSettings::changed`] when the run was cut off.
    pub fn inherit(&mut self, changed: &[(Feature, u32)], target: &Target) {
        let Some(controller) = self.controller.clone() else { return };
        for &(feature, original) in changed {
            if let Err(why) = target.check_settings_allowed() {
                let command = controller.borrow().command_line(feature, original);
                let name = feature.name();
                let message = format!("the {name} may have been left changed, but {why}; or run: {command}");
                self.note(EventKind::Warning, message);
            } else {
                controller.borrow_mut().inherit(feature, original);
                self.inherited.push(feature);
            }
        }
    }

    /// Says whether all that it inherited has been dealt with. Ask until it says so.
    pub fn has_put_back_inherited(&mut self) -> bool {
        let Some(shared) = self.controller.clone() else { return true };
        let mut controller = shared.borrow_mut();
        while let Some(&feature) = self.inherited.last() {
            controller.poll();
            if controller.state(feature) == SettingState::Changing {
                return false;
            }
            match controller.describe_not_restored(feature) {
                Some(failure) => self.note(EventKind::Error, failure),
                None => {
                    self.note(EventKind::Info, format!("the {} is as it was before the run", feature.name()));
                }
            }
            self.inherited.pop();
        }
        true
    }

    pub fn power_state(&self) -> Option<u8> {
        self.power_state
    }

    pub fn set_power_state(&mut self, state: u8) {
        if let Some(controller) = &self.controller {
            controller.borrow_mut().set_power_state(Some(state));
            self.asked_power_state = Some(state);
        }
    }

    pub fn poll(&mut self) {
        let Some(shared) = self.controller.clone() else { return };
        let mut controller = shared.borrow_mut();
        controller.poll();
        if self.plan_sets_power_state {
            return;
        }
        match controller.state(Feature::PowerState) {
            SettingState::Held(state) => {
                let state = state as u8;
                if self.asked_power_state.take().is_some() || self.power_state != Some(state) {
                    self.power_state = Some(state);
                    self.news.push(SettingNews::PowerStateSet(state));
                }
            }
            SettingState::Refused(why) => {
                if let Some(state) = self.asked_power_state.take() {
                    self.note(EventKind::Warning, format!("power state {state} was not set: {why}"));
                }
            }
            _ => {}
        }
    }

    /// Puts the drive in a step's power state, or with `None` back as it was found. Ask until it is ready.
    pub fn hold_power_state(&mut self, state: Option<u8>, target: &Target) -> Poll<Result<()>> {
        let (Some(shared), true) = (self.controller.clone(), self.plan_sets_power_state) else {
            return Poll::Ready(Ok(()));
        };
        let mut controller = shared.borrow_mut();
        if state != self.asked_power_state {
            if state.is_some() {
                target.check_settings_allowed()?;
            }
            controller.set_power_state(state);
            self.asked_power_state = state;
        }
        controller.poll();
        let why = match controller.state(Feature::PowerState) {
            SettingState::Changing => return Poll::Pending,
            SettingState::Held(_) | SettingState::AsFound => {
                if self.power_state != state {
                    self.power_state = state;
                    self.news.push(SettingNews::Changed);
                }
                return Poll::Ready(Ok(()));
            }
            SettingState::Absent => "the drive has no such setting".into(),
            SettingState::Refused(why) | SettingState::Stuck(why) => why,
        };
        Poll::Ready(Err(match state {
            Some(number) => anyhow!("power state {number} was not set: {why}"),
            None => anyhow!("the power state was not put back: {why}"),
        }))
    }

    /// Whether another target has turned the cache off under this one.
    pub fn is_cache_off_unasked(&self) -> bool {
        self.cache == CacheClaim::None
            && self.controller.as_ref().is_some_and(|each| each.borrow().has_turned_cache_off())
    }

    /// Says whether the cache is off, or known to stay as it is. Ask until it says so.
    pub fn turn_cache_off(&mut self, target: &Target) -> bool {
        let (Some(shared), true) = (self.controller.clone(), self.is_namespace) else {
            return self.leave_cache("the target is not a whole NVMe namespace");
        };
        if !target.is_writable() {
            return self.leave_cache("writing to the drive was not allowed");
        }
        let mut controller = shared.borrow_mut();
        if !matches!(self.cache, CacheClaim::Asked | CacheClaim::Holding(_)) {
            if let Err(why) = target.check_settings_allowed() {
                return self.leave_cache(&why.to_string());
            }
            controller.hold_cache_off(self.target, true);
            self.cache = CacheClaim::Asked;
        }
        controller.poll();
        match controller.state(Feature::WriteCache) {
            SettingState::Changing => return false,
            SettingState::Refused(why) => return self.leave_cache(&why),
            _ => {}
        }
        if self.cache == CacheClaim::Asked {
            self.cache = CacheClaim::Holding(controller.times_cache_overruled());
            self.news.push(SettingNews::Changed);
        }
        true
    }

    fn leave_cache(&mut self, why: &str) -> bool {
        let message = format!("the write cache was left as it was, since {why}");
        self.news.push(SettingNews::Departure(Departure::WriteCacheOn, message));
        true
    }

    /// Says whether this target no longer holds the cache off. Ask until it says so. In a `hurry`, the cache is not
    /// read again first.
    pub fn release_cache(&mut self, hurry: bool) -> bool {
        let Some(shared) = self.controller.clone() else { return true };
        let mut controller = shared.borrow_mut();
        loop {
            controller.poll();
            let state = controller.state(Feature::WriteCache);
            match self.cache {
                CacheClaim::None => return true,
                CacheClaim::Holding(overruled) => {
                    if !hurry {
                        controller.check_cache();
                    }
                    self.cache = CacheClaim::Checking(overruled);
                }
                CacheClaim::Checking(_) if state == SettingState::Changing && !hurry => return false,
                CacheClaim::Releasing if state == SettingState::Changing => return false,
                CacheClaim::Asked | CacheClaim::Checking(_) => {
                    if let CacheClaim::Checking(overruled) = self.cache {
                        self.tell_of_cache(&state, controller.times_cache_overruled() > overruled);
                    }
                    controller.hold_cache_off(self.target, false);
                    self.cache = CacheClaim::Releasing;
                }
                CacheClaim::Releasing => {
                    if let Some(failure) = controller.describe_not_restored(Feature::WriteCache) {
                        self.note(EventKind::Error, failure);
                    }
                    self.cache = CacheClaim::None;
                    self.news.push(SettingNews::Changed);
                }
            }
        }
    }

    fn tell_of_cache(&mut self, state: &SettingState, was_overruled: bool) {
        let finding = SettingNews::Finding;
        let departure = |message| SettingNews::Departure(Departure::WriteCacheOn, message);
        self.news.push(match state {
            _ if was_overruled => {
                departure("something else turned the write cache on during the test".into())
            }
            SettingState::Absent => finding("the drive has no volatile write cache"),
            SettingState::Refused(why) => {
                departure(format!("the write cache is not known to have stayed off, since {why}"))
            }
            _ if self.plan_keeps_cache_off => finding("the volatile write cache was off for the test"),
            _ => finding("the volatile write cache was turned off only for the steps that ask for that"),
        });
    }

    /// Gives up its claims, and says whether all that nobody else needs is back. Ask until it says so.
    pub fn leave(&mut self, hurry: bool) -> bool {
        let Some(shared) = self.controller.clone() else { return true };
        if self.cache != CacheClaim::Releasing {
            self.release_cache(hurry);
        }
        if matches!(self.cache, CacheClaim::Checking(_)) {
            return false;
        }
        let mut controller = shared.borrow_mut();
        if self.plan_sets_power_state && self.asked_power_state.take().is_some() {
            controller.set_power_state(None);
        }
        controller.leave(self.target);
        controller.poll();
        let is_changing = |feature| controller.state(feature) == SettingState::Changing;
        controller.has_users() || !(is_changing(Feature::WriteCache) || is_changing(Feature::PowerState))
    }

    /// After [`DriveSettings::leave`], says what is not back.
    pub fn close(&mut self) {
        self.leave(true);
        let Some(shared) = self.controller.take() else { return };
        let controller = shared.borrow();
        for feature in [Feature::WriteCache, Feature::PowerState] {
            if !controller.has_users()
                && let Some(failure) = controller.describe_not_restored(feature)
            {
                self.note(EventKind::Error, failure);
            }
        }
    }

    fn note(&mut self, kind: EventKind, message: String) {
        self.news.push(SettingNews::Event(kind, message));
    }
}
