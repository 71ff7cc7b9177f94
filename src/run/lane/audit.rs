//! Gathers the evidence on each segment, for [`super::trust`] to weigh.

use super::trust::{self, Evidence, Traffic};
use super::{Lane, Open};
use crate::record::{Action, Code, Record, Warning};
use crate::run::book::Page;
use crate::sys::{CounterSource, Counters};
use crate::units::Nanos;

/// Before this, a running segment has shown too little.
const FIRST_LOOK: Nanos = Nanos::millis(1500);

pub struct Audit {
    kernel_at_start: Option<Counters>,
    ours_at_start: Traffic,
    /// Read at an instant for which all our own I/O has since been reported.
    kernel_earlier: Option<Counters>,
    critical_warning: u8,
    unprepared: bool,
    told: Vec<Code>,
}

impl Audit {
    /// The segment was replaced, so what the kernel counts from now on is not its own.
    pub fn cut(&mut self, successor: &Self) {
        self.kernel_earlier = successor.kernel_at_start;
    }
}

impl Lane {
    fn kernel_counters(&self) -> Option<Counters> {
        self.counters.as_ref().and_then(CounterSource::read)
    }

    pub(super) fn open_audit(&self) -> Audit {
        Audit {
            kernel_at_start: self.kernel_counters(),
            ours_at_start: self.traffic,
            kernel_earlier: None,
            critical_warning: self.parts.vitals.critical_warning(),
            unprepared: self.block().is_some_and(|block| block.is_unprepared()),
            told: Vec::new(),
        }
    }

    pub(super) fn warnings(&self, page: &Page, Open { audit, .. }: &Open, running: bool) -> Vec<Warning> {
        if !page.segment.action.is_measured() {
            return self.parts.bench.standing.clone();
        }
        let grown = |now: Option<Counters>| Some(now?.since(&audit.kernel_at_start?));
        let kernel_now = self.kernel_counters().filter(|_| page.segment.action != Action::Watch);
        let ours = [0, 1].map(|side| {
            (
                self.traffic[side].0 - audit.ours_at_start[side].0,
                self.traffic[side].1 - audit.ours_at_start[side].1,
            )
        });
        let drained = !running && page.cut.is_none() && page.closings().all(|closing| closing.is_some());
        let evidence = Evidence {
            served: grown(kernel_now),
            compared: grown(if drained { kernel_now } else { audit.kernel_earlier }).zip(Some(ours)),
            throttled: self.parts.vitals.throttled_since(page.segment.start),
            critical_warning: audit.critical_warning | self.parts.vitals.critical_warning(),
            unprepared: audit.unprepared,
            running,
        };
        trust::assess(&self.parts.bench, &page.segment.streams, &page.totals, &evidence)
    }

    /// Each second, so that the screen warns while there is still time to act.
    pub(super) fn audit_live(&mut self) {
        let vanished = self.counters.is_some() && self.kernel_counters().is_none();
        if vanished && self.finale.is_none() {
            self.fail("the drive has been removed".into());
        }
        let Some(((id, open), page)) = self.active().zip(self.book.pages.last()) else { return };
        let ready = page.totals.span >= FIRST_LOOK;
        let warnings =
            if ready { self.warnings(page, open, true) } else { self.parts.bench.standing.clone() };
        let (kernel, critical_warning) = (self.kernel_counters(), self.parts.vitals.critical_warning());
        let Some(Open { audit, .. }) = self.open.get_mut(&id) else { return };
        (audit.kernel_earlier, audit.critical_warning) = (kernel, audit.critical_warning | critical_warning);
        let codes: Vec<Code> = warnings.iter().map(|warning| warning.code).collect();
        if std::mem::replace(&mut audit.told, codes.clone()) != codes {
            self.emit(Record::Warnings { segment: id, warnings });
        }
    }
}
