//! Figures that are easily got wrong, and outputs that must agree.

use crate::resume::cut_off;
use crate::support::loop_device::Loop;
use crate::support::*;
use rustix::process::Signal;
use serde_json::Value;

fn steps(summary: &Value) -> &[Value] {
    list(&summary["targets"][0]["steps"])
}

/// The values of one column of a session's CSV.
fn column(lab: &Lab, session: &str, name: &str) -> Vec<String> {
    let sheet = lab.shell(&format!("iodyno report {session} --csv"));
    let place = sheet.split(['\n', ',']).position(|title| title == name).unwrap();
    sheet.lines().skip(1).map(|row| row.split(',').nth(place).unwrap().into()).collect()
}

fn processor_seconds(lab: &Lab, arguments: &str) -> f64 {
    let child = lab.command(&format!("exec iodyno {arguments} > /dev/null 2>&1")).spawn().unwrap().id();
    let mut status = 0;
    // SAFETY: all zeros are a valid `rusage`, and the kernel writes no more than one.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::wait4(child as i32, &mut status, 0, &mut usage);
        usage
    };
    assert_eq!(status, 0, "{arguments}");
    usage.ru_utime.tv_sec as f64 + usage.ru_utime.tv_usec as f64 / 1e6
}

/// The peak that `wait4` gives would count the memory of the tests, from which the child was forked.
fn peak_kib(lab: &Lab, arguments: &str) -> f64 {
    let peaks = "while grep VmHWM /proc/$!/status 2> /dev/null; do sleep 0.02; done";
    let lines = lab.shell(&format!("iodyno {arguments} > /dev/null 2>&1 & {peaks}; wait $!"));
    lines.split_whitespace().nth_back(1).unwrap().parse().unwrap()
}

#[test]
fn a_resumed_step_warms_up_again_and_keeps_its_missed_rate() {
    let lab = Lab::new();
    lab.write("plan.toml", "[[step]]\nwarmup = '300ms'\nduration = 5\nrate = 1000\nqd = 1\nthink = '10ms'");
    let child = lab.start("run f --size 1M --plan plan.toml");
    wait_until("it has run for a while", || lab.query("live.iodyno", "SELECT count(*) FROM seconds") > 2);
    signal(child.id(), Signal::KILL);
    finish(child);
    let summary = lab.iodyno("resume live.iodyno --json").exits(0).json();
    assert_eq!(
        lab.query("live.iodyno", "SELECT count(*) FROM journal WHERE data ->> 'action' = 'warmup'"),
        2
    );
    assert!(
        segments(&summary).iter().all(|segment| warnings(segment).contains(&"behind_rate")),
        "{summary:#}"
    );
    assert!(steps(&summary).len() == 1 && steps(&summary)[0]["carried_load"] == false);
}

#[test]
fn a_kill_leaves_smart_after_unknown_and_a_resumed_run_keeps_its_amplification() {
    let lab = Lab::new();
    let child = lab.start("run sim:ssd --read 0 --qd 32 --duration 5m");
    wait_until("it is past the cliff", || lab.query("live.iodyno", "SELECT count(*) FROM seconds") > 60);
    signal(child.id(), Signal::KILL);
    finish(child);
    assert!(lab.recorded("live.iodyno").unwrap()["targets"][0]["drives"][0]["after"].is_null());
    let summary = lab.iodyno("resume live.iodyno --json").exits(0).json();
    let written: f64 = segments(&summary).iter().map(|each| number(&each["ios"]) * 4096.0).sum();
    let covered =
        lab.query("live.iodyno", "SELECT max(data ->> '$.health.amplification.over_bytes') FROM journal");
    assert_near(covered as f64, written, 0.05);
}

