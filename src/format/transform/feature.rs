//! A column as kernels see it: each row is a list of numbers, and a null is an empty one.

use arrow_array::cast::AsArray;
use arrow_array::{Array, types};
use arrow_schema::DataType;

pub struct Lists<T> {
    /// Where each row starts, and where the last ends.
    pub offsets: Vec<usize>,
    pub values: Vec<T>,
}

pub enum Feature {
    Floats(Lists<f32>),
    Ids(Lists<i64>),
}

impl<T: Copy> Lists<T> {
    fn of_scalars(rows: impl Iterator<Item = Option<T>>) -> Self {
        let mut offsets = Vec::with_capacity(rows.size_hint().0 + 1);
        let mut values = Vec::with_capacity(rows.size_hint().0);
        offsets.push(0);
        for row in rows {
            values.extend(row);
            offsets.push(values.len());
        }
        Self { offsets, values }
    }

    pub fn rows(&self) -> impl Iterator<Item = &[T]> {
        self.offsets.windows(2).map(|ends| &self.values[ends[0]..ends[1]])
    }

    pub fn map<U>(self, map: impl Fn(T) -> U) -> Lists<U> {
        Lists { offsets: self.offsets, values: self.values.into_iter().map(map).collect() }
    }

    /// Maps each row to a new row. `make` gets the row's number and values, and appends the new values.
    pub fn map_rows<U>(&self, mut make: impl FnMut(usize, &[T], &mut Vec<U>)) -> Lists<U> {
        let mut offsets = Vec::with_capacity(self.offsets.len());
        let mut values = Vec::with_capacity(self.values.len());
        offsets.push(0);
        for (number, row) in self.rows().enumerate() {
            make(number, row, &mut values);
            offsets.push(values.len());
        }
        Lists { offsets, values }
    }

    /// Each new row is the run of rows between two of `ends`.
    fn grouped(&self, ends: &[i32]) -> Self {
        let (first, last) = (self.offsets[ends[0] as usize], self.offsets[ends[ends.len() - 1] as usize]);
        let offsets = ends.iter().map(|end| self.offsets[*end as usize] - first).collect();
        Self { offsets, values: self.values[first..last].to_vec() }
    }

    fn weighted_sum(&self, real: impl Fn(T) -> f64) -> f64 {
        self.rows().flat_map(|row| (1..).zip(row)).map(|(place, value)| f64::from(place) * real(*value)).sum()
    }
}

impl Feature {
    /// Text and bytes become ids by their CRC-32. `Err` is a type that holds no numbers.
    pub fn of(array: &dyn Array) -> Result<Self, DataType> {
        macro_rules! numbers {
            ($kind:ident, $arrow:ident, $convert:expr) => {
                Self::$kind(Lists::of_scalars(
                    array.as_primitive::<types::$arrow>().iter().map(|row| row.map($convert)),
                ))
            };
        }
        let id = |bytes: &[u8]| i64::from(crc32fast::hash(bytes));
        Ok(match array.data_type() {
            DataType::List(_) => {
                match (Self::of(array.as_list::<i32>().values())?, array.as_list::<i32>().value_offsets()) {
                    (Self::Floats(inner), ends) => Self::Floats(inner.grouped(ends)),
                    (Self::Ids(inner), ends) => Self::Ids(inner.grouped(ends)),
                }
            }
            DataType::Float16 => numbers!(Floats, Float16Type, f32::from),
            DataType::Float32 => numbers!(Floats, Float32Type, |value| value),
            DataType::Float64 => numbers!(Floats, Float64Type, |value| value as f32),
            DataType::Int8 => numbers!(Ids, Int8Type, i64::from),
            DataType::Int16 => numbers!(Ids, Int16Type, i64::from),
            DataType::Int32 => numbers!(Ids, Int32Type, i64::from),
            DataType::Int64 => numbers!(Ids, Int64Type, |value| value),
            DataType::UInt8 => numbers!(Ids, UInt8Type, i64::from),
            DataType::UInt16 => numbers!(Ids, UInt16Type, i64::from),
            DataType::UInt32 => numbers!(Ids, UInt32Type, i64::from),
            DataType::UInt64 => numbers!(Ids, UInt64Type, |value| value as i64),
            DataType::Boolean => Self::Ids(Lists::of_scalars(array.as_boolean().iter().map(|row| row.map(i64::from)))),
            DataType::Binary => Self::Ids(Lists::of_scalars(array.as_binary::<i32>().iter().map(|row| row.map(id)))),
            DataType::Utf8 => Self::Ids(Lists::of_scalars(
                array.as_string::<i32>().iter().map(|row| row.map(|text| id(text.as_bytes()))),
            )),
            other => return Err(other.clone()),
        })
    }

    pub fn into_floats(self) -> Lists<f32> {
        match self {
            Self::Floats(floats) => floats,
            Self::Ids(ids) => ids.map(|id| id as f32),
        }
    }

    /// Floats lose their fractions.
    pub fn into_ids(self) -> Lists<i64> {
        match self {
            Self::Floats(floats) => floats.map(|value| value as i64),
            Self::Ids(ids) => ids,
        }
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Floats(floats) => floats.values.len(),
            Self::Ids(ids) => ids.values.len(),
        }
    }

    pub fn weighted_sum(&self) -> f64 {
        match self {
            Self::Floats(floats) => floats.weighted_sum(f64::from),
            Self::Ids(ids) => ids.weighted_sum(|id| id as f64),
        }
    }
}
