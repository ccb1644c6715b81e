//! Turns the logs of the preloaded library into the events of a recording.

use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use super::history::History;
use super::layout::{EXTENSION, FULL, Record, kind};
use super::log::Log;
use crate::base::units::Nanos;
use crate::recording::{
    Action, Advice, BlindSpot, Builder, Channel, Ending, Event, FileId, OpenMode, Process, ProcessId, Tool, Transfer,
};

/// Fewer bytes from the network are a launcher's or a logger's messages, and not data.
const MIN_NETWORK_BYTES: u64 = 4 << 20;

/// Python runs this static program to find libraries. It reads nothing but their list.
const LIBRARY_LISTER: &[u8] = b"ldconfig";

/// The events of all logs. Times are nanoseconds since the Unix epoch.
pub struct Collected {
    pub builder: Builder,
    /// The name of each host that the processes refer to.
    pub hosts: Vec<String>,
    /// For each process, how many of its io_urings the library has looked into.
    pub watched_rings: HashMap<ProcessId, u32>,
}

pub fn collect(logs: &Path) -> io::Result<Collected> {
    let mut paths = fs::read_dir(logs)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.retain(|path| path.extension().is_some_and(|extension| extension == EXTENSION));
    paths.sort();
    let mut builder = Builder::new(Tool::Wlrun);
    let mut hosts: Vec<String> = Vec::new();
    let mut network_bytes = 0_u64;
    let mut dropped = 0;
    let mut watched_rings = HashMap::new();
    for path in paths {
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        let name = stem.split_once('.').unwrap_or_default().1;
        let host = hosts.iter().position(|host| host == name).unwrap_or_else(|| {
            hosts.push(name.into());
            hosts.len() - 1
        });
        let bytes = fs::read(&path)?;
        let log = Log(&bytes);
        let coverage = &mut builder.recording.coverage;
        if log.state() == FULL {
            coverage.ending = Ending::Full;
        }
        dropped += u64::from(log.dropped());
        for (chunk, _) in log.chunks() {
            coverage.bytes_seen = coverage.bytes_seen.saturating_add(chunk.bytes_seen);
            network_bytes = network_bytes.saturating_add(chunk.network_bytes);
        }
        Reader::new(&mut builder, &log, host as u32).read(&log, &mut watched_rings);
    }
    let blind_spots = &mut builder.recording.coverage.blind_spots;
    if network_bytes >= MIN_NETWORK_BYTES {
        blind_spots.push(BlindSpot::Network { bytes: network_bytes });
    }
    if dropped > 0 {
        blind_spots.push(BlindSpot::Dropped { events: dropped });
    }
    Ok(Collected { builder, hosts, watched_rings })
}

/// Reads one log. Times here are on its host's monotonic clock.
struct Reader<'a> {
    builder: &'a mut Builder,
    clock_origin: u64,
    processes: History<u64, ProcessId>,
    /// The file of each key.
    files: History<u64, FileId>,
    /// The file that was mapped at each address. A child inherits its parent's addresses.
    mapped: History<u64, u64>,
    pipes: HashMap<u64, u32>,
}

impl<'a> Reader<'a> {
    /// Finds the processes and the names, which the other records refer to.
    fn new(builder: &'a mut Builder, log: &Log, host: u32) -> Self {
        let mut reader = Self {
            builder,
            clock_origin: log.clock_origin(),
            processes: History::default(),
            files: History::default(),
            mapped: History::default(),
            pipes: HashMap::from([(0, 0)]),
        };
        let is_definition =
            |record: &Record| matches!(record.kind, kind::PROCESS | kind::OPEN | kind::NAME | kind::ADDRESS);
        let definitions = log.records().filter(|(_, record, _)| is_definition(record));
        let mut definitions: Vec<_> = definitions.map(|(chunk, record, text)| (chunk.pid, record, text)).collect();
        definitions.sort_by_key(|(_, record, _)| record.start);
        for (pid, record, text) in definitions {
            match record.kind {
                kind::PROCESS => reader.add_process(host, pid, &record, text),
                kind::ADDRESS => reader.mapped.set(record.offset, record.start, record.key),
                _ => reader.add_name(&record, text),
            }
        }
        reader
    }

    fn time(&self, monotonic: u64) -> Nanos {
        Nanos(self.clock_origin.saturating_add(monotonic))
    }

    fn add_process(&mut self, host: u32, pid: u64, record: &Record, program: &[u8]) {
        let forker = self.processes.at(record.key, record.start);
        // An earlier process with the same id and parent has become this one by `exec`.
        let replaced = self.processes.at(pid, record.start).filter(|earlier| {
            let processes = &self.builder.recording.processes;
            let mut line = std::iter::successors(Some(*earlier), |process| processes[*process as usize].parent);
            line.find(|process| u64::from(processes[*process as usize].pid) != pid) == forker
        });
        let program = String::from_utf8_lossy(program);
        let start = self.time(record.start);
        let process = self.builder.add_process(Process {
            host,
            pid: pid as u32,
            parent: replaced.or(forker),
            rank: record.number.checked_sub(1),
            program: program.rsplit('/').next().unwrap_or_default().into(),
            start,
            end: start,
        });
        self.processes.set(pid, record.start, process);
    }

    fn add_name(&mut self, record: &Record, path: &[u8]) {
        let mut file = self.named(path);
        if record.kind == kind::NAME {
            // The kernel's name for a duplicated descriptor has no symbolic links, but the job's name is the one to keep.
            let known = self.files.at(record.key, record.start);
            let resolved = |file| fs::canonicalize(&self.builder.recording.file(file).path).ok();
            let is_deleted = path.ends_with(b" (deleted)");
            file = known
                .filter(|known| {
                    *known == file || is_deleted || resolved(*known).is_some_and(|path| Some(path) == resolved(file))
                })
                .unwrap_or(file);
        }
        self.builder.recording.files[file as usize].size.get_or_insert(record.bytes);
        self.files.set(record.key, record.start, file);
    }