#[test]
#[ignore = "needs root"]
fn a_stall_inside_a_blocking_call_is_in_its_own_ticks() {
    let load = "run mnt/f --size 1M --read 0 --duration 6";
    let job = "fio --name=a --filename=mnt/f --size=1m --rw=randwrite --direct=1 --ioengine=libaio --runtime=6 --time_based";
    for engine in [format!("{load} --engine sync"), format!("{job} --engine aio --output-format=json")] {
        let lab = Lab::new();
        let images = "mkdir mnt; mkfs.ext4 -q image 32M; mount -o loop image mnt";
        let run = format!("iodyno {engine} --record s > out &");
        let begun = "until [ \"$(sqlite3 s 'SELECT count(*) > 0 FROM seconds' 2> /dev/null)\" = 1 ]; do sleep 0.1; done";
        let begun = format!("until [ -s s ]; do sleep 0.1; done; {begun}");
        let stall = "fsfreeze -f mnt; sleep 2; fsfreeze -u mnt; wait";
        lab.write("script", format!("{images}; {run} {begun}; {stall}"));
        lab.shell("unshare -m bash script");
        assert!(lab.query("s", "SELECT count(*) FROM ticks WHERE oldest_us > 300000") >= 15);
        let in_stall = "SELECT sum(write_ios) FROM ticks WHERE oldest_us > 300000";
        assert_eq!(lab.query("s", in_stall), 0, "{engine}");
    }
}

#[test]
fn a_settled_step_has_one_figure_for_iops_everywhere() {
    let lab = Lab::new();
    let plan =
        "[[step]]\nread = 0\nqd = 32\nuntil_steady = true\nround = '10s'\nfinding = { kind = 'table' }";
    let summary = lab.run_plan("sim:ssd --size 4G --seed 1 --record s", plan).exits(0).json();
    let iops = number(&steps(&summary)[0]["iops"]);
    assert!(iops < number(&segments(&summary)[0]["iops"]) * 0.9);
    assert_eq!(finding(&summary, "table")["points"][0]["iops"], iops);
    assert_near(column(&lab, "s", "steady_iops")[0].parse().unwrap(), iops, 1e-6);
    let shown = format!("{:.1}k", iops / 1000.0);
    assert!(finding(&summary, "steady")["message"].to_string().contains(&shown));
    assert!(lab.shell("iodyno report s --html p.html; cat p.html").contains(&format!("{shown} IOPS")));
}

#[test]
fn a_missed_rate_is_one_share_in_the_grid_the_warning_and_the_verdict() {
    let lab = Lab::new();
    let plan =
        "[[step]]\nread = 0\nqd = [1, 2]\nrate = ['1k', '1M']\nduration = 1\nfinding = { kind = 'grid' }";
    let summary = lab.run_plan("sim:ssd --require 'max<=1s'", plan).exits(1).json();
    let carried: Vec<&Value> = steps(&summary).iter().map(|step| &step["carried_load"]).collect();
    assert_eq!(carried, [true, false, true, false]);
    assert_eq!(finding(&summary, "grid")["grid"]["missed"].to_string(), "[[0,1],[1,1]]");
    let reason = finding(&summary, "limits")["reason"].to_string();
    let share = reason.split(' ').find(|word| word.ends_with('%')).unwrap();
    assert!(segments(&summary)[1]["warnings"].to_string().contains(share), "{share}");
}

#[test]
fn the_headline_is_the_step_that_was_asked_for() {
    let lab = Lab::new();
    let flags = "sim:ssd --read 0 --rate 500 --threads auto --duration 1 --verify --record s";
    let summary = lab.run(flags);
    assert_eq!(
        steps(&summary).iter().map(|step| &step["purpose"]).collect::<Vec<_>>(),
        ["measure", "read_back"]
    );
    let text = lab.shell("iodyno report s");
    assert!(text.lines().nth(1).unwrap().contains(": 500 IOPS") && !text.contains("trial"), "{text}");

    let mut batch = Terminal::open(&lab, "run sim:ssd sim:ssd --read 0 --rate 500 --record s.iodyno");
    batch.expect("00:00:02").press(":rate 9000\r").expect("00:00:05").press("q").exits(0);
    assert!(lab.shell("iodyno report s.iodyno").contains("figures are of rand write 4k at 500 IOPS"));
}

