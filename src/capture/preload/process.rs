//! Logs the start of each process, and the programs that it runs.

use core::ffi::{CStr, c_char, c_int};
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crate::layout::{LIBRARY_PREFIX, Record, VARIABLE, kind};
use crate::rank_variables::RANK_VARIABLES;
use crate::system::{self, Symbol};
use crate::text::Text;
use crate::{descriptor, log, stdio};

/// The rank plus 1, or 0 without a launcher.
static RANK: AtomicU32 = AtomicU32::new(0);

/// glibc's shared library has only the first of these functions, and musl has only the second.
static AT_FORK: [Symbol; 2] = [Symbol::new("__register_atfork\0"), Symbol::new("pthread_atfork\0")];

type Environment = *const *const c_char;

unsafe extern "C" {
    static mut environ: Environment;
}

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = on_load;

extern "C" fn on_load() {
    if system::variable(VARIABLE).and_then(log::open).is_none() {
        return;
    }
    let number = |name| core::str::from_utf8(system::variable(name)?).ok()?.parse::<u32>().ok()?.checked_add(1);
    RANK.store(RANK_VARIABLES.into_iter().find_map(|names| number(names.rank)).unwrap_or(0), Relaxed);
    if let Some(address) = AT_FORK.iter().find_map(Symbol::address) {
        // SAFETY: the first function has this signature, and the second ignores the last argument.
        let register: extern "C" fn(extern "C" fn(), usize, extern "C" fn(), usize) -> c_int =
            unsafe { core::mem::transmute(address) };
        // A parent and its child share the positions of their files.
        register(descriptor::forget_all, 0, on_start, 0);
    }
    stdio::watch();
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

fn file_name(path: &[u8]) -> &[u8] {
    path.rsplit(|byte| *byte == b'/').next().unwrap_or_default()
}

/// If no process starts after this record, the program did not load the library.
fn log_exec(pid: u64, start: u64, program: *const c_char, has_failed: bool) {
    if !log::is_on() {
        return;
    }
    // SAFETY: the C library's contract makes a program's name a C string.
    let Some(program) = (unsafe { program.as_ref().map(|program| CStr::from_ptr(program)) }) else { return };
    let name = file_name(program.to_bytes());
    let fields = Record { key: pid, number: has_failed.into(), ..Record::default() };
    log::event(kind::EXEC, start, fields, name.get(..255).unwrap_or(name));
}

/// Blanks this library's entry in `LD_PRELOAD` if the recorder has removed the file. The loader would print an error.
#[inline(never)]
fn drop_if_removed(environment: Environment) {
    if environment.is_null() {
        return;
    }
    // SAFETY: an environment is a list of C strings that ends with null.
    let variables =
        (0..).map_while(|index| unsafe { (*environment.add(index)).as_ref().map(|text| CStr::from_ptr(text)) });
    let lists = variables.filter_map(|variable| variable.to_bytes().strip_prefix(b"LD_PRELOAD="));
    for entry in lists.flat_map(|list| list.split(|byte| b": ".contains(byte))) {
        if !file_name(entry).starts_with(LIBRARY_PREFIX.as_bytes()) {
            continue;
        }
        let mut path = Text::new();
        path.push(entry);
        path.push(b"\0");
        let arguments = [system::AT_FDCWD as usize, path.get().as_ptr() as usize, 0];
        // SAFETY: the kernel reads at most as much as a text holds. The entry was made at run time, so it is writable.
        unsafe {
            if system::call(system::FACCESSAT, arguments).is_none() {
                (0..entry.len()).for_each(|index| entry.as_ptr().cast_mut().add(index).write_volatile(b':'));
            }
        }
    }
}

fn current_environment() -> Environment {
    // SAFETY: the C library reads the variable just as freely.
    unsafe { environ }
}

/// A child of `vfork` writes to the chunk of its parent's thread, which is suspended until the `exec`.
fn exec(program: *const c_char, environment: Environment, call: impl FnOnce() -> c_int) -> c_int {
    drop_if_removed(environment);
    descriptor::forget_all();
    let pid = system::id(system::GETPID);
    log_exec(pid, system::now(), program, false);
    let result = call();
    log_exec(pid, system::now(), program, true);
    result
}

wrap!("execve" "execvpe" fn(program: *const c_char, arguments: usize, environment: Environment) -> c_int, always |call| {
    exec(program, environment, call)
});

wrap!("execv" "execvp" fn(program: *const c_char, arguments: usize) -> c_int, always |call| exec(program, current_environment(), call));

wrap!("posix_spawn" "posix_spawnp"
    fn(pid: *mut c_int, program: *const c_char, actions: usize, attributes: usize, arguments: usize, environment: Environment) -> c_int,
    always |call| {
        drop_if_removed(environment);
        descriptor::forget_all();
        let start = system::now();
        let result = call();
        if result == 0 && !pid.is_null() {
            // SAFETY: the call has just written the pid.
            log_exec(unsafe { *pid } as u64, start, program, false);
        }
        result
    }
);

wrap!("system" "popen" fn(command: usize, mode: usize) -> usize, always |call| {
    drop_if_removed(current_environment());
    descriptor::forget_all();
    call()
});

/// AddressSanitizer would end a program because this library was loaded before it.
#[unsafe(no_mangle)]
extern "C" fn __asan_default_options() -> *const c_char {
    c"verify_asan_link_order=0".as_ptr()
}
