//! Turns a recording's reads into `dataset` blocks and the phases that read them.

mod accesses;
mod batch;
mod doubts;
mod extent;
pub mod formats;
mod job;
mod matching;
mod member;
mod opens;
mod order;
mod phase;
mod preparation;
mod requests;
mod source;
mod streams;
#[cfg(test)]
mod tests;
mod timeline;
mod units;

use super::files::{Classified, common_folder};
use super::outline::{self, Block, Evidence};
use super::pace::{Pace, Step};
use crate::base::human;
use crate::recording::{FileId, Recording};
use formats::Formats;
use job::Job;
use member::Member;
use phase::{Phase, Standing};
use source::Source;
use streams::Stream;
use timeline::{Activity, Timeline};

/// The reading half of a workload.
#[derive(Clone, Debug, Default)]
pub struct Reads {
    /// The folder that the `existing` globs start from. It is `None` if all datasets are generated.
    pub root: Option<String>,
    pub ranks: u32,
    pub datasets: Vec<Dataset>,
    /// The phases, in the order in which the job ran them.
    pub phases: Vec<Block>,
    /// The position in `phases` of the training loop, or else of the phase that reads the most.
    pub main_phase: Option<usize>,
    /// The steps of the main phase in all its epochs, for one rank, and its epochs.
    pub steps: u64,
    pub epochs: u64,
    /// The steps that the main phase stands for, on all ranks.
    pub main_steps: Vec<Step>,
    /// Sentences on what the model leaves out or only approximates. They hold no real names.
    pub doubts: Vec<String>,
}

/// A `dataset` block, and the recorded files whose reads the phases explain.
#[derive(Clone, Debug)]
pub struct Dataset {
    pub block: Block,
    pub files: Vec<FileId>,
}

pub fn model(recording: &Recording, classified: &Classified, pace: &Pace, formats: &dyn Formats) -> Reads {
    let job = Job::new(recording, classified, pace);
    let (mut sources, streams) = streams::find(&job, formats, &classified.datasets);
    if streams.is_empty() {
        return Reads { ranks: job.ranks, ..Reads::default() };
    }
    let timeline = timeline::find(&job, &sources, &streams);
    name_sources(&mut sources, &streams, &timeline);
    let members = |activity: &Activity| -> Vec<Member> {
        let streams = || activity.streams.iter().map(|stream| &streams[*stream]);
        let all_runs: usize = streams().map(|stream| stream.accesses.runs.len().max(1)).sum();
        let steps =
            |stream: &Stream| (activity.steps.len() * stream.accesses.runs.len().max(1)) as f64 / all_runs as f64;
        streams().map(|stream| Member::new(&job, &sources[stream.source], stream, steps(stream))).collect()
    };
    let members: Vec<Vec<Member>> = timeline.activities.iter().map(members).collect();
    let mut reads = Reads { ranks: job.ranks, ..Reads::default() };
    reads.add_datasets(&timeline, &members);
    reads.add_phases(&timeline, &members);
    reads.doubts = doubts::find(&job, &members[timeline.main], &timeline.activities[timeline.main]);
    reads
}

/// The names say nothing of the job's own names. The main phase's first dataset is `data`.
fn name_sources(sources: &mut [Source], streams: &[Stream], timeline: &Timeline) {
    let mut names = Names::default();
    for activity in timeline.main_first().map(|position| &timeline.activities[position]) {
        let is_main = std::ptr::eq(activity, &timeline.activities[timeline.main]);
        for source in activity.streams.iter().map(|stream| streams[*stream].source) {
            let source = &mut sources[source];
            if source.name.is_empty() {
                let is_held_out = source.is_named_held_out() || !activity.steps.is_empty();
                source.name = names.next(if is_held_out && !is_main { "held_out" } else { "data" });
            }
        }
    }
}

