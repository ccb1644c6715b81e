//! The page of several different workloads.

use super::summary::{Entry, distinct, summary, tested};
use super::{Document, Part, Section, run};
use crate::base::human::counted;

pub fn overview(entries: &[Entry]) -> String {
    let runs = Vec::from_iter(entries.iter().map(|entry| entry.run));
    let (verdict, tone, parts) = summary(entries);
    let mut sections = vec![Section::new("", parts), tested(&runs)];
    for run in &runs {
        let title = format!("Workload {}", run.workload);
        let (headline, tone) = run::verdict(run);
        let parts = [Part::Text(headline, tone)].into_iter().chain(run::summary(run)).collect();
        sections.push(Section { title, facts: run::facts(run), parts, starts_page: true });
        sections.extend(run::details(run));
    }
    let labels = distinct(runs.iter().filter_map(|run| run.label.clone()));
    let days = distinct(runs.iter().filter_map(|run| Some(run.started_at.get(..10)?.to_owned())));
    Document {
        title: if let [label] = &labels[..] { label.clone() } else { "Storage report".into() },
        facts: [counted(runs.len() as u64, "run")].into_iter().chain(days).collect(),
        is_simulated: runs.iter().all(|run| run.simulated),
        verdict,
        tone,
        sections,
    }
    .to_string()
}
