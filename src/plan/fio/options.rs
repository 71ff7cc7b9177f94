//! Which of fio's engines and options are followed, which only tune or log, and which have no equivalent.

use super::JobSource;
use super::syntax::FioSection;
use crate::problems::Problems;
use crate::units::text;
use std::collections::BTreeSet;

pub const QUEUING_ENGINES: &str =
    "libaio aio linuxaio io_uring io_uring_cmd posixaio windowsaio solarisaio null";
pub const BLOCKING_ENGINES: &str = "psync sync pvsync pvsync2 vsync";

const ALIASES: &str = "readwrite=rw blocksize=bs ba=blockalign io_limit=io_size timeout=runtime \
    wait_for_previous=stonewall blocksize_range=bsrange fileoffset=offset ratemin=rate_min ss=steadystate \
    ss_dur=steadystate_duration ss_ramp=steadystate_ramp_time ss_interval=steadystate_check_interval \
    blocksize_unaligned=bs_unaligned iomem=mem iomem_align=mem_align fill_fs=fill_device nr_files=nrfiles \
    iodepth_batch_submit=iodepth_batch iodepth_batch_complete=iodepth_batch_complete_min ratecycle=rate_cycle \
    threads=thread allrandrepeat=randrepeat log_max_value=log_window_value log_alternate_epoch=log_unix_epoch \
    disable_bw=disable_bw_measurement data_placement=dataplacement fdp_pli=plids fdp_pli_select=plid_select";

const FOLLOWED: &str = "name rw ioengine direct buffered iodepth bs bssplit bsrange blockalign size io_size \
    number_ios numjobs runtime time_based ramp_time stonewall wait_for norandommap rwmixread rwmixwrite loops rate \
    rate_iops rate_process rate_min rate_iops_min rate_cycle max_latency latency_target latency_percentile verify \
    do_verify verify_only verify_backlog verify_pattern percentage_random random_distribution random_generator offset \
    offset_align offset_increment thinktime thinktime_blocks fsync fdatasync sync end_fsync fsync_on_close \
    buffer_compress_percentage zero_buffers buffer_pattern dedupe_percentage kb_base filesize nrfiles fill_device \
    startdelay exitall invalidate overwrite steadystate steadystate_duration steadystate_ramp_time sprandom spr_op \
    hipri sqthread_poll iodepth_batch mem create_only read_iolog replay_no_stall replay_time_scale fadvise_hint \
    flow flow_id scramble_buffers exit_what verify_fatal exitall_on_error";

/// Followed by `iodyno fio`, and ignored by `run --plan`.
const REPORTING: &str = "description group_reporting new_group stats percentile_list lat_percentiles \
    write_bw_log write_iops_log write_lat_log log_avg_msec per_job_logs log_unix_epoch unified_rw_reporting \
    clat_percentiles disk_util disable_slat gtod_reduce unlink allow_file_create randrepeat randseed \
    continue_on_error log_window_value fallocate unlink_each_loop";

const IGNORED: &str = "thread comm serialize_overlap read_iolog_chunked softrandommap refill_buffers \
    buffer_compress_chunk dedupe_mode dedupe_global dedupe_working_set_percentage \
    create_serialize create_fsync create_on_open \
    allow_mounted_write filetype openfiles file_service_type \
    iodepth_batch_complete_min iodepth_batch_complete_max io_submit_mode fixedbufs registerfiles hipri_percentage \
    sqthread_poll_cpu nonvectored libaio_vectored nowait force_async userspace_reap cmd_type clocksource \
    gtod_cpu job_start_clock_id mem_align hugepage_size nice cpumask cpus_allowed \
    cpus_allowed_policy numa_cpu_nodes numa_mem_policy write_hist_log write_iolog bwavgtime iopsavgtime \
    log_entries log_hist_msec log_hist_coarseness log_offset log_prio log_issue_time \
    log_compression log_compression_cpus log_store_compressed log_alternate_epoch_clock_id \
    slat_percentiles block_error_percentiles significant_figures disable_lat disable_clat \
    disable_bw_measurement unit_base ignore_error error_dump \
    thinktime_spin rwmixcycle latency_window latency_run steadystate_check_interval spr_num_regions spr_cs \
    verify_dump verify_async verify_async_cpus verify_interval verify_offset \
    verify_backlog_batch verify_state_save verify_write_sequence verify_header_seed verifysort \
    verifysort_nr experimental_verify flow_sleep flow_watermark cgroup_nodelete";

pub const TARGETS: &str = "filename directory filename_format unique_filename replay_redirect";
const COMMANDS: &str = "exec_prerun exec_postrun";

