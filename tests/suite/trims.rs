//! Trims on files and on the simulated drive. `root` and `guest` hold them against the kernel's counters.

use crate::support::*;
use std::os::unix::fs::MetadataExt;

#[test]
fn on_a_file_they_need_permission_punch_holes_in_the_region_and_say_what_that_measures() {
    let lab = Lab::new();
    lab.shell("head -c 3M /dev/urandom > precious; sync precious");
    let before = lab.read("precious");
    lab.refused("run precious --trim 1", "--allow-writes");
    lab.write("job.fio", "[job]\nrw=randtrim\nbs=4k,4k,64k\ndirect=1\noffset=1m\nsize=1m\n");
    lab.refused("run precious --plan job.fio --allow-writes", "which fio does only to a device");
    lab.write("holes.toml", "[[step]]\ntrim = 100\nbs = '64k'\noffset = '1M'\nsize = '1M'\npasses = 1\n");
    lab.refused("run precious --plan holes.toml", "--allow-writes");
    assert!(
        lab.iodyno("run precious --plan holes.toml --dry-run")
            .exits(0)
            .out
            .contains("what is trimmed is lost")
    );
    assert_eq!(lab.read("precious"), before);
    let ran = lab.iodyno("run precious --plan holes.toml --allow-writes --record s.iodyno").exits(0);
    assert!(ran.out.contains("measures the file system"), "{}", ran.out);
    assert_eq!(segments(&lab.closed())[0]["trim"]["ios"], 16);
    assert_eq!(lab.query("s.iodyno", "SELECT sum(trim_ios) FROM seconds"), 16);
    assert_eq!(lab.read("precious"), [&before[..1 << 20], &vec![0; 1 << 20], &before[2 << 20..]].concat());
    assert!(lab.path("precious").metadata().unwrap().blocks() * 512 < (2 << 20) + (64 << 10));
}

#[test]
fn reads_of_what_was_trimmed_are_warned_of() {
    let summary = Lab::new().run("--size 1M --trim 50 --rate 4000 --duration 1");
    assert!(warnings(&segments(&summary)[0]).contains(&"unwritten"));
}

#[test]
fn verifying_knows_what_was_trimmed() {
    let lab = Lab::new();
    let plan =
        "[[step]]\naction = 'fill'\n[[step]]\ntrim = 100\nios = 100\n[[step]]\npasses = 1\nbs = '64k'\n";
    for target in ["--size 4M", "sim:ssd --size 4M"] {
        let summary = lab.run_plan(&format!("{target} --verify"), plan).exits(0).json();
        let found = finding(&summary, "integrity");
        assert_eq!(verdict(&summary), "pass");
        // The fill is read back, and then the last step reads what the trims have left of it.
        assert_eq!([&found["trimmed_bytes"], &found["verified_bytes"]], [409_600, (8 << 20) - 409_600]);
    }
    let summary = lab.iodyno("run --size 4M --verify --trim 100 --duration 200ms --json").exits(1).json();
    assert_eq!(verdict(&summary), "not_judged");
}

#[test]
fn the_simulated_drive_frees_trimmed_pages() {
    let lab = Lab::new();
    let iops_after = |middle: &str| {
        let write = "[[step]]\nread = 0\nqd = 32\nsize = '50%'\nfills = 2\n";
        let plan = format!("[[step]]\naction = 'fill'\n{middle}{write}{write}");
        number(&segments(&lab.run_plan("sim:ssd --seed 1", &plan).exits(0).json()).last().unwrap()["iops"])
    };
    let trimmed = iops_after("[[step]]\ntrim = 100\noffset = '50%'\nbs = '1G'\npasses = 1\n");
    assert!(trimmed > iops_after("") * 1.3);
}

#[test]
fn a_limit_on_one_operation_is_judged_on_that_alone() {
    let lab = Lab::new();
    let plan = |limits: &str| {
        format!(
            "[[step]]\naction = 'fill'\n[[step]]\nread = 50\ntrim = 1\nduration = 1\nfinding = {{ kind = 'limits', {limits} }}\n"
        )
    };
    let status = |limits: &str| lab.run_plan("sim:ssd --size 64M", &plan(limits)).status;
    // A write goes into the drive's buffer, and a read to its flash.
    assert_eq!(status("at_most = { write.p50 = '30us' }"), 0);
    assert_eq!(status("at_most = { 'Read.p50' = '30us' }"), 1);
    assert_eq!(status("at_least = { trim.iops = 50 }"), 0);
    assert_eq!(status("at_least = { trim.iops = 5000 }"), 1);
    lab.write("none.toml", plan("at_most = { trim.max = '1s' }").replace("trim = 1\n", ""));
    lab.refused("run sim:ssd --plan none.toml", "no step measures trim max, which needs trims");
}
