//! The drive's side: SMART, power, and the ways from a path to its drive.

use super::{LARGE, MAPPED, SMALL, lab, map, shim};
use crate::support::*;
use rustix::process::Signal;
use serde_json::Value;

fn drive(summary: &Value) -> &Value {
    &summary["targets"][0]["drives"][0]
}

fn temperature(summary: &Value) -> &Value {
    &segments(summary)[0]["temperature_c"]["mean"]
}

#[test]
#[ignore = "runs in the virtual machine"]
fn the_decoders_agree_with_nvme_cli() {
    let lab = lab();
    let summary = lab.run(&format!("{SMALL} --read 0 --bs 128k --rate 50 --duration 5 --allow-writes"));
    let ask = |page: &str| {
        serde_json::from_str::<Value>(&lab.shell(&format!("nvme {page} {SMALL} -o json"))).unwrap()
    };
    let smart = ask("smart-log");
    let identity = ask("id-ctrl");
    let drive = drive(&summary);
    let theirs = |value: &Value| {
        value.as_f64().unwrap_or_else(|| value.as_str().unwrap().replace(',', "").parse().unwrap())
    };
    let ours = &drive["after"]["smart"];
    assert_eq!((temperature(&summary), theirs(&smart["temperature"])), (&50.0.into(), 323.0));
    assert_near(number(&ours["written_bytes"]), theirs(&smart["data_units_written"]) * 512_000.0, 0.3);
    assert!(number(&ours["written_bytes"]) > number(&drive["before"]["smart"]["written_bytes"]));
    for (our_name, their_name) in [
        ("spare_pct", "avail_spare"),
        ("used_pct", "percent_used"),
        ("media_errors", "media_errors"),
        ("power_on_hours", "power_on_hours"),
    ] {
        assert_eq!(number(&ours[our_name]), theirs(&smart[their_name]), "{our_name}");
    }
    assert_eq!(
        [number(&drive["warning_c"]), number(&drive["critical_c"])],
        ["wctemp", "cctemp"].map(|limit| theirs(&identity[limit]) - 273.0)
    );
    assert_eq!(number(&drive["rated_power_w"]), theirs(&identity["psds"][0]["max_power"]) / 100.0);
    assert!(
        segments(&summary)[0]["power_w"].is_null() && segments(&summary)[0]["iops_per_watt"].is_null(),
        "a rating is no measurement"
    );
    assert_eq!((&drive["serial"], &drive["write_cache"]), (&"VM0".into(), &"on".into()));
}

#[test]
#[ignore = "runs in the virtual machine"]
fn a_clean_run_has_no_warning_and_a_scheduler_is_one() {
    let lab = lab();
    lab.shell(&format!("dd if=/dev/urandom of={SMALL} bs=1M count=4 oflag=direct status=none"));
    let run = || lab.run(&format!("{SMALL} --size 4M --rate 20 --duration 5"));
    assert_eq!(warnings_but_host(&segments(&run())[0]), [""; 0]);
    lab.shell("echo mq-deadline > /sys/block/nvme0n1/queue/scheduler");
    let scheduled = run();
    lab.shell("echo none > /sys/block/nvme0n1/queue/scheduler");
    assert_eq!(warnings_but_host(&segments(&scheduled)[0]), ["scheduler"]);
    let in_memory = lab.run("/dev/shm --size 4M --rate 20 --duration 0.5");
    assert!(warnings(&segments(&in_memory)[0]).contains(&"cached"));
    lab.refused("run /dev/shm --size 1M --poll --duration 0.1", "--poll does not work");
    lab.shell("mount -t ramfs none /mnt");
    lab.refused("run /mnt --size 1M", "--buffered");
}

#[test]
#[ignore = "runs in the virtual machine"]
fn drives_are_listed_and_mistakes_are_named() {
    let lab = lab();
    let listed = lab.iodyno("list --json").exits(0).json();
    let seen: Vec<_> = list(&listed)
        .iter()
        .map(|drive| format!("{} {} {}", drive["path"], drive["sector_bytes"], drive["temperature_c"]))
        .collect();
    assert_eq!(seen, [format!("\"{SMALL}\" 512 50.0"), format!("\"{LARGE}\" 4096 50.0")]);
    lab.refused(&format!("run {LARGE} --bs 512"), "sector size, 4096");
    lab.refused("run /dev/nvme1", &format!("namespaces: {LARGE}"));
    lab.refused(&format!("run {SMALL} --preset snia-iops --allow-writes --erase nvme0n1"), "VM0");
    assert!(has_event(
        &lab.iodyno(&format!("run {SMALL} --rate 10 --duration 60 --max-temp 45 --json")).exits(1).json(),
        "error",
        "too hot"
    ));
}

