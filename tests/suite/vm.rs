//! Boots the machine with emulated NVMe drives, and runs the tests of `guest` in it.

use crate::support::*;
use std::io::{BufRead, BufReader, Write};

/// The guest asks for a critical warning by making this file, since only the host can reach QEMU.
pub const WARNING_REQUEST: &str = "raise-warning";

fn boot(options: &str, filters: &str) {
    let lab = Lab::new();
    let sockets = tempfile::tempdir().unwrap();
    let qmp = sockets.path().join("qmp");
    let tests = std::env::current_exe().unwrap();
    let script = format!(
        "{}/tests/tools/nvme-vm {options} --size 64M --timeout 1500 --out \"$PWD\" --qmp {} env IODYNO_GUEST=1 {} --ignored --test-threads 1 {filters} > log 2>&1",
        env!("CARGO_MANIFEST_DIR"),
        qmp.display(),
        tests.display()
    );
    let mut machine = lab.command(&script).spawn().unwrap();
    while machine.try_wait().unwrap().is_none() {
        if let Ok(bits) =
            std::fs::read_to_string(lab.path(WARNING_REQUEST)).map(|bits| bits.trim().to_owned())
            && !bits.is_empty()
        {
            let mut socket = std::os::unix::net::UnixStream::connect(&qmp).unwrap();
            let arguments = format!(
                r#"{{"path": "/machine/peripheral/nvme0", "property": "smart_critical_warning", "value": {bits}}}"#
            );
            writeln!(
                socket,
                r#"{{"execute": "qmp_capabilities"}} {{"execute": "qom-set", "arguments": {arguments}}}"#
            )
            .unwrap();
            assert!(BufReader::new(socket).lines().nth(2).unwrap().unwrap().contains("return"));
            std::fs::remove_file(lab.path(WARNING_REQUEST)).unwrap();
        }
        std::thread::sleep(std::time::Duration::from_millis(100));
    }
    let log = String::from_utf8_lossy(&lab.read("log")).into_owned();
    assert!(machine.wait().unwrap().success() && !log.contains(" 0 passed"), "{log}");
    println!("{log}");
}

#[test]
#[ignore = "boots a virtual machine"]
fn gauges_and_faults() {
    boot(
        "--multipath",
        "guest::gauges guest::faults guest::watching::a_namespace guest::watching::a_partition guest::passthrough::its_",
    );
}

#[test]
#[ignore = "boots a virtual machine"]
fn methods_and_polling() {
    boot(
        "--kernel 6.1",
        "guest::methods guest::trims guest::watching guest::passthrough --skip every_preset",
    );
}

#[test]
#[ignore = "boots a virtual machine"]
fn namespaces_of_one_controller() {
    boot(
        "--sibling",
        "guest::namespaces guest::trims guest::stacks guest::disks guest::power_cuts::an_honest",
    );
}

#[test]
#[ignore = "boots a virtual machine, and is too slow for .ci/run"]
fn power_cuts() {
    boot("", "guest::power_cuts::every_cache");
    boot("", "guest::power_cuts::a_drive guest::power_cuts::a_hang");
}

#[test]
#[ignore = "boots a virtual machine"]
fn awkward_drives_and_the_ocp_log() {
    boot("--recent", "guest::awkward guest::position");
}

/// The recording lies on the drive under test, in a partition beside the one that is written.
#[test]
#[ignore = "boots a virtual machine"]
fn resumed_plan_survives_the_machine_being_killed() {
    let lab = Lab::new();
    let sockets = tempfile::tempdir().unwrap();
    let qmp = sockets.path().join("qmp");
    let machine = format!("{}/tests/tools/nvme-vm --size 64M --images . --out .", env!("CARGO_MANIFEST_DIR"));
    let plan = "[[step]]\naction = 'fill'\nverify = true\n
                [[step]]\nlabel = 'first'\nrate = 100\nduration = '2s'\n
                [[step]]\nlabel = 'check'\npattern = 'sequential'\nbs = '64k'\nrate = 40\npasses = 1\nverify = true\n
                [[step]]\nlabel = 'last'\nread = 0\nios = 50\n";
    lab.write("plan.toml", plan);
    let first_boot = "set -e; modprobe ext4; printf ',24M\\n,32M\\n' | sfdisk -q /dev/nvme0n1
        mkfs.ext4 -q /dev/nvme0n1p1; mount /dev/nvme0n1p1 /mnt; sync
        iodyno run /dev/nvme0n1p2 --plan plan.toml --allow-writes --record /mnt/s.iodyno --json --json-lines /out/lines";
    lab.write("first", first_boot);
    let running = lab.command(&format!("{machine} --qmp {} bash first > log 2>&1", qmp.display())).spawn();
    let mut running = running.unwrap();
    let text = |name: &str| std::fs::read_to_string(lab.path(name)).unwrap_or_default();
    while text("lines").matches("\"label\":\"check\"").count() < 2 {
        assert!(running.try_wait().unwrap().is_none(), "{}", text("log"));
        std::thread::sleep(std::time::Duration::from_millis(100));
    }
    let socket = std::os::unix::net::UnixStream::connect(&qmp).unwrap();
    let qemu = rustix::net::sockopt::socket_peercred(&socket).unwrap().pid;
    rustix::process::kill_process(qemu, rustix::process::Signal::KILL).unwrap();
    assert_eq!(running.wait().unwrap().code(), Some(125));

    let second_boot = "modprobe ext4; mount /dev/nvme1n1p1 /mnt
        iodyno resume /mnt/s.iodyno --json 2> /out/refusal
        iodyno resume /mnt/s.iodyno --json --allow-writes > /out/summary && cp /mnt/s.iodyno /out";
    lab.write("second", second_boot);
    lab.shell(&format!("{machine} --swap bash second"));
    assert!(text("refusal").contains("/dev/nvme1n1p2") && text("refusal").contains("--allow-writes"));
    let summary: serde_json::Value = serde_json::from_str(&text("summary")).unwrap();
    let finished = segments(&summary).iter().filter(|segment| segment["ended"] == "finished");
    let labels: Vec<_> = finished.map(|segment| segment["label"].as_str().unwrap()).collect();
    assert_eq!(labels[1..], ["first", "check", "last"]);
    assert_eq!((verdict(&summary).as_str(), departures(&summary)), (Some("pass"), vec!["resumed"]));
    assert!(has_event(&summary, "info", "/dev/nvme0n1p2 is now /dev/nvme1n1p2"));
    assert_eq!(lab.shell("sqlite3 s.iodyno 'PRAGMA integrity_check'"), "ok");
    assert_eq!(lab.checksum("nvme1"), lab.shell("head -c 64M /dev/zero | cksum"));
}

#[test]
#[ignore = "boots a virtual machine, and is too slow for .ci/run"]
fn every_preset() {
    boot("--kernel 6.1", "guest::methods::every_preset");
}
