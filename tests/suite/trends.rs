//! `--trend`.

use crate::support::*;
use serde_json::json;

#[test]
fn figures_go_by_date_with_marks_where_something_changed() {
    let lab = Lab::new();
    let mut iops = Vec::new();
    for (day, build) in [(1, "a"), (2, "A"), (3, "b"), (4, "b")] {
        let file = format!("day{day}");
        let summary = lab.run(&format!("sim:ssd --size 64M --read 0 --qd 8 --duration 1 --title 'day {day}' --tag build={build} --record {file}"));
        iops.push(segments(&summary)[0]["iops"].clone());
        lab.edit_info(&file, "started_unix_s", 1_767_139_200 + day * 86_400);
        lab.edit_info(&file, "host.kernel", if day < 2 { "6.1" } else { "6.12" });
        let firmware = format!("json_set(data, '$.info.firmware', 'F{}')", day / 4);
        lab.edit(&file, &format!("UPDATE journal SET data = {firmware} WHERE kind = 'drive'"));
    }
    lab.run("sim:ssd --duration 1 --record other");
    let report = lab.iodyno("report day3 day1 day4 day2 --trend --json").exits(0).json();
    let series = &report["trend"][0];
    assert_eq!([&series["load"], &series["metric"], &series["unit"]], ["rand write 4k QD 8", "iops", "IOPS"]);
    let points = list(&series["points"]);
    assert_eq!(points.iter().map(|point| point["value"].clone()).collect::<Vec<_>>(), iops);
    assert_eq!([&points[0]["started"], &points[3]["title"]], ["2026-01-01T00:00:00Z", "day 4"]);
    let marks: Vec<_> = list(&report["trend_marks"])
        .iter()
        .map(|mark| json!([mark["name"], mark["from"], mark["to"]]))
        .collect();
    assert_eq!(
        json!(marks),
        json!([["kernel", "6.1", "6.12"], ["build", "A", "b"], ["firmware", "F0", "F1"]])
    );
    for form in ["", "--csv", "--html -", "--markdown -", "--charts charts; cat charts/trend-iops*"] {
        let words = lab.shell(&format!("iodyno report day? --trend {form}"));
        assert!(words.contains("firmware: F0 → F1") && words.contains("2026-01-0"), "{form}: {words}");
    }
    assert!(lab.shell("iodyno report day? other --trend").contains("test: rand write 4k QD 8 → rand read"));
    assert_eq!(list(&lab.iodyno("report day1 --trend --json").json()["trend"][0]["points"]).len(), 1);
}
