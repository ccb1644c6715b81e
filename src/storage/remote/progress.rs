//! Tells whether an upload still moves bytes. An upload gets no answer until its end, so only its sender can tell.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

/// A client that sends one upload at a time can still have a second connection for a moment.
const MAX_CONNECTIONS: usize = 2;

/// The local and the remote port of the latest TCP connections of a client that sends one upload at a time.
#[derive(Debug, Default)]
pub struct Ports(Mutex<VecDeque<(u16, u16)>>);

impl Ports {
    pub fn add(&self, local: u16, remote: u16) {
        let mut ports = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        ports.push_front((local, remote));
        ports.truncate(MAX_CONNECTIONS);
    }

    /// The bytes that the kernel holds for these connections, because the server has not acknowledged them yet.
    fn queued_bytes(&self) -> u64 {
        let ports = self.0.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let tables = ["/proc/net/tcp", "/proc/net/tcp6"].map(|path| std::fs::read_to_string(path).unwrap_or_default());
        let sockets = tables.iter().flat_map(|table| table.lines()).filter_map(parse_socket);
        sockets.filter(|(pair, _)| ports.contains(pair)).map(|(_, queued)| queued).sum()
    }
}

/// Parses a line of `/proc/net/tcp` into the two ports and the length of the send queue.
fn parse_socket(line: &str) -> Option<((u16, u16), u64)> {
    let mut columns = line.split_whitespace().skip(1);
    let mut port = || u16::from_str_radix(columns.next()?.split_once(':')?.1, 16).ok();
    let ports = (port()?, port()?);
    Some((ports, u64::from_str_radix(columns.nth(1)?.split_once(':')?.0, 16).ok()?))
}

#[derive(Debug, Default)]
pub struct UploadProgress {
    /// The bytes that the HTTP client has taken from the body.
    taken: AtomicU64,
    ports: OnceLock<Arc<Ports>>,
}

impl UploadProgress {
    pub fn watch(&self, ports: Arc<Ports>) {
        _ = self.ports.set(ports);
    }

    pub fn add(&self, bytes: usize) {
        self.taken.fetch_add(bytes as u64, Relaxed);
    }

    /// A value that changes as long as the upload moves. The socket's buffer can hold several MB, which a slow link
    /// takes minutes to send, so the bytes in that buffer are part of the value.
    pub fn position(&self) -> (u64, u64) {
        (self.taken.load(Relaxed), self.ports.get().map_or(0, |ports| ports.queued_bytes()))
    }
}
