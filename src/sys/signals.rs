//! The signals that would end the process, and that it can catch and go on from.

use libc::{SIGABRT, SIGALRM, SIGHUP, SIGINT, SIGIO, SIGPROF, SIGPWR, SIGQUIT, SIGSYS, SIGTERM, SIGTRAP};
use libc::{SIGSTKFLT, SIGUSR1, SIGUSR2, SIGVTALRM, SIGXCPU};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

/// Whether the process was started with the signal ignored, as under nohup.
fn is_ignored(signal: i32) -> bool {
    let status = procfs::process::Process::myself().and_then(|process| process.status());
    status.is_ok_and(|status| status.sigign >> (signal - 1) & 1 == 1)
}

pub fn ending() -> Vec<i32> {
    let mut signals = vec![SIGHUP, SIGUSR1, SIGUSR2, SIGALRM, SIGVTALRM, SIGPROF, SIGXCPU, SIGIO, SIGPWR];
    signals.retain(|signal| !is_ignored(*signal));
    // A shell starts its background jobs with the first two ignored, and they must stop a load all the same.
    signals.extend([SIGINT, SIGQUIT, SIGTERM, SIGSTKFLT, SIGSYS, SIGTRAP, SIGABRT]);
    signals.extend(libc::SIGRTMIN()..=libc::SIGRTMAX());
    signals
}

/// For a loop that looks for itself whether one has come.
pub struct CaughtSignal(Arc<AtomicUsize>);

impl CaughtSignal {
    pub fn catch() -> std::io::Result<Self> {
        let caught = Arc::new(AtomicUsize::new(0));
        for signal in ending() {
            signal_hook::flag::register_usize(signal, caught.clone(), signal as usize)?;
        }
        Ok(Self(caught))
    }

    pub fn get(&self) -> Option<i32> {
        Some(self.0.load(Ordering::Relaxed) as i32).filter(|signal| *signal > 0)
    }
}
