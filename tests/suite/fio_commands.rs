//! `iodyno fio`: command lines, their targets, and fio's outputs.

use crate::support::*;
use serde_json::Value;

fn document(lab: &Lab, arguments: &str) -> Value {
    lab.iodyno(&format!("fio {arguments} --output-format=json")).exits(0).json()
}

fn counts(job: &Value) -> [f64; 2] {
    ["read", "write"].map(|side| number(&job[side]["total_ios"]))
}

fn notes(document: &Value) -> String {
    document["iodyno"]["notes"].to_string()
}

#[test]
fn a_command_means_the_same_however_it_is_typed() {
    let lab = Lab::new();
    lab.write("jobs.conf", "[other]\nioengine=rbd\n\r\n[ a ]\r\nRW = RandRead ; comment\r\nbs=(2*4k)\r\n");
    for typed in [
        "--name=a --filename=sim:ssd --rw=randread --bs=8k --size=1m",
        "-filename sim:ssd -name a -readwrite=randread –blocksize=8K ' --size' 1M --numj=1",
        "--size 1m jobs.conf --section a --filename=sim:ssd",
        "--size=1m --filename=sim:ssd --section=a - < jobs.conf",
    ] {
        let job = &document(&lab, typed)["jobs"][0];
        assert_eq!((job["jobname"].as_str(), counts(job)), (Some("a"), [128.0, 0.0]), "{typed}");
    }
    lab.write("job", "[a]\nsize=1m");
    assert_eq!(
        counts(&document(&lab, "--name=a --size=1MiB")["jobs"][0]),
        [244.0, 0.0],
        "a size of 1,000,000"
    );
    assert_eq!(segments(&lab.run("sim:ssd --plan job"))[0]["ios"], 256);
}

#[test]
fn the_command_line_outweighs_a_job_files_target_and_the_guard_holds() {
    let lab = Lab::new();
    lab.write("my data", vec![7; 1 << 20]);
    lab.write("job.fio", "[w]\nrw=write\nfilename=my data\n");
    lab.refused("fio job.fio", "--allow-writes");
    lab.refused("fio --filename='my data' job.fio --readonly --allow-writes", "--readonly");
    lab.refused("fio --name=r --filename=new --size=1m --readonly", "--readonly");
    lab.refused("fio --name=w --rw=write --directory='my data' --allow-writes", "no folder");
    lab.refused("fio --name=r --filename='my data' --output='my data' --output-format=json", "--output");
    lab.refused("fio --name=r --filename=sim:ssd --output='my data'", "never overwritten");
    lab.refused("fio --name=w --rw=write --filename='my data' --ioengine=null --allow-writes", "sim:null");
    // The file's own name for a target is not followed, even with permission.
    assert!(
        notes(&document(&lab, "--filename=other --size=1m job.fio --allow-writes"))
            .contains("filename=my data")
    );
    assert!(lab.read("my data") == vec![7; 1 << 20] && !lab.path("new").exists());
    lab.iodyno("fio job.fio --allow-writes").exits(0);
    assert!(lab.read("my data") != vec![7; 1 << 20]);
}

#[test]
fn a_refusal_lists_all_that_stands_in_the_way_and_another_engine_is_the_one_reason() {
    let lab = Lab::new();
    lab.write("job", "[a]\niodeph=4\nrw=trimwrite\nprio=3\n[b]\nrate=1m\nrate_iops=5\nbs=lots\n");
    let refusal = lab.iodyno("fio job").exits(2).err;
    for line in [2, 3, 4, 6, 8] {
        assert_eq!(refusal.matches(&format!("job, line {line}:")).count(), 1, "{refusal}");
    }
    assert!(!refusal.contains("iodepth"), "{refusal}");
    lab.write("job", "[global]\npool=${POOL}\nclientname=admin\nioengine=rbd\n[a]\n");
    for arguments in ["job", "--pool=p --ioengine=rbd --name=a"] {
        let refusal = lab.iodyno(&format!("fio {arguments}")).exits(2).err;
        assert!(refusal.contains("engine \"rbd\"") && !refusal.contains("pool"), "{refusal}");
    }
    lab.refused("fio --name=a --output-format=xml", "choose from normal");
}

#[test]
fn fios_habits_in_run_are_pointed_out() {
    let lab = Lab::new();
    for flags in ["--name=a --rw=read", "-direct=1", "--iodepth 4"] {
        lab.refused(&format!("run {flags}"), "`iodyno fio`");
    }
    let warned = |rate| lab.iodyno(&format!("run sim:ssd --bs 128k --rate {rate} --dry-run")).exits(0).err;
    assert!(warned("20m").contains("write it like 20MB/s"), "{}", warned("20m"));
    assert!(warned("20k").is_empty() && warned("20MB/s").is_empty());
}

