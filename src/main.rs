//! The `wlrun` command. It is a separate crate from the library, so it can use only the public API.

mod cli;

#[global_allocator]
static ALLOCATOR: cli::Allocator = cli::Allocator;

fn main() -> std::process::ExitCode {
    #[allow(unsafe_code)]
    // SAFETY: this is the first thing that the program does, so no other thread reads the environment.
    unsafe {
        wlrun::process::prepare_environment();
    }
    cli::main()
}
