//! Plain numbers, counts, shares and sensor values.

use super::{show, text};
use anyhow::{Result, anyhow, bail, ensure};
use serde::{Deserialize, Serialize};
use std::{fmt, str::FromStr};

/// Splits `" 1.5 KiB"` into 1.5 and `"kib"`.
pub(super) fn split(typed: &str, example: &str) -> Result<(f64, String)> {
    let shown = text::quoted(typed);
    let squeezed: String =
        typed.chars().filter(|c| !c.is_whitespace() && *c != '_').flat_map(char::to_lowercase).collect();
    ensure!(
        !squeezed.contains(','),
        "{shown} has a comma, which could mark decimals or thousands; write it like {example}"
    );
    ensure!(!squeezed.starts_with('-'), "{shown} is negative; write it like {example}");
    let digits = |s: &str| s.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(s.len());
    let body = squeezed.strip_prefix('+').unwrap_or(&squeezed);
    let mut end = digits(body);
    if let Some(exponent) = body[end..].strip_prefix('e').filter(|rest| digits(rest) > 0) {
        end += 1 + digits(exponent);
    }
    match body[..end].parse::<f64>() {
        Ok(number) if number.is_finite() => Ok((number, body[end..].to_owned())),
        _ => bail!("{shown} does not start with a number; write it like {example}"),
    }
}

pub(super) fn decimal_factor(prefix: &str) -> Option<f64> {
    ["", "k", "m", "g", "t"].iter().position(|p| *p == prefix).map(|power| 1000f64.powi(power as i32))
}

/// A number with an optional decimal prefix: `2.5`, `10k`.
pub fn parse_number(typed: &str) -> Result<f64> {
    let (number, unit) = split(typed, "32 or 10k")?;
    let factor = decimal_factor(unit.strip_suffix('x').unwrap_or(&unit))
        .ok_or_else(|| anyhow!("{} is not a number; write it like 32 or 10k", text::quoted(typed)))?;
    Ok(number * factor)
}

/// A whole number of at least 1.
pub fn parse_count(typed: &str) -> Result<u32> {
    let number = parse_number(typed)?;
    let shown = text::quoted(typed);
    ensure!((number - number.round()).abs() < 1e-6, "{shown} is not a whole number");
    ensure!(number >= 1.0, "{shown} is too small: the least is 1");
    ensure!(number <= f64::from(u32::MAX), "{shown} is too large");
    Ok(number.round() as u32)
}

pub fn parse_switch(typed: &str) -> Result<bool> {
    match text::word(typed).as_str() {
        "true" | "on" | "yes" | "1" => Ok(true),
        "false" | "off" | "no" | "0" => Ok(false),
        _ => bail!("{} is neither true nor false", text::quoted(typed)),
    }
}

/// A share from 0 to 100.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Serialize, Deserialize)]
pub struct Percent(pub f64);

impl Percent {
    pub const ALL: Self = Self(100.0);
    pub const NONE: Self = Self(0.0);

    pub fn fraction(self) -> f64 {
        self.0 / 100.0
    }
}

impl FromStr for Percent {
    type Err = anyhow::Error;

    fn from_str(typed: &str) -> Result<Self> {
        let (number, unit) = split(typed, "70 or 70%")?;
        ensure!(
            matches!(unit.as_str(), "" | "%" | "pct" | "percent") && number <= 100.0,
            "{} is not a share from 0 to 100; write it like 70 or 70%",
            text::quoted(typed)
        );
        Ok(Self(number))
    }
}

impl fmt::Display for Percent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}%", show::trimmed(self.0))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
pub struct Celsius(pub f64);

impl FromStr for Celsius {
    type Err = anyhow::Error;

    fn from_str(typed: &str) -> Result<Self> {
        let (number, unit) = split(typed, "70 or 70C")?;
        ensure!(
            matches!(unit.as_str(), "" | "c" | "°c" | "°" | "℃" | "degc") && number <= 200.0,
            "{} is not a temperature of 0 to 200 degrees Celsius; write it like 70 or 70C",
            text::quoted(typed)
        );
        Ok(Self(number))
    }
}

impl fmt::Display for Celsius {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.0} °C", self.0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
pub struct Watts(pub f64);

impl FromStr for Watts {
    type Err = anyhow::Error;

    fn from_str(typed: &str) -> Result<Self> {
        // Columns of numbers must not run together into one.
        ensure!(
            typed.split_whitespace().skip(1).all(|word| word.chars().all(char::is_alphabetic)),
            "{} holds more than one number",
            text::quoted(typed)
        );
        // Bench supplies print "+9.800E+00".
        let (number, unit) = match typed.trim().parse() {
            Ok(number) => (number, String::new()),
            Err(_) => split(typed, "9.8 or 9.8 W")?,
        };
        let watts = match unit.as_str() {
            "" | "w" | "watt" | "watts" => number,
            "mw" => number / 1e3,
            _ => bail!("{} is not in watts", text::quoted(typed)),
        };
        ensure!((0.0..=10_000.0).contains(&watts), "{} is outside 0 to 10,000 W", text::quoted(typed));
        Ok(Self(watts))
    }
}

impl fmt::Display for Watts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} W", show::digits3(self.0))
    }
}
