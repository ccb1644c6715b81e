//! Describes the file system or the store behind each location of a run.

use std::path::{Path, PathBuf};

use crate::base::diagnostic::{mask_secrets, names_secret};
use crate::base::os;
use crate::lang::spec::Scheme;
use crate::result::System;

pub fn describe(location: &Path) -> System {
    let blank = System { location: location.display().to_string(), ..System::default() };
    if let Some(scheme) = Scheme::of(location) {
        return System { file_system: Some(scheme.to_string()), ..blank };
    }
    // A folder that is yet to be made will lie on the file system of its parent.
    let Some(folder) = location.ancestors().find_map(|folder| folder.canonicalize().ok()) else { return blank };
    let table = std::fs::read("/proc/self/mountinfo").unwrap_or_default();
    let size = rustix::fs::statvfs(&folder).ok().map(|size| size.f_blocks.saturating_mul(size.f_frsize));
    System {
        read_ahead_bytes: os::read_ahead_bytes(&folder),
        capacity_bytes: size.filter(|bytes| *bytes > 0),
        ..with_mount(blank, &String::from_utf8_lossy(&table), &folder)
    }
}

/// Adds the mount that holds `folder`, from a table in the format of `/proc/self/mountinfo`.
fn with_mount(blank: System, table: &str, folder: &Path) -> System {
    let mount = |line: &str| {
        let (of_mount, of_file_system) = line.split_once(" - ")?;
        let [_, _, _, _, mount_point, mount_options, ..] = of_mount.split(' ').collect::<Vec<_>>()[..] else {
            return None;
        };
        let [kind, source, options] = of_file_system.split(' ').collect::<Vec<_>>()[..] else { return None };
        let mount_point = PathBuf::from(unescape(mount_point));
        folder.starts_with(&mount_point).then(|| System {
            file_system: Some(kind.into()),
            mount_point: Some(mount_point.display().to_string()),
            source: Some(mask_secrets(&unescape(source))),
            mount_options: Some(join_options(mount_options, options)),
            ..blank.clone()
        })
    };
    // The longest mount point wins, and among equals the latest mount.
    table.lines().filter_map(mount).max_by_key(|system| system.mount_point.as_ref().map(String::len)).unwrap_or(blank)
}

/// The kernel writes a space, a tab, a line break and a backslash in octal.
fn unescape(text: &str) -> String {
    text.replace(r"\040", " ").replace(r"\011", "\t").replace(r"\012", "\n").replace(r"\134", "\\")
}

/// Lists the options as `mount` does, without their secrets.
fn join_options(of_mount: &str, of_file_system: &str) -> String {
    let options = of_mount.split(',').chain(of_file_system.split(',').filter(|option| !matches!(*option, "rw" | "ro")));
    let masked = options.map(|option| match option.split_once('=') {
        Some((name, _)) if names_secret(name) => format!("{name}=xxx"),
        _ => mask_secrets(&unescape(option)),
    });
    masked.collect::<Vec<_>>().join(",")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_innermost_and_latest_mount_is_described_without_its_secrets() {
        let table = r"22 1 8:1 / / rw,relatime shared:1 - ext4 /dev/sda1 rw
40 22 0:41 / /mnt/a\040b rw - autofs systemd-1 rw,fd=5
41 40 0:42 / /mnt/a\040b rw,noatime shared:9 - nfs4 filer:/vol1 rw,vers=4.1,nconnect=8,password=hunter2
42 22 0:43 / /mnt/a\040b2 rw - tmpfs tmpfs rw";
        let system = with_mount(System::default(), table, Path::new("/mnt/a b/data"));
        let found = [system.file_system, system.mount_point, system.source, system.mount_options].map(Option::unwrap);
        assert_eq!(found, ["nfs4", "/mnt/a b", "filer:/vol1", "rw,noatime,vers=4.1,nconnect=8,password=xxx"]);
        assert_eq!(with_mount(System::default(), table, Path::new("/mnt/a")).file_system.unwrap(), "ext4");
    }
}