#[test]
fn the_document_and_the_logs_agree_with_the_recording() {
    let lab = Lab::new();
    let arguments = "fio --filename=sim:ssd --direct=1 --time_based --runtime=4 --ramp_time=1 --percentile_list=99:50 \
        --name=r --rw=randread --rate_iops=500 --numjobs=2 --write_iops_log=l --write_lat_log=l --log_avg_msec=2000 \
        --name=w --rw=write --bs=64k --rate=1m --fdatasync=4 --runtime=2 --write_bw_log \
        --name=later --stonewall --group_reporting --rate_iops=100 --name=too --group_reporting --rate_iops=200 \
        --output-format=json+ --output=out.json --record s.iodyno";
    lab.iodyno(arguments).exits(0);
    let text = String::from_utf8(lab.read("out.json")).unwrap();
    assert!(text.contains("\"iops\" : 500.0"));
    let document: Value = serde_json::from_str(&text).unwrap();
    let [reader, twin, writer, group] = list(&document["jobs"]) else { panic!("{document:#}") };
    assert_eq!(
        [reader, twin, writer, group].map(counts),
        [[2000.0, 0.0], [2000.0, 0.0], [0.0, 32.0], [1200.0, 0.0]]
    );
    assert_eq!(
        [&reader["read"]["runtime"], &writer["write"]["runtime"], &writer["write"]["bw"]],
        [4000, 2000, 1024]
    );
    assert_eq!([&writer["sync"]["lat_ns"]["N"], &group["groupid"], &group["read"]["iops_max"]], [8, 1, 300]);
    let latency = &reader["read"]["clat_ns"];
    let recorded = lab.closed();
    let recorded_us = &segments(&recorded)[0]["streams"][0]["read"]["latency_us"];
    let of_both = |path: &str| [reader, twin].map(|clone| number(clone.pointer(path).unwrap()));
    let [one, other] = of_both("/read/clat_ns/mean");
    assert_near(one.midpoint(other), number(&recorded_us["mean"]) * 1e3, 1e-4);
    let [one, other] = of_both("/read/clat_ns/max");
    assert_near(one.max(other), number(&recorded_us["max"]) * 1e3, 1e-4);
    let writes_us = &segments(&recorded)[0]["streams"][1]["write"]["latency_us"];
    assert_near(
        number(&writer["write"]["clat_ns"]["percentile"]["50.000000"]),
        number(&writes_us["p50"]) * 1e3,
        1e-3,
    );
    assert_near(latency["bins"].as_object().unwrap().values().map(number).sum(), 2000.0, 0.0);
    let classes = ["latency_ns", "latency_us", "latency_ms"].map(|unit| reader[unit].as_object().unwrap());
    assert_near(classes.iter().flat_map(|unit| unit.values()).map(number).sum(), 100.0, 1e-9);
    assert_eq!(reader["read"]["slat_ns"]["N"], 0, "a simulated drive takes an I/O in no time");

    for log in ["l_iops.1.log", "l_iops.2.log"] {
        assert_eq!(lab.read(log), b"2000, 500, 0, 0, 0\n4000, 500, 0, 0, 0\n");
    }
    assert_eq!(lab.shell("cat w_bw.3.log"), "1000, 1024, 1, 0, 0\n2000, 1024, 1, 0, 0");
    let logged: f64 =
        lab.shell("awk -F, '{ sum += $2 } END { print sum / NR }' l_clat.1.log").parse().unwrap();
    assert_near(logged, number(&latency["mean"]), 0.01);

    lab.shell("iodyno fio --name=again --filename=sim:ssd --size=1m --output-format=json --output=out.json; grep again out.json");
}

#[test]
fn a_rate_on_a_mix_is_a_cap_for_each_direction_in_one_queue() {
    let lab = Lab::new();
    let mix = "--name=a --filename=sim:ssd --ioengine=io_uring --rw=randrw --rwmixread=90 --iodepth=8 --time_based --runtime=2";
    let [reads, writes] = counts(&document(&lab, &format!("{mix} --rate_iops=1000000"))["jobs"][0]);
    assert_near(reads / (reads + writes), 0.9, 0.01);
    assert_eq!(counts(&document(&lab, &format!("{mix} --rate_iops=300,500"))["jobs"][0]), [600.0, 1000.0]);
}

