//! Whether a phase's stages and decoding apply to the files that it has.

use super::schedule::Schedule;
use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::human;
use crate::format::{Entry, Files, Layout};
use crate::lang::expr::{Shard, Split, Stage};
use crate::lang::spec::{BoundPhase, Decode, Format, Sample, Verb};

/// A window of `pack` holds at most this many samples of mean size, which bounds the time that a plan takes.
const MAX_SAMPLES_IN_WINDOW: u64 = 4096;

pub fn check(schedule: &Schedule) -> Result<(), Diagnostic> {
    let (phase, files) = (&schedule.phase, &schedule.files);
    for (position, (stage, span)) in phase.stages.iter().enumerate() {
        let problem = match stage {
            Stage::Split(Split::Blocks(_)) => blocks(phase, files).map(|(reason, help)| (reason, help.into())),
            Stage::Pack(size) => windows(phase, files, *size).map(|(reason, help)| (reason, help.into())),
            Stage::Shard(Shard::Slices) => tensor_slices(phase, files).map(|(reason, help)| (reason, help.into())),
            Stage::Slice { .. } => slices(&phase.stages[..=position], files),
            Stage::Select(_) if !files.format.is_table() => Some((
                format!("the columns of a `{}` file cannot be read apart", files.format),
                format!("use {}", Format::choices(Format::is_table)),
            )),
            Stage::Partitions(chosen) => files
                .in_partitions(chosen)
                .err()
                .map(|reason| (reason, "partitions are folders such as `date=2020-01-01`".into())),
            _ => None,
        };
        if let Some((reason, help)) = problem {
            return Err(Diagnostic::new(Code::Inapplicable, format!("`{stage}` does not apply: {reason}"))
                .at(span, "this stage")
                .help(help));
        }
    }
    check_uploads(schedule)?;
    if !files.format.is_table()
        && let Some(transforms) = phase.transforms.as_ref()
    {
        let error =
            Diagnostic::new(Code::Inapplicable, format!("`transform` does not apply to `{}` files", files.format));
        return Err(error.at(&transforms.span, "set here").help(format!(
            "it takes {}; `preprocess` emulates the cost on any format",
            Format::choices(Format::is_table)
        )));
    }
    let undecodable = files.entries().iter().find_map(|entry| Some((&entry.name, entry.undecodable.as_ref()?)));
    match undecodable.filter(|_| phase.decode != Decode::None) {
        Some((name, feature)) => {
            Err(Diagnostic::new(Code::Unsupported, format!("wlrun cannot decode {feature}, as in {name}"))
                .at(&phase.stream_span, "this would be decoded")
                .help("with `decode = none`, it reads the same ranges"))
        }
        None => Ok(()),
    }
}

fn blocks(phase: &BoundPhase, files: &Files) -> Option<(String, &'static str)> {
    let format = files.format;
    let is_plain = |entry: &&Entry| entry.samples == 0 || entry.layout.as_ref().is_some_and(Layout::is_plain);
    if files.content().is_some_and(|content| !content.is_plain() || format.has_steps()) {
        Some((format!("these `{format}` files are stored in chunks, or compressed"), "use `chunks` or `samples`"))
    } else if let Some(entry) = files.entries().iter().find(|entry| !is_plain(entry)) {
        Some((format!("the samples of {} do not lie in it one after another", entry.name), "use `chunks` or `samples`"))
    } else if phase.has_stage(|stage| matches!(stage, Stage::Split(Split::Samples | Split::Chunks)))
        && let Some(entry) = files.entries().iter().find(|entry| entry.layout.as_ref().is_some_and(Layout::is_joint))
    {
        Some((
            format!("a sample of {} is not one range of bytes", entry.name),
            "use `blocks` or `samples`, but not both",
        ))
    } else if phase.verb == Verb::Write && !format.index_suffixes().is_empty() {
        Some(("writing only blocks would leave out the indexes".into(), "write whole files"))
    } else if files.content().is_none() && phase.decode != Decode::None && !format.is_text() {
        Some((format!("a block of an existing `{format}` file cannot be decoded"), "use `samples`, or `decode = none`"))
    } else {
        None
    }
}