#[test]
#[ignore = "runs in the virtual machine"]
fn a_critical_warning_raised_mid_run_becomes_an_event() {
    let lab = lab();
    let request = format!("/out/{}", crate::vm::WARNING_REQUEST);
    let child = lab.start(&format!("run {SMALL} --rate 10 --duration 5m"));
    std::fs::write(&request, "4").unwrap();
    wait_until("it is noticed", || {
        has_event(&lab.recorded("live.iodyno").unwrap(), "critical", "reliability is degraded")
    });
    signal(child.id(), Signal::INT);
    let summary = finish(child).exits(130).json();
    let judged = lab.iodyno(&format!("health {SMALL} {LARGE} --json")).exits(1).json();
    assert_eq!([&judged["targets"][0]["verdict"], &judged["targets"][1]["verdict"]], ["fail", "pass"]);
    std::fs::write(&request, "0").unwrap();
    wait_until("it is cleared", || !std::path::Path::new(&request).exists());
    assert!(warnings(&segments(&summary)[0]).contains(&"critical_warning"));
}

#[test]
#[ignore = "runs in the virtual machine"]
fn files_find_their_drives_through_every_kind_of_stack() {
    let lab = lab();
    let under = |device: &str, mkfs: &str| {
        let summary = lab.shell(&format!("{mkfs} {device} >/dev/null 2>&1; mount {device} /mnt; iodyno run /mnt --size 1M --rate 10 --duration 2 --json; umount /mnt"));
        let summary: Value = serde_json::from_str(&summary).unwrap();
        assert_eq!(temperature(&summary), 50.0, "{device}");
        list(&summary["targets"][0]["drives"])
            .iter()
            .map(|drive| drive["serial"].as_str().unwrap())
            .collect::<Vec<_>>()
            .join(" ")
    };
    let forced = |id| format!("--read 0 --duration 1 --allow-writes --erase {id}");
    lab.shell(&format!("modprobe -a ext4 btrfs raid1; addpart {LARGE} 1 2048 65536"));
    assert_eq!(under(&format!("{LARGE}p1"), "mkfs.ext4 -F"), "VM1", "a partition, on a multipath namespace");
    map(&lab, &format!("0 32768 crypt cipher_null-ecb - 0 {SMALL} 0"));
    assert_eq!(under(MAPPED, "mkfs.ext4 -F"), "VM0");
    lab.refused(&format!("run {SMALL} {}", forced("VM0")), "is part of");
    lab.shell(&format!(
        "dmsetup remove --noudevsync test; delpart {LARGE} 1; mkswap -q {SMALL}; swapon {SMALL}"
    ));
    lab.refused(&format!("run {SMALL} {}", forced("VM0")), "is swap");
    lab.shell(&format!(
        "swapoff {SMALL}; MDADM_NO_UDEV=1 mdadm -qC /dev/md0 -R -l1 -n2 --assume-clean {SMALL} {LARGE}"
    ));
    assert_eq!(under("/dev/md0", "mkfs.ext4 -F"), "VM0 VM1");
    lab.refused(&format!("run {LARGE} {}", forced("VM1")), "md array md0");
    lab.shell(&format!("mdadm -qS /dev/md0; wipefs -aq {SMALL} {LARGE}"));
    let lvm = |command: &str| lab.shell(&format!("DM_DISABLE_UDEV=1 lvm {command} -qq --devices {SMALL}"));
    lvm(&format!("vgcreate group {SMALL}"));
    lvm("lvcreate --name volume --size 16M --zero n group");
    assert_eq!(under("/dev/mapper/group-volume", "mkfs.ext4 -F"), "VM0");
    lab.refused(&format!("run {SMALL} {}", forced("VM0")), "the LVM volume");
    lvm("vgchange --activate n group");
    lab.refused(&format!("run {SMALL} --read 0 --allow-writes"), "LVM2_member");
    assert_eq!(under(SMALL, &format!("mkfs.btrfs -f --mixed -d single -m single {LARGE}")), "VM0 VM1");
}

#[test]
#[ignore = "runs in the virtual machine"]
fn a_user_without_root_gets_temperatures_and_is_told_how_to_get_the_rest() {
    let lab = lab();
    lab.shell(&format!(
        "modprobe ext4; mkfs.ext4 -qF {SMALL}; mount {SMALL} /mnt; chmod 777 /mnt; cp {IODYNO} /dev/shm"
    ));
    let as_user = |arguments: &str| {
        lab.try_shell(&format!("cd /mnt; setpriv --reuid 65534 --regid 65534 --clear-groups /dev/shm/iodyno run {arguments} --no-record"))
    };
    let summary = as_user("--size 1M --rate 10 --duration 3 --json").exits(0).json();
    let sources = &summary["targets"][0]["sources"];
    assert_eq!((temperature(&summary), &sources["temperature"]["from"]), (&50.0.into(), &"hwmon".into()));
    assert_eq!(sources["smart"]["missing"]["why"], "needs root");
    let judged = lab.try_shell(&format!(
        "setpriv --reuid 65534 --regid 65534 --clear-groups /dev/shm/iodyno health {SMALL}"
    ));
    assert!(judged.exits(1).out.contains("run it with sudo"));
    assert!(as_user(LARGE).exits(2).err.contains("sudo"));
}

