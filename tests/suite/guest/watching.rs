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

#[test]
#[ignore = "runs in the virtual machine"]
fn a_partition_is_timed_though_multipath_keeps_no_count_of_it() {
    let lab = lab();
    lab.shell(&format!("addpart {LARGE} 1 2048 8192"));
    let partition = format!("{LARGE}p1");
    watch_reads(&lab, &partition, "4k", 20);
    if lab.try_shell("ls /sys/block/nvme1c*n1").status == 0 {
        let without_root = format!(
            "setpriv --bounding-set=-all --inh-caps=-all iodyno watch {partition} --duration 1 --no-record"
        );
        assert!(lab.try_shell(&without_root).exits(2).err.contains("keeps no count"));
    }
    lab.shell(&format!("delpart {LARGE} 1"));
}

/// Attaches a BPF program that returns 0, as most tracing tools' do, for as long as the descriptor is kept.
fn hide_events(lab: &Lab, tracepoint: &str) -> std::os::fd::OwnedFd {
    use perf_event_open_sys::{bindings, ioctls, perf_event_open};
    const BPF_PROG_LOAD: i32 = 5;
    const TRACEPOINT_PROGRAM: u64 = 5;
    let id = lab
        .shell(&format!("mkdir -p t; mount -t tracefs none t; cat t/events/block/{tracepoint}/id; umount t"));
    // "r0 = 0" and "exit".
    let program: [u64; 2] = [0xb7, 0x95];
    let load = [TRACEPOINT_PROGRAM | 2 << 32, program.as_ptr() as u64, c"GPL".as_ptr() as u64];
    let mut event = bindings::perf_event_attr {
        type_: bindings::PERF_TYPE_TRACEPOINT,
        size: bindings::PERF_ATTR_SIZE_VER3,
        config: id.parse().unwrap(),
        ..Default::default()
    };
    // SAFETY: all that is pointed to outlives the calls, and both descriptors are new.
    unsafe {
        let loaded = libc::syscall(libc::SYS_bpf, BPF_PROG_LOAD, load.as_ptr(), size_of_val(&load)) as i32;
        let descriptor = perf_event_open(&mut event, -1, 0, -1, bindings::PERF_FLAG_FD_CLOEXEC.into());
        assert!(loaded >= 0 && descriptor >= 0 && ioctls::SET_BPF(descriptor, loaded as u32) == 0);
        libc::close(loaded);
        std::os::fd::FromRawFd::from_raw_fd(descriptor)
    }
}

#[test]
#[ignore = "runs in the virtual machine"]
fn events_that_a_bpf_program_hides_are_counted_all_the_same() {
    let lab = lab();
    let _hidden = hide_events(&lab, "block_rq_issue");
    let watch = lab.start(&format!("watch {SMALL} --duration 1h --telemetry-interval off"));
    lab.shell(&format!("dd if={SMALL} of=/dev/null bs=4k count=500 iflag=direct"));
    signal(watch.id(), Signal::INT);
    let summary = finish(watch).exits(130).json();
    let segment = &segments(&summary)[0];
    assert_near(number(&segment["read"]["ios"]), 500.0, 0.02);
    assert!(
        segment["read"]["latency_us"]["p50"].is_null() && warnings(segment).contains(&"lost_events"),
        "{segment}"
    );
}
