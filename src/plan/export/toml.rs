//! As a plan.

use super::Export;
use crate::load::Stream;
use crate::record::SegmentKind;
use crate::units::{Bytes, Nanos, SizeOrPercent};
use std::fmt::Write;

fn toml_value(text: &str) -> String {
    let bare = text == "true"
        || (text.parse::<f64>().is_ok()
            && text.len() < 16
            && text.chars().all(|c| c.is_ascii_digit() || c == '.'));
    if bare { text.into() } else { toml_text(text) }
}

/// `${` would call for a parameter.
fn toml_text(text: &str) -> String {
    toml::Value::from(text.replace("${", "$ {")).to_string()
}

impl Export {
    pub fn plan(&self) -> Result<String, std::fmt::Error> {
        let mut out = format!("# {}\n", self.provenance);
        for assumption in &self.assumptions {
            writeln!(out, "# {assumption}")?;
        }
        let region = self.geometry.region;
        if region.len < self.size.0 {
            writeln!(
                out,
                "# It ran with --offset {} --size {}. Its loads keep to that region without those flags, but a purge takes the whole target.",
                Bytes(region.start).exact(),
                Bytes(region.len).exact()
            )?;
        }
        writeln!(out, "title = {}", toml_text(&self.title))?;
        for (step, warmup) in self.with_warmups() {
            out += "\n[[step]]\n";
            let time = |millis| toml_text(&Nanos::millis(millis).exact());
            match step.action {
                SegmentKind::Load => {}
                SegmentKind::Purge if step.is_fresh_file => {
                    out += "action = \"fresh-file\"\n";
                }
                SegmentKind::Pause => out += "action = \"idle\"\n",
                action => writeln!(out, "action = \"{}\"", action.name())?,
            }
            if self.may_round_sizes {
                out += "small_blocks = \"round-up\"\n";
            }
            if let Some(label) = &step.label {
                writeln!(out, "label = {}", toml_text(label))?;
            }
            if let Some(state) = step.power_state {
                writeln!(out, "power_state = {state}")?;
            }
            if step.read_back {
                out += "read_back = true\n";
            }
            if let Some(millis) = &warmup {
                writeln!(out, "warmup = {}", time(*millis))?;
            }
            if !step.by_amount && step.action != SegmentKind::Purge {
                writeln!(out, "duration = {}", time(step.millis()))?;
            }
            for stream in &step.streams {
                if step.streams.len() > 1
                    || stream.duration.is_some()
                    || stream.name != Stream::default().name
                {
                    writeln!(out, "\n[[step.stream]]\nname = {}", toml_text(&stream.name))?;
                    if let Some(own) = &stream.duration {
                        writeln!(out, "duration = {}", toml_text(&own.exact()))?;
                    }
                }
                let own = if region.len < self.size.0 { stream.region(&self.geometry).ok() } else { None };
                let [offset, size] = [own.map(|own| own.start), own.map(|own| own.len)]
                    .map(|bytes| bytes.map(|bytes| SizeOrPercent::Bytes(Bytes(bytes))));
                let stream =
                    Stream { offset: offset.or(stream.offset), size: size.or(stream.size), ..stream.clone() };
                for (key, value) in &stream.settings() {
                    let value = if *key == "trace" { toml_text(value) } else { toml_value(value) };
                    writeln!(out, "{key} = {value}")?;
                }
            }
        }
        Ok(out)
    }
}
