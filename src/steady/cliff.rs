//! The write cliff: a lasting fall to well under what the drive did until then.

use crate::units::{Bytes, Nanos, show};
use serde::{Deserialize, Serialize};
use std::collections::VecDeque;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct WriteCliff {
    /// From the segment's start.
    pub after: Nanos,
    pub written: Bytes,
    pub from_iops: f64,
    /// Over the last half minute at most.
    pub to_iops: f64,
    /// The mean size of an I/O, where the load is sequential and so is measured in bytes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub io_bytes: Option<Bytes>,
}

impl WriteCliff {
    fn describe_speed(&self, iops: f64) -> String {
        match self.io_bytes {
            Some(size) => show::bandwidth(iops * size.0 as f64),
            None => format!("{} IOPS", show::count(iops)),
        }
    }

    /// It is placed to the second, which is much of an early one's bytes.
    fn describe_written(&self) -> String {
        if self.after < Nanos::secs(10) {
            format!("about {}", self.written)
        } else {
            self.written.to_string()
        }
    }

    pub fn describe_onset(&self) -> String {
        let from = self.describe_speed(self.from_iops);
        format!(
            "write cliff at {}, after {}: falling from {from}",
            self.after.clock(),
            self.describe_written()
        )
    }

    pub fn describe(&self) -> String {
        let from = self.describe_speed(self.from_iops);
        let to = self.describe_speed(self.to_iops);
        format!(
            "write cliff at {}, after {} written: from {from} to {to} ({})",
            self.after.clock(),
            self.describe_written(),
            show::change(self.from_iops, self.to_iops)
        )
    }
}

#[derive(Clone, Copy, Debug)]
struct WrittenSecond {
    start: Nanos,
    iops: f64,
    written_before: u64,
    ios_before: u64,
}

/// Fed a segment's seconds in turn.
#[derive(Debug, Default)]
pub struct CliffDetector {
    recent: VecDeque<WrittenSecond>,
    elapsed: Nanos,
    ios: u64,
    written: u64,
    io_bytes: Option<Bytes>,
    pub cliff: Option<WriteCliff>,
}

impl CliffDetector {
    const KEPT: usize = 30;
    /// Seconds in a row that make a fall or a recovery lasting, so that a stall is no cliff.
    const LASTING: usize = 5;
    const FALLEN: f64 = 0.7;
    const RECOVERED: f64 = 0.85;

    pub fn new(io_bytes: Option<Bytes>) -> Self {
        Self { io_bytes, ..Self::default() }
    }

    pub fn push(&mut self, span: Nanos, ios: u64, written: u64) {
        if span >= Nanos::millis(500) {
            let iops = ios as f64 / span.as_secs();
            self.recent.push_back(WrittenSecond {
                start: self.elapsed,
                iops,
                written_before: self.written,
                ios_before: self.ios,
            });
            self.recent.drain(..self.recent.len().saturating_sub(Self::KEPT));
        }
        self.elapsed += span;
        self.ios += ios;
        self.written += written;
        let Some(first) = self.recent.len().checked_sub(Self::LASTING) else { return };
        let mut lately = self.recent.range(first..).map(|second| second.iops);
        let level_before = |second: &WrittenSecond| second.ios_before as f64 / second.start.as_secs();
        match self.cliff {
            Some(cliff) if lately.all(|iops| iops > cliff.from_iops * Self::RECOVERED) => self.cliff = None,
            Some(_) => {}
            None if self.recent[first].start < Nanos::secs(2) => {}
            None => {
                let level = level_before(&self.recent[first]);
                if lately.all(|iops| iops > 0.0 && iops < level * Self::FALLEN) {
                    // Back to where the fall began.
                    let falling = self.recent.range(..=first).rev();
                    let falling =
                        falling.take_while(|s| s.start > Nanos::ZERO && s.iops < level * Self::RECOVERED);
                    self.cliff = falling.last().map(|edge| WriteCliff {
                        after: edge.start,
                        written: Bytes(edge.written_before),
                        from_iops: level_before(edge),
                        to_iops: 0.0,
                        io_bytes: self.io_bytes,
                    });
                }
            }
        }
        if let Some(cliff) = &mut self.cliff {
            let since: Vec<f64> =
                self.recent.iter().filter(|s| s.start > cliff.after).map(|s| s.iops).collect();
            cliff.to_iops = since.iter().sum::<f64>() / since.len().max(1) as f64;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn watched(stretches: &[(usize, u64)]) -> Option<WriteCliff> {
        let mut watch = CliffDetector::default();
        for &(seconds, iops) in stretches {
            for _ in 0..seconds {
                watch.push(Nanos::SECOND, iops, iops * 4096);
            }
        }
        watch.cliff
    }

    #[test]
    fn a_lasting_fall_is_a_cliff() {
        let expected = WriteCliff {
            after: Nanos::secs(30),
            written: Bytes(30_000 * 4096),
            from_iops: 1000.0,
            to_iops: 250.0,
            io_bytes: None,
        };
        assert_eq!(watched(&[(30, 1000), (100, 250)]), Some(expected));
    }

    #[test]
    fn one_under_sequential_writes_is_given_in_bytes() {
        let cliff = watched(&[(30, 1000), (100, 250)]).unwrap();
        assert!(cliff.describe().ends_with("from 1.00k IOPS to 250 IOPS (-75%)"));
        let sequential = WriteCliff { io_bytes: Some(Bytes(4096)), ..cliff };
        assert!(sequential.describe().ends_with("after 117 MiB written: from 4.10 MB/s to 1.02 MB/s (-75%)"));
    }

    #[test]
    fn a_stall_or_a_passing_dip_is_none() {
        assert_eq!(watched(&[(30, 1000), (8, 0)]), None);
        assert_eq!(watched(&[(30, 1000), (8, 300), (10, 1000)]), None);
    }
}
