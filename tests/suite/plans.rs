//! Plans and presets, run end to end.

use crate::support::*;
use serde_json::Value;

#[test]
fn a_sweep_a_search_and_repeated_rounds_run_on_a_real_file() {
    let plan = r#"
        [[step]]
        action = "fill"
        passes = 2
        [[step]]
        label = "sweep"
        qd = [1, 2, 4]
        warmup = "50ms"
        duration = "200ms"
        finding = { kind = "knee" }
        [[step]]
        label = "search"
        duration = "200ms"
        search = { dial = "qd", from = 1, to = 4 }
        finding = { kind = "limits", at_least = { iops = 1 } }
        [[step]]
        label = "rounds"
        read = [100, 0]
        rate = 50
        duration = "200ms"
        repeat = "until-steady"
        min_fills = 0
    "#;
    let summary = Lab::new().run_plan("--size 4M", plan).exits(0).json();
    let depths = |label| {
        segments(&summary)
            .iter()
            .filter(|s| s["label"] == label)
            .map(|s| number(&s["streams"][0]["qd"]))
            .collect::<Vec<_>>()
    };
    assert_eq!(segments(&summary)[0]["write"]["ios"], 64);
    assert_eq!((depths("sweep"), depths("search")), (vec![1.0, 2.0, 4.0], vec![1.0, 2.0, 4.0]));
    let sweep: Vec<f64> =
        segments(&summary).iter().filter(|s| s["label"] == "sweep").map(|s| number(&s["iops"])).collect();
    let peak = sweep.iter().copied().fold(0.0, f64::max);
    let first_near_peak = sweep.iter().position(|iops| *iops >= peak * 0.95).unwrap();
    assert_eq!(number(&finding(&summary, "knee")["qd"]), depths("sweep")[first_near_peak]);
    assert_eq!(finding(&summary, "search")["value"], 4);
    assert_eq!(depths("rounds").len() as f64, number(&finding(&summary, "steady")["rounds"]) * 2.0);
}

/// With a rate as its ceiling, a sweep is flat from the first depth that reaches the rate. One read of the simulated
/// drive takes about 80 µs, so QD 4 does under 50k IOPS and QD 8 does more.
#[test]
fn the_knee_is_the_depth_that_littles_law_gives() {
    let plan = "[[step]]\naction='fill'\n[[step]]\nrate='55k'\nqd=[1, 2, 4, 8, 16, 32]\nduration=1\nfinding={kind='knee'}";
    let summary = Lab::new().run_plan("sim:ssd --size 256M --seed 1", plan).exits(0).json();
    assert_eq!(
        (&finding(&summary, "knee")["qd"], &finding(&summary, "knee")["still_rising"]),
        (&8.into(), &false.into())
    );
}

#[test]
fn a_search_finds_the_rate_that_a_full_depth_reaches() {
    let plan = "[[step]]\naction='fill'\n[[step]]\nqd=256\nduration=1\n[[step]]\nduration=1\nsearch={dial='rate', from='20k'}";
    let summary = Lab::new().run_plan("sim:ssd --seed 1", plan).exits(0).json();
    assert_near(number(&finding(&summary, "search")["value"]), number(&segments(&summary)[1]["iops"]), 0.04);
}

#[test]
fn limits_set_the_exit_status() {
    let lab = Lab::new();
    let plan =
        |limit| format!("[[step]]\nread=0\nduration=1\nfinding={{kind='limits', at_most={{p99='{limit}'}}}}");
    assert_eq!(finding(&lab.run_plan("sim:ssd", &plan("1s")).exits(0).json(), "limits")["passed"], true);
    assert_eq!(finding(&lab.run_plan("sim:ssd", &plan("1us")).exits(1).json(), "limits")["passed"], false);
}

#[test]
fn a_plan_is_checked_whole_before_its_first_io() {
    let lab = Lab::new();
    lab.shell("head -c 1M /dev/urandom > data");
    let before = lab.read("data");
    let ran = lab
        .run_plan("data --allow-writes", "[[step]]\naction='fill'\n\n[[step]]\nbs=['4k', 1000]\nduration=1")
        .exits(2);
    assert!(ran.err.contains("plan.toml, line 4") && ran.err.contains("sector size"), "{}", ran.err);
    assert!(lab.read("data") == before);
}

