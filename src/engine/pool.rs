//! Workers on threads, in real time.

use super::aio::AioBackend;
use super::backend::Backend;
use super::block::BlockCommands;
use super::blocking::BlockingBackend;
use super::buffers::{BufferPool, Pages};
use super::job::{self, Job};
use super::job_state::JobState;
use super::kernel_workers::{self, KernelWorkers, ThreadId};
use super::null::NullBackend;
use super::nvme::NvmeCommands;
use super::posix_aio::PosixAioBackend;
use super::probe::can_queue_discards;
use super::ring::{LONGEST_WAIT, RingBackend, RingOptions};
use super::worker::Worker;
use super::{Engine, LoadSpec, StartedLoad, WorkerReport};
use crate::record::TrimMethod;
use crate::sys;
use crate::target::TargetHandle;
use crate::units::{Bytes, Nanos, text};
use anyhow::{Result, anyhow};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use std::os::unix::fs::FileTypeExt;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, SyncSender, TryRecvError, channel, sync_channel};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

/// Waking from sleep is tens of microseconds late, so the last of the way to a due time is spun.
const SPIN: Nanos = Nanos::micros(60);
/// Reports that may wait to be collected: over a second of them from the most threads. Then workers wait too.
const REPORT_LIMIT: usize = 16_384;
/// A worker that is so late with a report is held inside a call, and the pool makes it in its stead.
const OVERDUE: Nanos = Nanos::millis(50);
const MESSAGE_INTERVAL: Nanos = Nanos::micros(250);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BackendKind {
    Ring(RingOptions),
    /// A ring that carries NVMe commands.
    Nvme(RingOptions),
    Aio,
    PosixAio,
    Blocking,
    Null,
}

impl BackendKind {
    pub fn polls(self) -> bool {
        matches!(self, Self::Ring(options) | Self::Nvme(options) if options.poll)
    }
}

#[derive(Clone, Debug, Default)]
pub enum CpuPlacement {
    #[default]
    Anywhere,
    /// Free to move among these processors.
    Within(Vec<usize>),
    /// One each, in turn, starting so many places along.
    Pinned(Vec<usize>, usize),
}

impl CpuPlacement {
    /// On the drive's own NUMA node, where that leaves out some of the processors that are allowed.
    pub fn near(mut local: Vec<usize>, allowed: &[usize]) -> Self {
        local.retain(|cpu| allowed.contains(cpu));
        if local.is_empty() || local.len() == allowed.len() { Self::Anywhere } else { Self::Within(local) }
    }

    /// How many of the host's `cores` its threads can count on, beside `all` that run at once, itself among them.
    pub fn share_of_cores(&self, all: &[Self], cores: u32) -> u32 {
        let equal_share = cores / all.len() as u32;
        let Self::Within(node) = self else { return equal_share };
        let neighbours =
            all.iter().filter(|other| matches!(other, Self::Within(others) if others == node)).count();
        equal_share.min((node.len() / neighbours.max(1)) as u32)
    }

    fn apply(&self, worker: usize) {
        let mut set = CpuSet::new();
        match self {
            Self::Anywhere => return,
            Self::Within(cpus) => {
                for cpu in cpus {
                    set.set(*cpu);
                }
            }
            Self::Pinned(cpus, first) => set.set(cpus[(first + worker) % cpus.len()]),
        }
        // The list was checked against the processors allowed.
        let _ = sched_setaffinity(None, &set);
    }
}

enum WorkerMessage {
    /// The sender is dropped when the worker is ready.
    Prepare(Option<Box<JobState>>, Sender<()>),
    Start(Nanos),
    Retune {
        stream: usize,
        iops: f64,
    },
}

/// On a cache line of its own, since its worker writes it at every step.
#[derive(Default)]
#[repr(align(128))]
struct InFlightCount(AtomicU32);

struct WorkerHandle {
    thread: ThreadId,
    messages: Sender<WorkerMessage>,
    /// Its thread holds the lock, except inside a call that may block.
    state: Arc<Mutex<Worker>>,
    in_flight: Arc<InFlightCount>,
}

