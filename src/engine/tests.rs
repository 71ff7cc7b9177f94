//! The work loop against drives whose behaviour is known exactly, on a simulated clock.

use super::*;
use crate::stats::Totals;
use crate::target::{RequestedRegion, Target, WriteIntent};
use crate::testing::stream;
use std::cell::RefCell;
use std::rc::Rc;
use std::sync::LazyLock;

/// Serves each I/O by a rule.
struct Scripted<F>(F);

impl<F: FnMut(Nanos, IoRequest, &mut [u8]) -> (Nanos, IoResult)> SimulatedDrive for Scripted<F> {
    unsafe fn serve(&mut self, now: Nanos, io: &Io) -> (Nanos, IoResult) {
        // SAFETY: the caller vouches for the buffer.
        self.0(now, io.request, unsafe { io.buffer.bytes() })
    }
}

fn simulator<D: SimulatedDrive>(drive: D) -> Simulator<D> {
    Simulator::new(Rc::new(RefCell::new(drive)))
}

static NOTHING_WRITTEN: LazyLock<WrittenRanges> = LazyLock::new(WrittenRanges::new);

fn delayed(delay: Nanos) -> Simulator<impl SimulatedDrive> {
    simulator(Scripted(move |now: Nanos, _, bytes: &mut [u8]| (now + delay, Ok(bytes.len() as u32))))
}

fn load(segment: SegmentId, settings: &str, duration: Option<Nanos>) -> LoadSpec<'static> {
    let mut target = Target::inspect("sim:ssd".as_ref(), RequestedRegion::default()).unwrap();
    target.admit(WriteIntent::Write).unwrap();
    let streams = vec![(stream(settings), target.handle(true, false).unwrap())];
    LoadSpec {
        trace: None,
        cut: None,
        thread_detail: None,
        segment,
        streams,
        geometry: target.geometry(),
        trim_method: TrimMethod::Simulated,
        duration,
        resume: ResumePoint::default(),
        rewind: false,
        is_warm_up: false,
        place: 0,
        seed: 1,
        written: &NOTHING_WRITTEN,
        retrace: Vec::new(),
        periods: Vec::new(),
    }
}

fn finish(engine: &mut impl Engine, mut workers: usize) -> Vec<WorkerReport> {
    let mut reports = Vec::new();
    while workers > 0 {
        let seen = reports.len();
        engine.collect(engine.now() + Nanos::SECOND, &mut reports);
        workers -= reports[seen..].iter().filter(|report| report.job_end.is_some()).count();
    }
    reports
}

fn run(mut engine: impl Engine, settings: &str, duration: Option<Nanos>) -> (Totals, Vec<WorkerReport>) {
    let workers = engine.start(&load(0, settings, duration)).unwrap().workers;
    let reports = finish(&mut engine, workers);
    let span = reports.iter().filter_map(|report| Some(report.job_end.as_ref()?.end)).max().unwrap();
    let mut totals = Totals { span, ..Totals::default() };
    for report in &reports {
        totals.stream_mut(0).merge(&report.tally);
    }
    (totals, reports)
}

#[test]
fn a_known_delay_obeys_littles_law_when_the_depth_does_not_divide() {
    let (totals, _) = run(delayed(Nanos::millis(20)), "qd 5, threads 4", Some(Nanos::secs(10)));
    assert_eq!(
        (totals.iops(), totals.depth(), totals.all().operations.read.latency.mean_ns()),
        (250.0, 5.0, Some(2e7))
    );
}

#[test]
fn rates_are_exact_down_to_three_a_second() {
    for (settings, ios) in [("rate 3", 30), ("rate 1001, threads 3", 10_010), ("rate 4096kB/s", 10_000)] {
        let (totals, _) = run(delayed(Nanos::millis(1)), settings, Some(Nanos::secs(10)));
        assert_eq!((totals.all().ios(), totals.span), (ios, Nanos::secs(10)), "{settings}");
    }
}

