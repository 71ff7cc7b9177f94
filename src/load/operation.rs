//! What an I/O does to a range of blocks. A new operation begins here, and main.rs has the rest.

use serde::{Deserialize, Serialize};
use std::ops::{Index, IndexMut};
use strum::{EnumCount, IntoStaticStr};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, EnumCount, IntoStaticStr, Serialize, Deserialize,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Operation {
    Read,
    Write,
    Trim,
}

impl Operation {
    pub const ALL: [Self; Self::COUNT] = [Self::Read, Self::Write, Self::Trim];

    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn named(word: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|operation| operation.name() == word)
    }

    /// Whether it needs permission.
    pub fn changes_target(self) -> bool {
        match self {
            Self::Read => false,
            Self::Write | Self::Trim => true,
        }
    }
}

/// What is sent to the drive. A flush moves no data, and is not counted among the I/Os.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum IoKind {
    Data(Operation),
    Flush,
}

impl IoKind {
    pub const ALL: [Self; Operation::COUNT + 1] =
        [Self::Data(Operation::Read), Self::Data(Operation::Write), Self::Data(Operation::Trim), Self::Flush];

    pub fn name(self) -> &'static str {
        match self {
            Self::Data(operation) => operation.name(),
            Self::Flush => "flush",
        }
    }
}

/// One value for each operation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct PerOperation<T: Default> {
    pub read: T,
    pub write: T,
    pub trim: T,
}

impl<T: Default> PerOperation<T> {
    pub fn from_fn(mut value: impl FnMut(Operation) -> T) -> Self {
        Self { read: value(Operation::Read), write: value(Operation::Write), trim: value(Operation::Trim) }
    }

    pub fn iter(&self) -> impl Iterator<Item = (Operation, &T)> {
        Operation::ALL.into_iter().map(|operation| (operation, &self[operation]))
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut T> {
        let Self { read, write, trim } = self;
        [read, write, trim].into_iter()
    }
}

impl<T: Default> Index<Operation> for PerOperation<T> {
    type Output = T;

    #[inline]
    fn index(&self, operation: Operation) -> &T {
        match operation {
            Operation::Read => &self.read,
            Operation::Write => &self.write,
            Operation::Trim => &self.trim,
        }
    }
}

impl<T: Default> IndexMut<Operation> for PerOperation<T> {
    #[inline]
    fn index_mut(&mut self, operation: Operation) -> &mut T {
        match operation {
            Operation::Read => &mut self.read,
            Operation::Write => &mut self.write,
            Operation::Trim => &mut self.trim,
        }
    }
}
