//! `iodyno watch`: one device as a session, and several as the board, unless what is asked for needs a session.

use super::args::WatchArgs;
use super::launch::{Launcher, RunRequest};
use super::options::{self, HEADLESS_DURATION};
use super::{REFUSED, print, say};
use crate::board::{self, Board, BoardReading, DriveRow, DriveState, HISTORY_COLUMN, Roster};
use crate::problems::Problems;
use crate::run::SensorPolling;
use crate::sys::signals::CaughtSignal;
use crate::sys::{self, BlockDevice, CounterSource};
use crate::tui::board::Opened;
use crate::tui::{self, Appearance};
use crate::units::{Nanos, text};
use anyhow::{Result, anyhow, ensure};
use rustix::process::{Pid, Signal};
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

/// Each once, in the order in which they were named.
fn named_devices(watch: &WatchArgs) -> Result<Vec<BlockDevice>> {
    let mut devices = Vec::new();
    let mut problems = Problems::default();
    for path in &watch.paths {
        for block in board::devices_under(path)
            .inspect_err(|error| problems.add(format!("{error:#}")))
            .unwrap_or_default()
        {
            if !devices.contains(&block) {
                devices.push(block);
            }
        }
    }
    problems.refuse()?;
    Ok(devices)
}

/// With none named, those that there are now.
fn targets_of_session(watch: &WatchArgs, mut devices: Vec<BlockDevice>) -> Result<Vec<PathBuf>> {
    if devices.is_empty() {
        devices = BlockDevice::listed();
        devices.retain(|block| {
            block.size().0 > 0 && block.node().exists() && CounterSource::of(block).is_some()
        });
        ensure!(!devices.is_empty(), "there is no drive to watch; `iodyno list` shows what there is");
    }
    ensure!(
        devices.len() == 1 || !watch.watching.capture,
        "--capture keeps the I/O of one device; name that one"
    );
    // A node by another name is taken as it is, since a container may have none under /dev.
    let node_of = |block: &BlockDevice| {
        let given = watch.paths.iter().find(|path| sys::block_at(path).as_ref() == Some(block));
        given.cloned().unwrap_or_else(|| block.node())
    };
    Ok(devices.iter().map(node_of).collect())
}

pub fn watch(watch: &WatchArgs, launcher: &Launcher<'_>) -> Result<u8> {
    if watch.opened && !launcher.serve {
        // It has the board's terminal, and must not outlive the board.
        rustix::process::set_parent_process_death_signal(Some(Signal::TERM))?;
    }
    let devices = named_devices(watch)?;
    if devices.len() == 1 || watch.needs_session() {
        let targets = targets_of_session(watch, devices)?;
        return launcher.start(&watch.output, || {
            options::of_watch(watch, targets, launcher.arguments).map(RunRequest::from)
        });
    }
    let reads_sensors = watch.sensors.telemetry_interval != Some(SensorPolling::Off);
    let are_named = !devices.is_empty();
    let board = Board::new(Roster::new(devices), reads_sensors);
    let signal = CaughtSignal::catch()?;
    let (last, status) = if watch.output.is_headless() {
        (print_each_second(board, watch.ending.duration.unwrap_or(HEADLESS_DURATION), &signal)?, 0)
    } else {
        show(board, watch.ending.duration.unwrap_or(Nanos::NEVER), launcher.look, reads_sensors, &signal)?
    };
    let totals = board::totals_table(&last.rows);
    if !totals.rows.is_empty() {
        print(totals.lines().map(|line| line + "\n").collect::<String>())?;
    }
    let has_failed = are_named
        && last
            .rows
            .iter()
            .any(|row| row.failed_ios() > 0 || row.is_replacement || row.state == board::DriveState::Gone);
    Ok(signal.get().map_or(status.max(has_failed.into()), |number| 128 + number as u8))
}

fn print_each_second(mut board: Board, duration: Nanos, signal: &CaughtSignal) -> Result<BoardReading> {
    let is_stopped = || signal.get().is_some();
    let mut last = board.reading(Nanos::ZERO);
    if let Some(why) = &last.untimed_because {
        say(board::describe_lack(why));
    }
    while last.at < duration && !is_stopped() {
        let reading = board.next_reading(duration, is_stopped);
        let was_gone = |row: &DriveRow| {
            last.rows.iter().any(|then| then.name == row.name && then.state == DriveState::Gone)
        };
        let rows: Vec<&DriveRow> =
            reading.rows.iter().filter(|row| row.state != DriveState::Gone || !was_gone(row)).collect();
        let table = board::table(&rows, |_| String::new()).without(&[HISTORY_COLUMN]);
        let mut lines = String::new();
        for (place, line) in table.lines().enumerate() {
            let time = if place == 0 { "time".into() } else { reading.at.clock() };
            lines += &format!("{time:>7}  {line}\n");
        }
        // A reader that has gone, as `head` does, ends the watch.
        writeln!(std::io::stdout(), "{}", super::legible(&lines, &std::io::stdout()))?;
        last = reading;
    }
    Ok(last)
}

fn show(
    mut board: Board,
    duration: Nanos,
    look: Appearance,
    reads_sensors: bool,
    signal: &CaughtSignal,
) -> Result<(BoardReading, u8)> {
    let first = board.reading(Nanos::ZERO);
    let (sender, readings) = std::sync::mpsc::sync_channel(1);
    let has_left = Arc::new(AtomicBool::new(false));
    let told = has_left.clone();
    let reader = std::thread::Builder::new().name("iodyno-board".into()).spawn(move || {
        loop {
            // Asked first, so that the last reading is taken after the user has left.
            let is_last = told.load(Ordering::Relaxed);
            let reading = board.next_reading(duration, || told.load(Ordering::Relaxed));
            if is_last || reading.at >= duration {
                return reading;
            }
            // Nobody takes them while a drive is open.
            let _ = sender.try_send(reading);
        }
    })?;
    let open = |row: &DriveRow| {
        open(row, look, reads_sensors, signal).unwrap_or_else(|error| Opened::Refused(format!("{error:#}")))
    };
    let status = tui::board::show(first, &readings, look, signal, open)?;
    has_left.store(true, Ordering::Relaxed);
    let last = reader.join().map_err(|_| anyhow!("the drives could not be read at the end"))?;
    Ok((last, status))
}

/// In a process of its own, as every run is. It records nothing, since that could write to the drive.
fn open(row: &DriveRow, look: Appearance, reads_sensors: bool, signal: &CaughtSignal) -> Result<Opened> {
    ensure!(row.state != DriveState::Gone, "{} has gone", row.name);
    let mut command = Command::new(std::env::current_exe()?);
    command
        .arg("watch")
        .arg(&row.node)
        .args(["--no-record", "--opened"])
        .args(look.ascii.then_some("--ascii"));
    command.args((!reads_sensors).then_some("--telemetry-interval=off"));
    let mut child = command.stderr(Stdio::piped()).spawn()?;
    // It must give the terminal back before this process ends.
    while child.try_wait()?.is_none() {
        if signal.get().is_some() {
            rustix::process::kill_process(Pid::from_child(&child), Signal::TERM)?;
            break;
        }
        std::thread::sleep(Duration::from_millis(50));
    }
    let ended = child.wait_with_output()?;
    let said = String::from_utf8_lossy(&ended.stderr);
    Ok(match ended.status.code().map(|code| code as u8) {
        Some(REFUSED) => Opened::Refused(text::plain(said.lines().last().unwrap_or_default())),
        Some(status) if status > 128 => Opened::Quit(status),
        _ => Opened::Back,
    })
}
