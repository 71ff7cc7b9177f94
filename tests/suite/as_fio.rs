//! Called through a link named `fio`: its forms beside those of fio itself, its files, and the guard.

use crate::support::loop_device::Loop;
use crate::support::*;
use serde_json::Value;
use std::collections::BTreeSet;

/// In it, `link/fio` is iodyno, and `fio` is still the real one.
fn lab() -> Lab {
    let lab = Lab::new();
    lab.shell(&format!("mkdir link d; ln -s {IODYNO} link/fio"));
    lab
}

fn linked(lab: &Lab, arguments: &str) -> Ran {
    lab.try_shell(&format!("link/fio {arguments}"))
}

fn succeeds(lab: &Lab, arguments: &str) -> String {
    let ran = linked(lab, arguments).exits(0);
    assert_eq!(ran.err, "", "{arguments}");
    ran.out
}

fn jobs_of(lab: &Lab, arguments: &str) -> Vec<Value> {
    let document: Value =
        serde_json::from_str(&succeeds(lab, &format!("{arguments} --output-format=json"))).unwrap();
    list(&document["jobs"]).to_vec()
}

/// Each number becomes `N`, and spaces and units of time count for nothing.
fn shape_of(line: &str) -> String {
    let mut shape = String::new();
    for word in line
        .replace(' ', "")
        .replace("nsec", "usec")
        .replace("msec", "usec")
        .split_inclusive(|glyph: char| !glyph.is_alphanumeric() && glyph != '.')
    {
        let (value, mark) =
            word.split_at(word.trim_end_matches(|glyph: char| !glyph.is_alphanumeric()).len());
        shape += if value.starts_with(|glyph: char| glyph.is_ascii_digit()) { "N" } else { value };
        shape += mark;
    }
    shape
}

/// Every path to a value, with whether that is a whole number.
fn names_in(value: &Value, path: &str, names: &mut BTreeSet<(String, bool)>) {
    match value {
        Value::Object(fields) => {
            for (key, inner) in fields.iter().filter(|(key, _)| !key.ends_with("options")) {
                names_in(inner, &format!("{path}/{key}"), names);
            }
        }
        Value::Array(items) => {
            for (place, inner) in items.iter().enumerate() {
                names_in(inner, &format!("{path}/{place}"), names);
            }
        }
        _ => drop(names.insert((path.into(), value.is_u64()))),
    }
}

const JOBS: &str = "--directory=d --disk_util=0 --direct=1 --ioengine=libaio --size=2m \
    --name=mix --rw=randrw --iodepth=4 --rate_iops=200 --time_based --runtime=2 --fsync=50 --description=both \
    --name=clones --stonewall --rw=write --bs=64k --numjobs=2 \
    --name=group --stonewall --rw=read --numjobs=2 --group_reporting --ioengine=psync";

#[test]
#[ignore = "needs fio"]
fn terse_lines_have_fios_fields() {
    let lab = lab();
    for form in ["--minimal", "--output-format=terse --terse-version=5", "--minimal --unified_rw_reporting=1"]
    {
        let theirs = lab.shell(&format!("fio {form} {JOBS}; rm d/*"));
        let ours = succeeds(&lab, &format!("{form} {JOBS}"));
        lab.shell("rm d/*");
        assert_eq!(ours.lines().count(), theirs.lines().count());
        for (ours, theirs) in ours.lines().zip(theirs.lines()) {
            let [ours, theirs] = [ours, theirs].map(|line| line.split(';').collect::<Vec<_>>());
            assert_eq!(ours.len(), theirs.len(), "{form}");
            assert!(ours[1].starts_with("fio-3.") && ours[1].contains("iodyno"));
            assert_eq!(ours[2..5], theirs[2..5]);
            for (place, (ours, theirs)) in ours.iter().zip(&theirs).enumerate().skip(2) {
                let digits_after_point = |field: &str| {
                    field.split_once('.').map(|(_, rest)| rest.split('=').next().unwrap().len())
                };
                assert_eq!(
                    (shape_of(ours), digits_after_point(ours)),
                    (shape_of(theirs), digits_after_point(theirs)),
                    "field {}",
                    place + 1
                );
            }
            if ours[2] != "mix" {
                assert_eq!(ours[5], theirs[5], "the KiB that were read");
            }
        }
    }
}

#[test]
#[ignore = "needs fio"]
fn a_steady_state_has_fios_names() {
    let lab = lab();
    let job = "--name=a --size=1m --rw=randread --rate_iops=500 --time_based --runtime=4 --ss_dur=2 --ss=bw_slope:20%";
    let theirs: Value =
        serde_json::from_str(&lab.shell(&format!("fio {job} --output-format=json; rm a.*"))).unwrap();
    let states = [&theirs["jobs"][0], &jobs_of(&lab, job)[0]].map(|job| job["steadystate"].clone());
    let [their_names, our_names] = states.each_ref().map(|state| {
        let mut names = BTreeSet::new();
        names_in(state, "", &mut names);
        names
    });
    assert_eq!((their_names, &states[0]["ss"]), (our_names, &states[1]["ss"]));
}

const SIMULATED: &str =
    "--filename=sim:ssd --size=64m --ioengine=io_uring --direct=1 --rw=randread --time_based --runtime=60";

#[test]
fn a_steady_state_is_attained_only_within_its_criterion() {
    let lab = lab();
    for (criterion, attained) in [("iops:5%", 1), ("iops:0.0001%", 0)] {
        let job = &jobs_of(&lab, &format!("{SIMULATED} --name=a --ss_dur=5 --ss={criterion}"))[0];
        let state = &job["steadystate"];
        assert_eq!(number(&job["job_runtime"]) >= 60_000.0, attained == 0, "{job}");
        let seconds: Vec<f64> = list(&state["data"]["iops"]).iter().map(number).collect();
        let mean = seconds.iter().sum::<f64>() / 5.0;
        let furthest = seconds.iter().map(|iops| (iops - mean).abs()).fold(0.0, f64::max);
        assert!((number(&state["max_deviation"]) - furthest).abs() <= 1.0, "{state}");
        assert!((mean - number(&state["data"]["iops_mean"])).abs() <= 1.0, "{state}");
        assert_eq!(state["attained"], attained, "{state}");
    }
}

#[test]
fn each_of_the_jobs_that_settle_together_has_its_own_ramp_and_criterion() {
    let lab = lab();
    let both = |jobs: &str| jobs_of(&lab, &format!("{SIMULATED} --ss=iops:50% --ss_dur=5 {jobs}"));
    for (delay, least_ms) in [("", 14_000.0), ("--startdelay=9", 13_900.0)] {
        let jobs = both(&format!("--name=a --name=b --ss_ramp=9 {delay}"));
        assert!(number(&jobs[1]["job_runtime"]) >= least_ms, "{}", jobs[1]);
    }
    let group = both("--group_reporting --name=a --name=b --ss=iops:0.0001%");
    assert_eq!(group[0]["steadystate"]["attained"], 0);
    let jobs = both("--name=a --runtime=6 --ss_ramp=9 --name=b");
    assert_eq!([0, 1].map(|job| number(&jobs[job]["steadystate"]["attained"])), [0.0, 1.0]);
}

#[test]
fn a_goal_that_would_hold_for_only_a_part_of_the_jobs_is_refused() {
    let lab = lab();
    for (jobs, words) in [
        ("--name=a --ss=iops --ss_dur=5", "needs a limit"),
        ("--name=a --ss=iops:5% --ss_dur=5 --name=b", "give it steadystate too"),
        (
            "--name=a --rw=randwrite --verify=crc32c --verify_backlog=4 --rate_iops_min=9",
            "limit only the writes",
        ),
        ("--name=a --rw=write --verify=crc32c --time_based=0 --rate_iops_min=9,0", "limit only the writes"),
        ("--name=a --rw=write --verify=crc32c --time_based=0 --latency_target=1ms", "add verify_backlog"),
        ("--name=a --numjobs=2 --rate_iops_min=9", "a job for each"),
        ("--direct=0 --name=a --name=b --invalidate=0", "one invalidate"),
        ("--name=a --rw=randrw --blockalign=4k,8k --rate_iops=20,20 --thinktime=1ms", "think apart"),
        (
            "--name=a --rw=randrw --bs=4k,8m --blockalign=4k,8m --rate_iops=20,20 --latency_target=10ms",
            "only one can be held",
        ),
    ] {
        let refused = linked(&lab, &format!("{SIMULATED} {jobs}")).exits(1);
        assert!(refused.err.contains(words), "{}", refused.err);
    }
}

