//! What a consumer drive has beyond the other: a cache of fast flash, and a controller that holds only a part of its map.

use crate::target::ConsumerDesign;
use crate::units::{Bytes, Nanos};

/// How long a page takes to program, as a share of the usual time: in the cache, and while the cache is being emptied.
const CACHED_SHARE: f64 = 0.3;
const FOLDING_SHARE: f64 = 2.0;
/// Once the cache is full, this much goes straight to the slow flash before the drive must empty the cache as it goes.
const DIRECT: Bytes = Bytes::mib(1536);
const FOLD_AFTER: Nanos = Nanos::secs(2);
const FOLDED_EACH_SECOND: Bytes = Bytes::mib(12);
/// How much of the drive one page of the map covers.
const MAP_PAGE_REACH: Bytes = Bytes::mib(4);

pub struct ConsumerParts {
    cache: Bytes,
    cached: u64,
    /// Since the cache was last full.
    direct: u64,
    /// Which page of the map each of the controller's slots holds.
    map: Vec<Option<u64>>,
}

impl ConsumerParts {
    pub fn new(design: ConsumerDesign) -> Self {
        Self {
            cache: design.cache,
            cached: 0,
            direct: 0,
            map: vec![None; (design.map.0 / MAP_PAGE_REACH.0) as usize],
        }
    }

    /// Gives the time that these bytes take to program, as a share of the usual.
    pub fn take_write(&mut self, bytes: u64) -> f64 {
        if self.cached < self.cache.0 {
            self.cached += bytes;
            self.direct = 0;
            return CACHED_SHARE;
        }
        self.direct += bytes;
        if self.direct <= DIRECT.0 { 1.0 } else { FOLDING_SHARE }
    }

    pub fn rest(&mut self, idle: Nanos) {
        let folded = (idle - FOLD_AFTER).as_secs() * FOLDED_EACH_SECOND.0 as f64;
        self.cached = self.cached.saturating_sub(folded as u64);
    }

    pub fn purge(&mut self) {
        self.cached = 0;
    }

    /// Gives the page of the map that must first be read from the flash, if one must.
    pub fn look_up(&mut self, offset: u64) -> Option<u64> {
        let page = offset / MAP_PAGE_REACH.0;
        let slot = page as usize % self.map.len();
        (self.map[slot].replace(page) != Some(page)).then_some(page)
    }
}
