//! The processor time of io_uring's own threads, which take over any I/O that cannot be issued without waiting.
//!
//! The kernel names each after the thread that it works for, as `iou-wrk-1234`.

use crate::sys::{attribute, file_name};
use crate::units::Nanos;
use std::collections::HashMap;
use std::path::Path;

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

fn recognise(task: &Path, own_threads: &[ThreadId]) -> Option<KernelWorker> {
    let owner = attribute(task.join("comm"))?.strip_prefix("iou-wrk-")?.parse().ok()?;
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
