//! Steady state and preconditioning, held against what the simulated drive does in the long run.

use crate::support::*;
use serde_json::Value;
use std::sync::LazyLock;

const WRITES: &str = "sim:ssd --read 0 --qd 32 --round 5s --no-record";
const DRIVE_BYTES: f64 = (4u64 << 30) as f64;

/// The mean of the seconds from the tenth minute to the twelfth, which no rule has chosen.
static LONG_RUN_IOPS: LazyLock<f64> = LazyLock::new(|| {
    let lab = Lab::new();
    let summary = lab.run("sim:ssd --read 0 --qd 32 --duration 12m --record s.iodyno");
    assert_eq!(segments(&summary).len(), 1);
    lab.query("s.iodyno", "SELECT sum(write_ios) FROM seconds WHERE start_ns >= 600e9") as f64 / 120.0
});

fn fills_written(summary: &Value) -> f64 {
    let bytes = |segment: &Value| number(&segment["bytes_per_s"]) * number(&segment["duration_s"]);
    segments(summary).iter().map(bytes).sum::<f64>() / DRIVE_BYTES
}

fn steady_iops(summary: &Value) -> f64 {
    number(&segments(summary).last().unwrap()["steady"]["window"]["iops"])
}

#[test]
fn the_verdict_and_the_demo_settle_on_the_long_run_figure() {
    let lab = Lab::new();
    let summary = lab.run(&format!("{WRITES} --until-steady"));
    assert_eq!(verdict(&summary), "pass");
    assert_near(steady_iops(&summary), *LONG_RUN_IOPS, 0.05);
    let whole = &segments(&summary)[0];
    assert!(
        number(&whole["iops"]) > 1.3 * *LONG_RUN_IOPS,
        "the whole segment holds the time before the cliff"
    );
    assert!(number(&whole["steady"]["drift_pct"]).abs() <= 3.0);
    assert!(
        number(&whole["steady"]["window"]["write"]["latency_us"]["mean"])
            > 1.3 * number(&whole["write"]["latency_us"]["mean"])
    );
    assert_near(steady_iops(&lab.iodyno("demo --json --no-record").exits(0).json()), *LONG_RUN_IOPS, 0.05);
}

#[test]
fn a_slide_is_said_and_five_flat_rounds_alone_are_fooled_by_it() {
    let lab = Lab::new();
    let fooled = lab.run(&format!("{WRITES} --until-steady --max-drift off"));
    assert!(steady_iops(&fooled) > 1.15 * *LONG_RUN_IOPS);
    let seconds = number(&segments(&fooled)[0]["duration_s"]).ceil();
    let ran = lab.iodyno(&format!("run {WRITES} --duration {seconds} --headless")).exits(0);
    assert!(ran.out.contains("still falling"), "{}", ran.out);
}

#[test]
fn fast_preconditioning_is_right_sooner_and_is_checked_when_told_a_wrong_share() {
    let lab = Lab::new();
    let told = lab.run(&format!("{WRITES} --until-steady --precondition fast --spare 25"));
    assert_near(steady_iops(&told), *LONG_RUN_IOPS, 0.05);
    assert!(fills_written(&told) <= 2.6, "{} fills", fills_written(&told));
    let misled = lab.run(&format!("{WRITES} --until-steady --precondition fast --spare 7"));
    assert_near(steady_iops(&misled), *LONG_RUN_IOPS, 0.05);
}

#[test]
fn a_small_region_says_what_it_does_to_the_verdict() {
    let summary = Lab::new().run("sim:ssd --read 0 --size 64M --round 200ms --until-steady");
    let message = finding(&summary, "steady")["message"].as_str().unwrap();
    assert!(message.contains("1.56% of the drive"), "{message}");
}

#[test]
fn preconditioning_needs_permission_and_leaves_no_block_unwritten() {
    let lab = Lab::new();
    lab.write("precious", vec![0; 2 << 20]);
    let run = "precious --precondition fast --round 100ms --max-drift off --duration 200ms";
    lab.refused(&format!("run {run}"), "--allow-writes");
    assert_eq!(lab.read("precious"), vec![0; 2 << 20]);
    lab.write("plan.toml", "[[step]]\naction = 'fill'\npattern = 'random'\nbs = '4k'\nqd = 8\nspare = 25\n");
    let summary = lab.run("precious --plan plan.toml --allow-writes");
    assert_eq!(segments(&summary)[0]["ios"], 640);
    assert!(lab.read("precious").chunks(4096).all(|block| block.iter().any(|byte| *byte != 0)));
}

#[test]
fn fast_preconditioning_departs_from_snia() {
    let run = "sim:ssd --size 32M --preset snia-latency --shorten 600 --precondition fast --json";
    let summary = Lab::new().iodyno(&format!("run {run}")).json();
    assert!(departures(&summary).contains(&"fast_precondition"), "{:?}", departures(&summary));
}

#[test]
fn a_fast_preconditioning_that_is_lost_spares_no_fills_and_a_comparison_quotes_the_steady_stretch() {
    let lab = Lab::new();
    let load = "run sim:ssd --read 0 --qd 32 --round 1s --until-steady --seed 1";
    let child = lab.spawn(&format!("{load} --precondition fast --spare 25 --json --record cut.iodyno"));
    wait_until("the load has begun", || {
        lab.recorded("cut.iodyno").is_some_and(|summary| segments(&summary).len() > 1)
    });
    signal(child.id(), rustix::process::Signal::TERM);
    // The simulator may have been done before the signal came.
    if finish(child).status != 0 {
        assert!(steady_iops(&lab.iodyno("resume cut.iodyno --json").exits(0).json()) < 1.1 * *LONG_RUN_IOPS);
    }
    let compared = lab.iodyno("report cut.iodyno cut.iodyno --json").exits(0).json();
    assert!(number(&compared["comparison"][0]["iops"][0]) < 1.1 * *LONG_RUN_IOPS);
}
