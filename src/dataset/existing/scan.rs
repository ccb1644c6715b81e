//! Reads the indexes of an `existing` dataset's files.

use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;

use rayon::prelude::*;

use super::agreement::Agreement;
use super::classify::{Certainty, Kind, classify};
use super::cut::odd_files;
use super::discover::Discovery;
use super::fields;
use super::walk::Found;
use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::human;
use crate::base::stamp::Stamp;
use crate::base::supervise::Cancel;
use crate::dataset::disk::Disk;
use crate::dataset::{Faults, Tally};
use crate::format::{self, Entry, Files, Index};
use crate::lang::spec::{Decode, Existing, Format, Phase, ScanOptions};
use crate::storage::{Directory, Location};

/// How many images a scan opens if no phase decodes them.
const MAX_OPENED_IMAGES: usize = 8;

pub(super) fn index(
    directory: &Directory,
    format: Format,
    name: &str,
    options: &ScanOptions,
) -> Result<Index, Diagnostic> {
    format.check_is_built_in()?;
    Disk::new(directory, name)
        .with_options(options)
        .examine(Faults::Existing(format), |store| format::index(format, store))
}

/// What the phases that use a dataset need to know of its files.
pub struct Needs {
    /// Whether a phase needs more of each file than its length.
    pub looks_inside: bool,
    pub phases: Vec<Phase>,
}

impl Needs {
    pub(super) fn splits_files(&self) -> bool {
        self.phases.iter().any(Phase::splits_files)
    }

    pub(super) fn decodes(&self) -> bool {
        self.phases.iter().any(|phase| phase.decode != Decode::None || phase.transforms.is_some())
    }
}

/// The stamp of each file on a file system, by the file's name.
type FileStamps = Vec<(Box<str>, Stamp)>;

