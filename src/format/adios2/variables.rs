//! Parses `md.0`, in which each writer has a record of the blocks that it wrote in each step.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::ffs::{Field, ID_BYTES, Struct};
use super::steps::{Step, StepList};
use super::{RECORDS, TYPE_CODES, cut_short, fault, number_at, take, take_u64};
use crate::format::Corruption;
use crate::format::layout::Region;
use crate::format::source::little;
use crate::lang::spec::Element;

/// A record starts with its format's id, its length and 4 bytes of padding.
pub const RECORD_HEADER_BYTES: u64 = ID_BYTES + 12;
/// The shape of a joined array has this value on the axis along which its blocks are joined.
const JOINED_AXIS: u64 = u64::MAX - 1;
/// The library's number for the type of a struct.
const STRUCT_TYPE: u64 = 16;
const MAX_AXES: u64 = 32;
const MAX_ARRAY_BYTES: u64 = 1 << 60;
const DAMAGED: &str = "a writer's record is damaged";

/// The file's variables, by name.
#[derive(Default)]
pub struct Variables {
    pub arrays: BTreeMap<String, ArrayVariable>,
    /// The variables that have no bytes in the data files: single values, and arrays that are computed from others.
    pub unstored: BTreeSet<String>,
}

pub struct ArrayVariable {
    pub width: u64,
    /// The element type, or `None` if the language has no such type.
    pub element: Option<Element>,
    /// Whether the blocks have been through an operator, which as a rule compresses them.
    pub is_compressed: bool,
    /// The variable's value in each step in which some of it was written.
    pub values: BTreeMap<usize, Value>,
}

pub struct Value {
    /// The shape of a global array. A local array has no shape, and its blocks follow each other on the first axis.
    pub shape: Option<Vec<u64>>,
    joined_axis: Option<usize>,
    pub blocks: Vec<WrittenBlock>,
}

pub struct WrittenBlock {
    pub region: Region,
    pub data_file: u64,
    pub offset: u64,
}

impl Value {
    pub fn rows(&self) -> u64 {
        match &self.shape {
            Some(shape) => shape[0],
            None => self.blocks.last().map_or(0, |last| last.region.origin[0] + last.region.shape[0]),
        }
    }

    /// Adds a block that has `start` in a global array. Returns `None` if the block does not fit the other blocks.
    fn add(&mut self, start: Option<Vec<u64>>, count: Vec<u64>, place: (u64, u64), width: u64) -> Option<()> {
        let mut origin = vec![0; count.len()];
        match (&mut self.shape, self.joined_axis) {
            (Some(shape), _) if shape.len() != count.len() => return None,
            (Some(shape), Some(axis)) => {
                origin[axis] = shape[axis];
                shape[axis] = shape[axis].checked_add(count[axis])?;
            }
            (Some(shape), None) if shape[1..].contains(&0) => return None,
            (Some(_), None) => origin = start?,
            (None, _) => origin[0] = self.rows(),
        }
        let ends: Vec<u64> = origin.iter().zip(&count).map(|(start, len)| start.saturating_add(*len)).collect();
        check_size(&ends, width)?;
        check_size(self.shape.as_deref().unwrap_or_default(), width)?;
        self.blocks.push(WrittenBlock { region: Region { origin, shape: count }, data_file: place.0, offset: place.1 });
        Some(())
    }
}

/// Returns `None` for a shape so large that computing with it could overflow.
fn check_size(shape: &[u64], width: u64) -> Option<()> {
    let bytes = shape.iter().try_fold(width, |bytes, len| bytes.checked_mul(*len.max(&1)))?;
    (bytes <= MAX_ARRAY_BYTES).then_some(())
}

impl ArrayVariable {
    pub fn blocks(&self) -> impl Iterator<Item = &WrittenBlock> {
        self.values.values().flat_map(|value| &value.blocks)
    }

    /// The bytes of all blocks, before any compression.
    pub fn bytes(&self) -> u64 {
        self.blocks().map(|block| block.region.elements() * self.width).fold(0, u64::saturating_add)
    }
}

