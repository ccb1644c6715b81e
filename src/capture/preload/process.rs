//! Logs the start of each process, and the programs that it runs.

use core::ffi::{CStr, c_char, c_int};
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crate::layout::{Record, VARIABLE, kind};
use crate::text::Text;
use crate::{log, system};

/// torchrun's variable comes first, since the other launchers may start torchrun.
const RANK_VARIABLES: [&CStr; 5] = [c"RANK", c"OMPI_COMM_WORLD_RANK", c"PMI_RANK", c"PMIX_RANK", c"SLURM_PROCID"];

/// The rank plus 1, or 0 without a launcher.
static RANK: AtomicU32 = AtomicU32::new(0);

unsafe extern "C" {
    safe fn pthread_atfork(prepare: usize, parent: usize, child: extern "C" fn()) -> c_int;
}

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = on_load;

extern "C" fn on_load() {
    if system::variable(VARIABLE).and_then(log::open).is_none() {
        return;
    }
    let number = |name| core::str::from_utf8(system::variable(name)?).ok()?.parse::<u32>().ok()?.checked_add(1);
    RANK.store(RANK_VARIABLES.into_iter().find_map(number).unwrap_or(0), Relaxed);
    pthread_atfork(0, 0, on_start);
    on_start();
}

extern "C" fn on_start() {
    let start = log::start_process();
    if log::is_on() {
        let mut program = Text::new();
        program.push_target(b"/proc/self/exe\0");
        let fields = Record { key: system::id(system::GETPPID), number: RANK.load(Relaxed), ..Record::default() };
        log::event(kind::PROCESS, start, fields, program.get());
    }
}

/// If no process starts after this record, the program did not load the library.
fn log_exec(pid: u64, start: u64, program: *const c_char, has_failed: bool) {
    // SAFETY: the C library's contract makes a program's name a C string.
    let Some(program) = (unsafe { program.as_ref().map(|program| CStr::from_ptr(program)) }) else { return };
    let name = program.to_bytes().rsplit(|byte| *byte == b'/').next().unwrap_or_default();
    let fields = Record { key: pid, number: has_failed.into(), ..Record::default() };
    log::event(kind::EXEC, start, fields, name.get(..255).unwrap_or(name));
}

// A child of `vfork` writes to the chunk of its parent's thread, which is suspended until the `exec`.
wrap!("execve" "execv" "execvp" "execvpe" fn(program: *const c_char, arguments: usize, environment: usize) -> c_int, |call| {
    let pid = system::id(system::GETPID);
    log_exec(pid, system::now(), program, false);
    let result = call();
    log_exec(pid, system::now(), program, true);
    result
});

wrap!("posix_spawn" "posix_spawnp"
    fn(pid: *mut c_int, program: *const c_char, actions: usize, attributes: usize, arguments: usize, environment: usize) -> c_int,
    |call| {
        let start = system::now();
        let result = call();
        if result == 0 && !pid.is_null() {
            // SAFETY: the call has just written the pid.
            log_exec(unsafe { *pid } as u64, start, program, false);
        }
        result
    }
);
