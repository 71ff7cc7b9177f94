//! Every preset's steps against its method.

use super::{fit, outline};
use crate::load::{Stream, WorkAmount};
use crate::plan::*;
use crate::steady::SteadyRule;
use crate::units::{Bytes, Nanos};

fn presets_on(names: &str, fit: &FitContext) -> Plan {
    let mut plan = Plan::default();
    for name in names.split(',') {
        plan.append(Plan::from_preset(name, &PlanInputs::default()).unwrap()).unwrap();
    }
    plan.fitted(fit).unwrap()
}

fn preset(name: &str) -> Vec<String> {
    outline(&presets_on(name, &fit(512, 64)))
}

fn each<A: Copy, B: Copy>(outer: &[A], inner: &[B], words: impl Fn(A, B) -> String) -> Vec<String> {
    outer.iter().flat_map(|a| inner.iter().map(|b| words(*a, *b))).collect()
}

fn after(first: &[&str], rest: Vec<String>) -> Vec<String> {
    first.iter().map(|step| (*step).to_owned()).chain(rest).collect()
}

fn mix(read: u32) -> String {
    [(100, "read"), (0, "write")]
        .iter()
        .find(|(share, _)| *share == read)
        .map_or(format!("{read}/{}", 100 - read), |(_, word)| (*word).into())
}

fn depth(qd: u32, most_threads: u32) -> String {
    if qd.min(most_threads) > 1 {
        format!("QD {qd} in {} threads", qd.min(most_threads))
    } else {
        format!("QD {qd}")
    }
}

const FILL_TWICE: &str = "fill seq write 128k x2";

const SNIA: &[&str] = &["purge", FILL_TWICE];

const SETTLED: &[&str] = &[FILL_TWICE, "settle"];

#[test]
fn the_snia_presets_follow_their_method() {
    let mixes = [100, 95, 65, 50, 35, 5, 0];
    let sizes = ["1M", "128k", "64k", "32k", "16k", "8k", "4k", "512B"];
    assert_eq!(
        preset("snia-iops"),
        after(
            SNIA,
            each(&mixes, &sizes, |read, bs| format!(
                "rand {} {bs} QD 128 in 4 threads, for 1 min",
                mix(read)
            ))
        )
    );
    assert_eq!(
        preset("snia-latency"),
        after(
            SNIA,
            each(&[100, 65, 0], &sizes[5..], |read, bs| format!("rand {} {bs} QD 1, for 1 min", mix(read)))
        )
    );
    let throughput = |bs| {
        after(SNIA, each(&[bs], &["read", "write"], |bs, way| format!("seq {way} {bs} QD 32, for 1 min")))
    };
    assert_eq!(preset("snia-throughput"), [throughput("128k"), throughput("1M")].concat());
    assert_eq!(preset("snia-write-saturation"), ["purge", "rand write 4k QD 128 in 4 threads, for 24 h"]);
    let all = presets_on("snia-iops,snia-throughput,snia-latency,snia-write-saturation", &fit(512, 64));
    assert!(all.groups.iter().all(|group| group.write_cache_off));
    assert_eq!(all.steps().last().unwrap().streams[0].amount, Some(WorkAmount::Fills(4.0)));
    let tracked = all.groups.iter().flat_map(|block| {
        let tracks =
            if let Repetition::UntilSteady { tracks, .. } = &block.flow { tracks.as_slice() } else { &[] };
        tracks.iter().flat_map(|(at, metric)| {
            block
                .steps
                .iter()
                .filter(|step| step.is_taken_by(at))
                .map(|step| format!("{} {}", step.streams[0].shape(), metric.name()))
        })
    });
    assert_eq!(
        tracked.collect::<Vec<_>>().join(", "),
        "rand write 4k iops, rand 65/35 64k iops, rand read 1M iops, seq write 128k bandwidth, seq read 128k bandwidth, \
         seq write 1M bandwidth, seq read 1M bandwidth, rand write 4k mean"
    );
}

