//! Chooses the variables whose rows make up the samples.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::variables::{ArrayVariable, Variables};
use crate::base::human;
use crate::format::Corruption;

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
        self.rows_by_step.extend(variable.values.iter().map(|(step, value)| (*step, value.rows())));
    }
}

/// Without `globs`, the variables that share a first axis and together have the most bytes are chosen.
pub fn choose<'a>(variables: &'a Variables, globs: &[String]) -> Result<Choice<'a>, Corruption> {
    let mut by_size: Vec<_> = variables.arrays.iter().map(|(name, variable)| (name.as_str(), variable)).collect();
    by_size.sort_by_cached_key(|(_, variable)| Reverse(variable.bytes()));
    if !globs.is_empty() {
        return choose_named(variables, &by_size, globs);
    }
    by_size.retain(|(_, variable)| variable.bytes() > 0);
    let mut bytes_by_rows = BTreeMap::<u64, u128>::new();
    for (_, variable) in &by_size {
        *bytes_by_rows.entry(first_rows(variable)).or_default() += u128::from(variable.bytes());
    }
    let heaviest = bytes_by_rows.into_iter().max_by_key(|(_, bytes)| *bytes).map_or(0, |(rows, _)| rows);
    // A variable that starts with another length still joins if it matches in the steps that it shares.
    let (alike, others): (Vec<_>, Vec<_>) = by_size.into_iter().partition(|(_, variable)| first_rows(variable) == heaviest);
    let mut choice = Choice::default();
    for (name, variable) in alike.into_iter().chain(others) {
        let shares_a_step = variable.values.keys().any(|step| choice.rows_by_step.contains_key(step));
        if (shares_a_step || first_rows(variable) == heaviest) && choice.conflict(variable).is_none() {
            choice.add(name, variable);
        }
    }
    choice.variables.sort_by_cached_key(|(name, variable)| (Reverse(variable.bytes()), *name));
    Ok(choice)
}

fn choose_named<'a>(
    variables: &Variables,
    by_size: &[(&'a str, &'a ArrayVariable)],
    globs: &[String],
) -> Result<Choice<'a>, Corruption> {
    let mut matchers = Vec::new();
    for glob in globs {
        let built = globset::GlobBuilder::new(glob.trim_start_matches('/')).literal_separator(true).build();
        let matcher = built.map_err(Corruption::new)?.compile_matcher();
        let matches = move |name: &str| name == glob || matcher.is_match(name.trim_start_matches('/'));
        if !by_size.iter().any(|(name, _)| matches(name)) {
            return Err(Corruption::new(match variables.unstored.iter().find(|name| matches(name)) {
                Some(name) => format!("`arrays` names `{name}`, a single value or an expression, which has no rows"),
                None => format!("`{glob}` in `arrays` matches none of its arrays: {}", some_names(variables.arrays.keys())),
            }));
        }
        matchers.push(matches);
    }
    let mut choice = Choice::default();
    for (name, variable) in by_size.iter().filter(|(name, _)| matchers.iter().any(|matches| matches(name))) {
        if let Some((step, rows, expected)) = choice.conflict(variable) {
            return Err(Corruption::new(format!(
                "the arrays in `arrays` must share their first axis, but in step {step} `{name}` has {} and the larger ones have {}",
                human::counted(rows, "row"),
                human::count(expected)
            )));
        }
        choice.add(name, variable);
    }
    Ok(choice)
}

/// Lists the first few names, as in "`a`, `b` and 7 more".
pub fn some_names(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    const MAX_NAMED: usize = 8;
    let mut names = names.into_iter();
    let mut listed: Vec<String> = names.by_ref().take(MAX_NAMED).map(|name| format!("`{}`", name.as_ref())).collect();
    match names.count() {
        0 if listed.is_empty() => listed.push("it has none".into()),
        0 => {}
        more => listed.push(format!("{more} more")),
    }
    human::series(listed, "and")
}
