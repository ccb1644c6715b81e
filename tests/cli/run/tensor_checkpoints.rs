//! Checkpoints as PyTorch makes them: who loads what, the requests around each tensor, staging, and syncs.

use serde_json::Value;

use crate::support::sandbox::{Sandbox, assert_close, codes, engines};

const TINY: &str = "layers = 2; hidden = 128; ffn = 256; heads = 4; kv_heads = 2; vocab = 1000";
/// Two embeddings and a norm, and in each layer two norms, four attention matrices and three feed-forward matrices.
const TINY_PARAMETERS: u64 = 2 * 128_000 + 128 + 2 * (2 * 128 + 128 * (128 + 64 + 64 + 128) + 3 * 128 * 256);

fn saving(ranks: u64, model: &str) -> Sandbox {
    Sandbox::with(&format!(
        "ranks = {ranks}\nmodel m {{ {model} }}\nphase save {{ save = m }}\nphase load {{ load = m; decode = verify }}"
    ))
}

fn bytes(result: &Value) -> [u64; 2] {
    [0, 1].map(|phase| result["phases"][phase]["bytes"].as_u64().unwrap())
}

#[test]
fn every_replica_loads_the_state_that_it_needs() {
    for layout in ["flat", "torch_save", "distributed"] {
        let sandbox = saving(2, &format!("size = 1 MB; layout = {layout}"));
        assert_eq!(bytes(&sandbox.json("exec w.wl")), [1_000_000, 2_000_000], "{layout}");
        assert_eq!(bytes(&sandbox.json("exec w.wl --set load.readers=writers")), [1_000_000; 2], "{layout}");
        // Four replicas hold 2 B of weights and 12 B of the optimizer for each parameter.
        for (zero, loaded) in [(0, 4 * 14), (1, 4 * 2 + 12), (3, 14)] {
            let sandbox =
                saving(8, &format!("parameters = 48_000; tensor_parallel = 2; zero = {zero}; layout = {layout}"));
            for result in [sandbox.json("exec w.wl"), sandbox.simulate("w.wl")] {
                assert_eq!(bytes(&result), [48_000 * 14, 48_000 * loaded], "{layout}, ZeRO {zero}");
            }
        }
    }
}

#[test]
fn checkpoints_made_of_tensors_verify_with_every_engine() {
    for layout in ["torch_save", "distributed"] {
        let sandbox = saving(4, &format!("{TINY}; pipeline_parallel = 2; zero = 1; layout = {layout}; keep = 1"));
        for engine in engines() {
            let result = sandbox.json(&format!("exec w.wl --engine {engine} --set save.epochs=2 --set load.workers=2"));
            assert_eq!(bytes(&result), [2 * 14 * TINY_PARAMETERS, (2 * 2 + 12) * TINY_PARAMETERS]);
        }
        sandbox.run("clean w.wl").exits(0);
        assert!(!sandbox.path("wl-data/w/m").exists());
    }
}

/// The expected requests are from `strace` on PyTorch 2.13.
#[test]
fn a_shard_takes_three_writes_and_twelve_reads() {
    let sandbox = saving(1, "parameters = 300 * 524_288; optimizer = none; layout = distributed");
    let requests = |phase: &str, count: u64| -> Vec<(u64, u64)> {
        let ops = sandbox.run(&format!("plan w.wl --ops --phase {phase} --limit {count}")).exits(0).lines();
        ops.iter().map(|op| (op["offset"].as_u64().unwrap(), op["length"].as_u64().unwrap())).collect()
    };
    assert_eq!(requests("save", 4), [(0, 704), (704, 1_048_576), (1_049_280, 873), (1_050_153, 704)]);
    let small_reads = [0, 0, 1_046_057, 1_050_131, 1_050_111, 1_050_055, 1_049_592, 1_049_426, 1_049_296, 240, 0];
    let loaded = requests("load", 13);
    assert_eq!(loaded[1..12], small_reads.map(|offset| (offset, 4096)));
    assert_eq!(loaded[12], (4096, 1_045_184));
}

#[test]
fn a_distributed_checkpoint_is_committed_by_a_rename_after_all_syncs() {
    let sandbox = saving(2, &format!("{TINY}; layout = distributed"));
    let traced = "strace -f -y -e trace=fsync,rename,renameat,renameat2 -o trace \"$WLRUN\" exec w.wl --engine threads";
    sandbox.shell(traced).exits(0);
    let trace = String::from_utf8(sandbox.read("trace")).unwrap();
    let places =
        ["__0_0.distcp>", "__1_0.distcp>", ".metadata.tmp>", "000000/.metadata\""].map(|name| trace.find(name));
    assert!(
        places[0].is_some() && places[1].is_some() && places[0].max(places[1]) < places[2] && places[2] < places[3],
        "{trace}"
    );

    // A save that is killed before its rename leaves a draft, which is wlrun's. Someone else's file is not.
    let folder = sandbox.path("wl-data/w/m/000000");
    std::fs::rename(folder.join(".metadata"), folder.join(".metadata.tmp")).unwrap();
    assert!(sandbox.json("exec w.wl")["phases"][0]["commit_seconds"].as_f64() > Some(0.0));
    assert!(!folder.join(".metadata.tmp").exists());
    sandbox.write("wl-data/w/m/000000/.metadata.tmp", "my notes on this checkpoint");
    assert_eq!(codes(&sandbox.run("exec w.wl --format json").json()["errors"]), ["foreign_folder"]);
    assert_eq!(sandbox.read("wl-data/w/m/000000/.metadata.tmp"), b"my notes on this checkpoint");
}

