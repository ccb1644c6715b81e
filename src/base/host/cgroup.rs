//! Finds the cgroups that limit this process.

use std::path::{Path, PathBuf};

/// The directories of the process's cgroup and its ancestors, for one controller. A container sees only the last few.
pub fn folders(controller: &str) -> Vec<PathBuf> {
    folders_in(&std::fs::read_to_string("/proc/self/cgroup").unwrap_or_default(), controller)
}

fn folders_in(membership: &str, controller: &str) -> Vec<PathBuf> {
    let mut folders = Vec::new();
    for line in membership.lines() {
        let [_, controllers, path] = line.splitn(3, ':').collect::<Vec<_>>()[..] else { continue };
        // Version 2 names no controller. Version 1 mounts each list of controllers under its own name.
        if controllers.is_empty() || controllers.split(',').any(|name| name == controller) {
            let mount = Path::new("/sys/fs/cgroup").join(controllers);
            folders.extend(Path::new(path.trim_start_matches('/')).ancestors().map(|group| mount.join(group)));
        }
    }
    folders
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_versions_are_found() {
        let folders = folders_in("3:cpuset:/x\n2:cpu,cpuacct:/pod\n0::/job\n", "cpu");
        let names = ["cpu,cpuacct/pod", "cpu,cpuacct", "job", ""];
        assert_eq!(folders, names.map(|name| Path::new("/sys/fs/cgroup").join(name)));
    }
}
