//! `shuffle(window:)` reorders the reads, which a loader that streams its files through a shuffle buffer does not.

use super::{Context, Subject};
use crate::base::diagnostic::{Code, Diagnostic};
use crate::lang::expr::{Shuffle, Split, Stage};
use crate::lang::spec::{Dataset, Format, Word};

pub(super) fn check(context: &Context, Subject { spec, dataset, .. }: &Subject) -> Option<Diagnostic> {
    let format = match &context.workload.datasets[spec.read_dataset()?] {
        Dataset::Generated(generated) => generated.content.format,
        Dataset::Existing(existing) => existing.format.or_else(|| Format::from_word(&(*dataset)?.1.format))?,
    };
    if !format.is_sequential() && !format.is_table() {
        return None;
    }
    let mut after_samples = spec.stages.iter().skip_while(|(stage, _)| *stage != Stage::Split(Split::Samples));
    let (window, span) = after_samples.find_map(|(stage, span)| match stage {
        Stage::Shuffle(Shuffle::Window(window)) => Some((window, span)),
        _ => None,
    })?;
    let message = format!("phase `{}` reads single samples of `{format}` files out of order", spec.name);
    let help = format!(
        "a loader streams such files and shuffles in memory: remove `samples`, and end the stream with \
         `shuffle(buffer: {window})`"
    );
    Some(Diagnostic::new(Code::ShuffleWindow, message).at(span, "this reorders the reads").help(help))
}
