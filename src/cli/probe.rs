//! `wlrun probe`.

use serde_json::json;

use super::args::{Format, ProbeArgs};
use super::hosts::Hosts;
use super::output::{self, Outcome};
use super::progress::Bar;
use crate::driver::data::Session;
use crate::driver::{self, DEFAULT_DATA};
use crate::spec::location;

pub fn run(args: &ProbeArgs, Hosts { comm, cancel }: &Hosts) -> Outcome {
    let (data, mut bar) =
        (location(args.location.as_deref().or(args.data.as_deref()).unwrap_or(DEFAULT_DATA.as_ref()))?, Bar::default());
    let probed =
        driver::probe(&mut Session { data: &data, comm, cancel, progress: &mut |progress| bar.show(progress) });
    drop(bar);
    let probed = probed?;
    probed.warnings.iter().for_each(|own| output::note(&format!("warning[{}] {}\n", own.code, own.message)));
    if args.format != Some(Format::Json) {
        return Ok(output::print(&probed.block).map(|()| 0)?);
    }
    let mut document = json!({ "schema": "wlrun.probe/1", "status": "complete" });
    json!(probed).as_object().into_iter().flatten().for_each(|(key, value)| document[key] = value.clone());
    Ok(output::print_json(&document).map(|()| 0)?)
}
