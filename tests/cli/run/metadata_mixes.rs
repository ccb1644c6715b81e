//! Metadata verbs as members of a `mix` or an `each`.

use serde_json::Value;

use crate::support::sandbox::{Sandbox, assert_close, engines};

const DATASETS: &str = "ranks = 2; dataset dirs { directories = 400 }
    dataset data { format = raw; files = 400; folders = 4; file_size = 0 }";

fn of_members(result: &Value, key: &str) -> Vec<u64> {
    result["phases"].as_array().unwrap()[1..].iter().map(|phase| phase[key].as_u64().unwrap()).collect()
}

fn names(sandbox: &Sandbox, dataset: &str) -> Vec<String> {
    let found = sandbox.shell(&format!("cd wl-data/{dataset} && find . -name '0000*' | sort")).exits(0).stdout;
    found.lines().map(|path| path.rsplit('/').next().unwrap().into()).collect()
}

#[test]
fn a_mix_of_all_metadata_verbs_counts_one_operation_for_each_turn() {
    let sandbox = Sandbox::with(&format!(
        "{DATASETS}; phase p {{
           mix = [make, drop, move, look, index]; workers = 4
           phase make {{ share = 20%; mkdir = dirs | shard }}
           phase drop {{ share = 10%; delete = dirs | shard }}
           phase move {{ share = 10%; rename = data | take(200) | shard }}
           phase look {{ share = 50%; stat = data | skip(200) | draw(500) }}
           phase index {{ share = 10%; list = data | skip(1) | draw(100) }}
         }}"
    ));
    let expected = [400, 200, 200, 1000, 200];
    let runs = engines().iter().map(|engine| sandbox.json(&format!("exec w.wl --engine {engine}")));
    for result in runs.chain([sandbox.simulate("w.wl")]) {
        assert_eq!(of_members(&result, "requests"), expected);
        let mix = &result["phases"][0];
        assert_close(&mix["requests_per_second"], 2000.0 / mix["seconds"].as_f64().unwrap());
    }
    assert_eq!(of_members(&sandbox.json("plan w.wl"), "requests_per_epoch"), expected);
    assert_eq!(names(&sandbox, "w/dirs"), Vec::from_iter((200..400).map(|index| format!("{index:08}"))));
    assert!(names(&sandbox, "w/data").iter().all(|name| name.ends_with(".bin")));
}

#[test]
fn a_turn_goes_on_with_the_name_that_it_has_just_given() {
    for (create, dataset) in [("mkdir", "dirs"), ("write", "data")] {
        let sandbox = Sandbox::with(&format!(
            "{DATASETS}; phase p {{
               each = [make, move, look, drop]; workers = 3; epochs = 2
               phase make {{ {create} = {dataset} | take(20) | shard }}
               phase move {{ rename = {dataset} | take(20) | shard }}
               phase look {{ stat = {dataset} | take(20) | shard }}
               phase drop {{ delete = {dataset} | take(20) | shard }}
             }}"
        ));
        assert_eq!(of_members(&sandbox.json("exec w.wl"), "requests"), [40; 4]);
        assert!(names(&sandbox, &format!("w/{dataset}")).is_empty());
    }
}

#[test]
fn warps_mixed_test_keeps_its_shares_until_its_time_is_up() {
    let sandbox = Sandbox::new();
    let flags = "std/warp/mixed --set objects=30 --set object_size=8KiB --set time=300ms --set concurrent=4";
    // The second run must not count or keep the objects that the first one left.
    for _ in 0..2 {
        let result = sandbox.json(&format!("exec {flags}"));
        assert_eq!(result["phases"][0]["status"], "capped");
        let done = of_members(&result, "requests");
        let all: u64 = done.iter().sum();
        for (count, share) in done.iter().zip([0.45, 0.30, 0.15, 0.10]) {
            // The deadline may stop each of the 4 workers in a turn.
            assert!((*count as f64 - share * all as f64).abs() <= 5.0, "{done:?}");
        }
        assert!(names(&sandbox, "warp_mixed/added").len().abs_diff((done[2] - done[3]) as usize) <= 4);
    }
}

#[test]
fn members_that_could_get_in_each_others_way_are_refused() {
    for (first, second, epochs, cause) in [
        ("rename = data | shard", "stat = data", 1, "`a` may rename"),
        ("delete = data | shard", "write = data | shard", 1, "before `b` has created them"),
        ("mkdir = dirs | shard", "stat = dirs", 1, "`b` may need a directory"),
        ("mkdir = dirs | shard", "stat = data", 2, "can be created only once"),
        ("mkdir = data | tree | shard", "stat = dirs", 1, "`tree` does not apply to a member"),
    ] {
        let members = format!("phase a {{ share = 50%; {first} }}; phase b {{ share = 50%; {second} }}");
        let sandbox = Sandbox::with(&format!("{DATASETS}; phase p {{ mix = [a, b]; epochs = {epochs}; {members} }}"));
        let ran = sandbox.run("plan w.wl").exits(2);
        assert!(ran.stderr.contains(cause), "{first}: {}", ran.stderr);
    }
}