#[test]
fn the_reviewers_presets_follow_their_method() {
    let quick = [
        "rand read 4k QD 1",
        "rand read 4k QD 128 in 4 threads",
        "seq read 128k QD 1",
        "seq read 128k QD 32",
    ];
    assert_eq!(preset("quick"), quick.map(|load| format!("{load}, for 15 s")));
    let shapes = [("rand", "4k"), ("seq", "128k")];
    let ways = ["read", "write"];
    assert_eq!(
        preset("qd1"),
        after(
            SETTLED,
            each(&shapes, &ways, |(order, bs), way| format!("{order} {way} {bs} QD 1, for 1 min"))
        )
    );
    let corners = ["rand read", "rand write", "seq read", "seq write"];
    let sizes = ["512B", "1k", "2k", "4k", "8k", "16k", "32k", "64k", "128k", "256k", "512k", "1M"];
    assert_eq!(
        preset("block-sweep"),
        after(SETTLED, each(&corners, &sizes, |corner, bs| format!("{corner} {bs} QD 1, for 30 s")))
    );
    let depths = [1, 2, 4, 8, 16, 32, 48, 64, 96, 128, 192, 256, 384, 512];
    let peak = |way| {
        each(&shapes, &depths, |(order, bs), qd| format!("{order} {way} {bs} {}, for 30 s", depth(qd, 16)))
    };
    assert_eq!((preset("peak-read"), preset("peak-write")), (peak("read"), after(SETTLED, peak("write"))));
    let tens: Vec<u32> = (0..=10).rev().map(|ten| ten * 10).collect();
    assert_eq!(
        preset("mixed"),
        after(
            SETTLED,
            each(&["QD 32 in 8 threads", "QD 128 in 16 threads"], &tens, |qd, read| format!(
                "rand {} 4k {qd}, for 1 min",
                mix(read)
            ))
        )
    );
    let grid = |corner| {
        each(&[1, 4, 16, 64, 256], &["4k", "8k", "16k", "64k", "128k", "1M"], |qd, bs| {
            format!("{corner} {bs} {}, for 30 s", depth(qd, 4))
        })
    };
    assert_eq!(preset("qd-size-grid"), after(SETTLED, corners.map(grid).concat()));
    let by_mix = each(&[1, 2, 4, 8, 16, 32, 64, 128, 256], &[100, 90, 70, 50, 30, 0], |qd, read| {
        format!("rand {} 4k {}, for 30 s", mix(read), depth(qd, 8))
    });
    assert_eq!(preset("qd-mix-grid"), after(SETTLED, by_mix));
    let entropies = ["", " entropy 75%", " entropy 50%", " entropy 25%"];
    let by_entropy = |read| {
        each(&entropies, &[4, 32, 128], |entropy, qd| {
            format!("rand {} 4k QD {qd} in 4 threads{entropy}, for 5 min", mix(read))
        })
    };
    assert_eq!(preset("entropy"), after(SETTLED, [0, 70].map(by_entropy).concat()));
    assert_eq!(preset("integrity"), ["fill seq write 128k x1", "seq read 128k QD 32"]);
    let four =
        each(&[("rand", "4k QD 128 in 4 threads"), ("seq", "128k QD 32")], &ways, |(order, rest), way| {
            format!("{order} {way} {rest}, for 2 min")
        });
    assert_eq!(preset("power"), after(&[FILL_TWICE, "settle", "idle"], four));
    assert_eq!(
        preset("sync-write"),
        after(
            SETTLED,
            each(&["dsync", "flushed"], &["4k", "16k"], |how, bs| format!(
                "seq write {bs} QD 1 {how}, for 1 min"
            ))
        )
    );
    assert_eq!(
        preset("idle-wake"),
        ["10 ms", "100 ms", "1 s", "10 s"].map(|pause| format!("rand read 4k QD 1 pause {pause}"))
    );
    assert!(presets_on("idle-wake", &fit(512, 64)).groups.iter().all(|group| group.telemetry_off));
}

#[test]
fn the_ladders_climb_without_end_and_keep_each_rung_between_30_s_and_5_min() {
    for (name, prepared) in [("rate-ladder-read", 0), ("rate-ladder-write", 2)] {
        let plan = presets_on(name, &fit(512, 64));
        let (block, rungs): (_, Vec<_>) = (
            &plan.groups[prepared],
            (1..=20).map(|n| n * 5000).chain((11..=90).map(|n| n * 10_000)).collect(),
        );
        assert!(block.open_ended && block.stop_after_missed == Some(2) && block.listed().len() == 100);
        for (step, rate) in block.listed().iter().zip(rungs) {
            let stream = &step.streams[0];
            let seconds = (64e9 / 4096.0 / f64::from(rate)).clamp(30.0, 300.0);
            assert_eq!(
                (stream.rate_iops(), stream.depth(), stream.threads, stream.writes()),
                (Some(rate.into()), 1024, 16, prepared > 0)
            );
            assert_eq!(
                (step.duration, step.max_backlog),
                (Some(Nanos::from_secs(seconds)), Some(Nanos::secs(10)))
            );
        }
    }
}

