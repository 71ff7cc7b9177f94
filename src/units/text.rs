//! Text from users and drives, made safe to show and easy to match.

use anyhow::{Result, anyhow};

/// Replaces what a terminal would obey, or what would reorder a line.
pub fn plain(text: &str) -> String {
    let reorders =
        |c| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{2028}' | '\u{2029}');
    let tame = |c: char| match c {
        '\t' | '\n' | '\r' => ' ',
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

/// Cut to so many columns of a terminal, with a mark if anything was lost.
pub fn clipped(text: &str, columns: usize) -> String {
    use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};
    if text.width() <= columns {
        return text.into();
    }
    let mut used = 0;
    let fits = |c: &char| {
        used += c.width().unwrap_or(0);
        used < columns
    };
    text.chars().take_while(fits).chain(['…']).collect()
}
