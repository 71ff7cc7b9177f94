//! When each I/O is due. The schedule does not wait for the drive.

use super::job::Job;
use super::offsets::Random;
use super::scheduled_work::ScheduledWork;
use crate::load::{Arrivals, Operation, PerOperation, Stream};
use crate::units::{Nanos, Rate};
use rand_xoshiro::rand_core::{Rng, SeedableRng};

/// The delay that every I/O of late has had, beyond the least of any. A hiccup delays some, and a queue that grows all.
pub struct StandingDelay {
    least: Nanos,
    /// In the window before this one, and in this.
    least_of_late: [Nanos; 2],
    window_end: Nanos,
}

impl StandingDelay {
    const WINDOW: Nanos = Nanos::millis(50);

    pub fn new() -> Self {
        Self { least: Nanos::NEVER, least_of_late: [Nanos::NEVER; 2], window_end: Nanos::ZERO }
    }

    /// `now` is from the start of the schedule, and `response` from due to completed.
    #[inline]
    pub fn add(&mut self, now: Nanos, response: Nanos) {
        if now >= self.window_end {
            self.window_end = now + Self::WINDOW.min(Nanos(now.0 / 4));
            self.least_of_late = [self.least_of_late[1], Nanos::NEVER];
        }
        self.least_of_late[1] = self.least_of_late[1].min(response);
        self.least = self.least.min(response);
    }

    pub fn least_response(&self) -> Nanos {
        self.least
    }

    pub fn delay(&self) -> Nanos {
        self.least_of_late[0].min(self.least_of_late[1]) - self.least
    }
}

/// One worker's share of a stream's schedule: of even arrivals, every `workers`th.
pub struct RateSchedule {
    start: Nanos,
    arrivals: Arrivals,
    workers: u32,
    period_ns: f64,
    /// Its place within a period, among the stream's workers.
    turn: f64,
    /// Due times are counted in periods and not summed in time, so that no error builds up.
    periods: f64,
    due: Nanos,
    weighing: Weighing,
    /// Of each gap, where workers' shares of the work are uneven.
    stretch: f64,
    work: Option<ScheduledWork>,
    /// Its own, so that the gaps have no bearing on which I/Os are drawn.
    random: Random,
}

/// How many places of a schedule an I/O takes. It follows the unit of the rate.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Weighing {
    Alike,
    /// The rate is a bandwidth, and the sizes are mixed, or a pass may end with a short block.
    BySize {
        mean_bytes: f64,
    },
}

impl Weighing {
    pub fn of(stream: &Stream) -> Self {
        let is_bandwidth = stream.rate_iops().is_some() && matches!(stream.rate, Some(Rate::BytesPerS(_)));
        if is_bandwidth && (!stream.has_one_size() || stream.counts_passes()) {
            Self::BySize { mean_bytes: stream.mean_block_bytes() }
        } else {
            Self::Alike
        }
    }

    pub fn places_for(self, bytes: f64) -> f64 {
        match self {
            Self::Alike => 1.0,
            Self::BySize { mean_bytes } => bytes / mean_bytes,
        }
    }
}

impl RateSchedule {
    fn new(iops: f64, arrivals: Arrivals, (worker, workers): (u32, u32), seed: u64) -> Self {
        let periods = if arrivals == Arrivals::Even { f64::from(worker) / f64::from(workers) } else { 0.0 };
        Self {
            start: Nanos::ZERO,
            arrivals,
            workers,
            period_ns: 1e9 * f64::from(workers) / iops,
            periods,
            turn: f64::from(worker) / f64::from(workers),
            due: Nanos::ZERO,
            weighing: Weighing::Alike,
            stretch: 1.0,
            work: None,
            random: Random::seed_from_u64(seed),
        }
    }

    pub fn of_job(iops: f64, job: &Job, seed: u64) -> Self {
        let (worker, workers) = job.rank;
        let turn = job.scheduled_work.map_or(worker, |work| work.turn);
        let mut schedule = Self::new(iops, job.stream.arrivals, (turn, workers), seed);
        schedule.weighing = Weighing::of(&job.stream);
        schedule.work = job.scheduled_work;
        if let Some(work) = job.scheduled_work
            && !work.is_even
        {
            schedule.stretch = schedule.periods_of(work) / (schedule.turn + work.of_worker).max(1.0);
            schedule.periods *= schedule.stretch;
        }
        schedule
    }

