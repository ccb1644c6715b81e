//! The arguments of `wlrun record`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;

#[derive(Args)]
pub struct RecordArgs {
    /// Where to save the recording and workload.wl; all ranks of a job must share this folder
    #[arg(long, value_name = "DIR", default_value = "wl-recording")]
    pub out: PathBuf,
    /// Stop recording after this time, as in 90s or 10min, and let the job go on
    #[arg(long, value_name = "TIME", value_parser = duration)]
    pub duration: Option<Duration>,
    /// Write a look-alike workload with generated data and no real names, to send to someone else
    #[arg(long)]
    pub synthetic: bool,
    /// The job's program and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    pub command: Vec<OsString>,
}

/// A number without a unit is seconds.
fn duration(text: &str) -> Result<Duration, &'static str> {
    let signed = text.parse().or_else(|_| format!("{text}s").parse::<jiff::SignedDuration>());
    let duration = signed.ok().and_then(|signed| Duration::try_from(signed).ok());
    duration.filter(|duration| !duration.is_zero()).ok_or("expected a time above zero, such as 90s, 10min or 1h")
}