    fn named(&mut self, path: &[u8]) -> FileId {
        let mut plain = PathBuf::new();
        for part in Path::new(&*String::from_utf8_lossy(path)).components() {
            if part == Component::ParentDir {
                plain.pop();
            } else {
                plain.push(part);
            }
        }
        self.builder.file(&plain.to_string_lossy())
    }

    fn directory(&mut self, path: &[u8]) -> FileId {
        let directory = self.named(path);
        self.builder.recording.files[directory as usize].is_directory = true;
        directory
    }

    fn read(&mut self, log: &Log, watched_rings: &mut HashMap<ProcessId, u32>) {
        let mut execs = HashMap::new();
        for (chunk, record, text) in log.records() {
            let Some(process) = self.processes.at(chunk.pid, chunk.process_start) else { continue };
            match record.kind {
                kind::EXEC if record.number == 1 => _ = execs.remove(&(process, record.key)),
                kind::EXEC => _ = execs.insert((process, record.key), (record.start, text)),
                kind::WATCHED_RING => *watched_rings.entry(process).or_default() += 1,
                kind::ASYNC_IO => {
                    let program = self.builder.recording.processes[process as usize].program.clone();
                    self.builder.recording.coverage.blind_spots.push(BlindSpot::AsyncIo { program });
                }
                _ => {}
            }
            if let Some(action) = self.action(&record, text) {
                let duration = Nanos(record.end.saturating_sub(record.start));
                let thread = self.builder.thread(process, chunk.tid as u32);
                self.builder.push(Event { start: self.time(record.start), duration, thread, action });
            }
        }
        for ((_, pid), (time, program)) in execs {
            if self.processes.next(pid, time).is_none() && program != LIBRARY_LISTER {
                let program = String::from_utf8_lossy(program).into();
                self.builder.recording.coverage.blind_spots.push(BlindSpot::NotLoaded { program });
            }
        }
    }

    fn action(&mut self, record: &Record, text: &[u8]) -> Option<Action> {
        let Record { number, offset, bytes, .. } = *record;
        let key = if record.kind == kind::ADVISE && record.key == 0 {
            self.mapped.at(offset, record.start)?
        } else {
            record.key
        };
        let file = self.files.at(key, record.start);
        let transfer = || Some(Transfer { file: file?, offset, bytes, request_size: number, requests: 1 });
        let wait = |on| Action::Wait { on, calls: number, blocked: Nanos(bytes) };
        let message_bytes = bytes.min(u32::MAX.into()) as u32;
        Some(match record.kind {
            kind::OPEN => Action::Open { file: file?, mode: open_mode(number as i32) },
            kind::CLOSE => Action::Close { file: file? },
            kind::READ => Action::Read(transfer()?),
            kind::WRITE => Action::Write(transfer()?),
            kind::SYNC => Action::Sync { file: file? },
            kind::LOOKUP => Action::Lookup { file: self.named(text), exists: number == 1 },
            kind::LIST => Action::List { directory: self.directory(text) },
            kind::RENAME => {
                let mut paths = text.split(|byte| *byte == 0);
                Action::Rename { from: self.named(paths.next()?), to: self.named(paths.next()?) }
            }
            kind::REMOVE => Action::Remove { file: self.named(text) },
            kind::MAKE_DIRECTORY => Action::MakeDirectory { directory: self.directory(text) },
            kind::MAP => {
                // The kernel reports page faults under the name that has no symbolic links.
                self.builder.alias(&String::from_utf8_lossy(text), file?);
                Action::Map { file: file?, offset, length: bytes, is_writable: number == 1 }
            }
            kind::ADVISE => {
                let advice = [Advice::Normal, Advice::Random, Advice::Sequential, Advice::WillNeed, Advice::DontNeed];
                Action::Advise { file: file?, advice: *advice.get(number as usize)? }
            }
            kind::WAIT_ON_DESCRIPTORS => wait(Channel::Descriptors),
            kind::WAIT_ON_SEMAPHORE => wait(Channel::Semaphore),
            kind::WAIT_ON_CONDITION => wait(Channel::Condition),
            kind::WAKE => Action::Wake { calls: number },
            kind::SEND => Action::Send { pipe: self.pipe(key), bytes: message_bytes },
            kind::RECEIVE => Action::Receive { pipe: self.pipe(key), bytes: message_bytes },
            kind::SHARE_MEMORY => Action::ShareMemory { bytes },
            kind::CPU_TIME => Action::CpuTime { used: Nanos(bytes) },
            _ => return None,
        })
    }

    fn pipe(&mut self, key: u64) -> u32 {
        // Each log numbers its pipes from its count of processes times a large step, so that two logs share no number.
        let next =
            (self.builder.recording.processes.len() as u32).wrapping_mul(1 << 14).wrapping_add(self.pipes.len() as u32);
        *self.pipes.entry(key).or_insert(next)
    }
}

fn open_mode(flags: i32) -> OpenMode {
    let access = flags & libc::O_ACCMODE;
    OpenMode {
        reads: access != libc::O_WRONLY,
        writes: access != libc::O_RDONLY,
        creates: flags & (libc::O_CREAT | libc::O_TRUNC) != 0,
        is_direct: flags as u32 & crate::base::os::DIRECT.bits() != 0,
        is_sync: flags & libc::O_DSYNC != 0,
    }
}
