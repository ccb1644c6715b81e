//! Finds the runs in a tree of results, by what their files hold rather than by their folders' names.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::dlio::summary::{self, Summary};
use crate::base::diagnostic::{Code, Diagnostic};
use crate::result::{FILE_NAME, Run, RunResult, SCHEMA, SERIES_FILE_NAME, SERIES_SCHEMA};

/// A result of 2^20 ranks takes about this much.
const MAX_RESULT: u64 = 1 << 30;
/// The names that DLIO and each edition's wrapper give Hydra's folder. Other folders are searched after these.
const CONFIG_FOLDERS: [&str; 4] = ["dlio_config", "configs", ".hydra", ""];

pub struct Found {
    pub path: PathBuf,
    pub maker: Maker,
}

pub enum Maker {
    Wlrun { run: Run, result: Box<RunResult> },
    Dlio { summary: Summary, config: Option<PathBuf>, overrides: Option<PathBuf> },
}

#[derive(Default)]
pub struct Tree {
    pub runs: Vec<Found>,
    /// The configs that have no summary beside them.
    pub lone_configs: Vec<PathBuf>,
    /// The folders of series that lack a run: one that was killed, removed or damaged.
    pub incomplete_series: Vec<PathBuf>,
    /// Findings about files that look like results, but are not.
    pub findings: Vec<Diagnostic>,
}

/// The keys that tell which kind of document a file holds.
#[derive(Deserialize)]
struct Header {
    schema: String,
    errors: Option<IgnoredAny>,
    plan: Option<IgnoredAny>,
}

impl Found {
    pub fn run(&self) -> &Run {
        match &self.maker {
            Maker::Wlrun { run, .. } | Maker::Dlio { summary: Summary { run, .. }, .. } => run,
        }
    }
}

/// Finds the runs in `root`, which is a folder or one result. The runs come in the order in which they started.
pub fn find(root: &Path) -> Result<Tree, Diagnostic> {
    let mut tree = Tree::default();
    if root.is_file() {
        tree.read(root, root.parent().unwrap_or(root))?;
        return Ok(tree);
    }
    let mut folders = vec![root.to_owned()];
    let mut seen = HashSet::new();
    let mut series = Vec::new();
    while let Some(folder) = folders.pop() {
        let failed = |error: io::Error| Diagnostic::io("list", &folder, &error);
        if !seen.insert(folder.metadata().map(|status| (status.dev(), status.ino())).map_err(failed)?) {
            continue;
        }
        let mut paths = list(&folder).map_err(failed)?;
        let is_wanted = |path: &PathBuf| !path.ends_with("__MACOSX") && !name_of(path).starts_with(".unfinished");
        folders.extend(paths.extract_if(.., |path| path.is_dir()).filter(is_wanted));
        tree.lone_configs.extend(paths.iter().filter(|path| path.ends_with("config.yaml")).cloned());
        let named =
            |is_wanted: fn(&str) -> bool| paths.iter().filter(move |path| is_wanted(&name_of(path)) && path.is_file());
        series.extend(named(|name| name == SERIES_FILE_NAME).map(|_| folder.clone()));
        let known = tree.runs.len();
        named(is_wlrun_result).try_for_each(|path| tree.read(path, root))?;
        // A summary beside a wlrun result describes the same run.
        for path in named(|name| name == "summary.json")
            .chain(named(|name| name.ends_with("_summary.json") && !name.starts_with('.')))
        {
            if tree.runs.len() == known {
                tree.read(path, root)?;
            }
        }
    }
    for folder in series {
        if tree.lacks_a_run_of(&folder)? {
            tree.incomplete_series.push(folder);
        }
    }
    tree.lone_configs.retain(|lone| {
        !tree.runs.iter().any(|found| {
            lone.parent()
                .into_iter()
                .flat_map(Path::ancestors)
                .take(2)
                .any(|folder| found.path.parent() == Some(folder))
        })
    });
    tree.lone_configs.sort();
    let has_times = tree.runs.iter().all(|found| found.run().start.is_some());
    let start = |found: &Found| if has_times { found.run().start.unwrap_or(0.0) } else { 0.0 };
    tree.runs.sort_by(|a, b| {
        start(a)
            .total_cmp(&start(b))
            .then_with(|| (a.path.as_os_str().len(), &a.path).cmp(&(b.path.as_os_str().len(), &b.path)))
    });
    tree.runs.dedup_by(|later, first| {
        let times = |found: &Found| found.run().start.zip(found.run().end);
        let rate =
            |found: &Found| found.run().headline().map(|phase| (phase.bytes_per_second, phase.samples_per_second));
        let is_copy = times(later).is_some() && (times(later), rate(later)) == (times(first), rate(first));
        if is_copy {
            tree.findings.push(stray(&later.path, &format!("it is a copy of {}", first.path.display())).warning());
        }
        is_copy
    });
    Ok(tree)
}

fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into()
}

/// Whether `name` is `result.json`, or an earlier result that a later run renamed, such as `result.1.json`.
fn is_wlrun_result(name: &str) -> bool {
    let number = name.strip_prefix("result.").and_then(|rest| rest.strip_suffix("json"));
    number.is_some_and(|number| number.trim_end_matches('.').chars().all(|char| char.is_ascii_digit()))
}

