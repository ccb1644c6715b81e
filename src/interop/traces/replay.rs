//! Follows a trace's calls as the kernel did, to find each call's process, file and offset.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::rc::Rc;

use super::calls::{Call, Descriptor, Kind, Name, NameId, Names, SeekTo, Status};
use super::descriptors::{Description, Table, Target};
use crate::base::units::Nanos;
use crate::recording::{Action, BlindSpot, Builder, Event, FileId, Process, ProcessId, ThreadId, Times, Transfer};

/// What the calls showed about the parts of the job that the trace lacks.
#[derive(Default)]
pub struct Gaps {
    /// The threads and processes that the job started.
    pub children: u64,
    /// The children of which the trace has no call.
    pub silent_children: u64,
    /// The bytes moved on descriptors that the trace neither opens nor names.
    pub unnamed_bytes: u64,
    pub network_bytes: u64,
}

/// A process of the traced job.
#[derive(Clone, Default)]
struct Task {
    /// A process enters the recording with its first call.
    id: Option<ProcessId>,
    process: Process,
    table: Table,
    directory: Option<Rc<str>>,
    /// The end and the file of each mapping, by its start.
    mappings: Rc<BTreeMap<u64, (u64, FileId)>>,
}

/// The state of the processes of one host.
pub struct Replay<'a> {
    builder: &'a mut Builder,
    names: &'a Names,
    gaps: &'a mut Gaps,
    /// What a process starts with if the trace lacks its parent.
    orphan: Task,
    tasks: HashMap<u32, Task>,
    pid_of_thread: HashMap<u32, u32>,
    silent: HashSet<u32>,
    pipes: HashMap<NameId, u32>,
    pipe_count: u32,
    /// The length of each file that the job has changed.
    lengths: HashMap<FileId, u64>,
    has_renamed: HashSet<FileId>,
    /// Each thread's latest wait and wake, which its next ones may join.
    runs: BTreeMap<(ThreadId, bool), Event>,
}

/// Adds the events of `calls`, which are in order, to `builder`. Processes without a parent get `host` and `rank`.
pub fn replay(builder: &mut Builder, gaps: &mut Gaps, names: &Names, calls: &[Call], host: u32, rank: Option<u32>) {
    let directory = first_directory(calls).map(|name| names.text(name).into());
    let mut replay = Replay {
        builder,
        names,
        gaps,
        orphan: Task { process: Process { host, rank, ..Process::default() }, directory, ..Task::default() },
        tasks: HashMap::new(),
        pid_of_thread: HashMap::new(),
        silent: HashSet::new(),
        pipes: HashMap::new(),
        pipe_count: 0,
        lengths: HashMap::new(),
        has_renamed: HashSet::new(),
        runs: BTreeMap::new(),
    };
    calls.iter().for_each(|call| replay.take(call));
    replay.gaps.silent_children += replay.silent.len() as u64;
    replay.runs.into_values().for_each(|event| replay.builder.push(event));
}

/// The directory in which the job started, if a call tells it before the job leaves it.
fn first_directory(calls: &[Call]) -> Option<NameId> {
    let mut before_leaving = calls.iter().take_while(|call| !matches!(call.kind, Kind::ChangeDirectory(_)));
    before_leaving.find_map(|call| if let Kind::InDirectory(name) = call.kind { Some(name) } else { None })
}

/// Joins a name to a directory, and resolves `.` and `..` without looking at the disk.
pub fn join(directory: &str, name: &str) -> String {
    let directory = if name.starts_with('/') { "" } else { directory };
    let is_absolute = name.starts_with('/') || directory.starts_with('/');
    let mut parts: Vec<&str> = Vec::new();
    for part in directory.split('/').chain(name.split('/')) {
        match part {
            "" | "." => {}
            ".." if is_absolute || parts.last().is_some_and(|last| *last != "..") => _ = parts.pop(),
            _ => parts.push(part),
        }
    }
    match parts.join("/") {
        path if is_absolute => format!("/{path}"),
        path if path.is_empty() => ".".into(),
        path => path,
    }
}

