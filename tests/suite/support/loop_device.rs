//! Loop devices, which need root.

use super::Lab;

/// A loop device on a file in the lab, with whatever must be undone before it is detached.
pub struct Loop<'a> {
    pub lab: &'a Lab,
    pub path: String,
}

impl<'a> Loop<'a> {
    pub fn new(lab: &'a Lab, options: &str) -> Self {
        let script = format!(
            "file=$(mktemp -p .); head -c 32M /dev/urandom > $file; dd if=/dev/zero of=$file bs=64k count=1 conv=notrunc status=none; losetup --find --show {options} $file"
        );
        Self { lab, path: lab.shell(&script) }
    }

    pub fn name(&self) -> &str {
        self.path.trim_start_matches("/dev/")
    }

    fn kernel_counters(&self) -> Vec<f64> {
        let line = self.lab.shell(&format!("cat /sys/block/{}/stat", self.name()));
        line.split_whitespace().map(|field| field.parse().unwrap()).collect()
    }

    /// Reads and writes, with those that were merged.
    pub fn counts(&self) -> [f64; 2] {
        let fields = self.kernel_counters();
        [fields[0] + fields[1], fields[4] + fields[5]]
    }

    /// The bytes read, written and trimmed.
    pub fn bytes(&self) -> [f64; 3] {
        let fields = self.kernel_counters();
        [fields[2], fields[6], fields[13]].map(|sectors| sectors * 512.0)
    }

    #[track_caller]
    pub fn is_spared(&self, arguments: &str, words: &str) {
        let before = self.lab.checksum(&self.path);
        self.lab.refused(arguments, words);
        assert_eq!(self.lab.checksum(&self.path), before, "{arguments}");
    }
}

impl Drop for Loop<'_> {
    fn drop(&mut self) {
        self.lab.try_shell(&format!("umount mnt; swapoff {0}; losetup -d {0}", self.path));
    }
}
