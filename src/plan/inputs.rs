//! What the command line gives a plan.

use crate::load::Stream;
use crate::steady::SteadyRule;
use crate::units::text;
use anyhow::{Result, bail};
use std::cell::RefCell;
use std::collections::BTreeSet;

#[derive(Debug, Default)]
pub struct PlanInputs {
    /// Load flags: where each load step starts from.
    pub base: Stream,
    pub threads_given: bool,
    pub rule: SteadyRule,
    /// No target is a real one.
    pub only_simulates: bool,
    /// The caller expects the figures that fio would give.
    pub stands_in_for_fio: bool,
    parameters: Vec<(String, String)>,
    /// The names that the plans asked for.
    asked: RefCell<BTreeSet<String>>,
}

impl PlanInputs {
    pub fn new(base: Stream, threads_given: bool, rule: SteadyRule, assignments: &[String]) -> Result<Self> {
        let split = |assignment: &String| match assignment.split_once('=') {
            Some((key, value)) => Ok((text::word(key), value.trim().to_owned())),
            None => bail!("--set {} has no value; write it like --set load=3", text::quoted(assignment)),
        };
        let parameters = assignments.iter().map(split).collect::<Result<_>>()?;
        Ok(Self { base, threads_given, rule, parameters, ..Self::default() })
    }

    /// A flag that makes another load of a step, and does more than say how it is sent or checked.
    pub(super) fn first_load_flag(&self) -> Option<&'static str> {
        let load = Stream { threads: 1, adds_threads: false, ..self.base.clone() };
        let usual = Stream::default().settings();
        let changed = load.settings().into_iter().filter(|setting| !usual.contains(setting));
        changed
            .map(|(key, _)| key)
            .filter(|key| *key != "qd" || load.qd.is_some())
            .find(|key| !["buffered", "slow", "entropy", "verify"].contains(key))
    }

    pub(super) fn parameter(&self, name: &str) -> Option<&str> {
        let name = text::word(name);
        let given = self.parameters.iter().rfind(|(key, _)| *key == name).map(|(_, value)| value.as_str());
        self.asked.borrow_mut().insert(name);
        given
    }

    /// A `--set` that nothing took is a typing error.
    pub fn check_all_used(&self) -> Result<()> {
        let asked = self.asked.borrow();
        let Some((stray, _)) = self.parameters.iter().find(|(key, _)| !asked.contains(key)) else {
            return Ok(());
        };
        let known: Vec<&str> = asked.iter().map(String::as_str).collect();
        bail!("--set {} is no parameter of this plan; {}", text::quoted(stray), text::suggest(stray, &known))
    }
}
