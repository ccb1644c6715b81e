//! Describes a folder or a file of which nothing is known.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;

use rayon::prelude::*;

use super::agreement::Agreement;
use super::classify::{Certainty, Kind, classify};
use super::discover::{Discovery, discover};
use super::fields;
use super::index::remember_cold_lookup;
use super::managed::Split;
use super::roles;
use super::row_parts::{ArrayRows, row_parts};
use super::scan::index;
use super::subset_glob::subset_glob;
use super::training_split::{TrainingSplit, note_on_held_out};
use super::walk::{Found, Pattern, glob_of_any};
use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::human;
use crate::base::supervise::Cancel;
use crate::dataset::Tally;
use crate::format::{self, About, Array, Index, Sizes};
use crate::lang::spec::{Existing, Format};
use crate::storage::{Directory, Location};

/// The most files whose indexes are read, unless an exact result is requested.
const SAMPLED_FILES: usize = 256;
/// About how many bytes are read in formats that must be scanned from start to end to build an index.
const SAMPLED_BYTES: u64 = 2 << 30;

/// Notes of further files are added up to this number.
const MAX_NOTES: usize = 4;

const UNLIKE_ARRAYS: &str = "the arrays differ in shape or type, and the rows of all count as samples";

const ASSUMED_RAW: &str = "the files have no format that wlrun knows, so each whole file counts as one `raw` sample; \
    to cut the files into samples, add `sample_size`";

/// Which of a folder's files to describe.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    AllFiles,
    /// Files that are named as a validation or test split are left out, and a model's weights count as mere bytes.
    TrainingSplit,
    /// The files that the dataset's glob and its `files` choose.
    Glob,
}

/// What the files have in common, and their totals.
pub struct DataSummary {
    pub root: PathBuf,
    pub glob: String,
    pub format: Format,
    pub files: u64,
    /// The number of folders that hold any of the files.
    pub folders: u64,
    /// How many of the files were read. The other numbers are estimates unless all files were read.
    pub read: u64,
    pub samples: u64,
    pub payload: u64,
    pub stored: u64,
    pub sample_sizes: Sizes,
    /// The sample counts of the files that have any samples.
    pub samples_per_file: Sizes,
    pub samples_per_chunk: Option<u64>,
    /// The description of the file with the most samples. Its array is left out if other files' arrays differ.
    pub about: About,
    /// The other kinds of files that were seen.
    pub left_out: Vec<String>,
    /// Remarks on how the files and their format were chosen. They may name the user's files.
    pub folder_notes: Vec<String>,
    pub first_file: Box<str>,
    /// Whether the files are `raw` only because of their extension.
    pub is_format_assumed: bool,
    pub has_weights_names: bool,
    /// The images and their masks, if the folder has both. Only `Scope::TrainingSplit` looks for them.
    pub pairs: Option<[SamplePart; 2]>,
    /// The arrays whose rows are parts of the same samples. Only `Scope::TrainingSplit` looks for them.
    pub row_parts: Vec<SamplePart>,
}

/// The files that hold one part of every sample, such as all masks.
pub struct SamplePart {
    pub glob: String,
    pub format: Format,
    pub files: u64,
    pub samples: u64,
}

/// The sums over the files that were read.
#[derive(Default)]
struct Sums {
    len: u64,
    payload: u64,
    stored: u64,
    tail_bytes: u64,
    sizes: Sizes,
    counts: Sizes,
    /// For the file with the most samples: its sample count, its samples per chunk and its description.
    about: Option<(u64, Option<u64>, About)>,
}

impl Sums {
    fn of(file: &Found, Index { layout, about }: Index) -> Self {
        let (payload, stored) = layout.totals();
        let samples = layout.samples();
        let len = file.len.unwrap_or(1);
        let counts = Sizes::repeated(samples, u64::from(samples > 0));
        Self {
            len,
            payload,
            stored,
            tail_bytes: 0,
            sizes: layout.sizes(),
            counts,
            about: (samples > 0).then(|| (samples, layout.samples_per_chunk(), about)),
        }
    }

