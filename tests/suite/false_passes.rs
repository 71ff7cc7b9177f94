//! Runs that lack the evidence for a pass, and a few that have it and must not fail.

use crate::resume::cut_off;
use crate::support::loop_device::Loop;
use crate::support::*;
use rustix::process::Signal;
use serde_json::Value;

const SMALL: &str = "sim:ssd --size 64M --seed 1";
const SPOIL: &str = "printf spoiled | dd of=f bs=1 seek=4200 conv=notrunc,fsync status=none";

fn judged(lab: &Lab, target: &str, plan: &str) -> Value {
    verdict(&lab.run_plan(target, plan).json()).clone()
}

fn wait_for_a_second(lab: &Lab) {
    wait_until("a second is recorded", || {
        lab.recorded("s.iodyno").is_some() && lab.query("s.iodyno", "SELECT count(*) FROM seconds") > 0
    });
}

#[test]
fn what_a_load_from_flags_wrote_before_a_pause_a_dial_or_a_gap_is_read() {
    let flags = "run f --size 64M --allow-writes --pattern sequential --read 0 --bs 64k --rate 50 --verify --duration 6";
    for keys in [" ", " :qd 3\r"] {
        let lab = Lab::new();
        let mut terminal = Terminal::open(&lab, &format!("{flags} --record s.iodyno"));
        wait_for_a_second(&lab);
        terminal.press(keys).expect("PAUSED");
        lab.shell(SPOIL);
        terminal.press(" ").exits(1);
        assert_eq!(finding(&lab.closed(), "integrity")["bad_blocks"], 1);
    }
    let lab = Lab::new();
    cut_off(&lab, flags, Signal::KILL);
    lab.shell(SPOIL);
    lab.iodyno("resume live.iodyno --allow-writes --json").exits(1);
}

#[test]
#[ignore = "needs root"]
fn a_buffered_verifying_read_is_answered_by_the_drive() {
    let lab = Lab::new();
    let device = Loop::new(&lab, "");
    let path = &device.path;
    lab.run_plan(&format!("{path} --size 4M --allow-writes"), "[[step]]\naction = 'fill'\nverify = true")
        .exits(0);
    // The page cache is kept for as long as the device is open, and the damage goes in beneath it.
    let _held = std::fs::File::open(path).unwrap();
    lab.shell(&format!("head -c 4M {path} > /dev/null; ln -s $(losetup -nO BACK-FILE {path}) f; {SPOIL}"));
    let check = "[[step]]\npattern = 'sequential'\npasses = 1\nverify = true\nbuffered = true";
    assert_eq!(judged(&lab, &format!("{path} --size 4M"), check), "fail");
}

#[test]
fn verify_only_makes_and_grows_nothing() {
    let lab = Lab::new();
    let job = "fio --name=j --rw=write --bs=64k --direct=1 --verify=crc32c --no-record";
    lab.iodyno(&format!("{job} --filename=f --size=1m")).exits(0);
    lab.iodyno(&format!("{job} --filename=f --size=1m --verify_only")).exits(0);
    for elsewhere in ["--filename=f --size=2m", "--filename=lost --size=1m", "--directory=. --size=1m"] {
        lab.refused(&format!("{job} {elsewhere} --verify_only"), "is not there");
    }
    assert!(lab.read("f").len() == 1 << 20 && !lab.path("lost").exists());
}

/// The simulated drive writes 45k IOPS for its first half minute, and half of that afterwards.
#[test]
fn each_repeat_is_judged_alone_however_its_limit_is_written() {
    let lab = Lab::new();
    let step = "[[step]]\nread = 0\nqd = 32\nduration = 14\nrepeat = 3\n";
    let finding = "finding = { kind = 'limits', at_least = { iops = '33k' } }";
    assert_eq!(judged(&lab, "sim:ssd", &format!("{step}require = 'iops>=33k'")), "fail");
    assert_eq!(judged(&lab, "sim:ssd", &format!("{step}{finding}")), "fail");
    assert_eq!(judged(&lab, "sim:ssd --require 'iops>=33k'", step), "fail");
}

#[test]
fn a_step_that_ends_before_a_stream_or_a_period_is_not_judged() {
    let lab = Lab::new();
    let step = "[[step]]\nread = 0\nios = 100\nfinding = { kind = 'limits', at_most = { max = '1s' }";
    assert_eq!(judged(&lab, SMALL, &format!("{step} }}")), "pass");
    assert_eq!(
        judged(&lab, SMALL, &format!("{step} }}\nadd = 'late read 0 delay 60s'\nends_with_first = true")),
        "not_judged"
    );
    assert_eq!(judged(&lab, SMALL, &format!("{step}, every = '5s' }}\nduration = 10")), "not_judged");
}

/// The step's I/Os, flushes and seconds, with a pause every 0.6 s.
fn with_pauses(settings: &str, pauses: usize) -> [f64; 3] {
    let lab = Lab::new();
    lab.write("plan.toml", format!("[[step]]\nread = 0\n{}", settings.replace(", ", "\n")));
    let mut terminal = Terminal::open(&lab, "run sim:ssd --size 64M --plan plan.toml --record s.iodyno");
    terminal.expect("IOPS");
    for _ in 0..pauses {
        terminal.wait(0.6).press(" ").expect("PAUSED").press(" ");
    }
    terminal.exits(0);
    let summary = lab.closed();
    let loads: Vec<_> = segments(&summary).iter().filter(|segment| segment["action"] == "load").collect();
    ["ios", "flushes", "duration_s"].map(|name| loads.iter().map(|segment| number(&segment[name])).sum())
}

#[test]
fn a_pause_changes_no_schedule_flush_thought_or_cap() {
    let [ios, flushes, seconds] =
        with_pauses("bs = '16m', rate = '2MiB/s', bytes = '16M', end_fsync = true", 1);
    assert_eq!((ios, flushes), (1.0, 1.0));
    assert_near(seconds, 8.0, 0.01);
    assert_eq!(with_pauses("rate = 100, ios = 800, fdatasync = 400", 2)[1], 2.0);
    assert_eq!(with_pauses("write_cap = 1, threads = 4, duration = 8", 2)[0], 8.0);
    assert_eq!(with_pauses("think = '5s', think_every = 10, duration = 8", 2)[0], 20.0);
}

#[test]
fn a_long_wait_at_a_pause_is_in_no_period_and_is_not_charged_to_another_stream() {
    let lab = Lab::new();
    let big = "[[step.stream]]\nname = 'big'\nread = 0\nbs = '1M'\nqd = 256";
    let late = "[[step.stream]]\nname = 'late'\nrate = 2\ndelay = 5";
    // The model takes about 180 of those writes a second.
    let limits = "{ kind = 'limits', stream = 'big', every = '1s', at_least = { iops = 120 }, at_most = { iops = 240 } }";
    lab.write("plan.toml", format!("[[step]]\nduration = 7\nfinding = {limits}\n{big}\n{late}"));
    let mut terminal = Terminal::open(&lab, "run sim:ssd --size 64M --plan plan.toml --record s.iodyno");
    terminal.expect("00:00:01").press(" ").expect("PAUSED").wait(2.0).press(" ").status();
    let summary = lab.closed();
    let outcomes = list(&finding(&summary, "limits")["limits"]);
    assert!(outcomes.iter().all(|limit| (120.0..240.0).contains(&number(&limit["worst"]))), "{summary:#}");
    let reads: f64 = segments(&summary).iter().map(|segment| number(&segment["read"]["ios"])).sum();
    assert_eq!(reads, 4.0);
}

#[test]
fn power_that_is_read_during_the_wait_at_a_pause_is_in_no_later_period() {
    let lab = Lab::new();
    let limits = "{ kind = 'limits', every = '1s', at_most = { watts = 20 } }";
    lab.write(
        "plan.toml",
        format!("[[step]]\nread = 0\nbs = '1M'\nqd = 512\nduration = 8\nfinding = {limits}"),
    );
    let draw = |watts: u32| lab.shell(&format!("echo {watts} > next && mv next watts"));
    draw(10);
    let meter = "--power-cmd 'while sleep 0.1; do cat watts; done'";
    let mut terminal =
        Terminal::open(&lab, &format!("run sim:ssd --size 64M --plan plan.toml {meter} --record s.iodyno"));
    terminal.expect("00:00:01").press(" ").expect("PAUSED").wait(0.5);
    draw(1);
    terminal.wait(1.0);
    draw(10);
    terminal.wait(3.0).press(" ").status();
    let summary = lab.closed();
    let periods = list(&finding(&summary, "limits")["limits"][0]["periods"]);
    assert!(periods.len() == 8 && periods.iter().all(|watts| watts == 10.0), "{periods:?}");
}

#[test]
fn a_kill_does_not_spare_buffered_writes_their_last_flush() {
    for how in [Signal::KILL, Signal::TERM] {
        let lab = Lab::new();
        let load = "read = 0\nbuffered = true\nend_fsync = true\nwrite_cap = 1000";
        lab.write("plan.toml", format!("[[step]]\n{load}\nduration = 6\nrequire = 'iops>=1'"));
        cut_off(&lab, "run f --size 64M --plan plan.toml", how);
        let summary = lab.iodyno("resume live.iodyno --allow-writes --json").json();
        assert_eq!(
            summary.to_string().contains("had not had their end_fsync"),
            how == Signal::KILL,
            "{summary:#}"
        );
    }
}

#[test]
fn a_resumed_step_that_drops_the_cache_reads_from_the_drive() {
    for warmup in ["", "warmup = 1"] {
        let lab = Lab::new();
        lab.write("f", vec![7; 32 << 20]);
        let load = "buffered = true\ndrop_cache = true\npattern = 'sequential'\nbs = '1M'\nqd = 1\nrate = 4";
        lab.write("plan.toml", format!("[[step]]\n{load}\nduration = 6\n{warmup}"));
        cut_off(&lab, "run f --plan plan.toml", Signal::KILL);
        // The kernel adds what a child read from storage to its parent's count.
        let counted = lab
            .shell("cat f >/dev/null; iodyno resume live.iodyno --json >out; grep ^read_bytes /proc/$$/io");
        let from_drive: u64 = counted.split_whitespace().last().unwrap().parse().unwrap();
        assert!(from_drive >= 2 << 20, "{counted}");
    }
}

/// Kills a plan on a simulated drive in its step with this label, and resumes it on a drive that is new again.
fn resumed_in(label: &str, plan: &str) -> Value {
    let lab = Lab::new();
    lab.write("plan.toml", plan);
    let mut terminal = Terminal::open(&lab, "run sim:ssd --size 64M --plan plan.toml --record s.iodyno");
    wait_until("the step has begun", || {
        lab.recorded("s.iodyno")
            .is_some_and(|summary| segments(&summary).iter().any(|segment| segment["label"] == label))
    });
    lab.shell(&format!("kill -KILL $(cat /proc/{0}/task/*/children) {0}", terminal.process()));
    terminal.status();
    lab.iodyno("resume s.iodyno --json").json()
}

#[test]
fn a_drive_that_is_new_after_a_gap_is_neither_settled_nor_vouched_for() {
    let settle = "[[step]]\nread = 0\nbs = '128k'\nuntil_steady = true\nround = '200ms'\nmax_drift = '50%'";
    let wait = "[[step]]\naction = 'idle'\nlabel = 'wait'\nduration = 60";
    let summary =
        resumed_in("wait", &format!("{settle}\n{wait}\n[[step]]\nread = 0\nios = 99\nrequire = 'max<=9s'"));
    assert_eq!(finding(&summary, "limits")["verdict"], "not_judged", "{summary:#}");

    let rounds = "[[step]]\nread = 0\nrate = 100\nduration = 1\nrepeat = 'until-steady'\nmust_settle = true";
    let summary = resumed_in("wait", &format!("[[step]]\naction = 'fill'\n{wait}\n{rounds}"));
    assert_eq!(finding(&summary, "steady")["reached"], false, "{summary:#}");
}

#[test]
fn rounds_are_not_steady_on_random_fills_that_a_fill_or_a_dialled_trim_has_undone() {
    let scatter = "[[step]]\nprecondition = true\nread = 0\nbs = '64k'\nfills = 7";
    let rounds = "[[step]]\nread = 0\nrate = 50\nduration = '100ms'\nrepeat = 'until-steady'\nmax_drift = 'off'\nmax_rounds = 6\nmust_settle = true";
    let lab = Lab::new();
    assert_eq!(judged(&lab, SMALL, &format!("{scatter}\n{rounds}")), "pass");
    assert_eq!(judged(&lab, SMALL, &format!("{scatter}\n[[step]]\naction = 'fill'\n{rounds}")), "fail");
    let in_order = "[[step]]\nread = 0\npattern = 'sequential'\nbs = '128k'\nfills = 1";
    assert_eq!(judged(&lab, SMALL, &format!("{scatter}\n{in_order}\n{rounds}")), "fail");
    let few = in_order.replace("fills = 1", "ios = 1");
    assert_eq!(judged(&lab, SMALL, &format!("{scatter}\n{few}\n{rounds}")), "pass");
    let repeated = "repeat = 'until-steady'\nmax_rounds = 5\nmin_fills = 0";
    for undoing in [in_order, "[[step]]\ntrim = 100\nios = 100"] {
        assert_eq!(judged(&lab, SMALL, &format!("{scatter}\n{undoing}\n{repeated}\n{rounds}")), "fail");
    }
    let wait = "[[step]]\nlabel = 'waiting'\nrate = 10\nduration = 60";
    lab.write("plan.toml", format!("{scatter}\n{wait}\n{rounds}"));
    let mut terminal = Terminal::open(&lab, &format!("run {SMALL} --plan plan.toml --record s.iodyno"));
    let wait_for_last = |purpose: &str| {
        wait_until(purpose, || {
            let summary = lab.recorded("s.iodyno");
            summary.is_some_and(|summary| {
                segments(&summary).last().is_some_and(|last| last["purpose"] == purpose)
            })
        });
    };
    wait_for_last("measure");
    terminal.press(":trim 100\r");
    wait_until("it has trimmed", || {
        lab.recorded("s.iodyno").is_some_and(|summary| {
            segments(&summary).iter().any(|segment| segment["trim"]["ios"].as_u64() > Some(0))
        })
    });
    terminal.press("h");
    wait_for_last("measure");
    terminal.press("s").exits(1);
    assert_eq!(finding(&lab.closed(), "steady")["reached"], false);
}

#[test]
fn a_search_or_a_repeat_that_could_pass_on_nothing_is_refused() {
    let lab = Lab::new();
    let depths = "search = { dial = 'qd', from = 1, to = 4 }";
    for (keys, words) in [
        (format!("{depths}\nfinding = {{ kind = 'table' }}"), "every depth would pass"),
        (format!("{depths}\nrequire = 'max<=1s'\nfollows_dials = true"), "leave out follows_dials"),
        ("repeat = 2\nfollows_dials = true".into(), "leave out follows_dials"),
        ("runs = 2\nfollows_dials = true".into(), "leave out follows_dials"),
    ] {
        lab.write("plan.toml", format!("[[step]]\nread = 0\nduration = 1\n{keys}"));
        lab.refused(&format!("run {SMALL} --plan plan.toml"), words);
    }
}

