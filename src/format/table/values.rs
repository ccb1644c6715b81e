//! The values of a table, as Arrow arrays. Any run of rows can be made alone.

use std::sync::Arc;

use arrow_array::{ArrayRef, BinaryArray, ListArray, PrimitiveArray, RecordBatch, types};
use arrow_buffer::{BooleanBuffer, Buffer, MutableBuffer, NullBuffer, OffsetBuffer, ScalarBuffer};
use arrow_schema::{Field, Schema};

use super::{compare, maps};
use crate::base::random::{Distribution, Key};
use crate::format::payload::PayloadGenerator;
use crate::format::{Corruption, Rows};
use crate::lang::spec::{Content, Element, Sample};

/// The columns of one file.
pub struct Table {
    columns: Vec<Column>,
    /// For each stored column: its name if it is a map, and how many of `columns` it holds.
    stored: Vec<(Option<String>, usize)>,
}

struct Column {
    name: String,
    form: Form,
    element: Element,
    length: Distribution,
    coverage: f64,
    values_key: Key,
    lengths_key: Key,
    nulls_key: Key,
}

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Scalar,
    List,
    Binary,
}

impl Table {
    pub fn new(content: &Content, file: u64) -> Self {
        Self::salted(content, file, content.salt())
    }

    /// The salt changes the values, and leaves their lengths and the nulls as they are.
    pub fn salted(content: &Content, file: u64, salt: u64) -> Self {
        let column = |name: String, form, element, length, coverage| {
            let key = content.key("column", file).named(&name);
            let [values_key, lengths_key, nulls_key] = [0, 1, 2].map(|purpose| key.child(purpose));
            Column {
                name,
                form,
                element,
                length,
                coverage,
                values_key: values_key.salted(salt),
                lengths_key,
                nulls_key,
            }
        };
        let columns: Vec<Column> = match &content.sample {
            Sample::Bytes(size) => vec![column("data".into(), Form::Binary, Element::Uint8, *size, 1.0)],
            Sample::Array { shape, element } => {
                vec![column("data".into(), Form::List, *element, Distribution::Fixed(shape.iter().product()), 1.0)]
            }
            Sample::Columns(_) => (content.features().into_iter().map(|feature| feature.column))
                .map(|spec| {
                    let form = if spec.length == Distribution::Fixed(1) { Form::Scalar } else { Form::List };
                    column(spec.name, form, spec.element, spec.length, spec.coverage)
                })
                .collect(),
        };
        let of_block = |block: &crate::lang::spec::Column| {
            (content.is_map(block).then(|| block.name.clone()), block.count as usize)
        };
        let stored = match content.column_layout {
            Some(_) => content.blocks().iter().map(of_block).collect(),
            None => vec![(None, 1); columns.len()],
        };
        Self { columns, stored }
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.columns.iter().map(|column| column.name.as_str())
    }

    /// Generates these rows in their stored form, with maps packed.
    pub fn batch(&self, rows: Rows) -> Result<RecordBatch, Corruption> {
        let mut fields = Vec::new();
        let mut arrays = Vec::new();
        let mut rest = &self.columns[..];
        for (map, count) in &self.stored {
            let columns = rest.split_off(..*count).expect("the blocks hold all columns");
            let mut parts = columns.iter().map(|column| column.array(rows)).collect::<Result<Vec<_>, _>>()?;
            let (name, array, has_nulls) = match map {
                Some(name) => (name, maps::pack(&parts)?, false),
                None => (&columns[0].name, parts.remove(0), columns[0].coverage < 1.0),
            };
            fields.push(Field::new(name, array.data_type().clone(), has_nulls));
            arrays.push(array);
        }
        Ok(RecordBatch::try_new(Arc::new(Schema::new(fields)), arrays)?)
    }

    /// Fails unless `found` are these rows of each column.
    pub fn check(&self, rows: Rows, found: &[ArrayRef]) -> Result<(), Corruption> {
        for (index, column) in self.columns.iter().enumerate() {
            let expected = column.array(rows)?;
            if !found.get(index).is_some_and(|found| compare::is_same(&expected, found)) {
                return Err(Corruption::new(format!("column `{}` is not what was written", column.name)));
            }
        }
        Ok(())
    }

