//! The columns and partitions of a generated table.

use jiff::ToSpan;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use super::dataset::{Content, Sample};
use super::selection::Leaf;
use super::words::{ColumnOrder, Element};
use crate::base::random::{Distribution, Key, Permutation, Popularity};

/// The date of partition 0. It is part of the files' names, and so may never change.
const FIRST_DATE: Date = Date::constant(2020, 1, 1);
/// This limit keeps the partitions' dates before the year 10,000.
pub const MAX_PARTITIONS: u64 = 2_000_000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    pub element: Element,
    pub count: u64,
    pub length: Distribution,
    pub coverage: f64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub popularity: Option<Popularity>,
}

/// One of the columns of a `column` block.
pub struct Feature {
    /// The column, whose `count` is 1.
    pub column: Column,
    pub block: String,
    /// The column's index in the block, which is also its key in a map.
    pub index: u64,
    /// How often `some` draws the column, relative to the mean of its block.
    pub popularity: f64,
}

impl Column {
    /// The expected payload of one row of one of these columns.
    pub fn mean_bytes(&self) -> f64 {
        self.coverage * self.length.expectation(0) * self.element.bytes() as f64
    }

    /// The name of each of the `count` columns.
    pub fn names(&self) -> impl Iterator<Item = String> {
        let digits = (self.count - 1).to_string().len();
        (0..self.count).map(move |index| match self.count {
            1 => self.name.clone(),
            _ => format!("{}_{index:0digits$}", self.name),
        })
    }

    pub fn features(&self, seed: u64) -> impl Iterator<Item = Feature> {
        // Popular features are scattered among the others, as in a real table whose features were added over time.
        let places = Permutation::new(Key::new(seed, "popularity").named(&self.name), self.count);
        let weights = self.popularity.map(|popularity| popularity.weights(self.count));
        (0..).zip(self.names()).map(move |(index, name)| Feature {
            column: Self { name, count: 1, ..self.clone() },
            block: self.name.clone(),
            index,
            popularity: weights.as_ref().map_or(1.0, |weights| weights[places.get(index) as usize]),
        })
    }
}

impl Feature {
    pub fn leaf(&self) -> Leaf {
        [self.column.name.clone(), self.column.name.clone()]
    }
}

impl Content {
    pub fn blocks(&self) -> &[Column] {
        if let Sample::Columns(blocks) = &self.sample { blocks } else { &[] }
    }

    /// All columns, in the order in which they are stored.
    pub fn features(&self) -> Vec<Feature> {
        let mut features: Vec<Feature> = self.blocks().iter().flat_map(|block| block.features(self.seed)).collect();
        if self.column_order == Some(ColumnOrder::Popular) {
            let rank = |feature: &Feature| feature.column.popularity.map_or(f64::INFINITY, |_| feature.popularity);
            features.sort_by(|a, b| rank(b).total_cmp(&rank(a)));
        }
        features
    }

    /// Whether a block's columns are stored as the entries of one map.
    pub fn is_map(&self, block: &Column) -> bool {
        self.column_layout.is_some() && block.count > 1
    }

    /// The folder of a file's partition, as Hive names it.
    pub fn partition_of(&self, file: u64) -> Option<String> {
        let days = (file / self.files_per_partition?).min(MAX_PARTITIONS) as i64;
        Some(format!("date={}", FIRST_DATE + days.days()))
    }
}
