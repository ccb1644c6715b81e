//! Follows each process's mappings, to turn a fault's address into a place in a file.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::rc::Rc;

#[derive(Clone)]
struct Mapping {
    end: u64,
    offset: u64,
    path: Rc<str>,
}

/// The mappings of files that may hold data.
#[derive(Default)]
pub struct Mappings {
    /// Each process's mappings, by their first address.
    processes: HashMap<u32, BTreeMap<u64, Mapping>>,
    /// Programs and libraries. Their data segments are not the job's data either.
    code: HashSet<String>,
}

impl Mappings {
    pub fn map(&mut self, pid: u32, address: u64, length: u64, offset: u64, path: &str, is_code: bool) {
        let mappings = self.processes.entry(pid).or_default();
        let end = address.saturating_add(length);
        // The kernel does not report `munmap`, so an old mapping goes only when a new one takes its addresses.
        while let Some((&start, old)) = mappings.range(..end).next_back().filter(|(_, old)| old.end > address) {
            let old = old.clone();
            mappings.remove(&start);
            if old.end > end {
                mappings.insert(end, Mapping { offset: old.offset + (end - start), ..old.clone() });
            }
            if start < address {
                mappings.insert(start, Mapping { end: address, ..old });
            }
        }
        if is_code {
            self.code.insert(path.into());
            mappings.retain(|_, mapping| &*mapping.path != path);
        } else if is_stored_file(path) && !self.code.contains(path) {
            mappings.insert(address, Mapping { end, offset, path: path.into() });
        }
    }

    pub fn fork(&mut self, parent: u32, child: u32) {
        self.processes.insert(child, self.processes.get(&parent).cloned().unwrap_or_default());
    }

    pub fn clear(&mut self, pid: u32) {
        self.processes.remove(&pid);
    }

    pub fn has_large_file(&self) -> bool {
        const MIN_BYTES: u64 = 1 << 20;
        // A library counts as code only once its executable segment is mapped.
        let may_be_data = |path: &str| !path.contains(".so") && !path.contains("/locale");
        let mut mappings = self.processes.values().flatten();
        mappings.any(|(start, mapping)| mapping.end - start >= MIN_BYTES && may_be_data(&mapping.path))
    }

    /// The file and the offset that a process has at an address.
    pub fn find(&self, pid: u32, address: u64) -> Option<(&Rc<str>, u64)> {
        let (start, mapping) = self.processes.get(&pid)?.range(..=address).next_back()?;
        (address < mapping.end).then(|| (&mapping.path, mapping.offset + (address - start)))
    }
}

fn is_stored_file(path: &str) -> bool {
    let is_special = ["//", "/dev/", "/proc/", "/sys/", "/memfd:", "/SYSV"].iter().any(|start| path.starts_with(start));
    path.starts_with('/') && !is_special && !path.ends_with(" (deleted)")
}

#[cfg(test)]
mod tests {
    use super::Mappings;

    fn find(mappings: &Mappings, pid: u32, address: u64) -> Option<(&str, u64)> {
        mappings.find(pid, address).map(|(path, offset)| (&**path, offset))
    }

    #[test]
    fn a_new_mapping_cuts_a_hole_in_an_old_one() {
        let mut mappings = Mappings::default();
        mappings.map(1, 1000, 1000, 50, "/data/a", false);
        mappings.map(1, 1400, 200, 0, "//anon", false);
        let found = [999, 1399, 1400, 1599, 1600, 2000].map(|address| find(&mappings, 1, address));
        assert_eq!(found, [None, Some(("/data/a", 449)), None, None, Some(("/data/a", 650)), None]);
    }

    #[test]
    fn a_child_has_the_mappings_that_its_parent_had_at_the_fork() {
        let mut mappings = Mappings::default();
        mappings.map(1, 1000, 100, 0, "/data/a", false);
        mappings.fork(1, 2);
        mappings.map(1, 1000, 100, 0, "/data/b", false);
        assert_eq!(find(&mappings, 2, 1007), Some(("/data/a", 7)));
        mappings.clear(2);
        assert_eq!(find(&mappings, 2, 1007), None);
    }

    #[test]
    fn no_segment_of_a_library_counts() {
        let mut mappings = Mappings::default();
        mappings.map(1, 1000, 300, 0, "/lib/x.so", false);
        mappings.map(1, 1100, 100, 100, "/lib/x.so", true);
        mappings.map(1, 1200, 100, 200, "/lib/x.so", false);
        assert_eq!([1000, 1100, 1200].map(|address| find(&mappings, 1, address)), [None; 3]);
    }
}
