//! `--status-interval`: the figures so far, again and again, written by a thread that the run never waits for.

use crate::sys::Background;
use crate::target::output::{self, Existing};
use crate::target::seal::AttachedSeal;
use crate::units::text;
use anyhow::{Context, Result, anyhow};
use std::io::{ErrorKind, Write};
use std::path::PathBuf;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::time::Duration;

/// Later ones are dropped while the reader is this far behind. Each has all that came before.
const QUEUE_LIMIT: usize = 16;

pub struct StatusWriter {
    queue: SyncSender<String>,
    thread: Background<Result<()>>,
}

fn write_each(texts: &Receiver<String>, mut out: impl Write, mut after_each: impl FnMut(&str)) -> Result<()> {
    for text in texts {
        match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => break,
            written => {
                written.map_err(|error| anyhow!("cannot write the output: {}", text::cause(&error)))?;
            }
        }
        after_each(&text);
    }
    Ok(())
}

impl StatusWriter {
    /// Without a path, to stdout.
    pub fn start(path: Option<PathBuf>, existing: Existing) -> Self {
        let (queue, texts) = sync_channel(QUEUE_LIMIT);
        let write = move || {
            let Some(path) = path else { return write_each(&texts, std::io::stdout(), |_| {}) };
            let file = output::begin(&path, existing)?;
            let mut seal = AttachedSeal::new(super::SEAL_KIND);
            write_each(&texts, &file, |text| seal.add(&file, text.as_bytes()))
        };
        Self { queue, thread: Background::start(move || Ok(write())) }
    }

    pub fn offer(&self, text: String) {
        let _ = self.queue.try_send(text);
    }

    pub fn finish(self, last: String) -> Result<()> {
        let _ = self.queue.send(last);
        drop(self.queue);
        self.thread.wait(Duration::MAX).context("the output was not written")?
    }
}
