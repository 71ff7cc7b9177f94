//! A trace that is text, a line at a time.

use crate::units::text;
use anyhow::{Context, Result, ensure};
use std::io::{BufRead, Read};

const LINE_LIMIT: u64 = 8192;

/// Gives the words of each line that has any, less those of comments. An error gets the line's number.
pub fn read(mut input: impl BufRead, mut take: impl FnMut(&[&str]) -> Result<()>) -> Result<()> {
    let mut bytes = Vec::new();
    for number in 1u64.. {
        bytes.clear();
        let len = input.by_ref().take(LINE_LIMIT).read_until(b'\n', &mut bytes)?;
        if len == 0 {
            break;
        }
        ensure!(
            !bytes.trim_ascii().contains(&b'\r'),
            "line {number} has a carriage return with no line feed after it; mend that with: tr '\\r' '\\n'"
        );
        ensure!((len as u64) < LINE_LIMIT, "line {number} is over the limit of {LINE_LIMIT} bytes");
        let line = String::from_utf8_lossy(&bytes);
        let words: Vec<&str> = line.trim_start_matches('\u{feff}').split_whitespace().collect();
        if words.first().is_some_and(|first| !first.starts_with('#')) {
            take(&words).with_context(|| format!("line {number}"))?;
        }
    }
    Ok(())
}

pub fn number<T: std::str::FromStr>(word: Option<&&str>, what: &str) -> Result<T> {
    let word = word.with_context(|| format!("it ends before its {what}; mend or remove the line"))?;
    word.parse()
        .ok()
        .with_context(|| format!("{} cannot be its {what}; mend or remove the line", text::quoted(word)))
}
