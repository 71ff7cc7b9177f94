//! `iodyno watch` on several drives, held to the kernel's counters.

use crate::support::loop_device::Loop;
use crate::support::*;
use rustix::process::Signal;

const READS: &str = "fio --name=f --thread --direct=1 --rw=randread --ioengine=libaio --iodepth=4";

/// The words of each line that has this one among them.
fn rows_of<'a>(printed: &'a str, name: &str) -> Vec<Vec<&'a str>> {
    printed
        .lines()
        .map(|line| line.split_whitespace().collect::<Vec<_>>())
        .filter(|words| words.contains(&name))
        .collect()
}

fn start(lab: &Lab, arguments: &str) -> std::process::Child {
    let watch = lab.spawn(&format!("watch {arguments} --duration 1h > rows"));
    wait_until("it prints", || lab.try_shell("grep -q 0:01 rows").status == 0);
    watch
}

fn stop(lab: &Lab, watch: std::process::Child) -> String {
    signal(watch.id(), Signal::INT);
    finish(watch).exits(130);
    String::from_utf8(lab.read("rows")).unwrap()
}

#[test]
#[ignore = "needs root and fio"]
fn every_drive_has_a_row_each_second_and_its_counts_are_the_kernels() {
    let lab = Lab::new();
    let [busy, idle] = [(); 2].map(|()| Loop::new(&lab, ""));
    let watch = start(&lab, "");
    let before = busy.bytes();
    lab.shell(&format!("{READS} --rw=randrw --rate_iops=1000 --number_ios=8000 --filename={}", busy.path));
    let printed = stop(&lab, watch);
    let rows = rows_of(&printed, busy.name());
    let (in_all, seconds) = rows.split_last().unwrap();
    let counted: Vec<f64> = in_all[1..].iter().map(|count| count.parse().unwrap()).collect();
    assert_eq!(counted[2..4], [0, 1].map(|side| busy.bytes()[side] - before[side]), "{printed}");
    assert_eq!(
        (counted[2] + counted[3], seconds.len()),
        (8000.0 * 4096.0, rows_of(&printed, idle.name()).len())
    );
    let latencies = |row: &Vec<&str>| row.iter().filter(|word| ["µs", "ms"].contains(word)).count();
    assert!(seconds.iter().any(|row| latencies(row) == 2), "no mean and p99 in:\n{printed}");
}

#[test]
#[ignore = "needs root and fio"]
fn writes_of_mixed_sizes_beside_durable_ones_are_all_counted() {
    let lab = Lab::new();
    let [busy, idle] = [(); 2].map(|()| Loop::new(&lab, ""));
    let watch = start(&lab, &format!("{} {}", busy.path, idle.path));
    let job = "--direct=1 --rw=randwrite --bssplit=4k/75:64k/25 --norandommap --io_size=1g --number_ios=500";
    lab.shell(&format!(
        "fio --thread --filename={} {job} --thinktime=2000 --name=a --sync=1 --name=b",
        busy.path
    ));
    let printed = stop(&lab, watch);
    let in_all = rows_of(&printed, busy.name()).pop().unwrap();
    assert_near(in_all[2].trim_start_matches('~').parse().unwrap(), 1000.0, 0.03);
}

#[test]
#[ignore = "needs root and fio"]
fn drives_come_and_go() {
    let lab = Lab::new();
    let watch = start(&lab, "");
    let late = Loop::new(&lab, "");
    let name = late.name().to_owned();
    // At once, before it has a row.
    lab.shell(&format!("dd if={} of=/dev/null iflag=direct bs=4k count=100", late.path));
    wait_until("it has a row", || lab.try_shell(&format!("grep -E ' {name} .* 0.00 ' rows")).status == 0);
    let alone = lab.start(&format!("watch {} --duration 1h", late.path));
    drop(late);
    let summary = finish(alone).exits(1).json();
    let kinds: Vec<_> =
        list(&summary["targets"][0]["findings"]).iter().map(|finding| &finding["type"]).collect();
    assert_eq!(kinds, ["removed", "departure"]);
    wait_until("it has gone", || lab.try_shell(&format!("grep ' {name} .*(gone)' rows")).status == 0);
    let printed = stop(&lab, watch);
    assert!(rows_of(&printed, &name).last().unwrap()[1].parse::<u32>().unwrap() >= 100, "{printed}");
}

