use super::*;
use crate::nvme::bench::{Bench, BenchDrive, Release};
use crate::nvme::pages::{ControllerIdentity, SmartLog};
use crate::record::Verdict;

fn subject_of(bench: &Bench) -> Subject {
    Subject::of_drive(&bench.block(), bench.nvme())
}

/// The verdict, and the lines that are at fault, unread or to be looked at.
fn judged(bench: &Bench) -> (Verdict, Vec<(&'static str, Standing)>) {
    notable(&Checkup::of(&subject_of(bench)))
}

fn notable(checkup: &Checkup) -> (Verdict, Vec<(&'static str, Standing)>) {
    let notable =
        checkup.lines.iter().filter(|line| !matches!(line.standing, Standing::Sound | Standing::Absent));
    (
        checkup.evidence(false).verdict(),
        notable.map(|line| (&*line.kind.clone().leak(), line.standing)).collect(),
    )
}

fn with_smart(at: usize, bytes: &[u8]) -> BenchDrive {
    BenchDrive { smart: vec![(at, bytes.to_vec())], ..BenchDrive::default() }
}

fn with_self_tests(results: &[u8]) -> BenchDrive {
    BenchDrive {
        self_tests: results.iter().map(|result| (*result, 100)).collect(),
        ..BenchDrive::of_vendor(0, &[0x06])
    }
}

#[test]
fn a_sound_used_drive_passes_through_every_version_and_is_refused_nothing() {
    for release in Release::ALL {
        let drive = BenchDrive {
            vendor: 0x8086,
            smart: vec![(5, vec![37]), (144, vec![200])],
            errors: vec![(0, 0x002, 0); 30],
            ..with_self_tests(&[0x11, 0x20])
        };
        let bench = Bench::through(release, drive);
        bench.set_link(("8.0 GT/s PCIe", "4"), ("8.0 GT/s PCIe", "4"));
        assert_eq!(judged(&bench), (Verdict::Pass, vec![]), "{release:?}");
        assert_eq!(bench.drive().errors.len(), 30);
    }
}

#[test]
fn each_fault_fails_it_alone() {
    for (drive, kind) in [
        (with_smart(0, &[4]), "critical_warning"),
        (with_smart(3, &[9]), "spare"),
        (with_smart(3, &[0]), "spare"),
        (with_smart(5, &[100]), "wear"),
        (with_smart(5, &[255]), "wear"),
        (with_smart(0, &[6]), "critical_warning"),
        (BenchDrive { temperatures_c: [84, 84].into(), ..BenchDrive::default() }, "temperature"),
        (with_self_tests(&[0x10, 0x27]), "self_test"),
        (with_self_tests(&[0x21, 0x15]), "self_test"),
    ] {
        assert_eq!(judged(&Bench::new(drive)), (Verdict::Fail, vec![(kind, Standing::Fault)]));
    }
}

#[test]
fn what_is_past_or_not_the_drives_fault_is_a_caution() {
    let slow_slot = Bench::new(BenchDrive::default());
    slow_slot.set_link(("8.0 GT/s PCIe", "4"), ("16.0 GT/s PCIe", "4"));
    for (bench, kind) in [
        (Bench::new(with_smart(5, &[95])), "wear"),
        (Bench::new(with_smart(0, &[2])), "critical_warning"),
        (Bench::new(with_smart(3, &[12])), "spare"),
        (Bench::new(with_smart(160, &[1])), "media_errors"),
        (Bench::new(with_smart(164, &[1])), "media_errors"),
        (
            Bench::new(BenchDrive { errors: vec![(1, 0x281, 5), (0, 0x002, 0)], ..BenchDrive::default() }),
            "error_log",
        ),
        (Bench::new(with_smart(192, &[60])), "time_too_hot"),
        (Bench::new(with_smart(196, &[2])), "time_too_hot"),
        (Bench::new(BenchDrive { temperatures_c: [84].into(), ..BenchDrive::default() }), "temperature"),
        (Bench::new(BenchDrive { errors: vec![(1, 0x080, 5)], ..BenchDrive::default() }), "error_log"),
        (Bench::new(with_self_tests(&[0x20, 0x17])), "self_test"),
        (slow_slot, "link"),
    ] {
        assert_eq!(judged(&bench), (Verdict::Pass, vec![(kind, Standing::Caution)]));
    }
}

#[test]
fn an_entry_of_a_command_that_succeeded_is_no_error() {
    let bench = Bench::new(BenchDrive { errors: vec![(1, 0, 5)], ..BenchDrive::default() });
    assert_eq!(judged(&bench), (Verdict::Pass, vec![]));
}

#[test]
fn a_dump_is_judged_as_its_drive_was_and_one_that_lacks_a_log_is_not() {
    let bench = Bench::new(BenchDrive { smart: vec![(160, vec![3])], ..with_self_tests(&[0x27]) });
    let folder = dump(&subject_of(&bench), &bench.path("dump")).unwrap();
    let of_saved = || notable(&saved_checkups(&[bench.path("dump")]).unwrap()[0].checkup);
    assert_eq!(of_saved(), judged(&bench));
    assert_eq!(of_saved().0, Verdict::Fail);
    std::fs::remove_file(folder.join("log-06-self-tests.bin")).unwrap();
    assert_eq!(of_saved().0, Verdict::NotJudged);
}

#[test]
fn a_log_that_is_advertised_and_refused_is_no_pass() {
    let bench = Bench::new(BenchDrive { logs: [(0x06, 9)].into(), ..BenchDrive::default() });
    assert_eq!(judged(&bench), (Verdict::NotJudged, vec![("self_test", Standing::Unread)]));
    let rubbish = Bench::new(with_smart(0, &[b'y'; 512]));
    assert_eq!(judged(&rubbish), (Verdict::NotJudged, vec![("smart", Standing::Unread)]));
}

#[test]
fn a_dump_has_the_pages_without_the_serial_and_overwrites_nothing() {
    let bench =
        Bench::new(BenchDrive { host_bytes: 1_024_000, ..BenchDrive::of_vendor(0x144d, &[0x06, 0xc0]) });
    let folder = dump(&subject_of(&bench), &bench.path("dump")).unwrap();
    let files = crate::sys::entries(&folder);
    for file in &files {
        let content = String::from_utf8_lossy(&std::fs::read(file).unwrap()).into_owned();
        assert!(!content.contains(BenchDrive::SERIAL) && !content.contains("eui-64"), "{file:?}");
    }
    assert_eq!(files.len(), 7, "{files:?}");
    let read = |name| std::fs::read(folder.join(name)).unwrap();
    assert_eq!(ControllerIdentity::decode(&read("id-ctrl.bin")).model, "Bench drive");
    assert_eq!(SmartLog::decode(&read("log-02-smart.bin")).unwrap().written_bytes, 1_024_000);
    let again = dump(&subject_of(&bench), &bench.path("dump")).unwrap_err();
    assert!(format!("{again:#}").contains("never overwritten"));
}
