//! Erases a whole namespace with the Format command, where that reaches nothing else.
//!
//! Drives refuse it while advertising it, and some versions of nvme-cli fail after it has worked. So marks are put
//! across the namespace first, and the format has worked if all have gone.

use super::guard::reopen;
use crate::nvme::NvmeCli;
use crate::nvme::pages::NamespaceIdentity;
use crate::sys::tool::ToolFailure;
use crate::sys::{BlockDevice, StorageMap, usage};
use crate::units::text;
use anyhow::{Context, Result, anyhow, bail, ensure};
use memmap2::MmapMut;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

const MARK: &[u8] = b"iodyno: a format should have erased this. ";
/// A whole number of any sector.
const MARK_BYTES: usize = 64 << 10;
const MARKS: u64 = 16;

#[derive(Debug, PartialEq, Eq)]
pub enum FormatOutcome {
    Erased,
    /// Some or all of the data is still there, for this reason.
    NotErased(String),
}

/// `claim` is the namespace, open for writing.
pub fn erase(block: &BlockDevice, nvme: &NvmeCli, claim: &File) -> Result<FormatOutcome> {
    let (namespace_id, namespace) = match check(block, nvme) {
        Ok(checked) => checked,
        Err(why) => return Ok(FormatOutcome::NotErased(why.to_string())),
    };
    let failed = |error: io::Error| anyhow!("the purge failed: {}", text::cause(&error));
    let device = reopen(claim, true, libc::O_DIRECT).map_err(failed)?;
    let mut mark = MmapMut::map_anon(MARK_BYTES).map_err(failed)?;
    for (byte, letter) in mark.iter_mut().zip(MARK.iter().cycle()) {
        *byte = *letter;
    }
    let mut originals = Vec::new();
    for offset in mark_offsets(block.size().0) {
        originals.push((offset, read_at(&device, offset).map_err(failed)?));
        write_at(&device, offset, &mark).map_err(failed)?;
    }

    let said = nvme.format(namespace_id, &namespace);
    if let Err(failure @ ToolFailure::TimedOut(_)) = &said {
        bail!("nvme format {failure}, and the drive may still be erasing");
    }
    ensure!(
        block.sector().0 == namespace.sector_bytes,
        "the format has changed the sector size to {}; start the run again",
        block.sector()
    );
    let mut marks_left = 0;
    for (offset, original) in &originals {
        if read_at(&device, *offset).map_err(failed)?[..] == mark[..] {
            marks_left += 1;
            write_at(&device, *offset, original).map_err(failed)?;
        }
    }
    if marks_left == 0 {
        return Ok(FormatOutcome::Erased);
    }
    Ok(FormatOutcome::NotErased(match said {
        _ if marks_left < originals.len() => "nvme format erased only a part of the namespace".into(),
        Ok(()) => "nvme format succeeded and left the data in place".into(),
        Err(failure) => format!("nvme format {failure}"),
    }))
}

/// Evenly spread, from the start to the end.
fn mark_offsets(size_bytes: u64) -> Vec<u64> {
    let last_place = (size_bytes / MARK_BYTES as u64).saturating_sub(1);
    let mut offsets = Vec::new();
    for mark in 0..MARKS {
        offsets.push(mark * last_place / (MARKS - 1) * MARK_BYTES as u64);
    }
    offsets.dedup();
    offsets
}

fn check(block: &BlockDevice, nvme: &NvmeCli) -> Result<(u64, NamespaceIdentity)> {
    let namespace_id = if block.is_nvme() { block.number("nsid") } else { None };
    let namespace_id = namespace_id.context("only NVMe namespaces are formatted")?;
    let unasked = |failure| anyhow!("nvme-cli {failure}");
    let identity = nvme.identity().map_err(unasked)?;
    ensure!(identity.can_format, "the drive has no format command");
    let is_alone = || identity.namespace_limit == 1 || nvme.namespace_count(&identity) == Ok(1);
    ensure!(
        !identity.formats_all || is_alone(),
        "a format on this drive would erase its other namespaces too"
    );
    let namespace = nvme.namespace().map_err(unasked)?;
    ensure!(
        namespace.sector_bytes == block.sector().0,
        "nvme-cli and the kernel disagree on the sector format"
    );
    // Linux holds back the I/O of every namespace of the controller until a format is over.
    let mut uses = usage::of_siblings(&StorageMap::read(), block);
    uses.extend(usage::doing_io(&block.siblings()));
    ensure!(uses.is_empty(), "a format would stall the drive's other namespaces, and {}", uses.join("; "));
    Ok((namespace_id, namespace))
}