pub fn parse(all: &[u8], formats: &HashMap<&[u8], Struct>, list: &StepList) -> Result<Variables, Corruption> {
    let mut parser = Parser { list, variables: Variables::default(), unspent_bytes: all.len() as u64 };
    for (number, step) in list.steps.iter().enumerate() {
        let mut from_start = all;
        let Some(mut rest) = take(&mut from_start, step.offset).and_then(|_| take(&mut from_start, step.len)) else {
            if list.is_active {
                break;
            }
            return Err(cut_short(RECORDS, step.offset, &format!("step {number}")));
        };
        let damaged_step =
            || fault(RECORDS, step.offset, format!("the records of step {number} do not fit their lengths"));
        // The step's length comes first, then the length of each writer's record, and then the length of its attributes.
        let mut lengths = take(&mut rest, 8 + 16 * step.writers() as u64).ok_or_else(damaged_step)?;
        take_u64(&mut lengths);
        for writer in 0..step.writers() {
            let offset = step.offset + step.len - rest.len() as u64;
            let mut bytes = take_u64(&mut lengths).and_then(|len| take(&mut rest, len)).ok_or_else(damaged_step)?;
            let header = take(&mut bytes, RECORD_HEADER_BYTES).ok_or_else(|| fault(RECORDS, offset, DAMAGED))?;
            let format = formats.get(&header[..ID_BYTES as usize]);
            let format = format.ok_or_else(|| fault(RECORDS, offset, "a record has a format that its mmd.0 lacks"))?;
            let record = Record { bytes, step, writer, step_number: if list.is_flattened { 0 } else { number } };
            parser.add_record(&record, format).ok_or_else(|| fault(RECORDS, offset, DAMAGED))?;
        }
        while let Some(len) = take_u64(&mut lengths) {
            let attributes = take(&mut rest, len).ok_or_else(damaged_step)?;
            if len > 0 && !attributes.get(..ID_BYTES as usize).is_some_and(|id| formats.contains_key(id)) {
                let reason = format!("the attributes of step {number} have a format that its mmd.0 lacks");
                return Err(fault(RECORDS, step.offset, reason));
            }
        }
    }
    Ok(parser.variables)
}

/// One writer's record of one step, without the record's header. A pointer in a record is an offset into `bytes`.
struct Record<'a> {
    bytes: &'a [u8],
    step: &'a Step<'a>,
    step_number: usize,
    writer: usize,
}

/// Each method returns `None` if the record is damaged.
struct Parser<'a> {
    list: &'a StepList<'a>,
    variables: Variables,
    /// How many more bytes may be parsed. Without this limit, pointers to the same bytes could multiply the work.
    unspent_bytes: u64,
}

