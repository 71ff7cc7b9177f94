//! Replaying traces, on files and the simulator. Watching and capturing need root, and are in `watching`.

use crate::support::*;
use rustix::process::Signal;

/// So many I/Os, a millisecond apart: reads of 4 KiB, and every fourth a write of 8 KiB to a place of its own.
fn write_trace(lab: &Lab, ios: u64) {
    let mut log = String::from("fio version 3 iolog\n0 /dev/sda add\n0 /dev/sda open\n");
    for number in 0..ios {
        let action = if number % 4 == 3 { "write" } else { "read" };
        let len = if number % 4 == 3 { 8192 } else { 4096 };
        log += &format!("{} /dev/sda {action} {} {len}\n", number * 1000, number * 8192);
    }
    lab.write("t.log", log);
}

fn played(summary: &serde_json::Value) -> f64 {
    segments(summary).iter().map(|segment| number(&segment["ios"])).sum()
}

#[test]
fn a_minute_is_played_whole_and_on_time_at_any_speed() {
    let lab = Lab::new();
    write_trace(&lab, 60_001);
    for (flags, seconds) in [("", 60.0), ("--speed 4x --threads 3", 15.0)] {
        let summary = lab.run(&format!("sim:ssd --trace t.log {flags}"));
        let segment = &segments(&summary)[0];
        assert_eq!((number(&segment["read"]["ios"]), number(&segment["write"]["ios"])), (45_001.0, 15_000.0));
        assert_near(number(&segment["duration_s"]), seconds, 0.001);
        assert!(segment["read"]["response_us"]["p99"].is_number());
        assert_eq!(finding(&summary, "replay")["replays"][0]["kept_up"], true);
    }
}

#[test]
fn a_replay_that_falls_behind_says_so_and_passes_no_limit() {
    let lab = Lab::new();
    write_trace(&lab, 20_000);
    let run = |speed| {
        lab.iodyno(&format!("run sim:ssd --trace t.log --speed {speed} --qd 1 --require 'max<=1s' --json"))
    };
    let summary = run(5000).exits(1).json();
    assert!(verdict(&summary) == "fail" && warnings(&segments(&summary)[0]).contains(&"behind_rate"));
    assert_eq!(
        (played(&summary), &finding(&summary, "replay")["replays"][0]["kept_up"]),
        (20_000.0, &false.into())
    );
    assert_ne!(verdict(&run(1).json()), "fail");
}

#[test]
fn a_trace_grants_nothing_and_writes_only_where_it_says() {
    let lab = Lab::new();
    write_trace(&lab, 200);
    lab.shell("head -c 1M /dev/urandom > precious");
    let before = lab.read("precious");
    lab.refused("run precious --trace t.log", "--read 100");
    for engine in ["uring", "sync"] {
        let summary = lab.run(&format!("precious --trace t.log --read 100 --engine {engine} --qd 8"));
        assert!(played(&summary) == 150.0 && lab.read("precious") == before);
    }
    let summary = lab.run("precious --trace t.log --allow-writes");
    assert_eq!(finding(&summary, "replay")["folded_ios"], 200 - 128);
    let after = lab.read("precious");
    for (number, (was, is)) in before.chunks(8192).zip(after.chunks(8192)).enumerate() {
        assert_eq!(was != is, number % 4 == 3, "block {number}");
    }
}

#[test]
fn what_does_not_go_with_a_trace_is_refused() {
    let lab = Lab::new();
    write_trace(&lab, 10);
    lab.write("bad.log", "fio version 3 iolog\n0 f read 0 512\n1 f raed 0 512\n");
    for (flags, words) in [
        ("--trace t.log --bs 8k", "chooses its own I/Os"),
        ("--trace t.log --rate 5", "give it a speed"),
        ("--trace t.log --read 50", "its own mix"),
        ("--trace t.log --speed 0", "from 0.001"),
        ("--trace t.log --verify", "does not go with it"),
        ("--trace bad.log", "bad.log: line 3"),
        ("--trace missing", "No such file"),
    ] {
        lab.refused(&format!("run sim:ssd {flags}"), words);
    }
}