#[test]
fn the_flushes_of_a_trace_that_only_trims_can_be_limited() {
    let lab = Lab::new();
    lab.write("log", "fio version 3 iolog\n0 f trim 0 4096\n1000 f datasync 0 0\n");
    let summary =
        lab.iodyno(&format!("run {SMALL} --trace log --require 'flush.max<=1ns' --json")).exits(1).json();
    assert_eq!(verdict(&summary), "fail");
}

#[test]
fn latency_is_not_judged_where_a_kill_took_many_of_the_ios() {
    let deep = "[[step.stream]]\nname = 'few'\nread = 0\nbs = '1M'\nqd = 16\n[[step.stream]]\nname = 'many'\nqd = 64";
    let shallow = "[[step.stream]]\nname = 'few'\nread = 0\nqd = 2";
    for (streams, expected) in [(deep, "not_judged"), (shallow, "pass")] {
        let lab = Lab::new();
        lab.write("plan.toml", format!("[[step]]\nduration = 6\nrequire = 'few.over_20s<5%'\n{streams}"));
        let mut terminal = Terminal::open(&lab, "run sim:ssd --size 64M --plan plan.toml --record s.iodyno");
        wait_for_a_second(&lab);
        lab.shell(&format!("kill -KILL $(cat /proc/{0}/task/*/children) {0}", terminal.process()));
        terminal.status();
        let summary = lab.iodyno("resume s.iodyno --json").json();
        assert_eq!(finding(&summary, "limits")["verdict"], expected, "{summary:#}");
    }
}

#[test]
#[ignore = "needs sqlite3"]
fn a_slow_io_that_only_the_last_ticks_before_a_kill_saw_is_not_forgotten() {
    // The second was still within the limit, and far slower than any other.
    for seconds in [11, 9] {
        let lab = Lab::new();
        cut_off(&lab, "run f --size 1M --read 0 --rate 200 --duration 3 --require 'max<=10s'", Signal::KILL);
        let later_tick = format!(
            "INSERT INTO ticks SELECT 0, max(tick) + 1, 0, 0, 0, 100000, {seconds}000000, 0, 0 FROM ticks"
        );
        lab.shell(&format!("sqlite3 live.iodyno '{later_tick}'"));
        let summary = lab.iodyno("resume live.iodyno --allow-writes --json").exits(1).json();
        assert!(summary.to_string().contains(&format!("after a wait of up to {seconds}")), "{summary:#}");
    }
}

#[test]
fn a_sequential_mix_visits_every_block_in_a_pass() {
    let lab = Lab::new();
    lab.write("f", vec![0; 1 << 20]);
    let plan = "[[step]]\npattern = 'sequential'\nread = 50\npasses = 1";
    let summary = lab.run_plan("f --allow-writes", plan).json();
    let data = lab.read("f");
    let written: Vec<bool> = data.chunks(4096).map(|block| block != [0; 4096]).collect();
    assert_eq!(segments(&summary)[0]["write"]["ios"], written.iter().filter(|is_so| **is_so).count());
    assert!(written[224..].contains(&true) && written[..32].contains(&false));
}

#[test]
fn a_pass_visits_every_byte_or_is_refused() {
    let lab = Lab::new();
    let fill = "[[step]]\naction = 'fill'\nbs = '16k'\n";
    lab.write("f", vec![0; 1036 << 10]);
    lab.run_plan("f --allow-writes", &format!("{fill}backward = true")).exits(0);
    assert!(lab.read("f").chunks(4096).all(|block| block != [0; 4096]));
    for load in [
        format!("{fill}align = '32k'"),
        format!("{fill}jumps = 10"),
        "[[step]]\npasses = 1\nzipf = 1.1".into(),
    ] {
        lab.write("plan.toml", load);
        lab.refused("run f --allow-writes --plan plan.toml", "visits every byte");
    }
}

#[test]
fn pauses_do_not_hide_a_meter_that_has_fallen_silent() {
    let lab = Lab::new();
    let meter = "--power-cmd 'for _ in 1 2 3; do echo 5; sleep 0.3; done; sleep 60'";
    let load = "run sim:null --rate 100 --duration 6 --require 'watts<=8' --record s.iodyno";
    let mut terminal = Terminal::open(&lab, &format!("{load} {meter}"));
    terminal.expect("IOPS");
    for _ in 0..2 {
        terminal.wait(1.9).press(" ").expect("PAUSED").press(" ");
    }
    terminal.exits(1);
    assert_eq!(verdict(&lab.closed()), "not_judged");
}

#[test]
fn a_cap_on_bandwidth_counts_the_bytes_of_mixed_sizes() {
    let lab = Lab::new();
    lab.write("plan.toml", "[[step]]\nbs = '4k/95:1m/5'\nread_cap = '4MB/s'\nduration = 3");
    for seed in 1..6 {
        let summary = lab.iodyno(&format!("run sim:ssd --plan plan.toml --seed {seed} --json")).json();
        let load = &segments(&summary)[0];
        let bytes = number(&load["bytes_per_s"]) * number(&load["duration_s"]);
        assert!((11.99e6..13.1e6).contains(&bytes), "{bytes}");
    }
}

#[test]
fn a_steady_stretch_is_held_to_the_limit_after_a_late_pause() {
    let lab = Lab::new();
    // Its time in the faster power state would carry it.
    let plan =
        "[[step]]\nread = 0\nqd = 32\nduration = 6\nround = '200ms'\nmin_fills = 0\nrequire = 'iops>=30k'";
    lab.write("plan.toml", plan);
    let mut terminal = Terminal::open(&lab, "run sim:ssd --plan plan.toml --record s.iodyno");
    terminal
        .expect("00:00:03")
        .press(":ps 2\r")
        .expect("00:00:05")
        .press(" ")
        .expect("PAUSED")
        .press(" ")
        .exits(1);
    let summary = lab.closed();
    assert!(
        verdict(&summary) == "fail"
            && finding(&summary, "limits")["message"].to_string().contains("once steady"),
        "{summary:#}"
    );
}

#[test]
fn what_did_not_settle_is_not_called_steady_and_carries_no_limit() {
    let lab = Lab::new();
    let settle = "[[step]]\nread = 0\nqd = 32\nuntil_steady = true\n";
    let shortened =
        lab.run_plan("sim:ssd --shorten 100", &format!("{settle}require = 'iops>=20k'")).exits(1).json();
    assert!(verdict(&shortened) == "not_judged" && finding(&shortened, "steady")["reached"] == false);
    let later = "[[step]]\nread = 0\nduration = 1\nrequire = 'iops>=1'";
    assert_eq!(judged(&lab, "sim:ssd", &format!("{settle}duration = 3\n{later}")), "not_judged");
}

#[test]
fn shorter_rounds_depart_from_a_method() {
    let lab = Lab::new();
    lab.write("plan.toml", "[[step]]\nrate = 100\nuntil_steady = true");
    Terminal::open(&lab, "run sim:ssd --plan plan.toml --record s.iodyno")
        .expect("IOPS")
        .press(":round 200ms\r")
        .exits(0);
    assert_eq!(departures(&lab.closed()), ["operator"]);
}

#[test]
fn a_meter_that_dies_meets_no_limit_on_watts() {
    let lab = Lab::new();
    let run = "run f --size 1M --read 0 --rate 100 --duration 5 --require 'watts<=10' --json --power-cmd";
    assert_eq!(
        verdict(&lab.iodyno(&format!("{run} 'echo 5; sleep 0.5; echo 5'")).exits(1).json()),
        "not_judged"
    );
}

#[test]
fn a_meter_that_fails_for_a_while_meets_no_limit_on_watts() {
    let lab = Lab::new();
    lab.write(
        "meter",
        "echo 5; sleep 0.5; echo 5; sleep 0.2; echo broken; sleep 3; while sleep 0.2; do echo 5; done",
    );
    let run = "run f --size 1M --read 0 --rate 100 --duration 6 --require 'watts<=10' --json --power-cmd 'sh meter'";
    assert_eq!(verdict(&lab.iodyno(run).exits(1).json()), "not_judged");
}

#[test]
fn each_load_of_a_sweep_climbs_its_own_ladder() {
    let lab = Lab::new();
    let plan = |from: &str| {
        format!(
            "[[step]]\naction = 'fill'\n[[step]]\nduration = '200ms'\nread = [100, 0]\nrate = [{{ from = '{from}', factor = 2 }}]\nrequire = 'max<=1s'"
        )
    };
    let summary = lab.run_plan(SMALL, &plan("20k")).exits(0).json();
    assert!(
        segments(&summary)
            .iter()
            .any(|segment| segment["action"] == "load" && number(&segment["write"]["ios"]) > 0.0)
    );
    // The drive reads at this rate, and cannot write at it.
    assert_eq!(judged(&lab, SMALL, &plan("60k")), "not_judged");
}

#[test]
fn a_limit_that_names_a_rung_is_not_met_by_another_load_of_the_sweep() {
    let lab = Lab::new();
    let plan = |rung: &str| {
        format!(
            "[[step]]\naction = 'fill'\n[[step]]\nduration = '200ms'\nbs = ['4k', '128k']\nrate = [{{ from = '1k', factor = 2 }}]\n\
             finding = {{ kind = 'limits', at = {{ rate = '{rung}' }}, at_most = {{ max = '9s' }} }}"
        )
    };
    assert_eq!(judged(&lab, SMALL, &plan("2k")), "pass");
    assert_ne!(judged(&lab, SMALL, &plan("64k")), "pass");
}

#[test]
fn a_ladder_ends_at_the_drives_limit_though_each_rung_has_its_own_time() {
    let rungs = "rate = [{ from = '10k', factor = 2 }]\nbytes = '8M'\nmin_duration = '1ms'\nduration = 1";
    let summary =
        Lab::new().run_plan(SMALL, &format!("[[step]]\nread = 0\n{rungs}\nrequire = 'max<=9s'")).json();
    assert!(verdict(&summary) == "pass" && segments(&summary).len() < 8, "{summary:#}");
}

#[test]
fn each_inner_step_climbs_its_own_open_range() {
    let lab = Lab::new();
    let plan = |second: &str| {
        let inner = "[[step.step]]\nrate = [{ from = '10k', factor = 2 }]\n[[step.step]]";
        format!("[[step]]\nread = 0\nduration = '100ms'\nrequire = 'max<=9s'\n{inner}\n{second}")
    };
    assert_eq!(
        judged(&lab, SMALL, &plan("duration = '200ms'\nrate = [{ from = '900k', factor = 2 }]")),
        "not_judged"
    );
    let named = "[[step.step.stream]]\nname = 'w'\nrate = [{ from = '10k', factor = 2 }]";
    assert_eq!(judged(&lab, SMALL, &plan(named)), "pass");
    assert_eq!(judged(&lab, SMALL, &plan("rate = '10k'\nbs = [{ from = '4k', factor = 2 }]")), "pass");
}

#[test]
fn an_open_ladder_after_a_fixed_rung_keeps_every_load() {
    let plan = "[[step]]\nduration = '100ms'\nread = [100, 0]\nrate = ['10k', { from = '200k', factor = 2 }]";
    let summary = Lab::new().run_plan(SMALL, plan).json();
    assert!(segments(&summary).iter().any(|segment| number(&segment["write"]["ios"]) > 0.0));
}

#[test]
fn each_value_of_a_second_swept_rate_or_depth_has_its_own_curve() {
    let lab = Lab::new();
    for (dial, values, kind) in [("rate", "[100, 200, 400]", "highest_rate"), ("qd", "[1, 2, 4]", "knee")] {
        let stream =
            |name: &str, values: &str| format!("[[step.stream]]\nname = '{name}'\n{dial} = {values}\n");
        let step = format!("[[step]]\nread = 0\nduration = '100ms'\nfinding = {{ kind = '{kind}' }}\n");
        let summary = lab.run_plan(SMALL, &(step + &stream("a", "[10, 20]") + &stream("b", values))).json();
        let findings = list(&summary["targets"][0]["findings"]);
        assert_eq!(findings.iter().filter(|finding| finding["type"] == kind).count(), 2);
    }
}

#[test]
fn a_limit_of_a_plan_that_could_not_have_the_write_cache_off_is_not_judged() {
    let plan = "[[step]]\nread = 0\nios = 10\nrequire = 'max<=9s'";
    let lab = Lab::new();
    assert_eq!(judged(&lab, ". --size 1M", plan), "pass");
    assert_eq!(judged(&lab, ". --size 1M", &format!("write_cache = 'off'\n{plan}")), "not_judged");
    let rounds = "[[step]]\nread = 0\nrate = 20\nduration = '200ms'\nrepeat = 'until-steady'\nmax_drift = 'off'\nmin_fills = 0\nmax_rounds = 6";
    assert_ne!(judged(&lab, ". --size 1M", &format!("write_cache = 'off'\n{rounds}")), "pass");
}

#[test]
fn rounds_that_are_flat_before_the_cliff_carry_no_limit() {
    let plan = "[[step]]\nread = 0\nqd = 32\nduration = '200ms'\nrepeat = 'until-steady'\nmax_drift = 'off'\nmax_rounds = 6\nrequire = 'iops>=30k'";
    assert_eq!(judged(&Lab::new(), "sim:ssd", plan), "not_judged");
}

#[test]
fn fills_in_order_do_not_make_random_rounds_steady() {
    let rounds = "read = 0\nqd = 32\nduration = '200ms'\nrepeat = 'until-steady'\nmax_drift = 'off'\nmax_rounds = 6\nrequire = 'iops>=30k'";
    let plan = format!("[[step]]\naction = 'fill'\npasses = 2\n[[step]]\n{rounds}");
    assert_eq!(judged(&Lab::new(), "sim:ssd", &plan), "not_judged");
}

#[test]
fn preconditioning_comes_before_the_load_wherever_the_plan_has_a_fill() {
    let lab = Lab::new();
    let fill = "[[step]]\naction = 'fill'\n";
    let load = "[[step]]\nread = 0\nqd = 32\nduration = 1\nrequire = 'iops>=30k'\n";
    for plan in [format!("{fill}{load}"), format!("{load}{fill}bytes = '1M'")] {
        assert_eq!(judged(&lab, "sim:ssd --precondition full --round 5s", &plan), "fail");
    }
}

#[test]
fn each_arm_of_a_sweep_has_a_ladder() {
    let streams = "[[step.stream]]\nname = 'w'\nread = 0\nrate = [100, '200k']\n[[step.stream]]\nname = 'r'\nread = 0\nrate = [{ from = '10k', factor = 2 }]";
    let plan =
        format!("[[step]]\nduration = '200ms'\nmax_backlog = '500ms'\nrequire = 'max<=1000s'\n{streams}");
    assert_eq!(judged(&Lab::new(), SMALL, &plan), "not_judged");
}

#[test]
fn a_share_of_a_sweep_that_was_cut_short_is_not_judged() {
    let lab = Lab::new();
    let peak = "[[step]]\nlabel = 'peak'\nread = 0\nqd = 32\nduration = ['100ms', '1h']";
    lab.write(
        "plan.toml",
        format!("{peak}\n[[step]]\nread = 0\nrate = '10% of peak'\nduration = 1\nrequire = 'max<=9s'"),
    );
    let mut terminal = Terminal::open(&lab, "run sim:ssd --plan plan.toml --record s.iodyno");
    wait_for_a_second(&lab);
    terminal.press("s").exits(1);
    assert_eq!(verdict(&lab.closed()), "not_judged");
}

