//! The same command in fio and in iodyno, on a loop device and in a folder.

use crate::support::dice::{Dice, seeds};
use crate::support::loop_device::Loop;
use crate::support::*;
use serde_json::Value;

const SIDES: [&str; 3] = ["read", "write", "trim"];

struct RandomJob {
    options: Vec<String>,
    clones: f64,
    /// Whether chance or the clock has a say in its counts.
    is_mixed: bool,
    has_mixed_sizes: bool,
    is_timed: bool,
    verifies: bool,
    is_buffered: bool,
}

impl RandomJob {
    fn new(dice: &mut Dice, is_alone: bool) -> Self {
        let rw = dice.pick(&[
            "read",
            "write",
            "rw",
            "randread",
            "randwrite",
            "randrw",
            "randread",
            "trim",
            "randtrim",
        ]);
        let is_random = rw.starts_with("rand");
        let trims = rw.ends_with("trim");
        let is_timed = dice.chance(12);
        let verifies = is_alone && !is_timed && rw.ends_with("write") && dice.chance(40);
        let mut job = Self {
            options: Vec::new(),
            clones: dice.pick(&[1.0, 1.0, 2.0, 3.0]),
            is_mixed: rw.ends_with("rw"),
            has_mixed_sizes: !verifies && !is_timed && dice.chance(15),
            // Beside direct writes or trims, buffered I/O can fail, since the kernel cannot drop its pages.
            is_buffered: dice.chance(12) && is_alone && !trims,
            is_timed,
            verifies,
        };
        let gap =
            if ["read", "write"].contains(&rw) && job.is_plain() && dice.chance(15) { ":64k" } else { "" };
        job.add(format!("rw={rw}{gap}"));
        job.add(format!("numjobs={}", job.clones));
        job.add(format!("direct={}", u8::from(!job.is_buffered)));
        job.add(format!("ioengine={}", dice.pick(&["psync", "sync", "libaio", "io_uring"])));
        job.add(format!("iodepth={}", dice.pick(&[1, 4, 16])));
        if job.is_mixed {
            job.add(format!("{}={}", dice.pick(&["rwmixread", "rwmixwrite"]), dice.pick(&[10, 30, 50, 75])));
        }
        job.add_sizes(dice, is_random, !gap.is_empty());
        // Only a job that is alone can begin a sequential mix again.
        if rw != "rw" || is_timed {
            job.add_ending(dice, !gap.is_empty());
        } else if is_alone && dice.chance(40) {
            job.add("loops=3");
        }
        if verifies {
            job.add("verify=crc32c --verify_state_save=0");
            if dice.chance(40) && !job.is_buffered {
                job.add("verify_backlog=16");
            }
        } else if rw.ends_with("write") && !is_timed && dice.chance(40) {
            let durability = dice.pick(&["fsync=8", "fdatasync=16", "sync=dsync", "end_fsync=1"]);
            // With a queue, fio's count of flushes depends on the order of completions.
            job.add(format!("{durability} --iodepth=1"));
        }
        job
    }

    fn is_plain(&self) -> bool {
        !self.verifies && !self.has_mixed_sizes && !self.is_timed
    }

    fn add(&mut self, option: impl AsRef<str>) {
        self.options.push(format!("--{}", option.as_ref()));
    }

    fn add_sizes(&mut self, dice: &mut Dice, is_random: bool, has_gap: bool) {
        if self.has_mixed_sizes {
            self.add(dice.pick(&[
                "bssplit=4k/70:16k/30",
                "bssplit=4k/50:8k/:32k/",
                "bsrange=4k-16k",
                "bs=4k,16k",
            ]));
        } else {
            self.add(format!(
                "bs={}",
                if has_gap { "64k" } else { dice.pick(&["2k", "4k", "8K", "16kb", "64k"]) }
            ));
        }
        if is_random && (self.has_mixed_sizes || (!self.verifies && dice.chance(40))) {
            self.add("norandommap");
            if dice.chance(50) {
                self.add(dice.pick(&[
                    "random_distribution=zipf:1.2",
                    "random_distribution=zoned:60/10:40/90",
                    "blockalign=512",
                ]));
            }
        }
        self.add(format!(
            "size={}",
            if self.verifies { "2m" } else { dice.pick(&["1m", "2m", "4M", "25%"]) }
        ));
        if dice.chance(30) {
            self.add(format!("offset={}", dice.pick(&["1m", "4096k", "25%", "33% --offset_align=64k"])));
        }
        if self.verifies || dice.chance(30) {
            self.add("offset_increment=2m");
        }
    }

