//! Signs of life between the first host and each other one. A collective cannot tell who is missing; these can.

use std::time::{Duration, Instant};

use super::mpi::{Call, Mpi};
use crate::base::diagnostic::{Code, Diagnostic};

const INTERVAL: Duration = Duration::from_millis(100);
const MESSAGE_BYTES: usize = 2048;

/// A message's first byte. That of a fault is followed by its code, message and help, with a zero after each.
const ALIVE: u8 = 0;
const FAULT: u8 = 1;
const FAREWELL: u8 = 2;

pub struct Pulse {
    peers: Vec<Peer>,
    next_beat: Instant,
}

struct Peer {
    index: usize,
    last_heard: Instant,
    /// `None` after its farewell.
    receiving: Option<u64>,
    sending: Option<u64>,
    was_bid_farewell: bool,
}

pub enum Trouble {
    Reported(Diagnostic),
    Silent(Vec<usize>),
}

impl Pulse {
    pub fn start(mpi: &mut dyn Mpi) -> Result<Self, String> {
        let ((own, count), now) = (mpi.place(), Instant::now());
        let peer = |index| {
            let receiving = Some(mpi.start(Call::Receive { from: index, len: MESSAGE_BYTES })?);
            Ok(Peer { index, last_heard: now, receiving, sending: None, was_bid_farewell: false })
        };
        let peers = if own == 0 { 1..count } else { 0..1 };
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
    pub fn has_parted(&self) -> bool {
        self.peers.iter().all(|peer| peer.was_bid_farewell && peer.receiving.or(peer.sending).is_none())
    }

    /// Listens and speaks, if that is due.
    pub fn beat(
        &mut self,
        mpi: &mut dyn Mpi,
        fault: Option<&Diagnostic>,
        is_leaving: bool,
        patience: Duration,
    ) -> Result<Option<Trouble>, String> {
        let (now, mut reported) = (Instant::now(), None);
        if now < self.next_beat {
            return Ok(None);
        }
        // After a pause of this process's own, the silence is not the others'.
        let was_paused = now - self.next_beat > patience / 2;
        self.next_beat = now + INTERVAL;
        for peer in &mut self.peers {
            while let Some(message) = peer.receiving.map(|ticket| mpi.poll(ticket)).transpose()?.flatten() {
                let next = Call::Receive { from: peer.index, len: MESSAGE_BYTES };
                (peer.last_heard, peer.receiving) =
                    (now, (message[0] != FAREWELL).then(|| mpi.start(next)).transpose()?);
                reported = reported.or((message[0] == FAULT).then(|| decode(&message[1..])));
            }
            if was_paused {
                peer.last_heard = now;
            }
            if peer.sending.map(|ticket| mpi.poll(ticket)).transpose()?.is_some_and(|ended| ended.is_some()) {
                peer.sending = None;
            }
            if peer.sending.is_none() && !peer.was_bid_farewell {
                let bytes = fault.map_or(vec![if is_leaving { FAREWELL } else { ALIVE }], encode);
                peer.was_bid_farewell = bytes[0] == FAREWELL;
                peer.sending = Some(mpi.start(Call::Send { to: peer.index, bytes })?);
            }
        }
        let silent: Vec<usize> =
            self.peers.iter().filter(|peer| now - peer.last_heard > patience).map(|peer| peer.index).collect();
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
