//! Spreads the requests to one endpoint over all addresses of its host name, and leaves out the addresses that are
//! down.

use std::net::IpAddr;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use tokio::net::{TcpStream, lookup_host};
use tokio::time::timeout;

use super::fault::Cause;
use super::runtime::spawn;

/// Some names, such as AWS's, give new addresses without end.
const MAX_ADDRESSES: usize = 64;
/// Many appliances answer each lookup with another single address. So the first lookups go on until this many in a row
/// have brought nothing new, or until `MAX_DISCOVERY_TIME` has passed.
const REPEATED_ANSWERS: u32 = 8;
const MAX_DISCOVERY_TIME: Duration = Duration::from_secs(1);
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(10);
const PROBE_TIMEOUT: Duration = Duration::from_secs(2);
const CHECK_INTERVAL: Duration = Duration::from_secs(30);
/// The interval of checks after a connection has failed, and while an address is down.
const SHORT_CHECK_INTERVAL: Duration = Duration::from_secs(2);

/// Where one attempt goes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Server {
    /// The endpoint.
    pub url: String,
    /// This is `None` if the URL holds an IP address, or if a proxy or HDFS's library looks the name up.
    pub address: Option<IpAddr>,
    /// Servers with the same value here share one store's requests, so their latencies can be compared.
    pub store: String,
}

impl std::fmt::Display for Server {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self.address {
            Some(address) => write!(out, "{} ({address})", self.url),
            None => out.write_str(&self.url),
        }
    }
}

/// Gives each of several choices one turn in every round. Each round starts at another choice. In a fixed order, a
/// worker that alternates `HEAD` and `GET` would send every `GET` to the same one of two servers.
#[derive(Debug, Default)]
pub struct RoundRobin(AtomicU64);

impl RoundRobin {
    pub fn next(&self, choices: usize) -> usize {
        if choices == 1 {
            return 0;
        }
        let turn = self.0.fetch_add(1, Relaxed);
        let round = turn / choices as u64;
        let first = crc32fast::hash(&round.wrapping_mul(0x9e37_79b9_7f4a_7c15).to_le_bytes());
        ((turn + u64::from(first)) % choices as u64) as usize
    }
}

pub struct Endpoint {
    /// The server that is used while no address is known.
    by_name: Arc<Server>,
    /// The host name and the port, if wlrun looks the name up.
    host: Option<(String, u16)>,
    addresses: RwLock<Addresses>,
    turns: RoundRobin,
}

#[derive(Default)]
struct Addresses {
    up: Vec<Arc<Server>>,
    down: Arc<[IpAddr]>,
    /// Whether a connection has failed since the last check. The next check then also probes the addresses in `up`.
    has_failed: bool,
    /// This is `None` while a check runs.
    next_check: Option<Instant>,
}

/// The server for one attempt, and the endpoint's addresses that were down at that time.
pub struct Route {
    pub server: Arc<Server>,
    pub down: Arc<[IpAddr]>,
}

impl Endpoint {
    pub fn new(store: &str, url: &str, host: Option<(String, u16)>) -> Arc<Self> {
        let by_name = Arc::new(Server { url: url.into(), address: None, store: store.into() });
        Arc::new(Self { by_name, host, addresses: RwLock::default(), turns: RoundRobin::default() })
    }

