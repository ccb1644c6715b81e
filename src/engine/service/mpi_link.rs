//! The link between hosts. A piece is a note that announces it, followed by as many bytes as its samples have.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde::{Deserialize, Serialize};

use super::link::{Event, Link};
use super::message::{Message, Piece};
use crate::base::units::Nanos;
use crate::cluster::{Comm, Delivery, NOTE_BYTES, Port};
use crate::engine::epoch::Mailboxes;

#[derive(Serialize, Deserialize)]
enum Note {
    Message(Message),
    Piece(Piece),
}

pub struct MpiLink {
    comm: Comm,
    port: Port<Event>,
    mailboxes: Arc<Mailboxes>,
    first_worker_host: usize,
    ranks: u64,
    to_self: Vec<Message>,
    /// This is set once this host has entered the closing barrier, and becomes true when all hosts have.
    is_closed: Option<Arc<AtomicBool>>,
}

impl MpiLink {
    pub fn open(comm: &Comm, first_worker_host: usize, ranks: u64, mailboxes: &Arc<Mailboxes>) -> Self {
        let to_wake = mailboxes.clone();
        Self {
            comm: comm.clone(),
            port: Port::open(comm, move || to_wake.stepper.wake()),
            mailboxes: mailboxes.clone(),
            first_worker_host,
            ranks,
            to_self: Vec::new(),
            is_closed: None,
        }
    }

    fn send(&self, host: usize, note: &Note) {
        let mut bytes = [0; NOTE_BYTES];
        postcard::to_slice(note, &mut bytes).expect("a note has at most five numbers");
        self.port.send_note(host, bytes);
    }
}

impl Link for MpiLink {
    fn post(&mut self, message: Message) {
        match message {
            Message::ToMaster(_) if self.comm.index() == 0 => self.to_self.push(message),
            Message::ToMaster(_) => self.send(0, &Note::Message(message)),
            Message::ToWorker(worker, _) => {
                self.send(self.first_worker_host + worker as usize, &Note::Message(message))
            }
        }
    }

    fn transfer(&mut self, piece: Piece, _: Nanos) {
        let host = self.comm.host_of(piece.rank, self.ranks);
        self.send(host, &Note::Piece(piece));
        self.port.send_data(host, piece.bytes, Event::Sent(piece));
    }

    fn poll(&mut self, _: Nanos, events: &mut Vec<Event>) {
        events.extend(self.to_self.drain(..).map(Event::Message));
        for delivery in self.port.take_deliveries() {
            match delivery {
                Delivery::Done(event) => events.push(event),
                Delivery::Note(bytes) => match postcard::from_bytes(&bytes).expect("all hosts run the same version") {
                    Note::Message(message) => events.push(Event::Message(message)),
                    Note::Piece(piece) => {
                        let from = self.first_worker_host + piece.worker as usize;
                        self.port.receive_data(from, piece.bytes, Event::Arrived(piece));
                    }
                },
            }
        }
    }

    /// A send ends only when its receiver has it. So once every host has ended its sends, no message is under way.
    fn close(&mut self) -> bool {
        if !self.port.is_idle() {
            return false;
        }
        if let Some(is_closed) = &self.is_closed {
            return is_closed.load(Ordering::Acquire);
        }
        let is_closed = self.is_closed.insert(Arc::default()).clone();
        let mailboxes = self.mailboxes.clone();
        self.comm.post_all_reduce_max([0, 0], move |_| {
            is_closed.store(true, Ordering::Release);
            mailboxes.stepper.wake();
        });
        false
    }
}
