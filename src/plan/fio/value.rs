//! Values as fio reads them, which is not always as they look.

use super::arithmetic;
use super::syntax::FioSection;
use crate::load::PerOperation;
use crate::problems::Problems;
use crate::units::{Bytes, Nanos, Percent, SizeOrPercent, parse_switch, show, text};
use anyhow::{Context, Result, anyhow, bail, ensure};
use std::cell::RefCell;
use std::fmt::Display;

/// One job's options. A value that cannot be read is kept as a problem, and is then taken as not given.
pub struct FioValues<'a> {
    pub section: &'a FioSection,
    /// Where fio's reading is surely not what the author meant, or the figures will differ from fio's.
    notes: RefCell<Vec<String>>,
    problems: RefCell<Vec<String>>,
    is_decimal: bool,
}

/// fio takes the leading digits, and what follows for a unit.
fn split(typed: &str) -> Result<(u64, &str)> {
    let (body, radix) = typed.strip_prefix("0x").map_or((typed, 10), |hex| (hex, 16));
    let end = body.find(|c: char| !c.is_digit(radix)).unwrap_or(body.len());
    let number = u64::from_str_radix(&body[..end], radix)
        .map_err(|_| anyhow!("{} is not a whole number in range", text::quoted(typed)))?;
    ensure!(
        radix == 10 || end == body.len(),
        "fio may drop the unit of {}; write it in decimal",
        text::quoted(typed)
    );
    Ok((number, &body[end..]))
}

fn time_unit(unit: &str) -> Option<Nanos> {
    match unit {
        "us" | "usec" => Some(Nanos::micros(1)),
        "ms" | "msec" => Some(Nanos::millis(1)),
        "s" => Some(Nanos::SECOND),
        "m" => Some(Nanos::MINUTE),
        "h" => Some(Nanos::secs(3600)),
        "d" => Some(Nanos::secs(86_400)),
        _ => None,
    }
}

pub fn choose<T: Copy>(typed: &str, choices: &[(&str, T)]) -> Result<T> {
    let names: Vec<&str> = choices.iter().map(|(name, _)| *name).collect();
    match choices.iter().find(|(name, _)| *name == text::word(typed)) {
        Some((_, value)) => Ok(*value),
        None => {
            bail!("{} has no equivalent here; those that have are {}", text::quoted(typed), names.join(", "))
        }
    }
}

impl<'a> FioValues<'a> {
    pub fn new(section: &'a FioSection) -> Self {
        let mut values =
            Self { section, notes: RefCell::default(), problems: RefCell::default(), is_decimal: false };
        let is_decimal = values.read("kb_base", |typed| choose(typed, &[("1024", false), ("1000", true)]));
        values.is_decimal = is_decimal == Some(true);
        values
    }

    pub fn hand_over(self, notes: &mut Vec<String>, problems: &mut Problems) {
        notes.extend(self.notes.into_inner());
        for problem in self.problems.into_inner() {
            problems.add(problem);
        }
    }

    pub fn has(&self, key: &str) -> bool {
        self.section.get(key).is_some()
    }

    fn describe(&self, key: &str, message: impl Display) -> String {
        match self.section.get(key) {
            Some(option) => option.describe(message),
            None => format!("{}: {message}", self.section.place),
        }
    }

    pub fn refuse(&self, key: &str, message: impl Display) {
        self.problems.borrow_mut().push(self.describe(key, message));
    }

    pub fn note(&self, key: &str, message: impl Display) {
        self.notes.borrow_mut().push(self.describe(key, message));
    }

    pub fn read<T>(&self, key: &str, parse: impl FnOnce(&str) -> Result<T>) -> Option<T> {
        let typed = self.section.get(key)?.text();
        parse(typed).inspect_err(|error| self.refuse(key, text::plain(&error.to_string()))).ok()
    }

    fn size_unit(&self, unit: &str) -> Option<u64> {
        let (prefix, is_iec) = match unit.strip_suffix("ib") {
            Some(prefix) => (prefix, true),
            None => (unit.trim_end_matches(['b', 'i']), false),
        };
        let power = ["", "k", "m", "g", "t", "p"].iter().position(|known| *known == prefix)?;
        let base: u64 = if is_iec == self.is_decimal { 1024 } else { 1000 };
        Some(base.pow(power as u32))
    }

    pub fn number(&self, key: &str, typed: &str) -> Result<u64> {
        let plain = arithmetic::with_keywords(&typed.trim().to_lowercase());
        if arithmetic::is_sum(typed) {
            return arithmetic::evaluate(&plain, |unit| self.size_unit(unit).map(|factor| factor as f64));
        }
        ensure!(!plain.contains(['+', '*', '^']), "fio works a sum out only in brackets, as in (2*4k)");
        let (number, rest) = split(&plain)?;
        let unit = rest.split(|c: char| !c.is_alphabetic()).next().unwrap_or_default();
        let factor = self.size_unit(unit);
        let value = number.checked_mul(factor.unwrap_or(1)).filter(|value| *value <= 1 << 60);
        let value = value.context("it is too large")?;
        if factor.is_none() || unit != rest || (unit.ends_with("ib") && !self.is_decimal) {
            let read_as = show::grouped(value);
            self.note(key, format!("fio reads {} as {read_as}, and so it is read here", text::quoted(typed)));
        }
        Ok(value)
    }

