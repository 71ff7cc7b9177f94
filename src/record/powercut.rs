//! What only a power-cut test records.

use serde::{Deserialize, Serialize};

/// When a write must survive a power cut.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Promise {
    /// Once a flush has completed that was issued after the write had.
    #[default]
    Flush,
    /// Once it has completed, having been sent as durable.
    Fua,
    /// Once it has completed.
    Completed,
}

impl Promise {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum CutStage {
    Preparing,
    /// Writes have been promised, so the power may go.
    Ready,
    /// To see whether a target that does not answer has gone.
    Waiting,
    Checking,
}

/// Blocks, by what a power cut did to them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CutDamage<Count = u64> {
    pub lost: Count,
    pub torn: Count,
    /// Of the torn ones. A drive promises that a sector is written whole.
    pub torn_in_sector: Count,
    /// Of the lost ones.
    pub out_of_order: Count,
    pub corrupt: Count,
    pub bystanders: Count,
}

impl CutDamage {
    pub fn known_if(self, is_known: impl Fn(u64) -> bool) -> CutDamage<Option<u64>> {
        let known = |count: u64| is_known(count).then_some(count);
        CutDamage {
            lost: known(self.lost),
            torn: known(self.torn),
            torn_in_sector: known(self.torn_in_sector),
            out_of_order: known(self.out_of_order),
            corrupt: known(self.corrupt),
            bystanders: known(self.bystanders),
        }
    }
    pub fn merge(&mut self, other: &Self) {
        self.lost += other.lost;
        self.torn += other.torn;
        self.torn_in_sector += other.torn_in_sector;
        self.out_of_order += other.out_of_order;
        self.corrupt += other.corrupt;
        self.bystanders += other.bystanders;
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CutFigures {
    pub promise: Promise,
    /// Those for which there is evidence.
    pub cuts: u64,
    /// Writes that were promised.
    pub acknowledged: u64,
    #[serde(flatten)]
    pub damage: CutDamage<Option<u64>>,
    pub block_bytes: u64,
    /// Why the last cut is believed.
    pub evidence: Option<String>,
    /// The first few.
    pub blocks: Vec<super::BadBlock>,
}