#[test]
fn act_scales_its_three_streams_and_rounds_reads_up_to_the_sector() {
    let inputs =
        PlanInputs::new(Stream::default(), Vec::new(), SteadyRule::default(), &["Load = 3".into()]).unwrap();
    for (sector, block) in [(512, 1536), (4096, 4096)] {
        let plan = Plan::from_preset("act", &inputs).unwrap().fitted(&fit(sector, 2)).unwrap();
        let step = plan.steps().last().unwrap();
        let streams: Vec<_> = step
            .streams
            .iter()
            .map(|s| (s.block.0, s.writes(), (s.rate_iops().unwrap() * 100.0).round() / 100.0, s.dsync))
            .collect();
        assert_eq!(
            streams,
            [(block, false, 6000.0, true), (131_072, false, 70.59, true), (131_072, true, 70.59, true)]
        );
        assert_eq!(
            (step.streams[0].align, step.streams[1].depth(), step.duration),
            (Some(Bytes(sector)), 1, Some(Nanos::secs(86_400)))
        );
    }
    let first_trial = &presets_on("act-search", &fit(512, 2)).groups[1].listed()[0];
    assert_eq!(
        (first_trial.streams[0].rate_iops(), first_trial.duration),
        (Some(300_000.0), Some(Nanos::secs(3600)))
    );
}

#[test]
fn jesd219_has_its_mix_and_zones() {
    let plan = presets_on("jesd219", &fit(512, 64));
    let stream = &plan.steps().last().unwrap().streams[0];
    let sizes: Vec<_> = stream.sizes.iter().map(|size| (size.block.0 / 512, size.ios.0 as u32)).collect();
    assert_eq!(
        sizes,
        [
            (1, 4),
            (2, 1),
            (3, 1),
            (4, 1),
            (5, 1),
            (6, 1),
            (7, 1),
            (8, 67),
            (16, 10),
            (32, 7),
            (64, 3),
            (128, 3)
        ]
    );
    let zones: Vec<_> = stream.zones.iter().map(|zone| (zone.ios.0, zone.space.0)).collect();
    assert_eq!(
        (stream.read.0, stream.align, zones),
        (40.0, Some(Bytes(4096)), vec![(50.0, 5.0), (30.0, 15.0), (20.0, 80.0)])
    );
}

#[test]
fn presets_share_preconditioning_until_a_purge() {
    let fills = |names| preset(names).iter().filter(|step| SETTLED.contains(&step.as_str())).count();
    assert_eq!([fills("mixed,power"), fills("qd1,snia-latency,mixed")], [2, 5]);
    // The sequential writes of the first undo the settling.
    assert_eq!([fills("qd1,mixed,power"), fills("peak-write,rate-ladder-write")], [3, 3]);
    assert_eq!(preset("qualify"), preset("integrity,qd1,peak-read,peak-write,mixed,rate-ladder-read"));
}

#[test]
fn departures_are_stated_and_the_depth_is_kept() {
    let plan =
        presets_on("snia-iops", &FitContext { shorten: 60.0, skip_precondition: true, ..fit(4096, 2) });
    assert_eq!(
        (outline(&plan).len(), outline(&plan)[0].as_str()),
        (49, "rand read 1M QD 128 in 2 threads, for 1 s")
    );
    let said = plan.departures().join("\n");
    for words in &["7 points left out", "fewer threads", "shortened", "not preconditioned"] {
        assert!(said.contains(words), "{said}");
    }
    let asked = PlanInputs::new(
        Stream { threads: 8, ..Stream::default() },
        vec!["threads"],
        SteadyRule::default(),
        &[],
    )
    .unwrap();
    assert_eq!(
        outline(&Plan::from_preset("snia-iops", &asked).unwrap().fitted(&fit(512, 2)).unwrap())[2],
        "rand read 1M QD 128 in 8 threads, for 1 min"
    );
}
