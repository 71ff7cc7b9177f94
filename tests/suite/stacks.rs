//! Random stacks of files, links, loop devices, partitions and volumes, against a plain model of what overlaps.

use crate::support::dice::{Dice, seeds};
use crate::support::*;
use std::fs::File;

const IMAGES: usize = 2;
const IMAGE_MIB: usize = 8;
const MIB: usize = 1 << 20;

/// One MiB of a view.
#[derive(Clone)]
struct Cell {
    image: usize,
    place: usize,
    /// The views that a write to it passes, its own among them.
    through: Vec<usize>,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    File,
    Loop,
    Partition,
    Volume,
    /// Its cells are in no known order, so nothing is put on a part of it.
    Array,
}

struct View {
    path: String,
    kind: Kind,
    cells: Vec<Cell>,
    /// A volume holds it, or it has a partition. The kernel lets a disk have only one of the two.
    is_taken: bool,
}

impl View {
    fn overlaps(&self, other: &Self) -> bool {
        self.cells
            .iter()
            .any(|own| other.cells.iter().any(|cell| (cell.image, cell.place) == (own.image, own.place)))
    }
}

struct Stack<'a> {
    lab: &'a Lab,
    dice: Dice,
    views: Vec<View>,
    /// The view that is mounted or locked.
    used: Option<usize>,
    locked: Option<File>,
    done: Vec<String>,
    undo: Vec<String>,
}

impl Stack<'_> {
    fn run(&mut self, script: String) -> String {
        self.done.push(script.clone());
        self.lab.shell(&script)
    }

    fn add(&mut self, path: String, kind: Kind, mut cells: Vec<Cell>) {
        for cell in &mut cells {
            cell.through.push(self.views.len());
        }
        self.views.push(View { path, kind, cells, is_taken: false });
    }

    fn any_view(&mut self, is_fit: impl Fn(&View) -> bool) -> Option<usize> {
        let fit: Vec<usize> = (0..self.views.len()).filter(|view| is_fit(&self.views[*view])).collect();
        (!fit.is_empty()).then(|| self.dice.pick(&fit))
    }

    /// Its first cell, and its cells.
    fn any_part(&mut self, view: usize) -> (usize, Vec<Cell>) {
        let cells = &self.views[view].cells;
        let first = self.dice.below(cells.len());
        (first, cells[first..=first + self.dice.below(cells.len() - first)].to_vec())
    }

    fn add_loop(&mut self) {
        let lower = self.any_view(|view| view.kind != Kind::Array).unwrap();
        let (first, cells) = self.any_part(lower);
        let mut name = self.views[lower].path.clone();
        // By a name that is gone afterwards.
        if self.views[lower].kind == Kind::File && self.dice.chance(50) {
            let link = self.dice.pick(&["ln", "ln -s"]);
            self.run(format!("{link} {name} alias"));
            name = "alias".into();
        }
        let path = self.run(format!(
            "losetup --find --show --partscan --offset {first}M --sizelimit {}M {name}; rm -f alias",
            cells.len()
        ));
        self.undo.push(format!("losetup -d {path}"));
        self.add(path, Kind::Loop, cells);
    }

    fn add_partition(&mut self) {
        let Some(disk) = self.any_view(|view| view.kind == Kind::Loop && !view.is_taken) else { return };
        let (first, cells) = self.any_part(disk);
        let path = self.views[disk].path.clone();
        self.run(format!("addpart {path} 1 {} {}", first * 2048, cells.len() * 2048));
        self.views[disk].is_taken = true;
        self.add(format!("{path}p1"), Kind::Partition, cells);
    }

    fn add_volume(&mut self) {
        let is_array = self.dice.chance(30);
        let mut members = Vec::new();
        let mut table = String::new();
        let mut cells = Vec::new();
        for _ in 0..2 {
            let is_free = |view: &View| {
                matches!(view.kind, Kind::Loop | Kind::Partition | Kind::Volume) && !view.is_taken
            };
            let Some(lower) = self.any_view(is_free) else { break };
            let (first, part) =
                if is_array { (0, self.views[lower].cells.clone()) } else { self.any_part(lower) };
            self.views[lower].is_taken = true;
            members.push(self.views[lower].path.clone());
            table += &format!(
                "{} {} linear {} {}\n",
                cells.len() * 2048,
                part.len() * 2048,
                self.views[lower].path,
                first * 2048
            );
            cells.extend(part);
        }
        let number = self.views.len();
        if is_array && !members.is_empty() {
            let count = members.len();
            self.run(format!(
                "MDADM_NO_UDEV=1 mdadm -qB /dev/md{number} --force -l0 -c64 -n{count} {}",
                members.join(" ")
            ));
            self.undo.push(format!("mdadm -qS /dev/md{number}"));
            self.add(format!("/dev/md{number}"), Kind::Array, cells);
        } else if !members.is_empty() {
            self.run(format!(
                "printf '{table}' | dmsetup create --noudevsync stack{number}; dmsetup mknodes"
            ));
            self.undo.push(format!("dmsetup remove --retry --noudevsync stack{number}"));
            self.add(format!("/dev/mapper/stack{number}"), Kind::Volume, cells);
        }
    }

    fn add_use(&mut self) {
        let how = self.dice.pick(&["mount", "mount", "flock", "fcntl", "nothing"]);
        let is_fit = |view: &View| how != "mount" || (view.kind != Kind::File && !view.is_taken);
        let Some(view) = self.any_view(is_fit) else { return };
        if how == "nothing" {
            return;
        }
        let path = self.views[view].path.clone();
        if how == "mount" {
            // A volume that has the same cells twice holds no file system.
            if self
                .lab
                .try_shell(&format!(
                    "mkfs.ext2 -qF -E nodiscard {path} && mkdir -p mnt && mount -t ext4 -o ro {path} mnt"
                ))
                .status
                != 0
            {
                return;
            }
            self.undo.push("umount mnt".into());
        } else {
            let file = File::open(self.lab.path(&path)).unwrap();
            if how == "flock" {
                file.lock_shared().unwrap();
            } else {
                rustix::fs::fcntl_lock(&file, rustix::fs::FlockOperation::LockShared).unwrap();
            }
            self.locked = Some(file);
        }
        self.done.push(format!("{how} {path}"));
        self.used = Some(view);
    }

    fn is_in_use(&self, target: usize) -> bool {
        let own = &self.views[target];
        let is_in_the_way = |(number, view): (usize, &View)| {
            let is_under_it = own.cells.iter().any(|cell| cell.through.contains(&number));
            let is_other_device = !is_under_it && !matches!(view.kind, Kind::File | Kind::Partition);
            own.overlaps(view) && (is_other_device || self.used == Some(number))
        };
        self.views.iter().enumerate().any(is_in_the_way)
    }

    /// By another process, since this one would lose its lock on closing the file.
    fn images(&self) -> Vec<Vec<u8>> {
        (0..IMAGES)
            .map(|image| self.lab.command(&format!("cat image{image}")).output().unwrap().stdout)
            .collect()
    }

    /// Says whether it was written.
    fn try_to_write(&self, target: usize) -> bool {
        let View { path, cells, .. } = &self.views[target];
        let id = format!("$(basename $(realpath /sys/dev/block/$(stat -Lc %Hr:%Lr {path})))");
        let before = self.images();
        let ran = self.lab.iodyno(&format!(
            "run {path} --read 0 --bs 64k --rate 200 --duration 0.1 --allow-writes --erase {id} --no-record --telemetry-interval off --json"
        ));
        let story = format!("{path}, after:\n{}\n{}", self.done.join("\n"), ran.err);
        let is_refused = ran.status == 2 && ran.err.contains("is in use");
        assert!(if self.is_in_use(target) { is_refused } else { ran.status == 0 }, "{story}");
        for (image, after) in self.images().iter().enumerate() {
            for (place, bytes) in after.chunks(MIB).enumerate() {
                let may_change =
                    !is_refused && cells.iter().any(|cell| (cell.image, cell.place) == (image, place));
                assert!(may_change || *bytes == before[image][place * MIB..][..MIB], "{story}");
            }
        }
        !is_refused
    }
}

