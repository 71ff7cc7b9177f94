//! A stream's settings by name. Flags, plans and the `:` prompt all come through here.

use super::replay::goes_with_trace;
use super::{
    Arrivals, FlushPolicy, Hold, Operation, Pattern, SizeShare, Stream, VerifyInterval, WorkAmount, Zone,
};
use crate::units::{
    Bytes, Nanos, Percent, Rate, SizeOrPercent, parse_count, parse_number, parse_switch, text,
};
use anyhow::{Result, anyhow, bail, ensure};

pub const MIX_LIMIT: usize = 512;
const DATA_LIMIT: usize = 4096;
const THETA_LIMIT: f64 = 10.0;

impl Stream {
    #[rustfmt::skip]
    pub const KEYS: &[&str] = &[
        "pattern", "read", "bs", "qd", "threads", "rate", "arrivals", "entropy", "align", "zones", "jumps",
        "once", "overlap", "think", "think_every", "dsync", "fdatasync", "fsync", "end_fsync", "verify",
        "buffered", "offset", "size", "stride", "bytes", "ios", "fills", "passes", "slow", "scan",
        "trim", "zipf", "hold", "delay", "spare", "sync", "read_cap", "write_cap", "trim_cap", "duplicates", "backward",
        "verify_every", "trace", "trace_disk", "speed", "offset_align", "data", "stamps", "drop_each_pass",
        "verify_mix", "write_jumps", "advice", "batch", "reap_batch", "huge_pages", "registered_buffers", "hand_off", "scramble",
        "random_map", "weight", "stop_on_error", "stop_on_damage", "think_after",
    ];

