//! Finds the files of a dataset that lie in the partitions that a stream chooses.

use std::ops::Range;

use super::Files;
use crate::lang::expr::Partitions;

/// The first `key=value` folder of a path: the path up to there, and the value.
fn partition_in(path: &str) -> Option<(&str, &str)> {
    let folders = &path[..path.rfind('/')?];
    let equals = folders.find('=')?;
    let end = folders[equals..].find('/').map_or(folders.len(), |slash| equals + slash);
    Some((&path[..end], &path[equals + 1..end]))
}

/// The partition in which Hive and Spark put the rows that have no value.
const NO_VALUE: &str = "__HIVE_DEFAULT_PARTITION__";

/// Compares two partition values: part by part if both are numbers or dates, and otherwise as text.
fn compare(a: &str, b: &str) -> std::cmp::Ordering {
    let numbers = |text: &str| text.split(['-', '_']).map(|part| part.parse().ok()).collect::<Option<Vec<u64>>>();
    numbers(a).zip(numbers(b)).map_or_else(|| a.cmp(b), |(a, b)| a.cmp(&b))
}

fn ends_in_its_year(value: &str) -> bool {
    let lens: Vec<usize> = value.split(['-', '_', '.']).map(str::len).collect();
    matches!(lens[..], [1..=2, 1..=3, 4]) && value.starts_with(|char: char| char.is_ascii_digit())
}

/// Says why path order may not be the order of these partitions, if there is a reason.
fn disorder(listed: &[(&str, u64)]) -> Option<String> {
    let mut values = listed.iter().map(|(value, _)| *value);
    if values.clone().any(|value| value == NO_VALUE) {
        return Some(format!("partition `{NO_VALUE}` has no place in their order"));
    }
    if let Some(date) = values.find(|value| ends_in_its_year(value)) {
        return Some(format!("dates such as `{date}`, with the year last, have no sure order"));
    }
    let [(first, _), (next, _)] = listed.array_windows().find(|[a, b]| compare(a.0, b.0).is_gt())?;
    Some(format!("partition `{first}` comes before `{next}` in path order"))
}

/// Binary search for the first number in `0..len` for which `is_before` is false.
fn search(len: u64, is_before: impl Fn(u64) -> bool) -> u64 {
    let (mut low, mut high) = (0, len);
    while low < high {
        let middle = low.midpoint(high);
        if is_before(middle) { low = middle + 1 } else { high = middle }
    }
    low
}

impl Files {
    /// The range of files in the chosen partitions. `Err` says why the dataset has no partitions to choose from.
    pub fn in_partitions(&self, chosen: &Partitions) -> Result<Range<u64>, String> {
        // For existing files, this lists each partition's value and its first file.
        let mut listed: Vec<(&str, u64)> = Vec::new();
        let mut latest = "";
        for (file, entry) in (0..).zip(self.entries()) {
            let (folder, value) =
                partition_in(&entry.name).ok_or_else(|| format!("{} lies in no `key=value` folder", entry.name))?;
            if folder != latest {
                listed.push((value, file));
                latest = folder;
            }
        }
        if let Some(reason) = disorder(&listed) {
            return Err(format!("{reason}; choose them with the glob instead"));
        }
        let each = self
            .content()
            .map(|content| content.files_per_partition.ok_or("the dataset has no `partitions`"))
            .transpose()?;
        let count = each.map_or(listed.len() as u64, |each| self.count.div_ceil(each));
        let start = |index: u64| {
            each.map_or_else(
                || listed.get(index as usize).map_or(self.count, |partition| partition.1),
                |each| self.count.min(index * each),
            )
        };
        let value =
            |index: u64| partition_in(&self.stem(start(index))).map_or(String::new(), |(_, value)| value.into());

        let from = chosen.from.as_ref().map_or(0, |from| search(count, |index| compare(&value(index), from).is_lt()));
        let to =
            chosen.to.as_ref().map_or(count, |to| search(count, |index| compare(&value(index), to).is_le())).max(from);
        let (from, to) = match (chosen.first, chosen.last) {
            (Some(first), _) => (from, from + first.of(to - from)),
            (_, Some(last)) => (to - last.of(to - from), to),
            _ => (from, to),
        };
        if from == to {
            return Err(format!(
                "it leaves none of the {count} partitions from `{}` to `{}`",
                value(0),
                value(count - 1)
            ));
        }
        Ok(start(from)..start(to))
    }
}
