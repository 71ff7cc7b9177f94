//! `--threads auto`. Whether a thread is the limit depends on how busy the machine is, so that is not asserted here.

use crate::support::*;

#[test]
fn trials_are_in_no_figure_and_take_nothing_from_the_duration() {
    let lab = Lab::new();
    let summary = lab.run("sim:ssd --qd 32 --threads AUTO --duration 2 --record s.iodyno");
    let [segment] = segments(&summary) else { panic!("{summary}") };
    assert_near(number(&segment["duration_s"]), 2.0, 0.01);
    assert!(segment["streams"][0]["threads"] == 1 && segment["streams"][0]["settings"]["threads"] == "auto");
    assert_eq!(lab.query("s.iodyno", "SELECT count(*) FROM journal WHERE kind = 'begin'"), 2);
    let plan = "[[step]]\nthreads = 'auto'\nqd = [1, 8192]\nios = 20000\n";
    let summary = lab.run_plan("sim:null", plan).exits(0).json();
    let threads = |step: usize| number(&segments(&summary)[step]["streams"][0]["threads"]);
    assert!(threads(0) == 1.0 && threads(1) >= 2.0 && segments(&summary)[1]["ios"] == 20_000);
}

#[test]
fn a_key_turns_it_on() {
    let lab = Lab::new();
    let mut terminal = Terminal::open(&lab, "run sim:null --qd 64 --rate 1000 --no-record");
    terminal.expect("threads 1").press("A").expect("threads 1 auto").press("q").exits(0);
}

#[test]
fn trials_are_in_the_preview_and_may_not_change_the_load() {
    let lab = Lab::new();
    let step = "[[step]]\nthreads = 'auto'\nqd = 8\nread = 0\npattern = 'seq'\nbytes = '64k'\n";
    lab.write("plain.toml", step);
    let preview = lab.shell("iodyno run sim:ssd --plan plain.toml --dry-run");
    assert!(preview.contains("64 KiB, plus what the drive takes in at least 300 ms"), "{preview}");
    lab.write("overlap.toml", format!("{step}overlap = true\n"));
    lab.refused("run sim:ssd --plan overlap.toml", "threads cannot be auto");
}

#[test]
fn a_hold_is_tried_at_the_most_that_it_may_come_to() {
    let lab = Lab::new();
    lab.run("sim:ssd --read 0 --hold p50=1ms --qd 8 --threads auto --duration 1 --record s.iodyno");
    let trial = "FROM journal WHERE kind = 'begin' AND data ->> 'purpose' = 'trial'";
    assert_eq!(
        lab.query(
            "s.iodyno",
            &format!("SELECT data ->> '$.streams[0].qd' {trial} AND data ->> '$.streams[0].hold' IS NULL")
        ),
        8
    );
}