    pub fn set(&mut self, key: &str, value: &str) -> Result<()> {
        let off = matches!(text::word(value).as_str(), "off" | "none" | "0");
        let is_refused_by_trace =
            |key| self.replay.is_some() && Self::KEYS.contains(&key) && !goes_with_trace(key);
        match text::word(key).as_str() {
            "trace" => self.set_trace(value)?,
            key if ["speed", "trace_disk"].contains(&key) || is_refused_by_trace(key) => {
                self.set_for_replay(key, value)?;
            }
            "pattern" => self.pattern = parse_pattern(value)?,
            "advice" => self.advice = (!off).then(|| parse_pattern(value)).transpose()?,
            "read" => self.read = value.parse()?,
            "trim" => self.trim = value.parse()?,
            "zipf" => self.zipf = (!off).then(|| parse_theta(value)).transpose()?,
            "hold" => self.hold = (!off).then(|| value.parse()).transpose()?,
            "delay" if off => self.delay = None,
            "delay" => self.delay = Some(value.parse()?).filter(|time| *time > Nanos::ZERO),
            "bs" if value.contains('/') => self.set_sizes(parse_sizes(value)?),
            "bs" => {
                self.block = value.parse()?;
                self.sizes.clear();
            }
            "qd" => {
                self.qd = Some(parse_count(value)?);
                self.fit_threads_to_depth();
            }
            "threads" if text::word(value) == "auto" => {
                self.adds_threads = true;
                self.fit_threads_to_depth();
            }
            "threads" => {
                self.threads = parse_count(value)?;
                self.adds_threads = false;
            }
            "rate" => self.rate = Rate::parse_optional(value)?,
            "read_cap" => self.caps.read = Rate::parse_optional(value)?,
            "write_cap" => self.caps.write = Rate::parse_optional(value)?,
            "trim_cap" => self.caps.trim = Rate::parse_optional(value)?,
            "weight" => self.weight = (!off).then(|| parse_count(value)).transpose()?,
            "duplicates" => self.duplicates = value.parse()?,
            "backward" => self.backward = parse_switch(value)?,
            "verify_every" if off => self.verify_every = None,
            "verify_every" if text::word(value) == "pass" => self.verify_every = Some(VerifyInterval::Pass),
            "verify_every" => self.verify_every = Some(VerifyInterval::Writes(parse_count(value)?)),
            "arrivals" => {
                let names = [("even", Arrivals::Even), ("poisson", Arrivals::Poisson)];
                self.arrivals = text::choose(value, "kind of arrivals", &names)?;
            }
            "entropy" => self.entropy = value.parse()?,
            "data" => self.data = parse_data(value)?,
            "drop_each_pass" => self.drop_each_pass = parse_switch(value)?,
            "think_after" => self.think_after = parse_switch(value)?,
            "stop_on_error" => self.stop_on_error = parse_switch(value)?,
            "stop_on_damage" => self.stop_on_damage = parse_switch(value)?,
            "batch" if off || text::word(value) == "auto" => self.batch = None,
            "batch" => self.batch = Some(parse_count(value)?),
            "reap_batch" if off => self.reap_batch = None,
            "reap_batch" => self.reap_batch = Some(parse_count(value)?),
            "huge_pages" => self.huge_pages = parse_switch(value)?,
            "scramble" => self.scramble = parse_switch(value)?,
            "hand_off" => self.hand_off = parse_switch(value)?,
            "registered_buffers" => self.registered_buffers = parse_switch(value)?,
            "stamps" => self.stamps = parse_switch(value)?,
            "align" => self.align = (!off).then(|| value.parse()).transpose()?,
            "zones" => self.zones = if off { Vec::new() } else { parse_zones(value)? },
            "jumps" => self.jumps = value.parse()?,
            "write_jumps" if text::word(value) == "off" => self.write_jumps = None,
            "write_jumps" => self.write_jumps = Some(value.parse()?),
            "once" => self.once = parse_switch(value)?,
            "random_map" => self.random_map = parse_switch(value)?,
            "spare" => self.spare = (!off).then(|| parse_spare(value)).transpose()?,
            "overlap" => self.overlap = parse_switch(value)?,
            "think" => self.think = (!off).then(|| Nanos::parse_positive(value)).transpose()?,
            "think_every" => self.think_every = parse_count(value)?,
            "dsync" => self.dsync = parse_switch(value)?,
            "sync" => self.sync = parse_switch(value)?,
            call @ ("fdatasync" | "fsync") => {
                let every = (!off).then(|| parse_count(value)).transpose()?;
                let metadata = call == "fsync";
                // Turning one off leaves the other.
                let other = self.flush.filter(|flush| flush.metadata != metadata);
                self.flush = every.map(|every| FlushPolicy { every, metadata }).or(other);
            }
            "end_fsync" => self.end_fsync = parse_switch(value)?,
            "verify" => self.verify = parse_switch(value)?,
            "verify_mix" => self.verify_mix = parse_switch(value)?,
            "buffered" => self.buffered = parse_switch(value)?,
            "slow" if off || text::word(value) == "auto" => self.slow = None,
            "slow" if parse_number(value).is_ok() && !value.contains(char::is_alphabetic) => {
                bail!("a latency needs its unit, like 500us or 2ms")
            }
            "slow" => self.slow = Some(Nanos::parse_positive(value)?),
            "scan" => self.scan = (!off).then(|| Nanos::parse_positive(value)).transpose()?,
            "offset" => self.offset = Some(value.parse()?),
            "size" => self.size = Some(value.parse()?),
            "stride" => self.stride = Some(value.parse()?),
            "offset_align" => self.offset_align = Some(value.parse()?),
            "bytes" | "ios" | "fills" | "passes" => self.amount = Some(WorkAmount::parse(key, value)?),
            _ => bail!("{} is no setting; {}", text::quoted(key), text::suggest(key, Self::KEYS)),
        }
        Ok(())
    }

    /// Whether it has this value already, however that is spelled.
    pub fn has_setting(&self, key: &str, value: &str) -> bool {
        let mut set = self.clone();
        set.set(key, value).is_ok() && set.settings() == self.settings()
    }

    pub fn data_in_hex(&self) -> Option<String> {
        let digits: Vec<String> = self.data.iter().map(|byte| format!("{byte:02x}")).collect();
        (!digits.is_empty()).then(|| format!("0x{}", digits.concat()))
    }

