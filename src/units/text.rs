//! Text from users and drives, made safe to show and easy to match.

use anyhow::{Result, anyhow};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// Replaces what a terminal would obey, or what would reorder a line.
pub fn plain(text: &str) -> String {
    let reorders =
        |c| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{2028}' | '\u{2029}');
    let tame = |c: char| match c {
        '\t' | '\n' | '\r' => ' ',
        // XML has no place for these.
        '\u{fffe}' | '\u{ffff}' => '\u{fffd}',
        _ if c.is_control() || reorders(c) => '\u{fffd}',
        _ => c,
    };
    text.chars().map(tame).collect()
}

/// For messages: in quotes, and short however much was typed.
pub fn quoted(text: &str) -> String {
    let text = text.trim();
    let start: String = text.chars().take(60).collect();
    format!("\"{}{}\"", plain(&start), if start.len() < text.len() { "…" } else { "" })
}

/// A key or keyword as it is compared: `Until-Steady` is `until_steady`.
pub fn word(text: &str) -> String {
    text.trim().to_lowercase().replace(['-', ' '], "_")
}

/// Points to the nearest known word, or lists them.
pub fn suggest(typed: &str, known: &[&str]) -> String {
    let typed = word(typed);
    let scored = known.iter().map(|name| (strsim::normalized_damerau_levenshtein(&typed, &word(name)), name));
    match scored.rev().max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((likeness, name)) if likeness >= 0.5 => format!("did you mean \"{name}\"?"),
        _ if known.is_empty() => "there are none".into(),
        _ => format!("choose from {}", known.join(", ")),
    }
}

/// One of some named values, in any case.
pub fn choose<T: Copy>(typed: &str, what: &str, choices: &[(&str, T)]) -> Result<T> {
    let wanted = word(typed);
    choices.iter().find(|(name, _)| word(name) == wanted).map(|(_, value)| *value).ok_or_else(|| {
        let names: Vec<&str> = choices.iter().map(|(name, _)| *name).collect();
        anyhow!("{} is no {what}; {}", quoted(typed), suggest(typed, &names))
    })
}

/// The system's words for an error, without the number that follows them.
pub fn cause(error: &std::io::Error) -> String {
    let message = error.to_string();
    message.split(" (os error").next().unwrap_or_default().to_owned()
}

/// Cut to so many columns of a terminal, between words if it has several, with a mark if anything was lost.
pub fn clipped(text: &str, columns: usize) -> String {
    if text.width() <= columns {
        return text.into();
    }
    let start = wrapped(text, columns.saturating_sub(1)).swap_remove(0);
    let mut used = 0;
    let fits = |c: &char| {
        used += c.width().unwrap_or(0);
        used < columns
    };
    start.chars().take_while(fits).chain(['…']).collect()
}

/// Whether a line must not end between these words, as between a number and its unit.
fn belong_together(word: &str, next: &str) -> bool {
    const UNITS: &str = "ns µs ms s min h B kB MB GB TB PB KiB MiB GiB TiB B/s kB/s MB/s GB/s IOPS W °C I/Os";
    let is_number = word.trim_start_matches(['(', '≤', '+', '-']).starts_with(|c: char| c.is_ascii_digit())
        && !word.ends_with([',', ';', ':', '.']);
    let next = next.trim_end_matches([',', ';', ':', '.', ')']);
    word == "QD" || (is_number && UNITS.split(' ').any(|unit| unit == next))
}

/// At least one line. It breaks only at spaces, so a word that is longer than a line has one to itself.
pub fn wrapped(text: &str, columns: usize) -> Vec<String> {
    let words: Vec<&str> = text.split(' ').collect();
    let mut lines: Vec<String> = Vec::new();
    for phrase in words.chunk_by(|word, next| belong_together(word, next)).map(|words| words.join(" ")) {
        match lines.last_mut() {
            Some(line) if line.width() + 1 + phrase.width() <= columns => *line += &format!(" {phrase}"),
            _ => lines.push(phrase),
        }
    }
    lines.iter().map(|line| line.trim_end().to_owned()).collect()
}

/// Wrapped, with the lines after the first set in.
pub fn hanging(text: &str, columns: usize) -> Vec<String> {
    if text.width() <= columns {
        return vec![text.into()];
    }
    let indent = " ".repeat(text.len() - text.trim_start().len() + 2);
    let first = wrapped(text, columns).swap_remove(0);
    let rest = text[first.len()..].trim_start();
    let mut lines = vec![first];
    if !rest.is_empty() {
        lines.extend(
            wrapped(rest, columns.saturating_sub(indent.len()))
                .into_iter()
                .map(|line| format!("{indent}{line}")),
        );
    }
    lines
}

/// Words as they would be typed, each quoted only if a shell would make something else of it.
pub fn for_shell(words: &[String]) -> String {
    let is_bare = |part: &str| {
        !part.is_empty()
            && part.chars().all(|letter| letter.is_alphanumeric() || "/.:=_-,%+".contains(letter))
    };
    let quote = |part: &str| {
        if is_bare(part) { part.into() } else { shlex::try_quote(part).unwrap_or_default().into_owned() }
    };
    let mut typed = Vec::new();
    for word in words.iter().map(|word| plain(word)) {
        typed.push(match word.split_once('=') {
            Some((flag, value)) if flag.starts_with('-') && is_bare(flag) => {
                format!("{flag}={}", quote(value))
            }
            _ => quote(&word),
        });
    }
    typed.join(" ")
}
