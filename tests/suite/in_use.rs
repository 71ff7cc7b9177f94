//! Storage that something else is using, under another name or by a lock.

use crate::resume::cut_off;
use crate::support::loop_device::Loop;
use crate::support::*;
use rustix::process::Signal;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::os::unix::fs::OpenOptionsExt;

const WRITE: &str = "--read 0 --duration 0.1 --allow-writes --no-record";

#[track_caller]
fn is_spared(lab: &Lab, target: &str, words: &str) {
    let before = lab.checksum(target);
    lab.refused(&format!("run {target} {WRITE}"), words);
    assert_eq!(lab.checksum(target), before);
}

fn attach<'a>(lab: &'a Lab, arguments: &str) -> Loop<'a> {
    Loop { lab, path: lab.shell(&format!("losetup --find --show {arguments}")) }
}

#[test]
fn a_database_in_a_transaction_is_not_written() {
    let lab = Lab::new();
    let database = rusqlite::Connection::open(lab.path("db")).unwrap();
    database
        .execute_batch("CREATE TABLE t(x); INSERT INTO t VALUES (randomblob(2000000)); BEGIN EXCLUSIVE")
        .unwrap();
    lab.shell("ln db other");
    is_spared(&lab, "other", "has locked it");
    database.execute_batch("COMMIT").unwrap();
    lab.run(&format!("db {WRITE}"));
}

#[test]
fn a_lease_is_neither_written_under_nor_broken() {
    let lab = Lab::new();
    lab.shell("head -c 1M /dev/urandom > f");
    let file = File::open(lab.path("f")).unwrap();
    // SAFETY: neither command takes a pointer.
    let control = |command: i32, value: i32| unsafe { libc::fcntl(file.as_raw_fd(), command, value) };
    for lease in [libc::F_RDLCK, libc::F_WRLCK] {
        assert_eq!(control(libc::F_SETLEASE, lease), 0);
        lab.refused(&format!("run f {WRITE}"), "has a lease");
        assert_eq!(control(libc::F_GETLEASE, 0), lease);
    }
}

#[test]
fn two_names_of_one_file_are_one_target() {
    let lab = Lab::new();
    lab.shell("head -c 1M /dev/urandom > f; ln f g");
    lab.refused("run f g --duration 0.1", "the same target");
}

#[test]
#[ignore = "needs root"]
fn a_mounted_image_is_spared_under_every_name() {
    let lab = Lab::new();
    lab.shell("truncate -s 32M image; mkfs.ext4 -q image; ln image other; touch bound; mkdir mnt");
    let mounted = attach(&lab, "image");
    lab.shell(&format!("mount -o ro {} mnt; rm image", mounted.path));
    is_spared(&lab, "other", "is mounted on");
    let over = attach(&lab, &format!("--offset 16M {}", mounted.path));
    is_spared(&lab, &over.path, "is mounted on");
    let bound =
        lab.try_shell(&format!("unshare --mount sh -c 'mount --bind other bound; iodyno run bound {WRITE}'"));
    assert!(bound.exits(2).err.contains("is mounted on"));
    // Without its node the loop device cannot be asked, and its file's name is gone.
    let without_node = lab.try_shell(&format!(
        "unshare --mount sh -c 'mount --bind bound {}; iodyno run other {WRITE}'",
        mounted.path
    ));
    assert!(without_node.exits(2).err.contains("it may back"));
}

#[test]
#[ignore = "needs root"]
fn a_mount_that_no_table_lists_is_found_under_a_loop_device() {
    let lab = Lab::new();
    let under = Loop::new(&lab, "");
    lab.shell(&format!("mkfs.ext4 -qF {0}; mkdir mnt; mount -o ro {0} mnt", under.path));
    let _open = File::open(lab.path("mnt")).unwrap();
    lab.shell("umount --lazy mnt");
    let over = attach(&lab, &format!("--offset 16M {}", under.path));
    is_spared(&lab, &over.path, "exclusively");
}

