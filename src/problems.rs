//! All that stands in the way of a job or a run, so that it is mended in one go.

use std::fmt;

const LISTED: usize = 30;

#[derive(Debug, Default)]
pub struct Problems {
    list: Vec<String>,
    has_more: bool,
    /// The command with all mended that a flag can mend, and the words that go before it.
    pub way_out: Option<(&'static str, String)>,
}

impl Problems {
    pub fn add(&mut self, problem: String) {
        if self.list.contains(&problem) {
            return;
        }
        if self.list.len() < LISTED {
            self.list.push(problem);
        } else {
            self.has_more = true;
        }
    }

    pub fn refuse(self) -> anyhow::Result<()> {
        if self.list.is_empty() { Ok(()) } else { Err(self.into()) }
    }

    pub fn lines(&self) -> Vec<String> {
        if self.list.len() == 1 {
            return self.list.clone();
        }
        let more = if self.has_more { "more than " } else { "" };
        let mut lines = vec![format!("{more}{} things stand in the way:", self.list.len())];
        lines.extend(self.list.iter().map(|problem| format!("  {problem}")));
        lines
    }
}

impl fmt::Display for Problems {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.lines().join("\n"))
    }
}

impl std::error::Error for Problems {}
