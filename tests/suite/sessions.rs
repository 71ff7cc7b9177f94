//! Recordings: what survives, what opens, and what is made of them.

use crate::support::*;
use serde_json::Value;
use std::time::{Duration, Instant};

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");

/// Whether all of `old` is in `new`, which may have more.
fn keeps(new: &Value, old: &Value) -> bool {
    match (new, old) {
        (Value::Object(new), Value::Object(old)) => {
            old.iter().all(|(key, old)| new.get(key).is_some_and(|new| keeps(new, old)))
        }
        (Value::Array(new), Value::Array(old)) => {
            new.len() == old.len() && new.iter().zip(old).all(|(new, old)| keeps(new, old))
        }
        _ => new == old,
    }
}

/// Never remake these files: they stand for what users have stored.
#[test]
fn a_session_in_each_released_format_opens_whole() {
    let lab = Lab::new();
    for format in [1, 2] {
        let fixture = format!("{FIXTURES}/format-{format}");
        let then: Value = serde_json::from_slice(&std::fs::read(format!("{fixture}.json")).unwrap()).unwrap();
        let now = lab.recorded(&format!("{fixture}.iodyno")).unwrap();
        assert!(keeps(&now, &then), "{now:#}");
        let sum_ios = "awk -F, 'NR > 1 { ios += $16 } END { print ios }'";
        let seconds = lab.shell(&format!("iodyno report {fixture}.iodyno --csv --per-second | {sum_ios}"));
        let ios: f64 = segments(&then).iter().map(|segment| number(&segment["ios"])).sum();
        assert_eq!(seconds.parse::<f64>().unwrap(), ios);
    }
}

#[test]
fn a_session_that_was_recorded_without_its_steps_is_given_the_same_ones() {
    let lab = Lab::new();
    let flags = "--size 64M --precondition fast --read 0 --rate 500 --verify --record s.iodyno";
    let mut terminal = Terminal::open(&lab, &format!("run sim:ssd {flags} --round 100ms"));
    terminal.expect("500 IOPS").wait(1.5).press(" ").expect("PAUSED").press(" ").wait(0.5);
    terminal.press(":rate 700\r").expect("700 IOPS").wait(0.5).press("q").status();
    let steps = |summary: Value| -> Vec<String> {
        segments(&summary).iter().map(|each| format!("{} {}", each["step"], each["purpose"])).collect()
    };
    let recorded = steps(lab.closed());
    let forget = "DELETE FROM journal WHERE kind = 'step_end';
                  UPDATE journal SET data = json_remove(data, '$.step', '$.purpose', '$.records_steps', '$.type')
                   WHERE kind != 'test';
                  UPDATE journal SET data = json_remove(data, '$.place')
                   WHERE kind = 'begin' AND NOT data ->> '$.place.precondition'";
    rusqlite::Connection::open(lab.path("s.iodyno")).unwrap().execute_batch(forget).unwrap();
    assert!(recorded.iter().filter(|each| each.contains("measure")).count() == 2, "{recorded:?}");
    assert_eq!(steps(lab.closed()), recorded);
}

#[test]
fn what_a_later_version_adds_to_a_session_is_skipped() {
    let lab = Lab::new();
    let mut summary = lab.run("sim:ssd --read 50 --duration 3 --record s.iodyno");
    let seconds = lab.shell("iodyno report s.iodyno --csv --per-second");
    // The totals get field 99, a number, and field 100, three bytes.
    let additions = "
        CREATE TABLE captured (at_ns INTEGER, ios BLOB);
        ALTER TABLE ticks ADD COLUMN copy_ios INTEGER DEFAULT 7;
        ALTER TABLE seconds ADD COLUMN copy_ios INTEGER DEFAULT 7;
        UPDATE seconds SET totals = unhex(hex(totals) || '98062AA20603616263');
        UPDATE minutes SET totals = unhex(hex(totals) || '98062AA20603616263');
        UPDATE journal SET data = json_set(data, '$.totals.streams[0].copy', json('{\"bytes\": 1}'),
                                                 '$.warnings[0].code', 'haunted') WHERE kind = 'end';
        UPDATE journal SET seq = seq + 1000 WHERE kind = 'closed';
        INSERT INTO journal VALUES (900, 1000, 0, 'omen', '{\"worst_us\": 9}');";
    rusqlite::Connection::open(lab.path("s.iodyno")).unwrap().execute_batch(additions).unwrap();
    summary["targets"][0]["segments"][0]["warnings"][0]["code"] = "other".into();
    assert_eq!(lab.recorded("s.iodyno").unwrap(), summary);
    let code = warnings(&segments(&summary)[0]).join(" ");
    let numbers =
        |sheet: &str| -> Vec<f64> { sheet.split([',', '\n']).filter_map(|cell| cell.parse().ok()).collect() };
    let again = lab.shell("iodyno report s.iodyno --csv --per-second");
    assert!(again.contains(&code) && numbers(&again) == numbers(&seconds));
}

