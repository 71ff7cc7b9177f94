//! Saves a drive's raw pages for a bug report, without what would tell it from others of its model.

use super::subject::{NvmeDrive, Subject, SubjectKind};
use crate::nvme::pages::{blank_controller_ids, blank_namespace_ids};
use crate::nvme::{OptionalLogs, Page};
use crate::sys::{PcieLink, attribute};
use crate::target::output;
use anyhow::{Result, anyhow, bail};
use std::path::{Path, PathBuf};

/// A shorter serial would be found by chance among the figures.
const SHORTEST_SERIAL_SOUGHT: usize = 6;

/// Gives the folder that it made for this drive, inside `folder`.
pub fn dump(subject: &Subject, folder: &Path) -> Result<PathBuf> {
    let SubjectKind::Nvme(drive) = &subject.kind else {
        bail!("only an NVMe drive has pages; save any other's report with `smartctl -x --json`")
    };
    let files = read_pages(drive)?;
    output::create_missing_folders(folder)?;
    let own_folder = folder.join(&subject.name);
    output::create_folder(&own_folder)?;
    for (name, bytes) in files {
        output::write(&own_folder.join(name), output::Existing::Refuse, bytes)?;
    }
    Ok(own_folder)
}

/// Each file's name and bytes.
fn read_pages(NvmeDrive { nvme, namespace_id, pci_function }: &NvmeDrive) -> Result<Vec<(String, Vec<u8>)>> {
    let identity = nvme.identity().map_err(|failure| anyhow!("nvme-cli {failure}"))?;
    let optional = OptionalLogs::find(nvme, &identity, namespace_id.unwrap_or(1));
    let mut pages = vec![Page::Controller, Page::Smart, Page::Errors { entries: identity.error_log_entries }];
    for (is_there, page) in [
        (namespace_id.is_some(), Page::Namespace),
        (identity.has_self_tests, Page::SelfTests),
        (optional.has_list, Page::SupportedLogs),
    ] {
        if is_there {
            pages.push(page);
        }
    }
    pages.extend(optional.media.map(|log| log.page));
    pages.extend(optional.amazon);

    let mut about = format!(
        "iodyno {}\nLinux {}\n{}PCIe link: {}\n",
        env!("CARGO_PKG_VERSION"),
        attribute("/proc/sys/kernel/osrelease").unwrap_or_default(),
        nvme.version_text().unwrap_or_default(),
        PcieLink::of(pci_function)
            .map_or("unknown".into(), |link| format!("{}, at best {}", link.now, link.best))
    );
    let mut files = Vec::new();
    for page in pages {
        match nvme.read(page) {
            Ok(mut bytes) => {
                blank_ids(page, &mut bytes, identity.serial.as_bytes());
                files.push((format!("{}.bin", page.name()), bytes));
            }
            Err(failure) => about += &format!("{}: nvme-cli {failure}\n", page.name()),
        }
    }
    files.push(("about.txt".into(), about.into_bytes()));
    Ok(files)
}

fn blank_ids(page: Page, bytes: &mut [u8], serial: &[u8]) {
    match page {
        Page::Controller => blank_controller_ids(bytes),
        Page::Namespace => blank_namespace_ids(bytes),
        _ => {}
    }
    // A vendor may repeat it anywhere.
    if serial.len() >= SHORTEST_SERIAL_SOUGHT {
        for at in 0..bytes.len() {
            if bytes[at..].starts_with(serial) {
                bytes[at..at + serial.len()].fill(0);
            }
        }
    }
}
