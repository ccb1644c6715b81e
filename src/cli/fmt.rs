//! `wlrun fmt`.

use std::fs::{self, File};
use std::io::{self, IsTerminal, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};

use super::args::FmtArgs;
use super::output::{self, Failure, Outcome};
use crate::api::{Error, read_text};
use crate::base::diagnostic::{Code, Diagnostic, Source};
use crate::lang::syntax;

const STDIN: &str = "-";

pub fn run(args: &FmtArgs) -> Outcome {
    if args.paths.is_empty() && io::stdin().is_terminal() {
        Err(Diagnostic::new(Code::Usage, "there is nothing to format")
            .help("name files or folders, as in `wlrun fmt .`"))?;
    }
    let mut files = Vec::from_iter(args.paths.is_empty().then(|| STDIN.into()));
    for path in &args.paths {
        collect(path, &mut files)?;
    }
    let mut status = 0;
    for path in &files {
        // One bad file does not keep the others from being formatted.
        let file_status = format(path, args.check).unwrap_or_else(|failure| {
            failure.show();
            failure.exit_status()
        });
        status = status.max(file_status);
    }
    Ok(status)
}

/// Adds `path` to `files`. For a folder, adds the `.wl` files below it, except hidden files and files behind links.
fn collect(path: &Path, files: &mut Vec<PathBuf>) -> Result<(), Diagnostic> {
    if path == STDIN || !path.is_dir() {
        files.push(path.into());
        return Ok(());
    }
    let listed = fs::read_dir(path).and_then(|entries| {
        entries.map(|entry| entry.and_then(|entry| Ok((entry.file_type()?, entry.path())))).collect()
    });
    let mut entries: Vec<_> = listed.map_err(|error| Diagnostic::unreadable(path, &error))?;
    entries.sort_by(|a, b| a.1.cmp(&b.1));
    for (kind, path) in entries {
        let is_hidden = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        if !is_hidden
            && (kind.is_dir() || kind.is_file() && path.extension().is_some_and(|extension| extension == "wl"))
        {
            collect(&path, files)?;
        }
    }
    Ok(())
}

fn format(path: &Path, only_checks: bool) -> Result<u8, Failure> {
    let (name, text) = match path == STDIN {
        true => (Path::new("stdin"), read_text(io::stdin())),
        false => (path, File::open(path).and_then(read_text)),
    };
    let text = text.map_err(|error| Diagnostic::unreadable(name, &error))?;
    let formatted = syntax::format(&Source::new(name.display().to_string(), &text)).map_err(Error::all)?;
    match (only_checks, formatted == text) {
        (false, _) if path == STDIN => output::print_document(&formatted)?,
        (_, true) => {}
        (true, false) => return Ok(output::print(&format!("{} is not formatted\n", name.display())).map(|()| 1)?),
        (false, false) => {
            replace(path, &formatted).map_err(|error| Diagnostic::io("write", path, &error))?;
            output::print(&format!("formatted {}\n", name.display()))?;
        }
    }
    Ok(0)
}

/// Replaces a file atomically, so that it has either all of its old text or all of the new. A link stays a link.
fn replace(path: &Path, text: &str) -> io::Result<()> {
    let path = path.canonicalize()?;
    let old = fs::metadata(&path)?;
    if !old.is_file() {
        return Err(io::Error::other("it is not a regular file; give it on stdin instead"));
    }
    // A rename alone would replace a file that is meant to be read-only.
    if old.permissions().readonly() {
        return Err(io::Error::new(io::ErrorKind::PermissionDenied, "it is read-only"));
    }
    File::options().write(true).open(&path)?;
    let draft = crate::api::saving::files::draft_of(&path);
    let mut file = File::create_new(&draft)?;
    // Only root may change a file's owner.
    _ = fchown(&file, Some(old.uid()), Some(old.gid())).or_else(|_| fchown(&file, None, Some(old.gid())));
    let written = file.set_permissions(old.permissions()).and_then(|()| file.write_all(text.as_bytes()));
    written
        .and_then(|()| file.sync_all())
        .and_then(|()| fs::rename(&draft, &path))
        .inspect_err(|_| _ = fs::remove_file(&draft))
}
