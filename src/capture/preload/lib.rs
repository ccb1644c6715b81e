//! The library that `wlrun record` preloads into a job. `build.rs` compiles it, and wlrun embeds it.
//!
//! Each wrapper calls the C library's function, and then logs what happened. The library runs inside any program, also in
//! signal handlers and after `fork`. So it allocates nothing, takes no lock, keeps no descriptor open and leaves `errno` alone.
#![no_std]
#![allow(clippy::missing_safety_doc, reason = "each wrapper has the contract of the C function that it wraps")]

#[macro_use]
mod wrap;

mod descriptor;
mod files;
#[allow(dead_code, reason = "the reader uses the rest")]
#[path = "../layout.rs"]
mod layout;
mod log;
mod names;
mod process;
#[path = "../../base/rank_variables.rs"]
mod rank_variables;
mod rings;
mod status;
mod stdio;
mod system;
mod text;
mod transfers;
mod waits;

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    system::abort()
}

// The precompiled `core` refers to this symbol, although nothing here unwinds.
core::arch::global_asm!(".globl rust_eh_personality", ".hidden rust_eh_personality", "rust_eh_personality:", "ret");
