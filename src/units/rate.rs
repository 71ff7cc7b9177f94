//! A rate of work, in I/Os or in bytes.

use super::{number, show, text};
use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};
use std::{fmt, str::FromStr};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Rate {
    Iops(f64),
    BytesPerS(f64),
}

impl Rate {
    pub fn iops(self, mean_block_bytes: f64) -> f64 {
        match self {
            Self::Iops(iops) => iops,
            Self::BytesPerS(bytes) => bytes / mean_block_bytes,
        }
    }

    pub fn scaled(self, factor: f64) -> Self {
        match self {
            Self::Iops(iops) => Self::Iops(iops * factor),
            Self::BytesPerS(bytes) => Self::BytesPerS(bytes * factor),
        }
    }

    /// A rate, or a word for having none.
    pub fn parse_optional(typed: &str) -> Result<Option<Self>> {
        match text::word(typed).as_str() {
            "unlimited" | "none" | "off" | "max" => Ok(None),
            _ => typed.parse().map(Some),
        }
    }

    /// A spelling that parses back to the same rate.
    pub fn exact(self) -> String {
        match self {
            Self::Iops(iops) => iops.to_string(),
            Self::BytesPerS(bytes) => format!("{bytes}B/s"),
        }
    }
}

impl FromStr for Rate {
    type Err = anyhow::Error;

    fn from_str(typed: &str) -> Result<Self> {
        const EXAMPLE: &str = "50k (IOPS) or 200MB/s";
        let shown = text::quoted(typed);
        let (number, unit) = number::split(typed, EXAMPLE)?;
        ensure!(
            number > 0.0,
            "a rate of {shown} would do nothing; for no limit, leave it out or say unlimited"
        );
        ensure!(
            !["Mbps", "Gbps"].iter().any(|bits| typed.trim_end().ends_with(bits)),
            "{shown} could be bits or bytes; give bytes, as in 200MB/s"
        );
        let counted = ["iops", "io/s", "ios/s"].iter().find_map(|end| unit.strip_suffix(end));
        let bare = ["/sec", "/s", "ps"].iter().find_map(|end| unit.strip_suffix(end)).unwrap_or(&unit);
        if let Some(factor) = number::decimal_factor(counted.unwrap_or(bare)) {
            ensure!(
                counted.is_some() || bare == unit || factor < 1e6,
                "{shown} could be IOPS or bytes; write it like {EXAMPLE}"
            );
            return Ok(Self::Iops(number * factor));
        }
        let factor = bare.strip_suffix('b').and_then(|prefix| match prefix.strip_suffix('i') {
            Some(binary) => {
                number::decimal_factor(binary).map(|f| 1024f64.powi((f.log10() / 3.0).round() as i32))
            }
            None => number::decimal_factor(prefix),
        });
        match factor {
            Some(factor) => Ok(Self::BytesPerS(number * factor)),
            None => bail!("{shown} is not a rate; write it like {EXAMPLE}"),
        }
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Iops(iops) => write!(f, "{} IOPS", show::round_count(iops)),
            Self::BytesPerS(bytes) => f.write_str(&show::bandwidth(bytes)),
        }
    }
}
