//! A limit on latency that a stream's rate is turned to keep.

use super::{IoKind, Limit, Metric, Operation, Side};
use crate::units::{Nanos, Rate, show, text};
use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use std::fmt;
use std::str::FromStr;
use strum::IntoEnumIterator;

const FIRST_IOPS: f64 = 1000.0;
const FIRST_BYTES_PER_S: f64 = 32e6;

/// With no stream named, it is on the stream that is turned.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "StoredHold", into = "StoredHold")]
pub struct Hold(pub Limit);

impl Hold {
    /// On the first percentile that is no lower than `percent`, among those that a second's I/Os can give, or else on the longest.
    pub fn at_least(percent: f64, latency: Nanos) -> Self {
        let reaches =
            |metric: &Metric| metric.percentile().is_some_and(|own| (percent..=99.99).contains(&own));
        let metric = Metric::iter().find(reaches).unwrap_or(Metric::Max);
        Self(Limit::on(metric, Side::AtMost, latency.0 as f64 / 1e3))
    }

    /// The rate at which a search begins.
    pub fn first_iops(mean_block_bytes: f64) -> f64 {
        FIRST_IOPS.min(FIRST_BYTES_PER_S / mean_block_bytes)
    }

    pub fn metric(&self) -> Metric {
        self.0.metric().unwrap_or(Metric::Max)
    }

    pub fn latency(&self) -> Nanos {
        self.0.latency().unwrap_or_default()
    }

    pub fn set_latency(&mut self, latency: Nanos) {
        self.0.value = latency.0 as f64 / 1e3;
    }

    /// `main.read.p99`.
    pub fn subject(&self) -> String {
        [self.0.owners(), vec![&self.metric().name().replace('_', ".")]].concat().join(".")
    }

    /// A spelling that parses back to the same hold.
    pub fn exact(&self) -> String {
        format!("{}={}", self.subject(), self.latency().exact())
    }

    /// `iops` is the lowest rate of the stream that is turned.
    pub fn describe_unmet(&self, turned: &str, iops: f64) -> String {
        let limit = show::round_latency(self.latency().0 as f64);
        let subject = self.subject();
        format!(
            "a limit of {limit} on {subject} cannot be met at any rate: it is broken even with {turned} at {}",
            Rate::Iops(iops)
        )
    }
}

impl fmt::Display for Hold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}≤{}", self.subject(), show::round_latency(self.latency().0 as f64))
    }
}

impl FromStr for Hold {
    type Err = anyhow::Error;

    fn from_str(typed: &str) -> Result<Self> {
        let no_latency =
            format!("{} is no latency to hold; write it like p99=1ms, or main.p99=1ms", text::quoted(typed));
        ensure!(typed.trim().contains(['=', '<', '≤', ' ']), no_latency);
        let limit = Limit::parse(typed)?;
        ensure!(limit.latency() > Some(Nanos::ZERO), no_latency);
        Ok(Self(limit))
    }
}

/// As session format 2 has it.
#[derive(Serialize, Deserialize)]
struct StoredHold {
    stream: Option<String>,
    operation: Option<Operation>,
    #[serde(default)]
    is_on_flushes: bool,
    statistic: StoredStatistic,
    limit: Nanos,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum StoredStatistic {
    Mean,
    Percentile(f64),
}

impl From<Hold> for StoredHold {
    fn from(hold: Hold) -> Self {
        Self {
            operation: hold.0.operation(),
            is_on_flushes: hold.0.is_on_flushes(),
            statistic: hold.metric().percentile().map_or(StoredStatistic::Mean, StoredStatistic::Percentile),
            limit: hold.latency(),
            stream: hold.0.stream,
        }
    }
}

impl From<StoredHold> for Hold {
    fn from(stored: StoredHold) -> Self {
        let metric = match stored.statistic {
            StoredStatistic::Mean => None,
            StoredStatistic::Percentile(percent) => {
                Metric::iter().find(|metric| metric.percentile() == Some(percent))
            }
        };
        let io_kind =
            if stored.is_on_flushes { Some(IoKind::Flush) } else { stored.operation.map(IoKind::Data) };
        let limit = Limit::on(metric.unwrap_or(Metric::Mean), Side::AtMost, stored.limit.0 as f64 / 1e3);
        Self(Limit { stream: stored.stream, io_kind, ..limit })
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
        assert_eq!(
            (hold.0.stream.as_deref(), hold.0.operation()),
            (Some("large reads"), Some(Operation::Read))
        );
        assert!(exact("p99=1").unwrap_err().contains("needs its unit"));
        assert!(exact("iops<=5k").unwrap_err().contains("no latency"));
        assert!(exact("1ms").unwrap_err().contains("like p99=1ms"));
    }

    #[test]
    fn a_hold_is_the_same_after_it_was_stored() {
        for typed in ["mean=1ms", "main.read.p95=333us", "flush.p99=2ms", "log.flush.max=1s"] {
            let stored = serde_json::to_string(&typed.parse::<Hold>().unwrap()).unwrap();
            assert_eq!(serde_json::from_str::<Hold>(&stored).unwrap().exact(), typed);
        }
    }
}
