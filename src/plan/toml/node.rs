//! A plan's TOML as a tree of text that knows its lines. A value means the same quoted or bare.

use crate::plan::source::PlanText;
use crate::plan::twins;
use crate::units::text;
use anyhow::{Context, Result, anyhow, bail, ensure};
use std::rc::Rc;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

const TEXT_LIMIT: usize = 2000;

#[derive(Clone, Debug)]
pub enum TomlValue {
    Text(String),
    List(Vec<TomlNode>),
    Table(Vec<TomlNode>),
}

#[derive(Clone, Debug)]
pub struct TomlNode {
    /// As it is compared. The items of a list have the list's.
    pub key: String,
    pub value: TomlValue,
    file: Rc<str>,
    line: usize,
}

struct NodeBuilder {
    file: Rc<str>,
    line_ends: Vec<usize>,
}

impl NodeBuilder {
    fn line(&self, byte: usize) -> usize {
        self.line_ends.partition_point(|end| *end < byte) + 1
    }

    fn table(&self, table: &DeTable<'_>) -> Result<TomlValue> {
        let mut entries: Vec<_> = table.iter().collect();
        entries.sort_by_key(|(key, _)| key.span().start);
        let mut seen = std::collections::HashSet::new();
        let nodes = entries.into_iter().map(|(key, value)| {
            let node = self.node(text::word(key.get_ref()), value)?;
            // Capitals and dashes do not tell keys apart here, as they do in TOML.
            if seen.insert(node.key.clone()) {
                Ok(node)
            } else {
                Err(node.error("it is given twice, spelled two ways"))
            }
        });
        nodes.collect::<Result<_>>().map(TomlValue::Table)
    }

    fn node(&self, key: String, value: &Spanned<DeValue<'_>>) -> Result<TomlNode> {
        let line = self.line(value.span().start);
        let value = match value.get_ref() {
            DeValue::String(text) => TomlValue::Text(text.to_string()),
            DeValue::Integer(number) => TomlValue::Text(
                i128::from_str_radix(number.as_str(), number.radix())
                    .map_or(number.to_string(), |n| n.to_string()),
            ),
            DeValue::Float(number) => TomlValue::Text(number.as_str().replace("e+", "e")),
            DeValue::Boolean(switch) => TomlValue::Text(switch.to_string()),
            DeValue::Datetime(time) => TomlValue::Text(time.to_string()),
            DeValue::Array(items) => {
                TomlValue::List(items.iter().map(|item| self.node(key.clone(), item)).collect::<Result<_>>()?)
            }
            DeValue::Table(table) => self.table(table)?,
        };
        Ok(TomlNode { key, value, file: self.file.clone(), line })
    }
}

impl TomlNode {
    pub fn parse(source: &PlanText) -> Result<Self> {
        let line_ends = source.text.match_indices('\n').map(|(at, _)| at).collect();
        let reader = NodeBuilder { file: source.name.as_str().into(), line_ends };
        let table = DeTable::parse(&source.text).map_err(|error| {
            let line = reader.line(error.span().map_or(0, |span| span.start));
            let shown = source.text.lines().nth(line - 1).unwrap_or_default();
            let hint = match shown.split_once('=').map(|(_, value)| value.trim()) {
                _ if shown.contains('\u{a0}') => {
                    "; the line has a no-break space, which only looks like a space"
                }
                Some(value) if value.contains(['“', '”', '‘', '’']) => "; use straight quotes",
                Some(value) if !value.contains('"') && value.contains(char::is_alphabetic) => {
                    "; words and values with units go in quotes, as in bs = \"4k\""
                }
                _ => "",
            };
            anyhow!(
                "{}, line {line}: {}, in {}{hint}",
                source.name,
                text::plain(error.message()),
                text::quoted(shown)
            )
        })?;
        Ok(Self { key: String::new(), value: reader.table(table.get_ref())?, file: reader.file, line: 1 })
    }

    pub fn origin(&self) -> String {
        format!("{}, line {}", self.file, self.line)
    }

    fn place(&self) -> String {
        format!("{}, key {}", self.origin(), text::quoted(&self.key))
    }

    pub fn error(&self, message: impl std::fmt::Display) -> anyhow::Error {
        anyhow!("{}: {message}", self.place())
    }

    pub fn with_text(&self, text: String) -> Self {
        Self { value: TomlValue::Text(text), key: self.key.clone(), file: self.file.clone(), line: self.line }
    }

    /// Reads a single value, and says where it stood if that fails.
    pub fn read<T>(&self, parse: impl FnOnce(&str) -> Result<T>) -> Result<T> {
        let TomlValue::Text(text) = &self.value else { bail!(self.error("it takes a single value")) };
        ensure!(text.len() <= TEXT_LIMIT, self.error(format!("it is over the limit of {TEXT_LIMIT} bytes")));
        parse(text).with_context(|| self.place())
    }

    pub fn text(&self) -> Result<String> {
        self.read(|value| Ok(text::plain(value.trim())))
    }

    /// The items of a list; anything else is a list of itself.
    pub fn items(&self) -> &[Self] {
        if let TomlValue::List(items) = &self.value { items } else { std::slice::from_ref(self) }
    }

    pub fn entries(&self) -> Result<&[Self]> {
        if let TomlValue::Table(entries) = &self.value {
            Ok(entries)
        } else {
            Err(self.error("it takes a table of keys and values"))
        }
    }

    pub fn get(&self, key: &str) -> Option<&Self> {
        let TomlValue::Table(entries) = &self.value else { return None };
        entries.iter().find(|entry| entry.key == key)
    }

    pub fn optional<T>(&self, key: &str, parse: impl FnOnce(&str) -> Result<T>) -> Result<Option<T>> {
        self.get(key).map(|node| node.read(parse)).transpose()
    }

    /// A key's items, of which there are none if it is not given.
    pub fn list(&self, key: &str) -> &[Self] {
        self.get(key).map_or(&[], Self::items)
    }

    pub fn words(&self, key: &str) -> Result<Option<String>> {
        self.get(key).map(Self::text).transpose()
    }

    pub fn choice<T: Copy>(&self, key: &str, what: &str, choices: &[(&str, T)]) -> Result<Option<T>> {
        self.optional(key, |typed| text::choose(typed, what, choices))
    }

    pub fn required(&self, key: &str) -> Result<&Self> {
        self.get(key).ok_or_else(|| self.error(format!("it needs \"{key}\"")))
    }

    pub fn allow_only(&self, known: &[&[&str]]) -> Result<()> {
        const FLAGS_ONLY: [&str; 5] = ["allow_writes", "erase", "power_cmd", "record", "target"];
        let known = known.concat();
        match self.entries()?.iter().find(|entry| !known.contains(&entry.key.as_str())) {
            None => Ok(()),
            Some(stray) if FLAGS_ONLY.contains(&stray.key.as_str()) => Err(stray.error(
                "a plan cannot grant permission, name a file or run a command; only the command line can",
            )),
            Some(stray) => {
                let meant = twins::find(&stray.key).map_or(stray.key.as_str(), |twin| twin.ours);
                Err(stray.error(format!("no such key here; {}", text::suggest(meant, &known))))
            }
        }
    }
}
