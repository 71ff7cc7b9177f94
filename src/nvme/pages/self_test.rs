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
        let kind = match bytes[0] >> 4 {
            0 => return None,
            1 => SelfTestKind::Short,
            2 => SelfTestKind::Extended,
            _ => SelfTestKind::Other,
        };
        let result = match bytes[0] & 0xf {
            0 => SelfTestResult::Passed,
            5..=7 => SelfTestResult::Failed,
            15 => return None,
            _ => SelfTestResult::Aborted,
        };
        let has_lba = bytes[2] & 2 != 0;
        Some(Self {
            kind,
            result,
            power_on_hours: number(bytes, 4, 8),
            failing_lba: has_lba.then(|| number(bytes, 16, 8)),
        })
    }
}
