//! Workers on threads, in real time.

use super::backend::Port;
use super::blocking::Blocking;
use super::buffers::Arena;
use super::job::{self, Job};
use super::job_state::Account;
use super::null::Null;
use super::ring::{LONGEST_WAIT, Ring, RingOptions};
use super::worker::Worker;
use super::{Engine, LoadSpec, Report, Started};
use crate::units::{Bytes, Nanos, text};
use anyhow::{Result, anyhow};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, SyncSender, TryRecvError, channel, sync_channel};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

/// Waking from sleep is tens of microseconds late, so the last of the way to a due time is spun.
const SPIN: Nanos = Nanos::micros(60);
/// Reports that may wait to be collected: over a second of them from the most threads. Then workers wait too.
const REPORT_LIMIT: usize = 16_384;
const MAIL_INTERVAL: Nanos = Nanos::micros(250);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backend {
    Ring(RingOptions),
    Blocking,
    Null,
}

#[derive(Clone, Debug, Default)]
pub enum Placement {
    #[default]
    Anywhere,
    /// Free to move among these processors.
    Within(Vec<usize>),
    /// One each, in turn, starting so many places along.
    Pinned(Vec<usize>, usize),
}

impl Placement {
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

enum Message {
    /// The sender is dropped when the worker is ready.
    Prepare(Option<Box<Account>>, Sender<()>),
    Start(Nanos),
    Retune {
        stream: usize,
        iops: f64,
    },
}

/// On a cache line of its own, since its worker writes it at every step.
#[derive(Default)]
#[repr(align(128))]
struct InFlight(AtomicU32);

struct Member {
    mail: Sender<Message>,
    in_flight: Arc<InFlight>,
}

pub struct WorkerPool {
    backend: Backend,
    placement: Placement,
    epoch: Instant,
    /// Woken when a worker finishes.
    owner: Thread,
    members: Vec<Member>,
    reports: (SyncSender<Box<Report>>, Receiver<Box<Report>>),
    open_jobs: usize,
    spare: Vec<Arena>,
}

impl WorkerPool {
    pub fn new(backend: Backend, placement: Placement, epoch: Instant) -> Self {
        let (owner, reports) = (thread::current(), sync_channel(REPORT_LIMIT));
        Self {
            backend,
            placement,
            epoch,
            owner,
            members: Vec::new(),
            reports,
            open_jobs: 0,
            spare: Vec::new(),
        }
    }

    fn spawn_worker(&mut self) -> std::io::Result<()> {
        let ((mail, mailbox), (ready, is_ready)) = (channel(), channel());
        let (index, in_flight) = (self.members.len(), Arc::<InFlight>::default());
        let (backend, placement, epoch) = (self.backend, self.placement.clone(), self.epoch);
        let post = Post {
            mailbox,
            ready,
            in_flight: in_flight.clone(),
            reports: self.reports.0.clone(),
            owner: self.owner.clone(),
        };
        thread::Builder::new().name(format!("iodyno-io{index}")).stack_size(256 << 10).spawn(move || {
            placement.apply(index);
            let _ = rustix::thread::set_current_timer_slack(std::num::NonZeroU64::new(1));
            match backend {
                Backend::Ring(options) => post.serve(Ring::new(options, epoch)),
                Backend::Blocking => post.serve(Ok(Blocking::new(epoch))),
                Backend::Null => post.serve(Ok(Null::new(epoch))),
            }
        })?;
        is_ready.recv().map_err(std::io::Error::other)??;
        self.members.push(Member { mail, in_flight });
        Ok(())
    }

    /// Made here, since no worker may do anything so slow, but on the worker's processor, for its memory.
    fn prepare(&mut self, job: Job) -> Result<Account> {
        let (depth, block) = (job.depth, job.stream.block);
        self.placement.apply(job.worker);
        let arena = match self.spare.iter_mut().position(|arena| arena.refit(depth, block)) {
            Some(index) => self.spare.swap_remove(index),
            None => Arena::new(depth, block, true).map_err(|error| {
                let size = Bytes(u64::from(depth) * block.0);
                anyhow!(
                    "cannot get {size} of buffers: {}; lower the QD or the block size",
                    text::cause(&error)
                )
            })?,
        };
        Ok(Account::new(job, arena))
    }

