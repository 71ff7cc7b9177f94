//! From a seed to a run: its work, its targets, their faults, and what is done to it meanwhile.

use super::dice::Dice;
use super::drive::{InjectedFault, Temper};
use super::work::{End, Form, Work};
use crate::command::{Command, Focus};
use crate::load::dial::{Dial, Turn};
use crate::run::link::ClientId;
use crate::units::Nanos;

pub const OWNER: ClientId = 1;
const VISITOR: ClientId = 2;
pub const TARGET_KIB: u64 = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Thermometer {
    Cool,
    /// Its first reading from this time on is too hot.
    FalseOnce(Nanos),
    HotFrom(Nanos),
}

#[derive(Clone, Debug)]
pub struct TargetSpec {
    /// It was there before the run, and is somebody else's.
    pub is_foreign: bool,
    pub has_smart: bool,
    pub thermometer: Thermometer,
    /// It refuses a format, so its purges are discards.
    pub refuses_format: bool,
    /// A power cut takes the writes that it has not flushed.
    pub has_volatile_cache: bool,
    pub temper: Temper,
    pub faults: Vec<(Nanos, InjectedFault)>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ScriptEvent {
    Command(ClientId, Command),
    Signal(i32),
    Joins(ClientId),
    Leaves(ClientId),
    HostStops(Nanos),
    /// Another program writes to this target's file.
    Intrusion(usize),
    Kill(Kill),
}

impl ScriptEvent {
    pub fn is_visitors(&self) -> bool {
        matches!(self, Self::Command(VISITOR, _) | Self::Joins(VISITOR) | Self::Leaves(VISITOR))
    }

    /// Whether the run must do all the same work in spite of it.
    pub fn is_harmless(&self) -> bool {
        match self {
            Self::Command(_, command) => {
                matches!(command, Command::TogglePause | Command::Detach | Command::Answer(_))
            }
            Self::Kill(kill) => kill.intrusion.is_none(),
            Self::Joins(_) | Self::Leaves(_) => true,
            Self::Signal(_) | Self::HostStops(_) | Self::Intrusion(_) => false,
        }
    }

    pub fn is_limit(&self) -> bool {
        matches!(self, Self::Command(_, Command::Line(_, line)) if line.starts_with("require"))
    }

    pub fn is_dial(&self) -> bool {
        matches!(self, Self::Command(_, Command::Turn(..) | Command::Line(..)))
    }
}

/// The run dies, and is then resumed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Kill {
    /// For a power cut, how much of the end of the recording goes with it.
    pub unrecorded: Option<Nanos>,
    /// The target to which another program writes in the gap.
    pub intrusion: Option<usize>,
}

#[derive(Clone, Debug)]
pub struct Scenario {
    pub seed: u64,
    pub work: Work,
    pub targets: Vec<TargetSpec>,
    pub allow_writes: bool,
    pub in_turn: bool,
    /// The run's region, in KiB.
    pub offset_kib: u64,
    pub size_kib: u64,
    /// The clock starts here, so that some runs cross a minute.
    pub start: Nanos,
    pub admin_delay: Nanos,
    pub changes_fail: bool,
    /// The power meter gives no reading from this time on, on the run's clock.
    pub meter_dies: Option<Nanos>,
    /// In order of time, from the start.
    pub script: Vec<(Nanos, ScriptEvent)>,
    pub resumes_after_stop: bool,
}

fn target(dice: &mut Dice, start: Nanos) -> TargetSpec {
    let mut faults = Vec::new();
    for (name, fault) in InjectedFault::NAMED {
        if dice.wants(name, 12) {
            let latest = dice.pick(&[30, 300, 1500, 3000]);
            faults.push((start + dice.millis(0, latest), fault));
        }
    }
    let at = start + dice.millis(0, 1500);
    TargetSpec {
        is_foreign: dice.wants("foreign files", 50),
        has_smart: dice.chance(85),
        thermometer: match dice.below(30) {
            0 => Thermometer::HotFrom(at),
            1..5 => Thermometer::FalseOnce(at),
            _ => Thermometer::Cool,
        },
        refuses_format: dice.chance(30),
        has_volatile_cache: dice.wants("volatile caches", 60),
        temper: dice.pick(&[Temper::Even, Temper::Even, Temper::Even, Temper::SlowsAt(at), Temper::Swings]),
        faults,
    }
}

