//! Workers on threads, in real time.

use super::account::Account;
use super::arena::Arena;
use super::blocking::Blocking;
use super::job::{self, Job};
use super::null::Null;
use super::port::Port;
use super::ring::{LONGEST_WAIT, Ring, RingOptions};
use super::worker::Worker;
use super::{Engine, Order, Report, Started};
use crate::units::{Bytes, Nanos, text};
use anyhow::{Result, anyhow};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, TryRecvError, channel};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

/// Waking from sleep is tens of microseconds late, so the last of the way to a due time is spun.
const SPIN: Nanos = Nanos::micros(60);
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
            Self::Within(cpus) => cpus.iter().for_each(|cpu| set.set(*cpu)),
            Self::Pinned(cpus, first) => set.set(cpus[(first + worker) % cpus.len()]),
        }
        // The list was checked against the processors allowed.
        let _ = sched_setaffinity(None, &set);
    }
}

enum Mail {
    /// The sender is dropped when the worker is ready.
    Prepare(Option<Box<Account>>, Sender<()>),
    Start(Nanos),
}

/// On a cache line of its own, since its worker writes it at every step.
#[derive(Default)]
#[repr(align(128))]
struct InFlight(AtomicU32);

struct Member {
    mail: Sender<Mail>,
    in_flight: Arc<InFlight>,
}

pub struct Crew {
    backend: Backend,
    placement: Placement,
    epoch: Instant,
    /// Woken when a worker finishes.
    owner: Thread,
    members: Vec<Member>,
    reports: (Sender<Report>, Receiver<Report>),
    open_jobs: usize,
    spare: Vec<Arena>,
}

impl Crew {
    pub fn new(backend: Backend, placement: Placement, epoch: Instant) -> Self {
        let (owner, reports) = (thread::current(), channel());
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

    fn hire(&mut self) -> std::io::Result<()> {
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
    fn equip(&mut self, job: Job) -> Result<Box<Account>> {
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
        Ok(Box::new(Account::new(job, arena)))
    }
}

impl Engine for Crew {
    fn now(&self) -> Nanos {
        self.epoch.elapsed().into()
    }

    fn start(&mut self, order: &Order) -> Result<Started> {
        let jobs = job::deal(order, self.backend == Backend::Blocking)?;
        let workers = jobs.len();
        while self.members.len() < workers {
            let number = self.members.len() + 1;
            self.hire().map_err(|error| {
                anyhow!("cannot start thread {number}: {}; use fewer", text::cause(&error))
            })?;
        }
        let home = sched_getaffinity(None)?;
        let accounts: Result<Vec<_>> = jobs.into_iter().map(|job| self.equip(job)).collect();
        sched_setaffinity(None, &home)?;
        let (mut accounts, (busy, all_ready)) = (accounts?.into_iter(), channel());
        self.members
            .iter()
            .for_each(|member| drop(member.mail.send(Mail::Prepare(accounts.next(), busy.clone()))));
        drop(busy);
        // A worker that is stuck in the kernel is not waited for.
        let _ = all_ready.recv_timeout(Duration::from_millis(if self.open_jobs > 0 { 25 } else { 1000 }));
        // Far enough ahead for every worker to hear of it first, so that all change at one instant.
        let lead = if self.open_jobs > 0 { LONGEST_WAIT } else { Nanos::ZERO }
            + Nanos::micros(1000 + 20 * workers as u64);
        let at = self.now() + lead;
        self.members.iter().for_each(|member| drop(member.mail.send(Mail::Start(at))));
        self.open_jobs += workers;
        self.spare.clear();
        Ok(Started { at, workers })
    }

    fn collect(&mut self, _: Nanos, into: &mut Vec<Report>) {
        for mut report in self.reports.1.try_iter() {
            if let Some(closing) = &mut report.closing {
                self.open_jobs -= 1;
                self.spare.extend(closing.arena.take());
            }
            into.push(report);
        }
    }

    fn in_flight(&self) -> u64 {
        self.members.iter().map(|member| u64::from(member.in_flight.0.load(Ordering::Relaxed))).sum()
    }
}

/// A worker thread's ties to its crew. It is never joined: it may be stuck on a drive.
struct Post {
    mailbox: Receiver<Mail>,
    ready: Sender<std::io::Result<()>>,
    in_flight: Arc<InFlight>,
    reports: Sender<Report>,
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
            let _ = self.reports.send(report);
            if urgent {
                self.owner.unpark();
            }
        };
        let (mut worker, mut mail_at, mut spinning_since) = (Worker::new(), Nanos::ZERO, None);
        let deliver = |worker: &mut Worker, port: &mut P, mail| match mail {
            Mail::Prepare(account, _ready) => worker.prepare(port, account),
            Mail::Start(at) => worker.start(at),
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
