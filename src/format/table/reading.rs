//! What a phase takes of a table, worked out once for all its files.

use std::any::Any;
use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use super::estimate::{Model, leaves_per_map, model};
use super::footer::Footer;
use crate::format::transform::Transformer;
use crate::lang::spec::{Column, Content, Feature, Leaf, Phase, Sample, Selection};

/// The cache's limit, in the footers' stored bytes. Parsed footers take about four times as much memory.
const MAX_CACHED_BYTES: usize = 8 << 20;
const MAX_CACHED_FOOTERS: usize = 1024;

#[derive(Debug)]
pub struct Reading {
    pub phase: String,
    pub selection: Option<Arc<Selection>>,
    pub transformer: Option<Transformer>,
    pub(super) chosen: Option<Chosen>,
    format_cache: OnceLock<Box<dyn Any + Send + Sync>>,
}

/// The chosen columns of a generated table.
#[derive(Debug)]
pub(super) struct Chosen {
    /// The dataset with only the chosen columns, none of them in a map. A column's name determines its values.
    pub content: Arc<Content>,
    /// The indexes of the leaves that hold the chosen columns, among all stored leaves.
    pub leaves: Vec<usize>,
    /// For each stored column that is read: if it is a map, the keys that are wanted.
    pub keys: Vec<Option<Vec<i32>>>,
    pub model: Model,
    /// The expected payload of a row.
    pub row_bytes: f64,
}

impl Reading {
    pub fn new(phase: &Phase, content: Option<&Arc<Content>>) -> Self {
        Self {
            phase: phase.name.clone(),
            format_cache: OnceLock::new(),
            selection: phase.selection.clone(),
            transformer: phase.transforms.as_ref().map(Transformer::new),
            chosen: content.map(|content| Chosen::new(content, phase.selection.as_deref())),
        }
    }

    /// Holds what the format works out only once for all the files of a phase.
    pub fn format_cache<T: Default + Send + Sync + 'static>(&self) -> &T {
        self.format_cache.get_or_init(|| Box::new(T::default())).downcast_ref().expect("a format keeps one type")
    }

    pub fn content(&self) -> Option<&Arc<Content>> {
        self.chosen.as_ref().map(|chosen| &chosen.content)
    }
}

impl Chosen {
    fn new(content: &Arc<Content>, selection: Option<&Selection>) -> Self {
        let features = content.features();
        if features.is_empty() {
            return Self {
                content: content.clone(),
                leaves: vec![0],
                keys: vec![None],
                model: model(content, &[0]),
                row_bytes: content.sample.mean_bytes(),
            };
        }
        let names: Vec<Leaf> = features.iter().map(Feature::leaf).collect();
        let mut is_chosen = vec![selection.is_none(); features.len()];
        let places = selection.map(|selection| selection.among(&names, "").expect("it was checked"));
        places.into_iter().flatten().for_each(|place| is_chosen[place] = true);

        let is_map = |feature: &Feature| {
            content.blocks().iter().any(|block| block.name == feature.block && content.is_map(block))
        };
        let all: Vec<(&Feature, bool)> = features.iter().zip(is_chosen).collect();
        let mut leaves = Vec::new();
        let mut keys = Vec::new();
        let mut next_leaf = 0;
        for stored in all.chunk_by(|a, b| content.column_layout.is_some() && a.0.block == b.0.block) {
            let is_map = content.column_layout.is_some() && is_map(stored[0].0);
            let wanted: Vec<i32> =
                stored.iter().filter(|(_, is_chosen)| *is_chosen).map(|(feature, _)| feature.index as i32).collect();
            let leaf_range = next_leaf..next_leaf + if is_map { leaves_per_map(content) } else { 1 };
            next_leaf = leaf_range.end;
            if !wanted.is_empty() {
                leaves.extend(leaf_range);
                keys.push(is_map.then_some(wanted));
            }
        }
        let columns = all
            .iter()
            .filter(|(_, is_chosen)| *is_chosen)
            .map(|(feature, _)| Column { popularity: None, ..feature.column.clone() });
        let flat = Content {
            sample: Sample::Columns(columns.collect()),
            column_layout: None,
            column_order: None,
            ..(**content).clone()
        };
        Self {
            row_bytes: flat.sample.mean_bytes(),
            content: Arc::new(flat),
            model: model(content, &leaves),
            leaves,
            keys,
        }
    }
}

/// A footer is read at every open, as a real reader's is, but parsing it again would only measure wlrun.
#[derive(Debug, Default)]
pub struct FooterCache(Mutex<(HashMap<FooterKey, Arc<Footer>>, usize)>);

/// A file, and the length and the checksum of the tail that held its footer.
type FooterKey = (u64, usize, u32);

impl FooterCache {
    pub fn key(file: u64, tail: &[u8]) -> FooterKey {
        (file, tail.len(), crc32fast::hash(tail))
    }

    pub fn get(&self, key: FooterKey) -> Option<Arc<Footer>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).0.get(&key).cloned()
    }

    pub fn put(&self, key: FooterKey, footer: &Arc<Footer>) {
        let (footers, bytes) = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if *bytes + key.1 > MAX_CACHED_BYTES || footers.len() == MAX_CACHED_FOOTERS {
            *footers = HashMap::new();
            *bytes = 0;
        }
        *bytes += key.1;
        footers.insert(key, footer.clone());
    }
}
