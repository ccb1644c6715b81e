//! One document, compiled.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use super::documents::Documents;
use super::positions::Lines;
use super::watching::RecordingReader;
use crate::analysis::{Review, review};
use crate::base::diagnostic::{Source, Span};
use crate::lang::check::{NameIndex, Program};
use crate::lang::syntax::tree::Item;

pub struct Analysis {
    pub program: Arc<Program>,
    /// The whole text.
    pub file: Span,
    /// The files on disk whose change would outdate this analysis.
    pub disk_paths: BTreeSet<PathBuf>,
    review: OnceCell<Review>,
}

impl Analysis {
    pub fn new(documents: &Documents, name: &str) -> Self {
        let reader = RecordingReader { documents, paths: Default::default() };
        let program = Arc::new(documents.program(name, &reader));
        let file = program.root().map(|(file, _)| file).unwrap_or_else(|| {
            let source = Source::new(name, documents.0.get(name).map_or("", |open| &open.text));
            Span::new(&source, 0, source.text.len())
        });
        Self { program, file, disk_paths: reader.paths.into_inner(), review: OnceCell::new() }
    }

    pub fn text(&self) -> &str {
        self.file.text()
    }

    pub fn lines(&self) -> Lines<'_> {
        Lines::new(self.text())
    }

    pub fn items(&self) -> &[Item] {
        self.program.root().map_or(&[], |(_, items)| items)
    }

    pub fn holds(&self, span: &Span) -> bool {
        span.source.name == self.file.source.name && span.end <= self.file.end
    }

    pub fn review(&self) -> &Review {
        self.review.get_or_init(|| review(&self.program))
    }

    pub fn name_index(&self) -> NameIndex<'_> {
        NameIndex::new(&self.program)
    }
}

pub fn is_within(inner: &Span, outer: &Span) -> bool {
    Arc::ptr_eq(&inner.source, &outer.source) && outer.start <= inner.start && inner.end <= outer.end
}
