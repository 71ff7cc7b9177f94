//! The readers, and every preset's steps against its method.

use super::source::Source;
use super::*;
use crate::load::{Amount, Pattern};
use crate::testing::geometry;
use crate::units::Bytes;
use proptest::prelude::*;

fn fit(sector_bytes: u64, cores: u32) -> Fit {
    let geometry = geometry(Bytes::gib(1024), sector_bytes);
    Fit {
        geometry,
        thread_per_io: false,
        cores: Some(cores),
        shorten: 1.0,
        skip_precondition: false,
        fill_unwritten: false,
    }
}

fn presets_on(names: &str, fit: &Fit) -> Plan {
    let mut plan = Plan::default();
    names.split(',').for_each(|name| plan.append(presets::read(name, &Inputs::default()).unwrap()).unwrap());
    plan.fitted(fit).unwrap()
}

/// Each step in words.
fn outline(plan: &Plan) -> Vec<String> {
    let words = |step: &Step| match (step.action, step.streams.first().and_then(|stream| stream.amount)) {
        (Action::Fill, Some(Amount::Passes(passes))) => format!("fill {} x{passes}", step.streams[0].shape()),
        (Action::Load, _) if step.until_steady => "settle".into(),
        (Action::Load, _) => step
            .streams
            .iter()
            .map(Stream::describe)
            .chain(step.duration.map(|time| format!("for {time}")))
            .collect::<Vec<_>>()
            .join(", "),
        (action, _) => action.name().into(),
    };
    plan.steps().map(words).collect()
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
        format!("QD {qd} {} thr", qd.min(most_threads))
    } else {
        format!("QD {qd}")
    }
}

const FILL_TWICE: &str = "fill seq write 128k x2";
const SNIA: &[&str] = &["purge", FILL_TWICE];
const SETTLED: &[&str] = &[FILL_TWICE, "settle"];

