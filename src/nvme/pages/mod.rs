//! Decoders for the binary pages. Offsets follow libnvme's type definitions, and nvme-cli's for vendors' logs.
//!
//! Each takes a page of its full length, which [`NvmeCli::read`](super::NvmeCli::read) has checked.

mod amazon;
mod errors;
mod identify;
mod media;
mod self_test;
mod smart;

pub use amazon::AmazonLimits;
pub use errors::{ErrorClass, ErrorEntry, status_name};
pub use identify::{
    ControllerIdentity, NamespaceIdentity, PowerState, blank_controller_ids, blank_namespace_ids,
    count_namespaces, uuid_index,
};
pub use media::{MediaSource, MediaWrites, OcpLog};
pub use self_test::{SelfTest, SelfTestKind, SelfTestResult};
pub use smart::{DATA_UNIT_BYTES, SmartLog, WARNING_OF_RELIABILITY, WARNING_OF_TEMPERATURE, warning_words};

use crate::units::Celsius;

/// A little-endian number of up to 16 bytes, which stops at the largest `u64`.
fn number(page: &[u8], at: usize, len: usize) -> u64 {
    let mut bytes = [0; 16];
    bytes[..len].copy_from_slice(&page[at..at + len]);
    u128::from_le_bytes(bytes).try_into().unwrap_or(u64::MAX)
}

/// NVMe gives whole kelvin, and 0 for a sensor that is absent.
fn kelvin(page: &[u8], at: usize) -> Option<Celsius> {
    let kelvin = number(page, at, 2);
    let celsius = kelvin as f64 - 273.0;
    (kelvin != 0 && celsius < 300.0).then_some(Celsius(celsius))
}

/// From log 00h, which has four bytes for each log.
pub fn lists_log(list: &[u8], log_id: u8) -> bool {
    list[usize::from(log_id) * 4] & 1 == 1
}

#[cfg(test)]
mod tests;
