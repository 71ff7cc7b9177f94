//! Each form of one random trace reads as the same I/Os, and no damage does worse than give an error.

use super::packing::{pack, unpack};
use super::requests::RequestsInFlight;
use super::shelf::{TraceName, read};
use super::*;
use crate::load::{Operation, Region, Stream};
use crate::testing::{seeded, stream};
use crate::units::Bytes;
use proptest::prelude::*;
use std::path::Path;

const LATENCY: Nanos = Nanos::micros(7);

fn io(at_us: u64, kind: IoKind, offset: u64, len: u32) -> TracedIo {
    TracedIo { at: Nanos::micros(at_us), kind, is_durable: false, offset, len }
}

/// The first is a read at time zero, and each completes before the next.
fn some_ios() -> impl Strategy<Value = Vec<TracedIo>> {
    let each = (10u64..200_000, 0usize..4, 0u64..1 << 35, 1u32..2048);
    prop::collection::vec(each, 0..60).prop_map(|drawn| {
        let mut ios = vec![io(0, IoKind::ALL[0], 0, 512)];
        let mut at_us = 0;
        for (gap_us, kind, sector, sectors) in drawn {
            at_us += gap_us;
            ios.push(match IoKind::ALL[kind] {
                IoKind::Flush => TracedIo::flush(Nanos::micros(at_us)),
                kind => io(at_us, kind, sector * 512, sectors * 512),
            });
        }
        ios
    })
}

fn as_iolog(ios: &[TracedIo]) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut log = iolog::IologWriter::new(&mut bytes).unwrap();
    for io in ios {
        log.write(io).unwrap();
    }
    log.finish().unwrap();
    bytes
}

fn as_blkparse(ios: &[TracedIo]) -> Vec<u8> {
    let mut text = String::new();
    for io in ios {
        let letters = ["RA", "WS", "DS", "FN"][IoKind::ALL.iter().position(|kind| *kind == io.kind).unwrap()];
        let range =
            if io.len == 0 { String::new() } else { format!("{} + {} ", io.offset / 512, io.len / 512) };
        for (action, at, last) in
            [("Q", io.at, "[a b]"), ("D", io.at, "[a b]"), ("C", io.at + LATENCY, "[0]")]
        {
            text += &format!(
                "  8,0    1   7  {:.9}  42  {action} {letters:>3} {range}{last}\n",
                at.as_secs() + 3.0
            );
        }
    }
    (text + "CPU1 (sda):\n Reads Queued:  1,  4KiB\n\nThroughput (R/W): 0KiB/s / 0KiB/s\n").into_bytes()
}

/// Issues on one processor and completions on another, each with a payload.
fn as_blktrace(ios: &[TracedIo], is_big_endian: bool) -> [Vec<u8>; 2] {
    let mut files = [Vec::new(), Vec::new()];
    for (sequence, io) in (1..).zip(ios) {
        let category =
            [1, 2, 2 | 1 << 13, 1 | 4][IoKind::ALL.iter().position(|kind| *kind == io.kind).unwrap()];
        for (processor, action, at) in [(0, 7, io.at), (1, 8, io.at + LATENCY)] {
            let fields = [
                (0x6561_7407, 4),
                (sequence, 4),
                (at.0 + 5_000_000_000, 8),
                (io.offset / 512, 8),
                (io.len.into(), 4),
                (category << 16 | action, 4),
                (42, 4),
                (8 << 20, 4),
                (processor, 4),
                (0, 2),
                (3, 2),
                (0, 3),
            ];
            for (value, len) in fields {
                let mut bytes = u64::to_le_bytes(value)[..len].to_vec();
                if is_big_endian {
                    bytes.reverse();
                }
                files[processor as usize].extend(bytes);
            }
        }
    }
    files
}

fn read_files(files: &[(&str, &[u8])]) -> anyhow::Result<Trace> {
    let folder = tempfile::tempdir().unwrap();
    for (name, bytes) in files {
        std::fs::write(folder.path().join(name), bytes).unwrap();
    }
    read(&TraceName { path: folder.path().join(files[0].0), ..TraceName::default() })
}

fn ios_in(trace: &Trace) -> Vec<TracedIo> {
    trace.read_from(0).unwrap()
}

fn as_typed_on_windows(text: &[u8]) -> Vec<u8> {
    let text = String::from_utf8_lossy(text).to_uppercase().replace(' ', " \t").replace('\n', " \r\n\r\n");
    format!("\u{feff}{}", text.trim_end()).into_bytes()
}

fn damaged(mut bytes: Vec<u8>, changes: &[(usize, u8)], cut: usize) -> Vec<u8> {
    for (place, byte) in changes {
        let place = place % bytes.len();
        bytes[place] = *byte;
    }
    bytes.truncate(bytes.len() - cut % 40);
    bytes
}