#[test]
fn a_rate_can_be_retuned_within_a_segment() {
    let mut engine = delayed(Nanos::micros(100));
    engine.start(&load(0, "rate 1000, threads 2", Some(Nanos::secs(3)))).unwrap();
    let mut reports = Vec::new();
    for (second, iops) in [(1, 3000.0), (2, 10.0)] {
        engine.collect(Nanos::secs(second), &mut reports);
        engine.retune(0, iops);
    }
    reports.extend(finish(&mut engine, 2));
    for (second, asked) in [(0, 1000), (1, 3000), (2, 10)] {
        let in_second = reports.iter().filter(|report| report.at.0 / Nanos::SECOND.0 == second);
        assert!(
            in_second.map(|report| report.tally.ios()).sum::<u64>().abs_diff(asked) <= 3,
            "second {second}"
        );
    }
}

#[test]
fn a_stall_shows_as_empty_ticks_and_in_the_time_from_due() {
    let stall = Nanos::secs(30)..Nanos::secs(32);
    let drive = Scripted(|now: Nanos, _, _: &mut [u8]| {
        (if stall.contains(&now) { stall.end } else { now } + Nanos::micros(100), Ok(4096))
    });
    let (totals, reports) = run(simulator(drive), "rate 10k", Some(Nanos::secs(60)));
    let read = totals.all().operations.read;
    assert_eq!(read.ios(), 600_000);
    assert!(read.response.percentile_ns(99.0).unwrap() >= 1.3e9);
    assert!(read.latency.percentile_ns(99.0).unwrap() < 101e3, "from submission the stall all but hides");
    let empty: Vec<_> = reports.iter().filter(|report| report.tally.ios() == 0).collect();
    assert!(empty.len() >= 19 && empty.iter().any(|r| r.oldest > Nanos::millis(1900) && r.backlog > 19_000));
}

#[test]
fn a_rate_beyond_the_drive_builds_a_backlog_and_reports_what_was_done() {
    let (totals, reports) = run(delayed(Nanos::millis(10)), "rate 1000, qd 2", Some(Nanos::secs(10)));
    assert!((totals.iops() - 200.0).abs() < 1.0);
    assert!(reports.iter().any(|report| report.backlog > 7900));
}

#[test]
fn a_change_of_load_neither_drains_nor_mixes_segments() {
    let mut engine = delayed(Nanos::millis(10));
    engine.start(&load(0, "qd 8, read 0", None)).unwrap();
    let mut reports = Vec::new();
    engine.collect(Nanos::millis(995), &mut reports);
    engine.start(&load(1, "qd 16, bs 8k", Some(Nanos::SECOND))).unwrap();
    engine.collect(Nanos::millis(995), &mut reports);
    assert_eq!(engine.in_flight(), 16, "eight old and eight new");
    reports.extend(finish(&mut engine, 2));
    let sum = |segment, of: fn(&StreamStats) -> u64| {
        reports.iter().filter(|r| r.segment == segment).map(|r| of(&r.tally)).sum::<u64>()
    };
    assert_eq!(
        (
            sum(0, |t| t.operations.write.ios()),
            sum(0, |t| t.operations.read.ios()),
            sum(1, |t| t.operations.write.ios())
        ),
        (800, 0, 0)
    );
}