#[test]
fn other_ranks_read_each_overlapping_shard_whole() {
    for layout in ["flat", "torch_save", "distributed"] {
        let sandbox = saving(4, &format!("size = 1_200_000 B; zero = 3; layout = {layout}"));
        sandbox.json("exec w.wl --phase save");
        // Each third of the state overlaps two quarters, and each eighth lies in one quarter.
        for (ranks, quarters) in [(1, 4), (2, 4), (3, 6), (8, 8)] {
            let result = sandbox.json(&format!("exec w.wl --phase load --set ranks={ranks}"));
            assert_eq!(bytes(&result)[1], quarters * 300_000, "{layout} on {ranks}");
        }
        // A save on other ranks would mix two layouts in one directory.
        assert_eq!(
            codes(&sandbox.run("exec w.wl --set ranks=2 --format json").json()["errors"]),
            ["different_dataset"]
        );
    }
}

#[test]
fn a_background_save_first_stalls_training_for_staging() {
    let sandbox = Sandbox::with(
        "dataset d { format = raw; files = 100; file_size = 1 kB }
        model m { size = 16 GB }
        phase train {
          read = d; batch = 1; compute = 1 min
          phase save { save = m; every = 30 min; background = true; request = 1 GiB }
        }",
    );
    let stall = |sets: &str| sandbox.simulate(&format!("w.wl {sets}"))["phases"][1]["stall_seconds"].clone();
    assert_eq!(sandbox.json("plan w.wl")["phases"][1]["epochs"], 3);
    assert_close(&stall(""), 3.0 * 16.0 / 32.0);
    assert_close(&stall("--set train.save.staging=8GB/s"), 3.0 * 2.0);
    assert_eq!(stall("--set train.save.staging=instant"), 0.0);
    assert!(sandbox.run("plan w.wl --set train.compute=none").exits(2).stderr.contains("take no time to count"));
}

/// The counts are the ones that the models' files of weights have, less their biases and the norms of their heads.
#[test]
fn a_hugging_face_config_gives_the_published_parameters() {
    let sandbox = Sandbox::new();
    sandbox.write("w.wl", "import \"config.json\"\nworkload w { model m extends config {}; phase save { save = m } }");
    let common = r#""rms_norm_eps": 1e-5, "torch_dtype": "bfloat16""#;
    let llama_3b = r#""num_hidden_layers": 28, "hidden_size": 3072, "intermediate_size": 8192, "num_attention_heads": 24,
        "num_key_value_heads": 8, "vocab_size": 128256, "tie_word_embeddings": true"#;
    let mixtral = r#""num_hidden_layers": 32, "hidden_size": 4096, "intermediate_size": 14336, "num_attention_heads": 32,
        "num_key_value_heads": 8, "vocab_size": 32000, "num_local_experts": 8"#;
    let qwen_moe = r#""num_hidden_layers": 48, "hidden_size": 2048, "intermediate_size": 6144, "num_attention_heads": 32,
        "num_key_value_heads": 4, "vocab_size": 151936, "num_experts": 128, "moe_intermediate_size": 768, "head_dim": 128,
        "mlp_only_layers": []"#;
    for (config, parameters) in
        [(llama_3b, 3_212_749_824_u64), (mixtral, 46_702_792_704), (qwen_moe, 30_532_122_624 - 48 * 256)]
    {
        sandbox.write("config.json", format!("\u{feff}{{{common}, {config}}}\r\n"));
        let model = &sandbox.json("plan w.wl --set m.layout=distributed")["models"][0];
        assert_eq!([&model["parameters"], &model["bytes"]], [parameters, 14 * parameters]);
    }
    assert!(sandbox.run("import config.json").exits(0).stdout.contains("  experts = 128\n"));
    for (config, reason) in [
        (r#"{"n_layer": 12}"#.to_string(), "no Hugging Face config"),
        (format!(r#"{{{common}, {mixtral}, "kv_lora_rank": 512}}"#), "`kv_lora_rank`"),
        (format!("{{{common}}}"), "`num_hidden_layers`"),
        ("{".into(), "not JSON"),
    ] {
        sandbox.write("config.json", config);
        let error = sandbox.run("plan w.wl").exits(2).stderr;
        assert!(error.split_whitespace().collect::<Vec<_>>().join(" ").replace("│ ", "").contains(reason), "{error}");
    }
}

#[test]
fn a_save_reports_its_syncs_and_charts_bytes_until_they_are_durable() {
    let sandbox = saving(1, "size = 4 MB");
    // Each sync takes 300 ms longer, while the writes take a few milliseconds.
    let slowed = "strace -f -o /dev/null -e trace=fsync -e inject=fsync:delay_exit=300000";
    let ran = sandbox.shell(&format!("{slowed} \"$WLRUN\" exec w.wl --phase save --engine threads --format json"));
    let save = &ran.exits(0).json()["phases"][0];
    assert!(save["sync_seconds"].as_f64() >= Some(0.3) && save["sync_latency"]["max"].as_f64() >= Some(0.29), "{save}");
    let bins: Vec<u64> =
        save["timeline"]["bytes"].as_array().unwrap().iter().map(|bin| bin.as_u64().unwrap()).collect();
    assert_eq!(bins.iter().sum::<u64>(), 4_000_000);
    let fastest = *bins.iter().max().unwrap() as f64 / save["timeline"]["seconds_each"].as_f64().unwrap();
    assert!(fastest <= 4e6 / 0.29, "{fastest}");
}
