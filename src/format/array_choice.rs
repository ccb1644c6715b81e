//! Chooses the arrays of a file that make up its samples: by the dataset's `arrays`, or as a loader most likely would.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};

use globset::GlobBuilder;

use super::Corruption;
use super::arrays::StoredArray;
use crate::base::diagnostic::closest;
use crate::base::human;
use crate::lang::spec::{ArrayScope, ScanOptions};

/// Groups such as `demo_0` and `demo_1` are samples if there are this many, or if they differ in length. Two groups of
/// one length are as likely to be two cameras.
const MIN_NUMBERED_GROUPS: usize = 3;
/// Groups of any names are samples if this many hold the same arrays. Fewer are likely to be splits such as `train`.
const MIN_ALIKE_GROUPS: usize = 8;
/// Single arrays such as `image_0` are samples if this many differ in length, or if there are very many of them.
const MIN_UNEQUAL_ARRAYS: usize = 8;
const MIN_EQUAL_ARRAYS: usize = 100;
/// An array that cannot be read is not passed over if it may hold this many bytes, and most of the file's.
const MAX_UNEXPLAINED_BYTES: u64 = 1 << 20;
const MAX_NAMED_ARRAYS: usize = 8;

/// The chosen arrays, by their positions in the file's list.
pub enum Choice {
    /// A sample is a row of each of these arrays.
    Rows(Vec<usize>),
    /// A sample is all of one group's arrays. `pattern` is a glob for the groups, if wlrun found them itself.
    Groups { groups: Vec<Vec<usize>>, pattern: Option<String> },
}

impl Choice {
    pub fn arrays(&self) -> Vec<usize> {
        match self {
            Self::Rows(arrays) => arrays.clone(),
            Self::Groups { groups, .. } => groups.concat(),
        }
    }
}

/// A file's arrays, each with the bytes that are stored of it.
pub struct Chooser<'a> {
    arrays: &'a [StoredArray],
    payloads: Vec<u64>,
}

/// The children of one group that look like samples.
struct Family<'a> {
    parent: &'a str,
    /// The children's names with `*` for each number. It is empty if the children are alike only in what they hold.
    names: String,
    are_arrays: bool,
    /// The arrays of each child, by the child's name.
    children: Vec<(&'a str, Vec<usize>)>,
}

impl<'a> Chooser<'a> {
    pub fn new(arrays: &'a [StoredArray]) -> Self {
        let payload = |array: &StoredArray| array.layout.as_ref().map_or(0, |layout| layout.totals().0);
        Self { arrays, payloads: arrays.iter().map(payload).collect() }
    }

    /// `stored_bytes` is the size of the file.
    pub fn choose(&self, options: &ScanOptions, stored_bytes: u64) -> Result<Choice, Corruption> {
        if !options.arrays.is_empty() {
            return self.by_globs(options);
        }
        let usable = self.usable(stored_bytes)?;
        Ok(match options.array_scope {
            ArrayScope::Largest => Choice::Rows(Vec::from_iter(self.largest(&usable))),
            ArrayScope::WholeFile => whole_file(usable),
            ArrayScope::Shared => {
                let half = self.payload(&usable) / 2;
                let is_most = |family: &Family| self.payload(&family.arrays()) > half;
                let families = self.families(&usable).into_iter();
                let plain = families.filter(|family| self.is_plain(family) && is_most(family));
                let samples = plain.filter(|family| !self.shares_axis_with_outside(family, &usable));
                match samples.max_by_key(|family| (self.payload(&family.arrays()), Reverse(family.parent.len()))) {
                    Some(family) => family.into_choice(),
                    None => {
                        let chosen = self.on_heaviest_dimension(&usable);
                        chosen.iter().try_for_each(|array| self.check_rows_are_samples(*array))?;
                        Choice::Rows(chosen)
                    }
                }
            }
        })
    }

    /// Says why the default choice leaves out an array.
    pub fn why_left_out(&self, array: usize) -> String {
        match (&self.arrays[array].layout, self.payloads[array]) {
            (Err(corruption), _) => corruption.reason.clone(),
            (Ok(_), 0) => "nothing of it is stored".into(),
            (Ok(_), _) => match &self.arrays[array].dimension {
                Some(dimension) => format!("shape {:?}, along `{}`", self.arrays[array].shape, dimension.name),
                None => format!("shape {:?}", self.arrays[array].shape),
            },
        }
    }

    pub fn payload(&self, arrays: &[usize]) -> u64 {
        arrays.iter().fold(0, |sum, array| sum.saturating_add(self.payloads[*array]))
    }

    fn largest(&self, arrays: &[usize]) -> Option<usize> {
        arrays.iter().copied().rev().max_by_key(|array| self.payloads[*array])
    }

