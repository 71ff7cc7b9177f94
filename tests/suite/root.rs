//! The guard and the counts, on loop devices.

use crate::support::injected::{Rig, Trouble, causes_of, worst_spike};
use crate::support::loop_device::Loop;
use crate::support::*;

#[test]
#[ignore = "needs root and fio"]
fn etcd_does_what_fios_command_for_it_does_and_needs_a_file_system_with_a_drive() {
    let lab = Lab::new();
    let device = Loop::new(&lab, "");
    device.is_spared(&format!("run {} --preset etcd --allow-writes", device.path), "give a folder");
    lab.shell(&format!(
        "mkfs.ext4 -q -m 0 -b 4096 -N 32 -J size=4 {0}; mkdir mnt; mount {0} mnt",
        device.path
    ));
    let flushes = || {
        lab.shell(&format!("awk '{{print $16}}' /sys/block/{}/stat", device.name())).parse::<f64>().unwrap()
    };
    let before = flushes();
    let fio = "fio --rw=write --ioengine=sync --fdatasync=1 --directory=mnt --size=22m --bs=2300 --name=etcd";
    let theirs = lab.try_shell(&format!("{fio} --unlink=1 --output-format=json")).exits(0).json();
    let between = flushes();
    let ours = lab.iodyno("run mnt --preset etcd --json").json();
    assert_eq!(segments(&ours)[0]["ios"], theirs["jobs"][0]["write"]["total_ios"]);
    // A file that was written through beforehand would need fewer, as its journal would have nothing to do.
    assert_near(flushes() - between, between - before, 0.03);
    lab.shell("umount mnt; mount -t tmpfs none mnt");
    assert_eq!(verdict(&lab.iodyno("run mnt --preset etcd --json").exits(1).json()), "not_judged");
}

#[test]
#[ignore = "needs root"]
fn the_ios_reported_are_those_that_the_kernel_counted() {
    let lab = Lab::new();
    let device = Loop::new(&lab, "");
    for flags in [
        "--qd 32",
        "--read 70 --qd 5 --threads 4",
        "--read 50 --qd 4 --engine sync",
        "--read 50 --qd 16 --threads 2 --engine aio",
        "--read 30 --qd 16 --sqpoll",
    ] {
        let before = device.counts();
        let summary = lab.run(&format!("{} {flags} --duration 2 --allow-writes", device.path));
        let counted: f64 = device.counts().iter().zip(before).map(|(after, before)| after - before).sum();
        assert_near(number(&segments(&summary)[0]["ios"]), counted, 0.005);
    }
}

#[test]
#[ignore = "needs root"]
fn trims_are_the_discards_that_the_kernel_counted_and_keep_to_the_region() {
    let lab = Lab::new();
    let device = Loop::new(&lab, "");
    device.is_spared(&format!("run {} --trim 1 --duration 1", device.path), "--allow-writes");
    device.is_spared(&format!("run {} --add 'extra trim 100' --duration 1", device.path), "--allow-writes");
    let outside = format!("(head -c 8M {0}; tail -c 8M {0}) | cksum", device.path);
    let before = lab.shell(&outside);
    for flags in
        ["--trim 100 --qd 8", "--trim 30 --read 50 --bs 64k --qd 6 --threads 2", "--trim 100 --qd 4 --sqpoll"]
    {
        lab.trims_as_counted(&device.path, &format!("{flags} --offset 8M --size 16M"));
    }
    let segment =
        lab.trims_as_counted(&device.path, "--trim 100 --qd 4 --engine sync --offset 8M --size 16M");
    assert_eq!((lab.shell(&outside), &segment["trim_method"]), (before, &"ioctl".into()));
}

