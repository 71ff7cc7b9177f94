//! Loads, their figures and their warnings.

use crate::support::*;
use rustix::process::Signal;
use serde_json::Value;

#[test]
fn a_scratch_file_is_read_recorded_and_gone() {
    let lab = Lab::new();
    let summary = lab.run("--size 8M --qd 4 --duration 1 --record s.iodyno");
    let segment = &segments(&summary)[0];
    assert_eq!(
        (&summary["schema"], &summary["complete"], segments(&summary).len()),
        (&1.into(), &true.into(), 1)
    );
    assert_near(number(&segment["bytes_per_s"]), number(&segment["iops"]) * 4096.0, 1e-9);
    // Little's law ties the depth, which is counted apart, to the latency.
    assert_near(
        number(&segment["achieved_qd"]),
        number(&segment["iops"]) * number(&segment["read"]["latency_us"]["mean"]) / 1e6,
        0.01,
    );
    assert!(segment["write"]["latency_us"]["p50"].is_null() && segment["read"]["response_us"].is_null());
    assert!(!warnings(segment).contains(&"unwritten"));
    assert_eq!(lab.shell("ls -A"), "s.iodyno\nstate");
    assert_eq!(lab.recorded("s.iodyno"), Some(summary));
}

#[test]
fn even_rates_are_met_over_ten_seconds() {
    let lab = Lab::new();
    // The last has few I/Os in flight, so a busy disk can hold a few of them past the end.
    let runs = [
        (3.0, "--threads 2", 0.001),
        (1000.0, "--threads 3 --qd 2048", 0.001),
        (200.0, "--engine sync --qd 50", 0.01),
    ];
    let children = runs.map(|(rate, flags, share)| {
        (rate, share, lab.spawn(&format!("run --size 8M --rate {rate} {flags} --duration 10 --json")))
    });
    for (rate, share, child) in children {
        let summary = finish(child).exits(0).json();
        let read = &segments(&summary)[0]["read"];
        assert!((number(&read["ios"]) - rate * 10.0).abs() <= f64::max(rate * 10.0 * share, 1.0), "{read}");
        assert!(number(&read["response_us"]["mean"]) >= number(&read["latency_us"]["mean"]));
    }
}

#[test]
fn a_seed_gives_one_result_on_the_simulator() {
    let lab = Lab::new();
    let [a, b, other] = [7, 7, 8].map(|seed| {
        lab.run(&format!("sim:ssd --read 50 --qd 8 --threads 2 --duration 2 --seed {seed}"))["targets"]
            .clone()
    });
    assert!(a == b && a != other);
}

#[test]
fn the_simulator_goes_over_its_cliff_and_is_steady_only_after_its_fills() {
    let lab = Lab::new();
    let flat = lab.run("sim:ssd --read 0 --qd 32 --round 2s --until-steady --duration 20");
    assert_eq!(segments(&flat)[0]["steady"]["reached"], false);
    assert!(number(&segments(&flat)[0]["steady"]["range_pct"]) < 20.0, "flat, yet not steady");
    let summary = lab.iodyno("demo --json").exits(0).json();
    let segment = &segments(&summary)[0];
    assert!((25.0..35.0).contains(&number(&segment["cliff"]["at_s"])), "{}", segment["cliff"]);
    assert!(number(&segment["cliff"]["to_iops"]) < number(&segment["cliff"]["from_iops"]) / 2.0);
    assert_eq!((&segment["steady"]["reached"], warnings(segment)), (&true.into(), vec!["simulated"]));
}

#[test]
fn heat_throttles_the_simulator_and_max_temp_stops_it() {
    let lab = Lab::new();
    let hot = lab.run("sim:ssd --pattern sequential --bs 128k --read 0 --qd 8 --duration 5m");
    assert!(has_event(&hot, "throttle", "throttling") && warnings(&segments(&hot)[0]).contains(&"throttled"));
    let stopped =
        lab.iodyno("run sim:ssd --read 0 --qd 8 --duration 4m --max-temp 45 --json").exits(1).json();
    assert!(
        has_event(&stopped, "error", "too hot")
            && number(&segments(&stopped)[0]["temperature_c"]["max"]) < 47.0
    );
    let blind = lab.run("sim:ssd --duration 2 --telemetry-interval off");
    assert!(segments(&blind)[0]["temperature_c"].is_null() && segments(&blind)[0]["power_w"].is_null());
}

#[test]
fn false_figures_come_with_their_warning() {
    let lab = Lab::new();
    lab.shell("truncate -s 64M sparse; fallocate -l 8M reserved; dd if=/dev/zero of=zeros bs=1M count=8 conv=fsync status=none");
    let warns = |arguments: &str, code| {
        warnings(&segments(&lab.run(&format!("{arguments} --duration 0.5")))[0]).contains(&code)
    };
    assert!(warns("sparse", "unwritten") && warns("reserved", "unwritten") && !warns("zeros", "unwritten"));
    assert!(warns("zeros --buffered", "cached"));
    assert!(
        warns("sim:ssd --read 0 --rate 500k", "behind_rate")
            && !warns("sim:ssd --read 0 --rate 5k", "behind_rate")
    );
    assert!(warns("sim:null --qd 1024", "qd_not_reached") && !warns("sim:ssd --qd 64", "qd_not_reached"));
}

