//! Whole runs on a simulated clock, over drives that hold their data and go wrong on cue.
//!
//! A seed gives a [`scenario`]: a plan or a load, targets, faults, keys, signals, kills and screens. The [`harness`]
//! runs it in the real session, with the real guard on real files, and resumes it where it is cut off. Only the
//! [`drive`] and its [`admin`] side stand in. Then the [`invariants`] hold what the run recorded against what the drives saw.
//!
//! `IODYNO_SEEDS=7..8` chooses the seeds.

mod admin;
mod dice;
mod drive;
mod harness;
mod invariants;
mod scenario;

use super::{PreparedRun, RunOptions};
use crate::plan::{Plan, PlanInputs, Requirement, Step};
use crate::record::SegmentKind;
use crate::steady::SteadyRule;
use crate::target::Consent;
use crate::units::{Bytes, Nanos, SizeOrPercent};
use dice::Dice;
use harness::Harness;
use scenario::{REQUIRED, Scenario, TARGET_KIB, TRACE, Work};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

const USUAL_SEEDS: Range<u64> = 0..400;

fn target_paths(scenario: &Scenario, folder: &Path) -> Vec<PathBuf> {
    (0..scenario.targets.len()).map(|index| folder.join(format!("target{index}"))).collect()
}

fn options(scenario: &Scenario, folder: &Path, seed: u64) -> RunOptions {
    let trace = folder.join("trace");
    std::fs::write(&trace, scenario::trace()).unwrap();
    let with_trace = |text: &str| text.replace(TRACE, trace.to_str().unwrap());
    let work = match &scenario.work {
        Work::Manual { settings, until_steady, .. } => {
            let rule = SteadyRule { round: Nanos::millis(200), min_fills: 0.0, ..SteadyRule::default() };
            let step =
                Step::new(SegmentKind::Load, vec![crate::testing::stream(&with_trace(settings))], rule);
            super::Work::Manual(Step { until_steady: *until_steady, ..step })
        }
        Work::Plan { tables, cache_off } => {
            let mut toml = String::from(if *cache_off { "write_cache = 'off'\n" } else { "" });
            for table in tables {
                toml += &format!("[[step]]\n{}", table.toml);
            }
            std::fs::write(folder.join("plan.toml"), with_trace(&toml)).unwrap();
            super::Work::Plan(Plan::from_file(&folder.join("plan.toml"), &PlanInputs::default()).unwrap())
        }
    };
    RunOptions {
        offset: Some(SizeOrPercent::Bytes(Bytes::kib(scenario.offset_kib))),
        size: Some(SizeOrPercent::Bytes(Bytes::kib(scenario.size_kib))),
        duration: scenario.duration,
        in_turn: scenario.in_turn,
        consent: Consent::from_flags(scenario.allow_writes, &[]),
        on_screen: true,
        precondition: scenario.precondition(),
        required: if scenario.requires { Requirement::parse_list(REQUIRED).unwrap() } else { Vec::new() },
        seed,
        ..RunOptions::new(target_paths(scenario, folder), work, String::new())
    }
}

fn simulate(scenario: &Scenario, seed: u64, dice: &mut Dice) {
    // Beside the build, since the usual folder for such files may have no direct I/O.
    let folder = tempfile::tempdir_in(std::env::current_exe().unwrap().parent().unwrap()).unwrap();
    let paths = target_paths(scenario, folder.path());
    for (spec, path) in scenario.targets.iter().zip(&paths) {
        if spec.is_foreign {
            std::fs::write(path, vec![0x5a; (TARGET_KIB << 10) as usize]).unwrap();
        }
    }
    let mut options = options(scenario, folder.path(), seed);
    options.read_traces().unwrap();
    let writes = match &options.work {
        super::Work::Manual(step) => step.intent().is_some() || options.precondition.is_some(),
        super::Work::Plan(_) => scenario.tables().iter().any(|table| table.writes),
    };
    let must_refuse = writes && !scenario.allow_writes && scenario.targets.iter().any(|spec| spec.is_foreign);
    match PreparedRun::with_power_states(options, |_| Ok(admin::POWER_STATES.into()), &mut |_, _, _| true) {
        Ok(prepared) => {
            assert!(!must_refuse, "a run that writes to somebody else's file was let in");
            let ended = Harness::new(scenario, paths, dice).run(prepared);
            invariants::hold_at_the_end(scenario, &ended);
        }
        Err(error) => assert!(must_refuse, "{error:#}"),
    }
}

fn seeds() -> Range<u64> {
    let Ok(range) = std::env::var("IODYNO_SEEDS") else { return USUAL_SEEDS };
    let (first, end) = range.split_once("..").expect("IODYNO_SEEDS is a range, as in 0..50000");
    first.parse().unwrap()..end.parse().unwrap()
}

#[test]
fn the_invariants_hold_for_every_seed() {
    let seeds = seeds();
    let next = AtomicU64::new(seeds.start);
    let work = || {
        loop {
            let seed = next.fetch_add(1, Ordering::Relaxed);
            if seed >= seeds.end {
                return;
            }
            let mut dice = Dice::new(seed);
            let scenario = Scenario::new(&mut dice);
            if std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| simulate(&scenario, seed, &mut dice)))
                .is_err()
            {
                next.store(seeds.end, Ordering::Relaxed);
                panic!(
                    "{scenario:?}\nTo repeat it: IODYNO_SEEDS={seed}..{} cargo test --bin iodyno simulation",
                    seed + 1
                );
            }
        }
    };
    // More threads than cores, since much of a seed's time is spent waiting for its files.
    std::thread::scope(|scope| {
        for _ in 0..6 {
            scope.spawn(work);
        }
    });
}