#[test]
#[ignore = "needs root"]
fn a_device_needs_permission_and_one_with_a_signature_needs_its_id() {
    let lab = Lab::new();
    let device = Loop::new(&lab, "");
    let write = |flags: &str| format!("run {} --read 0 --duration 0.2 {flags}", device.path);
    device.is_spared(&write(""), "--allow-writes");
    device.is_spared(
        &format!("run {} --preset snia-iops --allow-writes", device.path),
        &format!("--erase {}", device.name()),
    );
    lab.shell(&format!("mkfs.ext4 -qF -L keep {}", device.path));
    device.is_spared(&write("--allow-writes"), "ext4 \"keep\"");
    device.is_spared(&write(&format!("--erase {}", device.name())), "--allow-writes");
    device.is_spared(&write("--allow-writes --erase loop999"), "names none of the targets");
    lab.shell(&format!("wipefs -aq {0}; echo 'label: gpt' | sfdisk -q {0} || true", device.path));
    device.is_spared(&write("--allow-writes"), "partition table (gpt)");
    lab.shell("mkdir bin; printf '#!/bin/sh\\nexit 1' > bin/wipefs; chmod +x bin/wipefs");
    device.is_spared(&write("--allow-writes"), "cannot tell whether it holds data");
    let before = lab.shell(&format!("rm bin/wipefs; cksum < {}", device.path));
    lab.iodyno(&write(&format!("--allow-writes --erase {}", device.name()))).exits(0);
    assert_ne!(lab.checksum(&device.path), before);
}

#[test]
#[ignore = "needs root"]
fn a_signal_is_heeded_while_the_checks_wait_on_the_device() {
    let lab = Lab::new();
    let device = Loop::new(&lab, "");
    lab.shell(
        "mkdir bin; printf '#!/bin/sh\\necho $$ > asked; exec sleep 15' > bin/wipefs; chmod +x bin/wipefs",
    );
    let before = lab.checksum(&device.path);
    let child = lab.spawn(&format!("run {} --read 0 --allow-writes", device.path));
    wait_until("it asks", || lab.path("asked").exists());
    signal(child.id(), rustix::process::Signal::TERM);
    assert!(
        finish(child).exits(143).err.contains("before the run began") && lab.checksum(&device.path) == before
    );
    lab.try_shell("kill $(cat asked)");
}

#[test]
#[ignore = "needs root"]
fn a_device_in_use_is_never_written_whatever_the_flags() {
    let lab = Lab::new();
    let device = Loop::new(&lab, "--partscan");
    let write = |target: &str| {
        format!("run {target} --read 0 --duration 0.2 --allow-writes --erase {}", device.name())
    };
    lab.shell(&format!(
        "addpart {0} 1 2048 40960; mkfs.ext4 -qF {0}p1; mkdir mnt; mount -o ro {0}p1 mnt; ln -s {0} link",
        device.path
    ));
    for target in [&device.path, &format!("{}p1", device.path), "link"] {
        device.is_spared(&write(target), "p1 is mounted on");
    }
    device.is_spared(&write(&lab.shell(&format!("losetup -nO BACK-FILE {}", device.path))), "it backs loop");
    lab.run("link --duration 0.2");
    lab.shell(&format!("umount mnt; delpart {} 1", device.path));
    let stacked = Loop { lab: &lab, path: lab.shell(&format!("losetup --find --show {}", device.path)) };
    device.is_spared(&write("link"), &format!("backs {}", stacked.name()));
    drop(stacked);
    let mut first = lab.start("run link --read 0 --rate 1 --duration 1h --allow-writes");
    lab.refused(&write("link"), "in use");
    first.kill().and_then(|()| first.wait()).unwrap();
}

