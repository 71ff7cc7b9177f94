//! Writes a session on a thread of its own, so that a slow or full disk never holds up the run.

use super::commits::{Committer, Order};
use super::create::{self, RecordingPath};
use super::thinning::Thinning;
use crate::record::Entry;
use crate::sys::{BlockDevice, FileId};
use crate::units::Nanos;
use anyhow::{Context, Result};
use std::fmt;
use std::io::ErrorKind;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, TryRecvError, channel, sync_channel};
use std::time::{Duration, Instant};

/// Entries waiting for the disk. Under the first figure all is well. The second is two minutes of the most targets,
/// and past it the detail is thinned out. The third takes hours to reach, and ends the recording.
const BACKED_UP: usize = 4096;
const THIN_OUT: usize = 32_768;
const QUEUE_LIMIT: usize = 65_536;

#[derive(Clone, Debug)]
pub enum RecordingTrouble {
    /// The disk took this long over a commit.
    HeldUp(Nanos),
    /// Ticks were dropped and seconds were merged.
    Gap(Range<Nanos>),
    /// Recording has stopped, for this reason.
    Stopped(String),
    /// Another program was in the middle of reading, so the last of it is in the `-wal` file alone.
    Split,
}

impl fmt::Display for RecordingTrouble {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::HeldUp(time) => write!(f, "the recording stalled for {time}, and has gone on from where it was"),
            Self::Gap(span) => write!(
                f,
                "the recording has a gap in its detail from {} to {}, as its disk stalled: there are no ticks, and \
                 seconds are merged. The totals are whole",
                span.start.clock(),
                span.end.clock()
            ),
            Self::Stopped(why) => write!(
                f,
                "recording has stopped: {why}. The load goes on, and what was recorded until now can be opened"
            ),
            Self::Split => f.write_str(
                "another program was reading the recording, so its end is in the -wal file beside it; copy the two \
                 together",
            ),
        }
    }
}

pub struct SessionWriter {
    pub path: PathBuf,
    /// It lies on a drive that is being measured.
    pub on_target: bool,
    file: Option<FileId>,
    /// This process made the file.
    is_new: bool,
    /// `None` once recording has stopped.
    queue: Option<Sender<Order>>,
    /// What [`SessionWriter::flush`] will send.
    batch: Vec<Entry>,
    queued: Arc<AtomicUsize>,
    thinning: Option<Thinning>,
    /// Closed when the thread is done.
    troubles: Receiver<RecordingTrouble>,
    own_trouble: Option<RecordingTrouble>,
    synced: Receiver<Range<Instant>>,
}

fn file_at(path: &Path) -> Option<FileId> {
    path.metadata().ok().as_ref().map(FileId::of)
}

impl SessionWriter {
    /// `measured` are the drives under test, on which commits are synced only by [`SessionWriter::sync`].
    pub fn open(destination: RecordingPath, measured: Vec<BlockDevice>) -> Result<Self> {
        let (queue, orders) = channel();
        let (opened, result) = sync_channel(1);
        let (tell, troubles) = sync_channel(16);
        let (tell_synced, synced) = sync_channel(1);
        let queued = Arc::<AtomicUsize>::default();
        let waiting = queued.clone();
        let is_new = !matches!(destination, RecordingPath::Resumed(_));
        let session_thread = std::thread::current();
        std::thread::Builder::new().name("iodyno-store".into()).spawn(move || {
            let (connection, path, on_target) = match create::open(&destination, &measured) {
                Ok(opened) => opened,
                Err(error) => return drop(opened.send(Err(error))),
            };
            let _ = opened.send(Ok((path, on_target)));
            let synced = (tell_synced, session_thread);
            Committer { connection, on_target, queued: waiting, troubles: tell, synced }.run(orders);
        })?;
        let (path, on_target) = result.recv()?.context("cannot record")?;
        Ok(Self {
            file: file_at(&path),
            path,
            on_target,
            is_new,
            queue: Some(queue),
            batch: Vec::new(),
            queued,
            thinning: None,
            troubles,
            own_trouble: None,
            synced,
        })
    }

    pub fn has_lost_its_name(&self) -> bool {
        let now = self.path.metadata();
        now.map_or_else(
            |error| error.kind() == ErrorKind::NotFound,
            |now| Some(FileId::of(&now)) != self.file,
        )
    }

    pub fn is_backed_up(&self) -> bool {
        self.queue.is_some() && self.queued.load(Ordering::Relaxed) >= BACKED_UP
    }

    /// Never waits.
    pub fn write(&mut self, entry: Entry) {
        if !self.is_backed_up() {
            self.end_gap();
        } else if self.thinning.is_none() && self.queued.load(Ordering::Relaxed) >= THIN_OUT {
            self.thinning = Some(Thinning::new(entry.at));
        }
        let Some(thinning) = &mut self.thinning else { return self.send(entry) };
        for kept in thinning.take(entry) {
            self.send(kept);
        }
    }

