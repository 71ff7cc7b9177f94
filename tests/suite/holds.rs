//! `--hold` on the simulated drive, against what a search over whole steps finds.

use crate::support::*;
use serde_json::Value;

const FILL: &str = "[[step]]\naction = 'fill'\n";

/// One stream's IOPS in each second of the last segment of `s.iodyno`.
fn seconds_of(lab: &Lab, stream: &str) -> Vec<f64> {
    let text = lab.iodyno("report s.iodyno --csv --per-second").exits(0).out;
    let rows: Vec<std::collections::HashMap<String, String>> =
        csv::Reader::from_reader(text.as_bytes()).deserialize().map(Result::unwrap).collect();
    let last = rows.last().unwrap()["segment"].clone();
    let own = rows
        .iter()
        .filter(|row| row["segment"] == last && row["stream"] == stream && row["duration_s"] == "1");
    own.map(|row| row["iops"].parse().unwrap()).collect()
}

fn held(summary: &Value, stream: usize) -> &Value {
    &segments(summary).last().unwrap()["streams"][stream]["held_iops"]
}

#[track_caller]
fn assert_calm(seconds: &[f64]) {
    let lowest = seconds.iter().copied().fold(f64::MAX, f64::min);
    assert!(seconds.iter().all(|iops| *iops < lowest * 1.1), "it hunts: {seconds:?}");
}

#[test]
fn it_finds_what_a_search_finds_within_20_s_and_stays_there() {
    for (load, limit) in [("", "1ms"), ("", "200us"), ("bs = '64k'\narrivals = 'poisson'\n", "500us")] {
        let lab = Lab::new();
        let search = format!(
            "{FILL}[[step]]\n{load}duration = 1\nsearch = {{ dial = 'rate', from = '4k' }}\nmax_backlog = 1\n\
             finding = {{ kind = 'limits', at_most = {{ response_p99 = '{limit}' }} }}\n"
        );
        let target = "sim:ssd --size 256M --seed 1";
        let found = number(&finding(&lab.run_plan(target, &search).json(), "search")["value"]);
        let hold = format!("{FILL}[[step]]\n{load}duration = 30\nhold = 'p99={limit}'\n");
        let summary = lab.run_plan(&format!("{target} --record s.iodyno"), &hold).exits(0).json();
        assert_eq!(segments(&summary).len(), 2, "it keeps to one segment");
        assert_near(number(held(&summary, 0)), found, 0.1);
        let seconds = seconds_of(&lab, "main");
        assert_near(seconds[18], found, 0.1);
        assert_calm(&seconds[18..]);
    }
}

#[test]
fn it_follows_the_drive_over_its_cliff() {
    let lab = Lab::new();
    let summary = lab.run("sim:ssd --read 0 --hold p99=20ms --duration 240 --seed 1 --record s.iodyno");
    let fresh = seconds_of(&lab, "main")[15];
    let settled = lab.run("sim:ssd --read 0 --qd 32 --duration 240 --seed 1 --round 10s");
    let last_round = number(list(&segments(&settled)[0]["steady"]["rounds"]).last().unwrap());
    assert!(number(held(&summary, 0)) < fresh / 2.0);
    assert_near(number(held(&summary, 0)), last_round, 0.2);
}

#[test]
fn a_limit_that_no_rate_meets_is_said() {
    let lab = Lab::new();
    let summary = lab.run("sim:ssd --hold p99=2us --duration 10");
    assert!(held(&summary, 0).is_null() && has_event(&summary, "warning", "cannot be met at any rate"));
    assert!(finding(&summary, "hold")["message"].as_str().unwrap().contains("cannot be met"));
    assert_eq!(held(&lab.run("sim:ssd --hold p99=1ms --rate 5k --duration 10"), 0), 5000.0);
    lab.refused("run sim:ssd --hold reader.p99=1ms", "no stream here");
}

#[test]
fn it_turns_a_writer_to_protect_a_reader() {
    let lab = Lab::new();
    let target = "sim:ssd --size 256M --seed 1";
    let plan = |seconds: u32, writer: &str| {
        format!("{FILL}[[step]]\nrate = '20k'\nduration = {seconds}\nadd = 'writer read 0 {writer}'\n")
    };
    let summary = lab
        .run_plan(&format!("{target} --record s.iodyno"), &plan(30, "hold main.p99=230us"))
        .exits(0)
        .json();
    let rate = number(held(&summary, 1));
    assert_calm(&seconds_of(&lab, "writer")[18..]);
    let p99_at = |rate: f64| {
        let summary = lab.run_plan(target, &plan(5, &format!("rate {rate}"))).exits(0).json();
        number(&segments(&summary)[1]["streams"][0]["read"]["response_us"]["p99"])
    };
    assert!(p99_at(rate * 0.9) <= 230.0 && p99_at(rate * 1.1) > 230.0, "{rate}");
}

#[test]
fn the_summary_of_several_drives_gives_each_one_s_rate() {
    let out = Lab::new().iodyno("run sim:ssd sim:ssd --hold p99=1ms --rate 5k --duration 10").exits(0).out;
    assert_eq!(out.matches("main held at least 5.00k IOPS").count(), 2, "{out}");
}
