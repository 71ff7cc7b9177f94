//! The OCP log, `health`, and drives that are awkward, on a QEMU whose every namespace is under multipath.

use super::{LARGE, SMALL, lab, shim};
use crate::support::*;
use rustix::process::Signal;
use serde_json::Value;

const PCI_FUNCTION: &str = "/sys/class/nvme/nvme0/device";

/// Shows other values in files of sysfs, until it is dropped.
struct Overlay<'a> {
    lab: &'a Lab,
    paths: Vec<String>,
}

impl<'a> Overlay<'a> {
    fn new(lab: &'a Lab, values: &[(&str, &str)]) -> Self {
        let mut paths = Vec::new();
        for (path, value) in values {
            lab.shell(&format!("file=$(mktemp -p .); echo '{value}' > $file; mount --bind $file {path}"));
            paths.push((*path).to_owned());
        }
        Self { lab, paths }
    }
}

impl Drop for Overlay<'_> {
    fn drop(&mut self) {
        self.lab.try_shell(&format!("umount {}", self.paths.join(" ")));
    }
}

fn message_of<'a>(summary: &'a Value, code: &str) -> &'a str {
    let warning = list(&segments(summary)[0]["warnings"]).iter().find(|warning| warning["code"] == code);
    warning.unwrap_or_else(|| panic!("no {code} in {summary:#}"))["message"].as_str().unwrap()
}

#[test]
#[ignore = "runs in the virtual machine"]
fn the_emulated_drives_amplification_is_one() {
    let lab = lab();
    // The rest at the end lets the last reading come, however slow the machine is.
    lab.write(
        "plan.toml",
        "[[step]]\nread = 0\nbs = '128k'\nrate = 100\nduration = 15\n[[step]]\naction = 'idle'\nduration = 3",
    );
    let summary = lab.run(&format!("{SMALL} --plan plan.toml --allow-writes"));
    let drive = &summary["targets"][0]["drives"][0];
    assert_near(number(&drive["write_amplification"]), 1.0, 0.01);
    assert_eq!(drive["write_amplification_source"], "ocp");
}

#[test]
#[ignore = "runs in the virtual machine"]
fn health_agrees_with_nvme_cli_and_dumps_no_serial() {
    let lab = lab();
    let judged = lab.iodyno(&format!("health {SMALL} /dev/nvme1 --json --dump pages")).exits(0).json();
    let serials: Vec<_> = list(&judged["targets"]).iter().map(|target| &target["serial"]).collect();
    assert!(serials == ["VM0", "VM1"] && verdict(&judged) == "pass");
    let smart: Value = serde_json::from_str(&lab.shell(&format!("nvme smart-log {SMALL} -o json"))).unwrap();
    assert_eq!(
        number(&finding(&judged, "temperature")["temperature_c"]),
        number(&smart["temperature"]) - 273.0
    );
    assert_eq!(lab.read("pages/nvme0n1/log-c0-ocp.bin").len(), 512);
    assert_eq!(lab.try_shell("grep -rl VM[01] pages").out, "");
}

#[test]
#[ignore = "runs in the virtual machine"]
fn a_slow_link_is_said_before_the_load_and_the_threads_keep_to_the_drives_node() {
    let lab = lab();
    let _overlay = Overlay::new(
        &lab,
        &[
            (&format!("{PCI_FUNCTION}/current_link_speed"), "8.0 GT/s PCIe"),
            (&format!("{PCI_FUNCTION}/current_link_width"), "4"),
            (&format!("{PCI_FUNCTION}/max_link_speed"), "16.0 GT/s PCIe"),
            (&format!("{PCI_FUNCTION}/max_link_width"), "4"),
            (&format!("{PCI_FUNCTION}/numa_node"), "0"),
            ("/sys/devices/system/node/node0/cpulist", "1"),
        ],
    );
    let slow = "8.0 GT/s x4, which allows at most 3.94 GB/s";
    assert!(lab.shell(&format!("iodyno run {SMALL} --dry-run")).contains(slow));
    let child = lab.start(&format!("run {SMALL} --rate 10 --duration 5m --telemetry-interval off"));
    let thread = lab.shell(&format!("dirname $(grep -l iodyno-io0 /proc/{}/task/*/comm)", child.id()));
    assert_eq!(lab.shell(&format!("awk '/Cpus_allowed_list/ {{print $2}}' {thread}/status")), "1");
    signal(child.id(), Signal::INT);
    let summary = finish(child).exits(130).json();
    assert!(has_event(&summary, "warning", slow));
    assert!(number(&summary["events"][0]["at_s"]) <= number(&segments(&summary)[0]["start_s"]));
}

