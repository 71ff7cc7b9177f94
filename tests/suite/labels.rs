//! Titles and tags, the list of sessions, and pruning.

use crate::support::*;
use rustix::process::Signal;
use serde_json::{Value, json};

const SHORT: &str = "sim:ssd --size 64M --read 0 --duration 1";

fn listed(lab: &Lab, flags: &str) -> Vec<Value> {
    list(&lab.iodyno(&format!("sessions --json {flags}")).exits(0).json()["sessions"]).to_vec()
}

fn titles(lab: &Lab, flags: &str) -> Vec<String> {
    listed(lab, flags).iter().map(|session| session["title"].as_str().unwrap_or_default().into()).collect()
}

fn without_labels(mut summary: Value) -> Value {
    summary["session"]["title"].take();
    summary["session"]["tags"].take();
    summary
}

#[test]
fn labels_are_kept_listed_and_found_however_they_are_typed() {
    let lab = Lab::new();
    let first = lab.run(&format!("{SHORT} --title ' old one ' --tag FW=1.0a --tag ' rack = a=4 '"));
    lab.iodyno(&format!("run {SHORT} --tag fw=2 --require 'iops>=1G'")).exits(1);
    assert_eq!(first["session"]["title"], "old one");
    assert_eq!(first["session"]["tags"], json!({ "FW": "1.0a", "rack": "a=4" }));
    assert_eq!(titles(&lab, ""), ["old one", "rand write 4k QD 1"]);
    assert_eq!(titles(&lab, "--tag 'fw = 1.0A' --tag Rack=a=4"), ["old one"]);
    assert!(titles(&lab, "--tag fw=2 --tag rack=a=4").is_empty());
    let [old, new] = listed(&lab, "").try_into().unwrap();
    assert_eq!(
        [&old["recording"], &old["started"]],
        ["recording", "started"].map(|key| &first["session"][key])
    );
    assert_eq!(old["size_bytes"], std::fs::metadata(old["recording"].as_str().unwrap()).unwrap().len());
    assert_eq!([&old["verdict"], &new["verdict"]], [&Value::Null, &json!("fail")]);
    assert_eq!(old["targets"][0]["firmware"], first["targets"][0]["drives"][0]["firmware"]);
    lab.refused("run sim:ssd --tag fw", "KEY=VALUE");
    lab.refused("run sim:ssd --tag fw=", "needs a value");
    lab.refused("sessions --tag =1", "needs a key");
}

#[test]
fn tagging_changes_the_labels_of_every_format_and_nothing_else() {
    let lab = Lab::new();
    lab.run(&format!("{SHORT} --title first --tag a=1 --tag b=2 --record now.iodyno"));
    lab.shell(&format!("cp {}/tests/fixtures/format-?.iodyno .", env!("CARGO_MANIFEST_DIR")));
    for session in ["now.iodyno", "format-1.iodyno", "format-2.iodyno"] {
        let before = lab.recorded(session).unwrap();
        lab.shell(&format!("iodyno tag {session} A=3 b= c=\"it's\" --title second"));
        let after = lab.recorded(session).unwrap();
        assert_eq!(after["session"]["title"], "second");
        assert_eq!(after["session"]["tags"], json!({ "A": "3", "c": "it's" }));
        assert_eq!(without_labels(after), without_labels(before), "{session}");
    }
    assert_eq!(lab.shell("iodyno tag now.iodyno --title '' a= c="), "no title\nno tags");
    assert_eq!(lab.shell("ls now*"), "now.iodyno");
    lab.write("notes", "mine");
    lab.refused("tag notes a=1", "not an iodyno session");
}

#[test]
fn a_run_is_not_tagged_while_it_goes_and_resumes_with_what_it_is_given_after_a_kill() {
    let lab = Lab::new();
    let run = lab.start("run data --size 2M --rate 100 --duration 8 --title cut");
    signal(run.id(), Signal::STOP);
    lab.refused("tag live.iodyno a=1", "still going");
    signal(run.id(), Signal::KILL);
    finish(run);
    lab.shell("iodyno tag live.iodyno a=1");
    lab.refused("resume --title other", "iodyno tag");
    let session = &lab.iodyno("resume --json").json()["session"];
    assert_eq!((&session["title"], &session["tags"]), (&json!("cut"), &json!({ "a": "1" })));
}