proptest! {
    #![proptest_config(seeded(96))]

    #[test]
    fn every_form_gives_the_same_ios(ios in some_ios(), is_big_endian: bool) {
        for text in [as_iolog(&ios), as_blkparse(&ios)] {
            prop_assert_eq!(&ios_in(&read_files(&[("t", &text)]).unwrap()), &ios);
            prop_assert_eq!(&ios_in(&read_files(&[("t", &as_typed_on_windows(&text))]).unwrap()), &ios);
        }
        let [issues, completions] = as_blktrace(&ios, is_big_endian);
        let merged = read_files(&[("t.blktrace.2", &[]), ("t.blktrace.1", &completions), ("t.blktrace.0", &issues)]).unwrap();
        prop_assert_eq!(&ios_in(&merged), &ios);
        for trace in [merged, read_files(&[("t", &as_blkparse(&ios))]).unwrap()] {
            let original = trace.contents.operations.read.original;
            prop_assert!((original.mean.unwrap() - LATENCY.0 as f64).abs() <= 1.0);
        }
    }

    #[test]
    fn damage_gives_an_error_or_a_trace_that_can_be_played(
        ios in some_ios(),
        changes in prop::collection::vec((any::<usize>(), any::<u8>()), 0..4),
        cut: usize,
    ) {
        let [binary, _] = as_blktrace(&ios, false);
        for bytes in [as_iolog(&ios), as_blkparse(&ios), binary] {
            if let Ok(trace) = read_files(&[("t", &damaged(bytes, &changes, cut))]) {
                prop_assert_eq!(ios_in(&trace).len() as u64, trace.contents.entries());
            }
        }
        let mut packed = pack(&ios);
        packed.data = damaged(packed.data, &changes, 0);
        prop_assert!(unpack(&packed).is_none_or(|unpacked| unpacked.len() == ios.len()));
    }

    #[test]
    fn an_io_on_a_drive_of_16_tib_takes_12_bytes_at_most(ios in some_ios()) {
        let packed = pack(&ios);
        prop_assert!(packed.data.len() <= 12 * ios.len());
        prop_assert_eq!(unpack(&packed), Some(ios));
    }

    #[test]
    fn what_is_fed_lies_in_whole_sectors_of_the_region(ios in some_ios(), pages in 1u64..5000, first in 0u64..20) {
        let region = Region { start: 8192, len: pages * 4096 };
        let folder = tempfile::tempdir().unwrap();
        let (shelf, stream) = attached(folder.path(), &as_iolog(&ios), "speed 2");
        let replay = stream.replay.unwrap();
        let from = TracePlace { entry: first, time: ios.get(first as usize).map_or(Nanos::ZERO, |io| io.at) };
        let mut feed = TraceFeed::start(shelf.get(&replay).unwrap(), &replay, from, region, Bytes(4096)).unwrap();
        for traced in ios.iter().skip(first as usize).filter(|io| replay.plays(io.kind)) {
            let FittedIo { io, is_folded, is_resized, .. } = feed.next().unwrap();
            prop_assert_eq!((io.kind, io.at.0), (traced.kind, (traced.at - ios[first as usize].at).0 / 2));
            if io.kind != IoKind::Flush {
                prop_assert!(region.holds(io.offset, io.len.into()) && io.offset % 4096 == 0 && io.len % 4096 == 0);
                prop_assert_eq!(is_folded || is_resized, (io.offset - region.start, io.len) != (traced.offset, traced.len));
            }
        }
        prop_assert!(feed.next().is_none() && !feed.take_failure());
    }
}

fn attached(folder: &Path, text: &[u8], settings: &str) -> (TraceShelf, Stream) {
    std::fs::write(folder.join("t"), text).unwrap();
    let shelf = TraceShelf::default();
    let mut stream = stream(&format!("trace {}, {settings}", folder.join("t").display()));
    shelf.attach(&mut stream).unwrap();
    (shelf, stream)
}

#[test]
fn damage_is_named_with_its_place() {
    let header = "fio version 3 iolog\n0 f add\n";
    let event = "8,0 1 1 0.5 9 D R 8 + 8 [a]\n";
    let cases = [
        (format!("{header}5 f read 0 4o96"), "line 3: \"4o96\" cannot be its length"),
        (format!("{header}5 f read 0"), "line 3: it ends before its length"),
        (format!("{header}5 f wait 0 0"), "line 3: \"wait\" is no action"),
        (format!("{header}5 f read 0 0"), "line 3: this read has no length"),
        (format!("{header}5 f write 0 100000000"), "line 3: a write of 95.4 MiB is over the limit"),
        (format!("{header}9000000 f read 0 512\n5 f read 0 512"), "line 4: time goes back"),
        (format!("{header}9 f read 0 512\n7 f read 0 512\n5 f read 0 512"), "its times go backwards"),
        (format!("{header}5 f read 0 512\n{header}"), "line 4: a second log begins"),
        (header.into(), "nothing to replay"),
        (format!("{header}5 f read 0 512\n").replace('\n', "\r"), "line 1 has a carriage return"),
        (event.repeat(400).replace('\n', "\r"), "line 1 has a carriage return"),
        ("fio version 4 iolog".into(), "line 1: only versions 2 and 3"),
        (format!("{event}8,0 1 2 0.6 9 D R 16 + 1"), "line 2: it is cut short"),
        (format!("{event}8,0 1 2 0.6 9 D R 16 8 [a]"), "line 2: its range"),
        (format!("{event}oops 1 2"), "line 2: \"oops\" cannot be its device"),
        ("time,offset\n".into(), "does not begin as any trace does"),
    ];
    for (text, expected) in cases {
        let error = format!("{:#}", read_files(&[("t", text.as_bytes())]).unwrap_err());
        assert!(error.contains(expected), "{error}");
    }
    let [binary, _] = as_blktrace(&[io(0, IoKind::ALL[0], 0, 512); 3], false);
    let error = format!("{:#}", read_files(&[("t", &binary[..120])]).unwrap_err());
    assert!(error.contains("at byte 102 of t: the file ends inside a record"), "{error}");
}

