//! Latency histograms: 64 buckets to each doubling, with exact count, sum, least and greatest.
//!
//! A percentile is the middle of its bucket, so within 0.8% of the true value.

use super::counts::{self, BucketCounts};
use super::varint;
use crate::load::LatencySummary;
use crate::units::Nanos;
use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

const BITS: u32 = 6;
/// About 73 minutes. Longer times share the last bucket, and the maximum stays exact.
const LONGEST_NS: u64 = (1 << 42) - 1;
const BUCKETS: usize = bucket_of(LONGEST_NS) + 1;
/// It begins the stored form of a sample. Any other begins with its count, which is never 0.
const SAMPLE_MARK: u8 = 0;

#[inline]
const fn bucket_of(ns: u64) -> usize {
    let ns = if ns > LONGEST_NS { LONGEST_NS } else { ns };
    let shift = (ns | 1 << BITS).ilog2() - BITS;
    ((shift as u64) << BITS) as usize + (ns >> shift) as usize
}

/// The least time in a bucket.
fn floor_of(bucket: usize) -> u64 {
    let shift = (bucket >> BITS).saturating_sub(1);
    ((bucket - (shift << BITS)) as u64) << shift
}

/// Where a worker counts: fixed in size, so that recording never allocates.
pub struct HistogramRecorder {
    counts: Box<[u32; BUCKETS]>,
    sum_ns: u64,
    min_ns: u64,
    max_ns: u64,
}

impl Default for HistogramRecorder {
    fn default() -> Self {
        Self { counts: Box::new([0; BUCKETS]), sum_ns: 0, min_ns: u64::MAX, max_ns: 0 }
    }
}

impl HistogramRecorder {
    #[inline]
    pub fn record(&mut self, time: Nanos) {
        self.counts[bucket_of(time.0)] += 1;
        self.sum_ns = self.sum_ns.saturating_add(time.0);
        self.min_ns = self.min_ns.min(time.0);
        self.max_ns = self.max_ns.max(time.0);
    }

