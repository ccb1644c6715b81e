//! Turns syntax trees into a checked workload, by resolving imports, names, `extends` and `--set`.
//!
//! `program` loads the files. `blocks` assembles each block from its layers, `names` says what a
//! name means, and `values` evaluates fields on demand. `settings` collects the results, and
//! `lower` gives them types. Files are read only through the [`Reader`] that the caller passes.

mod blocks;
mod bundled;
mod evaluator;
mod formulas;
mod lower;
mod name_index;
mod names;
mod overrides;
mod patterns;
mod program;
mod rulebook;
mod settings;
mod unused;
mod values;

pub use bundled::{
    Bundled, accelerator_names, names as bundled_names, rule_files, text as bundled_text,
    workloads as bundled_workloads,
};
pub use formulas::{formula, ruling};
pub use lower::speed::{device, network};
pub use name_index::{Declared, Meaning, Mention, NameIndex, Offer};
pub use program::{Program, Reader};
pub use unused::unused_declarations;

use crate::base::diagnostic::{self, Code, Diagnostic, Span};
use crate::lang::expr::Value;
use crate::lang::spec::{BoundWorkload, Kind, Node, Rulebook};
use evaluator::Evaluator;
use overrides::Overrides;
use rulebook::Descent;

/// What to compile out of a program whose first file is the user's source.
#[derive(Clone, Debug, Default)]
pub struct CompileOptions {
    pub workload: Option<String>,
    /// The `--set` arguments, each as `PATH=EXPR`.
    pub sets: Vec<String>,
    /// The file whose rules replace the workload's own.
    pub rules_file: Option<usize>,
    /// The names of the workloads that a saved workload extended, which its text no longer says.
    pub bases: Vec<String>,
    /// The number of hosts that the workload runs on. It is used if the workload does not declare a number.
    pub hosts: Option<u64>,
    /// Whether the rest of the file has already been checked along with another workload.
    pub are_unused_blocks_checked: bool,
    /// Whether to skip reading the rules, for a caller that has them already.
    pub skips_rules: bool,
}

pub fn compile(program: &Program, options: &CompileOptions) -> Result<BoundWorkload, Vec<Diagnostic>> {
    let mut errors = program.errors.clone();
    let workload = if program.is_whole { check(program, options, &mut errors) } else { None };
    diagnostic::tidy(&mut errors);
    if errors.is_empty() { workload.ok_or(errors) } else { Err(errors) }
}

fn check(program: &Program, options: &CompileOptions, errors: &mut Vec<Diagnostic>) -> Option<BoundWorkload> {
    let mut plain = Evaluator::new(program, &[]);
    let identity = match plain.choose(0, Kind::Workload, options.workload.as_deref()) {
        Ok(identity) => identity,
        Err(missing) => {
            plain.check_unused_blocks();
            errors.append(&mut plain.errors);
            // A workload that did not parse is not a second error.
            if errors.is_empty() {
                errors.push(missing);
            }
            return None;
        }
    };
    let overrides = Overrides::from_arguments(&mut plain, &identity, &options.sets, errors);
    let mut evaluator = Evaluator::new(program, &overrides.assignments);
    let root = evaluator.top_level(&identity).ok();
    let settings = root.map(|root| evaluator.workload_settings(root));
    let mut changes = std::mem::take(&mut evaluator.changes);
    let unused = overrides.unused(&evaluator);
    root.inspect(|root| evaluator.evaluate_all(*root));
    if !options.are_unused_blocks_checked {
        evaluator.check_unused_blocks();
    }
    errors.append(&mut evaluator.errors);
    // An error may stop evaluation before it reaches the values that use an override.
    if errors.is_empty() {
        errors.extend(unused);
    }

    let root = root?;
    let settings = settings?;
    let rules = match (options.rules_file, &settings.setting("rules").value) {
        (Some(file), _) => plain.choose(file, Kind::Rules, None).map_err(|error| errors.push(error)).ok(),
        (None, Some(Value::Block(block))) => Some(block.identity.clone()),
        _ => None,
    };
    let lineage = &evaluator.blocks[root].lineage;
    let names = [identity.text()].into_iter().chain(options.bases.iter().map(String::as_str)).collect();
    let rules = match rules {
        Some(rules) if !options.skips_rules => rulebook::read(program, &rules, &Descent { lineage, names }, errors),
        _ => None,
    };
    // The assignments that build a bundled workload from shared parts do not count as changes.
    let spans = settings.jobs.iter().flat_map(|job| &job.children).map(|block| &block.span);
    if lineage.iter().chain(spans).any(|span| bundled::is_common(&span.source.name)) {
        changes.retain(|change| !change.origin.source.name.starts_with(bundled::PREFIX));
    }
    let bases = lineage[1..].iter().map(|base| base.text().into()).collect();
    let hosts = options.hosts.unwrap_or(1).saturating_sub(lower::serving_hosts(&settings)).max(1);
    let workload = lower::workload(settings, bases, changes, rules, hosts, errors)?;
    // Storage without a `url` counts as a file system, until a command binds the workload to its `--data`.
    workload.bind("".as_ref()).map_err(|error| errors.push(error)).ok()
}

