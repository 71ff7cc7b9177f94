//! The witness: what was written, and how far the drive's promises reached. docs/powercut.md has its form.

use super::{PowerRecord, canary};
use crate::engine::Expected;
use crate::load::{BLOCK_LIMIT, Pattern, Region, Stream};
use crate::payload::stamp::UNIT;
use crate::record::Promise;
use crate::store;
use crate::target::{TargetIdentity, TargetInfo};
use crate::units::{Bytes, text};
use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use xxhash_rust::xxh3::xxh3_64_with_seed;

pub(super) const STANDARD_STREAM: &str = "-";
/// How the first line of a test begins.
pub(super) const TEST_MARK: &str = "{\"iodyno_witness_1\":";
const LINE_LIMIT: Bytes = Bytes::mib(1);
const ENDING_UNKNOWN: &str = "nothing says whether the run was still writing, since the host's own witness is not here; \
    check on the same host, as the same user and with the same XDG_STATE_HOME";
const HOST_OUTLIVED_RUN: &str = "the host still has a file that the run never synced, so the run is still going or was killed, \
    and a process that is only killed loses nothing. If the host did lose its power, set XDG_STATE_HOME to a file system that \
    holds writes back, as ext4 and XFS usually do, and test again";

/// The cuts of a series that have passed their checks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CleanCuts {
    pub cuts: u32,
    pub promised_writes: u64,
    /// Blocks that tore between sectors.
    #[serde(default)]
    pub torn: u64,
}

/// All that is known before the first write.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CutTest {
    pub run: u64,
    pub promise: Promise,
    pub typed: String,
    pub target: TargetInfo,
    pub identity: TargetIdentity,
    /// So much of the region is overwritten, from its start. The rest is only prepared.
    pub overwritten: Bytes,
    pub block: Bytes,
    /// What the drive promises to write whole.
    pub sector: Bytes,
    pub pattern: Pattern,
    pub writers: u32,
    pub seed: u64,
    pub power: PowerRecord,
    pub earlier: CleanCuts,
}

/// How the overwriting ended, as its run saw it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    /// By the user, a signal or its duration, with the target well.
    Stopped,
    /// The host kept the run from writing, so the drive lay idle.
    HeldUp,
    /// The process died, and its host lived on.
    Killed,
    /// The target failed I/O or fell silent, and was not seen to vanish.
    Faltered,
    /// It then could not be read either.
    Vanished,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Line {
    #[serde(rename = "iodyno_witness_1")]
    Test(Box<CutTest>),
    Promised(Vec<u64>),
    /// Whether the run's process is stopped from now on, as by Ctrl-Z.
    Suspended(bool),
    End(Ending),
}

impl Line {
    /// Its checksum ties it to its test. That of a test's own line has no `run`.
    pub(super) fn spelled(&self, run: u64) -> String {
        let json = serde_json::to_string(self).unwrap_or_default();
        format!("{json} {:016x}\n", xxh3_64_with_seed(json.as_bytes(), run))
    }

    fn parse(line: &[u8], run: u64) -> Option<Self> {
        let (json, checksum) = str::from_utf8(line).ok()?.rsplit_once(' ')?;
        let json = json.trim_end();
        let is_whole = u64::from_str_radix(checksum, 16) == Ok(xxh3_64_with_seed(json.as_bytes(), run));
        if is_whole { serde_json::from_str(json).ok() } else { None }
    }
}

/// The last test in a witness.
#[derive(Clone, Debug)]
pub struct Witness {
    pub test: CutTest,
    /// For each writer. It is empty until the region has been prepared.
    pub promised: Vec<u64>,
    end: Option<Ending>,
    is_suspended: bool,
}

/// A witness may be a copy, or come from a pipe whose reader went first. So the host keeps a witness of its own, of the ending and the last count.
pub(super) fn hosts_own_witness(run: u64) -> Result<PathBuf> {
    Ok(store::folder::path()?.join(format!("{run:016x}.witness")))
}

impl CutTest {
    fn is_possible(&self) -> bool {
        let region = self.target.region;
        let is_in_units = |size: Bytes| size.0 > 0 && size.0.is_multiple_of(UNIT as u64);
        is_in_units(self.block)
            && is_in_units(self.sector)
            && self.block <= BLOCK_LIMIT
            && self.overwritten.0.is_multiple_of(self.block.0)
            && (1..=self.overwritten.0 / self.block.0).contains(&self.writers.into())
            && self.overwritten.0 <= region.len
            && region.start.checked_add(region.len).is_some()
    }
}

