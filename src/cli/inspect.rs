//! `wlrun inspect`.

use std::path::Path;

use super::args::{Format, InspectArgs};
use super::output::{self, Outcome};
use super::progress::Bar;
use crate::api::Session;
use crate::base::diagnostic::Diagnostic;
use crate::lang::spec::location;
use crate::result::Inspection;

pub fn run(args: &InspectArgs) -> Outcome {
    let inspection = inspect(&args.path, args.exact, args.synthetic)?;
    match args.format {
        Some(Format::Json) => output::print_json(&inspection)?,
        _ => output::print_generated(&inspection.block)?,
    }
    Ok(0)
}

pub fn inspect(path: &Path, is_exact: bool, is_synthetic: bool) -> Result<Inspection, Diagnostic> {
    let (path, cancel, mut bar) = (location(path)?, super::catch_signals()?, Bar::default());
    Session { data: &path, comm: &Default::default(), cancel: &cancel, progress: &mut |progress| bar.show(progress) }
        .inspect(&path, is_exact, is_synthetic)
}
