//! Power cuts: nbdkit is the drive, with a cache that dies with it.

use super::{LARGE, lab};
use crate::support::*;
use serde_json::Value;

const HONEST: &str = "writeback";
const LYING: &str = "unsafe";

/// `./power CACHE` takes the power from /dev/nbd0, and gives it back.
fn power_on(lab: &Lab, cache: &str) {
    let script = "if [ -s pid ]; then kill -9 $(cat pid); nbd-client -d /dev/nbd0; fi
        rm -f pid /tmp/drive
        nbdkit --pidfile pid --unix /tmp/drive --filter=cache file /dev/shm/image cache=$1
        until [ -s pid ] && nbd-client -unix /tmp/drive /dev/nbd0; do sleep 0.2; done";
    lab.write("power", script);
    lab.shell(&format!("modprobe nbd; truncate -s 16M /dev/shm/image; sh power {cache} > log 2>&1"));
}

fn power_off(lab: &Lab) {
    lab.shell("kill -9 $(cat pid); nbd-client -d /dev/nbd0; rm pid");
}

fn series(lab: &Lab, cache: &str, promise: &str, cuts: u32) -> Value {
    let flags = format!("--promise {promise} --cuts {cuts} --cut-with 'sh power {cache} > log 2>&1'");
    let ran =
        lab.iodyno(&format!("powercut /dev/nbd0 --size 4M --witness witness --allow-writes --json {flags}"));
    let found = finding(&ran.json(), "powercut").clone();
    ran.exits(i32::from(found["verdict"] != "pass"));
    found
}

fn assert_passes(lab: &Lab, cache: &str, promise: &str, cuts: u32) {
    let found = series(lab, cache, promise, cuts);
    assert!(found["verdict"] == "pass" && found["cuts"] == cuts, "{cache} {promise}: {found}");
}

fn assert_fails(lab: &Lab, cache: &str, promise: &str) {
    let found = series(lab, cache, promise, 1);
    assert!(found["verdict"] == "fail" && number(&found["lost"]) > 0.0, "{cache} {promise}: {found}");
}

#[test]
#[ignore = "runs in the virtual machine"]
fn an_honest_cache_keeps_what_was_flushed_and_a_lying_one_does_not() {
    let lab = lab();
    power_on(&lab, HONEST);
    assert_passes(&lab, HONEST, "flush", 1);
    power_on(&lab, LYING);
    assert_fails(&lab, LYING, "flush");
    power_off(&lab);
    let summary = lab.iodyno("powercut /dev/nbd0 --check --witness witness --json").exits(1).json();
    assert!(finding(&summary, "powercut")["reason"].as_str().unwrap().contains("has not come back"));
}

#[test]
#[ignore = "runs in the virtual machine"]
fn a_hang_is_a_cut_only_if_it_lasts() {
    let lab = lab();
    let check = || lab.iodyno("powercut /dev/nbd0 --check --witness witness --json").json();
    let write_until = |trouble: &str| {
        let writer = "iodyno powercut /dev/nbd0 --size 4M --witness witness --allow-writes > ended 2> said &";
        let wait = "until grep -q 'CUT THE POWER' said; do sleep 0.2; done";
        lab.try_shell(&format!("rm -f said; {writer} {wait}; {trouble}; wait $!"));
    };
    power_on(&lab, HONEST);
    write_until("kill -STOP $(cat pid); sleep 8; kill -CONT $(cat pid)");
    assert_eq!(verdict(&check()), "not_judged");
    write_until("kill -STOP $(cat pid); sleep 1; kill -INT $!; sleep 5; kill -CONT $(cat pid)");
    assert_eq!(verdict(&check()), "not_judged");
    // The kernel holds the writer back from exiting until the device is disconnected.
    write_until(
        "kill -9 $(cat pid); until grep -q vanished ended; do sleep 0.2; done; nbd-client -d /dev/nbd0",
    );
    power_on(&lab, HONEST);
    assert_eq!(verdict(&check()), "pass");
    power_off(&lab);
}

#[test]
#[ignore = "runs in the virtual machine"]
fn a_drive_is_found_again_under_another_name() {
    let lab = lab();
    // While its old node is held open, the drive that comes back must take another.
    let script = "exec 9< $(ls /dev/nvme[1-9]n*)
        echo 1 > /sys/bus/pci/devices/0000:00:11.0/remove; sleep 2; echo 1 > /sys/bus/pci/rescan; sleep 2";
    lab.write("pull", script);
    let line = format!(
        "powercut {LARGE} --size 4M --witness witness --allow-writes --json --cuts 2 --cut-with 'bash pull'"
    );
    let summary = lab.iodyno(&line).exits(0).json();
    assert_eq!(
        (&finding(&summary, "powercut")["cuts"], &summary["targets"][0]["serial"]),
        (&2.into(), &"VM1".into())
    );
}

#[test]
#[ignore = "runs in the virtual machine"]
fn every_cache_gets_its_verdict_on_every_promise_twenty_times() {
    const TIMES: u32 = 20;
    let lab = lab();
    for cache in [HONEST, LYING] {
        power_on(&lab, cache);
        for promise in ["flush", "fua", "completed"] {
            if cache == HONEST && promise != "completed" {
                assert_passes(&lab, cache, promise, TIMES);
                continue;
            }
            for _ in 0..TIMES {
                assert_fails(&lab, cache, promise);
            }
        }
    }
    power_off(&lab);
}
