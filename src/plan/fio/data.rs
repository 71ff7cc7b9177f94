//! What a job writes, and how it verifies that.

use super::value::FioValues;
use crate::load::{Stream, parse_hex};
use crate::units::{Percent, text};
use anyhow::{Context, Result, bail};

/// As in `0xdead"face"-12`. `None` for one with `%o`, which is another in each block.
fn parse_pattern(typed: &str) -> Result<Option<Vec<u8>>> {
    let mut bytes = Vec::new();
    let mut rest = typed.trim();
    while !rest.is_empty() {
        if let Some(quoted) = rest.strip_prefix('"') {
            let (words, after) = quoted.split_once('"').context("a quotation mark is not closed")?;
            bytes.extend(words.as_bytes());
            rest = after;
        } else if let Some(hex) = rest.strip_prefix("0x").or(rest.strip_prefix("0X")) {
            let digits = hex.find(|digit: char| !digit.is_ascii_hexdigit()).unwrap_or(hex.len());
            let end = hex.find("0x").unwrap_or(digits).min(digits);
            bytes.extend(parse_hex(&hex[..end])?);
            rest = &hex[end..];
        } else if rest.starts_with("%o") {
            return Ok(None);
        } else {
            let is_of_number =
                |(place, digit): &(usize, char)| digit.is_ascii_digit() || (*place, *digit) == (0, '-');
            let end = rest.char_indices().take_while(is_of_number).count();
            let Ok(number) = rest[..end].parse::<i32>() else {
                bail!(
                    "{} is no pattern that is read here; give bytes like 0xdeadbeef, or text in double quotes",
                    text::quoted(rest)
                );
            };
            // fio takes only as many bytes as the number needs.
            let needed = (number.cast_unsigned().max(1).ilog2() / 8 + 1) as usize;
            bytes.extend(&number.to_le_bytes()[..needed]);
            rest = &rest[end..];
        }
    }
    Ok(Some(bytes))
}

fn pattern(values: &FioValues<'_>, key: &str) -> Vec<u8> {
    let pattern = values.read(key, parse_pattern);
    if pattern == Some(None) {
        values.note(key, "%o is neither written nor looked for: the data is iodyno's own, whose stamps have the offset too");
    }
    pattern.flatten().unwrap_or_default()
}

pub fn set_data(values: &FioValues<'_>, stream: &mut Stream) {
    let compressible = values.share("buffer_compress_percentage").unwrap_or_default();
    stream.entropy = Percent(100.0 - compressible.0);
    stream.duplicates = values.share("dedupe_percentage").unwrap_or_default();
    let method = values.read("verify", |typed| Ok(text::word(typed)));
    stream.verify = match method.as_deref() {
        Some("0" | "none") => false,
        // fio then reads back what it wrote, and compares nothing.
        Some("null") => stream.writes(),
        Some(_) => true,
        None => values.has("verify_pattern"),
    };
    if stream.verify {
        stream.data = pattern(values, "verify_pattern");
        let has_more_than_offset = |typed: &str| typed.contains("%o") && typed.trim() != "%o";
        if !stream.writes()
            && values.section.get("verify_pattern").is_some_and(|option| has_more_than_offset(option.text()))
        {
            values.refuse(
                "verify_pattern",
                "beside %o, its other bytes would not be looked for; give %o alone, or leave it out",
            );
        }
        // With a checksum to go by, fio does not look for the pattern.
        if !stream.writes() && method.as_deref().is_some_and(|method| !["meta", "pattern"].contains(&method))
        {
            stream.data.clear();
        }
        let is_bare = method.is_none_or(|method| method == "pattern") && !stream.data.is_empty();
        let is_mix = stream.trims() || (stream.reads() && stream.writes());
        if is_bare && is_mix {
            values.note("verify_pattern", "in a mix, each 512 bytes of it begin with a stamp here");
        }
        stream.stamps = !is_bare || is_mix;
        // As in fio, whose own mixes write back what they have read, stamps and all.
        stream.verify_mix = !(stream.reads() && stream.writes());
    } else if stream.duplicates == Percent::NONE && [Percent::NONE, Percent::ALL].contains(&compressible) {
        set_plain_data(values, stream, compressible == Percent::ALL || values.is_on("zero_buffers"));
    } else if values.switch("refill_buffers") == Some(false) {
        stream.duplicates = Percent::ALL;
    }
}

/// Any `dedupe_percentage` turns it on, even 0.
pub fn refills_buffers(values: &FioValues<'_>) -> bool {
    values.switch("refill_buffers").unwrap_or(values.has("dedupe_percentage"))
}

/// fio fills its buffers once, and then at most scrambles a few words in each sector.
fn set_plain_data(values: &FioValues<'_>, stream: &mut Stream, has_zeros: bool) {
    let refills = refills_buffers(values);
    let scrambles = values.switch("scramble_buffers").unwrap_or(!has_zeros)
        && !values.has("buffer_compress_percentage")
        && !values.has("dedupe_percentage")
        && !refills;
    stream.entropy = Percent::ALL;
    stream.data = pattern(values, "buffer_pattern");
    if !stream.data.is_empty() {
        return;
    }
    if has_zeros && scrambles {
        stream.entropy = Percent::NONE;
    } else if has_zeros {
        stream.data = vec![0];
    } else if !scrambles && !refills {
        stream.duplicates = Percent::ALL;
    }
}
