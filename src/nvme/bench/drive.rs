//! A drive's side of the admin commands. Like most real ones, it logs each command that it refuses.

use std::collections::{BTreeMap, VecDeque};

const INVALID_FIELD: u16 = 0x002;
const INVALID_LOG: u16 = 0x109;
const ACCESS_DENIED: u16 = 0x286;
const OCP_GUID: [u8; 16] =
    [0xc5, 0xaf, 0x10, 0x28, 0xea, 0xbf, 0xf2, 0xa4, 0x9c, 0x4f, 0x6f, 0x7c, 0xc9, 0x14, 0xd5, 0xaf];
const ERRORS_HELD: usize = 8;

/// A page, or the status with which it was refused.
pub type Answer = Result<Vec<u8>, u16>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum FormatBehaviour {
    #[default]
    Erases,
    Refuses,
    /// It reports success, and leaves the data.
    Pretends,
    StopsHalfway,
}

#[derive(Default)]
pub struct BenchDrive {
    pub vendor: u16,
    pub has_apst: bool,
    pub lists_logs: bool,
    pub formats_all: bool,
    pub format: FormatBehaviour,
    pub other_namespaces: u32,
    /// Of 512 in all. `None` keeps no count.
    pub blocks_in_use: Option<u64>,
    /// Each optional log that it has, with the UUID index that it must be asked under.
    pub logs: BTreeMap<u8, u8>,
    pub uuids: Vec<[u8; 16]>,
    pub host_bytes: u64,
    pub media_bytes: u64,
    pub over_iops_limit_us: u64,
    /// One for each SMART reading to come. After them it is at 40 °C.
    pub temperatures_c: VecDeque<u16>,
    /// Bytes to put in the SMART page, by offset.
    pub smart: Vec<(usize, Vec<u8>)>,
    /// Each is the first byte of a result, and its hours. Newest first.
    pub self_tests: Vec<(u8, u64)>,
    /// Oldest first: each one's queue, status and LBA.
    pub errors: Vec<(u16, u16, u64)>,
    /// States 0 to 2 are operational, and 3 is not.
    pub working_state: u32,
    pub is_asleep: bool,
    pub ignores_power_state: bool,
    pub cache_is_off: bool,
}

fn put(page: &mut [u8], at: usize, bytes: &[u8]) {
    page[at..at + bytes.len()].copy_from_slice(bytes);
}

impl BenchDrive {
    pub const SERIAL: &str = "BENCH12345";

    /// It has these logs, under no UUID.
    pub fn of_vendor(vendor: u16, logs: &[u8]) -> Self {
        Self { vendor, logs: logs.iter().map(|log| (*log, 0)).collect(), ..Self::default() }
    }

    fn refuse(&mut self, status: u16) -> Answer {
        self.errors.push((0, status, 0));
        Err(status)
    }

    pub fn identify(&mut self, list: u64) -> Answer {
        let mut page = vec![0; 4096];
        match list {
            0x00 => {
                put(&mut page, 0, &512u64.to_le_bytes());
                put(&mut page, 8, &512u64.to_le_bytes());
                put(&mut page, 16, &self.blocks_in_use.unwrap_or(512).to_le_bytes());
                page[25] = 1;
                page[26] = 1;
                page[102] = self.logs.contains_key(&0x09).into();
                put(&mut page, 120, b"eui-64..");
                put(&mut page, 128, &[0, 0, 12, 0, 0, 0, 9, 0]);
            }
            0x01 => self.identify_controller(&mut page),
            0x10 => {
                for index in 0..=self.other_namespaces {
                    put(&mut page, index as usize * 4, &(index + 1).to_le_bytes());
                }
            }
            0x17 if !self.uuids.is_empty() => {
                for (index, uuid) in self.uuids.iter().enumerate() {
                    put(&mut page, 48 + index * 32, uuid);
                }
            }
            _ => return self.refuse(INVALID_FIELD),
        }
        Ok(page)
    }

    fn identify_controller(&self, page: &mut [u8]) {
        put(page, 0, &self.vendor.to_le_bytes());
        put(page, 4, format!("{:20}{:40}{:8}", Self::SERIAL, "Bench drive", "1.0").as_bytes());
        put(page, 80, &0x0001_0400u32.to_le_bytes());
        page[96] = u8::from(self.logs.contains_key(&0x09)) << 4;
        page[97] = u8::from(!self.uuids.is_empty()) << 1;
        page[256] = 0b1010 | u8::from(self.logs.contains_key(&0x06)) << 4;
        page[261] = u8::from(self.lists_logs) << 5;
        page[262] = ERRORS_HELD as u8 - 1;
        page[263] = 3;
        page[265] = self.has_apst.into();
        put(page, 266, &343u16.to_le_bytes());
        put(page, 268, &353u16.to_le_bytes());
        page[516] = 32;
        page[524] = self.formats_all.into();
        page[525] = 1;
        put(page, 768, format!("nqn.2014.08.org.nvmexpress:{}", Self::SERIAL).as_bytes());
        for (state, centiwatts) in [900u16, 600, 400, 5].into_iter().enumerate() {
            put(page, 2048 + state * 32, &centiwatts.to_le_bytes());
        }
        page[2048 + 3 * 32 + 3] = 2;
    }

