//! A pass needs evidence for all that was asked. Anything less fails or is not judged, and exits 1.

use crate::support::*;
use serde_json::Value;
use std::os::unix::fs::FileExt;

const BLOCK: u64 = 128 << 10;

fn block_of(lab: &Lab, name: &str, index: u64) -> Vec<u8> {
    lab.shell(&format!("dd if={name} of=block bs={BLOCK} skip={index} count=1 iflag=direct status=none"));
    lab.read("block")
}

fn put(lab: &Lab, name: &str, offset: u64, bytes: &[u8]) {
    let file = std::fs::File::options().write(true).open(lab.path(name)).unwrap();
    file.write_all_at(bytes, offset).and_then(|()| file.sync_all()).unwrap();
}

fn bytes_of(summary: &Value, side: &str) -> f64 {
    segments(summary).iter().filter_map(|segment| segment[side]["ios"].as_f64()).sum::<f64>() * BLOCK as f64
}

#[test]
fn a_read_back_covers_what_was_written_before_a_pause_and_a_dial() {
    let lab = Lab::new();
    lab.write("plan.toml", "[[step]]\naction = 'fill'\nrate = 16\nverify = true\nread_back = true\nfinding = { kind = 'integrity' }");
    let mut terminal =
        Terminal::open(&lab, "run data --size 16M --plan plan.toml --allow-writes --record s.iodyno");
    terminal.expect("at 16 IOPS").wait(1.0).press(" ").expect("PAUSED").wait(0.3);
    put(&lab, "data", 4096, &[7; 512]);
    terminal
        .press(" ")
        .wait(0.3)
        .press(":read 100 verify off bs 4k\r")
        .expect("YOU HAVE THE DIALS")
        .press("h")
        .exits(1);
    let summary = lab.closed();
    let read_back = segments(&summary).last().unwrap();
    assert_eq!((&read_back["label"], &read_back["ios"]), (&"read back".into(), &128.into()));
    assert_eq!(finding(&summary, "integrity")["damage"][0]["offset"], 4096);
}

#[test]
fn a_lost_write_is_found_where_a_warm_up_wrote_before_it() {
    let lab = Lab::new();
    let plan = "[[step]]\npattern = 'sequential'\nread = 0\nbs = '128k'\nrate = 8\nverify = true\nwarmup = 3\npasses = 1\nread_back = true";
    lab.write("plan.toml", plan);
    lab.run("data --size 4M --duration 0.1");
    let laid_out = block_of(&lab, "data", 0);
    let child = lab.spawn("run data --plan plan.toml --allow-writes --json");
    wait_until("the warm-up writes the block", || block_of(&lab, "data", 0) != laid_out);
    let of_warm_up = block_of(&lab, "data", 0);
    wait_until("the step writes it again", || block_of(&lab, "data", 0) != of_warm_up);
    put(&lab, "data", 0, &of_warm_up);
    let summary = finish(child).exits(1).json();
    assert_eq!(finding(&summary, "integrity")["damage"], serde_json::json!([{"kind": "stale", "offset": 0}]));
}

#[test]
fn a_warm_up_raises_no_false_alarm_and_is_read_back_too() {
    let lab = Lab::new();
    let plan = "[[step]]\npattern = 'sequential'\nread = 0\nbs = '128k'\nqd = 32\nthreads = 4\nverify = true\nwarmup = '50ms'\nios = 1\nread_back = true";
    for _ in 0..20 {
        let summary = lab.run_plan("data --size 4M --no-record", plan).exits(0).json();
        assert!(verdict(&summary) == "pass" && bytes_of(&summary, "read") > bytes_of(&summary, "write"));
    }
}

#[test]
fn a_read_that_is_there_to_verify_does_not_pass_sectors_with_no_stamp() {
    let lab = Lab::new();
    lab.write("write.fio", "[w]\ndirect=1\nrw=write\nsize=2m\nverify=md5\ndo_verify=0");
    lab.write("read.fio", "[r]\ndirect=1\nrw=read\nsize=2m\nverify=md5");
    assert!(verdict(&lab.run("data --plan write.fio")).is_null());
    assert_eq!(verdict(&lab.run("data --plan read.fio")), "pass");
    for destroyed in [512, 2 << 20] {
        put(&lab, "data", 0, &vec![7; destroyed]);
        let summary = lab.iodyno("run data --plan read.fio --json").exits(1).json();
        assert_eq!(verdict(&summary), "not_judged");
        assert_eq!(finding(&summary, "integrity")["unstamped_bytes"], destroyed);
    }
}

