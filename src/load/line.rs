//! Reads a line of settings: what the operator types after `:`, and the value of `--add`.

use super::{AMOUNTS, Stream};
use crate::units::text;
use anyhow::{Result, bail, ensure};

/// Words that are no dial, and stand on a line of their own.
pub const ACTIONS: &[&str] = &["ps", "round", "stop", "require"];
const ADD: &str = "add";
const DROP: &str = "drop";
const NAME_LIMIT: usize = 24;

type Settings = Vec<(String, String)>;

fn words_of(line: &str) -> Vec<&str> {
    let words = line.split(|c: char| c.is_whitespace() || c == '=');
    words.map(|word| word.trim_end_matches([',', ';'])).filter(|word| !word.is_empty()).collect()
}

/// An amount ends a plan's step, and a load that is steered by hand has no end of its own.
fn known_keys() -> Vec<&'static str> {
    Stream::KEYS.iter().chain(ACTIONS).copied().filter(|key| !AMOUNTS.contains(key)).collect()
}

fn as_key(word: &str) -> String {
    let key = text::word(word.trim_start_matches(['-', ':']));
    match key.as_str() {
        "block" => "bs".into(),
        "depth" | "iodepth" => "qd".into(),
        _ => key,
    }
}

fn is_key(word: &str) -> bool {
    known_keys().contains(&as_key(word).as_str())
}

/// `qd 24 bs 4 KiB` and `qd=24, bs=4k` are both two settings.
pub fn settings(line: &str) -> Result<Settings> {
    settings_in(&words_of(line))
}

fn settings_in(words: &[&str]) -> Result<Settings> {
    let mut settings = Settings::new();
    for word in words {
        let key = as_key(word);
        match settings.last_mut() {
            // A file may be named like a key.
            Some((last, value)) if last == "trace" && value.is_empty() => *value = (*word).into(),
            _ if is_key(word) => settings.push((key, String::new())),
            _ if ["duration", "fills", "passes"].contains(&key.as_str()) => {
                bail!("{key} ends a plan's step, and is no dial; drop the stream when it has done enough")
            }
            Some((_, value)) => *value = format!("{value} {word}"),
            None => bail!("{} is no dial; {}", text::quoted(word), text::suggest(&key, &known_keys())),
        }
    }
    if let Some((key, _)) = settings.iter().find(|(key, value)| value.is_empty() && key != "stop") {
        bail!("{key} needs a value, as in: qd 24, rate 50k, bs 128k, read 70");
    }
    Ok(settings)
}

/// Where two settings would be at odds, the one that was typed stands, and the other makes room for it.
fn set_all(stream: &mut Stream, settings: &Settings) -> Result<()> {
    let had_hold = stream.hold.is_some();
    // A trace decides what the other keys mean.
    let (traces, others): (Vec<_>, Vec<_>) = settings.iter().partition(|(key, _)| key == "trace");
    for (key, value) in traces.into_iter().chain(others) {
        ensure!(!ACTIONS.contains(&key.as_str()), "{key} is for the whole run; give it on a line of its own");
        stream.set(key, value)?;
    }
    let was_typed = |dial: &str| settings.iter().any(|(key, _)| key == dial);
    if was_typed("qd") && !was_typed("threads") {
        stream.threads = stream.threads.min(stream.depth());
    } else if was_typed("threads") && !was_typed("qd") {
        stream.qd = stream.qd.map(|depth| depth.max(stream.threads));
    }
    if was_typed("rate") && !was_typed("hold") {
        stream.hold = None;
    } else if !was_typed("rate") && stream.hold.is_some() && !had_hold {
        stream.rate = None;
    }
    Ok(())
}

/// Adds the stream that `writer read 0 rate 50MB/s` describes. It reaches the target the way that the first does.
pub fn add_stream(streams: &mut Vec<Stream>, line: &str) -> Result<()> {
    add_words(streams, &words_of(line))
}

fn add_words(streams: &mut Vec<Stream>, words: &[&str]) -> Result<()> {
    const EXAMPLE: &str = "writer read 0 bs 128k rate 50MB/s";
    let (name, rest) = match words {
        [name, rest @ ..] if !is_key(name) || rest.first().is_some_and(|next| is_key(next)) => (*name, rest),
        _ => bail!("a stream needs a name first, as in: {EXAMPLE}"),
    };
    let is_word = name.chars().all(|c| c.is_alphanumeric() || c == '-' || c == '_');
    ensure!(
        is_word && name.starts_with(char::is_alphabetic) && name.chars().count() <= NAME_LIMIT,
        "{} cannot name a stream; use one word of up to {NAME_LIMIT} letters and digits, as in: {EXAMPLE}",
        text::quoted(name)
    );
    ensure!(
        ![ADD, DROP].contains(&text::word(name).as_str())
            && !streams.iter().any(|stream| stream.is_named(name)),
        "the name {} is taken; choose another",
        text::quoted(name)
    );
    let mut stream = Stream { name: name.into(), ..Stream::default() };
    if let Some(first) = streams.first() {
        stream.buffered = first.buffered;
        stream.slow = first.slow;
    }
    set_all(&mut stream, &settings_in(rest)?)?;
    streams.push(stream);
    Ok(())
}

