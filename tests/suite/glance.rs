//! What people are told first: the summary, a refusal, the picker, and findings that must not mislead.

use crate::support::*;

const SMALL: &str = "sim:ssd --size 64M --seed 1";
const FILL: &str = "[[step]]\naction = 'fill'\n";

#[test]
fn a_summary_fits_one_screen_with_its_answer_at_the_top() {
    let lab = Lab::new();
    let limits = "--set seq_read=1GB/s --set seq_write=1GB/s --set rand_read=50k --set read_latency=1ms";
    let cases = [
        ("datasheet", limits, "FAIL: sequential write"),
        ("peak-read", "", "rand read 4k: the knee"),
        ("crystal", "", "In sequence"),
    ];
    for (preset, flags, answer) in cases {
        lab.iodyno(&format!("run {SMALL} --preset {preset} --shorten 600 {flags} --record {preset}"));
        let mut terminal = Terminal::sized(&lab, &format!("report {preset}"), 80, 24);
        let screen = terminal.exits(0).expect("Ended after").text();
        assert!(screen.starts_with(answer), "{screen}");
        // The emulator joins a line that the terminal had to break.
        assert!(screen.lines().all(|line| line.chars().count() <= 80), "{screen}");
    }
}

#[test]
fn a_refusal_names_all_that_is_in_the_way_and_its_command_runs() {
    let lab = Lab::new();
    lab.write("my data", vec![7; 1 << 20]);
    let said = lab.iodyno("run 'my data' --size 1G --read 0 --duration 0.1").exits(2).err;
    assert!(said.contains("runs past the end") && said.contains("--allow-writes"), "{said}");
    assert_eq!(lab.read("my data"), vec![7; 1 << 20]);
    lab.shell(said.lines().last().unwrap());
    assert_ne!(lab.read("my data"), vec![7; 1 << 20]);
}

#[test]
fn a_refusals_command_names_the_same_file_or_is_not_given() {
    let lab = Lab::new();
    for name in ["a\tb", "-c"] {
        lab.write(name, vec![7; 1 << 20]);
    }
    let said = lab.iodyno("run 'a\tb' --read 0 --duration 0.1").exits(2).err;
    assert!(said.contains("--allow-writes") && !said.contains("iodyno run"), "{said}");
    let said = lab.iodyno("run --read 0 --duration 0.1 -- -c").exits(2).err;
    lab.shell(said.lines().last().unwrap());
    assert_ne!(lab.read("-c"), vec![7; 1 << 20]);
}

#[test]
fn a_summary_counts_the_failures_that_it_has_no_room_for() {
    let lab = Lab::new();
    let step =
        |iops: u32| format!("[[step]]\nread = 0\nrate = 500\nduration = '100ms'\nrequire = 'iops>={iops}'\n");
    let plan: String = (9000..9014).chain([100]).map(step).collect();
    lab.run_plan(&format!("{SMALL} --record many"), &plan).exits(1);
    let summary = lab.iodyno("report many").out;
    let shown = summary.lines().filter(|line| line.starts_with("FAIL")).count();
    assert!(summary.contains(&format!("of which {} failed", 14 - shown)), "{summary}");
    assert!(!summary.contains("PASS:"), "{summary}");
}

#[test]
fn the_screen_says_that_a_limit_was_missed_before_the_run_ends() {
    let lab = Lab::new();
    let mut terminal =
        Terminal::sized(&lab, &format!("run {SMALL} --read 0 --rate 500 --require 'iops>=9k'"), 80, 24);
    terminal
        .expect("no verdict yet")
        .expect("00:00:03")
        .press("+")
        .expect("a step missed a limit")
        .press("q")
        .exits(1);
}

#[test]
fn the_picker_filters_takes_any_folder_and_shows_its_command() {
    let lab = Lab::new();
    lab.shell("mkdir -p 'data/my db'");
    let mut terminal = Terminal::sized(&lab, "", 80, 24);
    terminal
        .expect("What do you want to know?")
        .press("ETCD")
        .expect("1 of 1")
        .expect("$ iodyno run DRIVE --preset etcd");
    terminal.press("\r").expect("Where?").press("./da").expect("./data").press("\t\x1b[B");
    terminal.expect("$ iodyno run './data/my db' --preset etcd").press("\x03").exits(0);
}