    /// The length of an array's first axis. A scalar counts as one row.
    fn length(&self, array: usize) -> u64 {
        self.arrays[array].shape.first().copied().unwrap_or(1)
    }

    /// The arrays that the default choice considers: those that can be read and, if there are any, have stored bytes.
    fn usable(&self, stored_bytes: u64) -> Result<Vec<usize>, Corruption> {
        let mut usable: Vec<usize> =
            (0..self.arrays.len()).filter(|array| self.arrays[*array].layout.is_ok()).collect();
        let located = self.payload(&usable);
        let unexplained = stored_bytes.saturating_sub(located);
        let hides_the_data = located == 0 || unexplained > located.max(MAX_UNEXPLAINED_BYTES);
        let failures = self.arrays.iter().filter_map(|array| Some((array, array.layout.as_ref().err()?)));
        let fatal = failures.filter(|(_, corruption)| corruption.is_short || hides_the_data);
        if let Some((_, corruption)) = fatal.max_by_key(|(array, _)| array.elements()) {
            return Err(corruption.clone());
        }
        if located > 0 {
            usable.retain(|array| self.payloads[*array] > 0);
        }
        Ok(usable)
    }

    /// The arrays whose first axis has the length that holds the most stored bytes.
    fn on_heaviest_axis(&self, arrays: &[usize]) -> Vec<usize> {
        self.heaviest(self.by_length(arrays))
    }

    /// Like [`Self::on_heaviest_axis`], but arrays along different named dimensions stay apart.
    fn on_heaviest_dimension(&self, arrays: &[usize]) -> Vec<usize> {
        self.heaviest(self.by_length(arrays).map(|alike| self.without_other_dimensions(alike)))
    }

    /// Narrows arrays of one length to the heaviest dimension. Arrays that name no dimension may run along any, unless
    /// only coordinates have that dimension. A scalar runs along none.
    fn without_other_dimensions(&self, arrays: Vec<usize>) -> Vec<usize> {
        let mut by_name = BTreeMap::<&str, Vec<usize>>::new();
        let mut unnamed = Vec::new();
        for array in arrays {
            match &self.arrays[array].dimension {
                Some(dimension) => by_name.entry(&dimension.name).or_default().push(array),
                None => unnamed.push(array),
            }
        }
        let is_data = |array: &usize| self.arrays[*array].dimension.as_ref().is_some_and(|along| !along.is_coordinate);
        let (of_data, of_coordinates): (Vec<_>, Vec<_>) =
            by_name.into_values().partition(|named| named.iter().any(is_data));
        let mut joined = self.heaviest(of_data.into_iter());
        if !joined.is_empty() {
            joined.extend(unnamed.iter().filter(|array| !self.arrays[**array].shape.is_empty()));
            joined.sort_unstable();
        }
        self.heaviest(of_coordinates.into_iter().chain([unnamed, joined]))
    }

    fn by_length(&self, arrays: &[usize]) -> impl Iterator<Item = Vec<usize>> {
        let mut by_length = BTreeMap::<u64, Vec<usize>>::new();
        for array in arrays {
            by_length.entry(self.length(*array)).or_default().push(*array);
        }
        by_length.into_values()
    }

    /// The set of arrays that holds the most stored bytes.
    fn heaviest(&self, sets: impl Iterator<Item = Vec<usize>>) -> Vec<usize> {
        let max_elements = |arrays: &[usize]| arrays.iter().map(|array| self.arrays[*array].elements()).max();
        sets.max_by_key(|arrays| (self.payload(arrays), max_elements(arrays))).unwrap_or_default()
    }

