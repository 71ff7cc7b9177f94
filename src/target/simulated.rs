//! The drives that exist only as models, and their names.

use crate::units::{Bytes, text};
use anyhow::{Context, Result, ensure};

pub const SIMULATED_SSD_SIZE: Bytes = Bytes::gib(4);

const PREFIX: &str = "sim:";
/// A smaller cache could not be told from the model's write buffer.
const SMALLEST_PART: Bytes = Bytes::mib(16);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SimulatedModel {
    Ssd(SsdDesign),
    Null,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SsdDesign {
    /// With all of its map in DRAM, and no cache but a small buffer.
    Server,
    Consumer(ConsumerDesign),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ConsumerDesign {
    pub cache: Bytes,
    /// How much of the drive the map in its controller covers at once.
    pub map: Bytes,
}

const USUAL_CONSUMER: ConsumerDesign = ConsumerDesign { cache: Bytes::mib(768), map: Bytes::gib(1) };

pub fn is_simulated(typed: &str) -> bool {
    typed.trim().to_lowercase().starts_with(PREFIX)
}

impl ConsumerDesign {
    /// `cache=512M,map=256M`.
    fn parse(typed: &str) -> Result<Self> {
        let (mut cache, mut map) = (None, None);
        for setting in typed.split([',', ':']).filter(|setting| !setting.trim().is_empty()) {
            let (name, size) =
                setting.split_once('=').context("write it like sim:consumer:cache=512M,map=256M")?;
            let size: Bytes = size.parse()?;
            ensure!(
                (SMALLEST_PART..=SIMULATED_SSD_SIZE).contains(&size),
                "the model's cache and map are each from {SMALLEST_PART} to {SIMULATED_SSD_SIZE}"
            );
            let is_cache = text::choose(name, "part of the model", &[("cache", true), ("map", false)])?;
            let part = if is_cache { &mut cache } else { &mut map };
            ensure!(
                part.replace(size).is_none(),
                "{} is given twice; give it once",
                text::quoted(name.trim())
            );
        }
        Ok(Self { cache: cache.unwrap_or(USUAL_CONSUMER.cache), map: map.unwrap_or(USUAL_CONSUMER.map) })
    }
}

impl SsdDesign {
    pub fn name(self) -> String {
        match self {
            Self::Server => "sim:ssd".into(),
            Self::Consumer(USUAL_CONSUMER) => "sim:consumer".into(),
            Self::Consumer(design) => {
                format!("sim:consumer:cache={},map={}", design.cache.exact(), design.map.exact())
            }
        }
    }

    pub fn model_name(self) -> &'static str {
        if self == Self::Server { "Simulated SSD" } else { "Simulated consumer SSD" }
    }
}

impl SimulatedModel {
    /// For a name that [`is_simulated`].
    pub fn parse(typed: &str) -> Result<Self> {
        let typed = typed.trim().to_lowercase();
        let rest = typed.trim_start_matches(PREFIX);
        let (name, settings) = rest.split_once(':').unwrap_or((rest, ""));
        let consumer = Self::Ssd(SsdDesign::Consumer(USUAL_CONSUMER));
        let models = [("ssd", Self::Ssd(SsdDesign::Server)), ("consumer", consumer), ("null", Self::Null)];
        let model = text::choose(name, "simulated drive", &models)?;
        if model == consumer {
            return Ok(Self::Ssd(SsdDesign::Consumer(ConsumerDesign::parse(settings)?)));
        }
        ensure!(settings.is_empty(), "only sim:consumer has settings; leave out what follows its name");
        Ok(model)
    }

    pub(super) fn name(self) -> String {
        if let Self::Ssd(design) = self { design.name() } else { "sim:null".into() }
    }

    pub(super) fn model_name(self) -> &'static str {
        if let Self::Ssd(design) = self { design.model_name() } else { "Simulated null drive" }
    }
}