#[test]
fn a_purge_or_a_trim_undoes_the_preconditioning_of_what_is_judged_after_it() {
    let lab = Lab::new();
    let target = format!("{SMALL} --precondition fast --round 200ms --min-fills 0");
    let fill = "[[step]]\naction = 'fill'\n";
    let limited = "[[step]]\nread = 0\nios = 9\nrequire = 'iops>=1'\n";
    let search = "[[step]]\nread = 0\nduration = 0.1\nsearch = { dial = 'rate', from = 1000, to = 2000 }\n";
    for empty in ["[[step]]\naction = 'purge'\n", "[[step]]\ntrim = 99\nios = 99\n"] {
        assert_eq!(judged(&lab, &target, &[fill, empty, limited, fill].concat()), "not_judged");
        assert_eq!(judged(&lab, &target, &[empty, limited, fill].concat()), "not_judged");
        assert_eq!(judged(&lab, &target, &[fill, empty, search].concat()), "not_judged");
        assert_eq!(judged(&lab, &target, &[fill, empty, fill, limited].concat()), "pass");
    }
}

#[test]
fn a_search_climbs_to_a_least_speed() {
    let lab = Lab::new();
    let plan = |least: &str| {
        format!(
            "[[step]]\naction = 'fill'\n[[step]]\nduration = 0.2\nsearch = {{ dial = 'qd', from = 1, to = 16 }}\nrequire = 'iops>={least}'"
        )
    };
    assert_eq!([judged(&lab, SMALL, &plan("50k")), judged(&lab, SMALL, &plan("5M"))], ["pass", "fail"]);
    assert_eq!(judged(&lab, SMALL, &plan("200").replace("iops", "mb_per_s")), "pass");
}

#[test]
fn a_search_of_unwritten_blocks_finds_nothing() {
    let lab = Lab::new();
    let search = "[[step]]\nduration = 2\nsearch = { dial = 'rate', from = '1k', to = '2k' }";
    assert_eq!(judged(&lab, SMALL, search), "not_judged");
    assert_eq!(judged(&lab, SMALL, &format!("[[step]]\naction = 'fill'\n{search}")), "pass");
}

#[test]
fn what_is_required_holds_while_idle_and_of_a_load_that_was_to_settle() {
    let lab = Lab::new();
    lab.write(
        "meter",
        "for i in 1 2 3 4 5 6 7 8 9 10 11 12; do echo 5; sleep 0.2; done; while sleep 0.2; do echo 50; done",
    );
    let plan = "[[step]]\nread = 0\nrate = 100\nduration = 1\n[[step]]\naction = 'idle'\nduration = 6";
    assert_eq!(judged(&lab, "f --size 1M --require 'watts<=10' --power-cmd 'sh meter'", plan), "fail");
    let unsettled =
        lab.iodyno("run sim:ssd --read 0 --until-steady --duration 2 --verify --json").exits(1).json();
    assert_eq!(verdict(&unsettled), "not_judged");
}

#[test]
fn a_limit_on_a_step_that_was_left_out_is_not_judged() {
    let plan = "[[step]]\nread = 0\nios = 10\nrequire = 'max<=9s'\n[[step.step]]\nqd = 1\n[[step.step]]\nwrite_cache = 'off'";
    assert_eq!(judged(&Lab::new(), "f --size 1M", plan), "not_judged");
    let step = "[[step]]\nread = 0\nios = 10\nrequire = 'max<=9s'\n";
    assert_eq!(judged(&Lab::new(), SMALL, &format!("{step}only_if = 'new-file'\n{step}")), "not_judged");
}

#[test]
fn a_verdict_that_a_step_asks_for_by_what_it_does_is_not_lost_with_the_step() {
    let lab = Lab::new();
    let asks = [
        "duration = 0.2\nsearch = { dial = 'rate', from = 100 }",
        "until_steady = true\nmust_settle = true",
        "bytes = '1M'\nverify = true\nread_back = true",
        "ios = 10\nrequire = 'max<=9s'",
    ];
    for ask in asks {
        for why in ["write_cache = 'off'", "only_if = 'new-file'", "bs = 256\nsmall_blocks = 'skip'"] {
            let plan = format!("[[step]]\nread = 0\n{ask}\n{why}\n[[step]]\nread = 0\nios = 10");
            assert_eq!(judged(&lab, SMALL, &plan), "not_judged", "{plan}");
        }
    }
}

#[test]
fn whatever_leaves_a_step_out_leaves_what_rests_on_it_not_judged() {
    let lab = Lab::new();
    let write = "[[step]]\nread = 0\nduration = 0.1\n";
    let checked_fill = "[[step]]\naction = 'fill'\nverify = true\nread_back = true\n";
    let no_peak = "[[step]]\nlabel = 'peak'\ntrim = 100\nduration = 0.05\n";
    let points = "[[step.step]]\nrate = 100\n[[step.step]]\nbs = 131000\n";
    for (flags, before) in [
        ("", "[[step]]\naction = 'fill'\nwrite_cache = 'off'\n".to_owned()),
        ("", "[[step]]\naction = 'fill'\nonly_if = 'writes-allowed'\n".to_owned()),
        ("", "[[step]]\nread = 0\nuntil_steady = true\nwrite_cache = 'off'\n".to_owned()),
        ("", format!("{checked_fill}only_if = 'new-file'\n")),
        ("--skip-precondition", checked_fill.to_owned()),
        (
            "",
            format!("{write}repeat = 'until-steady'\ntrack = [{{ metric = 'iops' }}]\nwrite_cache = 'off'\n"),
        ),
        ("", "[[step]]\naction = 'fill'\nprecondition = false\nonly_if = 'writes-allowed'\n".to_owned()),
        ("", format!("{write}only_if = 'new-file'\n{write}finding = {{ kind = 'health' }}\n")),
        (
            "--skip-precondition",
            format!(
                "{write}label = 'peak'\nprecondition = true\n{write}label = 'peak'\nrate = 100\n{write}rate = '90% of peak'\nrequire = 'max<=9s'\n"
            ),
        ),
        ("", format!("{no_peak}{write}rate = '50% of peak'\nverify = true\nread_back = true\n")),
        ("", format!("{no_peak}{write}rate = '50% of peak'\nprecondition = true\n")),
        (
            "",
            format!(
                "{write}label = 'peak'\nsmall_blocks = 'skip'\n{points}{write}rate = '90% of peak'\nrequire = 'max<=9s'\n"
            ),
        ),
        (
            "--require 'watts<=100'",
            "[[step]]\naction = 'idle'\nduration = 2\nonly_if = 'new-file'\n".to_owned(),
        ),
    ] {
        let plan = format!("{before}[[step]]\nread = 0\nrate = 100\nduration = 2\nrequire = 'max<=9s'");
        assert_eq!(judged(&lab, &format!("{SMALL} {flags}"), &plan), "not_judged", "{plan}");
    }
}

#[test]
fn a_shared_name_hides_no_other_load() {
    let shared = "[[step]]\nread = 0\nduration = 0.1\nshared = 'x'\n";
    for plan in [
        format!("{shared}{shared}rate = 100"),
        format!("{shared}rate = 100\nprecondition = true\n{shared}rate = 100"),
    ] {
        assert_eq!(judged(&Lab::new(), &format!("{SMALL} --require 'iops>=1k'"), &plan), "fail", "{plan}");
    }
}

#[test]
fn sizes_beyond_the_target_leave_no_gap_where_the_whole_of_it_is_measured() {
    let plan = "[[step]]\nread = 0\nduration = 0.1\nsize = ['1M', '1G', '100%']\nlarge_sizes = 'skip'";
    assert_eq!(judged(&Lab::new(), &format!("{SMALL} --require 'max<=9s'"), plan), "pass");
}

#[test]
fn the_synchronous_engine_is_credited_with_what_each_of_its_workers_has_checked() {
    let load = "[[step]]\npattern = 'seq'\nverify = true\nqd = 8\n";
    let plan = format!("{load}read = 0\npasses = 1\n{load}fills = 2\nfinding = {{ kind = 'integrity' }}");
    assert_eq!(judged(&Lab::new(), "f --size 1M --engine sync", &plan), "pass");
}

#[test]
fn what_is_required_is_not_judged_where_a_load_was_left_out() {
    let lab = Lab::new();
    let step = "[[step]]\nread = 0\nduration = 0.2\n";
    for keys in [
        "only_if = 'writes-allowed'",
        "only_if = 'new-file'",
        "size = ['1M', '1G']\nlarge_sizes = 'skip'",
        "bs = [256, '4k']\nsmall_blocks = 'skip'",
    ] {
        assert_eq!(
            judged(&lab, SMALL, &format!("require = 'p50<=1s'\n{step}{step}{keys}")),
            "not_judged",
            "{keys}"
        );
    }
}

#[test]
fn an_integrity_finding_needs_every_stamp_to_be_read() {
    let lab = Lab::new();
    let checked = |how: &str| {
        let fill = "[[step]]\naction = 'fill'\nverify = true";
        judged(
            &lab,
            "sim:ssd --size 4M",
            &format!("{fill}\n[[step]]\nverify = true\nfinding = {{ kind = 'integrity' }}\n{how}"),
        )
    };
    assert_eq!(checked("passes = 1"), "pass");
    assert_eq!(checked("ios = 1"), "not_judged");
    assert_eq!(
        checked("pattern = 'sequential'\nbs = '12k'\nduration = 1"),
        "not_judged",
        "it leaves out a short last block"
    );
    assert_eq!(checked("passes = 1\nsize = '1M'"), "not_judged");
}

#[test]
fn a_dial_that_replaces_the_settling_leaves_later_limits_unjudged() {
    let lab = Lab::new();
    let settle =
        "[[step]]\nread = 0\nuntil_steady = true\nduration = 4\nfollows_dials = true\nprecondition = true";
    lab.write("plan.toml", format!("{settle}\n[[step]]\nread = 0\nduration = 1\nrequire = 'iops>=1'"));
    Terminal::open(&lab, "run sim:ssd --plan plan.toml --record s.iodyno")
        .expect("IOPS")
        .press(":read 100\r")
        .exits(1);
    assert_eq!(verdict(&lab.closed()), "not_judged");
}

#[test]
fn a_hold_that_cannot_be_met_fails_loose_limits() {
    let summary =
        Lab::new().iodyno("run sim:ssd --read 0 --hold p99=1us --duration 5m --require 'max<=1s' --json");
    assert_eq!(verdict(&summary.exits(1).json()), "fail");
}

#[test]
fn a_trial_that_was_skipped_did_not_keep_up() {
    let lab = Lab::new();
    let ios: String = (0..600).map(|number| format!("{} f write 0 4096\n", number * 100_000)).collect();
    lab.write("t.log", format!("fio version 3 iolog\n{ios}"));
    lab.write("plan.toml", "[[step]]\ntrace = 't.log'\nsearch = { dial = 'scale', from = 1, to = 1 }");
    let mut terminal = Terminal::open(&lab, "run sim:ssd --plan plan.toml --record s.iodyno");
    wait_for_a_second(&lab);
    terminal.press("s").exits(1);
    let summary = lab.closed();
    assert!(finding(&summary, "search")["value"].is_null());
    assert_eq!(finding(&summary, "replay")["replays"][0].get("kept_up"), Some(&Value::Null));
}

#[test]
fn trials_of_threads_leave_a_fresh_target_and_its_trims_to_the_step() {
    let lab = Lab::new();
    let begun = |plan: &str| {
        lab.run_plan(&format!("{SMALL} --record {}.iodyno", plan.len()), plan).exits(0);
        lab.query(
            &format!("{}.iodyno", plan.len()),
            "SELECT count(*) FROM journal WHERE data ->> 'purpose' = 'trial'",
        )
    };
    let step = "[[step]]\nthreads = 'auto'\nqd = 8\nios = 100\n";
    assert_eq!(begun(&format!("{step}read = 0")), 1);
    assert_eq!(begun(&format!("{step}trim = 100")), 0);
    assert_eq!(begun(&format!("[[step]]\naction = 'purge'\n{step}read = 0")), 0);
}

#[test]
#[ignore = "needs root"]
fn a_scratch_file_is_made_anew_only_on_the_drive_on_which_it_began() {
    let lab = Lab::new();
    let device = Loop::new(&lab, "");
    lab.shell(&format!("mkfs.ext4 -q {0}; mkdir mnt; mount {0} mnt", device.path));
    cut_off(&lab, "run mnt --size 2M --rate 100 --duration 4", Signal::KILL);
    wait_until("the kernel lets go of it", || lab.try_shell("umount mnt").status == 0);
    lab.refused("resume live.iodyno --json", "mount its file system");
    lab.shell(&format!("mount {} mnt", device.path));
    lab.iodyno("resume live.iodyno --json").exits(0);
    wait_until("the kernel lets go of it", || lab.try_shell("umount mnt").status == 0);
}

#[test]
fn a_batch_passes_only_if_its_drives_ran_the_same_test() {
    let lab = Lab::new();
    for (name, depth) in [("a", 32), ("b", 32), ("c", 1)] {
        lab.run(&format!("sim:ssd --read 0 --qd {depth} --duration 1 --require 'iops>=1k' --record {name}"));
    }
    let lead = |sessions: &str| lab.shell(&format!("iodyno report {sessions} | head -n 4"));
    assert!(
        lead("a b").contains("PASS") && lead("a c").contains("NOT JUDGED") && !lead("a c").contains("PASS")
    );
    assert_eq!(lab.iodyno("report a c --json").json()["verdict"], "not_judged");

    let limited = |qd: u32, every: &str| {
        format!(
            "[[step]]\nread = 0\nduration = 2\nqd = {qd}\nfinding = {{ kind = 'limits', at_least = {{ iops = 1 }}, every = '{every}' }}\n"
        )
    };
    let plain = |qd: u32| format!("[[step]]\nread = 0\nduration = 2\nqd = {qd}\n");
    let usual = limited(1, "1s") + &plain(8);
    let plans = [
        usual.clone(),
        usual.clone(),
        limited(1, "2s") + &plain(8),
        plain(1) + &limited(8, "1s"),
        format!("[[step]]\naction = 'fill'\npasses = 2\n{usual}"),
    ];
    for (number, plan) in plans.iter().enumerate() {
        lab.run_plan(&format!("{SMALL} --record p{number}"), plan).exits(0);
        assert_eq!(number > 0 && lead(&format!("p0 p{number}")).contains("NOT JUDGED"), number > 1, "{plan}");
    }
}

#[test]
fn a_pass_on_something_else_does_not_answer_a_data_sheets_question() {
    let lab = Lab::new();
    let banner = |flags: &str| {
        lab.iodyno(&format!(
            "run {SMALL} --preset datasheet --shorten 300 --require 'max<=9s' --json {flags}"
        ));
        lab.shell("iodyno report --html p.html; sed -n '/<body/,$p' p.html | sed 's/<[^>]*>/ /g' | xargs -0 | tr -s ' \\n' ' ' | cut -c -150")
    };
    let asks = "Does this drive meet its data sheet?";
    assert!(banner("--set seq_read=1MB/s").contains(&format!("PASS {asks}")));
    assert!(banner("--set seq_read=1MB/s --skip-precondition").contains(&format!("NOT JUDGED {asks}")));
    assert!(!banner("").contains(asks));
}

