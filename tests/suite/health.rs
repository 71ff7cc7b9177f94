//! `iodyno health --from`, on reports in smartctl's form, and the preset `used`.

use crate::support::*;
use serde_json::{Value, json};

fn attribute(id: u32, name: &str, raw: u64) -> Value {
    json!({"id": id, "name": name, "when_failed": "", "flags": {"prefailure": id == 5}, "raw": {"value": raw, "string": raw.to_string()}})
}

fn sata() -> Value {
    json!({
           "smartctl": {"exit_status": 4},
           "device": {"protocol": "ATA"},
           "model_name": "A disk",
           "ata_smart_data": {},
    "ata_pending_defects_log": {"count": 0},
           "smart_status": {"passed": true},
           "temperature": {"current": 35, "op_limit_max": 60},
           "ata_smart_attributes": {"table": [
               attribute(5, "Reallocated_Sector_Ct", 0),
               attribute(197, "Current_Pending_Sector", 0),
               attribute(1, "Raw_Read_Error_Rate", 180_000_000),
           ]},
           "ata_smart_self_test_log": {"standard": {"table": []}},
       })
}

fn sas() -> Value {
    json!({
        "device": {"protocol": "SCSI"},
        "smart_support": {"available": true},
        "smart_status": {"passed": true},
        "scsi_grown_defect_list": 0,
        "scsi_background_scan": {},
        "scsi_pending_defects": {"count": 0},
        "scsi_error_counter_log": {"read": {"total_errors_corrected": 9_000_000, "total_uncorrected_errors": 0}},
    })
}

fn nvme() -> Value {
    json!({
        "device": {"protocol": "NVMe"},
        "firmware_version": "1.0",
        "smartctl": {"messages": []},
        "nvme_error_information_log": {"table": []},
        "smart_status": {"passed": true},
        "nvme_smart_health_information_log": {
            "critical_warning": 0, "available_spare": 100, "available_spare_threshold": 99, "percentage_used": 3,
            "data_units_read": 5, "data_units_written": 5, "power_on_hours": 9, "unsafe_shutdowns": 2, "media_errors": 0,
            "num_err_log_entries": 40,
        },
    })
}

fn with(mut report: Value, path: &str, value: Value) -> Value {
    *report.pointer_mut(path).unwrap() = value;
    report
}

/// Its verdict and its count of cautions. The exit status and `--strict` must go with those.
fn judged_from(lab: &Lab, report: &Value) -> (String, u64) {
    lab.write("report.json", report.to_string());
    let ran = lab.iodyno("health --from report.json --json");
    let drive = ran.json()["targets"][0].clone();
    ran.exits(i32::from(drive["verdict"] != "pass"));
    let strict = lab.iodyno("health --strict --from report.json --json").json();
    let strictly = if drive["cautions"] == 0 { drive["verdict"].as_str().unwrap() } else { "fail" };
    assert_eq!(verdict(&strict), strictly);
    (drive["verdict"].as_str().unwrap().into(), drive["cautions"].as_u64().unwrap())
}

