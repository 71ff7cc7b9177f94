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
        "{}/tests/tools/nvme-vm {options} --size 64M --timeout 800 --out \"$PWD\" --qmp {} env IODYNO_GUEST=1 {} --ignored --test-threads 1 {filters} > log",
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
    boot("--multipath", "guest::gauges guest::faults");
}

#[test]
#[ignore = "boots a virtual machine"]
fn methods_and_polling() {
    boot("--kernel 6.1", "guest::methods guest::trims --skip every_preset");
}

#[test]
#[ignore = "boots a virtual machine"]
fn namespaces_of_one_controller() {
    boot("--sibling", "guest::namespaces guest::trims");
}

#[test]
#[ignore = "boots a virtual machine"]
fn awkward_drives_and_the_ocp_log() {
    boot("--recent", "guest::awkward guest::position");
}

#[test]
#[ignore = "boots a virtual machine, and is too slow for .ci/run"]
fn every_preset() {
    boot("--kernel 6.1", "guest::methods::every_preset");
}