#[test]
fn a_replay_is_not_credited_with_more_speed_than_the_drive_has() {
    let lab = Lab::new();
    let ios: String =
        (0..20_000).map(|number| format!("{} f write {} 4096\n", number * 2000, number * 4096)).collect();
    lab.write("t.log", format!("fio version 3 iolog\n{ios}"));
    let fastest =
        number(&segments(&lab.run("sim:ssd --read 0 --pattern sequential --qd 1 --duration 10"))[0]["iops"])
            / 500.0;
    let plan =
        "[[step]]\ntrace = 't.log'\nqd = 1\nsearch = { dial = 'scale', from = 10, to = 1000, within = '1%' }";
    assert_near(
        number(&finding(&lab.run_plan("sim:ssd", plan).exits(0).json(), "search")["value"]),
        fastest,
        0.02,
    );
}

#[test]
#[ignore = "needs root and fio"]
fn a_watch_counts_synced_writes_once_and_gives_each_process_its_share() {
    let lab = Lab::new();
    let device = Loop::new(&lab, "");
    let watch = |user: &str, job: &str| {
        let script = format!(
            "{user} iodyno watch {0} --duration 6 --no-record --json > seen 2> said & until grep -q . said; do sleep 0.1; done
             fio --name=j --filename={0} --rw=write --direct=1 --number_ios=500 {job} > /dev/null; wait; cat seen",
            device.path
        );
        lab.try_shell(&script).json()
    };
    // Without its capabilities, it has only the kernel's counters.
    let summary = watch("setpriv --bounding-set=-all --inh-caps=-all", "--fdatasync=1");
    assert!(summary["targets"][0]["watch"]["source"] != "requests");
    assert_near(number(&segments(&summary)[0]["write"]["ios"]), 500.0, 0.05);
    let summary = watch("", "--numjobs=2");
    let issuers =
        list(&summary["targets"][0]["watch"]["issuers"]).iter().filter(|issuer| issuer["name"] == "fio");
    assert_eq!(issuers.filter(|issuer| issuer["ios"].as_u64() > Some(250)).count(), 2, "{summary:#}");
}

#[test]
fn a_group_of_jobs_that_run_in_turn_has_the_iops_of_one() {
    let jobs = "--name=a --filename=a --name=b --filename=b";
    let flags = "--size=1m --direct=1 --rate_iops=200 --time_based --runtime=1 --group_reporting --in-turn";
    let group = &Lab::new().iodyno(&format!("fio {flags} {jobs} --output-format=json")).exits(0).json()["jobs"]
        [0]["read"];
    assert!(number(&group["iops"]) <= 201.0 && number(&group["runtime"]) >= 2000.0, "{group:#}");
}

#[test]
fn the_sheet_starts_a_stream_after_its_delay_and_tells_like_targets_apart() {
    let lab = Lab::new();
    lab.run("sim:ssd sim:ssd --rate 100 --add 'late rate 100 delay 2s' --duration 3 --record s");
    assert_eq!(column(&lab, "s", "start_s"), ["0", "2", "0", "2"]);
    assert_eq!(column(&lab, "s", "target_name"), ["sim:ssd #1", "sim:ssd #1", "sim:ssd #2", "sim:ssd #2"]);
}

#[test]
fn a_hold_and_a_limit_take_the_same_metrics() {
    let lab = Lab::new();
    for metric in ["p95", "P99.5", "write.mean", "flush.p99"] {
        let plan = format!(
            "[[step]]\nread = 0\nfdatasync = 1\nduration = 60\nhold = '{metric}=50ms'\nrequire = '{metric}<=1s'"
        );
        lab.run_plan(&format!("sim:ssd --require '{metric}<=1s' --dry-run"), &plan).exits(0);
    }
}

#[test]
fn a_tiny_rate_is_exported_as_it_was() {
    let lab = Lab::new();
    lab.run("sim:ssd --rate 0.25 --duration 100 --record s");
    lab.shell("iodyno export s --as fio > again.fio");
    assert_eq!(segments(&lab.run("sim:ssd --plan again.fio"))[0]["ios"], 25);
}

#[test]
fn a_job_that_is_skipped_in_its_ramp_has_no_figures() {
    let lab = Lab::new();
    let command =
        "fio --name=j --filename=sim:ssd --ramp_time=60 --time_based --runtime=60 --record s.iodyno";
    Terminal::open(&lab, command).expect("warm-up").press("s").status();
    let text = lab.shell("iodyno report s.iodyno");
    assert!(steps(&lab.closed()).is_empty() && !text.contains("0 IOPS") && !text.contains("0.00"), "{text}");
}

