//! `wlrun sweep`.

use super::args::SweepArgs;
use super::exec::run_and_save;
use super::hosts::Hosts;
use super::output::{self, Outcome, write_json};
use super::results::{REPORT, RESULT, ResultFolder};
use super::sweep_folder::{MANIFEST, claim, usual_folder};
use crate::diagnostic::{Code, Diagnostic};
use crate::driver::{RunOptions, compare};
use crate::human::counted;
use crate::report;
use crate::result::saved::Saved;
use crate::result::{Row, Sweep};
use crate::spec;

fn enter(sweep: &mut Sweep, point: usize, run: &Saved) {
    let own = &mut sweep.points[point];
    (own.status, own.result) = (run.status.clone(), Some(format!("point{}/{RESULT}", point + 1)));
    own.error = run.errors.first().map(|error| error.message.clone());
    sweep.rows.extend(Row::all_of(point, run));
}

pub fn run(args: &SweepArgs, hosts: &mut Hosts) -> Outcome {
    let (shared, phases) = (&args.shared, &args.choosing.phases);
    let workload = super::compile_phases(&shared.compiler().on(&hosts.comm), shared, phases)?;
    let options = match args.modelling.simulate {
        true => hosts.simulation(shared, args.modelling.storage.as_deref())?,
        false => hosts.options(&workload, shared, &args.running)?,
    };
    let data = spec::location(shared.data())?;
    let circumstances = format!(
        "{:?}",
        (spec::absolute(shared.data()), phases, args.running.engine, hosts.comm.count(), &options.simulation)
    );
    let (mut sweep, options) = (
        Sweep::plan(&workload, &args.vary, args.modelling.simulate, &data, &circumstances)?,
        phases.iter().fold(options, RunOptions::phase),
    );
    // A varied `url` takes the place of `--data` just as one in the source does.
    if shared.given_data.is_some() {
        let uses_data =
            |point| workload.with(&sweep.sets(point)).is_ok_and(|varied| varied.check_uses(&data, phases).is_ok());
        if !(1..sweep.points.len()).any(uses_data) {
            workload.with(&sweep.sets(0))?.check_uses(&data, phases)?;
        }
    }
    let mut set_paths = shared.sets.iter().filter_map(|set| Some(set.split_once('=')?.0.replace(' ', "")));
    if let Some(path) = set_paths.find(|path| sweep.varied.contains(path)) {
        Err(Diagnostic::new(Code::Repeated, format!("`{path}` is both set and varied")).help("remove its `--set`"))?;
    }
    let folder = ResultFolder::reserve(Some(&args.choosing.out.clone().unwrap_or_else(|| usual_folder(&sweep))), "")?;
    let (_lock, count) = (claim(&folder.path, &sweep)?, sweep.points.len());
    folder.write(MANIFEST, |out| write_json(out, &sweep))?;

    // A point's own result is what says that it is done, so a kill at any moment loses at most that point.
    let place = |point: usize| folder.path.join(format!("point{}", point + 1));
    for point in 0..count {
        let earlier = compare::load_runs(&place(point).join(RESULT)).into_iter().flat_map(|(runs, _)| runs);
        earlier.filter(Saved::is_complete).for_each(|run| enter(&mut sweep, point, &run));
    }
    let left: Vec<usize> = (0..count).filter(|point| sweep.points[*point].status != "complete").collect();
    if left.len() < count {
        output::note(&format!("{} of {} are done already\n", count - left.len(), counted(count as u64, "point")));
    }
    for point in left {
        output::note(&format!("point {} of {count}: {}\n", point + 1, sweep.sets(point).join(", ")));
        let (own, known) = (ResultFolder::reserve(Some(&place(point)), "")?, sweep.errors.len());
        match run_and_save(&workload.with(&sweep.sets(point))?, &options, &own, false) {
            Ok((result, _)) => {
                enter(&mut sweep, point, &Saved::of(String::new(), &result));
                sweep.errors.extend(result.errors);
            }
            Err(failure) => {
                (sweep.points[point].status, sweep.points[point].error) =
                    ("failed".into(), failure.0.first().map(|own| own.message.clone()));
                sweep.rows.push(Row { point, ..Row::default() });
                sweep.errors.extend(failure.0);
            }
        }
        output::show(&sweep.errors[known..]);
        folder.write(MANIFEST, |out| write_json(out, &sweep))?;
        // A fault on one host has ended the others.
        if hosts.cancel.is_set() || hosts.comm.fault().is_some() {
            break;
        }
    }
    sweep.rows.sort_by_key(|row| row.point);
    let has = |status: &str| sweep.points.iter().any(|own| own.status == status);
    sweep.status = if has("pending") || has("interrupted") {
        "interrupted"
    } else if has("failed") {
        "failed"
    } else {
        "complete"
    }
    .into();
    folder.write(MANIFEST, |out| write_json(out, &sweep))?;
    folder.write_beside("sweep.csv", |out| report::sweep::write_csv(&sweep, out))?;
    folder.write_beside("sweep.parquet", |out| report::sweep::write_parquet(&sweep, out))?;
    folder.write(REPORT, |out| out.write_all(report::html::sweep(&sweep).as_bytes()))?;
    if shared.wants_json() {
        output::print_json(&sweep)?;
    } else {
        let (table, kind) = (
            report::sweep::table(&sweep).to_text(console::colors_enabled()),
            if sweep.simulated { " · simulated" } else { "" },
        );
        let resume =
            if sweep.status == "complete" { "" } else { "The same command tries the points that are not complete.\n" };
        let saved = format!("Saved sweep.csv, sweep.parquet and {REPORT} in {}", folder.path.display());
        output::print(&format!(
            "sweep of {} · {}{kind}\n{table}\n{}\n{saved}\n{resume}",
            sweep.workload,
            sweep.status,
            report::sweep::verdict(&sweep)
        ))?;
    }
    let stopped =
        if sweep.status == "interrupted" && hosts.comm.fault().is_none() { Code::Interrupted.exit_status() } else { 0 };
    Ok(output::exit_status(&sweep.errors).max(stopped).max(sweep.falls_short().into()))
}
