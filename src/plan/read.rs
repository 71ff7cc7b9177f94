//! Reads a plan from a file or a preset, by the reader that its kind needs.

use super::source::PlanText;
use super::{Plan, PlanInputs, fio, presets, toml};
use anyhow::Result;
use std::path::Path;

const JOB_ENDINGS: &[&str] = &["fio", "job", "ini"];

fn ends_in(path: &Path, endings: &[&str]) -> bool {
    path.extension().is_some_and(|end| endings.iter().any(|known| end.eq_ignore_ascii_case(known)))
}

impl Plan {
    pub fn is_named_like_one(path: &Path) -> bool {
        ends_in(path, JOB_ENDINGS) || ends_in(path, &["toml"])
    }

    pub fn from_file(path: &Path, inputs: &PlanInputs) -> Result<Self> {
        let source = PlanText::read(path)?;
        if ends_in(path, JOB_ENDINGS) { fio::read(source, inputs) } else { toml::read(&source, inputs, 0) }
    }

    pub fn from_preset(name: &str, inputs: &PlanInputs) -> Result<Self> {
        toml::read(&presets::source(name)?, inputs, 0)
    }
}
