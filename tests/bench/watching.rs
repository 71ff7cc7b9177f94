//! What being watched costs a program that the processor limits. It needs root.

use crate::support::{Lab, finish, number, signal};
use crate::{Spread, setting};
use rustix::process::Signal;
use serde_json::Value;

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
    let device = crate::support::loop_device::Loop::new(lab, "");
    let watched = |flags: &str, job: &str| {
        lab.shell("rm -f live.iodyno*");
        let watch = lab.start(&format!("watch {} --duration 1h {flags}", device.path));
        let figures = fio(lab, &device.path, job);
        signal(watch.id(), Signal::INT);
        finish(watch).exits(130);
        figures
    };
    // The last is too slow to be sampled, and never rests.
    let jobs = [
        "--ioengine=io_uring --iodepth=32",
        "--ioengine=psync",
        "--ioengine=psync --bs=512k",
        "--ioengine=psync --bs=1m",
    ];
    for job in jobs {
        let mut turns = Vec::new();
        for _ in 0..setting("PAIRS", 7.0) as usize {
            turns.push([watched("", job), fio(lab, &device.path, job), watched("--capture", job)]);
        }
        let alone: Spread = turns.iter().map(|turn| turn[1][0] / 1e3).collect();
        println!("{job}: {alone:.0} kIOPS alone");
        for (name, place) in [("watched", 0), ("captured", 2)] {
            let share: Spread = turns.iter().map(|turn| turn[place][0] / turn[1][0]).collect();
            let cost: Spread = turns.iter().map(|turn| turn[place][1] - turn[1][1]).collect();
            println!("  {name}: {share:.3} of that, and {:.2} µs more an I/O", cost.median());
        }
    }
}