#[test]
fn version_2_keeps_time_by_its_waits() {
    let log =
        b"fio version 2 iolog\nf add\nf read 0 512\nf wait 99 0\nf wait 1500 0\nf write 1 3\nf sync 0 0\n";
    let [read, write, _, _] = IoKind::ALL;
    let fsync = TracedIo { is_durable: true, ..TracedIo::flush(Nanos::micros(1500)) };
    let expected = [io(0, read, 0, 512), io(1500, write, 1, 3), fsync];
    assert_eq!(ios_in(&read_files(&[("t", log)]).unwrap()), expected);
}

#[test]
fn a_request_that_is_issued_twice_is_played_once_and_a_stacked_device_plays_what_was_queued() {
    let lines = |lines: &[&str]| lines.iter().map(|line| format!("8,0 0 1 {line}\n")).collect::<String>();
    let requeued = lines(&[
        "1.0 9 D WFS 8 + 8 [a]",
        "1.1 9 R WFS 8 + 8 [0]",
        "1.2 9 D WFS 8 + 8 [a]",
        "1.5 9 C WFS 12 + 4 [0]",
    ]);
    let trace = read_files(&[("t", requeued.as_bytes())]).unwrap();
    let durable = TracedIo { is_durable: true, ..io(0, IoKind::ALL[1], 4096, 4096) };
    assert_eq!((ios_in(&trace), trace.contents.operations.write.original.max), (vec![durable], Some(5e8)));
    let queued = read_files(&[("t", lines(&["1.0 9 Q FWFS 8 + 8 [a]"]).as_bytes())]).unwrap();
    assert_eq!(ios_in(&queued), [TracedIo::flush(Nanos::ZERO), durable]);
}

#[test]
fn a_request_whose_completion_was_lost_takes_no_later_ones() {
    let mut in_flight = RequestsInFlight::default();
    let at = |at_us| io(at_us, IoKind::ALL[0], 0, 512);
    in_flight.issue(0, at(1));
    in_flight.forget_all();
    in_flight.issue(0, at(900));
    assert_eq!(in_flight.complete(0, &at(901)), Some(at(900)));
    assert_eq!(in_flight.complete(0, &at(902)), None);
}

#[test]
fn permission_follows_what_is_played_and_a_changed_file_is_not_taken_for_the_same() {
    let folder = tempfile::tempdir().unwrap();
    let log = b"fio version 3 iolog\n0 f read 0 512\n1 f write 0 65536\n2 f trim 0 512\n3 f sync 0 0\n";
    let does = |settings| {
        let stream = attached(folder.path(), log, settings).1;
        (Operation::ALL.map(|operation| stream.does(operation)), stream.flushes())
    };
    assert_eq!(does(""), ([true, true, true], true));
    assert_eq!(does("trim 0"), ([true, true, false], true));
    assert_eq!(does("read 100"), ([true, false, false], false));
    let mut stream = attached(folder.path(), log, "").1;
    std::fs::write(folder.path().join("t"), &log[..35]).unwrap();
    assert!(TraceShelf::default().attach(&mut stream).unwrap_err().to_string().contains("has changed"));
}

#[test]
fn a_request_that_an_idle_device_cannot_have_gives_way_and_is_taken_out() {
    let mut in_flight = RequestsInFlight::default();
    let at = |at_us| io(at_us, IoKind::ALL[0], 0, 512);
    in_flight.issue(0, at(1));
    in_flight.doubt_all();
    for issued_us in [900, 910, 2000] {
        in_flight.issue(0, at(issued_us));
    }
    assert_eq!(in_flight.complete(0, &at(2001)), Some(at(900)));
    assert_eq!(in_flight.take_surplus(Nanos::micros(1000), 2), []);
    assert_eq!(in_flight.take_surplus(Nanos::micros(1000), 1), [at(1)]);
    assert!(!in_flight.has_doubted() && in_flight.count() == 2);
}
