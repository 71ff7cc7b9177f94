//! `iodyno health`.

use super::args::HealthArgs;
use super::{REFUSED, page, print, print_json, say};
use crate::health::{self, Checkup, HealthLine, Standing, Subject};
use crate::record::Verdict;
use crate::report::text::TextPage;
use crate::units::text;
use anyhow::{Result, anyhow};
use serde::Serialize;
use unicode_width::UnicodeWidthStr;

#[derive(Serialize)]
struct HealthJson<'a> {
    schema: u32,
    targets: Vec<DriveJson<'a>>,
}

#[derive(Serialize)]
struct DriveJson<'a> {
    path: &'a str,
    name: &'a str,
    model: Option<&'a str>,
    serial: Option<&'a str>,
    firmware: Option<&'a str>,
    verdict: Verdict,
    findings: Vec<serde_json::Value>,
}

pub fn health(arguments: &HealthArgs) -> Result<u8> {
    let subjects = health::subjects(&arguments.devices)?;
    let checkups = check_all(&subjects)?;
    if arguments.json {
        let targets = subjects.iter().zip(&checkups).map(|(subject, checkup)| as_json(subject, checkup));
        print_json(&HealthJson { schema: 1, targets: targets.collect() })?;
    } else {
        print(as_text(&subjects, &checkups))?;
    }
    let mut status = u8::from(checkups.iter().any(|checkup| checkup.verdict() != Verdict::Pass));
    if let Some(folder) = &arguments.dump {
        for subject in &subjects {
            match health::dump(subject, folder) {
                Ok(own) => say(format!(
                    "The pages of {} are in {}, with its serial blanked.",
                    subject.name,
                    own.display()
                )),
                Err(error) => {
                    say(format!("iodyno: the pages of {} were not saved: {error:#}", subject.name));
                    status = REFUSED;
                }
            }
        }
    }
    Ok(status)
}

/// All at once, so that a drive that does not answer holds up no other.
fn check_all(subjects: &[Subject]) -> Result<Vec<Checkup>> {
    std::thread::scope(|scope| {
        let mut threads = Vec::new();
        for subject in subjects {
            threads.push(std::thread::Builder::new().spawn_scoped(scope, || Checkup::of(subject))?);
        }
        threads
            .into_iter()
            .map(|thread| thread.join().map_err(|_| anyhow!("a drive's check did not finish")))
            .collect()
    })
}

fn as_json<'a>(subject: &'a Subject, checkup: &'a Checkup) -> DriveJson<'a> {
    DriveJson {
        path: &subject.path,
        name: &subject.name,
        model: checkup.model.as_deref(),
        serial: checkup.serial.as_deref(),
        firmware: checkup.firmware.as_deref(),
        verdict: checkup.verdict(),
        findings: checkup.lines.iter().map(HealthLine::json).collect(),
    }
}

fn as_text(subjects: &[Subject], checkups: &[Checkup]) -> String {
    let mut page = page();
    for (subject, checkup) in subjects.iter().zip(checkups) {
        let mut heading = vec![subject.path.clone()];
        heading.extend(checkup.model.clone());
        heading.extend(checkup.serial.as_ref().map(|serial| format!("serial {serial}")));
        heading.extend(checkup.firmware.as_ref().map(|firmware| format!("firmware {firmware}")));
        page.gap();
        page.line(heading.join(", "));
        add_lines(&mut page, &checkup.lines);
        page.line(format!("verdict: {}", describe_verdict(checkup)));
    }
    if subjects.len() > 1 {
        page.gap();
        let width = subjects.iter().map(|subject| subject.path.len()).max().unwrap_or(0);
        for (subject, checkup) in subjects.iter().zip(checkups) {
            page.line(format!("{:width$}  {}", subject.path, describe_verdict(checkup)));
        }
    }
    page.finish()
}

fn add_lines(page: &mut TextPage, lines: &[HealthLine]) {
    let title_width = lines.iter().map(|line| line.title.len()).max().unwrap_or(0);
    let figure_width = lines.iter().map(|line| line.figure.width()).max().unwrap_or(0);
    for line in lines {
        let mark = match line.standing {
            Standing::Sound => "ok",
            Standing::Caution => "caution",
            Standing::Fault => "FAIL",
            Standing::Unread => "UNREAD",
            Standing::Absent => "",
        };
        let start = format!("  {mark:7}  {:title_width$}  {:>figure_width$}  ", line.title, line.figure);
        let room = page.columns().map_or(usize::MAX, |columns| columns.saturating_sub(start.width()));
        for (index, part) in text::wrapped(&line.meaning, room.max(20)).iter().enumerate() {
            let lead = if index == 0 { start.clone() } else { " ".repeat(start.width()) };
            page.row(format!("{lead}{part}"));
        }
    }
}

/// With the lines that decided it, and those to look at all the same.
fn describe_verdict(checkup: &Checkup) -> String {
    let mut words = checkup.verdict().word().to_owned();
    for (standing, lead) in
        [(Standing::Fault, "at fault"), (Standing::Unread, "not read"), (Standing::Caution, "look at")]
    {
        let titles: Vec<&str> =
            checkup.lines.iter().filter(|line| line.standing == standing).map(|line| line.title).collect();
        if !titles.is_empty() {
            words += &format!("; {lead}: {}", titles.join(", "));
        }
    }
    words
}
