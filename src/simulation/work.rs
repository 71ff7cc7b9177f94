//! What a run is asked to do, and how a user would write that: as flags, a plan, fio jobs or a watch.

use super::dice::Dice;
use crate::units::Nanos;

/// Stands for the path of the trace that [`trace`] gives.
pub const TRACE: &str = "TRACE";
pub const TRACED_READS: usize = 144;
/// Only a stream beside a step's own has blocks of this size, by which the drive's log tells the two apart.
pub const SIDE_BLOCK: usize = 2048;
pub const ROUND: Nanos = Nanos::millis(200);
pub const INTEGRITY: &str = "finding = { kind = 'integrity' }";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Figure {
    Iops,
    MeanMs,
    MedianMs,
    MaxMs,
    ReadMaxMs,
    Watts,
}

/// IOPS must be at least the bound, and the others at most.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct AskedLimit(pub Figure, pub f64);

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Action {
    #[default]
    Load,
    Fill,
    Purge,
    FreshFile,
    Idle,
    /// It only asks for a verdict on health.
    Health,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum End {
    /// Its action, its trace, its streams or the operator ends it.
    #[default]
    Unstated,
    Time(Nanos),
    Ios(usize),
    Passes(usize),
    Steady,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Repeat {
    #[default]
    Once,
    /// With the words that ask for so many.
    Times(usize, &'static str),
    UntilSteady,
    Search,
    /// Rates that rise until the drive misses them, for each of two loads.
    Ladders,
}

/// One table of a plan.
#[derive(Clone, Debug, Default)]
pub struct Asked {
    pub action: Action,
    /// Those of its own stream.
    pub keys: Vec<(&'static str, String)>,
    pub end: End,
    pub warmup: Option<Nanos>,
    pub repeat: Repeat,
    /// A second stream, as `--add` takes it.
    pub side: Option<&'static str>,
    pub limits: Vec<AskedLimit>,
    pub every: Option<Nanos>,
    /// Its limits are a finding, and not its `require`.
    pub has_finding: bool,
    pub read_back: bool,
    /// Further lines of its table.
    pub more: &'static str,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    Flags,
    Plan,
    Fio,
    Watch,
}

#[derive(Clone, Debug)]
pub struct Work {
    pub form: Form,
    pub tables: Vec<Asked>,
    pub required: Vec<AskedLimit>,
    pub cache_off: bool,
    pub precondition: Option<&'static str>,
    /// Tables before and after the others, which `--precondition` replaces.
    pub own_fills: [&'static str; 2],
    /// A last table that asks for a verdict, and that the target cannot run.
    pub left_out: Option<String>,
    /// Of the whole plan.
    pub duration: Option<Nanos>,
}

/// 1.2 s of every kind of I/O, of which some lie beyond any region and some are in no whole sectors.
pub fn trace() -> String {
    let mut log = String::from("fio version 3 iolog\n");
    for number in 0..240 {
        let action = ["read", "write", "read", "read", "trim"][number % 5];
        let len = [4096, 700, 12_288][number % 3];
        log += &format!("{} f {action} {} {len}\n", number * 5000, number * number * 300);
        if number % 50 == 7 {
            log += &format!("{} f sync 0 0\n", number * 5000);
        }
    }
    log
}

/// Each limit as its metric, its sign and its value.
fn spelled(limits: &[AskedLimit]) -> impl Iterator<Item = (&'static str, &'static str, String)> {
    limits.iter().map(|AskedLimit(figure, bound)| match figure {
        Figure::Iops => ("iops", ">=", bound.to_string()),
        Figure::MeanMs => ("mean", "<=", format!("{bound}ms")),
        Figure::MedianMs => ("p50", "<=", format!("{bound}ms")),
        Figure::MaxMs => ("max", "<=", format!("{bound}ms")),
        Figure::ReadMaxMs => ("read.max", "<=", format!("{bound}ms")),
        Figure::Watts => ("watts", "<=", bound.to_string()),
    })
}

fn as_required(limits: &[AskedLimit]) -> String {
    spelled(limits)
        .map(|(metric, sign, value)| format!("{metric}{sign}{value}"))
        .collect::<Vec<_>>()
        .join(",")
}

impl Asked {
    /// From `"qd 8, bs 4k"`.
    fn of(action: Action, settings: &'static str, end: End) -> Self {
        let mut asked = Self { action, end, ..Self::default() };
        for (key, value) in settings.split(", ").filter_map(|setting| setting.split_once(' ')) {
            asked.set(key, value);
        }
        asked
    }

    fn set(&mut self, key: &'static str, value: impl ToString) {
        self.keys.retain(|(known, _)| *known != key);
        self.keys.push((key, value.to_string()));
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.keys.iter().find(|(known, _)| *known == key).map(|(_, value)| value.as_str())
    }

    pub fn number(&self, key: &str) -> Option<f64> {
        self.get(key)?.parse().ok()
    }

    /// One that it must keep. Under a hold, a rate is only a ceiling.
    pub fn rate(&self) -> Option<f64> {
        self.number("rate").filter(|_| self.get("hold").is_none())
    }

    /// Of the stream that is turned.
    pub fn ceiling(&self) -> Option<f64> {
        let Some(side) = self.side else { return self.number("rate") };
        side.split(' ').skip_while(|word| *word != "rate").nth(1)?.parse().ok()
    }

    pub fn hold(&self) -> Option<AskedLimit> {
        let (subject, limit) = self.get("hold").or(self.side)?.split_once('=')?;
        let figure = if subject.ends_with("max") { Figure::MaxMs } else { Figure::MedianMs };
        Some(AskedLimit(figure, limit.strip_suffix("ms")?.parse().ok()?))
    }

    /// No I/O is that quick.
    pub fn has_hopeless_hold(&self) -> bool {
        self.hold().is_some_and(|limit| limit.1 < 1.0)
    }

    pub fn verifies(&self) -> bool {
        self.get("verify").is_some()
    }

    pub fn reads(&self) -> bool {
        self.action == Action::Load && self.number("read") != Some(0.0) && self.number("trim") != Some(100.0)
    }

    pub fn changes_target(&self) -> bool {
        let is_whole_trace = self.get("trace").is_some() && self.get("read").is_none();
        matches!(self.action, Action::Fill | Action::Purge | Action::FreshFile)
            || self.number("read").is_some_and(|share| share < 100.0)
            || self.get("trim").is_some()
            || self.side.is_some_and(|side| side.contains("read 0"))
            || is_whole_trace
    }

    pub fn asks_verdict(&self) -> bool {
        let checks_data = self.verifies() && (self.reads() || self.read_back);
        let has_own_verdict =
            self.action == Action::Health || self.get("scan").is_some() || self.more == INTEGRITY;
        checks_data || has_own_verdict || !self.limits.is_empty() || self.repeat == Repeat::Search
    }

    fn as_table(&self, number: usize) -> String {
        let mut lines = vec!["[[step]]".to_owned()];
        lines.push(match self.action {
            Action::Health => return "[[step]]\nfinding = [{ kind = 'health' }, { kind = 'logs' }]\n".into(),
            Action::Load => format!("label = 't{number}'"),
            Action::FreshFile => format!("label = 't{number}'\naction = 'fresh-file'"),
            action => format!("label = 't{number}'\naction = '{action:?}'"),
        });
        lines.extend(self.keys.iter().map(|(key, value)| format!("{key} = '{value}'")));
        lines.push(match self.end {
            End::Unstated => String::new(),
            End::Time(time) => format!("duration = '{}'", time.exact()),
            End::Ios(ios) => format!("ios = {ios}"),
            End::Passes(passes) => format!("passes = {passes}"),
            End::Steady => "until_steady = true".into(),
        });
        lines.push(match self.repeat {
            Repeat::Once => String::new(),
            Repeat::Times(_, words) => words.into(),
            Repeat::UntilSteady => {
                "repeat = 'until-steady'\nmax_rounds = 7\ntrack = [{ metric = 'iops' }]".into()
            }
            Repeat::Ladders => format!("{}\nrate = [{{ from = 250, factor = 2 }}]", self.more),
            Repeat::Search => "search = { dial = 'rate', from = 300, to = 4800, within = '25%' }".into(),
        });
        lines.extend(self.warmup.map(|time| format!("warmup = '{}'", time.exact())));
        lines.extend(self.side.map(|side| format!("add = '{side}'")));
        lines.extend(self.read_back.then(|| "read_back = true".into()));
        if self.has_finding {
            lines.push("finding.kind = 'limits'".into());
            lines.extend(self.every.map(|every| format!("finding.every = '{}'", every.exact())));
            for (metric, sign, value) in spelled(&self.limits) {
                lines.push(format!(
                    "finding.{}.{metric} = '{value}'",
                    if sign == ">=" { "at_least" } else { "at_most" }
                ));
            }
        } else if !self.limits.is_empty() {
            lines.push(format!("require = '{}'", as_required(&self.limits)));
        }
        lines.extend((self.repeat != Repeat::Ladders).then(|| self.more.into()));
        lines.join("\n") + "\n"
    }

    fn as_flags(&self) -> Vec<String> {
        let flag = |(key, value): &(&str, String)| {
            if *key == "verify" { "--verify".into() } else { format!("--{key}={value}") }
        };
        let mut flags: Vec<String> = self.keys.iter().map(flag).collect();
        flags.extend(self.side.map(|side| format!("--add={side}")));
        match self.end {
            End::Time(time) => flags.push(format!("--duration={}", time.exact())),
            End::Steady => flags.push("--until-steady".into()),
            _ => {}
        }
        flags
    }

    fn as_job(&self, number: usize) -> String {
        let mode = if self.reads() { "randread" } else { "randwrite" };
        let depth = if self.get("threads").is_some() { "numjobs" } else { "iodepth" };
        let mut job = format!("[t{number}]\nstonewall\nrw={mode}\n{depth}={}\n", self.get("qd").unwrap());
        match self.end {
            End::Time(time) => job += &format!("time_based\nruntime={}ms\n", time.0 / 1_000_000),
            End::Ios(ios) => job += &format!("number_ios={ios}\n"),
            _ => {}
        }
        job.extend(self.warmup.map(|time| format!("ramp_time={}ms\n", time.0 / 1_000_000)));
        job.extend(self.verifies().then_some("verify=crc32c\n"));
        job.extend(self.limits.iter().map(|limit| format!("max_latency={}ms\n", limit.1)));
        job
    }
}

fn any_end(dice: &mut Dice) -> End {
    match dice.below(4) {
        0 => End::Passes(dice.pick(&[1, 2])),
        1 => End::Ios(1 + dice.below(300) as usize),
        _ => End::Time(dice.millis(20, 1300)),
    }
}

/// One that flags can give, and that fits every region.
fn any_load(dice: &mut Dice) -> Asked {
    let mut load = Asked { end: End::Time(dice.millis(50, 2500)), ..Asked::default() };
    let threads = if dice.wants("threads", 60) { dice.pick(&[2, 3]) } else { 1 };
    load.set("pattern", dice.pick(&["random", "sequential"]));
    load.set("bs", dice.pick(&["512", "4k", "4k", "12k"]));
    load.set("threads", if dice.wants("auto threads", 40) { "auto".into() } else { threads.to_string() });
    load.set("qd", threads + dice.below(4));
    load.set("read", dice.pick(&[0, 0, 50, 100]));
    if dice.wants("rates", 50) {
        load.set("rate", dice.pick(&[20, 200]));
    }
    if dice.chance(60) {
        load.set("verify", true);
    }
    if load.changes_target() && dice.wants("trims", 40) {
        load.set("trim", 30);
    }
    load
}

fn planned_load(dice: &mut Dice) -> Asked {
    let mut load = Asked { end: any_end(dice), ..any_load(dice) };
    if load.number("rate").is_some() && !matches!(load.end, End::Time(_)) {
        load.set("rate", 200);
    }
    load.read_back = load.verifies() && load.changes_target() && dice.chance(75);
    load.warmup = dice.wants("warm-ups", 60).then(|| dice.millis(10, 500));
    if dice.wants("parts", 50) {
        load.set("offset", dice.pick(&["0", "16k", "50k"]));
        load.set("size", dice.pick(&["40k", "64k", "70k"]));
        if load.number("threads") > Some(1.0) && dice.chance(40) {
            for (key, value) in [("offset", "0"), ("size", "38k"), ("stride", "40k")] {
                load.set(key, value);
            }
        }
    }
    let (key, value) = match dice.below(14) {
        0 | 9 if !load.verifies() => ("bs", "r512/100:w4k/50:w12k/50"),
        0 | 9 if load.changes_target() && load.get("rate").is_none() => ("bs", "1k/30:1536/40:2k/30"),
        1 if !load.verifies() && load.get("pattern") == Some("random") => ("zipf", "1.1"),
        2 => ("fdatasync", "7"),
        3 => ("end_fsync", "on"),
        4 | 5 if load.read_back => ("verify_every", dice.pick(&["1", "5", "pass"])),
        6 | 7 if load.verifies() && load.get("trim").is_some() => ("entropy", "100"),
        6 | 7 if load.get("rate").is_none() => dice.pick(&[("read_cap", "150"), ("write_cap", "300")]),
        8 => dice.pick(&[("duplicates", "50"), ("drop_cache", "on"), ("reap_batch", "1")]),
        _ => ("entropy", "100"),
    };
    load.set(key, value);
    let is_drawn_freely =
        load.get("pattern") == Some("random") && (key == "zipf" || (key == "bs" && !load.verifies()));
    if is_drawn_freely && key == "bs" && load.get("rate").is_none() && dice.chance(50) {
        load.set("random_map", "on");
    }
    let is_verified_mix = load.verifies() && load.reads() && load.changes_target();
    if matches!(load.end, End::Passes(_)) && (is_drawn_freely || is_verified_mix) {
        load.end = End::Ios(40);
    }
    if load.get("pattern") == Some("sequential") && !load.verifies() && key == "entropy" {
        load.set("backward", dice.chance(40));
    }
    if load.read_back && dice.chance(50) {
        load.more = INTEGRITY;
    }
    load
}

/// At QD 2 the drive does 800 IOPS, with a mean of 2.5 ms, until it slows to a third.
fn any_limits(dice: &mut Dice) -> Vec<AskedLimit> {
    use Figure::*;
    let others = [(Iops, 100.0), (Iops, 345.0), (Iops, 650.0), (MeanMs, 3.5), (MedianMs, 5.0), (MeanMs, 2.0)];
    let (figure, bound) = if dice.wants("meters", 40) { (Watts, 8.0) } else { dice.pick(&others) };
    let both = [AskedLimit(MaxMs, 1000.0), AskedLimit(figure, bound)];
    both[..dice.pick(&[1, 2, 2])].to_vec()
}

/// Long enough to come to rest, and to be upset there.
fn hold_for_long(dice: &mut Dice, load: &mut Asked) {
    load.limits.truncate(1);
    load.end = End::Time(dice.millis(3000, 18_000));
    match dice.below(6) {
        0 => load.side = Some("side bs 2k qd 1 hold main.p50=9ms"),
        1 => load.side = Some("side bs 2k qd 1 rate 250 hold main.p50=9ms"),
        2 => load.side = Some("side bs 2k qd 2 rate 400 hold main.p50=5ms"),
        3 => {
            load.limits.clear();
            load.set("rate", 4);
            load.side = Some("side bs 2k rate 100 hold main.max=9ms");
            load.end = End::Time(dice.millis(8000, 25_000));
        }
        _ => {
            load.set("hold", dice.pick(&["p50=5ms", "p50=500ms"]));
            load.set("threads", dice.pick(&[1, 2]));
            if dice.chance(50) {
                load.set("rate", 400);
            }
            if dice.chance(30) {
                load.set("arrivals", "poisson");
            }
        }
    }
}

fn limited_load(dice: &mut Dice, may_be_plan_only: bool) -> Asked {
    let mut load = Asked::of(Action::Load, "qd 2", End::Time(dice.millis(300, 1400)));
    load.set("read", dice.pick(&[100, 100, 30, 0]));
    load.limits = any_limits(dice);
    if load.limits.iter().any(|limit| limit.0 == Figure::Watts) {
        load.end = End::Time(dice.millis(1500, 4000));
    }
    match dice.pick_wanted(&[
        "paced",
        "outpaced",
        "steady",
        "late stream",
        "hold",
        "hopeless hold",
        "worked hold",
        "long hold",
        "weights",
        "plain",
    ]) {
        Some("paced") => load.set("rate", 400),
        Some("outpaced") => load.set("rate", dice.pick(&[835, 920, 2000])),
        Some("steady") => {
            load.end = End::Steady;
            if dice.chance(20) {
                load.set("duration", "450ms");
            }
        }
        Some("worked hold") if may_be_plan_only => {
            load.set("hold", "p50=500ms");
            load.end = End::Ios(dice.pick(&[400, 2500]));
            return load;
        }
        Some("long hold") => {
            hold_for_long(dice, &mut load);
            return load;
        }
        Some("weights") if may_be_plan_only => {
            load.set("weight", dice.pick(&[1, 3]));
            load.side = Some("side bs 2k qd 2 weight 1");
        }
        Some("late stream") => load.side = Some("side bs 2k rate 200 delay 270ms"),
        Some(hold @ ("hold" | "hopeless hold")) => {
            load.end = End::Time(dice.millis(1000, 9000));
            load.side = Some(if hold == "hold" {
                "side bs 2k hold main.p50=9ms"
            } else {
                "side bs 2k hold main.p50=0.5ms"
            });
        }
        _ => {}
    }
    if !may_be_plan_only {
        return load;
    }
    load.has_finding = dice.chance(50);
    load.warmup = dice.wants("warm-ups", 50).then(|| dice.millis(10, 300));
    let is_plain = load.side.is_none() && load.end != End::Steady;
    match dice.pick_wanted(&[
        "repeats",
        "runs",
        "periods",
        "rounds",
        "search",
        "ladders",
        "first ends",
        "once",
    ]) {
        Some("repeats") if is_plain => load.repeat = Repeat::Times(3, "repeat = 3"),
        Some("runs") if is_plain => load.repeat = Repeat::Times(2, "runs = 2\nquote = 'best'"),
        Some("periods")
            if load.has_finding
                && let End::Time(time) = load.end =>
        {
            load.every = Some(Nanos::millis(dice.pick(&[250, 330, 2000])).min(time));
            if is_plain && dice.chance(30) {
                load.set("ios", 100);
            }
        }
        Some("rounds") if is_plain => {
            load.repeat = Repeat::UntilSteady;
            if load.number("read") == Some(0.0) && dice.chance(50) {
                load.set("min_fills", 100);
            }
        }
        Some("ladders") if is_plain => {
            load.repeat = Repeat::Ladders;
            load.keys.retain(|(key, _)| *key == "read");
            load.warmup = None;
            load.more = dice.pick(&["qd = [1, 2]", "qd = 2\nwarmup = ['20ms', '40ms']"]);
        }
        Some("search") if is_plain => load.repeat = Repeat::Search,
        Some("first ends") if is_plain => {
            load.end = End::Unstated;
            load.set("ios", dice.pick(&[40, 400]));
            load.side = Some("side bs 2k rate 200 delay 270ms");
            load.more = "ends_with_first = true";
        }
        _ => {}
    }
    load
}

fn replay(dice: &mut Dice) -> Asked {
    let mut load = Asked::of(Action::Load, "trace TRACE", End::Unstated);
    load.set("speed", dice.pick(&[1, 3]));
    if dice.chance(40) {
        load.set("read", 100);
    }
    load
}

fn stamped_fill() -> Asked {
    Asked::of(Action::Fill, "bs 12k, qd 3, verify true", End::Unstated)
}

fn any_table(dice: &mut Dice) -> Asked {
    let short = End::Time(dice.millis(20, 700));
    let kinds = [
        "loads",
        "limits",
        "limits",
        "replays",
        "purges",
        "rests",
        "fills",
        "scans",
        "power states",
        "trimmers",
        "write levels",
    ];
    match dice.pick_wanted(&kinds) {
        Some("limits") => limited_load(dice, true),
        Some("replays") => Asked {
            warmup: dice.pick(&[None, Some(Nanos::millis(100)), Some(Nanos::secs(2))]),
            ..replay(dice)
        },
        Some("purges") => Asked::of(dice.pick(&[Action::Purge, Action::FreshFile]), "", End::Unstated),
        Some("rests") => Asked::of(Action::Idle, "", short),
        Some("fills") if dice.chance(15) => {
            Asked::of(Action::Fill, "bs 4k, qd 1, passes 1", End::Time(Nanos::micros(500)))
        }
        Some("fills") if dice.chance(70) => stamped_fill(),
        Some("fills") => {
            Asked::of(Action::Fill, "pattern random, bs 1k, threads 2, qd 2, spare 25", End::Unstated)
        }
        Some("scans") => Asked {
            more: "finding = { kind = 'surface' }",
            ..Asked::of(Action::Load, "pattern sequential, bs 12k, scan 1m", End::Passes(1))
        },
        Some("power states") => Asked {
            repeat: dice
                .pick(&[Repeat::Times(3, "power_state = 'all'"), Repeat::Times(2, "power_state = [2, 1]")]),
            more: "finding = { kind = 'power_states' }",
            ..Asked::of(Action::Load, "qd 1", short)
        },
        Some("write levels") => Asked {
            more: "finding = { kind = 'slc_cache' }",
            ..Asked::of(
                Action::Load,
                "read 0, pattern sequential, bs 4k, qd 2",
                End::Time(dice.millis(900, 4000)),
            )
        },
        Some("trimmers") => Asked::of(Action::Load, "trim 100, bs 8k, qd 2, threads auto", End::Ios(5)),
        _ => planned_load(dice),
    }
}

/// Stamps everything twice, does something else, and checks everything: damage has nowhere to hide.
fn stamped_around(dice: &mut Dice) -> Vec<Asked> {
    let mut check = Asked::of(Action::Load, "bs 4k, qd 4, threads 2, verify true", End::Passes(1));
    check.set("pattern", dice.pick(&["sequential", "random"]));
    check.set("overlap", dice.chance(30));
    vec![stamped_fill(), stamped_fill(), planned_load(dice), check]
}

/// Stamps everything, and asks for a verdict on it after a load that may check only some.
fn stamped_and_sampled(dice: &mut Dice) -> Vec<Asked> {
    let mut load = planned_load(dice);
    if dice.chance(20) {
        load = Asked::of(
            Action::Load,
            "bs 4k, qd 2, pattern sequential, verify true",
            End::Time(dice.millis(500, 900)),
        );
        load.set("align", dice.pick(&["4k", "8k"]));
    }
    vec![stamped_fill(), Asked { more: INTEGRITY, ..load }]
}

/// A sweep of two depths, and a load at a share of its best.
fn peak_and_share(dice: &mut Dice) -> Vec<Asked> {
    let time = End::Time(dice.millis(200, 900));
    let peak = Asked { repeat: Repeat::Times(2, "qd = [1, 2]"), ..Asked::of(Action::Load, "", time) };
    let limits = vec![AskedLimit(Figure::MaxMs, 1000.0)];
    vec![peak, Asked { limits, ..Asked::of(Action::Load, "qd 2, rate 25% of t0", time) }]
}

fn left_out_table(dice: &mut Dice) -> String {
    let ask = dice.pick(&[
        "duration = 0.2\nsearch = { dial = 'rate', from = 100 }",
        "until_steady = true\nmust_settle = true",
        "ios = 9\nverify = true",
        "ios = 9\nrequire = 'max<=9s'",
    ]);
    let why = dice.pick(&["only_if = 'preconditioning'", "bs = 256\nsmall_blocks = 'skip'"]);
    format!("[[step]]\n{ask}\n{why}\n")
}

fn fio_job(dice: &mut Dice) -> Asked {
    let mut job =
        Asked { end: dice.pick(&[End::Ios(25), End::Time(Nanos::millis(600))]), ..Asked::default() };
    job.set("read", dice.pick(&[0, 100]));
    job.set("qd", dice.pick(&[1, 3]));
    if job.changes_target() && job.end == End::Ios(25) && dice.chance(60) {
        job.set("verify", true);
        job.read_back = true;
    } else if job.end != End::Ios(25) {
        if job.get("qd") == Some("3") && dice.chance(60) {
            job.set("threads", 3);
        }
        job.warmup = dice.wants("warm-ups", 50).then(|| dice.millis(10, 300));
        job.limits.extend(dice.chance(50).then_some(AskedLimit(Figure::MaxMs, 1000.0)));
    }
    job
}

impl Work {
    pub fn new(dice: &mut Dice) -> Self {
        let form = [(55, Form::Plan), (87, Form::Flags), (97, Form::Fio), (100, Form::Watch)];
        let draw = dice.below(100);
        let form = form.into_iter().find(|(below, _)| draw < *below).unwrap().1;
        let tables = match form {
            Form::Flags | Form::Plan if dice.chance(4) => {
                let mut load =
                    Asked { limits: any_limits(dice), ..Asked::of(Action::Load, "qd 2", End::Unstated) };
                hold_for_long(dice, &mut load);
                vec![load]
            }
            Form::Flags if dice.wants("replays", 25) => vec![replay(dice)],
            Form::Flags if dice.chance(45) => vec![limited_load(dice, false)],
            Form::Flags => vec![any_load(dice)],
            Form::Plan if dice.chance(20) => stamped_around(dice),
            Form::Plan if dice.chance(8) => stamped_and_sampled(dice),
            Form::Plan if dice.chance(5) => peak_and_share(dice),
            Form::Plan => (0..1 + dice.below(3)).map(|_| any_table(dice)).collect(),
            Form::Fio => (0..1 + dice.below(3)).map(|_| fio_job(dice)).collect(),
            Form::Watch => vec![Asked::of(Action::Load, "", End::Time(dice.millis(200, 2500)))],
        };
        let mut work = Self {
            form,
            tables,
            required: Vec::new(),
            cache_off: false,
            precondition: None,
            own_fills: [""; 2],
            left_out: None,
            duration: None,
        };
        let is_one_limited_load = matches!(work.tables.as_slice(), [only] if !only.limits.is_empty() && matches!(only.repeat, Repeat::Once));
        let first = &mut work.tables[0];
        if form == Form::Flags {
            first.read_back = first.verifies() && first.changes_target();
            work.required = std::mem::take(&mut first.limits);
            if matches!(first.end, End::Time(_)) && dice.wants("no end", 50) {
                first.end = End::Unstated;
            }
            work.precondition = dice
                .wants("preconditioning", 25)
                .then(|| dice.pick(&["--precondition=full", "--precondition=fast --spare=25"]));
        } else if form == Form::Plan && is_one_limited_load && dice.wants("preconditioning", 30) {
            let fill = "[[step]]\naction = 'fill'\n";
            work.own_fills = dice.pick(&[[fill, ""], ["", fill]]);
            work.precondition = Some("--precondition=full");
        } else if form == Form::Plan {
            work.cache_off = dice.wants("cache off", 50);
            work.left_out = dice.wants("steps left out", 8).then(|| left_out_table(dice));
            work.duration = dice.wants("deadlines", 20).then(|| dice.millis(50, 2500));
            work.tables
                .extend(dice.wants("health", 40).then(|| Asked::of(Action::Health, "", End::Unstated)));
        }
        let has_load =
            work.tables.iter().any(|table| table.action == Action::Load && table.repeat != Repeat::Search);
        if form != Form::Watch && has_load && work.required.is_empty() && dice.wants("--require", 50) {
            work.required.push(AskedLimit(Figure::MaxMs, 1000.0));
        }
        let reads_as_it_writes = |table: &Asked| {
            let has_interval = table.number("verify_every").is_some() && table.changes_target();
            has_interval && table.verifies() && table.get("trim").is_none()
        };
        if form == Form::Plan && has_load && work.tables.iter().any(reads_as_it_writes) && dice.chance(50) {
            work.required.push(AskedLimit(Figure::ReadMaxMs, dice.pick(&[0.5, 1000.0])));
        }
        work
    }

    pub fn has_end(&self) -> bool {
        self.form != Form::Flags
            || self.tables[0].end != End::Unstated
            || self.tables[0].get("trace").is_some()
    }

    pub fn sets_power_state(&self) -> bool {
        self.tables.iter().any(|table| table.more.contains("power_states"))
    }

    pub fn needs_meter(&self) -> bool {
        let mut limits = self.tables.iter().flat_map(|table| &table.limits).chain(&self.required);
        limits.any(|limit| limit.0 == Figure::Watts)
    }

    /// The words of the command that say what to do, and what its plan or job file holds.
    pub fn spelled(&self, file: &str) -> (Vec<String>, String) {
        let mut words = Vec::new();
        let mut text = String::new();
        match self.form {
            Form::Flags | Form::Watch => words = self.tables[0].as_flags(),
            Form::Plan => {
                words.push(format!("--plan={file}.toml"));
                text.extend(self.cache_off.then_some("write_cache = 'off'\n"));
                text += self.own_fills[0];
                text.extend(self.tables.iter().enumerate().map(|(number, table)| table.as_table(number)));
                text += self.own_fills[1];
                text.extend(self.left_out.clone());
            }
            Form::Fio => {
                words.extend(["--output-format=json".into(), format!("{file}.fio")]);
                text += "[global]\nioengine=io_uring\ndirect=1\n";
                text.extend(self.tables.iter().enumerate().map(|(number, table)| table.as_job(number)));
            }
        }
        words.extend(
            (!self.required.is_empty()).then(|| format!("--require={}", as_required(&self.required))),
        );
        words.extend(self.precondition.into_iter().flat_map(|flags| flags.split(' ')).map(String::from));
        words.extend(self.duration.map(|time| format!("--duration={}", time.exact())));
        (words, text)
    }
}
