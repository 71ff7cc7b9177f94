//! A SCSI disk through smartctl, and the kernel's own reading of a cost model.

use super::{SMALL, lab};
use crate::support::*;
use serde_json::Value;

/// Gives the name of a disk that the kernel's scsi_debug emulates.
fn scsi_disk(lab: &Lab) -> String {
    lab.shell("modprobe sd_mod; modprobe scsi_debug dev_size_mb=16");
    let listing = "ls /sys/bus/pseudo/drivers/scsi_debug/adapter0/host*/target*/*/block";
    wait_until("it is there", || lab.try_shell(&format!("test -b /dev/$({listing})")).status == 0);
    format!("/dev/{}", lab.shell(listing))
}

#[test]
#[ignore = "runs in the virtual machine"]
fn a_scsi_disk_is_read_as_smartctl_reads_it() {
    let lab = lab();
    let disk = scsi_disk(&lab);
    let own: Value =
        serde_json::from_str(&lab.try_shell(&format!("smartctl -i -A --json {disk}")).out).unwrap();
    let judged = lab.iodyno(&format!("health {disk} --json")).exits(0).json();
    assert_eq!(judged["targets"][0]["transport"], "sas");
    assert_eq!(judged["targets"][0]["serial"], own["serial_number"]);
    assert!(finding(&judged, "temperature")["temperature_c"].is_number(), "{judged}");
    let degrees = number(&own["temperature"]["current"]);
    let summary = lab.run(&format!("{disk} --preset used --shorten 100 --allow-writes"));
    assert_eq!(number(&summary["targets"][0]["drives"][0]["after"]["sensors"][0]["temperature_c"]), degrees);
    assert!(verdict(&summary) == "pass" && finding(&summary, "logs")["verdict"] == "pass");
}

#[test]
#[ignore = "runs in the virtual machine"]
fn a_sector_that_goes_bad_fails_the_run_and_an_idle_disk_is_never_asked() {
    let lab = lab();
    let disk = scsi_disk(&lab);
    // It counts one more reallocated sector each time that it is asked.
    let report = r#"{"smart_status": {"passed": true}, "scsi_grown_defect_list": '$(wc -l < asked)'}"#;
    lab.write("shim", format!("#!/bin/sh\necho \"$*\" >> asked\necho '{report}'\nexit 4\n"));
    lab.shell("install -D shim bin/smartctl");
    lab.iodyno(&format!("watch {disk} --duration 2 --telemetry-interval 200ms")).exits(0);
    assert!(!lab.path("asked").exists());
    let summary = lab.run_plan(&disk, "[[step]]\nios = 10\nfinding = { kind = 'logs' }").exits(1).json();
    assert!(
        finding(&summary, "logs")["verdict"] == "fail"
            && has_event(&summary, "critical", "media errors rose")
    );
}

#[test]
#[ignore = "runs in the virtual machine"]
fn the_kernel_takes_the_cost_model() {
    let lab = lab();
    // The drive is too small for the preset's largest requests.
    lab.shell("iodyno presets io-model | sed 's/\"64M\"/\"1M\"/' > model.toml");
    lab.run(&format!(
        "{SMALL} --size 8M --plan model.toml --set depth=8 --shorten 500 --allow-writes --record model"
    ));
    let line = lab.shell("iodyno export model --as iocost");
    let (number, figures) = line.split_once(' ').unwrap();
    assert_eq!(number, lab.shell("cat /sys/block/nvme0n1/dev"));
    let kept = lab.shell(&format!(
        "mkdir groups; mount -t cgroup2 none groups; echo '{line}' > groups/io.cost.model; cat groups/io.cost.model; umount groups"
    ));
    assert!(kept.contains(&format!("{number} ctrl=user model=linear {figures}")), "{kept}");
}
