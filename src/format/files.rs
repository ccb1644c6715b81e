//! A dataset's files as all other layers see them, whether wlrun generates them or they exist.

use std::collections::HashMap;
use std::sync::Arc;

use super::entry::{Chunks, Entry, ScanFacts};
use super::extent::{Part, Rows};
use super::folder_tree::FolderTree;
use super::inventory::Inventory;
use super::layout::{Layout, Shape};
use super::layout_cache::LayoutCache;
use super::stepped::SteppedFile;
use super::table::{FooterCache, Reading};
use super::{Corruption, Decoder, Encoder, registry};
use crate::base::random::{Distribution, Key};
use crate::base::stamp::Stamps;
use crate::format::transform::Output;
use crate::lang::expr::Stage;
use crate::lang::spec::{
    Checkpoint, CheckpointLayout, Content, Decode, Format, OnDisk, Phase, RENAMED_SUFFIX, Sample, Slab,
};

#[derive(Clone, Debug)]
pub struct Files {
    pub format: Format,
    /// Whether existing files are `raw` only because of their extension.
    pub is_format_assumed: bool,
    /// This is `None` unless the files are existing ones.
    pub scan: Option<ScanFacts>,
    /// The sizes and times that existing files had at their scan.
    pub stamps: Option<Arc<Stamps>>,
    pub count: u64,
    /// What a phase takes of each sample.
    pub slab: Slab,
    /// What the phase reads of a table, and the footers that the phase has parsed.
    pub(super) reading: Option<Arc<Reading>>,
    pub(super) footers: Option<Arc<FooterCache>>,
    /// In a `list` phase, each file stands for one of these folders.
    pub folder_tree: Option<Arc<FolderTree>>,
    /// After the stage `tree`, each file stands for one tree of this dataset, and its objects for the tree's directories.
    pub trees_of: Option<Arc<Content>>,
    /// Whether the files have the names that `rename` gives them.
    pub(super) is_renamed: bool,
    /// For a copy of existing data, the stored files. In the `copy` phase, they are the objects of the dataset's files.
    pub inventory: Option<Arc<Inventory>>,
    pub(super) origin: Origin,
    pub(super) is_modelled: bool,
}

#[derive(Clone, Debug)]
pub(super) enum Origin {
    Generated {
        content: Arc<Content>,
        layout_cache: Arc<LayoutCache>,
        /// The layouts that were read beforehand, where they cannot be computed.
        bound: Arc<HashMap<u64, Layout>>,
    },
    Existing(Arc<[Entry]>),
    Checkpoint {
        spec: Arc<Checkpoint>,
        number: u64,
        /// A description of raw files, of which only the seed matters.
        content: Arc<Content>,
        /// Whether the `.metadata` has the name that it has before the commit.
        is_uncommitted: bool,
    },
}

impl Files {
    fn new(format: Format, count: u64, origin: Origin) -> Self {
        Self {
            format,
            is_format_assumed: false,
            scan: None,
            stamps: None,
            count,
            slab: Slab::default(),
            reading: None,
            footers: None,
            folder_tree: None,
            trees_of: None,
            is_renamed: false,
            inventory: None,
            origin,
            is_modelled: false,
        }
    }

    pub fn generated(content: &Content, count: u64) -> Self {
        let origin = Origin::Generated {
            content: Arc::new(content.clone()),
            layout_cache: Arc::default(),
            bound: Arc::default(),
        };
        Self::new(content.format, count, origin)
    }

    pub fn existing(format: Format, entries: Vec<Entry>) -> Self {
        Self::new(format, entries.len() as u64, Origin::Existing(entries.into()))
    }

    /// The files of a checkpoint. Each file is one sample.
    pub fn checkpoint(spec: &Checkpoint, number: u64) -> Self {
        let names = String::from("#").try_into().expect("it has an index");
        let seed = Key::new(spec.seed, "checkpoint");
        let content =
            Arc::new(Content::new(Format::PLAIN, Sample::Bytes(Distribution::Fixed(1)), names, seed.bits(number)));
        let origin = Origin::Checkpoint { spec: Arc::new(spec.clone()), number, content, is_uncommitted: false };
        Self::new(Format::PLAIN, spec.files(), origin)
    }

