//! `wlrun max`.

use std::cell::RefCell;

use super::args::MaxArgs;
use super::hosts::Hosts;
use super::output::{self, Outcome};
use super::progress::Bar;
use crate::api::saving::folder::ResultFolder;
use crate::api::{Compiler, MaxSearch};
use crate::report;
use crate::result::Finding;

pub fn run(args: &MaxArgs, hosts: &mut Hosts) -> Outcome {
    let (shared, bar) = (&args.shared, RefCell::new(Bar::default()));
    let compiler = args.rules.iter().fold(shared.compiler(), Compiler::rules).on_hosts(hosts.comm.count());
    let workload = super::compile_phases(&compiler, shared, &args.choosing.phases)?;
    let options = match args.modelling.simulate {
        true => hosts.simulation(shared, args.modelling.storage.as_deref())?,
        false => hosts.options(&workload, shared, &args.running)?,
    };
    let folder = ResultFolder::reserve(args.choosing.out.as_deref(), &format!("{}-max", workload.spec.name))?;
    let seeker = MaxSearch {
        workload: &workload,
        options: &options,
        phases: &args.choosing.phases,
        up_to: args.up_to,
        grows: args.grow,
        progress: &mut |progress| bar.borrow_mut().show(progress),
        on_trial: &mut |trial| {
            bar.take();
            output::note(&(report::trial(trial) + "\n"));
        },
    };
    let search = seeker.search();
    drop(bar);
    let mut search = search?;
    let save = |result| folder.save(result, |run| report::html::search(&search, run), false, Some(&search));
    let saved = search.result.as_ref().map(save).transpose();
    let saved_to = saved.map_err(|error| search.errors.push(Finding::new(error))).ok().flatten().unwrap_or_default();
    output::show(&search.errors);
    match shared.wants_json() {
        true => output::print_json(&search)?,
        false => output::print(&report::search(&search, &saved_to, console::colors_enabled()))?,
    }
    Ok(output::exit_status(&search.errors).max(u8::from(search.ranks == Some(0))))
}
