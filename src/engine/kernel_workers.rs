//! The processor time of io_uring's own threads, which take over any I/O that cannot be issued without waiting.
//!
//! The kernel names each after the thread that it works for, as `iou-wrk-1234`.

use crate::sys::{self, attribute, file_name};
use crate::units::Nanos;
use io_uring::{IoUring, opcode, squeue};
use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Mutex;

const HOST_PID_NAMESPACE: u64 = 0xefff_fffc;

pub type ThreadId = i32;

#[derive(Clone, Copy)]
struct KernelWorker {
    owner: ThreadId,
    used: Nanos,
}

#[derive(Default)]
pub struct KernelWorkers {
    /// Every thread of the process at the last look. A worker ends only after seconds of idling, so none is missed.
    threads: HashMap<String, Option<KernelWorker>>,
    /// By the thread that it was spent for.
    unclaimed: HashMap<ThreadId, Nanos>,
}

fn owner_of(task: &Path) -> Option<ThreadId> {
    attribute(task.join("comm"))?.strip_prefix("iou-wrk-")?.parse().ok()
}

/// Has the kernel make a worker for this thread, and reads whom that is named after.
fn id_by_new_worker() -> Option<ThreadId> {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _turn = sys::lock(&ONE_AT_A_TIME);
    let owners = || sys::entries("/proc/self/task").into_iter().filter_map(|task| owner_of(&task));
    let known: Vec<ThreadId> = owners().collect();
    let mut ring = IoUring::new(1).ok()?;
    // SAFETY: it points to nothing.
    unsafe { ring.submission().push(&opcode::Nop::new().build().flags(squeue::Flags::ASYNC)) }.ok()?;
    ring.submit_and_wait(1).ok()?;
    owners().find(|owner| !known.contains(owner))
}

/// The calling thread, as its workers are named. That is by the host's number, which a PID namespace hides.
pub fn own_id() -> ThreadId {
    let is_hosts =
        std::fs::metadata("/proc/self/ns/pid").is_ok_and(|namespace| namespace.ino() == HOST_PID_NAMESPACE);
    let hidden = if is_hosts { None } else { id_by_new_worker() };
    hidden.unwrap_or_else(|| rustix::thread::gettid().as_raw_pid())
}

fn recognise(task: &Path, own_threads: &[ThreadId]) -> Option<KernelWorker> {
    let owner = owner_of(task)?;
    own_threads.contains(&owner).then_some(KernelWorker { owner, used: Nanos::ZERO })
}

fn time_used(task: &Path) -> Option<Nanos> {
    Some(Nanos(attribute(task.join("schedstat"))?.split(' ').next()?.parse().ok()?))
}

impl KernelWorkers {
    /// Looks for time spent for these threads.
    pub fn look(&mut self, own_threads: &[ThreadId]) {
        let before = std::mem::take(&mut self.threads);
        for entry in std::fs::read_dir("/proc/self/task").into_iter().flatten().flatten() {
            let task = entry.path();
            let id = file_name(&task);
            let mut worker = before.get(&id).copied().unwrap_or_else(|| recognise(&task, own_threads));
            if let Some(worker) = &mut worker
                && let Some(used) = time_used(&task)
            {
                *self.unclaimed.entry(worker.owner).or_default() += used - worker.used;
                worker.used = used;
            }
            self.threads.insert(id, worker);
        }
    }

    pub fn claim(&mut self, owner: ThreadId) -> Nanos {
        self.unclaimed.remove(&owner).unwrap_or_default()
    }
}
