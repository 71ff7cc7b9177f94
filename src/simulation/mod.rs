//! Whole runs on a simulated clock, over drives that hold their data and go wrong on cue.
//!
//! A seed gives a [`scenario`]: the [`work`], targets, faults, keys, signals, kills and screens. The [`harness`] gives
//! that to the real command line, session, guard and store, and resumes it where it is cut off. Only the [`drive`], its
//! [`admin`] side and the [`engine`]'s clock stand in. The [`oracle`] then holds the stored session to the drive's
//! [`log`], and the other [`outputs`] are held to that, beside the [`invariants`] and the [`twins`]. [`power_cuts`] has
//! seeds of its own, for `iodyno powercut`.
//!
//! | Part | Holds that |
//! |---|---|
//! | `oracle/figures.rs` | each figure of the stored session's JSON is what the drive's log gives |
//! | `oracle/claims.rs` | each load was what its segment says, so nothing is measured cold or hidden as a trial |
//! | `oracle/holds.rs` | a quoted rate was kept, within its latency, just under one that failed, and still was at the end |
//! | `oracle/weights.rs` | streams kept to their weights |
//! | `oracle/verdict.rs` | the verdict is one that the log and the scenario deserve |
//! | `outputs.rs` | the CSV, the summary, the page, Markdown, JUnit, a gate, the screen, fio's document and the exit status agree with the JSON |
//! | `twins.rs` | flags do as their plan of one step, a limit means the same however it is written, a pause or a kill changes no work, and an export does the same again |
//! | `power_cuts` | over caches that lose, reorder and tear writes, the witness never leads, no honest drive fails, and no witnessed loss passes |
//! | `harness.rs`, `invariants.rs` | the live session equals the stored one, nothing is written without permission, settings are put back, and rows add up |
//!
//! `IODYNO_SEEDS=7..8` chooses the seeds.

mod admin;
mod dice;
mod drive;
mod engine;
mod harness;
mod invariants;
mod log;
mod oracle;
mod outputs;
mod power_cuts;
mod scenario;
mod twins;
mod work;

use crate::marks::{self, Mark};
use scenario::Scenario;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use strum::IntoEnumIterator;

const USUAL_SEEDS: Range<u64> = 0..600;
/// So many seeds must reach every mark.
const LONG_RUN: u64 = 10_000;
const FAILURES_SHOWN: usize = 10;
const ALONE: &str = "IODYNO_SIMULATION_IS_ALONE";

fn simulate(scenario: &Scenario) {
    let Some(run) = harness::run(scenario, None) else { return };
    let cases: Vec<_> = (0..scenario.targets.len()).map(|target| run.case(scenario, target)).collect();
    for case in &cases {
        case.check();
    }
    outputs::check(&run, &cases);
    invariants::hold_at_the_end(scenario, &run);
    twins::check(scenario, &run);
}

fn seeds() -> Range<u64> {
    let Ok(range) = std::env::var("IODYNO_SEEDS") else { return USUAL_SEEDS };
    let (first, end) = range.split_once("..").expect("IODYNO_SEEDS is a range, as in 0..50000");
    first.parse().unwrap()..end.parse().unwrap()
}

/// The guard hears when a file is closed. A program that another test starts holds every descriptor of its process for a
/// moment, and would put that off by chance. So the seeds have a process of their own.
fn run_alone() {
    let mut command = std::process::Command::new(std::env::current_exe().unwrap());
    command.args(["--nocapture", "simulation::every_seed"]).env(ALONE, "1");
    let output = command.output().unwrap();
    eprint!("{}", String::from_utf8_lossy(&output.stderr));
    assert!(String::from_utf8_lossy(&output.stdout).contains("ok. 1 passed"), "{}", output.status);
}

#[test]
fn every_seed_gets_the_figures_and_the_verdict_that_it_deserves() {
    if std::env::var_os(ALONE).is_none() {
        return run_alone();
    }
    let seeds = seeds();
    let next = AtomicU64::new(seeds.start);
    let failed = Mutex::new(Vec::new());
    let work = || {
        loop {
            let seed = next.fetch_add(1, Ordering::Relaxed);
            if seed >= seeds.end || failed.lock().unwrap().len() >= FAILURES_SHOWN {
                return marks::take_hits();
            }
            let scenario = Scenario::new(seed);
            if std::panic::catch_unwind(|| simulate(&scenario)).is_err() {
                eprintln!(
                    "{scenario:?}\nTo repeat it: IODYNO_SEEDS={seed}..{} cargo test --bin iodyno simulation",
                    seed + 1
                );
                failed.lock().unwrap().push(seed);
            }
        }
    };
    // More threads than cores, since much of a seed's time is spent waiting for its files.
    let hits =
        std::thread::scope(|scope| [(); 6].map(|()| scope.spawn(work)).map(|thread| thread.join().unwrap()));
    assert_eq!(*failed.lock().unwrap(), [0; 0], "these seeds failed");
    for mark in Mark::iter() {
        let count: u64 = hits.iter().filter_map(|hits| hits.get(&mark)).sum();
        eprintln!("{mark:?}: {count}");
        assert!(count > 0 || seeds.end - seeds.start < LONG_RUN, "no seed reached {mark:?}");
    }
}
