//! Unsigned LEB128, in which histograms, traces and format 1's totals are stored.

pub fn put(out: &mut Vec<u8>, value: impl Into<u128>) {
    let mut value = value.into();
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

/// Takes one number off the front.
pub fn take<T: TryFrom<u128>>(bytes: &mut &[u8]) -> Option<T> {
    let number = bytes.split_off(..=bytes.iter().position(|byte| byte & 0x80 == 0)?)?;
    number.iter().rev().fold(0u128, |value, byte| value << 7 | u128::from(byte & 0x7f)).try_into().ok()
}
