//! Watching the real driver, and the devices that are stacked on it.

use super::{LARGE, MAPPED, SMALL, delayed, lab, map};
use crate::support::*;
use rustix::process::Signal;
use serde_json::Value;

/// Watches one device while dd reads it, and gives the target's summary.
fn watch_reads(lab: &Lab, device: &str, block: &str, count: u32) -> Value {
    lab.shell("rm -f live.iodyno*");
    let watch = lab.start(&format!("watch {device} --duration 1h --telemetry-interval off"));
    lab.shell(&format!("dd if={device} of=/dev/null bs={block} count={count} iflag=direct"));
    signal(watch.id(), Signal::INT);
    let target = finish(watch).exits(130).json()["targets"][0].clone();
    assert_eq!(target["segments"][0]["read"]["ios"], count, "{device}: {}", target["watch"]);
    assert_eq!(target["watch"]["timed_ios"], count, "{device}");
    target
}

#[test]
#[ignore = "runs in the virtual machine"]
fn a_namespace_and_a_delayed_volume_are_timed() {
    let lab = lab();
    assert_eq!(watch_reads(&lab, LARGE, "4k", 100)["watch"]["source"], "requests");
    map(&lab, &delayed(50));
    let target = watch_reads(&lab, MAPPED, "4k", 20);
    let median_us = number(&target["segments"][0]["read"]["latency_us"]["p50"]);
    assert!(target["watch"]["source"] == "bios" && (45_000.0..100_000.0).contains(&median_us), "{median_us}");
}

#[test]
#[ignore = "runs in the virtual machine"]
fn ios_that_a_stripe_splits_are_timed_whole() {
    let lab = lab();
    map(&lab, &format!("0 32768 striped 2 128 {SMALL} 0 {SMALL} 32768"));
    watch_reads(&lab, MAPPED, "192k", 20);
    lab.shell("dmsetup remove --noudevsync test");
    for (level, module) in [("0 --chunk 64", "raid0"), ("1", "raid1")] {
        lab.shell(&format!(
            "modprobe {module}; wipefs -aq {SMALL} {LARGE}
             MDADM_NO_UDEV=1 mdadm --create /dev/md0 --run --assume-clean --level {level} -n 2 {SMALL} {LARGE}
             # The first to open it has the kernel look for partitions.
             head -c 1 /dev/md0"
        ));
        watch_reads(&lab, "/dev/md0", "192k", 20);
        lab.shell("mdadm --stop /dev/md0");
    }
}
