//! The commands that read saved results and recordings: `compare` and `report`.

use std::path::Path;

use wlrun::{Error, Report, is_recording};

use super::args::{CompareArgs, ReportArgs};
use super::output::{self, Outcome};

/// The name of the schema that `compare` prints.
pub fn schema_of(args: &CompareArgs) -> &'static str {
    if has_recording(&args.a, &args.b) { "fit" } else { "compare" }
}

fn has_recording(a: &Path, b: &Path) -> bool {
    is_recording(a) || is_recording(b)
}

fn compare_with_job(args: &CompareArgs) -> Outcome {
    if args.max_regression.is_some() {
        return Err(Error::usage(
            "`--max-regression` needs two results; a model is neither better nor worse than its job",
        ));
    }
    let mut notes = Vec::new();
    let comparison = wlrun::compare_with_job(&args.a, &args.b, &mut notes);
    output::show(&notes);
    let comparison = comparison?;
    output::print_as(args.format, &comparison, |colour| comparison.to_text(colour))?;
    Ok(0)
}

pub fn compare(args: &CompareArgs) -> Outcome {
    if has_recording(&args.a, &args.b) {
        return compare_with_job(args);
    }
    let mut notes = Vec::new();
    let comparison = wlrun::compare(&args.a, &args.b, args.max_regression, &mut notes);
    output::show(&notes);
    let comparison = comparison?;
    output::print_as(args.format, &comparison, |colour| comparison.to_text(colour))?;
    Ok(comparison.regressed.into())
}

pub fn report(args: &ReportArgs) -> Outcome {
    let mut notes = Vec::new();
    let report = match &args.others[..] {
        [] => Report::of(&args.results, &mut notes),
        [other] if has_recording(&args.results, other) => {
            wlrun::compare_with_job(&args.results, other, &mut notes).map(|both| Report::of_job_comparison(&both))
        }
        others => Report::of_several(&[std::slice::from_ref(&args.results), others].concat(), &mut notes),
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
