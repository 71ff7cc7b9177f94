//! Each path of the engine where the processor is the limit: on a sparse file, or on a file in memory.

use crate::contest::{Contender, TUNED, Trial, bare, called_as_fio, contest, fio, iodyno, seconds};
use crate::support::{IODYNO, Lab, number, segments};
use std::fmt::Write;
use std::path::PathBuf;
use tempfile::TempDir;

const RING: &str = "--ioengine=io_uring --direct=1";
const HALVINGS: u32 = 6;
const TRACED_IOS: u64 = 500_000;

/// It goes with its folder.
fn file_in_memory(lab: &Lab) -> (TempDir, PathBuf) {
    let folder = tempfile::tempdir_in("/dev/shm").unwrap();
    let file = folder.path().join("data");
    lab.shell(&format!("head -c 256M /dev/urandom > {}", file.display()));
    (folder, file)
}

pub fn writes(lab: &Lab) {
    let (_folder, file) = file_in_memory(lab);
    let path = file.display();
    for read in [0, 70] {
        let peer = format!(
            "--filename={path} {RING} {TUNED} --refill_buffers --rw=randrw --rwmixread={read} --iodepth=128"
        );
        let contenders: [Contender<'_>; 3] = [
            ("iodyno", &|| iodyno(lab, &format!("{path} --read {read} --qd 128"))),
            ("bare ring", &|| bare(&file, read)),
            ("fio tuned", &|| fio(lab, &peer)),
        ];
        contest(&format!("4 KiB at random in memory, {read}% reads, QD 128"), &contenders);
    }
}

/// The highest rate up to `most` of which it does 99%.
fn highest_held(most: f64, iops_at: impl Fn(f64) -> f64) -> Trial {
    let mut held: f64 = 0.0;
    let mut missed = most;
    for _ in 0..HALVINGS {
        let rate = held.midpoint(missed).round();
        if iops_at(rate) >= 0.99 * rate { held = rate } else { missed = rate }
    }
    Trial::of_iops(held)
}

/// Random reads of the sparse file, a microsecond apart.
fn write_trace(lab: &Lab) {
    let mut log = "fio version 3 iolog\n0 sparse add\n0 sparse open\n".to_owned();
    for micros in 0..TRACED_IOS {
        let block = xxhash_rust::xxh3::xxh3_64(&micros.to_ne_bytes()) % (1 << 18);
        writeln!(log, "{micros} sparse read {} 4096", block * 4096).unwrap();
    }
    lab.write("trace", log);
}

pub fn paced(lab: &Lab) {
    lab.shell("truncate -s 1G sparse");
    write_trace(lab);
    let unpaced = || iodyno(lab, "sparse --qd 128");
    let most = unpaced().iops * 1.2;
    let peer = format!("--filename=sparse {RING} {TUNED} --iodepth=128");
    let at_rate = || highest_held(most, |rate| iodyno(lab, &format!("sparse --qd 128 --rate {rate}")).iops);
    let fio_at_rate =
        || highest_held(most, |rate| fio(lab, &format!("{peer} --rw=randread --rate_iops={rate}")).iops);
    contest(
        "the highest fixed rate that is held",
        &[("iodyno", &at_rate), ("unpaced", &unpaced), ("fio tuned", &fio_at_rate)],
    );

    let replay_at = |rate: f64| {
        let flags = format!("sparse --qd 128 --trace trace --speed {} --duration {}", rate / 1e6, seconds());
        number(&segments(&lab.run(&flags))[0]["iops"])
    };
    // fio cannot register the files of a log.
    let peer = peer.replace("--registerfiles", "");
    // With no stalls it goes as fast as it can, which no rate that it holds can beat.
    let fio_replay = || fio(lab, &format!("{peer} --read_iolog=trace --replay_no_stall=1"));
    let replay = || highest_held(most, replay_at);
    contest(
        "the fastest replay that keeps up",
        &[("iodyno", &replay), ("unpaced", &unpaced), ("fio, flat out", &fio_replay)],
    );
}

pub fn verifying(lab: &Lab) {
    let (_folder, file) = file_in_memory(lab);
    let path = file.display();
    let peers_file = file.with_file_name("fio");
    for (block, qd) in [("4k", 128), ("128k", 16)] {
        let ours = |more: &str| iodyno(lab, &format!("{path} --bs {block} --qd {qd} {more}"));
        let peer = format!(
            "--filename={} --size=256m {RING} {TUNED} --bs={block} --iodepth={qd} --verify=crc32c --verify_state_save=0",
            peers_file.display()
        );
        lab.shell(&format!("${{FIO:-fio}} --name=peer {peer} --rw=write --do_verify=0"));
        let writers: [Contender<'_>; 3] = [
            ("iodyno", &|| ours("--read 0 --verify")),
            ("unverified", &|| ours("--read 0")),
            ("fio crc32c", &|| fio(lab, &format!("{peer} --rw=randwrite --do_verify=0"))),
        ];
        contest(&format!("stamped writes of {block} in memory"), &writers);

        lab.run(&format!("{path} --preset integrity --allow-writes"));
        let readers: [Contender<'_>; 3] = [
            ("iodyno", &|| ours("--verify")),
            ("unverified", &|| ours("")),
            ("fio crc32c", &|| fio(lab, &format!("{peer} --rw=randread"))),
        ];
        contest(&format!("checked reads of {block} in memory"), &readers);
    }
}

pub fn large_blocks(lab: &Lab) {
    let (_folder, file) = file_in_memory(lab);
    let path = file.display();
    for (way, read) in [("read", 100), ("write", 0)] {
        let ours = || iodyno(lab, &format!("{path} --pattern sequential --bs 128k --read {read} --qd 32"));
        let peer = || {
            fio(
                lab,
                &format!(
                    "--filename={path} {RING} {TUNED} --refill_buffers --rw={way} --bs=128k --iodepth=32"
                ),
            )
        };
        contest(
            &format!("sequential {way}s of 128 KiB in memory, QD 32"),
            &[("iodyno", &ours), ("fio tuned", &peer)],
        );
    }
}

/// The jobs that fio's clients run, through a link named `fio`.
pub fn link(lab: &Lab) {
    lab.shell(&format!("ln -s {IODYNO} fio"));
    lab.run("written --size 1G --duration 0.1");
    for job in [
        "--ioengine=libaio --rw=randread --iodepth=1",
        "--ioengine=libaio --rw=randread --iodepth=64",
        "--ioengine=libaio --rw=randwrite --iodepth=64",
        "--ioengine=libaio --rw=randrw --iodepth=64 --bs=64k",
        "--ioengine=libaio --rw=read --iodepth=8 --bs=1m",
        "--ioengine=libaio --rw=write --iodepth=8 --bs=1m",
        "--ioengine=io_uring --rw=randread --iodepth=64",
        "--ioengine=psync --rw=randwrite",
        "--ioengine=posixaio --rw=randwrite",
    ] {
        let flags = format!("--filename=written --direct=1 {job}");
        let ours = || called_as_fio(lab, "IODYNO_ALLOW_WRITES=1 ./fio", &flags);
        let peer = || called_as_fio(lab, "${FIO:-fio}", &flags);
        contest(job, &[("the link", &ours), ("fio", &peer), ("fio again", &peer)]);
    }
}
