//! Presets that answer a question, `--require`, and what a report leads with.

use crate::support::*;
use serde_json::Value;

fn labelled<'a>(summary: &'a Value, label: &str) -> Vec<&'a Value> {
    segments(summary).iter().filter(|segment| segment["label"] == label).collect()
}

#[test]
fn etcd_appends_to_a_file_that_was_never_written_and_judges_the_flush() {
    let lab = Lab::new();
    let summary = lab.iodyno("run log --preset etcd --shorten 50 --json").json();
    let segment = &segments(&summary)[0];
    assert_eq!([&segment["ios"], &segment["flushes"]], [200, 200]);
    let log = lab.read("log");
    assert!(
        log.len() == 22 << 20 && log[200 * 2300..].iter().all(|byte| *byte == 0),
        "it was written through"
    );
    let etcd = finding(&summary, "etcd");
    let p99 = number(&segment["flush_latency_us"]["p99"]);
    assert_near(number(&etcd["limits"][0]["worst"]), p99, 1e-4);
    assert_eq!(etcd["passed"], p99 <= 10_000.0);
    lab.write("theirs", vec![7; 22 << 20]);
    lab.refused("run theirs --preset etcd", "--allow-writes");
    assert!(lab.read("theirs").iter().all(|byte| *byte == 7));
}

#[test]
fn the_fastest_way_is_named_only_where_its_repeats_stand_clear() {
    let lab = Lab::new();
    let plan = |second: u32| {
        format!(
            "[[step]]\nread = 0\nduration = 1\nrepeat = 3\nfinding = {{ kind = 'fastest' }}\n\
             [[step.step]]\nlabel = 'one'\nrate = 1000\n[[step.step]]\nlabel = 'other'\nrate = {second}"
        )
    };
    let clear = lab.run_plan("sim:ssd", &plan(2000)).exits(0).json();
    assert_eq!(list(&finding(&clear, "fastest")["fastest"]), ["other"]);
    let close = lab.run_plan("sim:ssd", &plan(1010)).exits(0).json();
    assert!(finding(&close, "fastest")["message"].as_str().unwrap().contains("this run cannot tell"));
    let ceph = lab.run("--size 8M --preset ceph --shorten 100");
    assert!(labelled(&ceph, "fsync, cache off").is_empty() && departures(&ceph).contains(&"points_dropped"));
}

#[test]
fn crystal_shows_the_best_of_three_runs_with_all_reads_first() {
    let summary = Lab::new().run("sim:ssd --size 256M --preset crystal --shorten 50 --seed 1");
    let runs = labelled(&summary, "SEQ1M Q8T1");
    let reads: Vec<f64> = runs.iter().map(|run| number(&run["streams"][0]["read_pct"])).collect();
    assert_eq!(reads, [100.0, 100.0, 100.0, 0.0, 0.0, 0.0]);
    let best = runs[..3].iter().map(|run| number(&run["bytes_per_s"])).fold(0.0, f64::max);
    let table = &finding(&summary, "crystal")["table"];
    assert_eq!([&table["columns"][1], &table["rows"][0][0]], ["Read MB/s", "SEQ1M Q8T1"]);
    assert_eq!(table["rows"][0][1], format!("{:.0}", best / 1e6));
    assert!(departures(&summary).contains(&"differs"));
}

#[test]
fn a_data_sheet_is_judged_only_in_the_figures_that_are_given() {
    let lab = Lab::new();
    let run = |flags: &str| {
        lab.iodyno(&format!(
            "run sim:ssd --size 256M --preset datasheet --shorten 300 --seed 1 --json {flags}"
        ))
    };
    let plain = run("").exits(0).json();
    assert!(verdict(&plain).is_null() && labelled(&plain, "settle").is_empty());
    let iops = number(&labelled(&plain, "random read")[0]["iops"]).round();
    let short = run(&format!("--set rand_read={} --set 'read_latency=1 ms'", iops * 1.02)).exits(1).json();
    assert_eq!(
        [&finding(&short, "rand_read")["verdict"], &finding(&short, "read_latency")["verdict"]],
        ["fail", "pass"]
    );
    run(&format!("--set rand_read={} --set margin=5%", iops * 1.02)).exits(0);
    lab.refused("run sim:ssd --preset datasheet --set seq_read=7000", "200MB/s");
    let steps = lab.iodyno("run sim:ssd --preset datasheet --precondition full --dry-run --json").json();
    let place = |label: &str| list(&steps["steps"]).iter().position(|step| step["label"] == label).unwrap();
    assert!(place("sequential write") < place("settle") && place("settle") < place("random write"));
}

