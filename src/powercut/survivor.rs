//! A process that tells the witness when the run is killed or stopped, which the run itself cannot. Without it, a later
//! restart of the host would pass for a cut under load.

use super::witness::{Ending, Line};
use std::fs::File;
use std::io::{self, PipeWriter, Write};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

/// It goes on as an orphan, so that a kill of the run with all of its children does not reach it. Its input ends without a
/// line only if the run has died.
const SCRIPT: &str = r#"
exec 3<&0
(
    trap '' HUP INT TERM
    note() { printf %s "$1"; sync /dev/stdout; }
    while sleep 0.5 >/dev/null && [ -e "/proc/$RUN" ]; do
        if grep -q '^State:.T' "/proc/$RUN/status"; then note "$HELD_UP"; fi
    done &
    read -r dismissal <&3
    is_dismissed=$?
    kill -KILL $!
    [ $is_dismissed = 0 ] || note "$KILLED"
) &
"#;

pub(super) struct Survivor(PipeWriter);

impl Survivor {
    pub(super) fn start(witness: &File, run: u64) -> io::Result<Self> {
        let (input, lifeline) = io::pipe()?;
        let mut command = Command::new("/bin/sh");
        command.args(["-c", SCRIPT]).process_group(0);
        command.env("RUN", std::process::id().to_string());
        command.env("HELD_UP", Line::End(Ending::HeldUp).spelled(run));
        command.env("KILLED", Line::End(Ending::Killed).spelled(run));
        command.stdin(input).stdout(witness.try_clone()?).stderr(Stdio::null()).status()?;
        Ok(Self(lifeline))
    }
}

impl Drop for Survivor {
    fn drop(&mut self) {
        let _ = self.0.write_all(b"\n");
    }
}
