//! A histogram's run of bucket counts: plain while it is added to, and packed once it is only kept.

use super::varint;
use std::borrow::Cow;

#[derive(Clone, Debug)]
pub enum BucketCounts {
    Plain(Vec<u64>),
    /// Each count as a varint, and each run of zeros as a 0 and its length. About a tenth of the size.
    Packed(Box<[u8]>),
}

impl Default for BucketCounts {
    fn default() -> Self {
        Self::Plain(Vec::new())
    }
}

impl PartialEq for BucketCounts {
    fn eq(&self, other: &Self) -> bool {
        self.plain() == other.plain()
    }
}

impl BucketCounts {
    pub fn is_empty(&self) -> bool {
        match self {
            Self::Plain(counts) => counts.is_empty(),
            Self::Packed(bytes) => bytes.is_empty(),
        }
    }

    pub fn plain(&self) -> Cow<'_, [u64]> {
        match self {
            Self::Plain(counts) => counts.into(),
            Self::Packed(bytes) => unpack(bytes, usize::MAX).unwrap_or_default().into(),
        }
    }

    pub fn into_plain(self) -> Vec<u64> {
        match self {
            Self::Plain(counts) => counts,
            packed => packed.plain().into_owned(),
        }
    }

    pub fn pack_into(&self, out: &mut Vec<u8>) {
        for run in self.plain().chunk_by(|a, b| *a == 0 && *b == 0) {
            varint::put(out, run[0]);
            if run[0] == 0 {
                varint::put(out, run.len() as u64);
            }
        }
    }

    pub fn compact(&mut self) {
        if let Self::Plain(_) = self {
            let mut packed = Vec::new();
            self.pack_into(&mut packed);
            *self = Self::Packed(packed.as_slice().into());
        }
    }
}

/// `None` if the bytes are damaged, or hold more than `most` counts.
pub fn unpack(mut bytes: &[u8], most: usize) -> Option<Vec<u64>> {
    let mut counts = Vec::with_capacity(bytes.len());
    while !bytes.is_empty() {
        let count: u64 = varint::take(&mut bytes)?;
        let run = if count == 0 { varint::take(&mut bytes)? } else { 1 };
        (run <= most - counts.len()).then_some(())?;
        counts.extend(std::iter::repeat_n(count, run));
    }
    Some(counts)
}