    fn add_ending(&mut self, dice: &mut Dice, has_gap: bool) {
        if self.is_timed {
            self.add(format!(
                "time_based --runtime=2 --rate_iops={}",
                dice.pick(&["100", "150,50", "60,200,100"])
            ));
            return;
        }
        if dice.chance(30) {
            self.add(format!("loops={}", dice.pick(&[2, 3])));
        } else if self.is_plain() && !has_gap && dice.chance(20) {
            // In fio, bytes do not undo a size in percent.
            self.options.retain(|option| !option.starts_with("--size="));
            self.add("size=1m --io_size=3m");
            return;
        }
        if self.is_plain() && !has_gap && dice.chance(35) {
            self.add(dice.pick(&[
                "io_size=512k",
                "io_limit=768k",
                "number_ios=12",
                "number_ios=10 --io_size=256k",
            ]));
        }
        if dice.chance(15) {
            self.add("runtime=100");
        }
    }

    /// What keeps iodyno's entry from being fio's, if anything does.
    fn disagreement(&self, ours: &Value, theirs: &Value) -> Option<String> {
        let each = |job: &Value, field: &str| SIDES.map(|side| number(&job[side][field]));
        let (our_ios, their_ios) = (each(ours, "total_ios"), each(theirs, "total_ios"));
        let (our_bytes, their_bytes) = (each(ours, "io_bytes"), each(theirs, "io_bytes"));
        let sum = |values: [f64; 3]| values.iter().sum::<f64>();
        // Five standard deviations of the difference of two counts that are drawn by chance.
        let by_chance = |count: f64| 5.0 * (2.0 * count).sqrt() + 2.0;
        let (ios_slack, bytes_slack) = if self.is_timed {
            (sum(their_ios) * 0.1, sum(their_bytes) * 0.1)
        } else if self.has_mixed_sizes {
            (by_chance(sum(their_ios)), self.clones * 3.0 * 2.0 * 32_768.0)
        } else {
            (0.0, 0.0)
        };
        let side_slack = if self.is_mixed && !self.is_timed {
            by_chance(sum(their_ios) / 4.0) + ios_slack
        } else {
            ios_slack
        };
        let flushes = [ours, theirs].map(|job| number(&job["sync"]["lat_ns"]["N"]));
        // fio leaves out a flush that would follow the last write of a loop, and does not count the one at the end.
        let flush_slack = self.clones * 3.0 + ios_slack;
        let agrees = (sum(our_ios) - sum(their_ios)).abs() <= ios_slack
            && (sum(our_bytes) - sum(their_bytes)).abs() <= bytes_slack
            && our_ios.iter().zip(their_ios).all(|(ours, theirs)| (ours - theirs).abs() <= side_slack)
            && (flushes[0] - flushes[1]).abs() <= flush_slack;
        (!agrees).then(|| format!("I/Os {our_ios:?} against {their_ios:?}, bytes {our_bytes:?} against {their_bytes:?}, flushes {flushes:?}"))
    }
}

fn document(lab: &Lab, program: &str, arguments: &str) -> Value {
    lab.shell(&format!("rm -f out.json; {program} {arguments} --output-format=json --output=out.json"));
    let text = String::from_utf8(lab.read("out.json")).unwrap();
    serde_json::from_str(&text[text.find("{\n").unwrap()..]).unwrap()
}

/// The document, and the bytes that the kernel counted beyond those in it.
fn on_device(lab: &Lab, device: &Loop<'_>, program: &str, arguments: &str) -> (Value, [f64; 3]) {
    // An earlier job's buffered writes wait for the device's last close, which may be another test's.
    lab.shell(&format!("blockdev --flushbufs {}", device.path));
    let before = device.bytes();
    let document = document(lab, program, &format!("--filename={} {arguments}", device.path));
    let after = device.bytes();
    let told = |side: usize| {
        list(&document["jobs"]).iter().map(|job| number(&job[SIDES[side]]["io_bytes"])).sum::<f64>()
    };
    let untold = [0, 1, 2].map(|side| after[side] - before[side] - told(side));
    (document, untold)
}

