//! blkparse's text, in its usual form: `259,0 1 7 0.000104 21279 D WS 2048 + 8 [postgres]`.

use super::builder::TraceBuilder;
use super::lines;
use super::requests::{BlockEvent, RequestFlags, SECTOR, Stage};
use crate::units::{Nanos, text};
use anyhow::{Context, Result, bail, ensure};
use std::io::BufRead;

const MEND: &str = "mend or remove the line";

fn device(word: &str) -> Option<u32> {
    let (major, minor) = word.split_once(',')?;
    Some(major.parse::<u32>().ok()?.wrapping_shl(20) | minor.parse::<u32>().ok()?)
}

/// blkparse prints this for each file that it opens.
fn is_input_line(words: &[&str]) -> bool {
    matches!(words, [input, file, ..] if input.eq_ignore_ascii_case("input") && file.eq_ignore_ascii_case("file"))
}

pub(super) fn begins_one(words: &[&str]) -> bool {
    device(words[0]).is_some() || is_input_line(words)
}

/// `CPU0 (nvme0n1):`, `postgres (21279)` and `postgres (21279, ...)` each head a part of the summary.
fn begins_summary(words: &[&str]) -> bool {
    let ends_in_bracket = words[words.len() - 1].trim_end_matches(':').ends_with(')');
    ends_in_bracket && words.iter().any(|word| word.starts_with('('))
}

fn event(device: u32, words: &[&str]) -> Result<Option<BlockEvent>> {
    let seconds: f64 = lines::number(words.get(3), "time in seconds")?;
    ensure!(seconds >= 0.0 && seconds.is_finite(), "{seconds} cannot be its time in seconds; {MEND}");
    let action = words.get(5).with_context(|| format!("it ends before its action; {MEND}"))?;
    let last = words[words.len() - 1];
    let stage = match action.to_ascii_uppercase().as_str() {
        "Q" => Stage::Queued,
        "D" => Stage::Issued,
        "R" => Stage::Requeued,
        "C" if last == "[0]" => Stage::Completed,
        "C" => Stage::Failed,
        "A" | "B" | "F" | "G" | "I" | "M" | "P" | "S" | "T" | "U" | "UT" | "X" => return Ok(None),
        _ => bail!("{} is no action of blktrace; {MEND}", text::quoted(action)),
    };
    ensure!(
        words.len() > 7 && last.ends_with(']'),
        "it is cut short, or not in blkparse's usual form; {MEND}"
    );
    let letters = words[6].to_ascii_uppercase();
    ensure!(
        letters.starts_with(['F', 'R', 'W', 'D', 'N']),
        "{} cannot be its flags; {MEND}",
        text::quoted(words[6])
    );
    let mut event = BlockEvent {
        at: Nanos::from_secs(seconds),
        stage,
        device,
        flags: RequestFlags::parse(letters.as_bytes()),
        offset: 0,
        len: 0,
    };
    if words.get(8) == Some(&"+") {
        let sector: u64 = lines::number(words.get(7), "sector")?;
        let sectors: u32 = lines::number(words.get(9), "count of sectors")?;
        event.offset = sector.saturating_mul(SECTOR);
        event.len = sectors.saturating_mul(SECTOR as u32);
    } else {
        // Without a range it has a process or an error next, after a sector or a command at most.
        let has_no_range = words[7..].iter().take(2).any(|word| word.starts_with(['[', '(']));
        ensure!(has_no_range && !words[7].contains('+'), "its range is not like 2048 + 8; {MEND}");
    }
    Ok(Some(event))
}

pub(super) fn read(input: impl BufRead, trace: &mut TraceBuilder) -> Result<()> {
    let mut is_in_summary = false;
    lines::read(input, |words| {
        match device(words[0]) {
            Some(device) => {
                if let Some(event) = event(device, words)? {
                    trace.add_event(&event)?;
                }
            }
            None if begins_summary(words) => is_in_summary = true,
            None => ensure!(
                is_in_summary || is_input_line(words),
                "{} cannot be its device, like 259,0; {MEND}",
                text::quoted(words[0])
            ),
        }
        Ok(())
    })
}
