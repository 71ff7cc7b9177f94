//! The traces that a run has read, each once, and how a file's form is told.

use super::block_csv::{self, Columns};
use super::builder::{Trace, TraceBuilder};
use super::requests::Stage;
use super::{blkparse, blktrace, captured, iolog, lines};
use crate::load::{IoKind, Replay, Stream};
use crate::store::SessionReader;
use crate::sys;
use crate::units::{Bytes, Nanos, show, text};
use anyhow::{Context, Result, anyhow, bail, ensure};
use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

const FORMS: &str = "give a session of `iodyno watch --capture`, blktrace's files, blkparse's text, an iolog of fio, or CSV as from MSR Cambridge or Alibaba";
/// A run hears no key while it reads.
const LARGEST_WHILE_RUNNING: Bytes = Bytes::mib(32);
/// An iolog with so long between its I/Os may count in nanoseconds.
const SUSPECT_GAP: Nanos = Nanos::SECOND;

#[derive(Clone, Copy)]
enum Form {
    Csv(Columns),
    Session,
    Blktrace,
    Blkparse,
    Iolog,
}

fn open(path: &Path) -> Result<BufReader<File>> {
    let failed = |error| anyhow!("{}; {FORMS}", text::cause(&error));
    ensure!(std::fs::metadata(path).map_err(failed)?.is_file(), "this is no file; {FORMS}");
    Ok(BufReader::with_capacity(1 << 16, File::open(path).map_err(failed)?))
}

fn form_of(head: &[u8]) -> Result<Form> {
    ensure!(!head.is_empty(), "the file is empty; {FORMS}");
    if head.starts_with(b"SQLite format 3\0") {
        return Ok(Form::Session);
    }
    if blktrace::begins_one(head) {
        return Ok(Form::Blktrace);
    }
    let mut form = None;
    // Wrong line ends are left for the reader to name.
    let head = String::from_utf8_lossy(head).replace('\r', "\n");
    // The first line that says anything decides, and the error only ends the reading there.
    let _ = lines::read(head.as_bytes(), |words| {
        if iolog::is_header(words) {
            form = Some(Form::Iolog);
        } else if let Some(columns) = Columns::of(words) {
            form = Some(Form::Csv(columns));
        } else if blkparse::begins_one(words) {
            form = Some(Form::Blkparse);
        }
        bail!("")
    });
    form.with_context(|| format!("it does not begin as any trace does; {FORMS}, not compressed, in UTF-8"))
}

/// Those of blktrace's processors, or the one that was named.
fn files_of(path: &Path) -> Vec<PathBuf> {
    let files = blktrace::files_of(path);
    if files.is_empty() { vec![path.into()] } else { files }
}

fn read_as(form: Form, name: &TraceName, begins_at: Stage) -> Result<TraceBuilder> {
    let path = name.path.as_path();
    let mut trace = TraceBuilder::new(begins_at)?;
    match form {
        Form::Session => captured::read(&SessionReader::open(path)?, &mut trace)?,
        Form::Iolog => iolog::read(open(path)?, name.has_fios_times, &mut trace)?,
        Form::Csv(columns) => block_csv::read(open(path)?, columns, name.disk.as_deref(), &mut trace)?,
        Form::Blkparse => blkparse::read(open(path)?, &mut trace)?,
        Form::Blktrace => {
            let mut files = Vec::new();
            for file in files_of(path) {
                files.push((text::plain(&sys::file_name(&file)), open(&file)?));
            }
            blktrace::read(files, &mut trace)?;
            let missing = blktrace::missing_among(&files_of(path));
            if !missing.is_empty() {
                trace.remarks.push(format!(
                    "it lacks the I/Os of {}, unless such a processor was offline",
                    missing.join(", ")
                ));
            }
        }
    }
    Ok(trace)
}

