//! What being watched costs a program that the processor limits. It needs root.

use crate::support::loop_device::Loop;
use crate::support::{Lab, Terminal, finish, number, signal, wait_until};
use crate::{Spread, is_in_guest, run_in_guest, setting};
use rustix::process::Signal;
use serde_json::Value;
use std::process::Command;

const DEEP: &str = "--ioengine=io_uring --iodepth=32";

/// Its IOPS, and the microseconds of its own thread for each I/O.
fn fio(lab: &Lab, device: &str, job: &str) -> [f64; 2] {
    let printed = lab.shell(&format!(
        "fio --name=watched --thread --filename={device} --direct=1 --rw=randread --norandommap --time_based \
         --ramp_time=300ms --runtime={}ms --output-format=json {job}",
        setting("SECONDS_EACH", 1.0) * 1e3
    ));
    let job = &serde_json::from_str::<Value>(&printed).unwrap()["jobs"][0];
    let iops = number(&job["read"]["iops"]);
    [iops, (number(&job["usr_cpu"]) + number(&job["sys_cpu"])) * 1e4 / iops]
}

pub fn cost(lab: &Lab) {
    // The last is too slow to be sampled, and never rests.
    let jobs = [DEEP, "--ioengine=psync", "--ioengine=psync --bs=512k", "--ioengine=psync --bs=1m"];
    cost_on(lab, &Loop::new(lab, "").path, &jobs);
}

/// In the virtual machine, for a host whose kernel refuses blktrace.
pub fn beside_blktrace(lab: &Lab) {
    if !is_in_guest() {
        return run_in_guest(lab, "blktrace");
    }
    lab.shell("modprobe null_blk gb=1");
    cost_on(lab, "/dev/nullb0", &[DEEP, "--ioengine=psync"]);
}

fn cost_on(lab: &Lab, device: &str, jobs: &[&str]) {
    let watched = |flags: &str, job: &str| {
        lab.shell("rm -f live.iodyno*");
        let watch = lab.start(&format!("watch {device} --duration 1h {flags}"));
        let figures = fio(lab, device, job);
        signal(watch.id(), Signal::INT);
        finish(watch).exits(130);
        figures
    };
    let traced = |job: &str| {
        let mounted = "mountpoint -q /sys/kernel/debug || mount -t debugfs none /sys/kernel/debug";
        let trace = format!("exec blktrace -d {device} -D traces > /dev/null");
        let mut blktrace = Command::new("unshare");
        blktrace.args(["-m", "sh", "-c", &format!("{mounted}; {trace}")]).current_dir(lab.path(""));
        let mut blktrace = blktrace.spawn().unwrap();
        wait_until("blktrace has begun", || {
            lab.path("traces").exists() || blktrace.try_wait().unwrap().is_some()
        });
        let figures = fio(lab, device, job);
        // A kernel that is locked down refuses it.
        if blktrace.try_wait().unwrap().is_none() {
            signal(blktrace.id(), Signal::INT);
        }
        let has_traced = blktrace.wait().unwrap().success() && lab.try_shell("rm -r traces").status == 0;
        if has_traced { figures } else { [f64::NAN; 2] }
    };

    for job in jobs {
        let mut turns = Vec::new();
        for _ in 0..setting("PAIRS", 7.0) as usize {
            turns.push([watched("", job), fio(lab, device, job), watched("--capture", job), traced(job)]);
        }
        let alone: Spread = turns.iter().map(|turn| turn[1][0] / 1e3).collect();
        println!("{job}: {alone:.0} kIOPS alone");
        for (name, place) in [("watched", 0), ("captured", 2), ("under blktrace", 3)] {
            let share: Spread = turns.iter().map(|turn| turn[place][0] / turn[1][0]).collect();
            let cost: Spread = turns.iter().map(|turn| turn[place][1] - turn[1][1]).collect();
            println!("  {name}: {share:.3} of that, and {:.2} µs more an I/O", cost.median());
        }
    }
}

/// The share of a core that the list of all drives takes, with 100 idle ones.
pub fn idle_drives(lab: &Lab) {
    const SECONDS: f64 = 20.0;
    let attach = "file=$(mktemp -p .); truncate -s 1M $file; losetup --find --show $file";
    let _devices: Vec<Loop<'_>> = (0..100).map(|_| Loop { lab, path: lab.shell(attach) }).collect();
    let used_by = |process: u32| {
        let first_fields = lab.shell(&format!("cut -d' ' -f1 /proc/{process}/task/*/schedstat"));
        first_fields.lines().map(|ns| ns.parse::<f64>().unwrap() / 1e9).sum::<f64>()
    };
    for (form, arguments) in [("on screen", "watch"), ("headless", "watch --headless --duration 1h")] {
        let mut terminal = Terminal::sized(lab, arguments, 200, 50);
        let before = used_by(terminal.expect("loop").wait(2.0).process());
        let used = used_by(terminal.wait(SECONDS).process()) - before;
        println!("{form}: {:.2}% of a core", used / SECONDS * 100.0);
    }
}