#[test]
#[ignore = "runs in the virtual machine"]
fn an_nvme_that_hangs_or_prints_rubbish_is_named_and_holds_up_nothing() {
    for (script, cause) in [
        ("sleep 600", "did not answer"),
        ("yes | head -c 512", "no SMART page"),
        ("echo nonsense", "9 bytes"),
    ] {
        let lab = lab();
        shim(&lab, script);
        let child = lab.start(&format!("run {SMALL} --rate 20 --duration 10m"));
        wait_until(cause, || has_event(&lab.recorded("live.iodyno").unwrap(), "warning", cause));
        signal(child.id(), Signal::TERM);
        let summary = finish(child).exits(143).json();
        assert!(temperature(&summary) == 50.0 && drive(&summary)["after"]["smart"].is_null(), "{script}");
        assert_near(number(&segments(&summary)[0]["iops"]), 20.0, 0.2);
    }
}

#[test]
#[ignore = "runs in the virtual machine"]
fn the_write_cache_is_put_back_after_a_signal_or_else_the_command_for_that_is_given() {
    let cache_is_on = |lab: &Lab| lab.shell(&format!("nvme get-feature {SMALL} -f 6")).ends_with('1');
    for hangs in [false, true] {
        let lab = lab();
        lab.write("plan.toml", "write_cache = 'off'\n[[step]]\nread = 0\nrate = 10\nduration = '1h'");
        shim(&lab, &format!("[ -e hang ] && exec sleep 600; exec {} \"$@\"", lab.shell("command -v nvme")));
        let child =
            lab.start(&format!("run {SMALL} --plan plan.toml --allow-writes --telemetry-interval off"));
        assert!(!cache_is_on(&lab));
        lab.write(if hangs { "hang" } else { "answer" }, "");
        signal(child.id(), Signal::TERM);
        let summary = finish(child).exits(143).json();
        assert_eq!(lab.recorded("live.iodyno").unwrap()["complete"], true);
        if hangs {
            let advice = list(&summary["events"])
                .iter()
                .find_map(|event| event["message"].as_str()?.split_once("run: "));
            assert!(advice.unwrap().0.contains("write cache may not have been put back"));
            lab.shell(&format!("rm hang; {}", advice.unwrap().1));
        }
        wait_until("the cache is on", || cache_is_on(&lab));
    }
}

#[test]
#[ignore = "runs in the virtual machine"]
fn a_recording_on_the_drive_under_test_is_said_once() {
    let lab = lab();
    lab.shell(&format!("modprobe ext4; mkfs.ext4 -qF {SMALL}; mount {SMALL} /mnt"));
    let said = |target: &str, name: &str| {
        let summary = lab.run(&format!("{target} --rate 10 --duration 1.5 --record /mnt/{name}"));
        summary["events"].to_string().matches("on the drive under test").count()
    };
    assert_eq!([said(SMALL, "a"), said(LARGE, "b")], [1, 0]);
}

/// QEMU measures no power and has one power state, so these come from pages built to the documented layout.
#[test]
#[ignore = "runs in the virtual machine"]
fn measured_power_is_shown_and_a_power_state_is_put_back() {
    let lab = lab();
    lab.shell(&format!("nvme smart-log {SMALL} -o binary > smart; nvme id-ctrl {SMALL} -o binary > identity; echo 0 > state.txt"));
    let mut smart = lab.read("smart");
    let mut identity = lab.read("identity");
    smart[240..244].copy_from_slice(&0x0002_04d2u32.to_le_bytes());
    identity[263] = 1;
    identity[2080] = 200;
    lab.write("smart", smart);
    lab.write("identity", identity);
    shim(
        &lab,
        r#"case "$1 $3" in smart-log*) cat smart;; id-ctrl*) cat identity;; "get-feature --feature-id=2") echo value:$(cat state.txt);;
        set-feature*) echo ${4#--value=} > state.txt;; *) exit 1;; esac"#,
    );
    lab.shell(&format!("modprobe ext4; mkfs.ext4 -qF {SMALL}; mount {SMALL} /mnt"));
    let mut terminal = Terminal::open(&lab, &format!("run {SMALL} --rate 10 --record s.iodyno"));
    terminal
        .expect("Power 12.3 W")
        .press("5")
        .expect("PS1")
        .press(":ps 1\r")
        .asks("is mounted on /mnt")
        .press("yes\r")
        .expect("▸ PS1");
    assert_eq!(lab.read("state.txt"), b"1\n");
    terminal.press("q").exits(0);
    wait_until("the state is back", || lab.read("state.txt") == b"0\n");
    let power = segments(&lab.recorded("s.iodyno").unwrap())[0]["power_w"].clone();
    assert_eq!((&power["max"], &power["source"]), (&12.34.into(), &"drive".into()));
}
