//! Signals to a run's process.

use super::say;
use crate::run::{Inbox, SessionInput};
use anyhow::Result;
use libc::SIGXFSZ;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering};
use std::time::Duration;

/// For the checks before a run to notice a signal and tidy up. They wait on the target, which may be dead.
const CHECKS_PATIENCE: Duration = Duration::from_millis(2500);

#[derive(Default)]
pub struct Signals {
    last: AtomicI32,
    prepared: AtomicBool,
}

impl Signals {
    /// Sends signals on to the session, and keeps the last for whoever asks before there is one.
    /// `spared` is one that has another meaning in this run.
    pub fn forward(inbox: Inbox, spared: Option<i32>) -> Result<Arc<Self>> {
        let caught = crate::sys::signals::ending()
            .into_iter()
            .chain([SIGXFSZ])
            .filter(|signal| Some(*signal) != spared);
        let mut arriving = signal_hook::iterator::Signals::new(caught)?;
        let signals = Arc::<Self>::default();
        let shared = signals.clone();
        std::thread::Builder::new().name("iodyno-signals".into()).spawn(move || {
            // A file that has grown too large is an error of that write, and no reason to stop.
            for signal in arriving.forever().filter(|signal| *signal != SIGXFSZ) {
                shared.last.store(signal, Ordering::Relaxed);
                inbox.send(SessionInput::Signal(signal));
                shared.give_up_on_checks(signal);
            }
        })?;
        Ok(signals)
    }

    fn give_up_on_checks(&self, signal: i32) {
        if self.prepared.load(Ordering::Relaxed) {
            return;
        }
        std::thread::sleep(CHECKS_PATIENCE);
        if !self.prepared.load(Ordering::Relaxed) {
            say("iodyno: stopped before the run began, while waiting for a target that does not answer");
            signal_hook::low_level::exit(128 + signal);
        }
    }

    /// From here on the session deals with signals.
    pub fn hand_over(&self) {
        self.prepared.store(true, Ordering::Relaxed);
    }

    /// The exit status, if a signal has come.
    pub fn exit_status(&self) -> Option<u8> {
        Some(self.last.load(Ordering::Relaxed)).filter(|signal| *signal > 0).map(|signal| 128 + signal as u8)
    }
}
