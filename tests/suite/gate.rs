//! `--fail-if-worse`.

use crate::support::dice::Dice;
use crate::support::*;
use serde_json::Value;

const LOAD: &str = "sim:ssd --size 64M --read 0 --qd 8 --duration 2";
const TWO_STEPS: &str = "[[step]]\nread = 0\nduration = 1\n[[step]]\nread = 0\nqd = 8\nduration = 1\n";

/// Copies a session, with its first target's I/Os spread over a longer time.
fn slowed(lab: &Lab, session: &str, copy: &str, share_of_iops: f64) {
    lab.shell(&format!("cp {session} {copy}"));
    let span = format!("CAST(data ->> '$.totals.span' / {share_of_iops:?} AS INTEGER)");
    lab.edit(copy, &format!("UPDATE journal SET data = json_set(data, '$.totals.span', {span}) WHERE kind = 'end' AND target = 0"));
    lab.edit_info(copy, "id", copy);
}

/// The report, whose exit status must go with its verdict.
#[track_caller]
fn gate(lab: &Lab, groups: &str, limits: &str) -> Value {
    let ran = lab.iodyno(&format!("report {groups} --fail-if-worse '{limits}' --json"));
    let report = ran.json();
    ran.exits(i32::from(report["verdict"] != "pass"));
    report
}

fn change<'a>(report: &'a Value, metric: &str) -> &'a Value {
    list(&report["changes"]).iter().find(|change| change["metric"] == metric).unwrap()
}

#[track_caller]
fn assert_gate(report: &Value, verdict: &str, words: &str) {
    assert!(
        report["verdict"] == verdict && report["gate"].to_string().contains(words),
        "{:#}",
        report["gate"]
    );
}

#[test]
fn with_one_of_each_the_limit_alone_decides() {
    let lab = Lab::new();
    lab.run(&format!("{LOAD} --record old"));
    for (share, verdict) in [(1.5, "pass"), (0.901, "pass"), (0.899, "fail")] {
        slowed(&lab, "old", "new", share);
        let report = gate(&lab, "old --vs new", "10%");
        assert_gate(&report, verdict, "the limit alone decides");
        let iops = change(&report, "iops");
        assert!(iops["gate"] == verdict && iops["limit_pct"] == 10.0, "{iops}");
        assert_near(number(&iops["change_pct"]), (share - 1.0) * 100.0, 0.001);
        assert!(change(&report, "p99")["gate"] == "pass" && change(&report, "p99_9")["gate"].is_null());
    }
    assert_eq!(gate(&lab, "old --vs new", "p99=5%,max=5%")["verdict"], "pass");
    assert_eq!(gate(&lab, "old --vs new", "bandwidth=5%")["verdict"], "fail");
    assert_gate(
        &gate(&lab, "old --vs new", "flush_p99=5%"),
        "not_judged",
        "no load of the baseline measures",
    );
    assert_gate(&gate(&lab, "old --vs new", "p99.9999=5%"), "not_judged", "was not measured");
    for form in ["", "--csv", "--html page", "--markdown -", "--junit -", "--charts charts"] {
        lab.iodyno(&format!("report old --vs new --fail-if-worse 10% {form}")).exits(1);
    }
    lab.refused("report old new --fail-if-worse 10%", "--vs");
}

#[test]
fn latency_is_worse_when_it_is_higher() {
    let lab = Lab::new();
    let mut p99 = Vec::new();
    for seed in 1..=4 {
        let summary = lab.run(&format!("{LOAD} --seed {seed} --record {seed}"));
        p99.push((number(&segments(&summary)[0]["write"]["latency_us"]["p99"]), seed));
    }
    p99.sort_by(|a, b| a.0.total_cmp(&b.0));
    let [(_, low), .., (_, high)] = p99[..] else { unreachable!() };
    assert_eq!(gate(&lab, &format!("{low} --vs {high}"), "p99=1%")["verdict"], "fail");
    assert_eq!(gate(&lab, &format!("{high} --vs {low}"), "p99=1%")["verdict"], "pass");
}

