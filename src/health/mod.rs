//! Whether a drive is sound, judged from its own logs with no load.
//!
//! [`subject`] finds the drives behind what was typed, [`logs`] reads each, and [`judge`] gives a line for each thing
//! that they tell. [`mod@dump`] saves the raw pages.

mod dump;
mod judge;
mod logs;
mod subject;
#[cfg(test)]
mod tests;

pub use dump::dump;
pub use judge::{HealthLine, Standing};
pub use subject::{Subject, subjects};

use crate::record::Verdict;

pub struct Checkup {
    pub model: Option<String>,
    pub serial: Option<String>,
    pub firmware: Option<String>,
    pub lines: Vec<HealthLine>,
}

impl Checkup {
    pub fn of(subject: &Subject) -> Self {
        match logs::read(subject) {
            Ok(logs) => Self {
                lines: judge::lines(&logs),
                model: logs.info.model,
                serial: logs.info.serial,
                firmware: logs.info.firmware,
            },
            Err(why) => Self { model: None, serial: None, firmware: None, lines: vec![judge::unread(&why)] },
        }
    }

    pub fn verdict(&self) -> Verdict {
        let verdicts = self.lines.iter().filter_map(|line| line.judgement().verdict());
        verdicts.max().unwrap_or(Verdict::NotJudged)
    }
}