#[test]
#[ignore = "needs root"]
fn a_path_means_its_device_and_without_root_the_counters_serve() {
    let lab = Lab::new();
    let [mounted, other] = [(); 2].map(|()| Loop::new(&lab, ""));
    lab.shell(&format!("mkfs.ext4 -q {0}; mkdir mnt; mount {0} mnt", mounted.path));
    let alone = lab.iodyno("watch mnt --duration 0.2 --json").exits(0).json();
    assert_eq!(alone["targets"][0]["name"], mounted.name());
    let ran = lab.try_shell(&format!(
        "exec 9< {IODYNO}; cd /; setpriv --reuid=65534 --regid=65534 --clear-groups /proc/self/fd/9 watch {} {} --duration 1",
        mounted.path, other.path
    ));
    let ran = ran.exits(0);
    assert!(ran.err.lines().count() == 1 && ran.err.contains("With sudo"), "{}", ran.err);
    assert!(
        ran.out.lines().filter(|line| line.contains("0:01")).count() == 2 && ran.out.contains("/mnt"),
        "{}",
        ran.out
    );
    lab.refused("watch /proc", "lies on none");
}

#[test]
#[ignore = "needs root and fio"]
fn several_can_be_recorded_each_with_its_own_ios() {
    let lab = Lab::new();
    let [busy, idle] = [(); 2].map(|()| Loop::new(&lab, ""));
    let (summary, _) = lab.watch_fio(
        &format!("{} {}", idle.path, busy.path),
        "",
        &busy.path,
        "--rw=randread --thinktime=200 --number_ios=500",
    );
    let reads = |target: usize| number(&summary["targets"][target]["segments"][0]["read"]["ios"]);
    assert_eq!([reads(0), reads(1)], [0.0, 500.0]);
}

#[test]
#[ignore = "needs root and fio"]
fn enter_opens_the_busy_drive_and_escape_comes_back() {
    let lab = Lab::new();
    let [idle, busy] = [(); 2].map(|()| Loop::new(&lab, ""));
    let mut terminal = Terminal::sized(&lab, &format!("watch {} {}", idle.path, busy.path), 80, 24);
    terminal.expect("every drive is idle");
    let mut load = lab
        .command(&format!(
            "exec {READS} --rate_iops=500 --time_based --runtime=60 --filename={} > /dev/null",
            busy.path
        ))
        .spawn()
        .unwrap();
    terminal
        .expect(&format!("busiest: {}", busy.name()))
        .press("\r")
        .expect("Esc all drives")
        .expect("fio (pid");
    terminal.press("\x1b").expect("last minute").press("q").exits(0).expect("bytes read");
    let mut terminal = Terminal::sized(&lab, &format!("watch {} {}", idle.path, busy.path), 80, 24);
    signal(terminal.expect("busiest").press("\r").expect("Esc all drives").process(), Signal::TERM);
    terminal.exits(143).expect("bytes read");
    signal(load.id(), Signal::INT);
    load.wait().unwrap();
}

#[test]
#[ignore = "needs root and fio"]
fn a_watch_and_the_replay_of_its_capture_share_a_row() {
    let lab = Lab::new();
    let device = Loop::new(&lab, "");
    lab.watch_fio(&device.path, "--capture", &device.path, "--rw=randread --thinktime=200 --number_ios=500");
    for speed in [1, 2] {
        lab.run(&format!("sim:ssd --trace live.iodyno --speed {speed} --record at{speed}"));
    }
    let report = lab.shell("iodyno report live.iodyno at1");
    let row = report.lines().rfind(|line| line.trim_start().starts_with("the watched load")).expect(&report);
    assert!(!row.contains('–') && !report.contains("no two of them"), "{report}");
    let both = lab.iodyno("report live.iodyno at1 --json").json();
    let iops = &both["comparison"][0]["iops"];
    assert!((0.8..1.25).contains(&(number(&iops[1]) / number(&iops[0]))), "{iops}");
    lab.run("sim:ssd --trace live.iodyno --duration 20ms --record part");
    assert!(!lab.shell("iodyno report live.iodyno part").contains("and its replay"));
    assert!(lab.shell("iodyno report live.iodyno at2").contains("no two of them"));
}

