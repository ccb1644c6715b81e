//! Reads other tools' traces into a [`Recording`].

mod blind_spots;
mod calls;
mod darshan;
mod descriptors;
mod dftracer;
mod fio;
mod input;
mod replay;
mod strace;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use crate::base::diagnostic::{Code, Diagnostic};
use crate::recording::Recording;

/// A kind of trace.
struct Reader {
    tool: &'static str,
    /// Whether a file that starts with these bytes is of this kind.
    is_start: fn(&[u8]) -> bool,
    read: fn(&[PathBuf]) -> Result<Recording, Diagnostic>,
}

static READERS: [Reader; 4] = [
    Reader { tool: "Darshan", is_start: darshan::is_start, read: darshan::read },
    Reader {
        tool: "DFTracer",
        is_start: |head| dftracer::is_start(&String::from_utf8_lossy(head)),
        read: dftracer::read,
    },
    Reader { tool: "fio", is_start: |head| fio::is_start(&String::from_utf8_lossy(head)), read: fio::read },
    Reader { tool: "strace", is_start: |head| strace::is_start(&String::from_utf8_lossy(head)), read: strace::read },
];

/// Whether `path` is a trace, or a folder that holds one. The content decides, not the name.
pub fn is_trace(path: &Path) -> bool {
    files(path).is_ok_and(|files| files.iter().any(|file| matches!(reader_of(file), Ok(Some(_)))))
}

/// Reads a trace, or all traces in a folder as one job. The folder's other files are left alone.
pub fn read(path: &Path) -> Result<Recording, Diagnostic> {
    let refuse = |message: String| Diagnostic::new(Code::UnreadableSource, message).on(path);
    let mut traces = Vec::new();
    let mut others = Vec::new();
    let mut common: Option<&Reader> = None;
    for file in files(path)? {
        let Some(reader) = reader_of(&file)? else {
            others.push(file);
            continue;
        };
        let first = *common.get_or_insert(reader);
        if first.tool != reader.tool {
            let message = format!("{} holds traces of both {} and {}", path.display(), first.tool, reader.tool);
            return Err(refuse(message).help("name one file, or a folder with the traces of one job"));
        }
        traces.push(file);
    }
    let reader =
        common.ok_or_else(|| refuse(format!("{} is no trace of Darshan, DFTracer, strace or fio", path.display())))?;
    // A file that is named like the traces is one of them, whose start is damaged. To skip it would lose a rank in silence.
    let pattern = |file: &Path| file.to_string_lossy().replace(|char: char| char.is_ascii_digit(), "");
    let patterns: HashSet<String> = traces.iter().map(|trace| pattern(trace)).collect();
    let has_content = |file: &Path| input::head(file).is_ok_and(|head| head.iter().any(u8::is_ascii_alphanumeric));
    if let Some(file) = others.iter().find(|file| patterns.contains(&pattern(file)) && has_content(file)) {
        return Err(input::damaged(file, "its start", format_args!("it is no trace of {}", reader.tool)));
    }
    let recording = (reader.read)(&traces)?;
    if !recording.events.iter().any(|event| event.action.file().is_some()) && recording.coverage.blind_spots.is_empty()
    {
        return Err(refuse(format!("{} has no call on any file", path.display())));
    }
    Ok(recording)
}

fn reader_of(file: &Path) -> Result<Option<&'static Reader>, Diagnostic> {
    let head = input::head(file).map_err(|error| Diagnostic::unreadable(file, &error))?;
    Ok(READERS.iter().find(|reader| (reader.is_start)(&head)))
}

/// The file itself, or the files in the folder. A pipe is left out, since to look at its start would use that up.
fn files(path: &Path) -> Result<Vec<PathBuf>, Diagnostic> {
    let unreadable = |error| Diagnostic::unreadable(path, &error);
    let mut files = vec![path.to_owned()];
    if fs::metadata(path).map_err(unreadable)?.is_dir() {
        let entries = fs::read_dir(path).map_err(unreadable)?;
        files = entries.map(|entry| Ok(entry?.path())).collect::<Result<_, _>>().map_err(unreadable)?;
    }
    files.retain(|file| file.is_file());
    files.sort_by_cached_key(|file| natural_order(file));
    Ok(files)
}

/// Puts `rank2` before `rank10`.
fn natural_order(path: &Path) -> (usize, PathBuf) {
    (path.as_os_str().len(), path.into())
}
