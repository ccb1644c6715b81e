//! Reads figures from the JSON of `wlrun plan`.

use serde_json::Value;

/// The sum of some keys over all epochs of the phases that have one of these verbs.
pub fn total(plan: &Value, verbs: &[&str], keys: &[&str]) -> f64 {
    let of_phase = |phase: &Value| {
        let are_kept = phase["keeps_files_across_epochs"] == true;
        let of_key = |key: &&str| {
            let is_once = are_kept && ["opens", "index_bytes"].contains(key);
            phase[format!("{key}_per_epoch")].as_f64().unwrap()
                * if is_once { 1.0 } else { phase["epochs"].as_f64().unwrap() }
        };
        keys.iter().map(of_key).sum::<f64>()
    };
    phases(plan, verbs).map(of_phase).sum()
}

pub fn phases<'a>(plan: &'a Value, verbs: &'a [&str]) -> impl Iterator<Item = &'a Value> {
    plan["phases"].as_array().unwrap().iter().filter(|phase| verbs.iter().any(|verb| phase["verb"] == *verb))
}

pub const READS: &[&str] = &["read", "load"];
pub const WRITES: &[&str] = &["write", "save"];
/// The keys of all the bytes that a phase moves.
pub const BYTES: &[&str] = &["bytes", "framing_bytes", "over_read_bytes", "index_bytes"];