#[test]
fn a_damaged_table_or_checkpoint_gets_a_message() {
    let lab = Lab::new();
    let damage = |session: &str, sql: &str| {
        rusqlite::Connection::open(lab.path(session)).unwrap().execute(sql, []).unwrap()
    };
    for (name, change) in [("a", "'$.table.columns', json('[]')"), ("b", "'$.table.rows[0]', json('[]')")] {
        lab.run(&format!("sim:ssd --read 0 --duration 1 --require 'iops>=1,max<=1s' --record {name}"));
        damage(name, &format!("UPDATE journal SET data = json_set(data, {change}) WHERE kind = 'finding'"));
        lab.refused(&format!("report {name} --html p.html"), "damaged");
    }
    cut_off(&lab, "run f --size 1M --rate 100 --duration 1h", Signal::KILL);
    damage(
        "live.iodyno",
        "UPDATE checkpoints SET state = json_set(state, '$.sequencer.phase', 'Running', '$.cuts', json('[]')) WHERE part = 'progress'",
    );
    lab.refused("resume live.iodyno --json", "damaged");
}

#[test]
fn memory_does_not_grow_with_the_hours() {
    let lab = Lab::new();
    let [short, long] = ["1h", "6h"]
        .map(|time| peak_kib(&lab, &format!("run sim:ssd --rate 10 --duration {time} --no-record")));
    assert!(long - short < 4096.0, "{short} KiB after an hour, and {long} after six");
}

/// In the processor's time, which a busy machine hardly changes. A square would take 64 times as long.
#[test]
fn a_reports_time_is_in_proportion_to_its_steps() {
    let lab = Lab::new();
    let [few, many] = [500, 4000].map(|count| {
        let plan = format!("[[step]]\nread = 0\nqd = 1\nios = 3\nrate = {{ from = 1001, to = {}, step = 1 }}\nrequire = 'max<=1s'", 1000 + count);
        lab.run_plan(&format!("sim:ssd --record {count}"), &plan);
        ["", "--html p.html", "--csv", "--json"].map(|form| processor_seconds(&lab, &format!("report {count} {form}")))
    });
    assert!(few.iter().zip(many).all(|(few, many)| many < (few + 0.02) * 20.0), "{few:?} s, and {many:?} s");
}

#[test]
#[ignore = "needs root"]
fn a_run_whose_target_vanished_goes_on_when_it_is_back() {
    let lab = Lab::new();
    let device = Loop::new(&lab, "--partscan");
    let path = &device.path;
    let add = format!(
        "addpart {path} 1 2048 8192; test -b {path}p1 || mknod {path}p1 b $(tr : ' ' < /sys/class/block/{}p1/dev)",
        device.name()
    );
    lab.shell(&add);
    let child = lab.start(&format!("watch {path}p1 --duration 5"));
    lab.shell(&format!("delpart {path} 1"));
    assert_eq!(finish(child).status, 1);
    lab.shell(&add);
    // It has been removed all the same.
    let summary = lab.iodyno("resume live.iodyno --json").exits(1).json();
    assert_near(number(&steps(&summary)[0]["duration_s"]), 5.0, 0.1);
}

#[test]
fn a_stream_that_ends_makes_no_write_cliff() {
    let plan = "[[step]]\nduration = 20\nstream = [{ qd = 4, duration = 6 }, { read = 0, rate = 1000 }]\n";
    let summary = Lab::new().run_plan("sim:ssd --size 64M", plan).exits(0).json();
    assert!(segments(&summary).iter().all(|segment| segment["cliff"].is_null()), "{summary:#}");
}

