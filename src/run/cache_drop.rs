//! Drops a target from the page cache before a segment. Writing its pages out can wait on the drive, so it has a thread.

use crate::load::Stream;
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
    /// Ask until it is ready. `streams` are those that it is for.
    pub fn poll(&mut self, target: &mut Target, streams: &[Stream]) -> Poll<Result<()>> {
        if self.is_done || target.model().is_some() {
            return Poll::Ready(Ok(()));
        }
        let handle = target.handle(false, true)?;
        let mut regions = vec![None];
        if target.keeps_cache && !streams.iter().any(|stream| stream.verify) {
            regions =
                streams.iter().flat_map(|stream| stream.regions(&target.geometry())).map(Some).collect();
        }
        let drop_all = move || {
            for region in regions {
                handle.drop_cache(region)?;
            }
            Ok(())
        };
        let work = self.under_way.get_or_insert_with(|| Background::start(drop_all));
        let Some(outcome) = work.poll() else { return Poll::Pending };
        self.under_way = None;
        self.is_done = true;
        Poll::Ready(outcome)
    }
}