#[test]
#[ignore = "needs root"]
fn random_data_that_passes_for_an_atari_table_is_no_signature() {
    let lab = Lab::new();
    let device = Loop::new(&lab, "");
    let mut sector: Vec<u8> = (0..512u32).map(|n| (n * 167 + n / 7) as u8).collect();
    let table: [&[u8]; 5] =
        [&65_536u32.to_be_bytes(), b"\x01GEM", &2u32.to_be_bytes(), &100u32.to_be_bytes(), &[0; 44]];
    sector[450..510].copy_from_slice(&table.concat());
    lab.write("sector", sector);
    assert!(
        lab.shell(&format!("dd if=sector of={0} conv=fsync status=none; wipefs --no-act {0}", device.path))
            .contains("atari")
    );
    lab.run(&format!("{} --read 0 --duration 0.2 --allow-writes", device.path));
}

#[test]
#[ignore = "needs root"]
fn sizes_under_the_sector_are_refused_and_a_purge_keeps_to_its_region() {
    let lab = Lab::new();
    let device = Loop::new(&lab, "--sector-size 4096");
    for size in &["512", "4000"] {
        device.is_spared(&format!("run {} --bs {size}", device.path), "sector size, 4096");
    }
    let before = std::fs::read(&device.path).unwrap();
    lab.write("purge.toml", "[[step]]\naction = 'purge'\n[[step]]\nduration = 0.2");
    let summary = lab.run(&format!(
        "{} --plan purge.toml --offset 4M --size 8M --allow-writes --erase {}",
        device.path,
        device.name()
    ));
    let after = std::fs::read(&device.path).unwrap();
    assert!(
        after[..4 << 20] == before[..4 << 20]
            && after[12 << 20..] == before[12 << 20..]
            && after[4 << 20..12 << 20].iter().all(|byte| *byte == 0)
    );
    assert!(
        finding(&summary, "purge")["method"] == "discard"
            && warnings(&segments(&summary)[0]).contains(&"unwritten")
    );
}

#[test]
#[ignore = "needs root and fio"]
fn another_load_is_watched_within_five_percent_and_warned_of() {
    let lab = Lab::new();
    let device = Loop::new(&lab, "");
    let ours = |flags: &str| {
        warnings(&segments(&lab.run(&format!("{} --rate 500 --duration 1 {flags}", device.path)))[0])
            .contains(&"foreign_io")
    };
    assert!(!ours("") && !ours("--bs 4M --rate 60"));
    let job = format!(
        "exec fio --name=other --thread --filename={} --direct=1 --rw=randread --rate_iops=1000 --time_based --runtime=60 >/dev/null",
        device.path
    );
    let idle = device.counts()[0];
    let mut fio = lab.command(&job).spawn().unwrap();
    wait_until("fio is going", || device.counts()[0] > idle + 500.0);
    let watched = lab.iodyno(&format!("watch {} --duration 5 --json", device.path));
    let warned = ours("");
    fio.kill().and_then(|()| fio.wait()).unwrap();
    let summary = watched.exits(0).json();
    let latency = &segments(&summary)[0]["read"]["latency_us"];
    assert_near(number(&segments(&summary)[0]["iops"]), 1000.0, 0.05);
    assert!(warned && summary["engine"].is_null() && latency["p99"].is_number());
}

#[test]
#[ignore = "needs root"]
fn a_full_recording_disk_stops_only_the_recording_and_a_read_only_one_opens() {
    let lab = Lab::new();
    let script = "mkdir small; mount -t tmpfs -o size=250k none small
        iodyno run sim:null --rate 100 --duration 8 --json --record small/s.iodyno > run.json
        mount -o remount,ro small; iodyno report small/s.iodyno --json > report.json";
    lab.write("script", script);
    lab.shell("unshare --mount bash -e script");
    let [run, report] = ["run.json", "report.json"]
        .map(|name| serde_json::from_slice::<serde_json::Value>(&lab.read(name)).unwrap());
    assert!(has_event(&run, "warning", "disk is full") && number(&segments(&run)[0]["duration_s"]) >= 8.0);
    assert_eq!((&report["complete"], &report["targets"][0]["path"]), (&false.into(), &"sim:null".into()));
}

