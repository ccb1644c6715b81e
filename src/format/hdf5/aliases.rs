//! The further names that soft links and repeated hard links give to a file's datasets.

use std::collections::BTreeMap;

use crate::format::Corruption;
use crate::format::arrays::StoredArray;

/// libhdf5 follows this many soft links in one path, and takes more for a loop.
const MAX_LINKS_IN_PATH: u32 = 16;
const MAX_FURTHER_NAMES: usize = 1 << 20;

/// The path of each link, and its target. A target starts at the root if it starts with `/`, or else at the link's
/// group.
#[derive(Default)]
pub struct Aliases(BTreeMap<String, String>);

impl Aliases {
    pub fn add(&mut self, path: String, target: String) {
        self.0.insert(path, target);
    }

    /// Lists the arrays again under each link that leads to them or to a group above them.
    pub fn add_arrays(&self, arrays: &mut Vec<StoredArray>) -> Result<(), Corruption> {
        let by_path: BTreeMap<String, &StoredArray> =
            arrays.iter().map(|array| (format!("{}/", array.path), array)).collect();
        let mut further = Vec::new();
        for link in self.0.keys() {
            let mut links_left = MAX_LINKS_IN_PATH;
            // A link to a group above itself would repeat that group without end.
            let Some(target) = self.resolve("", link, &mut links_left).filter(|target| !link.starts_with(target))
            else {
                continue;
            };
            for (path, array) in by_path.range(target.clone()..).take_while(|(path, _)| path.starts_with(&target)) {
                let inner_path = &path[target.len() - 1..path.len() - 1];
                further.push(StoredArray { path: format!("{link}{inner_path}"), ..StoredArray::clone(array) });
            }
            if further.len() > MAX_FURTHER_NAMES {
                return Err(Corruption::unsupported("its links give its datasets more than 2^20 further names"));
            }
        }
        arrays.extend(further);
        Ok(())
    }

    /// Follows `path` from `group`. The group and the result have a `/` after each name. A loop gives `None`.
    fn resolve(&self, group: &str, path: &str, links_left: &mut u32) -> Option<String> {
        let mut reached = String::from(if path.starts_with('/') { "" } else { group });
        for name in path.split('/').filter(|name| !matches!(*name, "" | ".")) {
            reached = match self.0.get(&format!("{reached}{name}")) {
                Some(target) => {
                    *links_left = links_left.checked_sub(1)?;
                    self.resolve(&reached, target, links_left)?
                }
                None => format!("{reached}{name}/"),
            };
        }
        Some(reached)
    }
}
