//! The command line's definition. Help, man pages and completions all come from it.

use crate::load::Stream;
use crate::run::{EngineChoice, Polling};
use crate::steady::Rule;
use crate::units::{Celsius, Extent, Nanos, parse_number, text};
use anyhow::{Result, ensure};
use clap::{Args, Parser, Subcommand, ValueEnum, ValueHint};
use std::path::PathBuf;

const ABOUT: &str = "A dynamometer for drives: put a load on, turn the dials, read the gauges.

Examples:
  iodyno                                  pick a drive, then a load
  iodyno run                              a live load on a scratch file here
  sudo iodyno run /dev/nvme0n1            the same on a drive, read-only
  iodyno demo                             a simulated SSD going over its write cliff
  iodyno report A.iodyno B.iodyno         two sessions side by side";

const RUN_ABOUT: &str = "Runs a load, live. Nothing is written to a target without permission.

Examples:
  iodyno run --qd 32                      random 4 KiB reads of a scratch file
  iodyno run /dev/nvme0n1 --rate 50k      latency at a fixed rate
  iodyno run /dev/nvme0n1 --preset peak-read
  iodyno run /dev/nvme0n1 --read 0 --qd 64 --until-steady --allow-writes
  iodyno run test.dat --size 8G --plan job.fio --json";

const UNITS: &str = "Sizes are binary in any spelling (4k, 4KiB, 4096). Counts are decimal (10k). In a bandwidth, MB/s is 10^6 \
and MiB/s is 2^20. Times look like 500ms, 90s, 5m or 1h30m.

Exit status: 0 done; 1 it ran and failed; 2 refused, or nothing could run; 128+N after signal N.";

const TEMPLATE: &str = "{about-with-newline}\n{usage-heading} {usage}\n\n{all-args}{after-help}";