#[test]
fn threads_that_end_unevenly_and_a_job_beside_a_skipped_one_do_not_fail() {
    let lab = Lab::new();
    let uneven = "[[step]]\nread = 0\nthreads = 3\nqd = 3\nrate = 10\narrivals = 'poisson'\nios = 30\nrequire = 'max<=1s'";
    assert_eq!(judged(&lab, SMALL, uneven), "pass");

    let jobs = "--name=short --number_ios=10 --name=long --time_based --runtime=60";
    let command = format!(
        "fio --filename=sim:ssd --rate_iops=100 --max_latency=1s {jobs} --output-format=json --output=out --record s.iodyno"
    );
    let mut terminal = Terminal::open(&lab, &command);
    wait_for_a_second(&lab);
    terminal.press("s").status();
    let document: Value = serde_json::from_slice(&lab.read("out")).unwrap();
    assert!(document["jobs"][0]["error"] == 0 && document["jobs"][1]["error"] != 0, "{document:#}");
}

#[test]
fn a_share_of_a_peak_lacks_what_the_peak_lacked() {
    let lab = Lab::new();
    let plan = |between: &str| {
        format!(
            "[[step]]\naction = 'fill'\n{between}[[step]]\nlabel = 'p'\nqd = 8\nduration = '1s'\n[[step]]\naction = 'fill'\n\
             [[step]]\nduration = '1s'\nrate = '1% of p'\nrequire = 'max<=9s'"
        )
    };
    let trim = "[[step]]\ntrim = 100\nbs = '1M'\npattern = 'sequential'\npasses = 1\n";
    let target = format!("{SMALL} --precondition fast --round 200ms --min-fills 0");
    assert_eq!(judged(&lab, &target, &plan(trim)), "not_judged");
    assert_eq!(judged(&lab, &target, &plan("")), "pass");
}

#[test]
fn a_sequential_check_that_leaves_gaps_is_no_whole_pass() {
    let lab = Lab::new();
    let plan = |shape: &str| {
        format!(
            "[[step]]\naction = 'fill'\nverify = true\n[[step]]\nverify = true\npattern = 'sequential'\nfills = 1\n{shape}\nfinding = {{ kind = 'integrity' }}"
        )
    };
    for (shape, verdict) in
        [("", "pass"), ("align = '8k'", "not_judged"), ("bs = '4k/50:64k/50'", "not_judged")]
    {
        assert_eq!(judged(&lab, "sim:ssd --size 4M", &plan(shape)), verdict, "{shape}");
    }
}

#[test]
fn a_limit_on_one_stream_is_not_met_by_those_beside_it() {
    let lab = Lab::new();
    let jobs = "--name=db-log --rate_iops=50 --rate_iops_min=500 --name=db_log --rate_iops=1000";
    lab.iodyno(&format!("fio --filename=sim:ssd --rw=randwrite --runtime=2 --time_based {jobs}")).exits(1);

    let half_written = "[[step]]\naction = 'fill'\nsize = '50%'\n[[step]]\nduration = 2\nrequire = 'cold.mean<=9s'\n\
        stream = [{ name = 'hot', size = '50%', qd = 32, threads = 4 }, { name = 'cold', offset = '50%', rate = 20 }]";
    assert_eq!(judged(&lab, SMALL, half_written), "not_judged");
}

#[test]
fn the_periods_in_which_a_stream_begins_and_ends_are_judged() {
    let lab = Lab::new();
    let plan = |own: &str, burst: &str| {
        format!(
            "[[step]]\naction = 'fill'\n[[step]]\nduration = 20\n\
             stream = [{{ name = 'r', rate = 2000, {own} }}, {{ name = 'slow', rate = 10 }}, {{ name = 'burst', qd = 256, duration = '100ms', {burst} }}]\n\
             finding = {{ kind = 'limits', stream = 'r', every = '1s', at_most = {{ p99 = '700us' }} }}"
        )
    };
    assert_eq!(judged(&lab, SMALL, &plan("duration = '19.9s'", "delay = '19.5s'")), "fail");
    assert_eq!(judged(&lab, SMALL, &plan("delay = '10ms'", "delay = '500ms'")), "fail");
    assert_eq!(judged(&lab, SMALL, &plan("duration = '19.4s'", "delay = '19.5s'")), "pass");
}

#[test]
fn steady_state_under_another_load_than_was_asked_is_no_pass() {
    let lab = Lab::new();
    let rounds = |keys: &str| {
        format!(
            "[[step]]\naction = 'fill'\n[[step]]\nduration = '100ms'\nrepeat = 'until-steady'\ntrack = [{{ metric = 'iops' }}]\n{keys}"
        )
    };
    for (keys, verdict) in [
        ("rate = '10k'", "pass"),
        ("rate = '1M'", "not_judged"),
        ("hold = 'p99=10us'", "not_judged"),
        ("read = 0\nmin_fills = 999\nmax_rounds = 6\nmust_settle = true", "fail"),
    ] {
        assert_eq!(judged(&lab, SMALL, &rounds(keys)), verdict, "{keys}");
    }
}

#[test]
fn streams_that_took_turns_do_not_add_up_to_a_peak() {
    let lab = Lab::new();
    let plan = "[[step]]\naction = 'fill'\n[[step]]\nlabel = 'peak'\nduration = 2\nstream = [{ rate = 1000, duration = '1.001s' }, { rate = 1000, delay = 1 }, { rate = 2 }]\n\
        [[step]]\nduration = 1\nrate = '50% of peak'";
    let summary = lab.run_plan(SMALL, plan).json();
    assert_near(number(&segments(&summary).last().unwrap()["iops"]), 500.0, 0.02);
}

#[test]
fn another_streams_bytes_do_not_complete_a_check() {
    let plan = "[[step]]\naction = 'fill'\nverify = true\n[[step]]\nduration = 1\nfinding = { kind = 'integrity' }\n\
        stream = [{ verify = true, pattern = 'sequential', passes = 1, rate = 100 }, { qd = 8, bs = '128k' }]";
    assert_eq!(judged(&Lab::new(), SMALL, plan), "not_judged");
}

#[test]
fn only_like_writes_to_all_of_a_region_count_as_its_fills() {
    let lab = Lab::new();
    let rounds = "[[step]]\nread = 0\nrate = 100\nduration = '200ms'\nrepeat = 'until-steady'\nmax_drift = 'off'\nmax_rounds = 6\nmust_settle = true\ntrack = [{ metric = 'iops' }]";
    let after = |keys: &str| {
        judged(&lab, "sim:ssd --size 8M", &format!("[[step]]\nread = 0\nbytes = '56M'\n{keys}\n{rounds}"))
    };
    assert_eq!(after(""), "pass");
    for keys in ["size = '1M'", "pattern = 'sequential'", "zipf = 1.2"] {
        assert_eq!(after(keys), "fail", "{keys}");
    }
}

#[test]
fn a_shared_fill_is_done_again_after_a_trim() {
    let lab = Lab::new();
    let fill = "[[step]]\naction = 'fill'\nshared = 'f'\n";
    let fills = |between: &str| {
        let summary = lab
            .run_plan(
                "sim:ssd --size 8M",
                &format!("{fill}[[step]]\nbs = '1M'\npasses = 1\n{between}\n{fill}"),
            )
            .json();
        segments(&summary).iter().filter(|segment| segment["purpose"] == "precondition").count()
    };
    assert_eq!([fills("read = 100"), fills("trim = 100")], [1, 2]);
}

#[test]
fn a_batch_does_not_pass_on_other_streams_fills_or_orders() {
    let lab = Lab::new();
    let load = |stream: &str| {
        format!(
            "[[step]]\nread = 0\nduration = '200ms'\nstream = [{{ name = 'a' }}, {{ name = 'b' }}]\n\
             finding = {{ kind = 'limits', stream = '{stream}', at_most = {{ max = '9s' }} }}\n"
        )
    };
    let (fill, purge) = ("[[step]]\naction = 'fill'\npasses = 2\n", "[[step]]\naction = 'purge'\n");
    let usual = format!("{purge}{fill}{}", load("a"));
    let plans = [
        usual.clone(),
        usual,
        format!("{purge}{fill}{}", load("b")),
        format!("{purge}{fill}size = '1M'\n{}", load("a")),
        format!("{fill}{purge}{}", load("a")),
        format!("{fill}{}", load("a")),
    ];
    for (number, plan) in plans.iter().enumerate() {
        lab.run_plan(&format!("sim:ssd --size 8M --record p{number}"), plan).exits(0);
        assert_eq!(
            lab.shell(&format!("iodyno report p0 p{number}")).starts_with("PASS"),
            number < 2,
            "{plan}"
        );
    }
}

#[test]
fn streams_that_overlap_in_part_give_no_peak_to_judge_by() {
    let lab = Lab::new();
    for (delay, verdict) in [("", "pass"), (", delay = 1", "not_judged")] {
        let plan = format!(
            "[[step]]\naction = 'fill'\n[[step]]\nlabel = 'peak'\nduration = 2\nstream = [{{ rate = 900 }}, {{ rate = 900{delay} }}]\n\
             [[step]]\nduration = 1\nrate = '50% of peak'\nrequire = 'mean<=1s'"
        );
        assert_eq!(judged(&lab, SMALL, &plan), verdict, "{delay}");
    }
}

#[test]
fn a_stream_that_runs_for_a_part_of_its_step_has_no_power_of_its_own() {
    let lab = Lab::new();
    for (delay, expected) in [("", "fail"), (" delay 18s", "not_judged")] {
        let load = format!("--read 0 --rate 100 --add 'w read 0 qd 32{delay}' --duration 20");
        let summary = lab.iodyno(&format!("run {SMALL} {load} --require 'w.watts<=5' --json")).json();
        assert_eq!(verdict(&summary), expected, "{delay}");
    }
}

#[test]
fn a_limit_that_was_missed_before_a_kill_fails_the_run() {
    let lab = Lab::new();
    lab.write("plan.toml", "[[step]]\nduration = 0.3\nrate = 100\n[[step]]\nduration = '1h'\nrate = 300\n");
    let run = lab.start("run f --size 2M --plan plan.toml --require 'iops>=200'");
    wait_until("the second step runs", || {
        lab.recorded("live.iodyno").is_some_and(|summary| segments(&summary).len() > 1)
    });
    signal(run.id(), Signal::KILL);
    finish(run);
    assert_eq!(verdict(&lab.recorded("live.iodyno").unwrap()), "fail");
}

#[test]
fn a_search_turns_one_stream_and_leaves_those_beside_it_their_load() {
    let lab = Lab::new();
    let search = "[[step]]\nread = 0\nduration = 1\nsearch = { dial = 'rate', from = 100, to = 200 }\n";
    let summary = lab.run_plan(SMALL, &format!("{search}add = 'writer read 0 rate 3000'\n")).json();
    for step in list(&summary["targets"][0]["steps"]) {
        assert!(number(&step["iops"]) > 3000.0, "{step}");
    }
    lab.write("two.toml", format!("{search}[[step.stream]]\nname = 'a'\n[[step.stream]]\nname = 'b'\n"));
    lab.refused("run sim:ssd --size 64M --plan two.toml", "say which one to search");
}

#[test]
fn a_knee_and_a_highest_rate_are_of_one_load_and_not_of_what_runs_beside_it() {
    let lab = Lab::new();
    let step = "[[step]]\nread = 0\nduration = 1\n";
    let found = |plan: &str| lab.run_plan(SMALL, &format!("{step}{plan}")).json();
    let summary = found("qd = [1, 2]\nadd = 'side read 0 qd 64 rate 10'\nfinding = { kind = 'knee' }");
    assert!(number(&finding(&summary, "knee")["qd"]) <= 2.0, "{summary}");
    let ladder = "rate = [100, 200]\nfinding = { kind = 'highest_rate'";
    let summary = found(&format!("add = 'side read 0 rate 900'\n{ladder}, stream = 'main' }}"));
    assert_eq!(finding(&summary, "highest_rate")["rate_iops"], 200.0);
    let summary = found(&format!("bs = ['4k', '64k']\n{ladder} }}"));
    let findings = list(&summary["targets"][0]["findings"]);
    assert_eq!(findings.iter().filter(|finding| finding["type"] == "highest_rate").count(), 2);
}

#[test]
fn an_open_ladder_neither_drops_nor_excuses_a_load_that_is_none_of_its_rungs() {
    let lab = Lab::new();
    let open = "{ from = '20k', factor = 2 }";
    for (loads, words) in [
        (format!("[[step.step]]\nrate = [{open}]\n[[step.step]]\nrate = '5k'"), "of their own"),
        (format!("rate = [{open}]\n[[step.step]]\nqd = 4\n[[step.step]]\nrate = '5k'"), "of their own"),
        (format!("rate = [{open}, '5k']"), "nothing can follow"),
        (format!("rate = ['10k', '1M', '2M', {open}]"), "must rise"),
    ] {
        lab.write("plan.toml", format!("[[step]]\nread = 0\nduration = 0.2\n{loads}"));
        lab.refused(&format!("run {SMALL} --plan plan.toml --require 'iops>=9k'"), words);
    }
}

#[test]
fn a_load_that_a_dial_only_passes_through_can_break_any_limit_on_latency() {
    let lab = Lab::new();
    let mut terminal = Terminal::open(
        &lab,
        &format!("run {SMALL} --read 0 --rate 1k --require 'over_30us<1%' --record s.iodyno"),
    );
    wait_for_a_second(&lab);
    terminal.press(":bs 128k\r").expect("write 128k");
    std::thread::sleep(std::time::Duration::from_millis(400));
    terminal.press("q").exits(1);
    assert_eq!(verdict(&lab.closed()), "fail");
}

#[test]
fn a_rate_beyond_the_link_is_missed_however_it_is_spread() {
    let lab = Lab::new();
    for load in [
        "bs = '64M'\nqd = 8\nrate = 53\nduration = 2",
        "bs = '1M'\nrate = '3.5GB/s'\nduration = 2",
        "bs = '64M'\nqd = 8\nthreads = 8\nrate = 66\nduration = 1",
        "bs = '1M'\nrate = 3340\nios = 100",
        "bs = '1M'\nthreads = 128\nrate = 3400\nios = 2048",
        "bs = '1M'\nthreads = 128\nrate = 6000\nios = 256\narrivals = 'poisson'",
    ] {
        let plan = format!(
            "[[step]]\naction = 'fill'\n[[step]]\npattern = 'sequential'\n{load}\nrequire = 'max<=10s'"
        );
        let summary = lab.run_plan("sim:ssd --size 1G", &plan).exits(1).json();
        assert!(number(&segments(&summary)[1]["bytes_per_s"]) < 3.41e9, "{load}");
    }
}

#[test]
fn a_short_trace_that_ends_in_a_queue_was_not_kept_up_with() {
    let lab = Lab::new();
    let reads = (0..3340u64)
        .map(|number| format!("{} f read {} 1048576\n", number * 1_000_000 / 3340, (number % 200) << 20));
    lab.write("trace", "fio version 3 iolog\n".to_owned() + &reads.collect::<String>());
    for depth in [16, 256] {
        let plan = format!(
            "[[step]]\naction = 'fill'\n[[step]]\ntrace = 'trace'\nqd = {depth}\nrequire = 'max<=1s'"
        );
        assert_eq!(verdict(&lab.run_plan("sim:ssd --size 256M", &plan).exits(1).json()), "fail");
    }
}

