//! The text of a plan or job file.

use crate::sys;
use crate::units::{Bytes, text};
use anyhow::{Context, Result, ensure};
use std::path::{Path, PathBuf};

pub const SIZE_LIMIT: Bytes = Bytes::mib(1);
pub const INCLUDE_LIMIT: usize = 8;

pub struct PlanText {
    /// For messages.
    pub name: String,
    pub path: PathBuf,
    pub text: String,
}

impl PlanText {
    pub fn new(name: &str, text: &str) -> Self {
        Self {
            name: text::plain(name),
            path: name.into(),
            text: text.replace("\r\n", "\n").replace('\r', "\n"),
        }
    }

    pub fn read(path: &Path) -> Result<Self> {
        let name = path.to_string_lossy();
        let read = || {
            let bytes = sys::read_within(path, SIZE_LIMIT, "a plan")?;
            let (content, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
            let bad_line = content
                .lines()
                .position(|line| line.contains('\0') || (malformed && line.contains('\u{fffd}')));
            ensure!(
                bad_line.is_none(),
                "line {} is not UTF-8 text; save the file as UTF-8",
                bad_line.unwrap_or(0) + 1
            );
            Ok(Self { path: path.into(), ..Self::new(&name, &content) })
        };
        read().with_context(|| text::plain(&name))
    }

    /// What its findings are filed under.
    pub fn short_name(&self) -> String {
        text::plain(&self.path.file_stem().unwrap_or_default().to_string_lossy())
    }
}

/// Replaces each `${name}`.
pub fn interpolate(text: &str, mut value_of: impl FnMut(&str) -> Result<String>) -> Result<String> {
    let mut done = String::new();
    let mut rest = text;
    while let Some((before, (name, after))) =
        rest.split_once("${").and_then(|(a, b)| Some((a, b.split_once('}')?)))
    {
        done = done + before + &value_of(name.trim())?;
        ensure!(done.len() <= 1 << 16, "the value is too long once its variables are filled in");
        rest = after;
    }
    Ok(done + rest)
}