#[test]
fn a_loss_within_the_baselines_scatter_is_not_judged_until_there_are_as_many_runs_as_it_asks_for() {
    let lab = Lab::new();
    lab.run(&format!("{LOAD} --record seed"));
    let mut old = 0;
    let mut add_old = |count: usize| {
        for _ in 0..count {
            slowed(&lab, "seed", &format!("old{old}"), [0.9, 1.0, 1.1][old % 3]);
            old += 1;
        }
    };
    add_old(3);
    slowed(&lab, "seed", "new0", 0.82);
    let report = gate(&lab, "old* --vs new*", "iops=10%");
    assert_gate(&report, "not_judged", "more runs would tell");
    let more = number(&change(&report, "iops")["more_runs"]) as usize;
    add_old((1 + more).saturating_sub(3));
    for run in 1..=more {
        slowed(&lab, "seed", &format!("new{run}"), 0.82);
    }
    assert_eq!(gate(&lab, "old* --vs new*", "iops=10%")["verdict"], "fail");
}

/// `--nocapture` prints the counts that the manual gives.
#[test]
fn a_loss_of_a_fifth_is_caught_and_like_groups_seldom_fail() {
    const RUNS: usize = 40;
    const TRIALS: usize = 60;
    let lab = Lab::new();
    for run in 0..RUNS {
        lab.run(&format!("{LOAD} --seed {run} --record r{run}"));
        slowed(&lab, &format!("r{run}"), &format!("slow{run}"), 0.8);
    }
    let mut dice = Dice::new(1);
    for baseline in [3, 5] {
        let mut counts = [0; 3];
        for _ in 0..TRIALS {
            let mut left: Vec<usize> = (0..RUNS).collect();
            let mut draw = || {
                let run = dice.pick(&left);
                left.retain(|other| *other != run);
                run
            };
            let old: String = (0..baseline).map(|_| format!("r{} ", draw())).collect();
            let new = draw();
            let like = gate(&lab, &format!("{old} --vs r{new}"), "10%");
            counts[0] +=
                usize::from(gate(&lab, &format!("{old} --vs slow{new}"), "10%")["verdict"] == "fail");
            counts[1] += usize::from(like["verdict"] == "fail");
            counts[2] += usize::from(like["verdict"] == "not_judged");
        }
        println!("{baseline} old runs, {TRIALS} trials: caught, like failed, like not judged: {counts:?}");
        assert!(counts[0] * 20 >= TRIALS * 19 && counts[1] * 20 <= TRIALS, "{baseline}: {counts:?}");
    }
}

#[test]
fn what_the_new_group_lacks_cut_short_or_ran_differently_is_no_pass() {
    let lab = Lab::new();
    let run = |name: &str, plan: &str, flags: &str| {
        lab.write("plan.toml", plan);
        lab.iodyno(&format!("run sim:ssd --size 64M --seed 1 --plan plan.toml --record {name} {flags}"));
        name.to_owned()
    };
    run("old", TWO_STEPS, "");
    let first_step = "[[step]]\nread = 0\nduration = 1\n";
    for (new, verdict, words) in [
        (run("same", TWO_STEPS, ""), "pass", "6 figures"),
        (run("more", &format!("{TWO_STEPS}[[step]]\nduration = 1\n"), ""), "pass", "No limit applies"),
        (run("lacking", first_step, ""), "not_judged", "did not run it"),
        (run("cut", TWO_STEPS, "--duration 1.5"), "not_judged", "cut short"),
        (
            run("longer", &TWO_STEPS.replace("duration = 1", "duration = 2"), ""),
            "not_judged",
            "another length",
        ),
        (
            run("filled", &format!("[[step]]\naction = 'fill'\n{TWO_STEPS}"), ""),
            "not_judged",
            "after other steps",
        ),
        (run("region", TWO_STEPS, "--size 32M"), "not_judged", "another region"),
        (
            run("threads", &TWO_STEPS.replace("qd = 8", "qd = 8\nthreads = 2"), ""),
            "not_judged",
            "other threads",
        ),
        (run("failed", TWO_STEPS, "--require 'iops>=1G'"), "fail", "failed"),
    ] {
        assert_gate(&gate(&lab, &format!("old --vs {new}"), "10%"), verdict, words);
        if verdict != "pass" && new != "lacking" {
            run(&format!("{new}-twin"), TWO_STEPS, "");
            assert_ne!(gate(&lab, &format!("old --vs {new}-twin {new}"), "10%")["verdict"], "pass", "{new}");
        }
    }
    lab.shell("cp same killed");
    lab.edit("killed", "DELETE FROM journal WHERE kind = 'closed'");
    assert_gate(&gate(&lab, "old --vs killed", "10%"), "not_judged", "did not run to its end");
    assert_gate(&gate(&lab, "killed --vs old", "10%"), "not_judged", "did not run to its end");
    assert_gate(&gate(&lab, "old cut region --vs same", "10%"), "pass", "Left out of the baseline");
}

