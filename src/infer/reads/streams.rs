//! Divides the events on the data into streams: the reads of one dataset, either in the loop or before it.

use std::collections::BTreeMap;

use super::accesses::{Accesses, early_faults};
use super::formats::Formats;
use super::job::Job;
use super::source::{Source, enclosing_files};
use super::units::reads_whole_files;
use crate::base::units::Nanos;
use crate::infer::files::{MAX_KINDS, masked};
use crate::recording::{Action, Event, FileId};

/// Reads before the loop get their own phase if they go through files, and have this share of the dataset's bytes read.
const MIN_SETUP_SHARE: f64 = 0.05;
/// Two corpora are a blend with weights if their shares of the reads differ this much from their shares of the data.
const MIN_WEIGHT_DIFFERENCE: f64 = 0.08;
const MIN_RUNS_PER_BLENDED_FILE: usize = 16;

pub struct Stream {
    /// The position of the stream's dataset among the sources.
    pub source: usize,
    pub accesses: Accesses,
    /// Whether the job made these reads before its loop.
    pub is_setup: bool,
    /// The dataset's opens before the loop, and whether those are a stream themselves.
    pub setup_opens: usize,
    pub has_setup_stream: bool,
}

impl Stream {
    /// The times of the reads, or else of the mappings.
    pub fn times(&self) -> Vec<Nanos> {
        let Accesses { requests, maps, .. } = &self.accesses;
        if requests.is_empty() {
            return maps.iter().map(|map| map.time).collect();
        }
        requests.iter().map(|request| request.time).collect()
    }
}

/// Returns the datasets, which have no names yet, and their streams.
pub fn find(job: &Job, formats: &dyn Formats, datasets: &[Vec<FileId>]) -> (Vec<Source>, Vec<Stream>) {
    let datasets = joined_by_folder(job, formats, datasets);
    let events = events_of_each(job, &datasets);
    let split = |((files, is_folder), events): ((Vec<FileId>, bool), Vec<&Event>)| {
        if is_folder { vec![(files, false)] } else { blended_corpora(job, files, &events) }
    };
    let datasets: Vec<(Vec<FileId>, bool)> = datasets.into_iter().zip(events).flat_map(split).collect();
    let mut sources = Vec::new();
    let mut streams = Vec::new();
    for (position, events) in events_of_each(job, &datasets).into_iter().enumerate() {
        let others = datasets.iter().enumerate().filter(|(other, _)| *other != position);
        let strangers: Vec<&str> = others.flat_map(|(_, (files, _))| files).map(|file| path(job, *file)).collect();
        let (setup, in_loop) = divide_at_loop(job, &events);
        let busier = if in_loop.bytes() >= MIN_SETUP_SHARE * setup.bytes() { &in_loop } else { &setup };
        let source = Source::new(job, formats, datasets[position].0.clone(), &strangers, busier);
        let is_used_in_loop = std::ptr::eq(busier, &in_loop) && (!in_loop.runs.is_empty() || !in_loop.maps.is_empty());
        let has_setup = !is_used_in_loop
            || (setup.bytes() >= MIN_SETUP_SHARE * in_loop.bytes()
                && !source.is_chunked_folder
                && reads_whole_files(job, &source, &setup, false));
        let setup_opens = setup.opens.len();
        if has_setup {
            streams.push(Stream {
                source: position,
                accesses: setup,
                is_setup: true,
                setup_opens: 0,
                has_setup_stream: false,
            });
        }
        if is_used_in_loop {
            streams.push(Stream {
                source: position,
                accesses: in_loop,
                is_setup: false,
                setup_opens,
                has_setup_stream: has_setup,
            });
        }
        sources.push(source);
    }
    streams.retain(|stream| !stream.accesses.runs.is_empty() || !stream.accesses.maps.is_empty());
    (sources, streams)
}

fn path<'a>(job: &Job<'a>, file: FileId) -> &'a str {
    &job.recording.file(file).path
}

/// Joins the datasets that lie in one folder of chunks, as its arrays and their metadata do. The flag marks those.
fn joined_by_folder(job: &Job, formats: &dyn Formats, datasets: &[Vec<FileId>]) -> Vec<(Vec<FileId>, bool)> {
    let mut joined: Vec<(Vec<FileId>, Option<String>)> = Vec::new();
    for files in datasets {
        let folder = enclosing_files(formats, &[path(job, files[0])]).pop();
        match joined.iter_mut().find(|(_, known)| known.is_some() && *known == folder) {
            Some((known, _)) => {
                known.extend(files);
                known.sort_by_key(|file| path(job, *file));
            }
            None => joined.push((files.clone(), folder)),
        }
    }
    joined.into_iter().map(|(files, folder)| (files, folder.is_some())).collect()
}

