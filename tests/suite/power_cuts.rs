//! `iodyno powercut` on a file, whose blocks the tests then damage by hand. The virtual machine has the real cuts.

use crate::support::loop_device::Loop;
use crate::support::*;
use rustix::process::Signal;
use serde_json::{Value, json};
use std::os::unix::fs::{FileExt, MetadataExt};
use tempfile::TempDir;

const REGION: u64 = 4 << 20;
const BLOCK: usize = 4096;

struct Bench {
    lab: Lab,
    /// On other storage than the lab.
    elsewhere: TempDir,
}

impl Bench {
    fn new() -> Self {
        Self { lab: Lab::new(), elsewhere: tempfile::tempdir_in("/dev/shm").unwrap() }
    }

    fn witness(&self) -> String {
        self.elsewhere.path().join("witness").display().to_string()
    }

    fn witness_text(&self) -> String {
        std::fs::read_to_string(self.witness()).unwrap_or_default()
    }

    /// The run's own, after which the witness may still hear that it was suspended or went on.
    fn last_line(&self) -> String {
        self.witness_text().lines().rfind(|line| !line.contains("suspended")).unwrap_or_default().into()
    }

    /// What the first writer has been promised in the latest test.
    fn promised(&self) -> u64 {
        let last = self.last_line();
        let counts = last.strip_prefix("{\"promised\":[");
        counts.and_then(|counts| counts.split_once(']')?.0.parse().ok()).unwrap_or(0)
    }

    /// Kills a writer once it has been round its blocks twice. Gives the file as it was before the second round.
    fn write_and_kill(&self) -> Vec<u8> {
        let tests_before = self.witness_text().matches("iodyno_witness").count();
        let writer = self.lab.spawn(&format!(
            "powercut data --size {REGION} --pattern sequential --allow-writes --witness {}",
            self.witness()
        ));
        wait_until("the test has begun", || {
            self.witness_text().matches("iodyno_witness").count() > tests_before
        });
        wait_until("writes are promised", || self.promised() > 0);
        signal(writer.id(), Signal::STOP);
        std::thread::sleep(std::time::Duration::from_millis(300));
        let earlier = self.lab.read("data");
        signal(writer.id(), Signal::CONT);
        let goal = self.promised() + 3 * REGION / BLOCK as u64;
        std::thread::sleep(std::time::Duration::from_millis(300));
        let goal = goal.max(self.promised() + 2 * REGION / BLOCK as u64);
        wait_until("it has gone round", || self.promised() > goal);
        signal(writer.id(), Signal::KILL);
        finish(writer);
        wait_until("the witness hears of it", || {
            self.witness_text().lines().last().unwrap().contains("killed")
        });
        wait_until("its ring is down", || self.lab.try_shell("flock -n data true").status == 0);
        earlier
    }

    fn check(&self) -> Ran {
        self.lab.iodyno(&format!("powercut data --check --json --witness {}", self.witness()))
    }

    fn overwrite(&self, offset: usize, bytes: &[u8]) {
        let file = std::fs::File::options().write(true).open(self.lab.path("data")).unwrap();
        file.write_all_at(bytes, offset as u64).unwrap();
    }
}

fn counts(summary: &Value) -> [u64; 3] {
    ["lost", "corrupt", "bystanders"].map(|name| finding(summary, "powercut")[name].as_u64().unwrap())
}

#[test]
fn a_kill_proves_nothing_and_each_kind_of_damage_is_counted_and_mapped() {
    let bench = Bench::new();
    let earlier = bench.write_and_kill();
    let before = bench.lab.checksum("data");
    let summary = bench.check().exits(1).json();
    assert_eq!((verdict(&summary).as_str(), counts(&summary)), (Some("not_judged"), [0, 0, 0]));
    assert!(number(&finding(&summary, "powercut")["acknowledged"]) >= bench.promised() as f64);
    assert_eq!(bench.lab.checksum("data"), before);

    bench.overwrite(10 * BLOCK, &earlier[10 * BLOCK..13 * BLOCK]);
    bench.overwrite(300 * BLOCK + 100, b"noise");
    bench.overwrite(400 * BLOCK, &earlier[..BLOCK]);
    bench.overwrite(1000 * BLOCK, &[0; BLOCK]);
    let summary = bench.check().exits(1).json();
    assert_eq!((verdict(&summary).as_str(), counts(&summary)), (Some("fail"), [3, 2, 1]));
    assert_eq!(finding(&summary, "powercut")["out_of_order"], 3);
    let marked = list(&summary["targets"][0]["map"]).iter().filter(|part| part["damaged"].is_number());
    let starts: Vec<usize> = marked.map(|part| number(&part["offset_bytes"]) as usize / BLOCK).collect();
    assert_eq!(starts, [8, 12, 300, 400, 1000]);
}

