//! The metadata of a file with one dataset, `records`, in the oldest layout that every reader knows.
//!
//! wlrun writes the metadata itself, because the libraries hold the data in memory or do their own I/O.

use super::MAGIC;
use crate::format::extent::Rows;
use crate::format::layout::{Grid, Lookups, MetadataRange, Place};
use crate::format::source::put;
use crate::lang::spec::{Content, Element, Word};

/// The superblock and two object headers, padded. A chunk index follows.
pub const HEADER: u64 = 1024;
const NAME: &[u8] = b"records";
const UNDEFINED: u64 = u64::MAX;
const ROOT_GROUP: u64 = 96;
const DATASET: u64 = 256;
/// The number of children of a node of the chunk index. This version of the superblock fixes it.
const FAN_OUT: usize = 64;

fn fields(fields: &[(usize, u64)]) -> Vec<u8> {
    let mut out = Vec::new();
    put(&mut out, fields);
    out
}

/// Each message is a type and a body.
fn object_header(messages: &[(u64, Vec<u8>)]) -> Vec<u8> {
    let mut body = Vec::new();
    for (kind, data) in messages {
        put(&mut body, &[(2, *kind), (2, data.len().next_multiple_of(8) as u64), (4, 0)]);
        body.extend(data);
        body.resize(body.len().next_multiple_of(8), 0);
    }
    [fields(&[(2, 1), (2, messages.len() as u64), (4, 1), (8, body.len() as u64)]), body].concat()
}

fn datatype(element: Element) -> Vec<u8> {
    let width = element.bytes();
    let bits = 8 * element.bytes();
    if !element.is_float() {
        let signed = if element.word().starts_with('i') { 8 } else { 0 };
        return fields(&[(1, 0x10), (3, signed), (4, width), (2, 0), (2, bits)]);
    }
    let exponent = [5, 8, 11][width.ilog2() as usize - 1];
    let mantissa = bits - 1 - exponent;
    let class = fields(&[(1, 0x11), (1, 0x20), (2, bits - 1), (4, width), (2, 0), (2, bits)]);
    [class, fields(&[(1, mantissa), (1, exponent), (1, 0), (1, mantissa), (4, (1 << (exponent - 1)) - 1)])].concat()
}

/// `storage` is the messages that say where the data is.
fn header(shape: &[u64], element: Element, storage: Vec<(u64, Vec<u8>)>, file_len: u64) -> Vec<u8> {
    let mut out = MAGIC.to_vec();
    // Versions 0, offsets and lengths of 8 bytes, and the usual sizes of group nodes.
    put(&mut out, &[(5, 0), (1, 8), (2, 8), (2, 4), (2, 16), (4, 0)]);
    put(&mut out, &[(8, 0), (8, UNDEFINED), (8, file_len), (8, UNDEFINED), (8, 0), (8, ROOT_GROUP)]);
    out.resize(ROOT_GROUP as usize, 0);

    let link = [&[1, 0, NAME.len() as u8][..], NAME, &DATASET.to_le_bytes()].concat();
    let link_info = fields(&[(2, 0), (8, UNDEFINED), (8, UNDEFINED)]);
    out.extend(object_header(&[(0x02, link_info), (0x0a, vec![0, 0]), (0x06, link)]));
    out.resize(DATASET as usize, 0);

    let mut dataspace = fields(&[(1, 1), (7, shape.len() as u64)]);
    shape.iter().for_each(|axis| put(&mut dataspace, &[(8, *axis)]));
    let default_fill = vec![2, 2, 2, 1, 0, 0, 0, 0];
    out.extend(object_header(
        &[vec![(0x01, dataspace), (0x03, datatype(element)), (0x05, default_fill)], storage].concat(),
    ));
    out.resize(HEADER as usize, 0);
    out
}

pub fn contiguous_header(content: &Content, file: u64, file_len: u64) -> Vec<u8> {
    let (sample, element) = content.array(file);
    let layout = fields(&[(1, 3), (1, 1), (8, HEADER), (8, file_len - HEADER)]);
    header(&[&[content.samples_per_file], &sample[..]].concat(), element, vec![(0x08, layout)], file_len)
}

/// A key has a chunk's size, a filter mask, and its offset along each axis and within an element.
fn node_len(grid: &Grid) -> u64 {
    let key = 8 + 8 * (grid.shape.len() + 1);
    (24 + 8 * FAN_OUT + key * (FAN_OUT + 1)) as u64
}

