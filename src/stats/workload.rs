//! What a watched load is made of: its sizes, its order and who issued it; and how much of it was seen.

use crate::load::{Operation, PerOperation, TraceContents};
use crate::units::{Bytes, Nanos};
use serde::{Deserialize, Serialize};

/// Past this many, the least busy are counted together by name, and past twice as many all together.
const ISSUER_LIMIT: usize = 32;
/// With fewer, where most were of unknown order, the rest say little.
const LEAST_OF_KNOWN_ORDER: u64 = 20;
const OTHER_ISSUERS: &str = "others";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Workload {
    pub operations: PerOperation<RequestShapes>,
    pub durable_writes: u64,
    pub failed: u64,
    /// Busiest first.
    pub issuers: Vec<Issuer>,
    pub coverage: Coverage,
    pub captured: u64,
}

/// The requests of one operation that were seen.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RequestShapes {
    /// Smallest first.
    pub sizes: Vec<SizeClass>,
    /// Those that began where a recent one ended.
    pub sequential: u64,
    /// Those that began the watch or a sample, so that what they go on from was not seen.
    #[serde(default)]
    pub of_unknown_order: u64,
}

/// The requests that are larger than half of a power of two, and no larger than it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct SizeClass {
    pub up_to: Bytes,
    pub ios: u64,
    pub bytes: u64,
}

/// A process's threads of one name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Issuer {
    pub name: String,
    /// `None` for several processes together.
    pub pid: Option<u32>,
    pub ios: u64,
    pub bytes: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Coverage {
    pub counted: u64,
    pub timed: u64,
    /// Time in which only a sample was timed, to spare the watched program.
    pub sampled_time: Nanos,
    pub lost_events: u64,
}

impl Coverage {
    pub fn merge(&mut self, other: &Self) {
        self.counted = self.counted.saturating_add(other.counted);
        self.timed = self.timed.saturating_add(other.timed);
        self.sampled_time += other.sampled_time;
        self.lost_events = self.lost_events.saturating_add(other.lost_events);
    }
}

impl SizeClass {
    pub fn mean_bytes(&self) -> f64 {
        self.bytes as f64 / self.ios.max(1) as f64
    }
}

impl RequestShapes {
    pub fn ios(&self) -> u64 {
        self.sizes.iter().map(|class| class.ios).fold(0, u64::saturating_add)
    }

    pub fn sequential_share(&self) -> Option<f64> {
        let known = self.ios().saturating_sub(self.of_unknown_order);
        let is_enough = known > self.of_unknown_order.min(LEAST_OF_KNOWN_ORDER);
        is_enough.then(|| self.sequential as f64 / known as f64)
    }

    pub fn add_class(&mut self, more: SizeClass) {
        match self.sizes.binary_search_by_key(&more.up_to, |class| class.up_to) {
            Ok(place) => {
                let class = &mut self.sizes[place];
                class.ios = class.ios.saturating_add(more.ios);
                class.bytes = class.bytes.saturating_add(more.bytes);
            }
            Err(place) => self.sizes.insert(place, more),
        }
    }
}

impl Workload {
    /// Whether a trace has just the requests that were captured.
    pub fn is_kept_in(&self, trace: &TraceContents) -> bool {
        let is_alike = |(operation, shapes): (Operation, &RequestShapes)| {
            let traced = &trace.operations[operation];
            shapes.ios() == traced.ios
                && shapes.sizes.iter().map(|class| u128::from(class.bytes)).sum::<u128>()
                    == traced.bytes.into()
        };
        self.captured > 0 && self.operations.iter().all(is_alike)
    }

    pub fn merge(&mut self, other: &Self) {
        for (operation, theirs) in other.operations.iter() {
            let own = &mut self.operations[operation];
            own.sequential = own.sequential.saturating_add(theirs.sequential);
            own.of_unknown_order = own.of_unknown_order.saturating_add(theirs.of_unknown_order);
            for class in &theirs.sizes {
                own.add_class(*class);
            }
        }
        self.durable_writes = self.durable_writes.saturating_add(other.durable_writes);
        self.failed = self.failed.saturating_add(other.failed);
        self.captured = self.captured.saturating_add(other.captured);
        self.coverage.merge(&other.coverage);
        self.add_issuers(other.issuers.iter().cloned());
    }

    pub fn add_issuers(&mut self, more: impl Iterator<Item = Issuer>) {
        for issuer in more {
            self.add_issuer(issuer);
        }
        for least in self.take_least_busy(ISSUER_LIMIT) {
            self.add_issuer(Issuer { pid: None, ..least });
        }
        for least in self.take_least_busy(2 * ISSUER_LIMIT) {
            self.add_issuer(Issuer { name: OTHER_ISSUERS.into(), pid: None, ..least });
        }
    }

    fn take_least_busy(&mut self, kept: usize) -> Vec<Issuer> {
        self.issuers.sort_by_key(|issuer| std::cmp::Reverse(issuer.ios));
        self.issuers.split_off(self.issuers.len().min(kept))
    }

    fn add_issuer(&mut self, issuer: Issuer) {
        match self.issuers.iter_mut().find(|known| known.name == issuer.name && known.pid == issuer.pid) {
            Some(known) => {
                known.ios = known.ios.saturating_add(issuer.ios);
                known.bytes = known.bytes.saturating_add(issuer.bytes);
            }
            None => self.issuers.push(issuer),
        }
    }
}
