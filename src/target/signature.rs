//! Partition tables and file systems on a device, as util-linux finds them.

use crate::sys::{BlockDevice, Storage, StorageMap, tool};
use crate::units::{Nanos, text};
use anyhow::{Context, Result, anyhow, ensure};
use rustix::fs::{Advice, fadvise};
use rustix::io::{ReadWriteFlags, preadv2};
use serde::Deserialize;
use std::collections::HashSet;
use std::fs::File;
use std::io::{IoSliceMut, Seek, SeekFrom};
use std::num::NonZeroU64;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

#[derive(Deserialize)]
struct WipefsListing {
    signatures: Vec<Signature>,
}

#[derive(Deserialize)]
struct Signature {
    #[serde(rename = "type")]
    kind: String,
    label: Option<String>,
}

/// An Atari partition table has no magic number, so random data can pass for one. A real one is mostly zeros.
fn is_chance(signature: &Signature, device: &File) -> bool {
    let mut sector = [0; 512];
    let random = |sector: &[u8]| sector.iter().collect::<HashSet<_>>().len() > 180;
    signature.kind == "atari" && device.read_exact_at(&mut sector, 0).is_ok() && random(&sector)
}

/// wipefs reads through the page cache, which misses what was written under another name, as to a loop device's file.
fn drop_cached_ends(mut device: &File) -> std::io::Result<()> {
    /// No signature lies further from an end.
    const REACH: u64 = 8 << 20;
    let size = device.seek(SeekFrom::End(0))?;
    for start in [0, size.saturating_sub(REACH)] {
        fadvise(device, start, NonZeroU64::new(REACH), Advice::DontNeed)?;
    }
    Ok(())
}

/// A loop device on another device reads through that one's cache too. Each comes with where the upper one begins on it.
fn devices_below(device: &File) -> std::io::Result<Vec<(File, u64)>> {
    let mut below = Vec::new();
    let Some(top) = BlockDevice::numbered(device.metadata()?.rdev()) else { return Ok(below) };
    let map = StorageMap::read();
    for block in map.footprint(&Storage::Device(top)).devices().filter(|block| block.is_loop()) {
        for mapping in map.below(block) {
            if let Storage::Device(lower) = &mapping.lower
                && *lower != block.disk()
            {
                below.push((File::open(lower.node())?, mapping.lower_bytes.start));
            }
        }
    }
    Ok(below)
}

/// Pages that a program has mapped stay in the cache, whatever has become of the device.
fn is_stale_at(device: &File, start: u64) -> std::io::Result<bool> {
    /// Enough for a partition table and the usual file systems.
    const START_BYTES: usize = 128 << 10;
    let start = start - start % rustix::param::page_size() as u64;
    // A mapping is aligned as a direct read needs.
    let mut direct = memmap2::MmapMut::map_anon(START_BYTES)?;
    let mut cached = vec![0; START_BYTES];
    // It fails unless pages were left, so a drive whose unwritten blocks read as noise is not compared with itself.
    let read = preadv2(device, &mut [IoSliceMut::new(&mut cached)], start, ReadWriteFlags::NOWAIT)?;
    super::guard::reopen(device, false, libc::O_DIRECT)?.read_at(&mut direct, start)?;
    Ok(cached[..read] != direct[..read])
}

/// Names each signature. A probe that fails is an error: not knowing is not the same as finding nothing.
pub(super) fn find(node: &Path, device: &File) -> Result<Vec<String>> {
    let unknown =
        |why: String| anyhow!("cannot tell whether it holds data, since wipefs (from util-linux) {why}");
    let below = devices_below(device)
        .context("cannot tell whether it holds data, since the device under it cannot be opened")?;
    let mut is_stale = false;
    for (lower, start) in below.iter().rev() {
        fadvise(lower, 0, None, Advice::DontNeed).context("cannot tell whether it holds data")?;
        is_stale |= is_stale_at(lower, *start).unwrap_or(false);
    }
    drop_cached_ends(device).context("cannot tell whether it holds data")?;
    is_stale |= is_stale_at(device, 0).unwrap_or(false);
    ensure!(
        !is_stale,
        "cannot tell whether it holds data, since another program has it mapped or is changing it; end that program first"
    );
    let args = ["--no-act".as_ref(), "--json".as_ref(), node.as_os_str()];
    let printed =
        tool::run("wipefs", &args, Nanos::secs(20)).map_err(|failure| unknown(failure.to_string()))?;
    // Older versions print nothing at all for a clean device.
    if printed.is_empty() {
        return Ok(Vec::new());
    }
    let listing: WipefsListing = serde_json::from_str(&String::from_utf8_lossy(&printed))
        .map_err(|_| unknown("printed something other than its list".into()))?;
    let name = |signature: &Signature| match signature.label.as_deref() {
        _ if matches!(signature.kind.as_str(), "dos" | "gpt" | "PMBR" | "atari" | "sun" | "sgi" | "mac") => {
            format!("a partition table ({})", signature.kind)
        }
        Some(label) if !label.is_empty() => {
            format!("{} {}", text::plain(&signature.kind), text::quoted(label))
        }
        _ => text::plain(&signature.kind),
    };
    let mut names: Vec<String> =
        listing.signatures.iter().filter(|s| !is_chance(s, device)).map(name).collect();
    names.dedup();
    Ok(names)
}