impl Parser<'_> {
    fn spend(&mut self, bytes: u64) -> Option<()> {
        self.unspent_bytes = self.unspent_bytes.checked_sub(bytes)?;
        Some(())
    }

    /// Reads the `count` numbers that the pointer at `offset` points to.
    fn numbers(&mut self, record: &Record, offset: u64, count: u64) -> Option<Vec<u64>> {
        let pointer = number_at(record.bytes, offset, 8).filter(|pointer| *pointer > 0 || count == 0)?;
        let mut rest = record.bytes;
        take(&mut rest, pointer)?;
        let bytes = take(&mut rest, count.checked_mul(8)?)?;
        self.spend(bytes.len() as u64)?;
        Some(bytes.chunks(8).map(little).collect())
    }

    fn add_record(&mut self, record: &Record, format: &Struct) -> Option<()> {
        self.spend(format.size)?;
        let [word_count, words, _data_bytes, variables @ ..] = &format.fields[..] else { return None };
        if (word_count.name, words.name) != (b"BitFieldCount", b"BitField") {
            return None;
        }
        // Bit `n` says whether the writer wrote variable `n` in this step.
        let written = self.numbers(record, words.offset, number_at(record.bytes, word_count.offset, 8)?)?;
        for (index, field) in variables.iter().enumerate() {
            if written.get(index / 64).is_some_and(|word| word >> (index % 64) & 1 == 1) {
                self.add_variable(record, field)?;
            }
        }
        Some(())
    }

    /// A field's name is `BPg_NAME` for a single value, and `BPG_WIDTH_TYPE_NAME` for a global array. `L` stands for
    /// a local array and `J` for a joined array. A computed array has `-LENGTH-EXPRESSION-` for the first `_`.
    fn add_variable(&mut self, record: &Record, field: &Field) -> Option<()> {
        let label = String::from_utf8_lossy(field.name);
        let (kind, rest) = label.strip_prefix("BP")?.split_at_checked(1)?;
        let is_computed = rest.starts_with('-');
        let rest = if is_computed { rest.splitn(4, '-').nth(3)? } else { rest.strip_prefix('_')? };
        if matches!(kind, "g" | "l") {
            self.variables.unstored.insert(rest.into());
            return Some(());
        }
        let mut parts = rest.splitn(3, '_');
        let width = parts.next()?.parse::<u64>().ok().filter(|width| *width > 0)?;
        let type_code = parts.next()?.parse::<u64>().ok()?;
        // The id of a struct's format comes before the name.
        let name = if type_code == STRUCT_TYPE { parts.next()?.split_once('_')?.1 } else { parts.next()? };
        if is_computed {
            self.variables.unstored.insert(name.into());
            return Some(());
        }
        let element = TYPE_CODES.iter().find(|(code, _)| *code == type_code).map(|(_, element)| *element);
        let is_compressed = field.type_name.strip_prefix(b"MetaArray")?.starts_with(b"Op");
        if !matches!(kind, "G" | "L" | "J") || element.is_some_and(|element| element.bytes() != width) {
            return None;
        }
        let blocks = self.read_blocks(record, field.offset, kind)?;
        let new_variable = || ArrayVariable { width, element, is_compressed, values: BTreeMap::new() };
        let variable = self.variables.arrays.entry(name.into()).or_insert_with(new_variable);
        variable.is_compressed |= is_compressed;
        if variable.width != width {
            return None;
        }
        blocks.add_to(variable, record)
    }

    /// Reads the struct `MetaArray` at `offset`, which has seven fields of 8 bytes.
    fn read_blocks(&mut self, record: &Record, offset: u64, kind: &str) -> Option<BlockList> {
        let axes = number_at(record.bytes, offset, 8).filter(|axes| (1..=MAX_AXES).contains(axes))?;
        let count = number_at(record.bytes, offset + 8, 8)?;
        let numbers =
            number_at(record.bytes, offset + 16, 8).filter(|numbers| axes.checked_mul(count) == Some(*numbers))?;
        let mut list = BlockList {
            axes: axes as usize,
            is_joined: kind == "J",
            shape: if kind == "L" { None } else { Some(self.numbers(record, offset + 24, axes)?) },
            counts: self.numbers(record, offset + 32, numbers)?,
            starts: if kind == "G" { self.numbers(record, offset + 40, numbers)? } else { Vec::new() },
            locations: self.numbers(record, offset + 48, count)?,
        };
        // A row-major reader sees the axes of a column-major array in reverse order.
        if self.list.is_column_major {
            for numbers in list.shape.iter_mut().chain([&mut list.counts, &mut list.starts]) {
                numbers.chunks_mut(list.axes).for_each(<[u64]>::reverse);
            }
        }
        Some(list)
    }
}

/// The blocks that one writer wrote of one variable in one step.
struct BlockList {
    axes: usize,
    is_joined: bool,
    shape: Option<Vec<u64>>,
    /// Each block has one count for each axis, and in a global array one start for each axis too.
    counts: Vec<u64>,
    starts: Vec<u64>,
    locations: Vec<u64>,
}

impl BlockList {
    /// The first writer's shape counts for the whole step.
    fn add_to(mut self, variable: &mut ArrayVariable, record: &Record) -> Option<()> {
        let mut joined_axis = None;
        if let (true, Some(shape)) = (self.is_joined, &mut self.shape) {
            let axis = shape.iter().position(|len| *len == JOINED_AXIS)?;
            shape[axis] = 0;
            joined_axis = Some(axis);
        }
        check_size(self.shape.as_deref().unwrap_or_default(), variable.width)?;
        let new_value = Value { shape: self.shape, joined_axis, blocks: Vec::new() };
        let value = variable.values.entry(record.step_number).or_insert(new_value);
        let mut starts = self.starts.chunks(self.axes);
        for (count, location) in self.counts.chunks(self.axes).zip(self.locations) {
            let start = starts.next().map(Vec::from);
            if !count.contains(&0) {
                value.add(start, count.into(), record.step.place(record.writer, location), variable.width)?;
            }
        }
        Some(())
    }
}