#[test]
fn one_slow_drive_among_others_is_not_averaged_away() {
    let lab = Lab::new();
    lab.run("a b c --size 1M --rate 200 --duration 1 --record old");
    slowed(&lab, "old", "new", 0.8);
    for (place, serial) in ["A", "B", "C"].into_iter().enumerate() {
        for session in ["old", "new"] {
            lab.edit_info(session, &format!("targets[{place}].serial"), serial);
        }
    }
    let report = gate(&lab, "old --vs new", "iops=10%");
    assert_ne!(report["verdict"], "pass");
    let worst = list(&report["changes"]).iter().find(|change| number(&change["change_pct"]) < -19.0).unwrap();
    assert!(worst["load"].as_str().unwrap().ends_with(" on a"), "{worst}");
}

#[test]
fn targets_that_share_a_serial_or_have_no_earlier_runs_are_judged_apart() {
    let lab = Lab::new();
    lab.run("a b c --size 1M --rate 200 --duration 1 --record old");
    lab.run("a b --size 1M --rate 200 --duration 1 --record fewer");
    slowed(&lab, "old", "new", 0.5);
    slowed(&lab, "old", "others", 0.5);
    for place in 0..3 {
        for session in ["old", "new"] {
            lab.edit_info(session, &format!("targets[{place}].serial"), "ONE");
        }
        lab.edit_info("others", &format!("targets[{place}].serial"), format!("OTHER{place}"));
        lab.edit_info("others", &format!("targets[{place}].path"), format!("other{place}"));
    }
    for new in ["new", "others", "fewer"] {
        assert_ne!(gate(&lab, &format!("old --vs {new}"), "iops=40%")["verdict"], "pass", "{new}");
    }
}

#[test]
fn each_step_that_runs_a_load_is_judged_and_each_new_run_must_have_it() {
    let lab = Lab::new();
    let step = "[[step]]\nread = 0\nduration = 1\n";
    for (name, plan) in [("old", step.repeat(2)), ("same", step.repeat(2)), ("once", step.into())] {
        lab.write("plan.toml", &plan);
        lab.run(&format!("sim:ssd --size 64M --seed 1 --plan plan.toml --record {name}"));
    }
    lab.shell("cp same new");
    let first = "(SELECT min(rowid) FROM journal WHERE kind = 'end')";
    let doubled = "json_set(data, '$.totals.span', (data ->> '$.totals.span') * 2)";
    lab.edit("new", &format!("UPDATE journal SET data = {doubled} WHERE rowid = {first}"));
    assert_gate(&gate(&lab, "old --vs same", "iops=10%"), "pass", "2 figures");
    assert_gate(&gate(&lab, "old --vs new", "iops=10%"), "fail", "past the limit");
    assert_gate(&gate(&lab, "old --vs same once", "iops=10%"), "not_judged", "did not run it");
    lab.iodyno("report old --vs same --fail-if-worse iops=100%").exits(2);
    lab.write(
        "plan.toml",
        format!("{step}repeat = 2\n[[step.step]]\nlabel = 'a'\n[[step.step]]\nlabel = 'b'\n"),
    );
    for name in ["inner", "inner-again"] {
        lab.run(&format!("sim:ssd --size 64M --seed 1 --plan plan.toml --record {name}"));
    }
    assert_gate(&gate(&lab, "inner --vs inner-again", "iops=10%"), "pass", "2 figures");
    for (name, targets) in [("three", 3), ("two", 2)] {
        lab.run(&format!("{} --size 64M --read 0 --duration 1 --record {name}", "sim:ssd ".repeat(targets)));
    }
    assert_gate(&gate(&lab, "three --vs two", "iops=10%"), "not_judged", "did not run it");
}

