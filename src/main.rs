mod command;
mod engine;
mod load;
mod plan;
mod run;
mod store;
mod telemetry;
mod timeline;
mod nvme;
mod payload;
mod record;
mod stats;
mod steady;
mod sys;
mod target;
#[cfg(test)]
mod testing;
mod units;

fn main() {}
