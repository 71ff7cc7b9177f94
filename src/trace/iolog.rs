//! fio's iolog: versions 2 and 3 are read, and 3 is written.

use super::builder::TraceBuilder;
use super::{TracedIo, lines};
use crate::load::{IoKind, Operation};
use crate::units::{Nanos, text};
use anyhow::{Context, Result, bail, ensure};
use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use xxhash_rust::xxh3::xxh3_64;

/// fio ignores a shorter wait.
const LEAST_WAIT_US: u64 = 100;
/// fio goes to the file that a log names unless it is told otherwise, so this is no real one.
const NO_FILE: &str = "/dev/null/give-replay_redirect";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Version {
    /// Time passes only in its waits.
    Two,
    /// Each line begins with microseconds.
    Three,
}

pub(super) fn is_header(words: &[&str]) -> bool {
    matches!(words, [fio, version, ..] if fio.eq_ignore_ascii_case("fio") && version.eq_ignore_ascii_case("version"))
}

fn time(microseconds: u64) -> Nanos {
    Nanos(microseconds.saturating_mul(1000)).min(Nanos::NEVER)
}

/// `has_fios_times` plays it by fio's own clock, which begins before the first I/O.
pub(super) fn read(input: impl BufRead, has_fios_times: bool, trace: &mut TraceBuilder) -> Result<()> {
    let mut version = None;
    let mut now = Nanos::ZERO;
    lines::read(input, |words| {
        if is_header(words) {
            ensure!(
                version.is_none(),
                "a second log begins here, as fio adds to a file that exists; keep one"
            );
            version = Some(match words.get(2).copied() {
                Some("2") => Version::Two,
                Some("3") => Version::Three,
                _ => bail!("only versions 2 and 3 of the iolog are read"),
            });
            return Ok(());
        }
        let mut words = words;
        if version == Some(Version::Three) {
            now = time(lines::number(words.first(), "time in microseconds")?);
            words = &words[1..];
        }
        let action = words.get(1).context("it ends before its action; mend or remove the line")?;
        let operation = match text::word(action).as_str() {
            action @ ("add" | "open" | "close") => {
                if action == "open" {
                    trace.open();
                }
                if has_fios_times && now > Nanos::ZERO {
                    trace.begin_at(now);
                }
                return Ok(());
            }
            "sync" => return trace.add(TracedIo { is_durable: true, ..TracedIo::flush(now) }),
            "datasync" => return trace.add(TracedIo::flush(now)),
            // Whatever its manual says, fio waits until so many milliseconds after its start.
            "wait" if version == Some(Version::Two) && has_fios_times => {
                let until_ms: u64 = lines::number(words.get(2), "milliseconds to wait")?;
                trace.begin_at(Nanos::ZERO);
                now = now.max(time(until_ms.saturating_mul(1000)));
                return Ok(());
            }
            "wait" if version == Some(Version::Two) => {
                let wait_us = lines::number(words.get(2), "microseconds to wait")?;
                if wait_us >= LEAST_WAIT_US {
                    now += time(wait_us);
                }
                return Ok(());
            }
            other => Operation::named(other).with_context(|| {
                format!("{} is no action of this version; mend or remove the line", text::quoted(action))
            })?,
        };
        ensure!(words.len() <= 4, "it goes on after its length; mend or remove the line");
        trace.add_source(xxh3_64(words[0].as_bytes()));
        trace.add(TracedIo {
            at: now,
            kind: IoKind::Data(operation),
            is_durable: false,
            offset: lines::number(words.get(2), "offset in bytes")?,
            len: lines::number(words.get(3), "length in bytes")?,
        })
    })
}

/// The file to which fio would send a log's first I/O, or else the first that it adds.
pub fn first_file_in(path: &Path) -> Option<String> {
    let log = BufReader::new(File::open(path).ok()?);
    let mut name = None;
    let mut has_header = false;
    // The error only ends the reading.
    let _ = lines::read(log, |words| {
        has_header |= is_header(words);
        ensure!(has_header);
        match words {
            [.., file, "add"] if name.is_none() => name = Some((*file).to_owned()),
            [.., file, action, _, _] if name.is_some() && Operation::named(action).is_some() => {
                name = Some((*file).to_owned());
                bail!("found");
            }
            _ => {}
        }
        Ok(())
    });
    name.filter(|name| name != NO_FILE)
}

/// Its times count from the first I/O.
pub struct IologWriter<W> {
    out: W,
    first_at: Option<Nanos>,
    last_us: u64,
}

impl<W: Write> IologWriter<W> {
    pub fn new(mut out: W) -> std::io::Result<Self> {
        writeln!(out, "fio version 3 iolog\n0 {NO_FILE} add\n0 {NO_FILE} open")?;
        Ok(Self { out, first_at: None, last_us: 0 })
    }

    pub fn write(&mut self, io: &TracedIo) -> std::io::Result<()> {
        let first_at = *self.first_at.get_or_insert(io.at);
        self.last_us = (io.at - first_at).0 / 1000;
        let action = match io.kind {
            IoKind::Data(operation) => operation.name(),
            IoKind::Flush if io.is_durable => "sync",
            IoKind::Flush => "datasync",
        };
        writeln!(self.out, "{} {NO_FILE} {action} {} {}", self.last_us, io.offset, io.len)
    }

    pub fn finish(mut self) -> std::io::Result<()> {
        writeln!(self.out, "{} {NO_FILE} close", self.last_us)?;
        self.out.flush()
    }
}
