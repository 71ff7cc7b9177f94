//! Plans: read from TOML or fio job files, fitted to a target, then followed step by step.

mod bind;
mod cursor;
mod estimate;
pub mod export;
mod findings;
mod fio;
pub mod presets;
mod search;
mod source;
mod toml;

pub use bind::Fit;
pub use cursor::{Assignment, PlanCursor};
pub use findings::{DriveRecord, Integrity, SegmentResult, StreamRun, integrity, steadiness};

use crate::load::{self, Stream};
use crate::record::{Action, Finding};
use crate::stats::Metric;
use crate::steady::Rule;
use crate::target::Intent;
use crate::units::{Bytes, Nanos, text};
use anyhow::{Result, bail, ensure};
use findings::{FindingSpec, Selector};
use search::{Search, SearchDial};
use serde::{Deserialize, Serialize};
use std::cell::RefCell;
use std::collections::BTreeSet;
use std::path::Path;

pub const STEP_LIMIT: usize = 10_000;
const JOB_ENDINGS: &[&str] = &["fio", "job", "ini"];

/// What the command line gives a plan.
#[derive(Debug, Default)]
pub struct Inputs {
    /// Load flags: where each load step starts from.
    pub base: Stream,
    pub threads_given: bool,
    pub rule: Rule,
    parameters: Vec<(String, String)>,
    /// The names that the plans asked for.
    asked: RefCell<BTreeSet<String>>,
}

impl Inputs {
    pub fn new(base: Stream, threads_given: bool, rule: Rule, assignments: &[String]) -> Result<Self> {
        let split = |assignment: &String| match assignment.split_once('=') {
            Some((key, value)) => Ok((text::word(key), value.trim().to_owned())),
            None => bail!("--set {} has no value; write it like --set load=3", text::quoted(assignment)),
        };
        let parameters = assignments.iter().map(split).collect::<Result<_>>()?;
        Ok(Self { base, threads_given, rule, parameters, asked: RefCell::default() })
    }

    fn parameter(&self, name: &str) -> Option<&str> {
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

#[derive(Clone, Debug, Default)]
pub struct Plan {
    pub title: String,
    pub purpose: String,
    /// How long it takes, in the author's words.
    pub takes: Option<String>,
    pub blocks: Vec<Block>,
    /// Said once before the run: what was ignored, or read in a surprising way.
    pub notes: Vec<String>,
    /// The load settings that its steps give.
    pub keys_set: BTreeSet<String>,
}

/// One `[[step]]` table, with its sweeps expanded.
#[derive(Clone, Debug, Default)]
pub struct Block {
    /// The preset or file that it comes from.
    pub plan: String,
    /// File and line, for messages.
    pub origin: String,
    pub steps: Vec<Step>,
    pub flow: Flow,
    specs: Vec<FindingSpec>,
    pub precondition: bool,
    /// Done once for all the plans of a run that name it, until the next purge.
    shared: Option<String>,
    only_if_unwritten: bool,
    small_blocks: SmallBlocks,
    /// A sweep with no last value, which runs until its rates are not held.
    pub open_ended: bool,
    stop_after_missed: Option<u32>,
    pub write_cache_off: bool,
    pub telemetry_off: bool,
    departures: Vec<Finding>,
    /// Its steps were dropped when the plan was fitted.
    left_out: bool,
}

#[derive(Clone, Debug, Default)]
pub enum Flow {
    #[default]
    Once,
    Times(u32),
    UntilSteady {
        tracks: Vec<(Selector, Metric)>,
        max_rounds: usize,
    },
    Search(Search),
}

/// What becomes of a block size under the target's sector.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum SmallBlocks {
    #[default]
    Refuse,
    Skip,
    RoundUp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    pub label: Option<String>,
    pub action: Action,
    pub streams: Vec<Stream>,
    pub sweep: Vec<(String, String)>,
    pub warmup: Option<Nanos>,
    pub duration: Option<Nanos>,
    pub until_steady: bool,
    pub rule: Rule,
    pub max_backlog: Option<Nanos>,
    /// Ends by reading back what it wrote.
    pub read_back: bool,
    /// Threads that may be cut to the host's cores.
    pub max_threads: Option<u32>,
}

impl Step {
    pub fn new(action: Action, streams: Vec<Stream>, rule: Rule) -> Self {
        Self {
            label: None,
            action,
            streams,
            sweep: Vec::new(),
            warmup: None,
            duration: None,
            until_steady: false,
            rule,
            max_backlog: None,
            read_back: false,
            max_threads: None,
        }
    }

