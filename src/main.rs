//! The `wlrun` command. It is a separate crate from the library, so it can use only the public API.

mod cli;

#[global_allocator]
static ALLOCATOR: cli::Allocator = cli::Allocator;

fn main() -> std::process::ExitCode {
    // A recorded job gets the user's environment, and not the settings that wlrun needs for itself.
    if std::env::args_os().nth(1).is_none_or(|command| command != "record") {
        #[allow(unsafe_code)]
        // SAFETY: the program has not started a thread yet, so nothing else reads the environment.
        unsafe {
            wlrun::process::prepare_environment();
        }
    }
    cli::main()
}
