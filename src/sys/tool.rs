//! Runs an outside program that may be missing, slow or wrong.

use crate::units::{Nanos, text};
use rustix::process::{Pid, Signal, kill_process_group};
use std::ffi::OsStr;
use std::io::Read;
use std::os::{fd::AsFd, unix::process::CommandExt};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ToolFailure {
    Missing,
    TimedOut(Nanos),
    /// With the first line of what it said.
    Failed(String),
}

impl ToolFailure {
    pub fn needs_root(&self) -> bool {
        let was_denied = matches!(self, Self::Failed(said) if said.to_lowercase().contains("permi"));
        was_denied && !rustix::process::geteuid().is_root()
    }
}

impl std::fmt::Display for ToolFailure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Missing => f.write_str("is not installed"),
            Self::TimedOut(limit) => write!(f, "did not answer within {limit}"),
            Self::Failed(said) => write!(f, "failed: {said}"),
        }
    }
}

/// sbin is often not on a user's PATH. Relative entries are passed over, since this may run as root.
fn find(name: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders =
        std::env::split_paths(&path).chain(["/usr/local/sbin", "/usr/sbin", "/sbin"].map(PathBuf::from));
    folders.filter(|folder| folder.is_absolute()).map(|folder| folder.join(name)).find(|file| file.is_file())
}

/// Ends a child that leads its own process group, and all that it started.
pub fn end_group(mut child: Child) {
    let _ = kill_process_group(Pid::from_child(&child), Signal::KILL);
    // One that is stuck in the kernel cannot be waited for here.
    let _ = std::thread::Builder::new().spawn(move || child.wait());
}

/// A command that runs once this process has gone, however it went, unless it is disarmed first.
pub struct UndoOnExit(Child);

impl UndoOnExit {
    /// A shell waits on a pipe that only this process holds, and the kernel closes that when the process ends.
    pub fn arm(name: &str, args: &[String]) -> Option<Self> {
        let mut shell = Command::new("/bin/sh");
        shell
            .args(["-c", "trap '' HUP INT TERM; read -r _; exec \"$@\"", "iodyno-undo"])
            .arg(find(name)?)
            .args(args);
        shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        shell.process_group(0).spawn().ok().map(Self)
    }

    pub fn disarm(mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Takes what a pipe holds, without waiting for whoever else has it open.
fn drain(pipe: Option<impl Read + AsFd>) -> Vec<u8> {
    let mut bytes = Vec::new();
    if let Some(pipe) = pipe.filter(|pipe| rustix::io::ioctl_fionbio(pipe, true).is_ok()) {
        let _ = pipe.take(1 << 16).read_to_end(&mut bytes);
    }
    bytes
}

/// What the program printed, which must fit a pipe's 64 KiB.
pub fn run(name: &str, args: &[impl AsRef<OsStr>], limit: Nanos) -> Result<Vec<u8>, ToolFailure> {
    let failed = |error: std::io::Error| ToolFailure::Failed(text::cause(&error));
    let mut command = Command::new(find(name).ok_or(ToolFailure::Missing)?);
    command.args(args).env("LC_ALL", "C").stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    // In a group of its own, so that Ctrl-C cannot stop a setting from being put back.
    let mut child = command.process_group(0).spawn().map_err(failed)?;
    let started = Instant::now();
    let status = loop {
        match child.try_wait().map_err(failed)? {
            Some(status) => break status,
            None if started.elapsed() < Duration::from(limit) => {
                std::thread::sleep(
                    (started.elapsed() / 8).clamp(Duration::from_millis(1), Duration::from_millis(50)),
                );
            }
            None => {
                end_group(child);
                return Err(ToolFailure::TimedOut(limit));
            }
        }
    };
    if status.success() {
        return Ok(drain(child.stdout.take()));
    }
    let said = String::from_utf8_lossy(&drain(child.stderr.take())).into_owned();
    let line = said.lines().next().map(|line| text::plain(line).chars().take(200).collect());
    Err(ToolFailure::Failed(line.unwrap_or_else(|| status.to_string())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_way_to_fail_is_told_apart() {
        let shell = |script: &str, limit| run("sh", &["-c", script], limit);
        assert_eq!(shell("printf ok", Nanos::MINUTE), Ok(b"ok".to_vec()));
        assert_eq!(shell("echo no >&2; exit 1", Nanos::MINUTE), Err(ToolFailure::Failed("no".into())));
        assert_eq!(shell("yes", Nanos::millis(50)), Err(ToolFailure::TimedOut(Nanos::millis(50))));
        assert_eq!(run("no-such-program", &[""], Nanos::MINUTE), Err(ToolFailure::Missing));
    }
}