fn windows(phase: &BoundPhase, files: &Files, size: u32) -> Option<(String, &'static str)> {
    let format = files.format;
    let help = "use uncompressed files in which each sample is one range of bytes";
    let fits = |entry: &&Entry| entry.samples == 0 || entry.layout.as_ref().is_some_and(Layout::has_plain_records);
    if files.content().is_some_and(|content| !content.is_plain() || format.has_steps()) {
        Some((format!("these `{format}` files are stored in chunks, or compressed"), help))
    } else if let Some(entry) = files.entries().iter().find(|entry| !fits(entry)) {
        Some((format!("the samples of {} are not uncompressed records", entry.name), help))
    } else if phase.decode != Decode::None {
        Some(("a window cannot be decoded, since it holds parts of samples".into(), "use `decode = none`"))
    } else if f64::from(size) > files.mean_sample_bytes() * MAX_SAMPLES_IN_WINDOW as f64 {
        let reason = format!("a window would hold more than {}", human::counted(MAX_SAMPLES_IN_WINDOW, "sample"));
        Some((reason, "use a smaller window, or `blocks`"))
    } else {
        None
    }
}

fn tensor_slices(phase: &BoundPhase, files: &Files) -> Option<(String, &'static str)> {
    let lacks_tensors = |file: &u64| !files.layout(*file).is_some_and(|layout| layout.has_tensors());
    let checked = if files.are_existing() { files.count } else { 1 };
    if let Some(file) = (0..checked).filter(|file| files.samples_in(*file) > 0).find(lacks_tensors) {
        Some((
            format!("the samples of {} are no tensors", files.stem(file)),
            "use `safetensors` files, without `samples_per_file = 1`",
        ))
    } else if phase.decode != Decode::None {
        Some(("a slice of a tensor cannot be decoded".into(), "use `decode = none`"))
    } else {
        None
    }
}

/// Checks the last of `stages`, given the slices before it.
fn slices(stages: &[(Stage, crate::base::diagnostic::Span)], files: &Files) -> Option<(String, String)> {
    if !files.format.is_array() {
        let help = format!("use {}", Format::choices(Format::is_array));
        return Some((format!("a `{}` file is not one array", files.format), help));
    }
    let fits = |shape: &[u64]| {
        let mut left = shape.to_vec();
        stages.iter().all(|(stage, _)| match *stage {
            Stage::Slice { axis, start, count } => {
                left.get_mut(axis).is_some_and(|len| start + count <= std::mem::replace(len, count))
            }
            _ => true,
        })
    };
    let beyond = |shape: &[u64], whose: &str| {
        (format!("it reaches beyond {whose} shape {shape:?}"), "axes count from 0, within one sample".into())
    };
    match files.content().map(|content| &content.sample) {
        Some(Sample::Array { shape, .. }) => (!fits(shape)).then(|| beyond(shape, "a sample's")),
        Some(_) => {
            Some(("the samples have no axes".into(), "give `shape` and `type` in place of `sample_size`".into()))
        }
        None => files.entries().iter().filter(|entry| entry.samples > 0).find_map(|entry| {
            let shapes = entry.layout.as_ref().map_or(vec![&[][..]], Layout::row_shapes);
            let shape = shapes.into_iter().find(|shape| !fits(shape))?;
            Some(beyond(shape, &format!("the rows of {}, which have", entry.name)))
        }),
    }
}

fn check_uploads(schedule: &Schedule) -> Result<(), Diagnostic> {
    let (phase, files) = (&schedule.phase, &schedule.files);
    let Some(scheme) = phase.remote.filter(|_| phase.uploads()) else { return Ok(()) };
    if !schedule.takes_whole_files() {
        return Err(Diagnostic::new(
            Code::Inapplicable,
            format!("a file on `{scheme}://` storage cannot be written in pieces"),
        )
        .at(&phase.stream_span, "this stream splits files")
        .help("write whole files; `depth` sends several parts of one at a time"));
    }
    files.content().filter(|_| phase.source.is_none()).map_or(Ok(()), |content| content.check_can_go_to(Some(scheme)))
}
