//! Parses `md.idx`, which lists the steps and says where each writer's data of a step lies.

use super::{INDEX, cut_short, fault, take, take_u64};
use crate::format::Corruption;
use crate::format::source::little;

pub const SIGNATURE: &[u8] = b"ADIOS-BP v";
pub const HEADER_BYTES: usize = 64;
/// The offsets of the header's bytes.
const BIG_ENDIAN_AT: usize = 36;
pub const VERSION_AT: usize = 37;
pub const ACTIVE_AT: usize = 39;
pub const COLUMN_MAJOR_AT: usize = 40;
const FLATTEN_STEPS_AT: usize = 41;

pub const VERSION: [u8; 2] = [5, 2];
pub const WRITER_MAP: u8 = b'w';
pub const STEP: u8 = b's';

pub struct StepList<'a> {
    /// Whether a writer has the file open, or ended without closing it.
    pub is_active: bool,
    pub is_column_major: bool,
    /// Whether the writer asked readers to take all steps as one.
    pub is_flattened: bool,
    pub steps: Vec<Step<'a>>,
}

pub struct Step<'a> {
    /// The range of the step's records in `md.0`.
    pub offset: u64,
    pub len: u64,
    /// The number of each writer's data file.
    data_files: &'a [[u8; 8]],
    /// For each writer: an offset and a length for each flush, and then the offset of the rest of its data.
    pieces: &'a [[u8; 8]],
}

impl Step<'_> {
    pub fn writers(&self) -> usize {
        self.data_files.len()
    }

    /// The data file and the offset of a block. `location` counts the writer's bytes as if it had never flushed.
    pub fn place(&self, writer: usize, mut location: u64) -> (u64, u64) {
        let per_writer = self.pieces.len() / self.writers();
        let mut pieces = &self.pieces[writer * per_writer..][..per_writer];
        while let [_, len, later @ ..] = pieces
            && location >= little(len)
        {
            location -= little(len);
            pieces = later;
        }
        (little(&self.data_files[writer]), little(&pieces[0]).saturating_add(location))
    }
}

pub fn parse(all: &[u8]) -> Result<StepList<'_>, Corruption> {
    if !all.starts_with(&SIGNATURE[..SIGNATURE.len().min(all.len())]) {
        return Err(fault(INDEX, 0, "the signature of ADIOS2 is missing"));
    }
    let mut rest = all;
    let header = take(&mut rest, HEADER_BYTES as u64).ok_or_else(|| cut_short(INDEX, 0, "the header"))?;
    check_version(header)?;
    let mut list = StepList {
        is_active: header[ACTIVE_AT] == 1,
        is_column_major: header[COLUMN_MAJOR_AT] != b'n',
        is_flattened: header[FLATTEN_STEPS_AT] != 0,
        steps: Vec::new(),
    };
    let mut data_files: &[[u8; 8]] = &[];
    while let Some(kind) = rest.split_off_first() {
        let offset = (all.len() - rest.len() - 1) as u64;
        let body = match take_u64(&mut rest).and_then(|len| take(&mut rest, len)) {
            Some(body) => body,
            None if list.is_active => break,
            None => return Err(cut_short(INDEX, offset, "a record")),
        };
        match (*kind, body.as_chunks::<8>()) {
            (WRITER_MAP, ([writers, _aggregators, _data_files, map @ ..], []))
                if little(writers) == map.len() as u64 =>
            {
                data_files = map;
            }
            (STEP, ([start, len, flushes, pieces @ ..], []))
                if !pieces.is_empty()
                    && piece_numbers(data_files.len(), little(flushes)) == Some(pieces.len() as u64) =>
            {
                list.steps.push(Step { offset: little(start), len: little(len), data_files, pieces });
            }
            _ => return Err(fault(INDEX, offset, "a record is neither a list of writers nor a step of those writers")),
        }
    }
    Ok(list)
}

/// How many numbers locate the data of one step.
fn piece_numbers(writers: usize, flushes: u64) -> Option<u64> {
    (flushes.checked_mul(2)? + 1).checked_mul(writers as u64)
}

fn check_version(header: &[u8]) -> Result<(), Corruption> {
    let reason = match [header[VERSION_AT], header[VERSION_AT + 1]] {
        VERSION if header[BIG_ENDIAN_AT] == 0 => return Ok(()),
        VERSION => "it is big-endian, and wlrun reads only little-endian BP5".into(),
        [4, _] => "it is BP4, and wlrun reads only BP5; `adios2_reorganize` converts it".into(),
        [major, minor] => format!("it is BP{major}.{minor}, and wlrun reads only BP5.2, which ADIOS2 writes since 2.9"),
    };
    Err(Corruption::unsupported(reason))
}
