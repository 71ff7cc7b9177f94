//! Permission, which only a flag or a typed word can give.

use super::Target;
use crate::units::text;
use anyhow::{Result, bail};

/// What the user said, by flag or by typing. Plans and job files have no way to make one.
#[derive(Clone, Debug, Default)]
pub struct Consent {
    allow_writes: bool,
    erase: Vec<String>,
}

impl Consent {
    pub fn from_flags(allow_writes: bool, erase: &[String]) -> Self {
        Self { allow_writes, erase: erase.to_vec() }
    }

    /// `None` unless the answer is the word that this target asks for.
    pub fn typed(target: &Target, answer: &str) -> Option<Self> {
        same_id(answer, &target.consent_word())
            .then(|| Self { allow_writes: true, erase: vec![answer.into()] })
    }

    pub fn allows_writes(&self) -> bool {
        self.allow_writes
    }

    pub(super) fn names(&self, id: &str) -> bool {
        self.erase.iter().any(|given| same_id(given, id))
    }

    /// An ID that fits no device may mean that the names have moved, and that this is the wrong drive.
    pub fn check_ids<'a>(&self, targets: impl Iterator<Item = &'a Target>) -> Result<()> {
        let ids: Vec<String> = targets.filter(|t| t.block().is_some()).map(Target::consent_word).collect();
        match self.erase.iter().find(|given| !ids.iter().any(|id| same_id(given, id))) {
            Some(stray) if !ids.is_empty() => bail!(
                "--erase {} names none of the targets; check that this is the drive you mean. Its ID is its serial \
                 number, or its kernel name if it has none: {}",
                text::quoted(stray),
                ids.join(", ")
            ),
            _ => Ok(()),
        }
    }
}

fn same_id(given: &str, id: &str) -> bool {
    given.trim().trim_start_matches("/dev/").eq_ignore_ascii_case(id)
}