#[test]
fn time_after_the_end_of_a_schedule_counts_against_its_rate_however_few_ios_took_it() {
    let lab = Lab::new();
    let mut passes = 0;
    for seed in 1..=6 {
        for load in [
            "bs = '4k/90:1M/10'\nrate = 2434\nbytes = '32M'",
            "bs = '4k/90:1M/10'\nrate = 1710\nthreads = 64\nbytes = '200M'",
            "bs = '128k'\nrate = 1418\nios = 500\nend_fsync = true",
            "bs = '4k/90:1M/10'\nrate = 500\nbytes = '32M'",
        ] {
            let plan = format!("[[step]]\naction = 'fill'\n[[step]]\nread = 0\n{load}\nrequire = 'max<=10s'");
            let ran = lab.run_plan(&format!("sim:ssd --size 64M --seed {seed}"), &plan);
            let summary = ran.json();
            let step = segments(&summary).last().unwrap();
            let share = number(&step["iops"]) / number(&step["streams"][0]["rate_iops"]);
            assert!(ran.status == 1 || share > 0.985, "{load}: it passed at {share} of its rate");
            passes += u32::from(ran.status == 0);
        }
    }
    assert!(passes >= 6);
}

#[test]
#[ignore = "needs root"]
fn a_stall_that_begins_in_a_warm_up_is_in_both_the_time_and_the_latency_of_its_step_or_in_neither() {
    for frozen_at in ["0.9", "0.96"] {
        let lab = Lab::new();
        lab.write("plan.toml", "[[step]]\nread = 0\nrate = 200\nwarmup = 1\nduration = 2");
        let images = "mkdir mnt; mkfs.ext4 -q image 32M; mount -o loop image mnt";
        let run = "iodyno run mnt/f --size 1M --plan plan.toml --engine sync --record s --json > out &";
        let stall = format!("sleep {frozen_at}; fsfreeze -f mnt; sleep 1.5; fsfreeze -u mnt; wait");
        lab.write("script", format!("{images}; {run} until [ -s s ]; do sleep 0.01; done; {stall}"));
        lab.shell("unshare -m bash script");
        let summary: Value = serde_json::from_slice(&lab.read("out")).unwrap();
        let write = &segments(&summary)[0]["write"];
        let was_stalled = number(&write["response_us"]["max"]) > 1e6;
        assert_eq!(number(&write["latency_us"]["max"]) > 1e6, was_stalled, "{write}");
    }
}

#[test]
fn a_few_ios_do_not_meet_a_speed_beyond_their_rate() {
    let run = format!("run {SMALL} --read 0 --rate 1 --duration 1100ms --require 'iops>=1.5' --json");
    assert_eq!(verdict(&Lab::new().iodyno(&run).exits(1).json()), "not_judged");
    let plan = "[[step]]\nread = 0\nwrite_cap = 1\nduration = 1.1\nrequire = 'iops>=1.5'";
    assert_eq!(judged(&Lab::new(), SMALL, plan), "not_judged");
}

#[test]
fn dialled_writes_in_sequence_undo_a_preconditioning_at_random() {
    let lab = Lab::new();
    let load = "[[step]]\nread = 0\nrate = 200\n";
    lab.write("plan.toml", format!("{load}duration = 0.2\nprecondition = true\n{load}label = 'judged'\nduration = 3\nrequire = 'iops>=100'"));
    let mut terminal = Terminal::open(&lab, &format!("run {SMALL} --plan plan.toml --record s.iodyno"));
    terminal
        .expect("judged")
        .press(":pattern sequential jumps 1 rate 700\r")
        .expect("700 IOPS")
        .wait(0.3)
        .press("h")
        .exits(1);
    assert_eq!(verdict(&lab.closed()), "not_judged");
}

#[test]
fn a_hold_that_ends_by_its_work_is_not_judged_on_idle_time() {
    let lab = Lab::new();
    lab.write("held.toml", "[[step]]\nrate = 5000\nhold = 'p99=50ms'\nios = 60000");
    lab.run("sim:ssd --size 16M --plan held.toml --record held");
    let seconds = lab.shell("iodyno report held --csv --per-second");
    let iops = seconds.lines().next().unwrap().split(',').position(|title| title == "iops").unwrap();
    let rates: Vec<f64> =
        seconds.lines().skip(1).map(|row| row.split(',').nth(iops).unwrap().parse().unwrap()).collect();
    assert!(rates.len() > 10 && rates[..rates.len() - 1].iter().all(|rate| *rate > 0.0), "{rates:?}");
}

#[test]
fn a_step_does_not_drop_one_of_two_amounts() {
    let lab = Lab::new();
    lab.write("two.toml", "[[step]]\nfills = 1\nios = 1000");
    lab.refused("run sim:ssd --plan two.toml", "ios and fills");
}

#[test]
fn a_rate_that_is_missed_after_the_protected_stream_has_ended_is_not_held() {
    let lab = Lab::new();
    let main = "[[step.stream]]\nname = 'main'\nrate = 40000\nduration = 3";
    let turned = "[[step.stream]]\nname = 'w'\nread = 0\nhold = 'main.p99=20ms'\nrate = 2000\nbs = '32k'";
    let step = "[[step]]\nduration = 60\nrequire = 'w.iops>=100'";
    lab.write("held.toml", format!("[[step]]\naction = 'fill'\n{step}\n{main}\n{turned}"));
    let summary = lab.iodyno("run sim:ssd --size 4G --seed 1 --plan held.toml --json").exits(1).json();
    assert_eq!(finding(&summary, "hold")["held_iops"], serde_json::Value::Null);
}

#[test]
fn a_hold_passes_only_while_there_is_evidence_for_its_rate() {
    let lab = Lab::new();
    let beside = |step: &str, main: &str, turned: &str| {
        let streams =
            format!("[[step.stream]]\nname = 'main'\n{main}\n[[step.stream]]\nname = 'b'\n{turned}");
        format!("[[step]]\naction = 'fill'\n[[step]]\nrequire = 'b.iops>=100'\n{step}\n{streams}")
    };
    let quiet = beside(
        "duration = 22",
        "think = 200\nthink_every = 30000",
        "read = 0\nbs = '128k'\nhold = 'main.p90=20ms'\nrate = 1600",
    );
    let uneven = beside(
        "duration = 12",
        "read = 0\nbs = '128k'\nthreads = 2\nqd = 3\nios = 42000",
        "hold = 'main.p90=670us'\nrate = 200",
    );
    let descent = "[[step]]\nread = 0\nbs = '1M'\nqd = 1024\nhold = 'p90=20ms'\nrate = 500\nduration = 8\nrequire = 'iops>=10'";
    let share = "[[step]]\nlabel = 'h'\nread = 0\nhold = 'p99=5ms'\nduration = 1\n\
        [[step]]\nread = 0\nrate = '100% of h'\nduration = 2\nrequire = 'p99<=50ms'";
    let part = "[[step]]\naction = 'fill'\n[[step]]\nrequire = 'iops>=100'\nread = 0\nbs = '128k'\nthreads = 2\n\
        stride = '56M'\npasses = 80\nhold = 'p90=20ms'\nrate = 1600\nduration = 40";
    let late_loss = beside(
        "duration = 80",
        "rate = 1000\nduration = 8",
        "read = 0\nbs = '128k'\nhold = 'main.p90=200ms'\nrate = 680",
    );
    let long_trial =
        beside("duration = 80", "rate = 75", "read = 0\nbs = '128k'\nhold = 'main.p99.9=2s'\nrate = 650");
    let burst = "[[step.stream]]\nname = 'x'\nread = 0\nbs = '128k'\nqd = 32";
    let seldom = beside("duration = 67", "read = 0\nrate = 1", "read = 0\nrate = 500\nhold = 'main.max=1ms'");
    lab.write(
        "held.toml",
        format!(
            "{}\n{burst}\nthink = 49\nthink_every = 8000",
            seldom.replace("[[step]]\naction = 'fill'\n", "")
        ),
    );
    let summary =
        lab.iodyno("run sim:consumer:cache=4G,map=1G --size 64M --seed 1 --plan held.toml --json").json();
    assert_eq!(summary["verdict"], "not_judged", "two I/Os broke a limit on the longest");
    for seconds in [8, 12, 48] {
        let step = format!("duration = {seconds}");
        let climbing = beside(&step, "read = 0\nrate = 100", "read = 0\nrate = 5000\nhold = 'main.p99=1ms'");
        let plan = climbing.replace("[[step]]\naction = 'fill'\n", "");
        lab.write("held.toml", format!("{plan}\n{burst}\nduration = 2"));
        let summary =
            lab.iodyno("run sim:consumer:cache=4G,map=1G --size 64M --seed 1 --plan held.toml --json").json();
        let held = finding(&summary, "hold")["held_iops"].as_f64();
        assert!(held == Some(5000.0) || (held.is_none() && seconds < 48), "{held:?} after {seconds} s");
    }
    let main = "[[step.stream]]\nname = 'main'\nread = 0\nrate = 500\nhold = 'p99=100ms'";
    lab.write("held.toml", format!("[[step]]\nduration = 60\n{main}\n{burst}\npattern = 'sequential'"));
    let summary = lab.iodyno("run sim:consumer:cache=4G --seed 1 --plan held.toml --json").json();
    let quoted = finding(&summary, "hold")["message"].as_str().unwrap();
    assert!(quoted.contains("with p99 at 5"), "it rose from 7 ms to 54: {quoted}");
    for allowed_for in ["rate = 28\narrivals = 'poisson'", "rate = 22\nthreads = 16"] {
        let turned = format!("read = 0\nbs = '4M'\nhold = 'main.p90=2s'\n{allowed_for}");
        lab.write("held.toml", beside("duration = 600", "rate = 50", &turned));
        let summary =
            lab.iodyno("run sim:consumer:cache=4G --size 64M --seed 1 --plan held.toml --json").json();
        // The drive does 19.
        assert!(
            finding(&summary, "hold")["held_iops"].as_f64().is_none_or(|iops| iops < 20.0),
            "{allowed_for}"
        );
    }
    for (target, plan) in [
        ("sim:consumer:cache=4G", long_trial.as_str()),
        ("sim:consumer:cache=4G", late_loss.as_str()),
        ("sim:consumer:cache=2G", part),
        ("sim:consumer", quiet.as_str()),
        ("sim:consumer:cache=4G", uneven.as_str()),
        ("sim:consumer:cache=2G", descent),
        ("sim:ssd", share),
    ] {
        lab.write("held.toml", plan);
        let summary = lab.iodyno(&format!("run {target} --size 64M --seed 1 --plan held.toml --json")).json();
        assert!(verdict(&summary) == "fail" || verdict(&summary) == "not_judged", "{plan}");
    }
}

#[test]
fn a_hold_with_few_samples_climbs_again_once_the_noise_is_over() {
    let lab = Lab::new();
    let protector =
        "name = 'main'\nrate = 50\n[[step.stream]]\nname = 'b'\nhold = 'main.p99=1ms'\nrate = 30000";
    let own_tail = "name = 'main'\nhold = 'p99.9=1ms'\nrate = 5000";
    for (streams, noise, ceiling, was_unmet) in [
        (protector, "rate = 24000\nduration = 30", 30_000.0, false),
        (own_tail, "qd = 64\nduration = 5", 5000.0, true),
    ] {
        let step = "[[step]]\naction = 'fill'\n[[step]]\nduration = 120\nrequire = 'max<=10s'";
        let noise = format!("[[step.stream]]\nname = 'noise'\nbs = '128k'\n{noise}");
        lab.write("held.toml", format!("{step}\n[[step.stream]]\n{streams}\n{noise}"));
        let summary = lab.run("sim:ssd --size 256M --seed 1 --plan held.toml");
        let hold = finding(&summary, "hold");
        assert_eq!(hold["held_iops"], ceiling);
        assert_eq!(hold["message"].as_str().unwrap().contains("not even its lowest rate"), was_unmet);
    }
}

#[test]
fn reads_of_unwritten_blocks_do_not_pass_as_steady() {
    let lab = Lab::new();
    let steady = "run sim:ssd --size 64M --until-steady --round 1s --json";
    assert_eq!(verdict(&lab.iodyno(steady).json()), "not_judged");
    assert_eq!(verdict(&lab.iodyno(&format!("{steady} --precondition fast --spare 25")).json()), "pass");
}

#[test]
fn a_period_or_a_steady_stretch_of_unwritten_blocks_passes_nothing() {
    let lab = Lab::new();
    let reader = "[[step]]\npattern = 'sequential'\nrate = 100";
    let periods = "duration = 163\nfinding = { kind = 'limits', at_most = { max = '1s' }, every = '1s' }";
    let steady = "until_steady = true\nmust_settle = true\nround = '1s'\nmin_duration = '163s'";
    for ask in [periods, steady] {
        // The reader leaves 61 MiB behind after 156 s.
        for (filled, deserved) in [("61M", "not_judged"), ("64M", "pass")] {
            lab.write("plan.toml", format!("[[step]]\naction = 'fill'\nsize = '{filled}'\n{reader}\n{ask}"));
            let summary = lab.iodyno("run sim:ssd --size 64M --plan plan.toml --json").json();
            assert_eq!(verdict(&summary), deserved, "{ask}");
        }
    }
}

#[test]
fn blank_reads_are_counted_though_they_take_little_of_the_time() {
    let lab = Lab::new();
    for (written, reads, share) in [
        ("size = '12M'\npasses = 1", "passes = 40", 25.0),
        ("size = '1M'\npasses = 1", "passes = 1\nqd = 8", 93.75),
        ("bs = '256k'\nalign = '1M'\nios = 16", "bs = '1M'\npasses = 40", 75.0),
        ("bs = '512k'\nalign = '1M'\nios = 16", "bs = '1M'\nthreads = 16\npasses = 4", 50.0),
    ] {
        let fill = format!("[[step]]\nread = 0\npattern = 'sequential'\n{written}");
        lab.write(
            "plan.toml",
            format!("{fill}\n[[step]]\npattern = 'sequential'\n{reads}\nrequire = 'p50<=1s'"),
        );
        let printed = lab.iodyno("run sim:ssd --size 16M --plan plan.toml").exits(1).out;
        let (before, _) = printed.split_once("% of the blocks sampled").unwrap();
        let shown: f64 = before.rsplit(' ').next().unwrap().parse().unwrap();
        assert!((shown - share).abs() <= 2.0, "{printed}");
    }
}

#[test]
fn the_zeros_within_compressible_data_are_not_taken_for_unwritten_blocks() {
    let lab = Lab::new();
    lab.shell("truncate -s 12M file");
    let reads = "[[step]]\nbs = '64k'\nalign = 512\nios = 500\nrequire = 'p50<=10s'";
    lab.write("plan.toml", format!("[[step]]\naction = 'fill'\nbs = '6k'\nentropy = 50\n{reads}"));
    assert_eq!(verdict(&lab.run("file --allow-writes --buffered --plan plan.toml")), "pass");
}

