//! What a path alone tells about a file.

use std::collections::HashSet;

use crate::recording::{FileId, Recording};

/// Nothing under these folders is data. `/usr` and `/opt` as a whole are not listed, since images keep data there.
const SYSTEM_FOLDERS: &[&str] = &[
    "/proc/",
    "/sys/",
    "/etc/",
    "/bin/",
    "/sbin/",
    "/lib/",
    "/lib32/",
    "/lib64/",
    "/nix/store/",
    "/usr/bin/",
    "/usr/sbin/",
    "/usr/lib/",
    "/usr/lib32/",
    "/usr/lib64/",
    "/usr/include/",
    "/usr/local/bin/",
    "/usr/local/lib/",
    "/usr/local/cuda",
    "/var/cache/fontconfig/",
    "/var/lib/sss/",
];
/// Interpreters, compilers and desktops keep their files in such folders, wherever they are installed.
const TOOL_FOLDERS: &[&str] = &[
    "/site-packages/",
    "/dist-packages/",
    "/__pycache__/",
    "/lib/python",
    "/lib64/python",
    "/lib/jvm/",
    "/lib/locale/",
    "/node_modules/",
    "/conda-meta/",
    "/libexec/",
    "/shims/",
    "/pyenv.d/",
    "/.git/",
    "/.config/",
    "/.nv/",
    "/.triton/",
    "/torchinductor_",
    "/.cache/fontconfig/",
    "/.cache/matplotlib/",
    "/.cache/pip/",
    "/.cache/wlrun/",
    "/share/ca-certificates/",
    "/share/fonts/",
    // MPI reads the names of PCI devices when it starts.
    "/share/hwdata/",
    "/share/misc/pci.ids",
    "/share/locale/",
    "/share/mime/",
    "/share/terminfo/",
    "/share/zoneinfo/",
];
const CODE_EXTENSIONS: &[&str] = &[
    "py", "pyc", "pyi", "so", "jar", "class", "sh", "cubin", "ptx", "ttf", "otf", "mo", "pem", "crt", "cfg", "cnf",
    "conf", "ini", "toml", "lock", "wl",
];
const INDEX_EXTENSIONS: &[&str] = &["idx", "index"];
/// A longer ending after a dot is a part of the name.
const MAX_EXTENSION_LEN: usize = 12;

/// Whether the file is code or a part of the system, and so neither data nor an output.
pub fn is_ignored(path: &str) -> bool {
    // People copy datasets into folders of `/dev/shm`. The files right in it are shared memory.
    let is_device = match path.strip_prefix("/dev/shm/") {
        Some(name) => !name.contains('/'),
        None => path.starts_with("/dev/"),
    };
    is_device
        || path.starts_with("/memfd:")
        || SYSTEM_FOLDERS.iter().any(|folder| path.starts_with(folder))
        || TOOL_FOLDERS.iter().any(|folder| path.contains(folder))
        || CODE_EXTENSIONS.contains(&extension(path))
        || base(path).contains(".so.")
        || base(path).starts_with(".wlrun-")
}

/// Leaves out files such as `a.idx` and `a.tar.index`, which belong to `a.bin` and `a.tar`.
pub fn without_indexes(recording: &Recording, mut files: Vec<FileId>) -> Vec<FileId> {
    let path = |file: &FileId| recording.file(*file).path.as_str();
    let is_index = |path: &str| INDEX_EXTENSIONS.contains(&extension(path));
    let indexed: HashSet<&str> = files
        .iter()
        .map(path)
        .filter(|path| !is_index(path))
        .flat_map(|path| [path, without_extension(path)])
        .collect();
    files.retain(|file| !is_index(path(file)) || !indexed.contains(without_extension(path(file))));
    files
}

pub fn base(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// The ending after the last dot. It is empty for names such as `0.1.3` and `train.tfrecord-00001-of-00064`.
pub fn extension(path: &str) -> &str {
    let ending = base(path).rsplit_once('.').map_or("", |(_, ending)| ending);
    let is_word = ending.chars().all(|char| char.is_ascii_alphanumeric())
        && ending.chars().any(|char| char.is_ascii_alphabetic())
        && ending.len() <= MAX_EXTENSION_LEN;
    if is_word { ending } else { "" }
}

fn without_extension(path: &str) -> &str {
    path.strip_suffix(extension(path)).and_then(|rest| rest.strip_suffix('.')).unwrap_or(path)
}

/// The name with a NUL, which no path has, in place of each run of digits. The extension stays as it is.
pub fn masked(name: &str) -> String {
    let stem = without_extension(name);
    let mut text = String::with_capacity(name.len());
    for char in stem.chars() {
        if !char.is_ascii_digit() {
            text.push(char);
        } else if !text.ends_with('\0') {
            text.push('\0');
        }
    }
    text + &name[stem.len()..]
}
