//! Finds the smallest value of a field that satisfies a rule, by compiling the workload again and again.

use crate::analysis::rules::{Case, Failure, Judge, NEEDS_PLAN};
use crate::base::diagnostic::Fix;
use crate::compiler::Workload;
use crate::interop::shell_word;
use crate::lang::check::{self, CompileOptions};
use crate::lang::expr::{Quantity, Value};
use crate::lang::spec::{self, Ruling};
use crate::plan::Plan;

/// Every value up to this limit is tried, since a rule may hold for only a few values.
const MAX_TRIED_IN_TURN: u64 = 16;

/// Adds the suggested value to the finding, and returns the workload compiled with that value.
pub fn add_suggestion(
    workload: &Workload,
    judge: &Judge,
    case: &Case,
    failure: &mut Failure,
) -> Option<spec::BoundWorkload> {
    let (path, ty, current) = failure.remedy.clone()?;
    let step = ty.step()?;
    let value = |steps: u64| Quantity::count(steps).times(step);
    let with = |steps: u64| {
        let mut options =
            CompileOptions { skips_rules: true, are_unused_blocks_checked: true, ..workload.options.clone() };
        options.sets.retain(|set| set.split('=').next().map(str::trim) != Some(&path));
        options.sets.push(format!("{path}={}", value(steps)?));
        let spec = check::compile(&workload.program, &options).ok()?;
        let mut ruling = judge.retry(failure, &Case { workload: &spec, plan: None, ..*case })?;
        // Planning costs more than all the rest, so it is done only for a rule that reads the plan.
        if matches!(&ruling, Ruling::Pending(needs) if **needs == *NEEDS_PLAN) {
            let plan = Plan::sketch(&spec).ok()?;
            ruling = judge.retry(failure, &Case { workload: &spec, plan: Some(&plan), ..*case })?;
        }
        (!matches!(ruling, Ruling::Failed { .. })).then_some(spec)
    };

    let operands = failure.operands.iter().filter(|operand| operand.dimension == step.dimension);
    let near = operands
        .filter_map(|operand| operand.over(step)?.floor_u64())
        .flat_map(|steps| [steps, steps.saturating_add(1)]);
    let mut candidates: Vec<u64> =
        (0..=MAX_TRIED_IN_TURN).chain((5..=62).map(|power| 1 << power)).chain(near).collect();
    candidates.sort_unstable();
    candidates.dedup();
    let (index, mut mended) = candidates.iter().enumerate().find_map(|(index, steps)| Some((index, with(*steps)?)))?;
    let (mut too_few, mut enough) = (candidates[index.saturating_sub(1)], candidates[index]);
    while enough - too_few > 1 {
        let middle = too_few.midpoint(enough);
        match with(middle) {
            Some(spec) => (enough, mended) = (middle, spec),
            None => too_few = middle,
        }
    }

    let best = value(enough)?;
    let text = best.to_string().replace('_', "");
    let advice = match current {
        Some(Value::Number(current)) if current > best => {
            format!("the smallest `{path}` that satisfies the rule is {text}")
        }
        _ => format!("`{path}` must be at least {text}"),
    };
    let how = if case.is_series {
        String::new()
    } else {
        format!(": add --set {}", shell_word(&format!("{path}={}", text.replace(' ', ""))))
    };
    let finding = &mut failure.finding;
    finding.help = Some(finding.help.iter().cloned().chain([advice + &how]).collect::<Vec<_>>().join("\n"));
    let number = if best.amount.is_integer() {
        best.floor_u64().map(Into::into)
    } else {
        serde_json::Number::from_f64(best.to_f64())
    };
    finding.fix = Some(Box::new(Fix::Set { path: path.clone(), value: best.to_string() }));
    finding.rule.as_mut()?.suggestion = Some((path, number?));
    Some(mended)
}
