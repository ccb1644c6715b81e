//! The folder that a run's result is saved in.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::files::{FolderLock, is_taken, move_path, set_aside, write_json, write_whole};
use crate::base::diagnostic::{Code, Diagnostic};
use crate::interop::dlio::summary;
use crate::lang::spec::{Scheme, location};
use crate::report;
use crate::result::{Minimum, RunResult, Search, Series, Status};
use crate::storage::Location;

pub const DEFAULT_PARENT: &str = "wl-results";
pub const RESULT: &str = crate::result::FILE_NAME;
const WORKLOAD: &str = "resolved.wl";
const SUMMARY: &str = "summary.json";
pub const SERIES: &str = crate::result::SERIES_FILE_NAME;
const TRACE: &str = "trace.json";
pub const REPORT: &str = "report.html";
pub const MAX: &str = "max.json";
pub const MIN: &str = "min.json";
const OF_A_RUN: [&str; 7] = [MAX, MIN, SUMMARY, WORKLOAD, TRACE, REPORT, RESULT];

/// The search that a run has confirmed.
#[derive(Clone, Copy)]
pub enum SearchDocument<'a> {
    Max(&'a Search),
    Min(&'a Minimum),
}

/// A folder for results. It is created before the run, so that an unwritable path does not waste a run.
pub struct ResultFolder {
    pub path: PathBuf,
    /// How many folders, from `path` upwards, were created for the results. They are removed again if they stay empty.
    made: usize,
}

impl ResultFolder {
    pub fn reserve(out: Option<&Path>, workload: &str) -> Result<Self, Diagnostic> {
        let is_folder = |out: &Path| Scheme::of(out).is_none() && location(out).is_ok_and(|plain| plain == out);
        if !out.is_none_or(is_folder) {
            return Err(
                Diagnostic::new(Code::BadPath, "`--out` takes a folder, not a URL").help("copy the results afterwards")
            );
        }
        let stem = format!("{DEFAULT_PARENT}/{workload}-{}", jiff::Timestamp::now().strftime("%Y%m%dT%H%M%SZ"));
        let mut path = out.map_or(PathBuf::from(&stem), Path::to_owned);
        let made = path.ancestors().take_while(|folder| !folder.as_os_str().is_empty() && !folder.exists()).count();
        let created = match out {
            Some(_) => fs::create_dir_all(&path),
            None => fs::create_dir_all(DEFAULT_PARENT).and_then(|()| create_new(&mut path, &stem)),
        };
        let writable = created.and_then(|()| Ok(rustix::fs::access(&path, rustix::fs::Access::WRITE_OK)?));
        writable.map_err(|error| {
            Diagnostic::io("save results in", &path, &error).help("choose another folder with `--out`")
        })?;
        let folder = Self { path, made: made.max(out.is_none().into()) };
        let lock = folder.lock()?;
        let foreign = OF_A_RUN.into_iter().find(|name| is_taken(&folder.path.join(name)) && !folder.owns(name));
        drop(lock);
        let Some(name) = foreign else { return Ok(folder) };
        let message = format!("{} exists, and wlrun did not write it", folder.path.join(name).display());
        Err(Diagnostic::new(Code::ForeignFolder, message).help("choose another folder with `--out`"))
    }

    fn owns(&self, name: &str) -> bool {
        let path = self.path.join(name);
        match name {
            REPORT => is_wlrun_page(&path),
            RESULT => starts_with_mark(&path, "\"wlrun.result/"),
            MAX => starts_with_mark(&path, "\"wlrun.max/"),
            MIN => starts_with_mark(&path, "\"wlrun.min/"),
            WORKLOAD => self.owns(RESULT) && !path.is_symlink(),
            TRACE => starts_with_mark(&path, r#""made_by":"wlrun""#),
            _ => starts_with_mark(&path, r#""producer": "wlrun "#),
        }
    }

    /// Keeps other runs from saving here, or looking at what is saved, until the lock is dropped.
    fn lock(&self) -> Result<Option<FolderLock>, Diagnostic> {
        FolderLock::take(&self.path, ".wlrun-saving", true)
    }

    /// Locks the folder for one series, since an audit would mix the runs of two. The files of an unfinished series
    /// move into a hidden folder, whose path is returned.
    pub fn take_for_series(&self) -> Result<(FolderLock, Option<PathBuf>), Diagnostic> {
        let refuse =
            |message: String| Diagnostic::new(Code::ForeignFolder, message).help("choose another folder with `--out`");
        let lock = FolderLock::take(&self.path, ".wlrun-series", false)?
            .ok_or_else(|| refuse(format!("another series is running in {}", self.path.display())))?;
        let aside = self.set_unfinished_series_aside().map_err(|error| Diagnostic::io("write", &self.path, &error))?;
        match [SERIES, "run1", RESULT, REPORT].into_iter().map(|name| self.path.join(name)).find(|path| is_taken(path))
        {
            Some(path) => Err(refuse(format!("{} exists, and a series needs a folder to itself", path.display()))),
            None => Ok((lock, aside)),
        }
    }

    fn set_unfinished_series_aside(&self) -> io::Result<Option<PathBuf>> {
        let series = self.path.join(SERIES);
        if !starts_with_mark(&series, "\"wlrun.series/") || starts_with_mark(&series, r#""status": "complete""#) {
            return Ok(None);
        }
        let mut aside = self.path.join(".unfinished");
        create_new(&mut aside, &self.path.join(".unfinished").to_string_lossy())?;
        let runs = (1..).map(|number| format!("run{number}")).take_while(|name| self.path.join(name).is_dir());
        let mut names: Vec<String> = runs.collect();
        names.reverse();
        names.extend([REPORT, SERIES].map(String::from));
        for name in names.iter().filter(|name| is_taken(&self.path.join(name))) {
            move_path(&self.path.join(name), &aside.join(name))?;
        }
        Ok(Some(aside))
    }

    /// Whether any of `folders` is on the same file system; `None` if none of them exists.
    pub fn shares_file_system(&self, folders: &[PathBuf]) -> Option<bool> {
        let device = |path: &Path| Some(path.metadata().ok()?.dev());
        let shares = |folder: &PathBuf| {
            if Scheme::of(folder).is_some() { Some(false) } else { Some(Some(device(folder)?) == device(&self.path)) }
        };
        folders.iter().filter_map(shares).max()
    }

    /// Marks the series as begun, so that a series that is killed is not mistaken for a shorter one.
    pub fn begin_series(&self, workload: &str) -> Result<(), Diagnostic> {
        self.write(SERIES, |out| write_json(out, &Series::begun(workload))).map(drop)
    }

    /// Removes that mark from a series whose first run could not start.
    pub fn withdraw_series(&self) {
        _ = fs::remove_file(self.path.join(SERIES));
    }

    pub fn save_series(&self, series: &Series, page: &str) -> Result<(), Diagnostic> {
        self.write(SERIES, |out| write_json(out, series))?;
        self.write(REPORT, |out| out.write_all(page.as_bytes())).map(drop)
    }

    /// Saves the result, and returns the files that people will want to open. DLIO's summary cannot say that a run
    /// failed, so only a complete run gets one.
    pub fn save(
        &self,
        result: &RunResult,
        page: impl FnOnce(&RunResult) -> String,
        with_summary: bool,
        search: Option<SearchDocument>,
    ) -> Result<Vec<String>, Diagnostic> {
        let _lock = self.lock()?;
        set_aside(&self.path, &OF_A_RUN).map_err(|error| Diagnostic::io("write", &self.path.join(RESULT), &error))?;
        let mut saved = vec![self.write(RESULT, |out| write_json(out, result))?];
        self.write(WORKLOAD, |out| out.write_all(result.resolved_workload.as_bytes()))?;
        if with_summary && result.status == Status::Complete {
            self.write(SUMMARY, |out| write_json(out, &summary::write(result)))?;
        }
        saved.push(self.write(REPORT, |out| out.write_all(page(result).as_bytes()))?);
        if !result.traces.is_empty() {
            saved.push(self.write(TRACE, |out| report::write_trace(&result.traces, out))?);
        }
        match search {
            Some(SearchDocument::Max(search)) => saved.insert(0, self.write(MAX, |out| write_json(out, search))?),
            Some(SearchDocument::Min(minimum)) => saved.insert(0, self.write(MIN, |out| write_json(out, minimum))?),
            None => {}
        }
        Ok(saved)
    }

    /// Writes a file that people may have edited. If it is there and differs, it is set aside first.
    pub fn write_beside(
        &self,
        name: &str,
        content: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<(), Diagnostic> {
        let path = self.path.join(name);
        let mut bytes = Vec::new();
        let failed = |error| Diagnostic::io("write", &path, &error);
        content(&mut bytes).map_err(failed)?;
        let is_same =
            Location::local(&path).read(bytes.len() as u64 + 1).is_ok_and(|found| found.as_ref() == Some(&bytes));
        if !is_same {
            set_aside(&self.path, &[name]).map_err(failed)?;
            self.write(name, |out| out.write_all(&bytes))?;
        }
        Ok(())
    }

    pub fn write(
        &self,
        name: &str,
        content: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<String, Diagnostic> {
        write_whole(&self.path.join(name), content)
    }
}

fn starts_with_mark(path: &Path, mark: &str) -> bool {
    // wlrun makes neither links nor pipes.
    if !path.symlink_metadata().is_ok_and(|status| status.is_file()) {
        return false;
    }
    let mut start = Vec::new();
    _ = File::open(path).and_then(|file| file.take(160).read_to_end(&mut start));
    String::from_utf8_lossy(&start).contains(mark)
}

pub fn is_wlrun_page(path: &Path) -> bool {
    starts_with_mark(path, r#"<meta name="generator" content="wlrun">"#)
}

/// Creates a new folder, and adds a number if the name is taken, because two runs may start in the same second.
fn create_new(path: &mut PathBuf, stem: &str) -> io::Result<()> {
    for number in 2.. {
        match fs::create_dir(&path) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => *path = format!("{stem}-{number}").into(),
            created => return created,
        }
    }
    Ok(())
}

impl Drop for ResultFolder {
    fn drop(&mut self) {
        _ = self.path.ancestors().take(self.made).try_for_each(fs::remove_dir);
    }
}