    /// Goes back to recording every detail.
    pub fn end_gap(&mut self) {
        let Some(thinning) = self.thinning.take() else { return };
        self.own_trouble.get_or_insert(RecordingTrouble::Gap(thinning.span.clone()));
        for kept in thinning.finish() {
            self.send(kept);
        }
    }

    fn send(&mut self, entry: Entry) {
        if self.queue.is_none() {
            return;
        }
        self.batch.push(entry);
        if self.queued.fetch_add(1, Ordering::Relaxed) >= QUEUE_LIMIT {
            self.own_trouble = Some(RecordingTrouble::Stopped("its disk does not keep up".into()));
            self.queue = None;
        }
    }

    fn order(&mut self, order: Order) {
        self.queue.take_if(|queue| queue.send(order).is_err());
    }

    /// What was written since the last call reaches the file whole, or not at all.
    pub fn flush(&mut self) {
        let batch = std::mem::take(&mut self.batch);
        if !batch.is_empty() {
            self.order(Order::Write(batch));
        }
    }

    /// Has all that was flushed made durable. Only one sync may be under way.
    pub fn sync(&mut self) {
        self.order(Order::Sync);
    }

    /// When that sync took place, once it has, or is known never to.
    pub fn poll_sync(&mut self) -> Option<Range<Instant>> {
        match self.synced.try_recv() {
            Ok(span) => Some(span),
            Err(TryRecvError::Empty) if self.queue.is_some() => None,
            Err(_) => Some(Instant::now()..Instant::now()),
        }
    }

    /// Each is given once.
    pub fn trouble(&mut self) -> Option<RecordingTrouble> {
        let trouble = self.own_trouble.take().or_else(|| self.troubles.try_recv().ok());
        if matches!(trouble, Some(RecordingTrouble::Stopped(_))) {
            self.queue = None;
            self.thinning = None;
        }
        trouble
    }

    /// Says what went wrong, if anything did.
    pub fn close(mut self, patience: Duration) -> Vec<RecordingTrouble> {
        self.flush();
        self.queue = None;
        let deadline = Instant::now() + patience;
        let mut troubles = Vec::new();
        loop {
            match self.troubles.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
                // It is too late to record that, and nothing was lost.
                Ok(RecordingTrouble::HeldUp(_)) => {}
                Ok(trouble) => troubles.push(trouble),
                Err(RecvTimeoutError::Timeout) if troubles.is_empty() => {
                    return vec![RecordingTrouble::Stopped("its disk does not answer".into())];
                }
                Err(_) => return troubles,
            }
        }
    }

    /// Removes the file of a run that never started.
    pub fn discard(self) {
        let made = self.is_new.then(|| self.path.clone());
        self.close(Duration::from_secs(2));
        if let Some(path) = made {
            create::remove(&path);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::{Interval, Record, Tick};
    use crate::stats::Totals;

    #[test]
    fn an_hour_with_no_disk_keeps_every_byte_counted_and_marks_the_gap() {
        let (queue, _orders) = channel();
        let (_tell, troubles) = sync_channel(1);
        let queued = Arc::<AtomicUsize>::default();
        let mut writer = SessionWriter {
            path: PathBuf::new(),
            file: None,
            on_target: false,
            is_new: true,
            synced: sync_channel(1).1,
            batch: Vec::new(),
            queue: Some(queue),
            queued: queued.clone(),
            thinning: None,
            troubles,
            own_trouble: None,
        };
        for second in 0..3600 {
            let at = Nanos::secs(second + 1);
            let mut totals = Totals { span: Nanos::SECOND, ..Totals::default() };
            totals.stream_mut(0).operations.read.bytes = 1;
            for target in (0..24).map(Some) {
                let row = Interval { segment: 0, start: Nanos::secs(second), totals: totals.clone() };
                writer.write(Entry { at, target, record: Record::Second(row) });
                for _ in 0..10 {
                    writer.write(Entry { at, target, record: Record::Tick(Tick::default()) });
                }
            }
        }
        assert!(writer.trouble().is_none() && queued.swap(0, Ordering::Relaxed) <= THIN_OUT);
        writer.write(Entry { at: Nanos::secs(3600), target: Some(0), record: Record::Tick(Tick::default()) });
        assert!(
            matches!(writer.trouble(), Some(RecordingTrouble::Gap(span)) if span.end == Nanos::secs(3600))
        );
        let bytes = writer.batch.iter().map(|entry| match &entry.record {
            Record::Second(row) => row.totals.all().bytes(),
            _ => 0,
        });
        assert_eq!(bytes.sum::<u64>(), 24 * 3600);
    }
}
