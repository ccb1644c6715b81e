//! `wlrun import` for a stored recording, and for another tool's traces.

use std::fs;
use std::path::Path;

use super::{InferOptions, workload};
use crate::api::record::{self, WORKLOAD};
use crate::api::saving::files::write_whole;
use crate::base::diagnostic::{Code, Diagnostic};
use crate::compiler::Error;
use crate::interop::traces;
use crate::result::{Conversion, Status};

/// Whether `path` is the folder of a recording, or a trace of Darshan, DFTracer, strace or fio, or a folder of traces.
pub fn is_trace(path: &Path) -> bool {
    record::is_recording(path) || traces::is_trace(path)
}

/// Infers a workload from a recording or from traces. With `out`, which must be a new or empty folder, it also stores
/// the recording and the workload there, as `wlrun record` does. A stored recording always has the job's real names.
pub fn import_recording(path: &Path, options: &InferOptions, out: Option<&Path>) -> Result<Conversion, Error> {
    if let Some(out) =
        out.filter(|out| out.exists() && !out.read_dir().is_ok_and(|mut entries| entries.next().is_none()))
    {
        let message = format!("{} exists already, and is no empty folder", out.display());
        return Err(Diagnostic::new(Code::Usage, message).help("give `--out` a new folder").into());
    }
    let recording = if record::is_recording(path) { record::open(path) } else { traces::read(path) }?;
    let inferred = workload(&recording, options)?;
    if let Some(out) = out {
        fs::create_dir_all(out).map_err(|error| Diagnostic::io("create", out, &error))?;
        recording.save(out)?;
        write_whole(&out.join(WORKLOAD), |file| file.write_all(inferred.text.as_bytes()))?;
    }
    Ok(Conversion {
        schema: "wlrun.import/1",
        status: Status::Complete,
        text: inferred.text,
        findings: inferred.findings,
    })
}
