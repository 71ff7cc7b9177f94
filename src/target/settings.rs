//! A drive's settings that a run changes, and puts back.
//!
//! A dying drive can hold a command for ever, so nothing here is called on the session's thread but
//! [`Settings::close`] and [`Settings::not_restored`].

use crate::nvme::{ALL_NAMESPACES, Feature, Nvme};
use crate::sys::tool::Failure;
use crate::sys::{Block, lock};
use anyhow::{Result, anyhow, ensure};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

#[derive(Clone, Debug)]
struct Original {
    nvme: Nvme,
    feature: Feature,
    value: u32,
    /// Why the last try at putting it back failed.
    failure: Option<Failure>,
}

impl Original {
    fn put_back(&self) -> Result<(), Failure> {
        let Self { nvme, feature, value, .. } = self;
        // A command that failed may still have taken effect.
        nvme.set_feature(*feature, *value)
            .or_else(|failure| if nvme.feature(*feature) == Ok(*value) { Ok(()) } else { Err(failure) })
    }

    fn by_hand(&self) -> String {
        let what = match &self.failure {
            Some(failure) => format!("could not be put back, as nvme-cli {failure}"),
            None => "may not have been put back, as nvme-cli has not answered".into(),
        };
        format!(
            "the drive's {} {what}; run: nvme set-feature {} --feature-id={} --value={} {ALL_NAMESPACES}",
            self.feature.name(),
            self.nvme.0.display(),
            self.feature as u8,
            self.value
        )
    }
}

#[derive(Debug, Default)]
struct Changes {
    originals: Vec<Original>,
    closed: bool,
}

/// Those of one drive.
#[derive(Debug, Default)]
pub struct Settings {
    /// Held across commands, so that putting back never overtakes a change.
    turn: Mutex<()>,
    /// Never held across a command.
    changes: Mutex<Changes>,
}

impl Settings {
    pub fn change(&self, drive: &Block, feature: Feature, value: u32) -> Result<()> {
        let (_turn, nvme, refused) =
            (lock(&self.turn), Nvme(drive.node()), |failure| anyhow!("nvme-cli {failure}"));
        let current = nvme.feature(feature).map_err(refused)?;
        let wanted = current & !feature.mask() | value;
        if wanted == current {
            return Ok(());
        }
        // Noted first: a command that timed out may still have taken effect.
        let mut changes = lock(&self.changes);
        ensure!(!changes.closed, "the run is ending");
        if changes.originals.iter().all(|original| original.feature != feature) {
            changes.originals.push(Original { nvme: nvme.clone(), feature, value: current, failure: None });
        }
        drop(changes);
        nvme.set_feature(feature, wanted).map_err(refused)
    }

    /// If it cannot, it says so, and how to do it by hand.
    pub fn restore(&self, feature: Feature) -> Result<(), String> {
        let _turn = lock(&self.turn);
        let original = lock(&self.changes).originals.iter().find(|each| each.feature == feature).cloned();
        let Some(mut original) = original else { return Ok(()) };
        original.failure = original.put_back().err();
        let originals = &mut lock(&self.changes).originals;
        originals.retain(|each| each.feature != feature);
        if original.failure.is_none() {
            return Ok(());
        }
        originals.push(original.clone());
        Err(original.by_hand())
    }

    /// Allows no more changes, and starts putting everything back.
    pub fn close(self: &Arc<Self>) {
        let mut changes = lock(&self.changes);
        changes.closed = true;
        for original in &mut changes.originals {
            let (settings, feature) = (self.clone(), original.feature);
            let spawned = std::thread::Builder::new().spawn(move || settings.restore(feature));
            original.failure = spawned.err().map(|error| Failure::Failed(error.to_string()));
        }
    }

    /// After [`Settings::close`]: a sentence for each setting that is not back by the deadline.
    pub fn not_restored(&self, deadline: Instant) -> Vec<String> {
        let awaited = || lock(&self.changes).originals.iter().any(|original| original.failure.is_none());
        while awaited() && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(5));
        }
        lock(&self.changes).originals.iter().map(Original::by_hand).collect()
    }
}

/// For a panic, after which nothing calls [`Settings::close`].
impl Drop for Settings {
    fn drop(&mut self) {
        let changes = lock(&self.changes);
        changes.originals.iter().filter(|_| !changes.closed).for_each(|original| drop(original.put_back()));
    }
}
