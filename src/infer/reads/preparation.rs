//! Writes the phases in which a job gets to know its dataset: it lists the folders, and may look into each file.

use super::member::Member;
use super::opens::Opening;
use super::units::Unit;
use crate::infer::outline::Evidence::{Inferred, Measured};
use crate::infer::outline::{self, Block};
use crate::recording::{Action, Event};

/// Opens before the loop get a phase if they are this share of all opens.
const MIN_SHARE_OF_OPENS: f64 = 0.04;
const HEADER_BYTES: u64 = 4096;

/// The phase that lists the member's dataset, if the job listed a folder that holds some of its files.
pub fn listing(member: &Member) -> Option<Block> {
    let recording = member.job.recording;
    let example = &recording.file(*member.source.files.first()?).path;
    let (folder, _) = example.rsplit_once('/')?;
    let lists_folder = |event: &Event| matches!(event.action, Action::List { directory } if recording.file(directory).path.trim_end_matches('/') == folder);
    if member.source.is_chunked_folder || !recording.events.iter().any(lists_folder) {
        return None;
    }
    let mut block = Block::new("phase", "index");
    block.set("list", &member.source.name, Measured, "");
    Some(block)
}

/// The phase that opens files and reads their start, as a dataset does to count its samples or to learn its schema.
pub fn headers(member: &Member, opening: Opening) -> Option<Block> {
    let source = member.source;
    let files = source.lengths.len() as f64;
    let opens = member.stream.setup_opens as f64;
    let is_notable = opens > 0.0 && opens >= MIN_SHARE_OF_OPENS * member.stream.accesses.opens.len() as f64;
    if !is_notable || opening == Opening::AtStart || source.is_chunked_folder || member.stream.has_setup_stream {
        return None;
    }
    let mut stages = vec![source.name.clone()];
    // The threads of a pool share one set-up.
    let is_shared = member.job.is_pool_of_loops() || opens < f64::from(member.job.ranks);
    let opened = if is_shared { opens } else { (opens / f64::from(member.job.ranks)).round() };
    if opened < files {
        stages.push(format!("take({})", outline::count(opened as u64)));
    }
    if is_shared {
        stages.push("shard".into());
    }
    stages.extend(first_parts(member)?);
    let mut block = Block::new("phase", "headers");
    block.set("read", stages.join(" | "), Inferred, "the job looks into these files before its loop");
    Some(block)
}

/// The stages that keep a small part at the start of each file.
fn first_parts(member: &Member) -> Option<Vec<String>> {
    let source = member.source;
    let first_of = |split: String, units: f64| {
        let stride = (units / source.lengths.len() as f64).ceil().max(1.0) as u64;
        let mut stages = vec![split];
        if stride > 1 {
            stages.push(format!("stride({})", outline::count(stride)));
        }
        stages
    };
    let blocks = || {
        let count = source.lengths.iter().map(|len| len.div_ceil(HEADER_BYTES) as f64).sum();
        first_of(format!("blocks({})", outline::size(HEADER_BYTES)), count)
    };
    let samples = || first_of("samples".into(), member.units.all_samples);
    match (member.units.unit, &source.format) {
        (Unit::Block(_) | Unit::Record(_) | Unit::CutShard(_), _) | (_, None) => Some(blocks()),
        // A table's sample may take a whole group of rows, so the narrowest column stands for it.
        (_, Some(format)) if format.is_table => {
            let column = format.parts.iter().min_by_key(|part| part.bytes)?;
            Some([samples(), vec![format!("select({})", outline::text(&globset::escape(&column.name)))]].concat())
        }
        (Unit::File, _) => None,
        (Unit::Shard, Some(format)) if format.sample_ranges.is_empty() => None,
        (Unit::Sample | Unit::Chunk | Unit::Shard, _) => Some(samples()),
    }
}
