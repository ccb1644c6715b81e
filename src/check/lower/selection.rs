//! The arguments of `select` to the columns that it keeps.

use globset::Glob;

use crate::diagnostic::{Code, Diagnostic, Span};
use crate::expr::Pick;
use crate::spec::{Column, Dataset, Sample, Selection};

pub fn lower(picks: &[Pick], span: &Span, dataset: &Dataset) -> Result<Selection, Diagnostic> {
    let declared = match dataset.generated().map(|generated| &generated.content.sample) {
        Some(Sample::Columns(columns)) => &columns[..],
        Some(_) => {
            let message = format!("`select` does not apply: `{}` has no `column` blocks", dataset.name());
            return Err(Diagnostic::new(Code::Inapplicable, message).at(span, "this stage"));
        }
        None => &[],
    };
    let unknown = |name: &str| {
        Diagnostic::new(Code::UnknownName, format!("`{}` has no column `{name}`", dataset.name()))
            .at(span, "selected here")
    };
    let mut selection = Selection { names: Default::default(), globs: Vec::new(), span: span.clone() };
    for pick in picks {
        match pick {
            Pick::Block(name) => {
                let block = declared.iter().find(|column| column.name == **name).ok_or_else(|| unknown(name))?;
                selection.names.extend(block.names());
            }
            Pick::Glob(text) => {
                selection.globs.push((text.to_string(), Glob::new(text).ok().map(|glob| glob.compile_matcher())));
            }
        }
    }
    let names: Vec<String> = declared.iter().flat_map(Column::names).collect();
    match selection.unmatched(&names).filter(|_| dataset.generated().is_some()) {
        Some(text) => Err(unknown(text).suggest(text, names.iter().map(String::as_str))),
        None => Ok(selection),
    }
}