#[test]
#[ignore = "needs strace"]
fn a_kill_at_any_write_of_a_tagging_leaves_the_old_labels_or_the_new() {
    let lab = Lab::new();
    lab.run(&format!("{SHORT} --tag a=old --record whole"));
    let run = lab.start("run data --size 2M --rate 100 --duration 1h --tag a=old");
    signal(run.id(), Signal::KILL);
    finish(run);
    // Labels this long move the record to other pages.
    let tags: String = (0..60).map(|key| format!(" k{key}={}", "v".repeat(200))).collect();
    let mut kills = 0;
    for session in ["whole", "live.iodyno"] {
        let copy = format!("rm -f s s-*; cp {session} s; test ! -e {session}-wal || cp {session}-wal s-wal");
        lab.shell(&copy);
        let before = without_labels(lab.recorded("s").unwrap());
        for call in ["pwrite64", "fsync", "ftruncate", "unlink"] {
            for nth in 1.. {
                lab.shell(&copy);
                let inject = format!("-e trace={call} -e inject={call}:signal=KILL:when={nth}");
                if lab.try_shell(&format!("strace -o /dev/null {inject} iodyno tag s a=new{tags}")).status
                    == 0
                {
                    break;
                }
                kills += 1;
                assert!(kills < 500, "strace does not work here");
                let after = lab.recorded("s").expect("it opens");
                let tags = after["session"]["tags"].as_object().unwrap();
                assert_eq!(tags.len(), if tags["a"] == "old" { 1 } else { 61 }, "{call} {nth}");
                assert_eq!(without_labels(after), before, "{call} {nth}");
                lab.shell("iodyno tag s a=again");
            }
        }
    }
    assert!(kills > 10, "{kills}");
}

#[test]
fn titles_stand_in_the_tables_and_legends() {
    let lab = Lab::new();
    for (file, title) in [("x1", "stock"), ("x2", "stock"), ("y", "tuned")] {
        lab.run(&format!("{SHORT} --title {title} --record {file}"));
    }
    let header = |arguments: &str, first: &str| {
        let report = lab.shell(&format!("iodyno report {arguments}"));
        let line = report.lines().find(|line| line.trim_start().starts_with(first)).expect(&report);
        line.split_whitespace().collect::<Vec<_>>().join(" ")
    };
    assert_eq!(header("x1 y", "IOPS"), "IOPS stock tuned change");
    assert_eq!(header("x1 x2 --vs y", "load"), "load figure stock tuned change interval tuned is");
    lab.shell("iodyno report x1 y --charts charts; cat charts/the-loads-latency* | grep '>tuned</text>'");
    assert!(lab.shell("iodyno report x1 y --csv --batch").ends_with(",tuned"));
}

#[test]
fn pruning_lists_first_and_deletes_only_what_is_spare() {
    let lab = Lab::new();
    for (title, days) in
        [("recent", 1), ("oldest", 90), ("old", 40), ("tagged", 99), ("outside", 99), ("linked", 99)]
    {
        let flags = match title {
            "tagged" => "--tag keep=yes".into(),
            "outside" | "linked" => format!("--record {title}"),
            _ => String::new(),
        };
        let summary = lab.run(&format!("{SHORT} --title {title} {flags}"));
        let started = jiff::Timestamp::now().as_second() - days * 86_400;
        lab.edit_info(summary["session"]["recording"].as_str().unwrap(), "started_unix_s", started);
    }
    lab.shell("ln -s $PWD/linked state/iodyno/link.iodyno; echo mine > state/iodyno/notes.iodyno");
    let mut runs = Vec::new();
    for title in ["cut", "running"] {
        runs.push(lab.spawn(&format!("run . --size 2M --rate 20 --duration 1h --title {title}")));
        wait_until("it is listed", || {
            listed(&lab, "").iter().any(|each| each["title"] == title && number(&each["duration_s"]) > 1.0)
        });
    }
    signal(runs[0].id(), Signal::KILL);
    finish(runs.remove(0));
    let all = titles(&lab, "");

    let said = lab.shell("iodyno prune --older-than 30d");
    assert!(said.contains("oldest") && !said.contains("recent") && said.contains("2 sessions"), "{said}");
    assert_eq!(titles(&lab, ""), all);
    lab.shell("iodyno prune --older-than '8 Weeks' --yes");
    assert_eq!(titles(&lab, "").len(), all.len() - 1);
    assert!(!titles(&lab, "").contains(&"oldest".into()));
    lab.shell("iodyno prune --to 1T --yes; iodyno prune --to 0 --yes");
    assert_eq!(titles(&lab, ""), ["tagged", "outside", "cut", "running", "linked", ""]);
    assert_eq!(lab.read("state/iodyno/notes.iodyno"), b"mine\n");
    signal(runs[0].id(), Signal::INT);
    finish(runs.remove(0)).exits(130);
    lab.refused("prune --older-than 30 --yes", "needs its unit");
    lab.refused("prune --yes", "--older-than");
}

#[test]
fn pruning_to_a_size_takes_the_oldest_until_the_rest_fit() {
    let lab = Lab::new();
    for title in ["one", "two", "three"] {
        lab.run(&format!("{SHORT} --title {title}"));
    }
    let rest: f64 = listed(&lab, "")[1..].iter().map(|session| number(&session["size_bytes"])).sum();
    lab.shell(&format!("iodyno prune --to {rest} --yes"));
    assert_eq!(titles(&lab, ""), ["two", "three"]);
}
