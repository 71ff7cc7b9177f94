//! The command line's definition. Help, man pages and completions all come from it.

mod flags;
mod powercut;

pub use flags::{EndFlags, EngineFlags, FormFlags, OutputFlags, PermissionFlags, PlanFlags, SensorFlags};

pub use powercut::{FileVersion, Part, PowercutArgs, UNFIT_FOR_POWERCUT};

use flags::{LoadFlags, RegionFlags, WatchFlags};

use crate::compare::GateLimits;
use crate::record::{Tag, parse_label};
use crate::units::{Bytes, Nanos};
use clap::{ArgGroup, Args, Parser, Subcommand, ValueEnum, ValueHint};
use std::path::PathBuf;

const ABOUT: &str = "A dynamometer for drives: put a load on, turn the dials, read the gauges.

Examples:
  iodyno                                  pick a question, then a drive
  iodyno watch                            which drive is busy?
  iodyno run                              a live load on a scratch file here
  sudo iodyno run /dev/nvme0n1            the same on a drive, read-only
  sudo iodyno health /dev/nvme0n1         is this drive sound?
  iodyno demo                             a simulated SSD going over its write cliff
  iodyno report A.iodyno B.iodyno         two sessions side by side";

const RUN_ABOUT: &str = "Runs a load, live. Nothing is written to a target without permission.

Examples:
  iodyno run --qd 32                      random 4 KiB reads of a scratch file
  iodyno run /dev/nvme0n1 --rate 50k      latency at a fixed rate
  iodyno run /dev/nvme0n1 --preset peak-read
  iodyno run /dev/nvme0n1 --read 0 --qd 64 --until-steady --allow-writes
  iodyno run /dev/nvme1n1 --trace db.iodyno --speed 2 --allow-writes
  iodyno run test.dat --size 8G --plan job.fio --json";

const FIO_ABOUT: &str = "Runs an fio command line, live or headless. A --filename or --directory that is typed here outweighs a \
job file's, and nothing is written without permission. Through a link named fio, iodyno stands in for fio.

These flags of `iodyno run` may stand among the arguments: those for permission, output, the engine and the sensors, \
and --dry-run, --in-turn, --set and --require.

Examples:
  iodyno fio --name=test --rw=randread --size=1G --direct=1 --runtime=10 --time_based
  sudo iodyno fio --filename=/dev/nvme0n1 job.fio --allow-writes
  iodyno fio --directory=/mnt/data job.fio --output-format=json --output=result.json";

const UNITS: &str = "Sizes are binary in any spelling (4k, 4KiB, 4096). Counts are decimal (10k). In a bandwidth, MB/s is 10^6 \
and MiB/s is 2^20. Times look like 500ms, 90s, 5m or 1h30m.

Exit status: 0 done; 1 it failed, or was not judged; 2 refused, or nothing could run; 128+N after signal N.";

const TEMPLATE: &str = "{about-with-newline}\n{usage-heading} {usage}\n\n{all-args}{after-help}";

#[derive(Debug, Parser)]
#[command(name = "iodyno", version, about = ABOUT, after_help = UNITS, help_template = TEMPLATE, args_override_self = true)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<CliCommand>,

    /// Draw with ASCII only, for serial consoles
    #[arg(long, global = true, help_heading = "Screen")]
    pub ascii: bool,

    /// This process is the run behind a screen, which is at the other end of its standard input
    #[arg(long, hide = true)]
    pub serve: bool,
}

