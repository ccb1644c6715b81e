//! Reads the traces of DFTracer and of its forerunner, DLIO's profiler.
//!
//! The older dialect names files in each event and writes numbers as strings. The newer one names them by hashes.

mod event;
mod handles;
mod processes;

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use event::{Line, Scalar};
use processes::Writer;

use super::calls::{Call, Calls, Kind, NameId, Names};
use super::replay::{Gaps, replay};
use super::{blind_spots, input};
use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::units::Nanos;
use crate::recording::{BlindSpot, Builder, Ending, Recording, Tool};

/// The folder that stands in for the path of a hash that no line explains.
const UNNAMED: &str = "/unnamed/";

/// The text of the line's event. A trace may be a JSON array, with or without commas.
fn event_text(line: &str) -> &str {
    input::trim(line).trim_start_matches('[').trim_end_matches([',', ']']).trim()
}

/// Other programs write the same format for Chrome's trace viewer, but not with these categories.
pub fn is_start(head: &str) -> bool {
    let mut events = head.lines().map(event_text).filter(|text| !text.is_empty());
    let is_known =
        |line: Line| matches!(&*line.cat, "dftracer" | "POSIX" | "STDIO" | "dlio_benchmark" | "ai_framework");
    events.clone().next().is_some_and(|text| text.starts_with('{'))
        && events.any(|text| {
            serde_json::from_str(text)
                .is_ok_and(|line: Line| line.ph.is_some() && (line.args.hostname.is_some() || is_known(line)))
        })
}

pub fn read(paths: &[PathBuf]) -> Result<Recording, Diagnostic> {
    let mut builder = Builder::new(Tool::Dftracer);
    let mut trace = Trace::default();
    for path in paths {
        builder.recording.coverage.blind_spots.extend(trace.read(path)?);
    }
    if trace.bare_calls > 0 && !trace.has_files {
        let message = format!("the calls in {} name no files", paths[0].display());
        let help = "trace the job again with `DFTRACER_INC_METADATA=1`";
        return Err(Diagnostic::new(Code::UnreadableSource, message).on(&paths[0]).help(help));
    }
    let unfinished = trace.writers.iter().filter(|writer| writer.has_started && !writer.has_ended).count();
    let unnamed = trace.hashes.iter().filter(|&&hash| trace.names.text(hash).starts_with(UNNAMED)).count();
    let (mut calls, is_full) = trace.calls.sorted();
    if is_full {
        builder.recording.coverage.ending = Ending::Full;
    }
    let skipped_bytes = handles::number(&mut calls);
    let losses = [
        (unfinished as u64, "processes did not finalize the tracer, which loses their last events"),
        (unnamed as u64, "files have only a hash, and no name"),
        (trace.summaries, "events are DFTracer's sums of many calls, and were left out"),
        (
            if skipped_bytes >= blind_spots::MIN_DATA_BYTES { skipped_bytes } else { 0 },
            "bytes were passed with no read before their files were closed, as when NumPy reads through a copied descriptor",
        ),
    ];
    for (count, what) in losses.into_iter().filter(|&(count, _)| count > 0) {
        builder.recording.coverage.blind_spots.push(BlindSpot::Truncated { reason: format!("{count} {what}") });
    }
    let mut gaps = Gaps::default();
    for (host, calls) in (0..).zip(processes::by_host(&trace.writers, calls)) {
        replay(&mut builder, &mut gaps, &trace.names, &calls, host, None);
    }
    Ok(blind_spots::finish(builder, &gaps))
}

/// The events of all files so far. The `pid` of each call is an index into `writers`.
#[derive(Default)]
struct Trace {
    names: Names,
    calls: Calls,
    writers: Vec<Writer>,
    /// The hashes of the files that calls have used.
    hashes: HashSet<NameId>,
    has_files: bool,
    /// The calls that name no file.
    bare_calls: u64,
    summaries: u64,
}

/// What holds for the lines of one file.
struct FileState {
    nanos_per_unit: u64,
    writers: HashMap<(NameId, u32), u32>,
    /// Some events lack their host.
    host: NameId,
}

impl Trace {
    fn read(&mut self, path: &Path) -> Result<Option<BlindSpot>, Diagnostic> {
        let mut state = FileState { nanos_per_unit: 1000, writers: HashMap::new(), host: self.names.id("") };
        input::for_each_line(path, |_, line| match event_text(line) {
            "" => Ok(()),
            text => {
                // serde's own message could quote the trace, and counts lines from this one.
                let line = serde_json::from_str(text)
                    .map_err(|error| format!("the event is not valid at column {}", error.column()))?;
                self.take(&mut state, &line).ok_or_else(|| "the event lacks a number that it must have".into())
            }
        })
    }

