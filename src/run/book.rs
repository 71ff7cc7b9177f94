//! Adds up the workers' reports into ticks, seconds, minutes and segments.

use super::settling::Settling;
use crate::engine::{Closing, Report};
use crate::record::{Interval, Record, Segment, SegmentId, TICK, Tick};
use crate::stats::{Gauge, Gauges, Totals};
use crate::units::Nanos;
use std::collections::BTreeMap;

/// A worker that is stuck in the kernel is waited for this long, so that a stall still shows in time.
const PATIENCE: Nanos = Nanos::millis(400);
const TICKS_PER_SECOND: u64 = Nanos::SECOND.0 / TICK.0;
const HALF_SECOND: Nanos = Nanos::millis(500);

/// Records with their times.
pub type Outbox = Vec<(Nanos, Record)>;

struct Seat {
    /// [`Nanos::NEVER`] once it has closed.
    heard: Nanos,
    behind: Nanos,
    closing: Option<Closing>,
}

/// A segment that is running, or still has I/Os in flight.
pub struct Page {
    pub segment: Segment,
    pub totals: Totals,
    /// Stretches of `period`, where a plan judges those.
    pub periods: Vec<Totals>,
    pub settling: Option<Settling>,
    /// Set where its end is not its workers' to say.
    pub cut: Option<Nanos>,
    period: Option<Nanos>,
    seats: Vec<Seat>,
    /// I/Os and bytes written, by tick.
    ticks: BTreeMap<u64, (u64, u64)>,
    seconds: BTreeMap<u64, Totals>,
    minute: Interval,
    half_second_ios: u64,
}

impl Page {
    fn written_until(&self) -> Nanos {
        self.segment.start + self.totals.span
    }

    pub fn behind(&self) -> Nanos {
        self.seats.iter().map(|seat| seat.behind).max().unwrap_or_default()
    }

    pub fn has_workers(&self) -> bool {
        !self.seats.is_empty()
    }

    pub fn closings(&self) -> impl Iterator<Item = Option<&Closing>> {
        self.seats.iter().map(|seat| seat.closing.as_ref())
    }

    /// Its end, if it is over.
    fn end(&self, now: Nanos) -> Option<Nanos> {
        let ends: Vec<Nanos> = self.closings().map(|closing| Some(closing?.end)).collect::<Option<_>>()?;
        ends.into_iter()
            .chain(self.cut)
            .reduce(if self.cut.is_some() { |_, cut| cut } else { Nanos::max })
            .filter(|end| *end <= now)
    }

    fn take_ticks(&mut self, through_tick: u64, end: Nanos, news: &mut Vec<Record>) {
        let later = self.ticks.split_off(&through_tick.saturating_add(1));
        let (ios, written) = std::mem::replace(&mut self.ticks, later)
            .values()
            .fold((0, 0), |sum, tick| (sum.0 + tick.0, sum.1 + tick.1));
        self.half_second_ios += ios;
        self.settling
            .iter_mut()
            .for_each(|settling| settling.tick(end - self.segment.start, ios, written, news));
    }

    /// Writes out what there is up to `end`, as one interval.
    fn write_second(&mut self, end: Nanos, last: bool, out: &mut Outbox, news: &mut Vec<Record>) {
        let (start, end) = (self.written_until(), end.max(self.written_until()));
        let mut totals = Totals {
            span: end - start,
            streams: vec![Default::default(); self.totals.streams.len()],
            ..Totals::default()
        };
        let later = if last { BTreeMap::new() } else { self.seconds.split_off(&(end.0 / Nanos::SECOND.0)) };
        let taken = std::mem::replace(&mut self.seconds, later);
        taken.values().for_each(|part| totals.merge(part));
        self.settling.iter_mut().for_each(|settling| settling.second(&totals, last, news));
        self.totals.merge(&totals);
        self.minute.totals.merge(&totals);
        if end > start || !taken.is_empty() {
            out.push((end, Record::Second(Interval { segment: self.segment.id, start, totals })));
        }
        if (last || end.0.is_multiple_of(Nanos::MINUTE.0)) && !self.minute.totals.streams.is_empty() {
            let next = Interval { segment: self.segment.id, start: end, totals: Totals::default() };
            out.push((end, Record::Minute(std::mem::replace(&mut self.minute, next))));
        }
    }
}

#[derive(Default)]
pub struct Book {
    pub pages: Vec<Page>,
    ticks: BTreeMap<u64, Tick>,
    /// `None` until the first segment.
    next_tick: Option<u64>,
}

impl Book {
    pub fn open(&mut self, segment: Segment, workers: usize, period: Option<Nanos>, region_bytes: u64) {
        let start = segment.start;
        self.next_tick.get_or_insert(start.0 / TICK.0);
        self.pages.push(Page {
            totals: Totals {
                streams: vec![Default::default(); segment.streams.len().max(1)],
                ..Totals::default()
            },
            periods: Vec::new(),
            settling: (workers > 0 && segment.action.is_measured())
                .then(|| Settling::new(&segment, region_bytes)),
            cut: None,
            period,
            seats: (0..workers).map(|_| Seat { heard: start, behind: Nanos::ZERO, closing: None }).collect(),
            ticks: BTreeMap::new(),
            seconds: BTreeMap::new(),
            minute: Interval { segment: segment.id, start, totals: Totals::default() },
            half_second_ios: 0,
            segment,
        });
    }

