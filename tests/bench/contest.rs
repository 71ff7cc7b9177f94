//! Short trials of iodyno and its peers, in turn.

use crate::support::{Lab, number, segments};
use crate::{Spread, bare_ring, setting};
use serde_json::Value;
use std::path::Path;
use std::time::Duration;

pub const TUNED: &str =
    "--fixedbufs --registerfiles --iodepth_batch_submit=32 --iodepth_batch_complete_max=32 --norandommap";

#[derive(Clone, Copy)]
pub struct Trial {
    pub iops: f64,
    pub cpu_us_per_io: f64,
    pub latency_us: f64,
}

impl Trial {
    /// For a peer that measures nothing else.
    pub fn of_iops(iops: f64) -> Self {
        Self { iops, cpu_us_per_io: f64::NAN, latency_us: f64::NAN }
    }
}

pub fn bare(file: &Path, read_pct: u64) -> Trial {
    Trial::of_iops(bare_ring::iops(file, read_pct, 128, 64, Duration::from_secs_f64(seconds())))
}

pub fn seconds() -> f64 {
    setting("SECONDS_EACH", 0.4)
}

pub fn iodyno(lab: &Lab, flags: &str) -> Trial {
    let summary = lab.run(&format!("{flags} --duration {} --allow-writes", seconds()));
    let segment = &segments(&summary)[0];
    let iops = number(&segment["iops"]);
    let side = if segment["write"]["ios"] == 0 { "read" } else { "write" };
    Trial {
        iops,
        cpu_us_per_io: number(&segment["cpu_cores"]) * 1e6 / iops,
        latency_us: number(&segment[side]["latency_us"]["mean"]),
    }
}

/// glibc is told to put its buffers in huge pages, where iodyno has its own.
pub fn fio(lab: &Lab, flags: &str) -> Trial {
    called_as_fio(lab, "GLIBC_TUNABLES=glibc.malloc.hugetlb=1 ${FIO:-fio}", flags)
}

pub fn called_as_fio(lab: &Lab, program: &str, flags: &str) -> Trial {
    let millis = seconds() * 1e3;
    let printed = lab.shell(&format!(
        "{program} --name=peer --thread --time_based --runtime={millis}ms --output-format=json {flags}"
    ));
    let job = &serde_json::from_str::<Value>(&printed[printed.find('{').unwrap()..]).unwrap()["jobs"][0];
    let side = &job[if job["write"]["total_ios"] == 0 { "read" } else { "write" }];
    let iops = number(&job["read"]["iops"]) + number(&job["write"]["iops"]);
    let cores = (number(&job["usr_cpu"]) + number(&job["sys_cpu"])) / 100.0;
    Trial { iops, cpu_us_per_io: cores * 1e6 / iops, latency_us: number(&side["lat_ns"]["mean"]) / 1e3 }
}

pub type Contender<'a> = (&'a str, &'a dyn Fn() -> Trial);

/// Runs them in turn, starting with another each round, and sets the first against each of the others.
pub fn contest(work: &str, contenders: &[Contender<'_>]) {
    let mut trials = vec![Vec::new(); contenders.len()];
    for round in 0..setting("PAIRS", 21.0) as usize {
        for index in (0..contenders.len()).map(|turn| (turn + round) % contenders.len()) {
            trials[index].push(contenders[index].1());
        }
    }
    println!("{work}");
    for (index, ((name, _), own)) in contenders.iter().zip(&trials).enumerate() {
        let of = |figure: fn(&Trial) -> f64| own.iter().map(figure).collect::<Spread>();
        let ratio = |figure: fn(&Trial) -> f64| {
            trials[0].iter().zip(own).map(|(ours, theirs)| figure(ours) / figure(theirs)).collect::<Spread>()
        };
        let mut line = format!("  {name:<18}{:.1} kIOPS", of(|t| t.iops / 1e3));
        if index > 0 {
            line += &format!("; first/this {:.3}", ratio(|t| t.iops));
        }
        // The bare ring measures neither.
        if !own[0].cpu_us_per_io.is_nan() {
            line += &format!(
                "; latency {:.1} µs; {:.3} µs CPU an I/O",
                of(|t| t.latency_us).median(),
                of(|t| t.cpu_us_per_io).median()
            );
            if index > 0 && !trials[0][0].cpu_us_per_io.is_nan() {
                line += &format!(", first/this {}", ratio(|t| t.cpu_us_per_io));
            }
        }
        println!("{line}");
    }
}
