//! Sums in values, as `(2*$ncpus)`: the four operations, remainders, powers and brackets.

use anyhow::{Context, Result, bail, ensure};

const LENGTH_LIMIT: usize = 200;

pub fn with_keywords(typed: &str) -> String {
    if !typed.contains('$') {
        return typed.into();
    }
    let system = rustix::system::sysinfo();
    let memory_mib = (u128::from(system.totalram) * u128::from(system.mem_unit)) >> 20;
    typed
        .replace("$pagesize", &rustix::param::page_size().to_string())
        .replace("$ncpus", &crate::sys::cores().to_string())
        .replace("$mb_memory", &memory_mib.to_string())
}

/// fio works a value out if it is in brackets, or has a keyword and a sign.
pub fn is_sum(typed: &str) -> bool {
    typed.trim_start().starts_with('(') || (typed.contains('$') && typed.contains(['+', '-', '*', '/', '^']))
}

/// `unit` gives what a suffix multiplies its number by.
pub fn evaluate(typed: &str, unit: impl Fn(&str) -> Option<f64>) -> Result<u64> {
    ensure!(typed.len() <= LENGTH_LIMIT, "a sum has at most {LENGTH_LIMIT} characters");
    let mut reader = SumReader { rest: typed, unit };
    let value = reader.sum()?;
    ensure!(reader.rest.trim().is_empty(), "the sum cannot be read from \"{}\" on", reader.rest.trim());
    ensure!((0.0..=2f64.powi(60)).contains(&value), "the sum is negative, too large, or divides by zero");
    Ok(value as u64)
}

struct SumReader<'a, U> {
    rest: &'a str,
    unit: U,
}

impl<'a, U: Fn(&str) -> Option<f64>> SumReader<'a, U> {
    fn take_sign(&mut self, signs: &str) -> Option<char> {
        let rest = self.rest.trim_start();
        let sign = rest.chars().next().filter(|next| signs.contains(*next))?;
        self.rest = &rest[1..];
        Some(sign)
    }

    fn take_while(&mut self, belongs: impl Fn(char) -> bool) -> &'a str {
        let rest = self.rest.trim_start();
        let (taken, rest) = rest.split_at(rest.find(|c| !belongs(c)).unwrap_or(rest.len()));
        self.rest = rest;
        taken
    }

    fn sum(&mut self) -> Result<f64> {
        let mut value = self.product()?;
        while let Some(sign) = self.take_sign("+-") {
            let other = self.product()?;
            value = if sign == '+' { value + other } else { value - other };
        }
        Ok(value)
    }

    fn product(&mut self) -> Result<f64> {
        let mut value = self.power()?;
        while let Some(sign) = self.take_sign("*/%") {
            let other = self.power()?;
            value = match sign {
                '*' => value * other,
                '%' => value % other,
                // fio divides whole numbers without a fraction.
                _ if value.fract() == 0.0 && other.fract() == 0.0 => (value / other).trunc(),
                _ => value / other,
            };
        }
        Ok(value)
    }

    fn power(&mut self) -> Result<f64> {
        let base = self.term()?;
        if self.take_sign("^").is_some() { Ok(base.powf(self.power()?)) } else { Ok(base) }
    }

    fn term(&mut self) -> Result<f64> {
        let value = match self.take_sign("(-") {
            Some('(') => {
                let inner = self.sum()?;
                self.take_sign(")").context("a bracket is not closed")?;
                inner
            }
            Some(_) => -self.term()?,
            None => self
                .take_while(|c| c.is_ascii_digit() || c == '.')
                .parse()
                .context("the sum lacks a number")?,
        };
        match self.take_while(|c| c.is_ascii_alphabetic()) {
            "" => Ok(value),
            suffix => match (self.unit)(suffix) {
                Some(factor) => Ok(value * factor),
                None => bail!("\"{suffix}\" is no unit here"),
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sums_follow_the_usual_order() {
        let value = |typed| evaluate(typed, |unit| (unit == "k").then_some(1024.0)).ok();
        assert_eq!(
            ["(2+3*4)", "(2 + 3) * 4k", "2^3^2", "7/2*2", "(1.5*4)", "-1+10%4"].map(value),
            [14, 20_480, 512, 6, 6, 1].map(Some)
        );
        assert_eq!(["(1", "1/0", "1-2", "2*", "(2)x", "(1))"].map(value), [None; 6]);
    }
}
