//! `wlrun fmt`.

use std::io::{self, IsTerminal};
use std::path::Path;

use wlrun::{Error, Formatted};

use super::args::FmtArgs;
use super::output::{self, Outcome};

const STDIN: &str = "-";

pub fn run(args: &FmtArgs) -> Outcome {
    let mut files = Vec::new();
    if args.paths.is_empty() {
        if io::stdin().is_terminal() {
            return Err(Error::usage("there is nothing to format").help("name files or folders, as in `wlrun fmt .`"));
        }
        files.push(STDIN.into());
    }
    for path in &args.paths {
        files.extend(if path == STDIN { vec![path.clone()] } else { wlrun::source_files(path)? });
    }
    let mut status = 0;
    for path in &files {
        // One bad file does not keep the others from being formatted.
        let file_status = format(path, args.check).unwrap_or_else(|error| {
            output::show(error.findings());
            error.exit_status()
        });
        status = status.max(file_status);
    }
    Ok(status)
}

fn format(path: &Path, only_checks: bool) -> Outcome {
    let is_stdin = path == STDIN;
    let name = if is_stdin { Path::new("stdin") } else { path };
    let formatted = if is_stdin { Formatted::of_reader(name, io::stdin())? } else { Formatted::of_file(path)? };
    if only_checks {
        if formatted.is_changed {
            output::print(&format!("{} is not formatted\n", name.display()))?;
        }
        return Ok(formatted.is_changed.into());
    }
    if is_stdin {
        output::print_document(&formatted.text)?;
    } else if formatted.is_changed {
        formatted.replace(path)?;
        output::print(&format!("formatted {}\n", name.display()))?;
    }
    Ok(0)
}
