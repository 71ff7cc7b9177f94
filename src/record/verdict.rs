//! Pass, fail or not judged, and the evidence that is the only way to one of them.

use serde::{Deserialize, Serialize};

/// From best to worst, so that the greatest of several is theirs together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Pass,
    NotJudged,
    Fail,
}

impl Verdict {
    pub fn word(self) -> &'static str {
        match self {
            Self::Pass => "PASS",
            Self::NotJudged => "NOT JUDGED",
            Self::Fail => "FAIL",
        }
    }
}

/// What is known for and against a pass. With nothing added, it judges nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Evidence {
    met: bool,
    failures: Vec<String>,
    gaps: Vec<String>,
}

impl Evidence {
    pub fn of_success() -> Self {
        Self { met: true, ..Self::default() }
    }

    pub fn of_failure(what: impl Into<String>) -> Self {
        Self { failures: vec![what.into()], ..Self::default() }
    }

    pub fn of_gap(what: impl Into<String>) -> Self {
        Self { gaps: vec![what.into()], ..Self::default() }
    }

    /// Something that was asked was measured, and was as it should be.
    pub fn met(&mut self) {
        self.met = true;
    }

    pub fn fail(&mut self, what: impl Into<String>) {
        self.failures.push(what.into());
    }

    /// Something that was asked was not measured.
    pub fn gap(&mut self, what: impl Into<String>) {
        self.gaps.push(what.into());
    }

    /// For failures that may not be the drive's: they become a gap, with this reason.
    pub fn doubt(&mut self, why: impl Into<String>) {
        self.failures.clear();
        self.gaps.insert(0, why.into());
    }

    /// Adds a circumstance to each failure so far.
    pub fn qualify_failures(&mut self, circumstance: &str) {
        for failure in &mut self.failures {
            *failure += &format!(", {circumstance}");
        }
    }

    pub fn add(&mut self, other: Self) {
        self.met |= other.met;
        self.failures.extend(other.failures);
        self.gaps.extend(other.gaps);
    }

    pub fn verdict(&self) -> Verdict {
        if !self.failures.is_empty() {
            Verdict::Fail
        } else if self.met && self.gaps.is_empty() {
            Verdict::Pass
        } else {
            Verdict::NotJudged
        }
    }

    /// Why it is no pass.
    pub fn reason(&self) -> Option<String> {
        let reasons = match self.verdict() {
            Verdict::Pass => return None,
            Verdict::NotJudged => &self.gaps,
            Verdict::Fail => &self.failures,
        };
        Some(match reasons.as_slice() {
            [] => "nothing was measured".into(),
            [only] => only.clone(),
            [first, more @ ..] => format!("{first} (and {} more)", more.len()),
        })
    }
}

/// A finding's verdict as it is stored and printed. The default is for a finding that has none.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Judgement {
    passed: Option<bool>,
    verdict: Option<Verdict>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
}

impl Judgement {
    pub fn of(evidence: &Evidence) -> Self {
        let verdict = evidence.verdict();
        let reason = evidence.reason().map(|reason| crate::units::text::plain(&reason));
        Self { passed: Some(verdict == Verdict::Pass), verdict: Some(verdict), reason }
    }

    pub fn verdict(&self) -> Option<Verdict> {
        self.verdict
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pass_needs_something_met_and_no_gap_and_a_failure_outweighs_a_gap() {
        let mut evidence = Evidence::default();
        assert_eq!(evidence.verdict(), Verdict::NotJudged);
        evidence.met();
        assert_eq!((evidence.verdict(), evidence.reason()), (Verdict::Pass, None));
        evidence.gap("skipped");
        assert_eq!((evidence.verdict(), evidence.reason()), (Verdict::NotJudged, Some("skipped".into())));
        evidence.fail("slow");
        assert_eq!((evidence.verdict(), evidence.reason()), (Verdict::Fail, Some("slow".into())));
    }
}
