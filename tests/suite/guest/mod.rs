//! Tests that run inside the virtual machine, one at a time. They show behaviour, and never speed.

mod awkward;
mod disks;
mod faults;
mod gauges;
mod methods;
mod namespaces;
mod passthrough;
mod position;
mod power_cuts;
mod stacks;
mod trims;
mod watching;

use crate::support::Lab;

/// 512-byte sectors, serial VM0.
const SMALL: &str = "/dev/nvme0n1";
/// 4,096-byte sectors, serial VM1.
const LARGE: &str = "/dev/nvme1n1";

/// These tests destroy what is on two NVMe drives, so they check where they are first.
fn lab() -> Lab {
    let model = std::fs::read_to_string("/sys/block/nvme0n1/device/model").unwrap_or_default();
    assert!(
        std::env::var_os("IODYNO_GUEST").is_some() && model.starts_with("QEMU"),
        "only for the virtual machine; run the vm tests"
    );
    let lab = Lab::new();
    lab.try_shell(&format!(
        "umount /mnt; dmsetup remove_all --force --noudevsync; wipefs -aq {SMALL} {LARGE}"
    ));
    lab
}

/// Puts a script named `nvme` first on the PATH.
fn shim(lab: &Lab, script: &str) {
    lab.write("shim", format!("#!/bin/sh\n{script}\n"));
    lab.shell("install -D shim bin/nvme");
}

/// Makes /dev/mapper/test, or gives it a new table.
fn map(lab: &Lab, table: &str) {
    lab.shell(&format!(
        "modprobe -a dm-delay dm-flakey dm-zero dm-crypt
         if dmsetup info test >/dev/null 2>&1; then dmsetup reload test --table '{table}'; dmsetup resume --noudevsync --nolockfs test
         else dmsetup create --noudevsync test --table '{table}'; dmsetup mknodes; fi"
    ));
}

const MAPPED: &str = "/dev/mapper/test";

fn delayed(milliseconds: u32) -> String {
    format!("0 32768 delay {SMALL} 0 {milliseconds}")
}