    fn and(self, other: Self) -> Self {
        let about = match (self.about, other.about) {
            (Some(first), Some(second)) => {
                let (mut kept, dropped) = if second.0 > first.0 { (second, first) } else { (first, second) };
                // A remark on any file applies to the dataset, but remarks on arrays describe one file.
                let has_arrays = dropped.2.array.is_some() || dropped.2.chosen_arrays.is_some();
                for note in &dropped.2.notes {
                    if !has_arrays && kept.2.notes.len() < MAX_NOTES && !kept.2.notes.contains(note) {
                        kept.2.notes.push(note.clone());
                    }
                }
                let form = |about: &About| about.array.as_ref().map(|array| (array.shape.clone(), array.element));
                if form(&kept.2) != form(&dropped.2) {
                    kept.2.array = None;
                    kept.2.notes.retain(|note| note != UNLIKE_ARRAYS);
                    kept.2.notes.push(UNLIKE_ARRAYS.into());
                }
                Some(kept)
            }
            (first, second) => first.or(second),
        };
        Self {
            len: self.len + other.len,
            payload: self.payload.saturating_add(other.payload),
            stored: self.stored.saturating_add(other.stored),
            tail_bytes: self.tail_bytes.saturating_add(other.tail_bytes),
            sizes: self.sizes.and(other.sizes),
            counts: self.counts.and(other.counts),
            about,
        }
    }
}

