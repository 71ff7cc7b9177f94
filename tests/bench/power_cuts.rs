//! What a witness costs the load, and how fast a check reads.

use crate::support::{Lab, number, segments};
use crate::{Spread, setting};
use serde_json::Value;

fn last(summary: &Value, figure: &str) -> f64 {
    number(&segments(summary).last().unwrap()[figure])
}

pub fn cost(lab: &Lab) {
    let elsewhere = tempfile::tempdir_in("/dev/shm").unwrap();
    let common = format!("data --no-record --json --witness {}/witness", elsewhere.path().display());
    let seconds = setting("SECONDS_EACH", 1.0);
    lab.run("data --size 1G --duration 0.1");
    lab.write(
        "stamped.toml",
        format!(
            "[[step]]\nread = 0\nqd = 32\nfdatasync = 32\nverify = true\nsize = '75%'\nduration = {seconds}"
        ),
    );
    lab.write("once.toml", "[[step]]\npattern = 'sequential'\nbs = '128k'\nqd = 32\npasses = 1");
    let write =
        || lab.iodyno(&format!("powercut {common} --duration {seconds} --allow-writes")).exits(0).json();
    let mut writes = Vec::new();
    let mut reads = Vec::new();
    for _ in 0..setting("PAIRS", 11.0) as usize {
        let witnessed = write();
        let check = lab.iodyno(&format!("powercut {common} --check")).exits(1).json();
        // The peer too reads each block once, just after it was written.
        write();
        let plain_reads = lab.run("data --plan once.toml --no-record");
        reads.push(last(&check, "bytes_per_s") / last(&plain_reads, "bytes_per_s"));
        let stamped = lab.run("data --plan stamped.toml --allow-writes --no-record");
        writes.push(last(&witnessed, "iops") / last(&stamped, "iops"));
    }
    println!(
        "IOPS with a witness, over those of the same stamped writes with none: {}",
        Spread::from_iter(writes)
    );
    println!("bandwidth of the check, over that of plain sequential reads: {}", Spread::from_iter(reads));
}
