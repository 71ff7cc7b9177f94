//! The findings that one target's run owes though no plan asks for them in so many words.

use super::segment_stats::CutSegment;
use crate::load::Stream;
use crate::record::{Evidence, Finding, Found};
use crate::units::{Bytes, Nanos};

const STUCK: Nanos = Nanos::millis(500);

pub fn false_size(real: Bytes, claimed: Bytes) -> Finding {
    let message = format!("the drive holds only {real} ({} bytes) of the {claimed} that it claims", real.0);
    Finding::new(Found::FalseSize { real_size_bytes: real }, &message).judged(&Evidence::of_failure(message))
}

/// It outlasts a resumption, since a drive that comes back has still gone away.
pub fn removed(why: &str) -> Finding {
    Finding::new(Found::Removed, why).judged(&Evidence::of_failure(why))
}

/// For a load that was killed. Its caches have emptied since, in time that nothing counted.
pub fn unflushed_writes(streams: &[Stream]) -> Option<Finding> {
    let owes_flush = streams.iter().any(Stream::ends_with_flush);
    owes_flush.then(|| Finding::no_verdict("writes had not had their end_fsync when the run was cut off"))
}

/// An I/O that was stuck when the run was cut off is in no figure, so no verdict can be trusted to have seen it.
pub fn unfinished_io(cut: &CutSegment) -> Option<Finding> {
    let waited = cut.end.unseen.longest_unfinished.max(cut.silence);
    (waited > STUCK).then(|| {
        Finding::no_verdict(format!("an I/O had been waiting for {waited} when the run was cut off"))
    })
}