#[test]
fn a_plan_sweeps_the_speed_and_its_export_does_the_same() {
    let lab = Lab::new();
    write_trace(&lab, 1001);
    lab.write(
        "plan.toml",
        "[[step]]\nspeed = [1, 2]\nwarmup = '3s'\ntrace = 't.log'\nadd = 'other rate 100'\n",
    );
    let first = lab.run("sim:ssd --plan plan.toml --record s.iodyno");
    lab.shell("iodyno export s.iodyno --as plan > again.toml");
    for summary in [first, lab.run("sim:ssd --plan again.toml")] {
        for (segment, seconds) in segments(&summary).iter().zip([1.0, 0.5]) {
            assert_eq!(segment["streams"][0]["ios"], 1001);
            assert_near(number(&segment["streams"][0]["duration_s"]), seconds, 0.01);
        }
    }
}

#[test]
fn the_dial_and_a_pause_go_on_from_the_same_place() {
    let lab = Lab::new();
    write_trace(&lab, 60_000);
    let mut terminal = Terminal::open(&lab, "run sim:null --trace t.log --record s.iodyno");
    terminal.expect("speed ×1").expect(" left").press("+").expect("speed ×1.2");
    terminal.press(" ").expect("PAUSED").press(":trace off\r").expect("ends with its trace");
    terminal.press(":speed 100\r ").exits(0);
    let summary = lab.closed();
    assert!(played(&summary) == 60_000.0 && segments(&summary).len() > 1);
}

#[test]
fn a_pause_in_a_lull_leaves_the_rest_of_the_lull() {
    let lab = Lab::new();
    lab.write("t.log", "fio version 3 iolog\n0 f read 0 512\n600000000 f read 0 512\n");
    let mut terminal = Terminal::open(&lab, "run sim:null --trace t.log --record s.iodyno");
    terminal.expect(" left").press(" ").expect("PAUSED").press(":speed 300\r ").exits(0);
    let summary = lab.closed();
    let time_at = |segment: &serde_json::Value| {
        let speed: f64 = segment["streams"][0]["settings"]["speed"].as_str().unwrap().parse().unwrap();
        number(&segment["duration_s"]) * speed
    };
    assert!(played(&summary) == 2.0 && segments(&summary).iter().map(time_at).sum::<f64>() > 599.0);
}

#[test]
fn a_burst_between_two_ticks_counts_in_full_and_each_target_says_what_it_folded() {
    let lab = Lab::new();
    let burst = "5000 f read 8000000000 4096\n".repeat(13_000);
    lab.write("t.log", format!("fio version 3 iolog\n0 f read 0 512\n{burst}2000000 f read 0 512\n"));
    let ran = lab.iodyno("run sim:ssd sim:ssd --trace t.log --qd 1 --record s.iodyno").exits(0);
    assert_eq!(ran.out.matches("13,000 folded").count(), 2, "{}", ran.out);
    let summary = lab.closed();
    let from_due_s = number(&segments(&summary)[0]["read"]["response_us"]["max"]) / 1e6;
    assert_near(number(&finding(&summary, "replay")["replays"][0]["most_behind_s"]), from_due_s, 0.01);
}

#[test]
fn a_replay_that_is_stopped_is_resumed_only_with_the_same_trace() {
    let lab = Lab::new();
    write_trace(&lab, 6000);
    let child = lab.start("run own --size 8M --trace t.log");
    signal(child.id(), Signal::TERM);
    let status = finish(child).status;
    if status == 0 {
        // The host was so slow that the trace ended first.
        return;
    }
    lab.shell("mv t.log kept; head -n -1 kept > t.log");
    lab.refused("resume live.iodyno", "has changed");
    lab.shell("mv kept t.log");
    assert_eq!(played(&lab.iodyno("resume live.iodyno --json").exits(0).json()), 6000.0);
}

#[test]
fn scale_turns_a_trace_and_the_streams_beside_it() {
    let lab = Lab::new();
    write_trace(&lab, 1001);
    let step = "[[step]]\naction = 'fill'\n[[step]]\ntrace = 't.log'\nadd = 'other rate 100'\n";
    for turn in ["scale = [2, 4]", "search = { dial = 'scale', from = 2, to = 4 }"] {
        let summary = lab.run_plan("sim:ssd --size 8M", &format!("{step}{turn}\n")).exits(0).json();
        assert_eq!(segments(&summary).len(), 3);
        assert_eq!(finding(&summary, "replay")["played_ios"], 1001, "those of one playing");
        for (segment, scale) in segments(&summary)[1..].iter().zip([2.0, 4.0]) {
            assert_near(number(&segment["streams"][0]["duration_s"]), 1.0 / scale, 0.01);
            assert_near(number(&segment["streams"][1]["iops"]), 100.0 * scale, 0.05);
        }
    }
    for (turn, words) in [("scale = 0", "0.001 to 1M"), ("search = { dial = 'rate', from = 2 }", "no rate")] {
        lab.write("bad.toml", format!("[[step]]\ntrace = 't.log'\n{turn}\n"));
        lab.refused("run sim:ssd --plan bad.toml", words);
    }
}

