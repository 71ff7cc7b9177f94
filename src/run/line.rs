//! Reads what the operator types after `:`.

use crate::load::Stream;
use crate::units::text;
use anyhow::{Result, bail};

/// Words that are no dial, and stand on a line of their own.
pub const ACTIONS: &[&str] = &["ps", "round", "stop"];
/// These end a plan's step, and a load that is steered by hand has no end of its own.
const AMOUNTS: &[&str] = &["bytes", "ios", "fills", "passes"];

/// `qd 24 bs 4 KiB` and `qd=24, bs=4k` are both two settings.
pub fn settings(line: &str) -> Result<Vec<(String, String)>> {
    let known: Vec<&str> =
        Stream::KEYS.iter().chain(ACTIONS).copied().filter(|key| !AMOUNTS.contains(key)).collect();
    let mut settings: Vec<(String, String)> = Vec::new();
    for word in line
        .split(|c: char| c.is_whitespace() || c == '=')
        .map(|word| word.trim_end_matches([',', ';']))
        .filter(|w| !w.is_empty())
    {
        let key = text::word(word.trim_start_matches(['-', ':']));
        let key = [("block", "bs"), ("depth", "qd"), ("iodepth", "qd")]
            .iter()
            .find(|(alias, _)| *alias == key)
            .map_or(key, |(_, main)| (*main).into());
        match settings.last_mut() {
            _ if known.contains(&key.as_str()) => settings.push((key, String::new())),
            Some((_, value)) => *value = format!("{value} {word}"),
            None => bail!("{} is no dial; {}", text::quoted(word), text::suggest(&key, &known)),
        }
    }
    if let Some((key, _)) = settings.iter().find(|(key, value)| value.is_empty() && key != "stop") {
        bail!("{key} needs a value, as in: qd 24, rate 50k, bs 128k, read 70");
    }
    Ok(settings)
}

#[cfg(test)]
mod tests {
    use super::settings;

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
}
