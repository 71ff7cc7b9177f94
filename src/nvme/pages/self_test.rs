//! The self-test log, 06h.

use super::number;
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum SelfTestKind {
    Short,
    Extended,
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum SelfTestResult {
    Passed,
    Aborted,
    Failed,
}

impl SelfTestKind {
    pub fn of_code(code: u8) -> Self {
        match code {
            1 => Self::Short,
            2 => Self::Extended,
            _ => Self::Other,
        }
    }
}

impl SelfTestResult {
    pub fn of_code(code: u8) -> Self {
        match code {
            0 => Self::Passed,
            5..=7 => Self::Failed,
            _ => Self::Aborted,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct SelfTest {
    pub kind: SelfTestKind,
    pub result: SelfTestResult,
    pub power_on_hours: u64,
    pub failing_lba: Option<u64>,
}

impl SelfTest {
    /// Newest first.
    pub fn decode_log(page: &[u8]) -> Vec<Self> {
        page[4..].chunks_exact(28).filter_map(Self::decode).collect()
    }

    /// `None` for an entry that is not in use, which some drives leave as zeros.
    fn decode(bytes: &[u8]) -> Option<Self> {
        let kind = bytes[0] >> 4;
        let result = bytes[0] & 0xf;
        if kind == 0 || result == 15 {
            return None;
        }
        let has_lba = bytes[2] & 2 != 0;
        Some(Self {
            kind: SelfTestKind::of_code(kind),
            result: SelfTestResult::of_code(result),
            power_on_hours: number(bytes, 4, 8),
            failing_lba: has_lba.then(|| number(bytes, 16, 8)),
        })
    }
}