impl Witness {
    pub fn read(path: &Path) -> Result<Self> {
        if path == Path::new(STANDARD_STREAM) {
            return Self::parse(std::io::stdin().lock()).context("the witness on stdin");
        }
        let file = File::open(path).map_err(|error| anyhow!(text::cause(&error)));
        let witness = file.and_then(|file| Self::parse(BufReader::new(file)));
        witness.with_context(|| format!("the witness {}", text::plain(&path.to_string_lossy())))
    }

    fn parse(mut source: impl BufRead) -> Result<Self> {
        let mut last: Option<Self> = None;
        let mut first_damaged = None;
        let mut bytes = Vec::new();
        for number in 1u64.. {
            bytes.clear();
            let read = source.by_ref().take(LINE_LIMIT.0).read_until(b'\n', &mut bytes);
            if read.map_err(|error| anyhow!(text::cause(&error)))? == 0 {
                break;
            }
            ensure!(
                bytes.len() < LINE_LIMIT.0 as usize,
                "it is no witness; name the file that the test wrote"
            );
            let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).trim_ascii();
            let begins_test = text.starts_with(TEST_MARK.as_bytes());
            let run = if begins_test { 0 } else { last.as_ref().map_or(0, |witness| witness.test.run) };
            match (Line::parse(text, run), &mut last) {
                (Some(Line::Test(test)), _) if test.is_possible() => {
                    last = Some(Self { test: *test, promised: Vec::new(), end: None, is_suspended: false });
                    first_damaged = None;
                }
                (Some(Line::Promised(counts)), Some(witness))
                    if counts.len() == witness.test.writers as usize =>
                {
                    witness.promised = counts;
                }
                (Some(Line::Suspended(is_so)), Some(witness)) => witness.is_suspended = is_so,
                (Some(Line::End(ending)), Some(witness)) => witness.end = Some(ending),
                _ if text.is_empty() => {}
                // A cut may fall within a line. If that began a new test, the one before no longer stands.
                _ if !bytes.ends_with(b"\n") && !begins_test => {}
                _ => first_damaged = first_damaged.or(Some(number)),
            }
        }
        match (last, first_damaged) {
            (Some(witness), None) => Ok(witness),
            (Some(_), Some(line)) => {
                bail!("its line {line} is damaged, so it proves nothing; run the test again")
            }
            (None, Some(_)) => {
                bail!("it is no witness, or its first line is damaged; name the file that the test wrote")
            }
            (None, None) => bail!("it holds no test, so nothing says what was promised; run the test again"),
        }
    }

    fn hosts_own(&self) -> Option<Self> {
        hosts_own_witness(self.test.run).and_then(|path| Self::read(&path)).ok()
    }

    /// For one that has lost its tail, where the host saw the run end.
    pub fn catch_up_with_host(&mut self) {
        let on_host = self.hosts_own().map(|own| own.promised).unwrap_or_default();
        for (count, hosts_count) in self.promised.iter_mut().zip(on_host) {
            *count = hosts_count.max(*count);
        }
    }

    /// `None` if the run was still writing when its host went down, or is yet. An error if nothing can tell.
    pub fn ending(&self) -> Result<Option<Ending>, &'static str> {
        let on_host = self.hosts_own();
        let best_informed = on_host.as_ref().unwrap_or(self);
        let ending = self.end.or(best_informed.end).or(best_informed.is_suspended.then_some(Ending::HeldUp));
        if ending.is_none() && canary::has_survived(self.test.run) {
            return Err(HOST_OUTLIVED_RUN);
        }
        if ending.is_none() && on_host.is_none() {
            return Err(ENDING_UNKNOWN);
        }
        Ok(ending)
    }

    pub fn promised_writes(&self) -> u64 {
        self.promised.iter().copied().fold(0, u64::saturating_add)
    }

    pub fn expected(&self) -> Expected {
        let CutTest { run, target, overwritten, block, pattern, seed, .. } = &self.test;
        let stream = Stream { block: *block, pattern: *pattern, ..Stream::default() };
        let overwritten = Region { len: overwritten.0, ..target.region };
        Expected::new(*run, &stream, overwritten, self.test.sector.0, *seed, self.promised.clone())
    }
}
