//! The backend of `sim:null`: everything completes at once, so what is measured is iodyno itself.

use super::backend::{Backend, Completion, Io};
use crate::units::Nanos;
use std::time::Instant;

pub struct NullBackend {
    epoch: Instant,
    done: Vec<Completion>,
}

impl NullBackend {
    pub fn new(epoch: Instant) -> Self {
        Self { epoch, done: Vec::new() }
    }
}

impl Backend for NullBackend {
    const RETURNS_DATA: bool = false;

    #[inline]
    fn now(&self) -> Nanos {
        self.epoch.elapsed().into()
    }

    #[inline]
    unsafe fn submit(&mut self, io: Io) {
        self.done.push(Completion { tag: io.tag, result: Ok(io.buffer.len) });
    }

    #[inline]
    fn exchange(&mut self, _: Nanos) -> std::io::Result<()> {
        Ok(())
    }

    #[inline]
    fn reap(&mut self, into: &mut Vec<Completion>) {
        into.append(&mut self.done);
    }
}
