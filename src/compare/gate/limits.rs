//! How much worse each figure may get.

use crate::load::{Limit, Metric, Side};
use crate::units::{Percent, parse_number, text};
use anyhow::{Context, Result, bail, ensure};

/// Those that a limit with no name is on.
const USUAL_FIGURES: [Metric; 3] = [Metric::Iops, Metric::Mean, Metric::P99];
const EXAMPLE: &str = "10%, or 'iops=5%,p99=20%'";

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct GateLimit {
    pub metric: Metric,
    pub worse_by: Percent,
}

impl GateLimit {
    /// The limit that this comes to, for a baseline of this value.
    pub fn for_baseline(self, baseline: f64) -> Limit {
        let share = self.worse_by.0 / 100.0;
        if self.metric.is_better_lower() {
            Limit::on(self.metric, Side::AtMost, baseline * (1.0 + share))
        } else {
            Limit::on(self.metric, Side::AtLeast, baseline * (1.0 - share))
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct GateLimits(pub Vec<GateLimit>);

fn parse_share(typed: &str) -> Result<Percent> {
    let typed = typed.trim();
    let digits = typed.trim_end_matches('%').trim();
    ensure!(
        !digits.starts_with('-'),
        "it is how much worse a figure may get, and has no sign; write it like {EXAMPLE}"
    );
    let share = match parse_number(digits) {
        Ok(share) if digits.ends_with(|last: char| last.is_ascii_digit()) => share,
        _ => bail!("{} is no percentage; write it like {EXAMPLE}", text::quoted(typed)),
    };
    ensure!(
        typed.ends_with('%') || share == 0.0 || share >= 1.0,
        "{share} could be a fraction or a percentage; write it with %"
    );
    Ok(Percent(share))
}

impl GateLimits {
    /// `10%`, `iops=5%,p99=20%`, or `10%,p99=30%`.
    pub fn parse(typed: &str) -> Result<Self> {
        let mut limits: Vec<GateLimit> = Vec::new();
        let mut usual = None;
        for item in typed.split([',', ';']).map(str::trim).filter(|item| !item.is_empty()) {
            if !item.starts_with(char::is_alphabetic) {
                ensure!(
                    usual.is_none(),
                    "a comma ends a limit, and two of these name no figure; write it like 2.5%"
                );
                usual = Some(parse_share(item)?);
                continue;
            }
            let (name, share) = item
                .split_once(['=', ':', ' '])
                .with_context(|| format!("{} has no limit; write it like {EXAMPLE}", text::quoted(item)))?;
            let metric = Metric::parse(name.trim_end_matches('<'))?;
            ensure!(
                limits.iter().all(|known| known.metric != metric),
                "it has two limits on {}; give one",
                metric.name()
            );
            limits.push(GateLimit {
                metric,
                worse_by: parse_share(share.trim_start_matches([' ', '<', '=']))?,
            });
        }
        if let Some(worse_by) = usual {
            ensure!(
                limits.is_empty() || typed.matches('%').count() > limits.len(),
                "a comma ends a limit, so a number cannot have one; write it like 'iops=2.5%', and each limit with %"
            );
            for metric in USUAL_FIGURES {
                if limits.iter().all(|known| known.metric != metric) {
                    limits.push(GateLimit { metric, worse_by });
                }
            }
        }
        for limit in limits.iter().filter(|limit| !limit.metric.is_better_lower()) {
            ensure!(
                limit.worse_by < Percent::ALL,
                "{} cannot fall by more than {}, so that limit could never fail; give it a lower one, as in 'iops=50%,p99=200%'",
                limit.metric.name(),
                limit.worse_by
            );
        }
        ensure!(!limits.is_empty(), "it has no limit; write it like {EXAMPLE}");
        Ok(Self(limits))
    }

    /// `IOPS 5%, p99 20%`.
    pub fn describe(&self) -> String {
        let each: Vec<String> =
            self.0.iter().map(|limit| format!("{} {}", limit.metric.title(), limit.worse_by)).collect();
        each.join(", ")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn limits_read_the_same_however_they_are_typed() {
        for (spellings, expected) in [
            (&["10%", " 10 % ", "10", "10.0%,"][..], "IOPS 10%, mean 10%, p99 10%"),
            (
                &["iops=5%,p99.9=150%", "IOPS = 5 ; P99_9<=150 %", "iops 5%, p99.9: 150%"],
                "IOPS 5%, p99.9 150%",
            ),
            (&["10%,p99=30%", "p99=30%,10%"], "p99 30%, IOPS 10%, mean 10%"),
        ] {
            for typed in spellings {
                assert_eq!(GateLimits::parse(typed).unwrap().describe(), expected, "{typed}");
            }
        }
    }

    #[test]
    fn limits_that_are_ambiguous_are_refused_with_their_cause() {
        for (typed, cause) in [
            ("0.1", "fraction"),
            ("2,5%", "comma"),
            ("iops=2,5%", "comma"),
            ("iops=5%,IOPS=6%", "two limits"),
            ("-5%", "no sign"),
            ("p99=5ms", "no percentage"),
            ("iops=10k", "no percentage"),
            ("iops", "has no limit"),
            ("p98=5%", "did you mean"),
            ("", "no limit"),
        ] {
            let error = format!("{:#}", GateLimits::parse(typed).unwrap_err());
            assert!(error.contains(cause), "{typed}: {error}");
        }
    }
}
