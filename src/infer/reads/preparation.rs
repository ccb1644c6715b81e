//! Writes the phases in which a job gets to know its dataset: it lists the folders, and may look into each file.

use super::member::Member;
use super::opens::Opening;
use super::units::Unit;
use crate::infer::outline::Evidence::{Inferred, Measured};
use crate::infer::outline::{self, Block};
use crate::recording::{Action, Event};

/// Opens before the loop get a phase if they are this share of all opens, and of the files.
const MIN_SHARE_OF_OPENS: f64 = 0.04;
const MIN_SHARE_OF_FILES: f64 = 0.5;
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

/// The phase that opens each file and reads its start, as a dataset does to count its samples.
pub fn headers(member: &Member, opening: Opening) -> Option<Block> {
    let files = member.source.lengths.len() as f64;
    let opens = member.stream.setup_opens as f64;
    let is_notable = opens >= MIN_SHARE_OF_OPENS * member.stream.accesses.opens.len() as f64
        && opens >= MIN_SHARE_OF_FILES * files * f64::from(member.job.ranks);
    if !is_notable || opening == Opening::AtStart || member.source.is_chunked_folder || member.stream.has_setup_stream {
        return None;
    }
    let (split, units) = match member.units.unit {
        // A table's sample may take a whole group of rows.
        Unit::Sample | Unit::Chunk | Unit::Shard if member.source.is_table() => return None,
        Unit::Sample | Unit::Chunk => ("samples".into(), member.units.all_samples),
        Unit::Block(_) => {
            let blocks = member.source.lengths.iter().map(|len| len.div_ceil(HEADER_BYTES) as f64).sum();
            (format!("blocks({})", outline::size(HEADER_BYTES)), blocks)
        }
        Unit::File | Unit::Shard | Unit::CutShard(_) | Unit::Record(_) => return None,
    };
    let stride = outline::count((units / files).ceil().max(1.0) as u64);
    let mut block = Block::new("phase", "headers");
    let pipeline = format!("{} | {split} | stride({stride})", member.source.name);
    block.set("read", pipeline, Inferred, "the job looks into each file before its loop");
    Some(block)
}
