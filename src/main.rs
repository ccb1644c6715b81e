//! The `wlrun` command.

fn main() -> std::process::ExitCode {
    wlrun::cli::main()
}