#[test]
fn the_snia_presets_follow_their_method() {
    let (mixes, sizes) =
        ([100, 95, 65, 50, 35, 5, 0], ["1M", "128k", "64k", "32k", "16k", "8k", "4k", "512B"]);
    assert_eq!(
        preset("snia-iops"),
        after(
            SNIA,
            each(&mixes, &sizes, |read, bs| format!("rand {} {bs} QD 128 4 thr, for 1 min", mix(read)))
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
    assert_eq!(preset("snia-write-saturation"), ["purge", "rand write 4k QD 128 4 thr, for 24 h"]);
    let all = presets_on("snia-iops,snia-throughput,snia-latency,snia-write-saturation", &fit(512, 64));
    assert!(all.blocks.iter().all(|block| block.write_cache_off));
    assert_eq!(all.steps().last().unwrap().streams[0].amount, Some(Amount::Fills(4.0)));
    let tracked = all.blocks.iter().flat_map(|block| {
        let tracks = if let Flow::UntilSteady { tracks, .. } = &block.flow { tracks.as_slice() } else { &[] };
        tracks.iter().flat_map(|(at, metric)| {
            block
                .steps
                .iter()
                .filter(|step| at.matches(step))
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
    let quick =
        ["rand read 4k QD 1", "rand read 4k QD 128 4 thr", "seq read 128k QD 1", "seq read 128k QD 32"];
    assert_eq!(preset("quick"), quick.map(|load| format!("{load}, for 15 s")));
    let (shapes, ways) = ([("rand", "4k"), ("seq", "128k")], ["read", "write"]);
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
            each(&["QD 32 8 thr", "QD 128 16 thr"], &tens, |qd, read| format!(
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
            format!("rand {} 4k QD {qd} 4 thr{entropy}, for 5 min", mix(read))
        })
    };
    assert_eq!(preset("entropy"), after(SETTLED, [0, 70].map(by_entropy).concat()));
    assert_eq!(preset("integrity"), ["fill seq write 128k x1", "seq read 128k QD 32"]);
    let four = each(&[("rand", "4k QD 128 4 thr"), ("seq", "128k QD 32")], &ways, |(order, rest), way| {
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
    assert!(presets_on("idle-wake", &fit(512, 64)).blocks.iter().all(|block| block.telemetry_off));
}

#[test]
fn the_ladders_climb_without_end_and_keep_each_rung_between_30_s_and_5_min() {
    for (name, prepared) in [("rate-ladder-read", 0), ("rate-ladder-write", 2)] {
        let plan = presets_on(name, &fit(512, 64));
        let (block, rungs): (_, Vec<_>) = (
            &plan.blocks[prepared],
            (1..=20).map(|n| n * 5000).chain((11..=90).map(|n| n * 10_000)).collect(),
        );
        assert!(block.open_ended && block.stop_after_missed == Some(2) && block.listed().len() == 100);
        for (step, rate) in block.listed().iter().zip(rungs) {
            let (stream, seconds) = (&step.streams[0], (64e9 / 4096.0 / f64::from(rate)).clamp(30.0, 300.0));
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
    let inputs = Inputs::new(Stream::default(), false, Rule::default(), &["Load = 3".into()]).unwrap();
    for (sector, block) in [(512, 1536), (4096, 4096)] {
        let plan = presets::read("act", &inputs).unwrap().fitted(&fit(sector, 2)).unwrap();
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
    let first_trial = &presets_on("act-search", &fit(512, 2)).blocks[1].listed()[0];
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
    assert_eq!([fills("qd1,mixed,power"), fills("qd1,snia-latency,mixed")], [2, 5]);
    assert_eq!(preset("qualify"), preset("integrity,qd1,peak-read,peak-write,mixed,rate-ladder-read"));
}

#[test]
fn departures_are_stated_and_the_depth_is_kept() {
    let plan = presets_on("snia-iops", &Fit { shorten: 60.0, skip_precondition: true, ..fit(4096, 2) });
    assert_eq!(
        (outline(&plan).len(), outline(&plan)[0].as_str()),
        (49, "rand read 1M QD 128 2 thr, for 1 s")
    );
    let said = plan.departures().join("\n");
    ["7 points left out", "fewer threads", "shortened", "not preconditioned"]
        .iter()
        .for_each(|words| assert!(said.contains(words), "{said}"));
    let asked = Inputs::new(Stream { threads: 8, ..Stream::default() }, true, Rule::default(), &[]).unwrap();
    assert_eq!(
        outline(&presets::read("snia-iops", &asked).unwrap().fitted(&fit(512, 2)).unwrap())[2],
        "rand read 1M QD 128 8 thr, for 1 min"
    );
}

fn read(name: &str, text: &str) -> Result<Plan> {
    let (source, inputs) = (Source::new(name, text), Inputs::default());
    if name.ends_with(".fio") { fio::read(source, &inputs) } else { toml::read(&source, &inputs, 0) }
}

#[test]
fn sweeps_nest_in_the_stated_order() {
    let plan = read("p.toml", "[[step]]\nduration = 1\nqd = [1, 2]\nbs = ['4k', '8k']\norder = ['bs']\n[[step.step]]\n[[step.step]]\nread = 0").unwrap();
    let point = |bs, qd| ["read", "write"].map(|way| format!("rand {way} {bs} QD {qd}, for 1 s"));
    assert_eq!(outline(&plan), [point("4k", 1), point("4k", 2), point("8k", 1), point("8k", 2)].concat());
}

#[test]
fn errors_name_the_file_line_and_key() {
    let cases = [
        (
            "p.toml",
            "[[step]]\n\nduraton = 1",
            "p.toml, line 3, key \"duraton\": no such key here; did you mean \"duration\"?",
        ),
        ("p.toml", "[[step]]\nduration = 1\nqd = [1,\n 'lots']", "line 4, key \"qd\""),
        ("p.toml", "[[step]]\naction = 'fil'", "did you mean \"fill\"?"),
        ("p.toml", "[[step]]\nbs = 4k", "go in quotes"),
        ("p.toml", "[[step]]\nqd = 4", "would never end"),
        ("p.toml", "[[step]]\nduration = '${t}'", "not in [params]"),
        (
            "p.toml",
            "[[step]]\nduration = 1\nfinding = { kind = 'limits', at_most = { p99 = 5 } }",
            "needs its unit",
        ),
        ("p.toml", "[[step]]\nduration = 1\npower_cmd = 'x'", "cannot grant permission"),
        ("j.fio", "[a]\n[b]\nstartdelay=5", "line 2: a startdelay unlike"),
        ("j.fio", "[a]\nrw=randtrim", "j.fio, line 2: rw"),
        ("j.fio", "[a]\n\niodeph=4", "did you mean \"iodepth\"?"),
        ("j.fio", "[a]\nsteadystate=iops:1%", "line 2: steadystate changes the load"),
        ("j.fio", "[a]\nsize=${NOT_SET_ANYWHERE}", "--set NOT_SET_ANYWHERE="),
    ];
    for (name, text, expected) in cases {
        let error = format!("{:#}", read(name, text).unwrap_err());
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn a_limit_that_could_never_be_measured_is_refused_beforehand() {
    let checked = |load: &str, metric: &str| {
        let text =
            format!("[[step]]\nduration=10\n{load}\nfinding={{kind='limits', at_most={{{metric}='1ms'}}}}");
        read("p.toml", &text).unwrap().fitted(&fit(512, 2)).map(drop).map_err(|error| format!("{error:#}"))
    };
    assert!(
        checked("rate=999", "p99_99")
            .unwrap_err()
            .contains("needs 10,000 I/Os, and there would be only 9990")
    );
    assert!(checked("ios=99", "p99").unwrap_err().contains("needs 100 I/Os"));
    assert!(checked("", "response_p99").unwrap_err().contains("needs a rate"));
    assert!(checked("read=0", "flush_p99").unwrap_err().contains("needs fdatasync"));
    assert_eq!([checked("rate=1000", "p99_99"), checked("", "p99_99")], [Ok(()), Ok(())]);
}

#[test]
fn a_job_sizes_its_file_and_a_shared_delay_is_waited_once() {
    let job =
        "[global]\nstartdelay=2\nsize=4m\n[a]\nnumjobs=3\noffset=1m\noffset_increment=8m\n[b]\nstonewall";
    let plan = read("j.fio", job).unwrap();
    assert_eq!(outline(&plan), ["idle", "seq read 4k QD 3 3 thr in 4M", "seq read 4k QD 1 in 4M"]);
    assert_eq!(plan.file_size(), Some(Bytes::mib(21)));
    assert_eq!(read("j.fio", "[a]\nsize=4m\n[b]\nsize=50%").unwrap().file_size(), None);
}

#[test]
fn fio_jobs_mean_what_they_mean_to_fio() {
    let job = "[global] ; shared\nioengine=libaio\niodepth=8\ntime_based\ntimeout=1m\n[one]\nreadwrite=randrw\nrate_iops=1k,\nnumjobs=2 # clones\n\
               [global]\nbs=4KiB\n[two]\nstonewall\nioengine=psync\nrw=rw\nrwmixread=10\nrwmixwrite=25\nexec_prerun=reboot";
    let plan = read("j.fio", job).unwrap();
    assert_eq!(
        outline(&plan),
        [
            "rand read 4k at 2.05k IOPS QD≤16 2 thr, rand write 4k QD 16 2 thr, for 1 min",
            "seq 75/25 4000B QD 1, for 1 min"
        ]
    );
    assert!(plan.steps().flat_map(|step| &step.streams).all(|stream| stream.buffered && stream.overlap));
    ["reads \"4KiB\" as 4,000", "synchronous engine", "never runs a command"]
        .iter()
        .for_each(|words| assert!(plan.notes.join("\n").contains(words)));
    let jumpy =
        read("j.fio", "[a]\nrw=randwrite\npercentage_random=0,2,0\nthinktime=50\nsize=100%%\nloops=2")
            .unwrap()
            .blocks
            .remove(0)
            .steps
            .remove(0)
            .streams
            .remove(0);
    assert_eq!(
        (jumpy.pattern, jumpy.jumps.0, jumpy.think, jumpy.amount),
        (Pattern::Sequential, 2.0, Some(Nanos::micros(50)), Some(Amount::Fills(2.0)))
    );
}

/// Lines of real keys with hostile values.
fn lines(keys: &'static str, values: &'static str) -> impl Strategy<Value = String> {
    let (keys, values): (Vec<_>, Vec<_>) = (keys.split(' ').collect(), values.split('|').collect());
    let line = (prop::sample::select(keys), prop::sample::select(values)).prop_map(|(key, value)| match key
        .starts_with('[')
    {
        true => format!("{key}\n"),
        false => format!("{key}={value}\n"),
    });
    prop::collection::vec(line, 0..7).prop_map(|lines| lines.concat())
}

/// A plan is refused, or else it can be estimated, listed and begun.
fn is_refused_or_sound(plan: Result<Plan>) -> bool {
    let fit = Fit { shorten: 7.0, ..fit(512, 2) };
    plan.and_then(|plan| plan.fitted(&fit)).ok().is_none_or(|plan| {
        let sound = plan.estimate(&fit.geometry).time <= Nanos::NEVER
            && plan.blocks.iter().flat_map(Block::listed).all(|step| !step.label().is_empty());
        sound && Pilot::new(plan, fit.geometry).next(&DriveRecord::default()).is_some()
    })
}

proptest! {
    #![proptest_config(crate::testing::seeded(3000))]

    #[test]
    fn no_job_file_panics(text in lines(
        "[b] [global] rw bs bssplit bsrange ba size io_size offset offset_increment numjobs iodepth rate rate_iops runtime time_based \
         loops thinktime percentage_random random_distribution number_ios fsync verify stonewall ramp_time rwmixread",
        "0|1|4k|randrw|0,0|,|4k,|99%|0%|18446744073709551615|4294967295|1p|0/50:4k/|/|:|4k-1k|0-0|zoned:100/0:0/100|zoned:|1d|é|-1|${|0x",
    )) {
        let sound = is_refused_or_sound(read("j.fio", &format!("[a]\n{text}")));
        prop_assert!(sound);
    }

    #[test]
    fn no_plan_panics(text in lines(
        "[[step]] [[step.step]] [[step.stream]] action bs qd threads rate read align size offset stride bytes fills ios scale repeat search \
         finding track until_steady min_duration max_threads small_blocks zones order",
        "0|1|1e18|[]|[1,2]|{}|[[1]]|true|'fill'|'purge'|'round-up'|'until-steady'|'100%'|'0/100'|'100/0:0/100'|{from=1,factor=2}|\
         {from=2,to=0,step=1}|{dial='qd',from=4e9}|{dial='rate',from=9}|{kind='table'}|{kind='health'}|nan|-1",
    )) {
        let sound = is_refused_or_sound(read("p.toml", &format!("[[step]]\nduration=1\n{text}")));
        prop_assert!(sound);
    }
}
