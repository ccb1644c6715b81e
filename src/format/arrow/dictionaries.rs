//! Tracks which dictionaries a record batch uses, and decodes them before the run, as a loader does when it opens a file.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use arrow_data::ArrayData;
use arrow_data::transform::MutableArrayData;

use super::decode::Decoder;
use super::messages::Frame;
use super::nodes::Header;
use super::schema::Schema;
use crate::format::source::MAX_HEADER;
use crate::format::table::Ranges;
use crate::format::{Corruption, Object};

/// For each id, the version of the dictionary that applies at some place in a stream. A stream may replace a
/// dictionary, which starts a new version. A delta only appends to a version, so earlier batches can use it too.
pub type Versions = Arc<HashMap<i64, usize>>;

#[derive(Default)]
pub struct Dictionaries {
    pub current: Versions,
    pub messages: Vec<DictionaryMessage>,
    /// The indexes of the messages of each version.
    versions: Vec<Vec<usize>>,
}

pub struct DictionaryMessage {
    pub id: i64,
    pub body: Range<u64>,
    header: Header,
    /// The dictionaries that this dictionary's values may have keys of.
    inner: Versions,
}

impl Dictionaries {
    pub fn add(&mut self, frame: &Frame, batch: arrow_ipc::DictionaryBatch, schema: &Schema) -> Result<(), Corruption> {
        let fault = |reason: &str| Corruption::at(frame.start, format!("a dictionary {reason}"));
        let id = batch.id();
        let values = schema.dictionaries.get(&id).ok_or_else(|| fault("belongs to no column"))?;
        let data = batch.data().ok_or_else(|| fault("has no values"))?;
        let header = Header::parse(frame, data, std::slice::from_ref(values))?;
        let inner = self.current.clone();
        if !batch.isDelta() {
            Arc::make_mut(&mut self.current).insert(id, self.versions.len());
            self.versions.push(Vec::new());
        }
        let version = self.current.get(&id).ok_or_else(|| fault("adds to a dictionary that does not exist"))?;
        self.versions[*version].push(self.messages.len());
        self.messages.push(DictionaryMessage { id, body: frame.body.clone(), header, inner });
        Ok(())
    }

    pub fn are_too_large(&self) -> bool {
        self.messages.iter().any(|message| message.body.end - message.body.start > MAX_HEADER)
    }

    /// Returns the values of each version.
    pub fn decode(&self, object: &Object, schema: &Schema) -> Result<Vec<ArrayData>, Corruption> {
        let mut decoded: Vec<ArrayData> = Vec::new();
        for version in &self.versions {
            let mut parts = Vec::new();
            for DictionaryMessage { id, body, header, inner } in version.iter().map(|index| &self.messages[*index]) {
                let held = Ranges::one(body.start, object.bytes("a dictionary", body.start, body.end - body.start)?);
                let dictionary = |id| decoded.get(*inner.get(&id)?).cloned();
                let decoder = Decoder { held: &held, compression: header.compression, dictionary: &dictionary };
                let values = decoder.array(&schema.dictionaries[id], &header.columns[0], 0..header.rows);
                let in_dictionary = |fault: Corruption| fault.after("in a dictionary,");
                parts.push(values.map_err(|fault| in_dictionary(fault).within(body.start))?);
            }
            decoded.push(concatenate(parts)?);
        }
        Ok(decoded)
    }
}

fn concatenate(mut parts: Vec<ArrayData>) -> Result<ArrayData, Corruption> {
    if parts.len() == 1 {
        return Ok(parts.remove(0));
    }
    let mut joined = MutableArrayData::new(parts.iter().collect(), false, 0);
    for (index, part) in parts.iter().enumerate() {
        joined.try_extend(index, 0, part.len())?;
    }
    Ok(joined.freeze())
}