#[test]
fn every_preset_runs_to_its_answer_on_the_simulator() {
    let lab = Lab::new();
    assert_eq!(lab.shell("iodyno presets | grep -cE '  (reads|destroys) '"), ANSWERS.len().to_string());
    for (preset, answer) in ANSWERS {
        // A scan needs something to read.
        let first = if ["surface", "used"].contains(&preset) { "integrity," } else { "" };
        let summary =
            lab.run(&format!("sim:ssd --size 512M --preset {first}{preset} --shorten 2000 --seed 1"));
        assert_eq!(finding(&summary, answer)["plan"], preset);
        assert!(
            departures(&summary).contains(&"shortened")
                && warnings(&segments(&summary)[0]).contains(&"shortened")
        );
    }
}

#[test]
fn the_snia_table_is_the_mean_of_its_window() {
    let summary = Lab::new().run("sim:ssd --size 512M --preset snia-iops --shorten 1000 --seed 1");
    let grid = &finding(&summary, "iops_table")["grid"]["values"];
    let rounds = number(&finding(&summary, "steady")["rounds"]);
    let is_point = |s: &&Value| {
        s["streams"][0]["read_pct"] == 100
            && s["streams"][0]["block_bytes"] == 4096
            && s["round"].as_f64() > Some(rounds - 5.0)
    };
    let window: Vec<f64> =
        segments(&summary).iter().filter(is_point).map(|segment| number(&segment["iops"])).collect();
    assert_eq!((list(grid).len(), list(&grid[0]).len(), window.len()), (7, 8, 5));
    assert_near(number(&grid[0][6]), window.iter().sum::<f64>() / 5.0, 0.001);
}

#[test]
fn act_gives_each_hour_and_fails_a_drive_that_falls_behind() {
    let lab = Lab::new();
    assert_eq!(list(&finding(&lab.run("sim:ssd --preset act --shorten 3600"), "act")["rows"]).len(), 24);
    let summary = lab.iodyno("run sim:ssd --preset act --set load=200 --shorten 3600 --json").exits(1).json();
    assert_eq!(
        (&finding(&summary, "act")["passed"], &segments(&summary)[1]["ended"]),
        (&false.into(), &"backlog".into())
    );
}

#[test]
fn findings_say_when_they_rest_on_unwritten_or_unprepared_blocks() {
    let lab = Lab::new();
    lab.shell("truncate -s 16M sparse");
    assert_eq!(finding(&lab.run("sparse --preset quick --shorten 300"), "table")["valid"], false);
    let foreseen = |flags: &str| lab.shell(&format!("iodyno run sparse --preset quick --dry-run {flags}"));
    assert!(foreseen("").contains("has holes") && foreseen("--allow-writes").contains("written: 16 MiB"));
    let filled = lab.run("sparse --preset quick --shorten 300 --allow-writes");
    assert_eq!(
        (&finding(&filled, "table")["valid"], &segments(&filled)[0]["action"]),
        (&true.into(), &"fill".into())
    );
    let hasty = lab.run("sim:ssd --preset qd1 --shorten 600 --skip-precondition");
    assert!(segments(&hasty).len() == 4 && warnings(&segments(&hasty)[0]).contains(&"not_preconditioned"));
    assert!(finding(&hasty, "table")["departures"].to_string().contains("not preconditioned"));
}

#[test]
fn a_plan_saved_on_windows_reads_the_same() {
    let lab = Lab::new();
    let clean = "title = \"Détour\"\n[[step]]\nlabel = \"mélangé\"\nread = 70\nbs = \"4k\"\nqd = [1, 2]\nduration = \"90s\"\n";
    let messy = "\u{feff}Title = 'Détour' \r\n\r\n[[Step]]\r\n  Label = 'mélangé'\r\n  READ = '70 %'\r\n  bs = '4 KiB'\r\n  QD = ['1', 2.0]\r\n  Duration = '1m 30s'";
    lab.write("clean.toml", clean);
    lab.write("messy.toml", messy);
    lab.write("wide.toml", messy.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>());
    let [clean, messy, wide] = ["clean", "messy", "wide"]
        .map(|name| lab.iodyno(&format!("run sim:ssd --plan {name}.toml --dry-run --json")).exits(0).json());
    assert!(
        clean == messy
            && clean == wide
            && clean["steps"][1]["label"] == "mélangé"
            && clean["steps"][1]["duration_s"] == 90.0
    );
}

