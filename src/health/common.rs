//! The lines that every kind of drive has.

use super::{HealthLine, Standing};
use crate::nvme::pages::{SelfTest, SelfTestKind, SelfTestResult};
use crate::units::show;

const WEAR_CAUTION_PCT: u64 = 90;
/// A count of errors this large is more likely a fault in the counting.
const ABSURD_COUNT: u64 = 1 << 32;

pub fn unread(why: &str) -> HealthLine {
    HealthLine::new("smart", "SMART", "unknown").stands(Standing::Unread, why)
}

/// `after 1.20 TB written in 500 h`, as far as those are known.
pub fn describe_life(written_bytes: Option<u64>, hours: Option<u64>) -> String {
    let written = written_bytes.map(|bytes| format!("{} written", show::capacity(bytes as f64)));
    let time = hours.map(|hours| format!("{} h", show::grouped(hours)));
    let parts: Vec<String> = written.into_iter().chain(time).collect();
    if parts.is_empty() { "at an unknown age".into() } else { format!("after {}", parts.join(" in ")) }
}

pub fn wear(used_pct: u64, written_bytes: Option<u64>, hours: Option<u64>) -> HealthLine {
    let line = HealthLine::new("wear", "wear", format!("{used_pct}%"))
        .with("used_pct", used_pct)
        .with("written_bytes", written_bytes)
        .with("power_on_hours", hours);
    let life = describe_life(written_bytes, hours);
    match used_pct {
        255 => line.stands(
            Standing::Fault,
            format!("the most that it can report, {life}; some firmware gives this falsely"),
        ),
        100.. => line.stands(
            Standing::Fault,
            format!("its rated endurance is used up, {life}, so it is no longer rated to keep data"),
        ),
        WEAR_CAUTION_PCT.. => {
            line.stands(Standing::Caution, format!("its rated endurance is nearly used up, {life}"))
        }
        _ => line.stands(Standing::Sound, format!("the share of its rated endurance used, {life}")),
    }
}

pub fn media_errors(count: u64) -> HealthLine {
    let line = HealthLine::new("media_errors", "media errors", show::grouped(count)).with("count", count);
    match count {
        0 => line.stands(Standing::Sound, "it has counted no failure to recover data"),
        ABSURD_COUNT.. => {
            line.stands(Standing::Caution, "so many that the count itself may be at fault; ask its maker")
        }
        _ => line.stands(
            Standing::Caution,
            "it has failed to recover data that often in its life; `--preset used` shows whether it still does",
        ),
    }
}

pub fn self_test_line(figure: &str) -> HealthLine {
    HealthLine::new("self_test", "self-tests", figure)
}

/// `tests` are newest first. `command` starts one.
pub fn self_tests(tests: &[SelfTest], command: &str) -> HealthLine {
    let describe = |test: &SelfTest| {
        let place = test.failing_lba.map(|lba| format!(", at LBA {lba}")).unwrap_or_default();
        format!("{} test at {} h{place}", test.kind, show::grouped(test.power_on_hours))
    };
    let has = |result| move |test: &&SelfTest| test.result == result;
    let passed = tests.iter().filter(has(SelfTestResult::Passed)).count();
    let failed = tests.iter().filter(has(SelfTestResult::Failed)).count();
    let figure = if failed > 0 { format!("{failed} failed") } else { format!("{passed} passed") };
    let line = self_test_line(&figure).with("tests", tests);
    // Only an extended test covers all that an earlier one may have failed in.
    let is_clean_bill =
        |test: &SelfTest| test.kind == SelfTestKind::Extended && test.result == SelfTestResult::Passed;
    if let Some(test) = tests.iter().take_while(|test| !is_clean_bill(test)).find(has(SelfTestResult::Failed))
    {
        line.stands(Standing::Fault, format!("it failed its {}", describe(test)))
    } else if let Some(test) = tests.iter().find(has(SelfTestResult::Failed)) {
        line.stands(
            Standing::Caution,
            format!("it failed its {}, and has passed an extended one since", describe(test)),
        )
    } else if let Some(test) = tests.iter().find(has(SelfTestResult::Passed)) {
        line.stands(Standing::Sound, format!("the latest is its {}", describe(test)))
    } else {
        line.stands(Standing::Absent, format!("none has run to its end; `{command}` starts one"))
    }
}
