//! A latency that a stream's rate is turned to keep.

use super::Operation;
use crate::units::{Nanos, show, text};
use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};
use std::{fmt, str::FromStr};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Statistic {
    Mean,
    Percentile(f64),
}

impl Statistic {
    const PERCENTILES: [f64; 7] = [50.0, 90.0, 95.0, 99.0, 99.5, 99.9, 99.99];

    /// The first percentile that can be held and is no lower, or else the highest.
    pub fn at_least(percent: f64) -> Self {
        let highest = Self::PERCENTILES[Self::PERCENTILES.len() - 1];
        Self::Percentile(Self::PERCENTILES.into_iter().find(|held| *held >= percent).unwrap_or(highest))
    }

    fn name(self) -> String {
        match self {
            Self::Mean => "mean".into(),
            Self::Percentile(percent) => format!("p{percent}"),
        }
    }

    fn named(typed: &str) -> Option<Self> {
        let name = text::word(typed).replace('_', ".");
        let mut all = Self::PERCENTILES.map(Self::Percentile).into_iter().chain([Self::Mean]);
        all.find(|statistic| statistic.name() == name)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hold {
    /// Whose latency is kept. `None` for the stream that is turned.
    pub stream: Option<String>,
    /// `None` for all of that stream's I/Os.
    pub operation: Option<Operation>,
    pub statistic: Statistic,
    pub limit: Nanos,
}

impl Hold {
    /// `main.read.p99`.
    pub fn subject(&self) -> String {
        let mut parts = Vec::new();
        parts.extend(self.stream.clone());
        parts.extend(self.operation.map(|operation| operation.name().to_owned()));
        parts.push(self.statistic.name());
        parts.join(".")
    }

    /// A spelling that parses back to the same hold.
    pub fn exact(&self) -> String {
        format!("{}={}", self.subject(), self.limit.exact())
    }
}

impl fmt::Display for Hold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}≤{}", self.subject(), show::round_latency(self.limit.0 as f64))
    }
}

/// What stands before the statistic, and the statistic, which may have a dot of its own.
fn split_subject(subject: &str) -> Option<(&str, Statistic)> {
    if let Some(statistic) = Statistic::named(subject) {
        return Some(("", statistic));
    }
    let mut dots = subject.match_indices('.');
    dots.find_map(|(dot, _)| Some((&subject[..dot], Statistic::named(&subject[dot + 1..])?)))
}

impl FromStr for Hold {
    type Err = anyhow::Error;

    fn from_str(typed: &str) -> Result<Self> {
        let signs = ['=', '<', '≤'];
        let Some((subject, limit)) = typed.split_once(signs).or(typed.trim().split_once(' ')) else {
            bail!("{} is no latency to hold; write it like p99=1ms, or main.p99=1ms", text::quoted(typed));
        };
        let Some((owner, statistic)) = split_subject(subject.trim()) else {
            bail!(
                "{} cannot be held; choose from mean, p50, p90, p95, p99, p99.5, p99.9 and p99.99",
                text::quoted(subject)
            );
        };
        let limit = limit.trim().trim_start_matches(signs).trim();
        ensure!(limit.parse::<f64>().is_err(), "a latency needs its unit, like 500us or 2ms");
        let (before_last, last) = owner.rsplit_once('.').unwrap_or(("", owner));
        let operation = Operation::named(&text::word(last));
        let stream = if operation.is_some() { before_last } else { owner };
        Ok(Self {
            stream: (!stream.is_empty()).then(|| text::plain(stream)),
            operation,
            statistic,
            limit: Nanos::parse_positive(limit)?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hold_may_be_spelled_freely() {
        let exact = |typed: &str| typed.parse::<Hold>().map(|hold| hold.exact()).map_err(|e| e.to_string());
        for typed in ["p99.9=1ms", " P99_9 = 1 ms", "p99.9<=1000us", "p99.9 1 ms"] {
            assert_eq!(exact(typed).as_deref(), Ok("p99.9=1ms"), "{typed}");
        }
        let hold: Hold = "large reads.Read.p99.99=2ms".parse().unwrap();
        assert_eq!((hold.stream.as_deref(), hold.operation), (Some("large reads"), Some(Operation::Read)));
        assert!(exact("p99=1").unwrap_err().contains("needs its unit"));
        assert!(exact("max=1ms").unwrap_err().contains("choose from"));
        assert!(exact("1ms").unwrap_err().contains("like p99=1ms"));
    }
}
