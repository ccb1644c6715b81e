use super::*;
use crate::base::units::Nanos;
use crate::recording::{Advice, Channel, Times};

fn kinds(recording: &Recording) -> Vec<Action> {
    recording.events.iter().map(|event| event.action).filter(|action| action.file().is_none()).collect()
}

#[test]
fn only_real_times_are_kept() {
    let times = |prefixes: [&str; 2], suffix: &str| {
        let [first, second] = prefixes;
        let recording =
            read_bytes(format!("{first}open(\"/a\", O_RDONLY) = 3{suffix}\n{second}close(3) = 0{suffix}\n")).unwrap();
        (recording.times, recording.events[1].start.get(), recording.events[1].duration.get())
    };
    assert_eq!(
        times(["1700000000.500000 ", "1700000001.000000 "], " <0.000002>"),
        (Times::Measured, 500_000_000, 2000)
    );
    assert_eq!(times(["7 23:59:59.900000 ", "7 00:00:00.100000 "], ""), (Times::StartsOnly, 200_000_000, 0));
    assert_eq!(times(["     0.000000 ", "     0.250000 "], ""), (Times::StartsOnly, 250_000_000, 0));
    assert_eq!(
        times(["10:00:00 (+     0.000000) ", "10:00:00 (+     0.250000) "], ""),
        (Times::StartsOnly, 250_000_000, 0)
    );
    assert_eq!(times(["10:00:00 ", "10:00:01 "], " <0.000002>"), (Times::OrderOnly, 1, 0));
    assert_eq!(times(["", ""], ""), (Times::OrderOnly, 1, 0));
}

#[test]
fn descriptors_follow_dup_fork_and_threads() {
    let trace = r#"1 chdir("/d") = 0
1 open("x/../a", O_RDONLY) = 3
1 dup(3) = 4
1 read(4, "), = 5\"", 10) = 10
1 clone(child_stack=NULL, flags=SIGCHLD <unfinished ...>
2 read(3, ""..., 10) = 10
1 <... clone resumed>) = 2
2 close(3) = 0
2 open("b", O_RDONLY) = 3
1 clone3({flags=CLONE_VM|CLONE_FILES|CLONE_THREAD} => {parent_tid=[3]}, 88) = 3
3 open("c", O_RDONLY <unfinished ...>
1 read(3, ""..., 10) = 10
1 close(3) = 0
3 <... open resumed>) = 3
1 pread64(3, ""..., 10, 70) = 4
1 readv(3, [{iov_base="iov_len=9", iov_len=2}, {iov_base="", iov_len=3}], 2) = 5
2 lseek(3, -8, SEEK_END) = 92
2 read(3, 0x1, 8) = -1 EINTR (Interrupted system call)
2 sendfile(1, 3, NULL, 8) = 8
"#;
    let recording = read_bytes(trace).unwrap();
    let expected =
        [("/d/a", 0, 10), ("/d/a", 10, 10), ("/d/a", 20, 10), ("/d/c", 70, 4), ("/d/c", 0, 5), ("/d/b", 92, 8)];
    assert_eq!(ranges(&recording), expected);
    assert_eq!(recording.processes.len(), 2);
    assert_eq!(recording.threads.len(), 3);
}

#[test]
fn names_beside_descriptors_stand_in_for_opens() {
    let trace = r#"read(3</d/a, (b)\76 \303\251>, ""..., 8) = 8
read(3<pipe:[7]>, "a", 8) = 1
read(3<TCP:[127.0.0.1:1->127.0.0.1:2]>, ""..., 2000000) = 2000000
openat(AT_FDCWD</d>, "link", O_WRONLY|O_CREAT) = 3</e/blob>
write(3</e/blob>, ""..., 8) = 8
rename("link", "new") = 0
write(3</d/new>, ""..., 8) = 8
read(9, ""..., 3000000) = 3000000
"#;
    let recording = read_bytes(trace).unwrap();
    assert_eq!(ranges(&recording), [("/d/a, (b)> é", 0, 8), ("/d/link", 0, 8), ("/d/link", 8, 8)]);
    assert_eq!(kinds(&recording), [Action::Receive { pipe: 1, bytes: 1 }]);
    assert!(recording.coverage.blind_spots.contains(&BlindSpot::Network { bytes: 2_000_000 }));
    assert_eq!(truncations(&recording), ["3000000 bytes moved on descriptors that the trace neither opens nor names"]);
}

