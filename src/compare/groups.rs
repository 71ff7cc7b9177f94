//! The two groups of `--vs`, and what they and their runs are called.

use super::Subject;
use crate::timeline::Timeline;

const LETTERS: [&str; 2] = ["A", "B"];

#[derive(Clone)]
pub struct Groups {
    /// The first group has the first so many subjects.
    pub in_first: usize,
    /// The title that all of a group's sessions have, or else its letter.
    pub names: [String; 2],
}

fn shared_title<'a>(group: &[&'a Timeline]) -> Option<&'a String> {
    let title = group.first()?.info.labels.title.as_ref()?;
    group.iter().all(|timeline| timeline.info.labels.title.as_ref() == Some(title)).then_some(title)
}

impl Groups {
    /// With the subjects of both, which are A1, A2, B1 and so on unless their group has a title.
    pub fn of<'a>(timelines: &[&'a Timeline], sessions_in_first: usize) -> (Self, Vec<Subject<'a>>) {
        let (first, second) = timelines.split_at(sessions_in_first);
        let in_first = first.iter().map(|timeline| timeline.targets.len()).sum();
        let mut titles = [first, second].map(shared_title);
        if titles[0] == titles[1] {
            titles = [None, None];
        }
        let mut subjects = Subject::all(timelines);
        for subject in &mut subjects {
            let group = usize::from(subject.place >= in_first);
            subject.letter = format!("{}{}", LETTERS[group], subject.place - group * in_first + 1);
            if titles[group].is_none() {
                subject.name = format!("{} {}", subject.letter, subject.name);
            }
        }
        let names = [0, 1].map(|group| titles[group].map_or(LETTERS[group].into(), String::clone));
        (Self { in_first, names }, subjects)
    }
}