#[test]
fn a_latency_target_that_was_never_tried_is_no_pass() {
    let jobs = "--name=a --latency_target=1us --startdelay=5 --name=b --runtime=1 --exitall";
    assert!(linked(&lab(), &format!("{SIMULATED} {jobs}")).exits(1).err.contains("did no measured I/O"));
    let lab = lab();
    let jobs = "--size=1m --time_based --runtime=60 --name=a --rate_iops=10 --name=b --stonewall --latency_target=1us";
    let child = lab.start(&format!("fio {jobs}"));
    signal(child.id(), rustix::process::Signal::INT);
    assert_eq!(verdict(&finish(child).json()), "not_judged");
}

#[test]
fn a_check_passes_only_at_its_own_size_or_time() {
    let lab = lab();
    let file = "--name=v --size=16m --direct=1 --verify=crc32c";
    succeeds(&lab, &format!("{file} --rw=write --do_verify=0"));
    let check = format!("{file} --rw=read --rate_iops=200");
    succeeds(&lab, &format!("{check} --runtime=1 --exitall"));
    let settled = linked(&lab, &format!("{check} --ss=iops:0.001% --ss_dur=1 --output-format=json"));
    assert_eq!(settled.status == 0, settled.json()["jobs"][0]["read"]["total_ios"] == 4096);
    let timed = "--time_based --runtime=60";
    let settles = "--rate_iops=200 --time_based --runtime=20 --ss=iops:50% --ss_dur=2";
    for (own, other) in [("", "--size=4k"), (timed, "--size=4k"), (timed, settles)] {
        let ended =
            linked(&lab, &format!("{check} {own} --name=x --filename=v.0.0 --direct=1 {other} --exitall"));
        assert!(ended.exits(1).err.contains("cut short"), "{own} beside {other}");
    }
}

#[test]
#[ignore = "needs root"]
fn the_disks_counts_lack_the_guards_reads() {
    let lab = lab();
    let device = Loop::new(&lab, "");
    let job =
        format!("--name=a --filename={} --rw=write --direct=1 --rate_iops=200 --size=800k", device.path);
    let printed = lab.shell(&format!("IODYNO_ALLOW_WRITES=1 link/fio {job} --output-format=json"));
    let disk = &serde_json::from_str::<Value>(&printed).unwrap()["disk_util"][0];
    assert!(disk["read_ios"] == 0 && device.counts()[0] > 0.0, "{disk}");
    assert!((1.0..=200.0).contains(&number(&disk["write_ios"])), "{disk}");
}

#[test]
#[ignore = "needs fio"]
fn the_document_and_the_text_have_all_that_fios_have() {
    let lab = lab();
    let [theirs, ours] = ["fio", "link/fio"].map(|fio| {
        let printed = lab.shell(&format!("{fio} --output-format=json,normal {JOBS}; rm d/*"));
        let (opening, rest) = printed.split_once("\n{").unwrap();
        let (document, text) = rest.split_once("\n}").unwrap();
        (serde_json::from_str::<Value>(&format!("{{{document}}}")).unwrap(), format!("{opening}{text}"))
    });
    let [their_names, our_names] = [&theirs.0, &ours.0].map(|document| {
        let mut names = BTreeSet::new();
        names_in(document, "", &mut names);
        names
    });
    let lacking: Vec<_> = their_names.difference(&our_names).collect();
    assert!(lacking.is_empty(), "{lacking:?}");
    for (ours, theirs) in list(&ours.0["jobs"]).iter().zip(list(&theirs.0["jobs"])).skip(1) {
        for path in ["/jobname", "/groupid", "/read/io_bytes", "/write/total_ios", "/write/slat_ns/N"] {
            assert_eq!(ours.pointer(path), theirs.pointer(path), "{path}");
        }
    }
    let our_lines: BTreeSet<String> = ours.1.lines().map(shape_of).collect();
    // How many of these a line has goes by the figures.
    let varies = |line: &str| {
        ["     |", "  lat ("].iter().any(|start| line.starts_with(start))
            || ["fio-3", "Laying out", "pid=", "note:"].iter().any(|mark| line.contains(mark))
    };
    for line in theirs.1.lines().filter(|line| !varies(line)) {
        assert!(our_lines.contains(&shape_of(line)), "{line}\n{}", ours.1);
    }
}

#[test]
fn it_answers_as_fio_does_and_never_passes_for_it() {
    let lab = lab();
    assert_eq!(succeeds(&lab, "--version"), format!("fio-3.41-iodyno-{}\n", env!("CARGO_PKG_VERSION")));
    assert_eq!(succeeds(&lab, "--name=a --size=1m --parse-only"), "");
    let refused = linked(&lab, "--name=a --rw=sideways").exits(1);
    assert!(refused.out.is_empty() && refused.err.contains("sideways"));
    let job = "--name=a --filename=sim:ssd --rw=randread --ioengine=io_uring --iodepth=32 --rate_iops=12345 --time_based --runtime=3";
    let text = succeeds(&lab, job);
    assert!(text.contains("  read: IOPS=12.3k, BW=48.2MiB/s (50.6MB/s)(145MiB/3000msec)\n"), "{text}");
    let reads: Vec<u64> = succeeds(&lab, &format!("{job} --minimal --status-interval=1"))
        .lines()
        .map(|line| line.split(';').nth(5).unwrap().parse::<u64>().unwrap() / 4 / 12_000)
        .collect();
    assert!(reads.starts_with(&[1, 2]) && reads.ends_with(&[3]), "{reads:?}");
    let failed = linked(&lab, &format!("{job} --max_latency=1 --minimal")).exits(1);
    assert!(failed.out.split(';').nth(4) == Some("5") && failed.err.contains("FAIL"));
}

#[test]
fn submission_and_completion_add_up_and_the_depth_classes_are_measured() {
    let lab = lab();
    let job = "--name=a --size=4m --direct=1 --rw=randread --ioengine=io_uring";
    let deep = &jobs_of(&lab, &format!("{job} --iodepth=8"))[0];
    let mean = |kind: &str| number(&deep["read"][kind]["mean"]);
    assert!(mean("slat_ns") > 0.0 && deep["read"]["slat_ns"]["N"] == 1024);
    assert_near(mean("slat_ns") + mean("clat_ns"), mean("lat_ns"), 1e-6);
    assert_eq!(deep["iodepth_level"]["16"], 0.0);
    assert_eq!(jobs_of(&lab, job)[0]["iodepth_level"]["1"], 100.0);
    let simulated = &jobs_of(&lab, &format!("{job} --filename=sim:ssd --iodepth=20"))[0];
    assert!(number(&simulated["iodepth_level"]["16"]) > 95.0);
}

#[test]
fn each_clone_has_a_file_with_fios_name_that_a_later_command_can_verify() {
    let lab = lab();
    let job = "--name=a --directory=d --size=1m --numjobs=2 --direct=1 --rw=randwrite --verify=crc32c";
    for more in ["--bs=8k", "--bsrange=4k-64k", "--io_size=256k", "--bssplit=4k/80:16k/20 --io_size=256k"] {
        let written = jobs_of(&lab, &format!("{job} {more} --do_verify=0"));
        assert_eq!(lab.shell("stat -c '%n %s' d/*"), "d/a.0.0 1048576\nd/a.1.0 1048576");
        let read = jobs_of(&lab, &format!("{job} {more} --verify_only"));
        assert!(read.len() == 2 && read[1]["read"]["io_bytes"] == written[1]["write"]["io_bytes"], "{more}");
        let stamp = lab.read("d/a.1.0").windows(6).position(|bytes| bytes == b"iodyno").unwrap();
        lab.shell(&format!(
            "printf damage | dd of=d/a.1.0 bs=1 seek={} conv=notrunc,fsync status=none",
            stamp + 100
        ));
        let damaged =
            linked(&lab, &format!("{job} {more} --verify_only --output-format=json")).exits(1).json();
        assert_eq!(damaged["jobs"][1]["error"], 84, "{more}");
        lab.shell("rm d/*");
    }
    succeeds(&lab, &format!("{job} --name=b --directory=d --stonewall --size=64k --unlink=1"));
    assert_eq!(lab.shell("ls d"), "a.0.0\na.1.0");
}

#[test]
fn damage_that_only_the_ramp_reads_is_in_its_jobs_error() {
    let lab = lab();
    let job = "--name=a --filename=d/a --size=8m --direct=1 --verify=crc32c";
    succeeds(&lab, &format!("{job} --rw=write --do_verify=0"));
    lab.shell("printf spoiled | dd of=d/a bs=1 seek=600000 conv=notrunc,fsync status=none");
    let reads = "--rw=read --rate_iops=100 --ramp_time=2 --time_based --runtime=500ms --output-format=json";
    let ran = lab.try_shell(&format!("IODYNO_ALLOW_WRITES=1 link/fio {job} {reads}")).exits(1);
    assert_eq!(ran.json()["jobs"][0]["error"], 84);
}

