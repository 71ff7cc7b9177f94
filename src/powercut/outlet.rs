//! Writes a witness, on a thread that the load never waits for.

use super::WriteTask;
use super::canary::Canary;
use super::survivor::Survivor;
use super::witness::{CutTest, Ending, Line, STANDARD_STREAM, TEST_MARK, hosts_own_witness};
use crate::store;
use crate::sys::{Background, StorageMap, StorageStack, descriptors};
use crate::target::Target;
use crate::target::output::{self, Existing};
use crate::units::text;
use anyhow::{Context, Result, anyhow, ensure};
use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::time::{Duration, Instant};

/// A new test is added, since the one before may not have been checked yet.
const EXISTING: Existing = Existing::Append(is_witness);
/// Later lines are dropped, which only makes the witness lag.
const QUEUE_LIMIT: usize = 256;
const SYNC_INTERVAL: Duration = Duration::from_secs(1);
const PATIENCE_AT_END: Duration = Duration::from_secs(2);

fn is_witness(file: &File) -> io::Result<bool> {
    let mut start = [0; TEST_MARK.len()];
    Ok(file.read_exact_at(&mut start, 0).is_ok() && start == TEST_MARK.as_bytes())
}

fn stdout() -> io::Result<File> {
    Ok(io::stdout().as_fd().try_clone_to_owned()?.into())
}

/// `others` are the run's own files.
pub fn check_witness_place(path: &Path, target: &Target, others: &[PathBuf]) -> Result<()> {
    let place = if path == Path::new(STANDARD_STREAM) {
        let stdout = stdout()?;
        if !stdout.metadata()?.is_file() {
            return Ok(());
        }
        descriptors::path_of(&stdout).canonicalize()?
    } else {
        output::check(path, EXISTING, others)?;
        output::resolve(path)?
    };
    let present = |path: &Path| if path.exists() { path.to_owned() } else { path.with_file_name("") };
    let file_system = |path: &Path| present(path).metadata().ok().map(|meta| meta.dev());
    let shares_file_system = target.device().is_none() && file_system(&place) == file_system(target.path());
    let shares_disk =
        StorageMap::read().share_a_disk(&StorageStack::of_path(&present(&place)).top, &target.stack.top);
    ensure!(
        !shares_file_system && !shares_disk,
        "{} is on the storage under test, and would lose its power too; put it on another drive, or send it to another machine \
         with --witness -",
        text::plain(&place.to_string_lossy())
    );
    Ok(())
}

/// Otherwise a restart of the host takes it away.
pub fn is_on_a_drive(path: &Path) -> bool {
    let present = path.ancestors().find(|folder| folder.exists());
    present.is_some_and(|folder| !StorageStack::of_path(folder).drives.is_empty())
}

/// A file's name must survive a cut as well as its data. Not every file system can sync a folder.
pub fn sync_folder_of(file: &Path) {
    let _ = File::open(file.with_file_name("")).and_then(|folder| folder.sync_all());
}

/// A pipe or a terminal has nothing to sync.
fn sync(file: &File) -> io::Result<()> {
    if file.metadata()?.is_file() { file.sync_data() } else { Ok(()) }
}

fn write_lines(mut file: &File, lines: Receiver<String>) -> io::Result<()> {
    let mut sync_due = Instant::now();
    let mut size = file.metadata()?.len();
    for line in lines {
        file.write_all(line.as_bytes())?;
        size += line.len() as u64;
        let now = file.metadata()?;
        if now.is_file() && (now.nlink() == 0 || now.len() < size) {
            return Err(io::Error::other("its file was removed or replaced"));
        }
        if Instant::now() >= sync_due {
            sync(file)?;
            sync_due = Instant::now() + SYNC_INTERVAL;
        }
    }
    sync(file)
}

/// A witness that only stops would seem to have lost its host. Where its disk is full, the promises make room.
fn write_or_give_up(mut file: File, lines: Receiver<String>, last_words: &str) -> io::Result<()> {
    let start = file.metadata()?.len();
    let written = write_lines(&file, lines);
    if written.as_ref().is_err_and(|error| error.raw_os_error().is_some()) {
        let _ = file
            .set_len(start)
            .and_then(|()| file.seek(SeekFrom::End(0)))
            .and_then(|_| file.write_all(last_words.as_bytes()));
        let _ = sync(&file);
    }
    written
}

fn begin_hosts_own(first_line: &str, run: u64) -> Result<(File, Canary)> {
    store::folder::make()?;
    let path = hosts_own_witness(run)?;
    let mut file = output::open(&path, Existing::Refuse)?.file;
    file.write_all(first_line.as_bytes())?;
    sync(&file)?;
    sync_folder_of(&path);
    Ok((file, Canary::start(run)?))
}

pub struct WitnessOutlet {
    survivor: Survivor,
    canary: Option<Canary>,
    run: u64,
    queue: SyncSender<String>,
    thread: Background<()>,
}

impl WitnessOutlet {
    /// The test's own line is safe by the time that this returns.
    pub fn open(task: &WriteTask, test: &CutTest) -> Result<Self> {
        let path = &task.witness;
        let cause = |error| anyhow!(text::cause(&error));
        let mut file =
            if path == Path::new(STANDARD_STREAM) { stdout()? } else { output::open(path, EXISTING)?.file };
        // An earlier test's last line may have been cut off.
        let gap = if file.metadata()?.len() > 0 { "\n" } else { "" };
        let line = Line::Test(Box::new(test.clone())).spelled(0);
        write!(file, "{gap}{line}").and_then(|()| sync(&file)).map_err(cause)?;
        sync_folder_of(&output::resolve(path)?);
        let on_host = task.has_hosts_own.then(|| begin_hosts_own(&line, test.run)).transpose().context(
            "the host must keep how the test ends beside its sessions; set XDG_STATE_HOME to a folder that has room",
        )?;
        let (hosts_own, canary) = on_host.unzip();
        let survivor = Survivor::start(&file, hosts_own, test.run)
            .map_err(|error| anyhow!("cannot start /bin/sh: {}", text::cause(&error)))?;
        let (queue, lines) = sync_channel(QUEUE_LIMIT);
        let last_words = Line::End(Ending::Stopped).spelled(test.run);
        let thread = Background::start(move || write_or_give_up(file, lines, &last_words).map_err(cause));
        Ok(Self { survivor, canary, run: test.run, queue, thread })
    }

    /// It is an error if an earlier line could not be written.
    pub fn tell_promised(&self, counts: &[u64]) -> Result<()> {
        let _ = self.queue.try_send(Line::Promised(counts.into()).spelled(self.run));
        self.thread.poll().unwrap_or(Ok(())).context("the witness cannot be written")
    }

    /// Says whether all of it was written. The ending goes in twice, since a last line may be cut off.
    pub fn close(mut self, counts: &[u64], ending: Ending) -> bool {
        let mut lines = Line::End(ending).spelled(self.run).repeat(2);
        if !counts.is_empty() {
            lines = Line::Promised(counts.into()).spelled(self.run) + &lines;
        }
        let is_queued = self.queue.try_send(lines.clone()).is_ok();
        drop(self.queue);
        let is_written = self.thread.wait(PATIENCE_AT_END).is_some();
        self.survivor.dismiss(&lines);
        if let Some(canary) = self.canary
            && is_written
            && is_queued
        {
            canary.dismiss();
        }
        is_written && is_queued
    }
}
