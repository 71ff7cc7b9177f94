//! One drive's summary, on one screen, or on two for several tests: the answer, what could make it wrong, and a small table.
//!
//! It is written with less and less [`Room`] until it fits. A verdict that is not a pass, and the name of a warning,
//! are the last to go.

use super::{TextPage, answer_line, describe_caveat, drive, write_events};
use crate::compare::Subject;
use crate::record::{Table, WarningCode};
use crate::report::Report;
use crate::report::answer::Answer;
use crate::report::caveats::{self, Caveat};
use crate::units::show;
use std::collections::HashSet;

/// The prompt has the last of 24.
const SCREEN_ROWS: usize = 23;

#[derive(Clone, Copy, PartialEq, Eq)]
enum CaveatForm {
    Whole,
    FirstClause,
    /// Only the name of what the user chose, or the test says of itself; the first clause of the rest.
    Surprises,
    Name,
}

#[derive(Clone, Copy)]
struct Room {
    answers: usize,
    caveats: CaveatForm,
    /// For each screen.
    table_rows: usize,
    /// Of the events, and of the other remarks.
    remarks: usize,
}

const fn room(answers: usize, caveats: CaveatForm, table_rows: usize, remarks: usize) -> Room {
    Room { answers, caveats, table_rows, remarks }
}

const ROOMS: [Room; 12] = {
    use CaveatForm::*;
    [
        room(9, Whole, 14, 8),
        room(9, Whole, 10, 4),
        room(9, Whole, 8, 2),
        room(9, FirstClause, 8, 2),
        room(9, Surprises, 8, 1),
        room(4, Surprises, 8, 1),
        room(4, Surprises, 6, 1),
        room(4, Surprises, 4, 1),
        room(4, Name, 4, 1),
        room(3, Name, 3, 1),
        room(3, Name, 0, 1),
        room(1, Name, 0, 0),
    ]
};

fn first_clause(words: &str) -> &str {
    let ends = [", so ", "; ", ". ", ", which "].into_iter().filter_map(|mark| words.find(mark));
    words[..ends.min().unwrap_or(words.len())].trim_end_matches('.')
}

fn write_caveats(page: &mut TextPage, caveats: &[Caveat], form: CaveatForm) {
    let mut codes = Vec::new();
    let mut departures = 0;
    for caveat in caveats {
        let is_expected = matches!(caveat.code, None | Some(WarningCode::Simulated | WarningCode::Shortened));
        if form == CaveatForm::Name || (form == CaveatForm::Surprises && is_expected) {
            codes.extend(caveat.code.map(|code| code.to_string()));
            departures += u64::from(caveat.code.is_none());
            continue;
        }
        let message = if form == CaveatForm::Whole { &caveat.message } else { first_clause(&caveat.message) };
        page.line(describe_caveat(&Caveat { message: message.into(), ..caveat.clone() }));
    }
    let mut parts = Vec::from_iter((!codes.is_empty()).then(|| format!("warnings: {}", codes.join(", "))));
    parts.extend(
        (departures > 0).then(|| format!("{} from the method", show::plural(departures, "departure"))),
    );
    if !parts.is_empty() {
        page.line(parts.join("; "));
    }
}

/// The first tables that have room, each with a share of the rows. Those of one kind become one.
fn write_tables(page: &mut TextPage, tables: &[(String, Table)], rows: usize) {
    /// With fewer, a sweep shows nothing.
    const LEAST_ROWS: usize = 3;
    let mut shown = tables.to_vec();
    let needed = |tables: &[(String, Table)], most: usize| {
        tables.iter().map(|(_, table)| table.rows.len().min(most)).sum::<usize>()
    };
    while needed(&shown, LEAST_ROWS) > rows {
        shown.pop();
    }
    let most = (LEAST_ROWS..=rows).rfind(|most| needed(&shown, *most) <= rows).unwrap_or(LEAST_ROWS);
    let is_of_loads = |table: &Table| table.columns[0] == "load";
    for alike in shown.chunk_by(|(_, one), (_, next)| is_of_loads(one) && is_of_loads(next)) {
        let (heading, first) = &alike[0];
        let mut table = thinned(first, most);
        for (_, other) in &alike[1..] {
            table.append(&thinned(other, most));
        }
        let in_all: usize = alike.iter().map(|(_, each)| each.rows.len()).sum();
        if table.rows.len() < in_all {
            let titled = usize::from(table.columns[0] == "#");
            table.columns[titled] =
                format!("{} ({} of {in_all} rows)", table.columns[titled], table.rows.len()).trim().into();
        }
        page.gap();
        if !heading.is_empty() && !is_of_loads(first) {
            page.line(heading);
        }
        page.small_table(table);
    }
}

/// What does not depend on the room.
struct Parts<'a> {
    subject: &'a Subject<'a>,
    answer: Answer,
    caveats: Vec<Caveat>,
    tables: Vec<(String, Table)>,
    remarks: Vec<String>,
    screens: usize,
}

impl Parts<'_> {
    fn write(&self, page: &mut TextPage, room: Room) {
        drive::write_answer(page, self.subject, &self.answer, room.answers * self.screens);
        page.gap();
        write_caveats(page, &self.caveats, room.caveats);
        write_tables(page, &self.tables, room.table_rows * self.screens);
        page.gap();
        for remark in self.remarks.iter().take(room.remarks * self.screens) {
            page.line(remark);
        }
        write_events(page, self.subject.timeline, room.remarks * self.screens);
    }
}

/// `foot` ends it, and counts toward the screen.
pub fn write(page: &mut TextPage, report: &Report<'_>, subject: &Subject<'_>, foot: TextPage) {
    let history = subject.history;
    let answer = Answer::of(subject);
    let plans: HashSet<&str> =
        history.tests.iter().filter(|test| !test.precondition).map(|test| test.plan.as_str()).collect();
    let parts = Parts {
        subject,
        caveats: caveats::of(report),
        tables: drive::small_tables(subject, &answer),
        remarks: drive::remarks(history, &answer),
        screens: plans.len().clamp(1, 2),
        answer,
    };
    let mut draft = page.draft();
    for room in ROOMS {
        draft = page.draft();
        parts.write(&mut draft, room);
        if draft.height() + foot.height() <= SCREEN_ROWS * parts.screens {
            break;
        }
    }
    // Past one screen, the beginning has gone out of sight.
    if parts.screens > 1
        && let Some(lead) = parts.answer.lines.first()
    {
        draft.line(format!("In short: {}", answer_line(lead)));
    }
    page.append(draft);
    page.append(foot);
}

/// A step's change is from the row before, which may be gone.
fn thinned(steps: &Table, most: usize) -> Table {
    let fewer = steps.clone().thinned(most);
    if fewer.rows.len() < steps.rows.len() { fewer.without(&["change"]) } else { fewer }
}
