//! A session that has been damaged gives a message or a picture, and never a panic.

use super::{drawn, rehearse, ui};
use crate::compare::GateLimits;
use crate::plan::{Plan, PlanInputs};
use crate::report::document::{Document, recorded_seconds};
use crate::report::forms::Form;
use crate::report::{Report, csv, json, text};
use crate::run::RunOptions;
use crate::store::RecordingPath;
use crate::timeline::Playback;
use crate::tui::{Scene, View};
use serde_json::{Value, json};
use std::path::Path;

const PLAN: &str = "
    [[step]]
    read = 0
    rate = 100
    round = '200ms'
    min_fills = 0
    until_steady = true
    finding = { kind = 'limits', at_most = { max = '1s' } }
    [[step]]
    qd = [1, 2]
    bs = ['4k', '8k']
    duration = '20ms'
    finding = { kind = 'grid' }";

/// Each way of spoiling one value within `value`, as a JSON pointer and what to put there.
fn spoil(value: &Value, pointer: &str, into: &mut Vec<(String, Value)>) {
    match value {
        Value::Number(_) => into.extend([json!(0), json!(u64::MAX)].map(|wrong| (pointer.to_owned(), wrong))),
        Value::Array(items) if !items.is_empty() => {
            into.push((pointer.to_owned(), json!([])));
            into.push((pointer.to_owned(), json!([&items[..], &items[..]].concat())));
            spoil(&items[0], &format!("{pointer}/0"), into);
        }
        Value::Object(fields) => {
            for (name, field) in fields {
                spoil(field, &format!("{pointer}/{name}"), into);
            }
        }
        _ => {}
    }
}

fn show_in_every_way(path: &Path) {
    let Ok(playback) = Playback::open(path) else { return };
    let timeline = &playback.timeline;
    serde_json::to_string(&json::summary(timeline)).unwrap();
    let mut page = text::TextPage::new(Some(100));
    let limits = GateLimits::parse("10%").unwrap();
    for mut report in [
        Report::of(&[timeline]),
        Report::of_groups(&[timeline, timeline], 1, None),
        Report::of_groups(&[timeline; 3], 2, Some(&limits)),
        Report::of(&[timeline; 3]),
    ] {
        if report.gate().is_some() {
            report.add_trend();
        }
        text::write(&mut page, &report, text::Detail::Summary, &[]);
    }
    for view in View::ALL {
        drawn(Scene { timeline, ui: &ui(timeline, view), review: None }, (120, 30));
    }
    let sessions = [playback];
    let report = Report::of(&[&sessions[0].timeline]);
    if let Ok(document) = Document::of(&report, |subject| recorded_seconds(&sessions[0], subject.target)) {
        for form in [Form::Html, Form::Markdown, Form::Junit] {
            form.draw(&document, Path::new("")).unwrap();
        }
    }
    let _ = csv::write(&sessions, &report, true, std::io::sink());
}

#[test]
fn no_spoiled_value_in_a_session_panics_a_report_or_a_view() {
    let folder = tempfile::tempdir().unwrap();
    let plan = folder.path().join("plan.toml");
    let path = folder.path().join("session");
    std::fs::write(&plan, PLAN).unwrap();
    let plan = Plan::from_file(&plan, &PlanInputs::default()).unwrap();
    let options = RunOptions::new(vec!["sim:ssd".into()], plan, format!("test-{}", crate::payload::unique()));
    rehearse(RunOptions { record: Some(RecordingPath::File(path.clone())), ..options }, Vec::new());
    let session = rusqlite::Connection::open(&path).unwrap();
    session.execute_batch("PRAGMA synchronous = OFF").unwrap();
    // Without its end, so that the views show it as running.
    session
        .execute_batch(
            "DELETE FROM journal WHERE seq > (SELECT max(seq) FROM journal WHERE kind = 'finding')",
        )
        .unwrap();
    let sql = "SELECT max(seq), data FROM journal GROUP BY kind, json_extract(data, '$.kind')";
    let mut query = session.prepare(sql).unwrap();
    let rows = query.query_map([], |row| Ok((row.get::<_, i64>(0)?, row.get::<_, String>(1)?))).unwrap();
    let mut panics = Vec::new();
    let mut tries = 0;
    for (seq, data) in rows.collect::<Result<Vec<_>, _>>().unwrap() {
        let store = |data: &Value| {
            session.execute("UPDATE journal SET data = ? WHERE seq = ?", (data.to_string(), seq))
        };
        let sound: Value = serde_json::from_str(&data).unwrap();
        let mut ways = Vec::new();
        spoil(&sound, "", &mut ways);
        for (pointer, wrong) in ways {
            let mut spoiled = sound.clone();
            *spoiled.pointer_mut(&pointer).unwrap() = wrong.clone();
            store(&spoiled).unwrap();
            tries += 1;
            if std::panic::catch_unwind(|| show_in_every_way(&path)).is_err() {
                panics.push(format!("row {seq}: {pointer} = {:.40}", wrong.to_string()));
            }
        }
        store(&sound).unwrap();
    }
    assert!(tries > 200 && panics.is_empty(), "{tries} tries: {panics:#?}");
}
