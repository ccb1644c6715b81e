//! `wlrun plan`.

use std::io::{self, Write};

use serde::Serialize;

use super::args::{Format, PlanArgs};
use super::output::{self, Outcome};
use crate::diagnostic::{Code, Diagnostic};
use crate::driver::Workload;
use crate::driver::listing::{self, Selection};
use crate::report;
use crate::spec::local_folder;

pub fn run(args: &PlanArgs) -> Outcome {
    let workload = args.shared.compiler().compile(&args.shared.source)?;
    let plan = workload.plan()?;
    if args.units || args.ops {
        list(&workload, args)?;
    } else if args.shared.wants_json() {
        output::print_json(&plan)?;
    } else {
        output::print(&report::plan(&workload.spec, &plan, console::colors_enabled()))?;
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

fn list(workload: &Workload, args: &PlanArgs) -> Result<(), Diagnostic> {
    if args.shared.format == Some(Format::Text) {
        return Err(
            Diagnostic::new(Code::Usage, "`--units` and `--ops` print JSON Lines").help("remove `--format text`")
        );
    }
    let selection =
        Selection { phases: &args.phases, rank: args.rank, epoch: args.epoch, is_limited: args.limit.is_some() };
    let (mut left, mut outcome) = (args.limit.unwrap_or(u64::MAX), Ok(()));
    output::write(|out| {
        let listed = if args.units {
            listing::units(workload, &selection, |line| emit(out, &mut left, &line))
        } else {
            let data = local_folder(&args.shared.data).map_err(End::from);
            data.and_then(|data| listing::ops(workload, &selection, &data, |line| emit(out, &mut left, &line)))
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
