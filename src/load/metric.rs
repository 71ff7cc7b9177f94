//! The figures that tables, charts, limits and holds name.

use crate::units::{Nanos, Rate, Watts, parse_number, show, text};
use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};
use strum::{EnumIter, IntoEnumIterator, IntoStaticStr};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, EnumIter, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Metric {
    Iops,
    Bandwidth,
    Mean,
    P50,
    P90,
    P95,
    P99,
    P99_5,
    P99_9,
    P99_99,
    P99_999,
    P99_9999,
    Max,
    /// p99 from the due time.
    ResponseP99,
    FlushP99,
    Watts,
    IopsPerWatt,
    BandwidthPerWatt,
    /// Bandwidth in one unit, as desktop tools give it.
    MbPerS,
}

impl Metric {
    pub fn parse(typed: &str) -> Result<Self> {
        let names: Vec<(&str, Self)> = Self::iter().map(|metric| (metric.name(), metric)).collect();
        text::choose(&typed.replace('.', "_"), "metric", &names)
    }

    /// As in plans.
    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn title(self) -> &'static str {
        match self {
            Self::P99_5 => "p99.5",
            Self::P99_9 => "p99.9",
            Self::P99_99 => "p99.99",
            Self::P99_999 => "p99.999",
            Self::P99_9999 => "p99.9999",
            Self::ResponseP99 => "p99 from due",
            Self::FlushP99 => "flush p99",
            Self::Watts => "power",
            Self::BandwidthPerWatt => "MB/s/W",
            Self::Iops | Self::IopsPerWatt | Self::MbPerS => self.unit(),
            _ => self.name(),
        }
    }

    /// For an axis, whose marks have the unit where this does not.
    pub fn quantity(self) -> &'static str {
        if self.is_latency() { "latency" } else { self.title() }
    }

    /// Whether a timeline has it for each second, to chart against time.
    pub fn is_kept_each_second(self) -> bool {
        use Metric::*;
        matches!(
            self,
            Iops | Bandwidth | MbPerS | Mean | P50 | P99 | P99_9 | P99_99 | Max | ResponseP99 | Watts
        )
    }

    pub fn is_latency(self) -> bool {
        self.unit() == "us"
    }

    pub fn is_speed(self) -> bool {
        matches!(self, Self::Iops | Self::Bandwidth | Self::MbPerS)
    }

    pub fn is_better_lower(self) -> bool {
        self.is_latency() || self == Self::Watts
    }

    /// The share of the I/Os that are at or under it, if it is such a latency.
    pub fn percentile(self) -> Option<f64> {
        Some(match self {
            Self::P50 => 50.0,
            Self::P90 => 90.0,
            Self::P95 => 95.0,
            Self::P99 | Self::ResponseP99 | Self::FlushP99 => 99.0,
            Self::P99_5 => 99.5,
            Self::P99_9 => 99.9,
            Self::P99_99 => 99.99,
            Self::P99_999 => 99.999,
            Self::P99_9999 => 99.9999,
            Self::Max => 100.0,
            _ => return None,
        })
    }

    /// The fewest samples that it exists for: one must lie beyond a percentile.
    pub fn least_samples(self) -> u64 {
        match self.percentile() {
            Some(percent) if percent > 50.0 && percent < 100.0 => (100.0 / (100.0 - percent)).round() as u64,
            _ => 1,
        }
    }

    pub fn needs_power(self) -> bool {
        matches!(self, Self::Watts | Self::IopsPerWatt | Self::BandwidthPerWatt)
    }

    /// That of its values.
    pub fn unit(self) -> &'static str {
        match self {
            Self::Iops => "IOPS",
            Self::Bandwidth => "B/s",
            Self::MbPerS => "MB/s",
            Self::Watts => "W",
            Self::IopsPerWatt => "IOPS/W",
            Self::BandwidthPerWatt => "B/s/W",
            _ => "us",
        }
    }

    /// A limit on this metric, as a user writes it.
    pub fn parse_value(self, typed: &str) -> Result<f64> {
        Ok(match self {
            Self::Watts => typed.parse::<Watts>()?.0,
            Self::IopsPerWatt | Self::BandwidthPerWatt | Self::MbPerS => parse_number(typed)?,
            Self::Iops | Self::Bandwidth => match (self, typed.parse()?) {
                (Self::Iops, Rate::Iops(value)) | (Self::Bandwidth, Rate::BytesPerS(value)) => value,
                _ => bail!(
                    "{} is in the wrong unit: IOPS look like 50k, bandwidth like 200MB/s",
                    text::quoted(typed)
                ),
            },
            _ if typed.trim().parse::<f64>().is_ok() => bail!("a latency needs its unit, like 500us or 2ms"),
            _ => typed.parse::<Nanos>()?.0 as f64 / 1e3,
        })
    }

    /// For a cell under the metric's title.
    pub fn show(self, value: f64) -> String {
        match self {
            Self::Iops | Self::IopsPerWatt => show::count(value),
            Self::Bandwidth => show::bandwidth(value),
            Self::Watts => Watts(value).to_string(),
            Self::BandwidthPerWatt => show::digits3(value / 1e6),
            Self::MbPerS => show::digits3(value),
            _ => show::latency(value * 1e3),
        }
    }

    /// Standing alone: `318k IOPS`, `210 µs`.
    pub fn with_unit(self, value: f64) -> String {
        if self.is_latency() { self.show(value) } else { self.phrase(value) }
    }

    /// For a sentence: `318k IOPS`, `p99 210 µs`.
    pub fn phrase(self, value: f64) -> String {
        match self {
            Self::Bandwidth | Self::Watts => self.show(value),
            _ if self.is_latency() => format!("{} {}", self.title(), self.show(value)),
            _ => format!("{} {}", self.show(value), self.title()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_metric_has_the_same_name_in_plans_and_in_json() {
        for metric in Metric::iter() {
            assert_eq!(serde_json::to_value(metric).unwrap(), metric.name());
        }
    }
}
