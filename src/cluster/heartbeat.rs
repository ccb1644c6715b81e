//! Heartbeats between the first host and each other host. Unlike a collective call, they show which host is missing.

use std::time::{Duration, Instant};

use super::mpi::{Call, Mpi};
use crate::base::diagnostic::{Code, Diagnostic};

const INTERVAL: Duration = Duration::from_millis(100);
const MESSAGE_BYTES: usize = 2048;

/// The values of a message's first byte. `FAULT` is followed by the code, message and help, with a zero after each.
const ALIVE: u8 = 0;
const FAULT: u8 = 1;
const FAREWELL: u8 = 2;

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
            }
            if was_paused {
                peer.last_heard = now;
            }
            if peer.sending.map(|ticket| mpi.poll(ticket)).transpose()?.is_some_and(|ended| ended.is_some()) {
                peer.sending = None;
            }
            if peer.sending.is_none() && !peer.is_farewell_sent {
                let bytes = fault.map_or(vec![if is_leaving { FAREWELL } else { ALIVE }], encode);
                peer.is_farewell_sent = bytes[0] == FAREWELL;
                peer.sending = Some(mpi.start(Call::Send { to: peer.index, bytes })?);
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