impl Drop for Stack<'_> {
    fn drop(&mut self) {
        self.locked = None;
        for script in self.undo.iter().rev() {
            self.lab.try_shell(script);
        }
    }
}

pub fn check_random_stacks(lab: &Lab, seeds: std::ops::Range<u64>, has_volumes: bool) {
    let mut outcomes = Vec::new();
    for seed in seeds {
        let done = vec![format!("seed {seed}")];
        let mut stack = Stack {
            lab,
            dice: Dice::new(seed),
            views: Vec::new(),
            used: None,
            locked: None,
            done,
            undo: Vec::new(),
        };
        for image in 0..IMAGES {
            stack.run(format!("rm -f image{image}; truncate -s {IMAGE_MIB}M image{image}"));
            let cells = (0..IMAGE_MIB).map(|place| Cell { image, place, through: Vec::new() });
            stack.add(format!("image{image}"), Kind::File, cells.collect());
        }
        for step in 0..5 {
            match stack.dice.below(4) {
                0 => stack.add_partition(),
                1 | 2 if has_volumes && step > 1 => stack.add_volume(),
                _ => stack.add_loop(),
            }
        }
        stack.add_use();
        outcomes.extend((0..stack.views.len()).map(|target| stack.try_to_write(target)));
    }
    assert!(outcomes.contains(&true) && outcomes.contains(&false));
}

/// `IODYNO_SEEDS=0..500` runs more.
#[test]
#[ignore = "needs root"]
fn only_what_overlaps_nothing_else_is_written() {
    check_random_stacks(&Lab::new(), seeds(0..8), false);
}
