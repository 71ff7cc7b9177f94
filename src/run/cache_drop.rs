//! Drops a target from the page cache before a segment. Writing its pages out can wait on the drive, so it has a thread.

use crate::sys::Background;
use crate::target::Target;
use anyhow::Result;
use std::task::Poll;

#[derive(Default)]
pub struct CacheDrop {
    under_way: Option<Background<()>>,
    is_done: bool,
}

impl CacheDrop {
    /// Ask until it is ready.
    pub fn poll(&mut self, target: &mut Target) -> Poll<Result<()>> {
        if self.is_done || target.model().is_some() {
            return Poll::Ready(Ok(()));
        }
        let handle = target.handle(false, true)?;
        let work = self.under_way.get_or_insert_with(|| Background::start(move || handle.drop_cache()));
        let Some(outcome) = work.poll() else { return Poll::Pending };
        self.under_way = None;
        self.is_done = true;
        Poll::Ready(outcome)
    }
}
