//! A process that tells the witness when the run is killed or stopped, which the run itself cannot. Without it, a later
//! restart of the host would pass for a cut under load.

use super::witness::{Ending, Line};
use std::fs::File;
use std::io::{self, PipeWriter, Write};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

/// It goes on as an orphan, so that a kill of the run with all of its children does not reach it. Its output is the
/// witness, and its descriptor 4 the host's own. Its input gives the run's last lines as one, unless the run has died.
const SCRIPT: &str = r#"
exec 3<&0 4>&2 2>/dev/null
(
    trap '' HUP INT TERM PIPE
    note_on_host() { printf '%b\n' "$1" >&4; sync /dev/fd/4; }
    note() { note_on_host "$1"; printf '%s\n' "$1"; sync /dev/stdout; }
    noted=$GOING
    while sleep 0.5 >/dev/null && [ -e "/proc/$RUN" ]; do
        state=$GOING
        if grep -q '^State:.T' "/proc/$RUN/status"; then state=$SUSPENDED; fi
        [ "$state" = "$noted" ] || note "$state"
        noted=$state
    done &
    read -r last_line <&3
    has_died=$?
    kill -KILL $!
    if [ $has_died = 0 ]; then note_on_host "$last_line"; else note "$KILLED"; fi
) &
"#;

pub(super) struct Survivor(PipeWriter);

impl Survivor {
    pub(super) fn start(witness: &File, hosts_own: Option<File>, run: u64) -> io::Result<Self> {
        let (input, lifeline) = io::pipe()?;
        let mut command = Command::new("/bin/sh");
        command.args(["-c", SCRIPT]).process_group(0);
        command.env("RUN", std::process::id().to_string());
        let lines = [
            ("GOING", Line::Suspended(false)),
            ("SUSPENDED", Line::Suspended(true)),
            ("KILLED", Line::End(Ending::Killed)),
        ];
        for (name, line) in lines {
            command.env(name, line.spelled(run).trim_end());
        }
        command
            .stdin(input)
            .stdout(witness.try_clone()?)
            .stderr(hosts_own.map_or(Stdio::null(), Stdio::from));
        command.status()?;
        Ok(Self(lifeline))
    }

    pub(super) fn dismiss(&mut self, last_lines: &str) {
        let as_one = last_lines.trim_end().replace('\n', "\\n") + "\n";
        let _ = self.0.write_all(as_one.as_bytes());
    }
}

impl Drop for Survivor {
    fn drop(&mut self) {
        self.dismiss("\n");
    }
}