    /// Sorts the children of every group into families: by their names without the numbers, and by what they hold.
    fn families(&self, arrays: &[usize]) -> Vec<Family<'a>> {
        let mut children = BTreeMap::<(&str, &str), Vec<usize>>::new();
        for array in arrays {
            let path = self.arrays[*array].path.as_str();
            let mut start = 0;
            for name in path.split('/') {
                children.entry((&path[..start], name)).or_default().push(*array);
                start += name.len() + 1;
            }
        }
        let mut families = BTreeMap::<_, Vec<(&str, Vec<usize>)>>::new();
        for ((parent, name), inside) in children {
            let inner_path = |array: &usize| &self.arrays[*array].path[parent.len() + name.len()..];
            let mut inner_paths: Vec<&str> = inside.iter().map(inner_path).collect();
            inner_paths.sort_unstable();
            let is_array = inner_paths == [""];
            if name.contains(|char: char| char.is_ascii_digit()) {
                let key = (parent, without_numbers(name), is_array, Vec::new());
                families.entry(key).or_default().push((name, inside.clone()));
            }
            families.entry((parent, String::new(), is_array, inner_paths)).or_default().push((name, inside));
        }
        let family = |((parent, names, are_arrays, _), children)| Family { parent, names, are_arrays, children };
        families.into_iter().map(family).collect()
    }

    /// Whether it is plain that each child of the family is a sample.
    fn is_plain(&self, family: &Family) -> bool {
        let count = family.children.len();
        let largest: Vec<usize> = family.children.iter().filter_map(|(_, arrays)| self.largest(arrays)).collect();
        let alike = self.on_heaviest_axis(&largest);
        match (family.are_arrays, family.is_numbered()) {
            (false, true) => count >= MIN_NUMBERED_GROUPS || alike.len() < count,
            (false, false) => count >= MIN_ALIKE_GROUPS,
            // The levels of an image pyramid differ in length too, but the first level holds most of the bytes.
            (true, is_numbered) if self.payload(&alike) <= self.payload(&largest) / 2 => {
                count >= if is_numbered { MIN_UNEQUAL_ARRAYS } else { MIN_EQUAL_ARRAYS }
            }
            // Many arrays of one axis are the columns of a table.
            (true, _) => count >= MIN_EQUAL_ARRAYS && largest.iter().all(|array| self.arrays[*array].shape.len() > 1),
        }
    }

    /// Whether the family's arrays all have the same first axis as an array outside it. The cameras `camera_0` to
    /// `camera_2` beside `action` are then parts of each sample. An axis that is as long as the family may count the
    /// children instead, as their labels do.
    fn shares_axis_with_outside(&self, family: &Family, usable: &[usize]) -> bool {
        let inside: HashSet<usize> = family.arrays().into_iter().collect();
        let length = self.length(family.children[0].1[0]);
        !family.are_arrays
            && length > 1
            && length != family.children.len() as u64
            && family.children.len() < MIN_ALIKE_GROUPS
            && inside.iter().all(|array| self.length(*array) == length)
            && usable.iter().any(|array| !inside.contains(array) && self.length(*array) == length)
    }

    /// Refuses an array that a library uses to encode something else, so that its rows are not the user's samples.
    fn check_rows_are_samples(&self, array: usize) -> Result<(), Corruption> {
        let path = self.arrays[array].path.as_str();
        let name = path.rsplit('/').next().unwrap_or(path);
        let group = &path[..path.len() - name.len()];
        let sibling = |name: &str| self.arrays.iter().position(|other| other.path.strip_prefix(group) == Some(name));
        if name == "data" && sibling("indices").is_some() && sibling("indptr").is_some() {
            return Err(Corruption::misfit(
                format!("`{path}` holds the non-zero values of a sparse matrix, whose rows wlrun cannot locate"),
                "add `samples_per_file = 1` to read each file whole, or choose other arrays with `arrays = [\"NAME\"]`",
            ));
        }
        let is_pandas_block = name.starts_with("block") && name.ends_with("_values");
        if is_pandas_block && sibling("axis1").is_some_and(|index| self.length(index) != self.length(array)) {
            return Err(Corruption::misfit(
                format!("`{path}` holds columns that pandas pickled as one value, which cannot be read by rows"),
                "add `samples_per_file = 1` to read each file whole, or save the frame with `format=\"table\"`",
            ));
        }
        Ok(())
    }

    fn by_globs(&self, options: &ScanOptions) -> Result<Choice, Corruption> {
        // Each matched array, with the group that the glob's first wildcard matched on the way to it.
        let mut matched = BTreeMap::<usize, Option<&str>>::new();
        for glob in &options.arrays {
            let arrays = self.matching(glob)?;
            matched.extend(arrays.into_iter().map(|array| (array, wildcard_group(glob, &self.arrays[array].path))));
        }
        let chosen: Vec<usize> = matched.keys().copied().collect();
        if let Some(corruption) = chosen.iter().find_map(|array| self.arrays[*array].layout.as_ref().err()) {
            return Err(corruption.clone());
        }
        if options.array_scope == ArrayScope::WholeFile {
            return Ok(whole_file(chosen));
        }
        if matched.values().all(Option::is_some) {
            let mut groups = BTreeMap::<&str, Vec<usize>>::new();
            for (array, group) in matched {
                groups.entry(group.unwrap_or_default()).or_default().push(array);
            }
            return Ok(Choice::Groups { groups: in_natural_order(groups.into_iter().collect()), pattern: None });
        }
        let Some(other) = chosen.iter().find(|array| self.length(**array) != self.length(chosen[0])) else {
            return Ok(Choice::Rows(chosen));
        };
        let has_wildcards = options.arrays.iter().all(|glob| glob.contains(WILDCARDS));
        let holds_all = |family: &Family| {
            family.children.len() > 1
                && family.arrays().len() == chosen.len()
                && (family.is_numbered() || self.is_plain(family))
        };
        if has_wildcards && let Some(family) = self.families(&chosen).into_iter().find(holds_all) {
            return Ok(family.into_choice());
        }
        let describe =
            |array: usize| format!("`{}` has {}", self.arrays[array].path, human::counted(self.length(array), "row"));
        Err(Corruption::misfit(
            format!(
                "the chosen arrays do not share their first axis: {}, but {}",
                describe(chosen[0]),
                describe(*other)
            ),
            "choose arrays of one length, or add `samples_per_file = 1` if they are one sample together",
        ))
    }

    /// The arrays that a glob matches, and those inside the groups that it matches. There is at least one.
    fn matching(&self, glob: &str) -> Result<Vec<usize>, Corruption> {
        let built = GlobBuilder::new(glob).literal_separator(true).build().map_err(Corruption::new)?;
        let matcher = built.compile_matcher();
        let is_matched = |array: &usize| ancestors(&self.arrays[*array].path).any(|path| matcher.is_match(path));
        let matched: Vec<usize> = (0..self.arrays.len()).filter(is_matched).collect();
        if !matched.is_empty() {
            return Ok(matched);
        }
        let paths = || self.arrays.iter().map(|array| array.path.as_str()).filter(|path| !path.is_empty());
        let nested = paths().find(|path| path.strip_suffix(glob).is_some_and(|parent| parent.ends_with('/')));
        let help = match nested.or_else(|| closest(glob, paths().flat_map(ancestors))) {
            Some(meant) => format!("did you mean `{meant}`?"),
            None if paths().next().is_none() => "it holds no named arrays, so remove `arrays`".into(),
            None => format!("it has {}", some_of(paths().map(|path| format!("`{path}`")).collect())),
        };
        Err(Corruption::misfit(format!("`{glob}` in `arrays` matches no array"), help))
    }
}