#[test]
fn a_limit_on_latency_fails_at_a_rate_that_was_missed() {
    let plan = "[[step]]\naction = 'fill'\n[[step]]\nrate = '1M'\nduration = 1\nfinding = { kind = 'limits', at_most = { p99 = '10ms' } }";
    let summary = Lab::new().run_plan("sim:ssd --size 64M", plan).exits(1).json();
    assert_eq!(verdict(&summary), "fail");
    assert!(finding(&summary, "limits")["reason"].as_str().unwrap().contains("of its rate"));
}

#[test]
fn periods_are_exact_wherever_they_begin_and_whatever_their_length() {
    let limit = |every| {
        format!(
            "{{ kind = 'limits', name = 'every {every}', every = '{every}', at_least = {{ iops = 990 }} }}"
        )
    };
    let plan = format!(
        "[[step]]\naction = 'idle'\nduration = '37ms'\n[[step]]\nread = 0\nrate = 1000\nduration = 2\nfinding = [{}, {}]",
        limit("250ms"),
        limit("130ms")
    );
    let summary = Lab::new().run_plan("sim:ssd", &plan).exits(0).json();
    for (kind, count) in [("every 250ms", 8), ("every 130ms", 15)] {
        let iops: Vec<f64> = list(&finding(&summary, kind)["rows"])
            .iter()
            .map(|row| number(&row["values"][0]).round())
            .collect();
        assert_eq!(iops[1..], vec![1000.0; count - 1], "{kind}");
    }
}

#[test]
fn health_is_judged_only_with_smart_from_before_and_after() {
    let lab = Lab::new();
    let plan = "[[step]]\nread = 0\nios = 1\nfinding = { kind = 'health' }";
    assert_eq!(verdict(&lab.run_plan("sim:ssd", plan).exits(0).json()), "pass");
    for target in ["sim:ssd --telemetry-interval off", "sim:null"] {
        let summary = lab.run_plan(target, plan).exits(1).json();
        assert!(verdict(&summary) == "not_judged" && finding(&summary, "health")["passed"] == false);
    }
}

#[test]
fn a_killed_run_says_which_verdicts_it_never_came_to() {
    let lab = Lab::new();
    let step = |time| {
        format!(
            "[[step]]\nrate = 100\nduration = '{time}'\nfinding = {{ kind = 'limits', at_most = {{ max = '1m' }} }}\n"
        )
    };
    lab.write("plan.toml", step("1s") + &step("1h"));
    let mut child = lab.start("run sim:null --plan plan.toml");
    wait_until("the first step is judged", || segments(&lab.recorded("live.iodyno").unwrap()).len() == 2);
    child.kill().and_then(|()| child.wait()).unwrap();
    assert_eq!(verdict(&lab.recorded("live.iodyno").unwrap()), "not_judged");
    for report in ["iodyno report live.iodyno", "iodyno report live.iodyno --html r.html; cat r.html"] {
        assert!(lab.shell(report).contains("before the run had judged: limits"), "{report}");
    }
}

#[test]
fn what_is_cut_short_or_left_out_is_not_judged() {
    let lab = Lab::new();
    let limited = "read = 0\nduration = 2\nfinding = { kind = 'limits', at_most = { max = '1s' } }";
    let run = |flags: &str, plan: String| lab.run_plan(&format!("sim:ssd {flags}"), &plan);
    assert_eq!(verdict(&run("--duration 2", format!("[[step]]\n{limited}")).exits(0).json()), "pass");
    for (flags, plan) in [
        ("--duration 1", format!("[[step]]\n{limited}")),
        ("--duration 3", format!("[[step]]\nqd = [1, 2]\n{limited}")),
        ("--skip-precondition", format!("[[step]]\nprecondition = true\n{limited}\n[[step]]\nduration = 1")),
        ("--size 8M", "[[step]]\naction = 'fill'\nverify = true\nfinding = { kind = 'integrity' }".into()),
    ] {
        assert_eq!(verdict(&run(flags, plan).exits(1).json()), "not_judged", "{flags}");
    }
    assert!(verdict(&run("--duration 1", "[[step]]\nduration = 2".into()).exits(0).json()).is_null());
}

#[test]
fn a_verifying_pass_finds_one_bad_sector_in_whatever_order_it_reads() {
    let lab = Lab::new();
    lab.run_plan("data --size 4M", "[[step]]\naction = 'fill'\nverify = true").exits(0);
    put(&lab, "data", (3 << 20) + (900 << 10) + 100, b"damage");
    let threads = "pattern = 'sequential'\nthreads = 4\nqd = 4";
    for keys in [
        "qd = 8".into(),
        format!("{threads}\noverlap = true"),
        format!("{threads}\nsize = '1M'\nstride = '1M'"),
    ] {
        for seed in 0..4 {
            let plan = format!("[[step]]\nverify = true\npasses = 1\n{keys}");
            assert_eq!(
                verdict(&lab.run_plan(&format!("data --seed {seed}"), &plan).exits(1).json()),
                "fail",
                "{keys}"
            );
        }
    }
}