    pub fn label(&self) -> String {
        self.label.clone().unwrap_or_else(|| match self.action {
            Action::Load => load::describe(&self.streams),
            action => action.name().into(),
        })
    }

    pub fn writes(&self) -> bool {
        self.streams.iter().any(Stream::writes)
    }

    pub fn verifies(&self) -> bool {
        self.streams.iter().any(|stream| stream.verify)
    }

    /// Whether it checks data, which asks for a verdict on integrity. Stamping alone does not.
    pub fn checks_data(&self) -> bool {
        self.streams.iter().any(|stream| stream.verify && (stream.reads() || self.read_back))
    }

    /// The permission that it needs.
    pub fn intent(&self) -> Option<Intent> {
        if self.action == Action::Purge {
            Some(Intent::Purge)
        } else {
            self.writes().then_some(Intent::Write)
        }
    }
}

fn ends_in(path: &Path, endings: &[&str]) -> bool {
    path.extension().is_some_and(|end| endings.iter().any(|known| end.eq_ignore_ascii_case(known)))
}

impl Plan {
    pub fn of(step: Step) -> Self {
        Self {
            title: step.label(),
            blocks: vec![Block { steps: vec![step], ..Block::default() }],
            ..Self::default()
        }
    }

    pub fn is_named_like_one(path: &Path) -> bool {
        ends_in(path, JOB_ENDINGS) || ends_in(path, &["toml"])
    }

    pub fn from_file(path: &Path, inputs: &Inputs) -> Result<Self> {
        let source = source::Source::read(path)?;
        if ends_in(path, JOB_ENDINGS) { fio::read(source, inputs) } else { toml::read(&source, inputs, 0) }
    }

    /// Runs another plan after this one.
    pub fn append(&mut self, next: Self) -> Result<()> {
        self.title =
            if self.blocks.is_empty() { next.title } else { format!("{}; {}", self.title, next.title) };
        self.blocks.extend(next.blocks);
        self.notes.extend(next.notes);
        self.keys_set.extend(next.keys_set);
        self.check_size()
    }

    fn check_size(&self) -> Result<()> {
        let count = self.blocks.iter().map(|block| block.steps.len().max(1)).sum::<usize>();
        ensure!(
            count <= STEP_LIMIT,
            "the plan expands to more than the limit of {STEP_LIMIT} steps; split it"
        );
        Ok(())
    }

    pub fn steps(&self) -> impl Iterator<Item = &Step> {
        self.blocks.iter().flat_map(|block| &block.steps)
    }

    /// The permission that it needs. A fill that is done only where allowed needs none until it is fitted.
    pub fn intent(&self) -> Option<Intent> {
        let sure = self.blocks.iter().filter(|block| !block.only_if_unwritten).flat_map(|block| &block.steps);
        sure.filter_map(Step::intent).max()
    }

    /// The size of a file to make for it, where every stream gives its own, as in most fio jobs.
    pub fn file_size(&self) -> Option<Bytes> {
        let reaches: Option<Vec<Bytes>> =
            self.steps().flat_map(|step| &step.streams).map(Stream::reach).collect();
        reaches?.into_iter().max()
    }

    pub fn fills_if_unwritten(&self) -> bool {
        self.blocks.iter().any(|block| block.only_if_unwritten)
    }
}

#[cfg(test)]
mod tests;