impl Family<'_> {
    fn is_numbered(&self) -> bool {
        !self.names.is_empty()
    }

    fn arrays(&self) -> Vec<usize> {
        self.children.iter().flat_map(|(_, arrays)| arrays).copied().collect()
    }

    fn into_choice(self) -> Choice {
        let pattern = format!("{}{}", self.parent, if self.is_numbered() { &self.names } else { "*" });
        Choice::Groups { groups: in_natural_order(self.children), pattern: Some(pattern) }
    }
}

const WILDCARDS: [char; 3] = ['*', '?', '['];

/// Lists the first few of `items` in a sentence.
pub fn some_of(mut items: Vec<String>) -> String {
    if items.len() > MAX_NAMED_ARRAYS {
        let more = items.split_off(MAX_NAMED_ARRAYS - 1).len();
        items.push(format!("{} more", human::count(more as u64)));
    }
    human::series(items, "and")
}

fn whole_file(arrays: Vec<usize>) -> Choice {
    if arrays.len() > 1 { Choice::Groups { groups: vec![arrays], pattern: None } } else { Choice::Rows(arrays) }
}

/// For `a/b/c`, the paths `a`, `a/b` and `a/b/c`.
pub fn ancestors(path: &str) -> impl Iterator<Item = &str> {
    path.match_indices('/').map(|(slash, _)| &path[..slash]).chain([path])
}

/// The group that the first wildcard of `glob` stands for in `path`. For `data/demo_*/obs` and `data/demo_7/obs/rgb`, it
/// is `data/demo_7`. The result is `None` if the wildcard stands for the array itself, or is `**`.
fn wildcard_group<'a>(glob: &str, path: &'a str) -> Option<&'a str> {
    let (depth, name) = glob.split('/').enumerate().find(|(_, name)| name.contains(WILDCARDS))?;
    ancestors(path).nth(depth).filter(|group| *group != path && name != "**")
}

/// Replaces each run of digits with `*`.
fn without_numbers(name: &str) -> String {
    let chars: Vec<char> = name.chars().collect();
    let runs = chars.chunk_by(|a, b| a.is_ascii_digit() && b.is_ascii_digit());
    runs.map(|run| if run[0].is_ascii_digit() { '*' } else { run[0] }).collect()
}

/// Sorts groups by their names, with `demo_9` before `demo_10`.
fn in_natural_order(mut groups: Vec<(&str, Vec<usize>)>) -> Vec<Vec<usize>> {
    groups.sort_by_cached_key(|(name, _)| (without_numbers(name), name.len(), *name));
    groups.into_iter().map(|(_, arrays)| arrays).collect()
}