/// `IODYNO_SEEDS=0..500` runs more.
#[test]
#[ignore = "needs root and fio"]
fn random_jobs_do_the_same_ios_in_both() {
    let lab = Lab::new();
    let device = Loop::new(&lab, "");
    let iodyno = format!("iodyno fio --no-record --allow-writes --erase {}", device.name());
    let (_, [read_by_guard, ..]) =
        on_device(&lab, &device, &iodyno, "--name=a --rw=write --direct=1 --size=4k");
    let mut faults = Vec::new();
    for seed in seeds(0..10) {
        let mut dice = Dice::new(seed);
        let count = dice.pick(&[1, 1, 2, 3]);
        let between = dice.pick(&["--new_group", "--stonewall"]);
        let jobs: Vec<RandomJob> =
            (0..count).map(|_| RandomJob::new(&mut dice, count == 1 || between == "--stonewall")).collect();
        let mut arguments = String::from("--group_reporting");
        for (number, job) in jobs.iter().enumerate() {
            arguments += &format!(" --name=j{number} {between} {}", job.options.join(" "));
        }
        let (theirs, untold_by_fio) = on_device(&lab, &device, "fio", &arguments);
        let (ours, untold) = on_device(&lab, &device, &iodyno, &arguments);
        assert_eq!([list(&ours["jobs"]).len(), list(&theirs["jobs"]).len()], [count; 2], "{arguments}");
        for (number, job) in jobs.iter().enumerate() {
            let fault = job.disagreement(&ours["jobs"][number], &theirs["jobs"][number]);
            faults.extend(fault.map(|fault| format!("seed {seed}, j{number}: {fault}\n  {arguments}")));
        }
        let is_as_counted = (0.0..=read_by_guard).contains(&untold[0])
            && untold[1..] == [0.0; 2]
            && untold_by_fio == [0.0; 3];
        if !is_as_counted && !jobs.iter().any(|job| job.is_buffered) {
            faults.push(format!("seed {seed}: the kernel counted {untold:?} more, and {untold_by_fio:?} for fio\n  {arguments}"));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

/// The options that the guides of Google Cloud, AWS, Azure, Oracle, etcd and Ceph use, at small sizes.
#[test]
#[ignore = "needs root and fio"]
fn the_kinds_of_command_in_vendors_guides_agree_with_fio() {
    let lab = Lab::new();
    let device = Loop::new(&lab, "");
    lab.shell("mkdir folder");
    lab.write("two.ini", "[global]\nsize=2m\ndirect=1\niodepth=128\nioengine=libaio\nnumjobs=2\n[reader1]\nrw=randread\n[writer1]\nrw=randwrite\nrate_iops=3200\n");
    let on_device = format!("--filename={}", device.path);
    let commands = [
        "--name=g --directory=folder --numjobs=4 --size=8M --ioengine=libaio --direct=1 --verify=0 --bs=1M --iodepth=4 \
         --rw=write --group_reporting=1 --iodepth_batch_submit=4 --iodepth_batch_complete_max=4"
            .to_owned(),
        format!("--name=g {on_device} --filesize=16M --ioengine=libaio --direct=1 --verify=0 --randrepeat=0 --bs=128K --iodepth=64 --rw=randwrite"),
        "--directory=folder --name aws --direct=1 --rw=randread --bs=16k --size=1M --numjobs=16 --group_reporting --norandommap".into(),
        "--directory=folder --runtime 30 two.ini".into(),
        format!("{on_device} --direct=1 --rw=read --bs=64k --ioengine=libaio --iodepth=64 --numjobs=4 --group_reporting --name=oci --eta-newline=1 --readonly"),
        "--rw=write --ioengine=sync --fdatasync=1 --directory=folder --size=1150k --bs=2300 --name=etcd".into(),
        format!("--name={} --ioengine=libaio --direct=1 --fsync=1 --readwrite=randwrite --blocksize=4k --size=400k", device.path),
    ];
    let iodyno = format!("iodyno fio --no-record --allow-writes --erase {}", device.name());
    for command in commands {
        let totals = |program: &str| {
            let document = document(&lab, program, &command);
            let sum = |of: &dyn Fn(&Value) -> &Value| {
                list(&document["jobs"]).iter().map(|job| number(of(job))).sum::<f64>()
            };
            [
                sum(&|job| &job["read"]["io_bytes"]),
                sum(&|job| &job["write"]["total_ios"]),
                sum(&|job| &job["sync"]["lat_ns"]["N"]),
            ]
        };
        let (ours, theirs) = (totals(&iodyno), totals("fio"));
        assert!(
            ours[..2] == theirs[..2] && (ours[2] - theirs[2]).abs() <= 1.0,
            "{command}\n{ours:?} against {theirs:?}"
        );
    }
}

/// The stretches of a sparse file that hold data.
fn written_ranges(file: &std::fs::File) -> Vec<std::ops::Range<u64>> {
    use rustix::fs::{SeekFrom, seek};
    let mut ranges = Vec::new();
    let mut end = 0;
    while let Ok(start) = seek(file, SeekFrom::Data(end)) {
        end = seek(file, SeekFrom::Hole(start)).unwrap();
        ranges.push(start..end);
    }
    ranges
}

/// One whose blocks do not depend on chance: it writes in order, or all of its range.
fn placed_job(dice: &mut Dice, is_small: bool) -> String {
    let mut options = vec![format!("bs={}", dice.pick(&["4k", "12k", "64k", "192k", "4k,64k", "128k,16k"]))];
    let ends = [
        "size=768k",
        "size=3m io_size=384k",
        "io_size=384k loops=2",
        "io_size=200k loops=7",
        "number_ios=3",
        "size=768k io_size=1536k",
        "size=10% io_size=768k",
        "size=768k nrfiles=4",
    ];
    let ends_if_small = ["size=7%", "size=20%", "size=20% io_size=50%"];
    let end = if is_small && dice.chance(50) { dice.pick(&ends_if_small) } else { dice.pick(&ends) };
    // With two sizes, fio's random map leaves blocks out.
    let is_whole = !end.contains(' ') && end.starts_with("size") && !options[0].contains(',');
    options.push(format!("{end} rw={}", if is_whole && dice.chance(40) { "randwrite" } else { "write" }));
    options.push(format!("offset={}", dice.pick(&["0", "1028k", "1%", "17%", "33%"])));
    if dice.chance(60) {
        options.push(format!(
            "numjobs={} offset_increment={}",
            dice.pick(&[2, 3]),
            dice.pick(&["3m", "7%", "25%"])
        ));
    }
    if dice.chance(40) {
        options.push(format!("offset_align={}", dice.pick(&["4k", "20k", "1m"])));
    }
    if end.starts_with("number_ios") && dice.chance(50) {
        options.push("ramp_time=200ms".into());
    }
    options.join(" ").split(' ').map(|option| format!(" --{option}")).collect()
}

/// `IODYNO_SEEDS=0..500` runs more.
#[test]
#[ignore = "needs root and fio"]
fn random_jobs_change_the_same_blocks_in_both() {
    let lab = Lab::new();
    let mut faults = Vec::new();
    for seed in seeds(0..16) {
        let mut dice = Dice::new(seed);
        let size: u64 = dice.pick(&[1_920_383_410_176, 960_197_124_096, 30_005_760]);
        let job = placed_job(&mut dice, size < 1 << 30);
        let changed_by = |program: &str| {
            let path =
                lab.shell(&format!("rm -f image; truncate -s {size} image; losetup --find --show image"));
            let device = Loop { lab: &lab, path };
            let ran =
                lab.try_shell(&format!("{program} --name=j --direct=1 --filename={}{job}", device.path));
            assert_eq!(ran.status, 0, "seed {seed}:{job}\n{}", ran.err);
            written_ranges(&std::fs::File::open(lab.path("image")).unwrap())
        };
        let theirs = changed_by("fio");
        let ours = changed_by("iodyno fio --no-record --allow-writes");
        let is_fios = |range: &std::ops::Range<u64>| {
            theirs.iter().any(|wider| wider.start <= range.start && range.end <= wider.end)
        };
        let bytes =
            |ranges: &[std::ops::Range<u64>]| ranges.iter().map(|range| range.end - range.start).sum::<u64>();
        // Each of fio's clones may end with a block that runs over the end of its range, or of its io_size.
        let lacks_little =
            bytes(&ours) + 3 * (192 << 10) >= bytes(&theirs) && ours[0].start == theirs[0].start;
        if !ours.iter().all(is_fios) || !lacks_little {
            faults.push(format!("seed {seed}, {size} bytes:{job}\n  {ours:?} against {theirs:?}"));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
