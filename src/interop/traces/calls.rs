//! The calls of a trace as its tool logged them, with descriptors and relative names. `replay` turns them into events.

use std::collections::HashMap;
use std::rc::Rc;

use crate::base::units::Nanos;
use crate::recording::{Advice, Channel, MAX_EVENTS, OpenMode};

/// An index into [`Names`].
pub type NameId = u32;

/// One call that matters to the model.
#[derive(Clone, Copy, Debug)]
pub struct Call {
    /// Sorts the calls into the order in which they took effect.
    pub order: u64,
    pub start: Nanos,
    pub duration: Nanos,
    /// strace tells only the thread.
    pub pid: Option<u32>,
    pub tid: u32,
    pub kind: Kind,
}

/// A descriptor, with the name that the tool showed beside it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Descriptor {
    pub number: i32,
    pub shown: Option<NameId>,
}

impl Descriptor {
    /// `AT_FDCWD`.
    pub const WORKING_DIRECTORY: Self = Self { number: -100, shown: None };
}

/// A name, and the directory in which a relative name starts.
#[derive(Clone, Copy, Debug)]
pub struct Name {
    pub directory: Descriptor,
    pub text: NameId,
}

/// What `stat` told about a file.
#[derive(Clone, Copy, Debug)]
pub enum Status {
    Missing,
    File { size: Option<u64> },
    Directory,
    Other,
}

/// What a call did. Failed calls are left out, except for lookups.
#[derive(Clone, Copy, Debug)]
pub enum Kind {
    Open {
        name: Name,
        opened: Descriptor,
        mode: OpenMode,
        appends: bool,
        is_directory: bool,
    },
    Close(Descriptor),
    Duplicate {
        from: Descriptor,
        to: i32,
    },
    /// Without an offset, the transfer starts at the descriptor's position.
    Transfer {
        on: Descriptor,
        is_write: bool,
        offset: Option<u64>,
        asked: u64,
        moved: u64,
    },
    Seek {
        on: Descriptor,
        to: SeekTo,
    },
    Sync(Descriptor),
    Resize {
        on: Descriptor,
        size: u64,
    },
    Lookup {
        name: Name,
        status: Status,
    },
    Inspect {
        on: Descriptor,
        status: Status,
    },
    List(Descriptor),
    ListNamed(Name),
    Rename {
        from: Name,
        to: Name,
    },
    Remove(Name),
    MakeDirectory(Name),
    ChangeDirectory(Name),
    /// The call told the working directory.
    InDirectory(NameId),
    Map {
        on: Descriptor,
        address: Option<u64>,
        offset: u64,
        length: u64,
        is_writable: bool,
    },
    Unmap {
        address: u64,
    },
    AdviseMapping {
        address: u64,
        advice: Advice,
    },
    Advise {
        on: Descriptor,
        advice: Advice,
    },
    Pipe([Descriptor; 2]),
    Socket {
        opened: Descriptor,
        is_local: bool,
    },
    Accept {
        on: Descriptor,
        opened: Descriptor,
    },
    SharedMemory(Descriptor),
    /// The call opened something whose bytes are no I/O, such as an eventfd.
    OpenOther(Descriptor),
    Wait(Channel),
    Wake,
    AsyncIo,
    Fork {
        child: u32,
        is_thread: bool,
    },
    Exec {
        program: NameId,
    },
    /// The process told the path of its program.
    Program(NameId),
    Rank(u32),
    Step,
    /// The thread ended.
    Exit,
}

impl Kind {
    /// Such a call takes effect at its end, since another thread may close the same number while it runs.
    pub fn makes_descriptor(&self) -> bool {
        use Kind::*;
        matches!(
            self,
            Open { .. } | Duplicate { .. } | Pipe(_) | Socket { .. } | Accept { .. } | SharedMemory(_) | OpenOther(_)
        )
    }
}

/// Where a seek went.
#[derive(Clone, Copy, Debug)]
pub enum SeekTo {
    Start(u64),
    Current(i64),
    End(i64),
}

/// Keeps each name once.
#[derive(Default)]
pub struct Names {
    texts: Vec<Rc<str>>,
    ids: HashMap<Rc<str>, NameId>,
}

impl Names {
    pub fn id(&mut self, text: &str) -> NameId {
        if let Some(&id) = self.ids.get(text) {
            return id;
        }
        let id = self.texts.len() as NameId;
        let text: Rc<str> = text.into();
        self.texts.push(text.clone());
        self.ids.insert(text, id);
        id
    }

    /// Gives a name that stood in for another its real text.
    pub fn rename(&mut self, id: NameId, text: &str) {
        self.texts[id as usize] = text.into();
    }

    pub fn text(&self, id: NameId) -> &str {
        &self.texts[id as usize]
    }
}

/// The earliest calls of processes whose ids cannot clash.
#[derive(Default)]
pub struct Calls {
    list: Vec<Call>,
    /// The order of the first call that was left out.
    cut_at: Option<u64>,
}

impl Calls {
    pub fn push(&mut self, call: Call) {
        if self.wants(call.order) {
            self.list.push(call);
        }
        if self.list.len() >= MAX_EVENTS + MAX_EVENTS / 4 {
            self.keep_earliest();
        }
    }

    pub fn wants(&self, order: u64) -> bool {
        self.cut_at.is_none_or(|cut_at| order < cut_at)
    }

    fn keep_earliest(&mut self) {
        self.list.sort_by_key(|call| call.order);
        if let Some(first_left_out) = self.list.get(MAX_EVENTS) {
            self.cut_at = Some(first_left_out.order);
            self.list.truncate(MAX_EVENTS);
        }
    }

    /// The calls in order, and whether later calls were left out.
    pub fn sorted(mut self) -> (Vec<Call>, bool) {
        self.keep_earliest();
        (self.list, self.cut_at.is_some())
    }
}
