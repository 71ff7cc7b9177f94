//! A synthetic load that is like one that was watched, and what it takes for granted.

use crate::load::{FlushPolicy, Operation, Pattern, SizeShare, Stream};
use crate::stats::{RequestShapes, Totals, Workload};
use crate::units::{Bytes, Percent, Rate, show};

/// With less of either kind than this, a stream is all of the other.
const LEAST_SHARE: f64 = 0.02;
const PAGE: Bytes = Bytes::kib(4);

pub struct Likeness {
    /// One for each operation that was seen.
    pub streams: Vec<Stream>,
    pub assumptions: Vec<String>,
}

fn rounded(value: f64, decimals: i32) -> f64 {
    (value * 10f64.powi(decimals)).round() / 10f64.powi(decimals)
}

fn nearest(bytes: f64, unit: Bytes) -> Bytes {
    Bytes((bytes / unit.0 as f64).round().max(1.0) as u64 * unit.0)
}

fn sizes_of(shapes: &RequestShapes, sector: Bytes) -> Vec<SizeShare> {
    let mut sizes = Vec::new();
    for class in &shapes.sizes {
        let unit = if class.up_to > PAGE { PAGE.max(sector) } else { sector };
        let ios = Percent(rounded(class.ios as f64 / shapes.ios() as f64 * 100.0, 2));
        if ios > Percent::NONE {
            sizes.push(SizeShare { block: nearest(class.mean_bytes(), unit), ios, only: None });
        }
    }
    let missing = Percent::ALL.0 - sizes.iter().map(|size| size.ios.0).sum::<f64>();
    if let Some(commonest) = sizes.iter_mut().max_by(|a, b| a.ios.0.total_cmp(&b.ios.0)) {
        commonest.ios = Percent(rounded(commonest.ios.0 + missing, 2));
    }
    sizes
}

fn take_shapes(stream: &mut Stream, shapes: &RequestShapes, sector: Bytes) {
    if shapes.ios() == 0 {
        return;
    }
    stream.set_sizes(sizes_of(shapes, sector));
    let Some(sequential) = shapes.sequential_share() else { return };
    if sequential >= LEAST_SHARE {
        stream.pattern = Pattern::Sequential;
        if sequential <= 1.0 - LEAST_SHARE {
            stream.jumps = Percent(rounded((1.0 - sequential) * 100.0, 0));
        }
    }
}

/// `workload` is `None` where only the kernel's counters were read.
pub fn likeness(totals: &Totals, workload: Option<&Workload>, sector: Bytes) -> Likeness {
    let all = totals.all();
    let mut streams = Vec::new();
    let mut assumptions = vec![
        format!("Each rate is the mean over {}, evenly spaced, so bursts and lulls are lost.", totals.span),
        "Offsets are spread over the whole target, so hot spots are lost.".to_owned(),
        "The rates are what the watched drive did, which may be less than its users wanted.".to_owned(),
        "The data that is written cannot be compressed.".to_owned(),
    ];
    for (operation, stats) in all.operations.iter().filter(|(_, stats)| stats.ios() > 0) {
        let mut stream = Stream {
            name: format!("{}s", operation.name()),
            read: if operation == Operation::Read { Percent::ALL } else { Percent::NONE },
            trim: if operation == Operation::Trim { Percent::ALL } else { Percent::NONE },
            block: nearest(stats.bytes as f64 / stats.ios() as f64, sector),
            rate: Some(Rate::Iops(rounded(totals.per_second(stats.ios()), 3).max(0.001))),
            ..Stream::default()
        };
        if let Some(workload) = workload {
            take_shapes(&mut stream, &workload.operations[operation], sector);
            stream.dsync = operation == Operation::Write
                && workload.durable_writes * 2 > workload.operations.write.ios();
        }
        if operation == Operation::Write && all.flush.count() > 0 {
            let every = (stats.ios() as f64 / all.flush.count() as f64).round().max(1.0) as u32;
            stream.flush = Some(FlushPolicy { every, metadata: false });
            let flushes = show::grouped(all.flush.count());
            assumptions.push(format!("The drive's {flushes} flushes are spread evenly among the writes."));
        }
        if stats.is_count_estimated {
            assumptions.push(
                "The count of writes is an estimate, so their rate may be too high and their size too small."
                    .into(),
            );
        }
        streams.push(stream);
    }
    match workload {
        Some(workload) => {
            assumptions.push("The sizes between two powers of two are taken as their mean.".into());
            for (operation, shapes) in workload.operations.iter() {
                if shapes.ios() > 0 && shapes.sequential_share().is_none() {
                    assumptions.push(format!(
                        "Too few {}s were seen to tell their order, so they are random.",
                        operation.name()
                    ));
                }
            }
            if workload.durable_writes > 0 {
                assumptions.push("The writes are all durable if most were, and otherwise none is.".into());
            }
        }
        None => assumptions.push(
            "The kernel's counters give no sizes or order, so each I/O is random and of the mean size."
                .into(),
        ),
    }
    Likeness { streams, assumptions }
}
