//! Reads a plan from a file or a preset, by the reader that its kind needs.

use super::source::PlanText;
use super::{Plan, PlanInputs, fio, presets, toml};
use anyhow::Result;
use std::path::Path;

const JOB_ENDINGS: &[&str] = &["fio", "job", "ini"];

fn ends_in(path: &Path, endings: &[&str]) -> bool {
    path.extension().is_some_and(|end| endings.iter().any(|known| end.eq_ignore_ascii_case(known)))
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Form {
    Plan,
    FioJob,
}

/// A plan has `[[step]]` tables, and a job file sections of other names. `None` for a text with neither.
fn form_of(source: &PlanText) -> Option<Form> {
    let mut form = None;
    for line in source.text.lines() {
        let line = line.split([';', '#']).next().unwrap_or_default().trim();
        if line.starts_with("[[") {
            return Some(Form::Plan);
        }
        let Some(name) = line.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) else { continue };
        let first_word = name.split('.').next().unwrap_or_default().trim().to_lowercase();
        if !["params", "step"].contains(&first_word.as_str()) && !name.contains([',', '"', '\'']) {
            form = Some(Form::FioJob);
        }
    }
    form
}

impl Plan {
    /// By its name or, if it is small, by what it holds.
    pub fn looks_like_one(path: &Path) -> bool {
        let is_small = path.metadata().is_ok_and(|meta| meta.is_file() && meta.len() < 1 << 16);
        let has_form = is_small && PlanText::read(path).is_ok_and(|source| form_of(&source).is_some());
        has_form || ends_in(path, JOB_ENDINGS) || ends_in(path, &["toml"])
    }

    pub fn from_file(path: &Path, inputs: &PlanInputs) -> Result<Self> {
        let source = PlanText::read(path)?;
        let by_name = if ends_in(path, JOB_ENDINGS) { Form::FioJob } else { Form::Plan };
        match form_of(&source).unwrap_or(by_name) {
            Form::Plan => toml::read(&source, inputs, 0),
            Form::FioJob => fio::read(&source, inputs),
        }
    }

    pub fn from_preset(name: &str, inputs: &PlanInputs) -> Result<Self> {
        toml::read(&presets::source(name)?, inputs, 0)
    }
}
