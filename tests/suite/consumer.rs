//! The presets `slc-cache`, `working-set` and `io-model`, held to the figures that the models are built with.

use crate::support::*;
use serde_json::Value;

const MIB: f64 = 1_048_576.0;
/// Sixteen dies each program 4 KiB in 350 µs. In the cache they take 0.3 of that time, and twice it while they empty it.
const FLASH_SPEED: f64 = 16.0 * 4096.0 / 350e-6;
/// After the first 2 s of a rest.
const FOLDED_MIB_EACH_SECOND: f64 = 12.0;

fn cache_of(lab: &Lab, target: &str, flags: &str) -> Value {
    finding(&lab.run(&format!("{target} --preset slc-cache --seed 1 {flags}")), "slc_cache").clone()
}

#[test]
fn the_cache_its_plateaus_and_its_recovery_are_the_models() {
    let lab = Lab::new();
    for cache_mib in [256.0, 768.0, 1500.0] {
        let found =
            cache_of(&lab, &format!("sim:consumer:cache={cache_mib}M"), "--set rest=20s,10m --set probe=6s");
        assert_near(number(&found["cache_bytes"]), cache_mib * MIB, 0.05);
        let plateaus = list(&found["plateaus"]);
        assert_eq!(plateaus.len(), 3, "{found:#}");
        for (plateau, share) in plateaus.iter().zip([0.3, 1.0, 2.0]) {
            assert_near(number(&plateau["bytes_per_s"]), FLASH_SPEED / share, 0.05);
        }
        assert_near(number(&plateaus[2]["from_bytes"]), (cache_mib + 1536.0) * MIB, 0.05);
        for (place, mib) in [18.0 * FOLDED_MIB_EACH_SECOND, cache_mib].into_iter().enumerate() {
            assert_near(number(&found["recovery"][place]["cache_bytes"]), mib * MIB, 0.05);
        }
    }
}

#[test]
fn a_drive_with_no_cache_and_all_of_its_map_shows_neither() {
    let lab = Lab::new();
    let found = cache_of(&lab, "sim:ssd", "--set rest=10s --set probe=1s");
    assert!(
        found["cache_bytes"].is_null() && found["message"].as_str().unwrap().contains("none found"),
        "{found:#}"
    );
    assert_near(number(&found["plateaus"][0]["bytes_per_s"]), FLASH_SPEED, 0.05);
    let brief = cache_of(&lab, "sim:consumer:cache=32M --size 2G", "--set rest=1s --set probe=1s");
    assert!(
        brief["cache_bytes"].is_null() && brief["message"].as_str().unwrap().contains("burst"),
        "{brief:#}"
    );
    let summary = lab.run("sim:ssd --preset working-set --shorten 10");
    assert!(finding(&summary, "working_set")["reach_bytes"].is_null());
    assert_eq!(list(&finding(&summary, "working_set")["points"]).len(), 9);
}

#[test]
fn a_fall_while_the_drive_is_hot_is_not_called_its_cache() {
    let lab = Lab::new();
    let writing = "read = 0\npattern = 'sequential'\nbs = '1M'\nbytes = '2G'\n";
    let cool = format!("[[step]]\naction = 'purge'\n[[step]]\n{writing}finding = {{ kind = 'slc_cache' }}\n");
    // Writing at full speed draws more power than the model can shed.
    let hot =
        format!("[[step]]\nrepeat = 24\n[[step.step]]\naction = 'purge'\n[[step.step]]\n{writing}{cool}");
    assert!(finding(&lab.run_plan("sim:consumer", &cool).json(), "slc_cache")["cache_bytes"].is_number());
    let summary = lab.run_plan("sim:consumer", &hot).json();
    let found = finding(&summary, "slc_cache");
    assert!(
        found["cache_bytes"].is_null() && found["message"].as_str().unwrap().contains("may be heat"),
        "{found:#}"
    );
}

#[test]
fn the_reach_of_the_map_is_found_within_one_step() {
    let lab = Lab::new();
    for map_mib in [16.0, 24.0, 128.0, 400.0, 480.0, 1024.0] {
        let summary =
            lab.run(&format!("sim:consumer:map={map_mib}M --size 2G --preset working-set --shorten 10"));
        let reach = number(&finding(&summary, "working_set")["reach_bytes"]) / MIB;
        assert!(map_mib / 2.0 < reach && reach < map_mib * 2.0, "{reach} for {map_mib}");
    }
}

#[test]
fn the_models_have_each_steps_own_figure_and_none_from_a_run_that_was_cut_short() {
    let lab = Lab::new();
    let summary = lab.run("sim:ssd --size 256M --preset io-model --shorten 200 --record whole");
    let measured = |label: &str, figure: &str| {
        let segment = segments(&summary).iter().find(|segment| segment["label"] == label).unwrap();
        number(&segment[figure]).round()
    };
    let mut line = "MAJOR:MINOR".to_owned();
    for key in ["rbps", "rseqiops", "rrandiops", "wbps", "wseqiops", "wrandiops"] {
        line +=
            &format!(" {key}={}", measured(key, if key.ends_with("bps") { "bytes_per_s" } else { "iops" }));
    }
    assert_eq!(lab.shell("iodyno export whole --as iocost"), line);
    // The model's link carries 3.4 GB/s, and scattered data is read at a third of that.
    assert_near(measured("rbps", "bytes_per_s"), 3.4e9, 0.05);
    assert_near(measured("read_bandwidth", "bytes_per_s"), 3.4e9, 0.05);
    let properties = lab.shell("iodyno export whole --as seastar");
    assert!(properties.starts_with("disks:\n  - mountpoint: "), "{properties}");
    assert!(
        properties.contains(&format!("\n    write_iops: {}\n", measured("write_iops", "iops"))),
        "{properties}"
    );
    lab.iodyno("run sim:ssd --size 256M --preset io-model --duration 3 --record cut");
    lab.refused("export cut --as iocost", "has not measured rbps");
    lab.refused("export cut --as seastar", "has not measured read_iops");
}

#[test]
fn a_brief_writing_after_a_rest_claims_no_more_than_came_back() {
    let lab = Lab::new();
    let flags = |probe: &str| format!("--set duration=4s --set rest=30s --set probe={probe}");
    for probe in ["700ms", "1s", "1500ms"] {
        let found = cache_of(&lab, "sim:consumer:cache=1G", &flags(probe));
        assert_near(number(&found["recovery"][0]["cache_bytes"]), 28.0 * FOLDED_MIB_EACH_SECOND * MIB, 0.05);
    }
    let blended =
        cache_of(&lab, "sim:consumer:cache=300M", "--set duration=3s --set rest=10s --set probe=1s");
    assert!(list(&blended["recovery"]).is_empty(), "{blended:#}");
}
