//! Generates a shard.

use super::config::Config;
use super::{NUMBER, OFFSETS};
use crate::format::layout::Records;
use crate::format::window::{GeneratedFile, Window};
use crate::lang::spec::{Content, Element, Sample};

/// Offsets have 32 bits.
const MAX_SHARD_BYTES: f64 = u32::MAX as f64;

pub fn refusal(content: &Content) -> Option<&'static str> {
    if content.blocks().iter().any(|column| column.coverage < 1.0) {
        return Some("every `mds` sample has all its columns: no `coverage`");
    }
    if content.element() == Element::Bfloat16 {
        return Some("`mds` has no `bfloat16`; `uint16` and `float16` have its size");
    }
    let config = Config::generated(content);
    let count = content.samples_per_file as f64;
    let mean = content.sample.mean_bytes();
    // The sum of drawn sizes gets room for twice the spread that limits on single samples allow for.
    let spread = 2.0 * (content.sample.high_bytes() - mean).max(0.0) * count.sqrt();
    let framing = (config.head_len() + NUMBER) as f64 * count + (2 * NUMBER) as f64 + config.to_json().len() as f64;
    (mean * count + spread + framing > MAX_SHARD_BYTES)
        .then_some("an `mds` shard holds less than 4 GiB, and these may reach that; use more files")
}

/// The size of each of a sample's columns.
fn column_sizes(content: &Content, config: &Config, file: u64, row: u64) -> Vec<u64> {
    let Sample::Columns(blocks) = &content.sample else { return vec![content.sample_bytes(file, row)] };
    let columns = blocks.iter().flat_map(|block| std::iter::repeat_n(block, block.count as usize));
    let key = content.key("size", file);
    columns
        .zip(&config.column_names)
        .map(|(column, name)| column.length.draw(key.named(name), row, 1) * column.element.bytes())
        .collect()
}

pub fn lay_out(content: &Content, file: u64) -> Records {
    let config = Config::generated(content);
    let first = OFFSETS.position(content.samples_per_file + 1) + config.to_json().len() as u64;
    let head_len = config.head_len();
    let records = Records::generated(content, first, |row| {
        let payload: u64 = column_sizes(content, &config, file, row).iter().sum();
        (head_len + payload, payload)
    });
    config.describe(records)
}

fn number(value: u64) -> [u8; NUMBER as usize] {
    (value as u32).to_le_bytes()
}

pub fn fill_window(generated: &GeneratedFile, window: &mut Window) {
    let GeneratedFile { content, file, records, generator, .. } = generated;
    let config = Config::of(records);
    let range = window.range();
    window.bytes(&number(records.count));
    let entries = (range.start / NUMBER).saturating_sub(1)..(range.end / NUMBER).min(records.count + 1);
    window.seek(OFFSETS.position(entries.start));
    for row in entries {
        window.bytes(&number(if row < records.count { records.places.get(row).start } else { records.len }));
    }
    let config_start = OFFSETS.position(records.count + 1);
    window.seek(config_start);
    window.lazily(records.places.get(0).start - config_start, || generated.memo(|| config.to_json()));
    for (row, record) in records.overlapping(range) {
        let head = || Vec::from_iter(column_sizes(content, config, *file, row).into_iter().flat_map(number));
        window.seek(record.start);
        window.lazily(record.end - record.start - record.payload, head);
        window.payload(generator, record.payload_before, record.payload);
    }
}