    /// The same checkpoint before its commit, while its `.metadata` is still `.metadata.tmp`.
    pub fn uncommitted(&self) -> Self {
        let mut files = self.clone();
        if let Origin::Checkpoint { is_uncommitted, .. } = &mut files.origin {
            *is_uncommitted = true;
        }
        files
    }

    /// The same files, with what a phase's `slice` and `select` leave of each sample.
    pub fn as_taken_by(&self, phase: &Phase) -> Self {
        let reading = self.format.is_table().then(|| Arc::new(Reading::new(phase, self.content())));
        // Only a file that is split is opened again and again.
        let is_split = phase.has_stage(|stage| matches!(stage, Stage::Split(_)));
        let shares_footers =
            is_split && self.format.is_table() && registry::table_format(self.format).can_share_footers();
        if let (true, Origin::Generated { layout_cache, .. }) = (is_split, &self.origin) {
            layout_cache.enlarge();
        }
        let inventory = if phase.source.is_some() { self.inventory.clone() } else { None };
        let footers = shares_footers.then(Arc::default);
        Self { slab: phase.slab(), inventory, reading, footers, is_renamed: phase.follows_rename, ..self.clone() }
    }

    /// The same files, under the names that `rename` gives them.
    pub fn renamed(&self) -> Self {
        Self { is_renamed: true, ..self.clone() }
    }

    /// A dataset of `count` directories, which stand for something else.
    pub(super) fn of_directories(count: u64) -> Self {
        let names = String::from("#").try_into().expect("it has an index");
        let empty = Content::new(Format::PLAIN, Sample::Bytes(Distribution::Fixed(0)), names, 0);
        Self::generated(&Content { directories: true, ..empty }, count)
    }

    /// The trees of directories that these generated files lie in.
    pub fn as_trees(&self) -> Self {
        let trees = self.content().map_or(0, |content| content.folders);
        Self { trees_of: self.content().cloned(), ..Self::of_directories(trees) }
    }

    /// The same existing files, in a copy that holds `inventory`.
    pub fn as_copy(&self, inventory: Inventory) -> Self {
        Self { inventory: Some(Arc::new(inventory)), scan: None, stamps: None, ..self.clone() }
    }

    /// The same files, with the payload that these salts give. See [`Content::salts`].
    pub fn with_salts(&self, salts: &[u64]) -> Self {
        let mut files = self.clone();
        if let Origin::Generated { content, .. } | Origin::Checkpoint { content, .. } = &mut files.origin {
            Arc::make_mut(content).salts = salts.into();
        }
        files
    }

    pub fn takes_whole_samples(&self) -> bool {
        self.slab.is_whole() && self.reading.as_ref().is_none_or(|reading| reading.selection.is_none())
    }

    /// A generated dataset with only the selected columns.
    pub fn selected_content(&self) -> Option<&Arc<Content>> {
        self.reading.as_ref().map_or(self.content(), |reading| reading.content())
    }

    /// Each chain of the phase's `transform`, with what it has made so far.
    pub fn transformed(&self) -> Vec<(String, Output)> {
        self.reading
            .iter()
            .flat_map(|reading| &reading.transformer)
            .flat_map(|transformer| transformer.outputs())
            .collect()
    }

    /// The same files, without any phase's `slice` or `select`.
    pub(super) fn untaken(&self) -> Self {
        Self::new(self.format, self.count, self.origin.clone())
    }

    pub fn as_checkpoint(&self) -> Option<(&Checkpoint, u64)> {
        if let Origin::Checkpoint { spec, number, .. } = &self.origin { Some((spec, *number)) } else { None }
    }

    pub fn are_existing(&self) -> bool {
        matches!(self.origin, Origin::Existing(_))
    }

    /// The description that determines the bytes of files that wlrun writes.
    fn recipe(&self) -> Option<&Arc<Content>> {
        match &self.origin {
            Origin::Generated { content, .. } | Origin::Checkpoint { content, .. } => Some(content),
            Origin::Existing(_) => None,
        }
    }

    pub fn content(&self) -> Option<&Arc<Content>> {
        if let Origin::Generated { content, .. } = &self.origin { Some(content) } else { None }
    }

    /// The entries of the existing files. The list is empty for a generated dataset.
    pub fn entries(&self) -> &[Entry] {
        if let Origin::Existing(entries) = &self.origin { entries } else { &[] }
    }

    pub fn samples_in(&self, file: u64) -> u64 {
        self.recipe().map_or_else(|| self.entries()[file as usize].samples, |content| content.samples_per_file)
    }

