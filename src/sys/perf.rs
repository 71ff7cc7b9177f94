//! Tracepoints' events through perf. Nothing here outlasts its descriptors, so nothing stays on after `kill -9`.

use crate::units::Nanos;
use memmap2::{MmapOptions, MmapRaw};
use perf_event_open_sys::{bindings as perf, ioctls, perf_event_open};
use std::ffi::CString;
use std::io;
use std::mem::offset_of;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::sync::atomic::{AtomicU64, Ordering};

const HEADER_BYTES: usize = 8;
/// With less room than this, an event may not have fitted.
const NEARLY_FULL: u64 = 512;

/// One tracepoint on one processor. It begins switched off.
pub struct PerfEvent(OwnedFd);

fn check(result: i32) -> io::Result<i32> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

impl PerfEvent {
    /// `filter` is in the kernel's language, as `dev == 7`.
    pub fn open(tracepoint: u64, processor: usize, filter: &str) -> io::Result<Self> {
        let mut attributes = perf::perf_event_attr {
            type_: perf::PERF_TYPE_TRACEPOINT,
            size: perf::PERF_ATTR_SIZE_VER3,
            config: tracepoint,
            sample_type: (perf::PERF_SAMPLE_TID
                | perf::PERF_SAMPLE_TIME
                | perf::PERF_SAMPLE_READ
                | perf::PERF_SAMPLE_RAW)
                .into(),
            clockid: libc::CLOCK_MONOTONIC,
            ..Default::default()
        };
        attributes.__bindgen_anon_1.sample_period = 1;
        attributes.set_disabled(1);
        attributes.set_use_clockid(1);
        let filter = CString::new(filter)?;
        // SAFETY: the attributes and the filter outlive the calls, and the descriptor is new.
        unsafe {
            let flags = perf::PERF_FLAG_FD_CLOEXEC.into();
            let descriptor = check(perf_event_open(&mut attributes, -1, processor as i32, -1, flags))?;
            let event = Self(OwnedFd::from_raw_fd(descriptor));
            check(ioctls::SET_FILTER(descriptor, filter.as_ptr().cast_mut()))?;
            Ok(event)
        }
    }

    /// Sends its events to the ring of another on the same processor.
    pub fn share_ring_of(&self, other: &Self) -> io::Result<()> {
        // SAFETY: it takes two descriptors, and no pointer.
        check(unsafe { ioctls::SET_OUTPUT(self.0.as_raw_fd(), other.0.as_raw_fd()) }).map(drop)
    }

    /// How often it has happened while it was on, whether or not each left a sample.
    pub fn count(&self) -> io::Result<u64> {
        let mut count = [0; 8];
        rustix::io::read(&self.0, &mut count)?;
        Ok(u64::from_ne_bytes(count))
    }

    pub fn switch(&self, is_on: bool) {
        let call = if is_on { ioctls::ENABLE } else { ioctls::DISABLE };
        // SAFETY: it takes no pointer. It fails only for a processor that has gone, which has no events.
        unsafe { call(self.0.as_raw_fd(), 0) };
    }
}

pub struct Sample<'a> {
    /// On the monotonic clock.
    pub time: Nanos,
    pub pid: u32,
    /// [`PerfEvent::count`] of its tracepoint, with this one.
    pub count: u64,
    pub event: &'a [u8],
}

#[derive(Default)]
pub struct RingReading {
    /// The kernel says so only once there is room again.
    pub lost_events: u64,
    pub was_full: bool,
}

pub struct PerfRing {
    map: MmapRaw,
    /// Of the events, which follow a page of the kernel's counts.
    start: usize,
    size: usize,
    /// For a record that runs over the end.
    joined: Vec<u8>,
}

fn word(record: &[u8], at: usize) -> u64 {
    record.get(at..).and_then(<[u8]>::first_chunk).map_or(0, |bytes| u64::from_ne_bytes(*bytes))
}

fn half_word(record: &[u8], at: usize) -> u32 {
    record.get(at..).and_then(<[u8]>::first_chunk).map_or(0, |bytes| u32::from_ne_bytes(*bytes))
}

impl PerfRing {
    /// `size` is a power of two.
    pub fn map(event: &PerfEvent, size: usize) -> io::Result<Self> {
        let start = rustix::param::page_size();
        let map = MmapOptions::new().len(start + size).map_raw(&event.0)?;
        Ok(Self { map, start, size, joined: Vec::new() })
    }

    fn counter(&self, offset: usize) -> &AtomicU64 {
        // SAFETY: it is an aligned word of the first page, which the kernel too reads and writes whole.
        unsafe { AtomicU64::from_ptr(self.map.as_mut_ptr().add(offset).cast()) }
    }

    fn head(&self) -> u64 {
        self.counter(offset_of!(perf::perf_event_mmap_page, data_head)).load(Ordering::Acquire)
    }

    fn tail(&self) -> &AtomicU64 {
        self.counter(offset_of!(perf::perf_event_mmap_page, data_tail))
    }

    /// `position` and `len` must lie between the tail and the head.
    fn bytes(&mut self, position: u64, len: usize) -> &[u8] {
        let first = position as usize % self.size;
        let before_end = len.min(self.size - first);
        // SAFETY: both parts are inside the mapping, and the kernel leaves them alone until the tail has passed.
        let (front, back) = unsafe {
            let events = self.map.as_ptr().add(self.start);
            let front = std::slice::from_raw_parts(events.add(first), before_end);
            (front, std::slice::from_raw_parts(events, len - before_end))
        };
        if back.is_empty() {
            return front;
        }
        self.joined = [front, back].concat();
        &self.joined
    }

    pub fn drain(&mut self, mut take: impl FnMut(Sample<'_>)) -> RingReading {
        let mut reading = RingReading::default();
        let first = self.tail().load(Ordering::Relaxed);
        let head = self.head();
        let mut position = first;
        while position < head {
            let header = self.bytes(position, HEADER_BYTES);
            let kind = half_word(header, 0);
            let len = usize::from(u16::from_ne_bytes([header[6], header[7]])).max(HEADER_BYTES);
            let record = self.bytes(position, len);
            match kind {
                // The process, its thread, the time, the count, and the event after its length.
                perf::PERF_RECORD_SAMPLE => take(Sample {
                    pid: half_word(record, 8),
                    time: Nanos(word(record, 16)),
                    count: word(record, 24),
                    event: record.get(36..).unwrap_or_default(),
                }),
                perf::PERF_RECORD_LOST => reading.lost_events += word(record, 16),
                _ => {}
            }
            position += len as u64;
        }
        reading.was_full = self.head() - first + NEARLY_FULL >= self.size as u64;
        self.tail().store(position, Ordering::Release);
        reading
    }
}