#[test]
fn oversized_plans_are_refused_under_a_cap_on_memory_and_time() {
    let lab = Lab::new();
    let hundred = "{from=1, to=100, step=1}";
    lab.write(
        "product.toml",
        format!("[[step]]\nduration=1\nqd={hundred}\nread={hundred}\nentropy={hundred}\nrate={hundred}"),
    );
    lab.write("range.toml", "[[step]]\nduration=1\nqd={from=1, to=1e15, step=1}");
    lab.write("long.toml", "# padding\n".repeat(200_000));
    lab.write("nested.toml", format!("a = {}", "[".repeat(500_000)));
    lab.write("loop.fio", "[a]\ninclude loop.fio");
    for (plan, words) in [
        ("product.toml", "limit"),
        ("range.toml", "limit"),
        ("long.toml", "limit"),
        ("/dev/zero", "limit"),
        ("loop.fio", "limit"),
        ("nested.toml", "line 1"),
    ] {
        let ran = lab
            .try_shell(&format!("ulimit -v 400000 -t 10; exec iodyno run sim:ssd --plan {plan} --dry-run"))
            .exits(2);
        assert!(ran.err.contains(words), "{plan}: {}", ran.err);
    }
}

#[test]
fn a_fio_job_gives_its_size_to_a_new_file_and_to_a_scratch_file() {
    let lab = Lab::new();
    lab.write("job.fio", "[a]\nrw=write\nbs=64k\nsize=3m\nend_fsync=1");
    for target in ["", "new"] {
        let summary = lab.run(&format!("{target} --plan job.fio"));
        let segment = &segments(&summary)[0];
        assert_eq!(
            [&summary["targets"][0]["size_bytes"], &segment["ios"], &segment["flushes"]],
            [3 << 20, 48, 1]
        );
    }
    assert_eq!(lab.read("new").len(), 3 << 20);
}

#[test]
fn job_files_run_in_turn_and_the_summary_has_each_job_and_what_was_ignored() {
    let lab = Lab::new();
    lab.write("a.fio", "[global]\nfilename=/dev/sdz\nsize=1m\n[reader]\n[writer]\nrw=write");
    lab.write("b.fio", "[mix]\nrw=randrw\nsize=1m\ndirect=1");
    lab.refused("run a.fio", "--plan a.fio");
    let summary = lab.run("--plan a.fio --plan b.fio");
    assert!(segments(&summary).len() == 2 && has_event(&summary, "info", "filename=/dev/sdz"));
    let text = lab.shell("iodyno report | tr -s ' '");
    for words in ["reader: seq read", "writer: seq write", "2 reads", "2 writes", "direct and buffered"] {
        assert!(text.contains(words), "{words}: {text}");
    }
}

#[test]
fn each_power_state_is_measured_in_that_state_and_the_first_comes_back() {
    let lab = Lab::new();
    let writes = "read = 0\nqd = 64\nduration = 2\n";
    let plan = format!(
        "[[step]]\n{writes}power_state = ' All'\nfinding = {{ kind = 'power_states' }}\n[[step]]\n{writes}"
    );
    let summary = lab.run_plan("sim:ssd --record s.iodyno", &plan).exits(0).json();
    let points = list(&finding(&summary, "power_states")["points"]);
    assert_eq!(points.iter().map(|point| number(&point["rated_w"])).collect::<Vec<_>>(), [12.0, 7.0, 4.5]);
    // The model's flash is 1.6 and 3.2 times slower in its other states.
    let iops: Vec<f64> = segments(&summary).iter().map(|segment| number(&segment["iops"])).collect();
    for (step, slowdown) in [(1, 1.6), (2, 3.2), (3, 1.0)] {
        assert_near(iops[0] / iops[step], slowdown, 0.1);
    }
    assert!(number(&points[2]["watts"]) < number(&points[0]["watts"]) && departures(&summary).is_empty());
    assert_eq!(lab.shell("iodyno export s.iodyno --as plan | grep -c power_state"), "3");
    for (state, target, words) in [
        ("PS3", "sim:ssd", "states 0 to 2"),
        ("low", "sim:ssd", "a number"),
        ("0", "sim:null", "not on one NVMe drive"),
    ] {
        lab.write("plan.toml", format!("[[step]]\npower_state = '{state}'\nios = 1"));
        lab.refused(&format!("run {target} --plan plan.toml"), words);
    }
}
