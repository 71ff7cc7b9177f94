//! A PCI function's link, from its folder in sysfs.

use super::attribute;
use crate::units::show;
use serde::{Deserialize, Serialize};
use std::path::Path;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PcieLink {
    /// As `16.0 GT/s x4`.
    pub now: String,
    pub best: String,
    /// In each direction, before the packets' own overhead. `None` in sessions from before it was worked out.
    pub bytes_per_s: Option<f64>,
    pub best_bytes_per_s: Option<f64>,
}

/// `which` is `current` or `max`.
fn read_side(function: &Path, which: &str) -> Option<(String, f64)> {
    let speed = attribute(function.join(format!("{which}_link_speed")))?;
    let speed = speed.trim_end_matches(" PCIe");
    let gigatransfers: f64 = speed.strip_suffix(" GT/s")?.parse().ok()?;
    let lanes: u8 = attribute(function.join(format!("{which}_link_width")))?.parse().ok()?;
    let encoding = match gigatransfers {
        ..8.0 => 8.0 / 10.0,
        ..64.0 => 128.0 / 130.0,
        _ => 1.0,
    };
    let bytes_per_s = gigatransfers * 1e9 * encoding * f64::from(lanes) / 8.0;
    (1..=32).contains(&lanes).then(|| (format!("{speed} x{lanes}"), bytes_per_s))
}

impl PcieLink {
    /// `None` where there is no such link, as over a fabric or in many virtual machines.
    pub fn of(function: &Path) -> Option<Self> {
        let (now, bytes_per_s) = read_side(function, "current")?;
        let (best, best_bytes_per_s) = read_side(function, "max")?;
        Some(Self { now, best, bytes_per_s: Some(bytes_per_s), best_bytes_per_s: Some(best_bytes_per_s) })
    }

    /// For a link that runs under its best.
    pub fn describe_shortfall(&self) -> Option<String> {
        let (now, best) = self.bytes_per_s.zip(self.best_bytes_per_s)?;
        (now < best).then(|| {
            format!(
                "the PCIe link runs at {}, which allows at most {}; the drive could do {} and {}, so check its slot",
                self.now,
                show::bandwidth(now),
                self.best,
                show::bandwidth(best)
            )
        })
    }
}
