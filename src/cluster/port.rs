//! Messages from one host to another: short notes, and data of which only the length matters.
//!
//! Notes from one host to another arrive in the order in which they were sent. So does data, which the receiver must
//! ask for by its length.

use std::sync::atomic::{AtomicUsize, Ordering::AcqRel, Ordering::Acquire};
use std::sync::{Arc, Mutex, PoisonError};

use super::mpi::{Call, MAX_DATA_BYTES, Note};
use super::progress::Request;
use super::{Comm, World};

/// What has happened on a port. `T` is the value that the caller passed with its data.
pub enum Delivery<T> {
    Note(Note),
    Done(T),
}

/// A host's end of a channel. A host has at most one open port on a channel.
pub struct Port<T> {
    world: Arc<World>,
    channel: usize,
    shared: Arc<Shared<T>>,
}

struct Shared<T> {
    deliveries: Mutex<Vec<Delivery<T>>>,
    /// The sends and receives that have not ended.
    unfinished: AtomicUsize,
    wake: Box<dyn Fn() + Send + Sync>,
}

impl<T> Shared<T> {
    fn deliver(&self, delivery: Delivery<T>) {
        self.deliveries.lock().unwrap_or_else(PoisonError::into_inner).push(delivery);
        (self.wake)();
    }

    fn end_call(&self) {
        if self.unfinished.fetch_sub(1, AcqRel) == 1 {
            (self.wake)();
        }
    }
}

impl<T: Copy + Send + 'static> Port<T> {
    /// `wake` is called on another thread after each delivery, and when the port becomes idle. `comm` must have MPI.
    pub fn open(comm: &Comm, wake: impl Fn() + Send + Sync + 'static) -> Self {
        let world = comm.world.clone().expect("only several hosts need a port");
        let shared = Arc::new(Shared { deliveries: Mutex::default(), unfinished: 0.into(), wake: Box::new(wake) });
        let listening = shared.clone();
        let listener = Box::new(move |note| listening.deliver(Delivery::Note(note)));
        _ = world.requests.send(Request::Listen(comm.channel, Some(listener)));
        Self { world, channel: comm.channel, shared }
    }

    pub fn send_note(&self, to: usize, note: Note) {
        self.start(Call::SendNote { channel: self.channel, to, note }, |_| {});
    }

    pub fn send_data(&self, to: usize, len: u64, done: T) {
        self.transfer(len, done, |len| Call::SendData { channel: self.channel, to, len });
    }

    pub fn receive_data(&self, from: usize, len: u64, done: T) {
        self.transfer(len, done, |len| Call::ReceiveData { channel: self.channel, from, len });
    }

    /// Cuts the data into messages, and delivers `done` after the last of them has ended.
    fn transfer(&self, len: u64, done: T, call: impl Fn(usize) -> Call) {
        let len = len as usize;
        let messages = len.div_ceil(MAX_DATA_BYTES).max(1);
        let left = Arc::new(AtomicUsize::new(messages));
        for offset in (0..messages).map(|index| index * MAX_DATA_BYTES) {
            let left = left.clone();
            self.start(call((len - offset).min(MAX_DATA_BYTES)), move |shared| {
                if left.fetch_sub(1, AcqRel) == 1 {
                    shared.deliver(Delivery::Done(done));
                }
            });
        }
    }

    fn start(&self, call: Call, then: impl FnOnce(&Shared<T>) + Send + 'static) {
        let shared = self.shared.clone();
        shared.unfinished.fetch_add(1, AcqRel);
        let reply = move |_| {
            then(&shared);
            shared.end_call();
        };
        _ = self.world.requests.send(Request::Call(call, Box::new(reply)));
    }

    pub fn take_deliveries(&self) -> Vec<Delivery<T>> {
        std::mem::take(&mut self.shared.deliveries.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// Whether all that this host has sent has reached its receivers, and all data that it has asked for is here.
    pub fn is_idle(&self) -> bool {
        self.shared.unfinished.load(Acquire) == 0
    }
}

impl<T> Drop for Port<T> {
    fn drop(&mut self) {
        _ = self.world.requests.send(Request::Listen(self.channel, None));
    }
}
