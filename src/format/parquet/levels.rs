//! Checks a page's repetition and definition levels and its dictionary, which the library takes on trust.

use parquet::basic::{Encoding, Repetition, Type};
use parquet::column::page::Page;
use parquet::schema::types::{ColumnDescPtr, SchemaDescriptor};

use super::runs;

const MAX_LEVELS: u32 = 1 << 28;
const BAD_RUNS: &str = "its levels are fewer than its values, or out of range";

/// What the pages of one column may hold.
pub struct Rules {
    pub column: ColumnDescPtr,
    /// For each repetition level from 1, the definition level at which the list that it continues has an item.
    item_levels: Vec<u8>,
}

/// Memory for the levels of a page.
#[derive(Default)]
pub struct Levels {
    repetitions: Vec<u8>,
    definitions: Vec<u8>,
}

impl Rules {
    pub fn of(schema: &SchemaDescriptor, leaf: usize) -> Self {
        let column = schema.column(leaf);
        let mut item_levels = Vec::new();
        let mut node = (column.max_rep_level() > 0).then(|| schema.get_column_root(leaf));
        let mut names = column.path().parts().iter().skip(1);
        let mut definition = 0;
        while let Some(field) = node {
            let repetition = field.get_basic_info().repetition();
            definition += u8::from(repetition != Repetition::REQUIRED);
            if repetition == Repetition::REPEATED {
                item_levels.push(definition);
            }
            let children = if field.is_group() { field.get_fields() } else { &[] };
            let child = names.next().and_then(|name| children.iter().find(|child| child.name() == name));
            node = child.map(|child| &**child);
        }
        Self { column, item_levels }
    }

    /// Gives how many rows start in a page, if that can be told, or says what is wrong with the page.
    #[expect(deprecated, reason = "old files have levels in this encoding")]
    pub fn check(&self, page: &Page, levels: &mut Levels) -> Result<Option<u64>, &'static str> {
        let max_repetition = self.column.max_rep_level() as u8;
        let max_definition = self.column.max_def_level() as u8;
        let count = page.num_values() as usize;
        let mut rest = &page.buffer()[..];
        let stored = match page {
            Page::DictionaryPage { .. } if self.holds_dictionary(rest, count) => return Ok(Some(0)),
            Page::DictionaryPage { .. } => return Err("its dictionary has fewer values than it claims"),
            _ if max_definition > 0 && page.num_values() > MAX_LEVELS => return Err("it claims over 2^28 values"),
            Page::DataPage { def_level_encoding: Encoding::BIT_PACKED, .. } if max_definition > 0 => return Ok(None),
            Page::DataPage { rep_level_encoding: Encoding::BIT_PACKED, .. } if max_repetition > 0 => return Ok(None),
            Page::DataPage { .. } => {
                [max_repetition, max_definition].map(|max| if max > 0 { with_length(&mut rest) } else { Some(&[][..]) })
            }
            Page::DataPageV2 { rep_levels_byte_len, def_levels_byte_len, .. } => {
                [rep_levels_byte_len, def_levels_byte_len].map(|len| rest.split_off(..*len as usize))
            }
        };
        let [Some(repetitions), Some(definitions)] = stored else { return Err(BAD_RUNS) };
        let mut present = count;
        if max_definition > 0 {
            runs::expand(definitions, max_definition, count, &mut levels.definitions).ok_or(BAD_RUNS)?;
            present = occurrences(&levels.definitions, max_definition);
        }
        if matches!(page.encoding(), Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY)
            && present > 0
            && !rest.split_first().is_some_and(|(width, indices)| runs::hold(indices, (*width).into(), present))
        {
            return Err("its dictionary indices are fewer than its values");
        }
        if max_repetition > 0 {
            runs::expand(repetitions, max_repetition, count, &mut levels.repetitions).ok_or(BAD_RUNS)?;
            return self.check_lists(levels).map(|()| Some(occurrences(&levels.repetitions, 0) as u64));
        }
        // In a list, writers differ in what they count as a null.
        match page {
            Page::DataPageV2 { num_nulls, .. } if *num_nulls as usize != count - present => {
                Err("it miscounts its nulls")
            }
            _ => Ok(Some(count as u64)),
        }
    }

    /// To continue a list, both a value and the one before it must be items of that list.
    fn check_lists(&self, Levels { repetitions, definitions }: &Levels) -> Result<(), &'static str> {
        for (repetition, item_level) in (1..).zip(&self.item_levels) {
            let lacks_item = |repetitions: &[u8]| {
                let pairs = repetitions.iter().zip(definitions);
                pairs.fold(false, |any, (found, definition)| any | ((*found == repetition) & (definition < item_level)))
            };
            if lacks_item(repetitions) || lacks_item(repetitions.get(1..).unwrap_or_default()) {
                return Err("its levels continue a list that is null or empty");
            }
        }
        Ok(())
    }

    /// The library checks the dictionaries of values that have one width.
    fn holds_dictionary(&self, mut bytes: &[u8], count: usize) -> bool {
        match self.column.physical_type() {
            Type::BOOLEAN => false,
            Type::BYTE_ARRAY => (0..count).all(|_| with_length(&mut bytes).is_some()),
            _ => count <= bytes.len(),
        }
    }
}

fn occurrences(levels: &[u8], wanted: u8) -> usize {
    // Sums of bytes become vector instructions.
    let count = |chunk: &[u8]| chunk.iter().fold(0u8, |sum, level| sum + u8::from(*level == wanted));
    levels.chunks(128).map(|chunk| usize::from(count(chunk))).sum()
}

/// Consumes a 32-bit length, and returns that many of the following bytes.
fn with_length<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let len = u32::from_le_bytes(bytes.split_off(..4)?.try_into().ok()?);
    bytes.split_off(..len as usize)
}
