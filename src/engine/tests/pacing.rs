use super::{MS, latency, run, schedule, small_files};

#[test]
fn depth_is_the_requests_in_flight_within_a_unit() {
    let outcome = run(&schedule(1, "file_size = 8 KiB", "read = data; request = 1 KiB; depth = 4"), latency(5 * MS));
    assert_eq!(outcome.request_times(), [0, 0, 0, 0, 5, 5, 5, 5]);
}

#[test]
fn think_time_follows_each_unit() {
    let outcome = run(&small_files(1, 3, "read = data; think = 4 ms"), latency(MS));
    assert_eq!(outcome.request_times(), [0, 5, 10]);
    assert_eq!(outcome.report.elapsed, 15 * MS);
}

#[test]
fn a_rate_spaces_the_requests_of_all_ranks() {
    for rate in ["100/s", "409.6 kB/s"] {
        let outcome = run(&small_files(2, 4, &format!("read = data | shard; rate = {rate}")), latency(MS));
        assert_eq!(outcome.request_times(), [0, 10, 20, 30]);
        assert_eq!(outcome.report.elapsed, 40 * MS);
    }
}

#[test]
fn under_a_rate_latency_counts_from_the_scheduled_start() {
    let outcome = run(&small_files(1, 4, "read = data; rate = 100/s"), latency(25 * MS));
    // The last request was due at 30 ms, and done at 100 ms.
    let histogram = outcome.distributions.request_latency;
    assert!(histogram.equivalent(histogram.max(), (70 * MS).get()));
}

#[test]
fn a_deadline_lets_requests_in_flight_finish() {
    let outcome = run(&small_files(1, 100, "read = data; duration = 25 ms"), latency(10 * MS));
    assert_eq!((outcome.report.elapsed, outcome.report.ranks[0].counters.samples), (30 * MS, 3));
    assert!(outcome.report.is_capped);
}

#[test]
fn a_worker_keeps_its_file_open_unless_told_otherwise() {
    let opens = |open: &str| {
        let phase = format!("read = data | blocks(1 KiB); open = {open}");
        run(&small_files(1, 2, &phase), latency(MS)).log.opened.len()
    };
    assert_eq!((opens("per_file"), opens("per_unit")), (2, 8));
}

#[test]
fn each_rank_syncs_each_of_its_files_once() {
    let synced = |phase: &str| {
        let mut names = run(&small_files(2, 2, phase), latency(MS)).log.synced;
        names.sort();
        names
    };
    assert_eq!(synced("write = data | shard"), ["0.bin", "1.bin"]);
    let shared = "write = data | blocks(512 B) | shard; workers = 3";
    assert_eq!(synced(shared), ["0.bin", "0.bin", "1.bin", "1.bin"]);
    assert!(synced(&format!("{shared}; fsync = false")).is_empty());
}
