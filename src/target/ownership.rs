//! Tells a run's own changes to its file from anybody else's.
//!
//! While the run does not write, the file's time shows them. While it does, only the kernel can: it says when the file
//! is opened, and when a descriptor that could write is closed. So the run says when it does either itself.

use super::mark;
use crate::sys::{descriptors, locks, upper_name};
use rustix::fs::inotify;
use std::fs::File;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant, SystemTime};

/// More than a tick of the clock that files' times come from.
const CLOCK_TICK: Duration = Duration::from_millis(100);
/// Some kernels keep a ring's files for a second after it has let them go.
const TIME_TO_CLOSE: Duration = Duration::from_secs(3);
/// The kernel says that a file is closed just before it stops counting that writer.
const TIME_TO_COUNT: Duration = Duration::from_millis(250);

/// One name of the file.
#[derive(Debug)]
struct Watch {
    number: i32,
    /// Those that the kernel has yet to tell of.
    own_closes: u32,
}

#[derive(Debug)]
pub(super) struct FileOwnership {
    file: File,
    /// Under an overlay, which is not told of a write by this name. Only those outside a container can reach it.
    upper: Option<File>,

    /// The file as the run last left it. `None` while the run writes.
    left_as: Option<String>,
    /// The file as it was when the run began to write.
    found_as: Option<String>,
    /// `None` where the kernel has no watch to spare.
    events: Option<OwnedFd>,
    /// The run's own name for it is first.
    watches: Vec<Watch>,
    /// It has been opened since the last search for other writers, or there has been no search.
    may_have_writer: bool,
    /// Another has opened it since the kernel last said that it had no writer.
    may_have_unseen_writer: bool,
    has_written: bool,
    lost: bool,
}

fn wait_until(patience: Duration, mut is_done: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !is_done() {
        if start.elapsed() > patience {
            return false;
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    true
}

impl FileOwnership {
    /// `is_new` says that the run has just made the file, and has it open for writing.
    pub fn watch(file: &File, is_new: bool) -> std::io::Result<Self> {
        let upper = upper_name(&descriptors::path_of(file)).and_then(|name| File::open(name).ok());
        let mut numbers = Vec::new();
        let mut watch = || {
            let events = inotify::init(inotify::CreateFlags::CLOEXEC | inotify::CreateFlags::NONBLOCK)?;
            let wanted = inotify::WatchFlags::OPEN | inotify::WatchFlags::CLOSE_WRITE;
            for name in [file].into_iter().chain(&upper) {
                numbers.push(inotify::add_watch(&events, descriptors::path_of(name), wanted)?);
            }
            rustix::io::Result::Ok(events)
        };
        let events = watch().ok();
        let has_writer = |name| locks::has_writer(name) == Some(true);
        Ok(Self {
            events,
            watches: numbers.into_iter().map(|number| Watch { number, own_closes: 0 }).collect(),
            may_have_writer: true,
            may_have_unseen_writer: !is_new && [file].into_iter().chain(&upper).any(has_writer),
            left_as: mark::version_of(file),
            found_as: None,
            file: file.try_clone()?,
            upper,
            has_written: false,
            lost: false,
        })
    }

    fn take_events(&mut self) {
        let Some(events) = &self.events else {
            self.may_have_writer = true;
            return;
        };
        let mut buffer = [MaybeUninit::uninit(); 512];
        let mut reader = inotify::Reader::new(events, &mut buffer);
        while let Ok(event) = reader.next() {
            let is_awaited = |watch: &&mut Watch| watch.number == event.wd() && watch.own_closes > 0;
            if event.events() == inotify::ReadFlags::OPEN {
                self.may_have_writer = true;
                self.may_have_unseen_writer = true;
            } else if let Some(watch) = self.watches.iter_mut().find(is_awaited) {
                watch.own_closes -= 1;
            } else {
                self.lost = true;
            }
        }
    }

    pub fn open_own<T>(&mut self, open: impl FnOnce() -> T) -> T {
        self.take_events();
        let before = self.may_have_unseen_writer;
        let opened = open();
        self.take_events();
        self.may_have_unseen_writer = before;
        opened
    }

    /// One at a time, since the kernel tells of like events in a row as one.
    pub fn close_own<T>(&mut self, writable: T) {
        self.take_events();
        for watch in &mut self.watches {
            watch.own_closes += 1;
        }
        drop(writable);
        let is_closed = self.lost
            || wait_until(TIME_TO_CLOSE, || {
                self.take_events();
                self.watches.first().is_none_or(|watch| watch.own_closes == 0)
            });
        self.lost |= !is_closed;
    }

    /// A writer in another container, or of another user, is not in /proc.
    pub fn may_have_unseen_writer(&mut self) -> bool {
        self.left_as.is_none() && self.holds() && self.may_have_unseen_writer
    }

    /// The run must have closed its own descriptors that can write. Where the kernel cannot say, the file is lost.
    pub fn ask_kernel_for_writers(&mut self) {
        self.may_have_unseen_writer = false;
        for name in [&self.file].into_iter().chain(&self.upper) {
            self.lost |= !wait_until(TIME_TO_COUNT, || locks::has_writer(name) == Some(false));
        }
    }

    /// Looks again. Once lost, the file stays lost.
    pub fn holds(&mut self) -> bool {
        self.take_events();
        // A writer that is still there may have written under cover of ours.
        if self.has_written && std::mem::take(&mut self.may_have_writer) {
            self.lost |= descriptors::has_other_writer(&self.file);
            // It may have left during the search.
            self.take_events();
        }
        self.lost |= self.left_as.is_some() && self.left_as != mark::version_of(&self.file);
        !self.lost
    }

    /// At the end of the run, takes the mark off if another may have written unseen. `is_used` says that a loop device or
    /// swap is on it.
    pub fn close(&mut self, is_used: bool) {
        if self.has_written && (is_used || self.events.is_none() || !self.holds()) {
            self.lost = true;
            mark::spoil(&self.file);
        }
    }

    pub fn writing_begins(&mut self) {
        self.holds();
        self.found_as = self.left_as.take();
        self.has_written = true;
    }

    /// In the midst of a load, which may not have come to this file yet. That is asked only after the file has been looked at.
    pub fn doubt_early_change(&mut self, has_run_written: impl FnOnce() -> bool) {
        let is_changed = self.found_as.is_some() && self.found_as != mark::version_of(&self.file);
        if self.left_as.is_none() && is_changed {
            // The kernel cannot be asked for other writers while the run is one.
            self.lost |= !has_run_written() || self.may_have_unseen_writer();
        }
    }

    /// Marks the file, if every change so far was the run's own. Where the file system has no extended attributes,
    /// the file needs permission next time.
    pub fn writing_ended(&mut self) {
        if self.left_as.is_some() {
            return;
        }
        // A write within the same tick of the file system's clock would otherwise leave the time as it is.
        if self.holds() {
            let _ = self.file.set_modified(SystemTime::now() - CLOCK_TICK);
        }
        self.left_as = mark::version_of(&self.file);
        if self.holds() {
            let _ = mark::set(&self.file);
        }
    }
}