    /// Its first I/O comes once so many bytes for each worker have had their time.
    pub fn begin_after(&mut self, bytes: f64) {
        if self.arrivals == Arrivals::Even {
            self.periods = self.weighing.places_for(bytes);
        }
    }

    pub fn begin(&mut self, start: Nanos) {
        self.start = start;
        if self.arrivals == Arrivals::Poisson {
            self.periods += self.random_gap(1.0);
        }
        self.set_due();
    }

    fn go_on_at(&mut self, due: Nanos) {
        self.start = due;
        self.periods = 0.0;
        self.set_due();
    }

    fn periods_of(&self, work: ScheduledWork) -> f64 {
        work.of_stream / f64::from(self.workers)
    }

    /// When the whole stream's work is due to be done, if that is known.
    pub fn planned_end(&self) -> Option<Nanos> {
        Some(self.start + Nanos((self.periods_of(self.work?) * self.period_ns + 0.5) as u64))
    }

    /// Its work has all been issued. What is due from now on is the end of the schedule.
    pub fn finish(&mut self) {
        self.due = self.planned_end().unwrap_or(self.due);
    }

    /// In periods. With so many arrivals to come in a known time, the next is the first of as many that fall anywhere in it.
    fn random_gap(&mut self, places: f64) -> f64 {
        let uniform = ((self.random.next_u64() >> 11) + 1) as f64 / 2f64.powi(53);
        match self.work {
            Some(work) if work.is_exact => {
                let share_of_time_left = -(uniform.ln() * places / work.of_worker.max(places)).exp_m1();
                (self.periods_of(work) - self.periods) * share_of_time_left
            }
            _ => -uniform.ln() * places,
        }
    }

    /// How long a stream that has run for so long would still wait for its next I/O. Without that, each pause would add one.
    pub fn wait_after(&self, elapsed: Nanos, job: &Job) -> Nanos {
        if elapsed == Nanos::ZERO {
            return Nanos::ZERO;
        }
        if self.work.is_some_and(|work| work.of_stream == 0.0) {
            return job.rhythm.schedule_left;
        }
        let period_ns = self.period_ns / f64::from(self.workers);
        if self.weighing != Weighing::Alike {
            let time_for = |bytes: u64| Nanos((self.weighing.places_for(bytes as f64) * period_ns) as u64);
            let earned = time_for(job.done_bytes_of_stream).scaled(job.stream.ios_for_each_of_work());
            return (earned - elapsed).min(time_for(job.stream.block.0));
        }
        if self.arrivals != Arrivals::Even {
            return Nanos::ZERO;
        }
        // An I/O that was due at the very instant of a pause has been issued.
        let periods = (elapsed.0 as f64 / period_ns + 1e-6).floor() + 1.0;
        Nanos((periods * period_ns) as u64) - elapsed
    }

    /// A backlog is dropped, since it belongs to the old rate, and so is the time planned for the work. Workers keep their turns.
    pub fn retune(&mut self, now: Nanos, iops: f64) {
        self.work = None;
        self.stretch = 1.0;
        let share_to_wait = ((self.due - now).0 as f64 / self.period_ns).min(1.0);
        self.period_ns = 1e9 * f64::from(self.workers) / iops;
        self.start = now;
        self.periods = if self.due > now { share_to_wait } else { self.turn };
        self.set_due();
    }

    fn next_due(&self) -> Nanos {
        self.start + Nanos((self.periods * self.period_ns + 0.5) as u64)
    }

    fn set_due(&mut self) {
        self.due = self.next_due();
    }

    #[inline]
    pub fn due(&self) -> Nanos {
        self.due
    }

    #[inline]
    pub fn advance(&mut self, bytes: f64) {
        let places = self.weighing.places_for(bytes);
        if let Some(work) = &mut self.work {
            work.of_worker -= places;
        }
        self.periods += match self.arrivals {
            Arrivals::Even => places * self.stretch,
            Arrivals::Poisson => self.random_gap(places),
        };
        self.set_due();
    }

    pub fn places_in(&self, time: Nanos) -> u64 {
        (time.0 as f64 / self.period_ns).round() as u64
    }

    /// I/Os overdue, which is a count and takes no memory. For Poisson arrivals it is the expected count.
    pub fn backlog(&self, now: Nanos) -> u64 {
        let overdue = ((now - self.next_due()).0 as f64 / self.period_ns) as u64;
        self.work.map_or(overdue, |work| overdue.min(work.of_worker as u64))
    }
}