#[test]
fn a_later_verify_finds_an_old_sector_within_a_block() {
    let lab = lab();
    let job = "--name=a --filename=d/a --size=1m --direct=1 --rw=write --verify=crc32c";
    succeeds(&lab, &format!("{job} --bs=4k --do_verify=0"));
    lab.shell("cp d/a old");
    succeeds(&lab, &format!("{job} --bs=64k --do_verify=0"));
    let verify = format!("{job} --bs=64k --verify_only --output-format=json");
    assert_eq!(linked(&lab, &verify).exits(0).json()["jobs"][0]["error"], 0);
    lab.shell("dd if=old of=d/a bs=4k skip=19 seek=19 count=1 conv=notrunc,fsync status=none");
    assert_eq!(linked(&lab, &verify).exits(1).json()["jobs"][0]["error"], 84);
}

#[test]
fn only_the_job_that_finds_no_stamps_has_an_error() {
    let lab = lab();
    let jobs = "--size=1m --direct=1 --bs=64k --rw=write --verify=crc32c --output-format=json";
    succeeds(&lab, &format!("{jobs} --name=a --filename=d/a"));
    succeeds(&lab, "--name=b --filename=d/b --size=1m --rw=write --direct=1");
    let both = format!("{jobs} --verify_only --name=a --filename=d/a --name=b --filename=d/b --stonewall");
    let jobs = &linked(&lab, &both).exits(1).json()["jobs"];
    assert_eq!([&jobs[0]["error"], &jobs[1]["error"]], [0, 84]);
}

#[test]
fn the_link_sends_as_many_at_once_as_fio_would() {
    let lab = lab();
    let job =
        "--name=a --filename=sim:null --size=64m --rw=randread --direct=1 --ioengine=libaio --iodepth=128";
    let share_of_small_batches =
        |more: &str| number(&jobs_of(&lab, &format!("{job} {more}"))[0]["iodepth_submit"]["4"]);
    assert_eq!(share_of_small_batches(""), 100.0);
    assert!(share_of_small_batches("--iodepth_batch_submit=32 --iodepth_batch_complete_max=32") < 50.0);
}

#[test]
fn the_link_takes_libaios_path_where_the_job_allows() {
    let lab = lab();
    let job = "--name=a --size=4m --rw=randwrite --iodepth=16 --ramp_time=200ms --runtime=300ms --time_based --fsync=9";
    for (more, engine) in [
        ("--ioengine=libaio --direct=1", "aio"),
        ("--ioengine=io_uring --direct=1", "io_uring"),
        ("--ioengine=libaio", "sync"),
        ("--ioengine=posixaio", "posix_aio"),
        ("--ioengine=posixaio --sync=1", "posix_aio"),
    ] {
        let entry = &jobs_of(&lab, &format!("{job} {more}"))[0];
        let full = if engine == "sync" { "1" } else { "16" };
        assert!(entry["error"] == 0 && number(&entry["iodepth_level"][full]) > 90.0, "{entry:#}");
        assert_eq!(lab.iodyno("report --json").json()["engine"], engine);
    }
    let checked =
        "--name=v --size=2m --rw=randwrite --ioengine=posixaio --iodepth=8 --numjobs=3 --verify=crc32c";
    for entry in jobs_of(&lab, checked) {
        assert!(entry["error"] == 0 && entry["read"]["io_bytes"] == 2 << 20, "{entry:#}");
    }
    lab.refused("run f --size 1M --trim 50 --engine aio", "queues only direct");
}

#[test]
fn jobs_with_files_of_their_own_touch_only_those() {
    let lab = lab();
    lab.write("d/theirs", vec![7; 1 << 20]);
    lab.write("job", "[global]\ndirectory=d\nsize=1m\n[r]\nfilename=theirs\nunlink=1\n[w]\nrw=write\nzero_buffers\noffset=64k\nnumjobs=2\n[p]\nrw=randwrite\nbuffer_pattern=0xdead\"be\"\n");
    succeeds(&lab, "job");
    assert!(
        lab.read("d/theirs") == vec![7; 1 << 20] && lab.read("d/w.1.0") == vec![0; (1 << 20) + (64 << 10)]
    );
    assert!(lab.read("d/p.0.0") == b"\xde\xadbe".repeat(1 << 18));
    lab.write("job", "[global]\ndirectory=d\nsize=1m\nrw=write\n[new]\n[w]\nfilename=theirs\n");
    assert!(linked(&lab, "job").exits(1).err.contains("IODYNO_ALLOW_WRITES=1"));
    lab.try_shell("IODYNO_ALLOW_WRITES=1 iodyno fio job").exits(2);
    assert!(lab.read("d/theirs") == vec![7; 1 << 20] && !lab.path("d/new.0.0").exists());
    lab.shell("IODYNO_ALLOW_WRITES=1 link/fio job");
    assert!(lab.read("d/theirs") != vec![7; 1 << 20]);
}

#[test]
fn a_bare_pattern_is_written_and_looked_for_and_a_file_grows_only_with_permission() {
    let lab = lab();
    lab.write("f", "");
    let create =
        "link/fio --name=c --filename=f --size=1m --create_only=1 --zero_buffers=1 --output-format=json";
    lab.try_shell(create).exits(1);
    assert_eq!(
        lab.try_shell(&format!("IODYNO_ALLOW_WRITES=1 {create}")).exits(0).json()["jobs"][0]["jobname"],
        "c"
    );
    assert!(lab.read("f") == vec![0; 1 << 20]);
    let job = "--name=v --filename=g --size=1m --verify=pattern --direct=1";
    succeeds(&lab, &format!("{job} --rw=write --verify_pattern=0x5a"));
    assert!(lab.read("g") == vec![0x5a; 1 << 20]);
    succeeds(&lab, &format!("{job} --rw=read --verify_pattern=0x5a"));
    succeeds(&lab, "--name=v --filename=f --verify_pattern=0x00 --direct=1");
    linked(&lab, &format!("{job} --rw=read --verify_pattern=0x5b")).exits(1);
}

#[test]
fn outputs_and_logs_are_written_again_unless_something_else_has_changed_them() {
    let lab = lab();
    let job = "--name=a --filename=sim:ssd --size=1m --write_bw_log=l --output=out";
    for form in ["--minimal", "", "--output-format=json", "--status-interval=1 --time_based --runtime=2", ""]
    {
        succeeds(&lab, &format!("{job} {form}"));
    }
    for name in ["out", "l_bw.1.log"] {
        lab.shell(&format!("echo mine >> {name}"));
        assert!(linked(&lab, job).exits(1).err.contains(name));
        lab.shell(&format!("grep mine {name}; rm {name}"));
    }
    let held = lab.shell(&format!("exec 7<> out; link/fio {job} --minimal; cat <&7"));
    assert!(held.starts_with("3;fio-"));
}

#[test]
fn a_log_is_played_on_the_file_that_it_names_or_on_another() {
    let lab = lab();
    lab.write("log", "fio version 2 iolog\nd/f add\nd/f open\nd/f write 8192 4096\nd/f read 0 4096\nd/f write 61440 4096\n");
    let job = &jobs_of(&lab, "--name=a --read_iolog=log --buffer_pattern=0x01")[0];
    assert_eq!([&job["read"]["total_ios"], &job["write"]["total_ios"]], [1, 2]);
    assert_eq!(lab.read("d/f").len(), 65_536);
    lab.write("other", vec![7; 65_536]);
    lab.shell(
        "IODYNO_ALLOW_WRITES=1 link/fio --name=a --read_iolog=log --replay_redirect=other --zero_buffers",
    );
    let changed = lab.read("other").chunks(4096).map(|block| u8::from(block[0] == 0)).collect::<Vec<_>>();
    assert_eq!(changed, [0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1]);
    lab.write("log", "fio version 2 iolog\nd/f add\nd/f write 100 4096\n");
    assert!(linked(&lab, "--name=a --read_iolog=log").exits(1).err.contains("whole sectors"));
}

