//! A watched load's make-up.

use crate::stats::RequestShapes;
use crate::timeline::{TargetHistory, Timeline};
use serde_json::{Value, json};

fn shapes(shapes: &RequestShapes) -> Value {
    let mut sizes = Vec::new();
    for class in &shapes.sizes {
        let share_pct = class.ios as f64 / shapes.ios() as f64 * 100.0;
        sizes.push(
            json!({ "up_to_bytes": class.up_to, "mean_bytes": class.mean_bytes(), "share_pct": share_pct }),
        );
    }
    json!({ "sequential_pct": shapes.sequential_share().map(|share| share * 100.0), "sizes": sizes })
}

pub fn watch(timeline: &Timeline, history: &TargetHistory) -> Value {
    let info = &timeline.info;
    let mut watch = json!({ "source": info.watch_source, "untimed_because": info.untimed_because });
    // The counters have none of this.
    if let Some(workload) = &history.workload {
        for (operation, requests) in workload.operations.iter() {
            watch[operation.name()] = shapes(requests);
        }
        watch["issuers"] = json!(workload.issuers);
        watch["timed_ios"] = workload.coverage.timed.into();
        watch["failed_ios"] = workload.failed.into();
        watch["captured_ios"] = workload.captured.into();
        watch["sampled_s"] = workload.coverage.sampled_time.as_secs().into();
        watch["lost_events"] = workload.coverage.lost_events.into();
    }
    watch
}
