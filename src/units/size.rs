//! Sizes, which are binary in every spelling.

use super::{Percent, number, show, text};
use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};
use std::{fmt, str::FromStr};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Bytes(pub u64);

impl Bytes {
    pub const fn kib(count: u64) -> Self {
        Self(count << 10)
    }

    pub const fn mib(count: u64) -> Self {
        Self(count << 20)
    }

    pub const fn gib(count: u64) -> Self {
        Self(count << 30)
    }

    pub fn round_down(self, unit: Self) -> Self {
        Self(self.0 - self.0 % unit.0)
    }

    /// The shortest spelling that parses back to the same size: `4k`, `1536`.
    pub fn exact(self) -> String {
        let units = [(40, "T"), (30, "G"), (20, "M"), (10, "k")];
        match units.iter().find(|(shift, _)| self.0 != 0 && self.0.trailing_zeros() >= *shift) {
            Some((shift, unit)) => format!("{}{unit}", self.0 >> shift),
            None => self.0.to_string(),
        }
    }
}

impl FromStr for Bytes {
    type Err = anyhow::Error;

    fn from_str(typed: &str) -> Result<Self> {
        let (number, unit) = number::split(typed, "4k, 128KiB or 1.5G")?;
        let prefix = ["bytes", "byte", "b"].iter().find_map(|end| unit.strip_suffix(end)).unwrap_or(&unit);
        let prefix = prefix.strip_suffix('i').filter(|rest| !rest.is_empty()).unwrap_or(prefix);
        let Some(power) = ["", "k", "m", "g", "t", "p"].iter().position(|p| *p == prefix) else {
            bail!("{} is not a size; write it like 4k, 128KiB or 1.5G", text::quoted(typed));
        };
        let bytes = number * 1024f64.powi(power as i32);
        ensure!(power > 0 || bytes.fract() == 0.0, "{} is not a whole number of bytes", text::quoted(typed));
        ensure!(bytes <= 2f64.powi(60), "{} is over the limit of 1,024 PiB", text::quoted(typed));
        Ok(Self(bytes as u64))
    }
}

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
        let power = (self.0.max(1).ilog2() / 10) as usize;
        let value = self.0 as f64 / 1024f64.powi(power as i32);
        let digits = if (value * 2.0).fract() == 0.0 { value.to_string() } else { show::digits3(value) };
        write!(f, "{digits} {}", units[power])
    }
}

/// A size, or a share of one that is not known yet.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SizeOrPercent {
    Bytes(Bytes),
    Percent(Percent),
}

impl SizeOrPercent {
    pub fn of(self, whole: Bytes) -> Bytes {
        match self {
            Self::Bytes(bytes) => bytes,
            // In millionths, so that 100% of any size is exact.
            Self::Percent(share) => {
                Bytes((u128::from(whole.0) * (share.0 * 1e6).round() as u128 / 100_000_000) as u64)
            }
        }
    }

    pub fn exact(self) -> String {
        match self {
            Self::Bytes(bytes) => bytes.exact(),
            Self::Percent(share) => format!("{}%", share.0),
        }
    }
}

impl FromStr for SizeOrPercent {
    type Err = anyhow::Error;

    fn from_str(typed: &str) -> Result<Self> {
        if typed.contains('%') { typed.parse().map(Self::Percent) } else { typed.parse().map(Self::Bytes) }
    }
}
