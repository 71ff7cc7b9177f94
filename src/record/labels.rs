//! What the user calls a session, and the tags by which it is found again.

use crate::units::text;
use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

const MOST_LETTERS: usize = 256;
const MOST_TAGS: usize = 100;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Labels {
    pub title: Option<String>,
    /// As they were typed. Letter case makes no difference to a key, nor to a value that is looked for.
    pub tags: BTreeMap<String, String>,
}

#[derive(Clone, Debug)]
pub struct Tag {
    key: String,
    /// Empty for one that is to be removed.
    value: String,
}

/// A title, a key or a value, on one line.
pub fn parse_label(typed: &str) -> Result<String> {
    let label = text::plain(typed.trim());
    ensure!(label.chars().count() <= MOST_LETTERS, "it is over the limit of {MOST_LETTERS} characters");
    Ok(label)
}

fn is_same(one: &str, other: &str) -> bool {
    one.to_lowercase() == other.to_lowercase()
}

impl Tag {
    /// `KEY=VALUE`, or `KEY=`.
    pub fn parse_change(typed: &str) -> Result<Self> {
        let Some((key, value)) = typed.split_once('=') else {
            bail!("a tag is KEY=VALUE, such as firmware=2.1");
        };
        let tag = Self { key: parse_label(key)?, value: parse_label(value)? };
        ensure!(!tag.key.is_empty(), "a tag needs a key before its =, as in firmware=2.1");
        Ok(tag)
    }

    pub fn parse(typed: &str) -> Result<Self> {
        let tag = Self::parse_change(typed)?;
        ensure!(!tag.value.is_empty(), "a tag needs a value after its =, as in firmware=2.1");
        Ok(tag)
    }
}

impl Labels {
    /// An empty title removes the one that there is.
    pub fn change(&mut self, title: Option<&str>, tags: &[Tag]) -> Result<()> {
        if let Some(title) = title {
            self.title = (!title.is_empty()).then(|| title.into());
        }
        for Tag { key, value } in tags {
            self.tags.retain(|known, _| !is_same(known, key));
            if !value.is_empty() {
                self.tags.insert(key.clone(), value.clone());
            }
            ensure!(self.tags.len() <= MOST_TAGS, "a session has at most {MOST_TAGS} tags; give fewer");
        }
        Ok(())
    }

    fn value_of(&self, key: &str) -> Option<&str> {
        self.tags.iter().find(|(known, _)| is_same(known, key)).map(|(_, value)| value.as_str())
    }

    pub fn has(&self, tag: &Tag) -> bool {
        self.value_of(&tag.key).is_some_and(|value| is_same(value, &tag.value))
    }

    /// Each key that has another value in `later`, with its value here and there.
    pub fn changes_to<'a>(&'a self, later: &'a Self) -> Vec<(&'a str, Option<&'a str>, Option<&'a str>)> {
        let mut changes = Vec::new();
        for (key, value) in &later.tags {
            let earlier = self.value_of(key);
            if earlier.is_none_or(|earlier| !is_same(earlier, value)) {
                changes.push((key.as_str(), earlier, Some(value.as_str())));
            }
        }
        for (key, value) in &self.tags {
            if later.value_of(key).is_none() {
                changes.push((key.as_str(), Some(value.as_str()), None));
            }
        }
        changes
    }

    /// `firmware=2.1, rack=4`.
    pub fn describe_tags(&self) -> String {
        let tags: Vec<String> = self.tags.iter().map(|(key, value)| format!("{key}={value}")).collect();
        tags.join(", ")
    }
}