    /// Hands over what was recorded, and starts afresh.
    pub fn take(&mut self) -> Histogram {
        if self.min_ns > self.max_ns {
            return Histogram::default();
        }
        let first = bucket_of(self.min_ns);
        let used = &mut self.counts[first..=bucket_of(self.max_ns)];
        let counts: Vec<u64> = used.iter_mut().map(|count| std::mem::take(count).into()).collect();
        let sum_ns = self.sum_ns.into();
        let min_ns = self.min_ns;
        let max_ns = self.max_ns;
        self.sum_ns = 0;
        self.min_ns = u64::MAX;
        self.max_ns = 0;
        Histogram {
            count: counts.iter().sum(),
            sum_ns,
            min_ns,
            max_ns,
            first,
            counts: BucketCounts::Plain(counts),
            sample_weight: 0,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Histogram {
    count: u64,
    sum_ns: u128,
    min_ns: u64,
    max_ns: u64,
    first: usize,
    /// From bucket `first` on. They leave out what was counted and not timed, which may be all.
    counts: BucketCounts,
    /// The most I/Os that one timing stands for. It is 0 where each stands for itself.
    sample_weight: u64,
}

impl Histogram {
    /// For the kernel's counters, which give a total time and no distribution.
    pub fn mean_only(count: u64, total: Nanos) -> Self {
        Self { count, sum_ns: total.0.into(), ..Self::default() }
    }

    /// For a sample of the I/Os that `counted` has, which gives the count and the mean. Each stands for its share of them, up to
    /// `most_weight`: a slow moment yields few timings, and they are not of the whole.
    pub fn standing_for(&self, counted: &Self, most_weight: f64) -> Self {
        if self.count == 0 {
            return counted.clone();
        }
        if self.count > counted.count {
            return self.clone().take_some(counted.count);
        }
        let stood_for = counted.count.min((self.count as f64 * most_weight) as u64);
        let scaled = |count: u128| count * u128::from(stood_for) / u128::from(self.count);
        let mut counts = Vec::new();
        let mut seen = 0;
        for &count in self.counts.plain().iter() {
            let before = scaled(seen);
            seen += u128::from(count);
            counts.push((scaled(seen) - before) as u64);
        }
        Self {
            count: counted.count,
            // The counters' time is in whole milliseconds.
            sum_ns: if self.count == counted.count { self.sum_ns } else { counted.sum_ns },
            counts: BucketCounts::Plain(counts),
            sample_weight: if stood_for > self.count { stood_for.div_ceil(self.count) } else { 0 },
            ..*self
        }
    }

    /// Takes out so many of its I/Os, evenly from the fastest to the slowest.
    pub fn take_some(&mut self, count: u64) -> Self {
        let of_all = u128::from(self.count.max(1));
        let share_of = |whole: u128| (whole * u128::from(count) + of_all / 2) / of_all;
        let mut left = self.counts.plain().into_owned();
        let mut taken = Vec::new();
        let mut seen = 0;
        for in_bucket in &mut left {
            let before = share_of(seen);
            seen += u128::from(*in_bucket);
            let part = (share_of(seen) - before) as u64;
            *in_bucket -= part;
            taken.push(part);
        }
        let sum_ns = share_of(self.sum_ns);
        let part = self.part(count, sum_ns, &taken);
        *self = self.part(self.count - count, self.sum_ns - sum_ns, &left);
        part
    }

    /// `counts` are for its own buckets.
    fn part(&self, count: u64, sum_ns: u128, counts: &[u64]) -> Self {
        let is_used = |count: &u64| *count > 0;
        let Some((first, last)) = counts.iter().position(is_used).zip(counts.iter().rposition(is_used))
        else {
            return Self { count, sum_ns, ..Self::default() };
        };
        let is_slowest = last + 1 == counts.len();
        Self {
            count,
            sum_ns,
            min_ns: self.min_ns.max(floor_of(self.first + first)),
            max_ns: if is_slowest { self.max_ns } else { floor_of(self.first + last + 1) - 1 },
            first: self.first + first,
            counts: BucketCounts::Plain(counts[first..=last].into()),
            sample_weight: self.sample_weight,
        }
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    fn count_in_buckets(&self) -> u64 {
        self.counts.plain().iter().copied().fold(0, u64::saturating_add)
    }

    pub fn summary(&self) -> LatencySummary {
        LatencySummary {
            mean: self.mean_ns(),
            p50: self.percentile_ns(50.0),
            p99: self.percentile_ns(99.0),
            p99_9: self.percentile_ns(99.9),
            max: self.max_ns(),
        }
    }

    pub fn mean_ns(&self) -> Option<f64> {
        (self.count > 0).then(|| self.sum_ns as f64 / self.count as f64)
    }

    pub fn min_ns(&self) -> Option<f64> {
        (!self.counts.is_empty()).then_some(self.min_ns as f64)
    }

    /// `None` too where the mean shows that one that was not timed took longer than any that was.
    pub fn max_ns(&self) -> Option<f64> {
        let is_all_within = self.sum_ns <= u128::from(self.max_ns) * u128::from(self.count);
        (!self.counts.is_empty() && is_all_within).then_some(self.max_ns as f64)
    }

    /// The standard deviation, with each sample at the middle of its bucket.
    pub fn deviation_ns(&self) -> Option<f64> {
        let mean = self.mean_ns()?;
        let mut squares = 0.0;
        for (low, high, count) in self.buckets() {
            let middle = ((low + high - 1) as f64 / 2.0).clamp(self.min_ns as f64, self.max_ns as f64);
            squares += (middle - mean).powi(2) * count as f64;
        }
        (self.count > 1).then(|| (squares / (self.count - 1) as f64).sqrt())
    }

    /// `None` with too few samples for one to lie beyond the percentile.
    pub fn percentile_ns(&self, percent: f64) -> Option<f64> {
        let timed = self.count_in_buckets();
        let beyond = timed as f64 * (100.0 - percent) / 100.0;
        if beyond < self.sample_weight.max(1) as f64 * 0.999_999 && percent > 50.0 {
            return None;
        }
        let rank = timed - (beyond + 1e-6) as u64;
        let mut seen = 0;
        let (low, high, _) = self.buckets().find(|(_, _, count)| {
            seen += count;
            seen >= rank
        })?;
        Some(((low + high - 1) as f64 / 2.0).clamp(self.min_ns as f64, self.max_ns as f64))
    }

    /// The share of samples that took `limit` or longer. The bucket that holds the limit counts pro rata.
    pub fn share_over(&self, limit: Nanos) -> Option<f64> {
        self.max_ns()?;
        let over = self.buckets().map(|(low, high, count)| {
            let low = low.max(self.min_ns);
            let high = high.min(self.max_ns.saturating_add(1));
            count as f64
                * ((high as f64 - limit.0 as f64) / high.saturating_sub(low).max(1) as f64).clamp(0.0, 1.0)
        });
        Some(over.sum::<f64>() / self.count_in_buckets() as f64)
    }

    /// Each bucket in use: its least time, the least of the next one, and its count.
    pub fn buckets(&self) -> impl Iterator<Item = (u64, u64, u64)> {
        let counts = self.counts.plain();
        (0..counts.len()).filter_map(move |index| {
            let bucket = self.first + index;
            let count = counts[index];
            (count > 0).then(|| (floor_of(bucket), floor_of(bucket + 1), count))
        })
    }

    pub fn merge(&mut self, other: &Self) {
        self.count = self.count.saturating_add(other.count);
        self.sum_ns = self.sum_ns.saturating_add(other.sum_ns);
        if other.counts.is_empty() {
            return;
        }
        let mut counts = std::mem::take(&mut self.counts).into_plain();
        let added = other.counts.plain();
        if counts.is_empty() {
            self.first = other.first;
            self.min_ns = other.min_ns;
        }
        if other.first < self.first {
            counts.splice(0..0, std::iter::repeat_n(0, self.first - other.first));
            self.first = other.first;
        }
        let start = other.first - self.first;
        counts.resize(counts.len().max(start + added.len()), 0);
        for (mine, theirs) in counts[start..].iter_mut().zip(added.iter()) {
            *mine = mine.saturating_add(*theirs);
        }
        self.counts = BucketCounts::Plain(counts);
        self.min_ns = self.min_ns.min(other.min_ns);
        self.max_ns = self.max_ns.max(other.max_ns);
        self.sample_weight = self.sample_weight.max(other.sample_weight);
    }

    /// For one that is kept and seldom read. It changes no figure.
    pub fn compact(&mut self) {
        self.counts.compact();
    }

    /// The stored form: unsigned LEB128 integers, or none if nothing was timed. In the journal it is in base64.
    ///
    /// It begins with the count, and the sum, minimum and maximum in ns. The count of each bucket follows, from the bucket
    /// of the minimum. A run of empty buckets is a 0 and then its length. A time t is in bucket 64 s + (t >> s), where
    /// s = max(0, floor(log2 t) − 6).
    ///
    /// Where a watch counted I/Os that it did not time, the buckets may hold fewer than the count, or none. Where it timed
    /// a sample, two integers come before the count: 0, and the most I/Os that one timing stands for.
    pub fn pack(&self) -> Vec<u8> {
        let mut packed = Vec::new();
        if self.sample_weight > 0 {
            varint::put(&mut packed, SAMPLE_MARK);
            varint::put(&mut packed, self.sample_weight);
        }
        if self.count > 0 {
            for value in [self.count.into(), self.sum_ns, self.min_ns.into(), self.max_ns.into()] {
                varint::put(&mut packed, value);
            }
            self.counts.pack_into(&mut packed);
        }
        packed
    }

    /// `None` if the bytes are damaged.
    pub fn unpack(mut packed: &[u8]) -> Option<Self> {
        if packed.is_empty() {
            return Some(Self::default());
        }
        let mut sample_weight = 0;
        if let [SAMPLE_MARK, rest @ ..] = packed {
            packed = rest;
            sample_weight = varint::take(&mut packed)?;
        }
        let bytes = &mut packed;
        let count = varint::take(bytes)?;
        let sum_ns = varint::take(bytes)?;
        let min_ns = varint::take(bytes)?;
        let max_ns = varint::take(bytes)?;
        let first = bucket_of(min_ns);
        let counts = counts::unpack(bytes, BUCKETS - first)?;
        let total = counts.iter().try_fold(0u64, |total, count| total.checked_add(*count))?;
        let whole = min_ns <= max_ns && total <= count && (counts.is_empty() || total > 0);
        let counts = BucketCounts::Plain(counts);
        whole.then_some(Self { count, sum_ns, min_ns, max_ns, first, counts, sample_weight })
    }
}

impl Serialize for Histogram {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&BASE64_STANDARD.encode(self.pack()))
    }
}

impl<'de> Deserialize<'de> for Histogram {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let packed = BASE64_STANDARD.decode(String::deserialize(deserializer)?).ok();
        let histogram = packed.and_then(|bytes| Self::unpack(&bytes));
        let mut histogram = histogram.ok_or_else(|| serde::de::Error::custom("a damaged histogram"))?;
        // A screen that attaches receives every step so far, and only keeps them.
        histogram.compact();
        Ok(histogram)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::histogram;
    use proptest::{collection::vec, prelude::*};

    fn times() -> impl Strategy<Value = Vec<u64>> {
        vec((0u64..1000, 0u32..32).prop_map(|(value, shift)| value << shift), 1..400)
    }

    #[test]
    fn a_sample_gives_no_percentile_that_its_timings_do_not_reach() {
        let sample = histogram(1..=5000).standing_for(&Histogram::mean_only(500_000, Nanos::SECOND), 100.0);
        let stored = Histogram::unpack(&sample.pack()).unwrap();
        assert!(stored == sample && stored.percentile_ns(99.9).is_some());
        assert_eq!(stored.percentile_ns(99.99), None);
    }

    proptest! {
        #[test]
        fn what_is_taken_and_what_is_left_make_the_whole(times in times(), share in 0.0..=1.0) {
            let whole = histogram(times);
            let mut left = whole.clone();
            let taken = left.take_some((whole.count() as f64 * share) as u64);
            prop_assert_eq!(Histogram::unpack(&taken.pack()), Some(taken.clone()));
            left.merge(&taken);
            prop_assert_eq!(left, whole);
        }
    }

    #[test]
    fn a_percentile_needs_a_sample_beyond_it() {
        assert_eq!(histogram(1..=500).percentile_ns(99.99), None);
        assert_eq!(histogram(1..=999).percentile_ns(99.9), None);
        assert!(histogram(1..=1000).percentile_ns(99.9).is_some());
        assert!(histogram(1..=10_000).percentile_ns(99.99).is_some());
        assert_eq!(histogram([]).percentile_ns(50.0), None);
        assert_eq!(histogram([7000]).percentile_ns(50.0), Some(7000.0));
    }

    #[test]
    fn a_share_over_a_limit_counts_the_limit_itself() {
        let even = histogram((0..2000).map(|n| n * 1000));
        assert!((even.share_over(Nanos::millis(1)).unwrap() - 0.5).abs() < 0.001);
        assert_eq!(histogram([1_000_000]).share_over(Nanos::millis(1)), Some(1.0));
        assert_eq!(histogram([999_999]).share_over(Nanos::millis(1)), Some(0.0));
    }

    proptest! {
            #![proptest_config(crate::testing::seeded(256))]

            #[test]
            fn percentiles_agree_with_sorting(mut values in times(), percent in 1u32..100) {
                let found = histogram(values.iter().copied()).percentile_ns(percent.into());
                values.sort_unstable();
                let exact = values[(values.len() * percent as usize).div_ceil(100) - 1] as f64;
                prop_assert!(found.is_none_or(|found| (found - exact).abs() <= exact * 0.008), "{found:?} {exact}");
            }

            #[test]
            fn merging_equals_recording_together(a in times(), b in times(), compacted: [bool; 2]) {
                let mut both = [&a, &b].map(|times| histogram(times.iter().copied()));
                for (each, _) in both.iter_mut().zip(compacted).filter(|(_, compacted)| *compacted) {
    each.compact();
    }
                let [mut merged, other] = both;
                merged.merge(&other);
                prop_assert_eq!(Histogram::unpack(&merged.pack()), Some(merged.clone()));
                prop_assert_eq!(merged, histogram(a.into_iter().chain(b)));
            }

            #[test]
            fn damaged_bytes_never_give_a_figure_outside_the_range(bytes in vec(any::<u8>(), 0..40)) {
                if let Some(read) = Histogram::unpack(&bytes) {
                    prop_assert!(read.percentile_ns(50.0) <= read.max_ns());
                }
            }
        }
}