#[test]
fn a_witness_may_be_cut_off_or_retyped_and_one_that_is_damaged_or_stale_proves_nothing() {
    let bench = Bench::new();
    bench.write_and_kill();
    let whole = bench.witness_text();
    let with_witness = |text: &str| {
        std::fs::write(bench.witness(), text).unwrap();
        bench.check()
    };
    for text in [&whole[..whole.len() - 9], &format!("\u{feff}{}", whole.replace('\n', " \r\n"))] {
        let summary = with_witness(text).exits(1).json();
        assert!(finding(&summary, "powercut")["reason"].as_str().unwrap().contains("only killed"));
    }
    assert!(with_witness("").exits(2).err.contains("holds no test"));
    assert!(with_witness("my notes\n").exits(2).err.contains("is no witness"));
    assert!(
        with_witness(&whole.replacen("\"promised\":[", "\"promised\":[9", 1))
            .exits(2)
            .err
            .contains("line 2 is damaged")
    );

    std::fs::write(bench.witness(), &whole).unwrap();
    bench.lab.shell("cp data copy");
    bench.lab.refused(&format!("powercut copy --check --witness {}", bench.witness()), "is another target");
    bench.write_and_kill();
    assert!(bench.witness_text().starts_with(&whole));
    let summary = with_witness(&whole).exits(1).json();
    assert_eq!(verdict(&summary), "not_judged");
    for count in ["lost", "torn", "corrupt", "bystanders"] {
        assert_eq!(finding(&summary, "powercut").get(count), Some(&Value::Null));
    }
    assert!(finding(&summary, "powercut")["reason"].as_str().unwrap().contains("a later run"));
    assert!(!with_witness(&whole).out.contains("damaged"));
}

#[test]
fn nothing_is_written_without_permission_or_a_witness_that_would_outlive_the_cut() {
    let bench = Bench::new();
    let Bench { lab, .. } = &bench;
    lab.write("data", vec![7; REGION as usize]);
    let before = lab.checksum("data");
    let witness = bench.witness();
    lab.refused(&format!("powercut data --witness {witness}"), "--allow-writes");
    lab.refused("powercut data --allow-writes --witness here", "on the storage under test");
    lab.refused("powercut data --allow-writes --witness - > here", "on the storage under test");
    lab.refused("powercut data --allow-writes --witness - --json", "takes stdout");
    lab.refused(&format!("powercut . --witness {witness}"), "would end with the run");
    for (flags, words) in [
        ("--buffered", "leave out --buffered"),
        ("--read 100", "lower --read"),
        ("--promise completed --fdatasync 1", "would hide"),
    ] {
        lab.refused(&format!("powercut data --allow-writes --witness {witness} {flags}"), words);
    }
    std::fs::write(&witness, "notes").unwrap();
    lab.refused(&format!("powercut data --allow-writes --witness {witness}"), "never overwritten");
    assert_eq!((lab.checksum("data"), bench.witness_text()), (before, "notes".into()));
}

#[test]
fn the_witness_goes_through_a_pipe_and_a_command_that_cuts_nothing_is_no_pass() {
    let bench = Bench::new();
    let piped = bench.lab.iodyno("powercut data --size 1M --duration 0.3 --witness -").exits(0);
    assert!(piped.err.contains("can destroy the whole drive"), "{}", piped.err);
    std::fs::write(bench.witness(), &piped.out).unwrap();
    let summary = bench
        .lab
        .iodyno(&format!("powercut data --check --json --witness - < {}", bench.witness()))
        .exits(1)
        .json();
    assert!(finding(&summary, "powercut")["reason"].as_str().unwrap().contains("before any cut"));

    let writer =
        bench.lab.spawn(&format!("powercut data --rate 500 --allow-writes --witness {}", bench.witness()));
    wait_until("writes are promised", || bench.promised() > 0);
    std::fs::remove_file(bench.witness()).unwrap();
    assert!(finish(writer).exits(1).err.contains("removed or replaced"));

    let series =
        format!("powercut data --rate 500 --json --cuts 3 --allow-writes --witness {}", bench.witness());
    bench.lab.refused(&format!("{series} --cut-with false"), "ended with the status 1");
    let summary = bench.lab.iodyno(&format!("{series} --cut-with true")).exits(1).json();
    assert_eq!(
        (verdict(&summary).as_str(), &finding(&summary, "powercut")["cuts"]),
        (Some("not_judged"), &0.into())
    );
}

