//! Two namespaces of one controller, which share its serial number and its settings.

use super::lab;
use crate::support::*;
use rustix::process::Signal;

/// The smaller and the larger, since the kernel may number them either way.
fn namespaces(lab: &Lab) -> (String, String) {
    let list = || lab.shell("lsblk -ndpo NAME -x SIZE /dev/nvme1n?");
    wait_until("both namespaces are there", || list().lines().count() == 2);
    list().split_once('\n').map(|(small, large)| (small.into(), large.into())).unwrap()
}

fn erase(lab: &Lab, namespace: &str) -> String {
    format!("--erase VM1:n{}", lab.shell(&format!("cat /sys/block/$(basename {namespace})/nsid")))
}

fn cache_is_on(lab: &Lab) -> bool {
    lab.shell("nvme get-feature /dev/nvme1 -f 6").ends_with('1')
}

#[test]
#[ignore = "runs in the virtual machine"]
fn the_id_that_is_offered_fits_one_partition_of_one_namespace() {
    let lab = lab();
    let (small, large) = namespaces(&lab);
    lab.shell(&format!("for disk in {small} {large}; do printf ',8M\\n,8M\\n' | sfdisk -q $disk; done"));
    let parts = [format!("{large}p1"), format!("{large}p2"), format!("{small}p1")];
    wait_until("the partitions are there", || parts.iter().all(|part| std::path::Path::new(part).exists()));
    lab.shell(&format!("for part in {}; do mkfs.ext4 -qF $part; done", parts.join(" ")));
    let write = |device: &str, flags: &str| {
        format!("run {device} --read 0 --rate 10 --duration 0.3 --allow-writes {flags}")
    };
    let refusal = lab.iodyno(&write(&parts[0], "")).exits(2).err;
    let offered = refusal.split_once("add ").unwrap().1.trim();
    for other in [&parts[1], &parts[2], &large] {
        let before = lab.checksum(other);
        lab.refused(&write(other, offered), "names none of the targets");
        assert_eq!(lab.checksum(other), before);
    }
    lab.iodyno(&write(&parts[0], offered)).exits(0);
    for device in [&parts[1], &large] {
        lab.refused(&write(device, "--erase VM1"), "names none of the targets");
    }
    lab.shell(&format!("wipefs -aq {small} {large}"));
}

#[test]
#[ignore = "runs in the virtual machine"]
fn the_write_cache_stays_off_until_both_are_done() {
    let lab = lab();
    let (small, large) = namespaces(&lab);
    lab.write("plan.toml", "write_cache = 'off'\n[[step]]\naction = 'fill'\nrate = '3MiB/s'");
    let child = lab.start(&format!(
        "run {small} {large} --plan plan.toml --allow-writes {} {} --telemetry-interval off",
        erase(&lab, &small),
        erase(&lab, &large)
    ));
    wait_until("the smaller is done", || {
        lab.recorded("live.iodyno").unwrap().to_string().contains("was off for the test")
    });
    let is_on = cache_is_on(&lab);
    assert!(
        !is_on || lab.recorded("live.iodyno").unwrap()["targets"][1]["segments"][0]["ended"] == "finished"
    );
    let summary = finish(child).exits(0).json();
    assert_eq!(summary.to_string().matches("was off for the test").count(), 2);
    assert!(cache_is_on(&lab));
}

#[test]
#[ignore = "runs in the virtual machine"]
fn a_cache_that_something_else_turns_on_is_not_claimed_to_have_been_off() {
    let lab = lab();
    lab.write("plan.toml", "write_cache = 'off'\n[[step]]\nread = 0\nrate = 10\nduration = 8");
    let (small, _) = namespaces(&lab);
    let child = lab.start(&format!(
        "run {small} --plan plan.toml --allow-writes {} --telemetry-interval off --require 'p50<=9s'",
        erase(&lab, &small)
    ));
    signal(child.id(), Signal::STOP);
    lab.shell("nvme set-feature /dev/nvme1 -f 6 --value=1");
    signal(child.id(), Signal::CONT);
    let summary = finish(child).exits(1).json();
    assert!(summary.to_string().contains("so there is no verdict"), "{summary:#}");
    assert!(
        departures(&summary) == ["write_cache_on"] && !summary.to_string().contains("was off for the test")
    );
    assert!(cache_is_on(&lab));
}

#[test]
#[ignore = "runs in the virtual machine"]
fn no_signal_leaves_the_write_cache_off() {
    for sent in [Signal::USR1, Signal::ALARM, Signal::KILL] {
        let lab = lab();
        lab.write("plan.toml", "write_cache = 'off'\n[[step]]\nread = 0\nrate = 10\nduration = '1h'");
        let (small, _) = namespaces(&lab);
        let child = lab.start(&format!(
            "run {small} --plan plan.toml --allow-writes {} --telemetry-interval off",
            erase(&lab, &small)
        ));
        assert!(!cache_is_on(&lab));
        signal(child.id(), sent);
        finish(child);
        wait_until("the cache is on", || cache_is_on(&lab));
    }
}

#[test]
#[ignore = "runs in the virtual machine"]
fn a_sibling_that_is_in_use_is_spared_the_format_and_the_settings_unless_they_are_allowed() {
    let lab = lab();
    let (small, large) = namespaces(&lab);
    lab.shell(&format!("modprobe ext4; mkfs.ext4 -qF {small}; mount {small} /mnt"));
    lab.write("plan.toml", "write_cache = 'off'\n[[step]]\naction = 'purge'");
    let run =
        format!("{large} --plan plan.toml --allow-writes {} --telemetry-interval off", erase(&lab, &large));
    let spared = lab.run(&run);
    assert_eq!(finding(&spared, "purge")["method"], "discard");
    assert_eq!(departures(&spared), ["write_cache_on", "no_true_purge"]);
    assert!(has_event(&spared, "warning", "is mounted on /mnt); to change its settings"));
    assert_eq!(departures(&lab.run(&format!("{run} --allow-settings"))), ["no_true_purge"]);
    lab.write("states.toml", "[[step]]\npower_state = 0\nios = 1");
    lab.refused(&format!("run {large} --plan states.toml"), "--allow-settings");
    lab.shell("umount /mnt");
    lab.refused(&format!("run {small} {large} --plan states.toml"), "--in-turn");
    let held_open = std::fs::File::open(&small).unwrap();
    assert_eq!(finding(&lab.run(&run), "purge")["method"], "discard");
    drop(held_open);
    assert_eq!(finding(&lab.run(&run), "purge")["method"], "format");
    lab.shell(&format!("wipefs -aq {small}"));
}
