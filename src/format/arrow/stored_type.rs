//! Stores a column's type in a cached index, as an Arrow schema of that one column.

use arrow_ipc::convert::{IpcSchemaEncoder, fb_to_schema};
use arrow_ipc::writer::DictionaryTracker;
use arrow_schema::{DataType, Field, Schema};
use serde::{Deserialize, Deserializer, Serializer, de, ser};

use crate::base::supervise::catch_panic;

pub fn serialize<S: Serializer>(data_type: &DataType, to: S) -> Result<S::Ok, S::Error> {
    let schema = Schema::new(vec![Field::new("", data_type.clone(), true)]);
    let mut tracker = DictionaryTracker::new(false);
    let encode = || IpcSchemaEncoder::new().with_dictionary_tracker(&mut tracker).schema_to_fb(&schema);
    to.serialize_bytes(catch_panic(encode).map_err(ser::Error::custom)?.finished_data())
}

pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<DataType, D::Error> {
    let bytes = <&[u8]>::deserialize(from)?;
    let schema = arrow_ipc::root_as_schema(bytes).map_err(de::Error::custom)?;
    catch_panic(|| fb_to_schema(schema).field(0).data_type().clone()).map_err(de::Error::custom)
}
