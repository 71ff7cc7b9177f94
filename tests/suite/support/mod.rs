//! A scratch folder to run iodyno in, and ways to read what it said.

pub mod dice;
pub mod injected;
pub mod loop_device;
mod terminal;

pub use terminal::Terminal;

use serde_json::Value;
use std::path::PathBuf;
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

pub const IODYNO: &str = env!("CARGO_BIN_EXE_iodyno");
/// Long enough for an emulated processor on a busy host. Nothing waits this long unless it has failed.
const PATIENCE: Duration = Duration::from_secs(90);

pub struct Lab(tempfile::TempDir);

pub struct Ran {
    pub status: i32,
    pub out: String,
    pub err: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self {
            status: output.status.code().unwrap_or(-1),
            out: text(&output.stdout),
            err: text(&output.stderr),
        }
    }
}

impl Ran {
    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, status, "{}\n{}", self.err, self.out.chars().take(6000).collect::<String>());
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|error| panic!("{error}: {}\n{}", self.out, self.err))
    }
}

impl Lab {
    /// Beside the build, since /tmp may be in memory and have no direct I/O.
    pub fn new() -> Self {
        Self(tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    /// A shell in this folder, with `iodyno` on its PATH.
    pub fn command(&self, script: &str) -> Command {
        let mut command = Command::new("bash");
        command
            .args(["-c", script])
            .current_dir(self.0.path())
            .envs(self.environment())
            .env_remove("SUDO_UID")
            .stdin(Stdio::null());
        command
    }

    fn environment(&self) -> [(&'static str, String); 2] {
        let folder = std::path::Path::new(IODYNO).parent().unwrap().display();
        let path = format!(
            "{}:{folder}:{}:/usr/sbin:/sbin",
            self.path("bin").display(),
            std::env::var("PATH").unwrap()
        );
        [("PATH", path), ("XDG_STATE_HOME", self.path("state").display().to_string())]
    }

    pub fn try_shell(&self, script: &str) -> Ran {
        self.command(script).output().unwrap().into()
    }

    #[track_caller]
    pub fn shell(&self, script: &str) -> String {
        self.try_shell(&format!("set -e; {script}")).exits(0).out.trim().into()
    }

    pub fn iodyno(&self, arguments: &str) -> Ran {
        self.try_shell(&format!("exec iodyno {arguments}"))
    }

    pub fn spawn(&self, arguments: &str) -> Child {
        self.command(&format!("exec iodyno {arguments}"))
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap()
    }

    /// Starts a run that records to `live.iodyno`, and waits until its load is on.
    pub fn start(&self, arguments: &str) -> Child {
        let child = self.spawn(&format!("{arguments} --json --record live.iodyno"));
        wait_until("the load is on", || {
            self.recorded("live.iodyno").is_some_and(|summary| !segments(&summary).is_empty())
        });
        child
    }

    pub fn recorded(&self, name: &str) -> Option<Value> {
        Some(self.iodyno(&format!("report {name} --json")))
            .filter(|ran| ran.status == 0)
            .map(|ran| ran.json())
    }

    /// The summary of a run that must succeed.
    #[track_caller]
    pub fn run(&self, arguments: &str) -> Value {
        self.iodyno(&format!("run {arguments} --json")).exits(0).json()
    }

    #[track_caller]
    pub fn refused(&self, arguments: &str, words: &str) {
        let ran = self.iodyno(arguments).exits(2);
        assert!(
            ran.err.contains(words) && ran.out.is_empty(),
            "iodyno {arguments}: expected {words:?} in {:?}",
            ran.err
        );
    }

    /// The summary of `s.iodyno`, once its run has ended.
    pub fn closed(&self) -> Value {
        wait_until("the session is closed", || {
            self.recorded("s.iodyno").is_some_and(|summary| summary["complete"] == true)
        });
        self.recorded("s.iodyno").unwrap()
    }

    pub fn run_plan(&self, target: &str, plan: &str) -> Ran {
        self.write("plan.toml", plan);
        self.iodyno(&format!("run {target} --plan plan.toml --json"))
    }

    /// The first column of a query on a session.
    pub fn query(&self, session: &str, sql: &str) -> i64 {
        rusqlite::Connection::open(self.path(session)).unwrap().query_row(sql, [], |row| row.get(0)).unwrap()
    }

    pub fn edit(&self, session: &str, sql: &str) {
        rusqlite::Connection::open(self.path(session)).unwrap().execute_batch(sql).unwrap();
    }

    /// Sets one value of a session's first record.
    pub fn edit_info(&self, session: &str, key: &str, value: impl Into<Value>) {
        let value = value.into();
        self.edit(
            session,
            &format!(
                "UPDATE journal SET data = json_set(data, '$.{key}', json('{value}')) WHERE kind = 'session'"
            ),
        );
    }

    /// Runs a load that trims a device, holds its trims against the kernel's count, and gives its segment.
    #[track_caller]
    pub fn trims_as_counted(&self, device: &str, flags: &str) -> Value {
        let counted = || {
            let line = self.shell(&format!("cat /sys/class/block/$(basename {device})/stat"));
            let fields: Vec<f64> = line.split_whitespace().map(|field| field.parse().unwrap()).collect();
            // Those that were merged are counted apart.
            [fields[11] + fields[12], fields[13] * 512.0]
        };
        let before = counted();
        let summary =
            self.run(&format!("{device} {flags} --duration 1 --allow-writes --telemetry-interval off"));
        let after = counted();
        let segment = segments(&summary)[0].clone();
        let ios = number(&segment["trim"]["ios"]);
        let bytes = (number(&segment["trim"]["bytes_per_s"]) * number(&segment["duration_s"])).round();
        assert!(ios > 0.0 && !warnings(&segment).contains(&"foreign_io"), "{flags}: {segment}");
        assert_eq!([ios, bytes], [after[0] - before[0], after[1] - before[1]], "{flags}");
        segment
    }

    /// Watches one device, recording to `live.iodyno`, while fio runs a job on another or the same. Gives both summaries.
    pub fn watch_fio(&self, watched: &str, flags: &str, device: &str, job: &str) -> (Value, Value) {
        let watch = self.start(&format!("watch {watched} --duration 1h {flags}"));
        let printed = self.shell(&format!(
            "fio --name=watched --thread --filename={device} --direct=1 --output-format=json {job}"
        ));
        signal(watch.id(), rustix::process::Signal::INT);
        let fio: Value = serde_json::from_str(&printed[printed.find('{').unwrap()..]).unwrap();
        (finish(watch).exits(130).json(), fio["jobs"][0].clone())
    }

    pub fn checksum(&self, path: &str) -> String {
        self.shell(&format!("dd if={path} bs=1M iflag=direct status=none | cksum"))
    }
}

pub fn finish(child: Child) -> Ran {
    child.wait_with_output().unwrap().into()
}

pub fn signal(process: u32, signal: rustix::process::Signal) {
    rustix::process::kill_process(rustix::process::Pid::from_raw(process as i32).unwrap(), signal).unwrap();
}

#[track_caller]
pub fn wait_until(what: &str, mut done: impl FnMut() -> bool) {
    let started = Instant::now();
    while !done() {
        assert!(started.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(50));
    }
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn segments(summary: &Value) -> &[Value] {
    list(&summary["targets"][0]["segments"])
}

#[track_caller]
pub fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is no number"))
}

pub fn warnings(segment: &Value) -> Vec<&str> {
    list(&segment["warnings"]).iter().filter_map(|warning| warning["code"].as_str()).collect()
}

/// For a test that expects no others. Whether the machine is busy is not the test's to say.
pub fn warnings_but_host(segment: &Value) -> Vec<&str> {
    warnings(segment).into_iter().filter(|code| *code != "host_busy").collect()
}

#[track_caller]
pub fn finding<'a>(summary: &'a Value, kind: &str) -> &'a Value {
    let findings = &summary["targets"][0]["findings"];
    list(findings)
        .iter()
        .find(|finding| finding["kind"] == kind)
        .unwrap_or_else(|| panic!("no {kind} in {findings:#}"))
}

pub fn verdict(summary: &Value) -> &Value {
    &summary["targets"][0]["verdict"]
}

pub fn departures(summary: &Value) -> Vec<&str> {
    list(&summary["targets"][0]["findings"]).iter().filter_map(|finding| finding["code"].as_str()).collect()
}

pub fn has_event(summary: &Value, kind: &str, words: &str) -> bool {
    list(&summary["events"])
        .iter()
        .any(|event| event["kind"] == kind && event["message"].as_str().unwrap().contains(words))
}

#[track_caller]
pub fn assert_near(value: f64, expected: f64, share: f64) {
    assert!(
        (value - expected).abs() <= expected.abs() * share,
        "{value} is not within {}% of {expected}",
        share * 100.0
    );
}

/// Each preset, with the kind of finding that is its answer.
pub const ANSWERS: [(&str, &str); 36] = [
    ("used", "logs"),
    ("slc-cache", "slc_cache"),
    ("working-set", "working_set"),
    ("io-model", "iocost"),
    ("datasheet", "datasheet"),
    ("crystal", "crystal"),
    ("etcd", "etcd"),
    ("postgres", "wal_sync_method"),
    ("ceph", "ceph"),
    ("quick", "table"),
    ("qd1", "table"),
    ("block-sweep", "small_write_penalty"),
    ("peak-read", "knee"),
    ("peak-write", "knee"),
    ("rate-ladder-read", "highest_rate"),
    ("rate-ladder-write", "highest_rate"),
    ("mixed", "mixed_70_30"),
    ("interference", "grid"),
    ("trim", "ratio"),
    ("qd-size-grid", "grid"),
    ("qd-mix-grid", "grid"),
    ("entropy", "compression"),
    ("integrity", "integrity"),
    ("surface", "surface"),
    ("power", "power"),
    ("power-states", "power_states"),
    ("sync-write", "durable_write"),
    ("idle-wake", "wake_cost"),
    ("qualify", "qualification"),
    ("snia-iops", "iops_table"),
    ("snia-throughput", "throughput"),
    ("snia-latency", "mean_latency"),
    ("snia-write-saturation", "cliff"),
    ("act", "act"),
    ("act-search", "search"),
    ("jesd219", "table"),
];
