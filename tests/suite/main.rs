//! The real binary, tested from outside.
//!
//! `cargo test` runs what needs nothing special. The rest is ignored by default: `tools` needs fio and zstd,
//! `root`, `watching`, `board`, `as_fio` and `beside_fio` make loop devices, and `vm` boots a machine with emulated NVMe drives, in which `guest` runs.

mod answers;
mod as_fio;
mod batches;
mod beside_fio;
mod board;
mod consumer;
mod docs;
mod false_figures;
mod false_passes;
mod files;
mod fio_commands;
mod forms;
mod gate;
mod glance;
mod guest;
mod health;
mod holds;
mod hosts;
mod in_use;
mod labels;
mod live;
mod loads;
mod outputs;
mod owners;
mod plans;
mod power_cuts;
mod resume;
mod root;
mod screen;
mod sessions;
mod stacks;
mod steady;
mod streams;
mod support;
mod threads;
mod tools;
mod traces;
mod trends;
mod trims;
mod verdicts;
mod vm;
mod watching;