#[test]
fn a_run_that_the_host_held_up_does_not_blame_its_target() {
    let bench = Bench::new();
    let writer = bench
        .lab
        .spawn(&format!("powercut data --size 1M --rate 500 --duration 6 --witness {}", bench.witness()));
    wait_until("writes are promised", || bench.promised() > 0);
    signal(writer.id(), Signal::STOP);
    std::thread::sleep(std::time::Duration::from_secs(4));
    signal(writer.id(), Signal::CONT);
    finish(writer);
    // If the stop caught an I/O in flight, the writing ends there. Otherwise it goes on to its duration.
    let last = bench.last_line();
    assert!(last.contains("{\"end\":\"held_up\"}") || last.contains("{\"end\":\"stopped\"}"), "{last}");
}

#[test]
#[ignore = "needs root"]
fn a_target_that_vanished_while_the_run_was_held_up_had_no_cut_under_load() {
    let bench = Bench::new();
    let device = Loop::new(&bench.lab, "");
    let (path, witness) = (&device.path, bench.witness());
    let writer =
        bench.lab.spawn(&format!("powercut {path} --size 1M --rate 500 --allow-writes --witness {witness}"));
    wait_until("writes are promised", || bench.promised() > 0);
    signal(writer.id(), Signal::STOP);
    std::thread::sleep(std::time::Duration::from_secs(4));
    bench.lab.shell(&format!("truncate -s 0 $(losetup -nO BACK-FILE {path}) && losetup -c {path}"));
    signal(writer.id(), Signal::CONT);
    finish(writer);
    assert!(bench.last_line().contains("{\"end\":\"held_up\"}"));
}

#[test]
fn the_witness_hears_of_a_stop_and_of_a_kill_of_the_run_with_all_its_children() {
    let bench = Bench::new();
    let writer =
        bench.lab.spawn(&format!("powercut data --size 1M --rate 500 --witness {}", bench.witness()));
    let ends_with = |word: &str| bench.witness_text().lines().last().unwrap().contains(word);
    wait_until("writes are promised", || bench.promised() > 0);
    signal(writer.id(), Signal::STOP);
    wait_until("the stop is noted", || ends_with("suspended"));
    // So it would be if the host lost its power now.
    let copy = bench.elsewhere.path().join("copy");
    std::fs::copy(bench.witness(), &copy).unwrap();
    bench.lab.shell(&format!("kill -KILL $(cat /proc/{0}/task/*/children) {0}", writer.id()));
    finish(writer);
    wait_until("the kill is noted", || ends_with("killed"));
    wait_until("its ring is down", || bench.lab.try_shell("flock -n data true").status == 0);
    let check = format!("iodyno powercut data --check --witness {} --json", copy.display());
    for (state, reason) in [("XDG_STATE_HOME=$PWD/other", "could empty its cache"), ("", "the writer died")] {
        let summary = bench.lab.try_shell(&format!("{state} {check}")).exits(1).json();
        assert!(summary.to_string().contains(reason), "{summary}");
    }
}

#[test]
fn a_series_writes_its_file_again_only_as_its_check_found_it() {
    let bench = Bench::new();
    bench.write_and_kill();
    let checked = bench.lab.path("data").metadata().unwrap();
    let own_file = json!({ "inode": checked.ino(), "changed": [checked.ctime(), checked.ctime_nsec()] });
    let part = json!({ "Write": { "earlier": { "cuts": 1, "promised_writes": 1 }, "own_file": own_file } });
    bench.lab.shell("sleep 0.1; echo mine | dd of=data conv=notrunc status=none");
    let next = format!("iodyno powercut data --size {REGION} --duration 1 --witness {}", bench.witness());
    assert!(bench.lab.try_shell(&format!("{next} '--part={part}'")).err.contains("--allow-writes"));
    assert!(std::fs::read(bench.lab.path("data")).unwrap().starts_with(b"mine"));
}

#[test]
fn a_witness_whose_reader_went_first_does_not_look_like_one_that_lost_its_host() {
    let bench = Bench::new();
    let witness = bench.witness();
    bench
        .lab
        .shell(&format!("iodyno powercut data --size 1M --rate 500 --witness - | head -9 > {witness}; true"));
    assert!(bench.promised() > 0, "{}", bench.witness_text());
    wait_until("the check knows how it ended", || {
        finding(&bench.check().json(), "powercut")["reason"].to_string().contains("stopped before any cut")
    });
}

