//! When a segment or a lane must end, and how long its I/Os are waited for.

use super::{Lane, Open, Owner, STALL};
use crate::record::{Action, EventKind, Stop};
use crate::steady::Verdict;
use crate::units::{Nanos, show};

/// How long I/Os in flight are waited for, with none completing. Mid-run it is past the driver's own 30 s.
const DRAIN_ON_STOP: Nanos = Nanos::millis(1500);
const DRAIN_AT_END: Nanos = Nanos::secs(10);
const DRAIN_MID_RUN: Nanos = Nanos::secs(90);

/// Why a lane ends.
#[derive(Clone, Debug)]
pub struct Finale {
    pub stop: Stop,
    pub reason: String,
    pub since: Nanos,
}

impl Lane {
    pub(super) fn check_ends(&mut self) {
        let now = self.now();
        if let Some((id, &Open { until, last, until_steady, max_backlog, .. })) = self.active()
            && let Some(page) = self.book.page(id)
        {
            let verdict =
                page.settling.as_ref().map(|settling| settling.judge.verdict()).filter(|_| until_steady);
            let timed_out = until.is_some_and(|until| now >= until);
            match verdict {
                Some(Verdict::Steady) => self.halt(Stop::Steady),
                Some(Verdict::GaveUp) => self.halt(Stop::GaveUp),
                _ if max_backlog.is_some_and(|limit| page.behind() >= limit) => self.halt(Stop::Backlog),
                _ if timed_out && page.segment.action == Action::Warmup && !last => self.begin_task(true),
                // Workers keep their own time, so this only starts the wait for them.
                _ if timed_out && page.has_workers() && page.segment.action != Action::Warmup => {
                    self.open.entry(id).and_modify(|open| open.halted = Some((Stop::Finished, now)));
                }
                _ if timed_out => self.halt(Stop::Finished),
                _ => {}
            }
        }
        self.check_stuck(now);
    }

    /// Issued I/O cannot be cancelled, so it is waited for only so long.
    fn check_stuck(&mut self, now: Nanos) {
        let Some((_, open)) = self.open.last_key_value() else { return };
        let deadline = match (&self.finale, open.halted) {
            (Some(finale), _) if finale.stop.is_abrupt() => finale.since + DRAIN_ON_STOP,
            (_, Some((_, since))) => {
                since.max(self.moved) + if open.last { DRAIN_AT_END } else { DRAIN_MID_RUN }
            }
            // A step that ends by its bytes would wait for ever.
            (_, None) if self.stalled && open.until.is_none() && open.owner != Owner::Hand => {
                self.moved + DRAIN_MID_RUN
            }
            _ => return,
        };
        if now < deadline {
            return;
        }
        let stuck = self.parts.engine.in_flight();
        // A deep queue that is still draining is only slow.
        if stuck > 0 && now >= self.moved + STALL {
            let verb = if stuck == 1 { "is" } else { "are" };
            self.fail(format!(
                "{} {verb} stuck in the drive or its driver, which does not answer",
                show::plural(stuck, "I/O")
            ));
        }
        self.close_segments(stuck > 0 || now >= deadline + STALL);
    }

    /// Ends the run on this target. A failure outranks whatever was ending it already.
    pub fn end(&mut self, stop: Stop, reason: impl Into<String>) {
        let urgency = |stop| [Stop::Stopped, Stop::Failed].iter().position(|urgent| *urgent == stop);
        if self.is_over() || self.finale.as_ref().is_some_and(|finale| urgency(finale.stop) >= urgency(stop))
        {
            return;
        }
        let since = self
            .finale
            .as_ref()
            .filter(|finale| finale.stop == Stop::Stopped)
            .map_or(self.now(), |finale| finale.since);
        self.finale = Some(Finale { stop, reason: reason.into(), since });
        self.read_back.take_if(|_| stop.is_abrupt());
        if self.book.pages.last().is_some_and(|page| page.segment.action == Action::Purge)
            && !self.errands.is_empty()
        {
            self.event(
                EventKind::Warning,
                "a purge cannot be called back: the drive may go on erasing for some minutes",
            );
        }
        self.start();
        self.halt(stop);
    }

    pub(super) fn fail(&mut self, reason: String) {
        self.event(EventKind::Error, &reason);
        self.end(Stop::Failed, reason);
    }
}