    pub fn set_sizes(&mut self, sizes: Vec<SizeShare>) {
        self.block = sizes.iter().map(|size| size.block).max().unwrap_or(self.block);
        self.sizes = if sizes.iter().all(|size| size.block == self.block) { Vec::new() } else { sizes };
    }

    /// The settings that rebuild this stream: the main dials, and whatever else is not at its default.
    pub fn settings(&self) -> Vec<(&'static str, String)> {
        let mut settings = self.settings_of_own_ios();
        if let Some(replay) = &self.replay {
            settings.retain(|(key, _)| goes_with_trace(key));
            settings.splice(..0, replay.settings());
        }
        settings
    }

    fn settings_of_own_ios(&self) -> Vec<(&'static str, String)> {
        let sizes = self.sizes.iter().map(|size| {
            let mark = size.only.map_or("", |operation| &operation.name()[..1]);
            format!("{mark}{}/{}", size.block.exact(), size.ios.0)
        });
        let zones = self.zones.iter().map(|zone| format!("{}/{}", zone.ios.0, zone.space.0));
        let list = |items: Vec<String>| (!items.is_empty()).then(|| items.join(":"));
        let on = |switch: bool| switch.then(|| "true".to_owned());
        let flush = |metadata| self.flush.filter(|f| f.metadata == metadata).map(|f| f.every.to_string());
        let threads = if self.adds_threads {
            Some("auto".to_owned())
        } else {
            (self.threads > 1).then(|| self.threads.to_string())
        };
        let rate_share = self.rate_share.as_ref().map(|rate| format!("{}% of {}", rate.share.0, rate.of));
        let verify_every = self.verify_every.map(|interval| match interval {
            VerifyInterval::Writes(writes) => writes.to_string(),
            VerifyInterval::Pass => "pass".into(),
        });
        let amount = self.amount.map(|amount| match amount {
            WorkAmount::Bytes(bytes) | WorkAmount::BytesWithReadBack(bytes) => ("bytes", bytes.exact()),
            WorkAmount::Ios(ios)
            | WorkAmount::IosWithinFills { ios, .. }
            | WorkAmount::IosWithinBytes { ios, .. } => ("ios", ios.to_string()),
            WorkAmount::Fills(fills) => ("fills", fills.to_string()),
            WorkAmount::Passes(passes) => ("passes", passes.to_string()),
        });
        [
            ("pattern", Some(self.pattern.name().to_owned())),
            ("read", Some(self.read.0.to_string())),
            ("trim", self.trims().then(|| self.trim.0.to_string())),
            ("bs", list(sizes.collect()).or_else(|| Some(self.block.exact()))),
            ("qd", Some(self.depth().to_string())),
            ("threads", threads),
            ("rate", self.rate.map(Rate::exact).or(rate_share)),
            ("hold", self.hold.as_ref().map(Hold::exact)),
            ("read_cap", self.caps.read.map(Rate::exact)),
            ("write_cap", self.caps.write.map(Rate::exact)),
            ("trim_cap", self.caps.trim.map(Rate::exact)),
            ("weight", self.weight.map(|weight| weight.to_string())),
            ("delay", self.delay.map(Nanos::exact)),
            ("zipf", self.zipf.map(|theta| theta.to_string())),
            ("arrivals", (self.arrivals == Arrivals::Poisson).then(|| "poisson".to_owned())),
            ("entropy", (self.entropy < Percent::ALL).then(|| self.entropy.0.to_string())),
            ("duplicates", (self.duplicates > Percent::NONE).then(|| self.duplicates.0.to_string())),
            ("data", self.data_in_hex()),
            ("stamps", (!self.stamps).then(|| "false".to_owned())),
            ("backward", on(self.backward)),
            ("align", self.align.map(Bytes::exact)),
            ("zones", list(zones.collect())),
            ("jumps", (self.jumps > Percent::NONE).then(|| self.jumps.0.to_string())),
            ("write_jumps", self.write_jumps.map(|share| share.0.to_string())),
            ("once", on(self.once)),
            ("random_map", on(self.random_map)),
            ("spare", self.spare.map(|spare| spare.0.to_string())),
            ("overlap", on(self.overlap)),
            ("think", self.think.map(Nanos::exact)),
            ("think_every", (self.think_every > 1).then(|| self.think_every.to_string())),
            ("dsync", on(self.dsync)),
            ("sync", on(self.sync)),
            ("fdatasync", flush(false)),
            ("fsync", flush(true)),
            ("end_fsync", on(self.end_fsync)),
            ("verify", on(self.verify)),
            ("verify_every", verify_every),
            ("verify_mix", (!self.verify_mix).then(|| "false".to_owned())),
            ("buffered", on(self.buffered)),
            ("drop_each_pass", on(self.drop_each_pass)),
            ("think_after", on(self.think_after)),
            ("stop_on_error", on(self.stop_on_error)),
            ("stop_on_damage", on(self.stop_on_damage)),
            ("advice", self.advice.map(|pattern| pattern.name().to_owned())),
            ("batch", self.batch.map(|ios| ios.to_string())),
            ("reap_batch", self.reap_batch.map(|ios| ios.to_string())),
            ("huge_pages", (!self.huge_pages).then(|| "false".to_owned())),
            ("hand_off", self.hand_off.then(|| "true".to_owned())),
            ("scramble", self.scramble.then(|| "true".to_owned())),
            ("registered_buffers", (!self.registered_buffers).then(|| "false".to_owned())),
            ("slow", self.slow.map(Nanos::exact)),
            ("scan", self.scan.map(Nanos::exact)),
            ("offset", self.offset.map(SizeOrPercent::exact)),
            ("size", self.size.map(SizeOrPercent::exact)),
            ("stride", self.stride.map(SizeOrPercent::exact)),
            ("offset_align", self.offset_align.map(Bytes::exact)),
        ]
        .into_iter()
        .filter_map(|(key, value)| Some((key, value?)))
        .chain(amount)
        .collect()
    }
}