#[test]
fn integrity_is_not_judged_on_a_fill_that_fell_behind_or_a_region_that_was_never_read() {
    let fill = "[[step]]\naction = 'fill'\nverify = true\n";
    let finding = "finding = { kind = 'integrity' }";
    for plan in [
        format!("{fill}rate = '10GB/s'\nmax_backlog = '10ms'\nread_back = true\n{finding}"),
        format!(
            "{fill}size = '8M'\n{fill}offset = '8M'\n[[step]]\noffset = '8M'\nverify = true\npasses = 1\n{finding}"
        ),
    ] {
        assert_eq!(verdict(&Lab::new().run_plan("sim:ssd --size 256M", &plan).exits(1).json()), "not_judged");
    }
}

#[test]
fn repeats_and_a_deep_queue_do_not_hide_a_missed_rate() {
    let plan = "[[step]]\naction = 'fill'\n[[step]]\nbs = '8M'\nqd = 64\nrate = 600\nduration = '200ms'\nrepeat = 5\nfinding = { kind = 'limits', at_most = { max = '10s' } }";
    assert_eq!(verdict(&Lab::new().run_plan("sim:ssd --size 256M", plan).exits(1).json()), "fail");
}

#[test]
fn a_stream_that_ends_early_and_a_closing_flush_do_not_miss_a_rate() {
    let lab = Lab::new();
    for every in ["", ", every = '1s'"] {
        let limits =
            format!("finding = {{ kind = 'limits', stream = 'brief', at_least = {{ iops = 990 }}{every} }}");
        let plan = format!(
            "[[step]]\nread = 0\nrate = 1000\nduration = 6\n{limits}\n[[step.stream]]\nname = 'brief'\nduration = 2.5\n[[step.stream]]"
        );
        assert_eq!(verdict(&lab.run_plan("sim:ssd", &plan).exits(0).json()), "pass");
    }
    let plan = "[[step]]\nread = 0\nbs = '1M'\nrate = 150\nduration = '20ms'\nend_fsync = true\nfinding = { kind = 'limits', at_most = { p50 = '1s' } }";
    assert_eq!(verdict(&lab.run_plan("sim:ssd", plan).exits(0).json()), "pass");
}

#[test]
fn damage_that_was_recorded_fails_a_run_that_was_killed() {
    let lab = Lab::new();
    lab.run("own --size 1M --read 0 --verify --duration 0.5");
    lab.shell("printf DAMAGED | dd of=own bs=1 seek=5000 conv=notrunc,fsync status=none");
    let child = lab.start("run own --verify --pattern sequential --rate 500 --duration 1h");
    wait_until("damage is recorded", || {
        segments(&lab.recorded("live.iodyno").unwrap())[0]["bad_blocks"] != 0
    });
    signal(child.id(), rustix::process::Signal::KILL);
    finish(child);
    assert_eq!(verdict(&lab.recorded("live.iodyno").unwrap()), "fail");
}

#[test]
fn health_judges_only_what_it_can_read() {
    let lab = Lab::new();
    assert_eq!(verdict(&lab.iodyno("health sim:ssd --json").exits(0).json()), "pass");
    lab.refused("health sim:ssd missing", "No such file");
    lab.refused("health /dev/null", "this is no drive");
}

#[test]
fn a_scan_passes_what_it_has_read_and_not_what_was_never_written() {
    let lab = Lab::new();
    lab.shell(
        "head -c 6M /dev/urandom > data; truncate -s $((8 * 1024 * 1024 + 4096)) data; truncate -s 8M empty",
    );
    let before = lab.read("data");
    let surface = finding(&lab.run("data --preset surface"), "surface").clone();
    assert_eq!(
        [&surface["scanned_bytes"], &surface["unwritten_bytes"]],
        [(8 << 20) + 4096, (2 << 20) + 4096]
    );
    assert!(surface["verdict"] == "pass" && lab.read("data") == before);
    let paced = lab.iodyno("run data --preset surface --rate 20 --duration 0.3 --json").json();
    assert!(number(&segments(&paced)[0]["ios"]) <= 7.0, "its samples keep to the rate");
    lab.write("short.toml", "[[step]]\naction = 'fill'\nbytes = '1M'\ncheck_size = true");
    lab.refused("run data --plan short.toml", "a fill of the whole region");
    assert_eq!(verdict(&lab.iodyno("run empty --preset surface --json").exits(1).json()), "not_judged");
    assert_eq!(
        verdict(&lab.iodyno("run data --preset surface --rate 20 --duration 0.3 --json").exits(1).json()),
        "not_judged"
    );
}
