//! Decodes samples that span several arrays, by passing each request to the decoder of its array.

use std::collections::HashMap;
use std::sync::Arc;

use super::{DecodeJob, Decoded, Decoder};
use crate::format::Corruption;
use crate::format::extent::Slice;
use crate::format::layout::Joint;
use crate::lang::spec::{Decode, Format, Slab};

pub struct Dispatcher {
    joint: Arc<Joint>,
    format: Format,
    slab: Slab,
    decode: Decode,
    /// The decoders of the arrays that are being read. A decoder carries its array's CRC-32 from turn to turn.
    decoders: HashMap<u32, Decoder>,
}

impl Dispatcher {
    pub fn new(joint: &Arc<Joint>, format: Format, slab: &Slab, decode: Decode) -> Self {
        Self { joint: joint.clone(), format, slab: slab.clone(), decode, decoders: HashMap::new() }
    }

    /// The arrays can share `held`, because one array's rows are complete before the next array's bytes arrive.
    pub fn accept(
        &mut self,
        slice: &Slice,
        bytes: &[u8],
        held: &mut Vec<u8>,
        decoded: &mut Decoded,
    ) -> Result<Option<DecodeJob>, Corruption> {
        let Some(member) = self.joint.member(slice.array) else { return Ok(None) };
        // A file may have very many groups, and each of their arrays is read in one go.
        if self.joint.has_groups() {
            self.decoders.retain(|array, _| *array == slice.array);
        }
        let decoder = self.decoders.entry(slice.array).or_insert_with(|| {
            let (layout, slab) = member.taken_by(&self.slab);
            Decoder::new(self.format, &layout, None, &slab, self.decode).expect("the phase decodes")
        });
        let job =
            decoder.accept(slice, bytes, held, decoded).map_err(|corruption| corruption.in_array(&member.path))?;
        Ok(job.map(|job| -> DecodeJob {
            let path = member.path.clone();
            Box::new(move || job().map_err(|corruption| corruption.in_array(&path)))
        }))
    }
}