#[test]
fn a_hundred_kills_each_lose_at_most_two_seconds() {
    let kill = |lane: u64| {
        let lab = Lab::new();
        for round in 0..10 {
            let name = format!("{round}.iodyno");
            let mut child =
                lab.spawn(&format!("run sim:null --rate 200 --duration 1h --json --record {name}"));
            wait_until("it records", || lab.recorded(&name).is_some());
            let started = Instant::now();
            let moment_ms = (lane * 10 + round) * 7919 % 2900;
            std::thread::sleep(Duration::from_millis(moment_ms));
            let lived_s = started.elapsed().as_secs_f64();
            child.kill().and_then(|()| child.wait()).unwrap();
            let summary = lab.recorded(&name).expect("it opens");
            let kept_s: f64 = segments(&summary).iter().map(|segment| number(&segment["duration_s"])).sum();
            assert!(
                summary["complete"] == false && kept_s >= lived_s - 2.0,
                "kept {kept_s} s of {lived_s} s"
            );
        }
    };
    std::thread::scope(|scope| {
        for lane in 0..10 {
            scope.spawn(move || kill(lane));
        }
    });
}

#[test]
fn files_that_are_no_session_each_get_a_plain_message() {
    let lab = Lab::new();
    lab.run("sim:ssd --rate 100 --duration 90 --record s.iodyno");
    let mut session = lab.read("s.iodyno");
    lab.write("cut", &session[..session.len() / 2]);
    session[63] = 9;
    lab.write("newer", &session);
    lab.write("text", "hello");
    lab.write("empty", "");
    for (name, words) in [
        ("cut", "cut short"),
        ("newer", "newer iodyno"),
        ("text", "not an iodyno session"),
        ("empty", "not an iodyno session"),
        (".", "no file"),
        ("absent", "No such file"),
    ] {
        lab.refused(&format!("report {name}"), words);
    }
}

#[test]
fn sessions_are_listed_and_the_latest_is_the_default() {
    let lab = Lab::new();
    let [first, second] = [1, 2].map(|qd| lab.run(&format!("sim:ssd --qd {qd} --duration 1")));
    let listing = lab.shell("iodyno sessions");
    assert!(
        listing.contains("rand read 4k QD 2")
            && listing.contains("Simulated SSD")
            && listing.contains("2 recordings"),
        "{listing}"
    );
    assert_eq!(
        (lab.recorded(first["session"]["id"].as_str().unwrap()), lab.recorded("")),
        (Some(first), Some(second))
    );
}

#[test]
fn labels_stay_text_in_a_page_a_spreadsheet_and_a_terminal() {
    let lab = Lab::new();
    lab.write("plan.toml", "title = '</title><script>x</script>'\n[[step]]\nlabel = \"=cmd()<img src=x>\\u001b[2J,\\\"\"\nqd = [1, 2]\nduration = 2");
    lab.run("sim:ssd --plan plan.toml --record s.iodyno");
    let page =
        lab.shell("iodyno report s.iodyno --html r.html; iodyno report s.iodyno --html r.html; cat r.html");
    assert!(
        page.contains("=cmd()&#60;img")
            && !page.contains("<script")
            && !page.contains("<img")
            && !page.contains("://")
    );
    let sheet = lab.shell("iodyno report s.iodyno --csv");
    let labels: Vec<String> =
        csv::Reader::from_reader(sheet.as_bytes()).records().map(|row| row.unwrap()[4].into()).collect();
    assert_eq!(labels, ["'=cmd()<img src=x>\u{fffd}[2J,\""; 2]);
    assert!(
        !lab.shell(
            "iodyno report s.iodyno; iodyno export s.iodyno --as fio; iodyno export s.iodyno --as plan"
        )
        .contains('\x1b')
    );
}

#[test]
fn sessions_are_compared_by_load_and_flagged_where_unlike() {
    let lab = Lab::new();
    lab.write("a.toml", "[[step]]\naction = 'fill'\n[[step]]\nqd = [1, 4]\nduration = 1");
    lab.write("b.toml", "[[step]]\nqd = [4, 1, 2]\nduration = 2");
    let [a, b] = ["--plan a.toml --record a", "--plan b.toml --record b --size 1G"]
        .map(|flags| lab.run(&format!("sim:ssd {flags}")));
    let compared = lab.iodyno("report a b --json").exits(0).json();
    assert_eq!(
        list(&compared["comparison"][0]["iops"]),
        [segments(&a)[1]["iops"].clone(), segments(&b)[1]["iops"].clone()]
    );
    let text = lab.shell("iodyno report a b");
    for words in &["unlike in region", "unlike in preconditioning", "unlike in duration", "b  change"] {
        assert!(text.contains(words), "{words}: {text}");
    }
    lab.write("c.toml", "[[step]]\naction = 'fill'\n[[step]]\nqd = [1, 256, 512]\nduration = 0.2");
    lab.run("sim:ssd sim:ssd --size 64M --plan c.toml --record c");
    let in_full = lab.shell("iodyno report c --steps");
    assert_eq!(in_full.matches("rand read 4k: the knee is at QD 256").count(), 2, "{in_full}");
    assert!(!lab.shell("iodyno report a a").contains("unlike"));
}

