//! `wlrun plan`.

use std::io::{self, Write};
use std::path::Path;

use serde::Serialize;

use super::args::{Format, PlanArgs};
use super::output::{self, Outcome};
use super::progress::Bar;
use crate::api::Error;
use crate::api::Session;
use crate::api::listing::{self, Selection};
use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::supervise::Cancel;
use crate::format::Files;
use crate::lang::spec::{BoundWorkload, location};
use crate::plan::{self, Plan};
use crate::report;
use crate::result::Finding;

pub fn run(args: &PlanArgs) -> Outcome {
    let workload = super::compile(&args.shared.compiler(), &args.shared)?;
    let (data, mut bar) = (location(args.shared.data())?, Bar::default());
    let spec = workload.as_found(&data, None)?;
    let files = Session {
        data: &data,
        comm: &Default::default(),
        cancel: &Cancel::default(),
        progress: &mut |progress| bar.show(progress),
    }
    .files(&spec);
    drop(bar);
    let files = files?;
    let plan = Plan::new(&spec, &files).map_err(Error::all)?;
    output::show(&Vec::from_iter(spec.parts().iter().flat_map(plan::unwritten_reads).map(Finding::new)));
    if args.units || args.ops {
        list(&spec, &files, &data, args)?;
    } else if args.shared.wants_json() {
        output::print_json(&plan)?;
    } else {
        output::print(&report::plan(&spec, &plan, &files, console::colors_enabled()))?;
    }
    Ok(0)
}

/// Why a listing ends early.
enum End {
    Limit,
    Output(io::Error),
    Failed(Diagnostic),
}

impl From<Diagnostic> for End {
    fn from(diagnostic: Diagnostic) -> Self {
        Self::Failed(diagnostic)
    }
}

fn list(workload: &BoundWorkload, files: &[Option<Files>], data: &Path, args: &PlanArgs) -> Result<(), Diagnostic> {
    if args.shared.format == Some(Format::Text) {
        return Err(
            Diagnostic::new(Code::Usage, "`--units` and `--ops` print JSON Lines").help("remove `--format text`")
        );
    }
    let selection = Selection {
        files,
        data,
        phases: &args.phases,
        rank: args.rank,
        epoch: args.epoch,
        is_limited: args.limit.is_some(),
    };
    let (mut left, mut outcome) = (args.limit.unwrap_or(u64::MAX), Ok(()));
    output::write(|out| {
        let listed = if args.units {
            listing::units(workload, &selection, |line| emit(out, &mut left, &line))
        } else {
            listing::ops(workload, &selection, |line| emit(out, &mut left, &line))
        };
        match listed {
            Ok(()) | Err(End::Limit) => {}
            Err(End::Output(error)) => return Err(error),
            Err(End::Failed(error)) => outcome = Err(error),
        }
        Ok(())
    })?;
    outcome
}

fn emit(out: &mut dyn Write, left: &mut u64, line: &impl Serialize) -> Result<(), End> {
    *left = left.checked_sub(1).ok_or(End::Limit)?;
    serde_json::to_writer(&mut *out, line)
        .map_err(io::Error::from)
        .and_then(|()| out.write_all(b"\n"))
        .map_err(End::Output)
}
