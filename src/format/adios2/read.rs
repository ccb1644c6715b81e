//! Turns the metadata of any BP5 folder into a layout.

use std::collections::{BTreeMap, BTreeSet};

use super::choose::{Choice, choose, some_names};
use super::steps::{self, Step, StepList};
use super::variables::{self, ArrayVariable, Value, Variables, WrittenBlock};
use super::{INDEX, METADATA_NAMES, RECORD_FORMATS, RECORDS, ffs};
use crate::base::human;
use crate::format::about::{About, Array};
use crate::format::interface::{Index, StepFormat};
use crate::format::layout::{Block, BlockArray, Blocks, Region, StoredObject, Variable};
use crate::format::{Corruption, Store};
use crate::lang::spec::Writers;
use crate::lang::spec::format_types::Adios2;

const MAX_ROWS: u64 = 1 << 53;
/// The compressors, by the number in the first byte of a compressed block.
const COMPRESSORS: [&str; 12] =
    ["Blosc", "bzip2", "LibPressio", "MGARD", "PNG", "Sirius", "SZ", "ZFP", "MGARD+", "BigWhoop", "MGARD", "SZ3"];

pub fn index(store: &dyn Store) -> Result<Index, Corruption> {
    // Only a folder that has the index is taken for a file in this format, so anything else is a plain file.
    let index = read_metadata(store, INDEX)?.ok_or_else(|| {
        Corruption::unsupported(
            "it is a single file, as in BP3, and wlrun reads only BP5; `adios2_reorganize` converts it",
        )
    })?;
    let list = steps::parse(&index)?;
    let required = |object: u64| match read_metadata(store, object)? {
        None if !list.steps.is_empty() => Err(missing(METADATA_NAMES[object as usize])),
        bytes => Ok(bytes.unwrap_or_default()),
    };
    let records = required(RECORDS)?;
    let formats = required(RECORD_FORMATS)?;
    let variables = variables::parse(&records, &ffs::parse_formats(&formats)?, &list)?;
    let choice = choose(&variables, store.options())?;
    if let Some((name, variable)) = choice.variables.iter().find(|(_, variable)| variable.is_compressed) {
        return Err(compressed(store, name, variable));
    }
    let about = describe(&list, &variables, &choice);
    if choice.variables.iter().all(|(_, variable)| variable.bytes() == 0) {
        return Ok(Index { about, ..Index::of_raw(0) });
    }
    let lengths = [index.len(), records.len(), formats.len()];
    let metadata = METADATA_NAMES
        .iter()
        .zip(lengths)
        .map(|(name, len)| StoredObject { name: String::from(*name), len: len as u64 });
    let mut objects: Vec<StoredObject> = metadata.collect();
    let numbers = add_data_files(store, &choice, &mut objects)?;
    let blocks = Blocks::new(lay_out(&choice, &numbers)?, objects, METADATA_NAMES.len());
    Ok(Index { layout: blocks.into(), about })
}

fn read_metadata(store: &dyn Store, object: u64) -> Result<Option<Vec<u8>>, Corruption> {
    let name = METADATA_NAMES[object as usize];
    store.beside(&format!("/{name}"))?.map(|object| object.bytes(&format!("its {name}"), 0, object.size())).transpose()
}

fn missing(name: &str) -> Corruption {
    Corruption::new(format!("its {name} is missing"))
}

/// The error for a compressed variable.
fn compressed(store: &dyn Store, name: &str, variable: &ArrayVariable) -> Corruption {
    let compressor = variable.blocks().next().and_then(|block| {
        let object = store.beside(&format!("/{}", Adios2.data_name(block.data_file))).ok()??;
        COMPRESSORS.get(usize::from(object.bytes("a block", block.offset, 1).ok()?[0]))
    });
    Corruption::unsupported(format!(
        "its variable `{name}` is compressed with {}, and wlrun reads only uncompressed variables",
        compressor.unwrap_or(&"an operator")
    ))
    .with_help("choose other variables, as in `arrays = [\"NAME\"]`")
}

