//! The commands that read saved results: `compare` and `report`.

use std::path::Path;

use wlrun::Report;

use super::args::{CompareArgs, ReportArgs};
use super::output::{self, Outcome};

pub fn compare(args: &CompareArgs) -> Outcome {
    let mut notes = Vec::new();
    let comparison = wlrun::compare(&args.a, &args.b, args.max_regression, &mut notes);
    output::show(&notes);
    let comparison = comparison?;
    output::print_as(args.format, &comparison, |colour| comparison.to_text(colour))?;
    Ok(comparison.regressed.into())
}

pub fn report(args: &ReportArgs) -> Outcome {
    let mut notes = Vec::new();
    let report = match &args.other {
        Some(other) => wlrun::compare(&args.results, other, None, &mut notes).map(|both| Report::of_comparison(&both)),
        None => Report::of(&args.results, &mut notes),
    };
    output::show(&notes);
    let report = report?;
    let out = args.out.as_deref().unwrap_or(&report.usual_path);
    if out == Path::new("-") {
        output::print_document(&report.html)?;
    } else {
        report.save(out)?;
        output::print(&format!("Wrote {}\n", out.display()))?;
    }
    Ok(0)
}