#[test]
fn slow_ios_count_in_the_step_that_had_their_time() {
    const LINK_SPEED: f64 = 3.4e9;
    let lab = Lab::new();
    let load = "sim:ssd --pattern sequential --bs 64M --qd 4";
    let mut terminal = Terminal::open(&lab, &format!("run {load} --record s.iodyno"));
    terminal.expect("QD 4").wait(0.5).press("]").expect("QD 8").wait(0.5).press("]").expect("QD 16");
    terminal.wait(0.5).press("[").wait(0.5).press("q").exits(0);
    let dialled = lab.closed();
    let plan = "[[step]]\nwarmup = '500ms'\nduration = '500ms'";
    let warmed_up = lab.run_plan(load, plan).exits(0).json();
    let by_work = lab.run_plan(load, "[[step]]\nwarmup = 10\nios = 4").exits(0).json();
    for step in [&dialled, &warmed_up, &by_work].into_iter().flat_map(steps) {
        assert_near(number(&step["bytes_per_s"]), LINK_SPEED, 0.03);
    }
}

#[test]
fn a_rate_that_ends_by_its_work_keeps_that_rate_on_many_threads() {
    let lab = Lab::new();
    for load in [
        "threads = 16\nios = 200",
        "threads = 64\nios = 50",
        "threads = 7\npasses = 1",
        "threads = 16\nios = 999\narrivals = 'poisson'\nbs = '4k/70:64k/30'",
        "threads = 16\nios = 100\nverify = true\nverify_every = 1\nread_back = true",
        "threads = 16\nios = 999\narrivals = 'poisson'",
        "bytes = '8M'\nbs = '4k/80:1M/20'",
        "threads = 4\npattern = 'sequential'\npasses = 2\nbs = '4k/80:1M/20'",
        "threads = 8\nbytes = '20M'\nbs = '4k/80:1M/20'\narrivals = 'poisson'",
    ] {
        let plan = format!("[[step]]\nread = 0\nrate = 100\n{load}\nrequire = 'max<=1s'");
        let summary = lab.run_plan("sim:ssd --size 9M --bs 64k --seed 1", &plan).exits(0).json();
        assert_near(number(&steps(&summary)[0]["iops"]), 100.0, 0.001);
    }
    for load in [
        "ios = 12\nbs = '4k/80:1M/20'",
        "threads = 8\nios = 60\nbs = '4k/80:1M/20'",
        "threads = 8\nbytes = '9M'\nbs = '4k/80:1M/20'\narrivals = 'poisson'",
        "passes = 20\nsize = '72k'\nbs = '64k'",
    ] {
        let plan = format!("[[step]]\nread = 0\nrate = '1MB/s'\n{load}\nrequire = 'max<=1s'");
        let summary = lab.run_plan("sim:ssd --seed 1", &plan).exits(0).json();
        assert_near(number(&steps(&summary)[0]["bytes_per_s"]), 1e6, 0.001);
    }
    let mixed = "[[step]]\nrate = 100\nthreads = 3\nios = 40\nread = 50\nverify = true\nverify_every = 4";
    assert_near(number(&steps(&lab.run_plan("sim:ssd --size 9M", mixed).json())[0]["iops"]), 100.0, 0.001);
    let timed = "sim:ssd --read 0 --bs 4k/90:1M/10 --rate 20MB/s --duration 10 --seed 6";
    assert_near(number(&steps(&lab.run(timed))[0]["bytes_per_s"]), 20e6, 0.01);
    let verified = "[[step]]\nread = 0\nrate = '8MiB/s'\nbytes = '8M'\nmin_duration = 1\nverify = true\nverify_every = 16";
    assert_near(
        number(&steps(&lab.run_plan("sim:ssd --size 64M", verified).json())[0]["write"]["ios"]),
        2048.0,
        0.01,
    );
    let by_bytes = "[[step]]\nread = 0\nbs = '4k/90:256k/10'\nrate = '20MB/s'\nbytes = '400M'\nthreads = 32";
    assert_near(
        number(&steps(&lab.run_plan("sim:ssd --seed 1", by_bytes).json())[0]["bytes_per_s"]),
        20e6,
        0.02,
    );
}