#[test]
#[ignore = "needs root"]
fn a_job_file_may_name_a_blank_device_with_permission_and_never_one_that_holds_something() {
    let lab = lab();
    let device = Loop::new(&lab, "");
    lab.write("job", format!("[w]\nfilename={}\nrw=write\nsize=1m\ndirect=1\nzero_buffers\n", device.path));
    let written = device.bytes()[1];
    linked(&lab, "job").exits(1);
    assert_eq!(device.bytes()[1], written);
    lab.shell(&format!("IODYNO_ALLOW_WRITES=1 link/fio job; mkfs.ext4 -q {}", device.path));
    let before = lab.checksum(&device.path);
    let refused =
        lab.try_shell(&format!("IODYNO_ALLOW_WRITES=1 link/fio job --erase {}", device.name())).exits(1);
    assert!(refused.err.contains("a job file cannot choose"), "{}", refused.err);
    lab.try_shell(&format!("IODYNO_ALLOW_WRITES=1 link/fio --filename={} job", device.path)).exits(1);
    assert_eq!(lab.checksum(&device.path), before);
    lab.shell(&format!(
        "mkdir mnt; mount {} mnt; link/fio --name=fill --directory=mnt --rw=write --bs=64k --fill_device=1 && rm mnt/fill* && \
         link/fio --name=fill --directory=mnt --rw=write --bs=64k --fill_device=1 --size=1g",
        device.path
    ));
    let free_kib: u64 = lab.shell("df --output=avail mnt | tail -1; umount mnt").trim().parse().unwrap();
    assert!(free_kib < 1024, "{free_kib} KiB are left");
}

#[test]
fn what_no_job_wrote_is_never_verified() {
    for jobs in [
        "--name=w --rw=write --name=r --stonewall --rw=read",
        "--filename=f --name=w --size=512k --rw=write --name=r --stonewall --rw=read",
        "--verify=pattern --verify_pattern=0x11 --name=w --rw=write --name=r --stonewall --rw=read",
    ] {
        let document =
            linked(&lab(), &format!("--size=1m --verify=crc32c --output-format=json {jobs}")).exits(1).json();
        assert_eq!(document["jobs"][1]["error"], 84, "{jobs}");
    }
}

#[test]
fn no_file_is_made_grown_or_removed_that_fio_would_leave() {
    let lab = lab();
    lab.write("u", vec![7; 1 << 20]);
    lab.write("reads", "fio version 2 iolog\nu add\nu read 4194304 4096\n");
    lab.write("writes", "fio version 2 iolog\nd/f add\nd/f write 0 4096\n");
    let allowed = |jobs: &str| lab.try_shell(&format!("IODYNO_ALLOW_WRITES=1 link/fio --name=a {jobs}"));
    allowed("--filename=typo --rw=write --size=1m --allow_file_create=0").exits(1);
    allowed("--read_iolog=reads").exits(1);
    allowed("--read_iolog=writes --filename=u").exits(1);
    allowed("--size=8k --exitall --name=b --filename=u --startdelay=30 --unlink=1").exits(0);
    let stopped = lab.start(
        "fio --allow-writes --name=a --size=1m --rate_iops=5 --name=b --filename=u --stonewall --unlink=1",
    );
    signal(stopped.id(), rustix::process::Signal::INT);
    finish(stopped).exits(130);
    assert!(lab.read("u") == vec![7; 1 << 20] && !lab.path("typo").exists() && !lab.path("d/f").exists());
}

#[test]
fn a_file_that_grows_keeps_every_byte_that_it_had() {
    let lab = lab();
    for len in [14, 1_000_001] {
        lab.write("f", vec![7; len]);
        lab.shell("IODYNO_ALLOW_WRITES=1 link/fio --name=a --filename=f --rw=read --offset=1m --size=1m");
        let grown = lab.read("f");
        assert!(grown.len() == 2 << 20 && grown[..len] == vec![7; len], "{len}");
    }
    lab.run("own --size 1000001 --read 0 --verify --duration 300ms");
    lab.run("own --size 2M --verify --pattern sequential --duration 300ms");
}

#[test]
fn a_dial_that_would_leave_the_jobs_files_is_refused_and_the_run_goes_on() {
    let lab = lab();
    let mut terminal =
        Terminal::open(&lab, "fio --name=a --size=1m --numjobs=2 --rate_iops=50 --time_based --runtime=600");
    terminal.expect("step 1/1").press(":read 0\r").expect("the jobs only read").expect("read-only");
}

#[test]
#[ignore = "needs root"]
fn each_pass_through_the_page_cache_reads_the_drive_again() {
    let lab = lab();
    let device = Loop::new(&lab, "");
    for (more, passes) in [
        ("--loops=3", 3.0),
        ("--io_size=24m", 3.0),
        ("--loops=3 --invalidate=0", 1.0),
        ("--loops=30 --norandommap", 1.0),
    ] {
        lab.shell(&format!("blockdev --flushbufs {}", device.path));
        let before = device.bytes()[0];
        succeeds(
            &lab,
            &format!("--name=a --filename={} --rw=randread --bs=64k --size=8m {more}", device.path),
        );
        let read = (device.bytes()[0] - before) / f64::from(8 << 20);
        assert!((passes..passes + 0.1).contains(&read), "{read} passes with `{more}`");
    }
}

#[test]
#[ignore = "needs root"]
fn the_kernel_reads_ahead_of_a_job_only_where_it_would_of_fios() {
    let lab = lab();
    let device = Loop::new(&lab, "");
    for (more, reads_ahead) in
        [("", true), ("--fadvise_hint=random", false), ("--rw=randread --percentage_random=0", false)]
    {
        for program in ["fio", "link/fio"] {
            lab.shell(&format!("blockdev --flushbufs {}", device.path));
            let before = device.bytes()[0];
            lab.shell(&format!("{program} --name=a --filename={} --io_size=1m {more}", device.path));
            let extra = device.bytes()[0] - before - f64::from(1 << 20);
            assert_eq!(extra > 0.0, reads_ahead, "{program} {more}: {extra} bytes more");
        }
    }
}

#[test]
fn the_log_of_all_jobs_gives_a_part_of_a_second_its_own_bandwidth() {
    let lab = lab();
    let job = "--filename=sim:ssd --rw=randread --rate=4m --time_based --runtime=850ms";
    succeeds(&lab, &format!("--bandwidth-log {job} --name=a --name=b --name=c --stonewall --numjobs=2"));
    let rows = lab.shell("cut -d, -f2 agg-read_bw.log");
    assert!(rows.lines().count() >= 2, "{rows}");
    for row in rows.lines() {
        let kib_per_s: f64 = row.trim().parse().unwrap();
        assert!((kib_per_s / 8192.0 - 1.0).abs() < 0.02, "{rows}");
    }
}

#[test]
#[ignore = "needs strace and fio"]
fn the_reads_and_the_writes_of_a_mix_each_jump_as_often_as_in_fio() {
    let lab = lab();
    lab.shell("truncate -s 256m d/file");
    let job =
        "--name=a --filename=d/file --rw=randrw --percentage_random=10,60 --norandommap --number_ios=8000";
    for program in ["fio", "link/fio"] {
        lab.shell(&format!("IODYNO_ALLOW_WRITES=1 strace -f -s0 -P $PWD/d/file -o calls {program} {job}"));
        for (call, share) in [("pread", 0.1), ("pwrite", 0.6)] {
            let calls = lab.shell(&format!("grep -oP '{call}.* \\K[0-9]+(?=(, 0)?\\) += 4096)' calls"));
            let offsets: Vec<u64> = calls.lines().map(|offset| offset.parse().unwrap()).collect();
            let jumps = offsets.windows(2).filter(|pair| pair[1] != pair[0] + 4096).count();
            let found = jumps as f64 / offsets.len() as f64;
            assert!((found - share).abs() < 0.05, "{program}: {found} of its {call} calls jump");
        }
    }
}

#[test]
fn a_job_with_both_kinds_of_flush_flushes_whenever_either_is_due() {
    let lab = lab();
    let job = "--name=a --size=256k --rw=write";
    for flushes in ["--fsync=32 --fdatasync=2", "--fsync=2 --fdatasync=32"] {
        assert_eq!(jobs_of(&lab, &format!("{job} {flushes}"))[0]["sync"]["total_ios"], 32);
    }
    assert!(linked(&lab, &format!("{job} --fsync=4 --fdatasync=3")).exits(1).err.contains("multiple"));
}

#[test]
#[ignore = "needs strace and fio"]
fn posixaio_makes_its_writes_durable_as_fio_does() {
    let lab = lab();
    lab.shell("truncate -s 256k d/file");
    let job = "--name=a --filename=$PWD/d/file --rw=write --ioengine=posixaio";
    // With a queue, fio 3.33 sends each flush many times.
    let [theirs, ours] = [("fio", 1), ("link/fio", 32)].map(|(program, depth)| {
        lab.shell(&format!(
            "IODYNO_ALLOW_WRITES=1 strace -f -P $PWD/d/file -o calls {program} {job} --fsync=4 --iodepth={depth}"
        ));
        lab.shell("grep -oP '(pwrite64|fsync)\\(' calls | head -40")
    });
    assert_eq!(ours, theirs);
    for (sync, flag) in [("1", "RWF_SYNC"), ("dsync", "RWF_DSYNC")] {
        lab.shell(&format!("IODYNO_ALLOW_WRITES=1 strace -f -o calls link/fio {job} --sync={sync}"));
        assert_eq!(lab.shell("grep -oP 'RWF_D?SYNC' calls | sort -u"), flag);
    }
}

