//! A drive's temperatures as the kernel gives them to any user.

use super::{BlockDevice, attribute, entries, file_name};
use crate::units::Celsius;
use std::path::PathBuf;

#[derive(Clone, Debug, PartialEq)]
pub struct HwmonChannel {
    pub name: String,
    pub warning: Option<Celsius>,
    pub critical: Option<Celsius>,
    input: PathBuf,
}

/// Limits that are not set read as the ends of the kelvin scale.
fn celsius(path: PathBuf) -> Option<Celsius> {
    let degrees = (attribute(path)?.parse::<f64>().ok()? / 1000.0).round();
    (-100.0..300.0).contains(&degrees).then_some(Celsius(degrees))
}

impl HwmonChannel {
    /// Reads the limits, which is done once: every read sends the drive a command.
    pub fn all(drive: &BlockDevice) -> Vec<Self> {
        let places = drive.controllers().into_iter().chain([drive.hardware().join("hwmon")]);
        let is_monitor = |path: &PathBuf| path.join("temp1_input").exists();
        let Some(monitor) =
            places.flat_map(entries).filter(|p| file_name(p).starts_with("hwmon")).find(is_monitor)
        else {
            return Vec::new();
        };
        let channel = |number: u32| {
            let file = |item: &str| monitor.join(format!("temp{number}_{item}"));
            file("input").exists().then(|| Self {
                name: attribute(file("label")).unwrap_or_else(|| "Drive".into()),
                warning: celsius(file("max")).filter(|limit| limit.0 > 0.0),
                critical: celsius(file("crit")).filter(|limit| limit.0 > 0.0),
                input: file("input"),
            })
        };
        (1..=9).filter_map(channel).collect()
    }

    pub fn read(&self) -> Option<Celsius> {
        celsius(self.input.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sata_drive_is_read_through_drivetemp() {
        let root = tempfile::tempdir().unwrap();
        let monitor = root.path().join("sda/device/hwmon/hwmon3");
        std::fs::create_dir_all(&monitor).unwrap();
        for (name, value) in [("input", "38000\n"), ("max", "65261850\n"), ("crit", "70000\n")] {
            std::fs::write(monitor.join(format!("temp1_{name}")), value).unwrap();
        }
        let channels = HwmonChannel::all(&BlockDevice::at(root.path().join("sda")).unwrap());
        let read: Vec<_> = channels.iter().map(|c| (c.read(), c.warning, c.critical)).collect();
        assert_eq!(read, [(Some(Celsius(38.0)), None, Some(Celsius(70.0)))]);
    }
}