#[test]
fn an_exported_plan_repeats_the_session() {
    let lab = Lab::new();
    let original =
        lab.run("sim:ssd --size 64M --preset act,jesd219 --shorten 36000 --seed 3 --record s.iodyno");
    lab.shell("iodyno export s.iodyno --as plan > again.toml");
    let again = lab.run("sim:ssd --plan again.toml --seed 3");
    let loads = |summary: &Value| {
        segments(summary)
            .iter()
            .flat_map(|s| list(&s["streams"]))
            .map(|s| s["settings"].clone())
            .collect::<Vec<_>>()
    };
    assert!(
        keeps(&loads(&again).into(), &loads(&original).into())
            && loads(&again).iter().all(|load| load["size"] == "64M")
    );
    assert_eq!(segments(&again)[1]["ios"], segments(&original)[1]["ios"]);
}

#[test]
fn a_reader_in_mid_query_at_the_end_is_named_and_nothing_is_lost() {
    let lab = Lab::new();
    let child = lab.start("run sim:null --rate 100 --duration 8");
    let reader = rusqlite::Connection::open(lab.path("live.iodyno")).unwrap();
    reader.execute_batch("BEGIN; SELECT count(*) FROM journal").unwrap();
    assert!(has_event(&finish(child).exits(0).json(), "warning", "-wal file"));
    assert_eq!(lab.recorded("live.iodyno").unwrap()["complete"], true);
}

#[test]
fn a_fio_job_is_matched_with_the_same_load_from_flags() {
    let lab = Lab::new();
    lab.write(
        "job.fio",
        "[a]\nrw=randread\nioengine=libaio\niodepth=4\nnumjobs=2\nsize=64m\ntime_based\nruntime=1",
    );
    lab.run("sim:ssd --size 64M --plan job.fio --record a");
    lab.run("sim:ssd --size 64M --qd 8 --duration 1 --record b");
    assert_eq!(list(&lab.iodyno("report a b --json").exits(0).json()["comparison"]).len(), 1);
}

#[test]
fn stop_ends_a_detached_plan_and_the_list_shows_that_it_can_be_resumed() {
    let lab = Lab::new();
    lab.write("plan.toml", "[[step]]\nrate = 100\nduration = '1h'\nfinding = { kind = 'health' }");
    let id = lab.shell("iodyno run sim:null --plan plan.toml --detach | sed -n 's/.*iodyno attach //p'");
    assert!(lab.iodyno(&format!("stop {id}")).exits(1).out.contains("stopped by the operator"));
    assert!(lab.shell("iodyno sessions").contains("stopped, can resume"));
}

#[test]
fn the_list_shows_a_failure_of_a_run_that_can_be_resumed() {
    let lab = Lab::new();
    lab.write("shrinks", vec![7; 1 << 20]);
    let run = lab.start("run shrinks --rate 100 --duration 1h");
    lab.shell("truncate -s 0 shrinks");
    finish(run).exits(1);
    assert!(lab.shell("iodyno sessions").contains("stopped, can resume  FAIL"));
}

#[test]
fn ticks_seconds_and_minutes_agree_to_the_last_io() {
    let lab = Lab::new();
    let summary = lab.run("--size 4M --rate 1000 --duration 1.05 --record s.iodyno");
    for table in ["ticks", "seconds", "minutes"] {
        let ios = lab.query("s.iodyno", &format!("SELECT sum(read_ios) FROM {table}"));
        assert_eq!(segments(&summary)[0]["ios"], ios, "{table}");
    }
}

#[test]
fn a_change_of_load_on_the_second_leaves_no_sliver_of_a_row() {
    let lab = Lab::new();
    lab.run_plan("sim:ssd --record s.iodyno", "[[step]]\nqd = 32\nwarmup = 2\nduration = 2").exits(0);
    assert_eq!(lab.query("s.iodyno", "SELECT count(*) FROM seconds"), 4);
    // The step's first row begins when the warm-up's last I/O is in.
    let drain = lab.query("s.iodyno", "SELECT max(end_ns) - 2000000000 FROM seconds WHERE segment = 0");
    assert!(drain < 1_000_000);
    assert_eq!(lab.query("s.iodyno", "SELECT min(end_ns - start_ns) FROM seconds"), 1_000_000_000 - drain);
}
