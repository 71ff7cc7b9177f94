//! Lengths of time, and instants counted from the start of a session.

use super::{number, show, text};
use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};
use std::{fmt, ops, str::FromStr, time::Duration};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Nanos(pub u64);

impl Nanos {
    pub const ZERO: Self = Self(0);
    pub const SECOND: Self = Self::secs(1);
    pub const MINUTE: Self = Self::secs(60);
    /// Later than any instant, and still inside SQLite's integers.
    pub const NEVER: Self = Self(i64::MAX as u64);
    /// That anyone may type.
    pub const LONGEST: Self = Self::secs(86_400 * 3650);

    pub const fn micros(count: u64) -> Self {
        Self(count * 1_000)
    }

    pub const fn millis(count: u64) -> Self {
        Self(count * 1_000_000)
    }

    pub const fn secs(count: u64) -> Self {
        Self(count * 1_000_000_000)
    }

    pub fn from_secs(seconds: f64) -> Self {
        Self((seconds * 1e9).round() as u64).min(Self::NEVER)
    }

    pub fn as_secs(self) -> f64 {
        self.0 as f64 / 1e9
    }

    #[inline]
    pub fn scaled(self, factor: f64) -> Self {
        Self::from_secs(self.as_secs() * factor)
    }

    /// The first multiple of `step` after this instant.
    pub fn next_multiple(self, step: Self) -> Self {
        Self((self.0 / step.0 + 1) * step.0)
    }

    /// As on a stopwatch: `0:41`, `2:05:09`.
    pub fn clock(self) -> String {
        let seconds = self.0 / Self::SECOND.0;
        match seconds / 3600 {
            0 => format!("{}:{:02}", seconds / 60, seconds % 60),
            hours => format!("{hours}:{:02}:{:02}", seconds / 60 % 60, seconds % 60),
        }
    }

    /// A spelling that parses back to the same time.
    pub fn exact(self) -> String {
        let units = [(3_600_000_000_000, "h"), (60_000_000_000, "m"), (1_000_000_000, "s")];
        let small = [(1_000_000, "ms"), (1_000, "us")];
        match units.iter().chain(&small).find(|(size, _)| self.0 != 0 && self.0.is_multiple_of(*size)) {
            Some((size, unit)) => format!("{}{unit}", self.0 / size),
            None => format!("{}ns", self.0),
        }
    }

    /// For times that must pass for anything to happen.
    pub fn parse_positive(typed: &str) -> Result<Self> {
        let time: Self = typed.parse()?;
        ensure!(
            time > Self::ZERO,
            "{} is no time at all; write it like 500ms, 90s or 5m",
            text::quoted(typed)
        );
        Ok(time)
    }
}

fn seconds_in(unit: &str) -> Option<f64> {
    Some(match unit {
        "ns" | "nsec" => 1e-9,
        "us" | "µs" | "μs" | "usec" => 1e-6,
        "ms" | "msec" | "millisecond" | "milliseconds" => 1e-3,
        "s" | "sec" | "secs" | "second" | "seconds" => 1.0,
        "m" | "min" | "mins" | "minute" | "minutes" => 60.0,
        "h" | "hr" | "hrs" | "hour" | "hours" => 3600.0,
        "d" | "day" | "days" => 86_400.0,
        "w" | "week" | "weeks" => 604_800.0,
        _ => return None,
    })
}

impl FromStr for Nanos {
    type Err = anyhow::Error;

    fn from_str(typed: &str) -> Result<Self> {
        const EXAMPLE: &str = "500ms, 90s, 5m or 1h30m";
        let shown = text::quoted(typed);
        let (mut number, mut rest) = number::split(typed, EXAMPLE)?;
        let mut seconds = if rest.is_empty() { number } else { 0.0 };
        while !rest.is_empty() {
            let end = rest.find(|c: char| c.is_ascii_digit()).unwrap_or(rest.len());
            let Some(unit) = seconds_in(&rest[..end]) else {
                bail!("{shown} is not a time; write it like {EXAMPLE}");
            };
            seconds += number * unit;
            if end == rest.len() {
                break;
            }
            (number, rest) = number::split(&rest[end..], EXAMPLE)?;
            ensure!(!rest.is_empty(), "the last number in {shown} has no unit; write it like 1h30m");
        }
        ensure!(seconds <= Self::LONGEST.as_secs(), "{shown} is over the limit of 3,650 days");
        Ok(Self::from_secs(seconds))
    }
}

impl fmt::Display for Nanos {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let seconds = self.as_secs().round() as u64;
        let (large, small) = match seconds {
            0..60 => return f.write_str(&show::round_latency(self.0 as f64)),
            60..3600 => ((seconds / 60, "min"), (seconds % 60, "s")),
            3600..172_800 => ((seconds / 3600, "h"), (seconds / 60 % 60, "min")),
            _ => ((seconds / 86_400, "d"), (seconds / 3600 % 24, "h")),
        };
        write!(f, "{} {}", large.0, large.1)?;
        if small.0 > 0 {
            write!(f, " {} {}", small.0, small.1)?;
        }
        Ok(())
    }
}

impl ops::Add for Nanos {
    type Output = Self;

    #[inline]
    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl ops::AddAssign for Nanos {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

/// Stops at zero: a deadline that has passed is no time away.
impl ops::Sub for Nanos {
    type Output = Self;

    #[inline]
    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl From<Duration> for Nanos {
    #[inline]
    fn from(duration: Duration) -> Self {
        Self(duration.as_secs() * Self::SECOND.0 + u64::from(duration.subsec_nanos()))
    }
}

impl From<Nanos> for Duration {
    fn from(time: Nanos) -> Self {
        Self::from_nanos(time.0)
    }
}
