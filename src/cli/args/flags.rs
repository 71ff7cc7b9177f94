//! The groups of flags that `run` is made of, some of which other commands share.

use crate::load::{Stream, parse_spare};
use crate::plan::Precondition;
use crate::record::{Tag, parse_label};
use crate::report::forms::{Form, FormPaths};
use crate::run::{EngineChoice, SensorPolling, WatchOptions};
use crate::steady::{FILLS_FOR_DRIFT, SteadyRule};
use crate::units::{Celsius, Nanos, Percent, SizeOrPercent, parse_number, text};
use anyhow::{Result, bail, ensure};
use clap::{Args, ValueHint};
use std::path::PathBuf;

/// Checked by the same code that reads plans, and kept as text until then.
fn setting(key: &'static str) -> impl Fn(&str) -> Result<String> + Clone + Send + Sync {
    move |typed| match Stream::default().set(key, typed) {
        Ok(()) => Ok(typed.into()),
        Err(error) if typed.contains(',') => {
            bail!("{error}. A sweep over several values goes in a plan: see --plan")
        }
        Err(error) if key == "pattern" => bail!("{error} (for writes, add --read 0)"),
        Err(error) => Err(error),
    }
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Load")]
pub struct LoadFlags {
    /// Replay a session of `watch --capture`, blktrace's files, blkparse's text, an fio iolog or a public CSV trace; with --read 100, only its reads
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    trace: Option<String>,
    /// The disk to replay, where a CSV trace has several
    #[arg(long, value_name = "NAME", requires = "trace")]
    trace_disk: Option<String>,
    /// Replay the trace N times as fast, or with max, as fast as --qd lets it [default: 1]
    #[arg(long, value_name = "N", requires = "trace", allow_negative_numbers = true)]
    speed: Option<String>,
    /// random or sequential; sequential threads each get their own region [default: random]
    #[arg(long, value_parser = setting("pattern"))]
    pattern: Option<String>,
    /// Share of reads [default: 100]
    #[arg(long, value_name = "PCT", value_parser = setting("read"), allow_negative_numbers = true)]
    read: Option<String>,
    /// Share of I/Os that are trims, which destroy data; --read divides the rest [default: 0]
    #[arg(long, value_name = "PCT", value_parser = setting("trim"), allow_negative_numbers = true)]
    trim: Option<String>,
    /// Block size, or a mix like 4k/70:64k/30 [default: 4k]
    #[arg(long, value_name = "SIZE", value_parser = setting("bs"))]
    bs: Option<String>,
    /// I/Os in flight over all threads; with a rate, the ceiling [default: 1, or 256 with a rate]
    #[arg(long, value_name = "N", value_parser = setting("qd"), allow_negative_numbers = true)]
    qd: Option<String>,
    /// Threads, each with its own ring; auto adds them while the processor is the limit [default: 1]
    #[arg(long, value_name = "N|auto", value_parser = setting("threads"), allow_negative_numbers = true)]
    threads: Option<String>,
    /// Total IOPS (50k) or bandwidth (200MB/s), on a schedule that does not wait for the drive
    #[arg(long, value_name = "N", value_parser = setting("rate"), allow_negative_numbers = true)]
    rate: Option<String>,
    /// Turn the rate to the highest that keeps a latency, as p99=1ms; --rate is then its ceiling
    #[arg(long, value_name = "[STREAM.]METRIC=TIME", value_parser = setting("hold"))]
    hold: Option<String>,
    /// Another stream beside the main one, as 'writer read 0 bs 128k rate 50MB/s'; may be repeated
    #[arg(long, value_name = "'NAME KEY VALUE...'")]
    pub add: Vec<String>,
    /// Skew random offsets by this exponent, as 1.2, with the hot blocks scattered over the region
    #[arg(long, value_name = "THETA", value_parser = setting("zipf"), allow_negative_numbers = true)]
    zipf: Option<String>,
    /// even or poisson [default: even]
    #[arg(long, value_name = "KIND", value_parser = setting("arrivals"))]
    arrivals: Option<String>,
    /// Share of written data that is incompressible [default: 100]
    #[arg(long, value_name = "PCT", value_parser = setting("entropy"))]
    entropy: Option<String>,
    /// Alignment of offsets [default: the block size]
    #[arg(long, value_name = "SIZE", value_parser = setting("align"))]
    align: Option<String>,
    /// Make each write durable, as O_DSYNC does
    #[arg(long)]
    dsync: bool,
    /// Flush after every N writes of each thread
    #[arg(long, value_name = "N", value_parser = setting("fdatasync"))]
    fdatasync: Option<String>,
    /// Check what is read against what was written
    #[arg(long)]
    verify: bool,
    /// Go through the page cache, and not direct
    #[arg(long)]
    buffered: bool,
    /// An I/O over this is slow, and part of a spike [default: four times the load's usual tail]
    #[arg(long, value_name = "TIME", value_parser = setting("slow"))]
    slow: Option<String>,
}

impl LoadFlags {
    /// The flags that were given, under their names in plans.
    pub fn given(&self) -> Vec<(&'static str, &str)> {
        let on = |switch: bool| switch.then_some("true");
        let flags = [
            ("trace", self.trace.as_deref()),
            ("trace_disk", self.trace_disk.as_deref()),
            ("speed", self.speed.as_deref()),
            ("pattern", self.pattern.as_deref()),
            ("read", self.read.as_deref()),
            ("trim", self.trim.as_deref()),
            ("hold", self.hold.as_deref()),
            ("zipf", self.zipf.as_deref()),
            ("bs", self.bs.as_deref()),
            ("qd", self.qd.as_deref()),
            ("threads", self.threads.as_deref()),
            ("rate", self.rate.as_deref()),
            ("arrivals", self.arrivals.as_deref()),
            ("entropy", self.entropy.as_deref()),
            ("align", self.align.as_deref()),
            ("fdatasync", self.fdatasync.as_deref()),
            ("slow", self.slow.as_deref()),
            ("dsync", on(self.dsync)),
            ("verify", on(self.verify)),
            ("buffered", on(self.buffered)),
        ];
        flags.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
    }
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Watching")]
pub struct WatchFlags {
    /// Keep each I/O's time, operation, offset and size, for `run --trace` and `export --as trace`; needs root
    #[arg(long, conflicts_with = "no_record")]
    pub capture: bool,
    /// An I/O over this is slow, and part of a spike [default: four times the load's usual tail]
    #[arg(long, value_name = "TIME", value_parser = setting("slow"))]
    pub slow: Option<String>,
}

impl WatchFlags {
    pub fn options(&self) -> Result<WatchOptions> {
        let mut stream = Stream::default();
        if let Some(slow) = &self.slow {
            stream.set("slow", slow)?;
        }
        Ok(WatchOptions { slow: stream.slow, captures: self.capture })
    }
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Region")]
pub struct RegionFlags {
    /// Size of the region, also as a percentage; the size of a file to create [default: all]
    #[arg(long, value_name = "SIZE")]
    pub size: Option<SizeOrPercent>,
    /// Start of the region, also as a percentage [default: 0]
    #[arg(long, value_name = "SIZE")]
    pub offset: Option<SizeOrPercent>,
    /// Run several targets one after another, as for cloud volumes that share a cap
    #[arg(long)]
    pub in_turn: bool,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Ending")]
pub struct EndFlags {
    /// End after this long [default: at q; 10s when headless and nothing else ends the run]
    #[arg(long, value_name = "TIME", value_parser = Nanos::parse_positive, allow_negative_numbers = true)]
    pub duration: Option<Nanos>,
    /// End when IOPS are steady
    #[arg(long)]
    pub until_steady: bool,
    /// Length of a round, for steady state
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = SteadyRule::parse_round)]
    round: Nanos,
    /// No verdict of steady before a load that writes has written its region N times [default: 2, or 1 after a fast preconditioning]
    #[arg(long, value_name = "N", value_parser = parse_number)]
    min_fills: Option<f64>,
    /// No verdict of steady while IOPS change by more than this from one half fill to the next
    #[arg(long, value_name = "PCT|off", default_value = "3%", value_parser = parse_drift_limit)]
    max_drift: DriftLimit,
    /// No verdict of steady before this long
    #[arg(long, value_name = "TIME", default_value = "0")]
    min_duration: Nanos,
}

#[derive(Clone, Copy, Debug)]
struct DriftLimit(Option<Percent>);

fn parse_drift_limit(typed: &str) -> Result<DriftLimit> {
    SteadyRule::parse_max_drift(typed).map(DriftLimit)
}

impl EndFlags {
    pub fn rule(&self, precondition: Option<Precondition>) -> SteadyRule {
        // The fills are there to get past the cliff, which a fast preconditioning has done.
        let is_past_cliff = matches!(precondition, Some(Precondition::Fast(_)));
        let usual_fills = if is_past_cliff { FILLS_FOR_DRIFT } else { SteadyRule::default().min_fills };
        SteadyRule {
            round: self.round,
            min_fills: self.min_fills.unwrap_or(usual_fills),
            has_given_fills: self.min_fills.is_some(),
            fills_spared: if self.min_fills.is_some() {
                0.0
            } else {
                SteadyRule::default().min_fills - usual_fills
            },
            fills_waived: 0.0,
            min_duration: self.min_duration,
            max_drift: self.max_drift.0,
            is_drift_of_writes: false,
        }
    }
}

fn parse_precondition(typed: &str) -> Result<Precondition> {
    text::choose(
        typed,
        "way to precondition",
        &[("full", Precondition::Full), ("fast", Precondition::Fast(None))],
    )
}

fn parse_shorten(typed: &str) -> Result<f64> {
    let by = parse_number(typed)?;
    ensure!((1.0..=1e9).contains(&by), "it must be from 1 to 1G");
    Ok(by)
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Plans")]
pub struct PlanFlags {
    /// Presets to run in turn; `iodyno presets` lists them
    #[arg(long, value_name = "NAME[,NAME...]", value_delimiter = ',')]
    pub preset: Vec<String>,
    /// A plan in TOML, or a .fio job; given again, they run in turn
    #[arg(long, value_name = "FILE", conflicts_with = "preset")]
    pub plan: Vec<PathBuf>,
    /// Set one of the plan's parameters
    #[arg(long, value_name = "KEY=VALUE")]
    pub set: Vec<String>,
    /// Leave out the plan's purge, fills and settling, and say so in the result
    #[arg(long)]
    pub skip_precondition: bool,
    /// Bring the drive to steady state first: full fills it twice and lets it settle; fast writes its flash once and checks that
    #[arg(long, value_name = "full|fast", value_parser = parse_precondition, conflicts_with = "skip_precondition")]
    precondition: Option<Precondition>,
    /// For --precondition fast, the drive's flash beyond its capacity [default: guessed from the capacity]
    #[arg(long, value_name = "PCT", value_parser = parse_spare, allow_negative_numbers = true)]
    spare: Option<Percent>,
    /// Limits that each measured step must meet, as 'iops>=100k,p99.99<=500us,read.max<=10ms'; no plan is needed
    #[arg(long, value_name = "LIST")]
    pub require: Vec<String>,
    /// Divide the plan's durations and byte counts by N, except its fills and passes, and say so in the result
    #[arg(long, value_name = "N", default_value = "1", value_parser = parse_shorten)]
    pub shorten: f64,
    /// Print the steps, the time and the bytes to be written; touch nothing
    #[arg(long)]
    pub dry_run: bool,
}

impl PlanFlags {
    pub fn precondition(&self) -> Result<Option<Precondition>> {
        match (self.precondition, self.spare) {
            (Some(Precondition::Fast(_)), spare) => Ok(Some(Precondition::Fast(spare))),
            (_, Some(_)) => bail!("--spare is for --precondition fast; add that, or leave it out"),
            (method, None) => Ok(method),
        }
    }
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Permission")]
pub struct PermissionFlags {
    /// Needed to write to any device, or to a file that iodyno did not create
    #[arg(long)]
    pub allow_writes: bool,
    /// Needed too for each device that holds a signature or is to be purged: the ID that the refusal prints, as
    /// SERIAL:n1p2
    #[arg(long, value_name = "ID")]
    pub erase: Vec<String>,
    /// Needed to change the write cache or power state of a drive that something else is using
    #[arg(long)]
    pub allow_settings: bool,
}

#[derive(Debug, Default, Args)]
#[command(next_help_heading = "Output")]
pub struct OutputFlags {
    /// Record here, never overwriting [default: a new file under $XDG_STATE_HOME/iodyno]
    #[arg(long, value_name = "FILE")]
    pub record: Option<PathBuf>,
    /// Record nothing
    #[arg(long, conflicts_with = "record")]
    pub no_record: bool,
    /// No screen: progress on stderr, summary on stdout [default: when stdout is no terminal]
    #[arg(long)]
    pub headless: bool,
    /// Headless, with the summary as JSON and nothing else on stdout
    #[arg(long)]
    pub json: bool,
    /// Start a run that has an end, and return the prompt
    #[arg(long, conflicts_with_all = ["headless", "json"])]
    pub detach: bool,
    /// Prometheus text, replaced whole each second
    #[arg(long, value_name = "FILE")]
    pub metrics_file: Option<PathBuf>,
    /// A JSON object for each second of each target, and for each event; - is stdout
    #[arg(long, value_name = "FILE")]
    pub json_lines: Option<PathBuf>,
    /// The session's name in every table and legend
    #[arg(long, value_name = "TEXT", value_parser = parse_label)]
    pub title: Option<String>,
    /// Kept in the session, for `iodyno sessions --tag` and `report --trend`; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = Tag::parse)]
    pub tag: Vec<Tag>,
    #[command(flatten)]
    pub forms: FormFlags,
    #[arg(skip)]
    pub has_witness_on_stdout: bool,
}

#[derive(Debug, Default, Args)]
#[command(next_help_heading = "The report as files")]
pub struct FormFlags {
    /// One page that needs no network; - is stdout
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Markdown, for a ticket or a pull request; - is stdout
    #[arg(long, value_name = "FILE")]
    markdown: Option<PathBuf>,
    /// JUnit XML, with a test case for each verdict; - is stdout
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Each chart as an SVG file in this folder, to which the Markdown links
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    charts: Option<PathBuf>,
}

impl FormFlags {
    pub fn paths(&self) -> FormPaths {
        let mut files = Vec::new();
        for (form, path) in
            [(Form::Html, &self.html), (Form::Markdown, &self.markdown), (Form::Junit, &self.junit)]
        {
            files.extend(path.clone().map(|path| (form, path)));
        }
        FormPaths { files, charts: self.charts.clone() }
    }
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Engine")]
pub struct EngineFlags {
    /// uring; sync, for a thread for each I/O in flight; aio, as libaio; or nvme, for NVMe commands past the block layer [default: uring, or sync where that is blocked]
    #[arg(long, value_name = "KIND", value_parser = parse_engine)]
    pub engine: Option<EngineChoice>,
    /// Poll for completions; the drive needs polled queues
    #[arg(long)]
    pub poll: bool,
    /// Have a kernel thread poll for submissions
    #[arg(long)]
    pub sqpoll: bool,
    /// Pin threads to these processors, as 0-3,8 [default: the drive's NUMA node]
    #[arg(long, value_name = "LIST")]
    pub cpus: Option<String>,
    /// Seed for offsets, arrivals and the simulator [default: a new one each run]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
}

fn parse_engine(typed: &str) -> Result<EngineChoice> {
    let uring = EngineChoice::Uring;
    let sync = EngineChoice::Sync;
    text::choose(
        typed,
        "engine",
        &[
            ("uring", uring),
            ("sync", sync),
            ("aio", EngineChoice::Aio),
            ("libaio", EngineChoice::Aio),
            ("nvme", EngineChoice::Nvme),
            ("io_uring", uring),
        ],
    )
}

fn parse_polling(typed: &str) -> Result<SensorPolling> {
    if ["off", "none", "0"].contains(&text::word(typed).as_str()) {
        return Ok(SensorPolling::Off);
    }
    let interval = typed.parse()?;
    ensure!(interval >= crate::record::TICK, "the least is {}; \"off\" stops polling", crate::record::TICK);
    Ok(SensorPolling::Every(interval))
}

#[derive(Debug, Default, Args)]
#[command(next_help_heading = "Sensors")]
pub struct SensorFlags {
    /// How often the drive's sensors are read, or off [default: 1s; 10s when paused or watching]
    #[arg(long, value_name = "TIME|off", value_parser = parse_polling)]
    pub telemetry_interval: Option<SensorPolling>,
    /// A long-running command that prints watts, one reading a line
    #[arg(long, value_name = "CMD")]
    pub power_cmd: Option<String>,
    /// A hwmon power*_input or energy*_input on the drive's slot
    #[arg(long, value_name = "PATH")]
    pub power_sensor: Option<PathBuf>,
    /// Stop the load at this temperature, and exit 1 [default: the drive's critical limit]
    #[arg(long, value_name = "C")]
    pub max_temp: Option<Celsius>,
}
