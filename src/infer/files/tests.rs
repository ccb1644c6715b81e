use super::*;
use crate::base::units::Nanos;
use crate::recording::{Builder, Event, OpenMode, Process, Tool, Transfer};

/// One thread opens and reads these files in this order. Each has a path and a size.
fn reading(files: &[(String, u64)]) -> Recording {
    let mut builder = Builder::new(Tool::Wlrun);
    let process = builder.add_process(Process::default());
    let thread = builder.thread(process, 0);
    for (time, (path, bytes)) in (0..).zip(files) {
        let file = builder.file(path);
        builder.recording.files[file as usize].size = Some(*bytes);
        let open = Action::Open { file, mode: OpenMode { reads: true, ..OpenMode::default() } };
        let read = Action::Read(Transfer { file, offset: 0, bytes: *bytes, request_size: 1 << 20, requests: 1 });
        for action in [open, read] {
            builder.push(Event { start: Nanos(time), duration: Nanos::ZERO, thread, action });
        }
    }
    builder.finish()
}

/// `#` stands for the file's number.
fn numbered(pattern: &str, count: u64, bytes: u64) -> Vec<(String, u64)> {
    (0..count).map(|number| (pattern.replace('#', &number.to_string()), bytes)).collect()
}

/// The glob of each dataset, with its folder.
fn globs(files: &[(String, u64)]) -> Vec<String> {
    let recording = reading(files);
    let datasets = classify(&recording, &[]).datasets;
    let paths = |files: &[FileId]| Vec::from_iter(files.iter().map(|file| recording.file(*file).path.as_str()));
    let glob = |files: &Vec<FileId>| {
        let strangers: Vec<&str> =
            datasets.iter().filter(|other| *other != files).flat_map(|other| paths(other)).collect();
        Glob::of(&paths(files), &strangers, false).below("/")
    };
    datasets.iter().map(glob).collect()
}

#[test]
fn code_settings_and_indexes_are_no_data_wherever_the_data_lies() {
    let files = [
        numbered("/opt/env/lib/python3.12/site-packages/pack/table#.bin", 100, 1 << 20),
        numbered("/usr/src/app/module#.py", 100, 100_000),
        numbered("/usr/src/app/libfast.so.#", 2, 9 << 20),
        numbered("/dev/shm/torch_#", 100, 1 << 20),
        numbered("/usr/src/app/settings#.yaml", 1, 900),
        numbered("/usr/src/app/part#.rec", 20, 1 << 20),
        numbered("/usr/src/app/part#.idx", 20, 90_000),
    ];
    assert_eq!(globs(&files.concat()), ["usr/src/app/part*.rec"]);
    assert_eq!(globs(&numbered("/dev/shm/copy/#.jpg", 20, 90_000)), ["dev/shm/copy/*.jpg"]);
    assert_eq!(globs(&numbered("/home/ann/settings#.json", 2, 900)), [""; 0]);
}

#[test]
fn classes_are_one_dataset_and_a_validation_split_is_another() {
    let folders = [("train/cat", 30), ("train/dog", 30), ("val/cat", 10), ("val/dog", 10)];
    let files = folders.map(|(folder, count)| numbered(&format!("/d/{folder}/#.png"), count, 50_000));
    assert_eq!(globs(&files.concat()), ["d/train/{cat,dog}/*.png", "d/val/{cat,dog}/*.png"]);

    let classes = ('a'..='z').flat_map(|class| numbered(&format!("/d/{class}/{class}_#.JPEG"), 2, 50_000));
    assert_eq!(globs(&Vec::from_iter(classes)), ["d/*/*.JPEG"]);
}

#[test]
fn files_that_are_read_in_turn_are_two_datasets_whose_globs_keep_apart() {
    let pairs = numbered("/d/#.png", 40, 60_000).into_iter().zip(numbered("/d/#_mask.png", 40, 50_000));
    let files: Vec<_> = pairs.flat_map(|(image, mask)| [image, mask]).collect();
    assert_eq!(globs(&files), ["d/*[0-9].png", "d/*_mask.png"]);
}

#[test]
fn a_glob_takes_wildcards_in_names_as_they_stand() {
    let glob = Glob::of(&["/d[1]/a*,1.bin", "/d[1]/a*,2.bin"], &[], false).below("/");
    let matcher = globset::Glob::new(&glob).unwrap().compile_matcher();
    assert!(matcher.is_match("d[1]/a*,3.bin") && !matcher.is_match("d1/ab,3.bin"), "{glob}");
}

#[test]
fn one_file_stands_for_its_like_only_if_the_recording_ended_early() {
    assert_eq!(Glob::of(&["/d/shard-000.tar"], &[], false).pattern, "shard-000.tar");
    assert_eq!(Glob::of(&["/d/shard-000.tar"], &[], true).pattern, "shard-*.tar");
}
