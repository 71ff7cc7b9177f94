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
    /// The keys of those that were typed.
    pub load_flags: Vec<&'static str>,
    pub rule: SteadyRule,
    /// No target is a real one.
    pub only_simulates: bool,
    /// The caller expects the figures that fio would give.
    pub stands_in_for_fio: bool,
    /// The jobs choose their own files, as in an fio command.
    pub names_targets: bool,
    parameters: Vec<(String, String)>,
    /// The names that the plans asked for.
    asked: RefCell<BTreeSet<String>>,
}

impl PlanInputs {
    /// The load flags that fills and fio's jobs take too.
    pub const FOR_EVERY_STEP: [&str; 3] = ["buffered", "slow", "verify"];

    pub fn new(
        base: Stream,
        load_flags: Vec<&'static str>,
        rule: SteadyRule,
        assignments: &[String],
    ) -> Result<Self> {
        let split = |assignment: &String| match assignment.split_once('=') {
            Some((key, value)) => Ok((text::word(key), value.trim().to_owned())),
            None => bail!("--set {} has no value; write it like --set load=3", text::quoted(assignment)),
        };
        let parameters = assignments.iter().map(split).collect::<Result<_>>()?;
        Ok(Self { base, load_flags, rule, parameters, ..Self::default() })
    }

    pub fn load_flag_beside(&self, allowed: &[&str]) -> Option<&'static str> {
        self.load_flags.iter().copied().find(|key| !allowed.contains(key))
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
