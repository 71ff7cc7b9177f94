//! The verdict on a power cut, and what it means for a database.

use super::Witness;
use crate::engine::{AuditResult, Expected};
use crate::record::{CutDamage, CutFigures, Evidence, Finding, Found, Promise, Table, Verdict};
use crate::units::show;

/// The bound on the chance of a loss holds but for this chance.
const DOUBT: f64 = 0.05;

/// All that is known before the target is read.
#[derive(Clone, Debug)]
pub struct CheckTask {
    pub witness: Witness,
    /// The evidence that the power went, or why there is none.
    pub cut: Result<String, &'static str>,
    /// Why the target cannot be found, if it cannot.
    pub absence: Option<String>,
    /// It has no identity and another name, so only its stamps can say that it is the one.
    pub may_be_another: bool,
    /// Where a series wants the count of torn blocks.
    pub torn_count: Option<std::path::PathBuf>,
}

fn describe_damage(damage: &CutDamage) -> Vec<String> {
    let mut lost = "lost promised writes".to_owned();
    if damage.out_of_order > 0 {
        lost += &format!(" ({} out of order)", show::grouped(damage.out_of_order));
    }
    let counts = [
        (damage.lost, lost.as_str()),
        (damage.corrupt, "came back corrupt or unreadable"),
        (damage.torn_in_sector, "tore within a sector"),
        (damage.bystanders, "of old data changed"),
    ];
    let found = counts.into_iter().filter(|(count, _)| *count > 0);
    found.map(|(count, what)| format!("{} {what}", show::plural(count, "block"))).collect()
}

fn meaning_of_failure(promise: Promise, damage: &CutDamage) -> &'static str {
    if damage.corrupt + damage.bystanders + damage.torn_in_sector > 0 {
        "A database on this drive can be corrupted by a power cut, however it writes."
    } else if promise == Promise::Completed {
        "Its cache is volatile, so a database on it loses commits unless it flushes; test that with --promise flush."
    } else {
        "A database on this drive can lose transactions that it had committed, or be corrupted."
    }
}

fn meaning_of_pass(promise: Promise, damage: &CutDamage, cuts: u64) -> String {
    let database = match promise {
        Promise::Flush => "A database that flushes its log",
        Promise::Fua => "A database that writes its log with O_DSYNC",
        Promise::Completed => "A database with direct I/O, even one that never flushes,",
    };
    let mut words = format!("{database} would have kept every commit");
    if damage.torn > 0 {
        words += &format!(
            ", if it guards against torn pages: {} tore between sectors",
            show::plural(damage.torn, "block")
        );
    }
    if cuts == 1 {
        return words + ". One cut proves little.";
    }
    let bound = 1.0 - DOUBT.powf(1.0 / cuts as f64);
    words
        + &format!(". The chance of a loss in a cut is under {}, with 95% confidence.", show::percent(bound))
}

impl CheckTask {
    fn is_read_whole(&self, audit: &AuditResult) -> bool {
        audit.read_bytes == self.witness.test.target.region.len
    }

    fn why_not_its_data(&self, audit: &AuditResult) -> Option<&'static str> {
        if audit.later_units > 0 {
            return Some("a later run has written the target, so this witness is not of what it holds");
        }
        let has_none =
            audit.own_units == 0 && audit.read_bytes > 0 && (self.cut.is_err() || self.may_be_another);
        has_none.then_some(
            "no block of this witness's test is there, so it may be of another run or another drive",
        )
    }

    fn weigh(&self, audit: &AuditResult, damage: &CutDamage, promised_writes: u64) -> Evidence {
        let mut evidence = Evidence::default();
        if let Some(why) = &self.absence {
            evidence.fail(format!("the target has not come back from the cut: {why}"));
            return evidence;
        }
        let broken = describe_damage(damage);
        if !broken.is_empty() {
            let least = if audit.has_uncounted { "at least " } else { "" };
            evidence.fail(format!("{least}{}", broken.join(", ")));
        }
        if let Err(why) = self.cut {
            evidence.gap(why);
        }
        if !self.is_read_whole(audit) {
            evidence.gap("the check did not read the whole region");
        } else if promised_writes == 0 {
            evidence.gap("no write had been promised yet");
        } else {
            evidence.met();
        }
        if let Some(why) = self.why_not_its_data(audit) {
            evidence.doubt(why);
        }
        evidence
    }

    pub fn finding(&self, audit: &AuditResult, expected: &Expected) -> Finding {
        let test = &self.witness.test;
        let mut damage = audit.damage;
        damage.torn = damage.torn.saturating_add(test.earlier.torn);
        if test.promise != Promise::Flush {
            damage.out_of_order = 0;
        }
        // Where nothing of the test is left, what has no stamp is the data from before it.
        if audit.own_units == 0 {
            damage.corrupt -= audit.unstamped;
            damage.lost += audit.unstamped;
        }
        let promised_writes = audit.promised_writes(expected);
        let evidence = self.weigh(audit, &damage, promised_writes);
        let cuts = u64::from(test.earlier.cuts) + u64::from(self.cut.is_ok());
        let acknowledged = promised_writes.saturating_add(test.earlier.promised_writes);
        let reason = evidence.reason().unwrap_or_default();
        let which = if test.earlier.cuts > 0 {
            format!("in cut {}, ", u64::from(test.earlier.cuts) + 1)
        } else {
            String::new()
        };
        let of_cut = match &self.cut {
            Ok(evidence) if damage.corrupt + damage.bystanders > 0 => {
                format!(
                    "Evidence of the cut: {evidence}. Any other writing since, even by `iodyno run`, would look the same."
                )
            }
            Ok(evidence) => format!("Evidence of the cut: {evidence}."),
            Err(_) => "Nothing shows that the power went, so another program may have done this.".into(),
        };
        let message = match evidence.verdict() {
            Verdict::Pass => format!(
                "it kept all {} promised by \"{}\" through {}. {} {of_cut}",
                show::plural(acknowledged, "write"),
                test.promise.name(),
                show::plural(cuts, "power cut"),
                meaning_of_pass(test.promise, &damage, cuts)
            ),
            Verdict::Fail if self.absence.is_some() => {
                format!("{which}{reason}. If it only lacks power or a mount, put that right and check again.")
            }
            Verdict::Fail => {
                format!("{which}{reason}. {} {of_cut}", meaning_of_failure(test.promise, &damage))
            }
            Verdict::NotJudged => format!("{which}{reason}"),
        };
        // Otherwise what was found is not the drive's doing.
        let is_its_data = self.why_not_its_data(audit).is_none();
        let blocks = if is_its_data { audit.listed.clone() } else { Vec::new() };
        let damage = damage.known_if(|count| is_its_data && (count > 0 || self.is_read_whole(audit)));
        let mut table = Table::new(["block", "offset in bytes"]);
        for block in &blocks {
            table.rows.push(vec![block.kind.clone(), block.offset.to_string()]);
        }
        let figures = CutFigures {
            promise: test.promise,
            cuts,
            acknowledged,
            damage,
            block_bytes: test.block.0,
            evidence: self.cut.clone().ok(),
            blocks,
        };
        Finding::new(Found::Powercut(figures), message).with_table(table).judged(&evidence)
    }
}
