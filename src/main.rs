//! The `wlrun` command.

#[global_allocator]
static ALLOCATOR: wlrun::cli::Allocator = wlrun::cli::Allocator;

fn main() -> std::process::ExitCode {
    wlrun::cli::main()
}
