//! What could make a report's figures wrong: its warnings and departures, each once for all the drives that have it.

use super::Report;
use crate::compare::{Subject, list_letters};
use crate::record::WarningCode;
use crate::timeline::tables;

pub struct Caveat {
    /// `None` for a departure.
    pub code: Option<WarningCode>,
    /// The steps or the plan that it is of.
    pub place: String,
    pub message: String,
    /// The drives that have it, where there are several.
    pub whose: String,
    /// The drives that have it have it in unlike words.
    is_worded_apart: bool,
}

fn of_subject(subject: &Subject<'_>) -> Vec<Caveat> {
    let mut caveats = Vec::new();
    for (code, steps, message) in tables::warnings(subject.history) {
        caveats.push(Caveat {
            code: Some(code),
            place: steps,
            message,
            whose: String::new(),
            is_worded_apart: false,
        });
    }
    for finding in subject.history.findings.iter().filter(|finding| finding.departure_code().is_some()) {
        let plan = finding.plan.clone().unwrap_or_default();
        match caveats.iter_mut().find(|known| known.message == finding.message) {
            Some(known) => known.place += &format!(", {plan}"),
            None => caveats.push(Caveat {
                code: None,
                place: plan,
                message: finding.message.clone(),
                whose: String::new(),
                is_worded_apart: false,
            }),
        }
    }
    caveats
}

/// The warnings, and then the departures. A warning that several drives have is in the words of the first.
pub fn of(report: &Report<'_>) -> Vec<Caveat> {
    let mut shared: Vec<(Caveat, Vec<&Subject<'_>>)> = Vec::new();
    for subject in report.subjects() {
        for caveat in of_subject(subject) {
            let is_same = |known: &Caveat| {
                known.code == caveat.code && (caveat.code.is_some() || known.message == caveat.message)
            };
            match shared.iter_mut().find(|(known, _)| is_same(known)) {
                Some((known, holders)) => {
                    known.is_worded_apart |= known.message != caveat.message;
                    holders.push(subject);
                }
                None => shared.push((caveat, vec![subject])),
            }
        }
    }
    shared.sort_by_key(|(caveat, _)| caveat.code.is_none());
    let mut caveats = Vec::new();
    for (mut caveat, holders) in shared {
        if caveat.is_worded_apart {
            caveat.message = format!("For {}: {}", holders[0].letter, caveat.message);
        }
        if report.batch.is_some() {
            caveat.whose = list_letters(&holders);
            caveat.place = if caveat.code.is_some() { String::new() } else { caveat.place };
        }
        caveats.push(caveat);
    }
    caveats
}

impl Caveat {
    /// The drives, steps or plans that it is of.
    pub fn extent(&self) -> String {
        let parts: Vec<&str> =
            [self.whose.as_str(), &self.place].into_iter().filter(|part| !part.is_empty()).collect();
        parts.join("; ")
    }
}