    pub fn log(&mut self, id: u8, uuid_index: u8, len: usize) -> Answer {
        let is_there = matches!(id, 0x01 | 0x02) || (id == 0 && self.lists_logs);
        if !is_there && self.logs.get(&id) != Some(&uuid_index) {
            return self.refuse(INVALID_LOG);
        }
        let mut page = vec![0; 4096];
        match id {
            0x00 => {
                for (id, _) in self.logs.iter().filter(|(_, uuid_index)| **uuid_index == 0) {
                    page[usize::from(*id) * 4] = 1;
                }
            }
            0x01 => self.error_log(&mut page),
            0x02 => self.smart_log(&mut page),
            0x06 => {
                for slot in 0..20 {
                    let (result, hours) = self.self_tests.get(slot).copied().unwrap_or((0x0f, 0));
                    page[4 + slot * 28] = result;
                    put(&mut page, 8 + slot * 28, &hours.to_le_bytes());
                }
            }
            0x09 => {
                put(&mut page, 64, &self.host_bytes.div_ceil(1_000_000_000).to_le_bytes());
                put(&mut page, 80, &self.media_bytes.div_ceil(1_000_000_000).to_le_bytes());
            }
            0xc0 => {
                put(&mut page, 0, &self.media_bytes.to_le_bytes());
                put(&mut page, 300, Self::SERIAL.as_bytes());
                put(&mut page, 496, &OCP_GUID);
            }
            0xca => {
                for (at, item, bytes) in [(132, 0xf4, self.media_bytes), (144, 0xf5, self.host_bytes)] {
                    page[at] = item;
                    put(&mut page, at + 5, &(bytes >> 25).to_le_bytes()[..6]);
                }
            }
            _ => {
                put(&mut page, 0, &0x3c23_b510u32.to_le_bytes());
                put(&mut page, 56, &self.over_iops_limit_us.to_le_bytes());
            }
        }
        page.truncate(len);
        Ok(page)
    }

    fn error_log(&self, page: &mut [u8]) {
        let newest = self.errors.iter().enumerate().rev().take(ERRORS_HELD);
        for (entry, (index, (queue, status, lba))) in page.chunks_mut(64).zip(newest) {
            put(entry, 0, &(index as u64 + 1).to_le_bytes());
            put(entry, 8, &queue.to_le_bytes());
            // With "do not retry" above it, and the phase tag below.
            put(entry, 12, &(0x8001 | status << 1).to_le_bytes());
            put(entry, 16, &lba.to_le_bytes());
            entry[24] = 1;
        }
    }

    fn smart_log(&mut self, page: &mut [u8]) {
        put(page, 1, &(self.temperatures_c.pop_front().unwrap_or(40) + 273).to_le_bytes());
        page[3] = 100;
        page[4] = 10;
        put(page, 48, &self.host_bytes.div_ceil(512_000).to_le_bytes());
        put(page, 176, &(self.errors.len() as u64).to_le_bytes());
        for (at, bytes) in &self.smart {
            put(page, *at, bytes);
        }
    }

    pub fn feature(&mut self, id: u64) -> Result<u32, u16> {
        match id {
            0x02 if self.is_asleep => Ok(3),
            0x02 => Ok(self.working_state),
            0x06 => Ok((!self.cache_is_off).into()),
            0x0c if self.has_apst => Ok(1),
            _ => self.refuse(INVALID_FIELD).map(|_| 0),
        }
    }

    pub fn set_feature(&mut self, id: u64, value: u32) -> Answer {
        match (id, value) {
            (0x02, _) if self.ignores_power_state => {}
            (0x02, 3) => self.is_asleep = true,
            (0x02, 0..3) => {
                self.working_state = value;
                self.is_asleep = false;
            }
            (0x06, _) => self.cache_is_off = value == 0,
            _ => return self.refuse(INVALID_FIELD),
        }
        Ok(Vec::new())
    }

    pub fn format(&mut self, blocks: &str) -> Answer {
        match self.format {
            FormatBehaviour::Refuses => return self.refuse(ACCESS_DENIED),
            FormatBehaviour::Erases => std::fs::write(blocks, vec![0; super::BLOCKS_BYTES]).unwrap(),
            FormatBehaviour::Pretends => {}
            FormatBehaviour::StopsHalfway => {
                let mut bytes = std::fs::read(blocks).unwrap();
                bytes[..super::BLOCKS_BYTES / 2].fill(0);
                std::fs::write(blocks, bytes).unwrap();
            }
        }
        Ok(Vec::new())
    }
}
