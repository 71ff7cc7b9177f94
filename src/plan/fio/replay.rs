//! A job that plays a log: `read_iolog`.

use super::ends::Ending;
use super::value::FioValues;
use crate::load::Stream;
use crate::trace::TraceShelf;
use crate::units::{Bytes, Nanos, SizeOrPercent};
use anyhow::{Context, Result, anyhow, ensure};

/// fio would follow these beside a log, and a replay cannot.
fn refuse_unplayable(values: &FioValues<'_>, base: &Stream) {
    let options = [
        ("verify_only", values.is_on("verify_only")),
        ("latency_target", values.time("latency_target", Nanos::micros(1)).is_some()),
        ("sprandom", values.is_on("sprandom")),
        ("thinktime", base.think.is_some()),
        ("flow", base.weight.is_some()),
        ("sync", base.dsync),
        ("end_fsync", values.is_on("end_fsync")),
        ("fsync_on_close", values.is_on("fsync_on_close")),
    ];
    for (key, is_set) in options {
        if is_set {
            values.refuse(key, "a log is played as it is here; leave out this or read_iolog");
        }
    }
}

fn play(values: &FioValues<'_>, log: &str, stream: &mut Stream, traces: &TraceShelf) -> Result<()> {
    ensure!(
        stream.threads == 1 && !stream.verify,
        "a log is played once here, and not verified; leave out numjobs and verify"
    );
    refuse_unplayable(values, stream);
    stream.set("trace", log)?;
    stream.replay.as_mut().context("it names no log")?.is_exact = true;
    for remark in traces.attach(stream).map_err(|error| anyhow!("{error:#}"))? {
        values.note("read_iolog", remark);
    }
    let replay = stream.replay.as_mut().context("it names no log")?;
    let contents = replay.contents.clone().context("it cannot be read")?;
    ensure!(
        !contents.has_several_sources
            || values.has("replay_redirect")
            || values.section.typed_filename.as_deref().is_some_and(crate::target::is_simulated),
        "it names several files or devices, and a job here has one; choose that with replay_redirect"
    );

    replay.is_unpaced = values.is_on("replay_no_stall");
    if replay.duration().is_some() {
        replay.speed = f64::from(values.count("replay_time_scale").unwrap_or(100)) / 100.0;
    }
    stream.offset = None;
    let reach = Bytes(contents.reach.0.next_multiple_of(512)).max(stream.block);
    // Only writes make a file grow.
    stream.size = stream.changes_target().then_some(SizeOrPercent::Bytes(reach));
    stream.duration = values.time("runtime", Nanos::SECOND);
    Ok(())
}

/// `None` for a job that makes its own I/Os.
pub fn of_job(values: &FioValues<'_>, base: &Stream, traces: &TraceShelf) -> Option<(Vec<Stream>, Ending)> {
    let mut stream = base.clone();
    values.read("read_iolog", |log| play(values, log, &mut stream, traces))?;
    let ending = Ending { reads_back: false, rounds: 1, changes_only_part: stream.changes_target() };
    Some((vec![stream], ending))
}