/// Reads the indexes of the files that a walk has found. If `format` and `samples_per_file` are declared and no phase
/// looks inside, only the indexes of the first, the largest and the smallest files are read.
pub(super) fn read_files(
    dataset: &Existing,
    location: &Location,
    Discovery { files: mut found, notes, .. }: Discovery,
    needs: &Needs,
    tally: &Tally,
    cancel: &Cancel,
) -> Result<(Files, FileStamps), Diagnostic> {
    let root = &location.path;
    let here = |error: Diagnostic| error.at(&dataset.span, "this glob");
    if let Some(format) = dataset.format {
        let folder_format = format.is_folder_of_chunks().then_some(format);
        // A plain file that is named like such a folder stays, so that the format says what is wrong with it.
        let is_misnamed = |file: &Found| file.folder_format.is_none() && format::by_name(&file.name) == Some(format);
        found.retain(|file| file.folder_format == folder_format || is_misnamed(file));
    }
    if found.len() < dataset.files.unwrap_or(1) as usize {
        let wanted = dataset.files.map_or(String::new(), |files| format!(", but `files` is {}", human::count(files)));
        let message = format!(
            "`{}` matches {} in {}{wanted}",
            dataset.glob,
            human::counted(found.len() as u64, "file"),
            root.display()
        );
        let usual_help = match &dataset.default_root {
            Some(original) if dataset.root.is_none() => {
                format!("`--data` must hold a copy of the files in {}, the `default_data`", original.display())
            }
            Some(_) => "the glob is relative to `--data`, or else to `default_data`".into(),
            None => "the glob is relative to `--data`, or to the storage's `url`".into(),
        };
        let help = notes.first().unwrap_or(&usual_help);
        return Err(here(Diagnostic::new(Code::MissingData, message).on(root)).help(help));
    }
    if dataset.is_from_dlio {
        // DLIO takes the lowest indexes, whichever subfolders they are in.
        found.par_sort_by(|a, b| a.name.rsplit('/').next().cmp(&b.name.rsplit('/').next()));
    }
    found.truncate(dataset.files.map_or(usize::MAX, |files| files as usize));
    let on_file_system = found.iter().filter(|_| !location.is_remote());
    let stamps: FileStamps = on_file_system.filter_map(|file| Some((file.name.clone(), file.stamp?))).collect();
    Stamp::settle(stamps.iter().map(|(_, stamp)| *stamp));
    let directory = Directory::open_existing(location)?;
    let (format, found, certainty) = match dataset.format {
        Some(format) => (format, found, Certainty::Known),
        None => one_kind(&directory, found).map(|kind| (kind.format, kind.files, kind.certainty)).map_err(here)?,
    };
    fields::check_text_fields(dataset, format).map_err(here)?;
    // Only the index of a database tells how much of its file is in use.
    let look_inside = needs.looks_inside || format.descriptor().has_scattered_records;
    let is_scanned = look_inside || format.is_unframed() || !dataset.options.arrays.is_empty();
    let spared = if is_scanned { None } else { dataset.format.and(dataset.samples_per_file) };
    // DLIO's arrays have their samples on the last axis, and its images may be mere bytes. It reads both whole.
    let is_opaque = dataset.is_from_dlio && !look_inside;
    let odd = match spared {
        Some(declared) => {
            let samples =
                |name: &str| index(&directory, format, name, &dataset.options).map(|index| index.layout.samples());
            odd_files(format, &found, declared, is_opaque, &samples, cancel)?
        }
        None => HashMap::new(),
    };
    format.check_is_built_in()?;
    let is_read_whole = !look_inside && !needs.splits_files();
    // An image is its file, so its length says all that a phase needs, unless the phase decodes.
    let opened_images = (format.is_image() && !needs.decodes()).then(|| first_and_smallest(&found));
    tally.total.store(found.len() as u64, Relaxed);
    let agreement = Agreement::default();
    let entry = |(position, file): (usize, Found)| {
        cancel.check()?;
        tally.done.fetch_add(1, Relaxed);
        let path = root.join(&*file.name);
        let index = match (file.len, spared) {
            (Some(len), _) if format.is_unframed() => fields::unframed_index(dataset, format, &path, len)?,
            (Some(len), Some(declared)) if (position > 0 || is_opaque) && odd.get(&position) <= Some(&declared) => {
                let samples = odd.get(&position).copied().unwrap_or(declared);
                let mut entry = Entry::unscanned(format, file.name, if samples == 0 { 0 } else { len }, samples);
                entry.missing_samples = declared - entry.samples;
                return Ok(entry);
            }
            (Some(len), _) if opened_images.as_ref().is_some_and(|opened| !opened.contains(&position)) => {
                Index::of_raw(len)
            }
            _ => {
                let disk = Disk::new(&directory, &file.name).read_whole(is_read_whole).with_options(&dataset.options);
                disk.examine(Faults::Existing(format), |store| format::index(format, store))?
            }
        };
        if dataset.options.arrays.is_empty() {
            agreement.add(&file.name, &index.about);
        }
        let (layout, tail_bytes) = fields::divide(dataset, format, &path, &index)?;
        fields::check_count(dataset, &path, layout.samples()).map_err(here)?;
        if let (Some(len), Some(_)) = (file.len, spared) {
            return Ok(Entry::unscanned(format, file.name, len, layout.samples()));
        }
        let mut entry = Entry::new(file.name, layout.clone(), dataset.samples_per_chunk);
        entry.tail_bytes = tail_bytes;
        if position == 0 {
            entry.array_notes = index.about.array_notes.into();
        }
        entry.measured(&layout, &needs.phases)
    };
    // The results are collected in order, so that the error comes from the first bad file.
    let entries: Vec<Result<Entry, Box<Diagnostic>>> =
        found.into_par_iter().enumerate().map(|file| entry(file).map_err(Box::new)).collect();
    let mut files = Files::existing(format, entries.into_iter().collect::<Result<_, _>>().map_err(|error| *error)?);
    agreement.check().map_err(here)?;
    files.is_format_assumed = matches!(certainty, Certainty::Assumed);
    Ok((files, stamps))
}

/// The positions of the images that are opened all the same. A download that failed leaves small files, such as
/// pointers or error pages.
fn first_and_smallest(found: &[Found]) -> Vec<usize> {
    let mut positions: Vec<usize> = (0..found.len()).collect();
    positions.par_sort_by_key(|position| found[*position].len);
    positions.truncate(MAX_OPENED_IMAGES - 1);
    positions.push(0);
    positions
}

fn one_kind(directory: &Directory, found: Vec<Found>) -> Result<Kind, Diagnostic> {
    let mut kinds = classify(directory, found)?;
    if kinds.len() > 1 {
        let examples = kinds.iter().take(3).map(Kind::describe);
        let message = format!("the files are of several kinds: {}", human::series(examples, "and"));
        return Err(Diagnostic::new(Code::DifferentDataset, message)
            .help("narrow the glob, or say what they all are with `format`"));
    }
    let kind = kinds.pop().expect("there is a file");
    kind.check_is_known(directory, "set `format = raw`").map(|()| kind)
}
