//! Each thing that a drive's logs tell: its figure, and what that means.

use super::logs::HealthLogs;
use crate::nvme::pages::{ErrorClass, SelfTest, SelfTestKind, SelfTestResult, SmartLog, warning_words};
use crate::record::{Evidence, Judgement, object};
use crate::units::{show, text};
use serde::Serialize;
use serde_json::{Map, Value, json};

const WEAR_CAUTION_PCT: u8 = 90;
/// A count of errors this large is more likely a fault in the counting.
const ABSURD_COUNT: u64 = 1 << 32;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Standing {
    Sound,
    /// Worth knowing, and no fault of the drive's now.
    Caution,
    Fault,
    /// The drive has it, and it could not be read.
    #[default]
    Unread,
    /// The drive keeps no such record.
    Absent,
}

#[derive(Default)]
pub struct HealthLine {
    /// Its `kind` in JSON.
    pub kind: &'static str,
    pub title: &'static str,
    pub figure: String,
    pub standing: Standing,
    pub meaning: String,
    data: Map<String, Value>,
}

impl HealthLine {
    /// It is unread until it is told how it stands.
    fn new(kind: &'static str, title: &'static str, figure: impl Into<String>) -> Self {
        Self { kind, title, figure: figure.into(), ..Self::default() }
    }

    fn stands(self, standing: Standing, meaning: impl AsRef<str>) -> Self {
        Self { standing, meaning: text::plain(meaning.as_ref()), ..self }
    }

    fn with(mut self, key: &str, value: impl Serialize) -> Self {
        self.data.insert(key.into(), serde_json::to_value(value).unwrap_or_default());
        self
    }

    fn message(&self) -> String {
        format!("{}: {}; {}", self.title, self.figure, self.meaning)
    }

    pub fn judgement(&self) -> Judgement {
        Judgement::of(&match self.standing {
            Standing::Sound | Standing::Caution => Evidence::of_success(),
            Standing::Fault => Evidence::of_failure(self.message()),
            Standing::Unread => Evidence::of_gap(self.message()),
            Standing::Absent => return Judgement::default(),
        })
    }

    /// In the shape of a run's finding.
    pub fn json(&self) -> Value {
        let mut fields = object(json!({"kind": self.kind, "message": text::plain(&self.message())}));
        fields.extend(object(json!(self.judgement())));
        fields.extend(self.data.clone());
        fields.insert("caution".into(), (self.standing == Standing::Caution).into());
        fields.into()
    }
}

pub fn unread(why: &str) -> HealthLine {
    HealthLine::new("smart", "SMART", "unknown").stands(Standing::Unread, why)
}

pub fn lines(logs: &HealthLogs) -> Vec<HealthLine> {
    let smart = &logs.smart;
    vec![
        critical_warning(smart),
        spare(smart),
        wear(smart),
        media_errors(smart),
        temperature(logs),
        time_too_hot(smart),
        unsafe_shutdowns(smart),
        error_log(logs),
        self_tests(logs),
        link(logs),
    ]
}

fn critical_warning(smart: &SmartLog) -> HealthLine {
    let bits = smart.critical_warning;
    let figure = if bits == 0 { "none".into() } else { format!("{bits:#04x}") };
    let line = HealthLine::new("critical_warning", "critical warnings", figure).with("bits", bits);
    if bits == 0 {
        line.stands(Standing::Sound, "the drive raises no alarm")
    } else {
        line.stands(Standing::Fault, format!("the drive says that {}", warning_words(bits)))
    }
}

fn spare(smart: &SmartLog) -> HealthLine {
    let threshold = smart.spare_threshold_pct;
    let line = HealthLine::new("spare", "spare", format!("{}%", smart.spare_pct))
        .with("spare_pct", smart.spare_pct)
        .with("threshold_pct", threshold);
    if smart.spare_pct == 0 && threshold == 0 {
        line.stands(Standing::Absent, "its threshold is 0% too, so the drive does not seem to report it")
    } else if smart.spare_pct < threshold {
        line.stands(
            Standing::Fault,
            format!("under its threshold of {threshold}%: it is running out of good blocks"),
        )
    } else {
        line.stands(
            Standing::Sound,
            format!("the share of its reserve blocks that is left; its threshold is {threshold}%"),
        )
    }
}

fn wear(smart: &SmartLog) -> HealthLine {
    let line = HealthLine::new("wear", "wear", format!("{}%", smart.used_pct))
        .with("used_pct", smart.used_pct)
        .with("written_bytes", smart.written_bytes)
        .with("power_on_hours", smart.power_on_hours);
    let life = format!(
        "after {} written in {} h",
        show::capacity(smart.written_bytes as f64),
        show::grouped(smart.power_on_hours)
    );
    match smart.used_pct {
        u8::MAX => line.stands(
            Standing::Fault,
            format!("the most that it can report, {life}; some firmware gives this falsely"),
        ),
        100.. => line.stands(Standing::Fault, format!("its rated endurance is used up, {life}")),
        WEAR_CAUTION_PCT.. => {
            line.stands(Standing::Caution, format!("its rated endurance is nearly used up, {life}"))
        }
        _ => line.stands(Standing::Sound, format!("the share of its rated endurance used, {life}")),
    }
}

fn media_errors(smart: &SmartLog) -> HealthLine {
    let count = smart.media_errors;
    let line = HealthLine::new("media_errors", "media errors", show::grouped(count)).with("count", count);
    match count {
        0 => line.stands(Standing::Sound, "it has never failed to recover data"),
        ABSURD_COUNT.. => {
            line.stands(Standing::Fault, "so many that the count itself may be at fault; ask its maker")
        }
        _ => line.stands(Standing::Fault, "it has failed to recover data that often in its life"),
    }
}