/// `given` has the fields that the user gave, such as `format`. Its storage is not used.
pub fn inspect(
    location: &Location,
    scope: Scope,
    is_exact: bool,
    given: &Existing,
    tally: &Tally,
    cancel: &Cancel,
) -> Result<DataSummary, Diagnostic> {
    let path = &location.path;
    let given_format = given.format;
    let missing = |reason: String| Diagnostic::new(Code::MissingData, format!("{} {reason}", path.display())).on(path);
    let (whole, is_folder) = if location.is_remote() {
        (location.clone(), location.len().map_err(|error| location.fault("look at", &error))?.is_none())
    } else {
        // A link's own name says more of its format than its target's may.
        let whole =
            path.canonicalize().and_then(|real| if real.is_dir() { Ok(real) } else { std::path::absolute(path) });
        (Location::local(whole.map_err(|error| missing(format!("cannot be inspected: {error}")))?), path.is_dir())
    };
    let by_name =
        |whole: &Location| Some((whole.ancestors().nth(1)?, globset::escape(whole.path.file_name()?.to_str()?)));
    let find =
        |root: &Location, glob: &str| discover(root, &Pattern::new(glob)?.for_format(given_format), tally, cancel);
    let wanted = if scope == Scope::Glob { &given.glob } else { "**/*" };
    let mut found = if is_folder { find(&whole, wanted)? } else { Discovery::default() };
    found.files.truncate(given.files.map_or(usize::MAX, |files| files as usize));
    remember_cold_lookup(&whole, found.cold_lookup);
    let mut root = whole.clone();
    let mut glob = None;
    if !is_folder || found.files.first().is_some_and(|file| &*file.name == ".") {
        let (parent, name) = by_name(&whole).ok_or_else(|| missing("has no name of its own in UTF-8".into()))?;
        found = find(&parent, &name)?;
        root = parent;
        glob = Some(name);
    }
    let directory = Directory::open_existing(&root)?;
    let mut notes = found.notes;
    let has_weights_names = scope == Scope::TrainingSplit && roles::is_saved_model(&found.files);
    if has_weights_names {
        found.files.retain(roles::is_weights);
    }
    let mut others = classify(&directory, found.files)?;
    prefer_splits(&mut others, &found.splits);
    let Some(mut kind) = choose_kind(&mut others, given_format) else {
        let error = missing("holds no data files".into());
        return Err(if notes.is_empty() { error } else { error.help(notes.join("; ")) });
    };
    if has_weights_names {
        kind.certainty = Certainty::Known;
        glob.get_or_insert_with(|| roles::glob_of_names(&kind.files));
    }
    kind.check_is_known(
        &directory,
        "add `--as raw`, which gives `format = raw`; for a model's checkpoints, also give `init` `--loader weights`",
    )?;
    fields::check_text_fields(given, kind.format)?;
    let is_divided = given.sample_bytes.or(given.samples_per_file).is_some();
    if matches!(kind.certainty, Certainty::Assumed) && !is_divided {
        notes.push(ASSUMED_RAW.into());
    }

    let reads_paths = scope == Scope::TrainingSplit && glob.is_none();
    let declared_splits = if scope == Scope::Glob { &[] } else { &found.splits[..] };
    let split = TrainingSplit::among(&root, &kind.files, declared_splits, reads_paths)?;
    let is_training = |file: &Found| split.as_ref().is_none_or(|split| split.has(file));
    let of_kind = glob.map_or_else(|| glob_for(&kind, &others), Ok)?;
    let held_out = kind.keep_files(is_training);
    let glob_of = |wanted: &[&Found], of_kind: &str| {
        let names: BTreeSet<&str> = wanted.iter().map(|file| &*file.name).collect();
        let all = kind.files.iter().chain(&held_out).chain(others.iter().flat_map(|other| &other.files));
        subset_glob(wanted, &Vec::from_iter(all.filter(|file| !names.contains(&*file.name))), of_kind)
    };
    let glob = if split.is_some() { glob_of(&Vec::from_iter(&kind.files), &of_kind) } else { of_kind.clone() };
    match &split {
        Some(split) => notes.push(split.note.clone()),
        None if reads_paths => notes.extend(note_on_held_out(&kind.files)),
        None => {}
    }

    let files = &kind.files;
    let format = kind.format;
    let is_walked = format.descriptor().index_takes_a_pass;
    let affordable =
        if is_walked { (SAMPLED_BYTES / (kind.bytes / files.len() as u64).max(1)).max(2) as usize } else { usize::MAX };
    let read =
        if is_exact || format.is_unframed() { files.len() } else { files.len().min(SAMPLED_FILES).min(affordable) };
    let mut chosen: Vec<usize> = (0..read).map(|position| position * files.len() / read).collect();
    // The largest file shows whether files that differ in size differ in their samples' number too.
    let largest =
        (0..files.len()).max_by_key(|position| files[*position].len).filter(|largest| !chosen.contains(largest));
    chosen[0] = largest.unwrap_or(chosen[0]);
    tally.total.store(read as u64, Relaxed);
    let agreement = Agreement::default();
    let may_have_row_parts = scope == Scope::TrainingSplit && format.is_array() && !is_divided && read == files.len();
    let arrays = Mutex::new(Vec::new());
    let sums = (0..read).into_par_iter().map(|position| {
        let file = &files[chosen[position]];
        tally.done.fetch_add(1, Relaxed);
        cancel.check()?;
        let path = root.path.join(&*file.name);
        let index = match file.len {
            Some(len) if format.is_unframed() => fields::unframed_index(given, format, &path, len)?,
            _ => index(&directory, format, &file.name, &given.options)?,
        };
        if given.options.arrays.is_empty() {
            agreement.add(&file.name, &index.about);
        }
        if may_have_row_parts {
            arrays.lock().expect("no thread panics").push(ArrayRows::of(file, &index));
        }
        let (layout, tail_bytes) = fields::divide(given, format, &path, &index)?;
        fields::check_count(given, &path, layout.samples())?;
        let about = as_given(given, index.about);
        Ok::<_, Box<Diagnostic>>(Sums { tail_bytes, ..Sums::of(file, Index { layout, about }) })
    });
    let mut sums = sums.try_reduce(Sums::default, |a, b| Ok(a.and(b))).map_err(|error| *error)?;
    agreement.check()?;

    let all_len: u64 = files.iter().map(|file| file.len.unwrap_or(1)).sum();
    let scaled =
        |total: u64, all: u64, part: u64| (u128::from(total) * u128::from(all) / u128::from(part.max(1))) as u64;
    let by_bytes = |total: u64| if read == files.len() { total } else { scaled(total, all_len, sums.len) };
    let samples = if sums.counts.least == sums.counts.most {
        scaled(sums.sizes.count, files.len() as u64, read as u64)
    } else {
        by_bytes(sums.sizes.count)
    };
    let payload = by_bytes(sums.payload);
    let stored = by_bytes(sums.stored);
    if sums.tail_bytes > 0 {
        let tails = human::bytes(scaled(sums.tail_bytes, files.len() as u64, read as u64) as f64);
        notes.push(format!("left out: {tails} at the ends of files, too short for a sample"));
    }
    // An image is its file, so the listing has told all sizes already.
    if format.is_image() {
        sums.sizes = files.iter().filter_map(|file| file.len).collect();
    }
    let (_, samples_per_chunk, about) = sums.about.unwrap_or_default();
    let describe =
        |other: &Kind| format!("{} such as {}", human::counted(other.files.len() as u64, "file"), other.files[0].name);
    let part = |format, files: &[&Found], samples, of_kind| SamplePart {
        glob: glob_of(files, of_kind),
        format,
        files: files.len() as u64,
        samples,
    };
    let all_files = [&kind].into_iter().chain(&others).flat_map(|kind| kind.files.iter().map(move |file| (kind, file)));
    let pairs = if scope == Scope::TrainingSplit {
        roles::pairs(all_files.filter(|(_, file)| is_training(file)))
    } else {
        None
    };
    if scope == Scope::TrainingSplit && pairs.is_none() {
        notes.extend(roles::note_on_unpaired(files));
    }
    let arrays: Option<Vec<ArrayRows>> = arrays.into_inner().expect("no thread panics").into_iter().collect();
    let (row_parts, rows) = arrays.and_then(row_parts).unwrap_or_default();
    Ok(DataSummary {
        glob,
        root: root.path,
        format,
        files: files.len() as u64,
        folders: files.iter().map(folder_of).collect::<BTreeSet<_>>().len() as u64,
        read: read as u64,
        samples,
        payload,
        stored,
        sample_sizes: sums.sizes,
        samples_per_file: sums.counts,
        samples_per_chunk,
        about,
        left_out: others.iter().map(describe).collect(),
        folder_notes: notes,
        first_file: files[0].name.clone(),
        is_format_assumed: matches!(kind.certainty, Certainty::Assumed),
        has_weights_names,
        pairs: pairs.map(|sides| sides.map(|(format, files)| part(format, &files, files.len() as u64, "**/*"))),
        row_parts: row_parts.iter().map(|files| part(format, files, rows, &of_kind)).collect(),
    })
}