#[test]
fn every_loop_of_a_verifying_job_is_read_back() {
    let lab = Lab::new();
    let job = "--name=a --size=1m --bs=64k --direct=1 --rw=randwrite --verify=crc32c";
    for (more, ios) in [
        ("--loops=3", 48.0),
        ("--verify_backlog=5", 16.0),
        ("--loops=2 --numjobs=3 --runtime=60 --group_reporting", 96.0),
    ] {
        let document = document(&lab, &format!("{job} {more}"));
        assert_eq!(counts(&document["jobs"][0]), [ios, ios], "{more}");
    }
    let summary = lab.iodyno(&format!("fio {job} --time_based --runtime=1 --json")).exits(0).json();
    let written = number(&segments(&summary)[0]["write"]["ios"]) * 65_536.0;
    assert!(
        verdict(&summary) == "pass" && number(&finding(&summary, "integrity")["verified_bytes"]) >= written
    );
}

#[test]
fn clones_that_name_no_file_get_one_each_which_is_written_out_only_if_it_is_read() {
    for (rw, is_fresh) in [("write", true), ("read", false)] {
        let lab = Lab::new();
        let jobs = format!("--rw={rw} --io_size=512k --name=a --size=2m --numjobs=3 --name=b --size=1m");
        let summary = lab.iodyno(&format!("fio {jobs} --json")).exits(0).json();
        assert_eq!(summary["targets"][0]["size_bytes"], 7 << 20);
        assert_eq!(summary["engine"], "sync", "psync is fio's default");
        for name in ["a.0.0", "a.1.0", "a.2.0", "b.0.0"] {
            let blank: Vec<bool> =
                lab.read(name).chunks(512 << 10).map(|part| part[..64] == [0; 64]).collect();
            assert_eq!(blank[..2], [false, is_fresh], "{name}");
        }
    }
    let lab = Lab::new();
    lab.write("theirs", vec![7; 2 << 20]);
    lab.iodyno("fio --name=a --rw=write --filename=theirs --size=1m --allow-writes").exits(0);
    assert!(
        lab.read("theirs")[1 << 20..].iter().all(|byte| *byte == 7),
        "a file that existed was made fresh"
    );
}

#[test]
fn limits_holds_steady_state_and_fast_fills_are_iodynos_own() {
    let lab = Lab::new();
    let job = "--name=a --filename=sim:ssd --size=64m --ioengine=io_uring --direct=1";
    let timed = format!("{job} --rw=randwrite --time_based --runtime=3");
    assert_eq!(
        document(&lab, &format!("{timed} --rate_iops=900000 --rate_iops_min=100"))["jobs"][0]["error"],
        0
    );
    for limit in ["--rate=1m --rate_min=2m", "--max_latency=1"] {
        let failed = lab.iodyno(&format!("fio {timed} {limit} --output-format=json")).exits(1).json();
        assert_eq!(failed["jobs"][0]["error"], 5, "{limit}");
    }
    let held = lab.iodyno(&format!("fio {job} --rw=randread --iodepth=64 --time_based --runtime=25 --latency_target=200 --latency_percentile=99 --json"));
    assert!(number(&segments(&held.exits(0).json())[0]["streams"][0]["held_iops"]) > 1000.0);
    let steady =
        document(&lab, &format!("{job} --rw=randread --time_based --runtime=60 --ss=iops:2% --ss_dur=5"));
    assert_eq!(
        [
            &steady["jobs"][0]["steadystate"]["attained"],
            &(number(&steady["jobs"][0]["job_runtime"]) < 9000.0).into()
        ],
        [&Value::from(1), &true.into()]
    );
    let filled = document(&lab, &format!("{job} --rw=randwrite --sprandom=1 --spr_op=0.25"));
    assert_near(counts(&filled["jobs"][0])[1], 16_384.0 * 1.25, 0.01);
}

#[test]
fn like_jobs_on_several_targets_run_together() {
    let lab = Lab::new();
    let both = document(&lab, "--size=1m --name=a --filename=one --name=b --filename=two");
    assert_eq!(list(&both["jobs"]).iter().map(counts).collect::<Vec<_>>(), [[256.0, 0.0]; 2]);
    assert_eq!([lab.read("one").len(), lab.read("two").len()], [1 << 20; 2]);
    lab.refused(
        "fio --size=1m --name=a --filename=one --name=b --filename=sim:ssd --rw=write",
        "different targets",
    );
    lab.refused("fio --size=1m --name=a --filename=one:two", "colon");
    lab.refused("fio --size=1m --filename=one --name=a --filename=two", "a second one makes a list");
    lab.refused("fio --size=1m --name=a --filename=one --directory=.", "put it first");
    for count in ["numjobs", "nrfiles", "iodepth"] {
        lab.refused(&format!("fio --size=1m --name=a --filename=one --{count}=0"), "no job to run");
    }
    lab.refused("fio --size=64k --name=a --filename=one --offset=0x10k", "in decimal");
}

