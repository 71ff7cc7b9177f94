//! Starts a run: in this process when headless, and otherwise in one of its own, with this one as its screen.
//!
//! A process that has rings cannot fork away later, so the run is apart from the start. That is what lets it
//! outlive the terminal, and keeps a stuck drive and a stuck terminal from hanging each other.

use super::args::OutputFlags;
use super::headless::{self, ProgressPrinter, SummaryForm};
use super::signals::Signals;
use super::{REFUSED, options, print, say};
use crate::plan::fio::{CalledAs, Reporting};
use crate::record::{Entry, OutputTroubles};
use crate::report::fio::FioOutputs;
use crate::report::forms::RunForms;
use crate::report::live::LiveOutputs;
use crate::run::link::RunClient;
use crate::run::{CutOffRun, Inbox, PreparedRun, RunOptions, Session, SessionInput, with_the_rest};
use crate::store::{self, RecordingPath};
use crate::target::Target;
use crate::timeline::Timeline;
use crate::tui::{self, Appearance, ScreenExit, ScreenRole, View};
use crate::units::Bytes;
use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressStyle};
use std::ffi::OsString;
use std::io::IsTerminal;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

pub struct Launcher<'a> {
    pub arguments: &'a [OsString],
    pub serve: bool,
    pub look: Appearance,
    pub view: View,
    pub role: ScreenRole,
}

/// What to run.
pub struct RunRequest {
    pub options: RunOptions,
    /// The run that it goes on with, and its hold on that session's name.
    pub cut_off: Option<(CutOffRun, UnixListener)>,
    pub fio: Option<Reporting>,
}

impl RunRequest {
    /// A program that calls fio takes any word on stderr for a failure.
    fn is_quiet(&self) -> bool {
        self.fio.as_ref().is_some_and(|asked| asked.called_as == CalledAs::Fio)
    }
}

impl From<RunOptions> for RunRequest {
    fn from(options: RunOptions) -> Self {
        Self { options, cut_off: None, fio: None }
    }
}

/// What is told of every record, besides the screens and the recording.
struct Outputs {
    live: LiveOutputs,
    fio: Option<FioOutputs>,
    forms: RunForms,
}

impl Outputs {
    fn tell(&mut self, timeline: &Timeline, entry: &Entry) {
        self.live.tell(timeline, entry);
        self.forms.tell(timeline, entry);
        if let Some(fio) = &mut self.fio {
            fio.tell(timeline, entry);
        }
    }

    /// Before the session is closed, so that its screens and its exit status tell of what went wrong.
    fn finish(&mut self, session: &Session) -> OutputTroubles {
        let mut troubles = self.live.finish();
        if let Some(fio) = &mut self.fio {
            troubles.failures.extend(fio.finish(&session.ended_timeline()));
        }
        if self.forms.is_asked() {
            troubles.failures.extend(self.forms.finish(&session.ended_timeline()));
        }
        troubles
    }
}

/// The session with its outputs, or the exit status if a signal came first.
fn prepare(
    request: RunRequest,
    output: &OutputFlags,
    first_screen: Option<UnixStream>,
) -> Result<Result<(Session, Outputs), u8>> {
    let is_quiet = request.is_quiet();
    let RunRequest { options, cut_off, fio } = request;
    options::check_stdout(&output.takers_of_stdout())?;
    let live_paths = output.live_paths();
    let mut own_files = options.targets.clone();
    own_files.extend(options.files.iter().map(|file| file.path.clone()));
    if let Some(RecordingPath::File(path) | RecordingPath::Resumed(path)) = &options.record {
        own_files.push(path.clone());
        own_files.extend(store::side_files(path));
    }
    let mut refusals = live_paths.refusals(&own_files);
    own_files.extend(output.json_lines.iter().chain(&output.metrics_file).cloned());
    let form_paths = output.forms.paths();
    refusals.extend(form_paths.refusals(&own_files));
    own_files.extend(form_paths.files.iter().map(|(_, path)| path.clone()));
    let fio = fio.map(FioOutputs::new);
    refusals.extend(fio.iter().flat_map(|fio| fio.refusals(&own_files)));
    if !refusals.is_empty() {
        // A resumed run has yet to find its targets, which may have other names now.
        return Err(if cut_off.is_some() {
            refusals.remove(0)
        } else {
            with_the_rest(refusals, &options, false)
        });
    }
    let (inbox, inputs) = Inbox::new();
    let status_signal = fio.as_ref().map(FioOutputs::listen_for_status).transpose()?.flatten();
    let signals = Signals::forward(inbox.clone(), status_signal)?;
    let mut bar = None::<ProgressBar>;
    let style =
        ProgressStyle::with_template("{msg} [{bar:30}] {binary_bytes} of {binary_total_bytes}, {eta} left")?
            .progress_chars("=> ");
    let mut show_layout = |target: &Target, done: Bytes, needed: Bytes| {
        if is_quiet {
            return signals.exit_status().is_none();
        }
        let message = format!("laying out {}", target.info.name);
        if bar.is_none() && !std::io::stderr().is_terminal() {
            say(format!("{message}: {needed}"));
        }
        bar.get_or_insert_with(|| ProgressBar::new(needed.0).with_style(style.clone()).with_message(message))
            .set_position(done.0);
        if done >= needed
            && let Some(bar) = bar.take()
        {
            bar.finish_and_clear();
        }
        signals.exit_status().is_none()
    };
    let prepared = match cut_off {
        Some((run, listener)) => PreparedRun::resume(options, run, Some(listener), &mut show_layout),
        None => PreparedRun::new(options, &mut show_layout),
    };
    if let Some(bar) = bar {
        bar.finish_and_clear();
    }
    signals.hand_over();
    if let (Err(_), Some(status)) = (&prepared, signals.exit_status()) {
        return Ok(Err(status));
    }
    if let Some(stream) = first_screen {
        inbox.send(SessionInput::Joined(stream));
    }
    let mut prepared = prepared?;
    let live = LiveOutputs::start(&live_paths).inspect_err(|_| prepared.abandon())?;
    Ok(Ok((prepared.start(&inbox, inputs)?, Outputs { live, fio, forms: RunForms::new(form_paths) })))
}

