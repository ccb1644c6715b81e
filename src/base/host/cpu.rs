//! How much CPU this process may use, and a way to use it.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use crate::base::units::Nanos;

/// The cores in the process's affinity mask, or its cgroup's quota if that is less. A quota may be a part of a core.
pub fn usable_cores() -> f64 {
    let allowed = cores_in_mask(&fs::read_to_string("/proc/self/status").unwrap_or_default());
    let quota = super::cgroup::folders("cpu").iter().filter_map(|folder| quota_in(folder)).reduce(f64::min);
    match allowed.zip(quota) {
        Some((allowed, quota)) => quota.min(allowed.into()),
        None => super::cores() as f64,
    }
}

fn cores_in_mask(status: &str) -> Option<u32> {
    let mask = status.lines().find_map(|line| line.strip_prefix("Cpus_allowed:"))?;
    Some(mask.chars().filter_map(|digit| digit.to_digit(16)).map(u32::count_ones).sum())
}

/// Version 2 of cgroups has the quota and its period in one file, and version 1 in two.
fn quota_in(folder: &Path) -> Option<f64> {
    let read = |name| fs::read_to_string(folder.join(name)).ok();
    let text = read("cpu.max").or_else(|| Some(read("cpu.cfs_quota_us")? + " " + &read("cpu.cfs_period_us")?))?;
    let mut numbers = text.split_whitespace().map(|number| number.parse::<u64>().ok().filter(|number| *number > 0));
    Some(numbers.next()?? as f64 / numbers.next()?? as f64)
}

/// Keeps this thread busy until it has used `time` of CPU time, and returns what it used, which is slightly more.
pub fn compute_for(time: Nanos) -> Nanos {
    let start = super::thread_time();
    let mut spent = Nanos::ZERO;
    while spent < time {
        // The wall clock needs no system call, and never runs slower than the thread's CPU time.
        let end = Instant::now() + Duration::from(time - spent);
        while Instant::now() < end {}
        spent = super::thread_time() - start;
    }
    spent
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mask_counts_its_bits() {
        assert_eq!(cores_in_mask("Name:\tx\nCpus_allowed:\t00000001,000000f3\nCpus_allowed_list:\t0-1\n"), Some(7));
    }

    #[test]
    fn quotas_of_both_versions_are_read() {
        let quota = |files: &[(&str, &str)]| {
            let folder = tempfile::tempdir().unwrap();
            files.iter().for_each(|(name, text)| fs::write(folder.path().join(name), text).unwrap());
            quota_in(folder.path())
        };
        assert_eq!(quota(&[("cpu.max", "150000 100000\n")]), Some(1.5));
        assert_eq!(quota(&[("cpu.max", "max 100000\n")]), None);
        assert_eq!(quota(&[("cpu.cfs_quota_us", "5000\n"), ("cpu.cfs_period_us", "100000\n")]), Some(0.05));
        assert_eq!(quota(&[("cpu.cfs_quota_us", "-1\n"), ("cpu.cfs_period_us", "100000\n")]), None);
    }
}
