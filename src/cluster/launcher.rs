//! What the environment says about the launcher that started this process.

use std::env;

use super::libraries::{self, MPICH_FAMILY, OPEN_MPI};
use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::rank_variables::RANK_VARIABLES;

/// If this variable is set, wlrun ignores the variables of launchers.
const ALONE_VARIABLE: &str = "WLRUN_ALONE";
/// The step of the shell that `salloc` starts.
const SLURM_INTERACTIVE_STEP: u64 = 0xffff_fffa;

#[derive(Clone, Debug)]
pub struct Launch {
    /// The variable with the number of processes. It is empty without a launcher.
    pub variable: &'static str,
    pub processes: usize,
    families: &'static [&'static [&'static str]],
}

impl Launch {
    /// The MPI libraries to try, in order.
    pub fn libraries(&self) -> Vec<String> {
        libraries::candidates(self.families)
    }

    /// What to do if the library is missing, or is not the launcher's.
    pub fn remedy(&self) -> String {
        if is_set("SLURM_STEP_NUM_TASKS") {
            return format!(
                "use `srun --mpi=pmix` for Open MPI, and `--mpi=pmi2` for MPICH; {}",
                libraries::how_to_choose()
            );
        }
        libraries::how_to_choose()
    }
}

fn is_set(variable: &str) -> bool {
    env::var_os(variable).is_some_and(|value| !value.is_empty())
}

fn number(variable: &str) -> Option<u64> {
    env::var(variable).ok()?.parse().ok()
}

/// Whether Slurm's variables were inherited from the one shell of `salloc` or `srun --pty`.
fn is_in_slurm_shell() -> bool {
    let is_started_by_slurm = number("SLURM_TASK_PID") == Some(std::process::id().into());
    let is_interactive = is_set("SLURM_PTY_PORT") || number("SLURM_STEP_ID") == Some(SLURM_INTERACTIVE_STEP);
    match number("SLURM_PROCID") {
        None => true,
        Some(task) => task == 0 && is_interactive && !is_started_by_slurm,
    }
}

/// Finds a launcher that wlrun can join. Without one, the result describes a single process.
pub fn detect() -> Launch {
    let alone = Launch { variable: "", processes: 1, families: &[OPEN_MPI, MPICH_FAMILY] };
    // `mpirun` may run within a Slurm allocation, so its variables come first. Hydra sets `MPI_LOCALRANKID`.
    let is_from_slurm = is_set("SLURM_STEP_NUM_TASKS") && !is_set("MPI_LOCALRANKID");
    let (variable, families): (_, &[_]) = if is_set(ALONE_VARIABLE) {
        return alone;
    } else if is_set("OMPI_COMM_WORLD_SIZE") {
        ("OMPI_COMM_WORLD_SIZE", &[OPEN_MPI])
    } else if is_from_slurm && is_in_slurm_shell() {
        return alone;
    } else if is_set("PMI_SIZE") {
        // Most builds of Open MPI cannot use Slurm's PMI-2, and end the process if they are asked to.
        ("PMI_SIZE", if is_from_slurm { &[MPICH_FAMILY] } else { &[MPICH_FAMILY, OPEN_MPI] })
    } else if is_from_slurm && is_set("PMIX_RANK") {
        ("SLURM_STEP_NUM_TASKS", &[OPEN_MPI, MPICH_FAMILY])
    } else {
        return alone;
    };
    number(variable).map_or(alone, |processes| Launch { variable, processes: processes as usize, families })
}

/// Fails under a launcher that wlrun cannot join, where every process would run the whole workload by itself.
/// `command` is what was started, as words for a shell.
pub fn check_joinable(command: &str) -> Result<(), Diagnostic> {
    if is_set(ALONE_VARIABLE) || !detect().variable.is_empty() {
        return Ok(());
    }
    let is_several = |variable| number(variable).is_some_and(|processes| processes > 1);
    let mpirun = format!("start it once, as `{command} --hosts HOST1,HOST2`");
    let (variable, launcher, remedy) = if is_several("WORLD_SIZE") && is_set("RANK") {
        ("WORLD_SIZE", "torchrun or a launcher like it", mpirun)
    } else if is_several("SLURM_STEP_NUM_TASKS") && !is_in_slurm_shell() {
        let remedy = format!("use `srun --mpi=pmix --cpu-bind=none {command}`, or `--mpi=pmi2` for MPICH");
        ("SLURM_STEP_NUM_TASKS", "`srun` without `--mpi`", remedy)
    } else if is_set("JOB_COMPLETION_INDEX") {
        let remedy = "use the MPIJob that `wlrun export SOURCE --to kubernetes` prints".into();
        ("JOB_COMPLETION_INDEX", "an Indexed Job of Kubernetes", remedy)
    } else if is_set("SLURM_STEP_NUM_TASKS") && !is_set("MPI_LOCALRANKID") {
        // Slurm has started one task or a shell, and may have set the variables below too.
        return Ok(());
    } else if is_set("PALS_RANKID") {
        ("PALS_RANKID", "PALS without Cray's PMI", format!("use `mpiexec --pmi=cray {command}`, or {mpirun}"))
    } else if is_set("PMI_PORT") {
        (
            "PMI_PORT",
            "a launcher that does not say how many processes it has",
            format!("leave out `-pmi-port`, or {mpirun}"),
        )
    } else if let Some(variable) = ["PMIX_RANK", "PMI_RANK"].into_iter().find(|variable| is_set(variable)) {
        (variable, "a launcher that does not say how many processes it has", mpirun)
    } else {
        return Ok(());
    };
    let message = format!("`{variable}` shows that wlrun was started by {launcher}, which it cannot join");
    Err(Diagnostic::new(Code::MpiUnavailable, message)
        .help(format!("{remedy}; to run one process alone, set `{ALONE_VARIABLE}=1`")))
}

/// Sets the variables that keep MPI libraries from getting in the way.
///
/// # Safety
/// No other thread may be running.
#[allow(unsafe_code)]
pub unsafe fn prepare_environment() {
    // Open MPI would create and lock a file beside each file that it opens, even to read.
    if !is_set("OMPI_MCA_sharedfp") {
        // SAFETY: nothing else reads the environment meanwhile.
        unsafe { env::set_var("OMPI_MCA_sharedfp", "^lockedfile") };
    }
    // Cray MPICH would abort for lack of its GPU library, though wlrun never passes it a GPU's memory.
    if is_set("MPICH_GPU_SUPPORT_ENABLED") {
        // SAFETY: as above.
        unsafe { env::set_var("MPICH_GPU_SUPPORT_ENABLED", "0") };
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
    let number = |variable| number(variable)?.try_into().ok();
    let found = RANK_VARIABLES
        .into_iter()
        .find_map(|names| Some(Launched { rank: number(names.rank)?, ranks: number(names.ranks?)? }));
    found.unwrap_or(Launched { rank: 0, ranks: 1 })
}
