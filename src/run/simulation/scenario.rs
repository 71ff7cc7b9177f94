//! From a seed to a run: its work, its targets, their faults, and what is done to it meanwhile.

use super::dice::Dice;
use super::drive::InjectedFault;
use crate::command::{Command, Focus};
use crate::load::dial::{Dial, Turn};
use crate::plan::Precondition;
use crate::run::link::ClientId;
use crate::units::{Nanos, Percent};

pub const OWNER: ClientId = 1;
const VISITOR: ClientId = 2;
pub const TARGET_KIB: u64 = 256;
/// A stall breaks it, and nothing else does.
pub const REQUIRED: &str = "max<=1s";
/// Stands for the path of the trace that [`trace`] gives.
pub const TRACE: &str = "TRACE";
pub const TRACED_IOS: u64 = 240;
const STAMPED_FILL: &str = "action = 'fill'\nbs = '12k'\nqd = 3\nverify = true\n";

/// One table of a plan, and what the invariants need to know of it.
#[derive(Clone, Debug, Default)]
pub struct Table {
    pub toml: String,
    pub steps: usize,
    pub writes: bool,
    pub reads_back: bool,
    pub asks_verdict: bool,
    /// Each of its steps has limits, which hold only if it runs for this long.
    pub limited_for: Option<Nanos>,
    /// Its limit is at a rate that the drive cannot reach.
    pub is_impossible: bool,
    pub asks_health: bool,
    /// It is a verifying pass over the whole region.
    pub checks_everything: bool,
    pub sets_power_state: bool,
    pub scans: bool,
}