#[test]
fn exitall_ends_a_background_job_and_a_mix_may_have_two_sizes() {
    let lab = Lab::new();
    let jobs = "--filename=sim:ssd --exitall --name=back --time_based --runtime=60 --name=mix --rw=randrw --bs=4k,64k --number_ios=2000";
    let document = document(&lab, jobs);
    let [back, mix] = list(&document["jobs"]) else { panic!("{document:#}") };
    assert!(
        (0.0..=200.0).contains(&(number(&back["job_runtime"]) - number(&mix["job_runtime"]))),
        "{document:#}"
    );
    let [reads, writes] = counts(mix);
    assert_eq!(
        [number(&mix["read"]["io_bytes"]), number(&mix["write"]["io_bytes"])],
        [reads * 4096.0, writes * 65_536.0]
    );
    assert_eq!(reads + writes, 2000.0);
}

#[test]
fn a_least_rate_is_judged_in_each_period_of_a_job_that_ends_by_size_and_fails_only_its_own_job() {
    let lab = Lab::new();
    let jobs = "--filename=sim:ssd --rw=write --size=4m --rate=1m --name=a --rate_min=500k --name=b --name=c --rate_min=2m";
    let document = lab.iodyno(&format!("fio {jobs} --output-format=json")).exits(1).json();
    assert_eq!(
        list(&document["jobs"]).iter().map(|job| number(&job["error"])).collect::<Vec<_>>(),
        [0.0, 0.0, 5.0]
    );
}

#[test]
fn what_a_timed_job_wrote_before_it_was_stopped_is_read_before_it_is_written_over() {
    let lab = Lab::new();
    lab.write("data", vec![7; 1 << 20]);
    let job = "--name=v --filename=data --rw=write --direct=1 --verify=md5 --rate_iops=40 --bs=4k --time_based --runtime=12";
    let child = lab.start(&format!("fio {job} --allow-writes"));
    wait_until("it has written", || number(&segments(&lab.recorded("live.iodyno").unwrap())[0]["ios"]) > 1.0);
    signal(child.id(), rustix::process::Signal::INT);
    finish(child);
    lab.shell("printf DAMAGED | dd of=data bs=1 seek=100 conv=notrunc,fsync status=none");
    let summary = lab.iodyno("resume live.iodyno --allow-writes --json").exits(1).json();
    assert_eq!(verdict(&summary), "fail");
}

#[test]
fn a_job_ends_with_its_file_and_does_not_write_backward() {
    let lab = Lab::new();
    lab.write("f", vec![7; 1 << 20]);
    let job = "fio --no-record --allow-writes --name=j --filename=f --output-format=json";
    lab.iodyno(&format!("{job} --rw=write:-8k")).exits(2);
    assert_eq!(lab.read("f"), vec![7; 1 << 20]);
    for (asked, done) in [(100, 100), (1000, 256)] {
        let document = lab.iodyno(&format!("{job} --rw=write --number_ios={asked}")).json();
        assert_eq!(document["jobs"][0]["write"]["total_ios"], done);
    }
}

#[test]
fn files_and_loops_take_no_write_further_than_fios() {
    let lab = Lab::new();
    lab.shell("head -c 4M /dev/urandom > before");
    let command = "fio --allow-writes --filename=file --name=a";
    let mix = "--rw=rw --rwmixread=75 --size=4m";
    for job in [
        "--rw=write --filesize=1m --nrfiles=4".to_owned(),
        "--rw=randwrite --bs=64k --blockalign=1536k --size=2m --io_size=2m".to_owned(),
        format!("{mix} --loops=4"),
        format!("{mix} --ramp_time=1"),
    ] {
        lab.shell(&format!("cp before file; iodyno {command} {job}; cmp --ignore-initial=1536K before file"));
        assert_ne!(lab.read("file")[..512 << 10], lab.read("before")[..512 << 10], "{job}");
    }
    lab.refused(
        &format!("{command} --rw=write --number_ios=9 --verify=md5 --verify_backlog=2"),
        "give io_size",
    );
    for more in ["--io_size=1%", "--loops=100"] {
        lab.refused(&format!("{command} --rw=write --filesize=2m --size=10k {more}"), "further than fio");
    }
    lab.refused(&format!("{command} {mix} --io_size=12m"), "elsewhere than fio");
    lab.refused(&format!("{command} {mix} --loops=2 --name=b --filename=file"), "add stonewall");
}

