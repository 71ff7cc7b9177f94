//! Several drives in one report, and two groups of runs against each other.

use crate::support::*;
use serde_json::Value;

fn record(lab: &Lab, name: &str, seed: u32, more: &str) {
    lab.write("plan.toml", format!("[[step]]\nread = 0\nqd = 32\nduration = '500ms'\n{more}"));
    lab.iodyno(&format!("run sim:ssd --plan plan.toml --seed {seed} --record {name} --require 'iops>=20k'"));
}

fn change<'a>(report: &'a Value, metric: &str) -> &'a Value {
    list(&report["changes"]).iter().find(|change| change["metric"] == metric).unwrap()
}

/// Scales a session's one step, as a slower drive would have run it.
fn slow_down(lab: &Lab, name: &str, factor: f64) {
    let sql = format!(
        "UPDATE journal SET data = json_set(data, '$.totals.span', CAST(json_extract(data, '$.totals.span') * {factor} AS INTEGER)) WHERE kind = 'end'"
    );
    assert_eq!(rusqlite::Connection::open(lab.path(name)).unwrap().execute(&sql, []).unwrap(), 1);
}

#[test]
fn a_batch_has_a_row_for_each_drive_in_every_form_and_marks_the_one_that_stands_apart() {
    let lab = Lab::new();
    // At QD 1 the null drive is many times faster than the simulated flash.
    let run = "run sim:ssd sim:ssd sim:null sim:ssd --read 0 --duration 1 --require 'iops>=1k,max<=1h' --record s.iodyno";
    let text = lab.iodyno(run).exits(0).out;
    assert!(text.starts_with("PASS: all 4 drives pass") && text.lines().count() < 45, "{text}");
    assert!(text.contains("sim:null stands apart"), "{text}");
    let summary = lab.recorded("s.iodyno").unwrap();
    let marks: Vec<&Value> = list(&summary["targets"]).iter().map(|target| &target["outlier"]).collect();
    assert_eq!(marks, [false, false, true, false]);
    assert_eq!(summary["batch"][0]["figures"][0]["value"], segments(&summary)[0]["iops"]);
    let csv = lab.shell("iodyno report s.iodyno --csv --batch | cut -d, -f6,7");
    assert_eq!(csv, "verdict,outlier\npass,false\npass,false\npass,true\npass,false");
    assert_eq!(lab.shell("iodyno report s.iodyno --html s.html; grep -c '◂ stands apart' s.html"), "1");
}

#[test]
fn drives_from_separate_sessions_make_a_batch_too() {
    let lab = Lab::new();
    for seed in 1..=4 {
        record(&lab, &format!("{seed}.iodyno"), seed, "");
    }
    let marks = || {
        let report = lab.iodyno("report ?.iodyno --json").exits(0).json();
        list(&report["batch"]).iter().map(|row| row["outlier"] == true).collect::<Vec<_>>()
    };
    assert_eq!(marks(), [false; 4]);
    slow_down(&lab, "2.iodyno", 1.3);
    assert_eq!(marks(), [false, true, false, false]);
}

#[test]
fn a_known_difference_lies_in_its_interval_and_like_groups_show_none() {
    let lab = Lab::new();
    for seed in 1..=3 {
        record(&lab, &format!("a{seed}"), seed, "");
        record(&lab, &format!("b{seed}"), seed + 10, "");
    }
    let alike = lab.iodyno("report a? --vs b? --json").exits(0).json();
    assert!(
        list(&alike["changes"]).iter().all(|change| change["verdict"] == "unclear"),
        "{:#}",
        alike["changes"]
    );
    for name in ["b1", "b2", "b3"] {
        slow_down(&lab, name, 1.25);
    }
    let report = lab.iodyno("report a? --vs b? --json").exits(0).json();
    let iops = change(&report, "iops");
    assert!(
        iops["verdict"] == "lower" && (number(&iops["low_pct"])..number(&iops["high_pct"])).contains(&-20.0),
        "{iops}"
    );
    assert!(
        lab.shell("iodyno report a? --vs b? --csv")
            .starts_with("load,metric,change_pct,low_pct,high_pct,verdict")
    );
    lab.refused("report a1 a2 --vs a1 b1", "given twice");
}

#[test]
fn seconds_are_no_samples_and_repeats_are() {
    let lab = Lab::new();
    for (name, seed, more) in [("a", 1, ""), ("b", 2, ""), ("c", 3, "repeat = 4"), ("d", 4, "runs = 4")] {
        record(&lab, name, seed, more);
    }
    slow_down(&lab, "b", 2.0);
    let once = lab.iodyno("report a --vs b --json").exits(0).json();
    let iops = change(&once, "iops");
    assert!(iops["verdict"] == "unclear" && iops["low_pct"].is_null() && iops["more_runs"] == 2, "{iops}");
    assert!(lab.shell("iodyno report a b").contains("no spread"));
    let repeated = lab.iodyno("report c --vs d --json").exits(0).json();
    assert!(change(&repeated, "iops")["samples_b"] == 4 && change(&repeated, "iops")["low_pct"].is_number());
    let plain = lab.shell("iodyno report c d");
    assert!(plain.contains("% ") && plain.contains('±') && plain.contains(" ~"), "{plain}");
}

#[test]
fn a_run_that_was_stopped_or_is_named_twice_is_no_sample() {
    let lab = Lab::new();
    for seed in 1..=2 {
        record(&lab, &format!("whole{seed}"), seed, "");
    }
    record(&lab, "stopped", 3, "");
    slow_down(&lab, "stopped", 3.0);
    let stands_apart =
        |sessions: &str| lab.shell(&format!("iodyno report {sessions}")).contains("◂ stands apart");
    assert!(stands_apart("whole1 whole2 stopped") && !stands_apart("whole1 whole1 stopped"));
    let sql =
        "UPDATE journal SET data = json_set(data, '$.stop', 'skipped') WHERE kind IN ('end', 'step_end')";
    rusqlite::Connection::open(lab.path("stopped")).unwrap().execute(sql, []).unwrap();
    assert!(!stands_apart("whole1 whole2 stopped"));

    let flags = "data --size 1M --rate 200 --duration 30";
    let child = lab.start(&format!("run {flags}"));
    signal(child.id(), rustix::process::Signal::TERM);
    finish(child);
    lab.run("data --size 1M --rate 200 --duration 0.5 --record short");
    assert!(lab.shell("iodyno report short --vs live.iodyno").contains("no load in common to its end"));
}

#[test]
fn loads_that_one_run_tells_apart_are_not_blended_and_unlike_limits_are_no_pass() {
    let lab = Lab::new();
    lab.write("threads.toml", "[[step]]\nread = 0\nqd = 4\nthreads = [1, 4]\nduration = 0.2");
    lab.run("sim:ssd --plan threads.toml --require 'iops>=1' --record a");
    lab.run("sim:ssd --plan threads.toml --require 'max<=1h' --record b");
    assert_eq!(list(&lab.iodyno("report a b --json").json()["comparison"]).len(), 2);
    let text = lab.shell("iodyno report a b");
    assert!(text.contains("NOT JUDGED: ") && text.contains("not all held to the same limits"), "{text}");
}