#[test]
fn many_threads_with_mixed_sizes_make_no_burst_of_their_own() {
    let lab = Lab::new();
    let work = "[[step]]\nread = 0\nbs = '4k/99:1M/1'\nrate = 2000\nthreads = 64\nbytes = '100M'\nrequire = 'max<=20ms'";
    let summary = lab.run_plan("sim:ssd --size 64M --seed 1", work).exits(0).json();
    assert_near(number(&steps(&summary)[0]["iops"]), 2000.0, 0.001);
    let timed = "sim:ssd --read 0 --bs 4k/90:1M/10 --threads 64 --rate 20MB/s --duration 5 --seed 1";
    assert_near(number(&steps(&lab.run(timed))[0]["bytes_per_s"]), 20e6, 0.011);
}

#[test]
fn pauses_add_no_bytes_to_a_bandwidth() {
    let lab = Lab::new();
    let load = "--read 0 --bs 4k/50:1M/50 --threads 32 --rate 8MB/s --duration 4";
    let mut terminal = Terminal::open(&lab, &format!("run sim:ssd {load} --record s.iodyno"));
    terminal.expect("WRITING");
    for _ in 0..5 {
        terminal.wait(0.1).press(" ").expect("PAUSED").press(" ").expect("WRITING");
    }
    wait_until("it is done", || lab.recorded("s.iodyno").is_some_and(|summary| summary["complete"] == true));
    assert_near(number(&steps(&lab.closed())[0]["bytes_per_s"]), 8e6, 0.04);
}

#[test]
fn pauses_add_no_io_to_a_rate_and_take_none_from_a_count() {
    let lab = Lab::new();
    lab.write("plan.toml", "[[step]]\nread = 0\nbs = '4k/80:1M/20'\nrate = 4\nios = 32");
    let mut terminal = Terminal::open(&lab, "run sim:ssd --plan plan.toml --record s.iodyno");
    terminal.expect("at 4 IOPS");
    for _ in 0..4 {
        terminal.wait(0.1).press(" ").expect("PAUSED").press(" ").expect("WRITING");
    }
    wait_until("the plan is done", || {
        lab.recorded("s.iodyno").is_some_and(|summary| summary["complete"] == true)
    });
    let summary = lab.closed();
    assert_eq!(steps(&summary)[0]["ios"], 32);
    assert_near(number(&steps(&summary)[0]["iops"]), 4.0, 0.02);
}

#[test]
fn a_dry_run_counts_the_bytes_of_writes_that_are_larger_than_the_reads() {
    let lab = Lab::new();
    lab.write("mix.toml", "[[step]]\nread = 75\nbs = 'r4k/100:w36k/100'\nbytes = '16M'");
    let said = lab.shell("iodyno run sim:ssd --plan mix.toml --dry-run");
    assert!(said.contains("To be written: 12 MiB"), "{said}");
}

#[test]
fn a_dry_run_counts_a_paced_writer_beside_a_job_of_unknown_length() {
    let jobs = "--filename=f --size=16m --name=r --rw=randread --name=w --rw=write --rate=8m";
    let said = Lab::new().shell(&format!("iodyno fio --dry-run --allow-writes {jobs}"));
    assert!(said.contains("To be written: 16 MiB"), "{said}");
    let timed =
        Lab::new().shell(&format!("iodyno fio --dry-run --allow-writes {jobs} --time_based --runtime=3"));
    assert!(timed.contains("To be written: 24 MiB"), "{timed}");
}

#[test]
fn a_dry_run_gives_only_a_ceiling_for_writes_that_may_be_cut_short() {
    let dry = |jobs: &str| Lab::new().shell(&format!("iodyno fio --dry-run --filename=f --size=16m {jobs}"));
    for (jobs, written) in [
        ("--name=w --rw=write --runtime=1", "up to about 16 MiB"),
        ("--name=w --rw=write --runtime=1 --rate=1g", "up to about 16 MiB"),
        ("--exitall --name=r --rw=read --number_ios=1 --name=w --rw=write", "up to about 16 MiB"),
        ("--exitall --time_based --name=r --runtime=1 --name=w --rw=write --rate=1m --runtime=9", "1 MiB"),
    ] {
        let said = dry(jobs);
        assert!(said.contains(&format!("To be written: {written}")), "{said}");
    }
}

