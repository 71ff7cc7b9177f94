//! The real binary, driven through a pseudo-terminal.

use crate::support::*;
use rustix::process::Signal;
use std::sync::atomic::Ordering;

#[test]
fn keys_step_depth_and_rate_and_the_recording_holds_each_step() {
    let lab = Lab::new();
    let mut terminal = Terminal::open(&lab, "run sim:null --record s.iodyno");
    terminal
        .expect("rand read 4k QD 1")
        .wait(0.5)
        .press("]")
        .expect("4k QD 2")
        .wait(0.5)
        .press(":qd 24\r")
        .expect("4k QD 24")
        .wait(0.5);
    terminal.press(":rate 200\r").expect("at 200 IOPS").wait(2.0).press("+").expect("at 250 IOPS").wait(2.0);
    terminal
        .press(" ")
        .expect("PAUSED")
        .press("nfan on\r6")
        .expect("fan on")
        .press(":qd lots\r")
        .expect("does not start with a number");
    terminal.press("q").exits(0).expect("at 250 IOPS").expect("Recorded in");
    let summary = lab.closed();
    let dials: Vec<_> = segments(&summary)
        .iter()
        .map(|s| (number(&s["streams"][0]["qd"]), s["streams"][0]["rate_iops"].as_f64()))
        .collect();
    assert_eq!(dials, [(1.0, None), (2.0, None), (24.0, None), (24.0, Some(200.0)), (24.0, Some(250.0))]);
    for (segment, (qd, rate)) in segments(&summary).iter().zip(dials) {
        assert!(number(&segment["ios"]) > 0.0 && number(&segment["achieved_qd"]) <= qd * 1.5);
        if let Some(rate) = rate {
            assert_near(number(&segment["iops"]), rate, 0.1);
        }
    }
    let gaps = segments(&summary).windows(2).map(|pair| {
        number(&pair[1]["start_s"]) - number(&pair[0]["start_s"]) - number(&pair[0]["duration_s"])
    });
    assert!(gaps.map(f64::abs).all(|gap| gap < 1e-6), "a turn of a dial leaves no gap");
    assert!(has_event(&summary, "note", "fan on"));
}

#[test]
fn the_read_dial_cannot_pass_the_guard_without_the_typed_word() {
    let lab = Lab::new();
    lab.shell("head -c 1M /dev/urandom > precious");
    let before = lab.read("precious");
    let mut terminal = Terminal::open(&lab, "run precious --rate 500");
    terminal
        .expect("read-only")
        .press("\x1b[D\x1b[D\x1b[B")
        .expect("Are you sure?")
        .press("y\r")
        .expect("nothing was changed")
        .wait(0.3);
    assert!(lab.read("precious") == before);
    terminal.press(":read 0\r").expect("Are you sure?").press("write\r").expect("WRITING");
    wait_until("it writes", || lab.read("precious") != before);
    terminal.press("q").exits(0);
}

#[test]
fn a_screen_that_attaches_meets_the_same_guard() {
    let lab = Lab::new();
    lab.shell("head -c 1M /dev/urandom > precious");
    let before = lab.read("precious");
    let child = lab.start("run precious --rate 500 --duration 1h");
    let mut terminal = Terminal::open(&lab, "attach live.iodyno");
    terminal.expect("read-only").press(":read 0\r").expect("Are you sure?").press("yes\r");
    terminal.expect("nothing was changed").wait(0.3).press(":stop\r");
    // The screen waits for the run, which waits for its summary to be read.
    assert!(finish(child).status == 0 && lab.read("precious") == before);
    terminal.exits(0);
}

#[test]
fn a_rate_beyond_the_drive_shows_its_backlog_and_takes_no_memory() {
    let lab = Lab::new();
    let mut terminal = Terminal::open(&lab, "run sim:null --rate 1G");
    terminal.expect("backlog").expect("behind_rate");
    let peak_kib =
        lab.shell(&format!("awk '/VmHWM/ {{print $2}}' /proc/$(pgrep -P {})/status", terminal.process()));
    terminal.press("q").exits(0);
    assert!(peak_kib.parse::<u32>().unwrap() < 40 << 10, "{peak_kib} KiB");
}

#[test]
fn the_operator_can_skip_take_the_dials_and_hand_them_back() {
    let lab = Lab::new();
    lab.write("plan.toml", "[[step]]\nrate = [100, 200, 300]\nduration = '1h'");
    let mut terminal = Terminal::open(&lab, "run sim:null --plan plan.toml --record s.iodyno");
    terminal
        .expect("step 1/3")
        .press("s")
        .expect("step 2/3")
        .press("+")
        .expect("YOU HAVE THE DIALS")
        .wait(0.2)
        .press("h")
        .expect("step 2/3");
    terminal.wait(0.5).press("q").expect("Abandon the plan?").press("n").wait(0.2).press("qy").exits(0);
    let summary = lab.closed();
    let rates: Vec<_> =
        segments(&summary).iter().map(|segment| number(&segment["streams"][0]["rate_iops"])).collect();
    assert_eq!(
        (rates, departures(&summary)),
        (vec![100.0, 200.0, 250.0, 200.0], vec!["skipped", "operator", "unfinished"])
    );
}