/// The number of nodes in each level of the chunk index, from the leaves to the root.
fn level_sizes(grid: &Grid) -> impl Iterator<Item = u64> {
    let above = |nodes: &u64| (*nodes > 1).then(|| nodes.div_ceil(FAN_OUT as u64));
    std::iter::successors(Some(grid.chunk_count().div_ceil(FAN_OUT as u64)), above)
}

pub fn tree_len(grid: &Grid) -> u64 {
    level_sizes(grid).sum::<u64>() * node_len(grid)
}

/// A reader of some rows needs the object headers, and the nodes from the root down to those rows' chunks.
pub fn lookups(grid: &Grid) -> Lookups {
    let len = node_len(grid);
    let chunks = grid.chunk_count();
    let first_row = |chunk: u64| grid.region_of(chunk).origin[0];
    let mut lookups = Lookups::default();
    for first in (0..chunks).step_by(FAN_OUT) {
        let mut route = Vec::new();
        let mut level_start = HEADER;
        let mut node = first;
        for nodes in level_sizes(grid) {
            node /= FAN_OUT as u64;
            route.push(MetadataRange { object: 0, offset: level_start + node * len, len });
            level_start += nodes * len;
        }
        route.push(MetadataRange { object: 0, offset: 0, len: HEADER });
        route.reverse();
        let last = chunks.min(first + FAN_OUT as u64) - 1;
        lookups.add(Rows::between(first_row(first), first_row(last) + grid.chunk[0]), &route);
    }
    lookups
}

/// The B-tree of the chunks, level by level from the leaves, so that its root comes last.
fn tree(grid: &Grid, places: &[Place]) -> Vec<u8> {
    let put_key = |out: &mut Vec<u8>, chunk: usize| {
        // The key after the last chunk lies beyond it on every axis.
        let is_beyond = chunk == places.len();
        let region = grid.region_of(chunk.min(places.len() - 1) as u64);
        put(out, &[(8, places.get(chunk).map_or(0, |place| place.len))]);
        for (start, len) in region.origin.iter().zip(&region.shape).chain([(&0, &grid.width)]) {
            put(out, &[(8, start + if is_beyond { *len } else { 0 })]);
        }
    };
    // Each child's first chunk and address.
    let mut children: Vec<(usize, u64)> = places.iter().map(|place| place.offset).enumerate().collect();
    let mut out = Vec::new();
    let node_len = node_len(grid);
    for level in 0.. {
        let mut parents = Vec::new();
        for (index, siblings) in children.chunks(FAN_OUT).enumerate() {
            let start = out.len();
            let next = children.get((index + 1) * FAN_OUT);
            let address = HEADER + start as u64;
            let left = if index > 0 { address - node_len } else { UNDEFINED };
            out.extend(b"TREE");
            put(
                &mut out,
                &[
                    (1, 1),
                    (1, level),
                    (2, siblings.len() as u64),
                    (8, left),
                    (8, next.map_or(UNDEFINED, |_| address + node_len)),
                ],
            );
            for (chunk, child) in siblings {
                put_key(&mut out, *chunk);
                put(&mut out, &[(8, *child)]);
            }
            put_key(&mut out, next.map_or(places.len(), |next| next.0));
            out.resize(start + node_len as usize, 0);
            parents.push((siblings[0].0, address));
        }
        children = parents;
        if children.len() == 1 {
            break;
        }
    }
    out
}

/// All the bytes that come before the chunks.
pub fn chunked_header(content: &Content, grid: &Grid, places: &[Place]) -> Vec<u8> {
    let mut layout = fields(&[(1, 3), (1, 2), (1, grid.shape.len() as u64 + 1), (8, grid.header - node_len(grid))]);
    grid.chunk.iter().chain([&grid.width]).for_each(|len| put(&mut layout, &[(4, *len)]));
    // One optional filter without a name: deflate, with its level.
    let deflate = fields(&[(1, 1), (7, 1), (2, 1), (2, 0), (2, 1), (2, 1), (8, 2)]);
    let storage = [(0x08, layout)].into_iter().chain((!grid.codecs.is_empty()).then_some((0x0b, deflate))).collect();
    let end = places.last().map_or(0, |last| last.offset + last.len);
    [header(&grid.shape, content.element(), storage, end), tree(grid, places)].concat()
}
