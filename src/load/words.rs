//! Loads in words, for labels and tables.

use super::{Arrivals, Durability, Operation, Pattern, Stream};
use crate::units::{Percent, show};

impl Stream {
    fn mix(&self) -> String {
        if self.trim == Percent::ALL {
            return Operation::Trim.name().into();
        }
        let reads_and_writes = match self.read.0 {
            100.0 => "read".into(),
            0.0 => "write".into(),
            read => format!("{}/{}", show::trimmed(read), show::trimmed(100.0 - read)),
        };
        if self.trims() { format!("{reads_and_writes}, {} trim", self.trim) } else { reads_and_writes }
    }

    /// Without depth and rate: `rand read 4k`.
    pub fn shape(&self) -> String {
        if let Some(replay) = &self.replay {
            return format!("trace {}", replay.name());
        }
        let pattern = match (self.pattern, self.zipf) {
            (Pattern::Random, Some(theta)) => format!("zipf {theta}"),
            (Pattern::Random, None) => "rand".into(),
            (Pattern::Sequential, _) => "seq".into(),
        };
        let block = match self.block {
            _ if !self.sizes.is_empty() => "mixed sizes".into(),
            block if !block.0.is_multiple_of(1024) => format!("{}B", block.0),
            block => block.exact(),
        };
        format!("{pattern} {} {block}", self.mix())
    }

    /// How hard it pushes: `QD 32`, `at 50k IOPS`, `holding p99≤1 ms`.
    pub fn push(&self) -> String {
        let pace = match (&self.hold, &self.rate_share, self.rate) {
            _ if let Some(replay) = &self.replay => replay.show_pace(),
            (Some(hold), _, Some(ceiling)) => format!("holding {hold} up to {ceiling}"),
            (Some(hold), _, None) => format!("holding {hold}"),
            (None, Some(rate), _) => format!("at {} of {}", rate.share, rate.of),
            (None, None, Some(rate)) => format!("at {rate}"),
            (None, None, None) if let Some(weight) = self.weight => {
                return format!("QD {} weight {weight}", self.depth());
            }
            (None, None, None) => return format!("QD {}", self.depth()),
        };
        match self.qd.or(self.is_at_full_speed().then(|| self.depth())) {
            Some(ceiling) => format!("{pace} QD≤{ceiling}"),
            None => pace,
        }
    }

    fn words(&self) -> Vec<String> {
        let mut words = vec![self.shape(), self.push()];
        if self.threads > 1 {
            words.push(format!("in {} threads", self.threads));
        }
        for (operation, cap) in self.caps.iter() {
            if self.does(operation)
                && let Some(cap) = cap
            {
                words.push(format!("{}s≤{cap}", operation.name()));
            }
        }
        if self.backward {
            words.push("backward".into());
        }
        if self.writes() && self.duplicates > Percent::NONE {
            words.push(format!("duplicates {}", self.duplicates));
        }
        if self.is_paced() && self.arrivals == Arrivals::Poisson {
            words.push("poisson".into());
        }
        if self.writes()
            && let Some(data) = self.data_in_hex()
        {
            words.push(format!("data {}", crate::units::text::clipped(&data, 12)));
        } else if self.writes() && self.entropy < Percent::ALL {
            words.push(format!("entropy {}", self.entropy));
        }
        if self.writes() && self.durability() != Durability::None {
            words.push(if self.sync { "sync" } else { "dsync" }.into());
        }
        if self.writes() && self.flush.is_some() {
            words.push("flushed".into());
        }

        words.extend(self.spare.map(|spare| format!("for {spare} spare")));
        words.extend(self.size.map(|size| format!("in {}", size.exact())));
        words.extend(self.think.map(|time| format!("pause {time}")));
        words.extend(self.delay.map(|time| format!("after {time}")));
        words
    }

    /// `rand read 4k QD 32`.
    pub fn describe(&self) -> String {
        self.words().join(" ")
    }

    /// What it has that it did not have before. Empty if nothing has changed.
    fn describe_change(&self, before: &Self) -> String {
        let earlier = before.words();
        let mut changes = self.words();
        changes.retain(|word| !earlier.contains(word));
        if changes.is_empty() {
            let earlier = before.settings();
            for setting in self.settings() {
                if !earlier.contains(&setting) {
                    changes.push(format!("{} {}", setting.0, setting.1));
                }
            }
        }
        if changes.is_empty() && self.settings() != before.settings() {
            return self.describe();
        }
        changes.join(" ")
    }
}

pub fn describe(streams: &[Stream]) -> String {
    match streams {
        [] => "no load".into(),
        [only] => only.describe(),
        many => {
            let each: Vec<String> =
                many.iter().map(|stream| format!("{} {}", stream.name, stream.push())).collect();
            each.join(" + ")
        }
    }
}

/// Names a load of several streams for how it differs from the load before it.
pub fn describe_change(before: &[Stream], now: &[Stream]) -> String {
    let find = |streams: &'_ [Stream], name: &str| streams.iter().position(|stream| stream.name == name);
    if now.len() < 2 || now.iter().all(|stream| find(before, &stream.name).is_none()) {
        return describe(now);
    }
    let mut changes = Vec::new();
    for stream in now {
        match find(before, &stream.name).map(|index| stream.describe_change(&before[index])) {
            None => changes.push(format!("add {} {}", stream.name, stream.push())),
            Some(change) if !change.is_empty() => changes.push(format!("{} {change}", stream.name)),
            Some(_) => {}
        }
    }
    for stream in before {
        if find(now, &stream.name).is_none() {
            changes.push(format!("drop {}", stream.name));
        }
    }
    if changes.is_empty() { describe(now) } else { changes.join(", ") }
}

/// A load's name, with the power state that the run set for it.
pub fn in_power_state(name: String, state: Option<u8>) -> String {
    match state {
        Some(number) if !name.starts_with(&format!("PS{number}")) => format!("PS{number}: {name}"),
        _ => name,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::stream;

    #[test]
    fn a_step_is_named_for_what_changed() {
        let named = |name: &str, settings| Stream { name: name.into(), ..stream(settings) };
        let load = |writer| [stream(""), named("writer", writer)];
        let first = load("read 0, rate 50MB/s");
        assert_eq!(describe_change(&[], &first), "main QD 1 + writer at 50.0 MB/s");
        assert_eq!(describe_change(&first[..1], &first), "add writer at 50.0 MB/s");
        assert_eq!(describe_change(&first, &load("read 0, rate 80MB/s")), "writer at 80.0 MB/s");
        assert_eq!(describe_change(&first, &load("read 0, rate 50MB/s, bs 1M")), "writer rand write 1M");
        assert_eq!(describe_change(&first, &load("read 0, rate 50MB/s, jumps 5")), "writer jumps 5");
        let three = [first.to_vec(), vec![named("trimmer", "trim 100")]].concat();
        assert_eq!(describe_change(&three, &first), "drop trimmer");
    }
}
