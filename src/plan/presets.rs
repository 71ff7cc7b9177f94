//! The plans that are built in. They are data, with no code of their own.

use super::source::PlanText;
use crate::units::text;
use anyhow::Result;

macro_rules! presets {
    ($($name:literal)*) => { &[$(($name, include_str!(concat!("../../presets/", $name, ".toml")))),*] };
}

pub const ALL: &[(&str, &str)] = presets! {
    "datasheet" "crystal" "etcd" "postgres" "ceph" "used" "slc-cache" "working-set" "io-model"
    "quick" "qd1" "block-sweep" "peak-read" "peak-write" "rate-ladder-read" "rate-ladder-write" "mixed"
    "interference" "trim" "qd-size-grid" "qd-mix-grid" "entropy" "integrity" "surface" "power" "power-states" "sync-write" "idle-wake" "qualify"
    "snia-iops" "snia-throughput" "snia-latency" "snia-write-saturation" "act" "act-search" "jesd219"
};

/// Its proper name and its text.
pub fn find(name: &str) -> Result<(&'static str, &'static str)> {
    text::choose(name, "preset", &ALL.iter().map(|preset| (preset.0, *preset)).collect::<Vec<_>>())
}

pub(super) fn source(name: &str) -> Result<PlanText> {
    find(name).map(|(name, text)| PlanText::new(&format!("{name}.toml"), text))
}