impl Replay<'_> {
    fn take(&mut self, call: &Call) {
        let pid = call.pid.or_else(|| self.pid_of_thread.get(&call.tid).copied()).unwrap_or(call.tid);
        self.silent.remove(&call.pid.unwrap_or(call.tid));
        let mut task = self.tasks.remove(&pid).unwrap_or_else(|| {
            let process = Process { pid, start: call.start, ..self.orphan.process.clone() };
            Task { process, ..self.orphan.clone() }
        });
        if let Kind::Exec { program } = call.kind {
            task.process.parent = task.id.take().or(task.process.parent);
            task.process.program = self.program(program);
            task.process.start = call.start;
            task.mappings = Rc::default();
        }
        let id = *task.id.get_or_insert_with(|| self.builder.add_process(task.process.clone()));
        let end = &mut self.builder.recording.processes[id as usize].end;
        *end = call.start.saturating_add(call.duration).max(*end);
        if let Some(action) = self.apply(&mut task, id, call) {
            let thread = self.builder.thread(id, call.tid);
            self.emit(Event { start: call.start, duration: call.duration, thread, action });
        }
        if matches!(call.kind, Kind::Exit) {
            self.pid_of_thread.remove(&call.tid);
            if call.tid == pid {
                return;
            }
        }
        self.tasks.insert(pid, task);
    }

    /// Joins waits, and wakes, that are less than a millisecond apart.
    fn emit(&mut self, event: Event) {
        let is_wait = matches!(event.action, Action::Wait { .. });
        if !is_wait && !matches!(event.action, Action::Wake { .. }) {
            return self.builder.push(event);
        }
        if self.builder.recording.times == Times::OrderOnly {
            return;
        }
        if let Some(run) = self.runs.get_mut(&(event.thread, is_wait))
            && event.start.saturating_sub(run.end()) < Nanos::MILLISECOND
        {
            let joined = match (run.action, event.action) {
                (Action::Wait { on, calls, blocked }, Action::Wait { on: next, .. }) if on == next => {
                    Some(Action::Wait { on, calls: calls + 1, blocked: blocked.saturating_add(event.duration) })
                }
                (Action::Wake { calls }, _) => Some(Action::Wake { calls: calls + 1 }),
                _ => None,
            };
            if let Some(action) = joined {
                *run = Event { duration: event.end().saturating_sub(run.start), action, ..*run };
                return;
            }
        }
        if let Some(ended) = self.runs.insert((event.thread, is_wait), event) {
            self.builder.push(ended);
        }
    }

    fn apply(&mut self, task: &mut Task, id: ProcessId, call: &Call) -> Option<Action> {
        match call.kind {
            Kind::Open { name, opened, mode, appends, is_directory } => {
                let file = self.file(task, name);
                let target = if is_directory { self.directory(file) } else { Target::File(file) };
                let description = Description::new(target, opened.shown).appending(appends);
                task.table.open(opened.number, description);
                if mode.creates && !appends {
                    self.lengths.insert(file, 0);
                }
                return (!is_directory).then_some(Action::Open { file, mode });
            }
            Kind::Close(on) => {
                self.description(task, on);
                let Target::File(file) = task.table.close(on.number)? else { return None };
                return Some(Action::Close { file });
            }
            Kind::Duplicate { from, to } => match self.description(task, from) {
                Some(description) => task.table.duplicate(description, to),
                None => _ = task.table.open(to, Description::new(Target::Other, None)),
            },
            Kind::Transfer { on, is_write, offset, asked, moved } => {
                return self.transfer(task, on, is_write, offset, asked, moved);
            }
            Kind::Seek { on, to } => {
                let description = self.description(task, on)?;
                description.position.set(match (to, description.target) {
                    (SeekTo::Start(position), _) => position,
                    (SeekTo::Current(by), _) => description.position.get().saturating_add_signed(by),
                    (SeekTo::End(by), Target::File(file)) => self.length(file).saturating_add_signed(by),
                    (SeekTo::End(_), _) => 0,
                });
            }
            Kind::Sync(on) => return Some(Action::Sync { file: self.file_behind(task, on)? }),
            Kind::Resize { on, size } => return self.resize(task, on, size),
            Kind::Lookup { name, status } => {
                let file = self.file(task, name);
                self.learn(file, status);
                return Some(Action::Lookup { file, exists: !matches!(status, Status::Missing) });
            }
            Kind::Inspect { on, status } => {
                let file = self.file_behind(task, on)?;
                self.learn(file, status);
            }
            Kind::List(on) => {
                let directory = self.file_behind(task, on)?;
                self.directory(directory);
                let is_first_part = task.table.get(on.number)?.position.replace(1) == 0;
                return is_first_part.then_some(Action::List { directory });
            }
            Kind::ListNamed(name) => {
                let directory = self.file(task, name);
                self.directory(directory);
                return Some(Action::List { directory });
            }
            Kind::Rename { from, to } => {
                let from = self.file(task, from);
                let to = self.file(task, to);
                self.has_renamed.insert(from);
                self.lengths.insert(to, self.length(from));
                return Some(Action::Rename { from, to });
            }
            Kind::Remove(name) => return Some(Action::Remove { file: self.file(task, name) }),
            Kind::MakeDirectory(name) => {
                let directory = self.file(task, name);
                self.directory(directory);
                return Some(Action::MakeDirectory { directory });
            }
            Kind::ChangeDirectory(name) => task.directory = Some(self.path(task, name).into()),
            Kind::InDirectory(name) => task.directory = Some(self.names.text(name).into()),
            Kind::Map { on, address, offset, length, is_writable } => {
                let file = self.file_behind(task, on)?;
                if let Some(address) = address {
                    Rc::make_mut(&mut task.mappings).insert(address, (address.saturating_add(length), file));
                }
                return Some(Action::Map { file, offset, length, is_writable });
            }
            Kind::Unmap { address } => {
                if task.mappings.contains_key(&address) {
                    Rc::make_mut(&mut task.mappings).remove(&address);
                }
            }
            Kind::AdviseMapping { address, advice } => {
                let (_, &(end, file)) = task.mappings.range(..=address).next_back()?;
                return (address < end).then_some(Action::Advise { file, advice });
            }
            Kind::Advise { on, advice } => return Some(Action::Advise { file: self.file_behind(task, on)?, advice }),
            Kind::Pipe(ends) => {
                let target = self.pipe(ends[0].shown);
                for end in ends {
                    task.table.open(end.number, Description::new(target, end.shown));
                }
            }
            Kind::Socket { opened, is_local } => {
                let target = if is_local { Target::Pipe(0) } else { Target::Network };
                task.table.open(opened.number, Description::new(target, opened.shown));
            }
            Kind::Accept { on, opened } => {
                let target = self.description(task, on).map_or(Target::Other, |listener| listener.target);
                task.table.open(opened.number, Description::new(target, opened.shown));
            }
            Kind::SharedMemory(opened) => {
                task.table.open(opened.number, Description::new(Target::SharedMemory, opened.shown));
            }
            Kind::OpenOther(opened) => _ = task.table.open(opened.number, Description::new(Target::Other, None)),
            Kind::Wait(on) => return Some(Action::Wait { on, calls: 1, blocked: call.duration }),
            Kind::Wake => return Some(Action::Wake { calls: 1 }),
            Kind::AsyncIo => {
                let program = task.process.program.clone();
                self.builder.recording.coverage.blind_spots.push(BlindSpot::AsyncIo { program });
            }
            Kind::Fork { child, is_thread } => {
                self.gaps.children += 1;
                self.silent.insert(child);
                self.pid_of_thread.remove(&child);
                if is_thread {
                    self.pid_of_thread.insert(child, task.process.pid);
                } else {
                    let process = Process { pid: child, parent: Some(id), start: call.start, ..task.process.clone() };
                    self.tasks.insert(child, Task { id: None, process, ..task.clone() });
                }
            }
            Kind::Program(path) => {
                task.process.program = self.program(path);
                self.builder.recording.processes[id as usize].program = task.process.program.clone();
            }
            Kind::Rank(rank) => {
                task.process.rank = Some(rank);
                self.builder.recording.processes[id as usize].rank = Some(rank);
            }
            Kind::Step => return Some(Action::Step),
            Kind::Exec { .. } | Kind::Exit => {}
        }
        None
    }

    fn transfer(
        &mut self,
        task: &mut Task,
        on: Descriptor,
        is_write: bool,
        offset: Option<u64>,
        asked: u64,
        moved: u64,
    ) -> Option<Action> {
        let narrow = |bytes: u64| u32::try_from(bytes).unwrap_or(u32::MAX);
        let add = |total: &mut u64| *total = total.saturating_add(moved);
        add(&mut self.builder.recording.coverage.bytes_seen);
        let Some(description) = self.description(task, on) else {
            let is_standard_stream = (0..=2).contains(&on.number);
            if !is_standard_stream {
                add(&mut self.gaps.unnamed_bytes);
            }
            return None;
        };
        match description.target {
            Target::File(file) => {
                let position =
                    if is_write && description.appends { self.length(file) } else { description.position.get() };
                let start = offset.unwrap_or(position);
                let end = start.saturating_add(moved);
                if offset.is_none() {
                    description.position.set(end);
                }
                if is_write {
                    self.lengths.insert(file, self.length(file).max(end));
                }
                let transfer = Transfer { file, offset: start, bytes: moved, request_size: narrow(asked), requests: 1 };
                Some(if is_write { Action::Write(transfer) } else { Action::Read(transfer) })
            }
            Target::Pipe(pipe) if is_write => Some(Action::Send { pipe, bytes: narrow(moved) }),
            Target::Pipe(pipe) => Some(Action::Receive { pipe, bytes: narrow(moved) }),
            Target::Network if !is_write => {
                add(&mut self.gaps.network_bytes);
                None
            }
            _ => None,
        }
    }

    /// A program may size the same shared memory twice, with `ftruncate` and with `fallocate`.
    fn resize(&mut self, task: &mut Task, on: Descriptor, size: u64) -> Option<Action> {
        let description = self.description(task, on)?;
        let earlier = match description.target {
            Target::SharedMemory => description.position.replace(size),
            Target::File(file) => {
                let earlier = self.lengths.insert(file, size).unwrap_or(0);
                self.builder.recording.file(file).path.starts_with("/dev/shm/").then_some(earlier)?
            }
            _ => return None,
        };
        (earlier != size).then_some(Action::ShareMemory { bytes: size })
    }

    /// Trusts the name that the tool shows over the table, since the trace may lack the calls that opened the descriptor.
    fn description(&mut self, task: &mut Task, on: Descriptor) -> Option<Rc<Description>> {
        let known = task.table.get(on.number);
        let Some(shown) = on.shown else { return known };
        if let Some(known) = known {
            let is_same = known.shown.get() == on.shown
                || match known.target {
                    Target::File(file) => self.has_renamed.contains(&file) && self.names.text(shown).starts_with('/'),
                    // A socket's name changes when it connects.
                    Target::Pipe(0) | Target::Network => {
                        matches!(self.target(task, shown), Target::Pipe(0) | Target::Network)
                    }
                    _ => false,
                };
            if is_same {
                known.shown.set(on.shown);
                return Some(known);
            }
        }
        let target = self.target(task, shown);
        Some(task.table.open(on.number, Description::new(target, on.shown)))
    }

    /// Reads a name as `/proc/PID/fd` or `strace -yy` gives it.
    fn target(&mut self, task: &Task, shown: NameId) -> Target {
        let text = self.names.text(shown);
        match text.split_once(":[").map_or("", |(kind, _)| kind) {
            _ if text.starts_with("/memfd:") => Target::SharedMemory,
            _ if text.starts_with('/') => Target::File(self.builder.file(&join("", text))),
            "pipe" => self.pipe(Some(shown)),
            "socket" | "UNIX" | "UNIX-STREAM" | "UNIX-DGRAM" => Target::Pipe(0),
            "TCP" | "TCPv6" | "UDP" | "UDPv6" => Target::Network,
            "" if !text.starts_with("anon_inode:") => {
                Target::File(self.builder.file(&join(task.directory.as_deref().unwrap_or(""), text)))
            }
            _ => Target::Other,
        }
    }

    fn program(&self, path: NameId) -> String {
        self.names.text(path).rsplit('/').next().unwrap_or_default().into()
    }

    fn pipe(&mut self, shown: Option<NameId>) -> Target {
        let mut next = || {
            self.pipe_count += 1;
            self.pipe_count
        };
        Target::Pipe(match shown {
            Some(shown) => *self.pipes.entry(shown).or_insert_with(next),
            None => next(),
        })
    }

    fn file_behind(&mut self, task: &mut Task, on: Descriptor) -> Option<FileId> {
        let (Target::File(file) | Target::Directory(file)) = self.description(task, on)?.target else { return None };
        Some(file)
    }

    fn path(&mut self, task: &mut Task, name: Name) -> String {
        let text = self.names.text(name.text);
        if name.directory.number == Descriptor::WORKING_DIRECTORY.number || text.starts_with('/') {
            return join(task.directory.as_deref().unwrap_or(""), text);
        }
        let directory = self.file_behind(task, name.directory);
        join(directory.map_or("", |directory| &self.builder.recording.file(directory).path), text)
    }

    fn file(&mut self, task: &mut Task, name: Name) -> FileId {
        let path = self.path(task, name);
        self.builder.file(&path)
    }

    fn directory(&mut self, file: FileId) -> Target {
        self.builder.recording.files[file as usize].is_directory = true;
        Target::Directory(file)
    }

    fn length(&self, file: FileId) -> u64 {
        self.lengths.get(&file).copied().or(self.builder.recording.file(file).size).unwrap_or(0)
    }

    fn learn(&mut self, file: FileId, status: Status) {
        match status {
            Status::File { size: Some(size) } if !self.lengths.contains_key(&file) => {
                self.builder.recording.files[file as usize].size.get_or_insert(size);
            }
            Status::Directory => _ = self.directory(file),
            _ => {}
        }
    }
}