    /// To fio, zero is the same as not given.
    pub fn count(&self, key: &str) -> Option<u32> {
        let count =
            self.read(key, |typed| u32::try_from(self.number(key, typed)?).context("it is too large"));
        count.filter(|count| *count > 0)
    }

    /// A count that is 1 unless it is given, and with which fio does nothing if it is 0.
    pub fn one_or_more(&self, key: &str) -> u32 {
        let count = self.read(key, |typed| {
            let count = u32::try_from(self.number(key, typed)?).context("it is too large")?;
            ensure!(count > 0, "with 0 there is no job to run; give 1 or more");
            Ok(count)
        });
        count.unwrap_or(1)
    }

    pub fn switch(&self, key: &str) -> Option<bool> {
        self.read(key, |typed| typed.parse::<u64>().map(|number| number > 0).or_else(|_| parse_switch(typed)))
    }

    pub fn is_on(&self, key: &str) -> bool {
        self.switch(key) == Some(true)
    }

    pub fn percent(&self, key: &str, typed: &str) -> Result<Percent> {
        let share = self.number(key, typed.trim_end_matches('%'))?;
        ensure!(share <= 100, "{share} is over 100");
        Ok(Percent(share as f64))
    }

    pub fn share(&self, key: &str) -> Option<Percent> {
        self.read(key, |typed| self.percent(key, typed))
    }

    pub fn extent(&self, key: &str) -> Option<SizeOrPercent> {
        let extent = self.read(key, |typed| {
            let is_range = typed.contains(['-', ':']) && !typed.contains(['(', '$']);
            ensure!(!is_range, "a range or a negative size has no equivalent here; give one size");
            if typed.ends_with('%') {
                ensure!(
                    !typed.contains('.'),
                    "fio takes only a whole percentage here; round it, or give bytes"
                );
                self.percent(key, typed).map(SizeOrPercent::Percent)
            } else {
                self.number(key, typed).map(|bytes| SizeOrPercent::Bytes(Bytes(bytes)))
            }
        });
        extent.filter(|extent| extent.of(Bytes::gib(1)).0 > 0)
    }

    /// `bare` is the unit of a number that has none.
    pub fn parse_time(&self, key: &str, typed: &str, bare: Nanos) -> Result<Nanos> {
        let plain = arithmetic::with_keywords(&typed.trim().to_lowercase());
        let (number, unit, is_as_meant) = if plain.starts_with('(') {
            let micros =
                arithmetic::evaluate(&plain, |unit| time_unit(unit).map(|time| time.0 as f64 / 1e3))?;
            (micros, Nanos::micros(1), plain.contains(char::is_alphabetic) || bare == Nanos::micros(1))
        } else {
            ensure!(!plain.contains(['-', ':']), "a range has no equivalent here; give one time");
            match split(&plain)? {
                (number, "") => (number, bare, true),
                (number, unit) if let Some(size) = time_unit(unit) => (number, size, true),
                (number, unit) if unit.starts_with("ms") => (number, Nanos::millis(1), true),
                (number, unit) if unit.starts_with(char::is_alphabetic) => (number, Nanos::micros(1), false),
                (number, _) => (number, bare, false),
            }
        };
        let time = number.checked_mul(unit.0).map(Nanos).filter(|time| *time <= Nanos::LONGEST);
        let time = time.context("it is over the limit of 3,650 days")?;
        if !is_as_meant {
            let typed = text::quoted(typed);
            self.note(
                key,
                format!(
                    "fio reads {typed} as {time}, and so it is read here; its units are us, ms, s, m, h and d"
                ),
            );
        }
        Ok(time)
    }

    pub fn time(&self, key: &str, bare: Nanos) -> Option<Nanos> {
        self.read(key, |typed| self.parse_time(key, typed, bare)).filter(|time| *time > Nanos::ZERO)
    }

    /// `read,write,trim`: the last value serves the rest, and an empty slot is not set.
    pub fn by_operation<T>(
        &self,
        key: &str,
        parse: impl Fn(&str, &str) -> Result<T>,
    ) -> PerOperation<Option<T>> {
        let each = self.read(key, |typed| {
            let slots: Vec<&str> = typed.split(',').map(str::trim).collect();
            let slot = |index: usize| match slots[index.min(slots.len() - 1)] {
                "" => Ok(None),
                typed => parse(key, typed).map(Some),
            };
            Ok(PerOperation { read: slot(0)?, write: slot(1)?, trim: slot(2)? })
        });
        each.unwrap_or_default()
    }

    /// The same for numbers, of which zero is not set either.
    pub fn numbers(&self, key: &str) -> PerOperation<Option<u64>> {
        let each = self.by_operation(key, |key, typed| self.number(key, typed));
        PerOperation::from_fn(|operation| each[operation].filter(|number| *number > 0))
    }
}
