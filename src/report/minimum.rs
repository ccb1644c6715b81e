//! The text of `wlrun min`.

use super::page::Page;
use super::search::{confirmation, goal, outcome};
use crate::result::{Minimum, RunResult, Status, ValueTrial};

pub fn value_trial(field: &str, tried: &ValueTrial) -> String {
    format!("{field} = {}, {}", tried.text, outcome(&tried.trial))
}

/// The rest of a sentence that starts with the workload's name.
pub(super) fn answer(minimum: &Minimum) -> String {
    let field = &minimum.field;
    let source = if minimum.result.as_ref().is_some_and(RunResult::is_fed_from_memory) { ", from memory" } else { "" };
    let goal = goal(minimum.trials.iter().map(|tried| &tried.trial));
    match &minimum.text {
        Some(value) => format!("holds its {goal} with `{field} = {value}` or more{source}"),
        None if minimum.status != Status::Complete => "was not searched to the end".into(),
        None => format!("is not shown to hold its {goal} with any `{field}`"),
    }
}

pub fn minimum(minimum: &Minimum, saved_to: &[String], colour: bool) -> String {
    let mut page = Page::new(colour);
    let simulated = Vec::from_iter(minimum.simulated.then(|| "simulated".to_string()));
    page.heading(&format!("{} {}", minimum.workload, answer(minimum)), &simulated);
    match &minimum.reason {
        Some(reason) => page.row(if minimum.value.is_some() { "with less" } else { "why not" }, reason),
        None if minimum.value.is_some() => {
            page.row("with less", "no lower value was tried, since the field or the search allows none")
        }
        None => {}
    }
    let last = minimum.trials.iter().rfind(|tried| Some(&tried.value) == minimum.value.as_ref());
    let confirmed = minimum.result.as_ref().zip(last);
    let confirmed = confirmed.map(|(result, last)| (result, &last.trial, value_trial(&minimum.field, last)));
    confirmation(&mut page, confirmed, &minimum.warnings, saved_to);
    page.finish()
}
