//! Where and how a command runs.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use crate::base::supervise::Cancel;
use crate::cluster::Comm;
use crate::compiler::{Disk, Error};
use crate::engine::Engine;
use crate::lang::check::{self, Program};
pub use crate::lang::spec::DEFAULT_DATA;
use crate::lang::spec::Device;
use crate::monitor::{LiveFile, Observer, Prometheus};
use crate::result::Progress;
use crate::run::{Session, simulate};

/// Where and how to run. The methods match the flags of `wlrun exec`.
#[derive(Clone, Debug)]
pub struct RunOptions {
    pub(super) data: PathBuf,
    pub(super) phases: Vec<String>,
    pub(super) engine: Engine,
    pub(super) cancel: Cancel,
    pub(super) comm: Comm,
    pub(super) traces: bool,
    pub(super) out: Option<PathBuf>,
    pub(super) saves_dlio_summary: bool,
    pub(super) label: Option<String>,
    pub(super) observers: Vec<Arc<dyn Observer>>,
    /// If this is set, the run is simulated, and nothing is read or written.
    pub(super) simulation: Option<Simulation>,
}

/// The model of the storage that a simulated run uses.
#[derive(Clone, Debug, Default)]
pub struct Simulation {
    /// The device that is simulated for storage that declares no limits.
    pub(super) usual: Option<Device>,
}

impl Simulation {
    /// `storage` is a source whose last `storage` block gives the limits for storage that declares none.
    pub fn new(storage: Option<&Path>) -> Result<Self, Error> {
        let Some(path) = storage else { return Ok(Self::default()) };
        let node = check::storage_alone(&Program::load(path, &Disk)).map_err(Error::all)?;
        Ok(Self { usual: Some(check::device(&node).ok_or_else(|| Error::one(simulate::no_figures(&node, "")))?) })
    }
}

impl RunOptions {
    /// Runs every phase, with the datasets under `data` unless they name their own storage. `data` may be a URL such as
    /// `s3://bucket/prefix`.
    pub fn new(data: impl Into<PathBuf>) -> Self {
        Self {
            data: data.into(),
            phases: Vec::new(),
            engine: Engine::Auto,
            cancel: Cancel::default(),
            comm: Comm::default(),
            traces: false,
            out: None,
            saves_dlio_summary: false,
            label: None,
            observers: Vec::new(),
            simulation: None,
        }
    }

    /// Limits the run to this phase. Call it again to add more phases.
    #[must_use]
    pub fn phase(mut self, name: impl Into<String>) -> Self {
        self.phases.push(name.into());
        self
    }

    /// Chooses how requests reach the kernel.
    #[must_use]
    pub fn engine(mut self, engine: Engine) -> Self {
        self.engine = engine;
        self
    }

    /// Runs on a virtual clock against a model of the storage, as `wlrun simulate` does.
    #[must_use]
    pub fn simulate(mut self, simulation: Simulation) -> Self {
        self.simulation = Some(simulation);
        self
    }

    /// Saves results in this directory instead of a new one in `wl-results`. Only the methods that save use it.
    #[must_use]
    pub fn out(mut self, directory: impl Into<PathBuf>) -> Self {
        self.out = Some(directory.into());
        self
    }

    /// Whether to save `trace.json` too, with the first requests and steps.
    #[must_use]
    pub fn trace(mut self, is_wanted: bool) -> Self {
        self.traces = is_wanted;
        self
    }

    /// Whether to save a `summary.json` in the shape of DLIO's too.
    #[must_use]
    pub fn dlio_summary(mut self, is_wanted: bool) -> Self {
        self.saves_dlio_summary = is_wanted;
        self
    }

    /// Gives the result a name for what was tested, such as `Array B, firmware 7.2`.
    #[must_use]
    pub fn label(mut self, text: impl Into<String>) -> Self {
        self.label = Some(text.into());
        self
    }

    /// Opens a file that gets a `LiveRecord` each second. Its extension is `.jsonl` or `.csv`.
    pub fn live(mut self, path: impl AsRef<Path>) -> Result<Self, Error> {
        self.observers.push(Arc::new(LiveFile::open(path.as_ref())?));
        Ok(self)
    }

    /// Serves the same records to Prometheus until the options are dropped, and returns the address that it listens on.
    pub fn prometheus(mut self, address: &str) -> Result<(Self, SocketAddr), Error> {
        let server = Prometheus::serve(address)?;
        let address = server.address;
        self.observers.push(Arc::new(server));
        Ok((self, address))
    }

    /// `data` is the options' location, once it has been checked.
    pub(super) fn session<'a>(&'a self, data: &'a Path, progress: &'a mut dyn FnMut(&Progress)) -> Session<'a> {
        Session { data, comm: &self.comm, cancel: &self.cancel, progress }
    }

    /// Setting `flag` ends the run within a second, as `Status::Interrupted`.
    #[must_use]
    pub fn cancel_on(mut self, flag: Arc<AtomicBool>) -> Self {
        self.cancel = Cancel(flag);
        self
    }
}