pub struct WorkerPool {
    backend: BackendKind,
    placement: CpuPlacement,
    epoch: Instant,
    /// Woken when a worker finishes.
    owner: Thread,
    workers: Vec<WorkerHandle>,
    reports: (SyncSender<Box<WorkerReport>>, Receiver<Box<WorkerReport>>),
    open_jobs: usize,
    spare: Vec<BufferPool>,
    kernel_workers: KernelWorkers,
    /// The end of the second in which they were last looked at.
    kernel_workers_due: Nanos,
}

impl WorkerPool {
    pub fn new(backend: BackendKind, placement: CpuPlacement, epoch: Instant) -> Self {
        let owner = thread::current();
        let reports = sync_channel(REPORT_LIMIT);
        Self {
            backend,
            placement,
            epoch,
            owner,
            workers: Vec::new(),
            reports,
            open_jobs: 0,
            spare: Vec::new(),
            kernel_workers: KernelWorkers::default(),
            kernel_workers_due: Nanos::ZERO,
        }
    }

    fn spawn_worker(&mut self) -> std::io::Result<()> {
        let (message, mailbox) = channel();
        let (ready, is_ready) = channel();
        let index = self.workers.len();
        let in_flight = Arc::<InFlightCount>::default();
        let state = Arc::new(Mutex::new(Worker::new()));
        let backend = self.backend;
        let placement = self.placement.clone();
        let epoch = self.epoch;
        let post = WorkerChannels {
            mailbox,
            ready,
            state: state.clone(),
            in_flight: in_flight.clone(),
            reports: self.reports.0.clone(),
            owner: self.owner.clone(),
        };
        thread::Builder::new().name(format!("iodyno-io{index}")).stack_size(256 << 10).spawn(move || {
            placement.apply(index);
            let _ = rustix::thread::set_current_timer_slack(std::num::NonZeroU64::new(1));
            match backend {
                BackendKind::Ring(options) => post.serve(RingBackend::<BlockCommands>::new(options, epoch)),
                BackendKind::Nvme(options) => post.serve(RingBackend::<NvmeCommands>::new(options, epoch)),
                BackendKind::Aio => post.serve(Ok(AioBackend::new(epoch))),
                BackendKind::PosixAio => post.serve(PosixAioBackend::new(epoch)),
                BackendKind::Blocking => post.serve(Ok(BlockingBackend::new(epoch))),
                BackendKind::Null => post.serve(Ok(NullBackend::new(epoch))),
            }
        })?;
        let thread = is_ready.recv().map_err(std::io::Error::other)??;
        self.workers.push(WorkerHandle { thread, messages: message, state, in_flight });
        Ok(())
    }

    /// Made here, since no worker may do anything so slow, but on the worker's processor, for its memory.
    fn prepare(&mut self, job: Job) -> Result<JobState> {
        let depth = job.depth;
        let block = job.stream.buffer();
        self.placement.apply(job.worker);
        let pages = if job.stream.huge_pages { Pages::Huge } else { Pages::Ordinary };
        let fitting =
            self.spare.iter_mut().position(|buffers| buffers.pages == pages && buffers.refit(depth, block));
        let buffers = match fitting {
            Some(index) => self.spare.swap_remove(index),
            None => BufferPool::new(depth, block, pages).map_err(|error| {
                let size = Bytes(u64::from(depth) * block.0);
                anyhow!(
                    "cannot get {size} of buffers: {}; lower the QD or the block size",
                    text::cause(&error)
                )
            })?,
        };
        Ok(JobState::new(job, buffers))
    }

    /// Looking takes time, so it is done for the last reports of each second and of the load.
    fn add_kernel_workers_time(&mut self, reports: &mut [WorkerReport]) {
        let Some(latest) = reports.iter().map(|report| report.through).max() else { return };
        if latest >= self.kernel_workers_due || self.open_jobs == 0 {
            self.kernel_workers_due = self.now().next_multiple(Nanos::SECOND);
            let threads: Vec<ThreadId> = self.workers.iter().map(|worker| worker.thread).collect();
            self.kernel_workers.look(&threads);
        }
        for report in reports {
            if let Some(worker) = self.workers.get(report.worker) {
                report.tally.kernel_worker_time += self.kernel_workers.claim(worker.thread);
            }
        }
    }