/// Appends the data files to `objects`, and checks that they hold the chosen blocks. Returns each data file's object.
fn add_data_files(
    store: &dyn Store,
    choice: &Choice,
    objects: &mut Vec<StoredObject>,
) -> Result<BTreeMap<u64, u64>, Corruption> {
    let mut numbers = BTreeMap::new();
    let listed = store.list().map_err(Corruption::new)?.into_iter().filter_map(|(name, len)| {
        let number =
            name.strip_prefix("data.")?.parse::<u64>().ok().filter(|number| Adios2.data_name(*number) == name)?;
        Some((number, StoredObject { name, len }))
    });
    for (number, object) in listed.collect::<BTreeMap<_, _>>() {
        numbers.insert(number, objects.len() as u64);
        objects.push(object);
    }
    for (name, variable) in &choice.variables {
        let what = format!("a block of `{name}`");
        for block in variable.blocks() {
            let object = numbers.get(&block.data_file).ok_or_else(|| missing(&Adios2.data_name(block.data_file)))?;
            let object = &objects[*object as usize];
            Corruption::unless_inside(&what, block.offset, block.region.elements() * variable.width, object.len)
                .map_err(|short| Corruption { reason: format!("as for {}, {}", object.name, short.reason), ..short })?;
        }
    }
    Ok(numbers)
}

/// Puts the steps one after another on the first axis.
fn lay_out(choice: &Choice, objects: &BTreeMap<u64, u64>) -> Result<Vec<Variable>, Corruption> {
    let mut first_rows = BTreeMap::new();
    let mut total = 0;
    for (step, rows) in &choice.rows_by_step {
        first_rows.insert(*step, total);
        total += rows;
        if total > MAX_ROWS {
            return Err(Corruption::unsupported("its steps have more than 2^53 rows"));
        }
    }
    let lay_out_variable = |(_, variable): &(&str, &ArrayVariable)| Variable {
        width: variable.width,
        arrays: variable.values.iter().flat_map(|(step, value)| arrays_of(value, first_rows[step], objects)).collect(),
    };
    Ok(choice.variables.iter().map(lay_out_variable).collect())
}

/// A global array is one array. Each block of a local array is an array by itself, since it may have any shape.
fn arrays_of(value: &Value, first_row: u64, objects: &BTreeMap<u64, u64>) -> Vec<BlockArray> {
    let moved = |mut region: Region| {
        region.origin[0] += first_row;
        region
    };
    let block = |written: &WrittenBlock| Block {
        region: moved(written.region.clone()),
        object: objects[&written.data_file],
        offset: written.offset,
    };
    let blocks = value.blocks.iter().map(block);
    match &value.shape {
        Some(shape) if shape[0] == 0 => Vec::new(),
        Some(shape) => vec![BlockArray::new(moved(Region::of(shape)), blocks.collect())],
        None => blocks.map(|block| BlockArray::new(block.region.clone(), vec![block])).collect(),
    }
}

fn describe(list: &StepList, variables: &Variables, choice: &Choice) -> About {
    let chosen: BTreeSet<&str> = choice.variables.iter().map(|(name, _)| *name).collect();
    let blocks = choice.variables.iter().flat_map(|(_, variable)| variable.blocks());
    let data_files = blocks.map(|block| block.data_file).collect::<BTreeSet<_>>().len() as u64;
    let writers = list.steps.iter().map(Step::writers).max().unwrap_or(0) as u64;
    let mut notes = vec![format!(
        "{} by {}, in {}",
        human::counted(list.steps.len() as u64, "step"),
        human::counted(writers, "writer"),
        human::counted(data_files, "data file")
    )];
    let mut array_notes = Vec::new();
    if !chosen.is_empty() {
        array_notes.push(format!("a sample is a row of {} in one step", some_names(&chosen)));
    }
    let others: Vec<&String> = variables.arrays.keys().filter(|name| !chosen.contains(name.as_str())).collect();
    if !others.is_empty() {
        array_notes.push(format!("left out: {}", some_names(others)));
    }
    if !variables.unstored.is_empty() {
        notes.push(format!("read only as metadata: {}", some_names(&variables.unstored)));
    }
    if list.is_active {
        notes.push("a writer has not closed the file, so only the steps that it has finished count".into());
    }
    let steps = choice.rows_by_step.len() as u64;
    About {
        array: choice.variables.first().and_then(|(_, largest)| describe_rows(largest)),
        chosen_arrays: Some(chosen.into_iter().map(String::from).collect()),
        array_notes,
        writers: Some(Writers { steps, writers, aggregators: data_files }),
        notes,
        ..About::default()
    }
}

/// Describes a variable's rows, if they all have one shape.
fn describe_rows(variable: &ArrayVariable) -> Option<Array> {
    let mut shapes = variable
        .values
        .values()
        .flat_map(|value| value.blocks.iter().map(|block| &value.shape.as_ref().unwrap_or(&block.region.shape)[1..]));
    let first = shapes.next()?;
    shapes.all(|shape| shape == first).then(|| Array {
        shape: first.into(),
        element: variable.element,
        ..Array::default()
    })
}
