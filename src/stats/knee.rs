//! The knee of a curve of IOPS against queue depth.

use crate::units::Percent;

#[derive(Clone, Copy, Debug)]
pub struct Knee<T> {
    /// The lowest depth that comes within the share of the peak.
    pub point: T,
    pub peak_iops: f64,
    /// No deeper point has shown that there is no more to be had.
    pub still_rising: bool,
    /// The sweep began above QD 1, and was flat from there.
    pub began_flat: bool,
}

pub const KNEE_SHARE: Percent = Percent(95.0);

impl<T: Copy> Knee<T> {
    /// Whether the sweep has depths on both sides of it.
    pub fn is_shown(&self) -> bool {
        !self.still_rising && !self.began_flat
    }

    /// `figures` gives a point's depth and IOPS.
    pub fn of(points: &[T], within: Percent, figures: impl Fn(T) -> (u32, f64)) -> Option<Self> {
        let depth = |point: &T| figures(*point).0;
        let iops = |point: &T| figures(*point).1;
        let peak_iops = points.iter().map(iops).fold(0.0, f64::max);
        let near =
            points.iter().filter(|point| peak_iops > 0.0 && iops(point) >= peak_iops * within.fraction());
        let point = *near.min_by_key(|point| depth(point))?;
        Some(Self {
            point,
            peak_iops,
            began_flat: depth(&point) > 1 && points.iter().all(|other| depth(other) >= depth(&point)),
            still_rising: points.iter().all(|other| depth(other) <= depth(&point)),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_the_lowest_depth_near_the_peak_in_any_order() {
        let knee = |points| {
            Knee::of(points, KNEE_SHARE, |point| point).map(|knee| (knee.point.0, knee.still_rising))
        };
        assert_eq!(knee(&[(64, 99.0), (1, 10.0), (16, 95.0), (32, 100.0), (8, 94.0)]), Some((16, false)));
        assert_eq!(knee(&[(1, 10.0), (2, 20.0)]), Some((2, true)));
        assert_eq!(knee(&[(1, 0.0)]), None);
    }
}