impl WorkAmount {
    pub fn parse(key: &str, value: &str) -> Result<Self> {
        let (amount, size) = match text::word(key).as_str() {
            "passes" => (Self::Passes(parse_count(value)?), 1.0),
            "ios" => parse_number(value).map(|ios| (Self::Ios(ios as u64), ios.floor()))?,
            "fills" => parse_number(value).map(|fills| (Self::Fills(fills), fills))?,
            _ => value.parse().map(|bytes: Bytes| (Self::Bytes(bytes), bytes.0 as f64))?,
        };
        ensure!(size > 0.0, "{} is no work at all", text::quoted(value));
        Ok(amount)
    }
}

pub fn parse_spare(value: &str) -> Result<Percent> {
    let spare: Percent = value.parse()?;
    ensure!(
        spare >= Percent(1.0),
        "the spare share is a percentage from 1 to 100: write 28 for a drive that has 28% more flash than capacity"
    );
    Ok(spare)
}

/// Two digits for each byte. With an odd number, the first byte has one.
pub fn parse_hex(digits: &str) -> Result<Vec<u8>> {
    ensure!(
        !digits.is_empty() && digits.bytes().all(|digit| digit.is_ascii_hexdigit()),
        "{} is not in hexadecimal, as 0xdeadbeef is",
        text::quoted(digits)
    );
    ensure!(digits.len() <= DATA_LIMIT * 2, "it is over the limit of {DATA_LIMIT} bytes");
    let mut bytes = Vec::new();
    for pair in digits.as_bytes().rchunks(2).rev() {
        bytes.push(u8::from_str_radix(str::from_utf8(pair)?, 16)?);
    }
    Ok(bytes)
}

fn parse_data(value: &str) -> Result<Vec<u8>> {
    match text::word(value).as_str() {
        "off" | "none" | "random" => Ok(Vec::new()),
        "0" | "zero" | "zeros" | "zeroes" => Ok(vec![0]),
        other => parse_hex(other.trim_start_matches("0x")),
    }
}