#[test]
#[ignore = "needs root"]
fn drives_are_shared_and_targets_overlap_through_loop_devices() {
    let lab = Lab::new();
    let disk = Loop::new(&lab, "");
    lab.shell(&format!(
        "mkfs.ext4 -qF {0}; mkdir mnt; mount {0} mnt; head -c 4M /dev/urandom > mnt/image",
        disk.path
    ));
    let first = attach(&lab, "--sizelimit 2M mnt/image");
    let second = attach(&lab, "--offset 2M mnt/image");
    lab.refused(&format!("run {} mnt/image --duration 0.1", first.path), "part of the other");
    let summary = lab.run(&format!("{} {} --duration 0.1 --record mnt/s.iodyno", first.path, second.path));
    assert!(
        has_event(&summary, "info", "several targets are on")
            && has_event(&summary, "info", "the recording is on the drive")
    );
    drop((first, second));
    wait_until("the kernel lets go of it", || lab.try_shell("! mountpoint -q mnt || umount mnt").status == 0);
}

#[test]
#[ignore = "needs root"]
fn a_run_is_resumed_only_on_the_storage_under_its_device() {
    let lab = Lab::new();
    lab.shell("truncate -s 4M image other");
    let under = attach(&lab, "image");
    let over = attach(&lab, &under.path);
    cut_off(
        &lab,
        &format!("run {} --read 0 --rate 100 --duration 3 --allow-writes", over.path),
        Signal::KILL,
    );
    let attach_again = |file: &str| {
        lab.shell(&format!("losetup -d {}; losetup -d {}", over.path, under.path));
        wait_until("it is attached", || lab.try_shell(&format!("losetup {} {file}", under.path)).status == 0);
        lab.shell(&format!("losetup {} {}", over.path, under.path));
    };
    attach_again("other");
    lab.refused("resume live.iodyno --allow-writes --json", "not attached now");
    lab.shell("mv image renamed");
    attach_again("renamed");
    lab.iodyno("resume live.iodyno --allow-writes --json").exits(0);
}

#[test]
#[ignore = "needs root"]
fn an_overlay_hides_no_loop_device_and_no_lock() {
    let lab = Lab::new();
    let script = format!(
        "mkdir lower upper work merged; head -c 1M /dev/urandom > lower/f
         mount -t overlay none -o lowerdir=lower,upperdir=upper,workdir=work merged
         touch merged/f
         for names in 'merged upper' 'upper merged'; do
           set -- $names
           flock $1/f iodyno run $2/f {WRITE} 2>&1 | grep -c 'has locked'
           device=$(losetup --find --show $1/f)
           iodyno run $2/f {WRITE} 2>&1 | grep -c 'backs loop'
           losetup -d $device
         done
         ln merged/f merged/g; device=$(losetup --find --show merged/g); rm merged/g
         iodyno run merged/f {WRITE} 2>&1 | grep -c 'backs loop'
         iodyno run upper/f {WRITE} 2>&1 | grep -c 'back.* loop'
         losetup -d $device
         cmp lower/f upper/f"
    );
    lab.write("script", script);
    assert_eq!(lab.shell("unshare --mount bash script"), "1\n1\n1\n1\n1\n1");
}

#[test]
#[ignore = "needs root and python"]
fn an_overlay_hides_no_lock_that_only_a_mapping_keeps() {
    let lab = Lab::new();
    lab.write(
        "hold.py",
        "import ctypes, fcntl, subprocess, sys
with open(sys.argv[1], 'rb') as file:
    fcntl.flock(file, fcntl.LOCK_EX)
    ctypes.CDLL(None).mmap(None, 4096, 1, 1, file.fileno(), ctypes.c_long(0))
subprocess.run(sys.argv[2:])",
    );
    let script = format!(
        "mkdir lower upper work merged
         mount -t overlay none -o lowerdir=$PWD/lower,upperdir=$PWD/upper,workdir=$PWD/work merged
         head -c 1M /dev/urandom | tee before > merged/f
         python3 hold.py upper/f iodyno run merged/f {WRITE} 2>&1 | grep -c 'in use'
         cmp before upper/f && iodyno run merged/f {WRITE} > printed && echo written"
    );
    lab.write("script", script);
    assert_eq!(lab.shell("unshare --mount bash script"), "1\nwritten");
}

