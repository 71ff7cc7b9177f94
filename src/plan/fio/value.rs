//! Values as fio reads them, which is not always as they look.

use super::syntax::{FioOption, FioSection};
use crate::units::{Bytes, Nanos, Percent, SizeOrPercent, show, text};
use anyhow::{Context, Result, anyhow, bail, ensure};
use std::cell::RefCell;

/// One job's options.
pub struct FioValues<'a> {
    section: &'a FioSection,
    /// Where fio's reading is surely not what the author meant.
    pub surprises: RefCell<Vec<String>>,
    decimal: bool,
}

/// fio takes the leading digits, and what follows for a unit.
fn split(typed: &str) -> Result<(u64, String)> {
    let typed = typed
        .trim()
        .to_lowercase()
        .replace("$pagesize", "4096")
        .replace("$ncpus", &crate::sys::cores().to_string());
    ensure!(!typed.contains(['(', '*', '+', '/', '^']), "arithmetic is not followed here; write the result");
    let (body, radix) = typed.strip_prefix("0x").map_or((typed.as_str(), 10), |hex| (hex, 16));
    let end = body.find(|c: char| !c.is_digit(radix)).unwrap_or(body.len());
    let number = u64::from_str_radix(&body[..end], radix)
        .map_err(|_| anyhow!("{} is not a whole number in range", text::quoted(&typed)))?;
    Ok((number, body[end..].into()))
}

impl<'a> FioValues<'a> {
    pub fn new(section: &'a FioSection) -> Result<Self> {
        let mut values = Self { section, surprises: RefCell::default(), decimal: false };
        let base = values
            .read("kb_base", |_, typed| text::choose(typed, "base", &[("1024", false), ("1000", true)]))?;
        values.decimal = base.unwrap_or(false);
        Ok(values)
    }

    /// The last given of some keys.
    pub fn last(&self, keys: &[&str]) -> Option<&'a FioOption> {
        self.section
            .settings
            .iter()
            .rfind(|setting| keys.contains(&setting.key.as_str()))
            .map(|setting| &**setting)
    }

    pub fn error(&self, key: &str, message: impl std::fmt::Display) -> anyhow::Error {
        anyhow!(
            "{}: {key}: {message}",
            self.last(&[key]).map_or(&self.section.origin, |setting| &setting.origin)
        )
    }

    pub fn note(&self, key: &str, message: impl std::fmt::Display) {
        self.surprises.borrow_mut().push(self.error(key, message).to_string());
    }

    pub fn read<T>(&self, key: &str, parse: impl FnOnce(&str, &str) -> Result<T>) -> Result<Option<T>> {
        let Some(setting) = self.last(&[key]) else { return Ok(None) };
        parse(key, setting.value.as_deref().unwrap_or("1"))
            .map(Some)
            .with_context(|| format!("{}: {key}", setting.origin))
    }

    pub fn number(&self, key: &str, typed: &str) -> Result<u64> {
        let (number, unit) = split(typed)?;
        let (prefix, iec) = unit
            .strip_suffix("ib")
            .map_or((unit.trim_end_matches(['b', 'i']), false), |prefix| (prefix, true));
        let power = ["", "k", "m", "g", "t", "p"].iter().position(|known| *known == prefix);
        let base: u64 = if iec == self.decimal { 1024 } else { 1000 };
        let value = number
            .checked_mul(base.pow(power.unwrap_or(0) as u32))
            .filter(|value| *value <= 1 << 60)
            .context("it is too large")?;
        if power.is_none() || (iec && !self.decimal) {
            self.note(
                key,
                format!(
                    "fio reads {} as {}, and so it is read here",
                    text::quoted(typed),
                    show::grouped(value)
                ),
            );
        }
        Ok(value)
    }

    pub fn count(&self, key: &str) -> Result<Option<u32>> {
        self.read(key, |key, typed| u32::try_from(self.number(key, typed)?).context("it is too large"))
    }

    pub fn flag(&self, key: &str) -> Result<Option<bool>> {
        self.read(key, |_, typed| crate::units::parse_switch(typed))
    }

    pub fn percent(&self, key: &str, typed: &str) -> Result<Percent> {
        let share = self.number(key, typed.trim_end_matches('%'))?;
        ensure!(share <= 100, "{share} is over 100");
        Ok(Percent(share as f64))
    }

    pub fn extent(&self, key: &str) -> Result<Option<SizeOrPercent>> {
        let parse = |key: &str, typed: &str| {
            if typed.contains('%') {
                self.percent(key, typed).map(SizeOrPercent::Percent)
            } else {
                self.number(key, typed).map(|bytes| SizeOrPercent::Bytes(Bytes(bytes)))
            }
        };
        // To fio, zero is the same as not given.
        Ok(self.read(key, parse)?.filter(|extent| extent.of(Bytes::gib(1)).0 > 0))
    }

    /// `bare` is the unit of a number that has none.
    pub fn time(&self, key: &str, bare: Nanos) -> Result<Option<Nanos>> {
        let parse = |key: &str, typed: &str| {
            let (number, unit) = split(typed)?;
            let (size, as_meant) = match unit.as_str() {
                "" => (bare, true),
                "s" => (Nanos::SECOND, true),
                "m" => (Nanos::MINUTE, true),
                "h" => (Nanos::secs(3600), true),
                "d" => (Nanos::secs(86_400), true),
                unit if unit.starts_with("ms") => (Nanos::millis(1), true),
                unit if unit.starts_with(char::is_alphabetic) => (Nanos::micros(1), unit.starts_with("us")),
                _ => (bare, false),
            };
            let Some(time) =
                number.checked_mul(size.0).map(Nanos).filter(|time| *time <= Nanos::secs(86_400 * 3650))
            else {
                bail!("it is over the limit of 3,650 days");
            };
            if !as_meant {
                self.note(
                    key,
                    format!(
                        "fio reads {} as {time}, and so it is read here; its units are us, ms, s, m, h and d",
                        text::quoted(typed)
                    ),
                );
            }
            Ok(time)
        };
        Ok(self.read(key, parse)?.filter(|time| *time > Nanos::ZERO))
    }

    /// `read,write,trim`: the last value serves the rest, and an empty slot is not set.
    pub fn by_direction<T>(
        &self,
        key: &str,
        parse: impl Fn(&str, &str) -> Result<T>,
    ) -> Result<[Option<T>; 3]> {
        let both = self.read(key, |key, typed| {
            let slots: Vec<&str> = typed.split(',').map(str::trim).collect();
            let slot = |index: usize| {
                Some(slots[index.min(slots.len() - 1)])
                    .filter(|slot| !slot.is_empty())
                    .map(|slot| parse(key, slot))
                    .transpose()
            };
            Ok([slot(0)?, slot(1)?, slot(2)?])
        })?;
        Ok(both.unwrap_or([None, None, None]))
    }
}
