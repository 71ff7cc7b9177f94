//! Trims on the real driver. These run on both kernels.

use super::{LARGE, MAPPED, SMALL, lab, map};
use crate::support::*;

#[test]
#[ignore = "runs in the virtual machine"]
fn trims_are_the_discards_that_the_kernel_counted() {
    let lab = lab();
    let is_old = lab.shell("uname -r").starts_with("6.1.");
    for (device, flags) in
        [(SMALL, "--trim 100 --qd 4"), (LARGE, "--trim 40 --read 50 --bs 64k --qd 8 --threads 2")]
    {
        let segment = lab.trims_as_counted(device, flags);
        assert_eq!(segment["trim_method"], if is_old { "ioctl" } else { "io_uring" });
    }
    if is_old {
        assert_eq!(lab.trims_as_counted(SMALL, "--trim 50 --qd 4 --poll")["trim_method"], "ioctl");
    }
    let summary = lab
        .run(&format!("{SMALL} --size 2M --verify --read 20 --trim 30 --qd 4 --duration 1 --allow-writes"));
    assert!(verdict(&summary) == "pass" && number(&finding(&summary, "integrity")["trimmed_bytes"]) > 0.0);
    map(&lab, "0 32768 error");
    if lab.shell("cat /sys/block/dm-*/queue/discard_max_bytes") == "0" {
        lab.refused(&format!("run {MAPPED} --trim 100 --allow-writes"), "takes no trims");
    }
}