#[test]
fn a_few_large_blank_reads_among_many_small_ones_pass_nothing() {
    let lab = Lab::new();
    let writes = "[[step]]\nread = 0\npattern = 'sequential'\nalign = '1M'\nios = 64";
    for reads in ["bs = '4k/99:1M/1'\nqd = 8", "bs = '4k/99.8:1M/0.2'\nrate = 100"] {
        let step = format!("[[step]]\n{reads}\nalign = '1M'\nios = 20000\nrequire = 'bandwidth>=100kB/s'");
        lab.write("plan.toml", format!("{writes}\n{step}"));
        let summary = lab.iodyno("run sim:ssd --size 64M --seed 1 --plan plan.toml --json").json();
        assert_eq!(verdict(&summary), "not_judged", "{reads}");
    }
}

#[test]
fn a_search_goes_higher_to_meet_the_least_speed_of_a_paced_stream() {
    let lab = Lab::new();
    let search =
        "rate = 1000\nadd = 'w read 0 rate 100'\nduration = 1\nsearch = { dial = 'scale', from = 1, to = 4 }";
    for (least, deserved) in [(190, "pass"), (500, "fail")] {
        let step = format!("[[step]]\n{search}\nrequire = 'main.p99<=1s,w.iops>={least}'");
        lab.write("plan.toml", format!("[[step]]\naction = 'fill'\n{step}"));
        assert_eq!(verdict(&lab.iodyno("run sim:ssd --size 64M --plan plan.toml --json").json()), deserved);
    }
    let depths = "add = 'w read 0 rate 100'\nduration = 1\nsearch = { dial = 'qd', from = 1, to = 16 }";
    lab.write(
        "plan.toml",
        format!("[[step]]\naction = 'fill'\n[[step]]\n{depths}\nrequire = 'main.iops>=30k'"),
    );
    assert_eq!(verdict(&lab.run("sim:ssd --size 64M --plan plan.toml")), "pass");
    for (least, deserved) in [("30k", "pass"), ("900k", "fail")] {
        lab.write(
            "plan.toml",
            format!("[[step]]\naction = 'fill'\n[[step]]\n{depths}\nrequire = 'iops>={least}'"),
        );
        let summary = lab.iodyno("run sim:ssd --size 64M --plan plan.toml --json").json();
        assert_eq!(finding(&summary, "search")["verdict"], deserved);
    }
}

#[test]
fn a_resumed_verifying_mix_misses_no_stamp_where_a_fill_left_none() {
    let lab = Lab::new();
    let mix = "[[step]]\nread = 70\nrate = 200\nduration = 4\nverify = true\nread_back = true";
    lab.write("plan.toml", format!("[[step]]\naction = 'fill'\nbs = '1M'\n{mix}"));
    let child = lab.start("run file --size 4M --plan plan.toml");
    std::thread::sleep(std::time::Duration::from_secs(2));
    signal(child.id(), rustix::process::Signal::TERM);
    finish(child);
    let resumed = lab.iodyno("resume live.iodyno --allow-writes --json").json();
    assert!(!resumed.to_string().contains("did not hold what was written"), "{resumed}");
}

#[test]
fn blank_reads_that_come_at_one_point_of_each_tick_are_counted() {
    let lab = Lab::new();
    lab.write(
        "plan.toml",
        "[[step]]\naction = 'fill'\nsize = '32M'\n[[step]]\ntrace = 'trace'\nrequire = 'iops>=1'",
    );
    for (every, blank_bytes, share) in [(1000, 4 << 20, 50.6), (8, 4096, 12.5)] {
        let mut lines = vec!["fio version 3 iolog\n0 f add\n0 f open".to_owned()];
        for number in 0..50_000u64 {
            let is_blank = number % every == 700 % every;
            let (offset, bytes) =
                if is_blank { (40 << 20, blank_bytes) } else { (number * 37 % 8192 * 4096, 4096) };
            lines.push(format!("{} f read {offset} {bytes}", number * 100));
        }
        lab.write("trace", lines.join("\n") + "\n");
        let printed = lab.iodyno("run sim:ssd --size 64M --seed 2 --plan plan.toml").exits(1).out;
        let (before, _) = printed.split_once("% of the blocks sampled").unwrap();
        assert!(
            (before.rsplit(' ').next().unwrap().parse::<f64>().unwrap() - share).abs() <= 2.0,
            "{printed}"
        );
    }
}

#[test]
fn a_search_is_refused_a_limit_that_its_trials_could_not_be_held_to() {
    let lab = Lab::new();
    for (ask, words) in [
        ("require = 'write.iops>=900k'", "no step measures"),
        (
            "qd = 4\nfinding = { kind = 'limits', at = { qd = 4 }, at_least = { iops = '900k' } }",
            "every trial",
        ),
    ] {
        lab.write(
            "plan.toml",
            format!("[[step]]\nduration = 1\nsearch = {{ dial = 'qd', from = 1, to = 16 }}\n{ask}"),
        );
        lab.refused("run sim:ssd --size 64M --plan plan.toml", words);
    }
}

#[test]
fn a_limit_on_reads_holds_for_those_that_follow_a_streams_writes() {
    let lab = Lab::new();
    let writer = "read = 0\nbs = '4M'\nqd = 8\nverify = true\nverify_every = 'pass'\npasses = 2";
    lab.write("plan.toml", format!("[[step]]\naction = 'fill'\n[[step]]\naction = 'idle'\nduration = 1\n[[step]]\nios = 100\n[[step]]\n{writer}"));
    let summary = lab.run("sim:ssd --size 64M --plan plan.toml");
    let [small, large] = [2, 3].map(|place| number(&segments(&summary)[place]["read"]["latency_us"]["max"]));
    assert!(small * 1.1 < large);
    let limit = format!("--require 'read.max<={}us'", small.midpoint(large).round());
    assert!(
        lab.iodyno(&format!("run sim:ssd --size 64M --plan plan.toml {limit}")).exits(1).out.contains("FAIL")
    );
}

#[test]
fn a_passing_load_with_few_flushes_is_weighed_by_its_slowest_flush() {
    let lab = Lab::new();
    let flags = "--read 0 --rate 500 --fdatasync 4 --require 'flush.p99<=500us' --record s.iodyno";
    let mut terminal = Terminal::open(&lab, &format!("run {SMALL} {flags}"));
    wait_for_a_second(&lab);
    terminal.press(":bs 128k fdatasync 40 rate 300\r").expect("write 128k");
    std::thread::sleep(std::time::Duration::from_millis(400));
    terminal.press("q").exits(1);
    assert_eq!(verdict(&lab.closed()), "not_judged");
}

#[test]
fn a_job_file_is_refused_a_load_flag_that_it_would_drop() {
    let lab = Lab::new();
    lab.write("job.fio", "[a]\nrw=randwrite\nsize=4m\ndirect=1\n");
    for flag in ["--rate 1M", "--hold p99=1us", "--read 100", "--threads 2", "--dsync"] {
        lab.refused(&format!("run sim:ssd --plan job.fio {flag} --require 'p99<=1ms'"), "set it in the job");
    }
}

#[test]
fn verify_reads_back_what_each_step_of_a_plan_or_a_job_wrote() {
    let lab = Lab::new();
    lab.write("plan.toml", "[[step]]\naction = 'fill'\n[[step]]\naction = 'fill'\nonly_if = 'unwritten'\n[[step]]\nios = 100\n[[step]]\nread = 0\nios = 300");
    lab.write("job.fio", "[a]\nrw=randwrite\nsize=4m\ndirect=1\n");
    for (plan, blocks) in [("plan.toml", 4096.0 + 100.0 + 300.0), ("job.fio", 1024.0)] {
        let summary = lab.run(&format!("sim:ssd --size 16M --plan {plan} --verify"));
        assert_eq!(number(&finding(&summary, "integrity")["verified_bytes"]), blocks * 4096.0, "{plan}");
        assert_eq!(departures(&summary), ["differs"]);
    }
}

#[test]
fn a_step_whose_warm_up_the_host_took_is_not_judged() {
    let lab = Lab::new();
    // The second trial is not what the search finds, and its warm-up is whole.
    let search = "search = { dial = 'rate', from = 200, to = 400, within = '50%' }";
    lab.write(
        "plan.toml",
        format!("[[step]]\nread = 0\nwarmup = 4\nduration = 1\n{search}\nrequire = 'iops<=250'"),
    );
    let child = lab.spawn("run f --size 1M --plan plan.toml --json --json-lines seconds");
    wait_until("it warms up", || {
        std::fs::read_to_string(lab.path("seconds")).is_ok_and(|lines| lines.contains("warm-up"))
    });
    signal(child.id(), rustix::process::Signal::STOP);
    std::thread::sleep(std::time::Duration::from_millis(500));
    signal(child.id(), rustix::process::Signal::CONT);
    let summary = finish(child).exits(1).json();
    assert!(summary.to_string().contains("during its warm-up"), "{summary:#}");
}

#[test]
fn preconditioning_leaves_a_fills_limit_on_that_fill() {
    let lab = Lab::new();
    lab.write("plan.toml", "[[step]]\naction = 'fill'\nrequire = 'iops>=20k'\n[[step]]\nduration = 1");
    let ran = lab.iodyno("run sim:ssd --size 64M --plan plan.toml --precondition fast --shorten 20 --json");
    let summary = ran.exits(1).json();
    assert_eq!(finding(&summary, "limits")["verdict"], "fail");
    assert!(summary.to_string().contains("fast fill"));
}

#[test]
fn passes_that_their_duration_cuts_short_neither_fill_nor_check() {
    let lab = Lab::new();
    let fill = "[[step]]\naction = 'fill'\nverify = true";
    for (time, expected) in [("1ms", "not_judged"), ("1h", "pass")] {
        for plan in [
            format!(
                "[[step]]\naction = 'fill'\npasses = 2\nduration = '{time}'\n[[step]]\nread = 0\nios = 99\nrequire = 'iops>=1'"
            ),
            format!(
                "{fill}\n[[step]]\npattern = 'sequential'\nverify = true\npasses = 1\nduration = '{time}'"
            ),
        ] {
            let summary = lab.run_plan("sim:ssd --size 64M", &plan).json();
            assert_eq!(verdict(&summary), expected, "{plan}");
        }
    }
}

#[test]
fn a_shared_fill_of_a_part_does_not_stand_for_one_of_the_whole() {
    let lab = Lab::new();
    let part = "[[step]]\naction = 'fill'\nsize = '1M'\nshared = 'filled'\n";
    let whole = "[[step]]\naction = 'fill'\nshared = 'filled'\n";
    let little = "[[step]]\naction = 'fill'\nbytes = '1M'\nshared = 'filled'\n";
    let random = format!("{whole}pattern = 'random'\n");
    let slow = format!("{whole}rate = '50MB/s'\n");
    let two_inner = format!("{whole}[[step.step]]\n[[step.step]]\n");
    let twice = format!("{whole}repeat = 2\n");
    let if_unwritten = "[[step]]\naction = 'fill'\nonly_if = 'unwritten'\n";
    for (plan, fills) in [
        ([part, whole], 2),
        ([little, whole], 2),
        ([whole, &random], 2),
        ([whole, &two_inner], 3),
        ([&two_inner, whole], 3),
        ([&slow, whole], 2),
        ([whole, &twice], 3),
        ([part, if_unwritten], 2),
        ([whole, part], 1),
        ([whole, if_unwritten], 1),
    ] {
        lab.write("plan.toml", plan.concat());
        assert_eq!(segments(&lab.run("sim:ssd --size 16M --plan plan.toml")).len(), fills);
    }
}

#[test]
fn no_other_end_lets_a_part_of_a_fill_or_a_check_stand_for_the_whole() {
    let lab = Lab::new();
    let limited = "\n[[step]]\nread = 0\nios = 99\nrequire = 'iops>=1'";
    let fill = "[[step]]\naction = 'fill'";
    let check = format!("{fill}\nverify = true\n[[step]]\npattern = 'sequential'\nverify = true");
    for (plan, short, whole) in [
        (format!("{fill}\nfills = 2\nduration = 'X'{limited}"), "1ms", "1h"),
        (format!("{fill}\nbytes = '33333k'\nthreads = 3\nduration = 'X'\nrequire = 'iops>=1'"), "1ms", "1h"),
        (format!("{fill}\nduration = 'X'\n[[step]]\nfinding = {{ kind = 'health' }}"), "1ms", "1h"),
        (format!("{fill}\nverify = true\nread_back = true\nduration = 'X'"), "1ms", "1h"),
        (format!("{fill}\nrate = 'X'\nmax_backlog = '50ms'{limited}"), "5GB/s", "50MB/s"),
        (format!("[[step]]\nread = 0\nprecondition = true\nios = 999\nduration = 'X'{limited}"), "1ms", "1h"),
        (
            format!("{fill}\nverify = true\nverify_every = 8\nrate = '64MiB/s'\nduration = 'X'{limited}"),
            "1200ms",
            "1h",
        ),
        (
            format!(
                "[[step]]\nread = 0\nprecondition = true\nrate = X\nduration = 2\nmax_backlog = '50ms'{limited}"
            ),
            "900000",
            "100",
        ),
        (format!("{check}\npasses = 1\nuntil_steady = X\nround = '100ms'"), "true", "false"),
        (format!("{check}\nfills = 1\nduration = 'X'"), "1ms", "1h"),
        (
            format!(
                "{check}\npasses = 1\nends_with_first = true\n[[step.stream]]\n[[step.stream]]\npattern = 'random'\nverify = false\nios = X"
            ),
            "9",
            "999999",
        ),
    ] {
        for (value, expected) in [(short, "not_judged"), (whole, "pass")] {
            let summary = lab.run_plan("sim:ssd --size 64M", &plan.replace('X', value)).json();
            assert_eq!(verdict(&summary), expected, "{value} in {plan}");
        }
    }
}

#[test]
fn a_step_settles_only_after_the_preconditioning_that_was_asked_for() {
    let lab = Lab::new();
    let settles = "[[step]]\nread = 0\nqd = 32\nuntil_steady = true\nmust_settle = true\nround = '200ms'\nrequire = 'iops>=1'";
    let run = |before: &str| {
        lab.write("plan.toml", format!("[[step]]\naction = 'fill'\n{before}\n{settles}"));
        lab.iodyno("run sim:ssd --size 64M --plan plan.toml --precondition fast --json").json()
    };
    assert_eq!(segments(&run("only_if = 'new-file'"))[0]["action"], "fill");
    let purge = "[[step]]\naction = 'purge'";
    let refill = format!("{purge}\n[[step]]\naction = 'fill'");
    let purged = run(purge);
    assert_eq!(verdict(&purged), "not_judged");
    assert!(number(&segments(&purged).last().unwrap()["ios"]) >= 2.0 * 16_384.0, "it was spared a fill");
    assert_eq!(verdict(&run(&format!("{refill}\nonly_if = 'unwritten'"))), "not_judged");
    assert_eq!(verdict(&run(&refill)), "pass");
    let trims = "[[step]]\nread = 0\ntrim = 1\nios = 999\nrequire = 'iops>=1'";
    lab.write("plan.toml", format!("{trims}\nruns = 2"));
    assert_eq!(
        verdict(&lab.run("sim:ssd --size 64M --plan plan.toml --precondition fast --round 200ms")),
        "pass"
    );
    let trims_first = "[[step]]\nduration = 2\nrequire = 'write.iops>=1'\n[[step.stream]]\ntrim = 100\nbs = '1M'\npasses = 1\n[[step.stream]]\nread = 0\ndelay = 1";
    lab.write("plan.toml", trims_first);
    let ran = lab.iodyno("run sim:ssd --size 64M --plan plan.toml --precondition fast --round 200ms --json");
    assert_eq!(verdict(&ran.json()), "not_judged");
    for empties in [purge, "[[step]]\ntrim = 100\nbs = '1M'\npasses = 1"] {
        lab.write("plan.toml", format!("[[step]]\naction = 'fill'\n{empties}\n{trims}"));
        let ran =
            lab.iodyno("run sim:ssd --size 64M --plan plan.toml --precondition fast --round 200ms --json");
        assert_eq!(verdict(&ran.json()), "not_judged");
    }
}