pub(super) fn read(name: &TraceName) -> Result<Trace> {
    let path = name.path.as_path();
    // A processor that saw no event leaves an empty file.
    let has_bytes = |file: &PathBuf| file.metadata().is_ok_and(|meta| meta.len() > 0);
    let first = if has_bytes(&path.into()) { None } else { files_of(path).into_iter().find(has_bytes) };
    let form = form_of(open(first.as_deref().unwrap_or(path))?.fill_buf()?)?;
    ensure!(
        name.disk.is_none() || matches!(form, Form::Csv(_)),
        "only a trace in CSV has disks to choose from; leave that out"
    );
    let is_of_block_layer = matches!(form, Form::Blktrace | Form::Blkparse);
    let mut builder = read_as(form, name, Stage::Issued)?;
    // Device mapper and md issue no requests of their own, and some traces keep only the completions.
    for stage in [Stage::Queued, Stage::Completed] {
        if is_of_block_layer && !builder.has_ios() {
            builder = read_as(form, name, stage)?;
        }
    }
    let mut trace = builder.finish()?;
    if is_of_block_layer {
        trace.remarks.push("it may lack I/Os, since events that blktrace drops leave no mark; only blktrace itself reports them".into());
    }
    let mean_gap = trace.contents.duration.scaled(1.0 / trace.contents.entries() as f64);
    if matches!(form, Form::Iolog) && mean_gap >= SUSPECT_GAP {
        trace.remarks.push(
            "an iolog counts in microseconds; if this one has nanoseconds, give it a speed of 1000".into(),
        );
    }
    Ok(trace)
}

fn describe(replay: &Replay, trace: &Trace) -> String {
    let contents = &trace.contents;
    let mut counts = Vec::new();
    for kind in IoKind::ALL {
        let ios = contents.of(kind).ios;
        if ios > 0 {
            let noun = if kind == IoKind::Flush && ios > 1 { "flushe" } else { kind.name() };
            counts.push(show::plural(ios, noun));
        }
    }
    let time = match contents.duration {
        Nanos::ZERO => "and no times, so they go as fast as the QD lets them".into(),
        duration => format!("in {duration}"),
    };
    format!("the trace {} has {} {time}, and reaches to {}", replay.name(), counts.join(", "), contents.reach)
}

/// A file, and how it is to be read.
#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct TraceName {
    pub path: PathBuf,
    pub disk: Option<String>,
    pub has_fios_times: bool,
}

impl TraceName {
    fn of(replay: &Replay) -> Self {
        Self { path: replay.path.clone().into(), disk: replay.disk.clone(), has_fios_times: replay.is_exact }
    }
}

/// Its copies share one shelf.
#[derive(Clone, Debug, Default)]
pub struct TraceShelf(Arc<Mutex<HashMap<TraceName, Arc<Trace>>>>);

impl TraceShelf {
    pub fn get(&self, replay: &Replay) -> Option<Arc<Trace>> {
        sys::lock(&self.0).get(&TraceName::of(replay)).cloned()
    }

    /// Reads a stream's trace, if it has one, and gives it that trace's shape. The first time, it gives words on it.
    pub fn attach(&self, stream: &mut Stream) -> Result<Vec<String>> {
        let Some(replay) = &mut stream.replay else { return Ok(Vec::new()) };
        let shown = text::plain(&replay.path);
        // So that a run that is resumed in another folder finds it.
        replay.path = std::path::absolute(&replay.path)?.to_string_lossy().into_owned();
        let mut notes = Vec::new();
        let trace = match self.get(replay) {
            Some(trace) => trace,
            None => {
                let trace =
                    Arc::new(read(&TraceName::of(replay)).with_context(|| format!("the trace {shown}"))?);
                notes.push(describe(replay, &trace));
                notes.extend(trace.remarks.iter().map(|remark| format!("{}: {remark}", replay.name())));
                sys::lock(&self.0).insert(TraceName::of(replay), trace.clone());
                trace
            }
        };
        ensure!(
            replay.digest().is_none_or(|known| known == trace.contents.digest),
            "the trace {shown} has changed since the run began; put it back, or begin a new run"
        );
        replay.contents = Some(trace.contents.clone());
        stream.take_shape_of_trace();
        Ok(notes)
    }

    pub fn attach_while_running(&self, stream: &mut Stream) -> Result<Vec<String>> {
        if let Some(replay @ Replay { contents: None, .. }) = &stream.replay {
            let files = files_of(&std::path::absolute(&replay.path)?);
            let size =
                Bytes(files.iter().filter_map(|file| file.metadata().ok()).map(|meta| meta.len()).sum());
            ensure!(
                size <= LARGEST_WHILE_RUNNING,
                "a trace of {size} is over the limit of {LARGEST_WHILE_RUNNING} while a load runs; begin a run with --trace"
            );
        }
        self.attach(stream)
    }
}