#[test]
fn a_random_map_makes_no_cliff_and_may_beat_the_iops_of_its_sizes() {
    let lab = Lab::new();
    let step =
        "[[step]]\nread = 0\nbs = '4k/50:256k/50'\nrandom_map = true\nwrite_cap = '10MB/s'\nduration = 40";
    lab.write("mapped.toml", format!("{step}\nrequire = 'iops>=90'"));
    let summary = lab.shell("iodyno run sim:ssd --size 256M --seed 1 --plan mapped.toml");
    assert!(summary.contains("PASS") && !summary.contains("write cliff at"), "{summary}");
}

#[test]
fn a_page_has_the_plans_own_knee_and_a_command_that_a_shell_would_take() {
    let lab = Lab::new();
    let sweep =
        "read = 0\nqd = [1, 2, 4, 8, 16, 32, 64, 128]\nduration = '50ms'\nchart = { x = 'qd', y = 'iops' }";
    lab.write("plan.toml", format!("[[step]]\n{sweep}\nfinding = {{ kind = 'knee', within = '50%' }}"));
    let summary = lab.run("sim:ssd --seed 1 --plan plan.toml --require 'max<=9s' --html page.html");
    let page = String::from_utf8(lab.read("page.html")).unwrap();
    let knee = format!("knee: QD {}<", finding(&summary, "knee")["qd"]);
    assert!(
        page.contains(&knee) && page.matches("knee: QD").count() == page.matches(&knee).count(),
        "{knee}"
    );
    assert!(lab.shell("iodyno report --markdown -").contains("--require 'max"));
}

#[test]
fn a_long_comparison_keeps_its_changes() {
    let lab = Lab::new();
    lab.write("plan.toml", "[[step]]\nread = 0\nqd = [1, 2, 3, 4, 5]\nbs = ['4k', '8k', '16k']\nios = 200");
    for name in ["a", "b"] {
        lab.run(&format!("sim:ssd --plan plan.toml --record {name}.iodyno"));
    }
    let summary = lab.shell("iodyno report a.iodyno b.iodyno");
    assert!(summary.lines().any(|line| line.contains("IOPS") && line.ends_with(" change")), "{summary}");
    assert!(summary.contains("12 of 15 loads"), "{summary}");
}

#[test]
fn the_time_to_catch_up_counts_against_a_rate_once() {
    let lab = Lab::new();
    let run = |keys: &str| {
        let plan = format!("[[step]]\naction = 'fill'\n[[step]]\nqd = 1\n{keys}\nrequire = 'p99<=5ms'");
        lab.run_plan("sim:ssd --size 64M --seed 1", &plan).json()
    };
    let most = number(&segments(&run("duration = 8"))[1]["iops"]);
    for work in ["duration = 8", "ios = 98000"] {
        assert_eq!(verdict(&run(&format!("{work}\nrate = {}", (most / 0.993).round()))), "pass", "{work}");
        for (share, words) in [(0.987, "reached 98.7%"), (0.875, "reached 87.5%")] {
            let summary = run(&format!("{work}\nrate = {}", (most / share).round()));
            let message = finding(&summary, "limits")["message"].to_string();
            assert!(verdict(&summary) == "fail" && message.contains(words), "{work}: {message}");
        }
    }
}

#[test]
fn a_ladder_gives_its_rates_in_one_measure_and_says_when_the_drive_has_slowed_since() {
    let lab = Lab::new();
    let highest = |target: &str, steps: &str| {
        let summary = lab.run_plan(target, &format!("{steps}\nfinding = {{ kind = 'highest_rate' }}")).json();
        finding(&summary, "highest_rate").clone()
    };
    let over_cliff = highest(
        "sim:ssd --seed 1",
        "[[step]]\nread = 0\nrate = [{ from = '35k', step = '1k' }]\nduration = 4",
    );
    assert!(number(&over_cliff["slowed_to_iops"]) < 35_000.0, "{over_cliff}");
    let beside = "duration = 0.5\nrate = [{ from = '40k', factor = 2 }]\nadd = 'log read 0 rate 30k'";
    let of_both =
        highest("sim:ssd --size 64M --seed 1", &format!("[[step]]\naction = 'fill'\n[[step]]\n{beside}"));
    assert!(
        of_both["rate_iops"] == 110_000.0 && of_both["message"].to_string().contains("at 190k"),
        "{of_both}"
    );
}