#[test]
fn a_key_or_a_flag_that_nothing_would_follow_is_refused() {
    let lab = Lab::new();
    lab.write("fill.toml", "[[step]]\naction = 'fill'\nrequire = 'iops>=1'");
    lab.refused("run sim:ssd --plan fill.toml --dsync", "this plan has none");
    lab.write("load.toml", "[[step]]\nduration = 1\nmust_settle = true");
    lab.refused("run sim:ssd --plan load.toml", "needs until_steady");
}

/// The simulated drive does about 40k such IOPS before its cliff, and 13.5k in the long run.
const SUSTAINS: &str = "[[step]]\nread = 0\nqd = 32\nduration = '300ms'\nrequire = 'iops>=20k'";

fn preconditioned(lab: &Lab, plan: &str, flags: &str) -> Value {
    lab.write("plan.toml", plan);
    let command = "run sim:ssd --seed 1 --plan plan.toml --round 1s --json";
    lab.iodyno(&format!("{command} {flags}")).json()
}

#[test]
fn a_first_step_that_settles_another_load_does_not_stand_for_the_preconditioning() {
    let lab = Lab::new();
    for key in ["size = '1%'", "zipf = 1.5", "bs = '1M'", "min_fills = 0"] {
        let plan = format!("[[step]]\nread = 0\nqd = 32\nuntil_steady = true\n{key}\n{SUSTAINS}");
        lab.write("plan.toml", plan);
        let listing = lab.iodyno("run sim:ssd --plan plan.toml --precondition full --dry-run").exits(0).out;
        assert!(listing.contains(" settle "), "{key}: {listing}");
    }
}

#[test]
fn random_writes_are_not_judged_on_a_drive_that_was_put_in_order_after_its_preconditioning() {
    let lab = Lab::new();
    let writes = "[[step]]\nread = 0\nqd = 8\nbs = '1M'";
    for (before, flags, expected) in [
        ("[[step]]\naction = 'fill'\nsize = '20%'".to_owned(), "--verify", "not_judged"),
        (format!("{writes}\npattern = 'sequential'\nbytes = '300M'"), "", "not_judged"),
        (format!("{writes}\nbytes = '300M'"), "", "not_judged"),
        (format!("{writes}\nbytes = '300M'\nprecondition = true"), "", "not_judged"),
        (format!("{writes}\nbytes = '3M'"), "", "fail"),
    ] {
        let flags = format!("--precondition fast --spare 25 {flags}");
        assert_eq!(
            verdict(&preconditioned(&lab, &format!("{before}\n{SUSTAINS}"), &flags)),
            expected,
            "{before}"
        );
    }
}

#[test]
fn rounds_wait_for_their_drift_and_their_least_time() {
    let lab = Lab::new();
    let rounds = "[[step]]\nqd = 32\nrepeat = 'until-steady'\nmust_settle = true\nmax_rounds = 60";
    let writes = format!("{rounds}\nread = 0\nduration = 5\ntrack = [{{ metric = 'mean' }}]");
    let writes = preconditioned(&lab, &writes, "");
    assert!(number(&segments(&writes).last().unwrap()["iops"]) < 15_000.0, "{writes:#}");
    let reads = format!("[[step]]\naction = 'fill'\n{rounds}\nduration = '100ms'");
    let summary = preconditioned(&lab, &reads, "--size 64M --min-duration 2s");
    assert_eq!(finding(&summary, "steady")["rounds"], 20);
}

#[test]
fn one_step_that_settles_does_not_pass_a_plan_whose_other_step_does_not() {
    let lab = Lab::new();
    let settles = "[[step]]\nread = 0\nuntil_steady = true\nround = '1s'\nmust_settle = true";
    assert_eq!(judged(&lab, SMALL, &format!("{settles}\n{settles}\nduration = 2")), "not_judged");
}

#[test]
fn a_search_tries_its_answer_again_once_the_drive_has_slowed() {
    let lab = Lab::new();
    let search =
        "[[step]]\nread = 0\nduration = 10\nsearch = { dial = 'rate', from = '40k', within = '10%' }";
    let summary = lab.run_plan("sim:ssd --seed 1", &format!("{search}\nrequire = 'iops>=35k'")).json();
    assert_eq!(verdict(&summary), "fail");
    let answer = number(&finding(&summary, "search")["value"]);
    assert!(answer < 20_000.0, "{summary:#}");
    assert_near(number(&segments(&summary).last().unwrap()["iops"]), answer, 0.01);
}

#[test]
fn a_limit_is_not_met_by_the_rest_that_a_pause_gives() {
    let in_order = "[[step]]\nread = 0\nbs = '128k'\npattern = 'sequential'\nqd = 8\nduration = 4";
    let behind = "[[step]]\naction = 'fill'\n[[step]]\nqd = 1\nrate = 12360\nduration = 4";
    for (target, plan, words) in [
        ("sim:consumer:cache=16M", format!("{in_order}\nrequire = 'bandwidth>=192MB/s'"), "could recover"),
        (SMALL, format!("{behind}\nrequire = 'response_p99<=30ms'"), "let the drive catch up"),
    ] {
        let lab = Lab::new();
        assert_eq!(judged(&lab, target, &plan), "fail");
        let mut terminal = Terminal::open(&lab, &format!("run {target} --plan plan.toml --record s.iodyno"));
        terminal.expect("00:00:02").press(" ").expect("PAUSED").expect("00:00:07").press(" ").exits(1);
        let summary = lab.closed();
        // A pause that comes late leaves it failed.
        assert!(verdict(&summary) == "fail" || summary.to_string().contains(words), "{summary:#}");
    }
}

#[test]
fn a_pause_before_a_writer_does_not_meet_its_limit_and_one_in_rounds_begins_them_again() {
    let lab = Lab::new();
    let writes = "[[step]]\nread = 0\nbs = '128k'\npattern = 'sequential'\nqd = 8";
    let rounds = "[[step]]\nsize = '16M'\nrate = 100\nduration = 1\nrepeat = 'until-steady'";
    let measured = format!("{writes}\nbytes = '16M'\nrequire = 'bandwidth>=300MB/s'");
    let plan = format!("{writes}\nbytes = '32M'\nprecondition = true\n{rounds}\n{measured}");
    lab.write("plan.toml", plan);
    let mut terminal = Terminal::open(&lab, "run sim:consumer:cache=16M --plan plan.toml --record s.iodyno");
    terminal.expect("00:00:02").press(" ").expect("PAUSED").expect("00:00:07").press(" ").exits(1);
    let summary = lab.closed();
    assert!(summary.to_string().contains("let the drive catch up"), "{summary:#}");
    assert!(number(&finding(&summary, "steady")["rounds"]) > 5.0, "{summary:#}");
}

#[test]
fn a_gap_counts_as_rest_against_a_writers_rate_latency_and_search_however_short_its_warm_up() {
    let writes = "[[step]]\nread = 0\nbs = '128k'\npattern = 'sequential'\nqd = 4";
    for (keys, passes_with_gap) in [
        ("bytes = '8M'\nwarmup = '5ms'\nrequire = 'mean<=2ms'", false),
        ("bytes = '8M'\nrate = '400MB/s'\nrequire = 'max<=10s'", false),
        ("bytes = '8M'\nsearch = { dial = 'rate', from = '3k', to = '3k' }", false),
        ("bytes = '8M'\nrate = '10MB/s'\nrequire = 'max<=10s'", true),
    ] {
        let lab = Lab::new();
        lab.write(
            "plan.toml",
            format!("{writes}\nios = 9\n[[step]]\naction = 'idle'\nduration = 30\n{writes}\n{keys}"),
        );
        assert_eq!(verdict(&lab.run("sim:consumer --plan plan.toml")), "pass", "{keys}");
        let mut terminal = Terminal::open(&lab, "run sim:consumer --plan plan.toml --record s.iodyno");
        terminal.expect("00:00:01").press(":stop\r");
        lab.closed();
        let resumed = lab.iodyno("resume s.iodyno --json").json();
        assert_eq!(
            verdict(&resumed),
            if passes_with_gap { "pass" } else { "not_judged" },
            "{keys}: {resumed:#}"
        );
    }
}

#[test]
fn a_hot_spot_does_not_make_up_the_fills_of_a_drive_that_is_still_fresh() {
    let lab = Lab::new();
    let settles = "[[step]]\nread = 0\nqd = 32\nround = '200ms'\nmust_settle = true";
    let streams = "[[step.stream]]\nsize = '5%'\n[[step.stream]]\nrate = 300";
    for (keys, unprepared) in [
        ("until_steady = true\nzones = '90/5:10/95'".to_owned(), "not_judged"),
        ("until_steady = true\nzipf = 1.2".to_owned(), "not_judged"),
        (format!("until_steady = true\n{streams}"), "not_judged"),
        ("duration = '200ms'\nrepeat = 'until-steady'\nmax_rounds = 9\nzipf = 1.2".to_owned(), "fail"),
    ] {
        let plan = format!("{settles}\n{keys}");
        assert_eq!(judged(&lab, SMALL, &plan), unprepared, "{keys}");
        let scatter = "[[step]]\nprecondition = true\nread = 0\nqd = 32\nfills = 6";
        assert_eq!(judged(&lab, SMALL, &format!("{scatter}\n{plan}")), "pass", "{keys}");
    }
}

#[test]
fn neither_a_rate_nor_another_stream_hides_a_writers_slide() {
    let lab = Lab::new();
    let settles = "[[step]]\nqd = 32\nread = 0\nuntil_steady = true\nround = '5s'";
    let beside = "[[step.stream]]\nname = 'w'\n[[step.stream]]\ntrim = 100\nsize = '1M'";
    for keys in
        ["rate = '16k'\nrequire = 'iops>=15k'".to_owned(), format!("require = 'w.iops>=16k'\n{beside}")]
    {
        assert_eq!(judged(&lab, "sim:ssd --seed 1", &format!("{settles}\n{keys}")), "fail", "{keys}");
    }
}

#[test]
fn writes_that_rest_on_a_shortened_preconditioning_are_not_judged() {
    let lab = Lab::new();
    let prepares = "[[step]]\nread = 0\nqd = 32\nbytes = '16G'\nprecondition = true";
    assert_eq!(judged(&lab, "sim:ssd --shorten 100", &format!("{prepares}\n{SUSTAINS}")), "not_judged");
}

#[test]
fn shortening_keeps_the_warm_up_that_takes_a_limited_writer_past_its_cache() {
    let lab = Lab::new();
    let writes = "[[step]]\nread = 0\npattern = 'sequential'\nbs = '128k'\nwarmup = '4s'\nduration = '4s'";
    let limit = "bandwidth>=400MB/s";
    assert_eq!(judged(&lab, "sim:consumer --shorten 20", &format!("{writes}\nrequire = '{limit}'")), "fail");
    assert_eq!(judged(&lab, &format!("sim:consumer --shorten 20 --require '{limit}'"), writes), "fail");
}

#[test]
fn steady_writes_to_a_small_part_of_the_drive_say_so_however_they_come_to_it() {
    let lab = Lab::new();
    let writes = "[[step]]\nread = 0\nqd = 32\nround = '100ms'\nmin_fills = 0";
    for (keys, is_small) in [
        ("until_steady = true", false),
        ("until_steady = true\nalign = '64k'", true),
        ("until_steady = true\nzones = '100/10:0/90'", true),
        ("duration = '100ms'\nrepeat = 'until-steady'\nsize = '10%'", true),
    ] {
        let json = lab.run_plan("sim:ssd --seed 1", &format!("{writes}\n{keys}")).json();
        let message = finding(&json, "steady")["message"].to_string();
        assert_eq!(message.contains("whole drive"), is_small, "{keys}: {message}");
    }
}

#[test]
fn a_given_number_of_fills_stands_under_a_rate() {
    let lab = Lab::new();
    let fills = |flags: &str| {
        let run = format!("run {SMALL} --read 0 --rate 10k --round 100ms --until-steady --json {flags}");
        lab.iodyno(&run).json()["targets"][0]["segments"][0]["ios"].as_f64().unwrap() * 4096.0
            / f64::from(64 << 20)
    };
    assert!((6.0..6.5).contains(&fills("")));
    assert!((2.0..2.5).contains(&fills("--min-fills 2")));
}

#[test]
fn the_worst_figure_of_a_limit_is_in_a_row_of_its_table() {
    let lab = Lab::new();
    let plan = "[[step]]\nread = 0\nqd = 32\nuntil_steady = true\nround = '5s'\nrequire = 'iops>=1k'";
    let json = lab.run_plan("sim:ssd --seed 1", plan).json();
    let limits = finding(&json, "limits");
    let rows = limits["rows"].as_array().unwrap();
    assert!(rows.iter().any(|row| row["values"][0] == limits["limits"][0]["worst"]), "{limits}");
}

#[test]
fn a_session_that_is_named_twice_is_not_two_drives() {
    let lab = Lab::new();
    for name in ["a", "b"] {
        lab.iodyno(&format!("run {SMALL} --read 0 --duration 1 --require 'iops>=1' --record {name}"))
            .exits(0);
    }
    assert!(lab.shell("iodyno report a b a").starts_with("PASS: all 2 runs pass"));
}

#[test]
fn a_batch_passes_only_if_the_same_steps_were_held_to_the_same_checks() {
    let lab = Lab::new();
    let in_periods = "finding = { kind = 'limits', at_most = { max = '1s' }, every = '500ms' }";
    let two_streams = |first: &str, second: &str| {
        format!("duration = 1\nrequire = 'iops>=1'\n[[step.stream]]\n{first}\n[[step.stream]]\n{second}")
    };
    let ladder = |from: &str| {
        format!("duration = 0.2\nrequire = 'max<=9s'\nrate = ['1k', '2k', {{ from = '{from}', factor = 2 }}]")
    };
    let fill = "[[step]]\naction = 'fill'";
    let mix = "verify = true\nfills = 1\n[[step]]\nread = 70\nverify = true\nios = 500";
    let writes = "[[step]]\nread = 0\n";
    let search = "search = { dial = 'rate', from = '2k', to = '4k' }\nrequire = 'p99<=1s'";
    let at = |qd: u32| {
        format!(
            "qd = [1, 8]\nios = 500\nfinding = {{ kind = 'limits', at_most = {{ max = '1s' }}, at = {{ qd = {qd} }} }}"
        )
    };
    let limited = "ios = 500\nrequire = 'iops>=1'";
    for (one, other) in [
        (format!("{search}\nios = 4000"), format!("{search}\nios = 2000")),
        (format!("{search}\nduration = 1"), format!("{search}\nduration = 1\n{in_periods}")),
        (format!("{search}\nios = 2000"), format!("{}\nios = 2000", search.replace("4k", "3k"))),
        (at(1), at(8)),
        (two_streams("", ""), two_streams("", "duration = 0.1")),
        (two_streams("ios = 500", ""), two_streams("", "ios = 500")),
        (ladder("4k"), ladder("4M")),
        (format!("action = 'fill'\n{writes}{limited}"), limited.into()),
        ("ios = 500\nrequire = 'iops>=1001'".into(), "ios = 500\nrequire = 'iops>=1002'".into()),
        (format!("{mix}\nread_back = true"), mix.into()),
        (format!("{limited}\n{fill}"), format!("{limited}\n{fill}\ncheck_size = true")),
    ] {
        lab.shell("rm -f a b c");
        for (name, keys) in [("a", &one), ("b", &one), ("c", &other)] {
            lab.run_plan(&format!("{SMALL} --record {name}"), &format!("{writes}{keys}"));
        }
        assert!(lab.shell("iodyno report a b").starts_with("PASS"), "{one}");
        assert!(lab.shell("iodyno report a c").starts_with("NOT JUDGED"), "{other}");
    }
}