#[test]
fn a_job_that_fio_reads_otherwise_than_it_seems_may_read_but_not_write() {
    let lab = Lab::new();
    lab.write("first.fio", "[a]\nsize=1m\n");
    for (job, files, words) in [
        ("[global]\noffset=50%\n[a]\noffset=0", "", "keeps the earlier"),
        ("[global]\nio_size=10%\n[a]\nio_size=1m", "", "keeps the earlier"),
        ("[global]\noffset=4096k\n[a]\nkb_base=1000\nbs=4096", "", "put it first"),
        ("[Global]\nbs=4k\n[a]", "", "lower case"),
        ("[b]", "first.fio", "only to the first job file"),
    ] {
        let command = format!("fio --filename=data --dry-run {files} job.fio");
        lab.write("job.fio", format!("{job}\nsize=1048576\nrw=write\n"));
        lab.refused(&command, words);
        lab.write("job.fio", format!("{job}\nsize=1048576\nrw=read\n"));
        assert!(lab.shell(&format!("iodyno {command} 2>&1 | tr -s ' \\n' ' '")).contains(words), "{job}");
    }
    let document = document(&lab, "--filename=data --name=global_opts --size=1m --name=a --rw=write");
    assert_eq!(list(&document["jobs"]).len(), 1);
}

#[test]
fn exitall_and_wait_for_reach_as_far_as_they_do_in_fio() {
    let lab = Lab::new();
    let later = "--name=b --stonewall --number_ios=10 --name=back --time_based --runtime=60";
    let ended = document(&lab, &format!("--filename=sim:ssd --name=a --exitall --number_ios=1 {later}"));
    assert!(number(&ended["jobs"][2]["read"]["runtime"]) < 1000.0, "{ended:#}");
    let first = "--name=a --exitall --exit_what=all --number_ios=1";
    lab.refused(&format!("fio --filename=sim:ssd {first} {later}"), "would never run");
    lab.refused("fio --filename=sim:ssd --exitall --name=a --name=b --new_group", "exit_what=stonewall");
    lab.refused("fio --filename=sim:ssd --name=a --iodepth=8 --io_submit_mode=offload", "give numjobs");

    let jobs =
        "--filename=sim:ssd --number_ios=5 --group_reporting --name=a --name=b --rw=write --wait_for=a";
    let grouped = document(&lab, jobs);
    let [entry] = list(&grouped["jobs"]) else { panic!("{grouped:#}") };
    assert!(entry["read"]["total_ios"] == 5 && entry["write"]["total_ios"] == 5, "{entry:#}");
    // The second begins when the first is over, so their times add up.
    let jobs = "--filename=sim:ssd --time_based --runtime=1 --rate_iops=100 --group_reporting --name=a --name=b --wait_for=a";
    let iops = number(&document(&lab, jobs)["jobs"][0]["read"]["iops"]);
    assert!((50.0..120.0).contains(&iops), "{iops}");
}

#[test]
fn a_log_writes_the_file_of_its_ios_and_not_the_first_that_it_adds() {
    let lab = Lab::new();
    lab.write("a", vec![0; 8192]);
    lab.write("b", vec![0; 8192]);
    lab.write("log", "fio version 2 iolog\na add\nb add\nb open\nb write 0 4096\n");
    document(&lab, "--allow-writes --name=r --read_iolog=log");
    assert!(lab.read("a") == [0; 8192] && lab.read("b") != [0; 8192]);
}

#[test]
fn a_dialled_writer_keeps_to_the_jobs_ranges() {
    let lab = Lab::new();
    lab.write("t", vec![0xa5; 8 << 20]);
    let job = "--name=a --rw=randread --offset=2m --size=2m --rate_iops=100 --time_based --runtime=60";
    let mut terminal = Terminal::open(&lab, &format!("fio --filename=t --direct=1 --allow-writes {job}"));
    terminal.expect("00:00:01").press("w\r").expect("outside the jobs' ranges");
    assert!(lab.read("t").iter().all(|byte| *byte == 0xa5));
    terminal.press(":add log read 0 offset 2M size 2M\r");
    wait_until("it writes", || lab.read("t")[2 << 20..4 << 20].iter().any(|byte| *byte != 0xa5));
}
