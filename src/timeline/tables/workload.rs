//! A watched load's make-up, in words.

use super::Facts;
use crate::load::Operation;
use crate::record::WatchSource;
use crate::stats::{RequestShapes, Workload};
use crate::timeline::Timeline;
use crate::units::show;

const MOST_NAMED: usize = 5;
const LEAST_SHARE: f64 = 0.005;

/// The commonest few, each with its share.
fn shares(mut parts: Vec<(String, u64)>) -> String {
    let total: f64 = parts.iter().map(|(_, count)| *count as f64).sum();
    parts.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    let mut words = Vec::new();
    for (name, count) in parts.into_iter().take(MOST_NAMED) {
        let share = count as f64 / total;
        if share >= LEAST_SHARE {
            words.push(format!("{name} {:.0}%", share * 100.0));
        }
    }
    words.join(", ")
}

fn describe_shapes(shapes: &RequestShapes) -> Option<String> {
    if shapes.ios() == 0 {
        return None;
    }
    let order = shapes
        .sequential_share()
        .map_or("in an unknown order".into(), |share| format!("{:.0}% sequential", share * 100.0));
    let mut sizes = Vec::new();
    for class in &shapes.sizes {
        let bound = if class.mean_bytes() < class.up_to.0 as f64 { "≤" } else { "" };
        sizes.push((format!("{bound}{}", class.up_to), class.ios));
    }
    Some(format!("{order}; {}", shares(sizes)))
}

pub fn workload(workload: &Workload) -> Facts {
    let mut facts = Facts::new();
    for (operation, name) in Operation::ALL.into_iter().zip(["reads", "writes", "trims"]) {
        facts.extend(describe_shapes(&workload.operations[operation]).map(|words| (name, words)));
    }
    let mut issuers = Vec::new();
    for issuer in &workload.issuers {
        let pid = issuer.pid.map(|pid| format!(" (pid {pid})")).unwrap_or_default();
        issuers.push((format!("{}{pid}", issuer.name), issuer.ios));
    }
    if !issuers.is_empty() {
        facts.push(("issued by", shares(issuers)));
    }
    if workload.failed > 0 {
        facts.push(("failed", show::plural(workload.failed, "request")));
    }
    if workload.captured > 0 {
        facts.push(("captured", show::plural(workload.captured, "request")));
    }
    facts
}

/// How a watch came by its figures.
pub fn watch_method(timeline: &Timeline) -> String {
    match (timeline.info.watch_source, &timeline.info.untimed_because) {
        (WatchSource::Requests, _) => "each request is timed from its issue to the driver".into(),
        (WatchSource::Bios, _) => "each I/O is timed from entering this device".into(),
        (WatchSource::Mixed, _) => {
            "each I/O is timed from its issue to the driver, or from entering a mapped device".into()
        }
        (WatchSource::Counters, Some(why)) => format!("mean latency only, since {why}"),
        (WatchSource::Counters, None) => "the kernel's counters give mean latency only".into(),
    }
}