    /// Gives the first workers a job each and the others none, and says at what instant they all change.
    fn hand_out(&mut self, states: Vec<JobState>) -> Nanos {
        let workers = states.len();
        let mut states = states.into_iter().map(Box::new);
        let (busy, all_ready) = channel();
        for worker in &self.workers {
            let _ = worker.messages.send(WorkerMessage::Prepare(states.next(), busy.clone()));
        }
        drop(busy);
        // A worker that is stuck in the kernel is not waited for.
        let _ = all_ready.recv_timeout(Duration::from_millis(if self.open_jobs > 0 { 25 } else { 1000 }));
        // Far enough ahead for every worker to hear of it first.
        let busy_lead = if self.open_jobs > 0 { LONGEST_WAIT } else { Nanos::ZERO };
        let at = self.now() + busy_lead + Nanos::micros(1000 + 20 * workers as u64);
        for worker in &self.workers {
            let _ = worker.messages.send(WorkerMessage::Start(at));
        }
        self.open_jobs += workers;
        at
    }
}

impl Engine for WorkerPool {
    fn now(&self) -> Nanos {
        self.epoch.elapsed().into()
    }

    fn start(&mut self, load: &LoadSpec<'_>) -> Result<StartedLoad> {
        let jobs = job::deal(load, self.backend == BackendKind::Blocking)?;
        let workers = jobs.len();
        while self.workers.len() < workers {
            let number = self.workers.len() + 1;
            self.spawn_worker().map_err(|error| {
                anyhow!("cannot start thread {number}: {}; use fewer", text::cause(&error))
            })?;
        }
        let home = sched_getaffinity(None)?;
        let states: Result<Vec<_>> = jobs.into_iter().map(|job| self.prepare(job)).collect();
        sched_setaffinity(None, &home)?;
        let at = self.hand_out(states?);
        self.spare.clear();
        Ok(StartedLoad { at, workers })
    }

    fn trim_method(&self, read_only: &TargetHandle) -> TrimMethod {
        let Some(file) = read_only.file() else { return TrimMethod::Simulated };
        // A polled ring takes only reads and writes.
        let takes_commands = matches!(self.backend, BackendKind::Ring(options) if !options.poll);
        if matches!(self.backend, BackendKind::Nvme(_)) {
            TrimMethod::Nvme
        } else if !file.metadata().is_ok_and(|meta| meta.file_type().is_block_device()) {
            TrimMethod::PunchHole
        } else if takes_commands && can_queue_discards(file) {
            TrimMethod::IoUring
        } else {
            TrimMethod::Ioctl
        }
    }

    fn retune(&mut self, stream: usize, iops: f64) {
        for worker in &self.workers {
            let _ = worker.messages.send(WorkerMessage::Retune { stream, iops });
        }
    }

    fn stop(&mut self) {
        self.hand_out(Vec::new());
    }

    fn collect(&mut self, _: Nanos, into: &mut Vec<WorkerReport>) {
        let first_new = into.len();
        let overdue = self.now() - OVERDUE;
        into.extend(self.reports.1.try_iter().map(|report| *report));
        for worker in &self.workers {
            if let Ok(mut state) = worker.state.try_lock()
                && state.owes_report(overdue)
            {
                // All that it sent before it was held must come first.
                into.extend(self.reports.1.try_iter().map(|report| *report));
                state.report_overdue(overdue, &mut |report| into.push(report));
            }
        }
        for job_end in into[first_new..].iter_mut().filter_map(|report| report.job_end.as_mut()) {
            self.open_jobs -= 1;
            self.spare.extend(job_end.buffers.take());
        }
        if matches!(self.backend, BackendKind::Ring(_) | BackendKind::Nvme(_)) {
            self.add_kernel_workers_time(&mut into[first_new..]);
        }
    }

