//! What a bare `iodyno` offers: the drives, and what can be run on each.

use super::drives::{drives, table};
use super::presets::{self, ListedPreset};
use crate::plan::PlanInputs;
use crate::record::Table;
use crate::target::{Refusal, RequestedRegion, Target};
use crate::tui::Appearance;
use crate::tui::picker::{self, Menu, PickOutcome};
use anyhow::Result;
use std::os::unix::process::CommandExt;

/// Name, purpose and flags. None writes.
const LOADS: [(&str, &str, &[&str]); 3] = [
    ("random", "Random 4 KiB reads, to steer with the keys", &[]),
    (
        "sequential",
        "Sequential 128 KiB reads, to steer with the keys",
        &["--pattern", "sequential", "--bs", "128k", "--qd", "8"],
    ),
    ("fixed rate", "Random reads at 1,000 IOPS, to step with + and -", &["--rate", "1k"]),
];

/// Asks the guard, with no permission, what running a preset there would risk.
fn weigh(path: &str, preset: &ListedPreset, arguments: Vec<String>) -> Result<PickOutcome> {
    let mut target = Target::inspect(path.as_ref(), RequestedRegion::default())?;
    let intent = match crate::plan::Plan::from_preset(preset.name, &PlanInputs::default())?.intent() {
        Some(intent) if !target.is_own() => intent,
        _ => return Ok(PickOutcome::Run(arguments)),
    };
    target.open()?;
    let (word, Err(refusal)) = (target.consent_word(), target.admit(intent)) else {
        return Ok(PickOutcome::Run(arguments));
    };
    let Refusal::NeedsConsent { risk, .. } = refusal else { return Err(refusal.into()) };
    Ok(PickOutcome::Confirm {
        risk,
        arguments: [arguments, vec!["--allow-writes".into(), format!("--erase={word}")]].concat(),
        word,
    })
}

pub fn pick(look: Appearance) -> Result<u8> {
    let drives = drives();
    let presets = presets::all()?;
    let mut targets = table(&drives);
    let extra =
        |name: &str, what: &str, size: &str| [name, what, "", size, "", "", ""].map(String::from).into();
    targets.rows.insert(0, extra("scratch file", "here, gone at exit", "1 GiB"));
    targets.rows.push(extra("sim:ssd", "a simulated SSD", "4 GiB"));
    let paths: Vec<&str> =
        ["."].into_iter().chain(drives.iter().map(|drive| drive.path.as_str())).chain(["sim:ssd"]).collect();
    let choose = |chosen: &[usize]| {
        let path = paths[chosen[0]];
        let command =
            |flags: &[&str]| ["run", path].iter().chain(flags).map(|word| (*word).to_owned()).collect();
        let outcome = match chosen.get(1) {
            Some(&load) if load < LOADS.len() => Ok(PickOutcome::Run(command(LOADS[load].2))),
            Some(&row) => weigh(
                path,
                &presets[row - LOADS.len()],
                command(&["--preset", presets[row - LOADS.len()].name]),
            ),
            None => Target::inspect(path.as_ref(), RequestedRegion::default())
                .and_then(|mut target| target.open().map(|()| target))
                .map(|target| {
                    let loads = LOADS.iter().map(|(name, purpose, _)| {
                        [name, "reads", purpose, "until q"].map(String::from).into()
                    });
                    let mut table = Table::new(["load", "data", "purpose", "takes"]);
                    table.rows.extend(loads);
                    for preset in &presets {
                        let mut row = preset.row();
                        // Nothing on it is anybody's to lose.
                        if preset.destroys && target.is_own() {
                            row[1] = "writes".into();
                        }
                        table.rows.push(row);
                    }
                    PickOutcome::Menu(Menu { title: format!("What to run on {}", target.info.name), table })
                }),
        };
        outcome.unwrap_or_else(|error| PickOutcome::Refused(format!("{error:#}")))
    };
    let Some(arguments) = picker::pick(
        Menu { title: "Choose a drive".into(), table: targets.without_empty_columns() },
        look,
        choose,
    )?
    else {
        return Ok(0);
    };
    super::say(format!("iodyno {}", arguments.join(" ")));
    // A fresh process, so that the picker's handling of signals is gone.
    let mut command = std::process::Command::new(std::env::current_exe()?);
    Err(command.args(arguments).args(look.ascii.then_some("--ascii")).exec().into())
}
