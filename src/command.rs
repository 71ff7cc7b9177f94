//! What a screen may ask of a run.

use crate::load::dial::{Dial, Turn};
use serde::{Deserialize, Serialize};

/// A change of load is worked out from one stream of the target on screen, and goes to every target.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Focus {
    pub target: usize,
    pub stream: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Command {
    Turn(Focus, Dial, Turn),
    /// What was typed after `:`.
    Line(Focus, String),
    TogglePause,
    Note(String),
    /// The current step, or all that is left of its sweep.
    Skip {
        sweep: bool,
    },
    /// Gives the dials back to the plan.
    HandBack,
    /// What was typed at a [`Reply::Ask`].
    Answer(String),
    /// Lets a run without an end outlive this screen.
    Detach,
    /// With the signal that caused it, if one did.
    Stop(Option<i32>),
}

/// An answer to the screen that sent a command.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Reply {
    Refused(String),
    /// The command waits until `word` is typed.
    Ask {
        risk: String,
        word: String,
    },
}