impl Launcher<'_> {
    pub fn start(&self, output: &OutputFlags, request: impl FnOnce() -> Result<RunRequest>) -> Result<u8> {
        match (self.serve, output.is_headless()) {
            (true, _) => serve(request()?, output),
            (false, true) => run_headless(request()?, output),
            (false, false) => self.spawn(output.detach),
        }
    }

    fn spawn(&self, detach: bool) -> Result<u8> {
        let (ours, theirs) = UnixStream::pair()?;
        // Until it is ready it shares this terminal, for its messages, its progress bar and Ctrl-C.
        let mut child = std::process::Command::new(std::env::current_exe()?)
            .arg("--serve")
            .args(&self.arguments[1..])
            .stdin(OwnedFd::from(theirs))
            .spawn()
            .context("cannot start the run's process")?;
        let Some((client, timeline)) = RunClient::greet(ours)? else {
            return Ok(exit_code(child.wait()?));
        };
        if detach {
            client.sender()?(&crate::command::Command::Detach);
            return detached(&timeline);
        }
        let status = show(client, timeline, self.role, self.look, self.view)?;
        // So that its files are closed when the prompt returns, unless it is stuck or detached.
        for _ in 0..20 {
            if !matches!(child.try_wait(), Ok(None)) {
                break;
            }
            std::thread::sleep(std::time::Duration::from_millis(10));
        }
        Ok(status)
    }
}

pub fn exit_code(status: ExitStatus) -> u8 {
    status.code().or(status.signal().map(|signal| 128 + signal)).map_or(REFUSED, |code| code as u8)
}

fn run_headless(request: RunRequest, output: &OutputFlags) -> Result<u8> {
    let is_quiet = request.is_quiet();
    let (mut session, mut outputs) = match prepare(request, output, None)? {
        Ok(ready) => ready,
        Err(status) => return Ok(status),
    };
    let mut narrator = ProgressPrinter::start(is_quiet)?;
    session.run(&mut |timeline, entry| {
        narrator.tell(timeline, entry);
        outputs.tell(timeline, entry);
    });
    session.close(outputs.finish(&session), &mut |timeline, entry| narrator.tell(timeline, entry));
    narrator.finish();
    let has_taken_stdout = outputs.fio.as_ref().is_some_and(FioOutputs::takes_stdout);
    let document = outputs.fio.and_then(|fio| fio.for_stdout).or(outputs.forms.for_stdout);
    let form = if output.json {
        SummaryForm::Json
    } else if is_quiet {
        SummaryForm::OnlyTroubles
    } else if !output.takers_of_stdout().is_empty() || has_taken_stdout {
        SummaryForm::TextOnStderr
    } else {
        SummaryForm::Text
    };
    let status = headless::summarise(&session.timeline, form)?;
    if let Some(document) = document {
        print(document)?;
    }
    Ok(status)
}

fn serve(request: RunRequest, output: &OutputFlags) -> Result<u8> {
    options::say_notes(&request.options);
    let screen = UnixStream::from(std::io::stdin().as_fd().try_clone_to_owned()?);
    let (mut session, mut outputs) = match prepare(request, output, Some(screen))? {
        Ok(ready) => ready,
        Err(status) => return Ok(status),
    };
    let null = std::fs::File::options().read(true).write(true).open("/dev/null")?;
    rustix::process::setsid()?;
    rustix::stdio::dup2_stdin(&null)?;
    rustix::stdio::dup2_stdout(&null)?;
    rustix::stdio::dup2_stderr(&null)?;
    session.run(&mut |timeline, entry| outputs.tell(timeline, entry));
    session.close(outputs.finish(&session), &mut |_, _| {});
    Ok(session.timeline.outcome.as_ref().map_or(0, |outcome| outcome.exit_status))
}

fn detached(timeline: &Timeline) -> Result<u8> {
    let info = &timeline.info;
    let mut page = super::page();
    // The name that `report` will take too, once the run is over.
    let name = info.recording.as_ref().filter(|path| !path.contains(&info.id)).unwrap_or(&info.id);
    page.line(format!("The run goes on. To come back: iodyno attach {name}"));
    if let Some(path) = &info.recording {
        page.line(format!("Recording to {path}"));
    }
    print(page.finish())
}

/// Puts a run on screen, and leaves its summary in the scrollback.
pub fn show(
    client: RunClient,
    timeline: Timeline,
    role: ScreenRole,
    look: Appearance,
    view: View,
) -> Result<u8> {
    let at_start = Timeline { info: timeline.info.clone(), ..Timeline::default() };
    match tui::live(client, timeline, role, look, view)? {
        ScreenExit::Ended(timeline) if role == ScreenRole::Opened => {
            Ok(timeline.outcome.map_or(1, |outcome| outcome.exit_status))
        }
        ScreenExit::Ended(timeline) => headless::summarise(&timeline, SummaryForm::Text),
        ScreenExit::Detached => detached(&at_start),
        ScreenExit::Left(signal) => Ok(128 + signal as u8),
    }
}