#[test]
fn a_run_with_an_end_outlives_its_terminal_and_one_without_does_not() {
    let lab = Lab::new();
    let mut first = Terminal::open(&lab, "run sim:null --rate 100 --duration 5m --record s.iodyno");
    first.expect("at 100 IOPS").press("+").expect("at 120 IOPS");
    signal(first.process(), Signal::KILL);
    Terminal::open(&lab, "attach s.iodyno")
        .expect("at 100 IOPS")
        .press("+")
        .expect("at 150 IOPS")
        .press("q")
        .exits(0)
        .expect("The run goes on");
    Terminal::open(&lab, "attach s.iodyno").expect("at 150 IOPS").press(":stop\r").exits(0);
    assert_eq!(segments(&lab.closed()).len(), 3);
    let lab = Lab::new();
    let mut endless = Terminal::open(&lab, "run sim:null --rate 100 --record s.iodyno");
    signal(endless.expect("at 100 IOPS").process(), Signal::HUP);
    assert_eq!(lab.closed()["session"]["ended_because"], "its terminal went away");
}

#[test]
fn detach_returns_the_prompt_and_the_run_finishes() {
    let lab = Lab::new();
    assert!(
        lab.shell("iodyno run sim:null --rate 100 --duration 2 --detach --record s.iodyno")
            .contains("iodyno attach")
    );
    assert_near(number(&segments(&lab.closed())[0]["ios"]), 200.0, 0.05);
}

#[test]
fn the_terminal_is_given_back_on_every_way_out() {
    let lab = Lab::new();
    let open = || Terminal::open(&lab, "run sim:null --rate 100");
    open().expect("Steps").press("\x03").exits(130).expect("Recorded in");
    let mut terminal = open();
    signal(terminal.expect("Steps").process(), Signal::TERM);
    terminal.exits(143).expect("Recorded in");
    let mut picker = Terminal::open(&lab, "");
    signal(picker.expect("What do you want to know?").process(), Signal::TERM);
    picker.exits(143);
    let mut terminal = open();
    let run = lab.shell(&format!(
        "cat /proc/{0}/task/{0}/children || pgrep -P {0}",
        terminal.expect("Steps").process()
    ));
    signal(run.parse().unwrap(), Signal::KILL);
    terminal.exits(1).expect("as if killed");
}

#[test]
fn ctrl_z_and_a_one_cell_terminal_leave_the_run_going() {
    let lab = Lab::new();
    let mut terminal = Terminal::open(&lab, "run sim:null --rate 100");
    terminal.expect("Steps").resize(1, 1).wait(0.5).resize(140, 45).press("\x1a");
    wait_until("it has stopped", || {
        lab.shell(&format!("cat /proc/{}/stat", terminal.process())).contains(") T ")
    });
    assert!(terminal.is_cooked());
    signal(terminal.process(), Signal::CONT);
    terminal.expect("Steps").press("+").expect("at 120 IOPS").press("q").exits(0);
}

#[test]
fn a_console_that_states_no_size_is_taken_for_80_by_24() {
    let lab = Lab::new();
    lab.shell("mkdir bin");
    lab.write("bin/iodyno", format!("#!/bin/sh\nstty rows 0 cols 0; exec {IODYNO} \"$@\""));
    lab.shell("chmod +x bin/iodyno");
    Terminal::sized(&lab, "run sim:null --rate 100", 80, 24)
        .expect("Steps")
        .expect("q quit")
        .press("q")
        .exits(0);
}

#[test]
fn a_terminal_that_stops_reading_holds_up_neither_the_load_nor_ctrl_c() {
    let lab = Lab::new();
    let mut terminal = Terminal::open(&lab, "run sim:null --rate 100 --record s.iodyno");
    terminal.expect("Steps").deaf.store(true, Ordering::Relaxed);
    for _ in 0..40 {
        assert!(!terminal.press("\x0c").wait(0.05).is_cooked());
    }
    assert_eq!(terminal.press("\x03").status(), 130);
    assert_near(number(&segments(&lab.closed())[0]["iops"]), 100.0, 0.1);
}

#[test]
fn replay_seeks_and_marks_and_a_live_run_can_be_looked_back_through() {
    let lab = Lab::new();
    lab.write("plan.toml", "[[step]]\nrate = [100, 300]\nduration = '10m'");
    lab.run("sim:ssd --plan plan.toml");
    let mut replay = Terminal::open(&lab, "replay");
    replay
        .expect("REPLAY")
        .press("gmG")
        .expect("20:00 of 20:00")
        .expect("IOPS 200")
        .press("[")
        .expect("10:01 of")
        .press("q")
        .exits(0);
    let mut live = Terminal::open(&lab, "run sim:null --rate 100");
    live.expect("00:00:02")
        .press("bg")
        .expect("LOOKING BACK")
        .expect("00:00:00")
        .press("b")
        .expect("REC")
        .press("q")
        .exits(0);
}

#[test]
fn the_round_can_be_changed_and_the_past_is_judged_again() {
    let lab = Lab::new();
    Terminal::open(&lab, "run sim:ssd --rate 1000")
        .expect("00:00:02")
        .press("4")
        .expect("0 of 5 rounds")
        .press(":round 300ms\r")
        .expect("STEADY")
        .press("q")
        .exits(0);
}

#[test]
fn the_picker_reaches_a_safe_read_test_in_three_keys() {
    let lab = Lab::new();
    let mut terminal = Terminal::open(&lab, "");
    terminal
        .expect("How fast is it?")
        .press("\r")
        .expect("Where?")
        .press("\x1b[A\r")
        .expect("rand read 4k QD 1")
        .expect("read-only")
        .press("q")
        .exits(0);
    assert!(lab.iodyno("").exits(0).out.contains("Examples:"), "with no terminal it is help");
}
