//! `iodyno health`.

use super::args::HealthArgs;
use super::{REFUSED, page, print, print_json, say};
use crate::engine::SsdModel;
use crate::health::{self, Checkup, HealthLine, Standing, Subject};
use crate::record::Verdict;
use crate::report::text::TextPage;
use crate::smartctl::Transport;
use crate::sys::file_name;
use crate::target::SimulatedModel;
use crate::units::text;
use anyhow::{Result, anyhow, bail};
use serde::Serialize;
use std::path::Path;
use unicode_width::UnicodeWidthStr;

/// A drive, or what was saved of one.
struct Judged {
    path: String,
    name: String,
    /// Words on where it is from, if that is not the drive.
    saved: Option<String>,
    checkup: Checkup,
}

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
    transport: Option<Transport>,
    saved: bool,
    verdict: Verdict,
    cautions: usize,
    findings: Vec<serde_json::Value>,
}

fn simulated(typed: &Path) -> Result<Subject> {
    let SimulatedModel::Ssd(design) = SimulatedModel::parse(&typed.to_string_lossy())? else {
        bail!("it keeps no logs; try sim:ssd");
    };
    let mut model = SsdModel::new(design, 0);
    let checkup = Checkup::of_simulated(model.info(), model.health().smart.unwrap_or_default());
    Ok(Subject::simulated(design.name(), checkup))
}

fn of_saved(arguments: &HealthArgs) -> Result<Vec<Judged>> {
    let mut drives = Vec::new();
    for saved in health::saved_checkups(&arguments.from)? {
        let when = saved.taken.map(|taken| format!(", dated {taken}")).unwrap_or_default();
        drives.push(Judged {
            path: text::plain(&saved.path.to_string_lossy()),
            name: text::plain(&file_name(&saved.path)),
            saved: Some(format!("This is a saved report{when}, and not from the drive. It may be old, edited, or of another one.")),
            checkup: saved.checkup,
        });
    }
    Ok(drives)
}

pub fn health(arguments: &HealthArgs) -> Result<u8> {
    let subjects = health::subjects(&arguments.devices, simulated)?;
    let mut drives = of_saved(arguments)?;
    for (subject, checkup) in subjects.iter().zip(check_all(&subjects)?) {
        drives.push(Judged { path: subject.path.clone(), name: subject.name.clone(), saved: None, checkup });
    }
    let is_strict = arguments.strict;
    if arguments.json {
        let targets = drives.iter().map(|drive| as_json(drive, is_strict)).collect();
        print_json(&HealthJson { schema: 1, targets })?;
    } else {
        print(as_text(&drives, is_strict))?;
    }
    let mut status =
        u8::from(drives.iter().any(|drive| drive.checkup.evidence(is_strict).verdict() != Verdict::Pass));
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

fn as_json(drive: &Judged, is_strict: bool) -> DriveJson<'_> {
    let checkup = &drive.checkup;
    DriveJson {
        path: &drive.path,
        name: &drive.name,
        model: checkup.model.as_deref(),
        serial: checkup.serial.as_deref(),
        firmware: checkup.firmware.as_deref(),
        transport: checkup.transport,
        saved: drive.saved.is_some(),
        verdict: checkup.evidence(is_strict).verdict(),
        cautions: checkup.titles(Standing::Caution).len(),
        findings: checkup.lines.iter().map(|line| line.json(is_strict)).collect(),
    }
}

fn as_text(drives: &[Judged], is_strict: bool) -> String {
    let mut page = page();
    for drive in drives {
        let mut heading = vec![drive.path.clone()];
        heading.extend(drive.checkup.identity());
        page.gap();
        page.line(heading.join(", "));
        if let Some(words) = &drive.saved {
            page.line(words);
        }
        add_lines(&mut page, &drive.checkup.lines);
        page.line(format!("verdict: {}", describe_verdict(&drive.checkup, is_strict)));
    }
    if drives.len() > 1 {
        page.gap();
        let width = drives.iter().map(|drive| drive.path.len()).max().unwrap_or(0);
        for drive in drives {
            page.line(format!("{:width$}  {}", drive.path, describe_verdict(&drive.checkup, is_strict)));
        }
    }
    page.finish()
}

fn add_lines(page: &mut TextPage, lines: &[HealthLine]) {
    let title_width = lines.iter().map(|line| line.title.len()).max().unwrap_or(0);
    let figure_width = lines.iter().map(|line| line.figure.width()).max().unwrap_or(0);
    for line in lines {
        let mark = line.standing.word();
        let start = format!("  {mark:7}  {:title_width$}  {:>figure_width$}  ", line.title, line.figure);
        let room = page.columns().map_or(usize::MAX, |columns| columns.saturating_sub(start.width()));
        for (index, part) in text::wrapped(&line.meaning, room.max(20)).iter().enumerate() {
            let lead = if index == 0 { start.clone() } else { " ".repeat(start.width()) };
            page.row(format!("{lead}{part}"));
        }
    }
}

/// With the lines that decided it, and those to look at all the same.
fn describe_verdict(checkup: &Checkup, is_strict: bool) -> String {
    let mut words = checkup.evidence(is_strict).verdict().word().to_owned();
    let of_cautions = if is_strict { "failed by --strict" } else { "look at" };
    for (standing, lead) in [
        (Standing::Fault, "at fault"),
        (Standing::Unread, "not read"),
        (Standing::Unexplained, "not explained"),
        (Standing::Caution, of_cautions),
    ] {
        let titles = checkup.titles(standing);
        if !titles.is_empty() {
            words += &format!("; {lead}: {}", titles.join(", "));
        }
    }
    words
}
