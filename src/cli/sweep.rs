//! `wlrun sweep`.

use super::args::SweepArgs;
use super::exec::listener;
use super::hosts::Hosts;
use super::output::{self, Outcome};
use crate::api::saving::folder::REPORT;
use crate::api::{RunOptions, SweepOptions};
use crate::base::diagnostic::Code;
use crate::base::json;
use crate::report;
use crate::result::Status;

pub fn run(args: &SweepArgs, hosts: &mut Hosts) -> Outcome {
    let (shared, phases) = (&args.shared, &args.choosing.phases);
    let workload = super::compile_phases(&shared.compiler().on_hosts(hosts.comm.count()), shared, phases)?;
    let options = if args.modelling.simulate {
        hosts.simulation(shared, args.modelling.storage.as_deref())?.engine(args.running.engine.engine())
    } else {
        hosts.options(&workload, shared, &args.running)?
    };
    let options = phases.iter().fold(options, RunOptions::phase);
    let sweep_options =
        SweepOptions { axes: &args.vary, out: args.choosing.out.clone(), is_data_given: shared.given_data.is_some() };
    let (sweep, folder) = workload.sweep(sweep_options, &options, &mut listener(shared))?;
    if shared.wants_json() {
        output::print_json(&sweep)?;
    } else {
        let table = report::sweep::table(&sweep).to_text(console::colors_enabled());
        let kind = if sweep.simulated { " · simulated" } else { "" };
        let resume = if sweep.status == Status::Complete {
            ""
        } else {
            "The same command tries the points that are not complete.\n"
        };
        let saved = format!("Saved sweep.csv, sweep.parquet and {REPORT} in {}", folder.display());
        output::print(&format!(
            "sweep of {} · {}{kind}\n{table}\n{}\n{saved}\n{resume}",
            sweep.workload,
            json::word(sweep.status),
            report::sweep::verdict(&sweep)
        ))?;
    }
    let stopped = if sweep.status == Status::Interrupted && hosts.comm.fault().is_none() {
        Code::Interrupted.exit_status()
    } else {
        0
    };
    Ok(output::exit_status(&sweep.errors).max(stopped).max(sweep.falls_short().into()))
}
