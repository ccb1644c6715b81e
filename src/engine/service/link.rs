//! The way between the parts of a service.

use super::message::{Message, Piece};
use crate::base::units::Nanos;

#[derive(Clone, Copy)]
pub enum Event {
    Message(Message),
    /// A piece has left one of this host's workers.
    Sent(Piece),
    /// A piece has reached one of this host's ranks.
    Arrived(Piece),
}

pub trait Link {
    fn post(&mut self, message: Message);

    fn transfer(&mut self, piece: Piece, now: Nanos);

    /// Appends what has happened by `now`. Messages from one sender keep their order.
    fn poll(&mut self, now: Nanos, events: &mut Vec<Event>);

    /// When `poll` next has something, if no other thread will say so.
    fn next_event(&self) -> Nanos {
        Nanos::MAX
    }

    /// Call this once this host sends nothing more. It returns true when no message is under way anywhere.
    fn close(&mut self) -> bool {
        true
    }
}
