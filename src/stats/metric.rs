//! The figures that can be read from totals by name.

use super::Totals;
use crate::units::{Nanos, Rate, Watts, parse_number, show, text};
use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Metric {
    Iops,
    Bandwidth,
    Mean,
    P50,
    P90,
    P99,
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
    /// Each with its name in plans and its title.
    const NAMES: [(Self, &str, &str); 17] = [
        (Self::Iops, "iops", "IOPS"),
        (Self::Bandwidth, "bandwidth", "bandwidth"),
        (Self::Mean, "mean", "mean"),
        (Self::P50, "p50", "p50"),
        (Self::P90, "p90", "p90"),
        (Self::P99, "p99", "p99"),
        (Self::P99_9, "p99_9", "p99.9"),
        (Self::P99_99, "p99_99", "p99.99"),
        (Self::P99_999, "p99_999", "p99.999"),
        (Self::P99_9999, "p99_9999", "p99.9999"),
        (Self::Max, "max", "max"),
        (Self::ResponseP99, "response_p99", "p99 from due"),
        (Self::FlushP99, "flush_p99", "flush p99"),
        (Self::Watts, "watts", "power"),
        (Self::IopsPerWatt, "iops_per_watt", "IOPS/W"),
        (Self::BandwidthPerWatt, "bandwidth_per_watt", "MB/s/W"),
        (Self::MbPerS, "mb_per_s", "MB/s"),
    ];

    pub fn parse(typed: &str) -> Result<Self> {
        text::choose(&typed.replace('.', "_"), "metric", &Self::NAMES.map(|(metric, name, _)| (name, metric)))
    }

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize].1
    }

    pub fn title(self) -> &'static str {
        Self::NAMES[self as usize].2
    }

    pub fn is_latency(self) -> bool {
        self.unit() == "us"
    }

    /// The fewest samples that it exists for: one must lie beyond a percentile.
    pub fn least_samples(self) -> u64 {
        match self {
            Self::P90 => 10,
            Self::P99 | Self::ResponseP99 | Self::FlushP99 => 100,
            Self::P99_9 => 1000,
            Self::P99_99 => 10_000,
            Self::P99_999 => 100_000,
            Self::P99_9999 => 1_000_000,
            _ => 1,
        }
    }

    /// The unit of what [`Metric::of`] gives.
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

    pub fn of(self, totals: &Totals) -> Option<f64> {
        let watts = totals.gauges.power_w.mean();
        let per_watt = |work: f64| watts.filter(|watts| *watts > 0.0 && work > 0.0).map(|watts| work / watts);
        let latency = || totals.all().combined().latency;
        let ns = match self {
            Self::Iops => return Some(totals.iops()),
            Self::Bandwidth => return Some(totals.bytes_per_s()),
            Self::MbPerS => return Some(totals.bytes_per_s() / 1e6),
            Self::Watts => return watts,
            Self::IopsPerWatt => return per_watt(totals.iops()),
            Self::BandwidthPerWatt => return per_watt(totals.bytes_per_s()),
            Self::Mean => latency().mean_ns(),
            Self::P50 => latency().percentile_ns(50.0),
            Self::P90 => latency().percentile_ns(90.0),
            Self::P99 => latency().percentile_ns(99.0),
            Self::P99_9 => latency().percentile_ns(99.9),
            Self::P99_99 => latency().percentile_ns(99.99),
            Self::P99_999 => latency().percentile_ns(99.999),
            Self::P99_9999 => latency().percentile_ns(99.9999),
            Self::Max => latency().max_ns(),
            Self::ResponseP99 => totals.all().combined().response.percentile_ns(99.0),
            Self::FlushP99 => totals.all().flush.percentile_ns(99.0),
        };
        ns.map(|ns| ns / 1e3)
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

    pub fn cell(self, totals: &Totals) -> String {
        show::or_unknown(self.of(totals), |value| self.show(value))
    }
}
