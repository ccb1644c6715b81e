//! The link within one process. Messages take no time, and pieces take the time that a model of the network gives.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::link::{Event, Link};
use super::message::{Message, Piece};
use crate::base::units::Nanos;

/// The limits between workers and ranks, in bytes a second. The default has none, and so moves a piece at once.
#[derive(Clone, Copy, Default)]
pub struct LinkModel {
    pub worker_link: Option<f64>,
    /// What one trainer can receive, by its link and by its cores.
    pub trainer: Option<f64>,
    pub trainers: u64,
}

pub struct LocalLink {
    model: LinkModel,
    ranks: u64,
    messages: Vec<Message>,
    /// The time at which each worker's link, and each trainer, is next free. Each serves its pieces in turn.
    workers: Vec<f64>,
    trainers: Vec<f64>,
    under_way: BinaryHeap<Reverse<(Nanos, Piece)>>,
}

impl LocalLink {
    pub fn new(model: LinkModel, workers: u64, ranks: u64) -> Self {
        Self {
            model,
            ranks,
            messages: Vec::new(),
            workers: vec![0.0; workers as usize],
            trainers: vec![0.0; model.trainers.max(1) as usize],
            under_way: BinaryHeap::new(),
        }
    }
}

impl Link for LocalLink {
    fn post(&mut self, message: Message) {
        self.messages.push(message);
    }

    fn transfer(&mut self, piece: Piece, now: Nanos) {
        let pass = |free_at: &mut f64, rate: Option<f64>| {
            let Some(rate) = rate else { return now };
            *free_at = free_at.max(now.as_f64()) + piece.bytes as f64 * 1e9 / rate;
            Nanos::round(*free_at)
        };
        let trainer = (piece.rank * self.trainers.len() as u64 / self.ranks) as usize;
        let sent = pass(&mut self.workers[piece.worker as usize], self.model.worker_link);
        let received = pass(&mut self.trainers[trainer], self.model.trainer);
        self.under_way.push(Reverse((sent.max(received), piece)));
    }

    fn poll(&mut self, now: Nanos, events: &mut Vec<Event>) {
        events.extend(self.messages.drain(..).map(Event::Message));
        while let Some(&Reverse((_, piece))) = self.under_way.peek().filter(|next| next.0.0 <= now) {
            self.under_way.pop();
            events.extend([Event::Sent(piece), Event::Arrived(piece)]);
        }
    }

    fn next_event(&self) -> Nanos {
        self.under_way.peek().map_or(Nanos::MAX, |next| next.0.0)
    }
}
