//! Runs whose owner goes, and runs that the host stops.

use crate::support::*;
use rustix::process::Signal;

/// The process behind a screen.
fn run_of(lab: &Lab, terminal: &Terminal) -> u32 {
    lab.shell(&format!("cat /proc/{0}/task/{0}/children || pgrep -P {0}", terminal.process()))
        .parse()
        .unwrap()
}

#[test]
fn a_visitor_cannot_make_an_endless_load_outlive_its_owner() {
    for visitor_leaves in [true, false] {
        let lab = Lab::new();
        let mut owner = Terminal::open(&lab, "run data --size 1M --read 0 --rate 50 --record s.iodyno");
        owner.expect("at 50 IOPS");
        wait_until("it records", || lab.recorded("s.iodyno").is_some());
        let mut visitor = Terminal::open(&lab, "attach s.iodyno");
        visitor.expect("at 50 IOPS");
        if visitor_leaves {
            visitor.press("q").exits(0);
        }
        signal(owner.process(), Signal::HUP);
        assert_eq!(lab.closed()["session"]["ended_because"], "its terminal went away");
    }
}

#[test]
fn a_paused_plan_goes_on_when_its_terminal_closes() {
    let lab = Lab::new();
    lab.write("plan.toml", "[[step]]\nread = 0\nrate = 50\nduration = 4");
    let mut terminal = Terminal::open(&lab, "run data --size 1M --plan plan.toml --record s.iodyno");
    terminal.expect("at 50 IOPS").press(" ").expect("PAUSED");
    signal(terminal.process(), Signal::HUP);
    assert_eq!(lab.closed()["session"]["ended_because"], "the plan is done");
}

#[test]
fn every_signal_that_would_kill_it_closes_the_session() {
    for sent in [Signal::USR1, Signal::USR2, Signal::ALARM, Signal::XCPU, Signal::POWER, Signal::ABORT] {
        let lab = Lab::new();
        let child = lab.start("run sim:null --rate 10 --duration 1h");
        signal(child.id(), sent);
        assert_eq!(finish(child).exits(128 + sent.as_raw()).json()["complete"], true);
    }
}

#[test]
fn time_in_which_it_was_stopped_is_the_hosts_and_judges_nothing() {
    let lab = Lab::new();
    lab.write(
        "plan.toml",
        "[[step]]\nrate = 200\nios = 1000\nfinding = { kind = 'limits', at_most = { response_p99 = '1s' } }",
    );
    let child = lab.start("run data --size 1M --plan plan.toml");
    signal(child.id(), Signal::STOP);
    std::thread::sleep(std::time::Duration::from_secs(3));
    signal(child.id(), Signal::CONT);
    let summary = finish(child).exits(1).json();
    assert!(verdict(&summary) == "not_judged" && warnings(&segments(&summary)[0]).contains(&"host_busy"));
    assert!(
        has_event(&summary, "warning", "the host kept iodyno from running")
            && !has_event(&summary, "stall", "")
    );
}

#[test]
fn a_brief_stop_is_named_too_and_a_table_that_rests_on_it_is_invalid() {
    let lab = Lab::new();
    lab.write("plan.toml", "[[step]]\nrate = 100\nduration = 4\nfinding = { kind = 'table' }");
    let child = lab.start("run sim:null --plan plan.toml");
    signal(child.id(), Signal::STOP);
    std::thread::sleep(std::time::Duration::from_millis(60));
    signal(child.id(), Signal::CONT);
    let summary = finish(child).exits(0).json();
    assert!(
        finding(&summary, "table")["valid"] == false
            && warnings(&segments(&summary)[0]).contains(&"host_busy")
    );
}

#[test]
fn q_and_stop_give_up_on_a_frozen_run_which_stops_once_it_thaws() {
    let lab = Lab::new();
    let mut terminal = Terminal::open(&lab, "run sim:null --rate 100 --duration 1h --record s.iodyno");
    terminal.expect("at 100 IOPS");
    wait_until("it records", || lab.recorded("s.iodyno").is_some());
    let id = lab.recorded("s.iodyno").unwrap()["session"]["id"].as_str().unwrap().to_owned();
    let run = run_of(&lab, &terminal);
    signal(run, Signal::STOP);
    terminal.press("q");
    lab.refused(&format!("stop {id}"), "does not answer");
    terminal.exits(2).expect("does not answer");
    signal(run, Signal::CONT);
    assert_eq!(lab.closed()["session"]["ended_because"], "stopped by the operator");
}

#[test]
fn a_target_that_has_failed_keeps_no_workers_while_the_others_go_on() {
    let lab = Lab::new();
    let child = lab.start("run first second --size 1M --rate 100 --threads 3 --duration 1h");
    let workers = || lab.shell(&format!("cat /proc/{}/task/*/comm | grep -c iodyno-io || true", child.id()));
    wait_until("both have their workers", || workers() == "6");
    lab.shell("truncate -s 0 first");
    wait_until("the failed one has none", || workers() == "3");
    signal(child.id(), Signal::INT);
    assert_eq!(verdict(&finish(child).exits(130).json()), "fail");
}