#[test]
#[ignore = "needs root"]
fn the_totals_have_what_was_done_while_a_drive_was_open() {
    let lab = Lab::new();
    let [opened, other] = [(); 2].map(|()| Loop::new(&lab, ""));
    let mut terminal = Terminal::sized(&lab, &format!("watch {} {}", opened.path, other.path), 80, 24);
    terminal.expect("every drive is idle").press("\r").expect("Esc all drives");
    lab.shell(&format!("dd if={} of=/dev/null iflag=direct bs=4k count=1234", other.path));
    terminal.press("\x03").exits(130).expect(" 1234 ");
}

#[test]
#[ignore = "needs root"]
fn writes_that_fail_fail_a_watch_and_mark_their_row() {
    let lab = Lab::new();
    // Its file lies on a file system that has no room for it.
    lab.shell("mkdir mnt; mount -t tmpfs -o size=4k none mnt; truncate -s 8M mnt/file; head -c 4k /dev/zero > mnt/full");
    let disk = Loop { lab: &lab, path: lab.shell("losetup --find --show mnt/file; umount --lazy mnt") };
    let board = start(&lab, "");
    let alone = lab.start(&format!("watch {} --duration 4", disk.path));
    let write = format!("dd if=/dev/zero of={} bs=4k count=1 oflag=direct", disk.path);
    let marked = format!("grep ' {} .* FAILED [0-9]' rows", disk.name());
    wait_until("its row is marked", || lab.try_shell(&format!("{write}; {marked}")).status == 0);
    lab.try_shell(&write);
    let summary = finish(alone).exits(1).json();
    assert!(number(&finding(&summary, "io_errors")["errors"][0]["count"]) >= 1.0, "{summary}");
    assert!(stop(&lab, board).contains("seen to fail"));
    let other = Loop::new(&lab, "");
    let failing = format!("for n in $(seq 40); do {write} 2>/dev/null || sleep 0.05; done");
    let named = format!("({failing}) & iodyno watch {} {} --duration 2", disk.path, other.path);
    wait_until("a list of named drives fails", || lab.try_shell(&named).status == 1);
}

#[test]
#[ignore = "needs root"]
fn another_file_behind_the_same_name_is_another_drive() {
    let lab = Lab::new();
    let disk = Loop::new(&lab, "");
    let board = start(&lab, "");
    lab.shell(&format!(
        "truncate -s 32M other; losetup -d {0}; until losetup {0} other; do sleep 0.01; done",
        disk.path
    ));
    wait_until("it holds the other", || {
        lab.try_shell(&format!("grep ' {} .*(new) .*other' rows", disk.name())).status == 0
    });
    stop(&lab, board);
}

#[test]
#[ignore = "needs root"]
fn a_drive_that_hangs_is_not_shown_as_idle() {
    let lab = Lab::new();
    let lower = Loop::new(&lab, "");
    lab.shell(&format!("mkfs.ext4 -q {0}; mkdir mnt; mount {0} mnt; truncate -s 4M mnt/file", lower.path));
    let upper = lab.shell("losetup --find --show mnt/file");
    let board = start(&lab, "");
    lab.shell(&format!(
        "fsfreeze -f mnt; dd if=/dev/zero of={upper} bs=4k count=1 oflag=direct >/dev/null 2>&1 &"
    ));
    let marked = format!("grep ' {} .*STALLED: .* 1.00 ' rows", upper.trim_start_matches("/dev/"));
    // It is thawed whatever was seen, or nothing could end.
    let seen = lab.try_shell(&format!("for n in $(seq 200); do {marked} && exit; sleep 0.1; done; exit 1"));
    lab.shell(&format!("fsfreeze -u mnt; losetup -d {upper}; until umount mnt; do sleep 0.1; done"));
    let printed = stop(&lab, board);
    assert_eq!(seen.status, 0, "{printed}");
}
