//! Judges what was saved of a drive: a report of smartctl, or the pages of a dump.

use super::Checkup;
use super::logs::{NvmeLogs, info_of};
use super::subject::DRIVE_LIMIT;
use crate::nvme::Page;
use crate::nvme::pages::{ControllerIdentity, ErrorEntry, SelfTest, SmartLog};
use crate::smartctl::Report;
use crate::sys::{self, entries};
use crate::units::{Bytes, text};
use anyhow::{Context, Result, ensure};
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

/// The longest reports have about 200 KiB.
const SIZE_LIMIT: Bytes = Bytes::mib(4);

pub struct SavedCheckup {
    pub path: PathBuf,
    /// When it was taken, in its own words.
    pub taken: Option<String>,
    pub checkup: Checkup,
}

fn read(path: &Path) -> Result<Vec<u8>> {
    sys::read_within(path, SIZE_LIMIT, "a report")
}

fn page_file(folder: &Path, page: Page) -> PathBuf {
    folder.join(format!("{}.bin", page.name()))
}

fn read_page(folder: &Path, page: Page) -> Result<Vec<u8>> {
    let bytes = read(&page_file(folder, page)).with_context(|| format!("{}.bin", page.name()))?;
    ensure!(
        bytes.len() == page.len(),
        "{}.bin has {} bytes and not {}; ask for the dump again",
        page.name(),
        bytes.len(),
        page.len()
    );
    Ok(bytes)
}

fn of_dump(folder: &Path) -> Result<SavedCheckup> {
    let identity = ControllerIdentity::decode(&read_page(folder, Page::Controller)?);
    let log = |page| read_page(folder, page).map_err(|error| format!("{error:#}"));
    let smart = SmartLog::decode(&read_page(folder, Page::Smart)?);
    let logs = NvmeLogs {
        smart: smart.context("its SMART page is none that a drive would give; ask for the dump again")?,
        unconfirmed_temperature: None,
        is_temperature_confirmed: false,
        has_unlisted_errors: false,
        errors: Some(
            log(Page::Errors { entries: identity.error_log_entries })
                .map(|page| ErrorEntry::decode_log(&page)),
        ),
        self_tests: identity
            .has_self_tests
            .then(|| log(Page::SelfTests).map(|page| SelfTest::decode_log(&page))),
        info: info_of(identity),
    };
    Ok(SavedCheckup { path: folder.into(), taken: None, checkup: Checkup::of_nvme(logs) })
}

fn of_path(path: &Path) -> Result<Vec<SavedCheckup>> {
    let is_device = path.metadata().is_ok_and(|meta| meta.file_type().is_block_device());
    ensure!(!is_device, "it is a drive and no report; leave out --from");
    if !path.is_dir() {
        let report = Report::parse(&read(path)?)?;
        let checkup = Checkup::of_report(&report);
        return Ok(vec![SavedCheckup { path: path.into(), taken: report.taken(), checkup }]);
    }
    let mut folders = entries(path);
    folders.push(path.into());
    folders.retain(|folder| page_file(folder, Page::Controller).exists());
    ensure!(
        !folders.is_empty(),
        "it holds no pages from --dump; name a folder that does, or each report of smartctl"
    );
    ensure!(folders.len() <= DRIVE_LIMIT, "it holds more than the limit of {DRIVE_LIMIT} drives");
    folders.iter().map(|folder| of_dump(folder)).collect()
}

pub fn saved_checkups(paths: &[PathBuf]) -> Result<Vec<SavedCheckup>> {
    ensure!(paths.len() <= DRIVE_LIMIT, "{} reports are over the limit of {DRIVE_LIMIT}", paths.len());
    let mut checkups = Vec::new();
    for path in paths {
        checkups.extend(of_path(path).with_context(|| text::plain(&path.to_string_lossy()))?);
    }
    Ok(checkups)
}
