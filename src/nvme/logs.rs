//! Which of the optional logs a drive has.
//!
//! A drive counts each request for a log that it lacks as an error, for the rest of its life. So a log is asked for
//! only if the drive lists it, or its maker is known to have it, and one that is refused is not asked for again.

use super::pages::{self, AmazonLimits, ControllerIdentity, MediaSource, MediaWrites, OcpLog};
use super::{NvmeCli, Page};

const INTEL: u16 = 0x8086;
const SOLIDIGM: u16 = 0x025e;
const AMAZON: u16 = 0x1d0f;
/// The PCI vendors that make drives to the OCP's specification.
const OCP_VENDORS: [u16; 13] = [
    INTEL, SOLIDIGM, 0x144d, // Samsung
    0x1344, // Micron
    0x1e0f, // Kioxia
    0x1c5c, // SK hynix
    0x1b96, // Western Digital
    0x15b7, // SanDisk
    0x1bb1, // Seagate
    0x1dc5, // FADU
    0x1e3b, // DapuStor
    0xcc53, // ScaleFlux
    0x1b36, // QEMU
];
const OCP_UUID: u128 = 0xc194_d55b_e094_4794_a21d_2999_8f56_be6f;
const SOLIDIGM_UUID: u128 = 0x9619_586e_c11b_43ad_aaaa_6541_87f6_bbb2;

/// A log that counts the bytes written to the media.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MediaLog {
    pub page: Page,
    source: MediaSource,
}

impl MediaLog {
    /// `smart_written_bytes` stands for the host's writes in a log that has no count of them.
    pub fn decode(self, bytes: &[u8], smart_written_bytes: u64) -> Option<MediaWrites> {
        match self.source {
            MediaSource::Endurance => MediaWrites::of_endurance_log(bytes),
            MediaSource::Intel => MediaWrites::of_intel_log(bytes),
            _ => Some(MediaWrites::of_ocp_log(&OcpLog::decode(bytes)?, smart_written_bytes)),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct OptionalLogs {
    /// It answered for log 00h.
    pub has_list: bool,
    /// The finest that the drive has.
    pub media: Option<MediaLog>,
    pub amazon: Option<Page>,
}

impl OptionalLogs {
    pub fn find(nvme: &NvmeCli, identity: &ControllerIdentity, namespace_id: u32) -> Self {
        let listed = if identity.lists_logs { nvme.read(Page::SupportedLogs).ok() } else { None };
        let has = |log_id: u8, is_likely: bool| match &listed {
            Some(list) => pages::lists_log(list, log_id),
            None => is_likely,
        };
        let uuids = if identity.has_uuid_list { nvme.read(Page::UuidList).ok() } else { None };
        let index_of = |uuid| pages::uuid_index(uuids.as_ref()?, uuid);
        // The makers' consumer drives have none of their logs, and are known by APST.
        let is_for_servers = !identity.has_apst;
        let answers = |page, source| {
            let log = MediaLog { page, source };
            log.decode(&nvme.read(page).ok()?, 0).map(|_| log)
        };

        let mut logs = Self { has_list: listed.is_some(), ..Self::default() };
        if identity.vendor == AMAZON && has(0xd0, true) {
            let page = Page::Amazon { namespace: namespace_id };
            if nvme.read(page).is_ok_and(|bytes| AmazonLimits::decode(&bytes).is_some()) {
                logs.amazon = Some(page);
            }
        }
        // A drive lists the logs of one UUID only, so naming the OCP's is as good as listing its log.
        let ocp_index = index_of(OCP_UUID);
        if ocp_index.is_some() || has(0xc0, is_for_servers && OCP_VENDORS.contains(&identity.vendor)) {
            logs.media = answers(Page::Ocp { uuid_index: ocp_index.unwrap_or(0) }, MediaSource::Ocp);
        }
        // Other makers have other things under this number.
        if logs.media.is_none() && [INTEL, SOLIDIGM].contains(&identity.vendor) && has(0xca, is_for_servers) {
            let uuid_index = index_of(SOLIDIGM_UUID).unwrap_or(0);
            logs.media = answers(Page::Intel { uuid_index }, MediaSource::Intel);
        }
        if logs.media.is_none()
            && identity.has_endurance_groups
            && has(0x09, true)
            && let Some(group) = nvme.namespace().ok().and_then(|namespace| namespace.endurance_group)
        {
            logs.media = answers(Page::Endurance { group }, MediaSource::Endurance);
        }
        logs
    }
}