#[test]
fn history_is_a_caution_and_only_what_is_wrong_now_fails() {
    let lab = Lab::new();
    let table = "/ata_smart_attributes/table";
    let self_tests = "/ata_smart_self_test_log/standard/table";
    let test = |kind: u8, status: u8| json!({"type": {"value": kind}, "status": {"value": status}});
    let scanned = |sense_key: u8, status: u8| json!({"result_1": {"lba": 9, "sense_key": {"value": sense_key}, "reassign_status": {"value": status}}});
    let packed = json!({"value": 8_589_934_592u64, "string": "0 (2 0)"});
    let smart = "/nvme_smart_health_information_log";
    for (report, verdict, cautions) in [
        (sata(), "pass", 0),
        (sas(), "pass", 0),
        (nvme(), "pass", 0),
        (with(sata(), &format!("{table}/0/raw"), packed), "pass", 0),
        (with(sata(), &format!("{table}/1"), attribute(197, "Not_In_Use", 7)), "pass", 0),
        (with(sata(), &format!("{table}/0"), attribute(5, "Reallocated_Sector_Ct", 8)), "pass", 1),
        (with(sata(), &format!("{table}/2"), attribute(187, "Reported_Uncorrect", 1)), "pass", 1),
        (with(sata(), &format!("{table}/2"), attribute(187, "Total_Unc_NAND_Reads", 40)), "pass", 1),
        (with(sata(), &format!("{table}/2"), attribute(198, "Uncor_Read_Error_Ct", 3)), "pass", 1),
        (with(sata(), &format!("{table}/0"), attribute(5, "Runtime_Bad_Block", 3)), "pass", 1),
        (with(sata(), &format!("{table}/2"), attribute(199, "UDMA_CRC_Error_Count", 9)), "pass", 1),
        (with(sata(), &format!("{table}/0/when_failed"), json!("past")), "pass", 1),
        (with(sata(), "/temperature/current", json!(61)), "pass", 1),
        (with(sata(), self_tests, json!([test(2, 0), test(1, 0x79)])), "pass", 1),
        (with(sata(), self_tests, json!([test(1, 0), test(2, 0x79)])), "fail", 0),
        (with(sata(), &format!("{table}/1"), attribute(197, "Current_Pending_Sector", 1)), "fail", 0),
        (with(sata(), &format!("{table}/0/when_failed"), json!("now")), "fail", 0),
        (
            with(
                sata(),
                &format!("{table}/1"),
                json!({"id": 197.0, "name": "Current_Pending_Sector", "raw": {"value": "2"}}),
            ),
            "fail",
            0,
        ),
        (with(sata(), "/smart_status/passed", json!(false)), "fail", 0),
        (with(sata(), "/smartctl/exit_status", json!(8)), "fail", 0),
        (with(sata(), "/smart_status", Value::Null), "not_judged", 0),
        (with(sas(), "/scsi_grown_defect_list", json!(3)), "pass", 1),
        (with(sas(), "/smart_status", json!({"passed": false, "scsi": {"asc": 0x0b, "ascq": 1}})), "pass", 1),
        (with(sas(), "/smart_status", json!({"passed": false, "scsi": {"asc": 0x5d, "ascq": 1}})), "fail", 0),
        (with(sas(), "/scsi_background_scan", scanned(3, 1)), "fail", 1),
        (with(sas(), "/scsi_background_scan", scanned(3, 2)), "pass", 1),
        (with(sas(), "/scsi_background_scan", scanned(1, 1)), "pass", 1),
        (with(sas(), "/scsi_background_scan", scanned(1, 2)), "pass", 0),
        (with(sas(), "/scsi_background_scan", scanned(4, 4)), "fail", 1),
        (with(sas(), "/scsi_background_scan", json!({"status": {"value": 3}})), "pass", 1),
        (
            with(
                sata(),
                table,
                json!([{"id": 5, "name": "Reallocated_Sector_Ct", "value": 1, "raw": {"value": 0}}]),
            ),
            "not_judged",
            0,
        ),
        (
            with(
                sata(),
                "/smartctl",
                json!({"messages": [{"string": "Read Device Statistics page 0x00 failed"}]}),
            ),
            "not_judged",
            0,
        ),
        (
            with(
                with(sata(), self_tests, json!([test(2, 0)])),
                "/ata_smart_data",
                json!({"self_test": {"status": {"passed": false}}}),
            ),
            "fail",
            0,
        ),
        (with(sas(), "/scsi_error_counter_log/read/total_uncorrected_errors", json!(3)), "pass", 1),
        (with(sas(), "/scsi_pending_defects/count", json!(3)), "fail", 0),
        (with(sas(), "/smart_support/available", json!(false)), "not_judged", 0),
        (with(nvme(), &format!("{smart}/media_errors"), json!(4)), "pass", 1),
        (with(nvme(), &format!("{smart}/critical_warning"), json!(2)), "pass", 1),
        (with(nvme(), &format!("{smart}/critical_warning"), json!(8)), "fail", 0),
        (with(nvme(), "/firmware_version", json!("ERRORMOD")), "fail", 0),
        (with(nvme(), smart, Value::Null), "not_judged", 0),
        (with(sata(), "/ata_smart_attributes", Value::Null), "not_judged", 0),
        (json!({"smart_status": {"passed": true}}), "not_judged", 0),
        (
            with(
                nvme(),
                "/smartctl/messages",
                json!([{"string": "Read Self-test Log failed: Invalid Field"}]),
            ),
            "not_judged",
            0,
        ),
        (
            with(sata(), "/ata_smart_data", json!({"capabilities": {"error_logging_supported": true}})),
            "not_judged",
            0,
        ),
        (with(sata(), "/ata_smart_data", json!({"self_test": {"status": {"passed": false}}})), "fail", 0),
        (with(sata(), "/ata_pending_defects_log/count", json!(2)), "fail", 0),
        (json!({}), "not_judged", 0),
    ] {
        assert_eq!(judged_from(&lab, &report), (verdict.into(), cautions), "{report}");
    }
}

#[test]
fn a_saved_report_says_that_it_is_one_however_it_was_saved() {
    let lab = Lab::new();
    let report = with(sata(), "/model_name", json!("A\u{1b}[2J disk"));
    lab.write("unix.json", format!("{report:#}"));
    let windows = format!("\u{feff}{report:#}").replace('\n', "\r\n");
    lab.write("windows.json", Vec::from_iter(windows.encode_utf16().flat_map(u16::to_le_bytes)));
    let both = lab.iodyno("health --from unix.json windows.json --json").exits(0).json();
    assert_eq!(both["targets"][0]["findings"], both["targets"][1]["findings"]);
    assert!(both["targets"][0]["saved"] == true && both["targets"][0]["transport"] == "sata");
    let printed = lab.shell("iodyno health --from unix.json");
    assert!(printed.contains("not from the drive") && !printed.contains('\u{1b}'), "{printed}");
    lab.write("plain.txt", "SMART overall-health self-assessment test result: PASSED");
    lab.refused("health --from plain.txt", "smartctl -x --json");
    lab.refused("health --from /dev/zero", "over the limit");
    lab.refused("health --from .", "holds no pages");
}

