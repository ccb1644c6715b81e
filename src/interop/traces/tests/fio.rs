use super::*;
use crate::recording::Times;

#[test]
fn a_log_has_the_requests_of_its_job() {
    let recording = read(&sample("v3.iolog")).unwrap();
    let reads = transfers(&recording, "/tmp/job/table");
    assert_eq!(recording.times, Times::StartsOnly);
    assert_eq!(reads.len() as u64, 2048 / 16);
    assert!(reads.iter().all(|read| read.bytes == 16 * KIB && read.offset < 4096 * KIB));
}

#[test]
fn only_version_3_has_times() {
    let timed = read_bytes("fio version 3 iolog\n0 /a b add\n5 /a b open\n1500 /a b write 8 4\n").unwrap();
    assert_eq!(timed.events[1].start.get(), 1_500_000);
    assert_eq!(ranges(&timed), [("/a b", 8, 4)]);
    assert!(matches!(timed.events[0].action, Action::Open { mode, .. } if mode.writes && !mode.reads));
    let untimed = read_bytes("fio version 2 iolog\n/a open\n/a wait 900 0\n/a read 8 4\n/a trim 0 4\n").unwrap();
    assert_eq!(untimed.times, Times::OrderOnly);
    assert_eq!(ranges(&untimed), [("/a", 8, 4)]);
    assert_eq!(truncations(&untimed), ["1 trims were left out"]);
}

#[test]
fn a_damaged_log_is_refused() {
    let header = "fio version 2 iolog\n";
    assert!(read_bytes(format!("{header}/a read 8\n")).unwrap_err().starts_with("trace is damaged at line 2: "));
    assert!(read_bytes(format!("{header}/a open\n{header}")).unwrap_err().contains("line 3: a second log starts"));
    assert_eq!(
        truncations(&read_bytes(format!("{header}/a open\n/a read 8 40")).unwrap()),
        ["a file is cut off at line 3"]
    );
}
