//! `iodyno list`, and the picker.

use super::presets::{self, Preset};
use super::{page, print, print_json};
use crate::plan::Inputs;
use crate::record::Table;
use crate::sys::{Block, hwmon::Channel, usage};
use crate::target::{Consent, Refusal, Target};
use crate::tui::Look;
use crate::tui::picker::{self, Menu, Outcome};
use crate::units::{Bytes, Celsius, show};
use anyhow::Result;
use serde::Serialize;
use std::time::{Duration, Instant};

/// A dying drive may never answer for its temperature.
const SENSOR_PATIENCE: Duration = Duration::from_secs(1);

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

#[derive(Serialize)]
struct Drive {
    path: String,
    name: String,
    model: Option<String>,
    serial: Option<String>,
    firmware: Option<String>,
    size_bytes: Bytes,
    sector_bytes: Bytes,
    temperature_c: Option<Celsius>,
    used_by: Vec<String>,
}

/// Real drives first, NVMe before the rest.
fn drives() -> Vec<Drive> {
    let mut blocks = Block::all();
    blocks.retain(|block| {
        block.size().0 > 0 && block.number("hidden") != Some(1) && !block.name().starts_with("ram")
    });
    blocks.sort_by_key(|block| (!block.is_nvme(), !block.is_physical()));
    let ask = |block: &Block| {
        let ((tell, answer), block) = (std::sync::mpsc::channel(), block.clone());
        let _ = std::thread::Builder::new()
            .spawn(move || tell.send(Channel::all(&block).first().and_then(Channel::read)));
        answer
    };
    let (answers, asked): (Vec<_>, _) = (blocks.iter().map(ask).collect(), Instant::now());
    let drive = |(block, answer): (&Block, std::sync::mpsc::Receiver<_>)| Drive {
        path: block.node().to_string_lossy().into(),
        name: block.name(),
        model: block.model().or_else(|| block.get("dm/name")),
        serial: block.serial(),
        firmware: block.firmware(),
        size_bytes: block.size(),
        sector_bytes: block.sector(),
        temperature_c: answer.recv_timeout(SENSOR_PATIENCE.saturating_sub(asked.elapsed())).ok().flatten(),
        used_by: usage::of_device(block),
    };
    blocks.iter().zip(answers).map(drive).collect()
}

fn table(drives: &[Drive]) -> Table {
    let known = |text: &Option<String>| show::or_unknown(text.clone(), |text| text);
    let row = |drive: &Drive| {
        let uses = if drive.used_by.is_empty() {
            "nothing".into()
        } else {
            drive.used_by.join("; ").replace(&format!("{} is ", drive.name), "")
        };
        let sizes = [
            show::capacity(drive.size_bytes.0 as f64),
            drive.sector_bytes.to_string(),
            show::or_unknown(drive.temperature_c, |t| t.to_string()),
        ];
        [drive.path.clone(), known(&drive.model), known(&drive.serial)]
            .into_iter()
            .chain(sizes)
            .chain([uses])
            .collect()
    };
    Table {
        rows: drives.iter().map(row).collect(),
        ..Table::new(["drive", "model", "serial", "size", "sector", "temp", "used by"])
    }
}

pub fn list(json: bool) -> Result<u8> {
    let (drives, mut page) = (drives(), page());
    if json {
        return print_json(&drives);
    }
    if drives.is_empty() {
        page.line("No drives were found. `iodyno run` works on a scratch file, and `iodyno demo` on a simulated drive.");
    } else {
        table(&drives).lines().for_each(|line| page.line(line));
    }
    print(page.finish())
}

/// Asks the guard, with no permission, what running a preset there would risk.
fn weigh(path: &str, preset: &Preset, arguments: Vec<String>) -> Result<Outcome> {
    let mut target = Target::inspect(path.as_ref(), (None, None))?;
    let Some(intent) =
        crate::plan::presets::read(preset.name, &Inputs::default())?.intent().filter(|_| !target.is_own())
    else {
        return Ok(Outcome::Run(arguments));
    };
    target.open()?;
    let (word, Err(refusal)) = (target.consent_word(), target.admit(intent, &Consent::default())) else {
        return Ok(Outcome::Run(arguments));
    };
    let Refusal::NeedsConsent { risk, .. } = refusal else { return Err(refusal.into()) };
    Ok(Outcome::Confirm {
        risk,
        arguments: [arguments, vec!["--allow-writes".into(), format!("--erase={word}")]].concat(),
        word,
    })
}

pub fn pick(look: Look) -> Result<u8> {
    let (drives, presets) = (drives(), presets::all()?);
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
            Some(&load) if load < LOADS.len() => Ok(Outcome::Run(command(LOADS[load].2))),
            Some(&row) => weigh(
                path,
                &presets[row - LOADS.len()],
                command(&["--preset", presets[row - LOADS.len()].name]),
            ),
            None => Target::inspect(path.as_ref(), (None, None))
                .and_then(|mut target| target.open().map(|()| target))
                .map(|target| {
                    let loads = LOADS.iter().map(|(name, purpose, _)| {
                        [name, "reads", purpose, "until q"].map(String::from).into()
                    });
                    let table = Table {
                        rows: loads.chain(presets.iter().map(Preset::row)).collect(),
                        ..Table::new(["load", "data", "purpose", "takes"])
                    };
                    Outcome::Menu(Menu { title: format!("What to run on {}", target.info.name), table })
                }),
        };
        outcome.unwrap_or_else(|error| Outcome::Refused(format!("{error:#}")))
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
    Ok(super::main(
        ["iodyno".into()]
            .into_iter()
            .chain(arguments.into_iter().map(Into::into))
            .chain(look.ascii.then(|| "--ascii".into()))
            .collect(),
    ))
}
