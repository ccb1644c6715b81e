//! The text of `wlrun plan`.

use super::page::Page;
use super::pattern;
use super::phrases::spread;
use super::{dataset, model, planned_phase};
use crate::base::human::{self, bandwidth, bytes, count, counted, large};
use crate::format::Files;
use crate::lang::spec::{Arrivals, BoundPhase, BoundWorkload, Dataset, Group, Rate, TurnSchedule};
use crate::plan::{Pattern, PhasePlan, Plan, Schedule};

pub fn plan(workload: &BoundWorkload, plan: &Plan, files: &[Option<Files>], colour: bool) -> String {
    let mut page = Page::new(colour);
    page.heading(&format!("workload {}", plan.workload), &facts(workload));
    if let Some(doc) = &workload.settings.doc {
        page.row("about", doc);
    }
    for (index, change) in plan.overrides.iter().enumerate() {
        let origin = format!("{} {}", if change.origin == "--set" { "by" } else { "at" }, change.origin);
        let mut row = format!("{} = {} {origin}", change.path, change.value);
        if let (Some(text), Some(origin)) = (&change.replaced, &change.replaced_origin) {
            let replaced = format!("was {text} at {origin}");
            row += if row.len() + 2 + replaced.len() <= Page::ROW_WIDTH { "; " } else { ";\n  " };
            row += &replaced;
        }
        page.row(if index == 0 { "overridden" } else { "" }, row);
    }
    jobs(&mut page, workload, plan);
    planned_phase::min_time(&mut page, plan.min_seconds);
    let mut described = Vec::new();
    for ((part, files), plan) in workload.with_parts(files).zip(plan.parts()) {
        for (index, (spec, planned)) in part.datasets.iter().zip(&plan.datasets).enumerate() {
            // Jobs share datasets.
            let place = (&planned.root, &planned.path);
            if part.is_job && described.contains(&place) {
                continue;
            }
            described.push(place);
            match (spec, &files[index]) {
                (Dataset::Generated(spec), _) => dataset::generated(&mut page, spec, planned, part.first_writer(index)),
                (Dataset::Existing(spec), files) => {
                    files.iter().for_each(|files| dataset::existing(&mut page, spec, planned, files))
                }
            }
            dataset::required_size(&mut page, planned, part.host_memory().is_some() && part.hosts.is_some());
            dataset::placement(&mut page, &part.placements[index]);
        }
        for (index, (spec, planned)) in part.models.iter().zip(&plan.models).enumerate() {
            if !part.is_only_shape(index) {
                model::describe(&mut page, spec, planned);
            }
        }
    }
    for ((part, files), plan) in workload.with_parts(files).zip(plan.parts()) {
        let phase_plans = plan.phases_by_name();
        for tree in &part.phase_trees {
            if let Some(group) = &tree.group
                && let Some(planned) = phase_plans.get(group.name.as_str())
            {
                self::group(&mut page, part, group, &tree.members[0], planned);
            }
            for spec in tree.iter() {
                let Some(&planned) = phase_plans.get(spec.name.as_str()) else { continue };
                planned_phase::describe(&mut page, part, spec, planned);
                if spec.dataset().is_some()
                    && let Some(schedule) = Schedule::first(part, spec, files)
                    && let Ok(epoch) = schedule.epoch(0)
                {
                    pattern::draw(&mut page, &Pattern::of(&epoch));
                }
            }
        }
    }
    page.finish()
}

fn facts(workload: &BoundWorkload) -> Vec<String> {
    let accelerator = workload.accelerator.as_ref().map_or(String::new(), |name| format!(" of {name}"));
    let hosts = workload.hosts.as_ref().map(|(hosts, _)| counted(*hosts, "host"));
    [counted(workload.ranks, "rank") + &accelerator].into_iter().chain(hosts).collect()
}

fn jobs(page: &mut Page, workload: &BoundWorkload, plan: &Plan) {
    let names = workload.jobs.iter().map(|job| format!("{} ({})", job.name, facts(job).join(", ")));
    if workload.jobs.is_empty() {
        return;
    }
    page.row("jobs", format!("{}, at the same time", human::series(names, "and")));
    // A job's phases run one after another, so the job's demand is the highest demand among its phases.
    let sum = |demand: fn(&PhasePlan) -> Option<f64>| {
        plan.jobs.iter().map(|job| job.phases.iter().filter_map(demand).reduce(f64::max)).sum::<Option<f64>>()
    };
    if let (Some(bytes), Some(requests)) =
        (sum(PhasePlan::storage_bytes_per_second), sum(PhasePlan::storage_requests_per_second))
    {
        let figures = format!("{} · {} requests/s", bandwidth(bytes), large(requests));
        page.row("demand", format!("{} for full use of all accelerators", page.strong(&figures)));
    }
}

fn group(page: &mut Page, workload: &BoundWorkload, group: &Group, first: &BoundPhase, plan: &PhasePlan) {
    planned_phase::heading(page, first, plan);
    let turn = match &group.turn_schedule {
        TurnSchedule::Each(order) => {
            let runs = order.chunk_by(|a, b| a == b).map(|run| match run.len() {
                1 => group.members[run[0]].clone(),
                times => format!("{times} × {}", group.members[run[0]]),
            });
            runs.collect::<Vec<_>>().join(", then ")
        }
        TurnSchedule::Mix { period, turns } => {
            let share = |(name, member_turns): (&String, &Vec<u64>)| {
                format!("{name} ({})", human::percent(member_turns.len() as f64 / period.len() as f64))
            };
            human::series(group.members.iter().zip(turns).map(share), "or")
        }
    };
    page.row("turns", format!("{} an epoch, each a unit of {turn}", count(plan.turns_per_epoch.unwrap_or(0))));
    planned_phase::describe_group_steps(page, workload, first, plan);
    let expected = if plan.bytes_are_exact { "" } else { " expected" };
    page.row("bytes", format!("{}{expected} an epoch", bytes(plan.bytes_per_epoch as f64)));
    if group.object_cache.is_some() {
        page.row("", "at most: an object cache skips what is in memory, missing or forgotten");
    }
    let factors = format!("{} × {}", counted(workload.ranks, "rank"), counted(first.workers, "worker"));
    page.row("at once", format!("{}: {factors}", counted(workload.ranks * first.workers, "turn")));
    planned_phase::min_time(page, plan.min_seconds);
    if let Some(Rate::Requests(rate)) = group.rate {
        let spacing = if group.arrivals == Arrivals::Random { ", which arrive at random" } else { "" };
        page.row("rate", format!("{} turns/s{spacing}", large(rate)));
    }
    if let Some(think) = &group.think {
        page.row(
            "think",
            format!("{} after each turn", spread(think, |nanoseconds| human::seconds(nanoseconds / 1e9))),
        );
    }
    planned_phase::describe_group_demand(page, workload, first, plan);
}
