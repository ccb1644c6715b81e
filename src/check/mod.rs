//! Syntax trees to a checked workload: imports, names, `extends` and `--set`.
//!
//! `program` loads the files. `blocks` assembles each block from its layers, `names` says what a
//! name means, and `values` evaluates fields on demand. `settings` collects the results, and
//! `lower` gives them types. Files are read only through the [`Reader`] that the caller passes.

mod blocks;
mod bundled;
mod evaluator;
mod lower;
mod names;
mod overrides;
mod program;
mod rulebook;
mod settings;
mod values;

pub use bundled::workloads as bundled_workloads;
pub use program::{Program, Reader};

use crate::diagnostic::{self, Code, Diagnostic, Span};
use crate::expr::Value;
use crate::spec::{Kind, Node, Workload};
use evaluator::Evaluator;
use overrides::Overrides;

/// What to compile out of a program whose first file is the user's source.
#[derive(Default)]
pub struct Choice<'a> {
    pub workload: Option<&'a str>,
    /// Each is `PATH=EXPR`.
    pub sets: &'a [String],
    /// The file whose rules replace the workload's own.
    pub rules_file: Option<usize>,
}

pub fn compile(program: &Program, choice: &Choice) -> Result<Workload, Vec<Diagnostic>> {
    let mut errors = program.errors.clone();
    let workload = if program.is_whole { check(program, choice, &mut errors) } else { None };
    diagnostic::tidy(&mut errors);
    workload.filter(|_| errors.is_empty()).ok_or(errors)
}

fn check(program: &Program, choice: &Choice, errors: &mut Vec<Diagnostic>) -> Option<Workload> {
    let mut plain = Evaluator::new(program, &[]);
    let identity = match plain.choose(0, Kind::Workload, choice.workload) {
        Ok(identity) => identity,
        Err(missing) => {
            plain.proofread_file();
            errors.append(&mut plain.errors);
            // A workload that did not parse is not a second error.
            if errors.is_empty() {
                errors.push(missing);
            }
            return None;
        }
    };
    let overrides = Overrides::from_arguments(&mut plain, &identity, choice.sets, errors);
    let mut evaluator = Evaluator::new(program, &overrides.assignments);
    let root = evaluator.top_level(&identity).ok();
    let settings = root.map(|root| evaluator.workload_settings(root));
    let changes = std::mem::take(&mut evaluator.changes);
    let unused = overrides.unused(&evaluator);
    root.inspect(|root| evaluator.evaluate_all(*root));
    evaluator.proofread_file();
    errors.append(&mut evaluator.errors);
    // An error stops evaluation short of values that would have used an override.
    if errors.is_empty() {
        errors.extend(unused);
    }

    let (root, settings) = (root?, settings?);
    let rules = match (choice.rules_file, &settings.setting("rules").value) {
        (Some(file), _) => plain.choose(file, Kind::Rules, None).map_err(|error| errors.push(error)).ok(),
        (None, Some(Value::Block(block))) => Some(block.identity.clone()),
        _ => None,
    };
    let rules = rules.and_then(|rules| rulebook::read(program, &rules, &evaluator.blocks[root].lineage, errors));
    lower::workload(settings, changes, rules, errors)
}

/// Evaluates a reference workload without any `--set`, but with `pins` in place of its own values.
/// Values that cannot be evaluated then are left empty.
pub fn reference_settings(program: &Program, reference: &Span, pins: &[(String, Value)]) -> Result<Node, Diagnostic> {
    let overrides = Overrides::from_pins(&mut Evaluator::new(program, &[]), reference, pins);
    let mut evaluator = Evaluator::new(program, &overrides.assignments);
    match evaluator.top_level(reference) {
        Ok(root) => Ok(evaluator.workload_settings(root)),
        Err(_) => Err(Diagnostic::new(Code::NoReference, "the reference has errors").at(reference, "this workload")),
    }
}

/// Compiles a source that imports no files and has no errors.
#[cfg(test)]
pub fn compile_for_test(text: &str) -> Workload {
    struct NoFiles;
    impl Reader for NoFiles {
        fn read(&self, _: &std::path::Path) -> std::io::Result<(String, std::path::PathBuf)> {
            Err(std::io::ErrorKind::NotFound.into())
        }
    }
    compile(&Program::from_text("test.wl", text, &NoFiles), &Choice::default())
        .unwrap_or_else(|errors| panic!("{}", errors[0].render(false)))
}