    fn in_flight(&self) -> u64 {
        self.workers.iter().map(|worker| u64::from(worker.in_flight.0.load(Ordering::Relaxed))).sum()
    }

    fn shut_down(&mut self) {
        // A worker ends when its mailbox closes, and one that is reporting must not wait for a reader.
        self.workers.clear();
        self.reports = sync_channel(0);
        self.spare.clear();
    }
}

/// A worker thread's ties to its pool. It is never joined: it may be stuck on a drive.
struct WorkerChannels {
    mailbox: Receiver<WorkerMessage>,
    ready: Sender<std::io::Result<ThreadId>>,
    state: Arc<Mutex<Worker>>,
    in_flight: Arc<InFlightCount>,
    reports: SyncSender<Box<WorkerReport>>,
    owner: Thread,
}

impl WorkerChannels {
    /// Lets go of the worker where the call may block, so that the pool can report for it meanwhile.
    #[inline(always)]
    fn exchange<'a, B: Backend>(
        &'a self,
        worker: MutexGuard<'a, Worker>,
        backend: &mut B,
        patience: Nanos,
    ) -> (MutexGuard<'a, Worker>, std::io::Result<()>) {
        if !B::MAY_BLOCK {
            return (worker, backend.exchange(patience));
        }
        drop(worker);
        let exchanged = backend.exchange(patience);
        (sys::lock(&self.state), exchanged)
    }
    fn serve<B: Backend>(self, backend: std::io::Result<B>) {
        let mut backend = match backend {
            Ok(backend) => backend,
            Err(error) => return drop(self.ready.send(Err(error))),
        };
        let _ = self.ready.send(Ok(kernel_workers::own_id()));
        let mut out = |report: WorkerReport| {
            let urgent = report.job_end.is_some();
            let _ = self.reports.send(Box::new(report));
            if urgent {
                self.owner.unpark();
            }
        };
        let mut worker = sys::lock(&self.state);
        let mut mail_at = Nanos::ZERO;
        let mut spinning_since = None;
        let deliver = |worker: &mut Worker, backend: &mut B, message| match message {
            WorkerMessage::Prepare(state, _ready) => worker.prepare(backend, state),
            WorkerMessage::Start(at) => worker.start(at),
            WorkerMessage::Retune { stream, iops } => worker.retune(backend.now(), stream, iops),
        };
        loop {
            let mut next = worker.step(&mut backend, &mut out);
            self.in_flight.0.store(next.in_flight, Ordering::Relaxed);
            if let Some(since) = spinning_since.take() {
                worker.spun(next.now - since);
            }
            if next.times_submission {
                // An error comes again at the next exchange.
                (worker, _) = self.exchange(worker, &mut backend, Nanos::ZERO);
                next.now = backend.now();
                worker.submitted(next.now);
            }
            let patience = next.wake - next.now - if next.exact { SPIN } else { Nanos::ZERO };
            if next.in_flight == 0 && patience > Nanos::ZERO {
                match self.mailbox.recv_timeout(patience.min(Nanos::MINUTE).into()) {
                    Ok(message) => deliver(&mut worker, &mut backend, message),
                    Err(RecvTimeoutError::Timeout) => {}
                    Err(RecvTimeoutError::Disconnected) => return,
                }
                continue;
            }
            if !next.worked && (patience == Nanos::ZERO || backend.polls()) {
                spinning_since = Some(next.now);
            }
            let exchanged;
            (worker, exchanged) = self.exchange(worker, &mut backend, patience);
            if let Err(error) = exchanged {
                return worker.abort(&mut backend, error.raw_os_error().unwrap_or(libc::EIO), &mut out);
            }
            if next.now >= mail_at || patience >= MESSAGE_INTERVAL {
                mail_at = next.now + MESSAGE_INTERVAL;
                match self.mailbox.try_recv() {
                    Ok(message) => deliver(&mut worker, &mut backend, message),
                    Err(TryRecvError::Empty) => {}
                    Err(TryRecvError::Disconnected) => return,
                }
            }
        }
    }
}