#[test]
#[ignore = "runs in the virtual machine"]
fn a_format_is_judged_by_what_it_did_and_a_refused_one_gives_way_to_a_discard() {
    let nvme = lab().shell("command -v nvme");
    for (on_format, method) in [
        ("echo 'NVMe status: Access Denied' >&2; exit 1".to_owned(), "discard"),
        (format!("{nvme} \"$@\"; exit 1"), "format"),
    ] {
        let lab = lab();
        shim(&lab, &format!("if [ $1 = format ]; then {on_format}; fi; exec {nvme} \"$@\""));
        lab.shell(&format!("yes | dd of={SMALL} bs=1M count=1 iflag=fullblock oflag=direct status=none"));
        lab.write("plan.toml", "[[step]]\naction = 'purge'\n[[step]]\nios = 10");
        let summary =
            lab.run(&format!("{SMALL} --plan plan.toml --allow-writes --erase VM0 --telemetry-interval off"));
        assert_eq!(finding(&summary, "purge")["method"], method);
        assert_eq!(departures(&summary) == ["no_true_purge"], method == "discard");
        assert_eq!(segments(&summary)[0]["ios"], 10);
        assert_eq!(
            lab.shell(&format!("dd if={SMALL} bs=1M count=1 iflag=direct status=none | tr -d '\\0' | wc -c")),
            "0"
        );
    }
}

#[test]
#[ignore = "runs in the virtual machine"]
fn the_remedies_for_a_scheduler_and_for_split_ios_work_under_multipath() {
    let lab = lab();
    lab.shell("cd /sys/block/nvme0c*n1/queue; echo mq-deadline > scheduler; echo 128 > max_sectors_kb");
    let run = || lab.run(&format!("{SMALL} --bs 256k --qd 4 --duration 2 --telemetry-interval off"));
    let before = run();
    assert!(message_of(&before, "split").contains("io_uring's own threads took"), "{before:#}");
    for code in ["scheduler", "split"] {
        lab.shell(message_of(&before, code).split_once("run: ").unwrap().1);
    }
    let after = run();
    assert!(!warnings(&segments(&after)[0]).iter().any(|code| ["scheduler", "split"].contains(code)));
}

#[test]
#[ignore = "runs in the virtual machine"]
fn a_format_with_metadata_in_its_sectors_is_named_with_the_way_out() {
    let lab = lab();
    lab.shell(&format!("nvme format {LARGE} --lbaf=5 --ms=1 --force"));
    let refusal = lab.iodyno(&format!("run {LARGE}")).exits(2).err;
    assert!(refusal.contains("8 B of metadata inside each sector of 4096 B"), "{refusal}");
    lab.shell(&format!("{} --force", refusal.split_once("sectors: ").unwrap().1.trim()));
    assert_eq!(lab.shell(&format!("blockdev --getss --getsize64 {LARGE}")), "4096\n67108864");
}

#[test]
#[ignore = "runs in the virtual machine"]
fn a_zoned_drive_is_read_and_never_written() {
    let lab = lab();
    lab.shell("modprobe null_blk zoned=1 zone_size=4 gb=1");
    lab.refused("run /dev/nullb0 --read 0 --allow-writes", "is a zoned drive");
    assert!(number(&segments(&lab.run("/dev/nullb0 --rate 20 --duration 0.5"))[0]["ios"]) > 0.0);
    assert_eq!(lab.shell("awk '{print $5}' /sys/block/nullb0/stat"), "0");
}

#[test]
#[ignore = "runs in the virtual machine"]
fn the_power_states_preset_gives_the_rating_and_no_watts_where_none_are_measured() {
    let lab = lab();
    let summary = lab.run(&format!(
        "{SMALL} --size 8M --preset power-states --skip-precondition --shorten 100 --allow-writes --telemetry-interval off"
    ));
    let points = list(&finding(&summary, "power_states")["points"]);
    assert_eq!(points.len(), 3);
    assert!(
        points
            .iter()
            .all(|point| point["power_state"] == 0 && point["rated_w"] == 25.0 && point["watts"].is_null())
    );
}
