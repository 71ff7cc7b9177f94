//! Files that only the host's page cache holds, for as long as a run writes. Each is removed long before the kernel
//! would write it back, so a host that loses its power under the run loses them too. One that is there afterwards shows
//! that the host outlived the run, even if every process that could have said so was killed.

use super::witness::hosts_own_witness;
use crate::sys::Background;
use crate::target::output::{self, Existing};
use anyhow::Result;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::time::Duration;

const CONTENT: &[u8] = b"iodyno was writing\n";
const LIFE: Duration = Duration::from_millis(500);

/// They take turns, so that there is always one.
fn paths(run: u64) -> Result<[PathBuf; 2]> {
    let witness = hosts_own_witness(run)?;
    Ok(["canary1", "canary2"].map(|extension| witness.with_extension(extension)))
}

fn lay(path: &Path) -> Result<()> {
    Ok(output::open(path, Existing::Refuse)?.file.write_all(CONTENT)?)
}

pub(super) fn has_survived(run: u64) -> bool {
    paths(run).into_iter().flatten().any(|path| std::fs::read(path).is_ok_and(|held| held == CONTENT))
}

pub(super) struct Canary {
    lifeline: Sender<()>,
    thread: Background<()>,
}

impl Canary {
    pub(super) fn start(run: u64) -> Result<Self> {
        let [mut present, mut next] = paths(run)?;
        lay(&present)?;
        let (lifeline, dismissal) = channel();
        let thread = Background::start(move || {
            loop {
                match dismissal.recv_timeout(LIFE) {
                    Ok(()) => return Ok(std::fs::remove_file(present)?),
                    // The run went without a word, so its canary stays.
                    Err(RecvTimeoutError::Disconnected) => return Ok(()),
                    Err(RecvTimeoutError::Timeout) => {}
                }
                if lay(&next).is_ok() {
                    std::mem::swap(&mut present, &mut next);
                }
                let _ = std::fs::remove_file(&next);
            }
        });
        Ok(Self { lifeline, thread })
    }

    /// For a run whose witness has its ending.
    pub(super) fn dismiss(self) {
        let _ = self.lifeline.send(());
        self.thread.wait(LIFE);
    }
}
