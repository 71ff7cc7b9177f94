//! Log D0h of Amazon's volumes.

use super::number;
use serde::{Deserialize, Serialize};

const EBS_MAGIC: u64 = 0x3c23_b510;
const INSTANCE_STORE_MAGIC: u64 = 0xec2c_0d7e;

/// The time for which more was asked than each limit allows, since the volume was attached.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct AmazonLimits {
    pub volume_iops_us: u64,
    pub volume_throughput_us: u64,
    pub instance_iops_us: u64,
    pub instance_throughput_us: u64,
}

impl AmazonLimits {
    pub fn decode(page: &[u8]) -> Option<Self> {
        let instance_only = Self {
            instance_iops_us: number(page, 72, 8),
            instance_throughput_us: number(page, 80, 8),
            ..Self::default()
        };
        match number(page, 0, 4) {
            INSTANCE_STORE_MAGIC => Some(instance_only),
            EBS_MAGIC => Some(Self {
                volume_iops_us: number(page, 56, 8),
                volume_throughput_us: number(page, 64, 8),
                ..instance_only
            }),
            _ => None,
        }
    }

    /// Each limit in words, with its microseconds.
    pub fn each(&self) -> [(&'static str, u64); 4] {
        [
            ("the volume's IOPS limit", self.volume_iops_us),
            ("the volume's throughput limit", self.volume_throughput_us),
            ("the instance's IOPS limit", self.instance_iops_us),
            ("the instance's throughput limit", self.instance_throughput_us),
        ]
    }
}