    /// Gives the first workers a job each and the others none, and says at what instant they all change.
    fn hand_out(&mut self, accounts: Vec<Account>) -> Nanos {
        let workers = accounts.len();
        let mut accounts = accounts.into_iter().map(Box::new);
        let (busy, all_ready) = channel();
        for member in &self.members {
            let _ = member.mail.send(Message::Prepare(accounts.next(), busy.clone()));
        }
        drop(busy);
        // A worker that is stuck in the kernel is not waited for.
        let _ = all_ready.recv_timeout(Duration::from_millis(if self.open_jobs > 0 { 25 } else { 1000 }));
        // Far enough ahead for every worker to hear of it first.
        let busy_lead = if self.open_jobs > 0 { LONGEST_WAIT } else { Nanos::ZERO };
        let at = self.now() + busy_lead + Nanos::micros(1000 + 20 * workers as u64);
        for member in &self.members {
            let _ = member.mail.send(Message::Start(at));
        }
        self.open_jobs += workers;
        at
    }
}

impl Engine for WorkerPool {
    fn now(&self) -> Nanos {
        self.epoch.elapsed().into()
    }

    fn start(&mut self, load: &LoadSpec<'_>) -> Result<Started> {
        let jobs = job::deal(load, self.backend == Backend::Blocking)?;
        let workers = jobs.len();
        while self.members.len() < workers {
            let number = self.members.len() + 1;
            self.spawn_worker().map_err(|error| {
                anyhow!("cannot start thread {number}: {}; use fewer", text::cause(&error))
            })?;
        }
        let home = sched_getaffinity(None)?;
        let accounts: Result<Vec<_>> = jobs.into_iter().map(|job| self.prepare(job)).collect();
        sched_setaffinity(None, &home)?;
        let at = self.hand_out(accounts?);
        self.spare.clear();
        Ok(Started { at, workers })
    }

    fn retune(&mut self, stream: usize, iops: f64) {
        for member in &self.members {
            let _ = member.mail.send(Message::Retune { stream, iops });
        }
    }

    fn stop(&mut self) {
        self.hand_out(Vec::new());
    }

    fn collect(&mut self, _: Nanos, into: &mut Vec<Report>) {
        for mut report in self.reports.1.try_iter() {
            if let Some(closing) = &mut report.closing {
                self.open_jobs -= 1;
                self.spare.extend(closing.arena.take());
            }
            into.push(*report);
        }
    }

    fn in_flight(&self) -> u64 {
        self.members.iter().map(|member| u64::from(member.in_flight.0.load(Ordering::Relaxed))).sum()
    }

    fn shut_down(&mut self) {
        // A worker ends when its mailbox closes, and one that is reporting must not wait for a reader.
        self.members.clear();
        self.reports = sync_channel(0);
        self.spare.clear();
    }
}

/// A worker thread's ties to its pool. It is never joined: it may be stuck on a drive.
struct Post {
    mailbox: Receiver<Message>,
    ready: Sender<std::io::Result<()>>,
    in_flight: Arc<InFlight>,
    reports: SyncSender<Box<Report>>,
    owner: Thread,
}

impl Post {
    fn serve<P: Port>(self, port: std::io::Result<P>) {
        let mut port = match port {
            Ok(port) => port,
            Err(error) => return drop(self.ready.send(Err(error))),
        };
        let _ = self.ready.send(Ok(()));
        let mut out = |report: Report| {
            let urgent = report.closing.is_some();
            let _ = self.reports.send(Box::new(report));
            if urgent {
                self.owner.unpark();
            }
        };
        let (mut worker, mut mail_at, mut spinning_since) = (Worker::new(), Nanos::ZERO, None);
        let deliver = |worker: &mut Worker, port: &mut P, mail| match mail {
            Message::Prepare(account, _ready) => worker.prepare(port, account),
            Message::Start(at) => worker.start(at),
            Message::Retune { stream, iops } => worker.retune(port.now(), stream, iops),
        };
        loop {
            let next = worker.step(&mut port, &mut out);
            self.in_flight.0.store(next.in_flight, Ordering::Relaxed);
            if let Some(since) = spinning_since.take() {
                worker.spun(next.now - since);
            }
            let patience = next.wake - next.now - if next.exact { SPIN } else { Nanos::ZERO };
            if next.in_flight == 0 && patience > Nanos::ZERO {
                match self.mailbox.recv_timeout(patience.min(Nanos::MINUTE).into()) {
                    Ok(mail) => deliver(&mut worker, &mut port, mail),
                    Err(RecvTimeoutError::Timeout) => {}
                    Err(RecvTimeoutError::Disconnected) => return,
                }
                continue;
            }
            if !next.worked && (patience == Nanos::ZERO || port.polls()) {
                spinning_since = Some(next.now);
            }
            if let Err(error) = port.exchange(patience) {
                return worker.abort(&mut port, error.raw_os_error().unwrap_or(libc::EIO), &mut out);
            }
            if next.now >= mail_at || patience >= MAIL_INTERVAL {
                mail_at = next.now + MAIL_INTERVAL;
                match self.mailbox.try_recv() {
                    Ok(mail) => deliver(&mut worker, &mut port, mail),
                    Err(TryRecvError::Empty) => {}
                    Err(TryRecvError::Disconnected) => return,
                }
            }
        }
    }
}