fn temperature(logs: &HealthLogs) -> HealthLine {
    let reading = logs.smart.temperature_c;
    let line = HealthLine::new(
        "temperature",
        "temperature",
        reading.map_or("unknown".into(), |now| now.to_string()),
    )
    .with("temperature_c", reading)
    .with("warning_c", logs.info.warning_c)
    .with("critical_c", logs.info.critical_c);
    let Some(now) = reading else { return line.stands(Standing::Absent, "the drive gives none") };
    match (logs.info.warning_c, logs.info.critical_c, logs.unconfirmed_temperature) {
        (_, Some(limit), _) if now >= limit => {
            line.stands(Standing::Fault, format!("it has reached its critical limit of {limit}; cool it"))
        }
        (Some(limit), ..) if now >= limit => {
            line.stands(Standing::Caution, format!("it has reached its warning limit of {limit}; cool it"))
        }
        (.., Some(first)) => line
            .stands(Standing::Caution, format!("a second earlier it gave {first}, which is over its limit")),
        (Some(limit), ..) | (_, Some(limit), _) => {
            line.stands(Standing::Sound, format!("under its limit of {limit}"))
        }
        _ => line.stands(Standing::Absent, "the drive states no limit"),
    }
}

fn time_too_hot(smart: &SmartLog) -> HealthLine {
    let warning = smart.over_warning_minutes.unwrap_or(0);
    let critical = smart.over_critical_minutes.unwrap_or(0);
    let line =
        HealthLine::new("time_too_hot", "time too hot", format!("{} min", show::grouped(warning + critical)))
            .with("over_warning_minutes", warning)
            .with("over_critical_minutes", critical);
    if critical > 0 {
        let meaning =
            format!("{} min of that was over its critical limit, which ages flash", show::grouped(critical));
        line.stands(Standing::Caution, meaning)
    } else if warning > 0 {
        line.stands(Standing::Caution, "it has been over its warning limit, and never over its critical one")
    } else {
        line.stands(Standing::Sound, "it has counted no time over its limits")
    }
}

fn unsafe_shutdowns(smart: &SmartLog) -> HealthLine {
    let cycles = show::plural(smart.power_cycles.unwrap_or(0), "power cycle");
    HealthLine::new("unsafe_shutdowns", "unsafe shutdowns", show::grouped(smart.unsafe_shutdowns))
        .with("count", smart.unsafe_shutdowns)
        .with("power_cycles", smart.power_cycles)
        .stands(Standing::Sound, format!("power cuts without notice, in {cycles}; they are the host's doing"))
}

fn error_log(logs: &HealthLogs) -> HealthLine {
    let count = logs.smart.error_log_entries;
    let line = HealthLine::new("error_log", "error log", show::grouped(count)).with("count", count);
    let entries = match &logs.errors {
        Ok(entries) => entries,
        Err(failure) => {
            return line.stands(Standing::Unread, format!("the log cannot be read: nvme-cli {failure}"));
        }
    };
    let line = line.with("entries", entries);
    let gravest_first = [
        (ErrorClass::Media, Standing::Fault, "of the media"),
        (ErrorClass::Internal, Standing::Caution, "inside the drive"),
        (ErrorClass::Io, Standing::Caution, "of I/Os"),
    ];
    for (class, standing, what) in gravest_first {
        let of_class: Vec<_> = entries.iter().filter(|entry| entry.class() == class).collect();
        if let Some(latest) = of_class.last() {
            let errors = show::plural(of_class.len() as u64, "error");
            return line
                .stands(standing, format!("it holds {errors} {what}; the latest is {}", latest.describe()));
        }
    }
    match (count, entries.len()) {
        (0, 0) => line.stands(Standing::Sound, "it has never logged an error"),
        (_, 0) => line.stands(Standing::Sound, "the log holds none of them now, as after a reset"),
        _ => line.stands(Standing::Sound, "the log holds only commands that it refused, which is harmless"),
    }
}

fn self_tests(logs: &HealthLogs) -> HealthLine {
    let line = |figure: &str| HealthLine::new("self_test", "self-tests", figure);
    let tests = match &logs.self_tests {
        None => return line("none").stands(Standing::Absent, "the drive has no self-test"),
        Some(Err(failure)) => {
            return line("unknown")
                .stands(Standing::Unread, format!("the log cannot be read: nvme-cli {failure}"));
        }
        Some(Ok(tests)) => tests,
    };
    let describe = |test: &SelfTest| {
        let place = test.failing_lba.map(|lba| format!(", at LBA {lba}")).unwrap_or_default();
        format!("{} test at {} h{place}", test.kind, show::grouped(test.power_on_hours))
    };
    let has = |result| move |test: &&SelfTest| test.result == result;
    let passed = tests.iter().filter(has(SelfTestResult::Passed)).count();
    let failed = tests.iter().filter(has(SelfTestResult::Failed)).count();
    let figure = if failed > 0 { format!("{failed} failed") } else { format!("{passed} passed") };
    let line = line(&figure).with("tests", tests);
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
        line.stands(Standing::Absent, "none has run to its end; `nvme device-self-test` starts one")
    }
}

fn link(logs: &HealthLogs) -> HealthLine {
    let Some(link) = &logs.info.link else {
        return HealthLine::new("link", "PCIe link", "unknown")
            .stands(Standing::Absent, "the kernel shows none");
    };
    let line = HealthLine::new("link", "PCIe link", &link.now).with("link", link);
    match link.describe_shortfall() {
        Some(shortfall) => line.stands(Standing::Caution, shortfall),
        None => {
            let bandwidth = show::or_unknown(link.bytes_per_s, show::bandwidth);
            line.stands(Standing::Sound, format!("its best, which allows at most {bandwidth}"))
        }
    }
}