const LINES: &str = "read 0|read 50|read 100|verify on|verify off|bs 8k|offset 0 size 100%|ps 1|ps 2|slow 2ms|trim 25|\
    trim 0|add writer read 0 rate 100|add trimmer trim 100 rate 50 delay 200ms|add reader qd 2|writer rate 300|\
    drop writer|drop main|hold p99=5ms|require max<=1s|speed 2|threads auto|trace off|round 1s|round 100ms";

fn disturbance(dice: &mut Dice, targets: usize) -> Option<ScriptEvent> {
    let target = dice.below(targets as u64) as usize;
    let focus = Focus { target, stream: 0 };
    let kinds = [
        "pauses",
        "pauses",
        "pauses",
        "skips",
        "turns",
        "lines",
        "lines",
        "stops",
        "host stops",
        "intrusions",
    ];
    let command = match dice.pick_wanted(&kinds)? {
        "pauses" => Command::TogglePause,
        "skips" => Command::Skip { sweep: dice.chance(40) },
        "turns" | "lines" if dice.chance(25) => Command::HandBack,
        "turns" => Command::Turn(
            focus,
            dice.pick(&[Dial::Qd, Dial::Pattern, Dial::Threads]),
            dice.pick(&[Turn::Up, Turn::Down]),
        ),
        "lines" => Command::Line(focus, dice.pick(&LINES.split('|').collect::<Vec<_>>()).into()),
        "stops" if dice.chance(60) => return None,
        "stops" if dice.chance(50) => Command::Stop(None),
        "stops" => return Some(ScriptEvent::Signal(libc::SIGUSR1)),
        "host stops" => return Some(ScriptEvent::HostStops(Nanos::millis(dice.pick(&[300, 3000, 95_000])))),
        _ => return Some(ScriptEvent::Intrusion(target)),
    };
    Some(ScriptEvent::Command(OWNER, command))
}

impl Scenario {
    pub fn new(seed: u64) -> Self {
        let dice = &mut Dice::new(seed);
        let work = Work::new(dice);
        let start = dice.pick(&[Nanos::ZERO, Nanos::millis(37), Nanos::secs(58)]);
        let is_one_target = work.form == Form::Watch || work.form == Form::Fio || work.needs_meter();
        let targets = if is_one_target { 1 } else { dice.pick(&[1, 1, 2, 3]) };
        // A watch is of a device, and this one only of a file.
        let can_resume = work.has_end() && work.form != Form::Watch;
        let mut scenario = Self {
            seed,
            targets: (0..targets).map(|_| target(dice, start)).collect(),
            allow_writes: dice.chance(70),
            // All the targets are on one controller.
            in_turn: work.sets_power_state() || (targets > 1 && work.has_end() && dice.chance(25)),
            offset_kib: if work.form == Form::Fio { 0 } else { dice.pick(&[0, 64]) },
            size_kib: if work.form == Form::Fio { TARGET_KIB } else { dice.pick(&[128, 150, 192]) },
            start,
            admin_delay: dice.pick(&[Nanos::ZERO, Nanos::millis(30), Nanos::millis(250)]),
            changes_fail: dice.chance(10),
            meter_dies: dice.chance(50).then(|| start + dice.millis(0, 2500)),
            script: Vec::new(),
            resumes_after_stop: can_resume && dice.chance(60),
            work,
        };
        scenario.targets[0].is_foreign |= matches!(scenario.work.form, Form::Watch | Form::Fio);
        if dice.chance(75) {
            scenario.add_disturbances(dice);
        }
        if scenario.work.tables.iter().any(|table| table.hold().is_some()) && dice.chance(70) {
            scenario.put_off_trouble(dice.millis(2000, 12_000));
            scenario.upset_first_hold(dice);
        }
        if can_resume && dice.wants("kills", 60) {
            scenario.add_kills(dice);
        }
        scenario.add_screens(dice);
        scenario
    }

