//! An interval's totals as format 2 stores them: a Protocol Buffers message, [`StoredTotals`].
//! Each field of bytes is a [packed histogram](Histogram::pack). [`StreamStats`] and [`Gauges`] say what the figures are.
//!
//! A new figure takes a number that has never been used. Older readers then skip it, and older sessions read as
//! having none of it.

use crate::load::PerOperation;
use crate::stats::{CpuModes, DepthTime, Gauge, Gauges, Histogram, OperationStats, StreamStats, Totals};
use crate::units::Nanos;
use prost::Message;

#[derive(Message)]
struct StoredTotals {
    #[prost(message, repeated, tag = "1")]
    streams: Vec<StoredStream>,
    #[prost(message, tag = "2")]
    iops: Option<StoredGauge>,
    #[prost(message, tag = "3")]
    temperature_c: Option<StoredGauge>,
    #[prost(message, tag = "4")]
    power_w: Option<StoredGauge>,
    #[prost(message, tag = "5")]
    host_cpu_pct: Option<StoredGauge>,
    #[prost(message, tag = "6")]
    host_memory_pct: Option<StoredGauge>,
    #[prost(message, tag = "7")]
    io_pressure_pct: Option<StoredGauge>,
    #[prost(message, tag = "8")]
    write_amplification: Option<StoredGauge>,
}

#[derive(Message)]
struct StoredGauge {
    #[prost(uint32, tag = "1")]
    count: u32,
    #[prost(double, tag = "2")]
    sum: f64,
    /// Left out for one reading, which is its own least and greatest.
    #[prost(double, optional, tag = "3")]
    min: Option<f64>,
    #[prost(double, optional, tag = "4")]
    max: Option<f64>,
}

#[derive(Message)]
struct StoredStream {
    #[prost(message, tag = "1")]
    read: Option<StoredOperation>,
    #[prost(message, tag = "2")]
    write: Option<StoredOperation>,
    #[prost(bytes, tag = "3")]
    flush_latency: Vec<u8>,
    #[prost(uint64, tag = "4")]
    discards: u64,
    #[prost(uint64, tag = "5")]
    errors: u64,
    #[prost(uint64, tag = "6")]
    depth_ns: u64,
    #[prost(uint64, tag = "7")]
    cpu_ns: u64,
    #[prost(uint64, tag = "8")]
    sampled: u64,
    #[prost(uint64, tag = "9")]
    blank: u64,
    #[prost(uint64, tag = "10")]
    verified_bytes: u64,
    #[prost(uint64, tag = "11")]
    bad_blocks: u64,
    #[prost(uint64, tag = "12")]
    kernel_worker_ns: u64,
    #[prost(message, tag = "13")]
    trim: Option<StoredOperation>,
    #[prost(uint64, tag = "14")]
    absent_ns: u64,
    #[prost(uint64, tag = "15")]
    user_ns: u64,
    #[prost(uint64, tag = "16")]
    system_ns: u64,
    #[prost(uint64, tag = "17")]
    lag_ns: u64,
    #[prost(uint64, tag = "18")]
    folded: u64,
    #[prost(uint64, tag = "19")]
    resized: u64,
    #[prost(uint64, tag = "20")]
    due_ios: u64,
    #[prost(uint64, tag = "21")]
    late_ios: u64,
    #[prost(uint64, tag = "22")]
    blank_bytes: u64,
}

#[derive(Message)]
struct StoredOperation {
    #[prost(uint64, tag = "1")]
    bytes: u64,
    #[prost(bytes, tag = "2")]
    latency: Vec<u8>,
    #[prost(bytes, tag = "3")]
    response: Vec<u8>,
    #[prost(bool, tag = "4")]
    is_count_estimated: bool,
}

pub fn pack(totals: &Totals) -> Vec<u8> {
    let gauges = &totals.gauges;
    let stored = StoredTotals {
        streams: totals.streams.iter().map(pack_stream).collect(),
        iops: pack_gauge(gauges.iops),
        temperature_c: pack_gauge(gauges.temperature_c),
        power_w: pack_gauge(gauges.power_w),
        host_cpu_pct: pack_gauge(gauges.host_cpu_pct),
        host_memory_pct: pack_gauge(gauges.host_memory_pct),
        io_pressure_pct: pack_gauge(gauges.io_pressure_pct),
        write_amplification: pack_gauge(gauges.write_amplification),
    };
    stored.encode_to_vec()
}

