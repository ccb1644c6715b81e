//! Copies `std/` to read-only files in the user's cache directory, since editors can only open files.

use std::fs;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use crate::lang::check::{bundled_names, bundled_text};

/// The directory of the copies. It is named after a hash of their content, so that different versions never share it.
static FOLDER: LazyLock<Option<PathBuf>> = LazyLock::new(|| {
    let cache = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let cache = cache.or_else(|| Some(std::env::home_dir()?.join(".cache")))?;
    let mut hash = crc32fast::Hasher::new();
    for name in bundled_names() {
        hash.update(name.as_bytes());
        hash.update(bundled_text(&name)?.as_bytes());
    }
    Some(cache.join(format!("wlrun/{:08x}", hash.finalize())))
});

/// Where the copy of a bundled file is, once it has been unpacked.
pub fn path_of(name: &str) -> Option<PathBuf> {
    bundled_text(name).and(FOLDER.as_ref()).map(|folder| folder.join(format!("{name}.wl")))
}

/// The bundled name of the file whose copy is at `path`.
pub fn name_of(path: &Path) -> Option<String> {
    let name = path.strip_prefix(FOLDER.as_ref()?).ok()?.to_str()?.strip_suffix(".wl")?;
    bundled_text(name).map(|_| name.into())
}

/// Writes the copy of a bundled file. It does nothing if `name` is not a bundled name.
pub fn unpack(name: &str) -> io::Result<()> {
    let Some(text) = bundled_text(name) else { return Ok(()) };
    let path = path_of(name).ok_or_else(|| io::Error::other("neither XDG_CACHE_HOME nor HOME is set"))?;
    if fs::read(&path).is_ok_and(|found| found == text.as_bytes()) {
        return Ok(());
    }
    let temporary = path.with_added_extension(std::process::id().to_string());
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    fs::write(&temporary, text)?;
    fs::set_permissions(&temporary, fs::Permissions::from_mode(0o444))?;
    fs::rename(temporary, path)
}