#[test]
fn the_picker_writes_to_a_users_file_only_after_the_word() {
    let lab = Lab::new();
    lab.write("precious", vec![7; 1 << 20]);
    let mut terminal = Terminal::open(&lab, "");
    terminal
        .expect("What do")
        .press("integrity\r")
        .expect("Where?")
        .press("./precious\r")
        .asks("would destroy");
    terminal.press("yes\r").expect("nothing was changed");
    assert_eq!(lab.read("precious"), vec![7; 1 << 20]);
    terminal.press("\r").asks("would destroy").press("write\r").exits(0).expect("PASS");
}

#[test]
fn a_limit_that_was_not_reached_is_at_least() {
    let lab = Lab::new();
    let ladder = |rates: &str| {
        let plan = format!(
            "{FILL}[[step]]\nrate = {rates}\nduration = '200ms'\nfinding = {{ kind = 'highest-rate' }}"
        );
        list(&lab.run_plan(SMALL, &plan).json()["targets"][0]["findings"]).last().unwrap().clone()
    };
    let held = ladder("['1k', '2k']");
    assert!(
        held["at_least"] == true && held["message"].as_str().unwrap().contains("at least 2k IOPS"),
        "{held}"
    );
    assert_eq!(ladder("['1k', '2k', '1M']")["at_least"], false);
}

#[test]
fn a_rate_beyond_the_drive_is_called_that_and_is_no_spike() {
    let lab = Lab::new();
    // The drive carries this until its cliff.
    let summary = lab.run("sim:ssd --seed 1 --read 0 --rate 40k --duration 60");
    assert_eq!(list(&summary["targets"][0]["spikes"]).len(), 0);
    assert!(lab.shell("iodyno report").contains("The rate is more than the drive can do"));

    let plan = format!(
        "{FILL}[[step]]\nrate = '400k'\nduration = 1\n[[step]]\nrate = '400k'\nduration = 1\nadd = 'writer read 0 rate 10'"
    );
    lab.run_plan(SMALL, &plan);
    let report = lab.shell("iodyno report");
    assert!(
        report.contains("more than the drive can do, even alone") && !report.contains("doubles"),
        "{report}"
    );
}

#[test]
fn a_scans_picture_has_none_of_the_other_steps() {
    let lab = Lab::new();
    let scan =
        "[[step]]\npattern = 'sequential'\nbs = '128k'\npasses = 1\nscan = '1m'\nchart = { x = 'position' }";
    lab.run_plan(
        &format!("{SMALL} --record s.iodyno"),
        &format!("{FILL}[[step]]\nread = 0\nqd = 256\nduration = 1\nchart = []\n{scan}"),
    );
    let page = lab.shell("iodyno report s.iodyno --html p.html; cat p.html");
    let maps: Vec<&str> = page.split("<figure").filter(|figure| figure.contains("MiB</text>")).collect();
    // Only the writes took milliseconds.
    let has_writes = |figure: &str| figure.split("</figure>").next().unwrap().contains(">10 ms<");
    assert_eq!(maps.into_iter().map(has_writes).collect::<Vec<_>>(), [false, true]);
}

#[test]
fn several_sessions_go_by_their_names() {
    let lab = Lab::new();
    for name in ["old-firmware.iodyno", "new-firmware.iodyno"] {
        lab.run(&format!("{SMALL} --read 0 --duration 1 --record {name}"));
    }
    let report = lab.shell("iodyno report old-firmware.iodyno new-firmware.iodyno");
    let titles = report.lines().find(|line| line.trim_start().starts_with("IOPS")).unwrap();
    assert_eq!(
        titles.split_whitespace().collect::<Vec<_>>(),
        ["IOPS", "old-firmware", "new-firmware", "change"]
    );
}