#[test]
#[ignore = "needs root"]
fn other_users_get_their_own_recordings_and_cannot_steer() {
    let lab = Lab::new();
    let home = tempfile::tempdir().unwrap();
    let home = home.path().display();
    let nobody = "setpriv --reuid 65534 --regid 65534 --clear-groups";
    lab.shell(&format!("cp {IODYNO} {home}; chown 65534 {home}; SUDO_UID=65534 SUDO_GID=65534 XDG_STATE_HOME={home}/state iodyno run sim:ssd --duration 1"));
    assert_eq!(lab.shell(&format!("find {home}/state -printf '%U\\n' | uniq -c | tr -s ' '")), "3 65534");
    let limited = lab.shell(&format!("cd {home}; ulimit -l 8192; {nobody} ./iodyno run --size 8M --qd 512 --bs 1M --buffered --duration 0.3 --no-record --json"));
    assert!(limited.contains("\"engine\": \"io_uring\""), "past the locked-memory limit it still runs");
    let mut child = lab.start("run sim:null --rate 10 --duration 1h");
    let id = lab.recorded("live.iodyno").unwrap()["session"]["id"].as_str().unwrap().to_owned();
    let refusal = lab.try_shell(&format!("cd {home}; {nobody} ./iodyno attach {id}"));
    let greeting = std::thread::spawn(move || {
        use std::os::{linux::net::SocketAddrExt, unix::net};
        let user = rustix::process::Uid::from_raw(65_534);
        rustix::thread::set_thread_res_uid(user, user, user).unwrap();
        std::io::read_to_string(
            net::UnixStream::connect_addr(
                &net::SocketAddr::from_abstract_name(format!("iodyno/{id}")).unwrap(),
            )
            .unwrap(),
        )
        .unwrap()
    });
    let greeting = greeting.join().unwrap();
    child.kill().and_then(|()| child.wait()).unwrap();
    assert!(refusal.exits(2).err.contains("another user") && greeting == "refused\n");
}

#[test]
#[ignore = "needs root"]
fn data_that_appears_on_a_device_during_a_run_is_not_written_over() {
    let lab = Lab::new();
    let device = Loop::new(&lab, "");
    lab.shell("truncate -s 8M image; mkfs.ext4 -q image");
    lab.write("plan.toml", "[[step]]\nrate = 10\nduration = 4\n[[step]]\naction = 'fill'");
    let child = lab.start(&format!("run {} --plan plan.toml --allow-writes", device.path));
    signal(child.id(), rustix::process::Signal::STOP);
    lab.shell(&format!("dd if=image of={} bs=1M oflag=direct status=none", device.path));
    let before = lab.checksum(&device.path);
    signal(child.id(), rustix::process::Signal::CONT);
    assert!(has_event(&finish(child).exits(1).json(), "error", "holds ext4"));
    assert_eq!(lab.checksum(&device.path), before);
}

#[test]
#[ignore = "needs root"]
fn a_recording_goes_on_after_its_disk_has_stalled() {
    let lab = Lab::new();
    let script = "truncate -s 64M image; mkfs.ext4 -q image; mkdir disk; mount -o loop image disk
        iodyno run $(yes sim:null | head -24) --rate 5 --duration 24 --json --record disk/s.iodyno > /dev/null &
        until iodyno report disk/s.iodyno > /dev/null; do sleep 0.2; done
        fsfreeze -f disk; sleep 18; fsfreeze -u disk; wait $!; cp disk/s.iodyno .";
    lab.write("script", script);
    lab.shell("unshare --mount bash -e script");
    let summary = lab.closed();
    let ios: f64 = list(&summary["targets"]).iter().map(|target| number(&target["segments"][0]["ios"])).sum();
    assert_eq!(lab.query("s.iodyno", "SELECT sum(read_ios) FROM ticks") as f64, ios);
    assert!(has_event(&summary, "info", "the recording stalled"));
}