#[test]
fn public_traces_play_with_or_without_a_header_and_several_disks_need_a_choice() {
    let lab = Lab::new();
    let msr = "128166372003061629,hm,1,Read,8192,4096,1331\n128166372023061629,hm,1,Write,16384,8192,20000\n";
    let alibaba = "7,R,8192,4096,1577808000000626\n7,W,16384,8192,1577808002000626\n";
    let headed = format!(
        "\u{feff}Timestamp, Hostname, DiskNumber, Type, Offset, Size, ResponseTime\r\n{}",
        msr.to_uppercase()
    );
    for text in [msr, alibaba, &headed, &format!("device_id,opcode,offset,length,timestamp\n{alibaba}")] {
        lab.write("t.csv", text);
        let summary = lab.run("sim:ssd --trace t.csv");
        assert_eq!(played(&summary), 2.0, "{text}");
        assert_near(number(&segments(&summary)[0]["duration_s"]), 2.0, 0.01);
        assert_near(number(&segments(&summary)[0]["write"]["bytes_per_s"]), 4096.0, 0.01);
    }
    lab.write("t.csv", format!("{msr}128166372003061629,web,0,Read,0,512,5\n"));
    lab.refused("run sim:ssd --trace t.csv", "hm_1 (2 I/Os), web_0 (1 I/O)");
    lab.refused("run sim:ssd --trace t.csv --trace-disk hm_2", "choose from hm_1");
    assert_eq!(played(&lab.run("sim:ssd --trace t.csv --trace-disk web_0")), 1.0);
    let original = finding(&lab.run("sim:ssd --trace t.csv --trace-disk HM_1"), "replay")["original"].clone();
    assert_near(number(&original["write"]["latency_us"]["max"]), 2000.0, 1e-6);
}

#[test]
fn at_full_speed_a_trace_goes_as_fast_as_its_depth_lets_it() {
    let lab = Lab::new();
    write_trace(&lab, 6000);
    let time_at = |depth: u32| {
        let summary = lab.run(&format!("sim:ssd --trace t.log --speed max --qd {depth}"));
        assert_eq!(played(&summary), 6000.0);
        number(&segments(&summary)[0]["duration_s"])
    };
    assert!(time_at(1) < 2.0 && time_at(8) < time_at(1) * 0.7);
}

#[test]
fn blkparse_may_have_only_completions_and_a_summary_by_program() {
    let lab = Lab::new();
    let completions = "8,0 1 1 0.000000000 0 C R 2048 + 8 [0]\n8,0 1 2 0.500000000 0 C WS 4096 + 16 [0]\n";
    lab.write("t.txt", format!("{completions}fio (21269, ...)\n Reads Queued: 0, 0KiB\n"));
    assert_eq!(played(&lab.run("sim:ssd --trace t.txt")), 2.0);
}

#[test]
fn a_trace_that_slows_down_has_no_cliff_and_its_summary_keeps_whole_pairs() {
    let lab = Lab::new();
    let mut log = String::from("fio version 3 iolog\n0 x add\n0 x open\n");
    for io in 0..6000u64 {
        let at_us = io * 2000 + io.saturating_sub(4000) * 8000;
        let kind = ["read", "trim", "sync"].get(io as usize % 100).unwrap_or(&"write");
        log += &format!("{at_us} x {kind} {} 4096\n", io * 4096);
    }
    lab.write("log", log);
    let summary = lab.shell("iodyno run sim:ssd --trace log");
    assert!(!summary.contains("cliff"), "{summary}");
    assert!(summary.contains(", original"), "{summary}");
    assert_eq!(summary.matches(", original").count(), summary.matches(", replay").count(), "{summary}");
}
