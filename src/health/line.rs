//! One thing that a drive's logs tell: its figure, and what that means.

use crate::record::{Evidence, Judgement, object};
use crate::units::text;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Standing {
    Sound,
    /// History, or a sign to keep an eye on. No data is at risk from it now.
    Caution,
    /// History that the report does not explain. It is a caution at worst.
    Unexplained,
    /// The drive says that it is failing, or data is at risk now.
    Fault,
    /// The drive has it, and it could not be read.
    #[default]
    Unread,
    /// The drive keeps no such record, or it is nothing to judge.
    Absent,
}

impl Standing {
    pub fn word(self) -> &'static str {
        match self {
            Self::Sound => "ok",
            Self::Caution => "caution",
            Self::Fault => "FAIL",
            Self::Unread => "UNREAD",
            Self::Unexplained => "unknown",
            Self::Absent => "",
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct HealthLine {
    /// Its `kind` in JSON.
    pub kind: String,
    pub title: String,
    pub figure: String,
    pub standing: Standing,
    pub meaning: String,
    data: Map<String, Value>,
}

impl HealthLine {
    /// It is unread until it is told how it stands.
    pub(super) fn new(kind: &str, title: &str, figure: impl Into<String>) -> Self {
        Self { kind: kind.into(), title: title.into(), figure: figure.into(), ..Self::default() }
    }

    pub(super) fn stands(self, standing: Standing, meaning: impl AsRef<str>) -> Self {
        Self { standing, meaning: text::plain(meaning.as_ref()), ..self }
    }

    pub(super) fn with(mut self, key: &str, value: impl Serialize) -> Self {
        self.data.insert(key.into(), serde_json::to_value(value).unwrap_or_default());
        self
    }

    pub(super) fn count(&self, key: &str) -> Option<u64> {
        self.data.get(key)?.as_u64()
    }

    pub fn message(&self) -> String {
        format!("{}: {}; {}", self.title, self.figure, self.meaning)
    }

    /// `None` where there is nothing to judge. With `is_strict`, a caution fails.
    pub fn evidence(&self, is_strict: bool) -> Option<Evidence> {
        Some(match self.standing {
            Standing::Caution if is_strict => Evidence::of_failure(self.message()),
            Standing::Sound | Standing::Caution => Evidence::of_success(),
            Standing::Fault => Evidence::of_failure(self.message()),
            Standing::Unread => Evidence::of_gap(self.message()),
            Standing::Unexplained if is_strict => Evidence::of_gap(self.message()),
            Standing::Unexplained | Standing::Absent => return None,
        })
    }

    /// In the shape of a run's finding.
    pub fn json(&self, is_strict: bool) -> Value {
        let judgement = self.evidence(is_strict).as_ref().map(Judgement::of).unwrap_or_default();
        let mut fields = object(json!({"kind": self.kind, "message": text::plain(&self.message())}));
        fields.extend(object(json!(judgement)));
        fields.extend(self.data.clone());
        fields.insert("caution".into(), (self.standing == Standing::Caution).into());
        fields.into()
    }
}
