//! `wlrun record`. Standard output belongs to the job, so all that wlrun says goes to stderr.

use wlrun::{Error, JobEvent, RecordOptions, text};

use super::args::RecordArgs;
use super::output::{self, Outcome};
use super::relay::{self, Relay};

pub fn run(args: &RecordArgs) -> Outcome {
    let mut options = RecordOptions::new(&args.out);
    options.duration = args.duration;
    options.is_synthetic = args.synthetic;
    let out = text::shell_word(&args.out.to_string_lossy());
    let mut relay = Some(Relay::prepare().map_err(|error| Error::io("record in", &args.out, &error))?);
    let status = wlrun::record(&args.command, &options, |event| match event {
        JobEvent::Started { pid } => {
            if let Some(relay) = relay.take() {
                relay.start(pid);
            }
        }
        JobEvent::Ended => relay::stop(),
        JobEvent::WaitsForRanks { ranks } => output::note(&format!(
            "wlrun: the last of the {ranks} ranks will write the workload. If one was killed, run: wlrun import {out}\n"
        )),
        JobEvent::Saved(recorded) => {
            output::show(&recorded.findings);
            output::note(&recorded.to_text());
        }
        JobEvent::Failed(error) => output::show(error.findings()),
        _ => {}
    })?;
    Ok(relay::end_like(status))
}
