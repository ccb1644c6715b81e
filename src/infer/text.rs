//! Lays out blocks as `.wl` source, with a comment on each value that says how sure it is.

use super::outline::{Block, Evidence, Field};

/// A longer block is not put on one line, since the formatter would break it again.
const MAX_JOINED_LEN: usize = 104;

/// How tightly the source is set.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Density {
    /// Blank lines stand between the workload's blocks.
    Airy,
    Tight,
    /// Each dataset and model that fits takes one line, without reasons.
    JoinedData,
    /// So does each phase without steps.
    JoinedPhases,
}

impl Density {
    pub const ALL: [Self; 4] = [Self::Airy, Self::Tight, Self::JoinedData, Self::JoinedPhases];
}

impl Evidence {
    fn word(self) -> &'static str {
        match self {
            Self::Measured => "measured",
            Self::Inferred => "inferred",
            Self::Assumed => "assumed",
        }
    }
}

impl Field {
    pub fn statement(&self) -> String {
        format!("{} = {}", self.name, self.value)
    }
}

/// A comment's text, which a name from the job cannot end.
pub fn comment(text: &str) -> String {
    format!("# {}", text.replace(char::is_control, " "))
}

/// The source of a workload. It still needs the formatter, for its indents.
pub fn source(workload: &Block, density: Density) -> String {
    let mut lines = Vec::new();
    write(workload, density, &mut lines);
    lines.join("\n") + "\n"
}

fn write(block: &Block, density: Density, lines: &mut Vec<String>) {
    if let Some(line) = joined(block, density) {
        return lines.push(line);
    }
    lines.push(format!("{} {} {{", block.kind, block.name));
    for field in &block.fields {
        let reason = if field.reason.is_empty() { String::new() } else { format!(": {}", field.reason) };
        let remark = comment(&format!("{}{reason}", field.evidence.word()));
        // A caveat is no value of the model.
        lines.push(if field.name == "caveat" { field.statement() } else { format!("{}  {remark}", field.statement()) });
    }
    for inner in &block.blocks {
        if density == Density::Airy && block.kind == "workload" {
            lines.push(String::new());
        }
        write(inner, density, lines);
    }
    lines.push("}".into());
}

/// The block on one line, marked with the evidence of its least sure value.
fn joined(block: &Block, density: Density) -> Option<String> {
    let is_joined = match block.kind {
        "column" => true,
        "dataset" | "model" => density >= Density::JoinedData,
        "phase" => block.fields.len() == 1 || (density >= Density::JoinedPhases && block.get("batch").is_none()),
        _ => false,
    };
    let statements: Vec<String> = block.fields.iter().map(Field::statement).collect();
    let line = format!("{} {} {{ {} }}", block.kind, block.name, statements.join("; "));
    let least_sure = block.fields.iter().max_by_key(|field| field.evidence)?;
    let has_reason = block.fields.len() == 1 && !least_sure.reason.is_empty();
    let reason = if has_reason { format!(": {}", least_sure.reason) } else { String::new() };
    (is_joined && block.blocks.is_empty() && line.len() <= MAX_JOINED_LEN)
        .then(|| format!("{line}  {}", comment(&format!("{}{reason}", least_sure.evidence.word()))))
}
