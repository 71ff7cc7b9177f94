//! Runs an outside program that may be missing, slow or wrong.

use crate::units::{Nanos, text};
use rustix::process::{Pid, Signal, kill_process_group};
use std::ffi::OsStr;
use std::io::Read;
use std::os::{fd::AsFd, unix::process::CommandExt};
use std::path::PathBuf;
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

/// A program that prints more than this is left to wait, until its time is up.
const OUTPUT_LIMIT: u64 = 4 << 20;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ToolFailure {
    Missing,
    TimedOut(Nanos),
    /// With the first line of what it said.
    Failed(String),
}

impl ToolFailure {
    pub fn of(output: &Output) -> Self {
        let said = String::from_utf8_lossy(&output.stderr);
        let line = said.lines().next().map(|line| text::plain(line).chars().take(200).collect());
        Self::Failed(line.unwrap_or_else(|| output.status.to_string()))
    }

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

/// Adds what a pipe holds, without waiting for whoever else has it open.
fn drain(pipe: Option<&mut (impl Read + AsFd)>, bytes: &mut Vec<u8>) {
    if let Some(pipe) = pipe.filter(|pipe| rustix::io::ioctl_fionbio(pipe, true).is_ok()) {
        let _ = pipe.take(OUTPUT_LIMIT - bytes.len() as u64).read_to_end(bytes);
    }
}

/// For a program whose exit status does not say whether it has answered.
pub fn output(name: &str, args: &[impl AsRef<OsStr>], limit: Nanos) -> Result<Output, ToolFailure> {
    let failed = |error: std::io::Error| ToolFailure::Failed(text::cause(&error));
    let mut command = Command::new(find(name).ok_or(ToolFailure::Missing)?);
    command.args(args).env("LC_ALL", "C").stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    // In a group of its own, so that Ctrl-C cannot stop a setting from being put back.
    let mut child = command.process_group(0).spawn().map_err(failed)?;
    let started = Instant::now();
    let mut stdout = Vec::new();
    let mut stderr = Vec::new();
    loop {
        let status = child.try_wait().map_err(failed)?;
        drain(child.stdout.as_mut(), &mut stdout);
        drain(child.stderr.as_mut(), &mut stderr);
        if let Some(status) = status {
            return Ok(Output { status, stdout, stderr });
        }
        if started.elapsed() >= Duration::from(limit) {
            end_group(child);
            return Err(ToolFailure::TimedOut(limit));
        }
        std::thread::sleep(
            (started.elapsed() / 8).clamp(Duration::from_millis(1), Duration::from_millis(50)),
        );
    }
}

/// What the program printed, if it succeeded.
pub fn run(name: &str, args: &[impl AsRef<OsStr>], limit: Nanos) -> Result<Vec<u8>, ToolFailure> {
    let output = output(name, args, limit)?;
    if output.status.success() { Ok(output.stdout) } else { Err(ToolFailure::of(&output)) }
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
