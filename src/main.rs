//! iodyno, a dynamometer for drives. docs/architecture.md explains the layers.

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
