//! Reads a [`Metric`] from totals.

use super::{Histogram, Totals};
use crate::load::{Limit, LimitedFigure, Metric};
use crate::units::{Nanos, show};

impl Histogram {
    /// `None` for a metric that is no latency, or with too few I/Os to give it.
    pub fn latency_us(&self, metric: Metric) -> Option<f64> {
        let ns = match metric {
            Metric::Mean => self.mean_ns(),
            Metric::Max => self.max_ns(),
            _ => self.percentile_ns(metric.percentile()?),
        };
        Some(ns? / 1e3)
    }
}

impl Metric {
    /// `None` where it was not measured.
    pub fn of(self, totals: &Totals) -> Option<f64> {
        if totals.span == Nanos::ZERO {
            return None;
        }
        let watts = totals.gauges.power_w.mean();
        let per_watt = |work: f64| watts.filter(|watts| *watts > 0.0 && work > 0.0).map(|watts| work / watts);
        match self {
            Self::Iops => Some(totals.iops()),
            Self::Bandwidth => Some(totals.bytes_per_s()),
            Self::MbPerS => Some(totals.bytes_per_s() / 1e6),
            Self::Watts => watts,
            Self::IopsPerWatt => per_watt(totals.iops()),
            Self::BandwidthPerWatt => per_watt(totals.bytes_per_s()),
            Self::ResponseP99 => totals.all().combined().response.latency_us(self),
            Self::FlushP99 => totals.all().flush.latency_us(self),
            _ => totals.all().combined().latency.latency_us(self),
        }
    }

    pub fn is_estimated_in(self, totals: &Totals) -> bool {
        matches!(self, Self::Iops | Self::IopsPerWatt | Self::Mean) && totals.are_iops_estimated()
    }

    /// For weighing one run against another, which an estimate cannot do.
    pub fn measured_in(self, totals: &Totals) -> Option<f64> {
        self.of(totals).filter(|_| !self.is_estimated_in(totals))
    }

    pub fn cell(self, totals: &Totals) -> String {
        show::or_unknown(self.of(totals), |value| {
            show::estimate_if(self.is_estimated_in(totals), self.show(value))
        })
    }

    /// The figure with its name, for a sentence.
    pub fn phrase_of(self, totals: &Totals) -> Option<String> {
        Some(show::estimate_if(self.is_estimated_in(totals), self.phrase(self.of(totals)?)))
    }
}

impl Totals {
    /// The latencies that a limit's figure is taken from.
    pub fn latencies_for(&self, limit: &Limit) -> Histogram {
        let own = limit.io_kind.map(|kind| self.of_kind(kind));
        let all = own.as_ref().unwrap_or(self).all();
        match limit.metric() {
            Some(Metric::FlushP99) => all.flush,
            Some(Metric::ResponseP99) => all.combined().response,
            _ => all.combined().latency,
        }
    }

    /// The figure that a limit is on. They are those of its stream, if it names one.
    pub fn limited_by(&self, limit: &Limit) -> Option<f64> {
        let own = limit.io_kind.map(|kind| self.of_kind(kind));
        let totals = own.as_ref().unwrap_or(self);
        match limit.figure {
            LimitedFigure::Metric(metric) => metric.of(totals),
            LimitedFigure::ShareOver(time) => Some(totals.all().combined().latency.share_over(time)? * 100.0),
        }
    }
}
