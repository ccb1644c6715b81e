//! The dataset fields that `inspect` and `init` take through `--set`.

use crate::base::diagnostic::{Code, Diagnostic, closest};
use crate::base::human;
use crate::compiler::{Compiler, Error};
use crate::lang::expr::Value;
use crate::lang::spec::{Dataset, Existing, Format};

/// These fields say what a sample is. Other fields do not change what `inspect` finds.
const FIELDS: [&str; 6] = ["format", "header", "skip_lines", "arrays", "sample_size", "samples_per_file"];

/// Checks assignments such as `header=true` as the compiler checks the fields of an existing dataset.
pub fn compile(format: Option<Format>, assignments: &[String]) -> Result<Existing, Error> {
    let format = format.map_or(String::new(), |format| format!("; format = {format}"));
    let source = format!("workload w {{\ndataset data {{ existing = \"*\"{format} }}\nphase p {{ read = data }}\n}}");
    let mut compiler = Compiler::new();
    for assignment in assignments {
        // The block is named `data`, so the path that `plan` and `exec` take for it works too.
        let assignment = assignment.trim_start().strip_prefix("data.").unwrap_or(assignment).trim_start();
        check_name(assignment.split('=').next().unwrap_or_default().trim())?;
        compiler = compiler.set(format!("data.{assignment}"));
    }
    match compiler.compile_text("inspect", &source)?.spec.datasets.first() {
        Some(Dataset::Existing(dataset)) => Ok(Existing::clone(dataset)),
        _ => unreachable!("the source has one dataset, which sets `existing`"),
    }
}

fn check_name(name: &str) -> Result<(), Diagnostic> {
    if FIELDS.contains(&name) {
        return Ok(());
    }
    let help = match closest(name, FIELDS) {
        Some(meant) => format!("did you mean `{meant}`?"),
        None => format!("they take {}, as in --set header=true", human::quoted(FIELDS, "and")),
    };
    Err(Diagnostic::new(Code::Usage, format!("`inspect` and `init` cannot set `{name}`")).help(help))
}

/// The given fields other than `format`, as lines of a `dataset` block.
pub fn lines(given: &Existing) -> Vec<String> {
    let options = &given.options;
    let globs: Vec<String> = options.arrays.iter().map(|glob| Value::Text(glob.as_str().into()).to_string()).collect();
    let lines = [
        options.header.map(|header| format!("header = {header}")),
        options.skip_lines.map(|lines| format!("skip_lines = {lines}")),
        (!globs.is_empty()).then(|| format!("arrays = [{}]", globs.join(", "))),
        given.sample_bytes.map(|bytes| format!("sample_size = {bytes} B")),
        given.samples_per_file.map(|samples| format!("samples_per_file = {samples}")),
    ];
    lines.into_iter().flatten().collect()
}

/// An error's help suggests fields as a workload spells them. This adds the flags that set those fields.
pub fn with_flags(error: Diagnostic) -> Diagnostic {
    let Some(help) = error.help.clone().filter(|help| !help.contains("`--as ")) else { return error };
    let quoted = help.split('`').skip(1).step_by(2);
    let flags: Vec<String> = quoted.filter_map(|text| text.split_once(" = ")).filter_map(flag).collect();
    if flags.is_empty() {
        return error;
    }
    let flags = human::series(flags, "or");
    error.help(format!("{help}; for `inspect` and `init`, add {flags}"))
}

fn flag((field, value): (&str, &str)) -> Option<String> {
    match field {
        "format" => Some(format!("`--as {value}`")),
        _ if !FIELDS.contains(&field) => None,
        _ if value.chars().all(char::is_alphanumeric) => Some(format!("`--set {field}={value}`")),
        _ => Some(format!("`--set '{field}={}'`", value.replace('\'', "'\\''"))),
    }
}
