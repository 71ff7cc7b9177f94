//! What could make a report's figures wrong: its warnings and departures, each once for all the drives that have it.

use super::Report;
use crate::compare::{Subject, list_names};
use crate::figures::Gathered;
use crate::record::{Departure, WarningCode};
use crate::timeline::tables;

#[derive(Clone)]
pub struct Caveat {
    /// `None` for a departure.
    pub code: Option<WarningCode>,
    /// The drives, steps or plans that it is of.
    pub extent: String,
    pub message: String,
}

fn of_subject(subject: &Subject<'_>) -> Vec<Caveat> {
    let history = subject.history;
    let mut caveats = Vec::new();
    for (code, steps, message) in tables::warnings(history) {
        let is_everywhere = history.steps.iter().all(|step| step.has_warning(code));
        caveats.push(Caveat {
            code: Some(code),
            extent: if is_everywhere { String::new() } else { steps },
            message,
        });
    }
    let is_shortened = caveats.iter().any(|caveat| caveat.code == Some(WarningCode::Shortened));
    let is_of_one_plan = history.tests.iter().all(|test| test.plan == history.tests[0].plan);
    for finding in history.findings.iter().filter(|finding| finding.departure_code().is_some()) {
        if is_shortened && finding.departure_code() == Some(Departure::Shortened) {
            continue;
        }
        let plan = if is_of_one_plan { String::new() } else { finding.plan.clone().unwrap_or_default() };
        match caveats.iter_mut().find(|known| known.message == finding.message) {
            Some(_) if plan.is_empty() => {}
            Some(known) => known.extent += &format!(", {plan}"),
            None => caveats.push(Caveat { code: None, extent: plan, message: finding.message.clone() }),
        }
    }
    caveats
}

/// The warnings, and then the departures. A warning that several drives have is in the words of the first.
pub fn of(report: &Report<'_>) -> Vec<Caveat> {
    let mut shared = Gathered::new();
    for subject in report.subjects() {
        for caveat in of_subject(subject) {
            let departure = if caveat.code.is_none() { caveat.message.clone() } else { String::new() };
            shared.add((caveat.code, departure), (subject, caveat));
        }
    }
    let mut caveats = Vec::new();
    for (_, alike) in shared.lists {
        let (holders, versions): (Vec<&Subject<'_>>, Vec<Caveat>) = alike.into_iter().unzip();
        let mut caveat = versions[0].clone();
        if versions.iter().any(|other| other.message != caveat.message) {
            caveat.message = format!("For {}: {}", holders[0].name, caveat.message);
        }
        if report.batch.is_some() {
            let whose = list_names(&holders);
            let names_plans = caveat.code.is_none() && !caveat.extent.is_empty();
            caveat.extent = if names_plans { format!("{whose}; {}", caveat.extent) } else { whose };
        }
        caveats.push(caveat);
    }
    caveats.sort_by_key(|caveat| caveat.code.is_none());
    caveats
}