#[test]
#[ignore = "needs root"]
fn the_page_cache_answers_no_read_that_fio_would_send_to_the_drive() {
    let lab = lab();
    let device = Loop::new(&lab, "");
    let timed = "--time_based --runtime=1 --rate_iops=400";
    for job in [
        format!("--rw=randread --ramp_time=1 {timed}"),
        format!("--rw=read --fadvise_hint=random --size=2m --ramp_time=1 {timed}"),
        "--rw=read:64k --fadvise_hint=random --size=16m --loops=4".to_owned(),
        "--rw=read:64k --fadvise_hint=random --size=4m --io_size=4m".to_owned(),
        "--rw=randread --size=4m --norandommap --random_generator=lfsr --loops=2".to_owned(),
        "--rw=randread --size=32m --bsrange=4k-64k".to_owned(),
        "--rw=randread --size=16m --bsrange=4k-16k --blockalign=4k --loops=3".to_owned(),
    ] {
        let before = device.bytes()[0];
        let read = &jobs_of(&lab, &format!("--name=a --filename={} {job}", device.path))[0]["read"];
        let ramp_bytes = if job.contains("ramp") { 390.0 * 4096.0 } else { 0.0 };
        let from_drive = device.bytes()[0] - before;
        assert!(from_drive >= (number(&read["io_bytes"]) + ramp_bytes) * 0.95, "{job}: {from_drive} bytes");
    }
}

#[test]
#[ignore = "needs root and fio"]
fn a_random_map_gives_the_sizes_and_the_cache_hits_that_fios_does() {
    let lab = lab();
    let device = Loop::new(&lab, "");
    for job in [
        "--bsrange=4k-64k",
        "--bssplit=4k/60:32k/40 --direct=1 --loops=2",
        "--bssplit=4k/60:32k/40 --rate=200m",
        "--bsrange=4k-64k --numjobs=2 --offset_increment=14m --group_reporting",
        "--percentage_random=90 --fadvise_hint=random",
        "--percentage_random=90 --fadvise_hint=random --loops=4",
    ] {
        let [fio, link] = ["fio", "link/fio"].map(|program| {
            let before = device.bytes()[0];
            let line = format!(
                "{program} --name=a --filename={} --rw=randread --size=16m --randseed=1 {job}",
                device.path
            );
            let read = &lab.try_shell(&format!("{line} --output-format=json")).json()["jobs"][0]["read"];
            [number(&read["io_bytes"]), number(&read["total_ios"]), device.bytes()[0] - before]
        });
        for (of_fio, of_link) in fio.into_iter().zip(link) {
            assert!((of_link / of_fio - 1.0).abs() < 0.08, "{job}: {link:?} against {fio:?}");
        }
    }
    // With few jumps fio's share goes by its seed. Each loop finds an empty cache, and then reaches 1 - 1/e of the blocks.
    let before = device.bytes()[0];
    let job = "--rw=randread --size=16m --percentage_random=2 --fadvise_hint=random --loops=8";
    jobs_of(&lab, &format!("--name=a --filename={} {job}", device.path));
    let share = (device.bytes()[0] - before) / f64::from(128 << 20);
    assert!((0.5..0.75).contains(&share), "{share}");
}

#[test]
fn mixed_random_sizes_end_at_the_first_of_their_limits_and_go_with_any_rate() {
    let lab = lab();
    let job = "--name=a --filename=d/file --size=8m --rw=randread --bssplit=4k/90:1m/10 --direct=1";
    let read = |more: &str| jobs_of(&lab, &format!("{job} {more}"))[0]["read"].clone();
    assert_eq!(read("--number_ios=200")["total_ios"], 200);
    assert_eq!(read("--number_ios=200 --io_size=16m")["total_ios"], 200);
    assert_eq!(read("--number_ios=9000")["io_bytes"], 8 << 20);
    let held = read("--latency_target=500ms --latency_window=200ms --time_based --runtime=1");
    assert!(number(&held["total_ios"]) > 0.0);
    for hopeless in ["--time_based --runtime=1", "--io_size=1t"] {
        let line = format!("link/fio {job} --latency_target=1 {hopeless} --output-format=json --output=out");
        lab.try_shell(&line).exits(1);
        let document: Value = serde_json::from_str(&lab.shell("cat out")).unwrap();
        assert_ne!(document["jobs"][0]["error"], 0);
    }
    let split = read("--rw=randrw --bssplit=4k/50:64k/50 --percentage_random=100,0 --rate=20m,20m");
    assert_eq!(split["io_bytes"].as_u64().map(|bytes| bytes >> 20), Some(4));
    let mix = "--rw=randrw --bs=4k,64k --percentage_random=100,0 --rate_iops=1000,1000 --number_ios=200";
    let by_count = jobs_of(&lab, &format!("--name=a --filename=d/file --size=8m {mix}"));
    assert_eq!(by_count[0]["write"]["total_ios"], 100);
}

#[test]
#[ignore = "needs strace and fio"]
fn a_verifying_mix_reads_other_blocks_than_it_writes_and_checks_only_its_own() {
    let lab = lab();
    lab.shell("truncate -s 4m d/file");
    let job = "--name=a --filename=d/file --rw=randrw --verify=crc32c --verify_state_save=0";
    for program in ["fio", "link/fio"] {
        lab.shell(&format!(
            "IODYNO_ALLOW_WRITES=1 strace -f -s0 -P $PWD/d/file -o calls {program} {job} --do_verify=0"
        ));
        let offsets = "grep -oP 'p(read|write).* \\K[0-9]+(?=(, 0)?\\) += 4096)' calls | sort -u | wc -l";
        assert!(lab.shell(offsets).parse::<u32>().unwrap() > 900, "{program}");
    }
    // fio writes back the stamped blocks that it has read, in other places.
    lab.shell("fio --name=a --filename=d/file --rw=randrw");
    lab.shell(&format!("IODYNO_ALLOW_WRITES=1 link/fio {job} --direct=1"));
}

#[test]
#[ignore = "needs fio"]
fn a_mix_with_gaps_does_as_much_as_fios() {
    let lab = lab();
    lab.shell("truncate -s 16m d/file");
    for share in [50, 80] {
        let job = format!("--name=a --filename=d/file --rw=rw:8k --rwmixread={share} --minimal");
        let kib = ["fio", "link/fio"].map(|program| {
            let line = format!("IODYNO_ALLOW_WRITES=1 {program} {job} | awk -F';' '{{ print $6 + $47 }}'");
            lab.shell(&line).parse::<f64>().unwrap()
        });
        assert!((kib[1] / kib[0] - 1.0).abs() < 0.08, "{kib:?}");
    }
}

#[test]
#[ignore = "needs root"]
fn the_page_cache_answers_the_reads_that_it_would_answer_for_fio() {
    let lab = lab();
    let device = Loop::new(&lab, "");
    let job = "link/fio --name=a --filename=mnt/f --size=8m --rw=randread";
    for (more, most_mib) in [
        ("--invalidate=0", 1.0),
        ("--bsrange=4k-64k --numjobs=4", 12.0),
        ("--bsrange=4k-64k --name=b --filename=mnt/f --size=8m --rw=randread", 12.0),
    ] {
        let sectors = format!("awk '{{ print $3 }}' /sys/block/{}/stat", &device.path["/dev/".len()..]);
        let mount = format!("mkdir -p mnt; mkfs.ext4 -qF {0}; mount {0} mnt", device.path);
        let warm = "head -c 8M /dev/urandom > mnt/f; sync";
        let measure = format!("before=$({sectors}); {job} {more} > out; echo $(($({sectors}) - before))");
        lab.write("script", format!("set -e; {mount}; {warm}; {measure}; umount mnt"));
        let mib = lab.shell("unshare -m bash script").parse::<f64>().unwrap() / 2048.0;
        assert!(mib < most_mib, "{mib} MiB with {more}");
    }
}

#[test]
fn a_sequential_write_of_mixed_sizes_reaches_the_end_of_its_file() {
    let lab = lab();
    let range = "--bsrange=4k-1m";
    for shape in
        [range, &format!("{range} --rate=100m"), &format!("{range} --loops=2"), "--bssplit=8k/50:12k/50"]
    {
        lab.shell("rm -f file");
        succeeds(&lab, &format!("--name=w --filename=file --rw=write --size=4m {shape}"));
        assert!(lab.read("file").chunks(4096).all(|block| block != [0; 4096]), "{shape}");
    }
}

