//! Turns a recording into the text of a workload, and checks that workload against the recording.

mod fit;
pub(super) mod gaps;
mod import;
mod page;
mod twin;

use std::collections::BTreeSet;

pub use import::{import_recording, is_trace};

use super::options::DEFAULT_DATA;
use super::record::WORKLOAD;
use super::recorded_data::RecordedData;
use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::human;
use crate::compiler::{Compiler, Error, Workload};
use crate::infer::outline::{self, Block, Evidence, Field};
use crate::infer::reads::formats::{Absent, Formats};
use crate::infer::text::{self, Density};
use crate::infer::{self, Model};
use crate::recording::{Ending, Recording};
use crate::result::Finding;
use fit::Fit;

/// Without one of these fields, a workload would read something else than the job's data.
const NAMING_FIELDS: [&str; 4] = ["default_data", "existing", "storage.url", "arrays"];
/// A workload that does not compile without this many of its fields is given up.
const MAX_DROPPED_FIELDS: usize = 4;
/// A look-alike in the data's format is good enough at this [`Fit::distance`].
const MAX_TWIN_DISTANCE: f64 = 0.05;

/// How to write the workload of a recording.
#[derive(Clone, Debug, Default)]
pub struct InferOptions {
    /// Whether the workload generates look-alikes of the job's data, and names nothing of the job.
    pub synthetic: bool,
}

/// The workload of a recording.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Inferred {
    /// The `.wl` source.
    pub text: String,
    /// How well the workload fits the job, and what the recording lacks.
    pub findings: Vec<Finding>,
}

/// Infers the workload. It scans the job's data, if that is on this machine, and changes nothing there.
pub fn workload(recording: &Recording, options: &InferOptions) -> Result<Inferred, Error> {
    let Some(Candidate { mut model, fit }) = best_candidate(recording, options)? else {
        return Err(nothing_to_model(&gaps::find(recording, &BTreeSet::new(), options.synthetic)).into());
    };
    let data = model.targets.iter().flat_map(|target| &target.files).flatten().copied().collect();
    let gaps = gaps::find(recording, &data, options.synthetic);
    if recording.coverage.ending == Ending::JobFailed {
        model.doubts.push("the job failed, so it may have ended early".into());
    }
    let (remarks, misfit) = match fit {
        Ok(fit) => (fit.remarks(), fit.misfit()),
        Err(error) => {
            let reason = &error.findings()[0].message;
            (Vec::new(), Some(format!("the workload cannot be planned here, or compared with the job: {reason}")))
        }
    };
    let caveats =
        [(!gaps.is_empty()).then_some("its recording is partial"), misfit.as_ref().map(|_| "it fits the job badly")];
    if caveats.iter().any(Option::is_some) {
        let caveat = human::series(caveats.into_iter().flatten(), "and") + ", so its figures may not be the job's";
        model.workload.set("caveat", outline::text(&caveat), Evidence::Measured, "");
    }
    let notes = page::Notes { gaps, misfit, remarks, doubts: model.doubts };
    let text = page::text(&model.workload, &notes)?;
    Compiler::new().compile_text(WORKLOAD, &text)?;
    Ok(Inferred { text, findings: notes.findings() })
}

/// A model that compiles, and its fit, unless its plan fails.
struct Candidate {
    model: Model,
    fit: Result<Fit, Error>,
}

impl Candidate {
    fn new(mut model: Model, recording: &Recording, is_synthetic: bool) -> Result<Self, Error> {
        let mut compiled = compile(&mut model)?;
        if is_synthetic {
            twin::replace_existing(&mut model, &compiled, recording);
            compiled = compile(&mut model)?;
        }
        let fit = compiled.plan_in(DEFAULT_DATA).map(|plan| Fit::new(recording, &model, &plan));
        Ok(Self { model, fit })
    }

    fn distance(&self) -> f64 {
        self.fit.as_ref().map_or(f64::INFINITY, Fit::distance)
    }
}

/// The model keeps the data's format if it can. Otherwise it generates plain files, and follows only the job's requests.
fn best_candidate(recording: &Recording, options: &InferOptions) -> Result<Option<Candidate>, Error> {
    let candidate = |formats: &dyn Formats| {
        infer::model(recording, formats).map(|model| Candidate::new(model, recording, options.synthetic)).transpose()
    };
    match candidate(&RecordedData::default()) {
        // The language cannot spell every name, such as one with a carriage return.
        Err(error) => candidate(&Absent).map_err(|_| error),
        // A generated file has one array, for example, where the job may read several.
        Ok(Some(twin)) if options.synthetic && twin.distance() > MAX_TWIN_DISTANCE => {
            let plain = candidate(&Absent).ok().flatten().filter(|plain| plain.distance() < twin.distance() / 2.0);
            Ok(plain.or(Some(twin)))
        }
        found => found,
    }
}

fn nothing_to_model(gaps: &[String]) -> Diagnostic {
    let error = Diagnostic::new(Code::MissingData, "the recording shows no reads or writes that are worth modelling");
    error.help(if gaps.is_empty() {
        "code, settings, logs and files of a few kB are left out; check that the job reached its data".into()
    } else {
        format!("the recording is partial: {}", gaps.join("; "))
    })
}

/// Compiles the workload. A job can combine what wlrun cannot, so a field that the compiler refuses is dropped, with a
/// doubt that says so.
fn compile(model: &mut Model) -> Result<Workload, Error> {
    let mut errors = Vec::new();
    while errors.len() <= MAX_DROPPED_FIELDS {
        let source = text::source(&model.workload, Density::Tight);
        let error = match Compiler::new().compile_text(WORKLOAD, &source) {
            Ok(workload) => return Ok(workload),
            Err(error) => error,
        };
        let line = error.findings()[0].line.and_then(|line| source.lines().nth(line - 1)).unwrap_or_default();
        errors.push(error);
        let Some(name) = drop_field(&mut model.workload, line) else { break };
        model.doubts.push(format!("the job's `{name}` is left out, because wlrun cannot combine it with the rest"));
    }
    Err(errors.swap_remove(0).help("the language cannot describe what the recording shows"))
}

/// Removes the first field that `line` sets, and returns its name.
fn drop_field(block: &mut Block, line: &str) -> Option<&'static str> {
    let is_refused =
        |field: &Field| !NAMING_FIELDS.contains(&field.name) && line.starts_with(&format!("{}  #", field.statement()));
    match block.fields.iter().position(is_refused) {
        Some(position) => Some(block.fields.remove(position).name),
        None => block.blocks.iter_mut().find_map(|inner| drop_field(inner, line)),
    }
}
