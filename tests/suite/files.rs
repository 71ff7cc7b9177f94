//! The guard, on files.

use crate::support::*;
use rustix::process::Signal;

const BRIEF: &str = "--duration 0.2";

fn precious(lab: &Lab) -> Vec<u8> {
    lab.shell("head -c 4M /dev/urandom > precious; sync precious");
    lab.read("precious")
}

#[test]
fn no_route_changes_somebody_elses_file_without_permission() {
    let lab = Lab::new();
    let before = precious(&lab);
    lab.write("purge.toml", "[[step]]\nduration = 0.1\n[[step]]\naction = 'purge'");
    lab.write("sly.toml", "[[step]]\nread = 0\nduration = 1\nallow_writes = true");
    lab.write("job.fio", "[w]\nrw=randwrite\nexec_prerun=touch ran\nallow_mounted_write=1");
    lab.shell("ln -s precious link; iodyno run sim:ssd --duration 1 --record s.iodyno");
    for flags in [
        "--read 99",
        "--preset integrity",
        "--plan purge.toml",
        "--plan job.fio",
        "--read 0 --erase precious",
    ] {
        lab.refused(&format!("run link {flags}"), "--allow-writes");
    }
    lab.write("part.toml", "[[step]]\nsize = '1M'\n[[step.step]]\naction = 'purge'");
    lab.refused("run precious --plan part.toml --allow-writes", "whole region");
    lab.refused("run precious --plan sly.toml", "cannot grant permission");
    lab.refused("run precious --size 8M", "past the end");
    lab.refused("run precious --record link", "never overwritten");
    lab.refused("run fresh --size 1M --record fresh", "the target itself");
    for side in ["wal", "shm", "journal"] {
        lab.refused(&format!("run fresh-{side} --size 1M --record fresh"), "which is the target");
    }
    lab.refused("run sim:ssd --record /dev/oops", "under /dev");
    lab.refused("report s.iodyno --html precious", "never overwritten");
    lab.refused("report s.iodyno --html s.iodyno", "never overwritten");
    lab.iodyno("run precious --preset snia-iops --dry-run").exits(0);
    lab.run("precious --preset quick --shorten 300");
    assert!(lab.read("precious") == before && !lab.path("ran").exists() && !lab.path("fresh").exists());
}

#[test]
fn writes_fills_and_purges_stay_inside_the_region() {
    let lab = Lab::new();
    let before = precious(&lab);
    lab.write("all.toml", "[[step]]\naction = 'purge'\n[[step]]\naction = 'fill'\n[[step]]\nread = 0\nbs = '12k'\nqd = 5\nthreads = 3\npattern = ['random', 'sequential']\nduration = 0.2");
    let summary = lab.run("precious --offset 1M --size 1028k --plan all.toml --allow-writes");
    let after = lab.read("precious");
    let inside = 1 << 20..(2 << 20) + 4096;
    assert!(after[..inside.start] == before[..inside.start] && after[inside.end..] == before[inside.end..]);
    assert!(
        after[inside.clone()]
            .chunks(4096)
            .zip(before[inside].chunks(4096))
            .all(|(now, then)| now != then && now != [0; 4096])
    );
    assert_eq!(
        (&finding(&summary, "purge")["method"], departures(&summary)),
        (&"punch_hole".into(), vec!["no_true_purge"])
    );
}

#[test]
fn its_own_file_is_known_again_until_something_else_changes_it() {
    let lab = Lab::new();
    lab.run(&format!("own --size 2M {BRIEF}"));
    assert!(lab.read("own").chunks(4096).all(|block| block != [0; 4096]), "laid out");
    let probe = rustix::fs::setxattr(lab.path("."), "user.probe", b"1", rustix::fs::XattrFlags::empty());
    probe.expect("these tests need a build folder whose file system keeps extended attributes");
    lab.run(&format!("own --read 0 {BRIEF}"));
    lab.run(&format!("own --read 0 --size 3M {BRIEF}"));
    assert_eq!(lab.read("own").len(), 3 << 20);
    lab.shell("cp -a own copy; sleep 0.05; echo mine | dd of=own conv=notrunc status=none");
    let mut killed = lab.start("run killed --size 1M --read 0 --rate 10 --duration 1h");
    lab.refused("run killed --read 0 --allow-writes", "has locked it");
    killed.kill().and_then(|()| killed.wait()).unwrap();
    for name in &["own", "copy", "killed"] {
        lab.refused(&format!("run {name} --read 0"), "copied or changed");
    }
}

#[test]
fn its_own_file_is_lost_if_another_program_changes_it_during_a_run() {
    for read in [100, 0] {
        let lab = Lab::new();
        precious(&lab);
        let child = lab.start(&format!("run own --size 4M --read {read} --rate 1 --duration 1h"));
        lab.shell("cp precious own");
        signal(child.id(), Signal::INT);
        finish(child).exits(130);
        let before = lab.read("own");
        lab.refused("run own --read 0", "copied or changed");
        assert!(lab.read("own") == before);
    }
}