#[test]
fn a_meter_gives_watts_and_one_that_fails_leaves_a_gap() {
    let lab = Lab::new();
    let measured = |flags: &str| lab.run(&format!("sim:null --rate 1000 {flags}"));
    let summary = measured("--duration 1.5 --power-cmd 'while :; do echo 12.5 W; sleep 0.1; done'");
    let segment = &segments(&summary)[0];
    assert_eq!(segment["power_w"], serde_json::json!({"mean": 12.5, "max": 12.5, "source": "command"}));
    assert_near(number(&segment["iops_per_watt"]), number(&segment["iops"]) / 12.5, 1e-9);
    lab.write("power1_input", "7250000\n");
    assert_eq!(segments(&measured("--duration 1.5 --power-sensor power1_input"))[0]["power_w"]["mean"], 7.25);
    lab.write("two.toml", "[[step]]\nqd = [1, 2]\nduration = 2");
    let died = measured("--plan two.toml --power-cmd 'sleep 0.3; echo 9; sleep 0.2; echo OVERLOAD'");
    assert_eq!(
        segments(&died).iter().map(|s| s["power_w"]["mean"].clone()).collect::<Vec<_>>(),
        [9.0.into(), Value::Null]
    );
    assert!(has_event(&died, "warning", "OVERLOAD") && has_event(&died, "warning", "has ended"));
}

#[test]
fn a_signal_ends_the_run_with_its_summary_and_a_whole_session() {
    let lab = Lab::new();
    let child = lab.start("run sim:null --rate 100 --duration 1h");
    signal(child.id(), Signal::TERM);
    let summary = finish(child).exits(143).json();
    assert_eq!((summary["complete"].clone(), lab.recorded("live.iodyno")), (true.into(), Some(summary)));
}

#[test]
fn closed_pipes_stop_nothing() {
    let lab = Lab::new();
    lab.shell("set -o pipefail; iodyno run sim:null --rate 100 --duration 1.5 --record s.iodyno 2>&1 | true; iodyno report s.iodyno --csv | true");
    assert_eq!(lab.recorded("s.iodyno").unwrap()["complete"], true);
}

#[test]
fn several_targets_run_together_or_in_turn() {
    let lab = Lab::new();
    let starts = |flags: &str| -> Vec<f64> {
        let summary = lab.run(&format!("{} --rate 100 --duration 1 {flags}", ["sim:ssd"; 3].join(" ")));
        assert!(list(&summary["targets"]).iter().all(|target| target["segments"][0]["ios"] == 100));
        list(&summary["targets"])
            .iter()
            .map(|target| number(&target["segments"][0]["start_s"]).floor())
            .collect()
    };
    assert_eq!((starts(""), starts("--in-turn")), (vec![0.0; 3], vec![0.0, 1.0, 2.0]));
    assert_eq!(
        list(&lab.run(&format!("{} --rate 10 --duration 0.5", ["sim:null"; 24].join(" ")))["targets"]).len(),
        24
    );
    let summary = lab.run("sim:null sim:null . state --size 1M --duration 0.1");
    let names: Vec<_> =
        list(&summary["targets"]).iter().map(|target| target["name"].as_str().unwrap()).collect();
    assert!(names[..2] == ["sim:null #1", "sim:null #2"] && names[3].ends_with("/state"), "{names:?}");
    lab.refused(&format!("run {}", ["sim:null"; 25].join(" ")), "limit of 24");
}

#[test]
fn one_target_failing_does_not_stop_another() {
    let lab = Lab::new();
    let child = lab.start("run a b --size 4M --rate 200 --duration 6");
    lab.shell("truncate -s 0 a");
    let summary = finish(child).exits(1).json();
    assert!(finding(&summary, "io_errors")["message"].as_str().unwrap().contains("short read"));
    assert!(number(&summary["targets"][1]["segments"][0]["duration_s"]) >= 6.0);
}

#[test]
fn bad_flags_are_refused_with_their_cause() {
    let lab = Lab::new();
    let cases = [
        ("run /dev/nvme0n99", "No such device"),
        ("run /dev/nvme0n99 --size 1M", "No such device"),
        ("run /dev/null", "not a block device"),
        ("run absent", "--size"),
        ("run sim:sdd", "did you mean \"ssd\"?"),
        ("run sim:ssd --bs 4000", "sector size, 512"),
        ("run sim:ssd --qd 0", "least is 1"),
        ("run sim:ssd --read 101", "0 to 100"),
        ("run sim:ssd --rate 1,000", "comma"),
        ("run sim:ssd --qd 4096 --bs 64M", "limit of 16 GiB"),
        ("run sim:ssd --offset 5G", "not inside"),
        ("run sim:ssd --detach", "has an end"),
        ("run sim:ssd --preset quik", "did you mean \"quick\"?"),
        ("run sim:ssd --preset act --set lod=2", "did you mean \"load\"?"),
        ("run sim:ssd --cpus 999", "processor 999"),
        ("run --size 900T", "is free"),
        ("watch sim:ssd", "No such device"),
        ("attach nothing", "not running"),
        ("run absent/ --size 1M", "No such folder"),
        ("run sim:ssd --iodepth=4", "takes --qd"),
        ("run sim:ssd --qd 1,2,4", "goes in a plan"),
        ("run sim:ssd --plan quick", "--preset quick"),
        ("run sim:ssd --preset mine.toml", "--plan mine.toml"),
        ("job.fio", "run TARGET --plan job.fio"),
    ];
    for (arguments, words) in &cases {
        lab.refused(arguments, words);
    }
    assert_eq!(lab.shell("find . -type f"), "", "a refusal leaves nothing behind");
}
