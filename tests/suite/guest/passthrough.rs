//! `--engine nvme` against the block path. These run on both kernels.

use super::{LARGE, SMALL, lab};
use crate::support::*;
use serde_json::Value;

const NVME: &str = "--engine nvme --telemetry-interval off";
const PART: &str = "/dev/nvme0n1p2";

/// The drive's own count of read and write commands.
fn commands(lab: &Lab, device: &str) -> [f64; 2] {
    let log: Value = serde_json::from_str(&lab.shell(&format!("nvme smart-log -o json {device}"))).unwrap();
    ["host_read_commands", "host_write_commands"]
        .map(|key| log[key].to_string().replace(['"', ','], "").parse().unwrap())
}

/// Of everything but `inside`, which is in MiB.
fn checksum_around(lab: &Lab, device: &str, inside: std::ops::Range<u32>) -> String {
    let dd = format!("dd if={device} bs=1M iflag=direct status=none");
    lab.shell(&format!("({dd} count={}; {dd} skip={} count=2) | cksum", inside.start, inside.end))
}

#[test]
#[ignore = "runs in the virtual machine"]
fn its_data_is_the_block_paths_and_stays_in_its_region() {
    let lab = lab();
    lab.shell(&format!("printf ',2M\\n,4M\\n' | sfdisk -q {SMALL}"));
    // The partition begins at 3 MiB.
    for (target, disk, inside) in [(PART, SMALL, 4..5), (LARGE, LARGE, 1..2)] {
        lab.shell(&format!(
            "head -c 3M /dev/urandom | dd of={target} bs=1M iflag=fullblock oflag=direct status=none"
        ));
        let around = checksum_around(&lab, disk, inside.clone());
        let region = format!("{target} --offset 1M --size 1M");
        let before = lab.checksum(target);
        lab.refused(&format!("run {region} {NVME} --read 0"), "--allow-writes");
        assert_eq!(lab.checksum(target), before);
        let plan = "[[step]]\naction = 'fill'\nverify = true\nbs = '64k'\nqd = 4\n
                    [[step]]\nread = 30\ntrim = 20\nverify = true\nread_back = true\nqd = 4\nfdatasync = 16\nios = 300\n
                    [[step]]\nread = 0\ndsync = true\nverify = true\nbs = '8k'\npasses = 1\nqd = 2\n";
        let summary = lab.run_plan(&format!("{region} {NVME} --allow-writes"), plan).exits(0).json();
        let mixed = &segments(&summary)[1];
        assert!(summary["engine"] == "nvme" && verdict(&summary) == "pass" && mixed["trim_method"] == "nvme");
        assert!(number(&mixed["trim"]["ios"]) > 0.0 && number(&mixed["flushes"]) > 0.0);
        let check = "[[step]]\nverify = true\npattern = 'sequential'\nbs = '64k'\npasses = 1\n";
        let by_block_path = lab.run_plan(&region, check).exits(0).json();
        assert_eq!(finding(&by_block_path, "integrity")["verified_bytes"], 1 << 20, "{target}");
        lab.run_plan(
            &format!("{region} {NVME} --allow-writes"),
            "[[step]]\ntrim = 100\nbs = '256k'\npasses = 1\n",
        )
        .exits(0);
        let left = lab.shell(&format!(
            "dd if={target} bs=1M skip=1 count=1 iflag=direct status=none | tr -d '\\0' | wc -c"
        ));
        assert_eq!((left.as_str(), checksum_around(&lab, disk, inside)), ("0", around), "{target}");
    }
    lab.shell(&format!("wipefs -aq {SMALL}"));
}

#[test]
#[ignore = "runs in the virtual machine"]
fn its_counts_are_the_drives_and_raise_no_false_warning() {
    let lab = lab();
    lab.shell(&format!(
        "head -c 1M /dev/urandom | dd of={SMALL} bs=1M iflag=fullblock oflag=direct status=none"
    ));
    for flags in ["--qd 8 --threads 2", "--qd 64 --bs 256k", "--qd 300", "--qd 4 --poll"] {
        let before = commands(&lab, SMALL);
        let summary = lab.run(&format!("{SMALL} --size 1M {NVME} {flags} --duration 1"));
        let segment = &segments(&summary)[0];
        // One more is the read that tries the engine.
        assert_eq!(commands(&lab, SMALL), [before[0] + number(&segment["ios"]) + 1.0, before[1]], "{flags}");
        assert!(
            !warnings(segment).iter().any(|code| ["cached", "foreign_io", "split"].contains(code)),
            "{segment}"
        );
    }
    lab.refused(&format!("run {SMALL} {NVME} --bs 1M"), "transfer limit");
    lab.refused(&format!("run {SMALL} {NVME} --buffered"), "page cache");
    lab.refused("run /dev/ng0n1", "give its namespace, /dev/nvme0n1, with --engine nvme");
}

#[test]
#[ignore = "runs in the virtual machine"]
fn it_names_a_drives_error_and_a_format_that_it_cannot_drive() {
    let lab = lab();
    // From now on, a read of a block that was never written fails.
    lab.shell(&format!("blkdiscard -f {SMALL}; nvme set-feature {SMALL} -f 5 -v 0x10000"));
    let ran = lab.iodyno(&format!("run {SMALL} {NVME} --rate 20 --duration 1 --json"));
    lab.shell(&format!("nvme set-feature {SMALL} -f 5 -v 0"));
    let summary = ran.exits(1).json();
    let error = &finding(&summary, "io_errors")["errors"][0];
    assert!(
        error["nvme_status"] == 0x287 && error["error"].as_str().unwrap().contains("unwritten block"),
        "{error}"
    );
    lab.shell(&format!("nvme format --force {SMALL} --lbaf=1"));
    let refusal = lab.iodyno(&format!("run {SMALL} {NVME}"));
    lab.shell(&format!("nvme format --force {SMALL} --lbaf=0"));
    assert!(refusal.exits(2).err.contains("LBA format 1 has 8 B of metadata"));
}