/// Adapts a file's description to the fields that change what a sample is.
fn as_given(given: &Existing, mut about: About) -> About {
    // A look-alike must not grow by arrays that the user has left out.
    if !given.options.arrays.is_empty() {
        about.left_out_ratio = None;
    }
    if given.samples_per_file == Some(1) {
        about.array = None;
    }
    if let Some(sample_bytes) = given.sample_bytes {
        let is_one_array = about.chosen_arrays.as_ref().is_none_or(|arrays| arrays.len() == 1);
        about.array = about.array.filter(|_| is_one_array).and_then(|array| {
            let elements = (sample_bytes / array.element?.bytes()).max(1);
            let samples_per_shard = array.samples_per_shard.map(|rows| (rows / elements).max(1));
            Some(Array { shape: vec![elements], chunk_shape: None, samples_per_shard, ..array })
        });
    }
    about
}

/// Takes the kind to describe out of `kinds`. That is the largest kind, unless a smaller one has the given format.
/// Any file can be read as `raw`.
fn choose_kind(kinds: &mut Vec<Kind>, given_format: Option<Format>) -> Option<Kind> {
    let Some(format) = given_format else { return (!kinds.is_empty()).then(|| kinds.remove(0)) };
    let same = kinds.iter().position(|kind| kind.format == format && format != Format::PLAIN);
    let fits = |kind: &Kind| kind.format.is_folder_of_chunks() == format.is_folder_of_chunks();
    let mut kind = kinds.remove(same.or_else(|| kinds.iter().position(fits))?);
    kind.format = format;
    kind.certainty = Certainty::Known;
    Some(kind)
}

/// Puts the kind that has the splits' files ahead of the kinds that only lie in the splits' folders, such as a source.
fn prefer_splits(kinds: &mut [Kind], splits: &[Split]) {
    kinds.sort_by_cached_key(|kind| {
        kind.files
            .iter()
            .all(|file| splits.iter().any(|split| split.surrounds(file)) && !splits.iter().any(|split| split.has(file)))
    });
}

/// The folder that holds a file. A database that is a folder counts as one file.
fn folder_of(file: &Found) -> &str {
    let database = format::inner_file_names().find_map(|inner| file.name.strip_suffix(inner)?.strip_suffix('/'));
    database.unwrap_or(&file.name).rsplit_once('/').map_or("", |(folder, _)| folder)
}

/// A glob that matches the files of `kind` and none of the others.
fn glob_for(kind: &Kind, others: &[Kind]) -> Result<String, Diagnostic> {
    if kind.format.is_folder_of_chunks() || (others.is_empty() && kind.endings.contains("")) {
        return Ok("**/*".into());
    }
    let by_ending = glob_of_any(kind.endings.iter().map(|ending| format!("*{ending}")).collect());
    let pattern = Pattern::new(&by_ending)?;
    if !others.iter().flat_map(|other| &other.files).any(|file| pattern.matches(&file.name)) {
        return Ok(by_ending);
    }
    // Shards without an extension share the letters before their number.
    let start = |file| Found::base(file).split(|char: char| char.is_ascii_digit()).next().unwrap_or_default();
    let then = |file| if start(file) == Found::base(file) { "" } else { "[0-9]*" };
    Ok(glob_of_any(
        kind.files.iter().map(|file| globset::escape(start(file)).replace(',', "[,]") + then(file)).collect(),
    ))
}
