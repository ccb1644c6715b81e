//! Reads the logs that fio's `write_iolog` writes, in versions 2 and 3. Each log is one job, and so one process.

use std::path::PathBuf;

use super::replay::{Gaps, join};
use super::{blind_spots, input};
use crate::base::diagnostic::Diagnostic;
use crate::base::units::Nanos;
use crate::recording::{
    Action, BlindSpot, Builder, Event, OpenMode, Process, Recording, ThreadId, Times, Tool, Transfer,
};

const MICROSECOND: Nanos = Nanos(1000);

pub fn is_start(head: &str) -> bool {
    head.lines().map(input::trim).find(|line| !line.is_empty()).and_then(version).is_some()
}

fn version(line: &str) -> Option<u32> {
    line.strip_prefix("fio version ")?.strip_suffix(" iolog")?.parse().ok()
}

pub fn read(paths: &[PathBuf]) -> Result<Recording, Diagnostic> {
    let mut builder = Builder::new(Tool::Fio);
    let mut common_version = None;
    for (index, path) in (0..).zip(paths) {
        let rank = (paths.len() > 1).then_some(index);
        let process =
            builder.add_process(Process { pid: index + 1, rank, program: "fio".into(), ..Process::default() });
        let mut log = Log { thread: builder.thread(process, index + 1), builder: &mut builder, lines: 0, trims: 0 };
        let mut has_header = false;
        let cut_off = input::for_each_line(path, |_, line| {
            let Some(version) = version(line) else { return log.take(line, common_version == Some(3)) };
            if !matches!(version, 2 | 3) {
                Err(format!("wlrun reads versions 2 and 3 of fio's logs, not version {version}"))
            } else if *common_version.get_or_insert(version) != version {
                Err("the logs have different versions".into())
            } else if std::mem::replace(&mut has_header, true) {
                Err("a second log starts here; give each job and each run a `write_iolog` of its own".into())
            } else {
                Ok(())
            }
        })?;
        let trims = log.trims;
        let blind_spots = &mut builder.recording.coverage.blind_spots;
        blind_spots.extend(cut_off);
        if trims > 0 {
            blind_spots.push(BlindSpot::Truncated { reason: format!("{trims} trims were left out") });
        }
    }
    builder.recording.times = if common_version == Some(3) { Times::StartsOnly } else { Times::OrderOnly };
    set_open_modes(&mut builder.recording);
    Ok(blind_spots::finish(builder, &Gaps::default()))
}

/// A log does not have the flags of its opens, so each file is opened for what the jobs do to it.
fn set_open_modes(recording: &mut Recording) {
    let mut modes = vec![OpenMode::default(); recording.files.len()];
    for event in &recording.events {
        match event.action {
            Action::Read(transfer) => modes[transfer.file as usize].reads = true,
            Action::Write(transfer) => modes[transfer.file as usize].writes = true,
            _ => {}
        }
    }
    for event in &mut recording.events {
        if let Action::Open { file, mode } = &mut event.action {
            *mode = modes[*file as usize];
        }
    }
}

struct Log<'a> {
    builder: &'a mut Builder,
    thread: ThreadId,
    lines: u64,
    trims: u64,
}

fn number(word: &str) -> Result<u64, String> {
    word.parse().map_err(|_| "a time, an offset or a length is not a whole number".into())
}

fn split_last_word(text: &str) -> Result<(&str, &str), String> {
    let (rest, word) =
        text.rsplit_once([' ', '\t']).ok_or("the line lacks a file, an action, an offset or a length")?;
    Ok((rest.trim_end(), word))
}

impl Log<'_> {
    /// A line is `[TIME] FILE ACTION [OFFSET LENGTH]`. It is read from its end, since the name may have spaces.
    fn take(&mut self, line: &str, has_time: bool) -> Result<(), String> {
        self.lines += 1;
        let (start, line) = if has_time {
            let (time, rest) = line.split_once([' ', '\t']).ok_or("the line has only one word")?;
            (MICROSECOND.saturating_mul(number(time)?), rest.trim_start())
        } else {
            (Nanos(self.lines), line)
        };
        let (mut name, mut verb) = split_last_word(line)?;
        let mut range = None;
        if verb.ends_with(|char: char| char.is_ascii_digit()) {
            let (rest, offset) = split_last_word(name)?;
            range = Some((number(offset)?, number(verb)?));
            (name, verb) = split_last_word(rest)?;
        }
        let file = self.builder.file(&join("", name));
        let mut transfer = |(offset, bytes): (u64, u64)| {
            let seen = &mut self.builder.recording.coverage.bytes_seen;
            *seen = seen.saturating_add(bytes);
            Transfer { file, offset, bytes, request_size: bytes.try_into().unwrap_or(u32::MAX), requests: 1 }
        };
        let action = match (verb, range) {
            ("open", None) => Action::Open { file, mode: OpenMode::default() },
            ("close", None) => Action::Close { file },
            ("unlink", None) => Action::Remove { file },
            ("read", Some(range)) => Action::Read(transfer(range)),
            ("write", Some(range)) => Action::Write(transfer(range)),
            ("sync" | "datasync" | "sync_file_range", _) => Action::Sync { file },
            ("trim", Some(_)) => {
                self.trims += 1;
                return Ok(());
            }
            ("add", None) | ("wait", Some(_)) => return Ok(()),
            _ => return Err("the action is not one of fio's, or lacks its offset and length".into()),
        };
        self.builder.push(Event { start, duration: Nanos::ZERO, thread: self.thread, action });
        Ok(())
    }
}
