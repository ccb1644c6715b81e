//! `wlrun compare`.

use serde_json::json;

use super::{SMALL, TRAINING};
use crate::support::sandbox::Sandbox;
use crate::support::simulation::assert_near;

#[test]
fn compare_gates_on_latency_and_on_unlike_sides() {
    let sandbox = Sandbox::with(
        "dataset data { format = raw; files = 64; file_size = 100 kB; storage.latency = 2 ms }
         phase p { read = data; batch = 1; workers = 8; compute = 10 ms }",
    );
    for command in [
        "simulate w.wl --out fast",
        "simulate w.wl --set data.storage.latency=4ms --out slow",
        "exec w.wl --out cold",
        "exec w.wl --set p.cache=keep --out cached",
    ] {
        sandbox.run(command).exits(0);
    }
    let compare = |sides: &str| sandbox.run(&format!("compare {sides} --max-regression 5% --format json"));
    compare("slow fast").exits(0);
    compare("cold cold").exits(0);
    let slower = compare("fast slow").exits(1).json();
    let regressed = slower["figures"].as_array().unwrap().iter().filter(|figure| figure["regressed"] == true);
    assert_eq!(regressed.map(|figure| &figure["name"]).collect::<Vec<_>>(), ["latency_p50", "latency_p99"]);
    assert_eq!(compare("cold fast").exits(1).json()["mismatch"], "only B is simulated");
    assert_eq!(compare("cached cold").exits(1).json()["mismatch"], "only A was served by a cache");
}

#[test]
fn compare_shows_what_differed_and_fails_on_a_regression() {
    let sandbox = Sandbox::with(TRAINING);
    sandbox.run("simulate w.wl --set ranks=20 --out a").exits(1);
    sandbox.run("simulate w.wl --set ranks=20 --set data.storage.bandwidth=800MB/s --out b").exits(1);
    insta::assert_snapshot!(sandbox.run("compare a b --max-regression 5%").exits(1).stdout);
    let comparison = sandbox.json("compare a b/result.json");
    assert_eq!(
        comparison["differences"],
        json!([{ "path": "data.storage.bandwidth", "a": "1 GB/s", "b": "800 MB/s" }])
    );
    assert_near(&comparison["figures"][1]["change"], -0.2, 0.01);
    sandbox.run("compare a b --max-regression 25%").exits(0);
    sandbox.run("compare b a --max-regression 0%").exits(0);
    assert!(sandbox.run("compare . a").exits(2).stderr.contains("differ in `data.storage.bandwidth`"));
    sandbox.run("compare a nothing").exits(2);
}

#[test]
fn compare_gives_the_spread_of_a_series() {
    let sandbox = Sandbox::with(SMALL);
    let series = sandbox.json("exec w.wl --runs 3 --out a");
    let mut rates: Vec<f64> =
        (0..3).map(|nth| series["results"][nth]["phases"][0]["bytes_per_second"].as_f64().unwrap()).collect();
    rates.sort_by(f64::total_cmp);
    let figures = sandbox.json("compare a a/run2")["figures"].take();
    let figure = figures.as_array().unwrap().iter().find(|figure| figure["name"] == "bytes_per_second").unwrap();
    assert_eq!([&figure["a"]["min"], &figure["a"]["max"]], [rates[0], rates[2]]);
    assert_eq!(figure["within_spread"], true);
}
