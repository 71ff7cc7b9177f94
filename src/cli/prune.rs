//! `iodyno prune`: frees space in the folder for recordings, oldest first.

use super::args::PruneArgs;
use super::sessions::overview;
use super::{page, print, say};
use crate::figures::Gathered;
use crate::record::{SessionInfo, Table};
use crate::run::link;
use crate::store::folder::{self, Recording};
use crate::store::{HeldSession, SessionReader};
use crate::timeline::tables;
use crate::units::{Bytes, Nanos, show};
use anyhow::{Result, ensure};

/// A session that may go.
struct Spare {
    file: Recording,
    info: SessionInfo,
    size: Bytes,
}

/// Its first record, or why it stays.
fn if_spare(file: &Recording, running: &[String]) -> Result<SessionInfo, &'static str> {
    let session = overview(&file.path).map_err(|_| "unreadable")?;
    if running.contains(&session.info.id) {
        Err("running")
    } else if session.can_go_on {
        Err("resumable")
    } else if !session.info.labels.tags.is_empty() {
        Err("tagged")
    } else {
        Ok(session.info)
    }
}

fn age(info: &SessionInfo) -> Nanos {
    let ms = jiff::Timestamp::now().as_millisecond().saturating_sub(info.started_unix_ms());
    Nanos::from_secs(ms as f64 / 1e3)
}

fn delete(file: &Recording) -> Result<()> {
    let session = HeldSession::take(SessionReader::open(&file.path)?)?;
    ensure!(session.labels()?.tags.is_empty(), "it has just been given a tag");
    session.delete()
}

pub fn prune(flags: &PruneArgs) -> Result<u8> {
    let running = link::running();
    let mut spares = Vec::new();
    let mut kept = Gathered::new();
    let mut left = Bytes(0);
    for file in folder::own_recordings()? {
        let size = file.size();
        left.0 += size.0;
        match if_spare(&file, &running) {
            Ok(info) => spares.push(Spare { file, info, size }),
            Err(why) => kept.add(why, file),
        }
    }
    spares.sort_by_key(|spare| spare.info.started_unix_ms());

    let mut table = Table::new(["session", "started", "size", "title"]);
    let mut freed = Bytes(0);
    let mut status = 0;
    for Spare { file, info, size } in spares {
        let is_old = flags.older_than.is_some_and(|time| age(&info) > time);
        let is_over_size = flags.to.is_some_and(|most| left > most);
        if !is_old && !is_over_size {
            break;
        }
        if flags.yes
            && let Err(error) = delete(&file)
        {
            say(format!("iodyno: {} stays: {error:#}", file.name));
            status = 1;
            continue;
        }
        left.0 -= size.0;
        freed.0 += size.0;
        table.rows.push(vec![
            file.name,
            tables::date(info.started_unix_s),
            size.to_string(),
            info.title().into(),
        ]);
    }

    let mut page = page();
    let gone = format!("{} of {freed}", show::plural(table.rows.len() as u64, "session"));
    if table.rows.is_empty() {
        page.line(format!("There is nothing to delete. {} holds {left}.", folder::path()?.display()));
    } else {
        for line in table.lines() {
            page.row(line);
        }
        page.line(if flags.yes {
            format!("Deleted {gone}, which leaves {left}.")
        } else {
            format!("{gone} would go, which would leave {left}. To delete them, add --yes.")
        });
    }
    let reasons: Vec<String> =
        kept.lists.iter().map(|(why, files)| format!("{} {why}", files.len())).collect();
    if !reasons.is_empty() {
        page.line(format!("These are always kept: {}.", reasons.join(", ")));
    }
    print(page.finish())?;
    Ok(status)
}