#[derive(Clone, Debug)]
pub enum Work {
    Plan { tables: Vec<Table>, cache_off: bool },
    Manual { settings: String, until_steady: bool, precondition: Option<Precondition> },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Thermometer {
    Cool,
    /// It reads as too hot for half a second from this time.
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
    pub work: Work,
    pub targets: Vec<TargetSpec>,
    pub allow_writes: bool,
    pub in_turn: bool,
    pub duration: Option<Nanos>,
    /// The run's region, in KiB.
    pub offset_kib: u64,
    pub size_kib: u64,
    /// The clock starts here, so that some runs cross a minute.
    pub start: Nanos,
    pub admin_delay: Nanos,
    pub changes_fail: bool,
    /// In order of time, from the start.
    pub script: Vec<(Nanos, ScriptEvent)>,
    /// Nothing in the script but kills, and screens that come and go.
    pub is_undisturbed: bool,
    pub resumes_after_stop: bool,
    /// It has `--require` with [`REQUIRED`].
    pub requires: bool,
}

/// 1.2 s of every kind of I/O, of which some lie beyond any region and some are in no whole sectors.
pub fn trace() -> String {
    let mut log = String::from("fio version 3 iolog\n");
    for number in 0..TRACED_IOS {
        let action = ["read", "write", "read", "read", "trim"][number as usize % 5];
        let len = [4096, 700, 12_288][number as usize % 3];
        log += &format!("{} f {action} {} {len}\n", number * 5000, number * number * 300);
        if number % 50 == 7 {
            log += &format!("{} f sync 0 0\n", number * 5000);
        }
    }
    log
}

fn trace_table(dice: &mut Dice) -> Table {
    let writes = dice.chance(60);
    let mut toml = format!("trace = '{TRACE}'\nspeed = {}\n", dice.pick(&[1, 3]));
    toml += dice.pick(&["", "warmup = '100ms'\n", "warmup = '2s'\n", "add = 'beside rate 50'\n"]);
    if !writes {
        toml += "read = 100\n";
    }
    Table { toml, steps: 1, writes, ..Table::default() }
}

fn millis(dice: &mut Dice, least: u64, most: u64) -> Nanos {
    Nanos::millis(least + dice.below(most - least))
}

/// Keys and values that fit every region.
fn shape(dice: &mut Dice) -> Vec<(&'static str, String)> {
    let threads = dice.pick(&[1, 1, 2, 3]);
    let mut keys = vec![
        ("pattern", dice.pick(&["random", "sequential"]).to_owned()),
        ("bs", dice.pick(&["512", "4k", "4k", "12k"]).to_owned()),
        ("threads", threads.to_string()),
        ("qd", (threads + dice.below(4)).to_string()),
    ];
    if dice.chance(15) {
        keys.push(("threads", "auto".into()));
        keys.remove(2);
    }
    if dice.chance(30) {
        keys.push(("offset", dice.pick(&["0", "16k", "50k"]).to_owned()));
        keys.push(("size", dice.pick(&["40k", "64k", "70k"]).to_owned()));
    }
    if dice.chance(25) {
        keys.push(("rate", "200".into()));
    }
    keys
}

fn toml_of(keys: &[(&str, String)]) -> String {
    keys.iter().map(|(key, value)| format!("{key} = '{value}'\n")).collect()
}

fn ending(dice: &mut Dice) -> (&'static str, String) {
    match dice.below(4) {
        0 => ("passes", dice.pick(&["1", "2"]).to_owned()),
        1 => ("ios", (1 + dice.below(300)).to_string()),
        _ => ("duration", millis(dice, 20, 1300).exact()),
    }
}

fn load_table(dice: &mut Dice) -> Table {
    let mut keys = shape(dice);
    let read = dice.pick(&[0, 0, 50, 100]);
    let verify = dice.chance(60);
    let reads_back = verify && read < 100 && dice.chance(75);
    keys.extend([
        ("read", read.to_string()),
        ("verify", verify.to_string()),
        ("read_back", reads_back.to_string()),
    ]);
    let trim = if read < 100 { dice.pick(&[0, 0, 30]) } else { 0 };
    keys.push(("trim", trim.to_string()));
    keys.push(ending(dice));
    if !verify && dice.chance(20) {
        keys.retain(|(key, _)| *key != "bs");
        keys.push(("bs", "r512/100:w4k/50:w12k/50".into()));
    }
    if !verify && dice.chance(30) {
        keys.push(("zipf", "1.1".into()));
        keys.retain(|(key, _)| *key != "pattern");
    }
    if dice.chance(35) {
        keys.push(("warmup", millis(dice, 10, 500).exact()));
    }
    if dice.chance(10) {
        keys.push(dice.pick(&[("fdatasync", "7".into()), ("end_fsync", "on".into())]));
    }
    if reads_back && dice.chance(40) {
        keys.push(("verify_every", dice.pick(&["1", "5", "pass"]).into()));
    }
    if dice.chance(20) && keys.iter().all(|(key, _)| *key != "rate") {
        keys.push(dice.pick(&[("read_cap", "150".into()), ("write_cap", "300".into())]));
    }
    if dice.chance(10) {
        keys.push(dice.pick(&[("duplicates", "50".into()), ("drop_cache", "on".into())]));
    }
    let mut toml = toml_of(&keys);
    if reads_back && dice.chance(50) {
        toml += "finding = { kind = 'integrity' }\n";
    }
    let asks_verdict = verify && (read > 0 || reads_back);
    Table { toml, steps: 1, writes: read < 100, reads_back, asks_verdict, ..Table::default() }
}

fn limits_table(dice: &mut Dice) -> Table {
    let duration = millis(dice, 500, 1400);
    let is_impossible = dice.chance(15);
    let read = dice.pick(&[100, 100, 30]);
    let mut toml = format!("duration = '{}'\nread = {read}\n", duration.exact());
    let mut steps = 1;
    if is_impossible {
        steps = dice.pick(&[1, 3]);
        toml += &format!("repeat = {steps}\n");
        // At this depth the drive does 800 IOPS.
        toml += &format!("rate = {}\n", dice.pick(&[920, 2000]));
        toml += "qd = 2\nfinding = { kind = 'limits', at_most = { max = '1s' } }\n";
    } else if dice.chance(20) {
        toml += "add = 'late rate 200 delay 270ms'\nrate = 100\n";
        toml += "finding = { kind = 'limits', stream = 'late', at_least = { read.iops = 0.1 }, at_most = { max = '1s' } }\n";
    } else if dice.chance(30) {
        toml += "finding = { kind = 'limits', stream = 'paced', at_most = { max = '1s' } }\n";
        toml += "[[step.stream]]\nname = 'paced'\nrate = 300\n[[step.stream]]\nqd = 2\nbs = '8k'\nduration = '300ms'\n";
    } else {
        let every = dice.pick(&["250ms", "330ms", "500ms"]);
        steps = 2;
        toml += "rate = 400\nqd = [8, 16]\n";
        toml += &format!("warmup = '{}ms'\n", dice.pick(&[0, 35]));
        toml += &format!(
            "finding = {{ kind = 'limits', every = '{every}', at_least = {{ iops = 345 }}, at_most = {{ max = '1s' }} }}\n"
        );
    }
    Table {
        toml,
        steps,
        writes: read < 100,
        asks_verdict: true,
        limited_for: Some(duration),
        is_impossible,
        ..Table::default()
    }
}

fn power_states_table(dice: &mut Dice) -> Table {
    let (states, steps) = dice.pick(&[("'all'", 3), ("[2, 1]", 2), ("1", 1)]);
    let toml = format!(
        "power_state = {states}\nduration = '{}'\nwarmup = '{}ms'\nfinding = {{ kind = 'power_states' }}\n",
        millis(dice, 20, 700).exact(),
        dice.pick(&[0, 35])
    );
    Table { toml, steps, sets_power_state: true, ..Table::default() }
}

fn table(dice: &mut Dice) -> Table {
    let plain = |toml: &str, writes| Table { toml: toml.into(), steps: 1, writes, ..Table::default() };
    match dice.below(25) {
        22.. => trace_table(dice),
        0 => plain("action = 'purge'\n", true),
        20 => plain("action = 'fresh-file'\n", true),
        21 => Table {
            steps: 6,
            ..plain("read = 0\nsync = [true, false]\nruns = 3\nquote = 'best'\nwarmup = '30ms'\nduration = '120ms'\nfinding = { kind = 'fastest' }\n", true)
        },
        1 => plain("action = 'idle'\nduration = '150ms'\n", false),
        2 | 3 => plain(STAMPED_FILL, true),
        4..9 => limits_table(dice),
        11 => Table {
            toml: "pattern = 'sequential'\nbs = '12k'\npasses = 1\nscan = '1m'\nfinding = { kind = 'surface' }\n".into(),
            steps: 1,
            asks_verdict: true,
            scans: true,
            ..Table::default()
        },
        12 => plain("trim = 100\nbs = '8k'\nqd = 2\nios = 5\n", true),
        15 => plain("ends_with_first = true\n[[step.stream]]\nduration = '3s'\n[[step.stream]]\nread = 0\nios = 90\n", true),
        13 => plain("duration = '1500ms'\nadd = 'writer read 0 hold main.p99=5ms'\n", true),
        14 => plain("action = 'fill'\npattern = 'random'\nbs = '1k'\nthreads = 2\nqd = 2\nspare = 25\n", true),
        9 | 10 => power_states_table(dice),
        _ => load_table(dice),
    }
}

/// Stamps everything twice, does something else, and checks everything: damage has nowhere to hide.
fn stamped_around(dice: &mut Dice) -> Vec<Table> {
    let fill = Table { toml: STAMPED_FILL.into(), steps: 1, writes: true, ..Table::default() };
    let pattern = dice.pick(&["sequential", "random"]);
    let overlap = dice.chance(30);
    let toml = format!(
        "pattern = '{pattern}'\nbs = '4k'\nqd = 4\nthreads = 2\noverlap = {overlap}\npasses = 1\nverify = true\n"
    );
    let check = Table { toml, steps: 1, asks_verdict: true, checks_everything: true, ..Table::default() };
    vec![fill.clone(), fill, load_table(dice), check]
}

fn faults(dice: &mut Dice, start: Nanos) -> Vec<(Nanos, InjectedFault)> {
    let kinds = if dice.chance(50) { &InjectedFault::ALL[..] } else { &InjectedFault::OF_DATA[..] };
    let mut faults = Vec::new();
    for _ in 0..dice.pick(&[0, 0, 0, 1, 1, 1, 3]) {
        let latest = dice.pick(&[30, 300, 1500]);
        faults.push((start + millis(dice, 0, latest), dice.pick(kinds)));
    }
    faults
}

fn work(dice: &mut Dice) -> Work {
    if dice.chance(8) {
        let settings = format!("trace {TRACE}, {}", dice.pick(&["speed 1", "speed 2", "read 100"]));
        let precondition = dice.chance(12).then_some(Precondition::Full);
        return Work::Manual { settings, until_steady: false, precondition };
    }
    if dice.chance(30) {
        let mut keys = shape(dice);
        keys.push(("read", dice.pick(&["0", "50", "100"]).into()));
        keys.push(("verify", dice.chance(60).to_string()));
        keys.push(("trim", dice.pick(&["0", "0", "0", "20"]).into()));
        let settings: Vec<String> = keys.iter().map(|(key, value)| format!("{key} {value}")).collect();
        let method = dice.pick(&[Precondition::Full, Precondition::Fast(Some(Percent(25.0)))]);
        return Work::Manual {
            settings: settings.join(", "),
            until_steady: dice.chance(15),
            precondition: dice.chance(12).then_some(method),
        };
    }
    let mut tables: Vec<Table> = if dice.chance(25) {
        stamped_around(dice)
    } else {
        (0..1 + dice.below(4)).map(|_| table(dice)).collect()
    };
    if dice.chance(20) {
        let toml = "finding = { kind = 'health' }\n".into();
        tables.push(Table { toml, asks_verdict: true, asks_health: true, ..Table::default() });
    }
    Work::Plan { tables, cache_off: dice.chance(30) }
}

fn key(dice: &mut Dice, targets: usize) -> Command {
    let focus = Focus { target: dice.below(targets as u64) as usize, stream: 0 };
    let lines = [
        "read 0",
        "read 50",
        "read 100",
        "verify on",
        "verify off",
        "bs 8k",
        "offset 0 size 100%",
        "ps 1",
        "ps 2",
        "slow 2ms",
        "trim 25",
        "trim 0",
        "add writer read 0 rate 100",
        "add trimmer trim 100 rate 50 delay 200ms",
        "add reader qd 2",
        "writer rate 300",
        "drop writer",
        "drop main",
        "hold p99=5ms",
        "require max<=1s",
        "speed 2",
        "threads auto",
        "trace off",
    ];
    match dice.below(20) {
        0..6 => Command::TogglePause,
        6..8 => Command::Skip { sweep: dice.chance(40) },
        8..11 => Command::HandBack,
        11..14 => Command::Turn(
            focus,
            dice.pick(&[Dial::Qd, Dial::Pattern, Dial::Threads]),
            dice.pick(&[Turn::Up, Turn::Down]),
        ),
        _ => Command::Line(focus, dice.pick(&lines).into()),
    }
}

fn disturbances(dice: &mut Dice, targets: usize) -> Vec<(Nanos, ScriptEvent)> {
    let mut script = Vec::new();
    let mut at = Nanos::ZERO;
    for _ in 0..1 + dice.below(8) {
        // Some come in the same instant.
        if dice.chance(80) {
            at += millis(dice, 1, 700);
        }
        let event = match dice.below(40) {
            0 => ScriptEvent::Signal(libc::SIGUSR1),
            1 => ScriptEvent::Command(OWNER, Command::Stop(None)),
            2 | 3 => {
                ScriptEvent::HostStops(dice.pick(&[Nanos::millis(300), Nanos::secs(3), Nanos::secs(95)]))
            }
            4..8 => ScriptEvent::Intrusion(dice.below(targets as u64) as usize),
            _ => ScriptEvent::Command(OWNER, key(dice, targets)),
        };
        let may_ask = matches!(event, ScriptEvent::Command(..));
        script.push((at, event));
        if may_ask && dice.chance(40) {
            script.push((
                at,
                ScriptEvent::Command(OWNER, Command::Answer(dice.pick(&["write", "yes"]).into())),
            ));
        }
    }
    script
}

impl Scenario {
    pub fn new(dice: &mut Dice) -> Self {
        let work = work(dice);
        let start = dice.pick(&[Nanos::ZERO, Nanos::millis(37), Nanos::secs(58)]);
        let mut targets = Vec::new();
        for _ in 0..dice.pick(&[1, 1, 2, 3]) {
            let faults = faults(dice, start);
            let at = start + millis(dice, 0, 1500);
            let thermometer = match dice.below(20) {
                0 => Thermometer::HotFrom(at),
                1..4 => Thermometer::FalseOnce(at),
                _ => Thermometer::Cool,
            };
            targets.push(TargetSpec {
                is_foreign: dice.chance(25),
                has_smart: dice.chance(85),
                thermometer,
                refuses_format: dice.chance(30),
                faults,
            });
        }
        let is_manual = matches!(work, Work::Manual { .. });
        let duration = dice.chance(if is_manual { 65 } else { 10 }).then(|| millis(dice, 50, 2500));
        let is_undisturbed = dice.chance(30);
        let mut scenario = Self {
            script: if is_undisturbed { Vec::new() } else { disturbances(dice, targets.len()) },
            work,
            targets,
            allow_writes: dice.chance(45),
            in_turn: false,
            duration,
            offset_kib: dice.pick(&[0, 64]),
            size_kib: dice.pick(&[128, 150, 192]),
            start,
            admin_delay: dice.pick(&[Nanos::ZERO, Nanos::millis(30), Nanos::millis(250)]),
            changes_fail: dice.chance(10),
            is_undisturbed,
            resumes_after_stop: dice.chance(60),
            requires: false,
        };
        // All the targets are on one controller.
        let sets_power_state = scenario.tables().iter().any(|table| table.sets_power_state);
        scenario.in_turn = sets_power_state || (scenario.has_end() && dice.chance(25));
        if scenario.has_end() && dice.chance(35) {
            scenario.add_kills(dice);
        }
        scenario.add_screens(dice);
        let is_load = |table: &Table| table.steps > 0 && !table.toml.contains("action");
        scenario.requires = dice.chance(30) && (is_manual || scenario.tables().iter().any(is_load));
        scenario
    }

