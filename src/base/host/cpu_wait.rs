//! How long this process was kept from running, by other work or by its cgroup's CPU quota.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs;
use std::path::PathBuf;

use crate::base::units::Nanos;

/// The kernel's counters at one moment. Counters that the kernel does not expose are left out.
pub struct CpuWait {
    /// For each thread, the nanoseconds for which it was ready to run and had no CPU.
    run_queue: HashMap<OsString, u64>,
    /// The throttling counters of the process's cgroup and its ancestors.
    throttling: HashMap<PathBuf, Throttling>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Throttling {
    periods: u64,
    throttled_periods: u64,
    /// The throttled time in nanoseconds, summed over all CPUs.
    throttled_time: u64,
}

impl CpuWait {
    pub fn now() -> Self {
        let delay = |task: fs::DirEntry| {
            let text = fs::read_to_string(task.path().join("schedstat")).ok()?;
            Some((task.file_name(), text.split_whitespace().nth(1)?.parse().ok()?))
        };
        let tasks = fs::read_dir("/proc/self/task").into_iter().flatten().flatten();
        let folders = super::cgroup::folders("cpu");
        let throttling = |folder: PathBuf| {
            let counts = Throttling::parse(&fs::read_to_string(folder.join("cpu.stat")).ok()?)?;
            Some((folder, counts))
        };
        Self {
            run_queue: tasks.filter_map(delay).collect(),
            throttling: folders.into_iter().filter_map(throttling).collect(),
        }
    }

    /// The longest time that one thread waited for a CPU, or that a quota throttled all threads, in the time
    /// `elapsed` since `before`.
    pub fn since(&self, before: &Self, elapsed: Nanos) -> Nanos {
        let delays =
            self.run_queue.iter().map(|(task, delay)| delay.saturating_sub(*before.run_queue.get(task).unwrap_or(&0)));
        let throttled = self.throttling.iter().filter_map(|(folder, now)| {
            let then = before.throttling.get(folder)?;
            let periods = now.periods.checked_sub(then.periods).filter(|periods| *periods > 0)?;
            let share = now.throttled_periods.saturating_sub(then.throttled_periods) as f64 / periods as f64;
            Some(now.throttled_time.saturating_sub(then.throttled_time).min((elapsed.as_f64() * share) as u64))
        });
        Nanos(delays.chain(throttled).max().unwrap_or(0)).min(elapsed)
    }
}

impl Throttling {
    fn parse(cpu_stat: &str) -> Option<Self> {
        let value = |name: &str| cpu_stat.lines().find_map(|line| line.strip_prefix(name)?.trim().parse::<u64>().ok());
        Some(Self {
            periods: value("nr_periods ")?,
            throttled_periods: value("nr_throttled ")?,
            throttled_time: value("throttled_time ").or(value("throttled_usec ").map(|time| time * 1000))?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_versions_of_cgroups_are_read() {
        let expected = Some(Throttling { periods: 10, throttled_periods: 4, throttled_time: 3000 });
        assert_eq!(Throttling::parse("nr_periods 10\nnr_throttled 4\nthrottled_time 3000\n"), expected);
        assert_eq!(Throttling::parse("usage_usec 9\nnr_periods 10\nnr_throttled 4\nthrottled_usec 3\n"), expected);
    }
}
