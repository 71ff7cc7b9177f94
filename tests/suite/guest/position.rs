//! Trouble in one part of a device, and file systems that are not what they seem.

use super::{MAPPED, SMALL, lab, map};
use crate::support::injected::causes_of;
use crate::support::*;
use serde_json::{Value, json};

const SECTORS: u64 = 65_536;

/// A device of 32 MiB on the drive, with other targets from some sectors on, each for so many.
fn map_with(lab: &Lab, parts: &[(u64, u64, &str)]) {
    let mut table = String::new();
    let mut next = 0;
    for (start, count, target) in parts.iter().chain([&(SECTORS, 0, "")]) {
        if *start > next {
            table += &format!("{next} {} linear {SMALL} {next}\n", start - next);
        }
        if *count > 0 {
            table += &format!("{start} {count} {target}\n");
        }
        next = start + count;
    }
    lab.try_shell("dmsetup remove --noudevsync test");
    map(lab, "0 8 zero");
    lab.write("table", table);
    lab.shell("dmsetup reload test table; dmsetup resume --noudevsync test");
}

fn write_all(lab: &Lab) {
    lab.shell(&format!("yes | dd of={SMALL} bs=1M count=32 iflag=fullblock oflag=direct status=none"));
}

fn ranges(sectors: &[(u64, u64)]) -> Value {
    sectors
        .iter()
        .map(|(start, count)| json!({"offset_bytes": start * 512, "size_bytes": count * 512}))
        .collect()
}

#[test]
#[ignore = "runs in the virtual machine"]
fn a_scan_maps_three_dead_sectors_and_a_slow_stretch_exactly() {
    let lab = lab();
    write_all(&lab);
    lab.shell(&format!("blkdiscard -f -o 24M -l 4M {SMALL} 2>/dev/null"));
    let slow = format!("delay {SMALL} 20480 150");
    map_with(
        &lab,
        &[(1001, 1, "error"), (20_480, 2048, &slow), (40_000, 1, "error"), (SECTORS - 1, 1, "error")],
    );
    let summary =
        lab.iodyno(&format!("run {MAPPED} --preset surface --telemetry-interval off --json")).exits(1).json();
    let surface = finding(&summary, "surface");
    assert_eq!(surface["bad"], ranges(&[(1001, 1), (40_000, 1), (SECTORS - 1, 1)]));
    assert_eq!(surface["slow"], ranges(&[(20_480, 2048)]));
    assert_eq!([&surface["scanned_bytes"], &surface["unwritten_bytes"]], [32 << 20, 4 << 20]);
    let failed = list(&summary["targets"][0]["map"]).iter().filter(|part| part["errors"] != 0);
    assert_eq!((failed.count(), &surface["verdict"]), (3, &"fail".into()));

    let large = format!("run {MAPPED} --bs 1m --qd 4 --duration 3 --telemetry-interval off --json");
    assert!(!warnings(&segments(&lab.iodyno(&large).exits(1).json())[0]).contains(&"foreign_io"));
}

#[test]
#[ignore = "runs in the virtual machine"]
fn a_slow_region_is_named_for_the_spikes_that_it_makes() {
    let lab = lab();
    write_all(&lab);
    map_with(&lab, &[(16_384, 4096, &format!("delay {SMALL} 16384 100"))]);
    let summary = lab.run(&format!("{MAPPED} --qd 16 --duration 8 --telemetry-interval off"));
    let spikes = list(&summary["targets"][0]["spikes"]);
    assert!(spikes.iter().any(|spike| causes_of(spike).contains(&"position")), "{spikes:?}");
    for (index, part) in list(&summary["targets"][0]["map"]).iter().enumerate() {
        assert!(part["slow"] == false || (64..80).contains(&index), "{part}");
    }
}

#[test]
#[ignore = "runs in the virtual machine"]
fn integrity_gives_the_real_size_of_a_fake_and_goes_no_further() {
    let lab = lab();
    let again = format!("linear {SMALL} 0");
    for parts in
        [&[(24_000, 24_000, again.as_str()), (48_000, 17_536, &again)][..], &[(24_000, 41_536, "zero")]]
    {
        map_with(&lab, parts);
        let ran = lab.iodyno(&format!(
            "run {MAPPED} --preset integrity --allow-writes --telemetry-interval off --json"
        ));
        let summary = ran.exits(1).json();
        assert_eq!(finding(&summary, "integrity")["real_size_bytes"], 24_000 * 512);
        assert!(verdict(&summary) == "fail" && segments(&summary).is_empty());
    }
}

#[test]
#[ignore = "runs in the virtual machine"]
fn copy_on_write_and_a_journal_of_data_are_warned_of() {
    let lab = lab();
    let has = |target: &str, code| {
        let flags = "--size 2M --read 0 --rate 50 --duration 0.5 --allow-writes --telemetry-interval off";
        warnings(&segments(&lab.run(&format!("{target} {flags}")))[0]).contains(&code)
    };
    lab.shell(&format!("modprobe -a btrfs ext4; mkfs.btrfs -qf --mixed {SMALL}; mount {SMALL} /mnt; yes | head -c 2M > /mnt/theirs"));
    assert_eq!(
        ["/mnt/ours", "/mnt", "/mnt/theirs"].map(|target| has(target, "copy_on_write")),
        [false, false, true]
    );
    assert!(lab.shell("lsattr /mnt/ours | cut -d' ' -f1").contains('C'));
    lab.shell(&format!("umount /mnt; mkfs.ext4 -qF {SMALL}; mount -o data=journal {SMALL} /mnt"));
    assert!(has("/mnt --buffered", "cached") && !has("/mnt --buffered --fdatasync 1", "cached"));
    assert!(has("/mnt", "cached"));
}
