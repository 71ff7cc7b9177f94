//! Streams with weights, against the drive's log.

use super::{Case, StepRun};
use crate::marks::{self, Mark};

pub fn check(case: &Case<'_>, steps: &[StepRun<'_>]) {
    for step in steps {
        let Some(weight) = case.asked(step).and_then(|asked| asked.number("weight")) else { continue };
        for part in &step.parts {
            let side = part.load.ios.iter().filter(|io| io.is_side()).count() as f64;
            let main = part.load.ios.len() as f64 - side;
            // The other stream's weight is 1.
            assert!(
                (main - side * weight).abs() <= weight + 1.0,
                "{main} I/Os to {side} at a weight of {weight}"
            );
            marks::hit(Mark::WeightsChecked);
        }
    }
}
