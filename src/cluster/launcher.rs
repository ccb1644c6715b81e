//! What the environment says about the launcher that started this process.

use std::env;

use crate::base::rank_variables::RANK_VARIABLES;

const LIBRARY_VARIABLE: &str = "WLRUN_MPI_LIBRARY";
const OPEN_MPI: &[&str] = &["libmpi.so.40"];
/// MPICH and Intel MPI, Debian's MPICH, and Cray's.
const MPICH_FAMILY: &[&str] = &["libmpi.so.12", "libmpich.so.12", "libmpi_cray.so.12"];

/// Each launcher's variable for the number of processes, and the libraries that may go with it. The variables of
/// `mpirun` come first, since `mpirun` may run within a Slurm allocation. Slurm sets its variable only under `srun`.
const LAUNCHERS: [(&str, &[&[&str]]); 3] = [
    ("OMPI_COMM_WORLD_SIZE", &[OPEN_MPI]),
    ("PMI_SIZE", &[MPICH_FAMILY, OPEN_MPI]),
    ("SLURM_STEP_NUM_TASKS", &[OPEN_MPI, MPICH_FAMILY]),
];

#[derive(Clone, Debug)]
pub struct Launch {
    pub variable: &'static str,
    pub processes: usize,
    /// The MPI libraries to try, in order.
    pub libraries: Vec<String>,
}

/// Finds the launcher. Without a launcher, the result describes a single process.
pub fn detect() -> Launch {
    let libraries = |families: &[&[&str]]| {
        env::var(LIBRARY_VARIABLE)
            .map_or_else(|_| families.concat().into_iter().map(String::from).collect(), |chosen| vec![chosen])
    };
    let launch = |(variable, families)| {
        Some(Launch { variable, processes: env::var(variable).ok()?.parse().ok()?, libraries: libraries(families) })
    };
    LAUNCHERS.into_iter().find_map(launch).unwrap_or_else(|| Launch {
        variable: "",
        processes: 1,
        libraries: libraries(&[OPEN_MPI, MPICH_FAMILY]),
    })
}

pub fn how_to_choose() -> String {
    format!("put the launcher's own MPI on `LD_LIBRARY_PATH`, or name its library in `{LIBRARY_VARIABLE}`")
}

/// Stops Open MPI from creating and locking a file beside each file that it opens, which it does even to read.
///
/// # Safety
/// No other thread may be running.
#[allow(unsafe_code)]
pub unsafe fn prepare_environment() {
    if std::env::var_os("OMPI_MCA_sharedfp").is_none() {
        // SAFETY: nothing else reads the environment meanwhile.
        unsafe { std::env::set_var("OMPI_MCA_sharedfp", "^lockedfile") };
    }
}

/// A process's place among those that its launcher started.
#[derive(Clone, Copy, Debug)]
pub struct Launched {
    pub rank: u32,
    pub ranks: u32,
}

/// Finds this process's rank without MPI.
pub fn launched() -> Launched {
    let number = |variable| env::var(variable).ok()?.parse().ok();
    let found = RANK_VARIABLES
        .into_iter()
        .find_map(|names| Some(Launched { rank: number(names.rank)?, ranks: number(names.ranks?)? }));
    found.unwrap_or(Launched { rank: 0, ranks: 1 })
}