/// Gives out names such as `data`, `data_2` and `data_3`.
#[derive(Default)]
struct Names(Vec<&'static str>);

impl Names {
    fn next(&mut self, word: &'static str) -> String {
        self.0.push(word);
        match self.0.iter().filter(|used| **used == word).count() {
            1 => word.into(),
            count => format!("{word}_{count}"),
        }
    }
}

impl Reads {
    fn add_datasets(&mut self, timeline: &Timeline, members: &[Vec<Member>]) {
        // Data that a job loads once, such as a model's weights, may lie anywhere, and does not move the root.
        let feeds_steps =
            |position: &usize| *position == timeline.main || !timeline.activities[*position].steps.is_empty();
        let folders = |positions: Vec<usize>| -> Vec<&str> {
            let sources = positions.into_iter().flat_map(|position| &members[position]).map(|member| member.source);
            sources.filter(|source| source.is_here).map(|source| source.glob.folder.as_str()).collect()
        };
        let central = folders(timeline.main_first().filter(feeds_steps).collect());
        let all = folders(timeline.main_first().collect());
        let depth = |folder: &str| folder.matches('/').count();
        let (narrow, wide) = (common_folder(central.iter().copied()), common_folder(all.iter().copied()));
        let is_wide_near = depth(wide) > 2 && depth(wide) + 1 >= depth(narrow);
        let root = if central.is_empty() || is_wide_near { wide } else { narrow };
        if !all.is_empty() {
            self.root = Some(if root == "/" { root } else { root.trim_end_matches('/') }.into());
        }
        for member in timeline.main_first().flat_map(|position| &members[position]) {
            if self.datasets.iter().all(|dataset| dataset.block.name != member.source.name) {
                let block = member.source.block(member.job, root, member.units.unit);
                self.datasets.push(Dataset { block, files: member.source.files.clone() });
            }
        }
    }

    fn add_phases(&mut self, timeline: &Timeline, members: &[Vec<Member>]) {
        let activities = &timeline.activities;
        let mut names = Names::default();
        let mut write = |position: usize, is_nested: bool| {
            let activity = &activities[position];
            let first = &members[position][0];
            let word = match (position == timeline.main, activity.steps.is_empty()) {
                (true, false) => "train",
                (false, false) => "validate",
                (false, true) if position < timeline.main => "setup",
                (_, true) => "scan",
            };
            let reads_same = |earlier: &Member| earlier.stream.source == first.stream.source;
            let standing = Standing {
                has_all_steps: activities.iter().filter(|activity| !activity.steps.is_empty()).count() == 1,
                is_nested,
                is_cached: members[..position].iter().flatten().any(reads_same),
            };
            phase::write(&names.next(word), &members[position], activity, standing)
        };
        let mut main = write(timeline.main, false);
        let mut earlier = Vec::new();
        let mut later = Vec::new();
        for position in timeline.main_first().skip(1) {
            let activity = &activities[position];
            let has_rhythm = main.steps >= activity.bursts || main.epochs == activity.bursts;
            let is_nested = (activity.bursts > 1 || activity.interrupts_main) && has_rhythm;
            let block = write(position, is_nested).block;
            match (is_nested, position < timeline.main) {
                (true, _) => nest(&mut main, block, activity.bursts),
                (false, true) => earlier.push(block),
                (false, false) => later.push(block),
            }
        }
        self.phases = preparation::listing(&members[timeline.main][0]).into_iter().chain(earlier).collect();
        self.phases.extend(preparation::headers(&members[timeline.main][0], main.openings[0]));
        self.main_phase = Some(self.phases.len());
        self.steps = main.steps;
        self.epochs = main.epochs;
        self.main_steps.clone_from(&activities[timeline.main].steps);
        self.phases.push(main.block);
        self.phases.extend(later);
    }
}

/// Makes `block` run `times` times in the course of the main phase.
fn nest(main: &mut Phase, mut block: Block, times: u64) {
    let every = if main.epochs.is_multiple_of(times) {
        format!("{} epochs", main.epochs / times)
    } else {
        format!("{} steps", outline::count((main.steps / times).max(1)))
    };
    block.set("every", every, Evidence::Inferred, format!("it runs {}", human::counted(times, "time")));
    main.block.blocks.push(block);
}
