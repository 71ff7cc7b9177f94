//! What people want to know of a drive, each with the command that answers it.

pub struct Question {
    pub words: &'static str,
    /// `DRIVE` stands for the one that is chosen.
    pub command: &'static str,
}

pub const DRIVE: &str = "DRIVE";

impl Question {
    pub fn preset(&self) -> Option<&'static str> {
        self.command.strip_prefix("run DRIVE --preset ")?.split(' ').next()
    }
}

const fn ask(words: &'static str, command: &'static str) -> Question {
    Question { words, command }
}

/// The commonest come first.
#[rustfmt::skip]
pub const GROUPS: &[(&str, &[Question])] = &[
    ("Look around", &[
        ask("How fast is it? Live reads, to steer with the keys", "run DRIVE"),
        ask("Which drive is busy right now?", "watch"),
        ask("What does a write cliff look like? On a simulated SSD", "demo"),
    ]),
    ("Speed", &[
        ask("How fast does it read, in one minute?", "run DRIVE --preset quick"),
        ask("Where is the knee, past which more depth only adds latency?", "run DRIVE --preset peak-read --shorten 10"),
        ask("Does it meet its data sheet?", "run DRIVE --preset datasheet"),
        ask("What would CrystalDiskMark show?", "run DRIVE --preset crystal"),
        ask("When do writes fall off a cliff, and how far?", "run DRIVE --preset snia-write-saturation"),
        ask("How large is its SLC cache, and how slow is it after?", "run DRIVE --preset slc-cache"),
        ask("Does it lack DRAM? Reads over growing spans", "run DRIVE --preset working-set"),
    ]),
    ("Health", &[
        ask("Is it worn or failing? From its own logs", "health DRIVE"),
        ask("Is this second-hand drive sound? The whole test", "run DRIVE --preset used"),
        ask("Is any part unreadable or slow?", "run DRIVE --preset surface"),
        ask("Does it keep its data, and is its size real?", "run DRIVE --preset integrity"),
        ask("Should I accept this new drive?", "run DRIVE --preset qualify"),
    ]),
    ("Databases and services", &[
        ask("Is it fast enough for etcd?", "run DRIVE --preset etcd"),
        ask("Which wal_sync_method is fastest for PostgreSQL?", "run DRIVE --preset postgres"),
        ask("How fast are Ceph's durable writes?", "run DRIVE --preset ceph"),
        ask("How long does a durable write take?", "run DRIVE --preset sync-write"),
        ask("What are its figures for iocost, or for Seastar?", "run DRIVE --preset io-model"),
        ask("Does it pass Aerospike's ACT?", "run DRIVE --preset act"),
        ask("What is the highest ACT load that it passes?", "run DRIVE --preset act-search"),
    ]),
    ("Latency", &[
        ask("What is its latency at a fixed rate? Live", "run DRIVE --rate 1k"),
        ask("How many reads a second fit within 1 ms? Live", "run DRIVE --hold p99=1ms"),
        ask("How long does one I/O at a time take?", "run DRIVE --preset qd1"),
        ask("How does read latency grow with the rate?", "run DRIVE --preset rate-ladder-read"),
        ask("How does write latency grow with the rate?", "run DRIVE --preset rate-ladder-write"),
        ask("What do writes do to reads?", "run DRIVE --preset interference"),
        ask("What do trims do to reads?", "run DRIVE --preset trim"),
        ask("What does the first read after a rest cost?", "run DRIVE --preset idle-wake"),
    ]),
    ("Sweeps", &[
        ask("How fast does it read in sequence? Live", "run DRIVE --pattern sequential --bs 128k --qd 8"),
        ask("Where is the knee for reads? In full, for figures to quote", "run DRIVE --preset peak-read"),
        ask("Where is the knee for writes?", "run DRIVE --preset peak-write"),
        ask("How does it do on a mix of reads and writes?", "run DRIVE --preset mixed"),
        ask("Which block size suits it?", "run DRIVE --preset block-sweep"),
        ask("How do depth and block size play together?", "run DRIVE --preset qd-size-grid"),
        ask("How do depth and the share of reads play together?", "run DRIVE --preset qd-mix-grid"),
        ask("Does it compress what it is given?", "run DRIVE --preset entropy"),
    ]),
    ("Power", &[
        ask("How many watts does it draw?", "run DRIVE --preset power"),
        ask("What does each power state cost in speed?", "run DRIVE --preset power-states"),
    ]),
    ("Standards", &[
        ask("What are its SNIA IOPS?", "run DRIVE --preset snia-iops"),
        ask("What is its SNIA throughput?", "run DRIVE --preset snia-throughput"),
        ask("What is its SNIA latency?", "run DRIVE --preset snia-latency"),
        ask("How does it do under JEDEC's endurance load?", "run DRIVE --preset jesd219"),
    ]),
];

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cli::args::Cli;
    use clap::Parser;

    #[test]
    fn every_preset_answers_a_question_and_every_command_is_one() {
        let all = || GROUPS.iter().flat_map(|(_, questions)| *questions);
        for (name, _) in crate::plan::presets::ALL {
            assert!(all().any(|question| question.preset() == Some(name)), "{name}");
        }
        for question in all() {
            Cli::try_parse_from(["iodyno"].into_iter().chain(question.command.split(' '))).unwrap();
        }
    }
}