#[test]
#[ignore = "needs root"]
fn a_write_behind_an_overlay_during_a_run_makes_the_file_somebody_elses() {
    let lab = Lab::new();
    let script = "mkdir lower upper work merged
         mount -t overlay none -o lowerdir=$PWD/lower,upperdir=$PWD/upper,workdir=$PWD/work merged
         run='iodyno run merged/f --size 1M --read 0 --rate 100 --no-record --duration'
         $run 0.2 > first && $run 0.2 > second
         $run 600 --json-lines lines > third &
         until [ -s lines ]; do sleep 0.1; done
         echo notes | dd of=upper/f conv=notrunc status=none
         kill -INT $!; wait
         $run 0.2 2>&1 | grep -c 'add --allow-writes'";
    lab.write("script", script);
    assert_eq!(lab.shell("unshare --mount bash script"), "1");
    assert!(!lab.read("second").is_empty());
}

#[test]
#[ignore = "needs root"]
fn a_lock_is_found_from_a_container_and_on_another_node_of_the_device() {
    let lab = Lab::new();
    lab.shell("truncate -s 4M image");
    let device = attach(&lab, "image");
    let path = &device.path;
    lab.shell(&format!("cp -a {path} node"));
    let container = "unshare --pid --fork --mount-proc";
    for (locked, within) in [("image", container), (path, container), ("node", "")] {
        let held = File::open(lab.path(locked)).unwrap();
        held.lock_shared().unwrap();
        assert!(
            lab.try_shell(&format!("{within} iodyno run {path} {WRITE}")).exits(2).err.contains("has locked"),
            "{locked}"
        );
    }
}

#[test]
#[ignore = "needs root"]
fn its_own_file_is_lost_to_a_writer_by_another_name_or_through_a_loop_device() {
    for by_loop in [false, true] {
        let lab = Lab::new();
        let child = lab.start("run f --size 1M --read 0 --rate 10 --duration 1h");
        lab.shell("ln f other");
        let _device = by_loop.then(|| attach(&lab, "other"));
        let _writer = (!by_loop).then(|| File::options().write(true).open(lab.path("other")).unwrap());
        signal(child.id(), Signal::INT);
        finish(child);
        drop((_device, _writer));
        wait_until("it asks", || lab.iodyno("run f --read 0 --duration 0.1").err.contains("--allow-writes"));
    }
}

#[test]
fn its_own_file_is_lost_between_steps_to_a_writer_that_keeps_it_open() {
    let lab = Lab::new();
    let slow = "[[step]]\nread = 0\noffset = '512k'\nrate = 10\nduration = 4\n";
    lab.write("two.toml", format!("{slow}[[step]]\nread = 0\npattern = 'sequential'\npasses = 1"));
    let child = lab.start("run f --size 1M --plan two.toml");
    let writer = File::options().write(true).open(lab.path("f")).unwrap();
    writer.write_all_at(b"mine", 0).unwrap();
    finish(child).exits(1);
    assert!(std::fs::read(lab.path("f")).unwrap().starts_with(b"mine"));
}

#[test]
fn its_own_file_is_lost_to_a_mapping_that_outlasts_the_run() {
    let lab = Lab::new();
    let child = lab.start("run f --size 1M --read 0 --rate 10 --duration 1h");
    let file = File::options().read(true).write(true).open(lab.path("f")).unwrap();
    let _mapping = memmap2::MmapRaw::map_raw(&file).unwrap();
    drop(file);
    signal(child.id(), Signal::INT);
    finish(child);
    lab.refused("run f --read 0 --duration 0.1", "--allow-writes");
}

#[test]
#[ignore = "needs root"]
fn a_disk_that_is_held_whole_is_in_use_beyond_its_partitions_too() {
    let lab = Lab::new();
    let disk = Loop::new(&lab, "--partscan");
    lab.shell(&format!("addpart {} 1 2048 2048", disk.path));
    let over = Loop {
        lab: &lab,
        path: lab.shell(&format!("losetup --find --show -o 12M --sizelimit 1M {}", disk.path)),
    };
    let command = format!("run {} {WRITE}", over.path);
    lab.iodyno(&command).exits(0);
    let _held = std::fs::File::options().read(true).custom_flags(libc::O_EXCL).open(&disk.path).unwrap();
    lab.refused(&command, "exclusively");
}