    fn read(&self) -> RwLockReadGuard<'_, Addresses> {
        self.addresses.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn write(&self) -> RwLockWriteGuard<'_, Addresses> {
        self.addresses.write().unwrap_or_else(PoisonError::into_inner)
    }

    /// Picks the next address. A retry passes the server that has `failed`, and gets another if there is one.
    pub fn route(self: &Arc<Self>, failed: Option<&Server>) -> Route {
        let is_due = self.read().next_check.is_some_and(|time| time <= Instant::now());
        if is_due && self.write().next_check.take().is_some() {
            let endpoint = self.clone();
            spawn(async move { endpoint.check(1).await });
        }
        let Addresses { up, down, .. } = &*self.read();
        if up.is_empty() {
            return Route { server: self.by_name.clone(), down: down.clone() };
        }
        let after_failed = up.iter().position(|server| Some(&**server) == failed).map(|index| (index + 1) % up.len());
        let index = after_failed.unwrap_or_else(|| self.turns.next(up.len()));
        Route { server: up[index].clone(), down: down.clone() }
    }

    /// Takes an address out of use if it cannot be connected to. The last address always stays in use.
    pub fn note_failure(&self, server: &Server, cause: Cause) {
        if !matches!(cause, Cause::Refused | Cause::Unreachable | Cause::Timeout) {
            return;
        }
        let mut addresses = self.write();
        addresses.has_failed = true;
        addresses.next_check = addresses.next_check.map(|time| time.min(Instant::now() + SHORT_CHECK_INTERVAL));
        if cause != Cause::Timeout
            && addresses.up.len() > 1
            && let Some(index) = addresses.up.iter().position(|known| **known == *server)
        {
            addresses.up.remove(index);
            addresses.down = addresses.down.iter().copied().chain(server.address).collect();
        }
    }

    /// Finds the addresses, before the first request.
    pub async fn discover(&self) {
        self.check(REPEATED_ANSWERS).await;
    }

    /// Looks the name up, and probes the addresses that are new or in doubt. An address that works stays in use even if
    /// the name no longer gives it, as an open connection would.
    async fn check(&self, repeated_answers: u32) {
        let Some((name, port)) = &self.host else { return };
        let found = look_up(name, repeated_answers).await;
        let has_failed = std::mem::take(&mut self.write().has_failed);
        let in_use: Vec<IpAddr> = self.read().up.iter().filter_map(|server| server.address).collect();
        let mut candidates = in_use.clone();
        add_new(&mut candidates, self.read().down.iter().copied());
        add_new(&mut candidates, found.iter().copied());
        let is_up = async |address: IpAddr| {
            let is_trusted = candidates.len() == 1 || (!has_failed && in_use.contains(&address));
            is_trusted || matches!(timeout(PROBE_TIMEOUT, TcpStream::connect((address, *port))).await, Ok(Ok(_)))
        };
        let mut probes = Vec::new();
        for address in &candidates {
            probes.push(is_up(*address));
        }
        let answers = join_all(probes).await;
        let mut up: Vec<IpAddr> =
            candidates.iter().zip(answers).filter(|(_, is_up)| *is_up).map(|(address, _)| *address).collect();
        let is_all_down = up.is_empty();
        if is_all_down {
            // The requests then fail with the reason.
            up = if in_use.is_empty() { found.clone() } else { in_use.clone() };
        }
        // An address that is down is forgotten once the name no longer gives it.
        let down: Arc<[IpAddr]> = found.into_iter().filter(|address| !up.contains(address)).collect();
        let interval = if is_all_down || !down.is_empty() { SHORT_CHECK_INTERVAL } else { CHECK_INTERVAL };
        up.truncate(MAX_ADDRESSES);
        let server = |address| Arc::new(Server { address: Some(address), ..Server::clone(&self.by_name) });
        let mut addresses = self.write();
        addresses.up = up.into_iter().map(server).collect();
        addresses.down = down;
        addresses.next_check = Some(Instant::now() + interval);
    }
}

fn add_new(known: &mut Vec<IpAddr>, more: impl Iterator<Item = IpAddr>) {
    for address in more {
        if !known.contains(&address) {
            known.push(address);
        }
    }
}

/// Looks a name up until `repeated_answers` answers in a row have had no new address. A failure gives no address.
async fn look_up(name: &str, repeated_answers: u32) -> Vec<IpAddr> {
    // As in curl, every name under `localhost` is this machine.
    let name = if name.ends_with(".localhost") { "localhost" } else { name };
    let start = Instant::now();
    let mut found = Vec::new();
    let mut repeats = 0;
    while let Ok(Ok(answer)) = timeout(LOOKUP_TIMEOUT, lookup_host((name, 0))).await {
        let known = found.len();
        add_new(&mut found, answer.map(|socket| socket.ip()));
        repeats = if found.len() > known { 1 } else { repeats + 1 };
        if repeats >= repeated_answers || found.len() >= MAX_ADDRESSES || start.elapsed() > MAX_DISCOVERY_TIME {
            break;
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn alternating_requests_reach_both_servers() {
        let turns = RoundRobin::default();
        let rounds: Vec<[usize; 2]> = (0..1000).map(|_| [turns.next(2), turns.next(2)]).collect();
        assert!(rounds.iter().all(|[first, second]| first != second));
        assert!((400..600).contains(&rounds.iter().filter(|[first, _]| *first == 0).count()));
    }
}
