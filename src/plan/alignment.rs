//! Direct writes cannot be padded as reads are, since that would change neighbouring bytes.

use super::schedule::Schedule;
use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::human;
use crate::lang::expr::{Split, Stage};
use crate::lang::spec::{CheckpointLayout, Io, Phase, Verb};

/// No device has a smaller alignment, so writes can be checked against this one without seeing the storage.
pub const MIN_ALIGNMENT: u64 = 512;

/// A cache tier reads and writes whole blocks, which it cannot pad either.
pub fn check_tier_blocks(phase: &Phase, alignment: u64) -> Result<(), Diagnostic> {
    let Some(tier) = phase.tier.as_ref().filter(|tier| !tier.block.get().is_multiple_of(alignment)) else {
        return Ok(());
    };
    let alignment = human::size(alignment);
    let block = human::size(tier.block.get());
    let message = format!("direct I/O must be aligned to {alignment} here, but the cache has blocks of {block}");
    Err(Diagnostic::new(Code::UnalignedWrite, message)
        .at(&phase.io_span, "direct I/O")
        .help(format!("make the cache's `block` a multiple of {alignment}, or use `io = buffered`")))
}

pub fn check_direct_writes(schedule: &Schedule, alignment: u64) -> Result<(), Diagnostic> {
    let (phase, files) = (&schedule.phase, &schedule.files);
    if (phase.verb, phase.io) != (Verb::Write, Io::Direct) {
        return Ok(());
    }
    let request = phase.request.get();
    let sample = files.content().and_then(|content| content.sample.fixed_bytes());
    let reason = match (sample, files.lengths(0).as_deref()) {
        _ if files.as_checkpoint().is_some_and(|(checkpoint, _)| checkpoint.layout != CheckpointLayout::Flat) => {
            "PyTorch writes small headers between the tensors".into()
        }
        _ if let Some((checkpoint, _)) = files.as_checkpoint() => {
            let mut sizes = checkpoint.lengths().flat_map(|len| [("a file", len), ("a request", len.min(request))]);
            let Some((what, size)) = sizes.find(|(_, size)| !size.is_multiple_of(alignment)) else { return Ok(()) };
            format!("{what} has {} B", human::count(size))
        }
        (Some(sample), Some(&[(_, file)])) => {
            let cuts = phase.stages.iter().flat_map(|(stage, _)| match stage {
                Stage::Split(Split::Blocks(sizes)) => {
                    sizes.weights().into_iter().map(|(size, _)| ("a block", size)).collect()
                }
                Stage::Split(_) => vec![("a sample", sample)],
                _ => Vec::new(),
            });
            let mut sizes =
                cuts.chain([("a request", request)]).filter(|(_, size)| *size < file).chain([("a file", file)]);
            match sizes.find(|(_, size)| !size.is_multiple_of(alignment)) {
                Some((what, size)) => format!("{what} has {} B", human::count(size)),
                None => return Ok(()),
            }
        }
        _ => "the files have lengths that cannot be chosen".into(),
    };
    Err(Diagnostic::new(
        Code::UnalignedWrite,
        format!("direct writes must be multiples of {alignment} B, but {reason}"),
    )
    .at(&phase.io_span, "direct I/O")
    .help("write `raw` files in aligned sizes, or use `io = buffered`"))
}