    pub fn page(&mut self, id: SegmentId) -> Option<&mut Page> {
        self.pages.iter_mut().find(|page| page.segment.id == id)
    }

    pub fn take(&mut self, report: Report) {
        // What comes too late for its tick goes in the next, and is never lost.
        let index = report.tick.max(self.next_tick.unwrap_or(0));
        let (tick, tally) = (self.ticks.entry(index).or_default(), &report.tally);
        tick.read_ios += tally.read.ios();
        tick.write_ios += tally.write.ios();
        tick.bytes += tally.bytes();
        tick.depth_us += tally.depth_time.0 / 1000;
        tick.oldest_us = tick.oldest_us.max(report.oldest.0 / 1000);
        tick.backlog += report.backlog;
        let Some(page) = self.page(report.segment) else { return };
        let counts = page.ticks.entry(index).or_default();
        *counts = (counts.0 + tally.ios(), counts.1 + tally.write.bytes);
        page.seconds.entry(index / TICKS_PER_SECOND).or_default().stream_mut(report.stream).merge(tally);
        if let Some(period) = page.period {
            let which =
                ((Nanos(report.tick * TICK.0 + TICK.0 / 2) - page.segment.start).0 / period.0) as usize;
            page.periods
                .resize(page.periods.len().max(which + 1), Totals { span: period, ..Totals::default() });
            page.periods[which].stream_mut(report.stream).merge(tally);
        }
        let heard = if report.closing.is_some() { Nanos::NEVER } else { report.through };
        page.seats[report.worker] = Seat { heard, behind: report.behind, closing: report.closing };
    }

    /// Where a sensor's reading goes, if a segment is running.
    pub fn gauges(&mut self, now: Nanos) -> Option<&mut Gauges> {
        Some(&mut self.pages.last_mut()?.seconds.entry(now.0 / Nanos::SECOND.0).or_default().gauges)
    }

    /// Writes out the ticks that every worker has finished with, and says how many.
    pub fn advance(&mut self, now: Nanos, out: &mut Outbox) -> u64 {
        let heard =
            self.pages.iter().flat_map(|page| &page.seats).map(|seat| seat.heard).min().unwrap_or(now);
        let Some(first) = self.next_tick else { return 0 };
        let (last, mut news) = ((heard.clamp(now - PATIENCE, now).0 / TICK.0).max(first), Vec::new());
        for index in first..last {
            let end = Nanos((index + 1) * TICK.0);
            let tick = self.ticks.remove(&index).unwrap_or_default();
            // A worker that has not been heard from is inside an I/O.
            out.push((
                end,
                Record::Tick(Tick { end, oldest_us: tick.oldest_us.max((end - heard).0 / 1000), ..tick }),
            ));
            for page in self
                .pages
                .iter_mut()
                .filter(|page| page.segment.start < end && page.cut.is_none_or(|cut| end < cut))
            {
                page.take_ticks(index, end, &mut news);
                if end.0.is_multiple_of(HALF_SECOND.0) {
                    let iops =
                        Gauge::of(std::mem::take(&mut page.half_second_ios) as f64 / HALF_SECOND.as_secs());
                    if page.segment.start + HALF_SECOND <= end {
                        page.seconds.entry(index / TICKS_PER_SECOND).or_default().gauges.iops.merge(&iops);
                    }
                }
                if end.0.is_multiple_of(Nanos::SECOND.0) {
                    page.write_second(end, false, out, &mut news);
                }
            }
        }
        out.extend(news.into_iter().map(|record| (now, record)));
        self.next_tick = Some(last);
        last - first
    }

    pub fn has_finished_page(&self, now: Nanos) -> bool {
        self.pages.iter().any(|page| page.end(now).is_some())
    }

    /// Takes out a segment that is over; with `force`, one whose I/Os are stuck too.
    pub fn close(&mut self, now: Nanos, force: bool, out: &mut Outbox) -> Option<Page> {
        let index = self.pages.iter().position(|page| force || page.end(now).is_some())?;
        let (mut page, mut news) = (self.pages.remove(index), Vec::new());
        let end = page.end(now).or(page.cut).unwrap_or(now).max(page.segment.start);
        page.take_ticks(u64::MAX, end, &mut news);
        // Seconds that the book had not reached yet.
        while page.written_until().next_multiple(Nanos::SECOND) < end {
            page.write_second(page.written_until().next_multiple(Nanos::SECOND), false, out, &mut news);
        }
        page.write_second(end, true, out, &mut news);
        out.extend(news.into_iter().map(|record| (now, record)));
        page.totals.span = end - page.segment.start;
        page.periods.truncate(page.period.map_or(0, |period| (page.totals.span.0 / period.0) as usize));
        Some(page)
    }
}