    fn add_disturbances(&mut self, dice: &mut Dice) {
        let mut at = Nanos::ZERO;
        for _ in 0..1 + dice.below(8) {
            // Some come in the same instant.
            if dice.chance(80) {
                at += dice.millis(1, 700);
            }
            let Some(event) = disturbance(dice, self.targets.len()) else { continue };
            let may_ask = event.is_dial();
            self.script.push((at, event));
            if may_ask && dice.chance(50) {
                let answer = Command::Answer(dice.pick(&["write", "yes"]).into());
                self.script.push((at, ScriptEvent::Command(OWNER, answer)));
            }
        }
    }

    /// Until a hold may have come to rest.
    fn put_off_trouble(&mut self, delay: Nanos) {
        for (at, _) in &mut self.script {
            *at += delay;
        }
        for target in &mut self.targets {
            for (at, _) in &mut target.faults {
                *at += delay;
            }
            if let Temper::SlowsAt(at) = &mut target.temper {
                *at += delay;
            }
        }
    }

    /// The drive slows just before the hold ends, or recovers while it searches.
    fn upset_first_hold(&mut self, dice: &mut Dice) {
        let first = &self.work.tables[0];
        let (Some(_), End::Time(time)) = (first.hold(), first.end) else { return };
        let late = Temper::SlowsAt(self.start + time - dice.millis(200, 3000));
        let early = Temper::SlowUntil(self.start + dice.millis(500, 8000));
        self.targets[0].temper = dice.pick(&[late, early, self.targets[0].temper]);
    }

    fn add_kills(&mut self, dice: &mut Dice) {
        for _ in 0..dice.pick(&[1, 1, 2, 3]) {
            let kill = Kill {
                unrecorded: dice.chance(50).then(|| dice.millis(0, 700)),
                intrusion: dice
                    .wants("intrusions", 30)
                    .then(|| dice.below(self.targets.len() as u64) as usize),
            };
            let latest = dice.pick(&[200, 1200, 3000]);
            self.script.push((dice.millis(0, latest), ScriptEvent::Kill(kill)));
        }
        self.script.sort_by_key(|(at, _)| *at);
    }

    /// Every screen leaves in the end, so a run that has an end must reach it by itself.
    fn add_screens(&mut self, dice: &mut Dice) {
        let owner_leaves = self.script.last().map_or(Nanos::ZERO, |(at, _)| *at) + dice.millis(1, 1500);
        if dice.chance(20) {
            self.script.push((owner_leaves, ScriptEvent::Command(OWNER, Command::Detach)));
            if !self.work.has_end() {
                self.script.push((owner_leaves + Nanos::SECOND, ScriptEvent::Signal(libc::SIGTERM)));
            }
        }
        self.script.push((owner_leaves, ScriptEvent::Leaves(OWNER)));
        if dice.chance(40) {
            let joins = owner_leaves.scaled(0.5);
            let leaves = joins + dice.millis(1, 1500);
            self.script.push((joins, ScriptEvent::Joins(VISITOR)));
            self.script.push((leaves, ScriptEvent::Command(VISITOR, Command::Detach)));
            self.script.push((leaves, ScriptEvent::Leaves(VISITOR)));
        }
        self.script.sort_by_key(|(at, _)| *at);
    }

    pub fn stops_host(&self) -> bool {
        self.has(|event| matches!(event, ScriptEvent::HostStops(_)))
    }

    pub fn has(&self, is_it: impl Fn(&ScriptEvent) -> bool) -> bool {
        self.script.iter().any(|(_, event)| is_it(event))
    }
}
