//! How often a spike's cause is named rightly. It needs root.

use crate::setting;
use crate::support::injected::{Rig, Trouble, causes_of, worst_spike};
use crate::support::{IODYNO, Lab, list, segments, warnings};
use serde_json::Value;
use std::collections::BTreeMap;

/// Prints how often each set of causes was named for a run's worst spike.
fn tally(name: &str, summaries: &[Value], expected: Option<&str>) {
    let mut counts = BTreeMap::<String, usize>::new();
    for summary in summaries {
        let named = match worst_spike(summary).map(causes_of) {
            None => "no spike".into(),
            Some(causes) if causes.is_empty() => "no cause".into(),
            Some(causes) => causes.join(" + "),
        };
        *counts.entry(named).or_default() += 1;
    }
    println!("{name:<16} should be {:<11} {counts:?}", expected.unwrap_or("no cause"));
}

fn cases() -> usize {
    setting("CASES", 20.0) as usize
}

pub fn injected(lab: &Lab) {
    let rig = Rig::new(lab);
    for trouble in Trouble::ALL {
        let summaries: Vec<Value> = (0..cases()).map(|_| rig.run_with(trouble)).collect();
        tally(&format!("{trouble:?}"), &summaries, trouble.cause());
    }
}

/// In the virtual machine, which has device mapper. Each case has its slow 4 MiB in another place.
pub fn slow_region(lab: &Lab) {
    let script = format!(
        "modprobe dm-delay; yes | dd of=/dev/nvme0n1 bs=1M count=64 iflag=fullblock status=none
         for case in $(seq {}); do
           start=$((case % 14 * 8192 + 8192)); end=$((start + 8192)); drive=/dev/nvme0n1
           printf '%s\\n' \"0 $start linear $drive 0\" \"$start 8192 delay $drive $start 50\" \"$end $((131072 - end)) linear $drive $end\" |
             dmsetup create --noudevsync slow; dmsetup mknodes
           {IODYNO} run /dev/mapper/slow --qd 8 --duration 6 --telemetry-interval off --no-record --json >/out/$case.json 2>/dev/null
           dmsetup remove --noudevsync slow
         done",
        cases()
    );
    lab.write("script", script);
    lab.shell(&format!(
        "{}/tests/tools/nvme-vm --size 64M --out \"$PWD\" bash /out/script",
        env!("CARGO_MANIFEST_DIR")
    ));
    let read = |case| serde_json::from_slice(&lab.read(&format!("{case}.json"))).unwrap();
    tally("slow region", &(1..=cases()).map(read).collect::<Vec<Value>>(), Some("position"));
}

pub fn quiet(lab: &Lab) {
    let rig = Rig::new(lab);
    let minutes = setting("MINUTES", 10.0);
    let summary =
        lab.run(&format!("{} --read 70 --rate 2k --duration {minutes}m --allow-writes", rig.device));
    let spikes = list(&summary["targets"][0]["spikes"]);
    let named = spikes.iter().filter(|spike| causes_of(spike).contains(&"foreign_io")).count();
    println!(
        "{minutes} min: {} spikes, {named} naming a neighbour; warnings {:?}",
        spikes.len(),
        warnings(&segments(&summary)[0])
    );
}