#[test]
fn amounts_flushes_and_pauses_are_counted_exactly() {
    let done = |settings| run(delayed(Nanos::millis(1)), settings, None).0;
    assert_eq!(done("bytes 1M, qd 7, threads 3").all().bytes(), 1 << 20);
    assert_eq!(done("pattern seq, bs 3M, passes 2, threads 3, read 0").all().bytes(), 8 << 30);
    let flushed = done("read 0, ios 100, fdatasync 10");
    assert_eq!((flushed.all().flush.count(), flushed.span), (10, Nanos::millis(110)));
    let closed = done("read 0, ios 8, qd 4, threads 2, end_fsync on");
    assert_eq!((closed.all().flush.count(), closed.span), (2, Nanos::millis(3)));
    let timed = run(delayed(Nanos::millis(1)), "read 0, end_fsync on", Some(Nanos::millis(50))).0;
    assert_eq!((timed.all().flush.count(), timed.span), (1, Nanos::millis(51)));
    assert_eq!(done("ios 5, think 1s").span, Nanos::millis(5005));
    assert_eq!(done("ios 100, rate 50").span, Nanos::secs(2));
}

#[test]
fn an_operation_at_its_cap_gives_its_turn_to_another() {
    let ios = |settings| {
        let totals = run(delayed(Nanos::millis(1)), settings, Some(Nanos::secs(2))).0.all();
        (totals.operations.read.ios(), totals.operations.write.ios())
    };
    assert_eq!(ios("read 90, read_cap 100, write_cap 200"), (200, 400));
    assert_eq!(ios("read 90, read_cap 100"), (200, 1800));
}

#[test]
fn failed_ios_are_counted_apart_and_a_short_one_ends_the_job() {
    const BROKEN: IoError = IoError::Errno(libc::EIO);
    const UNREADABLE: IoError = IoError::NvmeStatus(0x281);
    let mut count = 0;
    let drive = Scripted(|now: Nanos, _, _: &mut [u8]| {
        count += 1;
        let results = [Ok(4096), Err(BROKEN), Err(UNREADABLE), Err(IoError::Errno(libc::EAGAIN)), Ok(4096)];
        let result = results.get(count - 1).copied().unwrap_or(Ok(0));
        (now + Nanos::millis(1), result)
    });
    let (totals, reports) = run(simulator(drive), "", None);
    let kinds: Vec<_> = reports.iter().flat_map(|report| &report.faults).map(|fault| fault.kind).collect();
    assert_eq!(kinds, [FaultKind::Failed(BROKEN), FaultKind::Failed(UNREADABLE), FaultKind::Short]);
    assert_eq!(
        (totals.all().ios(), totals.all().errors, totals.all().operations.read.latency.max_ns()),
        (2, 3, Some(2e6))
    );
}

/// A drive that keeps its data, completes out of order, and drops the write whose number is given.
fn verified(dropped: Option<u32>) -> Vec<Fault> {
    let media = Rc::new(RefCell::new(vec![0u8; 64 << 10]));
    let mut writes = 0;
    let drive = Scripted(move |now: Nanos, request, bytes: &mut [u8]| {
        let mut media = media.borrow_mut();
        match request {
            IoRequest::Trim { .. } => unreachable!("this load has no trims"),
            IoRequest::Read(offset) => bytes.copy_from_slice(&media[offset as usize..][..4096]),
            IoRequest::Write { at, .. } => {
                writes += 1;
                if dropped != Some(writes) {
                    media[at.offset() as usize..][..4096].copy_from_slice(bytes);
                }
            }
            IoRequest::Flush { .. } => {}
        }
        (now + Nanos::micros(10 + u64::from(writes * 7919 % 500)), Ok(4096))
    });
    let (totals, reports) =
        run(simulator(drive), "verify on, read 90, qd 32, threads 2, size 64k", Some(Nanos::SECOND));
    assert!(totals.all().verified_bytes > totals.all().operations.read.bytes / 10 * 9);
    reports.into_iter().flat_map(|report| report.faults).collect()
}

#[test]
fn more_in_flight_than_there_are_blocks_raises_no_false_alarm_and_a_lost_write_is_found() {
    assert_eq!(verified(None), []);
    let faults = verified(Some(500));
    assert!(
        !faults.is_empty()
            && faults
                .iter()
                .all(|f| f.kind == FaultKind::Damage(Damage::Stale) && f.offset == faults[0].offset)
    );
}