#[test]
fn waits_less_than_a_millisecond_apart_are_one_event() {
    let trace = r#"1 10:00:00.000000 open("/dev/shm/t", O_RDWR|O_CREAT, 0600) = 3 <0.000001>
1 10:00:00.000010 ftruncate(3, 4096) = 0 <0.000001>
1 10:00:00.000020 fallocate(3, 0, 0, 4096) = 0 <0.000001>
1 10:00:00.001000 poll([{fd=4, events=POLLIN}], 1, 5) = 0 (Timeout) <0.005000>
1 10:00:00.006500 poll([{fd=4, events=POLLIN}], 1, 5) = 1 ([{fd=4, revents=POLLIN}]) <0.002000>
1 10:00:00.020000 futex(0x1, FUTEX_WAKE_PRIVATE, 1) = 0 <0.000001>
1 10:00:00.030000 futex(0x1, FUTEX_WAKE_PRIVATE, 1) = 1 <0.000001>
1 10:00:00.040000 futex(0x1, FUTEX_WAIT_PRIVATE, 0, NULL) = -1 EAGAIN (Resource temporarily unavailable) <0.001000>
1 10:00:00.050000 pselect6(0, NULL, NULL, NULL, {tv_sec=1, tv_nsec=0}, NULL) = 0 (Timeout) <1.000000>
"#;
    let expected = [
        Action::ShareMemory { bytes: 4096 },
        Action::Wait { on: Channel::Descriptors, calls: 2, blocked: Nanos::MILLISECOND * 7 },
        Action::Wake { calls: 1 },
        Action::Wait { on: Channel::Condition, calls: 1, blocked: Nanos::MILLISECOND },
    ];
    assert_eq!(kinds(&read_bytes(trace).unwrap()), expected);
}

#[test]
fn mappings_and_rings_are_blind_spots() {
    let trace = r#"execve("/bin/job", ["job"], ["A=1", "RANK=3"]) = 0
open("/d/a", O_RDONLY) = 3
fstat(3, {st_mode=S_IFREG|0644, st_size=8192, ...}) = 0
mmap(NULL, 8192, PROT_READ, MAP_SHARED, 3, 0) = 0x1000
madvise(0x2000, 4096, MADV_RANDOM) = 0
madvise(0x3000, 4096, MADV_DONTNEED) = 0
io_uring_setup(8, {flags=0}) = 4
"#;
    let recording = read_bytes(trace).unwrap();
    assert_eq!(recording.events.last().unwrap().action, Action::Advise { file: 0, advice: Advice::Random });
    assert_eq!(recording.files[0].size, Some(8192));
    assert_eq!(recording.rank_of(0), 3);
    assert!(matches!(recording.coverage.blind_spots[..], [BlindSpot::AsyncIo { .. }, BlindSpot::PageFaults { .. }]));
}

#[test]
fn a_trace_without_f_lacks_the_workers() {
    let recording = read(&sample("parent_only.strace.gz")).unwrap();
    assert_eq!(
        missing_workers(&recording),
        "the trace has no call of 4 of the 4 processes and threads that the job started"
    );
}

#[test]
fn files_of_threads_without_times_inherit_at_the_fork() {
    let parent = b"open(\"/a\", O_RDONLY) = 3\nfork() = 10\nclose(3) = 0\nopen(\"/b\", O_RDONLY) = 3\n";
    let recording = read_files(&[("t.99", parent), ("t.10", b"read(3, \"\", 4) = 4\n")]).unwrap();
    assert_eq!(ranges(&recording), [("/a", 0, 4)]);
}

#[test]
fn each_whole_trace_in_a_folder_is_a_rank() {
    let trace = |name: &str| format!("5 open(\"/{name}\", O_RDONLY) = 3\n5 read(3, \"\", 4) = 4\n");
    let recording = read_files(&[("t.10", trace("b").as_bytes()), ("t.9", trace("a").as_bytes())]).unwrap();
    assert_eq!(ranges(&recording), [("/a", 0, 4), ("/b", 0, 4)]);
    assert_eq!([recording.rank_of(0), recording.rank_of(1)], [0, 1]);
}

#[test]
fn damage_is_an_error_but_the_jobs_output_is_not() {
    let open = "open(\"/a\", O_RDONLY) = 3\n";
    let error = read_bytes(format!("5 {open}5 read(3, \"\n5 close(3) = 0\n")).unwrap_err();
    assert_eq!(error, "trace is damaged at line 2: this is no line of strace's");
    assert_eq!(truncations(&read_bytes(format!("5 {open}5 read(3, \"")).unwrap()), ["a file is cut off at line 2"]);
    let mixed = read_bytes(format!("{open}Epoch 1\nread(3, \"\", 4) = 4\n")).unwrap();
    assert_eq!(ranges(&mixed), [("/a", 0, 4)]);
    assert!(truncations(&mixed)[0].ends_with("1, from line 2 on"));
}
