//! What each of Linux's system calls means to the model. Only names and numbers are kept, never the text of a buffer.

use super::line::{Syscall, items, unescape, unsigned};
use crate::base::rank_variables::RANK_VARIABLES;
use crate::interop::traces::calls::{Descriptor, Kind, Name, NameId, Names, SeekTo, Status};
use crate::recording::{Advice, Channel, OpenMode};

/// Adds what `call` did to `kinds`. It returns `None` if the call lacks an argument that it must have.
pub fn translate(call: &Syscall, names: &mut Names, kinds: &mut Vec<Kind>) -> Option<()> {
    let mut reader = Reader { call, names, kinds };
    if let Some(waited) = waited(call) {
        reader.kinds.push(waited);
        return Some(());
    }
    match unsigned(call.result) {
        Some(result) => reader.succeeded(result),
        None if call.result.contains("ENOENT") => reader.found_nothing(),
        None => Some(()),
    }
}

/// A wait counts even if it timed out or a signal ended it.
fn waited(call: &Syscall) -> Option<Kind> {
    match call.name {
        "poll" | "ppoll" | "epoll_wait" | "epoll_pwait" | "epoll_pwait2" => Some(Kind::Wait(Channel::Descriptors)),
        // A `select` of no descriptors is a sleep.
        "select" | "pselect6" if call.arguments[0] != "0" => Some(Kind::Wait(Channel::Descriptors)),
        "futex" => {
            let operation = call.arguments.get(1).filter(|operation| operation.starts_with("FUTEX_WAIT"))?;
            // Locks between processes are semaphores. Within a process, strace cannot tell a semaphore from a condition.
            Some(Kind::Wait(if operation.contains("PRIVATE") { Channel::Condition } else { Channel::Semaphore }))
        }
        _ => None,
    }
}

/// The number after `key` in a structure.
fn field(structure: &str, key: &str) -> Option<u64> {
    unsigned(structure.split_once(key)?.1)
}

fn status(structure: &str) -> Status {
    if structure.contains("S_IFDIR") {
        Status::Directory
    } else if structure.contains("S_IFREG") {
        Status::File { size: field(structure, "st_size=").or_else(|| field(structure, "stx_size=")) }
    } else {
        Status::Other
    }
}

fn advice(word: &str) -> Option<Advice> {
    match word.rsplit('_').next()? {
        "NORMAL" => Some(Advice::Normal),
        "RANDOM" => Some(Advice::Random),
        "SEQUENTIAL" => Some(Advice::Sequential),
        "WILLNEED" => Some(Advice::WillNeed),
        "DONTNEED" => Some(Advice::DontNeed),
        _ => None,
    }
}

/// The items of an array, unless `-s` has shortened it.
fn array(text: &str) -> Option<Vec<&str>> {
    items(text.strip_prefix('[')?).map(|(items, _)| items).filter(|items| items.last() != Some(&"..."))
}

/// The bytes that a vector of buffers asks for.
fn vector_bytes(text: &str) -> Option<u64> {
    let length = |buffer: &&str| unsigned(buffer.rsplit_once("iov_len=")?.1);
    array(text)?.iter().try_fold(0u64, |sum, buffer| sum.checked_add(length(buffer)?))
}

struct Reader<'a> {
    call: &'a Syscall<'a>,
    names: &'a mut Names,
    kinds: &'a mut Vec<Kind>,
}