fn events_of_each<'a>(job: &Job<'a>, datasets: &[(Vec<FileId>, bool)]) -> Vec<Vec<&'a Event>> {
    let mut dataset_of = vec![None; job.recording.files.len()];
    for (position, (files, _)) in datasets.iter().enumerate() {
        files.iter().for_each(|file| dataset_of[*file as usize] = Some(position));
    }
    let mut events = vec![Vec::new(); datasets.len()];
    for event in &job.recording.events {
        if let Some(dataset) = event.action.file().and_then(|file| dataset_of[file as usize]) {
            events[dataset].push(event);
        }
    }
    // A job that makes its own data opens, and may even check, each file as it writes the file.
    for events in &mut events {
        let is_write = |event: &&Event| matches!(event.action, Action::Write(_));
        let is_read = |event: &&Event| matches!(event.action, Action::Read(_) | Action::Fault { .. });
        let Some(last_write) = events.iter().rposition(is_write) else { continue };
        let reads = |events: &[&Event]| events.iter().copied().filter(is_read).count();
        if reads(&events[last_write..]) > reads(&events[..last_write]) {
            events.drain(..=last_write);
        }
    }
    events
}

/// Splits files such as `web.bin` and `books.bin` into corpora, if the job gives them weights.
fn blended_corpora(job: &Job, files: Vec<FileId>, events: &[&Event]) -> Vec<(Vec<FileId>, bool)> {
    let mut corpora: BTreeMap<String, Vec<FileId>> = BTreeMap::new();
    files.iter().for_each(|file| corpora.entry(masked(path(job, *file))).or_default().push(*file));
    if !(2..=MAX_KINDS).contains(&corpora.len()) {
        return vec![(files, false)];
    }
    let (_, in_loop) = divide_at_loop(job, events);
    let runs = &in_loop.runs[..if in_loop.is_mapped() { early_faults(in_loop.runs.len()) } else { in_loop.runs.len() }];
    let mut runs_by_file: BTreeMap<FileId, f64> = BTreeMap::new();
    runs.iter().for_each(|run| *runs_by_file.entry(run.file).or_default() += 1.0);
    let share = |corpus: &[FileId], weight: &dyn Fn(&FileId) -> f64| {
        corpus.iter().map(weight).sum::<f64>() / files.iter().map(weight).sum::<f64>()
    };
    // Chance moves a share by less than 0.5 / √n in most recordings, and hardly ever by three times as much.
    let min_difference = MIN_WEIGHT_DIFFERENCE.max(1.5 / (runs.len() as f64).sqrt());
    let has_weight = |corpus: &Vec<FileId>| {
        let of_runs = share(corpus, &|file| runs_by_file.get(file).copied().unwrap_or(0.0));
        (of_runs - share(corpus, &|file| job.sizes[*file as usize] as f64)).abs() > min_difference
    };
    let is_sampled = in_loop.runs.len() >= MIN_RUNS_PER_BLENDED_FILE * files.len();
    let is_split = in_loop.runs.iter().any(|run| run.start > 0);
    if is_sampled && is_split && corpora.values().any(has_weight) {
        return corpora.into_values().map(|corpus| (corpus, false)).collect();
    }
    vec![(files, false)]
}

/// The accesses before the loop, and the others.
fn divide_at_loop(job: &Job, events: &[&Event]) -> (Accesses, Accesses) {
    // Without page faults, only a mapping tells that the loop reads the file.
    let has_faults = events.iter().any(|event| matches!(event.action, Action::Fault { .. }));
    let is_setup = |event: &&Event| {
        job.has_steps()
            && job.is_setup(event.thread, event.start)
            && (has_faults || !matches!(event.action, Action::Map { .. }))
    };
    let (setup, in_loop): (Vec<&Event>, Vec<&Event>) = events.iter().copied().partition(is_setup);
    (Accesses::of(job.recording, job.sizes, &setup), Accesses::of(job.recording, job.sizes, &in_loop))
}