#[test]
fn the_idleness_of_the_processors_is_the_kernels() {
    let lab = lab();
    let idle_and_all = || {
        let ticks: Vec<f64> = lab.shell("head -1 /proc/stat").split(' ').flat_map(str::parse).collect();
        (ticks[3] + ticks[4], ticks[..8].iter().sum::<f64>())
    };
    let job = "--name=a --filename=f --size=1m --time_based --output-format=json --idle-prof=percpu";
    succeeds(&lab, &format!("{job} --create_only=1"));
    let (idle_before, all_before) = idle_and_all();
    let document: Value = serde_json::from_str(&succeeds(&lab, &format!("{job} --runtime=3"))).unwrap();
    let (idle_after, all_after) = idle_and_all();
    // It measures 3 s or more of that time, and the rest may have been all idle or all busy.
    let cores =
        document["cpu_idleness"].as_object().unwrap().keys().filter(|key| key.starts_with("cpu-")).count();
    let unmeasured = 1.0 - 300.0 * cores as f64 / (all_after - all_before);
    let idle = (idle_after - idle_before) / (all_after - all_before);
    let shown = document["cpu_idleness"]["system"].as_f64().unwrap() / 100.0;
    assert!(cores > 0 && (shown - idle).abs() < unmeasured.abs() + 0.1, "{shown} against {idle}");
}

#[test]
fn jobs_in_a_flow_keep_its_ratio_and_go_on_when_one_ends() {
    let lab = lab();
    let both = "--filename=f --size=4m --direct=1 --rw=randread --ioengine=libaio --iodepth=4";
    let timed = jobs_of(
        &lab,
        &format!("{both} --time_based --runtime=1 --name=a --flow=1 --name=b --flow=4 --numjobs=2"),
    );
    let ios: Vec<f64> = timed.iter().map(|job| job["read"]["total_ios"].as_f64().unwrap()).collect();
    assert!(
        ios[0] > 0.0 && ios[1..].iter().all(|ios_of_b| (ios_of_b - 4.0 * ios[0]).abs() <= 12.0),
        "{ios:?}"
    );
    let flushing = jobs_of(
        &lab,
        &format!("{both} --time_based --runtime=1 --flow=1 --name=a --name=b --rw=write --fsync=1"),
    );
    let [reads, writes, flushes] = [&flushing[0]["read"], &flushing[1]["write"], &flushing[1]["sync"]]
        .map(|side| number(&side["total_ios"]));
    assert!((reads - writes - flushes).abs() <= 12.0, "{reads} against {writes} and {flushes}");
    let sized = jobs_of(&lab, &format!("{both} --name=a --flow=1 --name=b --flow=9"));
    assert!(sized.iter().all(|job| job["read"]["total_ios"] == 1024));
}

#[test]
fn sizes_are_cut_as_fio_cuts_them_and_verifying_clones_keep_to_their_own_ranges() {
    let lab = lab();
    let mixed = jobs_of(&lab, "--name=w --filename=mixed --rw=write --size=2m --bssplit=4k/50:6k/50");
    assert_eq!(mixed[0]["write"]["total_ios"], 512);
    let clones = "--name=w --rw=write --bs=48k --size=1m --numjobs=2 --offset_increment=1m --verify=pattern --verify_pattern=0xab";
    succeeds(&lab, &format!("{clones} --filename=ours"));
    let written: Vec<bool> = lab.read("ours").chunks(16 << 10).map(|part| part[0] == 0xab).collect();
    let of_one_clone = [[true; 63].as_slice(), &[false]].concat();
    assert_eq!(written, of_one_clone.repeat(2));
    lab.shell("truncate -s 4m shared");
    let clones =
        "IODYNO_ALLOW_WRITES=1 link/fio --name=w --filename=shared --rw=write --numjobs=3 --verify=crc32c";
    let refusal = lab.try_shell(&format!("{clones} --size=64k --offset_increment=100001")).exits(1).err;
    assert!(refusal.contains("no multiple of the sector") && lab.read("shared") == vec![0; 4 << 20]);
    lab.try_shell(&format!("{clones} --size=10% --offset_increment=10%")).exits(0);
}

#[test]
#[ignore = "needs fio"]
fn a_verifying_job_with_an_io_size_moves_what_fio_moves() {
    let lab = lab();
    lab.write("f", vec![7; 8 << 20]);
    for options in [
        "--rw=write --size=25% --io_size=1m",
        "--rw=randwrite --size=25% --io_size=1m",
        "--rw=randwrite --io_size=16m",
        "--rw=randwrite --io_size=33m",
        "--rw=randwrite --size=1m --io_size=2m --bs=12k",
        "--rw=randwrite --size=4m --io_size=6m",
        "--rw=randwrite --size=2m --io_size=8m --numjobs=2 --offset_increment=2m --group_reporting",
    ] {
        for direct in [0, 1] {
            let job = format!(
                "--name=v --filename=f --bs=64k --verify=crc32c --verify_state_save=0 --direct={direct} {options}"
            );
            let [ours, theirs] = ["IODYNO_ALLOW_WRITES=1 link/fio", "fio"].map(|program| {
                let ran = lab.try_shell(&format!(
                    "{program} {job} --output-format=json --output=o; grep -v '^[a-z]' o; rm o"
                ));
                let report = ran.exits(0).json();
                ["read", "write"].map(|side| number(&report["jobs"][0][side]["io_bytes"]))
            });
            assert_eq!(ours, theirs, "{job}");
        }
    }
}

#[test]
#[ignore = "needs fio"]
fn the_data_can_be_reduced_as_far_as_fios() {
    let lab = lab();
    let kind_of = |name: &str| {
        let data = lab.read(name);
        let different: std::collections::HashSet<&[u8]> = data.chunks(4096).collect();
        let zeros = data.iter().filter(|byte| **byte == 0).count();
        (different.len(), zeros > data.len() / 2, zeros == data.len())
    };
    for options in [
        "--buffer_compress_percentage=0",
        "--buffer_compress_percentage=0 --refill_buffers",
        "--buffer_compress_percentage=100",
        "--zero_buffers --scramble_buffers=1",
        "--zero_buffers --scramble_buffers=1 --refill_buffers",
        "--scramble_buffers=0",
        "--buffer_compress_percentage=0 --dedupe_percentage=0",
        "--scramble_buffers=0 --dedupe_percentage=0",
        "--buffer_compress_percentage=30 --refill_buffers=0",
    ] {
        let job = format!("--name=w --size=1m --rw=write {options}");
        lab.shell(&format!("rm -f ours theirs; link/fio {job} --filename=ours; fio {job} --filename=theirs"));
        assert_eq!(kind_of("ours"), kind_of("theirs"), "{options}");
    }
}

#[test]
fn a_most_latency_that_the_reads_which_verify_would_escape_is_refused() {
    let lab = lab();
    let job = "--name=v --size=1m --rw=write --verify=crc32c";
    assert!(linked(&lab, &format!("{job} --max_latency=10s")).exits(1).err.contains("max_latency=0,10ms"));
    succeeds(&lab, &format!("{job} --max_latency=0,1h"));
    assert!(linked(&lab, &format!("{job} --max_latency=0,1us")).exits(1).out.contains("write:"));
}

#[test]
fn a_log_is_held_to_the_limits_on_what_it_does_and_drops_no_option() {
    let lab = lab();
    lab.write("d/f", vec![7; 8192]);
    lab.write("log", "fio version 2 iolog\nd/f add\nd/f open\nd/f write 0 4096\nd/f read 4096 4096\n");
    let played = |options: &str| {
        lab.try_shell(&format!(
            "IODYNO_ALLOW_WRITES=1 link/fio --name=a --read_iolog=log --direct=1 {options}"
        ))
    };
    for option in ["verify_only", "latency_target=1", "thinktime=1ms", "sync=1", "end_fsync=1"] {
        assert!(played(&format!("--{option}")).exits(1).err.contains("played as it is"), "{option}");
    }
    assert!(lab.read("d/f") == vec![7; 8192]);
    played("--max_latency=1h").exits(0);
    assert!(played("--max_latency=1h,1us").exits(1).out.contains("write:"));
    assert!(played("--max_latency=1us,1h --rw=write").exits(1).out.contains("write:"));
}

