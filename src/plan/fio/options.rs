//! Which of fio's options are followed, which only tune or log, and which have no equivalent.

use super::syntax::FioSection;
use crate::units::text;
use anyhow::{Result, bail};
use std::collections::BTreeSet;

const ALIASES: &str = "readwrite=rw blocksize=bs ba=blockalign io_limit=io_size timeout=runtime \
    wait_for_previous=stonewall blocksize_range=bsrange fileoffset=offset ratemin=rate_min ss=steadystate \
    ss_dur=steadystate_duration ss_ramp=steadystate_ramp_time blocksize_unaligned=bs_unaligned iomem=mem \
    iomem_align=mem_align fill_fs=fill_device iodepth_batch_submit=iodepth_batch nr_files=nrfiles \
    iodepth_batch_complete=iodepth_batch_complete_min";

const FOLLOWED: &str = "name rw ioengine direct buffered iodepth bs bssplit bsrange blockalign size io_size \
    number_ios numjobs runtime time_based ramp_time stonewall norandommap rwmixread rwmixwrite loops rate \
    rate_iops rate_process verify do_verify percentage_random random_distribution offset offset_increment \
    thinktime thinktime_blocks fsync fdatasync sync buffer_compress_percentage zero_buffers kb_base filesize \
    end_fsync startdelay";

const IGNORED: &str = "description group_reporting new_group thread randrepeat allrandrepeat randseed \
    random_generator refill_buffers scramble_buffers invalidate fadvise_hint fallocate overwrite unlink \
    create_serialize create_fsync create_on_open allow_file_create allow_mounted_write lockfile filetype \
    iodepth_batch iodepth_batch_complete_min iodepth_batch_complete_max io_submit_mode fixedbufs registerfiles \
    hipri sqthread_poll sqthread_poll_cpu nonvectored userspace_reap cmd_type clocksource gtod_reduce gtod_cpu \
    mem mem_align hugepage_size lockmem nice cpumask cpus_allowed cpus_allowed_policy numa_cpu_nodes \
    numa_mem_policy per_job_logs write_bw_log write_lat_log write_iops_log write_hist_log write_iolog \
    bwavgtime iopsavgtime log_entries log_avg_msec log_hist_msec log_hist_coarseness log_max_value \
    log_window_value log_offset log_prio log_compression log_store_compressed log_unix_epoch \
    log_alternate_epoch stats clat_percentiles lat_percentiles slat_percentiles percentile_list \
    significant_figures disk_util disable_lat disable_clat disable_slat disable_bw_measurement disable_bw \
    unified_rw_reporting unit_base continue_on_error error_dump exitall_on_error softrandommap \
    buffer_compress_chunk thinktime_spin rate_cycle verify_fatal verify_dump verify_async verify_interval \
    verify_state_save verify_state_load steadystate_duration steadystate_ramp_time openfiles file_service_type";

const TARGETS: &str = "filename directory filename_format unique_filename";
const COMMANDS: &str = "exec_prerun exec_postrun";

/// Refused, unless set to the value after `=`, which changes nothing.
const UNMATCHED: &str = "nrfiles=1 fsync_on_close=0 exitall=0 dedupe_percentage=0 \
    trim_percentage=0 fill_device=0 bs_unaligned=0 file_append=0 pre_read=0 create_only=0 verify_only=0 \
    atomic=0 serialize_overlap=0 write_barrier=0 zonemode=none rw_sequencer=sequential prio=0 prioclass=0 \
    rate_min=0 rate_iops_min=0 max_latency=0 latency_target=0 verify_backlog=0 flow=0 steadystate wait_for \
    opendir read_iolog iodepth_low offset_align sync_file_range buffer_pattern verify_pattern zonesize \
    zonerange zoneskip thinktime_iotime latency_window latency_percentile ioscheduler ignore_error cgroup \
    profile write_hint fdp bs_is_seq_rand";

fn lists(list: &str, key: &str) -> bool {
    list.split_whitespace().any(|entry| entry.split('=').next() == Some(key))
}

fn paired(list: &'static str, key: &str) -> Option<&'static str> {
    list.split_whitespace()
        .filter_map(|entry| entry.split_once('='))
        .find(|(name, _)| *name == key)
        .map(|(_, value)| value)
}

pub fn main_name(written: &str) -> Result<String> {
    let word = text::word(written);
    let key = paired(ALIASES, &word).unwrap_or(&word);
    let all = [FOLLOWED, IGNORED, TARGETS, COMMANDS, UNMATCHED];
    if !all.iter().any(|list| lists(list, key)) {
        let known: Vec<&str> =
            all.iter().flat_map(|list| list.split_whitespace()).filter_map(|e| e.split('=').next()).collect();
        let hint = Some(text::suggest(&word.chars().take(60).collect::<String>(), &known))
            .filter(|hint| hint.ends_with('?'));
        bail!(
            "{} is no fio option that iodyno knows; {}",
            text::quoted(written),
            hint.unwrap_or_else(|| "remove it".into())
        );
    }
    Ok(key.into())
}

/// Names them all, so that a job is mended in one go.
pub fn refuse_unmatched(sections: &[FioSection]) -> Result<()> {
    let harmless = |key: &str, value: Option<&str>| value.is_some() && paired(UNMATCHED, key) == value;
    let settings = sections.iter().flat_map(|section| &section.settings);
    let mut seen = BTreeSet::new();
    let mut unmatched = settings
        .filter(|s| lists(UNMATCHED, &s.key) && !harmless(&s.key, s.value.as_deref()) && seen.insert(&s.key));
    let Some(first) = unmatched.next() else { return Ok(()) };
    let others: String =
        unmatched.map(|setting| format!(". So does {}: {}", setting.origin, setting.key)).collect();
    bail!(
        "{}: {} changes the load and has no equivalent here; remove it, or run this job with fio{others}",
        first.origin,
        first.key
    )
}

/// A line for each kind of option that was passed over.
pub fn ignored(file: &str, sections: &[FioSection]) -> Vec<String> {
    let used: BTreeSet<&str> =
        sections.iter().flat_map(|section| &section.settings).map(|setting| setting.key.as_str()).collect();
    let reasons = [
        (IGNORED, "ignored, since they only tune or log"),
        (COMMANDS, "ignored, since a job file never runs a command"),
    ];
    let line = |(list, reason): (&str, &str)| {
        let keys: Vec<&str> = used.iter().copied().filter(|key| lists(list, key)).collect();
        (!keys.is_empty()).then(|| format!("{file}: {reason}: {}", keys.join(", ")))
    };
    let named =
        sections.iter().flat_map(|section| &section.settings).filter(|setting| lists(TARGETS, &setting.key));
    let named: BTreeSet<String> = named
        .map(|setting| {
            text::quoted(&format!("{}={}", setting.key, setting.value.as_deref().unwrap_or_default()))
        })
        .collect();
    let target = (!named.is_empty()).then(|| {
        let named = named.into_iter().take(4).collect::<Vec<_>>().join(", ");
        format!("{file}: ignored: {named}. All jobs run on the TARGET of `iodyno run TARGET`, or without one on a scratch file")
    });
    target.into_iter().chain(reasons.into_iter().filter_map(line)).collect()
}