#[test]
fn targets_in_sessions_of_their_own_are_judged_apart_and_a_plan_must_have_ended() {
    let lab = Lab::new();
    for name in ["a", "b"] {
        lab.run(&format!("{name} --size 1M --rate 200 --duration 1 --record old-{name}"));
    }
    slowed(&lab, "old-a", "new-a", 0.5);
    slowed(&lab, "old-b", "new-b", 2.0);
    assert_ne!(gate(&lab, "old-a old-b --vs new-a new-b", "iops=10%")["verdict"], "pass");
    for (session, serial) in [("new-a", "A"), ("new-b", "B")] {
        lab.edit_info(session, "targets[0].serial", serial);
    }
    assert_gate(&gate(&lab, "old-a --vs new-a new-b", "iops=10%"), "fail", "past the limit");
    lab.write("plan.toml", TWO_STEPS);
    for (name, flags) in [("whole", ""), ("cut", "--duration 1"), ("cut-again", "--duration 1")] {
        lab.iodyno(&format!("run sim:ssd --size 64M --plan plan.toml --record {name} {flags}"));
    }
    assert_gate(&gate(&lab, "whole cut --vs cut-again", "iops=10%"), "not_judged", "did not run to its end");
}

#[test]
fn reads_of_blocks_that_neither_run_had_written_are_not_judged() {
    let lab = Lab::new();
    for name in ["old", "new"] {
        lab.run(&format!("sim:ssd --size 64M --seed 1 --duration 1 --record {name}"));
    }
    assert_gate(&gate(&lab, "old --vs new", "10%"), "not_judged", "never written");
}

#[test]
fn a_search_is_held_to_its_answer_and_a_hold_must_have_come_to_rest() {
    let search =
        "duration = 0.3\nsearch = { dial = 'rate', from = '10k', to = '40k' }\nrequire = 'p99<=400us'";
    for (keys, verdict, words) in [
        (search, "fail", "the answer of search 1"),
        ("duration = 1.5\nhold = 'p99=1ms'", "not_judged", "had not settled"),
    ] {
        let lab = Lab::new();
        for (name, map) in [("old", "1G"), ("new", "16M")] {
            let target = format!("sim:consumer:map={map} --size 256M --seed 1 --record {name}");
            lab.run_plan(&target, &format!("[[step]]\naction = 'fill'\n[[step]]\n{keys}")).exits(0);
        }
        assert_gate(&gate(&lab, "old --vs new", "iops=5%"), verdict, words);
    }
}

#[test]
fn runs_that_were_asked_for_other_things_pass_no_batch_and_no_gate() {
    let load = "[[step]]\nread = 0\nrequire = 'iops>=1'\n";
    let settles = "until_steady = true\nround = '200ms'\nmin_fills = 0";
    for (flags, keys, values, differs_in_figures) in [
        ("", "bytes = '3G'\nduration = X".into(), ["0.2", "0.4"], true),
        ("", format!("{settles}\nmax_drift = 'X'"), ["off", "50%"], true),
        ("", format!("{settles}\nmin_duration = X"), ["1", "2"], true),
        ("", "duration = 0.2\nruns = 2\nquote = 'X'".into(), ["all", "best"], true),
        (
            "",
            format!("duration = 0.2\nwarmup = 0.1\n{load}qd = 3\nduration = 0.2\nwarmup = X"),
            ["0.1", "0"],
            true,
        ),
        (
            "",
            format!("duration = 0.2\nprecondition = true\npattern = 'X'\n{load}duration = 0.2"),
            ["random", "sequential"],
            true,
        ),
        (
            "",
            format!("duration = 0.2\n[[step]]\naction = 'fill'\nfills = X\n{load}duration = 0.2"),
            ["0.5", "3"],
            true,
        ),
        (
            "",
            "duration = 0.2\nfinding = { kind = 'limits', title = 't', at_most.X = '1s' }".into(),
            ["max", "write.max"],
            false,
        ),
        ("--offset X", "duration = 0.2".into(), ["0", "1M"], true),
        ("", "duration = 0.2\nfinding = { kind = 'X' }".into(), ["table", "health"], false),
        ("", "duration = 0.2\nfinding = { kind = 'logs', strict = X }".into(), ["true", "false"], false),
    ] {
        let lab = Lab::new();
        for (name, value) in ["a", "b", "c"].into_iter().zip([values[0], values[0], values[1]]) {
            let target = format!("sim:ssd --size 8M --seed 1 --record {name} {flags}").replace('X', value);
            lab.run_plan(&target, &format!("{load}{keys}").replace('X', value)).exits(0);
        }
        let batch = |names: &str| lab.iodyno(&format!("report {names} --json")).json()["verdict"].clone();
        assert!(batch("a b") == "pass" && batch("a c") == "not_judged", "{flags} {keys}");
        if differs_in_figures {
            assert_eq!(gate(&lab, "a --vs c", "90%")["verdict"], "not_judged", "{flags} {keys}");
        }
    }
}