impl<'a> Reader<'a> {
    fn text(&self, index: usize) -> Option<&'a str> {
        self.call.arguments.get(index).copied()
    }

    fn number(&self, index: usize) -> Option<u64> {
        unsigned(self.text(index)?)
    }

    fn string(&mut self, index: usize) -> Option<NameId> {
        let (text, _) = self.text(index)?.strip_prefix('"')?.rsplit_once('"')?;
        Some(self.names.id(&unescape(text)))
    }

    /// Reads `3`, `3</data/a>` or `AT_FDCWD</home>`.
    fn parse_descriptor(&mut self, text: &str) -> Option<Descriptor> {
        let shown = text.split_once('<').and_then(|(_, rest)| rest.rsplit_once('>')).map(|(shown, _)| {
            // `-yy` adds a device's numbers in more angle brackets.
            let name = unescape(shown.split('<').next().unwrap_or(shown));
            self.names.id(name.strip_suffix(" (deleted)").unwrap_or(&name))
        });
        if text.starts_with("AT_FDCWD") || text.starts_with("-100") {
            self.kinds.extend(shown.map(Kind::InDirectory));
            return Some(Descriptor::WORKING_DIRECTORY);
        }
        let number = if text.starts_with('-') { -1 } else { unsigned(text)?.try_into().ok()? };
        Some(Descriptor { number, shown })
    }

    fn descriptor(&mut self, index: usize) -> Option<Descriptor> {
        self.parse_descriptor(self.text(index)?)
    }

    fn opened(&mut self) -> Option<Descriptor> {
        self.parse_descriptor(self.call.result)
    }

    /// Whether each of the call's names follows a directory's descriptor.
    fn is_at(&self) -> bool {
        let name = self.call.name;
        matches!(name, "statx" | "fstatat64" | "newfstatat")
            || (name.ends_with("at") || name.ends_with("at2")) && !matches!(name, "stat" | "lstat" | "creat")
    }

    /// The call's first or second name.
    fn name(&mut self, index: usize) -> Option<Name> {
        if self.is_at() {
            Some(Name { directory: self.descriptor(2 * index)?, text: self.string(2 * index + 1)? })
        } else {
            Some(Name { directory: Descriptor::WORKING_DIRECTORY, text: self.string(index)? })
        }
    }

    /// The argument that follows the first name.
    fn after_name(&self) -> Option<&'a str> {
        self.text(if self.is_at() { 2 } else { 1 })
    }

    fn found_nothing(&mut self) -> Option<()> {
        let is_lookup = ["open", "stat", "lstat", "fstatat", "newfstatat", "access", "faccessat"]
            .iter()
            .any(|start| self.call.name.starts_with(start));
        if is_lookup && let Some(name) = self.name(0) {
            self.kinds.push(Kind::Lookup { name, status: Status::Missing });
        }
        Some(())
    }

    fn open(&mut self, flags: &str) -> Option<Kind> {
        let has = |flag: &str| flags.split(['|', '=', ',', '}']).any(|word| word == flag);
        let mode = OpenMode {
            reads: !has("O_WRONLY"),
            writes: has("O_WRONLY") || has("O_RDWR"),
            creates: has("O_CREAT") || has("O_TRUNC"),
            is_direct: has("O_DIRECT"),
            is_sync: has("O_SYNC") || has("O_DSYNC"),
        };
        if has("O_TMPFILE") {
            return Some(Kind::OpenOther(self.opened()?));
        }
        let is_directory = has("O_DIRECTORY");
        Some(Kind::Open { name: self.name(0)?, opened: self.opened()?, mode, appends: has("O_APPEND"), is_directory })
    }

    fn transfer(&mut self, on: usize, is_write: bool, offset: Option<u64>, asked: u64, moved: u64) -> Option<Kind> {
        Some(Kind::Transfer { on: self.descriptor(on)?, is_write, offset, asked, moved })
    }

    /// A copy within the kernel reads one descriptor and writes another.
    fn copy(&mut self, from: (usize, usize), to: (usize, Option<usize>), moved: u64) -> Option<Kind> {
        let offset = |index: usize| unsigned(self.text(index)?.strip_prefix('[')?);
        let read_offset = offset(from.1);
        let write_offset = to.1.and_then(offset);
        let read = self.transfer(from.0, false, read_offset, moved, moved)?;
        self.kinds.push(read);
        self.transfer(to.0, true, write_offset, moved, moved)
    }

    fn pair(&mut self, index: usize) -> Option<[Descriptor; 2]> {
        let ends = array(self.text(index)?)?;
        Some([self.parse_descriptor(ends.first()?)?, self.parse_descriptor(ends.get(1)?)?])
    }

    fn rank(&self) -> Option<u32> {
        let variables = items(self.text(2)?.strip_prefix('[')?)?.0;
        let value = |name: &&str| {
            variables.iter().find_map(|variable| variable.strip_prefix('"')?.strip_prefix(*name)?.strip_prefix('='))
        };
        RANK_VARIABLES.iter().map(|names| &names.rank).find_map(value)?.strip_suffix('"')?.parse().ok()
    }

    fn succeeded(&mut self, result: u64) -> Option<()> {
        let name = self.call.name;
        let is_write = name.contains("write") || name.starts_with("send");
        let kind = match name {
            "open" | "openat" | "openat2" => self.open(self.after_name()?)?,
            "creat" => self.open("O_WRONLY|O_CREAT")?,
            "close" => Kind::Close(self.descriptor(0)?),
            "fcntl" | "fcntl64" if !self.text(1)?.starts_with("F_DUPFD") => return Some(()),
            "dup" | "dup2" | "dup3" | "fcntl" | "fcntl64" => {
                Kind::Duplicate { from: self.descriptor(0)?, to: self.opened()?.number }
            }
            "read" | "write" | "recvfrom" | "sendto" => self.transfer(0, is_write, None, self.number(2)?, result)?,
            "pread64" | "pwrite64" | "pread" | "pwrite" => {
                self.transfer(0, is_write, Some(self.number(3)?), self.number(2)?, result)?
            }
            "readv" | "writev" | "preadv" | "pwritev" | "preadv2" | "pwritev2" | "recvmsg" | "sendmsg" => {
                let asked = vector_bytes(self.text(1)?).unwrap_or(result);
                self.transfer(0, is_write, self.number(3), asked, result)?
            }
            "sendfile" | "sendfile64" => self.copy((1, 2), (0, None), result)?,
            "copy_file_range" | "splice" => self.copy((0, 1), (2, Some(3)), result)?,
            "lseek" => Kind::Seek { on: self.descriptor(0)?, to: SeekTo::Start(result) },
            "fsync" | "fdatasync" => Kind::Sync(self.descriptor(0)?),
            "ftruncate" | "ftruncate64" => Kind::Resize { on: self.descriptor(0)?, size: self.number(1)? },
            "fallocate" if self.text(1)? == "0" => {
                Kind::Resize { on: self.descriptor(0)?, size: self.number(2)?.saturating_add(self.number(3)?) }
            }
            "fstat" | "fstat64" => Kind::Inspect { on: self.descriptor(0)?, status: status(self.text(1)?) },
            "stat" | "lstat" | "stat64" | "lstat64" | "newfstatat" | "fstatat64" | "statx" => {
                let status = status(if name == "statx" { self.text(4)? } else { self.after_name()? });
                if self.is_at() && matches!(self.text(1)?, "\"\"" | "NULL") {
                    Kind::Inspect { on: self.descriptor(0)?, status }
                } else {
                    Kind::Lookup { name: self.name(0)?, status }
                }
            }
            "access" | "faccessat" | "faccessat2" => Kind::Lookup { name: self.name(0)?, status: Status::Other },
            "getdents" | "getdents64" => Kind::List(self.descriptor(0)?),
            "rename" | "renameat" | "renameat2" => Kind::Rename { from: self.name(0)?, to: self.name(1)? },
            "unlink" | "unlinkat" | "rmdir" => Kind::Remove(self.name(0)?),
            "mkdir" | "mkdirat" => Kind::MakeDirectory(self.name(0)?),
            "chdir" => Kind::ChangeDirectory(self.name(0)?),
            "fchdir" => Kind::ChangeDirectory(Name { directory: self.descriptor(0)?, text: self.names.id(".") }),
            // `-s` shortens this string, though it shortens no other path.
            "getcwd" if self.text(0)?.ends_with('"') => Kind::InDirectory(self.string(0)?),
            "mmap" if !self.text(3)?.contains("MAP_ANON") => Kind::Map {
                on: self.descriptor(4)?,
                address: Some(result),
                offset: self.number(5)?,
                length: self.number(1)?,
                is_writable: self.text(2)?.contains("PROT_WRITE") && self.text(3)?.contains("MAP_SHARED"),
            },
            "munmap" => Kind::Unmap { address: self.number(0).unwrap_or(0) },
            "madvise" => {
                let Some(advice) = advice(self.text(2)?) else { return Some(()) };
                Kind::AdviseMapping { address: self.number(0).unwrap_or(0), advice }
            }
            "fadvise64" | "fadvise64_64" => {
                let Some(advice) = advice(self.text(3)?) else { return Some(()) };
                Kind::Advise { on: self.descriptor(0)?, advice }
            }
            "pipe" | "pipe2" => {
                let Some(ends) = self.pair(0) else { return Some(()) };
                Kind::Pipe(ends)
            }
            "socketpair" => {
                let ends = self.pair(3).into_iter().flatten();
                self.kinds.extend(ends.map(|opened| Kind::Socket { opened, is_local: true }));
                return Some(());
            }
            "socket" => Kind::Socket { opened: self.opened()?, is_local: !self.text(0)?.contains("F_INET") },
            "accept" | "accept4" => Kind::Accept { on: self.descriptor(0)?, opened: self.opened()? },
            "memfd_create" => Kind::SharedMemory(self.opened()?),
            "eventfd" | "eventfd2" | "timerfd_create" | "signalfd" | "signalfd4" | "inotify_init1" => {
                Kind::OpenOther(self.opened()?)
            }
            "futex" if result > 0 && self.text(1)?.starts_with("FUTEX_WAKE") => Kind::Wake,
            "io_uring_setup" | "io_setup" => Kind::AsyncIo,
            "clone" | "clone3" | "fork" | "vfork" => Kind::Fork {
                child: result.try_into().ok()?,
                is_thread: self.call.arguments.iter().any(|argument| argument.contains("CLONE_THREAD")),
            },
            "execve" => {
                let program = self.string(0)?;
                self.kinds.push(Kind::Exec { program });
                let Some(rank) = self.rank() else { return Some(()) };
                Kind::Rank(rank)
            }
            _ => return Some(()),
        };
        self.kinds.push(kind);
        Some(())
    }
}
