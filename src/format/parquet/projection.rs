//! What `select` leaves of a table.

use std::sync::Arc;

use crate::spec::{Content, Sample, Selection};

#[derive(Debug)]
pub struct Projection {
    pub selection: Arc<Selection>,
    /// Of a generated dataset: the same with only the chosen columns, whose values their names decide.
    pub content: Option<Arc<Content>>,
    /// The runs of those that lie side by side, and so are read as one range.
    pub(super) runs: Vec<Sample>,
}

impl Projection {
    pub fn new(selection: &Arc<Selection>, content: Option<&Arc<Content>>) -> Self {
        let columns = content.map_or(Vec::new(), |content| selection.columns_of(&content.sample));
        let sample =
            |columns: &[(usize, _)]| Sample::Columns(columns.iter().map(|(_, column)| column).cloned().collect());
        Self {
            selection: selection.clone(),
            content: content.map(|content| Arc::new(Content { sample: sample(&columns), ..(**content).clone() })),
            runs: columns.chunk_by(|a, b| a.0 + 1 == b.0).map(sample).collect(),
        }
    }
}