#[test]
fn its_own_file_is_lost_to_a_writer_that_keeps_it_open_to_the_end() {
    let lab = Lab::new();
    lab.run(&format!("own --size 4M {BRIEF}"));
    let mut writer = std::fs::File::options().write(true).open(lab.path("own")).unwrap();
    let child = lab.start("run own --read 0 --rate 20 --offset 2M --duration 1h");
    std::io::Write::write_all(&mut writer, b"precious").unwrap();
    signal(child.id(), Signal::INT);
    finish(child).exits(130);
    lab.refused("run own --read 0", "copied or changed");
}

/// A descriptor that waits in a socket is in no process's list, as one in another container is not.
fn hide(writer: std::fs::File) -> std::os::unix::net::UnixStream {
    use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};
    use std::os::fd::AsFd;
    let (sender, receiver) = std::os::unix::net::UnixStream::pair().unwrap();
    let descriptors = [writer.as_fd()];
    let mut space = [std::mem::MaybeUninit::uninit(); 64];
    let mut control = SendAncillaryBuffer::new(&mut space);
    assert!(control.push(SendAncillaryMessage::ScmRights(&descriptors)));
    sendmsg(&sender, &[std::io::IoSlice::new(b"x")], &mut control, SendFlags::empty()).unwrap();
    receiver
}

#[test]
fn its_own_file_is_lost_to_a_writer_that_it_cannot_see_and_not_to_a_reader() {
    let lab = Lab::new();
    let open =
        |writes: bool| std::fs::File::options().read(true).write(writes).open(lab.path("own")).unwrap();
    lab.run(&format!("own --size 4M {BRIEF}"));
    let hidden = hide(open(true));
    lab.run(&format!("own --read 0 {BRIEF}"));
    lab.refused("run own --read 0", "copied or changed");
    drop(hidden);

    lab.write("plan.toml", "[[step]]\nread = 0\nrate = 20\nduration = 5\n[[step]]\naction = 'idle'\nduration = 0.2\n[[step]]\naction = 'fill'");
    for writes in [false, true] {
        lab.shell("rm -f own live.iodyno*");
        lab.run(&format!("own --size 4M {BRIEF}"));
        let child = lab.start("run own --plan plan.toml");
        let _hidden = hide(open(writes));
        let summary = finish(child).exits(writes.into()).json();
        assert_eq!(segments(&summary).iter().any(|segment| segment["action"] == "fill"), !writes);
        assert_eq!(lab.iodyno(&format!("run own --read 0 {BRIEF}")).status, if writes { 2 } else { 0 });
    }
}

#[test]
fn a_delayed_stream_spares_what_an_unseen_writer_has_put_there() {
    for early in ["read = 100", "read = 0\noffset = '2M'"] {
        let lab = Lab::new();
        lab.run(&format!("own --size 4M {BRIEF}"));
        let early = format!("[[step.stream]]\nname = 'early'\nrate = 20\n{early}");
        let late = "[[step.stream]]\nname = 'late'\nread = 0\npattern = 'sequential'\ndelay = 5";
        lab.write("plan.toml", format!("[[step]]\nduration = 6\n{early}\n{late}"));
        let child = lab.start("run own --plan plan.toml");
        let mut writer = std::fs::File::options().write(true).open(lab.path("own")).unwrap();
        std::io::Write::write_all(&mut writer, b"precious").unwrap();
        let _hidden = hide(writer);
        finish(child).exits(1);
        assert!(lab.read("own").starts_with(b"precious"));
    }
}

#[test]
#[ignore = "needs root"]
fn its_own_file_is_lost_to_an_unseen_writer_under_an_overlay() {
    let lab = Lab::new();
    let script = format!(
        "truncate -s 64M image; mkfs.ext4 -q image; mkdir disk both; mount image disk; cd disk; mkdir lower upper work
        mount -t overlay overlay -o lowerdir=$PWD/lower,upperdir=$PWD/upper,workdir=$PWD/work ../both; cd ..
        write() {{ unshare --pid --fork --mount-proc iodyno run both/own --size 4M --read 0 {BRIEF} >/dev/null 2>&1 3>&-; echo $?; }}
        write; write; exec 3<>disk/upper/own; write; write"
    );
    lab.write("script", script);
    assert_eq!(lab.shell("unshare --mount bash script"), "0\n0\n0\n2");
}

