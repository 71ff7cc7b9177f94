//! iodyno, a dynamometer for drives. docs/architecture.md explains the layers.
//!
//! # Where to add things
//!
//! | To add | Begin at | Then |
//! |---|---|---|
//! | an operation | `Operation` in `load/operation.rs` | The compiler then asks whether it needs permission, for its share in `Stream::share`, and for its request in `engine/job_state.rs`. Add its setting to `load/keys.rs`, its call to each `Backend`, `CommandSet` and simulated drive, and a new field number to `store/totals.rs`. Look at the callers of `Stream::writes`, which means data writes alone: they decide on flushes, fills and stamps. Ticks, charts and the check for foreign I/O name `operations.read` and `operations.write` themselves. If it changes the target, its request must take a `WriteAt`. |
//! | a sensor of the drive | its decoder in `nvme/pages`, and its command in `nvme/cli.rs` | If not every drive has it, find out in `nvme/logs.rs`. Read it in `telemetry/drive.rs` into `DriveHealth`, and show it in `timeline/tables/drive.rs`. |
//! | a sensor's chart | `Gauges` in `stats/gauge.rs` | Fill it in `run/sensors/log.rs`, store it in `store/totals.rs`, and carry it in `timeline/point.rs`. Describe the chart in `chart/time/gauges.rs`, and place it in a view and in `report/document`. |
//! | a metric | `Metric` in `load/metric.rs` | Work it out in `stats/metric.rs`. Limits, holds, tables and charts then take it. |
//! | a finding | `FindingKind` in `plan/findings/mod.rs` | Give its figures a variant of `Found` in `record`. Read its keys in `plan/toml/specs.rs`, and answer it in `FindingSpec::answer`, from `Evidence` if it is a verdict. If it needs a step's figures for each second or hour, `FindingSpec::period` asks for them. Screens and reports show it with no more code. |
//! | a warning | `run/checks/trust.rs` | What it needs to know goes into `Observations`, which `Checks::warnings` fills, or into `TargetFacts` if it is known before the run. Add its code to `WarningCode` in `record`, and a row to docs/numbers.md. |
//! | a cause of spikes | `run/spikes/causes.rs` | Add its kind to `CauseKind` in `record`, and a row to docs/spikes.md. Its evidence must be kept for as long as a spike can last. |
//! | a line of `iodyno health` | `health/nvme.rs` or `health/disk.rs` | Read what it needs in `health/logs.rs`, and add a row to docs/health.md. |
//! | an option of fio | its list in `plan/fio/options.rs` | Give `Stream` or `Step` a general key for it, set that in `plan/fio/stream.rs` or beside it, and add it to the random jobs in `tests/suite/beside_fio.rs`. |
//! | a form of trace | a reader in `trace`, which adds to a `TraceBuilder` | Tell it by its first bytes in `trace/shelf.rs`, and add it to the property in `trace/tests.rs`. |
//! | a view | `View` in `tui/mod.rs` | Add it to `View::ALL` and `View::name`. Give it a file in `tui/views`, a line in that folder's `mod.rs` and `help.rs`, and snapshots in `tui/tests`. |
//!
//! Whatever can change a run's course or its verdict also belongs in the simulation and its oracle.

mod board;
mod chart;
mod cli;
mod command;
mod compare;
mod engine;
mod figures;
mod health;
mod load;
mod marks;
mod nvme;
mod payload;
mod plan;
mod powercut;
mod problems;
mod record;
mod report;
mod run;
#[cfg(test)]
mod simulation;
mod smartctl;
mod stats;
mod steady;
mod store;
mod sys;
mod target;
mod telemetry;
#[cfg(test)]
mod testing;
mod timeline;
mod trace;
mod tui;
mod units;

fn main() -> std::process::ExitCode {
    cli::main(std::env::args_os().collect()).into()
}
