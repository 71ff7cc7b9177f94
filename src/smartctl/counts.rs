//! The counts of a SATA or SAS drive that mean the same whoever made it.

use super::Report;
use super::report::count;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// An ATA attribute's number, and smartctl's names for it where it has its usual meaning. Where a maker uses the number
/// for something else, smartctl's database gives it another name.
type Attribute = (u64, &'static [&'static str]);

const REALLOCATED: Attribute = (
    5,
    &[
        "Reallocated_Sector_Ct",
        "Retired_Block_Count",
        "Reallocate_NAND_Blk_Cnt",
        "Reallocated_Block_Count",
        "Realloc_Flash_Blocks_Ct",
        "New_Bad_Blk_Count",
        "New_Bad_Blk_Cnt",
        "New_Bad_Block_Count",
        "Runtime_Bad_Block",
        "Later_Bad_Block",
    ],
);
const REPORTED_UNCORRECTABLE: Attribute = (
    187,
    &[
        "Reported_Uncorrect",
        "Uncorrectable_Error_Cnt",
        "Uncorrectable_ECC_Ct",
        "Reported_Uncorr_Errors",
        "Reported_UE_Counts",
        "Total_Unc_NAND_Reads",
    ],
);
const PENDING: Attribute = (197, &["Current_Pending_Sector", "Pending_Sector_Count"]);
const OFFLINE_UNCORRECTABLE: Attribute = (
    198,
    &[
        "Offline_Uncorrectable",
        "Uncorrectable_Sector_Ct",
        "Uncor_Read_Error_Ct",
        "Offline_UErr_Media_Scan",
        "Total_Offl_Uncorrectabl",
        "Offline_Scan_UNC_SectCt",
    ],
);
/// These never fall again, so they are history.
const UNCORRECTABLE_READS: Attribute = (197, &["Total_Unc_Read_Failures", "Total_Pending_Sectors"]);
const LINK_ERRORS: Attribute = (
    199,
    &[
        "UDMA_CRC_Error_Count",
        "CRC_Error_Count",
        "SATA_CRC_Error_Count",
        "SATA_CRC_Error",
        "SATA_FIS_CRC_Errors",
    ],
);

/// Those whose normalised value falls from 100 as an SSD wears out.
const LIFE_LEFT: [&str; 4] =
    ["Wear_Leveling_Count", "SSD_Life_Left", "Media_Wearout_Indicator", "Percent_Lifetime_Remain"];
/// Under this number, some firmware counts that value up and some down.
const EITHER_WAY: u64 = 230;
/// So much wear is worth telling, whatever another attribute might add.
const WORN_ANYWAY: u64 = 80;

/// A page and an offset in ATA's Device Statistics log.
type Statistic = (u64, u64);

const SECTORS_WRITTEN: Statistic = (1, 24);
const SECTORS_REALLOCATED: Statistic = (3, 32);
const SECTORS_TO_REALLOCATE: Statistic = (3, 56);
const UNCORRECTABLE_ERRORS: Statistic = (4, 8);
const ENDURANCE_USED: Statistic = (7, 8);

/// `None` is what the drive does not tell.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DiskSmart {
    pub is_failing: Option<bool>,
    /// Of its rated endurance.
    pub used_pct: Option<u64>,
    /// That share is a reading of one of the maker's own attributes, and no standard figure.
    pub is_wear_estimated: bool,
    pub written_bytes: Option<u64>,
    pub power_on_hours: Option<u64>,
    pub power_cycles: Option<u64>,
    pub reallocated_sectors: Option<u64>,
    /// Those that cannot be read now.
    pub pending_sectors: Option<u64>,
    pub uncorrectable_errors: Option<u64>,
    pub link_errors: Option<u64>,
    pub error_log_entries: Option<u64>,
}

fn attribute(report: &Report, (id, names): Attribute) -> Option<u64> {
    let table = report.list("/ata_smart_attributes/table");
    let entry = table
        .iter()
        .find(|entry| count(entry, "/id") == Some(id) && names.iter().any(|name| entry["name"] == *name))?;
    let whole = count(entry, "/raw/value");
    // Some makers pack further fields beside the count, and smartctl then prints the count first.
    match entry["raw"]["string"].as_str().and_then(|shown| shown.split_once([' ', '/'])) {
        Some((first, _)) => first.parse().ok(),
        None => whole,
    }
}

/// Some firmware has the life that is left in the raw value, and counts the normalised one up or leaves it at 100.
/// Other firmware has it in the normalised value, beside a raw one that counts up or is a flag.
fn is_either_way(entry: &Value) -> bool {
    let (Some(value), Some(raw)) = (count(entry, "/value"), count(entry, "/raw/value")) else { return false };
    if entry["name"] != "SSD_Life_Left" || value.abs_diff(raw) <= 1 {
        return false;
    }
    let adds_up = (99..=101).contains(&value.saturating_add(raw));
    let may_be_flag = raw <= 1 && value < 100;
    adds_up || (raw < value && !may_be_flag)
}

/// `None` for one that does not tell of life, and within that for one whose meaning is not well established.
fn wear_told_by(entry: &Value) -> Option<Option<u64>> {
    let name = entry["name"].as_str()?;
    let used_of = |path| count(entry, path).and_then(|left| 100u64.checked_sub(left));
    if count(entry, "/id") == Some(EITHER_WAY) {
        return None;
    }
    match name {
        _ if is_either_way(entry) => Some(None),
        _ if LIFE_LEFT.contains(&name) => Some(used_of("/value")),
        "Remaining_Lifetime_Perc" => Some(used_of("/raw/value")),
        "Percent_Lifetime_Used" => Some(count(entry, "/raw/value").filter(|used| *used <= 255)),
        _ => {
            let is_share = ["Remain", "Left", "Used", "Perc"].iter().any(|word| name.contains(word));
            let tells_of_life = (name.contains("Life") && is_share) || name == "SSD_Health";
            tells_of_life.then_some(None)
        }
    }
}

