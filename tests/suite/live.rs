//! `--json-lines`, `--metrics-file`, and the wall clock in the CSV.

use crate::support::*;
use serde_json::Value;

fn metric(text: &str, name: &str) -> f64 {
    let value = text.lines().find_map(|line| line.strip_prefix(name)?.trim().parse().ok());
    value.unwrap_or_else(|| panic!("no {name} in {text}"))
}

#[test]
fn the_lines_the_metrics_and_the_csv_add_up_to_the_summary() {
    let lab = Lab::new();
    let began = jiff::Timestamp::now();
    let flags = "--rate 300 --duration 3 --json-lines lines --metrics-file m.prom --record s.iodyno";
    let summary = lab.run(&format!("data --size 2M {flags}"));
    let ended = jiff::Timestamp::now();
    let ios = number(&segments(&summary)[0]["ios"]);
    let text = String::from_utf8(lab.read("lines")).unwrap();
    let lines: Vec<Value> = text.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let seconds: Vec<&Value> = lines.iter().filter(|line| line.get("ios").is_some()).collect();
    assert_eq!(seconds.iter().map(|line| number(&line["ios"])).sum::<f64>(), ios);
    let csv = lab.iodyno("report s.iodyno --csv --per-second").exits(0).out;
    for line in seconds {
        let time = line["time_utc"].as_str().unwrap();
        assert!((began..ended).contains(&time.parse().unwrap()) && csv.contains(time), "{time} in {csv}");
    }
    let metrics = String::from_utf8(lab.read("m.prom")).unwrap();
    let reads = format!("iodyno_ios_total{{op=\"read\",run=\"m\",target={}}}", summary["targets"][0]["path"]);
    assert_eq!([metric(&metrics, &reads), metric(&metrics, "iodyno_running{run=\"m\"}")], [ios, 0.0]);
}

#[test]
fn a_reader_that_takes_nothing_does_not_hold_up_the_load() {
    let lab = Lab::new();
    lab.shell("mkfifo pipe");
    let ran = lab.iodyno("run sim:ssd --rate 10 --duration 2h --json --no-record --json-lines pipe").exits(0);
    assert_near(number(&segments(&ran.json())[0]["ios"]), 72_000.0, 0.001);
    assert!(ran.err.contains("--json-lines: its reader"), "{}", ran.err);
}

#[test]
fn neither_is_written_over_a_users_file_or_the_target() {
    let lab = Lab::new();
    lab.write("precious", "mine\n".repeat(300_000));
    let before = lab.read("precious");
    for flag in ["--json-lines", "--metrics-file"] {
        lab.refused(&format!("run sim:ssd --duration 1 --json {flag} precious"), flag);
        lab.refused(&format!("run precious --duration 1 --json {flag} precious"), flag);
        lab.refused(&format!("run new --size 1M --duration 1 --json {flag} new"), flag);
    }
    assert!(lab.read("precious") == before && !lab.path("new").exists());
}