    /// The fewest and the most samples in a file that has any.
    pub fn samples_per_file(&self) -> (u64, u64) {
        let counts = self.entries().iter().map(|entry| entry.samples).filter(|samples| *samples > 0);
        let counts = counts.chain(self.recipe().map(|content| content.samples_per_file));
        (counts.clone().min().unwrap_or(0), counts.max().unwrap_or(0))
    }

    /// The number of samples in a chunk, if it is the same in all files apart from each file's last chunk.
    pub fn samples_per_chunk(&self) -> Option<u64> {
        let sizes = self.entries().iter().filter(|entry| entry.samples > 0).map(|entry| match entry.chunks {
            Chunks::Every(samples) => Some(samples),
            Chunks::EndingAt(_) => None,
        });
        let generated = self.recipe().map(|content| content.samples_per_chunk);
        generated.or_else(|| sizes.reduce(|a, b| if a == b { a } else { None })?)
    }

    fn chunks(&self, file: u64) -> Result<u64, &[u64]> {
        match &self.origin {
            Origin::Generated { content, .. } | Origin::Checkpoint { content, .. } => Ok(content.samples_per_chunk),
            Origin::Existing(entries) => match &entries[file as usize].chunks {
                Chunks::Every(samples) => Ok(*samples),
                Chunks::EndingAt(ends) => Err(ends),
            },
        }
    }

    /// How many of a file's chunks start before a row.
    pub fn chunks_before(&self, file: u64, row: u64) -> u64 {
        match self.chunks(file) {
            Ok(every) => row.div_ceil(every),
            Err(ends) => ends.partition_point(|end| *end < row) as u64 + u64::from(row > 0),
        }
    }

    pub fn chunk(&self, file: u64, index: u64) -> Rows {
        match self.chunks(file) {
            Ok(every) => Rows::between(index * every, self.samples_in(file).min((index + 1) * every)),
            Err(ends) => {
                Rows::between(index.checked_sub(1).map_or(0, |last| ends[last as usize]), ends[index as usize])
            }
        }
    }

    /// A reader that wants all of a file's samples reads the file, framing included.
    pub fn part(&self, file: u64, rows: Rows) -> Part {
        if rows.count == self.samples_in(file) { Part::Whole } else { Part::Rows(rows) }
    }

    pub fn samples_of(&self, file: u64, part: Part) -> u64 {
        match part {
            Part::Whole => self.samples_in(file),
            Part::Rows(rows) => rows.count,
            Part::Bytes { .. } | Part::Slice(_) => 1,
            Part::Fragment(fragment) => u64::from(fragment.left == 0),
        }
    }

    /// Whether all samples have one size.
    pub fn are_alike(&self) -> bool {
        self.content().is_some_and(|content| content.sample.fixed_bytes().is_some())
    }

    /// Whether the files are empty, or are directories.
    pub fn have_no_bytes(&self) -> bool {
        self.content().is_some_and(|content| content.has_no_bytes())
    }

    pub fn are_directories(&self) -> bool {
        self.content().is_some_and(|content| content.directories)
    }

    /// The dataset's payload in bytes, or the expected value if sizes are random.
    pub fn payload(&self) -> f64 {
        if let Some((spec, _)) = self.as_checkpoint() {
            return spec.bytes() as f64;
        }
        let generated =
            |content: &Arc<Content>| content.sample.mean_bytes() * content.samples_per_file as f64 * self.count as f64;
        self.content().map_or_else(|| self.entries().iter().map(|entry| entry.payload as f64).sum(), generated)
    }

    /// Appends the path of one of a file's objects, relative to the dataset's directory.
    pub fn push_name(&self, file: u64, object: u64, out: &mut String) {
        if let Some(stored) = self.inventory.as_ref().and_then(|inventory| inventory.of(file).get(object as usize)) {
            return out.push_str(&stored.name);
        }
        if let Some(content) = &self.trees_of {
            return content.push_tree_path(file, object, out);
        }
        self.push_stem(file, out);
        match self.format.on_disk() {
            OnDisk::FolderOfChunks { .. } => {
                self.with_layout(file, |layout| layout.push_object_name(object, out));
            }
            // The name of an existing file already ends in its inner name.
            OnDisk::FileInFolder(name) if self.content().is_some() => out.extend(["/", name]),
            // An existing file may instead have one index, whose name has another extension.
            OnDisk::FileWithIndexes(suffixes) if object > suffixes.len() as u64 => {
                out.truncate(out.rfind('.').unwrap_or(out.len()));
                out.extend(self.format.descriptor().companion_endings.first().copied());
            }
            OnDisk::FileWithIndexes(suffixes) if object > 0 => out.push_str(suffixes[object as usize - 1]),
            OnDisk::File | OnDisk::FileInManifest(_) | OnDisk::FileInFolder(_) | OnDisk::FileWithIndexes(_) => {}
        }
    }

