//! `--threads auto`: after a short trial of a load, how many threads each of its streams is to have.

use super::checks::{TargetFacts, is_out_of_cpu};
use crate::load::{Geometry, Stream, check_load};
use crate::stats::Totals;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ThreadChoice {
    /// For each stream of the trial.
    pub threads: Vec<u32>,
    /// Whether a further trial could add more.
    pub wants_trial: bool,
}

/// A stream whose threads were out of CPU gets twice as many, as far as there are cores and I/Os for them.
pub fn after_trial(
    streams: &[Stream],
    totals: &Totals,
    facts: &TargetFacts,
    geometry: &Geometry,
) -> ThreadChoice {
    let mut chosen = streams.to_vec();
    let in_use: u32 = streams.iter().map(|stream| stream.threads).sum();
    let mut spare_cores = facts.cores_of_its_own.saturating_sub(in_use);
    let mut has_added = false;
    for (index, (stream, tally)) in streams.iter().zip(&totals.streams).enumerate() {
        if !stream.may_add_threads()
            || facts.thread_per_io
            || !is_out_of_cpu(tally, totals.span, stream.threads)
        {
            continue;
        }
        let more = stream.threads.min(spare_cores).min(stream.depth() - stream.threads);
        chosen[index].threads += more;
        if more > 0 && check_load(&chosen, geometry, false).is_ok() {
            spare_cores -= more;
            has_added = true;
        } else {
            chosen[index].threads = stream.threads;
        }
    }
    ThreadChoice {
        threads: chosen.iter().map(|stream| stream.threads).collect(),
        wants_trial: has_added && spare_cores > 0,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{geometry, stream};
    use crate::units::{Bytes, Nanos};

    /// The threads that a load ends with, if it has work for so many cores.
    fn found(settings: &str, work_in_cores: f64, cores_of_its_own: u32) -> u32 {
        let facts = TargetFacts { cores_of_its_own, ..TargetFacts::default() };
        let mut streams = [stream(settings)];
        loop {
            let mut totals = Totals { span: Nanos::SECOND, ..Totals::default() };
            totals.stream_mut(0).cpu_time = Nanos::from_secs(work_in_cores.min(streams[0].threads.into()));
            let choice = after_trial(&streams, &totals, &facts, &geometry(Bytes::gib(1), 512));
            streams[0].threads = choice.threads[0];
            if !choice.wants_trial {
                return choice.threads[0];
            }
        }
    }

    #[test]
    fn threads_are_added_only_while_they_are_the_limit_and_have_cores_and_ios() {
        assert_eq!(found("qd 256, threads auto", 0.5, 64), 1);
        assert_eq!(found("qd 256, threads auto", 5.0, 64), 8);
        assert_eq!(found("qd 256, threads auto", 50.0, 6), 6);
        assert_eq!(found("qd 3, threads auto", 50.0, 64), 3);
        assert_eq!(found("qd 64, threads auto, pattern seq, size 8k", 50.0, 64), 2);
        assert_eq!(found("qd 256", 50.0, 64), 1);
    }
}