fn read_at(device: &File, offset: u64) -> io::Result<MmapMut> {
    let mut bytes = MmapMut::map_anon(MARK_BYTES)?;
    device.read_exact_at(&mut bytes, offset)?;
    Ok(bytes)
}

fn write_at(device: &File, offset: u64, bytes: &[u8]) -> io::Result<()> {
    device.write_all_at(bytes, offset)?;
    device.sync_data()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::nvme::bench::{BLOCKS_BYTES, Bench, BenchDrive, FormatBehaviour, Release};

    /// Why it was not erased, having checked that the blocks agree.
    fn refusal(bench: &Bench) -> Option<String> {
        let claim = File::options().read(true).write(true).open(bench.blocks()).unwrap();
        let outcome = erase(&bench.block(), &bench.nvme(), &claim).unwrap();
        let expected = if outcome == FormatOutcome::Erased { 0 } else { 0x5a };
        assert!(std::fs::read(bench.blocks()).unwrap() == vec![expected; BLOCKS_BYTES], "{outcome:?}");
        match outcome {
            FormatOutcome::Erased => None,
            FormatOutcome::NotErased(why) => Some(why),
        }
    }

    #[test]
    fn every_version_formats_even_where_it_then_fails() {
        for release in Release::ALL {
            for formats_all in [false, true] {
                let bench = Bench::through(release, BenchDrive { formats_all, ..BenchDrive::default() });
                assert_eq!(refusal(&bench), None, "{release:?}");
            }
        }
    }

    #[test]
    fn a_drive_that_refuses_or_only_pretends_is_left_as_it_was() {
        let why = |format| refusal(&Bench::new(BenchDrive { format, ..BenchDrive::default() })).unwrap();
        assert!(why(FormatBehaviour::Refuses).contains("NVMe status"));
        assert!(why(FormatBehaviour::Pretends).contains("left the data in place"));
    }

    #[test]
    fn a_format_that_stops_halfway_is_no_purge() {
        let bench = Bench::new(BenchDrive { format: FormatBehaviour::StopsHalfway, ..BenchDrive::default() });
        let claim = File::options().read(true).write(true).open(bench.blocks()).unwrap();
        let outcome = erase(&bench.block(), &bench.nvme(), &claim).unwrap();
        assert!(matches!(outcome, FormatOutcome::NotErased(why) if why.contains("only a part")));
        assert!(std::fs::read(bench.blocks()).unwrap().ends_with(&[0x5a; MARK_BYTES]));
    }

    #[test]
    fn no_version_formats_a_drive_whose_other_namespaces_would_go_too() {
        for release in Release::ALL {
            let drive = BenchDrive { formats_all: true, other_namespaces: 1, ..BenchDrive::default() };
            assert!(refusal(&Bench::through(release, drive)).unwrap().contains("other namespaces too"));
        }
    }

    #[test]
    fn a_sibling_with_io_in_flight_stops_a_format_and_an_idle_one_does_not() {
        let bench = Bench::new(BenchDrive::default());
        let stat = format!("{}/stat", bench.add_namespace(2));
        bench.set(&stat, "5 0 0 0 0 0 0 0 1 0 0");
        assert!(refusal(&bench).unwrap().contains("bench7n2 is doing I/O"));
        bench.set(&stat, "6 0 0 0 0 0 0 0 0 0 0");
        assert_eq!(refusal(&bench), None);
    }
}
