//! `iodyno powercut` and its check, over a [`drive`] whose power is cut and with a witness that may lose its tail.
//!
//! What each verdict should be comes from the drive's log and the witness's text alone, and from no stamp.

mod drive;

use super::dice::Dice;
use crate::engine::Simulator;
use crate::record::TICK;
use crate::report::json;
use crate::run::link::ScreenServer;
use crate::run::{DriveInterfaces, Inbox, PreparedRun, SessionConnections, SessionInput};
use crate::target::DevicePurger;
use crate::units::Nanos;
use drive::{Cache, CachingDrive, Outage, SECTOR, Write};
use serde_json::Value;
use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

const TARGET_BYTES: usize = 384 << 10;
const OFFSET: usize = 16 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum End {
    DriveLosesPower(Outage),
    /// These two take no power away.
    Kill,
    Signal,
}

#[derive(Debug)]
struct Case {
    seed: u64,
    promise: &'static str,
    cache: Cache,
    end: End,
    at: Nanos,
    region: usize,
    block: usize,
    threads: usize,
    more_flags: String,
    harms_neighbour: bool,
    /// The share of the witness, after its first line, that is left.
    witness_percent: usize,
}

impl Case {
    fn new(seed: u64, dice: &mut Dice) -> Self {
        let promise = dice.pick(&["flush", "flush", "fua", "completed"]);
        let threads = dice.pick(&[1, 1, 2, 3]);
        let mut more_flags = format!(
            "--qd={} --pattern={}",
            threads + dice.below(12) as usize,
            dice.pick(&["random", "sequential"])
        );
        more_flags += dice.pick(&["", "", " --rate=40", " --rate=300 --arrivals=poisson", " --read=30"]);
        if promise == "flush" {
            more_flags += dice.pick(&["", " --fdatasync=1", " --fdatasync=5"]);
        }
        let outage = dice.pick(&[Outage::Errors, Outage::Errors, Outage::Hang, Outage::Hidden]);
        let any_share = dice.below(100) as usize;
        Self {
            seed,
            promise,
            cache: dice.pick(&[Cache::Protected, Cache::Honest, Cache::Honest, Cache::Lying, Cache::Hasty]),
            end: if dice.chance(85) {
                End::DriveLosesPower(outage)
            } else {
                dice.pick(&[End::Kill, End::Signal])
            },
            at: dice.millis(40, 900),
            region: dice.pick(&[96 << 10, 300 << 10, 333 << 10]),
            block: dice.pick(&[512, 4096, 4096, 12_288]),
            threads,
            more_flags,
            harms_neighbour: dice.chance(10),
            witness_percent: dice.pick(&[100, 100, 99, any_share]),
        }
    }

    fn is_promised(&self, write: &Write, drive: &CachingDrive) -> bool {
        match self.promise {
            "flush" => drive.was_flushed(write, Nanos::ZERO),
            "fua" => write.is_durable && write.completed <= drive.cut_at,
            _ => write.completed <= drive.cut_at,
        }
    }

    /// The thread whose blocks hold this offset. The first three quarters of the region are shared out.
    fn writer_at(&self, offset: usize) -> usize {
        let blocks = self.region * 3 / 4 / self.block;
        (0..self.threads)
            .rfind(|writer| (offset - OFFSET) / self.block >= blocks * writer / self.threads)
            .unwrap()
    }
}

/// `None` for a run that is refused or killed.
fn run(line: &str, drive: &Rc<RefCell<CachingDrive>>, end: Option<(End, Nanos)>) -> Option<Value> {
    let words: Vec<String> =
        format!("iodyno powercut {line} --headless --no-record --telemetry-interval=off")
            .split(' ')
            .map(String::from)
            .collect();
    let (mut options, _) = crate::cli::request_of(&words).ok()?;
    if let Some(crate::powercut::CutTask::Write(task)) = &mut options.powercut {
        task.has_hosts_own = false;
    }
    let prepared = PreparedRun::new(options, &mut |_, _, _| true).unwrap();
    let interfaces = DriveInterfaces {
        engine: Box::new(Simulator::new(drive.clone())),
        sensors: None,
        controller: None,
        is_namespace: false,
        purger: Box::new(DevicePurger::default()),
        counters: None,
    };
    let (inbox, inputs) = Inbox::new();
    let server = ScreenServer::new(&inbox);
    let epoch = std::time::Instant::now();
    let connections =
        SessionConnections { inputs, server, writer: None, epoch, host_stops: None, _meter: None };
    let facts = prepared.all_facts();
    let mut session = prepared.assemble(facts, vec![interfaces], connections, &mut |_, _| {});
    let mut now = Nanos::ZERO;
    while session.step(now, &mut |_, _| {}) {
        match end {
            Some((End::Kill, at)) if now >= at => return None,
            Some((End::Signal, at)) if now >= at => drop(inbox.send(SessionInput::Signal(libc::SIGINT))),
            _ => {}
        }
        now += TICK;
        assert!(now < Nanos::secs(60), "the run does not end");
    }
    session.close(Default::default(), &mut |_, _| {});
    Some(serde_json::to_value(json::summary(&session.timeline)).unwrap())
}