    /// Appends the name of the file itself, which may be a directory.
    pub fn push_stem(&self, file: u64, out: &mut String) {
        match &self.origin {
            _ if let Some(tree) = &self.folder_tree => out.push_str(&tree.name(file)),
            _ if let Some(content) = &self.trees_of => content.push_tree_path(file, 0, out),
            Origin::Generated { content, .. } => {
                content.push_file_name(file, out);
                if self.is_renamed {
                    out.push_str(RENAMED_SUFFIX);
                }
            }
            Origin::Checkpoint { spec, number, is_uncommitted, .. } => {
                spec.push_file_name(*number, file, out);
                if *is_uncommitted && Some(file) == spec.metadata_file() {
                    out.push_str(".tmp");
                }
            }
            Origin::Existing(entries) => out.push_str(&entries[file as usize].name),
        }
    }

    pub fn name(&self, file: u64, object: u64) -> String {
        let mut name = String::new();
        self.push_name(file, object, &mut name);
        name
    }

    pub fn stem(&self, file: u64) -> String {
        let mut name = String::new();
        self.push_stem(file, &mut name);
        name
    }

    fn with_layout<T: Default>(&self, file: u64, read: impl FnOnce(&Layout) -> T) -> T {
        match self.content() {
            Some(_) => read(&self.generated_layout(file)),
            None => self.entries()[file as usize].layout.as_ref().map_or_else(T::default, read),
        }
    }

    pub(super) fn with_grid<T: Default>(&self, file: u64, read: impl FnOnce(&super::layout::Grid) -> T) -> T {
        self.with_layout(file, |layout| if let Shape::Grid(grid) = &layout.shape { read(grid) } else { T::default() })
    }

    /// The geometry of a generated file with steps.
    pub(super) fn stepped(&self, file: u64) -> Option<SteppedFile> {
        SteppedFile::of(self.content()?, file)
    }

    pub fn objects(&self, file: u64) -> Vec<u64> {
        match self.format.on_disk() {
            _ if let Some(inventory) = &self.inventory => (0..inventory.of(file).len() as u64).collect(),
            OnDisk::FolderOfChunks { .. } => self.with_layout(file, Layout::objects),
            OnDisk::FileWithIndexes(suffixes) if self.content().is_some() => (0..=suffixes.len() as u64).collect(),
            _ => vec![0],
        }
    }

    /// Each object of a generated file with its length, or `None` if the lengths depend on compression.
    pub fn lengths(&self, file: u64) -> Option<Vec<(u64, u64)>> {
        if let Some(stepped) = self.stepped(file) {
            return Some(stepped.lengths());
        }
        let Shape::Records(records) =
            self.content().filter(|content| content.is_plain()).map(|_| self.generated_layout(file))?.shape
        else {
            return None;
        };
        Some(
            self.objects(file)
                .into_iter()
                .map(|object| (object, registry::record_format(self.format).object_len(&records, object)))
                .collect(),
        )
    }

    pub fn decoder(&self, file: u64, layout: &Layout, decode: Decode) -> Option<Decoder> {
        Decoder::new(self.format, layout, self.recipe().map(|content| (content, file)), &self.slab, decode)
    }

    pub fn encoder(&self, file: u64, part: Part) -> Result<Encoder, Corruption> {
        if let Some(copier) = self.copier_of_existing(file) {
            return Ok(copier);
        }
        let has_tensors = self.as_checkpoint().is_some_and(|(spec, _)| spec.layout != CheckpointLayout::Flat);
        if self.is_modelled && !has_tensors {
            return Ok(self.expected_encoder(file, part));
        }
        Encoder::new(self.recipe().expect("only generated files are written"), file, part, || {
            self.generated_layout(file)
        })
    }
}
