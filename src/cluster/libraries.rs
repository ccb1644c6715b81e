//! Where the MPI library may be.
//!
//! An MPI from a Python wheel or from Conda is not on the loader's path. Its library is in `lib`, beside the `bin` that
//! holds its `mpirun`.

use std::path::{Path, PathBuf};
use std::{env, fs};

pub const LIBRARY_VARIABLE: &str = "WLRUN_MPI_LIBRARY";
pub const OPEN_MPI: &[&str] = &["libmpi.so.40"];
/// MPICH and Intel MPI, Debian's MPICH, and Cray's builds for each of its compilers.
pub const MPICH_FAMILY: &[&str] = &[
    "libmpi.so.12",
    "libmpich.so.12",
    "libmpi_cray.so.12",
    "libmpi_gnu.so.12",
    "libmpi_intel.so.12",
    "libmpi_nvidia.so.12",
];

/// The starts of the names of the programs that are the parent of an MPI process.
const LAUNCHER_PROGRAMS: [&str; 5] = ["mpirun", "mpiexec", "orte", "prte", "hydra"];
/// Scripts may stand between the launcher and wlrun.
const MAX_ANCESTORS: usize = 8;

/// The libraries to try. The library beside the launcher comes first, then the loader's path, and then the libraries
/// beside the directories on `PATH`.
pub fn candidates(families: &[&[&str]]) -> Vec<String> {
    if let Ok(chosen) = env::var(LIBRARY_VARIABLE) {
        return vec![chosen];
    }
    let names = families.concat();
    let beside = |bin: &Path| {
        let paths = names.iter().filter_map(|name| Some(bin.parent()?.join("lib").join(name)));
        paths.filter(|path| path.is_file()).filter_map(|path| path.to_str().map(String::from)).collect::<Vec<_>>()
    };
    let of_launcher = launcher_directory().map(|bin| beside(&bin)).unwrap_or_default();
    let of_others = program_directories().into_iter().flat_map(|bin| beside(&bin));
    of_launcher.into_iter().chain(names.iter().map(|name| String::from(*name))).chain(of_others).collect()
}

/// The directories on `PATH`, and then wlrun's own directory.
pub fn program_directories() -> Vec<PathBuf> {
    let on_path: Vec<PathBuf> = env::var_os("PATH").map(|path| env::split_paths(&path).collect()).unwrap_or_default();
    let beside_wlrun = env::current_exe().ok().and_then(|program| Some(program.parent()?.to_owned()));
    on_path.into_iter().filter(|directory| directory.is_absolute()).chain(beside_wlrun).collect()
}

/// The directory of the MPI launcher among this process's ancestors.
fn launcher_directory() -> Option<PathBuf> {
    let parent_of = |process: &u32| {
        let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
        status.lines().find_map(|line| line.strip_prefix("PPid:")?.trim().parse().ok())
    };
    let ancestors = std::iter::successors(Some(std::os::unix::process::parent_id()), parent_of).take(MAX_ANCESTORS);
    let is_launcher = |program: &PathBuf| {
        let name = program.file_name().unwrap_or_default().to_string_lossy();
        LAUNCHER_PROGRAMS.iter().any(|start| name.starts_with(start))
    };
    let launcher =
        ancestors.filter_map(|process| fs::read_link(format!("/proc/{process}/exe")).ok()).find(is_launcher)?;
    Some(launcher.parent()?.to_owned())
}

pub fn how_to_choose() -> String {
    format!("put the launcher's own MPI on `LD_LIBRARY_PATH`, or name its library in `{LIBRARY_VARIABLE}`")
}
