//! The words of somebody who is used to fio, and what iodyno calls the same things in flags and in plans.

pub struct FioTwin {
    theirs: &'static [&'static str],
    /// The key in a plan, and the flag without its dashes.
    pub ours: &'static str,
    /// What to add when the flag is suggested.
    pub remark: &'static str,
}

const TWINS: [FioTwin; 8] = [
    FioTwin {
        theirs: &["iodepth", "depth", "queue_depth"],
        ours: "qd",
        remark: ", which is the total over all threads",
    },
    FioTwin { theirs: &["numjobs", "jobs"], ours: "threads", remark: "" },
    FioTwin { theirs: &["runtime", "time", "time_based"], ours: "duration", remark: "" },
    FioTwin { theirs: &["ramp_time"], ours: "warmup", remark: "" },
    FioTwin {
        theirs: &["rw", "readwrite"],
        ours: "pattern",
        remark: " and --read: randwrite is --pattern random --read 0",
    },
    FioTwin {
        theirs: &["write", "writes", "rwmixread", "rwmixwrite"],
        ours: "read",
        remark: ", the share of reads: --read 0 only writes",
    },
    FioTwin { theirs: &["rate_iops", "iops"], ours: "rate", remark: "" },
    FioTwin { theirs: &["ioengine"], ours: "engine", remark: "" },
];

pub fn find(word: &str) -> Option<&'static FioTwin> {
    TWINS.iter().find(|twin| twin.theirs.contains(&word))
}
