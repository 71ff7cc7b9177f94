//! Stacks that have device mapper and md in them.

use super::{SMALL, lab};
use crate::support::dice::seeds;

#[test]
#[ignore = "runs in the virtual machine"]
fn only_what_overlaps_nothing_else_is_written() {
    let lab = lab();
    // The guest's own folders are in memory, which may have no direct I/O.
    let folder = lab.path("").display().to_string();
    lab.shell(&format!("modprobe -a loop ext4 raid0 dm-mod; mkfs.ext4 -qF {SMALL}; mount {SMALL} {folder}"));
    crate::stacks::check_random_stacks(&lab, seeds(0..2), true);
    lab.shell(&format!("cd /; umount -l {folder}"));
}
