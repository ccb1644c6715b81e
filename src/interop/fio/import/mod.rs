//! Imports a fio job file as a workload that issues the same requests. Each of a job's `numjobs` becomes a rank.

mod datasets;
mod files;
mod harmless;
mod issuing;
mod job;
mod operations;
mod phases;
mod sharing;
mod sizes;
mod transfers;
mod variables;

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::base::diagnostic::{self, Code, Diagnostic, Source, Span};
use crate::interop::draft::{Block, identifier};
use crate::interop::{Differences, Draft, Imported};
use datasets::{Dataset, Reducibility};
use files::JobFiles;
use job::Job;
use operations::Operations;
use transfers::Transfers;

/// The endings of the names of the blocks that belong to a job.
const SUFFIXES: [&str; 8] = ["", "_data", "_reads", "_writes", "_ramp", "_ramp_reads", "_ramp_writes", "_verify"];

type Fields = Vec<(&'static str, String)>;

enum Work {
    Transfers(Box<Transfers>),
    Operations(Operations),
}

/// One job, with its options taken.
struct Translated {
    job: Job,
    /// The name of the job's phase, and of its workload if it needs one.
    name: String,
    /// The job's position in the file.
    index: u64,
    /// Whether the job starts when all jobs above it have ended.
    waits: bool,
    seed: Option<u64>,
    files: JobFiles,
    dataset: usize,
    reducibility: Reducibility,
    work: Work,
}

/// What a job's phases need to know of the workload that they are in.
struct Surroundings<'a> {
    name: &'a str,
    index: u64,
    ranks: u64,
    dataset: &'a Dataset,
    dataset_name: &'a str,
}

pub fn import(source: &Arc<Source>, name: &str) -> Result<Imported, Diagnostic> {
    let name = identifier(name);
    let mut jobs = Vec::<Translated>::new();
    let mut datasets = Vec::new();
    let mut used_names = BTreeSet::from([name.clone(), "data".into()]);
    for job in job::parse(source)? {
        let mut translated = translate(job, &jobs, &mut datasets)?;
        while SUFFIXES.iter().any(|suffix| used_names.contains(&format!("{}{suffix}", translated.name))) {
            translated.name.push('_');
        }
        used_names.extend(SUFFIXES.map(|suffix| format!("{}{suffix}", translated.name)));
        jobs.push(translated);
    }
    if jobs.is_empty() {
        return Err(Diagnostic::new(Code::MissingField, format!("{} has no job", source.name))
            .help("a job starts with a line such as `[read]`"));
    }
    let is_in_turn = can_run_in_turn(&jobs);
    sharing::settle(&mut jobs, &mut datasets, is_in_turn)?;
    let mut others = if is_in_turn {
        vec![workload(&name, &name, &mut jobs, &datasets)]
    } else {
        separate_workloads(&name, &Span::new(source, 0, 0), &mut jobs, &datasets)
    };
    let workload = others.pop().expect("there is a job");
    let mut notes = Vec::new();
    let mut differences = Differences::default();
    for Translated { mut job, .. } in jobs {
        job.judge_the_rest();
        notes.extend(job.notes);
        differences.append(job.differences);
    }
    diagnostic::tidy(&mut notes);
    Ok(Imported { draft: Draft { imports: Vec::new(), others, workload }, notes, differences })
}

fn translate(mut job: Job, earlier: &[Translated], datasets: &mut Vec<Dataset>) -> Result<Translated, Diagnostic> {
    let engine = job.take("ioengine").map_or("psync".into(), |setting| setting.value);
    let earlier_files: Vec<&JobFiles> = earlier.iter().map(|other| &other.files).collect();
    let (work, files) = if let Some(verb) = Operations::verb_of(&engine) {
        let (operations, files) = Operations::take(&mut job, &engine, verb, &earlier_files)?;
        (Work::Operations(operations), files)
    } else if !issuing::is_known(&engine) && !job.has("size") && !job.has("filesize") {
        let place = job.place_of("ioengine");
        let error = Diagnostic::new(Code::Unsupported, format!("`{}` cannot be carried over", place.text()));
        return Err(error
            .at(&place, "wlrun has no such engine")
            .help("with a `size`, `--approximate` uses files instead"));
    } else {
        let (transfers, files) = Transfers::take(&mut job, &engine, &earlier_files)?;
        (Work::Transfers(Box::new(transfers)), files)
    };
    let mut waits = job.flag("stonewall")? == Some(true);
    if let Some(awaited) = job.take("wait_for") {
        let ran_alone = |other: &Translated| other.waits || other.index == 0;
        if !waits && !earlier.last().is_some_and(|other| other.job.name == awaited.value && ran_alone(other)) {
            job.differs("wait_for", "wlrun waits for all jobs above");
        }
        waits = true;
    }
    Ok(Translated {
        name: identifier(&job.name),
        index: earlier.len() as u64,
        waits,
        seed: job.number("randseed")?,
        dataset: datasets::add(datasets, &files, &mut job),
        reducibility: datasets::take_reducibility(&mut job)?,
        files,
        work,
        job,
    })
}

