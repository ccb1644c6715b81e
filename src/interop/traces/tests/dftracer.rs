use super::*;
use crate::base::units::Nanos;

/// An event of the older dialect.
fn event(pid: u32, tid: u32, time: u32, name: &str, arguments: &str) -> String {
    let category = if name.starts_with('f') && name != "fork" { "STDIO" } else { "POSIX" };
    let ids = format!(r#""pid":"{pid}","tid":"{tid}","ts":"{time}","dur":"1""#);
    format!("{{\"name\":\"{name}\",\"cat\":\"{category}\",{ids},\"ph\":\"X\",\"args\":{{{arguments}}}}}\n")
}

const OPEN: &str = r#""fname":"/a","flags":0,"mode":"r""#;
const READ: &str = r#""fname":"/a","size":"1","count":"1000","ret":"1000""#;

#[test]
fn compute_events_are_steps() {
    for name in ["dftracer", "dlio_profiler"] {
        let recording = read(&sample(name)).unwrap();
        let steps: Vec<_> = recording.events.iter().filter(|event| event.action == Action::Step).collect();
        assert_eq!(steps.len(), 2 * 24 / 4);
        assert!(steps.iter().all(|step| recording.is_main_thread(step.thread)));
        assert!(steps.iter().all(|step| (Nanos::MILLISECOND * 50..Nanos::MILLISECOND * 99).contains(&step.duration)));
    }
}

#[test]
fn the_parent_alone_lacks_its_workers() {
    let parent = &files_of("dftracer")[0];
    assert!(missing_workers(&read(parent).unwrap()).starts_with("the trace has no call of 4 of the 4 processes"));
    let without_forks: String =
        unpacked(parent).split_inclusive('\n').filter(|line| !line.contains("\"fork\"")).collect();
    assert_eq!(
        missing_workers(&read_bytes(without_forks).unwrap()),
        "the job has steps, but the trace has only 0 bytes of reads"
    );
}

#[test]
fn a_dataset_that_is_never_read_shows_missing_workers() {
    let look_up = |index| event(7, 7, index, "__xstat", &format!(r#""fname":"/data/{index}""#));
    let recording = read_bytes((0..20).map(look_up).collect::<String>()).unwrap();
    assert_eq!(missing_workers(&recording), "the job looked up 20 files that no process of the trace reads");
    let recording = read_bytes(event(7, 7, 0, "opendir", r#""fname":"/data""#)).unwrap();
    assert_eq!(missing_workers(&recording), "the job listed a folder, but the trace has only 0 bytes of reads");
}

#[test]
fn each_thread_has_its_position_whatever_the_order_of_lines() {
    let lines =
        [(8, 5, "read", READ), (7, 1, "open", OPEN), (8, 2, "open", OPEN), (7, 3, "read", READ), (7, 4, "read", READ)];
    let trace: String =
        lines.into_iter().map(|(tid, time, name, arguments)| event(7, tid, time, name, arguments)).collect();
    assert_eq!(offsets(&transfers(&read_bytes(trace).unwrap(), "")), [0, 1000, 0]);
}

#[test]
fn small_reads_of_a_stream_fill_buffers() {
    let reads: String = (1..=9).map(|time| event(7, 7, time, "fread", READ)).collect();
    let recording = read_bytes(event(7, 7, 0, "fopen", OPEN) + &reads).unwrap();
    assert_eq!(ranges(&recording), [("/a", 0, 4000), ("/a", 4000, 4000), ("/a", 8000, 1000)]);
}

#[test]
fn a_pid_may_be_a_rank_that_workers_share() {
    let file = |rank, tid, time| event(rank, tid, time, "open", OPEN);
    let files = [file(0, 500, 1), file(1, 600, 2), file(1, 610, 3)];
    let recording =
        read_files(&[("a", files[0].as_bytes()), ("b", files[1].as_bytes()), ("c", files[2].as_bytes())]).unwrap();
    let processes: Vec<_> = recording.processes.iter().map(|process| (process.rank, process.parent)).collect();
    assert_eq!(processes, [(Some(0), None), (Some(1), None), (Some(1), Some(1))]);
}

#[test]
fn losses_and_damage_are_reported() {
    let worker = unpacked(&files_of("dftracer")[1]);
    let cut_off = read_bytes(&worker[..worker.len() / 2]).unwrap();
    assert!(truncations(&cut_off).iter().any(|reason| reason.starts_with("a file is cut off at line")));
    assert!(truncations(&cut_off).iter().any(|reason| reason.contains("did not finalize")));
    assert!(
        read_bytes(worker.replacen("\"ts\":", "\"ts\"", 1)).unwrap_err().starts_with("trace is damaged at line 4: ")
    );
    assert_eq!(read_bytes(event(7, 7, 0, "open", "")).unwrap_err(), "the calls in trace name no files");

    let seek = event(7, 7, 1, "lseek", r#""fname":"/a","offset":5000000,"whence":0,"ret":5000000"#);
    let unseen = read_bytes(event(7, 7, 0, "open", OPEN) + &seek + &event(7, 7, 2, "close", OPEN)).unwrap();
    assert!(truncations(&unseen)[0].contains("5000000"));
}
