//! Chooses the variables whose rows make up the samples.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use globset::GlobBuilder;

use super::variables::{ArrayVariable, Variables};
use crate::base::human;
use crate::format::Corruption;
use crate::format::array_choice::{ancestors, some_of};
use crate::lang::spec::{ArrayScope, ScanOptions};

#[derive(Default)]
pub struct Choice<'a> {
    /// The chosen variables, largest first.
    pub variables: Vec<(&'a str, &'a ArrayVariable)>,
    /// The length of the first axis in each step that has a chosen variable.
    pub rows_by_step: BTreeMap<usize, u64>,
}

fn first_rows(variable: &ArrayVariable) -> u64 {
    variable.values.values().next().map_or(0, |value| value.rows())
}

impl<'a> Choice<'a> {
    /// The first step in which the variable has other rows than the chosen variables, with both lengths.
    fn conflict(&self, variable: &ArrayVariable) -> Option<(usize, u64, u64)> {
        variable.values.iter().find_map(|(step, value)| {
            let rows = *self.rows_by_step.get(step)?;
            (rows != value.rows()).then(|| (*step, value.rows(), rows))
        })
    }

    fn add(&mut self, name: &'a str, variable: &'a ArrayVariable) {
        self.variables.push((name, variable));
        for (step, value) in &variable.values {
            let rows = self.rows_by_step.entry(*step).or_default();
            *rows = value.rows().max(*rows);
        }
    }
}

pub fn choose<'a>(variables: &'a Variables, options: &ScanOptions) -> Result<Choice<'a>, Corruption> {
    let mut by_size: Vec<_> = variables.arrays.iter().map(|(name, variable)| (name.as_str(), variable)).collect();
    by_size.sort_by_cached_key(|(_, variable)| Reverse(variable.bytes()));
    let is_one_sample = options.array_scope == ArrayScope::WholeFile;
    if options.arrays.is_empty() {
        by_size.retain(|(_, variable)| variable.bytes() > 0);
        if !is_one_sample {
            return Ok(on_heaviest_axis(by_size));
        }
    } else {
        let named = named(variables, &options.arrays)?;
        by_size.retain(|(name, _)| named.contains(name));
    }
    let mut choice = Choice::default();
    for (name, variable) in by_size {
        if !is_one_sample && let Some((step, rows, expected)) = choice.conflict(variable) {
            return Err(Corruption::misfit(
                format!(
                    "the chosen arrays do not share their first axis: in step {step}, `{name}` has {}, but the larger arrays have {}",
                    human::counted(rows, "row"),
                    human::count(expected)
                ),
                "choose arrays of one length, or add `samples_per_file = 1` if they are one sample together",
            ));
        }
        choice.add(name, variable);
    }
    Ok(choice)
}

/// Chooses the variables that share a first axis and together have the most bytes.
fn on_heaviest_axis<'a>(by_size: Vec<(&'a str, &'a ArrayVariable)>) -> Choice<'a> {
    let mut bytes_by_rows = BTreeMap::<u64, u128>::new();
    for (_, variable) in &by_size {
        *bytes_by_rows.entry(first_rows(variable)).or_default() += u128::from(variable.bytes());
    }
    let heaviest = bytes_by_rows.into_iter().max_by_key(|(_, bytes)| *bytes).map_or(0, |(rows, _)| rows);
    // A variable that starts with another length still joins if it matches in the steps that it shares.
    let (alike, others): (Vec<_>, Vec<_>) =
        by_size.into_iter().partition(|(_, variable)| first_rows(variable) == heaviest);
    let mut choice = Choice::default();
    for (name, variable) in alike.into_iter().chain(others) {
        let shares_a_step = variable.values.keys().any(|step| choice.rows_by_step.contains_key(step));
        if (shares_a_step || first_rows(variable) == heaviest) && choice.conflict(variable).is_none() {
            choice.add(name, variable);
        }
    }
    choice.variables.sort_by_cached_key(|(name, variable)| (Reverse(variable.bytes()), *name));
    choice
}

/// The variables that `globs` match, by their names or by the groups that their names start with.
fn named<'a>(variables: &'a Variables, globs: &[String]) -> Result<BTreeSet<&'a str>, Corruption> {
    let mut named = BTreeSet::new();
    for glob in globs {
        let matcher =
            GlobBuilder::new(glob).literal_separator(true).build().map_err(Corruption::new)?.compile_matcher();
        let is_matched = |name: &&String| ancestors(name.trim_start_matches('/')).any(|path| matcher.is_match(path));
        let matched: Vec<&String> = variables.arrays.keys().filter(is_matched).collect();
        if matched.is_empty() {
            let reason = match variables.unstored.iter().find(is_matched) {
                Some(name) => format!("`{name}` in `arrays` is a single value or an expression, which has no rows"),
                None => format!("`{glob}` in `arrays` matches no array"),
            };
            let help = match variables.arrays.len() {
                0 => "it holds no arrays, so remove `arrays`".into(),
                _ => format!("it has {}", some_names(variables.arrays.keys())),
            };
            return Err(Corruption::misfit(reason, help));
        }
        named.extend(matched.into_iter().map(String::as_str));
    }
    Ok(named)
}

/// Lists the first few names, as in "`a`, `b` and 7 more".
pub fn some_names(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    some_of(names.into_iter().map(|name| format!("`{}`", name.as_ref())).collect())
}