#[test]
#[ignore = "needs root"]
fn where_the_kernel_cannot_tell_of_writers_its_own_file_is_lost_to_whoever_opens_it() {
    let lab = Lab::new();
    lab.write("plan.toml", "[[step]]\nread = 0\nrate = 20\nduration = 2\n[[step]]\naction = 'fill'");
    // Only a file's owner is given a lease.
    let run =
        "SUDO_UID=1000 SUDO_GID=1000 setpriv --bounding-set -lease iodyno run own --size 4M --plan plan.toml";
    lab.try_shell(run).exits(0);
    let reader = "while sleep 0.1; do head -c 1 own >/dev/null; done";
    let beside_reader =
        lab.try_shell(&format!("{reader} & {run}; status=$?; kill $!; exit $status")).exits(1);
    assert!(beside_reader.out.contains("may have been changed"), "{}", beside_reader.out);
}

#[test]
fn a_mapping_that_cannot_write_takes_no_file_from_its_run() {
    let lab = Lab::new();
    lab.run(&format!("own --size 4M {BRIEF}"));
    // SAFETY: nothing reads it.
    let _mapping = unsafe { memmap2::Mmap::map(&std::fs::File::open(lab.path("own")).unwrap()) }.unwrap();
    lab.run(&format!("own --read 0 {BRIEF}"));
    lab.run(&format!("own --read 0 {BRIEF}"));
}

#[test]
fn a_dial_and_a_resume_ask_before_they_write_to_a_file_that_has_changed() {
    for (read, keys) in [(100, " :read 0\r"), (0, " ")] {
        let lab = Lab::new();
        let before = precious(&lab);
        let mut terminal =
            Terminal::open(&lab, &format!("run own --size 4M --read {read} --rate 200 --record s.iodyno"));
        terminal.expect("at 200 IOPS").press(" ").expect("PAUSED").wait(0.3);
        lab.shell("cp precious own");
        terminal.press(keys).asks("changed by another program").wait(0.3);
        assert!(lab.read("own") == before);
        terminal.press("write\r");
        wait_until("the permitted writes happen", || lab.read("own") != before);
        terminal.press("q").exits(0);
    }
}

#[test]
fn a_later_step_and_a_later_turn_do_not_write_to_a_file_that_has_changed() {
    let lab = Lab::new();
    let before = precious(&lab);
    lab.write("plan.toml", "[[step]]\nrate = 10\nduration = 4\n[[step]]\naction = 'fill'");
    let child = lab.start("run first second --size 4M --plan plan.toml --in-turn");
    signal(child.id(), Signal::STOP);
    lab.shell("cp precious first; cp precious second");
    signal(child.id(), Signal::CONT);
    let summary = finish(child).exits(1).json();
    assert!(lab.read("first") == before && lab.read("second") == before);
    assert!(verdict(&summary) == "not_judged" && has_event(&summary, "error", "--allow-writes"));
}

#[test]
fn descriptors_are_read_only_until_a_load_writes() {
    let lab = Lab::new();
    precious(&lab);
    let mut child = lab.start("run precious --rate 10 --duration 1h --allow-writes");
    let modes = lab.shell(&format!("ls -l /proc/{}/fd | grep precious | cut -c1-4 | sort -u", child.id()));
    child.kill().and_then(|()| child.wait()).unwrap();
    assert_eq!(modes, "lr-x");
}

#[test]
fn verify_passes_its_own_writes_and_names_a_flipped_bit_and_a_misplaced_block() {
    let lab = Lab::new();
    for flags in [
        "--read 50 --qd 64 --threads 2",
        "--read 0 --bs 16k --qd 4",
        "--read 30 --qd 4 --engine sync",
        "--read 30 --qd 16 --engine aio",
    ] {
        let summary = lab.run(&format!("data --size 256k --verify --duration 0.4 --allow-writes {flags}"));
        assert_eq!(finding(&summary, "integrity")["passed"], true, "{flags}");
    }
    let mut data = lab.read("data");
    data[70_000] ^= 4;
    data.copy_within(4096..8192, 131_072);
    lab.write("data", data);
    let summary = lab.iodyno("run data --verify --pattern sequential --duration 0.4 --json").exits(1).json();
    let expected =
        serde_json::json!([{"kind": "corrupt", "offset": 69_632}, {"kind": "misplaced", "offset": 131_072}]);
    assert_eq!(finding(&summary, "integrity")["damage"], expected);
}

#[test]
fn a_change_whose_time_was_put_back_makes_the_file_somebody_elses() {
    let lab = Lab::new();
    let command = "run own --size 1M --read 0 --duration 0.1";
    lab.iodyno(command).exits(0);
    lab.iodyno(command).exits(0);
    lab.shell("sleep 0.05; touch -r own stamp; printf mine | dd of=own conv=notrunc status=none; touch -r stamp own");
    lab.refused(command, "--allow-writes");
    assert!(lab.read("own").starts_with(b"mine"));
}
