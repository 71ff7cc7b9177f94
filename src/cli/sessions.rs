//! Finding a recording, seeing what it is, and replaying or labelling it.

use super::args::TagArgs;
use super::{has_terminal, page, print};
use crate::compare;
use crate::record::{Labels, Record, SessionDigest, SessionInfo, SessionOutcome};
use crate::store::{HeldSession, SessionReader, folder};
use crate::timeline::Playback;
use crate::tui::{self, Appearance, ScreenExit};
use crate::units::{Nanos, text};
use anyhow::{Context, Result, bail, ensure};
use std::path::{Path, PathBuf};

/// A path, or the start of a name in the folder; with neither, the latest.
pub fn find(typed: Option<&Path>) -> Result<PathBuf> {
    if let Some(path) = typed.filter(|path| path.exists() || path.components().count() > 1) {
        return Ok(path.into());
    }
    let mut files = folder::recordings()?;
    let start = typed.map(|name| name.to_string_lossy()).unwrap_or_default();
    files.retain(|file| format!("{}.{}", file.name, folder::EXTENSION).starts_with(start.trim()));
    match (typed, files.len()) {
        (None, 0) => {
            bail!("there are no recordings in {} yet; `iodyno run` makes one", folder::path()?.display())
        }
        (Some(path), 0) => Ok(path.into()),
        (Some(_), 2..) => bail!("{} begins {} names; give more of it", text::quoted(&start), files.len()),
        _ => Ok(files.swap_remove(files.len() - 1).path),
    }
}

/// What a session is and how it ended, without reading all of it.
pub struct SessionOverview {
    pub info: SessionInfo,
    pub length: Nanos,
    pub outcome: Option<SessionOutcome>,
    /// It has not come to its end, and can be resumed unless it is running.
    pub can_go_on: bool,
}

pub fn overview(path: &Path) -> Result<SessionOverview> {
    let reader = SessionReader::open(path)?;
    let mut bookends = reader.bookends()?.into_iter().map(|entry| entry.record);
    let Some(Record::Session(info)) = bookends.next() else { bail!("the session is empty") };
    let outcome = if let Some(Record::Closed(outcome)) = bookends.next() { Some(outcome) } else { None };
    Ok(SessionOverview {
        info: *info,
        length: reader.end()?,
        can_go_on: outcome.as_ref().is_none_or(|outcome| outcome.can_go_on) && reader.has_checkpoints(),
        outcome,
    })
}

impl SessionOverview {
    /// A session that has stored none is read whole.
    pub fn digest(&self, path: &Path) -> Result<SessionDigest> {
        match self.outcome.as_ref().and_then(|outcome| outcome.digest.clone()) {
            Some(digest) => Ok(digest),
            None => Ok(compare::digest_of(&Playback::open(path)?.timeline)),
        }
    }
}

fn relabel(reader: SessionReader, flags: &TagArgs) -> Result<Labels> {
    let session = HeldSession::take(reader)?;
    let mut labels = session.labels()?;
    labels.change(flags.title.as_deref(), &flags.tags)?;
    session.set_labels(&labels)?;
    Ok(labels)
}

pub fn tag(flags: &TagArgs) -> Result<u8> {
    let path = find(Some(&flags.session))?;
    let mut labels = overview(&path)?.info.labels;
    if flags.title.is_some() || !flags.tags.is_empty() {
        labels = relabel(SessionReader::open(&path)?, flags)
            .with_context(|| text::plain(&path.to_string_lossy()))?;
    }
    let mut page = page();
    page.line(labels.title.as_ref().map_or("no title".into(), |title| format!("title: {title}")));
    page.line(if labels.tags.is_empty() {
        "no tags".into()
    } else {
        format!("tags: {}", labels.describe_tags())
    });
    print(page.finish())
}

pub fn replay(session: Option<&Path>, look: Appearance) -> Result<u8> {
    let path = find(session)?;
    SessionReader::open(&path)?;
    ensure!(has_terminal(), "replay needs a terminal; `iodyno report` prints a session without one");
    Ok(match tui::replay(&path, look)? {
        ScreenExit::Left(signal @ 1..) => 128 + signal as u8,
        _ => 0,
    })
}