    fn add_kills(&mut self, dice: &mut Dice) {
        for _ in 0..dice.pick(&[1, 1, 2, 3]) {
            let kill = Kill {
                unrecorded: dice.chance(50).then(|| millis(dice, 0, 700)),
                intrusion: dice.chance(15).then(|| dice.below(self.targets.len() as u64) as usize),
            };
            let latest = dice.pick(&[200, 1200, 3000]);
            self.script.push((millis(dice, 0, latest), ScriptEvent::Kill(kill)));
        }
        self.script.sort_by_key(|(at, _)| *at);
    }

    pub fn precondition(&self) -> Option<Precondition> {
        match self.work {
            Work::Manual { precondition, .. } => precondition,
            Work::Plan { .. } => None,
        }
    }

    /// Every screen leaves in the end, so a run that has an end must reach it by itself.
    fn add_screens(&mut self, dice: &mut Dice) {
        let owner_leaves = self.script.last().map_or(Nanos::ZERO, |(at, _)| *at) + millis(dice, 1, 1500);
        if dice.chance(20) {
            self.script.push((owner_leaves, ScriptEvent::Command(OWNER, Command::Detach)));
            if !self.has_end() {
                self.script.push((owner_leaves + Nanos::SECOND, ScriptEvent::Signal(libc::SIGTERM)));
            }
        }
        self.script.push((owner_leaves, ScriptEvent::Leaves(OWNER)));
        if dice.chance(40) {
            let joins = owner_leaves.scaled(0.5);
            let leaves = joins + millis(dice, 1, 1500);
            self.script.push((joins, ScriptEvent::Joins(VISITOR)));
            self.script.push((leaves, ScriptEvent::Command(VISITOR, Command::Detach)));
            self.script.push((leaves, ScriptEvent::Leaves(VISITOR)));
        }
        self.script.sort_by_key(|(at, _)| *at);
    }

    pub fn has_end(&self) -> bool {
        self.duration.is_some()
            || self.replays_by_hand()
            || !matches!(self.work, Work::Manual { until_steady: false, .. })
    }

    pub fn replays_by_hand(&self) -> bool {
        matches!(&self.work, Work::Manual { settings, .. } if settings.contains(TRACE))
    }

    pub fn tables(&self) -> &[Table] {
        match &self.work {
            Work::Plan { tables, .. } => tables,
            Work::Manual { .. } => &[],
        }
    }
}
