//! Several streams: from flags, from keys, at different times, and back out as a plan.

use crate::support::*;
use serde_json::Value;

fn settings(summary: &Value) -> Vec<Vec<[&Value; 2]>> {
    let of_stream = |stream| -> [&Value; 2] { [Value::get(stream, "name").unwrap(), &stream["settings"]] };
    segments(summary)
        .iter()
        .map(|segment| list(&segment["streams"]).iter().map(of_stream).collect())
        .collect()
}

#[test]
fn keys_add_turn_and_drop_a_stream_and_the_export_repeats_it() {
    let lab = Lab::new();
    let mut terminal = Terminal::open(&lab, "run sim:ssd --size 64M --rate 2k --record s.iodyno");
    terminal.expect("at 2k IOPS").wait(0.6).press("w\r").expect("add writer at 10.0 MB/s").wait(0.6);
    terminal.press("+").expect("writer at 12.0 MB/s").wait(0.6).press(":writer rate 80MB/s\r");
    terminal
        .expect("writer at 80.0 MB/s")
        .wait(0.6)
        .press("3")
        .expect("main's latency against writer's rate");
    terminal.press("x\r").expect("Latency against IOPS").wait(0.6).press("q").exits(0);
    let summary = lab.closed();
    let labels: Vec<&Value> = segments(&summary).iter().map(|segment| &segment["label"]).collect();
    let alone = "rand read 4k at 2k IOPS";
    assert_eq!(
        labels,
        [alone, "add writer at 10.0 MB/s", "writer at 12.0 MB/s", "writer at 80.0 MB/s", alone]
    );
    let plan = lab.iodyno("export s.iodyno --as plan").exits(0).out;
    assert_eq!(
        settings(
            &lab.run_plan("sim:ssd", &plan.replace("offset", "#").replace("\nsize", "\n#")).exits(0).json()
        ),
        settings(&summary)
    );
}

#[test]
fn an_added_stream_cannot_pass_the_guard_without_the_typed_word() {
    let lab = Lab::new();
    lab.shell("head -c 2M /dev/urandom > precious");
    let before = lab.read("precious");
    lab.refused("run precious --add 'writer read 0'", "--allow-writes");
    let mut terminal = Terminal::open(&lab, "run precious --rate 100");
    terminal
        .expect("read-only")
        .press("T\r")
        .expect("Are you sure?")
        .press("y\r")
        .expect("nothing was changed");
    terminal.wait(0.3).press("q").exits(0);
    assert_eq!(lab.read("precious"), before);
}

#[test]
fn a_late_stream_is_measured_over_its_own_time_and_no_latency_is_blended() {
    let lab = Lab::new();
    let flags = "sim:ssd --rate 1000 --add 'late read 0 bs 1M rate 100 delay 2.5s' --duration 4";
    let summary = lab.run(flags);
    let [main, late] = list(&segments(&summary)[0]["streams"]) else { panic!("{summary}") };
    assert_eq!([&main["ios"], &late["ios"]], [4000, 150]);
    assert_eq!([&main["iops"], &late["iops"], &late["duration_s"]], [1000.0, 100.0, 1.5]);
    assert!(!warnings(&segments(&summary)[0]).contains(&"behind_rate"));
    let text = lab.iodyno(&format!("run {flags}")).exits(0).out;
    let row =
        |words: &str| text.lines().find(|line| line.contains(words)).unwrap_or_else(|| panic!("{text}"));
    assert!(
        !row("  main at 1k IOPS + late").contains("µs") && row("  main: rand read").contains("µs"),
        "{text}"
    );
    lab.refused("run sim:ssd --add 'late delay 20s'", "longer --duration");
}

#[test]
fn fio_jobs_start_at_their_own_times() {
    let lab = Lab::new();
    let job =
        "[global]\nrw=randread\nrate_iops=100\ntime_based\n[a]\nruntime=2\n[b]\nstartdelay=3\nruntime=1\n";
    lab.write("job.fio", job);
    let summary = lab.run("sim:ssd --plan job.fio");
    let step = &segments(&summary)[0];
    assert_eq!(
        [&step["duration_s"], &step["streams"][0]["iops"], &step["streams"][1]["iops"]],
        [4.0, 100.0, 100.0]
    );
    assert_eq!([&step["streams"][0]["ios"], &step["streams"][1]["ios"]], [200, 100]);
}

#[test]
fn a_rate_may_be_a_share_of_an_earlier_step() {
    let lab = Lab::new();
    let plan = "[[step]]\nlabel = 'Peak'\nread = 0\nqd = 8\nduration = 1\n[[step]]\nread = 0\nrate = '25 % of peak'\nduration = 1\n";
    let summary = lab.run_plan("sim:ssd", plan).exits(0).json();
    assert_near(number(&segments(&summary)[1]["iops"]), number(&segments(&summary)[0]["iops"]) / 4.0, 0.01);
    lab.write("wrong.toml", plan.replace("of peak", "of peek"));
    lab.refused("run sim:ssd --plan wrong.toml", "did you mean \"Peak\"?");
}

#[test]
fn zipf_makes_a_few_parts_of_the_map_hot() {
    let summary = Lab::new().run("sim:ssd --zipf 2 --threads 2 --rate 20k --duration 1");
    let hottest =
        list(&summary["targets"][0]["map"]).iter().map(|part| number(&part["ios"])).fold(0.0, f64::max);
    // The first rank has 6 / pi^2 of the I/Os, whichever thread draws it.
    assert!((0.59..0.8).contains(&(hottest / 20_000.0)), "{hottest}");
}

#[test]
fn the_far_percentiles_are_given_once_there_are_enough_ios() {
    let summary = Lab::new().run("sim:ssd --rate 200k --duration 1");
    let latency = &segments(&summary)[0]["read"]["latency_us"];
    assert!(number(&latency["p99_999"]) <= number(&latency["max"]) && latency["p99_9999"].is_null());
}

#[test]
fn a_delayed_writer_passes_the_guard_again_before_it_writes() {
    let lab = Lab::new();
    let child = lab.start("run data --size 2M --rate 100 --add 'late read 0 delay 8s' --duration 10");
    lab.shell(
        "head -c 2M /dev/urandom > new; dd if=new of=data conv=notrunc,fsync status=none; chmod 600 data",
    );
    assert_ne!(finish(child).status, 0);
    assert!(lab.read("data") == lab.read("new"));
}

#[test]
fn a_share_leaves_out_the_trims_and_the_delay_of_the_step_that_it_names() {
    let plan = "[[step]]\nlabel = 'peak'\nrate = 1000\nduration = 4\nadd = ['late rate 1000 delay 2s', 'trims trim 100 bs 1M rate 50']\n
                [[step]]\nrate = '50% of peak'\nduration = 1\n";
    let summary = Lab::new().run_plan("sim:ssd", plan).exits(0).json();
    assert_near(number(&segments(&summary)[1]["iops"]), 1000.0, 0.01);
}

#[test]
fn a_paced_reader_is_not_charged_for_the_time_that_a_writer_overruns() {
    let flags = "--rate 1000 --add 'writer read 0 bs 16M qd 64' --duration 2";
    let summary = Lab::new().run(&format!("sim:ssd {flags}"));
    let reader = &segments(&summary)[0]["streams"][0];
    assert!(number(&segments(&summary)[0]["duration_s"]) > 2.2, "{}", segments(&summary)[0]["duration_s"]);
    assert!(number(&reader["iops"]) > number(&reader["ios"]) / 2.2, "{reader}");
}
