//! `wlrun report` for a recording.

use super::staged_job::{Job, KIB, MIB, SAMPLE_BYTES, samples};
use crate::support::sandbox::Sandbox;

/// Stores `traces` as a recording, and returns its page.
fn page(sandbox: &Sandbox, traces: &str) -> String {
    sandbox.run(&format!("import {traces} --out job")).exits(0);
    assert_eq!(sandbox.run("report job").exits(0).stdout, "Wrote job/report.html\n");
    let page = String::from_utf8(sandbox.read("job/report.html")).unwrap();
    assert!(!page.contains("NaN") && !page.contains("inf "));
    page
}

/// The cells of each row of the page's tables.
fn rows(page: &str) -> Vec<Vec<&str>> {
    fn cells(row: &str) -> Vec<&str> {
        row.split("<td ").skip(1).map(|cell| cell.split(['>', '<']).nth(1).unwrap()).collect()
    }
    page.split("<tr>").map(cells).collect()
}

#[test]
fn a_starved_job_shows_its_longest_stall_and_its_checkpoints() {
    let sandbox = Sandbox::new();
    let mut job = Job::new(0);
    for (index, file) in samples(&sandbox, "data/b&", 160).iter().enumerate() {
        let microseconds = if index == 82 { 90_000 } else { 5000 };
        job.open(file, "O_RDONLY");
        job.slow_call(&format!(r#"pread64(3<{file}>, ""..., {SAMPLE_BYTES}, 0) = {SAMPLE_BYTES}"#), microseconds);
        job.on_file("close", file);
        if index % 4 == 3 {
            job.compute(20);
        }
        if index % 48 == 47 {
            job.write_file(&format!("/run/<b>/step{index}.pt"), 4 * MIB, 256 * KIB, true);
        }
    }
    job.finish(&sandbox);
    let page = page(&sandbox, "traces");
    // 40 steps compute for 800 ms, and wait for 159 reads of 5 ms, one of 90 ms, and 320 calls of 25 µs: 52.7%.
    assert!(page.contains(r#"<h1 class="bad">The job waited for data for 52."#), "{page}");
    let rows = rows(&page);
    let stall = rows.iter().find(|row| row.contains(&"read of 90 ms")).unwrap();
    assert_eq!(stall[..3], ["105 ms", "21", "65.5 kB"]);
    assert!(stall[4].ends_with("secret_082.smp"));
    let checkpoints = rows.iter().filter(|row| row.len() == 4 && row[0] == "checkpoint");
    assert_eq!(
        Vec::from_iter(checkpoints.map(|row| [row[1], row[2]])),
        ["12", "24", "36"].map(|step| [step, "4.19 MB"])
    );
    assert!(page.contains("/run/&#60;b&#62;/") && !page.contains("<b>") && !page.contains("b&/"));
}

#[test]
fn a_long_job_has_a_small_page() {
    let sandbox = Sandbox::new();
    let mut job = Job::new(0);
    job.train(&samples(&sandbox, "data", 400), 30, |_, _| {});
    job.finish(&sandbox);
    let page = page(&sandbox, "traces");
    assert!(page.contains(r#"<h1 class="good">"#) && page.contains(">3,000<"), "{page}");
    assert!(page.len() < 60_000, "{}", page.len());
}

#[test]
fn a_page_says_what_its_trace_cannot_tell() {
    let traces = [
        ("darshan_counters", "is unknown, because Darshan"),
        ("parent_only.strace.gz", "The recording is partial: the loader"),
        ("dftracer", " ms in 2 epochs"),
    ];
    for (name, expected) in traces {
        let sandbox = Sandbox::new();
        let page = page(&sandbox, &format!("{}/tests/traces/{name}", env!("CARGO_MANIFEST_DIR")));
        assert!(page.contains(expected), "{name}: {page}");
    }
}