fn parse_pattern(value: &str) -> Result<Pattern> {
    let random = Pattern::Random;
    let sequential = Pattern::Sequential;
    let names = [("random", random), ("sequential", sequential), ("rand", random), ("seq", sequential)];
    text::choose(value, "pattern", &names)
}

fn parse_theta(value: &str) -> Result<f64> {
    let theta = parse_number(value)?;
    ensure!(
        theta > 0.0 && theta <= THETA_LIMIT,
        "the exponent must be above 0 and at most {THETA_LIMIT}; 0.99 and 1.2 are usual"
    );
    Ok(theta)
}

fn pairs<'a>(value: &'a str, example: &str) -> Result<Vec<(&'a str, &'a str)>> {
    ensure!(value.split(':').count() <= MIX_LIMIT, "a mix has at most {MIX_LIMIT} parts");
    let malformed = || anyhow!("{} is not a list like {example}", text::quoted(value));
    value.split(':').map(|pair| pair.split_once('/').ok_or_else(malformed)).collect()
}

fn ensure_whole(what: &str, shares: impl Iterator<Item = Percent>) -> Result<()> {
    let total: f64 = shares.map(|share| share.0).sum();
    ensure!((total - 100.0).abs() < 0.01, "the shares of {what} add up to {}, not 100%", Percent(total));
    Ok(())
}

/// `4k/70:64k/30`, or with sizes for reads and for writes, `r4k/100:w64k/50:w1M/50`.
fn parse_sizes(value: &str) -> Result<Vec<SizeShare>> {
    let mut sizes = Vec::new();
    for (block, ios) in pairs(value, "4k/70:64k/30")? {
        let block = block.trim().to_lowercase();
        let (only, block) = match block.split_at_checked(1) {
            Some(("r", block)) => (Some(Operation::Read), block),
            Some(("w", block)) => (Some(Operation::Write), block),
            _ => (None, block.as_str()),
        };
        sizes.push(SizeShare { block: block.parse()?, ios: ios.parse()?, only });
    }
    let is_by_direction = sizes.iter().any(|size| size.only.is_some());
    for (operation, name) in [(Operation::Read, "reads"), (Operation::Write, "writes")] {
        let shares = sizes.iter().filter(|size| size.is_for(operation)).map(|size| size.ios);
        ensure_whole(if is_by_direction { name } else { "I/Os" }, shares)?;
    }
    sizes.retain(|size| size.ios > Percent::NONE);
    Ok(sizes)
}

/// `50/5:30/15:20/80`
fn parse_zones(value: &str) -> Result<Vec<Zone>> {
    let parse = |(ios, space): (&str, &str)| Ok(Zone { ios: ios.parse()?, space: space.parse()? });
    let zones = pairs(value, "50/5:30/15:20/80")?.into_iter().map(parse).collect::<Result<Vec<_>>>()?;
    ensure_whole("I/Os", zones.iter().map(|zone| zone.ios))?;
    ensure_whole("space", zones.iter().map(|zone| zone.space))?;
    Ok(zones)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_rebuild_the_stream() {
        let original = crate::testing::stream(
            "pattern seq, read 66.5, bs r512/10:r4k/90:w8k/100, qd 9, threads 3, rate 2MiB/s, arrivals poisson, entropy 40, \
             align 4k, zones 50/5:50/95, jumps 2, overlap on, think 3ms, think_every 7, dsync on, fsync 4, \
             end_fsync on, buffered on, offset 1M, size 10%, fills 0.5, trim 5, zipf 1.2, hold main.read.p99.9=2ms, delay 3s, \
             read_cap 5k, write_cap 2MB/s, duplicates 30, backward on, verify_every pass, batch 4, reap_batch 2, huge_pages off, \
             registered_buffers off, hand_off on, scramble on, advice random, write_jumps 0, verify_mix off, weight 3",
        );
        let mut rebuilt = Stream::default();
        for (key, value) in original.settings() {
            rebuilt.set(key, &value).unwrap();
        }
        assert_eq!(rebuilt, original);
    }
}
