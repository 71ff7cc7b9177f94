//! Watching fio on loop devices, which needs root, and replaying what was captured.

use crate::support::loop_device::Loop;
use crate::support::*;
use rustix::process::Signal;
use serde_json::Value;

#[test]
#[ignore = "needs root and fio"]
fn a_capture_has_fios_ios_and_both_tools_replay_them() {
    let lab = Lab::new();
    let watched = Loop::new(&lab, "");
    let job = "--rw=randrw --rwmixread=70 --bssplit=4k/75:64k/25 --norandommap --thinktime=300 --fdatasync=100 --number_ios=3000 --io_size=1g";
    let (summary, fio) = lab.watch_fio(&watched.path, "--capture", &watched.path, job);
    let segment = &segments(&summary)[0];
    let counts = |of: &Value, key: &str| ["read", "write"].map(|side| number(&of[side][key]));
    assert_eq!(counts(segment, "ios"), counts(&fio, "total_ios"));
    let watch = &summary["targets"][0]["watch"];
    assert_eq!((&watch["source"], &watch["issuers"][0]["name"]), (&"requests".into(), &"fio".into()));
    assert_near(number(&watch["read"]["sizes"][0]["share_pct"]), 75.0, 0.1);
    assert!(number(&watch["read"]["sequential_pct"]) < 5.0 && number(&segment["flushes"]) > 0.0);
    // fio's time for an I/O has the driver's within it.
    assert!(number(&segment["read"]["latency_us"]["mean"]) < number(&fio["read"]["lat_ns"]["mean"]) / 1e3);
    assert!(lab.shell("iodyno report live.iodyno --html -").contains(", cumulative"));
    let mapped: f64 = list(&summary["targets"][0]["map"]).iter().map(|part| number(&part["ios"])).sum();
    assert_eq!(mapped, number(&watch["timed_ios"]));
    // Some kernels drop the events of an idle processor. Each I/O that is not timed must be owned up to.
    assert!(number(&segment["ios"]) - mapped <= number(&watch["lost_events"]) && mapped > 2950.0, "{watch}");
    assert!(lab.query("live.iodyno", "SELECT sum(length(data)) < 12 * sum(ios) FROM capture") == 1);

    let other = Loop::new(&lab, "");
    let moved_by = |script: String| {
        let before = other.bytes();
        lab.shell(&script);
        [0, 1].map(|side| other.bytes()[side] - before[side])
    };
    let by_fio = moved_by(format!(
        "iodyno export live.iodyno --as trace > t.log
         fio --name=again --thread --read_iolog=t.log --replay_redirect={} --replay_no_stall=1 --direct=1",
        other.path
    ));
    assert_eq!(by_fio, counts(&fio, "io_bytes"));
    let ours =
        moved_by(format!("iodyno run {} --trace live.iodyno --allow-writes --json > again", other.path));
    let again: Value = serde_json::from_slice(&lab.read("again")).unwrap();
    // The guard reads too, as it looks for signatures.
    assert_eq!((ours[1], counts(&segments(&again)[0], "ios")), (by_fio[1], counts(segment, "ios")));
    let original = &finding(&again, "replay")["original"]["read"]["latency_us"]["p50"];
    assert_eq!(original, &segment["read"]["latency_us"]["p50"]);

    lab.shell("iodyno export live.iodyno --as plan > like.toml");
    let like = lab.run("sim:ssd --plan like.toml");
    for key in ["iops", "bytes_per_s"] {
        for (own, watched) in counts(&segments(&like)[0], key).into_iter().zip(counts(segment, key)) {
            assert_near(own, watched, if key == "iops" { 0.01 } else { 0.25 });
        }
    }
}

#[test]
#[ignore = "needs root and fio"]
fn a_partition_has_only_its_own_ios_from_its_own_start() {
    let lab = Lab::new();
    let disk = Loop::new(&lab, "--partscan");
    lab.shell(&format!(
        "addpart {0} 1 2048 16384; addpart {0} 2 18432 16384
         for n in 1 2; do mknod p$n b $(tr : ' ' < /sys/class/block/{1}p$n/dev); done",
        disk.path,
        disk.name()
    ));
    let (summary, _) = lab.watch_fio("p2", "--capture --slow 1us", &disk.path, "--rw=read --bs=64k");
    assert_eq!(segments(&summary)[0]["read"]["ios"], 128);
    assert!(number(&summary["targets"][0]["watch"]["read"]["sequential_pct"]) > 99.0);
    assert_eq!(summary["targets"][0]["spikes"][0]["ios"][0]["size_bytes"], 65_536);
    assert!(lab.shell("iodyno export live.iodyno --as trace | sed -n 4p").ends_with(" read 0 65536"));
}

