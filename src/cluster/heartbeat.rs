//! Heartbeats between the first host and each other host. Unlike a collective call, they show which host is missing.
//!
//! A heartbeat to the first host may carry a *bulletin*, which is a few bytes of news that need no answer.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::mpi::{Call, Mpi};
use crate::base::diagnostic::{Code, Diagnostic};

const INTERVAL: Duration = Duration::from_millis(100);
const MESSAGE_BYTES: usize = 4096;
pub const MAX_BULLETIN_BYTES: usize = MESSAGE_BYTES - 1;
/// While the first host does not take its messages, a host keeps at most this many bulletins for it.
const MAX_WAITING_BULLETINS: usize = 4096;

/// The values of a message's first byte. `FAULT` is followed by the code, message and help, with a zero after each.
const ALIVE: u8 = 0;
const FAULT: u8 = 1;
const FAREWELL: u8 = 2;
const BULLETIN: u8 = 3;

/// On the first host, the bulletins that have arrived. On any other host, the bulletins that wait to be sent.
#[derive(Default)]
pub struct Bulletins(Mutex<VecDeque<Vec<u8>>>);

impl Bulletins {
    pub fn queue(&self) -> MutexGuard<'_, VecDeque<Vec<u8>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn post(&self, bytes: Vec<u8>) {
        let mut queue = self.queue();
        if queue.len() < MAX_WAITING_BULLETINS && bytes.len() <= MAX_BULLETIN_BYTES {
            queue.push_back(bytes);
        }
    }
}

pub struct Heartbeat {
    peers: Vec<Peer>,
    next_beat: Instant,
}

struct Peer {
    index: usize,
    last_heard: Instant,
    /// The ticket of the pending receive, or `None` once the peer has said farewell.
    receiving: Option<u64>,
    sending: Option<u64>,
    is_farewell_sent: bool,
}

impl Peer {
    /// Whether the last message to the peer is on its way.
    fn has_sent(&mut self, mpi: &mut dyn Mpi) -> Result<bool, String> {
        if let Some(ticket) = self.sending
            && mpi.poll(ticket)?.is_some()
        {
            self.sending = None;
        }
        Ok(self.sending.is_none())
    }
}

pub enum Trouble {
    Reported(Diagnostic),
    Silent(Vec<usize>),
}

impl Heartbeat {
    pub fn start(mpi: &mut dyn Mpi) -> Result<Self, String> {
        let (this_host, count) = mpi.place();
        let now = Instant::now();
        let peer = |index| {
            let receiving = Some(mpi.start(Call::Receive { from: index, len: MESSAGE_BYTES })?);
            Ok(Peer { index, last_heard: now, receiving, sending: None, is_farewell_sent: false })
        };
        let peers = if this_host == 0 { 1..count } else { 0..1 };
        Ok(Self { peers: peers.map(peer).collect::<Result<_, String>>()?, next_beat: now })
    }

    pub fn until_next(&self) -> Duration {
        self.next_beat.saturating_duration_since(Instant::now())
    }

    /// Makes the next beat due now.
    pub fn hurry(&mut self) {
        self.next_beat = Instant::now();
    }

    /// Whether nothing is left to send or to receive.
    pub fn is_finished(&self) -> bool {
        self.peers.iter().all(|peer| peer.is_farewell_sent && peer.receiving.or(peer.sending).is_none())
    }

    /// Receives and sends heartbeats, if a beat is due.
    pub fn beat(
        &mut self,
        mpi: &mut dyn Mpi,
        fault: Option<&Diagnostic>,
        is_leaving: bool,
        timeout: Duration,
        bulletins: &Bulletins,
    ) -> Result<Option<Trouble>, String> {
        let now = Instant::now();
        let mut reported = None;
        if now < self.next_beat {
            return Ok(None);
        }
        // If this process was itself paused, the peers are not to blame for the silence.
        let was_paused = now - self.next_beat > timeout / 2;
        self.next_beat = now + INTERVAL;
        for peer in &mut self.peers {
            while let Some(message) = peer.receiving.map(|ticket| mpi.poll(ticket)).transpose()?.flatten() {
                let next = Call::Receive { from: peer.index, len: MESSAGE_BYTES };
                peer.last_heard = now;
                peer.receiving = (message[0] != FAREWELL).then(|| mpi.start(next)).transpose()?;
                reported = reported.or((message[0] == FAULT).then(|| decode(&message[1..])));
                if message[0] == BULLETIN {
                    bulletins.queue().push_back(message[1..].to_vec());
                }
            }
            if was_paused {
                peer.last_heard = now;
            }
            while peer.has_sent(mpi)? && !peer.is_farewell_sent {
                let bulletin = if peer.index == 0 && fault.is_none() { bulletins.queue().pop_front() } else { None };
                let bytes = match (fault, bulletin) {
                    (Some(fault), _) => encode(fault),
                    (_, Some(bulletin)) => [&[BULLETIN], &bulletin[..]].concat(),
                    _ => vec![if is_leaving { FAREWELL } else { ALIVE }],
                };
                peer.is_farewell_sent = bytes[0] == FAREWELL;
                let has_more = bytes[0] == BULLETIN && !bulletins.queue().is_empty();
                peer.sending = Some(mpi.start(Call::Send { to: peer.index, bytes })?);
                if !has_more {
                    break;
                }
            }
        }
        let silent: Vec<usize> =
            self.peers.iter().filter(|peer| now - peer.last_heard > timeout).map(|peer| peer.index).collect();
        Ok((!silent.is_empty()).then_some(Trouble::Silent(silent)).or(reported.map(Trouble::Reported)))
    }
}

fn encode(fault: &Diagnostic) -> Vec<u8> {
    let text = [fault.code.as_str(), &fault.message, fault.help.as_deref().unwrap_or_default()].join("\0");
    [FAULT].into_iter().chain(text.bytes()).take(MESSAGE_BYTES).collect()
}

fn decode(bytes: &[u8]) -> Diagnostic {
    let text = String::from_utf8_lossy(bytes);
    let mut parts = text.split('\0');
    let [code, message, help] = [(); 3].map(|()| parts.next().unwrap_or_default());
    let code = Code::ALL.iter().copied().find(|known| known.as_str() == code).unwrap_or(Code::HostLost);
    Diagnostic { help: (!help.is_empty()).then(|| help.into()), ..Diagnostic::new(code, message) }
}
