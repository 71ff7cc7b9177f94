//! What the subjects of a report are called: the least that tells each from the others.

use super::Subject;
use crate::sys::file_name;
use crate::units::text;
use std::collections::HashSet;
use std::path::Path;

/// Its title or its file's name where the user chose that, and otherwise when it began.
fn session_name(subject: &Subject<'_>) -> String {
    let info = &subject.timeline.info;
    if let Some(title) = &info.labels.title {
        return text::plain(title);
    }
    let file = file_name(Path::new(info.recording.as_deref().unwrap_or_default()));
    if file.is_empty() || file.contains(&info.id) {
        let began = jiff::Timestamp::from_second(info.started_unix_s).unwrap_or_default();
        return began.strftime("%b %-d %H:%M:%S").to_string();
    }
    text::plain(file.trim_end_matches(".iodyno"))
}

fn are_distinct(names: &[String]) -> bool {
    names.iter().collect::<HashSet<_>>().len() == names.len()
}

/// Each that is there twice gets its place.
fn numbered(names: &[String]) -> Vec<String> {
    let mut distinct = names.to_vec();
    for (place, name) in distinct.iter_mut().enumerate() {
        if names.iter().filter(|other| *other == name).count() > 1 {
            *name += &format!(" #{}", place + 1);
        }
    }
    distinct
}

pub(super) fn give(subjects: &mut [Subject<'_>]) {
    let each = |name: fn(&Subject<'_>) -> String| subjects.iter().map(name).collect::<Vec<_>>();
    let both = each(|subject| format!("{} {}", session_name(subject), subject.target_name()));
    let mut choices = vec![each(session_name), both];
    let are_titled = subjects.iter().any(|subject| subject.timeline.info.labels.title.is_some());
    if !are_titled || subjects.iter().all(|subject| subject.session == 0) {
        choices.insert(0, each(|subject| subject.target_name().into()));
    }
    let names = choices
        .into_iter()
        .find(|names| are_distinct(names))
        .unwrap_or_else(|| numbered(&each(session_name)));
    for (subject, name) in subjects.iter_mut().zip(names) {
        subject.name = name;
    }
}