#[derive(Debug, Subcommand)]
pub enum CliCommand {
    /// Runs a load, live
    #[command(long_about = RUN_ABOUT, after_help = UNITS, help_template = TEMPLATE, next_line_help = false, args_override_self = true)]
    Run(Box<RunArgs>),
    /// Runs an fio command line
    #[command(long_about = FIO_ABOUT, help_template = TEMPLATE)]
    Fio {
        /// fio's options and job files, and among them iodyno's own flags
        #[arg(value_name = "ARG", required = true, trailing_var_arg = true, allow_hyphen_values = true)]
        words: Vec<String>,
    },
    /// Goes on with a run that was cut off, in the same session
    Resume(ResumeArgs),
    /// Shows somebody else's load, adding none: a row for each drive, or one drive in full
    Watch(WatchArgs),
    /// Lists drives: model, size, sector, temperature, and what uses each
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Judges drives from their own logs, with no load
    Health(HealthArgs),
    /// Tests whether a drive keeps the writes that it promised when its power is cut
    #[command(long_about = powercut::ABOUT, after_help = UNITS, help_template = TEMPLATE, next_line_help = false, args_override_self = true)]
    Powercut(Box<PowercutArgs>),
    /// Shows the simulated SSD going over its write cliff into steady state
    Demo(DemoArgs),
    /// Lists the presets, or prints one as a plan to edit
    Presets { name: Option<String> },
    /// Lists recordings
    Sessions {
        /// Only those that have this tag; may be repeated
        #[arg(long, value_name = "KEY=VALUE", value_parser = Tag::parse)]
        tag: Vec<Tag>,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Changes a session's title and tags, and no figure
    Tag(TagArgs),
    /// Frees space: lists the oldest recordings, and with --yes deletes them
    Prune(PruneArgs),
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
    /// Ends a running session, and prints its summary
    Stop {
        /// A file, or a name from `iodyno sessions`; needed only if several are running
        session: Option<PathBuf>,
    },
    /// Prints a session's summary; several sessions are compared
    Report(ReportArgs),
    /// Prints what a session did, as a plan or an fio job; or what it captured, as a trace
    Export {
        /// A file, or a name from `iodyno sessions`
        session: PathBuf,
        /// The form to print
        #[arg(long = "as", value_name = "FORM", ignore_case = true)]
        form: ExportFormat,
    },
    /// Writes man pages and shell completions into a folder
    Generate {
        #[arg(value_hint = ValueHint::DirPath)]
        folder: PathBuf,
    },
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum ExportFormat {
    Plan,
    Fio,
    /// The I/Os that `watch --capture` kept, as an iolog of fio
    Trace,
    /// From the preset io-model, a line for io.cost.model in cgroup v2
    Iocost,
    /// From the preset io-model, Seastar's io_properties.yaml
    Seastar,
}

#[derive(Debug, Args)]
pub struct TagArgs {
    /// A file, or a name from `iodyno sessions`
    pub session: PathBuf,
    /// Tags to set; KEY= removes one
    #[arg(value_name = "KEY=VALUE", value_parser = Tag::parse_change)]
    pub tags: Vec<Tag>,
    /// Its name in every table and legend; an empty one removes it
    #[arg(long, value_name = "TEXT", value_parser = parse_label)]
    pub title: Option<String>,
}

/// Elsewhere a bare number is seconds, and here it would more likely be meant as days.
fn parse_age(typed: &str) -> anyhow::Result<Nanos> {
    let lacks_unit = typed.trim().parse::<f64>().is_ok_and(|number| number > 0.0);
    anyhow::ensure!(!lacks_unit, "it needs its unit, as in 12h, 30d or 8w");
    typed.parse()
}

#[derive(Debug, Args)]
#[command(group = ArgGroup::new("rule").required(true))]
#[command(
    after_help = "Only the state folder is pruned, and a session stays if it runs, can resume or has a tag."
)]
pub struct PruneArgs {
    /// Those that began longer ago than this, as 30d
    #[arg(long, group = "rule", value_name = "TIME", value_parser = parse_age)]
    pub older_than: Option<Nanos>,
    /// The oldest, until the folder holds no more than this, as 2G
    #[arg(long, group = "rule", value_name = "SIZE")]
    pub to: Option<Bytes>,
    /// Delete them
    #[arg(long)]
    pub yes: bool,
}

#[derive(Debug, Args)]
pub struct ReportArgs {
    /// Files, or names from `iodyno sessions`; the latest by default
    #[arg(value_name = "SESSION")]
    pub sessions: Vec<PathBuf>,
    /// A second group of sessions: say which figures really differ from the first group's
    #[arg(long, value_name = "SESSION", num_args = 1.., requires = "sessions", conflicts_with = "per_second")]
    pub vs: Vec<PathBuf>,
    /// With --vs, exit 1 unless the second group is no worse than this: 10% is on IOPS, mean and p99; or as 'iops=5%,p99=20%'
    #[arg(long, value_name = "LIMITS", requires = "vs", value_parser = GateLimits::parse, allow_hyphen_values = true)]
    pub fail_if_worse: Option<GateLimits>,
    /// Each load's figures against the date, with marks where the firmware, the kernel or a tag changed
    #[arg(long, requires = "sessions", conflicts_with_all = ["per_second", "batch"])]
    pub trend: bool,
    /// Print every row, and each drive of a batch in full
    #[arg(long, conflicts_with = "form")]
    pub steps: bool,
    /// Print JSON
    #[arg(long, group = "form")]
    pub json: bool,
    /// Print CSV, with a row for each segment and stream
    #[arg(long, group = "form")]
    pub csv: bool,
    /// With --csv, a row for each second
    #[arg(long, requires = "csv")]
    pub per_second: bool,
    /// With --csv, a row for each drive
    #[arg(long, requires = "csv", conflicts_with = "per_second")]
    pub batch: bool,
    #[command(flatten)]
    pub forms: FormFlags,
}

