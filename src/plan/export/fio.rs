//! As an fio job, with a comment on whatever fio cannot do the same.

use super::{Export, SegmentToExport};
use crate::load::{Arrivals, Operation, Pattern, Stream, WorkAmount};
use crate::record::SegmentKind;
use crate::units::{Bytes, Percent, Rate};
use std::fmt::Write;

/// Whether a whole number of IOPS for each operation would be more than 1% off.
fn is_too_slow_to_round(iops: f64, stream: &Stream) -> bool {
    let mut parts = Operation::ALL.into_iter().map(|operation| iops * stream.share(operation).fraction());
    parts.any(|part| (part.round() - part).abs() > part * 0.01)
}

impl Export {
    pub fn fio(&self) -> Result<String, std::fmt::Error> {
        let mut out =
            format!("; {}\n; Run it as: fio --filename=DEVICE_OR_FILE THIS_FILE\n", self.provenance);
        for assumption in &self.assumptions {
            writeln!(out, "; {assumption}")?;
        }
        if self.steps.iter().flat_map(|step| &step.streams).any(Stream::changes_target) {
            out += "; It WRITES or TRIMS, and fio does not ask first.\n";
        }
        out += "\n[global]\nioengine=io_uring\nthread\ngroup_reporting\nrandrepeat=0\nrefill_buffers\n";
        for (number, (step, warmup)) in (1..).zip(self.with_warmups()) {
            if step.streams.is_empty() {
                let what = if step.action == SegmentKind::Purge {
                    "purged".into()
                } else {
                    format!("idle for {}", step.duration)
                };
                writeln!(out, "\n; fio cannot do the same: the drive was {what} here.")?;
            }
            if let Some(state) = step.power_state {
                writeln!(out, "\n; fio cannot do the same: the drive was put in power state {state} here.")?;
            }
            for (index, stream) in step.streams.iter().enumerate() {
                let name = if step.streams.len() > 1 {
                    stream.name.clone()
                } else {
                    step.label.clone().unwrap_or_else(|| stream.describe())
                };
                let name: String =
                    name.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '-' }).take(60).collect();
                writeln!(out, "\n[{number}-{name}]\n{}", if index == 0 { "stonewall" } else { "new_group" })?;
                if let Some(millis) = &warmup {
                    writeln!(out, "ramp_time={millis}ms")?;
                }
                self.fio_job(&mut out, step, stream)?;
            }
        }
        Ok(out)
    }

    fn fio_job(&self, out: &mut String, step: &SegmentToExport, stream: &Stream) -> std::fmt::Result {
        let mut options = Vec::<(&str, String)>::new();
        let mut unlike = Vec::<String>::new();
        let threads = stream.threads;
        let clones = f64::from(stream.threads);
        let mut whole = |what: &str, value: f64| {
            let rounded = value.round().max(1.0);
            if (rounded - value).abs() > 1e-6 {
                unlike.push(format!("{what} was {value:.3}, and must be a whole number"));
            }
            (rounded as u64).to_string()
        };
        let random = stream.has_random_offsets();
        let direction = if stream.trim == Percent::ALL {
            "trim"
        } else if stream.reads() && stream.writes() {
            "rw"
        } else if stream.reads() {
            "read"
        } else {
            "write"
        };
        let step_bytes =
            stream.align.map_or(stream.block.0, |align| stream.block.0.next_multiple_of(align.0));
        options.push((
            "rw",
            match step_bytes - stream.block.0 {
                _ if random => format!("rand{direction}"),
                _ if stream.backward => format!("{direction}:-{}", step_bytes + stream.block.0),
                0 => direction.into(),
                gap => format!("{direction}:{gap}"),
            },
        ));
        options.extend((direction == "rw").then(|| ("rwmixread", whole("the read share", stream.read.0))));
        if stream.has_jumps() {
            let mut shares = vec![whole("the share of jumps", stream.jumps.0)];
            if let Some(of_writes) = stream.write_jumps {
                shares.extend([whole("the share of jumps", of_writes.0), shares[0].clone()]);
            }
            options.push(("percentage_random", shares.join(",")));
        }
        let mut size_lists = Vec::new();
        for operation in [Operation::Read, Operation::Write] {
            let sizes = stream.sizes.iter().filter(|size| size.is_for(operation));
            let parts: Vec<String> = sizes
                .map(|size| format!("{}/{}", size.block.exact(), whole("a size's share", size.ios.0)))
                .collect();
            size_lists.push(parts.join(":"));
        }
        size_lists.dedup();
        options.push(if stream.sizes.is_empty() {
            ("bs", stream.block.exact())
        } else {
            ("bssplit", size_lists.join(","))
        });
        options.extend(stream.align.map(|align| ("blockalign", align.exact())));
        let zones: String = stream
            .zones
            .iter()
            .map(|z| format!(":{}/{}", whole("a zone's share", z.ios.0), whole("a zone", z.space.0)))
            .collect();
        options.extend((!zones.is_empty()).then(|| ("random_distribution", format!("zoned{zones}"))));
        options.extend(stream.zipf.map(|theta| ("random_distribution", format!("zipf:{theta}"))));
        options.extend(
            (random && !stream.visits_once() && !stream.random_map).then(|| ("norandommap", "1".into())),
        );
        options.push(("direct", u8::from(!stream.buffered).to_string()));
        if stream.buffered {
            options.push(("fadvise_hint", stream.advice.map_or("0", Pattern::name).into()));
        }
        options.push(("numjobs", threads.to_string()));
        options.push(("iodepth", whole("the depth of each thread", f64::from(stream.depth()) / clones)));
        let held = if stream.hold.is_some() { step.held_iops.map(Rate::Iops) } else { None };
        if let Some(rate) = held.or(stream.rate) {
            let (key, total) = match rate {
                // fio takes only whole numbers, and bytes are the finer measure of a slow rate.
                Rate::Iops(iops) if is_too_slow_to_round(iops / clones, stream) => {
                    ("rate", iops * stream.mean_block_bytes())
                }
                Rate::Iops(iops) => ("rate_iops", iops),
                Rate::BytesPerS(bytes) => ("rate", bytes),
            };
            // The trims of a mix are not exported, and their rate would be read as that of the writes.
            let is_exported = |operation: &Operation| {
                stream.does(*operation) && (*operation != Operation::Trim || stream.trim == Percent::ALL)
            };
            let shares = Operation::ALL
                .into_iter()
                .filter(is_exported)
                .map(|operation| stream.share(operation).fraction());
            options.push((
                key,
                shares
                    .map(|share| whole("the rate of each thread", total * share / clones))
                    .collect::<Vec<_>>()
                    .join(","),
            ));
            options
                .extend((stream.arrivals == Arrivals::Poisson).then(|| ("rate_process", "poisson".into())));
        }
        if stream.has_caps() {
            let mut each_thread = Vec::new();
            for (operation, cap) in stream.caps.iter() {
                let iops = cap.map(|cap| cap.iops(stream.mean_bytes_of(operation)) / clones);
                each_thread.push(iops.map_or("0".into(), |iops| whole("the cap of each thread", iops)));
            }
            options.push(("rate_iops", each_thread.join(",")));
        }
        if let Some(weight) = stream.weight {
            options.push(("flow", whole("the weight of each thread", f64::from(weight) / clones)));
        }
        if stream.duplicates > Percent::NONE {
            options.push(("dedupe_percentage", whole("the share of duplicates", stream.duplicates.0)));
        }
        if let Some(data) = stream.data_in_hex() {
            options.push((if stream.verify { "verify_pattern" } else { "buffer_pattern" }, data));
        } else if stream.writes() && stream.entropy < Percent::ALL {
            options.push((
                "buffer_compress_percentage",
                whole("the compressible share", 100.0 - stream.entropy.0),
            ));
        }
        options.extend(stream.think.map(|think| ("thinktime", format!("{}us", think.0 / 1000))));
        options.extend(stream.think.map(|_| ("thinktime_blocks", stream.think_every.to_string())));
        options.extend(stream.batch.map(|ios| ("iodepth_batch", ios.to_string())));
        options.extend((!stream.huge_pages).then(|| ("mem", "malloc".into())));
        options.extend(stream.end_fsync.then(|| ("end_fsync", "1".into())));
        if stream.has_durable_writes() {
            options.push(("sync", if stream.sync { "sync" } else { "dsync" }.into()));
        }
        options.extend(
            stream
                .flush
                .map(|flush| (if flush.metadata { "fsync" } else { "fdatasync" }, flush.every.to_string())),
        );
        let region = stream.region(&self.geometry).unwrap_or(self.geometry.region);
        let own = if stream.partitioned() { region.part(0, threads, stream.block.0) } else { region };
        let next = if stream.partitioned() {
            Some(own.end())
        } else {
            stream.region_of_thread(&self.geometry, 1).ok().map(|r| r.start)
        };
        options.push(("offset", Bytes(own.start).exact()));
        options.push(("size", Bytes(own.len).exact()));
        options.extend(
            next.filter(|next| threads > 1 && *next > own.start)
                .map(|next| ("offset_increment", Bytes(next - own.start).exact())),
        );
        let delay_ms = stream.delay.unwrap_or_default().0 / 1_000_000;
        let is_first_step = self.steps.first().is_some_and(|first| std::ptr::eq(first, step));
        options.extend((delay_ms > 0 && is_first_step).then(|| ("startdelay", format!("{delay_ms}ms"))));
        let amount = if step.by_amount { stream.amount } else { None };
        match (amount, stream.amount_bytes(&self.geometry)) {
            (Some(WorkAmount::Passes(passes)), _) if stream.partitioned() => {
                options.push(("loops", passes.to_string()));
            }
            (Some(_), Some(bytes)) => options.push(("io_size", Bytes(bytes.0 / u64::from(threads)).exact())),
            _ => {
                let left = step.millis().saturating_sub(delay_ms).max(1);
                let millis = stream.duration.map_or(u64::MAX, |own| own.0 / 1_000_000).min(left);
                options.extend([("time_based", "1".into()), ("runtime", format!("{millis}ms"))]);
            }
        }
        if delay_ms > 0 && !is_first_step {
            unlike.push(format!("this job began {delay_ms} ms after the others"));
        }
        if stream.trims() && stream.trim < Percent::ALL {
            unlike.push(format!("{} of the I/Os were trims, which are left out here", stream.trim));
        }
        if let Some(spare) = stream.spare {
            unlike.push(format!(
                "this was a fast preconditioning, for which fio 3.41 has sprandom=1 and spr_op={}",
                spare.fraction()
            ));
        }
        if let Some(hold) = &stream.hold {
            unlike.push(format!(
                "the rate was turned to hold {}; here it is the one that was held, if any",
                hold.exact()
            ));
        }
        unlike.extend(stream.rate.map(|_| "latency was also timed from when each I/O was due".into()));
        unlike
            .extend(stream.verify.then(|| "blocks were verified, with stamps that fio does not read".into()));
        for what in &unlike {
            writeln!(out, "; fio cannot do the same: {what}.")?;
        }
        for (key, value) in &options {
            writeln!(out, "{key}={value}")?;
        }
        Ok(())
    }
}
