//! A watched load's make-up.

use crate::load::PerOperation;
use crate::record::WatchSource;
use crate::stats::{Issuer, RequestShapes, Workload};
use crate::timeline::{TargetHistory, Timeline};
use crate::units::Bytes;
use serde::Serialize;

#[derive(Serialize)]
pub struct WatchJson<'a> {
    source: WatchSource,
    untimed_because: Option<&'a str>,
    /// The counters have none of this.
    #[serde(flatten)]
    workload: Option<WorkloadJson<'a>>,
}

#[derive(Serialize)]
struct WorkloadJson<'a> {
    #[serde(flatten)]
    operations: PerOperation<ShapesJson>,
    issuers: &'a [Issuer],
    timed_ios: u64,
    failed_ios: u64,
    captured_ios: u64,
    sampled_s: f64,
    lost_events: u64,
}

#[derive(Default, Serialize)]
struct ShapesJson {
    sequential_pct: Option<f64>,
    sizes: Vec<SizeJson>,
}

#[derive(Serialize)]
struct SizeJson {
    up_to_bytes: Bytes,
    mean_bytes: f64,
    share_pct: f64,
}

fn shapes(shapes: &RequestShapes) -> ShapesJson {
    let mut sizes = Vec::new();
    for class in &shapes.sizes {
        let share_pct = class.ios as f64 / shapes.ios() as f64 * 100.0;
        sizes.push(SizeJson { up_to_bytes: class.up_to, mean_bytes: class.mean_bytes(), share_pct });
    }
    ShapesJson { sequential_pct: shapes.sequential_share().map(|share| share * 100.0), sizes }
}

fn workload(workload: &Workload) -> WorkloadJson<'_> {
    WorkloadJson {
        operations: PerOperation::from_fn(|operation| shapes(&workload.operations[operation])),
        issuers: &workload.issuers,
        timed_ios: workload.coverage.timed,
        failed_ios: workload.failed,
        captured_ios: workload.captured,
        sampled_s: workload.coverage.sampled_time.as_secs(),
        lost_events: workload.coverage.lost_events,
    }
}

pub fn watch<'a>(timeline: &'a Timeline, history: &'a TargetHistory) -> Option<WatchJson<'a>> {
    timeline.is_watch().then(|| WatchJson {
        source: timeline.info.watch_source,
        untimed_because: timeline.info.untimed_because.as_deref(),
        workload: history.workload.as_ref().map(workload),
    })
}