#[test]
#[ignore = "needs root"]
fn a_nearly_full_disk_with_small_blocks_gives_a_message_and_no_crash() {
    let lab = Lab::new();
    let script = "truncate -s 16M image; mkfs.ext4 -q -m0 -b 1024 image; mkdir disk; mount -o loop image disk
        dd if=/dev/zero of=disk/filler bs=1k conv=fsync 2> /dev/null
        for _ in $(seq 24); do
            iodyno run sim:null --rate 10 --duration 0.1 --record disk/s.iodyno > /dev/null 2>> said; echo $?
            rm -f disk/s.iodyno*; truncate -s -8K disk/filler; sync -f disk
        done";
    lab.write("script", script);
    assert_eq!(lab.shell("unshare --mount bash script | sort -u"), "0\n2");
    assert!(String::from_utf8_lossy(&lab.read("said")).contains("--record FILE on another disk"));
}

#[test]
#[ignore = "needs root"]
fn each_injected_trouble_is_named_and_warned_of_and_no_other_is() {
    let lab = Lab::new();
    let rig = Rig::new(&lab);
    for trouble in Trouble::ALL {
        let warning = trouble.cause().map(|cause| if cause == "host" { "host_busy" } else { cause });
        // A busy machine may make a worse spike of its own, so a case has several tries. No try may name a false cause.
        let mut seen = Vec::new();
        let is_named = (0..5).any(|_| {
            let summary = rig.run_with(trouble);
            let warned = warnings(&segments(&summary)[0]);
            let mut named = Vec::new();
            for spike in list(&summary["targets"][0]["spikes"]) {
                let causes = causes_of(spike);
                assert!(
                    causes.iter().all(|cause| *cause == "host" || Some(*cause) == trouble.cause()),
                    "{trouble:?}: {spike}"
                );
                if trouble != Trouble::Frozen || number(&spike["worst_us"]) > 400_000.0 {
                    named.push(causes);
                }
            }
            assert!(warning == Some("foreign_io") || !warned.contains(&"foreign_io"), "{trouble:?}");
            seen.push(format!("warnings {warned:?}, causes {named:?}"));
            let is_right = |causes: &Vec<&str>| {
                trouble.cause().map_or(causes.is_empty(), |cause| causes.contains(&cause))
            };
            worst_spike(&summary).is_some()
                && named.iter().any(is_right)
                && warning.is_none_or(|code| warned.contains(&code))
        });
        assert!(is_named, "{trouble:?}: {seen:#?}");
    }
}

#[test]
#[ignore = "needs root"]
fn a_resumed_run_finds_its_device_under_another_name_and_spares_the_one_that_took_the_old() {
    let lab = Lab::new();
    let first = Loop::new(&lab, "");
    let file = lab.shell(&format!("cat /sys/block/{}/loop/backing_file", first.name()));
    let run = format!("run {} --read 0 --rate 200 --duration 3 --allow-writes", first.path);
    crate::resume::cut_off(&lab, &run, rustix::process::Signal::KILL);
    lab.shell(&format!("losetup -d {}; head -c 32M /dev/zero > other", first.path));
    // The kernel takes down a killed process's ring some time later, and only then detaches the device.
    let attach_other = format!("losetup {} other", first.path);
    wait_until("the device is free", || lab.try_shell(&attach_other).status == 0);
    first.is_spared("resume live.iodyno --json --allow-writes", "not attached now");
    let moved = Loop { lab: &lab, path: lab.shell(&format!("losetup --find --show {file}")) };
    moved.is_spared("resume live.iodyno --json", "--allow-writes");
    let before = [first.counts()[1], moved.counts()[1]];
    let summary = lab.iodyno("resume live.iodyno --json --allow-writes").exits(0).json();
    assert_eq!(first.counts()[1], before[0]);
    assert_near(moved.counts()[1] - before[1], number(&segments(&summary)[1]["ios"]), 0.01);
}
