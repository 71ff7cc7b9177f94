//! `iodyno list`.

use super::{page, print, print_json};
use crate::record::Table;
use crate::sys::{Background, BlockDevice, hwmon::HwmonChannel, usage};
use crate::units::{Bytes, Celsius, show};
use anyhow::Result;
use serde::Serialize;
use std::time::{Duration, Instant};

/// A dying drive may never answer for its temperature.
const SENSOR_PATIENCE: Duration = Duration::from_secs(1);

#[derive(Serialize)]
pub struct ListedDrive {
    pub path: String,
    name: String,
    model: Option<String>,
    serial: Option<String>,
    firmware: Option<String>,
    size_bytes: Bytes,
    sector_bytes: Bytes,
    temperature_c: Option<Celsius>,
    used_by: Vec<String>,
}

impl ListedDrive {
    pub fn describe(&self) -> String {
        let size = show::capacity(self.size_bytes.0 as f64);
        let in_use = (!self.used_by.is_empty()).then(|| "in use".to_owned());
        let what = self.model.clone().unwrap_or_else(|| "a device".into());
        [Some(what), self.serial.clone(), Some(size), in_use]
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
            .join(", ")
    }

    pub fn describe_uses(&self) -> String {
        if self.used_by.is_empty() {
            return "nothing".into();
        }
        self.used_by.join("; ").replace(&format!("{} is ", self.name), "")
    }
}

pub fn drives() -> Vec<ListedDrive> {
    let blocks = BlockDevice::listed();
    let ask =
        |block| Background::start(move || Ok(HwmonChannel::all(&block).first().and_then(HwmonChannel::read)));
    let answers: Vec<_> = blocks.iter().cloned().map(ask).collect();
    let asked = Instant::now();
    let map = crate::sys::StorageMap::read();
    let drive = |(block, answer): (&BlockDevice, Background<_>)| ListedDrive {
        path: block.node().to_string_lossy().into(),
        name: block.name(),
        model: block.model().or_else(|| block.get("dm/name")),
        serial: block.serial(),
        firmware: block.firmware(),
        size_bytes: block.size(),
        sector_bytes: block.sector(),
        temperature_c: answer.wait(SENSOR_PATIENCE.saturating_sub(asked.elapsed())).flatten(),
        used_by: usage::of_device(&map, block),
    };
    blocks.iter().zip(answers).map(drive).collect()
}

fn table(drives: &[ListedDrive]) -> Table {
    let known = |text: &Option<String>| show::or_unknown(text.clone(), |text| text);
    let row = |drive: &ListedDrive| {
        vec![
            drive.path.clone(),
            known(&drive.model),
            known(&drive.serial),
            show::capacity(drive.size_bytes.0 as f64),
            drive.sector_bytes.to_string(),
            show::or_unknown(drive.temperature_c, |t| t.to_string()),
            drive.describe_uses(),
        ]
    };
    Table {
        rows: drives.iter().map(row).collect(),
        ..Table::new(["drive", "model", "serial", "size", "sector", "temp", "used by"])
    }
}

pub fn list(json: bool) -> Result<u8> {
    let drives = drives();
    let mut page = page();
    if json {
        return print_json(&drives);
    }
    if drives.is_empty() {
        page.line("No drives were found. `iodyno run` works on a scratch file, and `iodyno demo` on a simulated drive.");
    } else {
        for line in table(&drives).lines() {
            page.row(line);
        }
    }
    print(page.finish())
}