#[test]
#[ignore = "needs root and mkfs.erofs"]
fn an_image_that_is_mounted_with_no_loop_device_is_in_use() {
    let lab = Lab::new();
    lab.shell("mkdir files point; head -c 1M /dev/urandom > files/data; mkfs.erofs image files");
    let before = lab.read("image");
    // mount(8) would add a loop device, which only a kernel before 6.12 needs.
    let direct =
        "import ctypes, sys; sys.exit(ctypes.CDLL(None).mount(b'$PWD/image', b'point', b'erofs', 1, None))";
    let script = format!(
        "python3 -c \"{direct}\" || mount -o loop,ro image point || losetup --find image
         mv image renamed
         iodyno run renamed {WRITE} 2>&1 | grep -c 'is in use'
         mv renamed image
         losetup --associated image -nO name | xargs -r losetup -d"
    );
    lab.write("script", script);
    assert_eq!(lab.shell("unshare --mount bash script"), "1");
    assert!(lab.read("image") == before);
}

#[test]
#[ignore = "needs root"]
fn a_file_that_a_fuse_driver_has_open_is_in_use_under_any_name() {
    let lab = Lab::new();
    lab.write("image", vec![7; 1 << 20]);
    let mut driver =
        lab.command("exec 3< /dev/fuse 4< image; mv image renamed; exec sleep 60").spawn().unwrap();
    wait_until("it is open", || lab.path("renamed").exists());
    lab.refused(&format!("run renamed {WRITE}"), "through FUSE");
    driver.kill().and_then(|()| driver.wait()).unwrap();
    assert_eq!(lab.read("renamed"), vec![7; 1 << 20]);
    lab.iodyno(&format!("run renamed {WRITE}")).exits(0);
}

#[test]
#[ignore = "needs root"]
fn a_file_system_is_found_behind_a_stale_page_cache() {
    let lab = Lab::new();
    for (image, is_stacked) in [("one", false), ("two", true)] {
        lab.shell(&format!("truncate -s 32M {image}"));
        let lower = attach(&lab, image);
        let upper = is_stacked.then(|| attach(&lab, &lower.path));
        let device = &upper.as_ref().unwrap_or(&lower).path;
        // The kernel keeps a device's cache for as long as anything has it open.
        let _open = File::open(device).unwrap();
        lab.shell(&format!("wipefs --no-act {device}; mkfs.ext4 -qF {image}; sync {image}"));
        let before = lab.checksum(image);
        lab.refused(&format!("run {device} {WRITE}"), "ext4");
        assert_eq!(lab.checksum(image), before);
    }
}

#[test]
#[ignore = "needs root"]
fn a_file_system_is_spared_behind_pages_that_are_mapped() {
    let lab = Lab::new();
    for (image, is_stacked) in [("one", false), ("two", true)] {
        lab.shell(&format!("truncate -s 32M {image}"));
        let lower = attach(&lab, image);
        let upper = is_stacked.then(|| attach(&lab, &lower.path));
        let open = File::open(&lower.path).unwrap();
        let _mapping = memmap2::MmapOptions::new().len(1 << 20).populate().map_raw_read_only(&open).unwrap();
        lab.shell(&format!("mkfs.ext4 -qF {image}; sync {image}"));
        let before = lab.checksum(image);
        lab.refused(&format!("run {} {WRITE}", upper.as_ref().unwrap_or(&lower).path), "has it mapped");
        assert_eq!(lab.checksum(image), before);
    }
}

#[test]
fn the_journal_of_a_live_database_is_not_written() {
    let lab = Lab::new();
    let database = rusqlite::Connection::open(lab.path("db")).unwrap();
    database.execute_batch("PRAGMA journal_mode = wal; CREATE TABLE t AS SELECT randomblob(100000)").unwrap();
    lab.shell("ln db-wal link");
    for name in ["db-wal", "link"] {
        lab.refused(&format!("run {name} --read 0 --duration 0.1 --allow-writes"), "is in use");
    }
}

#[test]
#[ignore = "needs root"]
fn the_journal_of_a_live_database_is_not_written_through_a_loop_device_or_a_bind_mount() {
    let lab = Lab::new();
    let database = rusqlite::Connection::open(lab.path("db")).unwrap();
    database.execute_batch("PRAGMA journal_mode = wal; CREATE TABLE t AS SELECT randomblob(100000)").unwrap();
    let script = "touch bound; mount --bind db-wal bound; device=$(losetup --find --show bound)
        for name in bound $device; do iodyno run $name --read 0 --duration 0.1 --allow-writes 2>&1 | grep -c 'is in use'; done
        losetup -d $device";
    lab.write("script", script);
    assert_eq!(lab.shell("unshare --mount bash script"), "1\n1");
}