fn list(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}

pub fn damaged(path: &Path, error: &serde_json::Error) -> Diagnostic {
    Diagnostic::new(Code::NoResults, format!("{} is damaged: {error}", path.display()))
}

pub fn stray(path: &Path, reason: &str) -> Diagnostic {
    Diagnostic::new(Code::StrayFile, format!("{} is left out: {reason}", path.display())).on(path).note()
}

/// Finds one of Hydra's files in a run's folder or in one of its subfolders.
fn beside(summary: &Path, name: &str) -> Option<PathBuf> {
    let folder = summary.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let others = list(folder).unwrap_or_default().into_iter().filter(|inner| !inner.join("summary.json").exists());
    CONFIG_FOLDERS
        .iter()
        .map(|known| folder.join(known))
        .chain(others)
        .map(|inner| inner.join(name))
        .find(|path| path.is_file())
}

/// Removes the byte order mark that some editors add.
fn without_bom(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)
}

/// Python writes `NaN` and `Infinity`, which JSON does not have, for the mean of nothing.
fn parse(bytes: &[u8]) -> serde_json::Result<Value> {
    let text = String::from_utf8_lossy(without_bom(bytes));
    serde_json::from_str(&text).or_else(|_| {
        serde_json::from_str(&text.replace("-Infinity", "null").replace("Infinity", "null").replace("NaN", "null"))
    })
}

/// Reads a file, but stops one byte after `MAX_RESULT`.
pub fn read_bounded(path: &Path) -> io::Result<Vec<u8>> {
    let file = File::open(path)?;
    let mut bytes = Vec::new();
    file.take(MAX_RESULT + 1).read_to_end(&mut bytes).map(|_| bytes)
}

pub fn incomplete_series(code: Code, folder: &Path) -> Diagnostic {
    Diagnostic::new(
        code,
        format!("the series in {} lacks a run, which was killed, removed or damaged", folder.display()),
    )
    .on(folder)
    .help(format!("move it away and run it again, or remove its `{SERIES_FILE_NAME}` to go by the runs that are left"))
}

impl Tree {
    /// Whether the series in `folder` lacks a run. A series with a failed run does not count, since that run shows why.
    fn lacks_a_run_of(&self, folder: &Path) -> Result<bool, Diagnostic> {
        let path = folder.join(SERIES_FILE_NAME);
        let series =
            parse(&read_bounded(&path).map_err(|error| Diagnostic::unreadable(&path, &error))?).unwrap_or_default();
        let series_runs: Vec<&Found> = self.runs.iter().filter(|found| found.path.starts_with(folder)).collect();
        let paths: HashSet<&PathBuf> = series_runs.iter().map(|found| &found.path).collect();
        let mut listed = series["runs"].as_array().into_iter().flatten().filter_map(Value::as_str);
        Ok(series["schema"] == SERIES_SCHEMA
            && series_runs.iter().all(|found| found.run().may_be_scored())
            && (series["status"] != "complete" || listed.any(|run| !paths.contains(&folder.join(run)))))
    }

    fn read(&mut self, path: &Path, root: &Path) -> Result<(), Diagnostic> {
        let bytes = read_bounded(path).map_err(|error| Diagnostic::unreadable(path, &error))?;
        if bytes.len() as u64 > MAX_RESULT {
            self.findings.push(stray(path, "it is larger than 1 GiB").warning());
            return Ok(());
        }
        let relative = path.strip_prefix(root).unwrap_or(path);
        let is_usual = matches!(&*name_of(path), "summary.json" | FILE_NAME);
        let name = relative
            .parent()
            .filter(|folder| is_usual && !folder.as_os_str().is_empty())
            .unwrap_or(relative)
            .display()
            .to_string();
        if let Ok(header) = serde_json::from_slice::<Header>(without_bom(&bytes))
            && header.schema == SCHEMA
        {
            if header.plan.is_none() && header.errors.is_some() {
                self.findings.push(stray(path, "its command failed before the run started").warning());
                return Ok(());
            }
            // The result is read straight from the text, because a `Value` would round the counts above 2^64.
            let mut result: Box<RunResult> =
                serde_json::from_slice(without_bom(&bytes)).map_err(|error| damaged(path, &error))?;
            result.name.clone_from(&name);
            let maker = Maker::Wlrun { run: Run::from_result(name, &result), result };
            self.runs.push(Found { path: path.into(), maker });
            return Ok(());
        }
        let maker = match parse(&bytes) {
            Ok(json) if let Some(summary) = summary::read(name, &json) => {
                Maker::Dlio { summary, config: beside(path, "config.yaml"), overrides: beside(path, "overrides.yaml") }
            }
            Ok(_) => {
                self.findings.push(stray(path, "it is no result of DLIO, or of this version of wlrun"));
                return Ok(());
            }
            Err(error) => {
                self.findings.push(stray(path, &format!("it is not JSON ({error})")).warning());
                return Ok(());
            }
        };
        self.runs.push(Found { path: path.into(), maker });
        Ok(())
    }
}
