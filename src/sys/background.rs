//! Work that may never return, such as a command to a dying drive, done on a thread of its own.

use std::sync::mpsc::{Receiver, TryRecvError, sync_channel};
use std::time::Duration;

pub struct Background<T>(Receiver<anyhow::Result<T>>);

impl<T: Send + 'static> Background<T> {
    /// The calling thread is woken when the work is done.
    pub fn start(work: impl FnOnce() -> anyhow::Result<T> + Send + 'static) -> Self {
        let (done, result) = sync_channel(1);
        let not_begun = done.clone();
        let caller = std::thread::current();
        let spawned = std::thread::Builder::new().name("iodyno-admin".into()).spawn(move || {
            let _ = done.send(work());
            caller.unpark();
        });
        if let Err(error) = spawned {
            let _ = not_begun.send(Err(anyhow::anyhow!("cannot start a thread: {error}")));
        }
        Self(result)
    }

    /// For an answer that needs no work.
    pub fn done(answer: T) -> Self {
        let (done, result) = sync_channel(1);
        let _ = done.send(Ok(answer));
        Self(result)
    }

    /// `None` if it fails, or is not done in this time.
    pub fn wait(self, patience: Duration) -> Option<T> {
        self.0.recv_timeout(patience).ok()?.ok()
    }

    /// `None` while it goes on.
    pub fn poll(&self) -> Option<anyhow::Result<T>> {
        match self.0.try_recv() {
            Ok(result) => Some(result),
            Err(TryRecvError::Empty) => None,
            Err(TryRecvError::Disconnected) => Some(Err(anyhow::anyhow!("its thread ended with no answer"))),
        }
    }
}

impl<T> std::fmt::Debug for Background<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Background")
    }
}
