//! A model's part of the text of `wlrun plan`.

use super::page::Page;
use crate::base::human::{bytes, count, counted, large};
use crate::lang::spec::{CheckpointLayout, Model};
use crate::plan::ModelPlan;

pub fn describe(page: &mut Page, spec: &Model, plan: &ModelPlan) {
    let checkpoint = &spec.checkpoint;
    let place = spec.root.as_ref().map_or(spec.path.clone(), |root| root.join(&spec.path).display().to_string());
    let parameters = plan.parameters.map(|parameters| format!("{} parameters", large(parameters as f64)));
    let facts: Vec<String> = parameters.into_iter().chain([format!("in {place}/")]).collect();
    page.heading(&format!("model {}", spec.name), &facts);
    if let Some((weights, optimizer)) = checkpoint.state.precisions() {
        let optimizer = optimizer.map_or("no".into(), |precision| precision.to_string());
        page.row("state", format!("{weights} weights, {optimizer} optimizer"));
    }
    if checkpoint.layout != CheckpointLayout::Flat {
        page.row("layout", checkpoint.layout.to_string());
    }
    let factors =
        format!("tensor {} × pipeline {} × data {}", plan.tensor_parallel, plan.pipeline_parallel, plan.data_parallel);
    page.row("spread", format!("over {}: {factors}; ZeRO {}", counted(checkpoint.all_ranks(), "rank"), plan.zero));
    if checkpoint.ranks < checkpoint.all_ranks() {
        page.row("", format!("a subset: only the first {} run", count(checkpoint.ranks)));
    }
    if spec.parallelism != checkpoint.parallelism() {
        page.row("", format!("as it was saved; it is loaded on {}", counted(spec.parallelism.ranks, "rank")));
    }
    let size = page.strong(&bytes(plan.bytes as f64));
    page.row("checkpoint", format!("{size} ({} B) in {}", count(plan.bytes), counted(plan.files, "file")));
    let each = match [plan.fewest_bytes_per_rank, plan.most_bytes_per_rank].map(|size| bytes(size as f64)) {
        [fewest, most] if fewest == most => most,
        [fewest, most] => format!("{fewest} to {most}"),
    };
    page.row("writers", format!("{}, each with {each}", counted(checkpoint.writing_ranks(), "rank")));
    page.row("keeps", spec.keep.map_or("all".into(), |keep| format!("the newest {}", count(keep))));
}
