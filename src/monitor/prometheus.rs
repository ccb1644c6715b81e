//! Serves the records of a run in Prometheus's text format.

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use super::Observer;
use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::supervise::{self, TICK};
use crate::base::sync::locked;
use crate::result::LiveRecord;

/// A client that is silent for this long, or whose request is longer than this, is hung up on.
const TIMEOUT: Duration = Duration::from_secs(5);
const MAX_REQUEST_BYTES: u64 = 16 << 10;
const MAX_CLIENTS: usize = 16;

/// Each counter's name and description, and the amount that a record adds to it.
type Counter = (&'static str, &'static str, fn(&LiveRecord) -> u64);
const COUNTERS: [Counter; 4] = [
    ("bytes", "The payload that was moved.", |record| record.bytes),
    ("requests", "The requests that succeeded.", |record| record.requests),
    ("errors", "The operations that failed under on_error = count.", |record| record.errors),
    ("retries", "The attempts that a store's client repeated.", |record| record.retries),
];

/// Each gauge's name and description, and its value in a record.
type Gauge = (&'static str, &'static str, fn(&LiveRecord) -> Option<f64>);
const GAUGES: [Gauge; 7] = [
    ("bytes_per_second", "The throughput", |record| Some(record.bytes_per_second)),
    ("requests_per_second", "The rate of requests", |record| Some(record.requests_per_second)),
    ("latency_p50_seconds", "The median latency", |record| record.latency_p50),
    ("latency_p90_seconds", "The 90th percentile of the latency", |record| record.latency_p90),
    ("latency_p99_seconds", "The 99th percentile of the latency", |record| record.latency_p99),
    ("latency_max_seconds", "The longest latency", |record| record.latency_max),
    ("au", "The share of the time in which the accelerators computed", |record| record.au),
];

/// The server stops when this is dropped.
#[derive(Debug)]
pub struct Prometheus {
    pub address: SocketAddr,
    metrics: Arc<Mutex<Metrics>>,
}

#[derive(Debug, Default)]
struct Metrics {
    latest: Vec<LiveRecord>,
    /// The values of `COUNTERS`, by their labels.
    totals: BTreeMap<String, [u64; COUNTERS.len()]>,
}

impl Prometheus {
    /// Listens on `address` alone, which must name both a host and a port.
    pub fn serve(address: &str) -> Result<Self, Diagnostic> {
        let failed = |error: io::Error| {
            let help = if error.kind() == io::ErrorKind::AddrInUse {
                "choose another port"
            } else {
                "give one of this machine's addresses and a port, as in `127.0.0.1:9464`; `0.0.0.0:9464` serves everyone"
            };
            Diagnostic::new(Code::Usage, format!("`--prometheus` cannot listen on `{address}`: {error}")).help(help)
        };
        let listener = TcpListener::bind(address).map_err(failed)?;
        listener.set_nonblocking(true).map_err(failed)?;
        let server = Self { address: listener.local_addr().map_err(failed)?, metrics: Arc::default() };
        let metrics = Arc::downgrade(&server.metrics);
        supervise::spawn("wlrun-metrics", move || accept_all(&listener, &metrics))?;
        Ok(server)
    }
}

impl Observer for Prometheus {
    fn observe(&self, records: &[LiveRecord]) {
        let mut metrics = locked(&self.metrics);
        metrics.latest = records.to_vec();
        for record in records {
            let totals = metrics.totals.entry(labels(record)).or_default();
            totals.iter_mut().zip(COUNTERS).for_each(|(total, (.., amount))| *total += amount(record));
        }
    }

    /// A gauge must not outlive its run.
    fn flush(&self) -> Option<String> {
        locked(&self.metrics).latest.clear();
        None
    }
}

/// Names from the language have no character that a label would have to escape.
fn labels(record: &LiveRecord) -> String {
    format!("{{workload=\"{}\",phase=\"{}\"}}", record.workload, record.phase)
}

impl Metrics {
    fn text(&self) -> String {
        let mut text = String::new();
        let mut family = |name: &str, kind: &str, help: &str, samples: Vec<(String, f64)>| {
            _ = writeln!(text, "# HELP wlrun_{name} {help}\n# TYPE wlrun_{name} {kind}");
            samples.iter().for_each(|(labels, value)| _ = writeln!(text, "wlrun_{name}{labels} {value}"));
        };
        let version = format!("{{version=\"{}\"}}", env!("CARGO_PKG_VERSION"));
        family("build_info", "gauge", "The version of wlrun.", vec![(version, 1.0)]);
        for (name, help, value) in GAUGES {
            let samples = self.latest.iter().filter_map(|record| Some((labels(record), value(record)?)));
            family(name, "gauge", &format!("{help}, in the last second."), samples.collect());
        }
        for (index, (name, help, _)) in COUNTERS.into_iter().enumerate() {
            let samples = self.totals.iter().map(|(labels, totals)| (labels.clone(), totals[index] as f64));
            family(&format!("{name}_total"), "counter", help, samples.collect());
        }
        text
    }
}

fn accept_all(listener: &TcpListener, metrics: &Weak<Mutex<Metrics>>) {
    while metrics.strong_count() > 0 {
        // Each client's thread holds one weak reference.
        let accepted = (metrics.weak_count() <= MAX_CLIENTS).then(|| listener.accept().ok()).flatten();
        let Some((client, _)) = accepted else {
            std::thread::sleep(TICK);
            continue;
        };
        let metrics = metrics.clone();
        _ = supervise::spawn("wlrun-metrics", move || _ = answer(&client, &metrics));
    }
}

fn answer(mut client: &TcpStream, metrics: &Weak<Mutex<Metrics>>) -> io::Result<()> {
    client.set_nonblocking(false)?;
    client.set_read_timeout(Some(TIMEOUT))?;
    client.set_write_timeout(Some(TIMEOUT))?;
    let mut lines = BufReader::new(client.take(MAX_REQUEST_BYTES)).lines();
    let request = lines.next().transpose()?.unwrap_or_default();
    while lines.next().transpose()?.is_some_and(|header| !header.is_empty()) {}
    let mut words = request.split([' ', '?']);
    let (status, body) = match (words.next(), words.next(), metrics.upgrade()) {
        (Some("GET"), Some("/metrics" | "/"), Some(metrics)) => ("200 OK", locked(&metrics).text()),
        _ => ("404 Not Found", "wlrun answers only GET /metrics\n".into()),
    };
    let headers =
        format!("Content-Type: text/plain; version=0.0.4\r\nContent-Length: {}\r\nConnection: close", body.len());
    client.write_all(format!("HTTP/1.1 {status}\r\n{headers}\r\n\r\n{body}").as_bytes())
}
