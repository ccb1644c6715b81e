//! The time to the first step, and the plan's lower bound on the time of a run.

use crate::support::sandbox::Sandbox;
use crate::support::simulation::{assert_near, simulated};

const DATA: &str = "ranks = 2; dataset data { format = raw; files = 40; file_size = 1 MiB }";

#[test]
fn the_first_step_counts_earlier_phases_and_no_pause() {
    let phases = "phase index { list = data }
        phase train { read = data | shard; batch = 4; compute = 1 s; epochs = 2; pause = 5 s
            phase eval { read = data | shard; batch = 4; compute = 1 s } }";
    let result = simulated("latency = 10 ms", &format!("{DATA}; {phases}"));
    // The listing takes two requests, and the batch four more.
    assert_near(&result["phases"][1]["seconds_to_first_step"], 0.060, 1e-3);
    assert!([0, 2].iter().all(|index| result["phases"][index]["seconds_to_first_step"].is_null()));
}

#[test]
fn both_reports_show_the_first_step() {
    let sandbox = Sandbox::in_memory(&format!(
        "{DATA}; phase wait {{ stat = data | take(1); think = 50 ms }}
        phase train {{ read = data | shard; batch = 4 }}"
    ));
    assert!(sandbox.run("exec w.wl --out out").exits(0).stdout.contains("first step"));
    let result: serde_json::Value = serde_json::from_slice(&sandbox.read("out/result.json")).unwrap();
    assert!(result["phases"][1]["seconds_to_first_step"].as_f64() > Some(0.05));
    assert!(String::from_utf8(sandbox.read("out/report.html")).unwrap().contains("Time to first step"));
}

/// Each case has the lower bound by arithmetic, and the seconds of its pauses, which a result leaves out.
#[test]
fn no_simulated_run_is_shorter_than_its_plan() {
    let train = "read = data | shuffle | shard; batch = 2; compute = 100 ms";
    let eval = "read = data | shard; batch = 4; compute = 10 ms";
    let members = "phase a { read = data | shard }; phase b { stat = data | shard }";
    let readers = "phase a { read = data | shard }; phase c { read = data | shard }";
    let cases = [
        (format!("phase p {{ {train}; epochs = 3 }}"), 3.0, 0.0),
        (format!("phase p {{ {train}; epochs = 3; pause = 2 s }}; phase q {{ {eval} }}"), 9.05, 6.0),
        (format!("phase p {{ {train}; epochs = 30; duration = 2 s; warmup = 1 s }}"), 3.0, 0.0),
        (format!("phase p {{ {train}; duration = 1 h }}"), 1.0, 0.0),
        (format!("phase p {{ {train}; epochs = unlimited; duration = 5 s }}"), 5.0, 0.0),
        (format!("phase p {{ {train}; preprocess = 1 s; workers = 4 }}"), 5.0, 0.0),
        (format!("phase p {{ {train}; phase q {{ {eval}; every = 5 steps }} }}"), 1.1, 0.0),
        (format!("phase p {{ {train}; phase q {{ {eval}; every = 5 steps; background = true }} }}"), 1.0, 0.0),
        ("phase p { read = data | shard; batch = 2; compute = uniform(1 s, 2 s) }".into(), 10.0, 0.0),
        ("phase p { read = data | shard; think = 1 s; workers = 2 }".into(), 10.0, 0.0),
        ("phase p { read = data | shuffle; rate = 8 MiB/s; epochs = 2 }".into(), 20.0, 0.0),
        ("phase p { read = data | shard; request = 512 KiB; rate = 20/s }".into(), 4.0, 0.0),
        (format!("phase p {{ each = [a, c]; batch = 2; compute = 1 s; epochs = 2; {readers} }}"), 20.0, 0.0),
        (format!("phase p {{ each = [a, b]; rate = 10/s; {members} }}"), 4.0, 0.0),
        (format!("phase p {{ each = [a, b]; think = 1 s; {members} }}"), 19.0, 0.0),
    ];
    for (phases, expected, pauses) in cases {
        let result = simulated("latency = 1 us", &format!("{DATA}; {phases}"));
        let planned = result["plan"]["min_seconds"].as_f64().unwrap();
        assert!((planned - expected).abs() < 1e-6, "{phases}: {planned}");
        let outer = result["phases"].as_array().unwrap().iter().filter(|phase| phase["parent"].is_null());
        let simulated = pauses + outer.map(|phase| phase["wall_seconds"].as_f64().unwrap()).sum::<f64>();
        assert!(planned <= simulated + 1e-6, "{phases}: {planned} > {simulated}");
    }
}

#[test]
fn the_bound_is_close_for_many_random_times_and_for_unequal_epochs() {
    let cases = [
        "read = data | blocks(4 KiB) | shard; batch = 1; compute = normal(10 ms, 2 ms)",
        "read = data | blocks(4 KiB) | shard; think = lognormal(10 ms, 5 ms)",
        "read = data | group(7) | shuffle | shard; batch = 1; compute = 10 ms; epochs = 12",
    ];
    for phase in cases {
        let result = simulated("latency = 1 us", &format!("{DATA}; phase p {{ {phase} }}"));
        let planned = result["plan"]["phases"][0]["min_seconds"].as_f64().unwrap();
        let simulated = result["phases"][0]["seconds"].as_f64().unwrap();
        assert!((0.9 * simulated..=simulated).contains(&planned), "{phase}: {planned} of {simulated}");
    }
}

#[test]
fn the_text_of_a_plan_has_the_time_of_each_phase_and_of_all() {
    let phases = "phase a { read = data | shard; think = 100 ms }; phase b { stat = data | shard; pause = 3 s }";
    let text = Sandbox::with(&format!("{DATA}; {phases}")).run("plan w.wl").exits(0).stdout;
    let times: Vec<&str> = text.lines().filter_map(|line| line.split("at least ").nth(1)).collect();
    assert_eq!(times, ["5 s", "2 s", "3 s"], "{text}");
}
