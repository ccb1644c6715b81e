//! The `wlrun` command.

#[global_allocator]
static ALLOCATOR: wlrun::cli::Allocator = wlrun::cli::Allocator;

fn main() -> std::process::ExitCode {
    #[allow(unsafe_code)]
    // SAFETY: this is the first thing that the program does, so no other thread reads the environment.
    unsafe {
        wlrun::cli::prepare_environment();
    }
    wlrun::cli::main()
}