    fn hash(&mut self, hash: &Scalar) -> NameId {
        self.names.id(&format!("{UNNAMED}{hash}"))
    }

    /// The file that an event names in either dialect.
    fn file(&mut self, name: &Option<Scalar>, hash: &Option<Scalar>) -> Option<NameId> {
        let file = match hash.as_ref().filter(|hash| hash.number() != Some(0)) {
            Some(hash) => {
                let hash = self.hash(hash);
                self.hashes.insert(hash);
                hash
            }
            None => self.names.id(name.as_ref()?.text().filter(|name| !name.is_empty())?),
        };
        self.has_files = true;
        Some(file)
    }

    fn take(&mut self, state: &mut FileState, line: &Line) -> Option<()> {
        let arguments = &line.args;
        let id = |id: &Option<Scalar>| u32::try_from(id.as_ref()?.number()?).ok();
        let pid = id(&line.pid)?;
        let tid = id(&line.tid)?;
        if let Some(host) = arguments.hhash.as_ref().or(arguments.hostname.as_ref()) {
            state.host = self.names.id(&host.to_string());
        }
        let index = *state.writers.entry((state.host, pid)).or_insert_with(|| {
            self.writers.push(Writer { host: state.host, pid, first_tid: tid, ..Writer::default() });
            (self.writers.len() - 1) as u32
        });
        let phase = line.ph.as_ref()?;
        if phase.text() == Some("M") || phase.number() == Some(4) {
            self.take_metadata(state, line, index);
            return Some(());
        }
        let is_call = matches!(&*line.cat, "POSIX" | "STDIO");
        if phase.text() != Some("X") && phase.number() != Some(1) {
            self.summaries += u64::from(is_call);
            return Some(());
        }
        let time = |time: &Option<Scalar>| time.as_ref()?.scaled(state.nanos_per_unit).map(Nanos);
        let start = time(&line.ts)?;
        let duration = time(&line.dur)?;
        let mut kinds = Vec::new();
        match (&*line.cat, &*line.name) {
            ("dftracer", "start") => {
                if let Some(hash) = &arguments.cmd_hash {
                    kinds.push(Kind::Program(self.hash(hash)));
                }
                if let Some(hash) = &arguments.cwd {
                    kinds.push(Kind::InDirectory(self.hash(hash)));
                }
                self.writers[index as usize].has_started = true;
                self.writers[index as usize].parent = id(&arguments.ppid);
            }
            ("dftracer", "end") => self.writers[index as usize].has_ended = true,
            ("compute", "compute") => kinds.push(Kind::Step),
            ("ai_framework", name) if name.ends_with(".compute") => kinds.push(Kind::Step),
            ("POSIX", "fork" | "vfork") => {
                let child = id(&arguments.ret).filter(|&child| child > 0);
                kinds.extend(child.map(|child| Kind::Fork { child, is_thread: false }));
            }
            _ if is_call => match self.file(&arguments.fname, &arguments.fhash) {
                Some(file) => {
                    let second = self.file(&arguments.newpath, &arguments.newpath_hash);
                    let second = second.or_else(|| self.file(&arguments.pathname, &arguments.pathname_hash));
                    line.translate(file, second, &mut kinds)?;
                }
                None => self.bare_calls += 1,
            },
            _ => {}
        }
        for kind in kinds {
            self.calls.push(Call { order: start.get(), start, duration, pid: Some(index), tid, kind });
        }
        Some(())
    }

    fn take_metadata(&mut self, state: &mut FileState, line: &Line, writer: u32) -> Option<()> {
        let name = line.args.name.as_ref()?.text()?;
        let value = line.args.value.as_ref()?;
        match (&*line.name, name) {
            ("FH", path) => {
                let hash = self.hash(value);
                self.names.rename(hash, path);
            }
            // Only the program is kept of a command line.
            ("SH", command) => {
                let hash = self.hash(value);
                if self.names.text(hash).starts_with(UNNAMED) {
                    self.names.rename(hash, command.split(';').next()?);
                }
            }
            ("PR", "rank") => self.writers[writer as usize].rank = value.number()?.try_into().ok(),
            (_, "time_metric") => {
                let units = [("NS", 1), ("US", 1000), ("MS", 1_000_000), ("SEC", 1_000_000_000)];
                state.nanos_per_unit = units.into_iter().find(|&(unit, _)| value.text() == Some(unit))?.1;
            }
            _ => {}
        }
        Some(())
    }
}