/// Whether the jobs can be the phases of one workload. A rank may sit out any phase but a mix.
fn can_run_in_turn(jobs: &[Translated]) -> bool {
    let is_mix = |job: &&Translated| matches!(&job.work, Work::Transfers(transfers) if transfers.is_mix());
    let ranks = ranks_for(jobs);
    jobs[1..].iter().all(|job| job.waits) && jobs.iter().filter(is_mix).all(|job| job.files.clones == ranks)
}

fn ranks_for(jobs: &[Translated]) -> u64 {
    jobs.iter().map(|job| job.files.clones).max().unwrap_or(1)
}

/// Builds a workload for each job, and one for each group of jobs that run together.
fn separate_workloads(name: &str, origin: &Span, jobs: &mut [Translated], datasets: &[Dataset]) -> Vec<Block> {
    let mut blocks = Vec::new();
    for job in jobs.iter_mut() {
        blocks.push(workload(&job.name.clone(), name, std::slice::from_mut(job), datasets));
    }
    let groups: Vec<_> = jobs.chunk_by(|_, next| !next.waits).collect();
    let mut names = Vec::new();
    for (number, group) in (1..).zip(&groups) {
        if let [only] = group {
            names.push(only.name.clone());
            continue;
        }
        let group_name = if groups.len() == 1 { name.into() } else { format!("{name}_group{number}") };
        let mut block = Block::new("workload", &group_name, origin);
        let members: Vec<&str> = group.iter().map(|job| &*job.name).collect();
        block.field("jobs", format!("[{}]", members.join(", ")), None);
        blocks.push(block);
        names.push(group_name);
    }
    if let Some(Translated { job, .. }) = jobs[1..].iter_mut().find(|job| job.waits) {
        let names = crate::base::human::quoted(names, "and");
        let reason = format!("these jobs cannot share a workload, so run {names} in turn, each with `--workload`");
        job.differs(if job.has("wait_for") { "wait_for" } else { "stonewall" }, &reason);
    }
    blocks
}

/// Builds a workload that runs `jobs` one after another.
fn workload(name: &str, folder: &str, jobs: &mut [Translated], datasets: &[Dataset]) -> Block {
    let ranks = ranks_for(jobs);
    let mut block = Block::new("workload", name, &jobs[0].job.span);
    block.field("ranks", ranks, None);
    block.fields(jobs[0].seed.map(|seed| ("seed", seed.to_string())));
    let mut dataset_names = vec![String::new(); datasets.len()];
    for job in jobs.iter() {
        let dataset_name = &mut dataset_names[job.dataset];
        if dataset_name.is_empty() {
            *dataset_name = if jobs.len() == 1 { "data".into() } else { format!("{}_data", job.name) };
            block.push(datasets[job.dataset].block(dataset_name, folder, &job.job.span));
        }
    }
    for Translated { job, name, index, files, dataset, work, .. } in jobs {
        let dataset_name = &dataset_names[*dataset];
        let around = Surroundings { name, index: *index, ranks, dataset: &datasets[*dataset], dataset_name };
        match work {
            Work::Transfers(transfers) => {
                phases::of(transfers, files, &around, job).into_iter().for_each(|phase| block.push(phase));
            }
            Work::Operations(operations) => block.push(operations.phase(files, &around, job)),
        }
    }
    block
}

fn stream(dataset: &str, stages: Vec<String>) -> String {
    stages.into_iter().fold(dataset.into(), |text, stage| format!("{text} | {stage}"))
}
