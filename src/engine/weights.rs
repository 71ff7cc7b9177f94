//! Keeps the streams that have weights to I/Os in those proportions. A worker that is ahead waits for the others.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// So that a weight of 1 can be shared out among many workers.
const PARTS_OF_WEIGHT: u64 = 1 << 20;

/// Of the workers of a load that have weights, and have not ended.
#[derive(Default)]
pub struct WeightTotals {
    ios: AtomicU64,
    weight: AtomicU64,
}

pub struct WeightedShare {
    totals: Arc<WeightTotals>,
    ios: u64,
    weight: u64,
}

impl WeightedShare {
    pub fn join(totals: &Arc<WeightTotals>, weight_of_stream: u32, workers: u32) -> Self {
        let weight = u64::from(weight_of_stream) * PARTS_OF_WEIGHT / u64::from(workers);
        totals.weight.fetch_add(weight, Relaxed);
        Self { totals: totals.clone(), ios: 0, weight }
    }

    pub fn is_ahead(&self) -> bool {
        let all_ios = u128::from(self.totals.ios.load(Relaxed));
        let all_weight = u128::from(self.totals.weight.load(Relaxed));
        u128::from(self.ios) * all_weight > all_ios * u128::from(self.weight)
    }

    pub fn count_io(&mut self) {
        self.ios += 1;
        self.totals.ios.fetch_add(1, Relaxed);
    }
}

impl Drop for WeightedShare {
    fn drop(&mut self) {
        self.totals.ios.fetch_sub(self.ios, Relaxed);
        self.totals.weight.fetch_sub(self.weight, Relaxed);
    }
}
