//! How sequential a phase's reads are, from the first requests of its first rank.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use super::cursor::{Cursor, Op};
use super::schedule::Epoch;
use crate::base::sequential::Sequentiality;
use crate::lang::spec::{Open, Verb};

const MAX_REQUESTS: u64 = 4096;
/// The cost of a file's layout can grow with its samples, so the walk ends at files with this many samples in all.
const MAX_SAMPLES: u64 = 100_000;

/// Returns `None` if the phase does not read, or if only the storage can tell its requests.
pub fn sequential_share(epoch: &Epoch) -> Option<f64> {
    let schedule = &epoch.schedule;
    let (phase, files) = (&schedule.phase, &schedule.files);
    if phase.verb != Verb::Read || files.have_no_bytes() {
        return None;
    }
    let share = epoch.share(0);
    let mut order = Sequentiality::new();
    let mut layouts = HashMap::new();
    let mut samples = 0_u64;
    let mut open_object = None;
    let mut cursor = Cursor::default();
    for unit in 0..share.units.min(MAX_REQUESTS) {
        cursor.start_unit(schedule, &share.list, unit);
        while order.requests() < MAX_REQUESTS {
            let file = cursor.piece().file;
            match cursor.op() {
                Op::StartPiece => {
                    let layout = match layouts.entry(file) {
                        Entry::Occupied(known) => known.into_mut(),
                        Entry::Vacant(_) if samples > MAX_SAMPLES => return order.share(),
                        Entry::Vacant(new) => {
                            samples = samples.saturating_add(files.samples_in(file));
                            new.insert(files.layout(file)?)
                        }
                    };
                    cursor.start_read(schedule, layout);
                    open_object = open_object.filter(|_| phase.open != Open::PerSample);
                }
                Op::Transfer(slice) => {
                    let object = (file, slice.object);
                    let is_first = open_object.replace(object) != Some(object);
                    let first_request = phase.wanted.first_request.filter(|_| is_first);
                    if !first_request.is_some_and(|len| cursor.split_request(len.get())) {
                        order.add(object, slice.offset, slice.len);
                        cursor.advance(schedule, &share.list, layouts.get(&file)).ok()?;
                    }
                }
                Op::Metadata { .. } => return None,
                Op::EndUnit => break,
            }
        }
    }
    order.share()
}
