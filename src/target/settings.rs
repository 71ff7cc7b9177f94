//! A drive's settings that a run changes, and puts back.

use crate::nvme::{ALL_NAMESPACES, Feature, Nvme};
use crate::sys::Block;
use anyhow::{Result, anyhow};

#[derive(Debug, Default)]
pub struct Settings {
    originals: Vec<(Nvme, Feature, u32)>,
}

impl Settings {
    pub fn change(&mut self, drive: &Block, feature: Feature, value: u32) -> Result<()> {
        let (nvme, refused) = (Nvme(drive.node()), |failure| anyhow!("nvme-cli {failure}"));
        let current = nvme.feature(feature).map_err(refused)?;
        let wanted = current & !feature.mask() | value;
        if wanted == current {
            return Ok(());
        }
        // Noted first: a command that timed out may still have taken effect.
        if !self.originals.iter().any(|(known, changed, _)| known.0 == nvme.0 && *changed == feature) {
            self.originals.push((nvme.clone(), feature, current));
        }
        nvme.set_feature(feature, wanted).map_err(refused)
    }

    /// Puts back one feature or all. Says what could not be, and how to do it by hand.
    pub fn restore(&mut self, only: Option<Feature>) -> Vec<String> {
        let chosen =
            self.originals.extract_if(.., |(_, feature, _)| only.is_none_or(|only| only == *feature));
        let put_back = |(nvme, feature, value): (Nvme, Feature, u32)| {
            let failure =
                nvme.set_feature(feature, value).err().filter(|_| nvme.feature(feature) != Ok(value))?;
            Some(format!(
                "a setting could not be put back, as nvme-cli {failure}; run: nvme set-feature {} --feature-id={} --value={value} {ALL_NAMESPACES}",
                nvme.0.display(),
                feature as u8
            ))
        };
        chosen.filter_map(put_back).collect()
    }
}

impl Drop for Settings {
    fn drop(&mut self) {
        self.restore(None);
    }
}
