//! `wlrun init`: writes a starter workload.

mod loader;
mod text;

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use super::inspect::{InspectOptions, summarise};
use super::inspect_fields;
use super::options::{DEFAULT_DATA, RunOptions};
use crate::base::diagnostic::{Code, Diagnostic, Source};
use crate::compiler::{Compiler, Error};
use crate::dataset::{Purpose, Scope};
use crate::lang::syntax;
use crate::plan::Plan;
use crate::result::Progress;
use text::Data;

const DEFAULT_NAME: &str = "workload.wl";

/// What [`init`] wrote.
#[derive(Debug)]
#[non_exhaustive]
pub struct Starter {
    /// The new `.wl` file.
    pub path: PathBuf,
    /// The bundled loader that the workload extends, such as `image_folder`.
    pub loader: Option<String>,
    /// What is wrong with the data, such as a truncated file.
    pub warnings: Vec<String>,
}

/// Writes a commented starter workload. `path` is existing data for the workload to read, an empty directory, or a new
/// `.wl` file. `loader` names a file of `std/loaders/`, in place of the usual loader for the data. `how` applies to the
/// scan of existing data, and setting `cancel` ends that scan.
pub fn init(
    path: Option<&Path>,
    loader: Option<&str>,
    how: InspectOptions,
    cancel: Arc<AtomicBool>,
    mut progress: impl FnMut(&Progress),
) -> Result<Starter, Error> {
    let loader = loader.map(|name| name.strip_prefix(loader::FOLDER).unwrap_or(name));
    loader.map(loader::check_name).transpose()?;
    let (target, data_path) = target_and_data(path)?;
    if target.symlink_metadata().is_ok() {
        return Err(exists_already(&target).into());
    }
    if data_path.is_none() && how.has_fields() {
        return Err(Diagnostic::new(Code::Usage, "`--as` and `--set` apply only to existing data").into());
    }
    let data = data_path.map(|path| inspect(how, &RunOptions::new(path).cancel_on(cancel.clone()), &mut progress));
    let data = data.transpose()?;
    if let (None, Some(data)) = (loader, &data) {
        loader::check_rows_are_samples(&data.summary)?;
    }
    let loader = loader.or_else(|| data.as_ref().map(|data| loader::usual(&data.summary, &data.given)));
    let text = match loader {
        Some(loader) => text::extending(loader, data.as_ref())?,
        None => text::STARTER.into(),
    };
    let text = syntax::format(&Source::new(DEFAULT_NAME, text)).expect("the starter has no syntax errors");
    let options = RunOptions::new(DEFAULT_DATA).cancel_on(cancel);
    let warnings = if data.is_some() { plan(&text, &options, &mut progress)? } else { Vec::new() };
    create(&target, &text)?;
    Ok(Starter { path: target, loader: loader.map(String::from), warnings })
}

/// Returns the file to write, and the data that it will read.
fn target_and_data(path: Option<&Path>) -> Result<(PathBuf, Option<&Path>), Diagnostic> {
    let Some(path) = path else { return Ok((DEFAULT_NAME.into(), None)) };
    let is_source = path.extension().is_some_and(|extension| extension == "wl");
    if path.read_dir().is_ok_and(|mut entries| entries.next().is_none()) {
        Ok((path.join(DEFAULT_NAME), None))
    } else if path.to_str().is_some_and(|text| text.contains("://")) || (path.exists() && !is_source) {
        Ok((DEFAULT_NAME.into(), Some(path)))
    } else if is_source {
        Ok((path.into(), None))
    } else {
        let error = Diagnostic::new(Code::MissingData, format!("{} does not exist", path.display()));
        Err(error.help("give existing data, or the name of a new file that ends in `.wl`"))
    }
}

fn inspect(how: InspectOptions, options: &RunOptions, progress: &mut impl FnMut(&Progress)) -> Result<Data, Error> {
    let (given, summary, inspection) = summarise(&how, Scope::TrainingSplit, options, progress)?;
    Ok(Data { summary, inspection, fields: inspect_fields::lines(&given), given })
}

/// Plans the workload. That shows whether the loader suits the data, and leaves the scan's index for the first run.
/// Returns a warning for each dataset that lacks data.
fn plan(text: &str, options: &RunOptions, progress: &mut impl FnMut(&Progress)) -> Result<Vec<String>, Error> {
    let _scope = options.cancel.enter_scope();
    let spec = Compiler::new().compile_text(DEFAULT_NAME, text)?.spec.bind(&options.data)?;
    let files = options.session(&options.data, progress).files(&spec, Purpose::Planning)?;
    Plan::new(&spec, &files).map_err(Error::all)?;
    Ok(files.iter().flatten().filter_map(|files| files.missing_data().or_else(|| files.short_files())).collect())
}

fn create(target: &Path, text: &str) -> Result<(), Diagnostic> {
    // A file that was left half written would block the next `init`.
    let write = |mut file: File| file.write_all(text.as_bytes()).inspect_err(|_| _ = std::fs::remove_file(target));
    File::create_new(target).and_then(write).map_err(|error| match error.kind() {
        ErrorKind::AlreadyExists => exists_already(target),
        _ => Diagnostic::io("write", target, &error),
    })
}

fn exists_already(target: &Path) -> Diagnostic {
    Diagnostic::new(Code::Usage, format!("{} exists already", target.display())).help("move it away first")
}