#[test]
fn a_limit_that_was_typed_late_is_not_one_on_the_whole_run() {
    let load = "[[step]]\nread = 0\nrate = 500";
    for plan in [
        format!("[[step]]\nread = 0\nios = 10\n{load}\nduration = 4"),
        format!("{load}\nduration = 0.5\nrepeat = 8"),
    ] {
        let lab = Lab::new();
        lab.write("p.toml", plan);
        lab.iodyno(&format!("run {SMALL} --plan p.toml --require 'max<=9s' --record whole")).exits(0);
        let mut terminal = Terminal::open(&lab, &format!("run {SMALL} --plan p.toml --record s.iodyno"));
        wait_for_a_second(&lab);
        terminal.press(":require max<=9s\r").exits(0);
        let report = lab.shell("iodyno report whole s.iodyno");
        assert!(report.starts_with("NOT JUDGED") && report.contains("the same limits"), "{report}");
    }
}

#[test]
fn a_batch_is_not_passed_on_unlike_dialled_loads() {
    let lab = Lab::new();
    for (name, rate) in [("a", 200), ("b", 200), ("c", 900)] {
        let run = format!("run {SMALL} --read 0 --rate 500 --require 'max<=9s' --record s.iodyno");
        let mut terminal = Terminal::open(&lab, &run);
        terminal.expect("00:00:01").press(&format!(":rate {rate}\r")).wait(2.0).press("q").exits(0);
        lab.shell(&format!("mv s.iodyno {name}"));
    }
    assert!(lab.shell("iodyno report a b").starts_with("PASS"));
    assert!(lab.shell("iodyno report a c").starts_with("NOT JUDGED"));
}

/// Stops a run of it in its first seconds, and gives the JSON of the run that goes on.
fn with_a_gap(lab: &Lab, plan: &str) -> Value {
    lab.write("plan.toml", plan);
    let mut terminal = Terminal::open(lab, "run sim:consumer --plan plan.toml --record s.iodyno");
    terminal.expect("00:00:01").press(":stop\r");
    lab.closed();
    std::thread::sleep(std::time::Duration::from_secs(1));
    lab.iodyno("resume s.iodyno --json").json()
}

const BURST: &str = "read = 0\nbs = '128k'\npattern = 'sequential'\nqd = 4\nbytes = '8M'";

#[test]
fn neither_a_trickle_nor_another_streams_time_makes_up_for_a_rest() {
    let trickle = "read = 0\nrate = 10\nduration = 60";
    let limit = "require = 'w.bandwidth>=400MB/s'";
    for later in [
        format!("[[step]]\n{trickle}\n[[step]]\n{limit}\n[[step.stream]]\nname = 'w'\n{BURST}"),
        format!(
            "[[step]]\n{limit}\n[[step.stream]]\n{trickle}\n[[step.stream]]\nname = 'w'\ndelay = 30\n{BURST}"
        ),
    ] {
        let lab = Lab::new();
        let plan = format!("[[step]]\n{BURST}\n{later}");
        assert_eq!(judged(&lab, "sim:consumer", &plan), "pass", "{later}");
        assert_eq!(verdict(&with_a_gap(&lab, &plan)), "not_judged", "{later}");
    }
}

#[test]
fn a_gate_does_not_take_two_rests_from_writing_to_be_alike() {
    let lab = Lab::new();
    let plan = format!("[[step]]\n{BURST}\n[[step]]\naction = 'idle'\nduration = 30\n[[step]]\n{BURST}");
    for name in ["a.iodyno", "b.iodyno"] {
        with_a_gap(&lab, &plan);
        lab.shell(&format!("mv s.iodyno {name}"));
    }
    let gate = lab.iodyno("report a.iodyno --vs b.iodyno --fail-if-worse iops=50%").exits(1);
    assert!(gate.out.starts_with("NOT JUDGED") && gate.out.contains("recovers"), "{}", gate.out);
}

#[test]
fn a_rate_is_carried_in_the_steady_stretch_and_in_the_last_part_of_a_period() {
    let lab = Lab::new();
    let settles = |flags: &str| {
        let run = format!("run sim:ssd --read 0 --until-steady --round 5s --seed 1 --json {flags}");
        verdict(&lab.iodyno(&run).json()).clone()
    };
    // The drive ends at 13.5k IOPS.
    assert_ne!(settles("--rate 15400 --min-fills 4"), "pass");
    assert_ne!(settles("--rate 14500"), "pass");
    assert_eq!(settles("--rate 13000"), "pass");

    let writes = "[[step]]\nread = 0\npattern = 'sequential'\nbs = '128k'\nrate = 1000";
    let limit = "finding = { kind = 'limits', every = '1s', at_most = { p99 = '500ms' } }";
    for (duration, deserved) in [("17.5s", "pass"), ("18.99s", "fail")] {
        let plan = format!("{writes}\nduration = '{duration}'\n{limit}");
        assert_eq!(judged(&lab, "sim:consumer --seed 1", &plan), deserved, "{duration}");
    }
}

#[test]
fn each_stream_carries_its_load_where_no_limit_or_track_is_on_it() {
    let lab = Lab::new();
    let periods = "[[step]]\nduration = 20\nfinding = { kind = 'limits', every = '1s', at_most = { 'late.p99' = '2s' } }\n\
        stream = [{ name = 'late', read = 0, rate = 200, delay = 10 }, { read = 0, rate = '5k', qd = 2 },\
        { read = 0, bs = '1M', qd = 64, delay = 2, duration = 1 }]";
    assert_eq!(judged(&lab, "sim:ssd --seed 1", periods), "fail");

    let rounds = "[[step]]\naction = 'fill'\n[[step]]\nduration = 1\nrepeat = 'until-steady'\nmust_settle = true\n\
        track = [{ read = 100, metric = 'iops' }]\nstep = [{ read = 0, rate = '500k' }, { read = 100 }]";
    assert_eq!(judged(&lab, SMALL, rounds), "not_judged");

    let hold = "[[step]]\naction = 'fill'\n[[step]]\nduration = 150\n\
        finding = { kind = 'limits', every = '10s', at_most = { 'r.mean' = '5ms' } }\n\
        stream = [{ name = 'r', rate = '1k', hold = 'p50=100us' }, { read = 0, qd = 32, delay = 10, duration = 70 }]";
    assert_eq!(judged(&lab, "sim:ssd --size 256M --seed 1", hold), "not_judged");
}

#[test]
fn a_rate_of_a_few_large_ios_is_carried_only_if_the_drive_did_that_much() {
    let lab = Lab::new();
    // The drive does 186 MB/s.
    for (flags, deserved) in [
        ("--bs 256M --rate 260MB/s --duration 2", "fail"),
        ("--bs 256M --rate 1GB/s --duration 250ms", "fail"),
        ("--bs 16M --rate 200MB/s --duration 1", "fail"),
        ("--bs 64M --rate 150MB/s --duration 1", "pass"),
    ] {
        let run = format!("run sim:ssd --seed 1 --read 0 --require 'max<=10s' --json {flags}");
        assert_eq!(verdict(&lab.iodyno(&run).json()), deserved, "{flags}");
    }
    let run = "run sim:ssd --seed 1 --read 0 --require 'max<=10s' --bs 256M --rate 280MB/s --duration 1";
    assert!(lab.iodyno(run).exits(1).out.contains("reached 65"));
}

#[test]
fn a_meter_that_is_over_its_range_or_stops_early_in_a_short_step_meets_no_limit_on_watts() {
    let lab = Lab::new();
    let run = "run sim:null --rate 500 --duration 3 --require 'watts<=5' --json --power-cmd";
    for meter in [
        "while sleep 0.2; do echo 2; echo OL; done",
        "echo 2; sleep 0.2; echo 2; sleep 0.4; echo 2; sleep 20",
    ] {
        assert_eq!(verdict(&lab.iodyno(&format!("{run} '{meter}'")).json()), "not_judged", "{meter}");
    }
}

#[test]
fn a_most_speed_is_not_met_by_the_time_in_which_its_streams_did_not_run() {
    let writer = "{ read = 0, rate = '3k', duration = 1 }";
    let plan = format!(
        "[[step]]\naction = 'fill'\n[[step]]\nduration = 10\nrequire = 'write.iops<=1500'\nstream = [{{ rate = 100 }}, {writer}, {writer}]"
    );
    assert_eq!(judged(&Lab::new(), SMALL, &plan), "not_judged");
}

#[test]
fn a_search_names_no_depth_that_its_load_never_held() {
    let lab = Lab::new();
    for (keys, most) in
        [("bytes = '32M'\nbs = '1M'", 32.0), ("duration = 1\nthink = '1ms'\nthink_every = 16", 16.0)]
    {
        let search = "search = { dial = 'qd', from = 1, to = 1024 }\nrequire = 'max<=100ms'";
        let json =
            lab.run_plan(SMALL, &format!("[[step]]\naction = 'fill'\n[[step]]\n{keys}\n{search}")).json();
        let found = finding(&json, "search");
        assert!(
            number(&found["value"]) <= most && found["message"].to_string().contains("at least"),
            "{found}"
        );
    }
}

#[test]
fn trims_do_not_make_up_a_bandwidth_and_a_gate_sees_a_measured_fill() {
    let lab = Lab::new();
    let streams = "stream = [{ read = 0, rate = '10MB/s' }, { trim = 100, bs = '16M', rate = 20 }]";
    let plan = |limit: &str| format!("[[step]]\nduration = 2\nrequire = '{limit}>=300MB/s'\n{streams}");
    assert_eq!(judged(&lab, SMALL, &plan("bandwidth")), "not_judged");
    assert_eq!(judged(&lab, SMALL, &plan("trim.bandwidth")), "pass");

    let fill = "[[step]]\naction = 'fill'\nprecondition = false\n[[step]]\naction = 'idle'\nduration = 90\n[[step]]\nduration = 1";
    lab.run_plan("sim:consumer --size 256M --record a", fill).exits(0);
    lab.run_plan("sim:consumer:cache=64M --size 256M --record b", fill).exits(0);
    assert!(lab.iodyno("report a --vs b --fail-if-worse iops=10%").exits(1).out.starts_with("FAIL"));
}

#[test]
fn an_early_kill_takes_neither_blank_reads_nor_a_last_flush_out_of_the_verdict() {
    let killed_and_resumed = |lab: &Lab, flags: &str| {
        cut_off(lab, flags, Signal::KILL);
        lab.iodyno("resume live.iodyno --allow-writes --json").exits(1).json()
    };
    let lab = Lab::new();
    // It reads holes for its first second, and only data after the kill.
    lab.shell(
        "truncate -s 8M f; dd if=/dev/urandom of=f bs=64k seek=16 count=112 conv=notrunc,fsync status=none",
    );
    let resumed =
        killed_and_resumed(&lab, "run f --pattern sequential --rate 300 --duration 6 --require 'max<=9s'");
    assert!(
        resumed["targets"][0]["segments"][0]["warnings"].to_string().contains("unwritten"),
        "{resumed:#}"
    );

    let lab = Lab::new();
    lab.write(
        "p.toml",
        "[[step]]\nread = 0\nrate = 100\nduration = 6\nend_fsync = true\nrequire = 'iops>=1'",
    );
    assert_eq!(verdict(&killed_and_resumed(&lab, "run f --size 1M --plan p.toml")), "not_judged");
}

#[test]
fn a_gate_does_not_hold_cached_reads_against_those_after_a_drop() {
    let lab = Lab::new();
    for (name, drops) in [("a", true), ("b", false)] {
        let plan = format!("[[step]]\nbuffered = true\nios = 200\ndrop_cache = {drops}");
        lab.run_plan(&format!("f --size 1M --record {name}"), &plan).exits(0);
    }
    let gate = lab.iodyno("report a --vs b --fail-if-worse iops=99%").exits(1);
    assert!(gate.out.contains("drops of the cache"), "{}", gate.out);
}

#[test]
fn a_gate_passes_neither_a_steady_stretch_of_blank_reads_nor_the_latency_of_a_missed_rate() {
    let lab = Lab::new();
    let plan = "[[step]]\naction = 'fill'\nsize = '248M'\n[[step]]\npattern = 'sequential'\nrate = 1250\n\
        until_steady = true\nmin_duration = 52\nround = '400ms'";
    for name in ["a", "b"] {
        lab.run_plan(&format!("sim:ssd --size 256M --record {name}"), plan);
    }
    let gate = lab.iodyno("report a --vs b --fail-if-worse 50%").exits(1);
    assert!(gate.out.contains("never written"), "{}", gate.out);

    let writes = "--read 0 --pattern sequential --bs 128k --rate 400MB/s --duration 1";
    lab.iodyno(&format!("run sim:consumer {writes} --record c"));
    lab.iodyno(&format!("run sim:consumer:cache=256M {writes} --record d"));
    let gate = lab.iodyno("report c --vs d --fail-if-worse p50=50%").exits(1);
    assert!(gate.out.contains("missed the rate"), "{}", gate.out);
}

#[test]
fn a_trace_drops_nothing_that_it_inherits() {
    let lab = Lab::new();
    lab.write("log", "fio version 3 iolog\n0 f add\n0 f read 0 4096\n9000 f write 0 4096\n");
    lab.write("step.toml", "[[step]]\ntrace = 'log'");
    lab.write("stream.toml", "[[step]]\ndsync = true\n[[step.stream]]\ntrace = 'log'");
    for flags in ["step.toml --verify", "step.toml --fdatasync 1", "step.toml --rate 5", "stream.toml"] {
        lab.refused(&format!("run {SMALL} --plan {flags}"), "would inherit");
    }
    for (flags, ios) in [("--qd 2", 2), ("--read 100", 1)] {
        let json = lab.iodyno(&format!("run {SMALL} --plan step.toml --json {flags}")).json();
        assert_eq!(json["targets"][0]["steps"][0]["ios"], ios, "{flags}");
    }
}

#[test]
fn a_stream_that_is_named_for_an_operation_does_not_borrow_anothers_figures() {
    let lab = Lab::new();
    lab.write(
        "p.toml",
        "[[step]]\nduration = 1\nrequire = 'read.iops>=50k'\nstream = [{ name = 'read' }, { qd = 32 }]",
    );
    lab.refused(&format!("run {SMALL} --plan p.toml"), "rename that stream");
}
