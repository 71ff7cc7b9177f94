//! A limit on one figure. `--require`, a step's `require`, a `limits` finding and a hold are all made of these.

use super::{IoKind, Metric, Operation, Stream};
use crate::units::{Nanos, Percent, text};
use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

pub const MOST_LIMITS: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum LimitedFigure {
    Metric(Metric),
    /// The percentage of I/Os that take this long or longer.
    ShareOver(Nanos),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Side {
    AtMost,
    AtLeast,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Limit {
    /// `None` for all of a step's streams together.
    pub stream: Option<String>,
    /// `None` for reads, writes and trims together.
    pub io_kind: Option<IoKind>,
    pub figure: LimitedFigure,
    pub side: Side,
    /// In the figure's unit.
    pub value: f64,
}

impl LimitedFigure {
    /// `p99.9`, or `over_1ms`.
    fn parse(name: &str) -> Result<Self> {
        match name.split_once(['.', '_', ' ']) {
            Some((first, time)) if text::word(first) == "over" => {
                Ok(Self::ShareOver(Nanos::parse_positive(time)?))
            }
            _ => Ok(Self::Metric(Metric::parse(name)?)),
        }
    }
}

/// `p99`, `read.p99` or `flush.max`.
fn parse_figure(name: &str) -> Result<(Option<IoKind>, LimitedFigure)> {
    let whole = LimitedFigure::parse(name);
    let (first, rest) = name.split_once(['.', '_']).unwrap_or_default();
    match IoKind::ALL.into_iter().find(|kind| kind.name() == text::word(first)) {
        Some(kind) if whole.is_err() => Ok((Some(kind), LimitedFigure::parse(rest)?)),
        _ => Ok((None, whole?)),
    }
}

impl Limit {
    pub fn on(metric: Metric, side: Side, value: f64) -> Self {
        Self { stream: None, io_kind: None, figure: LimitedFigure::Metric(metric), side, value }
    }

    /// From a name like `writer.write.p99.9`, and a value with its unit.
    pub fn parse_parts(name: &str, side: Side, value: &str) -> Result<Self> {
        let name = name.trim();
        let mut stream = None;
        let mut parsed = parse_figure(name);
        if parsed.is_err()
            && let Some((first, rest)) = name.split_once('.')
            && rest.starts_with(char::is_alphabetic)
        {
            stream = Some(text::plain(first));
            parsed = parse_figure(rest);
        }
        let (io_kind, figure) = parsed?;
        let value = match figure {
            LimitedFigure::Metric(metric) => {
                if let Some(kind) = io_kind {
                    let name = kind.name();
                    let needs_data =
                        [Metric::Bandwidth, Metric::MbPerS, Metric::BandwidthPerWatt, Metric::ResponseP99]
                            .contains(&metric);
                    let is_of_another = [Metric::FlushP99, Metric::Watts].contains(&metric)
                        || (kind == IoKind::Flush && needs_data);
                    ensure!(
                        !is_of_another,
                        "{} does not belong to a {name}; leave out \"{name}.\"",
                        metric.name()
                    );
                }
                metric.parse_value(value.trim())?
            }
            LimitedFigure::ShareOver(_) => {
                ensure!(side == Side::AtMost, "a share of slow I/Os takes <, as in over_1ms<5%");
                value.parse::<Percent>()?.0
            }
        };
        Ok(Self { stream, io_kind, figure, side, value })
    }

    /// From `iops>=100k`. A latency needs no sign, so `p99=1ms` and `p99 1ms` will do.
    pub fn parse(typed: &str) -> Result<Self> {
        let typed = typed.trim().replace('≤', "<=").replace('≥', ">=");
        if let Some((name, value)) = typed.split_once(['<', '>']) {
            let side = if typed.contains('<') { Side::AtMost } else { Side::AtLeast };
            return Self::parse_parts(name.trim().trim_end_matches('='), side, value.trim_start_matches('='));
        }
        if let Some((name, value)) = typed.split_once('=').or(typed.split_once(' ')) {
            let limit = Self::parse_parts(name, Side::AtMost, value)?;
            if limit.latency().is_some() {
                return Ok(limit);
            }
        }
        bail!("a limit needs <= or >=, and a shell needs it in quotes, as in 'iops>=100k' or 'p99<=1ms'")
    }

    /// From `iops>=100k,read.max<=10ms`.
    pub fn parse_list(typed: &str) -> Result<Vec<Self>> {
        let mut list = Vec::new();
        for item in typed.split([',', ';']).map(str::trim).filter(|item| !item.is_empty()) {
            ensure!(list.len() < MOST_LIMITS, "it has more than the limit of {MOST_LIMITS} limits");
            ensure!(
                !item.starts_with(|c: char| c.is_ascii_digit()) || item.contains(['<', '>']),
                "a comma ends a limit, so a number cannot have one; write it like 100k or 1.5ms"
            );
            list.push(Self::parse(item).with_context(|| text::quoted(item))?);
        }
        ensure!(!list.is_empty(), "it has no limit; write it like 'iops>=100k,p99<=500us'");
        Ok(list)
    }

    /// `None` for a share of the I/Os.
    pub fn metric(&self) -> Option<Metric> {
        if let LimitedFigure::Metric(metric) = self.figure { Some(metric) } else { None }
    }

    /// Its value, if it is the most that a latency may be.
    pub fn latency(&self) -> Option<Nanos> {
        let is_ceiling = self.side == Side::AtMost && self.metric()?.is_latency();
        is_ceiling.then(|| Nanos((self.value * 1e3).round() as u64))
    }

    /// For a limit on how long I/Os take: the latency that it calls slow, and the share of them that may be.
    pub fn slow_ios_allowed(&self) -> Option<(Nanos, f64)> {
        match self.figure {
            LimitedFigure::ShareOver(time) => Some((time, Percent(self.value).fraction())),
            LimitedFigure::Metric(metric) => {
                let fast = Percent(metric.percentile().unwrap_or(0.0));
                Some((self.latency()?, 1.0 - fast.fraction()))
            }
        }
    }

    pub fn is_on_flushes(&self) -> bool {
        self.io_kind == Some(IoKind::Flush) || self.metric() == Some(Metric::FlushP99)
    }

    pub fn operation(&self) -> Option<Operation> {
        if let Some(IoKind::Data(operation)) = self.io_kind { Some(operation) } else { None }
    }

    /// Whether a stream does the I/Os that it is on.
    pub fn is_on(&self, stream: &Stream) -> bool {
        self.stream.as_ref().is_none_or(|name| stream.is_named(name))
            && self.operation().is_none_or(|operation| stream.measures(operation))
            && (!self.is_on_flushes() || stream.flushes())
            && (self.metric() != Some(Metric::ResponseP99) || stream.is_paced())
    }

    pub fn is_met_by(&self, value: f64) -> bool {
        match (self.figure, self.side) {
            (LimitedFigure::ShareOver(_), _) => value < self.value,
            (_, Side::AtMost) => value <= self.value,
            (_, Side::AtLeast) => value >= self.value,
        }
    }

    pub fn worse_of(&self, first: f64, second: f64) -> f64 {
        if self.side == Side::AtMost { first.max(second) } else { first.min(second) }
    }

    /// The stream and the kind of I/O, where it names them.
    pub(super) fn owners(&self) -> Vec<&str> {
        self.stream.as_deref().into_iter().chain(self.io_kind.map(IoKind::name)).collect()
    }

    /// `writer write p99.9`.
    pub fn title(&self) -> String {
        let figure = match self.figure {
            LimitedFigure::Metric(metric) => metric.title().into(),
            LimitedFigure::ShareOver(time) => format!("over {time}"),
        };
        [self.owners(), vec![&figure]].concat().join(" ")
    }

    /// `at most 10.0 ms`.
    pub fn stated(&self) -> String {
        match (self.figure, self.side) {
            (LimitedFigure::ShareOver(_), _) => format!("under {}", Percent(self.value)),
            (LimitedFigure::Metric(metric), Side::AtMost) => format!("at most {}", metric.show(self.value)),
            (LimitedFigure::Metric(metric), Side::AtLeast) => format!("at least {}", metric.show(self.value)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(typed: &str) -> Vec<String> {
        let describe = |each: &Limit| format!("{} {}", each.title(), each.stated());
        Limit::parse_list(typed).unwrap().iter().map(describe).collect()
    }

    #[test]
    fn a_list_reads_the_same_however_it_is_typed() {
        let clean = words("iops>=100k,p99.99<=500us,read.max<=10ms,writer.write.p99.9<=1s");
        let expected = [
            "IOPS at least 100k",
            "p99.99 at most 500 µs",
            "read max at most 10.0 ms",
            "writer write p99.9 at most 1.00 s",
        ];
        assert_eq!(clean, expected);
        assert_eq!(
            words(" IOPS ≥ 100000 ; P99_99 < 0.5 ms, Read.Max =< 10ms, writer.write.p99.9=1s,"),
            clean
        );
    }

    #[test]
    fn flushes_shares_and_every_percentile_can_be_limited() {
        let expected = [
            "p95 at most 1.00 ms",
            "flush p99 at most 2.00 ms",
            "log flush max at most 1.00 s",
            "over 1 ms under 5%",
        ];
        assert_eq!(words("p95<=1ms,flush.p99<=2ms,log.flush.max<=1s,over_1ms<5%"), expected);
        assert_eq!(Limit::parse("flush.p99<=2ms").unwrap(), Limit::parse("flush_p99<=2ms").unwrap());
    }

    #[test]
    fn a_list_that_is_ambiguous_is_refused_with_its_cause() {
        let cases = [
            ("iops", "in quotes"),
            ("iops=5", "<= or >="),
            ("iops>=100,000", "comma"),
            ("p99<=5", "unit"),
            ("p98<=5ms", "did you mean"),
            ("read.watts<=5", "does not belong"),
            ("flush.bandwidth<=1kB/s", "does not belong to a flush"),
            (" ", "no limit"),
        ];
        for (typed, cause) in cases {
            let error = format!("{:#}", Limit::parse_list(typed).unwrap_err());
            assert!(error.contains(cause), "{typed}: {error}");
        }
    }
}
