//! `wlrun probe`.

use super::args::{Format, ProbeArgs};
use super::hosts::Hosts;
use super::output::{self, Outcome};
use super::progress::Bar;
use crate::api::{self, DEFAULT_DATA, Session};
use crate::lang::spec::location;

pub fn run(args: &ProbeArgs, Hosts { comm, cancel }: &Hosts) -> Outcome {
    let (data, mut bar) =
        (location(args.location.as_deref().or(args.data.as_deref()).unwrap_or(DEFAULT_DATA.as_ref()))?, Bar::default());
    let probed = api::probe(&mut Session { data: &data, comm, cancel, progress: &mut |progress| bar.show(progress) });
    drop(bar);
    let probed = probed?;
    probed
        .warnings
        .iter()
        .for_each(|warning| output::note(&format!("warning[{}] {}\n", warning.code, warning.message)));
    match args.format {
        Some(Format::Json) => output::print_json(&probed)?,
        _ => output::print(&probed.block)?,
    }
    Ok(0)
}
