//! `--threads auto`: after a short trial of a load, how many threads each of its streams is to have.

use super::checks::{TargetFacts, is_out_of_cpu};
use crate::load::{Geometry, Stream, check_load};
use crate::marks::{self, Mark};
use crate::stats::Totals;
use crate::units::Nanos;
use std::collections::BTreeMap;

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
    core_waits: &BTreeMap<usize, Nanos>,
    facts: &TargetFacts,
    geometry: &Geometry,
) -> ThreadChoice {
    let mut are_out_of_cpu = Vec::new();
    let mut cores_in_use = 0.0;
    for (index, (stream, tally)) in streams.iter().zip(&totals.streams).enumerate() {
        // A thread that waited for a core had work to do.
        let wanted = tally.cpu_time + core_waits.get(&index).copied().unwrap_or_default();
        let is_out = is_out_of_cpu(wanted, totals.span, stream.threads);
        cores_in_use += if is_out { stream.threads.into() } else { wanted.as_secs() / totals.span.as_secs() };
        are_out_of_cpu.push(is_out);
    }
    let mut chosen = streams.to_vec();
    let mut spare_cores = facts.cores_of_its_own.saturating_sub(f64::round(cores_in_use) as u32);
    let mut has_added = false;
    for (index, (stream, is_out)) in streams.iter().zip(are_out_of_cpu).enumerate() {
        if !is_out || !stream.may_add_threads() || facts.thread_per_io {
            continue;
        }
        let more = stream.threads.min(spare_cores).min(stream.depth() - stream.threads);
        chosen[index].threads += more;
        if more > 0 && check_load(&chosen, geometry, false).is_ok() {
            spare_cores -= more;
            marks::hit(Mark::ThreadsAdded);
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
    use crate::units::Bytes;

    /// The threads that a load ends with, if it has work for so many cores.
    fn found(settings: &str, work_in_cores: f64, cores_of_its_own: u32) -> u32 {
        let facts = TargetFacts { cores_of_its_own, ..TargetFacts::default() };
        let mut streams = [stream(settings)];
        loop {
            let mut totals = Totals { span: Nanos::SECOND, ..Totals::default() };
            totals.stream_mut(0).cpu_time = Nanos::from_secs(work_in_cores.min(streams[0].threads.into()));
            let choice =
                after_trial(&streams, &totals, &BTreeMap::new(), &facts, &geometry(Bytes::gib(1), 512));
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
        assert_eq!(found("qd 4096, threads auto", 1000.0, 512), 256);
    }

    #[test]
    fn a_target_counts_only_on_the_cores_of_its_drives_node() {
        let allowed: Vec<usize> = (0..256).collect();
        let on_node =
            |node: usize| crate::engine::CpuPlacement::near((node * 64..node * 64 + 64).collect(), &allowed);
        let all = [on_node(0), on_node(0), on_node(3)];
        assert_eq!(all.each_ref().map(|own| own.share_of_cores(&all, 256)), [32, 32, 64]);
    }

    #[test]
    fn a_wait_for_a_core_is_not_idleness_and_a_light_stream_takes_no_core() {
        let facts = TargetFacts { cores_of_its_own: 2, ..TargetFacts::default() };
        let streams = [stream("qd 64, threads auto"), Stream { name: "light".into(), ..stream("rate 10") }];
        let mut totals = Totals { span: Nanos::SECOND, ..Totals::default() };
        totals.stream_mut(0).cpu_time = Nanos::millis(700);
        totals.stream_mut(1).cpu_time = Nanos::millis(1);
        let threads = |waited| {
            let waits = BTreeMap::from([(0, Nanos::millis(waited))]);
            after_trial(&streams, &totals, &waits, &facts, &geometry(Bytes::gib(1), 512)).threads
        };
        assert_eq!(threads(0), [1, 1]);
        assert_eq!(threads(280), [2, 1]);
    }
}