/// One worker's share of a stream's caps: each operation that it does, with its schedule if it has a cap.
pub struct OperationCaps(Vec<(Operation, Option<RateSchedule>)>);

impl OperationCaps {
    pub fn of(job: &Job, seeds: &mut Random) -> Option<Self> {
        let stream = &job.stream;
        if !stream.has_caps() {
            return None;
        }
        let mut schedules = Vec::new();
        for (operation, cap) in stream.caps.iter().filter(|(operation, _)| stream.does(*operation)) {
            let mean_bytes = stream.mean_bytes_of(operation);
            let mut schedule = None;
            if let Some(cap) = cap {
                let mut own =
                    RateSchedule::new(cap.iops(mean_bytes), stream.arrivals, job.rank, seeds.next_u64());
                if matches!(cap, Rate::BytesPerS(_)) {
                    own.weighing = Weighing::BySize { mean_bytes };
                }
                schedule = Some(own);
            }
            schedules.push((operation, schedule));
        }
        Some(Self(schedules))
    }

    /// `waits` are what was left of their gaps at a pause.
    pub fn begin(&mut self, start: Nanos, waits: PerOperation<Option<Nanos>>) {
        for (operation, schedule) in &mut self.0 {
            match (schedule, waits[*operation]) {
                (Some(schedule), Some(wait)) => schedule.go_on_at(start + wait),
                (Some(schedule), None) => schedule.begin(start),
                (None, _) => {}
            }
        }
    }

    pub fn waits(&self, now: Nanos) -> PerOperation<Option<Nanos>> {
        let mut waits = PerOperation::default();
        for (operation, schedule) in &self.0 {
            waits[*operation] = schedule.as_ref().map(|schedule| schedule.due() - now);
        }
        waits
    }

    fn opens_at(schedule: Option<&RateSchedule>) -> Nanos {
        schedule.map_or(Nanos::ZERO, RateSchedule::due)
    }

    /// When some operation is next under its cap.
    pub fn next_opening(&self) -> Nanos {
        self.0.iter().map(|(_, schedule)| Self::opens_at(schedule.as_ref())).min().unwrap_or_default()
    }

    /// The operation that was drawn, or another if that one is at its cap.
    pub fn choose(&self, drawn: Operation, now: Nanos) -> Option<Operation> {
        let mut other = None;
        for (operation, schedule) in &self.0 {
            if Self::opens_at(schedule.as_ref()) > now {
                continue;
            }
            if *operation == drawn {
                return Some(drawn);
            }
            other = Some(*operation);
        }
        other
    }

    pub fn count(&mut self, issued: Operation, bytes: u32) {
        if let Some((_, Some(schedule))) = self.0.iter_mut().find(|(operation, _)| *operation == issued) {
            schedule.advance(bytes.into());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn due_times(iops: f64, arrivals: Arrivals, workers: u32, until: Nanos) -> Vec<u64> {
        let mut times = Vec::new();

        for worker in 0..workers {
            let mut schedule = RateSchedule::new(iops, arrivals, (worker, workers), worker.into());
            schedule.begin(Nanos::ZERO);
            while schedule.due() < until {
                times.push(schedule.due().0);
                schedule.advance(0.0);
            }
        }
        times.sort_unstable();
        times
    }

    #[test]
    fn poisson_gaps_are_exponential() {
        let times = due_times(10_000.0, Arrivals::Poisson, 3, Nanos::secs(10));
        let longer_than_mean = times.windows(2).filter(|pair| pair[1] - pair[0] > 100_000).count();
        assert!((times.len() as f64 / 1e5 - 1.0).abs() < 0.01);
        assert!((longer_than_mean as f64 / times.len() as f64 - (-1f64).exp()).abs() < 0.01);
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(64))]

        #[test]
        fn even_arrivals_are_exact_and_evenly_spread_over_any_threads(iops in 1u32..5000, workers in 1u32..17) {
            let times = due_times(iops.into(), Arrivals::Even, workers, Nanos::secs(10));
            prop_assert_eq!(times.len() as u32, iops * 10);
            prop_assert!(times.windows(2).all(|pair| ((pair[1] - pair[0]) as f64 - 1e9 / f64::from(iops)).abs() < 2.0));
        }
    }
}
