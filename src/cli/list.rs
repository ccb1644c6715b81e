//! `wlrun list`.

use super::args::{Format, ListArgs};
use super::output::{self, Outcome};
use crate::api::bundled_workloads;
use crate::result::{BundledList, LIST_SCHEMA};

pub fn run(args: &ListArgs) -> Outcome {
    let workloads = bundled_workloads();
    if args.format == Some(Format::Json) {
        output::print_json(&BundledList { schema: LIST_SCHEMA, workloads })?;
        return Ok(0);
    }
    let mut text = String::new();
    for of_source in workloads.chunk_by(|a, b| a.source == b.source) {
        let width = workloads.iter().map(|workload| workload.source.len()).max().unwrap_or(0);
        match of_source {
            [only] => text += &format!("{:width$}  {}\n", only.source, only.doc),
            several => {
                text += &format!("{}\n", several[0].source);
                for workload in several {
                    text += &format!("{:width$}  {}\n", format!("  --workload {}", workload.name), workload.doc);
                }
            }
        }
    }
    output::print(&text)?;
    Ok(0)
}
