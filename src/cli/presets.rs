//! `iodyno presets`.

use crate::plan::{Plan, PlanInputs, presets};
use crate::record::Table;
use anyhow::Result;

pub struct ListedPreset {
    pub name: &'static str,
    pub purpose: String,
    pub destroys: bool,
    pub takes: String,
}

pub fn all() -> Result<Vec<ListedPreset>> {
    let describe = |(name, _): &(&'static str, &str)| {
        let plan = Plan::from_preset(name, &PlanInputs::default())?;
        Ok(ListedPreset {
            name,
            destroys: plan.intent().is_some(),
            purpose: plan.purpose,
            takes: plan.takes.unwrap_or_default(),
        })
    };
    presets::ALL.iter().map(describe).collect()
}

impl ListedPreset {
    pub fn row(&self) -> Vec<String> {
        vec![
            self.name.into(),
            if self.destroys { "destroys" } else { "reads" }.into(),
            self.purpose.clone(),
            self.takes.clone(),
        ]
    }
}

pub fn print(name: Option<&str>) -> Result<u8> {
    if let Some(name) = name {
        return super::print(presets::find(name)?.1);
    }
    let table = Table {
        rows: all()?.iter().map(ListedPreset::row).collect(),
        ..Table::new(["preset", "data", "purpose", "takes"])
    };
    let notes = "\n\nThose that only read fill an unwritten target first, if writes are allowed. Preconditioning is two fills and\n\
                 random writes until steady. `iodyno presets NAME` prints one; `iodyno run TARGET --preset NAME --dry-run`\n\
                 shows its steps on a target.\n";
    super::print(table.lines().collect::<Vec<_>>().join("\n") + notes)
}
