//! What is done with a segment once its I/Os are in.

use super::{Lane, Open, Owner};
use crate::load::{Amount, Pattern, Stream};
use crate::plan::{self};
use crate::record::{Ending, Record, Stop};
use crate::run::book::Page;
use crate::units::{Bytes, Nanos, Percent};

impl Lane {
    pub(super) fn close_segments(&mut self, force: bool) {
        if self.has_own_clock() && self.book.has_finished_page(self.now()) {
            self.next_sense = Nanos::ZERO;
            self.sense(false);
        }
        while let Some(page) = self.book.close(self.now(), force, &mut self.out) {
            if let Some(open) = self.open.remove(&page.segment.id) {
                self.closed(page, &open);
            }
        }
    }

    fn closed(&mut self, page: Page, open: &Open) {
        let warnings = self.warnings(&page, open, false);
        let out_of_time = open.last && open.until.is_some_and(|until| self.now() >= until);
        let stop = match (open.halted, &self.finale) {
            (_, Some(finale)) if finale.stop == Stop::Failed => Stop::Failed,
            (None | Some((Stop::Finished, _)), _) if out_of_time && self.parts.pilot.is_some() => {
                Stop::Stopped
            }
            (halted, _) => halted.map_or(Stop::Finished, |(stop, _)| stop),
        };
        page.closings()
            .flatten()
            .filter_map(|closing| closing.passes.clone())
            .for_each(|passes| self.ledger.add(passes));
        let (judge, cliff) =
            page.settling.as_ref().map(|settling| (settling.judge.clone(), settling.cliff())).unzip();
        let hurried = self.finale.as_ref().is_some_and(|finale| finale.stop.is_abrupt());
        let done = !hurried && matches!(stop, Stop::Finished | Stop::Steady | Stop::GaveUp);
        let mut wants_read_back = false;
        match (open.owner, &mut self.task) {
            (Owner::Task, Some(task)) => {
                let result = &mut task.result;
                result.totals.merge(&page.totals);
                result.periods.extend_from_slice(&page.periods);
                result.warnings.extend(warnings.iter().map(|warning| warning.code));
                (result.judge, result.cliff) = (judge, cliff.flatten().or(result.cliff));
                task.resume =
                    page.closings().map(|closing| closing.map_or(0, |closing| closing.done_bytes)).collect();
                if stop != Stop::Changed {
                    (result.stop, task.over, wants_read_back) = (stop, true, result.step.read_back);
                }
            }
            // Half a check is none, so it begins again.
            (Owner::ReadBack, _) if stop == Stop::Changed && !hurried => {
                self.read_back = page.segment.streams.first().cloned()
            }
            (Owner::Hand, _) if stop != Stop::Changed && self.parts.pilot.is_none() => {
                if open.until_steady {
                    self.emit(Record::Finding(Box::new(plan::steadiness(
                        &page.segment.label,
                        judge.as_ref(),
                        stop,
                    ))));
                }
                wants_read_back = page.segment.streams.iter().all(|stream| !stream.reads());
                let reasons = [
                    (Stop::Steady, "steady state was reached"),
                    (Stop::GaveUp, "steady state was not reached"),
                ];
                reasons
                    .into_iter()
                    .filter(|(which, _)| *which == stop)
                    .for_each(|(stop, reason)| self.end(stop, reason));
            }
            _ => {}
        }
        if out_of_time {
            self.end(Stop::Finished, "its duration is over");
        }
        if let ([stream], true) = (page.segment.streams.as_slice(), done && wants_read_back) {
            self.read_back = self.reading_back(stream, Bytes(page.totals.sum(|tally| tally.write.bytes)));
        }
        self.emit(Record::End(Ending { segment: page.segment.id, stop, totals: page.totals, warnings }));
    }

    /// Reads in the order in which the writes went, so that a pass that was cut short is still what is read.
    fn reading_back(&self, writer: &Stream, written: Bytes) -> Option<Stream> {
        let region =
            writer.region(&self.parts.target.geometry()).ok().filter(|_| writer.verify && written.0 > 0)?;
        let amount = Some(if written.0 >= region.len { Amount::Passes(1) } else { Amount::Bytes(written) });
        let (once, qd) = (writer.pattern == Pattern::Random, Some(writer.depth()));
        Some(Stream {
            read: Percent::ALL,
            rate: None,
            think: None,
            duration: None,
            overlap: false,
            once,
            qd,
            amount,
            ..writer.clone()
        })
    }
}