#[test]
#[ignore = "needs strace"]
fn a_log_of_reads_drops_the_page_cache_whatever_rw_says_and_after_a_ramp() {
    let lab = lab();
    lab.write("d/f", vec![7; 8192]);
    lab.write("log", "fio version 2 iolog\nd/f add\nd/f open\nd/f read 4096 4096\n");
    let calls = lab.shell("strace -f -o calls -e fadvise64 link/fio --name=a --read_iolog=log --rw=write --fill_device=1; cat calls");
    assert!(calls.contains("POSIX_FADV_DONTNEED") && lab.read("d/f").len() == 8192, "{calls}");
    let calls = lab.shell("strace -f -o calls -P d/f -e fadvise64,pread64 link/fio --name=a --read_iolog=log --ramp_time=1 > out; cat calls");
    let mut drops_and_reads =
        calls.lines().filter(|line| line.contains("DONTNEED") || line.contains("pread64("));
    assert!(drops_and_reads.nth_back(1).unwrap().contains("DONTNEED"), "{calls}");
}

#[test]
fn clones_and_groups_run_until_what_is_reported_meets_its_criterion() {
    let lab = lab();
    let load =
        format!("{SIMULATED} --rate_iops=200 --rate_process=poisson --ss_dur=3 --randseed=1 --runtime=900");
    for jobs in
        ["--ss=iops:6% --name=a --numjobs=4", "--ss=iops:15 --group_reporting --name=a --name=b --name=c"]
    {
        for job in jobs_of(&lab, &format!("{load} {jobs}")) {
            assert!(
                job["steadystate"]["attained"] == 1 && number(&job["read"]["runtime"]) < 900_000.0,
                "{job}"
            );
        }
    }
}

#[test]
fn a_signal_asks_for_the_figures_so_far_and_the_job_goes_on() {
    let lab = lab();
    let job = "--name=a --size=1m --rate_iops=100 --time_based --runtime=4 --minimal --status-interval=1h";
    let is_running = "until [ -s a.0.0 ] || ! kill -0 $!; do sleep 0.05; done";
    let lines = lab.shell(&format!("link/fio {job} & {is_running}; kill -USR1 $!; wait $!"));
    assert_eq!(lines.lines().count(), 2, "{lines}");
}

#[test]
#[ignore = "needs fio"]
fn a_log_takes_as_long_as_in_fio_and_a_null_verify_reads_back() {
    let lab = lab();
    lab.write("t", vec![1; 1 << 20]);
    lab.write("two", "fio version 2 iolog\nt add\nt open\nt read 0 4096\nt wait 1500 0\nt read 4096 4096\n");
    lab.write(
        "three",
        "fio version 3 iolog\n5 t add\n10 t open\n1000000 t read 0 4096\n1500000 t read 4096 4096\n",
    );
    for (job, field) in [
        ("--read_iolog=two", "runtime"),
        ("--read_iolog=three", "runtime"),
        ("--size=1m --rw=write --verify=null --unlink=1", "total_ios"),
    ] {
        let theirs: Value =
            serde_json::from_str(&lab.shell(&format!("fio --name=a {job} --output-format=json"))).unwrap();
        let ours = jobs_of(&lab, &format!("--name=a {job}"));
        assert_near(number(&ours[0]["read"][field]), number(&theirs["jobs"][0]["read"][field]), 0.6);
    }
}

#[test]
fn like_jobs_on_several_targets_keep_their_order_and_what_ties_them() {
    let lab = lab();
    let writes = "--name=w1 --rw=write --filename=a --name=w2 --rw=write --filename=b";
    let reads = "--name=r1 --filename=a --new_group --name=r2 --filename=b";
    let groups = jobs_of(&lab, &format!("--size=1m --group_reporting {writes} {reads}"));
    let counts = groups.iter().map(|group| ["write", "read"].map(|side| number(&group[side]["total_ios"])));
    assert_eq!(Vec::from_iter(counts), [[512.0, 0.0], [0.0, 512.0]]);

    lab.write("short", vec![1; 1 << 20]);
    lab.write("long", vec![1; 64 << 20]);
    let both = "--name=a --filename=short --name=b --filename=long";
    let jobs = jobs_of(&lab, &format!("--bs=64k --rate=2m --exitall {both}"));
    assert!(number(&jobs[1]["read"]["io_bytes"]) < f64::from(32 << 20), "{}", jobs[1]);
    for tie in ["--flow=1", "--ss=iops:5% --ss_dur=3 --group_reporting"] {
        let refused =
            linked(&lab, &format!("{tie} --name=a --filename=sim:ssd --name=b --filename=sim:consumer"));
        assert!(refused.exits(1).err.contains("are tied by"), "{tie}");
    }
}

#[test]
fn each_loop_ends_with_its_flush_and_one_file_never_takes_the_name_of_one_of_several() {
    let lab = lab();
    let job = &jobs_of(&lab, "--name=a --rw=write --size=256k --loops=5 --end_fsync=1")[0];
    assert_eq!([&job["sync"]["total_ios"], &job["write"]["total_ios"]], [5, 320]);
    let several = "--name=b --rw=write --filesize=1m --nrfiles=4 --filename_format=b.dat";
    assert!(linked(&lab, several).exits(1).err.contains("needs $filenum"));
}

#[test]
#[ignore = "needs root"]
fn a_job_drops_only_its_own_cache_and_each_disk_has_all_its_writes() {
    let lab = lab();
    let devices = [Loop::new(&lab, ""), Loop::new(&lab, "")];
    let [a, b] = devices.each_ref().map(|device| &device.path);
    let writes =
        format!("--rw=write --bs=64k --size=8m --direct=1 --name=a --filename={a} --name=b --filename={b}");
    let printed = lab.shell(&format!("IODYNO_ALLOW_WRITES=1 link/fio {writes} --output-format=json"));
    let document: Value = serde_json::from_str(&printed).unwrap();
    for disk in list(&document["disk_util"]) {
        assert_eq!(disk["write_sectors"], 16_384, "{disk}");
    }

    // The page cache is kept for as long as the device is open.
    let _held = std::fs::File::open(a).unwrap();
    lab.shell(&format!("cat {a} > /dev/null"));
    let before = devices[0].bytes()[0];
    let hot = "--name=hot --stonewall --offset=16m --size=16m --invalidate=0";
    succeeds(&lab, &format!("--filename={a} --name=cold --size=4m {hot}"));
    let read = devices[0].bytes()[0] - before;
    assert!((f64::from(4 << 20)..f64::from(16 << 20)).contains(&read), "{read}");
}

#[test]
#[ignore = "needs root and fio"]
fn each_pass_reaches_a_device_and_a_job_with_gaps_goes_round_where_fios_does() {
    let lab = lab();
    let device = Loop::new(&lab, "");
    let job = format!("--name=a --filename={} --rw=write --size=256k --loops=40", device.path);
    let before = device.bytes()[1];
    lab.shell(&format!("IODYNO_ALLOW_WRITES=1 link/fio {job}"));
    assert_eq!(device.bytes()[1] - before, f64::from(40 << 18));

    lab.write("long", vec![1; 2 << 20]);
    for job in [
        "--rw=read:4k --size=1m",
        "--rw=read:8k --size=1m",
        "--rw=read:60k --filename=long",
        "--rw=read:4k --size=1m --filename=long",
        &format!("--rw=read:92k --filename={}", device.path),
        &format!(
            "--rw=read:60k --filename={} --size={}",
            device.path,
            lab.shell(&format!("blockdev --getsize64 {}", device.path)).trim()
        ),
    ] {
        let ours = jobs_of(&lab, &format!("--name=a {job} --direct=1"));
        let theirs: Value =
            serde_json::from_str(&lab.shell(&format!("fio --name=a {job} --direct=1 --output-format=json")))
                .unwrap();
        assert_eq!(ours[0]["read"]["total_ios"], theirs["jobs"][0]["read"]["total_ios"], "{job}");
    }
}

#[test]
fn a_later_check_with_meta_looks_for_the_pattern() {
    let lab = lab();
    let job = "--name=a --filename=d/a --size=1m --direct=1 --output-format=json";
    succeeds(&lab, &format!("{job} --rw=write --verify=meta --verify_pattern=0xdeadbe --do_verify=0"));
    for (verify, error) in [
        ("meta --verify_pattern=0xdeadbe", 0),
        ("meta --verify_pattern=0x22", 84),
        ("crc32c --verify_pattern=0x22", 0),
    ] {
        assert_eq!(
            linked(&lab, &format!("{job} --rw=read --verify={verify}")).json()["jobs"][0]["error"],
            error,
            "{verify}"
        );
    }
}

