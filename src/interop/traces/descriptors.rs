//! What the descriptors of one process refer to.

use std::cell::Cell;
use std::collections::HashMap;
use std::rc::Rc;

use super::calls::NameId;
use crate::recording::FileId;

/// What a descriptor is open on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Target {
    File(FileId),
    Directory(FileId),
    /// A pipe's number, or 0 for a local socket.
    Pipe(u32),
    Network,
    SharedMemory,
    Other,
}

/// An open file description, which `dup` and `fork` share between descriptors.
pub struct Description {
    pub target: Target,
    /// The name that the tool showed for the descriptor. It differs from the file's path behind a symbolic link.
    pub shown: Cell<Option<NameId>>,
    pub appends: bool,
    /// A file's position. It is 1 in a directory that has been listed, and the size of shared memory.
    pub position: Cell<u64>,
    is_duplicated: Cell<bool>,
}

impl Description {
    pub fn new(target: Target, shown: Option<NameId>) -> Self {
        Self { target, shown: shown.into(), appends: false, position: 0.into(), is_duplicated: false.into() }
    }

    pub fn appending(self, appends: bool) -> Self {
        Self { appends, ..self }
    }
}

/// A process's descriptors. A clone is the table of a forked child.
#[derive(Clone, Default)]
pub struct Table(Rc<HashMap<i32, Rc<Description>>>);

impl Table {
    pub fn get(&self, number: i32) -> Option<Rc<Description>> {
        self.0.get(&number).cloned()
    }

    pub fn open(&mut self, number: i32, description: Description) -> Rc<Description> {
        let description = Rc::new(description);
        Rc::make_mut(&mut self.0).insert(number, description.clone());
        description
    }

    pub fn duplicate(&mut self, description: Rc<Description>, to: i32) {
        description.is_duplicated.set(true);
        Rc::make_mut(&mut self.0).insert(to, description);
    }

    /// Returns what the descriptor was open on, if the process has no duplicate of it.
    pub fn close(&mut self, number: i32) -> Option<Target> {
        let closed = Rc::make_mut(&mut self.0).remove(&number)?;
        let is_still_open = closed.is_duplicated.get() && self.0.values().any(|other| Rc::ptr_eq(other, &closed));
        (!is_still_open).then_some(closed.target)
    }
}
