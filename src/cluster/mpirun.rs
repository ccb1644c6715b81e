//! Starts wlrun on a list of hosts, through the `mpirun` that is installed.

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use super::libraries::program_directories;
use crate::base::diagnostic::{Code, Diagnostic};

const MAX_PROCESSES: u64 = 1 << 20;
/// The variables that lead to a store, or that wlrun and its libraries read. An entry that ends in `_` is a prefix.
const PASSED_VARIABLES: [&str; 22] = [
    "AWS_",
    "AZURE_",
    "GOOGLE_",
    "CLOUDSDK_",
    "GCE_METADATA_",
    "STORAGE_EMULATOR_HOST",
    "HADOOP_",
    "HDFS_",
    "KRB5_",
    "KRB5CCNAME",
    "SSL_CERT_",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "ALL_PROXY",
    "NO_PROXY",
    "WLRUN_",
    "CUFILE_",
    "LD_LIBRARY_PATH",
    "XDG_CACHE_HOME",
    "NO_COLOR",
    "UCX_",
    "FI_",
];

/// Machines in the order in which they were first named, each with its number of processes.
#[derive(Debug, Default)]
pub struct HostList(Vec<(String, u64)>);

impl HostList {
    /// Adds `name`, `name:4` or `name slots=4`. The error says what is wrong with the entry.
    pub fn add(&mut self, entry: &str) -> Result<(), String> {
        let mut words = entry.split_whitespace();
        let first = words.next().ok_or("a host's name is empty")?;
        let (name, mut count) = first.split_once(':').unwrap_or((first, "1"));
        for word in words {
            match word.split_once('=') {
                Some(("slots", slots)) if !first.contains(':') => count = slots,
                Some(("max_slots" | "max-slots", _)) => {}
                _ => return Err(format!("`{word}` cannot follow a host's name")),
            }
        }
        let is_name = name.starts_with(|first: char| first.is_ascii_alphanumeric())
            && name.chars().all(|character| character.is_ascii_alphanumeric() || "-_.@".contains(character));
        if !is_name {
            return Err(format!("`{name}` is no host name or IPv4 address"));
        }
        let room = 1..=MAX_PROCESSES - self.processes();
        let count = count.parse().ok().filter(|count| room.contains(count));
        let count =
            count.ok_or(format!("`{name}` needs a whole number of processes, from 1 to {MAX_PROCESSES} in all"))?;
        match self.0.iter_mut().find(|(known, _)| known == name) {
            Some((_, processes)) => *processes += count,
            None => self.0.push((name.into(), count)),
        }
        Ok(())
    }

    pub fn processes(&self) -> u64 {
        self.0.iter().map(|(_, processes)| processes).sum()
    }

    /// The command that runs this program with `arguments` on these hosts.
    pub fn command(&self, arguments: &[OsString]) -> Result<Command, Diagnostic> {
        let mpirun = find_mpirun()?;
        let version = Command::new(&mpirun).arg("--version").stdin(Stdio::null()).output();
        let version = version.map_err(|error| Diagnostic::io("run", &mpirun, &error))?;
        let version = String::from_utf8_lossy(&version.stdout);
        let hosts: Vec<String> = self.0.iter().map(|(name, processes)| format!("{name}:{processes}")).collect();
        let mut command = Command::new(&mpirun);
        command.args(["-n", &self.processes().to_string()]);
        if version.contains("Open MPI") || version.contains("OpenRTE") {
            command.args(["--host", &hosts.join(","), "--map-by", "slot", "--bind-to", "none"]);
            // wlrun's exit status of 1 means a missed floor, which is no reason for Open MPI's text about an abort.
            command.env("OMPI_MCA_orte_execute_quiet", "1").env("PRTE_MCA_prte_execute_quiet", "1");
            if rustix::process::geteuid().is_root() {
                command.arg("--allow-run-as-root");
            }
            // With only a name, `-x` takes the value from the environment, so no list of processes shows it.
            passed_variables().for_each(|name| _ = command.args(["-x", &name]));
        } else if version.contains("HYDRA") || version.contains("Intel(R) MPI") {
            // Hydra passes the whole environment on by itself, through its own connections.
            command.args(["-hosts", &hosts.join(",")]).env("HYDRA_BINDING", "none").env("I_MPI_PIN", "0");
        } else {
            let message = format!("{} is neither Open MPI's launcher nor MPICH's", mpirun.display());
            return Err(Diagnostic::new(Code::MpiUnavailable, message).help("start wlrun with that launcher yourself"));
        }
        let program = env::current_exe().map_err(|error| Diagnostic::io("find", "wlrun".as_ref(), &error))?;
        command.arg(program).args(arguments);
        Ok(command)
    }
}

fn find_mpirun() -> Result<PathBuf, Diagnostic> {
    let mut candidates = program_directories().into_iter().flat_map(|bin| [bin.join("mpirun"), bin.join("mpiexec")]);
    candidates.find(|program| program.is_file()).ok_or_else(|| {
        Diagnostic::new(Code::MpiUnavailable, "wlrun starts its hosts with `mpirun`, and `PATH` has none").help(
            "load your site's MPI, or get one without root: `pip install mpich` in a directory that all hosts see",
        )
    })
}

fn passed_variables() -> impl Iterator<Item = String> {
    let is_passed = |name: &String| {
        let name = name.to_ascii_uppercase();
        PASSED_VARIABLES.iter().any(|known| if known.ends_with('_') { name.starts_with(known) } else { name == *known })
    };
    env::vars_os().filter_map(|(name, _)| name.into_string().ok()).filter(is_passed)
}
