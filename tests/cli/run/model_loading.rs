//! Weights shaped from a model, tensor-parallel slices, and replicas that start at once.

use serde_json::{Value, json};

use crate::support::sandbox::{Sandbox, assert_close};

const SMALL: &str = "std/inference/load_weights --set llm.hidden=64 --set llm.ffn=128 --set llm.vocab=101";
/// The elements of the small model's matrices and of its vectors.
const MATRICES: u64 = 2 * 101 * 64 + 2 * 64 * (64 + 16 + 16 + 64 + 3 * 128);
const VECTORS: u64 = 5 * 64;

fn by_phase(result: &Value, key: &str) -> Vec<Value> {
    result["phases"].as_array().unwrap().iter().map(|phase| phase[key].clone()).collect()
}

#[test]
fn every_replica_loads_the_model_in_each_way() {
    let sandbox = Sandbox::new();
    let result = sandbox.json(&format!("exec {SMALL} --set ranks=6 --set weights.files=2"));
    let stored: usize = (sandbox.tree("wl-data/load_weights/safetensors").iter())
        .filter_map(|(name, bytes)| name.ends_with(".safetensors").then_some(bytes.len()))
        .sum();
    let model = 2 * (MATRICES + VECTORS);
    // Both ranks of a replica take every vector whole.
    let sliced = 3 * (model + 2 * VECTORS);
    assert_eq!(by_phase(&result, "bytes"), [3 * stored as u64, sliced, 6 * model, 3 * model, sliced]);

    let seconds: Vec<f64> = by_phase(&result, "seconds").iter().map(|time| time.as_f64().unwrap()).collect();
    let ready = by_phase(&result, "seconds_until_ready");
    assert_close(&ready[0], seconds[0]);
    assert!(ready[3].is_null());
    assert_close(&ready[4], seconds[3] + seconds[4]);
    // Alone, the phase that maps what was prefetched would time whatever the page cache holds.
    let alone = sandbox.json(&format!("exec {SMALL} --set weights.files=2 --phase prefetched"));
    assert!(by_phase(&alone, "seconds_until_ready").iter().all(Value::is_null));
}

#[test]
fn scale_16_is_llama_3_8b() {
    let plan = Sandbox::new().json("plan std/inference/load_weights --set scale=16 --set ranks=64");
    let weights = &plan["datasets"][0];
    assert_eq!(weights["files"], 4);
    assert_close(&weights["bytes"], 2.0 * 8_030_261_248.0);
}

#[test]
fn a_rank_takes_rows_of_most_tensors_and_columns_of_the_output_projections() {
    let sandbox = Sandbox::with(
        "ranks = 4\ndataset d { existing = \"*.safetensors\" }\nphase p { read = d | samples | shard(slices); replicas = 2 }",
    );
    let tensor = |shape: Value, offsets: [u64; 2]| json!({ "dtype": "U8", "shape": shape, "data_offsets": offsets });
    let header = json!({
        "l.q_proj.weight": tensor(json!([4, 10]), [0, 40]),
        "l.down_proj.weight": tensor(json!([3, 10]), [40, 70]),
        "l.norm.weight": tensor(json!([10]), [70, 80]),
    });
    let header = header.to_string();
    sandbox.write("data/m.safetensors", [&(header.len() as u64).to_le_bytes(), header.as_bytes(), &[7; 80]].concat());
    for rank in [1, 3] {
        let ops = sandbox.run(&format!("plan w.wl --data data --ops --rank {rank}")).exits(0).lines();
        let range =
            |op: &Value| (op["offset"].as_u64().unwrap() - 8 - header.len() as u64, op["length"].as_u64().unwrap());
        assert_eq!(ops.iter().map(range).collect::<Vec<_>>(), [(20, 20), (45, 5), (55, 5), (65, 5), (70, 10)]);
    }
    assert_eq!(sandbox.json("exec w.wl --data data")["phases"][0]["bytes"], 2 * 90);
    let bundled = sandbox.json("exec std/inference/load_weights --data data --set weights.existing=*.safetensors");
    assert_eq!(bundled["phases"][1]["bytes"], 90);

    sandbox.write("data/m.bin", [1; 100]);
    sandbox.run("plan w.wl --data data --set d.existing=*.bin").exits(2);
    sandbox.run("plan w.wl --data data --set p.replicas=3").exits(2);
}
