//! Real DLIO configs and published results. They are third parties', so these tests run only where
//! `WLRUN_CORPUS` has them.

use std::path::PathBuf;

use serde_json::Value;

use crate::interop::dlio::figures;
use crate::support::sandbox::{Sandbox, assert_close, codes};

fn corpus() -> PathBuf {
    std::fs::canonicalize(std::env::var_os("WLRUN_CORPUS").expect("WLRUN_CORPUS names the corpus")).unwrap()
}

#[test]
#[ignore = "needs WLRUN_CORPUS"]
fn every_config_plans_as_its_import_does() {
    let (corpus, sandbox) = (corpus(), Sandbox::new());
    std::os::unix::fs::symlink(corpus.join("dlio"), sandbox.path("dlio")).unwrap();
    let configs = Vec::from_iter(sandbox.tree("dlio").into_keys().filter(|name| name.ends_with(".yaml")));
    assert!(!configs.is_empty());
    // DLIO reads the columns that the first three leave out, and trains on a dataset that the last one lacks.
    let unlike_dlio = ["v3.0/dlrm_b200", "v3.0/dlrm_mi355", "parquet_selective_read_example", "upstream/llama_1t"];
    for mut name in configs {
        if unlike_dlio.iter().any(|stem| name.ends_with(&format!("{stem}.yaml"))) {
            assert!(sandbox.run(&format!("import dlio/{name}")).exits(2).stderr.contains("not_carried"));
            name += " --approximate";
        }
        let imported = sandbox.run(&format!("import dlio/{name}")).exits(0);
        assert!(!imported.stderr.contains("unknown_key"), "{}", imported.stderr);
        sandbox.write("imported.wl", imported.stdout);
        assert_eq!(
            figures(sandbox.json(&format!("plan dlio/{name}"))),
            figures(sandbox.json("plan imported.wl")),
            "{name}"
        );
    }
}

#[test]
#[ignore = "needs WLRUN_CORPUS"]
fn the_official_configs_equal_the_bundled_workloads() {
    let (corpus, sandbox) = (corpus(), Sandbox::new());
    std::os::unix::fs::symlink(corpus.join("dlio"), sandbox.path("dlio")).unwrap();
    for name in sandbox.tree("dlio").into_keys() {
        let Some((edition, config)) = name.strip_prefix("mlperf-").and_then(|rest| rest.split_once('/')) else {
            continue;
        };
        if ["datagen", "dlrm", "flux", "example"].iter().all(|word| !config.contains(word)) {
            let lint: Value =
                sandbox.run(&format!("lint dlio/{name} --rules std/mlperf/{edition}/rules --format json")).json();
            let differences = ["forbidden_change", "outside_division", "no_reference"];
            assert!(codes(&lint["findings"]).iter().all(|code| !differences.contains(code)), "{name}: {lint}");
        }
    }
}

#[test]
#[ignore = "needs WLRUN_CORPUS"]
fn published_results_get_their_scores() {
    let (corpus, sandbox) = (corpus(), Sandbox::new());
    std::os::unix::fs::symlink(corpus.join("results"), sandbox.path("results")).unwrap();
    for (name, au, samples_per_second, mib_per_second) in [
        ("v1.0-micron-unet3d-h100", 0.902_729_16, 71.122_878, 9_943.636_527),
        ("v1.0-nutanix-cosmoflow-h100", 0.722_784_22, 4_116.809_647, 11_104.906_513),
        ("v3.0-alluxio-retinanet-b200", 0.931_365_73, 3_748.975_74, 1_154.668_768),
    ] {
        let lint = sandbox.json(&format!("lint results/{name} --rules std/mlperf/{}/rules", &name[..4]));
        assert_eq!((lint["verdict"].as_str(), lint["score"]["runs"].as_u64()), (Some("closed"), Some(5)));
        assert_close(&lint["score"]["au"], au);
        assert_close(&lint["score"]["samples_per_second"], samples_per_second);
        assert_close(&lint["score"]["bytes_per_second"], mib_per_second * f64::from(1 << 20));
    }
}