#[test]
#[ignore = "needs root and fio"]
fn events_that_are_lost_are_counted_and_leave_the_counts_whole() {
    let lab = Lab::new();
    let device = Loop::new(&lab, "");
    let watch = lab.start(&format!("watch {} --duration 1h", device.path));
    let before = device.counts()[0];
    signal(watch.id(), Signal::STOP);
    // More than the largest ring holds, all issued on one processor.
    let fio = format!(
        "fio --name=f --thread --filename={} --direct=1 --rw=randread --bs=512 --cpus_allowed=0",
        device.path
    );
    lab.shell(&format!("{fio} --ioengine=io_uring --iodepth=32 --norandommap --io_size=128m"));
    signal(watch.id(), Signal::CONT);
    wait_until("the loss is told", || {
        lab.shell(&format!("{fio} --number_ios=10"));
        let lost = &lab.recorded("live.iodyno").unwrap()["targets"][0]["watch"]["lost_events"];
        number(lost) > 50_000.0
    });
    signal(watch.id(), Signal::INT);
    let summary = finish(watch).exits(130).json();
    assert!(warnings(&segments(&summary)[0]).contains(&"lost_events"));
    assert_near(number(&segments(&summary)[0]["ios"]), device.counts()[0] - before, 0.005);
}

#[test]
#[ignore = "needs root and fio"]
fn without_the_right_it_reads_the_counters_and_says_why() {
    let lab = Lab::new();
    let device = Loop::new(&lab, "");
    lab.write(
        "iodyno",
        format!("#!/bin/sh\nexec setpriv --bounding-set=-all --inh-caps=-all {IODYNO} \"$@\"\n"),
    );
    lab.shell("install -D iodyno bin/iodyno");
    lab.refused(&format!("watch {} --capture", device.path), "--capture needs each I/O");
    let (summary, _) =
        lab.watch_fio(&device.path, "", &device.path, "--rw=randread --bs=16k --thinktime=200");
    let read = &segments(&summary)[0]["read"];
    assert!(
        read["ios"] == 2048 && read["latency_us"]["mean"].is_number() && read["latency_us"]["p99"].is_null()
    );
    assert!(has_event(&summary, "info", "only the kernel's counters"));
    lab.refused("export live.iodyno --as trace", "kept no I/Os");
    let plan = lab.shell("iodyno export live.iodyno --as plan");
    assert!(
        plan.contains("bs = \"16k\"") && plan.contains("# The kernel's counters give no sizes"),
        "{plan}"
    );
    let job = "--rw=randwrite --bssplit=4k/75:64k/25 --number_ios=50 --fsync=1";
    lab.shell("rm live.iodyno*");
    let live_outputs = "--json-lines seconds --metrics-file metrics";
    let (synced, _) = lab.watch_fio(&device.path, live_outputs, &device.path, job);
    lab.shell("grep '\"estimated_writes\":true' seconds && grep '^iodyno_estimated_writes.* 1$' metrics");
    let has_estimate = |summary: &Value| summary.to_string().contains("estimated_writes");
    assert!(has_estimate(&synced) && !has_estimate(&summary), "{synced}");
    let page = lab.shell("iodyno report live.iodyno --markdown page.md > /dev/null; cat page.md");
    let html = lab.shell("iodyno report live.iodyno --html -");
    assert!(html.contains(": ~"), "{html}");
    let row = page.lines().find(|line| line.starts_with("| 1 ")).unwrap();
    assert!(row.replace('\\', "").contains("| ~"), "{page}");
    let load = lab.spawn(&format!(
        "run {} --read 0 --fdatasync 1 --rate 200 --duration 10m --allow-writes",
        device.path
    ));
    let writes_before = device.counts()[1];
    wait_until("the load has begun", || device.counts()[1] > writes_before + 100.0);
    let progress = lab.shell(&format!("iodyno watch {} --duration 3 --headless 2>&1", device.path));
    signal(load.id(), Signal::INT);
    finish(load);
    assert!(progress.contains(": ~"), "{progress}");
}

#[test]
#[ignore = "needs root"]
fn a_stopped_watch_puts_no_burst_where_the_load_was_even() {
    let lab = Lab::new();
    let device = Loop::new(&lab, "");
    let load = lab.spawn(&format!("run {} --rate 500 --duration 10m --no-record", device.path));
    wait_until("the load has begun", || device.counts()[0] > 300.0);
    let watch = lab.start(&format!("watch {} --duration 6", device.path));
    signal(watch.id(), Signal::STOP);
    std::thread::sleep(std::time::Duration::from_secs(3));
    signal(watch.id(), Signal::CONT);
    let summary = finish(watch).exits(0).json();
    signal(load.id(), Signal::INT);
    finish(load);
    assert_near(number(&segments(&summary)[0]["iops"]), 500.0, 0.1);
    let busiest_second = "SELECT max(ios) FROM (SELECT sum(read_ios) AS ios FROM ticks GROUP BY tick / 10)";
    assert!(lab.query("live.iodyno", busiest_second) < 900);
}

/// On a kernel that drops no event, this shows only that requests at one place are told apart.
#[test]
#[ignore = "needs root and fio"]
fn a_block_that_is_read_again_and_again_has_no_latency_beyond_fios() {
    let lab = Lab::new();
    let device = Loop::new(&lab, "");
    let job = "--rw=randread --size=64k --rate_iops=4000 --time_based --runtime=3";
    let (summary, fio) = lab.watch_fio(&device.path, "", &device.path, job);
    let read = &segments(&summary)[0]["read"];
    assert!(number(&read["latency_us"]["max"]) <= number(&fio["read"]["lat_ns"]["max"]) / 1e3, "{read}");
}
