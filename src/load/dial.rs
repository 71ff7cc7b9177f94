//! The dials that the operator turns, and their clicks.

use super::replay::SPEED_RANGE;
use super::{
    Geometry, IoKind, Operation, Pattern, Played, QD_PER_THREAD_LIMIT, Replay, Stream, THREAD_LIMIT,
};
use crate::units::{Bytes, Nanos, Percent, Rate, text};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Dial {
    Pattern,
    Read,
    Block,
    Qd,
    Threads,
    Rate,
    Trim,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Turn {
    Up,
    Down,
}

/// A schedule needs room to catch up in, after each of the drive's slow moments.
const FIRST_RATE_SHARE: f64 = 0.9;

/// The next of 1, 1.2, 1.5, 2, 2.5… in the given direction. It does not go down from 1.
fn next_notch(value: f64, turn: Turn) -> f64 {
    next_of_any_size(value, turn).max(value.min(1.0))
}

fn next_of_any_size(value: f64, turn: Turn) -> f64 {
    const NOTCHES: [f64; 12] = [1.0, 1.2, 1.5, 2.0, 2.5, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0, 9.0];
    let decade = value.log10().floor() as i32;
    let mut notches =
        (decade - 1..=decade + 1).flat_map(|d| NOTCHES.map(|n| (n * 10f64.powi(d + 3)).round() / 1e3));
    let next = match turn {
        Turn::Up => notches.find(|notch| *notch > value * 1.001),
        Turn::Down => notches.rfind(|notch| *notch < value * 0.999),
    };
    next.unwrap_or(value)
}

fn next_tenth(share: Percent, turn: Turn) -> Percent {
    let tens = share.0 / 10.0;
    let next = if turn == Turn::Up { tens.floor() + 1.0 } else { tens.ceil() - 1.0 };
    Percent((next * 10.0).clamp(0.0, 100.0))
}

impl Dial {
    pub const ALL: [Self; 7] =
        [Self::Pattern, Self::Read, Self::Block, Self::Qd, Self::Threads, Self::Rate, Self::Trim];

    pub fn show(self, stream: &Stream) -> (&'static str, String) {
        if let Some(replay) = &stream.replay {
            let is_played = |operation| {
                if replay.contents.as_ref().is_some_and(|trace| trace.operations[operation].ios == 0) {
                    "none"
                } else if replay.plays(IoKind::Data(operation)) {
                    "on"
                } else {
                    "off"
                }
            };
            match self {
                Self::Pattern => return ("trace", text::clipped(&replay.name(), 24)),
                Self::Read => return ("writes", is_played(Operation::Write).into()),
                Self::Trim => return ("trims", is_played(Operation::Trim).into()),
                Self::Block => return ("block", format!("≤{}", stream.block)),
                Self::Rate => return ("speed", replay.show_speed()),
                Self::Qd | Self::Threads => {}
            }
        }
        match self {
            Self::Pattern => ("pattern", stream.pattern.name().into()),
            Self::Read => ("read", stream.read.to_string()),
            Self::Trim => ("trim", stream.trim.to_string()),
            Self::Block if stream.sizes.is_empty() => ("block", stream.block.to_string()),
            Self::Block => ("block", "mixed".into()),
            Self::Qd if stream.is_paced() => ("QD", format!("≤{}", stream.depth())),
            Self::Qd => ("QD", stream.depth().to_string()),
            Self::Threads if stream.adds_threads => ("threads", format!("{} auto", stream.threads)),
            Self::Threads => ("threads", stream.threads.to_string()),
            Self::Rate => match &stream.hold {
                Some(hold) => ("hold", hold.to_string()),
                None => ("rate", stream.rate.map_or("unlimited".into(), |rate| rate.to_string())),
            },
        }
    }

    fn turn_replay(self, replay: &mut Replay, turn: Turn) {
        match (self, turn) {
            (Self::Rate, _) if replay.is_unpaced => replay.is_unpaced = turn == Turn::Up,
            (Self::Rate, _) => {
                replay.speed =
                    next_of_any_size(replay.speed, turn).clamp(*SPEED_RANGE.start(), *SPEED_RANGE.end());
            }
            (Self::Read, Turn::Down) => replay.played = Played::Reads,
            (Self::Read, Turn::Up) if replay.played == Played::Reads => replay.played = Played::All,
            (Self::Trim, Turn::Down) if replay.played == Played::All => replay.played = Played::AllButTrims,
            (Self::Trim, Turn::Up) if replay.played == Played::AllButTrims => replay.played = Played::All,
            _ => {}
        }
    }

    /// One click. `iops_now` is what the stream achieves, where a first rate starts from.
    pub fn turn(self, stream: &mut Stream, turn: Turn, geometry: &Geometry, iops_now: f64) {
        if let Some(replay) = &mut stream.replay
            && !matches!(self, Self::Qd | Self::Threads)
        {
            self.turn_replay(replay, turn);
            return stream.take_shape_of_trace();
        }
        let up = turn == Turn::Up;
        let doubled = |value: u64| if up { value * 2 } else { value / 2 };
        match self {
            Self::Pattern if stream.pattern == Pattern::Random => stream.pattern = Pattern::Sequential,
            Self::Pattern => stream.pattern = Pattern::Random,
            Self::Read => stream.read = next_tenth(stream.read, turn),
            Self::Trim => stream.trim = next_tenth(stream.trim, turn),
            Self::Block => {
                stream.block =
                    Bytes(doubled(stream.block.0)).round_down(geometry.sector).max(geometry.sector);
                stream.sizes.clear();
            }
            Self::Qd => {
                let depth = (doubled(stream.depth().into()) as u32).max(1);
                stream.qd = Some(depth);
                stream.threads = stream.threads.min(depth);
                stream.fit_threads_to_depth();
            }
            Self::Threads => {
                stream.adds_threads = false;
                let threads = if up { stream.threads + 1 } else { stream.threads - 1 };
                stream.threads = threads.clamp(stream.depth().div_ceil(QD_PER_THREAD_LIMIT), THREAD_LIMIT);
                stream.qd = stream.qd.map(|depth| depth.max(stream.threads));
            }
            Self::Rate if let Some(hold) = &mut stream.hold => {
                hold.set_latency(Nanos(next_notch(hold.latency().0 as f64, turn) as u64));
            }
            Self::Rate => {
                stream.rate = match stream.rate {
                    Some(Rate::Iops(iops)) => Some(Rate::Iops(next_notch(iops, turn))),
                    Some(Rate::BytesPerS(bytes)) => Some(Rate::BytesPerS(next_notch(bytes, turn))),
                    None if up => None,
                    None => Some(Rate::Iops(next_notch((iops_now * FIRST_RATE_SHARE).max(1.0), turn))),
                };
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{geometry, stream};

    fn turned(dials: &str, dial: Dial, turn: Turn) -> Stream {
        let mut stream = stream(dials);
        dial.turn(&mut stream, turn, &geometry(Bytes::gib(1), 4096), 318_000.0);
        stream
    }

    #[test]
    fn the_first_rate_leaves_the_drive_room() {
        assert_eq!(turned("", Dial::Rate, Turn::Down).rate, Some(Rate::Iops(250_000.0)));
        assert_eq!(turned("rate 90k", Dial::Rate, Turn::Up).rate, Some(Rate::Iops(100_000.0)));
        assert_eq!(turned("rate 1", Dial::Rate, Turn::Down).rate, Some(Rate::Iops(1.0)));
        assert_eq!(turned("", Dial::Rate, Turn::Up).rate, None);
    }

    #[test]
    fn dials_stop_at_their_ends_and_keep_a_slot_for_each_thread() {
        assert_eq!(turned("", Dial::Block, Turn::Down).block, Bytes(4096));
        assert_eq!(turned("read 65", Dial::Read, Turn::Up).read, Percent(70.0));
        assert_eq!(turned("qd 4, threads 4", Dial::Qd, Turn::Down).threads, 2);
        assert_eq!(turned("qd 1", Dial::Threads, Turn::Up).depth(), 2);
    }
}
