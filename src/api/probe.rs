//! Measures a location with a few short workloads, and gives its `storage` block.

use std::path::Path;

use super::options::RunOptions;
use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::supervise::{self, Cancel};
use crate::base::{human, os};
use crate::compiler::{Compiler, Error, Workload};
use crate::dataset;
use crate::lang::expr::Value;
use crate::lang::spec::{self, Connection, Scheme};
use crate::result::{PROBE_SCHEMA, PhaseResult, Probed, Progress, RunResult, Status, Warning};
use crate::run::Session;
use crate::storage::Location;

/// The name of a probe's folder is this prefix and a process ID.
const FOLDER_PREFIX: &str = "wlrun-probe-";
const FILE: u64 = 16 << 20;
const MAX_WRITTEN: u64 = 8 << 30;
const MAX_READ: u64 = 2 << 30;
/// The probe reads as much data as the storage can write in this many seconds.
const GENERATION: f64 = 5.0;
const SMALL_REQUEST: f64 = 4096.0;

const WRITES: &str = "phase write { write = data; workers = 4; duration = 5 s; IO }";
const READS: &str = "
    let small = data | blocks(4 KiB) | draw(1e9)
    phase bandwidth { read = data | blocks(8 MiB); workers = 16; epochs = unlimited; duration = 6 s; IO }
    phase iops { read = small; workers = 64; duration = 5 s; IO }
    phase latency { read = small; duration = 2 s; IO }
    phase opens { read = small; open = per_unit; duration = 1 s; IO }";

struct Prober<'a, 's> {
    session: &'a mut Session<'s>,
    io: &'static str,
}

impl Prober<'_, '_> {
    /// Runs `phases` on a new dataset, and removes its files even if the run fails.
    fn run(&mut self, files: u64, phases: &str) -> Result<RunResult, Error> {
        let Session { data, comm, cancel, progress } = self.session;
        let folder = format!("{FOLDER_PREFIX}{}", std::process::id());
        let workload = compile(&folder, files, &phases.replace("IO", self.io))?;
        let mut show = |update: &Progress| {
            progress(&Progress { activity: format!("probing: {}", update.activity), ..update.clone() })
        };
        let ran = workload.measure(&RunOptions::new(*data).cancel_on(cancel.0.clone()), &mut show);
        let mut session = Session { data, comm, cancel: &Cancel::default(), progress: *progress };
        let cleaned = supervise::clean_up("removing the probe's files", || clean(&workload, &mut session));
        match ran? {
            run if run.errors.is_empty() => cleaned.map(|()| run),
            run => Err(Error::all(run.errors.into_iter().map(|finding| finding.diagnostic).collect())),
        }
    }
}

fn compile(folder: &str, files: u64, phases: &str) -> Result<Workload, Error> {
    let dataset = format!("format = raw; files = {files}; file_size = {FILE} B; path = \"{folder}\"");
    Compiler::new().compile_text("the probe", &format!("workload probe {{ dataset data {{ {dataset} }}\n{phases} }}"))
}

fn clean(workload: &Workload, session: &mut Session) -> Result<(), Error> {
    let spec = workload.as_found(session.data, None)?;
    session.run_data_command(&spec, |session| session.clean(&spec, &mut Vec::new())).map(drop).map_err(Error::one)
}

/// Removes the data of probes that were killed. The data of a running probe is locked, and stays.
fn clean_earlier(session: &mut Session) -> Result<(), Error> {
    let location = Location::reach(session.data.into(), &Connection::default()).map_err(Error::one)?;
    let is_probes = |name: &&String| name.strip_prefix(FOLDER_PREFIX).is_some_and(|id| id.parse::<u32>().is_ok());
    for folder in location.names().unwrap_or_default().iter().filter(is_probes) {
        if !location.join(folder).path.is_symlink() {
            _ = clean(&compile(folder, 1, "")?, session);
        }
    }
    Ok(())
}

/// Rounds to three digits, since more would only be noise.
fn rounded(value: f64) -> String {
    human::figure(value).replace(',', "_")
}