/// The worst that its attributes tell. For a model that is not in smartctl's database, their names are guesses.
fn estimated_wear(report: &Report) -> Option<u64> {
    let is_known = report.switch("/in_smartctl_database");
    let of_smartctl = report.count("/endurance_used/current_percent");
    if is_known != Some(true) {
        return if is_known.is_none() { of_smartctl } else { None };
    }
    let told: Vec<Option<u64>> =
        report.list("/ata_smart_attributes/table").iter().filter_map(wear_told_by).collect();
    let worst = told.iter().copied().flatten().max();
    if told.contains(&None) {
        // The one that cannot be read may be worse, and smartctl may have read it the wrong way.
        return worst.filter(|used| *used >= WORN_ANYWAY);
    }
    worst.max(of_smartctl)
}

fn statistic(report: &Report, wanted: Statistic) -> Option<u64> {
    let (page, offset) = wanted;
    let page = report
        .list("/ata_device_statistics/pages")
        .iter()
        .find(|each| count(each, "/number") == Some(page))?;
    let entry = page["table"].as_array()?.iter().find(|entry| count(entry, "/offset") == Some(offset))?;
    // A count that is normalised is none, but a percentage usually has that flag.
    let is_no_count = entry["flags"]["normalized"] == true && wanted != ENDURANCE_USED;
    if entry["flags"]["valid"] == false || is_no_count {
        return None;
    }
    count(entry, "/value")
}

fn uncorrected_by_scsi(report: &Report) -> Option<u64> {
    let of =
        |operation| report.count(&format!("/scsi_error_counter_log/{operation}/total_uncorrected_errors"));
    ["read", "write", "verify"].into_iter().filter_map(of).reduce(u64::saturating_add)
}

fn written_bytes(report: &Report) -> Option<u64> {
    if let Some(sectors) = statistic(report, SECTORS_WRITTEN) {
        return Some(sectors.saturating_mul(report.count("/logical_block_size")?));
    }
    let gigabytes = report.number("/scsi_error_counter_log/write/gigabytes_processed")?;
    Some((gigabytes * 1e9) as u64)
}

impl DiskSmart {
    pub fn of(report: &Report) -> Self {
        let stated_wear =
            statistic(report, ENDURANCE_USED).or(report.count("/scsi_percentage_used_endurance_indicator"));
        let estimate = estimated_wear(report);
        let is_wear_estimated = stated_wear.is_none() && report.attribute_count() > 0;
        // Some makers leave the normalised value at 100 for good, so an estimate of no wear says nothing.
        let used_pct = stated_wear.or(estimate.filter(|pct| *pct > 0 || !is_wear_estimated));
        let mut scanned = report.scanned_sectors();
        scanned.retain(|sector| sector.was_unreadable);
        let if_any = |count: usize| (count > 0).then_some(count as u64);
        // These count the same events in different ways, so they are not added up.
        let uncorrectable = [
            statistic(report, UNCORRECTABLE_ERRORS),
            attribute(report, REPORTED_UNCORRECTABLE),
            attribute(report, OFFLINE_UNCORRECTABLE),
            attribute(report, UNCORRECTABLE_READS),
            uncorrected_by_scsi(report),
            if_any(scanned.len()),
        ];
        // These count in different units, so the first that has any is taken.
        let reallocated = [
            attribute(report, REALLOCATED),
            statistic(report, SECTORS_REALLOCATED),
            report.count("/scsi_grown_defect_list"),
        ];
        let listed_as_pending =
            ["/ata_pending_defects_log/count", "/scsi_pending_defects/count"].map(|path| report.count(path));
        let logged =
            ["extended", "summary"].map(|log| report.count(&format!("/ata_smart_error_log/{log}/count")));
        Self {
            is_failing: report.is_failing().map(|has_alarm| has_alarm && !report.has_only_warning()),
            used_pct,
            is_wear_estimated: is_wear_estimated && used_pct.is_some(),
            written_bytes: written_bytes(report),
            power_on_hours: report.count("/power_on_time/hours"),
            power_cycles: report
                .count("/power_cycle_count")
                .or(report.count("/scsi_start_stop_cycle_counter/accumulated_start_stop_cycles")),
            reallocated_sectors: reallocated
                .into_iter()
                .flatten()
                .reduce(|first, next| if first > 0 { first } else { next }),
            pending_sectors: attribute(report, PENDING)
                .max(statistic(report, SECTORS_TO_REALLOCATE))
                .max(listed_as_pending.into_iter().flatten().max())
                .max(if_any(scanned.iter().filter(|sector| sector.is_unreadable).count())),
            uncorrectable_errors: uncorrectable.into_iter().flatten().max(),
            link_errors: attribute(report, LINK_ERRORS),
            error_log_entries: logged.into_iter().flatten().max(),
        }
    }

    /// It grows when the media goes wrong, and not when a sector that was pending is reallocated.
    pub fn media_errors(&self) -> Option<u64> {
        let counts = [self.uncorrectable_errors, self.reallocated_sectors, self.pending_sectors];
        counts.into_iter().flatten().reduce(u64::saturating_add)
    }
}
