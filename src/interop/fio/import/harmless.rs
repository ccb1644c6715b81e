//! The options that an import may leave out. Every other option must be translated, or it is a difference.

use super::job::Setting;

/// The options that change only what fio reports or logs.
const REPORTING: &str = "name description group_reporting new_group stats gtod_reduce gtod_cpu clocksource disk_util \
    clat_percentiles lat_percentiles slat_percentiles percentile_list significant_figures unit_base disable_lat \
    disable_clat disable_slat disable_bw disable_bw_measurement unified_rw_reporting bwavgtime iopsavgtime \
    write_bw_log write_lat_log write_iops_log write_hist_log write_iolog per_job_logs log_entries log_avg_msec \
    log_hist_msec log_hist_coarseness log_max_value log_window_value log_offset log_prio log_issue_time \
    log_compression log_store_compressed log_unix_epoch log_alternate_epoch log_alternate_epoch_clock_id error_dump";
/// The options that change only fio's own processes, its memory, or what it does on a failure.
const INTERNAL: &str = "thread comm iomem mem iomem_align mem_align hugepage-size cpus_allowed cpus_allowed_policy \
    cpumask numa_cpu_nodes numa_mem_policy fixedbufs registerfiles userspace_reap refill_buffers scramble_buffers \
    allrandrepeat softrandommap thinktime_spin iodepth_batch_complete_max exitall_on_error verify_fatal \
    verify_dump verify_interval verify_offset verify_state_save verify_write_sequence verify_header_seed \
    buffer_compress_chunk";
/// The options that change only how fio creates and removes its files, outside the measurement.
const PREPARING: &str = "create_on_open create_serialize create_fsync allow_file_create allow_mounted_write \
    unique_filename fallocate unlink";
/// The options that are harmless only with certain values, which are mostly their defaults.
const DEFAULTS: [(&str, &[&str]); 9] = [
    ("fadvise_hint", &["0", "1"]),
    ("zonemode", &["none"]),
    ("rate_process", &["linear"]),
    ("percentage_random", &["100"]),
    ("rw_sequencer", &["sequential"]),
    ("lockfile", &["none"]),
    ("continue_on_error", &["none", "0"]),
    ("dedupe_mode", &["repeat"]),
    ("filetype", &["file"]),
];
/// The options that 0 turns off.
const OFF_AT_ZERO: &str = "startdelay atomic hipri sqthread_poll nowait nice flow fill_device fill_fs file_append \
    zero_buffers pre_read create_only verify_only verify_backlog verify_async trim_percentage bs_unaligned \
    bs_is_seq_rand serialize_overlap unlink_each_loop write_barrier rate_ignore_thinktime end_syncfs dedupe_global";

pub fn is_harmless(setting: &Setting) -> bool {
    let lists = |list: &str| list.split_whitespace().any(|key| key == setting.key);
    [REPORTING, INTERNAL, PREPARING].into_iter().any(lists)
        || (setting.value == "0" && lists(OFF_AT_ZERO))
        || DEFAULTS.iter().any(|(key, values)| *key == setting.key && values.contains(&&*setting.value))
}