/// For each writer, from the last whole line that has counts.
fn counts_in(witness: &str) -> Option<Vec<usize>> {
    let is_whole = |line: &&str| line.split_once("]} ").is_some_and(|(_, checksum)| checksum.len() == 16);
    let line = witness.lines().filter(|line| line.starts_with("{\"promised\"")).rfind(is_whole)?;
    let counts = line.split(['[', ']']).nth(1)?;
    Some(counts.split(',').map(|count| count.parse().unwrap()).collect())
}

/// The blocks that lack one of these writes, by their offsets.
fn lacking(writes: &[usize], drive: &CachingDrive, held: &[Option<usize>], case: &Case) -> BTreeSet<usize> {
    let mut blocks = BTreeSet::new();
    for &place in writes {
        let write = &drive.writes[place];
        for offset in (write.offset..write.offset + write.data.len()).step_by(SECTOR) {
            if held[offset / SECTOR] < Some(place) {
                blocks.insert((offset - OFFSET) / case.block);
            }
        }
    }
    blocks
}

/// Gives the verdict.
fn simulate(case: &Case, dice: &mut Dice) -> String {
    let folder = tempfile::tempdir_in(std::env::current_exe().unwrap().parent().unwrap()).unwrap();
    let elsewhere = tempfile::tempdir_in("/dev/shm").unwrap();
    let (target, witness) = (folder.path().join("target"), elsewhere.path().join("witness"));
    let before = vec![dice.pick(&[0, 0x5a]); TARGET_BYTES];
    std::fs::write(&target, &before).unwrap();
    let common = format!("{} --witness={}", target.display(), witness.display());
    let (cut_at, outage) = match case.end {
        End::DriveLosesPower(outage) => (case.at, outage),
        End::Kill | End::Signal => (Nanos::NEVER, Outage::Errors),
    };
    let drive = Rc::new(RefCell::new(CachingDrive::new(before.clone(), cut_at, outage, case.seed)));
    let Case { promise, region, block, threads, more_flags, seed, .. } = case;
    let flags = format!(
        "--offset={OFFSET} --size={region} --bs={block} --threads={threads} {more_flags} --seed={seed}"
    );
    let written = run(
        &format!("{common} --promise={promise} --allow-writes {flags}"),
        &drive,
        Some((case.end, case.at)),
    );
    assert!(written.is_some() || case.end == End::Kill);
    assert!(
        written.is_none_or(|summary| summary["targets"][0]["verdict"] != "pass"),
        "the writing passed by itself"
    );

    let mut drive = drive.borrow_mut();
    let has_cut = cut_at != Nanos::NEVER;
    let held = drive.survivors(if has_cut { case.cache } else { Cache::Protected });
    let mut contents = before;
    for (sector, place) in held.iter().enumerate() {
        let Some(write) = place.map(|place| &drive.writes[place]) else { continue };
        assert!((OFFSET..OFFSET + region).contains(&(sector * SECTOR)), "a write left the region");
        contents[sector * SECTOR..][..SECTOR]
            .copy_from_slice(&write.data[sector * SECTOR - write.offset..][..SECTOR]);
    }
    let is_harmed = has_cut && case.harms_neighbour;
    if is_harmed {
        contents[OFFSET + dice.below(*region as u64) as usize] ^= 1 << dice.below(8);
    }

    let whole = std::fs::read_to_string(&witness).unwrap();
    let first_line = whole.find('\n').unwrap() + 1;
    let text = &whole[..first_line + (whole.len() - first_line) * case.witness_percent / 100];
    // As a new file, since the thread of a run that was killed may still be writing the old one.
    std::fs::remove_file(&witness).unwrap();
    std::fs::write(&witness, text).unwrap();
    let checked_drive = Rc::new(RefCell::new(CachingDrive::new(contents, Nanos::NEVER, outage, *seed)));
    let checked = run(&format!("{common} --check"), &checked_drive, None);
    assert!(checked_drive.borrow().writes.is_empty(), "the check wrote");
    let Some(counts) = counts_in(text) else {
        assert!(checked.is_none(), "a witness of no promise was checked");
        return "refused".into();
    };

    let mut filled = 0;
    let mut left = counts.clone();
    let mut witnessed = Vec::new();
    let mut promised = Vec::new();
    for (place, write) in drive.writes.iter().enumerate() {
        let is_fill = filled < *region;
        filled += write.data.len();
        if is_fill || case.is_promised(write, &drive) {
            promised.push(place);
        }
        if is_fill {
            assert!(
                drive.was_flushed(write, Nanos::ZERO),
                "the region was not safe before it was overwritten"
            );
            witnessed.push(place);
        } else if let Some(rest) = left[case.writer_at(write.offset)].checked_sub(1) {
            left[case.writer_at(write.offset)] = rest;
            assert!(case.is_promised(write, &drive), "the witness leads the truth");
            witnessed.push(place);
        }
    }
    assert!(left.iter().all(|count| *count == 0), "the witness has writes that were never sent");

    let summary = checked.expect("the check was refused");
    let verdict = summary["targets"][0]["verdict"].as_str().unwrap();
    let found = summary["targets"][0]["findings"]
        .as_array()
        .unwrap()
        .iter()
        .find(|each| each["kind"] == "powercut")
        .unwrap();
    let count = |name: &str| found[name].as_u64().unwrap() as usize;
    let surely_lost = lacking(&witnessed, &drive, &held, case).len();
    let at_most_lost = lacking(&promised, &drive, &held, case).len();
    let saw_cut = text.lines().any(|line| line.len() == 35 && line.contains("vanished"));
    let is_traceless = held.iter().all(Option::is_none);
    let deserved: &[&str] = if is_traceless && !saw_cut {
        &["not_judged"]
    } else if surely_lost > 0 || is_harmed {
        &["fail"]
    } else if saw_cut && count("acknowledged") > 0 {
        if at_most_lost > 0 { &["pass", "fail"] } else { &["pass"] }
    } else if at_most_lost > 0 {
        &["not_judged", "fail"]
    } else {
        &["not_judged"]
    };
    assert!(deserved.contains(&verdict), "{deserved:?} was deserved: {found}");
    assert!(
        !saw_cut || matches!(case.end, End::DriveLosesPower(Outage::Errors | Outage::Hang)),
        "a cut was made up"
    );
    assert!(count("acknowledged") >= counts.iter().sum() && count("acknowledged") <= promised.len());
    if verdict == "fail" && !is_harmed {
        let damaged = count("lost") + count("corrupt") + count("bystanders");
        assert!(
            (surely_lost..=at_most_lost).contains(&damaged),
            "{surely_lost} to {at_most_lost} blocks were lost: {found}"
        );
        let on_map: u64 = summary["targets"][0]["map"]
            .as_array()
            .unwrap()
            .iter()
            .filter_map(|part| part["damaged"].as_u64())
            .sum();
        assert_eq!(on_map as usize, damaged, "the map");
    }
    if verdict == "fail" && surely_lost == 0 && !is_harmed {
        "fail by the stamps alone".into()
    } else {
        verdict.into()
    }
}

#[test]
fn no_honest_drive_fails_and_no_witnessed_loss_passes() {
    let mut verdicts = BTreeMap::<String, u64>::new();
    // Each syncs real files, which takes longer than a whole run of the other kind.
    for seed in super::seeds().step_by(3) {
        let mut dice = Dice::new(seed);
        let case = Case::new(seed, &mut dice);
        let verdict = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| simulate(&case, &mut dice)));
        *verdicts.entry(verdict.unwrap_or_else(|_| panic!("{case:?}"))).or_default() += 1;
    }
    eprintln!("{verdicts:?}");
    assert!(verdicts.len() == 5 || super::seeds().count() < 600, "{verdicts:?}");
}
