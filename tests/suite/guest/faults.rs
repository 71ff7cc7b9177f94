//! Drives that are slow, stall, hang, fail or leave.

use super::{LARGE, MAPPED, SMALL, delayed, lab, map};
use crate::support::*;

const QUIET: &str = "--telemetry-interval off";

#[test]
#[ignore = "runs in the virtual machine"]
fn a_delay_of_20_ms_at_depth_8_reads_as_that() {
    let lab = lab();
    map(&lab, &delayed(20));

    let summary = lab.run(&format!("{MAPPED} --qd 8 --duration 5 {QUIET}"));
    let segment = &segments(&summary)[0];
    let median_us = number(&segments(&summary)[0]["read"]["latency_us"]["p50"]);
    // The kernel rounds the delay up to its next tick of 4 ms.
    assert!(
        (19_000.0..30_000.0).contains(&median_us) && (240.0..420.0).contains(&number(&segment["iops"])),
        "{segment:#}"
    );
    assert_near(number(&segment["achieved_qd"]), 8.0, 0.1);
    assert!(
        !warnings(segment)
            .iter()
            .any(|code| ["cpu_bound", "qd_not_reached", "foreign_io", "cached"].contains(code))
    );
}

#[test]
#[ignore = "runs in the virtual machine"]
fn a_stall_shows_as_empty_seconds_an_event_and_in_the_time_from_due() {
    let lab = lab();
    map(&lab, &format!("0 32768 linear {SMALL} 0"));
    let child = lab.start(&format!("run {MAPPED} --rate 100 --qd 2 --duration 15 {QUIET}"));
    lab.shell("dmsetup suspend --nolockfs test; sleep 3; dmsetup resume --noudevsync test");
    let summary = finish(child).exits(0).json();
    let read = &segments(&summary)[0]["read"];
    assert!(
        number(&read["response_us"]["p99"]) > 2.5e6 && number(&read["latency_us"]["p99"]) < 1e6,
        "{read}"
    );
    assert!(has_event(&summary, "stall", "none has completed"));
    assert!(
        lab.shell("iodyno report live.iodyno --csv --per-second | cut -d, -f16 | grep -cx 0")
            .parse::<u32>()
            .unwrap()
            >= 2
    );
}

#[test]
#[ignore = "runs in the virtual machine"]
fn a_device_that_never_answers_is_left_with_its_ios_counted_and_watch_sees_it() {
    let lab = lab();
    // dm-delay does not count what it holds back, so the load goes through a device that does.
    map(&lab, &delayed(600_000));
    lab.shell(&format!(
        "dmsetup create --noudevsync top --table '0 32768 linear {MAPPED} 0'; dmsetup mknodes"
    ));
    let mut terminal = Terminal::open(&lab, &format!("run /dev/mapper/top --qd 4 --record s.iodyno {QUIET}"));
    terminal.expect("STALL");
    assert!(has_event(
        &lab.iodyno(&format!("watch /dev/mapper/top --duration 3 --json {QUIET}")).exits(0).json(),
        "stall",
        "in flight"
    ));
    terminal.press("q").exits(1).expect("4 I/Os are stuck");
    assert_eq!(lab.recorded("s.iodyno").unwrap()["complete"], true);
    map(&lab, &delayed(0));
}

#[test]
#[ignore = "runs in the virtual machine"]
fn errors_are_counted_by_errno_and_kept_out_of_the_figures() {
    let lab = lab();
    map(&lab, &format!("0 32768 flakey {SMALL} 0 1 1"));
    let summary = lab
        .iodyno(&format!("run {MAPPED} --rate 100 --duration 4 --json --record s.iodyno {QUIET}"))
        .exits(1)
        .json();
    let segment = &segments(&summary)[0];
    let errors = &finding(&summary, "io_errors")["errors"][0];
    assert_eq!(
        (&errors["errno"], &errors["count"], list(&errors["offsets"]).len()),
        (&5.into(), &segment["errors"], 16)
    );
    assert_near(number(&segment["ios"]) + number(&segment["errors"]), 400.0, 0.1);
    assert_eq!(lab.recorded("s.iodyno"), Some(summary));
}