/// Each with why it is refused, unless it is set to the value after `=`, which changes nothing.
const UNMATCHED: &[(&str, &str)] = &[
    (
        "zonemode=none zonesize zonerange zoneskip zonecapacity read_beyond_wp max_open_zones job_max_open_zones \
         ignore_zone_limits zone_reset_threshold zone_reset_frequency recover_zbd_write_error write_zone_remainder",
        "zoned and strided I/O have no equivalent here",
    ),
    (
        "fdp=0 dataplacement=none plids plid_select dp_scheme write_hint=none",
        "data placement and write hints have no equivalent here",
    ),
    ("md_per_io_size=0 pi_act pi_chk apptag apptag_mask", "protection information has no equivalent here"),
    (
        "prio=0 prioclass=0 priohint=0 cmdprio cmdprio_percentage=0 cmdprio_class cmdprio_hint cmdprio_bssplit",
        "I/O priorities are not set here",
    ),
    ("ioscheduler cgroup cgroup_weight uid gid", "a job does not change how the host runs it"),
    (
        "verify_state_load=0",
        "no state is saved here, so give the size that was written, or test a loss of power with `iodyno powercut`",
    ),
    ("opendir", "a run has one target, and not a tree of files"),
    (
        "replay_scale=1 replay_align replay_skip merge_blktrace_file merge_blktrace_scalars merge_blktrace_iters",
        "one log is replayed here, with its I/Os as they are",
    ),
    (
        "trim_percentage=0 trim_verify_zero trim_backlog trim_backlog_batch num_range=1 bs_unaligned=0 file_append=0 \
         pre_read=0 atomic=0 write_barrier=0 sync_file_range end_syncfs=0 \
         rw_sequencer=sequential random_sequence_stride percentage_sequential iodepth_low thinktime_iotime \
         thinktime_blocks_type=complete thinkcycles=0 rate_ignore_thinktime=0 ramp_size profile \
         bs_is_seq_rand=0 verify_policy uncached=0 readfua=0 writefua=0 write_mode=write read_mode=read \
         verify_mode=read deac=0 lockfile=none lockmem=0 verify_pattern_interval=0",
        "it changes the load, and has no equivalent here",
    ),
];

/// On a command line, these take no value unless it follows `=`.
pub const SWITCHES: &str = "bs_unaligned norandommap time_based verify_only exitall exitall_on_error stonewall \
    new_group thread group_reporting zero_buffers refill_buffers hipri fixedbufs registerfiles sqthread_poll \
    userspace_reap";

pub fn names(list: &'static str) -> impl Iterator<Item = &'static str> {
    list.split_whitespace().filter_map(|entry| entry.split('=').next())
}

pub fn lists(list: &'static str, key: &str) -> bool {
    names(list).any(|name| name == key)
}

fn paired(list: &'static str, key: &str) -> Option<&'static str> {
    let mut pairs = list.split_whitespace().filter_map(|entry| entry.split_once('='));
    pairs.find(|(name, _)| *name == key).map(|(_, value)| value)
}

/// Every name of a job's option, with the aliases.
pub fn all_names() -> impl Iterator<Item = &'static str> {
    let unmatched = UNMATCHED.iter().map(|(list, _)| *list);
    [FOLLOWED, REPORTING, IGNORED, TARGETS, COMMANDS, ALIASES].into_iter().chain(unmatched).flat_map(names)
}

pub fn main_name(written: &str) -> Option<&'static str> {
    let word = text::word(written);
    paired(ALIASES, &word).or_else(|| all_names().find(|name| *name == word))
}

/// A job for another engine has options of that engine too, which say nothing more.
pub fn refuse_other_engines(sections: &[FioSection]) -> anyhow::Result<()> {
    let mut problems = Problems::default();
    for option in sections.iter().filter_map(|section| section.get("ioengine")) {
        let engine = text::word(option.text());
        if !engine.is_empty() && !lists(QUEUING_ENGINES, &engine) && !lists(BLOCKING_ENGINES, &engine) {
            problems.add(option.describe(format!(
                "the engine {} has no equivalent here, where I/O is by io_uring or plain system calls to a drive or \
                 a file; run this job with fio, or choose libaio, io_uring or psync",
                text::quoted(option.text())
            )));
        }
    }
    problems.refuse()
}

pub fn find_unmatched(sections: &[FioSection], problems: &mut Problems) {
    let mut seen = BTreeSet::new();
    for option in sections.iter().flat_map(|section| &section.options) {
        let Some((list, reason)) = UNMATCHED.iter().find(|(list, _)| lists(list, option.key)) else {
            continue;
        };
        let is_harmless = paired(list, option.key) == Some(&text::word(option.text()));
        if !is_harmless && seen.insert(option.key) {
            problems.add(option.describe(format!("{reason}; remove it, or run this job with fio")));
        }
    }
}

/// A line for each kind of option that was passed over.
pub fn describe_ignored(sections: &[FioSection], source: JobSource) -> Vec<String> {
    let used: BTreeSet<&str> =
        sections.iter().flat_map(|section| &section.options).map(|option| option.key).collect();
    let mut reasons = vec![
        (IGNORED, "ignored, since they only tune or log"),
        (COMMANDS, "ignored, since a job never runs a command"),
    ];
    if source == JobSource::PlanFile {
        reasons.push((REPORTING, "ignored, since only `iodyno fio` has fio's files and output"));
    }
    let mut lines = Vec::new();
    for (list, reason) in reasons {
        let keys: Vec<&str> = used.iter().copied().filter(|key| lists(list, key)).collect();
        if !keys.is_empty() {
            lines.push(format!("{reason}: {}", keys.join(", ")));
        }
    }
    lines
}
