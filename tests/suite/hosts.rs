//! Containers, and what the kernel does to I/O on its way.

use crate::support::loop_device::Loop;
use crate::support::*;

#[test]
fn with_no_home_a_run_goes_ahead_and_says_that_it_is_not_recorded() {
    let lab = Lab::new();
    let ran = lab
        .try_shell("env -u XDG_STATE_HOME HOME=/proc/nowhere iodyno run sim:ssd --duration 1 --json")
        .exits(0);
    assert!(ran.err.contains("is not recorded") && has_event(&ran.json(), "warning", "is not recorded"));
}

#[test]
fn a_huge_trim_and_a_huge_write_are_played_and_no_block_trace_is_called_whole() {
    let lab = Lab::new();
    let line = |number: u32, what: &str| format!("8,0 0 {number} 0.00000{number}000 1 D {what} [test]\n");
    lab.write("t.txt", line(1, "D 0 + 8388608") + &line(2, "W 0 + 262144"));
    let summary = lab.run("sim:ssd --trace t.txt");
    let segment = &segments(&summary)[0];
    let moved = |side: &str| number(&segment[side]["bytes_per_s"]) * number(&segment["duration_s"]);
    assert_near(moved("trim"), (4u64 << 30) as f64, 0.001);
    assert_near(moved("write"), f64::from(128 << 20), 0.001);
    assert!(has_event(&summary, "info", "may lack I/Os"));
}

#[test]
#[ignore = "needs root"]
fn a_capture_of_a_device_with_no_cache_says_that_it_has_no_flushes() {
    let lab = Lab::new();
    let device = Loop::new(&lab, "");
    let set_cache = |mode: &str| {
        lab.shell(&format!("echo 'write {mode}' > /sys/block/{}/queue/write_cache", device.name()))
    };
    let is_said = ["through", "back"].map(|mode| {
        set_cache(mode);
        lab.shell("rm -f live.iodyno*");
        lab.watch_fio(&device.path, "--capture", &device.path, "--rw=write --size=64k --fsync=1");
        has_event(&lab.run("sim:ssd --trace live.iodyno"), "info", "no flushes or FUA")
    });
    assert_eq!(is_said, [true, false]);
}

#[test]
#[ignore = "needs root"]
fn sequential_ios_reach_the_drive_one_by_one() {
    let lab = Lab::new();
    let device = Loop::new(&lab, "");
    let folder = format!("/sys/block/{}", device.name());
    let merged = || lab.shell(&format!("awk '{{print $2}}' {folder}/stat")).parse::<f64>().unwrap();
    lab.shell(&format!("echo none > {folder}/queue/scheduler"));
    let before = merged();
    let summary = lab.run(&format!("{} --pattern sequential --qd 64 --duration 1", device.path));
    assert!(merged() - before < number(&segments(&summary)[0]["ios"]) / 100.0);
    // In so small a region, random ones are often neighbours.
    let summary = lab.run(&format!("{} --size 16k --qd 128 --duration 2", device.path));
    assert!(warnings(&segments(&summary)[0]).contains(&"merged"));
}

#[test]
#[ignore = "needs root"]
fn the_time_of_io_urings_threads_is_counted_in_a_pid_namespace() {
    let lab = Lab::new();
    // The kernel's threads copy each of these, and iodyno's own only waits.
    let run = "iodyno run . --size 32M --read 0 --bs 1M --entropy 0 --buffered --dsync --duration 1 --no-record --json";
    let cpu_for_an_io = |prefix: &str| {
        let summary = lab.try_shell(&format!("{prefix} {run}")).exits(0).json();
        number(&segments(&summary)[0]["cpu_cores"]) / number(&segments(&summary)[0]["iops"])
    };
    assert!(cpu_for_an_io("unshare --pid --fork --mount-proc") > cpu_for_an_io("") / 3.0);
}