#[test]
#[ignore = "runs in the virtual machine"]
fn a_speed_that_changes_is_unsteady_and_then_steady() {
    let lab = lab();
    lab.shell(&format!("yes | dd of={SMALL} bs=1M count=16 iflag=fullblock oflag=direct status=none"));
    map(&lab, &delayed(20));
    let child =
        lab.start(&format!("run {MAPPED} --qd 4 --round 2s --min-duration 24s --until-steady {QUIET}"));
    wait_until("five rounds", || {
        list(&segments(&lab.recorded("live.iodyno").unwrap())[0]["steady"]["rounds"]).len() >= 4
    });
    map(&lab, &delayed(100));
    let summary = finish(child).exits(0).json();
    let steady = &segments(&summary)[0]["steady"];
    assert!(steady["reached"] == true && list(&steady["rounds"]).len() >= 12, "{steady}");
    assert_near(number(&steady["average"]), 39.0, 0.15);
    lab.shell(&format!(
        "dmsetup remove --noudevsync test; dd if=/dev/zero of={SMALL} bs=1M count=16 oflag=direct status=none"
    ));
}

#[test]
#[ignore = "runs in the virtual machine"]
fn without_io_uring_it_falls_back_and_says_why() {
    let lab = lab();
    lab.shell("echo 2 > /proc/sys/kernel/io_uring_disabled");
    let [fallen, explicit] = ["--json", "--engine uring"]
        .map(|flag| lab.iodyno(&format!("run {SMALL} --qd 2 --duration 1 {QUIET} {flag}")));
    lab.shell("echo 0 > /proc/sys/kernel/io_uring_disabled");
    let summary = fallen.exits(0).json();
    assert!(summary["engine"] == "sync" && warnings(&segments(&summary)[0]).contains(&"fallback_engine"));
    assert!(
        summary.to_string().contains("io_uring_disabled")
            && explicit.exits(2).err.contains("io_uring_disabled")
    );
}

#[test]
#[ignore = "runs in the virtual machine"]
fn a_122_tb_device_takes_no_more_memory_and_the_generator_is_its_limit() {
    let lab = lab();
    map(&lab, "0 240000000000 zero");
    let child = lab.start(&format!("run {MAPPED} --qd 32 --duration 8"));
    let peak_kib: u32 =
        lab.shell(&format!("awk '/VmHWM/ {{print $2}}' /proc/{}/status", child.id())).parse().unwrap();
    let summary = finish(child).exits(0).json();
    assert!(
        peak_kib < 40 << 10 && summary["targets"][0]["size_bytes"] == 122_880_000_000_000u64,
        "{peak_kib} KiB"
    );
    assert!(
        warnings(&segments(&summary)[0]).contains(&"cpu_bound")
            && warnings(&segments(&summary)[0]).contains(&"unwritten")
    );
}

#[test]
#[ignore = "runs in the virtual machine"]
fn a_jump_of_the_wall_clock_changes_no_figure() {
    let lab = lab();
    let child = lab.start("run sim:null --rate 10 --duration 6");
    lab.shell("date -s '+3 hours'");
    let summary = finish(child).exits(0).json();
    assert_near(number(&segments(&summary)[0]["duration_s"]), 6.0, 0.05);
    assert_near(number(&segments(&summary)[0]["iops"]), 10.0, 0.05);
}

#[test]
#[ignore = "runs in the virtual machine"]
fn a_drive_that_is_pulled_stops_its_own_run() {
    let lab = lab();
    let child = lab.start(&format!("run {LARGE} --rate 100 --duration 10m {QUIET}"));
    lab.shell("echo 1 > /sys/bus/pci/devices/0000:00:11.0/remove");
    let summary = finish(child).exits(1).json();
    lab.shell("echo 1 > /sys/bus/pci/rescan");
    wait_until("the drive is back", || std::path::Path::new(LARGE).exists());
    assert!(
        has_event(&summary, "error", "removed") && number(&segments(&summary)[0]["iops"]) < 101.0,
        "{:#}",
        summary["events"]
    );
}
