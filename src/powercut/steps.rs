//! The steps of a power-cut test, and of its check.

use super::CutTest;
use crate::load::{FlushPolicy, Geometry, Pattern, Stream, WorkAmount, check_load};
use crate::plan::{Plan, Step};
use crate::record::{Promise, SegmentKind};
use crate::steady::SteadyRule;
use crate::units::{Bytes, Nanos, SizeOrPercent};
use anyhow::{Result, ensure};

const NAME: &str = "powercut";
/// The rest is prepared and then left alone, to show whether a cut harms old data.
const OVERWRITTEN_SHARE: f64 = 0.75;
const USUAL_DEPTH: u32 = 32;
const WRITES_TO_A_FLUSH: u32 = 32;
const FILL_SIZE: Bytes = Bytes::kib(128);
const READ_SIZE: Bytes = Bytes::kib(512);
const READS_IN_FLIGHT: Bytes = Bytes::mib(128);
/// One core checks some GB each second.
const MOST_READERS: u32 = 4;
/// A drive may complete its whole queue together, and would stand idle while all of that was checked.
const READS_CHECKED_AT_ONCE: u32 = 1;

fn step(action: SegmentKind, label: &str, stream: Stream) -> Step {
    Step { label: Some(label.into()), ..Step::new(action, vec![stream], SteadyRule::default()) }
}

/// The user's load, made to ask for the promise.
fn overwriting(mut stream: Stream, promise: Promise, geometry: &Geometry) -> Result<Stream> {
    let name = promise.name();
    ensure!(stream.writes(), "a load that only reads is promised nothing; lower --read");
    ensure!(!stream.adds_threads, "trials of threads would write out of order; give --threads a number");
    ensure!(
        stream.flush.is_none() || promise == Promise::Flush,
        "flushes would hide whether the promise \"{name}\" is kept; leave out --fdatasync"
    );
    ensure!(
        !stream.dsync || promise == Promise::Fua,
        "--dsync would hide whether the promise \"{name}\" is kept; give --promise fua"
    );
    stream.dsync = promise == Promise::Fua;
    if promise == Promise::Flush {
        stream.flush.get_or_insert(FlushPolicy { every: WRITES_TO_A_FLUSH, metadata: false });
    }
    stream.qd.get_or_insert(USUAL_DEPTH.max(stream.threads));
    stream.once = stream.pattern == Pattern::Random;
    let share = Bytes((geometry.region.len as f64 * OVERWRITTEN_SHARE) as u64);
    stream.size = Some(SizeOrPercent::Bytes(share.round_down(stream.block.max(Bytes(1))).max(stream.block)));
    // It must be as regular as writes that are verified.
    check_load(&[Stream { verify: true, ..stream.clone() }], geometry, false)?;
    Ok(stream)
}

/// A pass over the region, in multiples of `block` up to `largest`.
fn pass(block: Bytes, largest: Bytes, region_bytes: u64) -> Stream {
    let size = largest.min(Bytes(region_bytes)).round_down(block).max(block);
    let most = READS_IN_FLIGHT.0.min(region_bytes) / size.0;
    Stream {
        pattern: Pattern::Sequential,
        block: size,
        qd: Some(most.clamp(1, USUAL_DEPTH.into()) as u32),
        amount: Some(WorkAmount::Passes(1)),
        ..Stream::default()
    }
}

pub fn of_test(load: Stream, promise: Promise, duration: Option<Nanos>, geometry: &Geometry) -> Result<Plan> {
    let load = overwriting(load, promise, geometry)?;
    let fill = Stream {
        read: crate::units::Percent::NONE,
        entropy: load.entropy,
        end_fsync: true,
        ..pass(geometry.sector, FILL_SIZE, geometry.region.len)
    };
    let overwrite = Step { duration, ..step(SegmentKind::Load, "overwrite", load) };
    Ok(Plan::named(NAME, "Power cut", vec![step(SegmentKind::Fill, "prepare", fill), overwrite]))
}

/// A target that has not come back has no steps.
pub fn of_check(test: &CutTest, is_there: bool) -> Plan {
    let mut reads = pass(test.block, READ_SIZE, test.target.region.len);
    reads.threads = crate::sys::cores().min(MOST_READERS).min(reads.depth());
    reads.reap_batch = Some(READS_CHECKED_AT_ONCE);
    let steps = is_there.then(|| step(SegmentKind::Load, "check", reads));
    Plan::named(NAME, "Check after a power cut", steps.into_iter().collect())
}