fn drop_stream(streams: &mut Vec<Stream>, name: &str) -> Result<()> {
    let names: Vec<(&str, usize)> = streams.iter().map(|stream| stream.name.as_str()).zip(0..).collect();
    let index = text::choose(name, "stream", &names)?;
    ensure!(streams.len() > 1, "the last stream cannot be dropped; space pauses it");
    let dropped = streams.remove(index);
    for stream in streams.iter() {
        let protected = stream.hold.as_ref().and_then(|hold| hold.0.stream.as_deref());
        ensure!(
            !protected.is_some_and(|name| dropped.is_named(name)),
            "\"{}\" holds its latency; give that one a rate first, or drop it",
            stream.name
        );
    }
    Ok(())
}

/// The stream that a line begins by naming, and how many words that takes.
fn stream_named(streams: &[Stream], words: &[&str]) -> Option<(usize, usize)> {
    for count in (1..=words.len()).rev() {
        let name = words[..count].join(" ");
        let name = name.trim_matches(':');
        // A stream may be named for a key, as "trim" is.
        let is_a_setting = is_key(name) && !words.get(count).is_some_and(|next| is_key(next));
        if !is_a_setting && let Some(index) = streams.iter().position(|stream| stream.is_named(name)) {
            return Some((index, count));
        }
    }
    None
}

/// Adds a stream, drops one, or sets the dials of the one that is named, or else of `streams[chosen]`.
pub fn change(streams: &mut Vec<Stream>, chosen: usize, line: &str) -> Result<()> {
    let words = words_of(line);
    match words.first().map(|first| as_key(first)).as_deref() {
        Some(ADD) => return add_words(streams, &words[1..]),
        Some(DROP) => return drop_stream(streams, &words[1..].join(" ")),
        _ => {}
    }
    let (index, taken) = stream_named(streams, &words).unwrap_or((chosen, 0));
    ensure!(
        taken < words.len(),
        "name a dial and a value too, as in: {} rate 50MB/s",
        text::plain(line.trim())
    );
    if taken == 0 && !is_key(words[0]) {
        let mut known: Vec<&str> = streams.iter().map(|stream| stream.name.as_str()).collect();
        known.extend([ADD, DROP]);
        known.extend(known_keys());
        bail!("{} is no dial or stream; {}", text::quoted(words[0]), text::suggest(words[0], &known));
    }
    let Some(stream) = streams.get_mut(index) else { bail!("there is no such stream") };
    set_all(stream, &settings_in(&words[taken..])?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_may_be_spaced_and_spelled_freely() {
        for line in ["qd 24 bs 4 KiB", " QD=24,  Block = 4 KiB", "--qd 24 --bs 4 KiB"] {
            let read: Vec<_> =
                settings(line).unwrap().into_iter().map(|(key, value)| format!("{key}:{value}")).collect();
            assert_eq!(read, ["qd: 24", "bs: 4 KiB"], "{line}");
        }
        assert!(settings("rat 5").unwrap_err().to_string().contains("did you mean \"rate\"?"));
        assert!(settings("qd").unwrap_err().to_string().contains("needs a value"));
    }

    fn after(lines: &[&str]) -> String {
        let mut streams = vec![Stream::default()];
        for line in lines {
            if let Err(error) = change(&mut streams, 0, line) {
                return error.to_string();
            }
        }
        let each = streams.iter().map(|stream| format!("{}: {}", stream.name, stream.describe()));
        each.collect::<Vec<_>>().join("; ")
    }

    #[test]
    fn streams_are_added_turned_and_dropped_by_name() {
        let add = "ADD Writer read 0, bs 128k rate 50 MB/s";
        assert_eq!(
            after(&[add, "writer rate 80MB/s", "qd 2"]),
            "main: rand read 4k QD 2; Writer: rand write 128k at 80.0 MB/s"
        );
        assert_eq!(after(&[add, "drop main"]), "Writer: rand write 128k at 50.0 MB/s");
        assert_eq!(
            after(&["add trim trim 100", "trim rate 5", "trim 10"]),
            "main: rand read, 10% trim 4k QD 1; trim: rand trim 4k at 5 IOPS"
        );
        assert!(after(&[add, add]).contains("is taken"));
        assert!(after(&["add read 0"]).contains("needs a name"));
        assert!(after(&[add, "wirter qd 2"]).contains("did you mean \"Writer\"?"));
        assert!(after(&["drop main"]).contains("last stream"));
        assert!(after(&[add, "writer hold main.p99=1ms", "drop main"]).contains("holds its latency"));
    }

    #[test]
    fn a_rate_ends_a_hold_and_a_hold_ends_a_rate_unless_both_are_typed() {
        assert_eq!(after(&["rate 5k", "hold p99=1ms"]), "main: rand read 4k holding p99≤1 ms");
        assert_eq!(after(&["hold p99=1ms", "rate 5k"]), "main: rand read 4k at 5k IOPS");
        assert_eq!(after(&["hold p99=1ms rate 5k"]), "main: rand read 4k holding p99≤1 ms up to 5k IOPS");
    }
}
