//! The text of `wlrun list`.

use crate::result::BundledList;

pub fn bundled(BundledList { workloads, .. }: &BundledList) -> String {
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
    text
}
