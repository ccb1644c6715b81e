//! Jobs with steps. Each expected phase is what a person would write for the job in the test.

use std::collections::{HashMap, HashSet};

use super::script::{Here, Script, records, shuffled, spell};
use crate::infer::outline::Evidence;
use crate::infer::reads::formats::{FormatFacts, NamedPart};
use crate::recording::{Action, Ending, ThreadId, Tool};

const LOOP: &str = "order = strict; batch = 8; workers = 2; prefetch = 2 * workers; compute = 50 ms";
const PILLOW: &str = "first_request = 4 KiB; request = 64 KiB";

fn pictures(folder: &'static str) -> impl FnMut(&mut Script, ThreadId, u64) {
    move |script, thread, number| script.picture(thread, &format!("/d/{folder}/{number}.jpg"), 150_000)
}

#[test]
fn a_shuffled_folder_is_read_in_place_for_several_epochs() {
    let mut script = Script::new(2);
    (0..3).for_each(|epoch| script.epoch(&shuffled(160, epoch), 8, pictures("all")));
    let reads = script.model(&Here(vec![150_000; 160], None));
    assert_eq!(reads.root.as_deref(), Some("/d/all"));
    assert_eq!(spell(&reads.datasets[0].block), "data { existing = \"*.jpg\"; format = raw }");
    let read = "read = data | shuffle | shard | group(batch)";
    assert_eq!(spell(&reads.phases[0]), format!("train {{ {read}; {LOOP}; {PILLOW}; epochs = 3; cache = cold_once }}"));
}

#[test]
fn a_recording_that_ends_early_gives_steps_and_the_whole_dataset() {
    let mut script = Script::new(2);
    script.epoch(&shuffled(1000, 0)[..160], 8, pictures("all"));
    script.builder.recording.coverage.ending = Ending::Duration;
    let reads = script.model(&Here(vec![150_000; 1000], None));
    assert_eq!((reads.phases[0].get("steps"), reads.phases[0].get("epochs")), (Some("20"), None));
}

#[test]
fn a_recording_that_ends_early_reaches_for_the_folders_that_the_job_listed() {
    let mut script = Script::new(2);
    let main = script.process(0);
    for folder in ["/d", "/d/cat", "/d/dog", "/d/val"] {
        let directory = script.builder.file(folder);
        script.push(main, Action::List { directory });
    }
    script.epoch(&Vec::from_iter(0..160), 8, pictures("cat"));
    script.builder.recording.coverage.ending = Ending::Duration;
    let reads = script.model(&Here(vec![150_000; 1000], None));
    assert_eq!(reads.datasets[0].block.get("existing"), Some("\"{{cat,dog}}/*.jpg\""));
    assert_eq!(spell(&reads.phases[0]), "index { list = data }");
}

#[test]
fn numbers_in_order_are_no_shuffle() {
    let mut script = Script::new(2);
    script.epoch(&Vec::from_iter(0..160), 8, pictures("all"));
    assert_eq!(script.phases(), format!("train {{ read = data | shard | group(batch); {LOOP}; {PILLOW} }}"));
}

#[test]
fn validation_runs_after_each_epoch_and_weights_are_read_first() {
    let mut script = Script::new(2);
    let main = script.process(0);
    let weights = script.file("/home/ann/models/net.pt", 8 << 20);
    script.open(main, weights);
    script.read(main, weights, 0..8 << 20, 1 << 20);
    script.push(main, Action::Close { file: weights });
    for epoch in 0..2 {
        script.epoch(&shuffled(160, epoch), 8, pictures("train"));
        script.epoch(&Vec::from_iter(0..48), 8, pictures("val"));
    }
    let setup = "setup { read = data_2 | shard; request = 1 MiB }";
    let train =
        format!("read = data | shuffle | shard | group(batch); {LOOP}; {PILLOW}; epochs = 2; cache = cold_once");
    let validate =
        format!("read = held_out | shard | group(batch); {LOOP}; {PILLOW}; cache = cold_once; every = 1 epochs");
    assert_eq!(script.phases(), format!("{setup} train {{ {train}; validate {{ {validate} }} }}"));
}

#[test]
fn pictures_with_masks_are_an_each() {
    let mut script = Script::new(2);
    script.epoch(&shuffled(160, 0), 8, |script, thread, number| {
        pictures("images")(script, thread, number);
        script.picture(thread, &format!("/d/masks/{number}.jpg"), 90_000);
    });
    let member = |name| format!("from_{name} {{ read = {name} | shuffle | shard }}");
    let members = format!("{}; {}", member("data"), member("data_2"));
    assert_eq!(script.phases(), format!("train {{ each = [from_data, from_data_2]; {LOOP}; {PILLOW}; {members} }}"));
}