/// Reads the last `rules` block of a program's first file, without a workload.
pub fn rules_alone(program: &Program) -> Result<Rulebook, Vec<Diagnostic>> {
    let mut errors = program.errors.clone();
    let chosen = program.is_whole.then(|| Evaluator::new(program, &[]).choose(0, Kind::Rules, None));
    let identity = chosen.and_then(|chosen| chosen.map_err(|error| errors.push(error)).ok());
    let nobody = Descent { lineage: &[], names: Vec::new() };
    let rules = identity.and_then(|identity| rulebook::read(program, &identity, &nobody, &mut errors));
    if errors.is_empty() { rules.ok_or(errors) } else { Err(errors) }
}

/// Reads the last `storage` block of a program's first file, without a workload.
pub fn storage_alone(program: &Program) -> Result<Node, Vec<Diagnostic>> {
    let mut errors = program.errors.clone();
    let mut evaluator = Evaluator::new(program, &[]);
    let chosen = program.is_whole.then(|| evaluator.choose(0, Kind::Storage, None));
    let identity = chosen.and_then(|chosen| chosen.map_err(|error| errors.push(error)).ok());
    let node =
        identity.and_then(|identity| evaluator.top_level(&identity).ok()).map(|id| evaluator.node(id, String::new()));
    errors.append(&mut evaluator.errors);
    if errors.is_empty() { node.ok_or(errors) } else { Err(errors) }
}

/// Every accelerator that is declared at the top level of a file.
pub fn accelerators(program: &Program) -> Vec<Value> {
    let mut evaluator = Evaluator::new(program, &[]);
    let declared =
        evaluator.blocks.iter().flat_map(|file| &file.inners).filter(|inner| inner.kind == Kind::Accelerator);
    let names: Vec<Span> = declared.map(|inner| inner.name.clone()).collect();
    names.iter().filter_map(|name| evaluator.top_level(name).map(|id| evaluator.reference(id)).ok()).collect()
}

/// Evaluates a reference workload without any `--set`, but with `pins` in place of its own values.
/// Values that cannot be evaluated then are left empty.
pub fn reference_settings(program: &Program, reference: &Span, pins: &[(String, Value)]) -> Result<Node, Diagnostic> {
    let overrides = Overrides::from_pins(&mut Evaluator::new(program, &[]), reference, pins);
    let mut evaluator = Evaluator::new(program, &overrides.assignments);
    match evaluator.top_level(reference) {
        Ok(root) => {
            let mut settings = evaluator.workload_settings(root);
            // The members of a checked workload's groups have these fields too.
            lower::inherit_fields(&mut settings, &mut Vec::new());
            Ok(settings)
        }
        Err(_) => Err(Diagnostic::new(Code::NoReference, "the reference has errors").at(reference, "this workload")),
    }
}

/// Compiles a source that imports no files and has no errors.
#[cfg(test)]
pub fn compile_for_test(text: &str) -> BoundWorkload {
    struct NoFiles;
    impl Reader for NoFiles {
        fn read(&self, _: &std::path::Path) -> std::io::Result<(String, std::path::PathBuf)> {
            Err(std::io::ErrorKind::NotFound.into())
        }
    }
    compile(&Program::from_source(diagnostic::Source::new("test.wl", text), &NoFiles), &CompileOptions::default())
        .unwrap_or_else(|errors| panic!("{}", errors[0].render(false)))
}