#[test]
#[ignore = "needs root"]
fn a_restart_is_a_cut_only_where_something_would_have_heard_of_another_ending() {
    let bench = Bench::new();
    let witness = bench.witness();
    let writer = bench.lab.spawn(&format!("powercut data --size 1M --rate 500 --witness {witness}"));
    wait_until("writes are promised", || bench.promised() > 0);
    let while_going = bench.witness_text();
    let early = bench.promised();
    wait_until("more are promised", || bench.promised() > early);
    signal(writer.id(), Signal::INT);
    finish(writer);
    bench.lab.write("copy", &while_going);
    bench.lab.write("boot", "another");
    let after_restart = |state: &str, witness: &str| {
        let check = format!("{state} iodyno powercut data --check --json --witness {witness}");
        let line = format!("unshare -m sh -c 'mount --bind boot /proc/sys/kernel/random/boot_id && {check}'");
        finding(&bench.lab.try_shell(&line).json(), "powercut")["message"].to_string()
    };
    let no_state = "XDG_STATE_HOME=$PWD/other";
    assert!(after_restart("", "copy").contains("stopped before any cut"));
    let promised = |name: &str| {
        let summary = bench.lab.iodyno(&format!("powercut data --check --json --witness {name}")).json();
        finding(&summary, "powercut")["acknowledged"].clone()
    };
    assert_eq!(promised("copy"), promised(&witness));
    assert!(after_restart(no_state, "copy").contains("nothing says whether the run was still writing"));
    assert!(after_restart(no_state, "- < copy").contains("nothing says whether the run was still writing"));
    // So the witness would be if the host had gone down, or if all of the run had been killed.
    std::fs::write(&witness, while_going).unwrap();
    assert!(after_restart(no_state, &witness).contains("nothing says whether"));
}

#[test]
#[ignore = "needs root"]
fn a_restart_is_no_cut_after_a_kill_of_every_process_at_once() {
    let bench = Bench::new();
    let witness = bench.witness();
    let writer = format!("iodyno powercut data --size 1M --rate 500 --witness {witness} &");
    let wait = format!("until grep -q '^..promised' {witness}; do sleep 0.1; done; sleep 1");
    bench.lab.write("script", format!("{writer} {wait}; [ $$ = 1 ] && kill -STOP -1"));
    // A namespace's processes all die with its first.
    bench.lab.try_shell("unshare --pid --fork --mount-proc sh script");
    assert!(bench.promised() > 0 && !bench.witness_text().contains("killed"), "{}", bench.witness_text());
    bench.lab.write("boot", "another");
    let restart = "mount --bind boot /proc/sys/kernel/random/boot_id";
    let check = format!("iodyno powercut data --check --json --witness {witness}");
    let summary = bench.lab.try_shell(&format!("unshare -m sh -c '{restart} && {check}'")).json();
    assert!(finding(&summary, "powercut")["reason"].to_string().contains("only killed"), "{summary:#}");
}

#[test]
#[ignore = "needs root"]
fn the_hosts_own_witness_outlives_the_hosts_cache() {
    let bench = Bench::new();
    let lab = &bench.lab;
    let images = bench.elsewhere.path().display();
    lab.shell(&format!("mkdir home later; mkfs.ext4 -q {images}/host 16M; mount -o loop {images}/host home"));
    let test = "iodyno powercut data --size 1M --rate 500 --witness -";
    let writer = format!("XDG_STATE_HOME=$PWD/home {test} | cat > {images}/piped &");
    let cut = format!(
        "until grep -q '^..promised' {images}/piped; do sleep 0.1; done; cp {images}/host {images}/cut"
    );
    lab.try_shell(&format!("{writer} {cut}; cp {images}/piped witness; kill $!; wait; umount -l home"));
    lab.write("boot", "another");
    let restart =
        format!("mount -o loop {images}/cut later && mount --bind boot /proc/sys/kernel/random/boot_id");
    let check = "XDG_STATE_HOME=$PWD/later iodyno powercut data --check --json --witness - < witness";
    let summary = lab.try_shell(&format!("unshare -m sh -c '{restart} && {check}'")).json();
    assert_eq!(verdict(&summary), "pass", "{summary:#}");
}

#[test]
fn the_screen_says_when_to_cut_and_its_keys_change_nothing() {
    let bench = Bench::new();
    let mut terminal = Terminal::open(
        &bench.lab,
        &format!("powercut data --size 1M --rate 500 --witness {}", bench.witness()),
    );
    terminal.expect("CUT THE POWER NOW").press("]s ").expect("keeps to the load in its witness");
    terminal.press("q").expect("Abandon").press("y").exits(0).expect("before any cut");
    assert_eq!(finding(&bench.check().exits(1).json(), "powercut")["lost"], 0);
}
