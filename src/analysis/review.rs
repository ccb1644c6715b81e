//! Lints and plans each workload of a file, without touching storage.

use std::collections::HashSet;
use std::sync::Arc;

use crate::base::diagnostic::{self, Code, Diagnostic};
use crate::compiler::Workload;
use crate::lang::check::{self, CompileOptions, Program};
use crate::lang::syntax::tree::{Block, Item};
use crate::plan::Plan;
use crate::result::Lint;

#[derive(Default)]
pub struct Review {
    /// What keeps the file, or one of its workloads, from compiling.
    pub errors: Vec<Diagnostic>,
    /// The workloads that compile, in source order.
    pub workloads: Vec<Reviewed>,
}

pub struct Reviewed {
    pub block: Arc<Block>,
    pub workload: Workload,
    pub lint: Lint,
    pub plan: Option<Plan>,
    /// Whether other workloads extend this one and commands do not choose it. Such a workload may be incomplete.
    pub is_template: bool,
}

pub fn review(program: &Arc<Program>) -> Review {
    let blocks: Vec<&Arc<Block>> = (program.root().into_iter().flat_map(|(_, items)| items))
        .filter_map(|item| if let Item::Block(block) = item { Some(block) } else { None })
        .filter(|block| block.kind.text() == "workload")
        .collect();
    let mut review = Review::default();
    if blocks.is_empty() {
        // A file may only hold things for others to import.
        review.errors = check::compile(program, &CompileOptions::default()).err().unwrap_or_default();
        review.errors.retain(|error| error.code != Code::NoWorkload);
        return review;
    }
    let bases: HashSet<&str> = blocks.iter().filter_map(|block| Some(block.base.as_ref()?[0].text())).collect();
    for (index, block) in blocks.into_iter().rev().enumerate() {
        let name = block.name.text();
        let is_last = index == 0;
        let is_template = !is_last && bases.contains(name);
        let options = CompileOptions {
            workload: Some(name.into()),
            are_unused_blocks_checked: !is_last,
            ..CompileOptions::default()
        };
        match Workload::new(program.clone(), options) {
            Ok(workload) => {
                let unnamed = if is_last { check::unused_declarations(program, &[]) } else { Vec::new() };
                let plan = Plan::sketch(&workload.spec);
                let lint = workload.lint_with(&plan, &unnamed);
                let plan = plan.ok();
                review.workloads.push(Reviewed { block: block.clone(), workload, lint, plan, is_template });
            }
            Err(_) if is_template => {}
            Err(errors) => {
                let is_fatal = errors.iter().any(|error| matches!(error.code, Code::Syntax | Code::UnreadableSource));
                review.errors.extend(errors);
                if is_fatal {
                    break;
                }
            }
        }
    }
    review.workloads.reverse();
    diagnostic::tidy(&mut review.errors);
    review
}
