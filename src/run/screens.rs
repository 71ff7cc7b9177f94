//! Who is looking at a run, and what becomes of it when they go. Nothing may go on for ever unseen, unless its
//! owner asked for that.

use super::link::ClientId;
use std::collections::BTreeSet;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Owner {
    /// The first screen to join is the one that started the run.
    Expected,
    Screen(ClientId),
    /// The run is headless, or its owner has detached.
    Nobody,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AfterLeaving {
    Nothing,
    /// The run has no end of its own, and has lost its owner.
    Stop,
    /// Nobody is left to end a pause or hand back the dials.
    CarryOn,
}

pub struct Screens {
    owner: Owner,
    present: BTreeSet<ClientId>,
    run_has_end: bool,
}

impl Screens {
    pub fn new(on_screen: bool, run_has_end: bool) -> Self {
        Self {
            owner: if on_screen { Owner::Expected } else { Owner::Nobody },
            present: BTreeSet::new(),
            run_has_end,
        }
    }

    pub fn join(&mut self, screen: ClientId) {
        self.present.insert(screen);
        if self.owner == Owner::Expected {
            self.owner = Owner::Screen(screen);
        }
    }

    /// Says whether this let the run go. Only its owner can.
    pub fn detach(&mut self, screen: ClientId) -> bool {
        let is_owner = self.owner == Owner::Screen(screen);
        if is_owner {
            self.owner = Owner::Nobody;
        }
        is_owner
    }

    pub fn leave(&mut self, screen: ClientId) -> AfterLeaving {
        self.present.remove(&screen);
        if !self.run_has_end && self.owner == Owner::Screen(screen) {
            AfterLeaving::Stop
        } else if self.run_has_end && self.present.is_empty() {
            AfterLeaving::CarryOn
        } else {
            AfterLeaving::Nothing
        }
    }
}
