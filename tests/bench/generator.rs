//! The load generator: its speed, its cost and its timing.

use crate::contest::{Contender, TUNED, bare, contest, fio, iodyno};
use crate::support::{Lab, number, segments};
use crate::{Spread, is_in_guest, run_in_guest};

/// The fastest found when the processor is the limit. It gives up measuring latency.
const FASTEST: &str = "--fixedbufs --registerfiles --iodepth_batch_submit=32 --iodepth_batch_complete_max=32 --norandommap --nonvectored=1 --gtod_reduce=1";
/// When the drive is the limit, large batches starve it.
const UNBATCHED: &str = "--fixedbufs --registerfiles --norandommap --nonvectored=1";

pub fn cpu_bound(lab: &Lab) {
    println!("{}", lab.shell("truncate -s 1G sparse; ${FIO:-fio} --version"));
    let peer = |tuning: &str| {
        fio(
            lab,
            &format!("--filename=sparse --ioengine=io_uring --direct=1 --rw=randread --iodepth=128 {tuning}"),
        )
    };

    let contenders: [Contender<'_>; 5] = [
        ("iodyno", &|| iodyno(lab, "sparse --qd 128")),
        ("bare ring", &|| bare(&lab.path("sparse"), 100)),
        ("fio as usual", &|| peer("")),
        ("fio tuned", &|| peer(TUNED)),
        ("fio, no timing", &|| peer(FASTEST)),
    ];
    contest("4 KiB random direct reads of a sparse file, QD 128", &contenders);
}

pub fn own_cost(lab: &Lab) {
    let one = || iodyno(lab, "sim:null --qd 128");
    let two = || iodyno(lab, "sim:null --qd 256 --threads 2");
    let peer = || fio(lab, "--ioengine=null --size=4g --rw=randread --iodepth=128 --norandommap");
    contest("no drive, QD 128", &[("iodyno", &one), ("fio null", &peer)]);
    contest("no drive, QD 128 a thread", &[("two threads", &two), ("one thread", &one)]);
    let found: Spread = (0..5).map(|_| number(&segments(&lab.run("sim:null --qd 256 --threads auto --duration 0.3"))[0]["streams"][0]["threads"])).collect();
    println!("threads that --threads auto chose: {found:.0}");
    let made: Spread =
        (0..5).map(|_| iodyno(lab, "sim:null --read 0 --bs 128k --qd 32").iops * 131_072.0 / 1e9).collect();
    println!("write data made by one thread, 128 KiB at QD 32: {made:.1} GB/s");
}

/// fio has each batch size that won at some depth.
pub fn depths(lab: &Lab) {
    lab.run("written --size 1G --duration 0.1");
    for qd in [1, 2, 4, 8, 16, 32, 64, 128] {
        let ours = || iodyno(lab, &format!("written --qd {qd}"));
        let peer = |batch: u32| {
            let batches = format!("--iodepth_batch_submit={batch} --iodepth_batch_complete_max={batch}");
            fio(
                lab,
                &format!(
                    "--filename=written --ioengine=io_uring --direct=1 --rw=randread --iodepth={qd} {UNBATCHED} {batches}"
                ),
            )
        };
        let contenders: [Contender<'_>; 5] = [
            ("iodyno", &ours),
            ("fio, batch 1", &|| peer(1)),
            ("fio, batch 2", &|| peer(2)),
            ("fio, batch 8", &|| peer(8)),
            ("fio, batch 32", &|| peer(32)),
        ];
        let batches_that_fit = [1, 2, 8, 32].into_iter().filter(|batch| *batch <= qd).count();
        contest(&format!("random read 4k QD {qd}"), &contenders[..=batches_that_fit]);
    }
}

/// It boots the virtual machine, and runs there. Its drive and its processor are emulated.
pub fn passthrough(lab: &Lab) {
    if !is_in_guest() {
        return run_in_guest(lab, "passthrough");
    }
    let ours = |engine: &str| {
        iodyno(lab, &format!("/dev/nvme0n1 --qd 32 --engine {engine} --telemetry-interval off"))
    };
    // fio knows an engine's options only once it has been named.
    let peer =
        |engine: &str, more: &str| fio(lab, &format!("{engine} --rw=randread --iodepth=32 {TUNED} {more}"));
    let commands = "--filename=/dev/ng0n1 --ioengine=io_uring_cmd --cmd_type=nvme";
    // The batch that iodyno settles on there, which keeps the queue full.
    let in_twos = "--iodepth_batch_submit=2";
    let contenders: [Contender<'_>; 5] = [
        ("--engine nvme", &|| ours("nvme")),
        ("--engine uring", &|| ours("uring")),
        ("fio io_uring_cmd", &|| peer(commands, "")),
        ("the same, in twos", &|| peer(commands, in_twos)),
        ("fio io_uring", &|| peer("--filename=/dev/nvme0n1 --ioengine=io_uring --direct=1", "")),
    ];
    contest("EMULATED: 4 KiB random reads, QD 32", &contenders);
}

pub fn device_bound(lab: &Lab) {
    lab.run("written --size 1G --duration 0.1");
    for (pattern, block, prefix) in [("random", "4k", "rand"), ("sequential", "128k", "")] {
        for (way, read, qd) in [("read", 100), ("write", 0)]
            .into_iter()
            .flat_map(|(way, read)| [1, 8, 32, 128].map(|qd| (way, read, qd)))
        {
            let ours =
                || iodyno(lab, &format!("written --pattern {pattern} --bs {block} --read {read} --qd {qd}"));
            // Both must make new data for each write.
            let peer = |tuning: &str| {
                fio(
                    lab,
                    &format!(
                        "--filename=written --ioengine=io_uring --direct=1 --refill_buffers --rw={prefix}{way} --bs={block} --iodepth={qd} {tuning}"
                    ),
                )
            };
            let contenders: [Contender<'_>; 3] =
                [("iodyno", &ours), ("fio unbatched", &|| peer(UNBATCHED)), ("fio tuned", &|| peer(TUNED))];
            contest(&format!("{pattern} {way} {block} QD {qd}"), &contenders[..if qd == 1 { 2 } else { 3 }]);
        }
    }
}

pub fn rates(lab: &Lab) {
    for (target, rate) in [("--size 64M", 3), ("--size 64M", 2000), ("sim:null", 2000), ("sim:null", 300_000)]
    {
        let printed = lab.try_shell(&format!(
            "TIMEFORMAT=%P; time iodyno run {target} --rate {rate} --duration 10 --json"
        ));
        let summary = printed.json();
        let read = &segments(&summary)[0]["read"];
        let late_us = number(&read["response_us"]["p50"]) - number(&read["latency_us"]["p50"]);
        let cpu = printed.err.lines().last().unwrap();
        println!(
            "{rate} IOPS, {target}: {} I/Os of {}; the median from due is {late_us:.1} µs over that from submission; {cpu}% of a core",
            read["ios"],
            rate * 10
        );
    }
}