fn pack_gauge(Gauge { count, sum, min, max }: Gauge) -> Option<StoredGauge> {
    match count {
        0 => None,
        1 => Some(StoredGauge { count, sum, min: None, max: None }),
        _ => Some(StoredGauge { count, sum, min: Some(min), max: Some(max) }),
    }
}

fn pack_stream(tally: &StreamStats) -> StoredStream {
    let PerOperation { read, write, trim } = &tally.operations;
    StoredStream {
        read: pack_operation(read),
        write: pack_operation(write),
        trim: pack_operation(trim),
        absent_ns: tally.absent.0,
        flush_latency: tally.flush.pack(),
        discards: tally.discards,
        errors: tally.errors,
        // A row is a minute at most, so this fits.
        depth_ns: tally.depth_time.ns as u64,
        cpu_ns: tally.cpu_time.0,
        user_ns: tally.cpu_modes.user.0,
        system_ns: tally.cpu_modes.system.0,
        sampled: tally.sampled,
        blank: tally.blank,
        blank_bytes: tally.blank_bytes,
        verified_bytes: tally.verified_bytes,
        bad_blocks: tally.bad_blocks,
        kernel_worker_ns: tally.kernel_worker_time.0,
        lag_ns: tally.lag.0,
        folded: tally.folded,
        resized: tally.resized,
        due_ios: tally.due_ios,
        late_ios: tally.late_ios,
    }
}

fn pack_operation(stats: &OperationStats) -> Option<StoredOperation> {
    if *stats == OperationStats::default() {
        return None;
    }
    Some(StoredOperation {
        bytes: stats.bytes,
        latency: stats.latency.pack(),
        response: stats.response.pack(),
        is_count_estimated: stats.is_count_estimated,
    })
}

/// `None` if the bytes are damaged.
pub fn unpack(span: Nanos, bytes: &[u8]) -> Option<Totals> {
    let stored = StoredTotals::decode(bytes).ok()?;
    let gauges = Gauges {
        iops: unpack_gauge(stored.iops)?,
        temperature_c: unpack_gauge(stored.temperature_c)?,
        power_w: unpack_gauge(stored.power_w)?,
        host_cpu_pct: unpack_gauge(stored.host_cpu_pct)?,
        host_memory_pct: unpack_gauge(stored.host_memory_pct)?,
        io_pressure_pct: unpack_gauge(stored.io_pressure_pct)?,
        write_amplification: unpack_gauge(stored.write_amplification)?,
    };
    let streams = stored.streams.into_iter().map(unpack_stream).collect::<Option<_>>()?;
    Some(Totals { span, streams, gauges })
}

fn unpack_gauge(stored: Option<StoredGauge>) -> Option<Gauge> {
    let StoredGauge { count, sum, min, max } = stored.unwrap_or_default();
    let gauge = Gauge { count, sum, min: min.unwrap_or(sum), max: max.unwrap_or(sum) };
    [gauge.sum, gauge.min, gauge.max].into_iter().all(f64::is_finite).then_some(gauge)
}

fn unpack_stream(stored: StoredStream) -> Option<StreamStats> {
    Some(StreamStats {
        operations: PerOperation {
            read: unpack_operation(stored.read)?,
            write: unpack_operation(stored.write)?,
            trim: unpack_operation(stored.trim)?,
        },
        absent: Nanos(stored.absent_ns),
        flush: Histogram::unpack(&stored.flush_latency)?,
        discards: stored.discards,
        errors: stored.errors,
        depth_time: DepthTime::of(Nanos(stored.depth_ns)),
        cpu_time: Nanos(stored.cpu_ns),
        cpu_modes: CpuModes { user: Nanos(stored.user_ns), system: Nanos(stored.system_ns) },
        sampled: stored.sampled,
        blank: stored.blank,
        blank_bytes: stored.blank_bytes,
        verified_bytes: stored.verified_bytes,
        bad_blocks: stored.bad_blocks,
        kernel_worker_time: Nanos(stored.kernel_worker_ns),
        lag: Nanos(stored.lag_ns),
        folded: stored.folded,
        resized: stored.resized,
        due_ios: stored.due_ios,
        late_ios: stored.late_ios,
    })
}

fn unpack_operation(stored: Option<StoredOperation>) -> Option<OperationStats> {
    let StoredOperation { bytes, latency, response, is_count_estimated } = stored.unwrap_or_default();
    Some(OperationStats {
        bytes,
        latency: Histogram::unpack(&latency)?,
        response: Histogram::unpack(&response)?,
        is_count_estimated,
    })
}
