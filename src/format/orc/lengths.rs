//! Adds up the lengths of lists before the library decodes them, because the library allocates any total that a file
//! claims.

use std::io::Read;

use orc_rust::proto::column_encoding::Kind as Encoding;
use orc_rust::proto::stream::Kind;
use orc_rust::schema::DataType;
use orc_rust::stripe::Stripe;

use super::runs::{Runs, Signs};
use crate::format::Corruption;

/// At eight bytes each, this many values take the 8 GiB that may be decoded at once.
const MAX_VALUES: u64 = 1 << 30;

pub fn check(stripe: &Stripe) -> Result<(), Corruption> {
    let mut bytes = Vec::new();
    for outer in stripe.columns() {
        let mut pending = vec![outer.clone()];
        while let Some(column) = pending.pop() {
            pending.extend(column.children());
            let mut values = column.dictionary_size() as u64;
            if matches!(column.data_type(), DataType::List { .. } | DataType::Map { .. }) {
                bytes.clear();
                let mut stream = stripe.stream_map().get(&column, Kind::Length).take(MAX_VALUES);
                stream.read_to_end(&mut bytes).map_err(Corruption::new)?;
                values = total(&bytes, matches!(column.encoding().kind(), Encoding::DirectV2 | Encoding::DictionaryV2));
            }
            if values > MAX_VALUES {
                return Err(Corruption::new(format!(
                    "column `{}` claims over 2^30 values in one stripe",
                    outer.name()
                )));
            }
        }
    }
    Ok(())
}

/// The sum of a stream of unsigned integers. A truncated run is left for the library to report.
fn total(bytes: &[u8], is_version_2: bool) -> u64 {
    let lengths = Runs::new(bytes, is_version_2, Signs::Unsigned).flatten();
    lengths.fold(0, |sum, length| sum.saturating_add(length as u64))
}
