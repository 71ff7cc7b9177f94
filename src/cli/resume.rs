//! `iodyno resume`.

use super::args::ResumeArgs;
use super::launch::RunRequest;
use super::sessions::{self, overview};
use crate::run::{CutOffRun, link};
use crate::store::{RecordingPath, folder};
use crate::target::Consent;
use crate::timeline::Playback;
use crate::units::text;
use anyhow::{Context, Result, anyhow, bail, ensure};
use std::path::{Path, PathBuf};

/// The only one that can be resumed, or of several the one that is also the latest of all.
fn usual_session() -> Result<PathBuf> {
    let running = link::running();
    let recordings = folder::recordings()?;
    let mut cut_off = Vec::new();
    for recording in &recordings {
        if overview(&recording.path)
            .is_ok_and(|session| session.can_go_on && !running.contains(&session.info.id))
        {
            cut_off.push(recording);
        }
    }
    match cut_off.as_slice() {
        [] => bail!("no run was cut off that can be resumed; `iodyno sessions` lists the recordings"),
        [only] => Ok(only.path.clone()),
        [.., last] if recordings.last().is_some_and(|latest| latest.name == last.name) => {
            Ok(last.path.clone())
        }
        _ => bail!("several runs can be resumed; name one of those that `iodyno sessions` lists"),
    }
}

fn read(path: &Path) -> Result<(CutOffRun, PathBuf)> {
    let session = overview(path)?;
    ensure!(
        session.info.has_end,
        "this run had no end to reach, so there is nothing to resume; begin a new one"
    );
    if !session.can_go_on && session.outcome.is_some() {
        bail!("this run has ended, so there is nothing to resume; `iodyno report` prints it");
    }
    ensure!(session.can_go_on, "an older iodyno recorded this session, and saved nothing to resume from");
    let Playback { reader, timeline, .. } = Playback::open(path)?;
    let checkpoints = (0..timeline.targets.len()).map(|target| reader.checkpoint(target));
    let checkpoints = checkpoints.collect::<Result<Vec<_>>>()?;
    Ok((CutOffRun::new(timeline, &checkpoints)?, reader.path))
}

pub fn request(resume: &ResumeArgs) -> Result<RunRequest> {
    ensure!(
        resume.output.record.is_none() && !resume.output.no_record,
        "a resumed run goes on in its own recording; leave out --record and --no-record"
    );
    ensure!(
        resume.output.title.is_none() && resume.output.tag.is_empty(),
        "a resumed run keeps its labels; change them first with `iodyno tag`, and leave out --title and --tag"
    );
    let path = match &resume.session {
        Some(typed) => sessions::find(Some(typed))?,
        None => usual_session()?,
    };
    let shown = text::plain(&path.to_string_lossy());
    // Taken before the session is read, so that nothing adds to it afterwards.
    let listener = link::claim(&overview(&path)?.info.id)
        .map_err(|_| anyhow!("{shown}: this run is still going; `iodyno attach` joins it"))?;
    let (cut_off, path) = read(&path).context(shown)?;
    let mut options = cut_off.run_options();
    options.consent =
        if cut_off.options.is_read_only { Consent::read_only() } else { resume.permission.consent() };
    options.record = Some(RecordingPath::Resumed(path));
    options.on_screen = !resume.output.is_headless();
    resume.sensors.apply_to(&mut options)?;
    Ok(RunRequest { options, fio: None, cut_off: Some((cut_off, listener)) })
}