/// An epoch of records of 20 kB in 8 files. `opens` says whether a worker opens a file before it reads a record.
fn random_records(mut opens: impl FnMut(ThreadId, u32) -> bool) -> Script {
    let mut script = Script::new(2);
    script.epoch(&shuffled(1600, 0), 8, |script, thread, record| {
        let file = script.file(&format!("/d/part{}.rec", record / 200), 200 * 20_000);
        if opens(thread, file) {
            script.open(thread, file);
        }
        script.read(thread, file, record % 200 * 20_000..(record % 200 + 1) * 20_000, 20_000);
    });
    script
}

#[test]
fn records_are_samples_if_the_format_agrees_and_otherwise_blocks() {
    for (format, stage) in [
        (Some(records(1600, 20_000)), "samples"),
        (Some(records(64_000, 500)), "blocks(20 kB)"),
        (None, "blocks(20 kB)"),
    ] {
        let reads = random_records(|_, _| true).model(&Here(vec![4_000_000; 8], format));
        let read = format!("read = data | {stage} | shuffle | shard | group(batch)");
        assert_eq!(spell(&reads.phases[0]), format!("train {{ {read}; {LOOP}; open = per_sample; request = whole }}"));
    }
}

#[test]
fn the_rows_of_a_crop_are_one_sample() {
    let mut script = Script::new(2);
    script.epoch(&shuffled(160, 0), 8, |script, thread, number| {
        let file = script.file(&format!("/d/{number}.arr"), 100 * 20_000);
        script.open(thread, file);
        let rows = (0..5).map(|row| (number % 10 + 20 * row) * 20_000);
        rows.for_each(|start| script.read(thread, file, start..start + 20_000, 20_000));
    });
    let reads = script.model(&Here(vec![2_000_000; 160], Some(records(16_000, 20_000))));
    let read = "read = data | blocks(100 kB) | shuffle | shard | group(batch)";
    assert_eq!(spell(&reads.phases[0]), format!("train {{ {read}; {LOOP}; request = 20 kB; steps = 20 }}"));
}

#[test]
fn a_worker_that_opens_each_file_once_keeps_it() {
    let mut opened = HashSet::new();
    assert!(random_records(|thread, file| opened.insert((thread, file))).phases().contains("open = keep;"));
}

#[test]
fn corpora_that_are_mapped_at_the_start_and_weighted_are_a_mix() {
    let mut script = Script::new(2);
    let main = script.process(0);
    let files = ["/d/books.bin", "/d/web.bin"].map(|path| script.file(path, 1 << 32));
    for file in files {
        script.open(main, file);
        script.push(main, Action::Map { file, offset: 0, length: 1 << 32, is_writable: false });
    }
    script.push(main, Action::Close { file: files[0] });
    let mut turns = (0..10).cycle();
    script.epoch(&shuffled(1 << 20, 0)[..800], 8, |script, thread, page| {
        let file = files[usize::from(turns.next().unwrap() * 3 % 10 >= 3)];
        script.push(thread, Action::Fault { file, offset: page * 4096 });
    });
    let member =
        |name, share| format!("from_{name} {{ share = {share}%; read = {name} | blocks(4 KiB) | shuffle | shard }}");
    let members = format!("{}; {}", member("data", 30), member("data_2", 70));
    let train = format!("mix = [from_data, from_data_2]; {LOOP}; io = mmap; open = at_start; steps = 100; {members}");
    assert_eq!(script.phases(), format!("train {{ {train} }}"));
}

#[test]
fn a_worker_with_a_cache_of_open_files_keeps_that_many() {
    let mut script = Script::new(2);
    let mut caches: HashMap<ThreadId, Vec<u32>> = HashMap::new();
    script.epoch(&shuffled(1600, 0), 8, |script, thread, record| {
        let file = script.file(&format!("/d/part{}.rec", record / 100), 100 * 20_000);
        let cache = caches.entry(thread).or_default();
        if let Some(position) = cache.iter().position(|open| *open == file) {
            cache.remove(position);
        } else {
            if cache.len() == 6 {
                script.push(thread, Action::Close { file: cache.remove(0) });
            }
            script.open(thread, file);
        }
        cache.push(file);
        script.read(thread, file, record % 100 * 20_000..(record % 100 + 1) * 20_000, 20_000);
    });
    let phases = script.phases();
    assert!(phases.contains("blocks(20 kB)") && phases.contains("open = keep(6);"), "{phases}");
}