    /// The bytes of the values in these rows.
    pub fn payload(&self, rows: Rows) -> u64 {
        let values = |column: &Column| match column.length.fixed() {
            Some(length) if column.coverage == 1.0 => length * rows.count,
            _ => column.lengths(rows, column.nulls(rows).as_ref()).iter().sum::<usize>() as u64,
        };
        self.columns.iter().map(|column| values(column) * column.element.bytes()).sum()
    }
}

impl Column {
    fn nulls(&self, rows: Rows) -> Option<NullBuffer> {
        let is_present = self.nulls_key.coin(self.coverage);
        let present =
            || BooleanBuffer::collect_bool(rows.count as usize, |index| is_present(rows.first + index as u64));
        (self.coverage < 1.0).then(|| present().into())
    }

    fn lengths(&self, rows: Rows, nulls: Option<&NullBuffer>) -> Vec<usize> {
        let mut lengths = vec![0; rows.count as usize];
        let least = u64::from(self.form == Form::Binary);
        for_each_present(rows, nulls, |index| {
            lengths[index] = self.length.draw(self.lengths_key, rows.first + index as u64, least) as usize
        });
        lengths
    }

    fn array(&self, rows: Rows) -> Result<ArrayRef, Corruption> {
        let width = self.element.bytes() as usize;
        let nulls = self.nulls(rows);
        let run = |length: u64| {
            let mut values = MutableBuffer::from_len_zeroed((rows.count * length) as usize * width);
            PayloadGenerator::new(self.values_key, self.element).fill(rows.first * length * width as u64, &mut values);
            values
        };
        if self.form == Form::Scalar {
            return Ok(primitives(self.element, run(1).into(), nulls));
        }
        let lengths = self.lengths(rows, nulls.as_ref());
        let total: usize = lengths.iter().sum();
        if total * width > i32::MAX as usize {
            return Err(Corruption::new(format!("a page of column `{}` would exceed 2 GiB", self.name)));
        }
        let fixed_length = if nulls.is_none() { self.length.fixed() } else { None };
        let values = fixed_length.map_or_else(
            || {
                // A row's offset in a shared stream would depend on all earlier rows, so each row has its own stream.
                let mut values = MutableBuffer::from_len_zeroed(total * width);
                let mut start = 0;
                for_each_present(rows, nulls.as_ref(), |index| {
                    let row_bytes = &mut values[start..][..lengths[index] * width];
                    PayloadGenerator::new(self.values_key.child(rows.first + index as u64), self.element)
                        .fill(0, row_bytes);
                    start += row_bytes.len();
                });
                values
            },
            run,
        );
        let offsets = OffsetBuffer::from_lengths(lengths);
        if self.form == Form::Binary {
            return Ok(Arc::new(BinaryArray::try_new(offsets, values.into(), nulls)?));
        }
        let values = primitives(self.element, values.into(), None);
        let field = Arc::new(Field::new("element", values.data_type().clone(), false));
        Ok(Arc::new(ListArray::try_new(field, offsets, values, nulls)?))
    }
}

/// Visits each row that is not null, by its index within `rows`.
fn for_each_present(rows: Rows, nulls: Option<&NullBuffer>, visit: impl FnMut(usize)) {
    match nulls {
        Some(nulls) => nulls.valid_indices().for_each(visit),
        None => (0..rows.count as usize).for_each(visit),
    }
}

fn primitives(element: Element, bytes: Buffer, nulls: Option<NullBuffer>) -> ArrayRef {
    macro_rules! of {
        ($arrow:ident) => {
            Arc::new(PrimitiveArray::<types::$arrow>::new(ScalarBuffer::from(bytes), nulls))
        };
    }
    match element {
        Element::Int8 => of!(Int8Type),
        Element::Int16 => of!(Int16Type),
        Element::Int32 => of!(Int32Type),
        Element::Int64 => of!(Int64Type),
        Element::Uint8 => of!(UInt8Type),
        // Arrow has no `bfloat16`, so every table format refuses it.
        Element::Uint16 | Element::Bfloat16 => of!(UInt16Type),
        Element::Uint32 => of!(UInt32Type),
        Element::Uint64 => of!(UInt64Type),
        Element::Float16 => of!(Float16Type),
        Element::Float32 => of!(Float32Type),
        Element::Float64 => of!(Float64Type),
    }
}