#[derive(Debug, Args)]
pub struct HealthArgs {
    /// NVMe, SATA, SAS or USB drives, or anything that lies on them
    #[arg(value_name = "DEVICE", required_unless_present = "from")]
    pub devices: Vec<PathBuf>,
    /// Judge saved reports instead: the output of `smartctl -x --json`, or a folder from --dump
    #[arg(long, value_name = "FILE", num_args = 1.., conflicts_with_all = ["devices", "dump"])]
    pub from: Vec<PathBuf>,
    /// Fail on a caution too, such as an old media error or a reallocated sector
    #[arg(long)]
    pub strict: bool,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    /// Also save each drive's raw pages in this folder, with its serial blanked, for a bug report
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub dump: Option<PathBuf>,
}

#[derive(Debug, Args)]
pub struct ResumeArgs {
    /// A file, or a name from `iodyno sessions`; the one that can be resumed by default
    pub session: Option<PathBuf>,
    #[command(flatten)]
    pub permission: PermissionFlags,
    #[command(flatten)]
    pub output: OutputFlags,
    #[command(flatten)]
    pub sensors: SensorFlags,
}

#[derive(Debug, Args)]
pub struct WatchArgs {
    /// Block devices, or paths that lie on them [default: every drive]
    #[arg(value_name = "DEVICE|PATH")]
    pub paths: Vec<PathBuf>,
    /// It was opened from the list of all drives, and goes back there
    #[arg(long, hide = true)]
    pub opened: bool,
    #[command(flatten)]
    pub watching: WatchFlags,
    #[command(flatten)]
    pub ending: EndFlags,
    #[command(flatten)]
    pub output: OutputFlags,
    #[command(flatten)]
    pub sensors: SensorFlags,
}

impl WatchArgs {
    /// Whether it asks for something that the list of drives does not have.
    pub fn needs_session(&self) -> bool {
        let OutputFlags { record, json, detach, metrics_file, json_lines, title, tag, forms, .. } =
            &self.output;
        let SensorFlags { power_cmd, power_sensor, max_temp, .. } = &self.sensors;
        let has_output =
            *json || *detach || record.is_some() || metrics_file.is_some() || json_lines.is_some();
        let has_sensor_flag = power_cmd.is_some() || power_sensor.is_some() || max_temp.is_some();
        let has_label = title.is_some() || !tag.is_empty();
        has_output
            || has_label
            || !forms.paths().is_empty()
            || has_sensor_flag
            || self.ending.until_steady
            || self.watching.capture
            || self.watching.slow.is_some()
    }
}

#[derive(Debug, Args)]
pub struct DemoArgs {
    /// How long it runs
    #[arg(long, value_name = "TIME", default_value = "5m", value_parser = Nanos::parse_positive)]
    pub duration: Nanos,
    /// Seed for the model and the offsets
    #[arg(long, value_name = "N", default_value_t = 1)]
    pub seed: u64,
    #[command(flatten)]
    pub output: OutputFlags,
}

#[derive(Debug, Args)]
#[command(mut_arg("trace", |trace| trace.conflicts_with_all(["preset", "until_steady"])))]
pub struct RunArgs {
    /// Block devices, files, folders, sim:ssd, sim:consumer or sim:null [default: a 1 GiB scratch file here]
    #[arg(value_name = "TARGET")]
    pub targets: Vec<PathBuf>,
    #[command(flatten)]
    pub load: LoadFlags,
    #[command(flatten)]
    pub region: RegionFlags,
    #[command(flatten)]
    pub ending: EndFlags,
    #[command(flatten)]
    pub plan: PlanFlags,
    #[command(flatten)]
    pub permission: PermissionFlags,
    #[command(flatten)]
    pub output: OutputFlags,
    #[command(flatten)]
    pub engine: EngineFlags,
    #[command(flatten)]
    pub sensors: SensorFlags,
}