#[test]
fn touches_of_pages_that_are_mapped_already_count_towards_the_batch() {
    let mut script = Script::new(2);
    let file = script.file("/d/tokens.bin", 1 << 30);
    let mut folios = HashSet::new();
    script.epoch(&shuffled(1 << 18, 0)[..2400], 40, |script, thread, page| {
        if folios.insert((thread, page / 512)) {
            script.push(thread, Action::Fault { file, offset: page * 4096 + 1000 });
        }
    });
    assert!(folios.len() < 1000);
    let phases = script.phases();
    assert!(phases.contains("batch = 40;"), "{phases}");
}

#[test]
fn without_page_faults_a_mapped_dataset_is_assumed_to_be_shuffled_once() {
    let mut script = Script::new(2);
    script.builder.recording.tool = Tool::Strace;
    let main = script.process(0);
    let file = script.file("/d/rows.arr", 32_000_000);
    script.open(main, file);
    script.push(main, Action::Map { file, offset: 0, length: 32_000_000, is_writable: false });
    script.push(main, Action::Close { file });
    script.epoch(&[0; 1600], 8, |_, _, _| {});
    let reads = script.model(&Here(vec![32_000_000], Some(records(1600, 20_000))));
    let read = "read = data | samples | shuffle | shard | group(batch)";
    assert_eq!(spell(&reads.phases[0]), format!("train {{ {read}; {LOOP}; io = mmap; open = at_start }}"));
    assert_eq!(reads.phases[0].fields[0].evidence, Evidence::Assumed);
    assert!(reads.doubts[0].contains("no page faults"));
}

/// Each of two workers streams two files of 1,000 records. `ahead` gives the records that it has read beyond its batches.
fn streamed(ahead: fn(u64) -> u64) -> String {
    let mut script = Script::new(2);
    let workers = script.start_workers();
    let mut read = [0, 0];
    for (batch, worker) in (1..=250).flat_map(|batch| workers.iter().map(move |worker| (batch, *worker))) {
        script.step(worker, |script, thread| {
            let wanted = (8 * batch + ahead(8 * batch)).min(2000);
            for record in read[worker]..wanted {
                let file = script.file(&format!("/d/{}.rec", 2 * (record / 1000) + worker as u64), 8_192_000);
                if record % 1000 == 0 {
                    script.open(thread, file);
                }
                script.read(thread, file, record % 1000 * 8192..(record % 1000 + 1) * 8192, 8192);
            }
            read[worker] = wanted;
        });
    }
    let reads = script.model(&Here(vec![8_192_000; 4], Some(records(4000, 8192))));
    assert_eq!((reads.phases[0].get("order"), reads.phases[0].get("batch")), (Some("round_robin"), Some("8")));
    reads.phases[0].get("read").unwrap().into()
}

#[test]
fn reads_ahead_of_the_batches_are_a_shuffle_buffer() {
    assert_eq!(streamed(|_| 0), "data | shard");
    assert_eq!(streamed(|_| 500), "data | shard | shuffle(buffer: 500)");
    assert_eq!(streamed(|given| (100 + given).min(500)), "data | shard | shuffle(buffer: 500, initial: 100)");
    assert_eq!(
        streamed(|given| 400 + (given - 1) / 200 * 200 - given),
        "data | shard | shuffle(buffer: 400, refill: 200)"
    );
}

#[test]
fn a_buffer_that_takes_whole_chunks_is_told_from_one_that_refills() {
    let stream = streamed(|given| (given + 200).next_multiple_of(500) - given);
    assert_eq!(stream, "data | shard | shuffle(buffer: 500, refill: 300, chunk: 500)");
}

#[test]
fn columns_that_the_job_leaves_out_are_not_selected() {
    let mut script = Script::new(1);
    let thread = script.process(0);
    for number in 0..8 {
        let file = script.file(&format!("/d/{number}.table"), 4_000_000);
        script.open(thread, file);
        for start in [0, 2_000_000] {
            script.read(thread, file, start..start + 1_000_000, 1_000_000);
        }
    }
    let part = |(name, start): (&str, u64)| NamedPart {
        name: name.into(),
        bytes: 1_000_000,
        ranges: Vec::from_iter(Some(start..start + 1_000_000)),
    };
    let parts = ["a", "b", "c", "d"].into_iter().zip((0..).step_by(1_000_000)).map(part).collect();
    let reads =
        script.model(&Here(vec![4_000_000; 8], Some(FormatFacts { is_table: true, parts, ..records(8000, 4000) })));
    assert_eq!(reads.phases[0].get("read"), Some("data | shard | select(\"a\", \"c\")"));
}
