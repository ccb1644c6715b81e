//! The text of an inferred workload: what its reader must know first, and then its blocks, on one page.

use super::WORKLOAD;
use crate::base::diagnostic::{Code, Diagnostic, Source};
use crate::compiler::Error;
use crate::infer::outline::Block;
use crate::infer::text::{self, Density};
use crate::lang::syntax;
use crate::result::Finding;

const MAX_LINES: usize = 50;
const COMMENT_WIDTH: usize = 116;
const INTRODUCTION: &str = "A model of a recorded job. Each value is marked as measured, inferred or assumed.";

/// What the header and the findings say. No sentence has a capital or a full stop.
pub struct Notes {
    /// What the recording lacks.
    pub gaps: Vec<String>,
    pub misfit: Option<String>,
    /// How close the model comes to the job.
    pub remarks: Vec<String>,
    /// What the model leaves out or only approximates.
    pub doubts: Vec<String>,
}

impl Notes {
    pub fn findings(&self) -> Vec<Finding> {
        let gap = |gap| Diagnostic::new(Code::PartialRecording, format!("the recording is partial: {gap}")).warning();
        let mut findings: Vec<Diagnostic> = self.gaps.iter().map(gap).collect();
        findings.extend(self.misfit.iter().map(|misfit| Diagnostic::new(Code::ModelFit, misfit).warning()));
        if let [summary, details @ ..] = &self.remarks[..] {
            let details: String = details.iter().map(|detail| format!("; {}", detail.replace("   ", " "))).collect();
            findings.push(Diagnostic::new(Code::ModelFit, format!("{summary}{details}")).note());
        }
        findings.extend(self.doubts.iter().map(|doubt| Diagnostic::new(Code::ModelFit, doubt).note()));
        findings.into_iter().map(Finding::new).collect()
    }

    /// The header's lines, most important first. The second list may be cut short.
    fn header(&self) -> (Vec<String>, Vec<String>) {
        let mut needed = Vec::new();
        if !self.gaps.is_empty() {
            needed.push(format!(
                "PARTIAL: the recording lacks some of the job's I/O. {}",
                sentence(&self.gaps.join("; "))
            ));
        }
        needed.extend(self.misfit.iter().map(|misfit| format!("POOR FIT: {misfit}.")));
        needed.push(INTRODUCTION.into());
        // A line that sets figures side by side has a label, and is no sentence.
        let spell = |remark: &String| if remark.contains(": ") { format!("  {remark}") } else { sentence(remark) };
        needed.extend(self.remarks.iter().map(spell));
        let doubts: Vec<String> = self.doubts.iter().map(|doubt| sentence(doubt)).collect();
        (comments(&needed), comments(&[doubts.join(" ")]))
    }
}

fn sentence(text: &str) -> String {
    let mut chars = text.trim_end_matches('.').chars();
    chars.next().into_iter().flat_map(char::to_uppercase).chain(chars).chain(['.']).collect()
}

fn comments(paragraphs: &[String]) -> Vec<String> {
    let lines = paragraphs.iter().filter(|text| !text.is_empty()).flat_map(|text| textwrap::wrap(text, COMMENT_WIDTH));
    lines.map(|line| text::comment(&line)).collect()
}

/// The formatted source. It is set more tightly until it fits on the page.
pub fn text(workload: &Block, notes: &Notes) -> Result<String, Error> {
    let (mut header, mut doubts) = notes.header();
    let mut body = String::new();
    for density in Density::ALL {
        body = syntax::format(&Source::new(WORKLOAD, text::source(workload, density))).map_err(Error::all)?;
        if header.len() + doubts.len() + body.lines().count() <= MAX_LINES {
            break;
        }
    }
    if header.len() + doubts.len() + body.lines().count() > MAX_LINES && doubts.len() > 1 {
        doubts =
            vec![text::comment("The model leaves out some of the job. `wlrun import` on the recording says what.")];
    }
    header.extend(doubts);
    if header.len() + body.lines().count() > MAX_LINES {
        header.push(text::comment(&format!("No model of {MAX_LINES} lines fits this job.")));
    }
    Ok(header.join("\n") + "\n" + &body)
}
