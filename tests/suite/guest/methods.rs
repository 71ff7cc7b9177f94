//! Presets, purges and polled I/O on the emulated drives.

use super::{LARGE, MAPPED, SMALL, delayed, lab, map};
use crate::support::*;
use serde_json::Value;

const HASTY: &str = "--allow-writes --telemetry-interval off --no-record --json";

/// An emulated drive may well fail a verdict on speed; what matters is that there is one.
fn answered(ran: Ran) -> Value {
    assert!(ran.status < 2, "{}", ran.err);
    assert!(!ran.out.contains("io_errors") && !ran.out.contains("unfinished"), "{}", ran.err);
    ran.json()
}

#[test]
#[ignore = "runs in the virtual machine"]
fn every_preset_runs_to_its_answer() {
    let lab = lab();
    for (preset, answer) in
        ANSWERS.into_iter().filter(|(preset, _)| !["snia-iops", "etcd", "io-model"].contains(preset))
    {
        let summary =
            answered(lab.iodyno(&format!(
                "run {SMALL} --size 8M --preset {preset} --shorten 30000 --erase VM0 {HASTY}"
            )));
        assert_eq!(finding(&summary, answer)["plan"], preset);
    }
}

#[test]
#[ignore = "runs in the virtual machine"]
fn ceph_tries_each_way_with_the_cache_on_and_off() {
    let lab = lab();
    let summary =
        answered(lab.iodyno(&format!("run {SMALL} --preset ceph --shorten 200 --erase VM0 {HASTY}")));
    assert_eq!(list(&finding(&summary, "ceph")["ranking"]).len(), 4);
    assert_eq!(
        finding(&summary, "write_cache")["message"],
        "the volatile write cache was turned off only for the steps that ask for that"
    );
    assert!(lab.shell(&format!("nvme get-feature {SMALL} -f 6")).ends_with('1'), "the cache is back on");
}

#[test]
#[ignore = "runs in the virtual machine"]
fn snia_iops_formats_turns_the_cache_off_and_back_and_fits_both_sectors() {
    let lab = lab();
    // One shallow round, since each point drains 128 MiB through an emulator.
    lab.shell("iodyno presets snia-iops | sed 's/^qd = 128/qd = 4\\nmax_rounds = 1/' > brief.toml");
    for (device, id, columns) in [(SMALL, "VM0", 8), (LARGE, "VM1", 7)] {
        let summary = answered(
            lab.iodyno(&format!("run {device} --plan brief.toml --shorten 6000 --erase {id} {HASTY}")),
        );
        assert_eq!(finding(&summary, "purge")["method"], "format");
        assert_eq!(
            finding(&summary, "write_cache")["message"],
            "the volatile write cache was off for the test"
        );
        assert_eq!(list(&finding(&summary, "iops_table")["grid"]["columns"]).len(), columns);
        assert_eq!(departures(&summary).contains(&"points_dropped"), columns == 7);
        assert!(lab.shell(&format!("nvme get-feature {device} -f 6")).ends_with('1'), "the cache is back on");
    }
    assert_eq!(
        lab.shell("cat /sys/block/nvme1n1/queue/logical_block_size"),
        "4096",
        "a format keeps the sector"
    );
}

#[test]
#[ignore = "runs in the virtual machine"]
fn a_format_erases_its_own_namespace_and_a_part_is_only_discarded() {
    let lab = lab();
    lab.write("purge.toml", "[[step]]\naction = 'purge'");
    lab.shell(&format!("for drive in {SMALL} {LARGE}; do yes | dd of=$drive bs=1M count=2 iflag=fullblock oflag=direct status=none; done"));
    let written = |device| {
        lab.shell(&format!("dd if={device} bs=1M count=2 iflag=direct status=none | tr -d '\\0' | wc -c"))
    };
    let purge = |flags| {
        finding(
            &answered(lab.iodyno(&format!("run {SMALL} --plan purge.toml --erase VM0 {flags} {HASTY}"))),
            "purge",
        )["method"]
            .clone()
    };
    assert_eq!((purge("--offset 1M"), written(SMALL)), ("discard".into(), "1048576".into()));
    assert_eq!((purge(""), written(SMALL), written(LARGE)), ("format".into(), "0".into(), "2097152".into()));
}

#[test]
#[ignore = "runs in the virtual machine"]
fn act_fails_a_delayed_device() {
    let lab = lab();
    map(&lab, &delayed(10));
    let summary = lab
        .iodyno(&format!("run {MAPPED} --preset act --set load=0.1 --shorten 43200 {HASTY}"))
        .exits(1)
        .json();
    assert!(finding(&summary, "act")["message"].as_str().unwrap().contains("over 1 ms is 100.00%"));
}

#[test]
#[ignore = "runs in the virtual machine"]
fn integrity_passes_a_clean_drive_and_finds_each_kind_of_damage() {
    let lab = lab();
    let clean = format!("0 2048 linear {SMALL} 0");
    let rest = format!("4096 4096 linear {SMALL} 4096");
    let damage = |middle: &str| {
        lab.try_shell("dmsetup remove --noudevsync test");
        map(&lab, "0 8 zero");
        lab.write("table", format!("{clean}\n2048 2048 {middle}\n{rest}\n"));
        lab.shell("dmsetup reload test table; dmsetup resume --noudevsync test");
        let ran = lab.iodyno(&format!("run {MAPPED} --preset integrity {HASTY}"));
        let first = finding(&ran.json(), "integrity")["damage"][0].clone();
        (
            ran.status,
            first["kind"].as_str().map(str::to_owned),
            first["offset"].as_u64().map(|offset| offset >> 20),
        )
    };
    assert_eq!(damage(&format!("linear {SMALL} 2048")), (0, None, None));
    assert_eq!(
        damage(&format!("flakey {SMALL} 2048 0 600 1 drop_writes")),
        (1, Some("stale".into()), Some(1))
    );
    assert_eq!(
        damage(&format!("flakey {SMALL} 2048 0 600 5 corrupt_bio_byte 17 r 1 0")),
        (1, Some("corrupt".into()), Some(1))
    );
    assert_eq!(damage(&format!("linear {SMALL} 0")).1, Some("misplaced".into()));
}

#[test]
#[ignore = "runs in the virtual machine"]
fn polled_and_pinned_io_is_counted_as_the_kernel_counts_it() {
    let lab = lab();
    let reads = || lab.shell("awk '{print $1 + $2}' /sys/block/nvme0n1/stat").parse::<f64>().unwrap();
    for flags in ["--poll", "--sqpoll", "--poll --sqpoll", "--cpus 1 --threads 2"] {
        let before = reads();
        let summary = answered(lab.iodyno(&format!("run {SMALL} --qd 8 --duration 1 {flags} {HASTY}")));
        let ios = number(&segments(&summary)[0]["ios"]);
        assert!(ios > 0.0 && (reads() - before - ios).abs() <= 1.0, "{flags}");
    }
    assert_eq!(lab.shell("cat /sys/block/nvme0n1/queue/io_poll"), "1");
}
