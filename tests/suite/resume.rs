//! Runs that are cut off, and go on in the same session.

use crate::support::*;
use rustix::process::Signal;
use serde_json::Value;

/// 256 writes in about four seconds, and then a check of them all.
const SLOW_FILL: &str = "[[step]]\naction = 'fill'\nbs = '16k'\nrate = 60\nverify = true\n
                         [[step]]\npattern = 'sequential'\npasses = 1\nverify = true\n";

/// Starts a run, and sends it a signal once it has recorded a second.
pub fn cut_off(lab: &Lab, arguments: &str, how: Signal) {
    let child = lab.start(arguments);
    wait_until("a second is recorded", || lab.query("live.iodyno", "SELECT count(*) FROM seconds") > 0);
    signal(child.id(), how);
    finish(child);
}

fn resume(lab: &Lab, flags: &str) -> Ran {
    lab.iodyno(&format!("resume live.iodyno --json {flags}"))
}

fn total(summary: &Value, action: &str, field: &str) -> f64 {
    let of_action = segments(summary).iter().filter(|segment| segment["action"] == action);
    of_action.map(|segment| number(&segment[field])).sum()
}

#[test]
fn a_fill_goes_on_from_its_place_and_asks_for_permission_again() {
    for how in [Signal::KILL, Signal::TERM] {
        let lab = Lab::new();
        lab.write("plan.toml", SLOW_FILL);
        lab.write("data", vec![0; 4 << 20]);
        cut_off(&lab, "run data --plan plan.toml --allow-writes", how);
        let before = lab.read("data");
        lab.refused("resume live.iodyno --json", "--allow-writes");
        assert!(lab.read("data") == before);
        let summary = resume(&lab, "--allow-writes").exits(0).json();
        assert_eq!((verdict(&summary).as_str(), departures(&summary)), (Some("pass"), vec!["resumed"]));
        assert!((256.0..260.0).contains(&total(&summary, "fill", "ios")), "{:#?}", segments(&summary));
        assert!(lab.read("data")[..512 << 10] == before[..512 << 10], "its beginning was written again");
        assert_eq!(finding(&summary, "integrity")["verified_bytes"], 4 << 20);
        assert_eq!(segments(&lab.recorded("live.iodyno").unwrap()), segments(&summary));
        lab.refused("resume live.iodyno --json", "has ended");
    }
}

#[test]
fn data_that_changes_in_the_gap_never_passes() {
    let lab = Lab::new();
    lab.write("plan.toml", SLOW_FILL);
    cut_off(&lab, "run data --size 4M --plan plan.toml", Signal::TERM);
    lab.shell("dd if=/dev/zero of=data bs=4k seek=1 count=1 conv=notrunc,fsync status=none");
    lab.refused("resume live.iodyno --json", "--allow-writes");
    let summary = resume(&lab, "--allow-writes").exits(1).json();
    assert_eq!(verdict(&summary), "not_judged");
}

#[test]
fn a_timed_load_does_the_rest_of_its_time_and_no_steady_window_spans_the_gap() {
    let lab = Lab::new();
    cut_off(&lab, "run data --size 2M --rate 200 --round 200ms --duration 4", Signal::KILL);
    let summary = resume(&lab, "").exits(0).json();
    assert_near(total(&summary, "load", "duration_s"), 4.0, 0.1);
    let gap = number(&summary["session"]["resumed"][0]["at_s"]);
    let [before, after] = segments(&summary) else { panic!("{summary:#}") };
    assert!(number(&before["start_s"]) + number(&before["duration_s"]) < gap);
    assert!(after["steady"]["window"]["start_s"].as_f64().is_none_or(|start| start >= gap));
}

#[test]
fn sessions_lists_what_can_be_resumed_and_the_rest_is_refused_with_its_cause() {
    let lab = Lab::new();
    lab.refused("resume --json", "no run was cut off");
    let child = lab.start("run data --size 2M --rate 100 --duration 10m");
    lab.refused("resume live.iodyno --json", "still going");
    signal(child.id(), Signal::KILL);
    finish(child);
    let listed = lab.iodyno("sessions --json").exits(0).json();
    let [session] = list(&listed["sessions"]) else { panic!("{listed}") };
    assert!(session["resumable"] == true && session["recording"].as_str().unwrap().ends_with("/live.iodyno"));
    assert!(lab.iodyno("sessions").exits(0).out.contains("can resume"));
    // On ext4 the new file gets the old one's inode.
    lab.shell("rm data; head -c 2M /dev/zero > data");
    lab.refused("resume --json", "is another file now");
    lab.refused("resume --json --record other.iodyno", "its own recording");
}

#[test]
fn a_read_only_run_stays_so_whatever_its_resuming_is_permitted() {
    let lab = Lab::new();
    lab.write("data", vec![7; 1 << 20]);
    let job = "--name=j --filename=data --rw=randread --rate_iops=200 --runtime=60 --time_based";
    cut_off(&lab, &format!("fio {job} --readonly"), Signal::KILL);
    let mut resumed = Terminal::open(&lab, "resume live.iodyno --allow-writes");
    resumed.expect("IOPS").press(":read 0\r").expect("--readonly was given");
    assert!(lab.read("data") == vec![7; 1 << 20]);
}

#[test]
fn a_file_that_is_no_longer_fresh_passes_nothing() {
    let plan = "[[step]]\naction = 'fresh-file'\nprecondition = false\n
                [[step]]\nread = 0\nios = 600\nthink = '10ms'\n
                finding = { kind = 'limits', at_most = { p50 = '10s' } }\n";
    let assert_not_judged = |summary: &Value| {
        assert!(departures(summary).contains(&"not_fresh"), "{:?}", departures(summary));
        let message = finding(summary, "limits")["message"].as_str().unwrap().to_owned();
        assert!(verdict(summary) != "pass" && message.contains("no longer fresh"), "{message}");
    };
    let lab = Lab::new();
    lab.write("plan.toml", plan);
    cut_off(&lab, "run . --size 4M --plan plan.toml", Signal::KILL);
    assert_not_judged(&resume(&lab, "").exits(1).json());

    let mut terminal = Terminal::open(&lab, "run . --size 4M --plan plan.toml --record s.iodyno");
    terminal.expect("rand write").wait(0.5).press(":bs 64k\r").expect("64k").press("h");
    assert_not_judged(&lab.closed());
}
