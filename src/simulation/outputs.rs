//! Every other form of a session against its JSON, which the oracle has checked.

use super::harness::EndedRun;
use super::oracle::{Case, list, number};
use super::work::Form;
use crate::compare::GateLimits;
use crate::record::Verdict;
use crate::report::document::{Document, recorded_seconds};
use crate::report::forms::Form as ReportForm;
use crate::report::{Report, csv, fio::FioOutputs, text};
use serde_json::Value;
use std::collections::HashMap;

/// To three digits, as people are shown it.
fn rounded(iops: f64) -> String {
    let (value, unit) = if iops >= 999.5 { (iops / 1000.0, "k") } else { (iops, "") };
    let decimals = [99.95, 9.995, 0.9995].iter().filter(|least| value < **least).count();
    format!("{value:.decimals$}{unit}")
}

fn check_sheet(sheet: &[u8], cases: &[Case<'_>]) {
    let rows: Vec<HashMap<String, String>> =
        ::csv::Reader::from_reader(sheet).deserialize().flatten().collect();
    for case in cases {
        let own = rows.iter().filter(|row| row["target_name"] == case.summary["name"]);
        let claims = list(&case.summary["segments"]);
        let mut ios = vec![0.0; claims.len()];
        for row in own {
            let place = row["segment"].parse::<usize>().unwrap() - 1;
            let claim = &claims[place];
            assert_eq!(row["verdict"], case.summary["verdict"].as_str().unwrap_or_default());
            assert!(
                claim["purpose"] == row["purpose"] && claim["step"] == row["step"].parse::<u64>().unwrap(),
                "{row:?}"
            );
            ios[place] += row["ios"].parse::<f64>().unwrap_or(0.0);
        }
        for (claim, ios) in claims.iter().zip(ios) {
            assert_eq!(number(&claim["ios"]), ios, "the sheet's I/Os");
        }
    }
}

/// The verdict, and the IOPS of the last step that was asked for if that has one stream.
fn check_words(what: &str, words: &str, case: &Case<'_>) {
    let verdict = case.summary["verdict"].as_str().unwrap_or_default();
    let tag = verdict.replace('_', " ").to_uppercase();
    // The screen gives only findings, and a drive that is lost ends its run without one.
    let is_owed = what != "screen"
        || list(&case.summary["findings"]).iter().any(|finding| finding["verdict"] == verdict);
    assert!(!is_owed || words.contains(&tag), "the {what} does not say {tag}:\n{words}");
    // On one screen, what went wrong may leave no room for figures.
    let has_room = what != "summary" || ["", "pass"].contains(&verdict);
    if has_room
        && let [step] = list(&case.summary["steps"])
        && case.scenario.work.tables[0].side.is_none()
        && case.scenario.work.form == Form::Flags
        && step["purpose"] == "measure"
        && let Some(iops) = step["iops"].as_f64().filter(|iops| *iops >= 1.0)
    {
        assert!(words.contains(&rounded(iops)), "the {what} does not say {iops} IOPS:\n{words}");
    }
}

fn has_verdict(cases: &[Case<'_>], verdict: &str) -> bool {
    cases.iter().any(|case| case.summary["verdict"] == verdict)
}

fn check_junit(junit: &str, cases: &[Case<'_>]) {
    assert_eq!(junit.contains("<failure "), has_verdict(cases, "fail"), "{junit}");
    assert!(
        junit.contains("<failure ") || junit.contains("<error ") || !has_verdict(cases, "not_judged"),
        "{junit}"
    );
}

/// Against itself a run is no worse, so its gate fails only if it failed. It passes only if all of it was done.
fn check_gate(run: &EndedRun, cases: &[Case<'_>]) {
    let timeline = &run.playback.timeline;
    let limits = GateLimits::parse("iops=1%,mean=1%").unwrap();
    let report = Report::of_groups(&[timeline, timeline], 1, Some(&limits));
    let gate = report.gate().unwrap();
    let verdict = gate.verdict();
    assert_eq!(verdict == Verdict::Fail, has_verdict(cases, "fail"), "{}", gate.describe());
    if verdict == Verdict::Pass {
        assert!(!has_verdict(cases, "not_judged") && !timeline.is_watch(), "the gate passes");
        for case in cases {
            assert!(
                case.steps().iter().all(|step| step.seen().all(|io| !io.has_failed())),
                "the gate hides an error"
            );
        }
    }
}

fn check_fio(document: &Value, case: &Case<'_>) {
    let steps = case.steps();
    for job in list(&document["jobs"]) {
        let place: usize = job["jobname"].as_str().unwrap()[1..].parse().unwrap();
        let Some(step) = steps.iter().find(|step| step.table == Some(place)) else { continue };
        let direction = if case.scenario.work.tables[place].reads() { "read" } else { "write" };
        let ios: f64 = step.parts.iter().map(|part| number(&part.claim[direction]["ios"])).sum();
        let clones = || list(&document["jobs"]).iter().filter(|clone| clone["jobname"] == job["jobname"]);
        let told: f64 = clones().map(|clone| number(&clone[direction]["total_ios"])).sum();
        assert_eq!(told, ios, "fio's I/Os of job {place}");
        assert!(
            clones().any(|clone| clone["error"] != 0) || !step.seen().any(|io| io.has_failed()),
            "fio's job {place} hides an error"
        );
    }
}

pub fn check(run: &EndedRun, cases: &[Case<'_>]) {
    let sessions = std::slice::from_ref(&run.playback);
    let timeline = &run.playback.timeline;
    let report = Report::of(&[timeline]);
    let mut sheet = Vec::new();
    csv::write(sessions, &report, false, &mut sheet).unwrap();
    check_sheet(&sheet, cases);

    let mut page = text::TextPage::new(None);
    text::write(&mut page, &report, text::Detail::EveryRow, &[]);
    let summary = page.finish();
    let document = Document::of(&report, |subject| recorded_seconds(&run.playback, subject.target)).unwrap();
    let [page, markdown, junit] = [ReportForm::Html, ReportForm::Markdown, ReportForm::Junit]
        .map(|form| form.draw(&document, "".as_ref()).unwrap());
    check_junit(&junit, cases);
    check_gate(run, cases);
    if let [case] = cases {
        check_words("report", &summary, case);
        let mut screen = text::TextPage::new(Some(80));
        text::write(&mut screen, &report, text::Detail::Summary, &[]);
        let screen = screen.finish();
        assert!(screen.lines().count() < 24, "the summary is over a screen:\n{screen}");
        check_words("summary", &screen.replace("\n  ", " "), case);
        check_words("page", &page, case);
        check_words("Markdown", &markdown, case);
        check_words("screen", &crate::tui::tests::last_picture(timeline), case);
    }
    if let Some(reporting) = &run.fio {
        let mut outputs = FioOutputs::new(reporting.clone());
        // A run that is resumed gives none of these, and what its threads had told goes with the first process.
        if !cases[0].was_cut_off() {
            for entry in
                run.entries.iter().filter(|entry| matches!(entry.record, crate::record::Record::Thread(_)))
            {
                outputs.tell(timeline, entry);
            }
        }
        assert_eq!(outputs.finish(timeline), [""; 0]);
        let document = outputs.for_stdout.unwrap();
        check_fio(&serde_json::from_str(&document).unwrap(), &cases[0]);
    }
    // A drive that has no verdict has not passed what the others of its batch have.
    let has_passed = cases.iter().all(|case| case.summary["verdict"].is_null())
        || cases.iter().all(|case| case.summary["verdict"] == "pass");
    let exit_status = timeline.outcome.as_ref().unwrap().exit_status;
    // A batch does not pass if the operator or a deadline had one of its targets do less than another.
    let scenario = cases[0].scenario;
    let may_be_unlike =
        cases.len() > 1 && (scenario.work.duration.is_some() || scenario.has(|event| !event.is_harmless()));
    let is_deserved = if exit_status == 0 { has_passed } else { !has_passed || may_be_unlike };
    assert!(exit_status > 2 || is_deserved, "exit {exit_status}:\n{summary}");
}