#[test]
fn each_measured_step_must_meet_what_is_required() {
    let lab = Lab::new();
    let rates = "[[step]]\naction = 'fill'\n[[step]]\nread = [100, 0]\nrate = ['1k', '3k']\nduration = 1";
    let run = |limits: &str| lab.run_plan(&format!("sim:ssd --size 64M --require '{limits}'"), rates);
    assert_eq!(verdict(&run("iops>=990, read.max<=10ms, write.p99<=10ms").exits(0).json()), "pass");
    let failed = run("iops>=2k").exits(1).json();
    assert_eq!(verdict(&failed), "fail");
    assert_near(number(&finding(&failed, "limits")["limits"][0]["worst"]), 1000.0, 0.01);
    for (limits, cause) in
        [("trim.max<=1s", "no step"), ("p99.999<=1s", "100,000 I/Os"), ("iops", "in quotes")]
    {
        let ran = run(limits).exits(2);
        assert!(ran.err.contains(cause), "{limits}: {}", ran.err);
    }
    let cut = lab.run_plan("sim:ssd --size 64M --require 'iops>=1' --duration 2", rates).exits(1).json();
    assert_eq!(verdict(&cut), "not_judged");
    let in_plan =
        lab.run_plan("sim:ssd --size 64M", &format!("{rates}\nrequire = 'iops>=2k'")).exits(1).json();
    assert_eq!(verdict(&in_plan), "fail");
}

#[test]
fn a_requirement_may_name_a_stream() {
    let load = "run sim:ssd --read 0 --rate 2k --add 'log read 0 rate 100' --duration 2 --json --require";
    let lab = Lab::new();
    lab.iodyno(&format!("{load} 'iops>=2k,main.iops>=1.9k'")).exits(0);
    lab.iodyno(&format!("{load} 'log.iops>=1k'")).exits(1);
}

#[test]
fn the_time_before_the_cliff_does_not_carry_a_limit() {
    let run =
        "run sim:ssd --read 0 --qd 32 --round 5s --until-steady --no-record --json --require 'iops>=16k'";
    let summary = Lab::new().iodyno(run).exits(1).json();
    assert!(number(&segments(&summary)[0]["iops"]) > 16_000.0 && verdict(&summary) == "fail");
}

#[test]
fn a_report_leads_with_the_answer_and_has_the_picture_that_its_plan_chose() {
    let lab = Lab::new();
    let text = lab.shell("iodyno run sim:ssd --size 256M --preset mixed --shorten 1000 --record s.iodyno");
    assert!(text.starts_with("At QD 128 it does") && text.lines().count() < 24, "{text}");
    assert_eq!(lab.shell("iodyno report s.iodyno --steps | grep -cE '^ +[0-9]+  rand .* QD (32|128)'"), "22");
    let page = lab.shell("iodyno report s.iodyno --html s.html; cat s.html");
    let place = |words: &str| page.find(words).unwrap_or_else(|| panic!("no {words}"));
    let order =
        ["id=\"answer\"", "id=\"caveats\"", "<b>IOPS against read share", "Every mix", "id=\"time-1\""];
    assert!(order.map(place).is_sorted() && !page.contains("knee"));
    let summary = lab.recorded("s.iodyno").unwrap();
    let points = list(&finding(&summary, "table")["table"]["rows"]);
    place(&format!("<title>QD 32, read share 70%: {} IOPS</title>", points[3][1].as_str().unwrap()));
}

#[test]
fn a_knee_is_marked_only_between_depths_on_both_sides_of_it() {
    let lab = Lab::new();
    let has_knee = |depths: &str| {
        let plan = format!("[[step]]\naction='fill'\n[[step]]\nqd={depths}\nduration='200ms'");
        lab.run_plan("sim:ssd --size 64M --seed 1", &plan).exits(0);
        lab.shell("iodyno report --html s.html; cat s.html").contains("knee: QD")
    };
    assert_eq!(["[1, 16, 512, 1024]", "[512, 768, 1024]", "[1, 2, 4]"].map(has_knee), [true, false, false]);
}

#[test]
fn a_preset_that_answers_takes_no_flag_that_would_change_its_load() {
    let lab = Lab::new();
    lab.refused("run sim:ssd --preset datasheet --trim 90", "--trim would change");
    lab.refused("run sim:ssd --preset etcd --dsync", "--dsync would change");
    lab.iodyno("run sim:ssd --preset crystal --entropy 50 --threads 2 --dry-run").exits(0);
}

#[test]
fn limits_hold_through_pauses_and_dials_and_from_when_they_are_added() {
    let lab = Lab::new();
    let mut paused = Terminal::open(&lab, "run sim:ssd --read 0 --duration 6 --require 'iops>=1'");
    paused.expect("IOPS").press(" ").expect("PAUSED").press(" ").exits(0).expect("PASS");

    let mut dialled = Terminal::open(&lab, "run sim:ssd --read 0 --qd 200 --require 'iops>=1'");
    dialled.expect("QD 200").wait(1.5).press(":qd 1\r").wait(1.5).press(":require p50<=1ms\r").wait(1.0);
    dialled.press("q").exits(0).expect("PASS");
}