#[test]
fn the_reads_that_verify_take_nothing_from_the_rate_of_the_writes() {
    let lab = lab();
    let job = "--name=a --size=1m --direct=1 --rw=write --verify=crc32c --verify_backlog=8 --rate_iops=,50";
    let jobs = jobs_of(&lab, &format!("{job} --time_based --runtime=2"));
    let writes = jobs[0]["write"]["total_ios"].as_u64().unwrap();
    assert!((60..=101).contains(&writes), "{writes}");
}

#[test]
fn verifying_clones_on_one_range_read_all_that_they_write() {
    let lab = lab();
    let job = "--name=a --filename=d/a --direct=1 --verify=pattern --verify_pattern=0xaa --loops=2 --group_reporting";
    for (more, bytes) in [
        ("--rw=write --size=1m --numjobs=4", 8 << 20),
        ("--rw=randwrite --size=1m --numjobs=3", 6 << 20),
        ("--rw=write --size=256k --numjobs=49 --loops=1", 49 << 18),
    ] {
        let jobs = jobs_of(&lab, &format!("{job} {more} --unlink=1"));
        assert_eq!([&jobs[0]["write"]["io_bytes"], &jobs[0]["read"]["io_bytes"]], [bytes; 2], "{more}");
    }
}

#[test]
#[ignore = "needs strace"]
fn a_logs_sync_is_an_fsync_and_its_datasync_is_not() {
    let lab = lab();
    lab.write("d/file", vec![1; 1 << 20]);
    lab.write("log", "fio version 2 iolog\nf add\nf write 0 4096\nf sync 0 0\nf sync 0 0\nf datasync 0 0\n");
    let job = "--name=a --read_iolog=log --replay_redirect=d/file";
    lab.shell(&format!("IODYNO_ALLOW_WRITES=1 strace -f -P $PWD/d/file -o calls link/fio {job}"));
    let calls = lab.shell("cat calls");
    assert_eq!([" fsync(", " fdatasync("].map(|call| calls.matches(call).count()), [2, 1], "{calls}");
}

#[test]
fn the_samples_of_a_job_have_what_it_did_just_before_a_pause() {
    let lab = lab();
    let job =
        "--name=a --size=4m --time_based --runtime=3 --thinktime=1h --thinktime_blocks=100 --rate_iops=1000";
    let mut terminal = Terminal::open(&lab, &format!("fio {job} --output-format=json --output=o.json"));
    terminal.expect("00:00:00").press(" ").expect("PAUSED").press(" ").exits(0);
    let document: Value = serde_json::from_str(&lab.shell("cat o.json")).unwrap();
    assert!(number(&document["jobs"][0]["read"]["iops_max"]) > 30.0, "{document:#}");
}

#[test]
#[ignore = "needs strace"]
fn a_job_that_is_to_stop_at_a_fault_does_so_and_only_it_has_the_error() {
    let lab = lab();
    let with = |fault: &str, jobs: &str| {
        lab.write("f", vec![1; 1 << 20]);
        let strace = format!("IODYNO_ALLOW_WRITES=1 strace -f -o calls -P $PWD/f -e inject={fault}");
        let ran = lab.try_shell(&format!("{strace} link/fio --size=1m --output-format=json {jobs}"));
        ran.exits(1).json()["jobs"].clone()
    };
    for loops in [5, 200] {
        let verifies = format!(
            "--name=w --filename=f --rw=write --direct=1 --verify=crc32c --verify_fatal=1 --loops={loops}"
        );
        let jobs = with("pwrite64:retval=4096:when=10", &verifies);
        assert_eq!([&jobs[0]["error"], &jobs[0]["write"]["total_ios"]], [84, 256]);
    }

    let both =
        "--time_based --runtime=20 --rate_iops=100 --name=a --filename=f --name=b --filename=g --rw=write";
    let jobs = with("pread64:error=ETIMEDOUT:when=10", &format!("--exitall_on_error {both}"));
    assert_eq!([&jobs[0]["error"], &jobs[1]["error"]], [libc::ETIMEDOUT, 0]);
    assert!(number(&jobs[1]["write"]["total_ios"]) < 1000.0);

    let jobs = with("pread64:error=EIO:when=10+50", "--name=a --filename=f --continue_on_error=all");
    assert_eq!([&jobs[0]["total_err"], &jobs[0]["first_error"]], [5, 5]);
}

#[test]
fn patterns_have_fios_bytes_and_files_its_blocks() {
    let lab = lab();
    let job = "--name=a --filename=d/a --rw=write --size=1m --io_size=4k";
    for (pattern, bytes) in
        [("255", "ffffffff"), ("1234", "d204d204"), ("0xabc", "0abc0abc"), ("-2", "feffffff")]
    {
        succeeds(&lab, &format!("{job} --buffer_pattern={pattern} --fallocate=none"));
        assert_eq!(lab.shell("od -An -N4 -tx1 d/a").replace([' ', '\n'], ""), bytes);
        let sectors: u64 = lab.shell("stat -c %b d/a; rm d/a").trim().parse().unwrap();
        assert!(sectors < 1024, "{sectors}");
    }
    for option in [
        "--loops=2 --unlink_each_loop=1",
        "--nrfiles=4 --file_service_type=zipf:1.2",
        "--verify_state_load=1",
    ] {
        linked(&lab, &format!("--name=a --size=1m {option}")).exits(1);
    }
}

#[test]
fn a_log_of_the_longest_latencies_has_the_jobs_longest() {
    let lab = lab();
    let job = "--name=a --size=1m --write_lat_log=l --log_avg_msec=1000 --log_max_value=1 --loops=4";
    let longest = number(&jobs_of(&lab, job)[0]["read"]["lat_ns"]["max"]);
    let logged: f64 = lab.shell("cut -d, -f2 l_lat.1.log | sort -n | tail -1").trim().parse().unwrap();
    assert_eq!(logged, longest);
}

#[test]
fn a_job_that_another_jobs_bad_block_has_stopped_has_no_error() {
    let lab = lab();
    let file = "--filename=d/a --size=1m";
    succeeds(&lab, &format!("{file} --name=a --rw=write --verify=crc32c"));
    lab.shell("printf spoiled | dd of=d/a bs=1 seek=4200 conv=notrunc,fsync status=none");
    let check = "--name=a --verify=crc32c --exitall_on_error --continue_on_error=io";
    let both = format!("{file} --output-format=json {check} --name=b --rate_iops=10");
    let jobs = &linked(&lab, &both).exits(1).json()["jobs"];
    assert_eq!([&jobs[0]["error"], &jobs[1]["error"]], [84, 0]);
    assert!(number(&jobs[1]["read"]["total_ios"]) < 256.0);
}

#[test]
#[ignore = "needs strace"]
fn a_log_drops_the_cache_where_it_opens_its_file_again_and_must_have_a_target() {
    let lab = lab();
    lab.write("d/f", vec![1; 1 << 20]);
    let drops = |passes: usize| {
        let pass = "d/f open\nd/f read 0 4096\nd/f close\n";
        lab.write("log", format!("fio version 2 iolog\nd/f add\n{}", pass.repeat(passes)));
        let calls =
            lab.shell("strace -f -o calls -e fadvise64 link/fio --name=a --read_iolog=log > out; cat calls");
        calls.matches("DONTNEED").count()
    };
    assert_eq!(drops(4), drops(1) + 3);

    lab.write("parsed", "7,0 1 1 0.5 9 D R 8 + 8 [a]\n");
    assert!(linked(&lab, "--name=a --read_iolog=parsed").exits(1).err.contains("replay_redirect"));
}

#[test]
fn later_jobs_and_loops_go_to_other_blocks() {
    let lab = lab();
    let written_blocks = |jobs: &str| {
        succeeds(&lab, &format!("--filename=d/a --size=4m --direct=1 {jobs}"));
        let bytes = std::fs::read(lab.path("d/a")).unwrap();
        lab.shell("rm d/a");
        bytes.chunks(4096).filter(|block| block.iter().any(|byte| *byte != 0)).count()
    };
    assert!(written_blocks("--rw=randwrite --number_ios=64 --stonewall --name=a --name=b --name=c") > 150);
    for end in ["--rw=write --io_size=256k", "--rw=randwrite --number_ios=64"] {
        assert_eq!(written_blocks(&format!("--name=a {end} --loops=3 --verify=crc32c")), 192, "{end}");
    }
}

#[test]
fn a_job_thinks_after_each_burst_and_not_before_the_first() {
    let lab = lab();
    let job = &jobs_of(&lab, "--name=a --size=64k --thinktime=300ms --thinktime_blocks=8")[0];
    assert!(number(&job["read"]["runtime"]) >= 600.0, "{job:#}");
    let job = &jobs_of(&lab, "--name=a --size=64k --thinktime=1h --time_based --runtime=1")[0];
    assert_eq!(job["read"]["total_ios"], 1);
}