/// Measures the options' location in under a minute, and removes the files that it wrote for that.
pub fn probe(options: &RunOptions, mut progress: impl FnMut(&Progress)) -> Result<Probed, Error> {
    let data = spec::location(&options.data)?;
    let session = &mut options.session(&data, &mut progress);
    clean_earlier(session)?;
    let is_remote = Scheme::of(session.data).is_some();
    let room = dataset::free_bytes(session.data).map_or(u64::MAX, |free| free / 2);
    let url = spec::absolute(session.data).display().to_string();
    let mut warnings = Vec::new();
    let most = (room.min(MAX_WRITTEN) / FILE).max(1);
    let mut prober = Prober { session, io: if is_remote { "" } else { "io = direct" } };
    let written = match prober.run(most, WRITES) {
        Err(error) if error.findings()[0].diagnostic.code == Code::EngineUnavailable && !is_remote => {
            let message =
                "the probe: there is no direct I/O here, so the page cache flatters `iops` and `latency`".into();
            warnings.push(Warning { code: "cached".into(), message, phase: String::new(), job: None });
            prober.io = "";
            prober.run(most, WRITES)
        }
        written => written,
    };
    let nothing = |phase: &PhaseResult| {
        Error::one(Diagnostic::new(Code::Io, format!("{url} moved nothing in the probe's `{}` phase", phase.name)))
    };
    let rate = |phase: &PhaseResult| phase.bytes_per_second.filter(|rate| *rate > 0.0).ok_or_else(|| nothing(phase));
    let write_bandwidth = rate(&written?.phases[0])?;
    let read = prober.run(((write_bandwidth * GENERATION) as u64).min(MAX_READ).div_ceil(FILE).min(most), READS)?;
    let [large, small, single, opens] = [0, 1, 2, 3].map(|index| &read.phases[index]);
    let bandwidth = rate(large)?;
    let iops = rate(small)?.max(rate(single)?) / SMALL_REQUEST;
    // If a single reader already reaches the IOPS limit, its mean time shows that limit, so the median is used instead.
    let alone = rate(single)? / SMALL_REQUEST;
    let times = single.latency.as_ref().ok_or_else(|| nothing(single))?;
    let latency = ((if alone > 0.8 * iops { times.p50 } else { 1.0 / alone }) - SMALL_REQUEST / bandwidth).max(0.0);
    let open_latency = opens.open_latency.as_ref().map_or(0.0, |latency| latency.mean);
    warnings.extend(
        read.warnings.iter().filter(|warning| ["bandwidth", "iops"].contains(&warning.phase.as_str())).cloned(),
    );
    let time = |seconds: f64| format!("{} us", rounded(seconds * 1e6));
    let lines = [
        ("url", Value::Text(url.as_str().into()).to_string()),
        ("bandwidth", human::bandwidth(bandwidth)),
        ("write_bandwidth", human::bandwidth(write_bandwidth)),
        ("iops", rounded(iops)),
        ("latency", time(latency)),
        ("open_latency", time(open_latency)),
    ];
    // A window of one page is the same as no read-ahead.
    let read_ahead = os::read_ahead_bytes(prober.session.data).map(|bytes| bytes.clamp(4096, spec::MAX_REQUEST));
    let read_ahead_line = read_ahead.map(|bytes| ("read_ahead", format!("{} KiB", bytes >> 10)));
    let fields: String =
        lines.iter().chain(&read_ahead_line).map(|(name, value)| format!("  {name} = {value}\n")).collect();
    let block = format!(
        "# As `wlrun probe` measured it from one host.\nstorage {} {{\n{fields}}}\n",
        name_of(prober.session.data)
    );
    Ok(Probed {
        schema: PROBE_SCHEMA,
        status: Status::Complete,
        url,
        bandwidth,
        write_bandwidth,
        iops,
        latency,
        open_latency,
        read_ahead,
        block,
        warnings,
    })
}

fn name_of(location: &Path) -> String {
    crate::interop::identifier(
        &spec::absolute(location).file_name().map_or("probed".into(), |name| name.to_string_lossy()),
    )
}