#[test]
fn the_buyers_test_writes_only_with_permission_and_says_what_that_leaves_open() {
    let lab = Lab::new();
    // Even a file that iodyno made, which any other load may write.
    lab.run("data --size 8M --duration 0.1");
    let before = lab.checksum("data");
    let kinds = |summary: &Value| {
        let findings = list(&summary["targets"][0]["findings"]).iter();
        Vec::from_iter(findings.map(|finding| finding["kind"].as_str().unwrap().to_owned()))
    };
    let used = "run data --preset used --shorten 100 --telemetry-interval off --no-record --json";
    let reading = lab.iodyno(used).exits(1).json();
    assert_eq!(lab.checksum("data"), before);
    assert_eq!(kinds(&reading).iter().filter(|kind| *kind == "open").count(), 1);
    assert!(
        finding(&reading, "surface")["verdict"] == "pass"
            && finding(&reading, "logs")["verdict"] == "not_judged"
    );
    let writing = lab.iodyno(&format!("{used} --allow-writes")).json();
    assert_eq!(finding(&writing, "integrity")["verified_bytes"], 8 << 20);
    assert!(!kinds(&writing).contains(&"open".into()));
    assert_eq!(
        verdict(&lab.run("sim:consumer --size 64M --preset used --shorten 100 --allow-writes")),
        "pass"
    );
}

#[test]
fn errors_that_a_report_does_not_list_are_not_judged_strictly() {
    let lab = Lab::new();
    let mut report = nvme();
    report.as_object_mut().unwrap().remove("nvme_error_information_log");
    lab.write("report.json", report.to_string());
    assert_eq!(verdict(&lab.iodyno("health --from report.json --json").exits(0).json()), "pass");
    assert_eq!(
        verdict(&lab.iodyno("health --strict --from report.json --json").exits(1).json()),
        "not_judged"
    );
    let no_errors = with(report, "/nvme_smart_health_information_log/num_err_log_entries", json!(0));
    assert_eq!(judged_from(&lab, &no_errors), ("pass".into(), 0));
}

#[test]
fn a_strict_verdict_needs_every_count_and_every_logged_error() {
    let lab = Lab::new();
    let no_counts = json!({"device": {"protocol": "SCSI"}, "smart_status": {"passed": true}, "temperature": {"current": 30}});
    for report in [no_counts, with(nvme(), "/nvme_error_information_log", json!({"table": [], "unread": 34}))]
    {
        lab.write("report.json", report.to_string());
        lab.iodyno("health --from report.json").exits(0);
        assert_eq!(verdict(&lab.iodyno("health --strict --from report.json --json").json()), "not_judged");
    }
}

#[test]
fn wear_is_the_standard_figure_and_never_one_that_may_count_either_way() {
    let lab = Lab::new();
    let mut worn = sata();
    let used = json!({"offset": 8, "value": 100, "flags": {"valid": true, "normalized": true}});
    worn["ata_device_statistics"] = json!({"pages": [{"number": 7, "table": [used]}]});
    assert_eq!(judged_from(&lab, &worn), ("fail".into(), 0));
    let counts_up = json!({"id": 230, "name": "Media_Wearout_Indicator", "value": 1, "thresh": 0});
    let mut new = with(sata(), "/ata_smart_attributes/table/0", counts_up);
    new["in_smartctl_database"] = true.into();
    assert_eq!(judged_from(&lab, &new), ("pass".into(), 0));
}

#[test]
fn the_worst_attribute_of_life_counts_and_one_whose_two_values_disagree_does_not() {
    let lab = Lab::new();
    let life = |id, name, value, raw| json!({"id": id, "name": name, "value": value, "raw": {"value": raw}});
    for (table, wear) in [
        (json!([life(177, "Wear_Leveling_Count", 100, 9), life(231, "SSD_Life_Left", 3, 3)]), "97%"),
        (json!([life(231, "SSD_Life_Left", 14, 86)]), "unknown"),
        (json!([life(231, "SSD_Life_Left", 60, 0)]), "40%"),
        (json!([life(177, "Wear_Leveling_Count", 99, 9), life(231, "SSD_Life_Left", 100, 3)]), "unknown"),
        (json!([life(177, "Wear_Leveling_Count", 99, 9), life(249, "SSD_Health", 3, 3)]), "unknown"),
        (
            json!([life(169, "Remaining_Lifetime_Perc", 100, 3), life(177, "Wear_Leveling_Count", 99, 9)]),
            "97%",
        ),
        (
            json!([life(177, "Wear_Leveling_Count", 99, 9), life(248, "Percent_Life_Remaining", 100, 3)]),
            "unknown",
        ),
    ] {
        let mut report = with(sata(), "/ata_smart_attributes/table", table);
        report["in_smartctl_database"] = true.into();
        lab.write("report.json", report.to_string());
        let judged = lab.iodyno("health --from report.json --json").json();
        let message = finding(&judged, "wear")["message"].as_str().unwrap();
        assert!(message.starts_with(&format!("wear: {wear}")), "{message}");
    }
}