#[derive(Debug, Parser)]
#[command(name = "iodyno", version, about = ABOUT, after_help = UNITS, help_template = TEMPLATE, args_override_self = true)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,

    /// Draw with ASCII only, for serial consoles
    #[arg(long, global = true, help_heading = "Screen")]
    pub ascii: bool,

    /// This process is the run behind a screen, which is at the other end of its standard input
    #[arg(long, hide = true)]
    pub serve: bool,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Runs a load, live
    #[command(long_about = RUN_ABOUT, after_help = UNITS, help_template = TEMPLATE, next_line_help = false, args_override_self = true)]
    Run(Box<Run>),
    /// Shows and records somebody else's load, adding none
    Watch(Watch),
    /// Lists drives: model, size, sector, temperature, and what uses each
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Shows the simulated SSD going over its write cliff into steady state
    Demo(Demo),
    /// Lists the presets, or prints one as a plan to edit
    Presets { name: Option<String> },
    /// Lists recordings
    Sessions {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Plays a session back; the latest by default
    Replay {
        /// A file, or a name from `iodyno sessions`
        session: Option<PathBuf>,
    },
    /// Joins a running session, keys and all
    Attach {
        /// A file, or a name from `iodyno sessions`
        session: Option<PathBuf>,
    },
    /// Prints a session's summary; several sessions are compared
    Report(Report),
    /// Prints what a session did, as a plan or an fio job
    Export {
        /// A file, or a name from `iodyno sessions`
        session: PathBuf,
        /// The form to print
        #[arg(long = "as", value_name = "FORM", ignore_case = true)]
        form: Form,
    },
    /// Writes man pages and shell completions into a folder
    Generate {
        #[arg(value_hint = ValueHint::DirPath)]
        folder: PathBuf,
    },
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Form {
    Plan,
    Fio,
}

#[derive(Debug, Args)]
pub struct Report {
    /// Files, or names from `iodyno sessions`; the latest by default
    #[arg(value_name = "SESSION")]
    pub sessions: Vec<PathBuf>,
    /// Print JSON
    #[arg(long, group = "form")]
    pub json: bool,
    /// Print CSV, with a row for each segment and stream
    #[arg(long, group = "form")]
    pub csv: bool,
    /// With --csv, a row for each second
    #[arg(long, requires = "csv")]
    pub per_second: bool,
    /// Write one HTML file that needs no network
    #[arg(long, group = "form", value_name = "FILE")]
    pub html: Option<PathBuf>,
}

#[derive(Debug, Args)]
pub struct Watch {
    /// A block device
    pub device: PathBuf,
    #[command(flatten)]
    pub ending: Ending,
    #[command(flatten)]
    pub output: Output,
    #[command(flatten)]
    pub sensors: Sensors,
}

#[derive(Debug, Args)]
pub struct Demo {
    /// How long it runs
    #[arg(long, value_name = "TIME", default_value = "130s", value_parser = Nanos::parse_positive)]
    pub duration: Nanos,
    /// Seed for the model and the offsets
    #[arg(long, value_name = "N", default_value_t = 1)]
    pub seed: u64,
    #[command(flatten)]
    pub output: Output,
}

#[derive(Debug, Args)]
pub struct Run {
    /// Block devices, files, folders, sim:ssd or sim:null [default: a 1 GiB scratch file here]
    #[arg(value_name = "TARGET")]
    pub targets: Vec<PathBuf>,
    #[command(flatten)]
    pub load: Load,
    #[command(flatten)]
    pub region: Region,
    #[command(flatten)]
    pub ending: Ending,
    #[command(flatten)]
    pub plan: PlanFlags,
    #[command(flatten)]
    pub permission: Permission,
    #[command(flatten)]
    pub output: Output,
    #[command(flatten)]
    pub engine: Engine,
    #[command(flatten)]
    pub sensors: Sensors,
}

/// Checked by the same code that reads plans, and kept as text until then.
fn setting(key: &'static str) -> impl Fn(&str) -> Result<String> + Clone + Send + Sync {
    move |typed| Stream::default().set(key, typed).map(|()| typed.into())
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Load")]
pub struct Load {
    /// random or sequential; sequential threads each get their own region [default: random]
    #[arg(long, value_parser = setting("pattern"))]
    pattern: Option<String>,
    /// Share of reads [default: 100]
    #[arg(long, value_name = "PCT", value_parser = setting("read"), allow_negative_numbers = true)]
    read: Option<String>,
    /// Block size, or a mix like 4k/70:64k/30 [default: 4k]
    #[arg(long, value_name = "SIZE", value_parser = setting("bs"))]
    bs: Option<String>,
    /// I/Os in flight over all threads; with a rate, the ceiling [default: 1, or 256 with a rate]
    #[arg(long, value_name = "N", value_parser = setting("qd"), allow_negative_numbers = true)]
    qd: Option<String>,
    /// Threads, each with its own ring [default: 1]
    #[arg(long, value_name = "N", value_parser = setting("threads"), allow_negative_numbers = true)]
    threads: Option<String>,
    /// Total IOPS (50k) or bandwidth (200MB/s), on a schedule that does not wait for the drive
    #[arg(long, value_name = "N", value_parser = setting("rate"), allow_negative_numbers = true)]
    rate: Option<String>,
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
}

impl Load {
    /// The flags that were given, under their names in plans.
    pub fn given(&self) -> Vec<(&'static str, &str)> {
        let Self { pattern, read, bs, qd, threads, rate, arrivals, entropy, align, fdatasync, .. } = self;
        let values =
            [pattern, read, bs, qd, threads, rate, arrivals, entropy, align, fdatasync].map(Option::as_deref);
        let switches = [self.dsync, self.verify, self.buffered].map(|on| on.then_some("true"));
        let names = [
            "pattern",
            "read",
            "bs",
            "qd",
            "threads",
            "rate",
            "arrivals",
            "entropy",
            "align",
            "fdatasync",
            "dsync",
            "verify",
            "buffered",
        ];
        names
            .into_iter()
            .zip(values.into_iter().chain(switches))
            .filter_map(|(name, value)| Some((name, value?)))
            .collect()
    }
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Region")]
pub struct Region {
    /// Size of the region, also as a percentage; the size of a file to create [default: all]
    #[arg(long, value_name = "SIZE")]
    pub size: Option<Extent>,
    /// Start of the region, also as a percentage [default: 0]
    #[arg(long, value_name = "SIZE")]
    pub offset: Option<Extent>,
    /// Run several targets one after another, as for cloud volumes that share a cap
    #[arg(long)]
    pub in_turn: bool,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Ending")]
pub struct Ending {
    /// End after this long [default: at q; 10s when headless and nothing else ends the run]
    #[arg(long, value_name = "TIME", value_parser = Nanos::parse_positive, allow_negative_numbers = true)]
    pub duration: Option<Nanos>,
    /// End when IOPS are steady
    #[arg(long)]
    pub until_steady: bool,
    /// Length of a round, for steady state
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = Rule::parse_round)]
    round: Nanos,
    /// No verdict of steady before a load that writes has written its region N times
    #[arg(long, value_name = "N", default_value = "2", value_parser = parse_number)]
    min_fills: f64,
    /// No verdict of steady before this long
    #[arg(long, value_name = "TIME", default_value = "0")]
    min_duration: Nanos,
}

impl Ending {
    pub fn rule(&self) -> Rule {
        Rule { round: self.round, min_fills: self.min_fills, min_duration: self.min_duration }
    }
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
    /// A plan in TOML, or a .fio job
    #[arg(long, value_name = "FILE", conflicts_with = "preset")]
    pub plan: Option<PathBuf>,
    /// Set one of the plan's parameters
    #[arg(long, value_name = "KEY=VALUE")]
    pub set: Vec<String>,
    /// Leave out the plan's purge, fills and settling, and say so in the result
    #[arg(long)]
    pub skip_precondition: bool,
    /// Divide the plan's durations and byte counts by N, except its fills, and say so in the result
    #[arg(long, value_name = "N", default_value = "1", value_parser = parse_shorten)]
    pub shorten: f64,
    /// Print the steps, the time and the bytes to be written; touch nothing
    #[arg(long)]
    pub dry_run: bool,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Permission")]
pub struct Permission {
    /// Needed to write to any device, or to a file that iodyno did not create
    #[arg(long)]
    pub allow_writes: bool,
    /// Needed too for each device that holds a signature or is to be purged: its serial number, or its kernel
    /// name if it has none
    #[arg(long, value_name = "ID")]
    pub erase: Vec<String>,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Output")]
pub struct Output {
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
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Engine")]
pub struct Engine {
    /// uring, or sync for a thread for each I/O in flight [default: uring, or sync where that is blocked]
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
    let (uring, sync) = (EngineChoice::Uring, EngineChoice::Sync);
    text::choose(typed, "engine", &[("uring", uring), ("sync", sync), ("io_uring", uring)])
}

fn parse_polling(typed: &str) -> Result<Polling> {
    if ["off", "none", "0"].contains(&text::word(typed).as_str()) {
        return Ok(Polling::Off);
    }
    let interval = typed.parse()?;
    ensure!(interval >= crate::record::TICK, "the least is {}; \"off\" stops polling", crate::record::TICK);
    Ok(Polling::Every(interval))
}

#[derive(Debug, Default, Args)]
#[command(next_help_heading = "Sensors")]
pub struct Sensors {
    /// How often the drive's sensors are read, or off [default: 1s; 10s when paused or watching]
    #[arg(long, value_name = "TIME|off", value_parser = parse_polling)]
    pub telemetry_interval: Option<Polling>,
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
