//! Hydra's overrides of a DLIO config. The expected values are those that Hydra composes.

use crate::support::dlio_trees::{RESNET50, RETINANET};
use crate::support::sandbox::{Ran, Sandbox};

/// Runs a command on `config`, with each of `words` as one argument.
fn run(command: &str, config: &str, words: &[&str]) -> Ran {
    let sandbox = Sandbox::new();
    sandbox.write("c.yaml", config);
    let words: Vec<_> = words.iter().map(|word| format!("'{word}'")).collect();
    sandbox.shell(&format!("\"$WLRUN\" {command} c.yaml {}", words.join(" ")))
}

fn imported(words: &[&str]) -> String {
    run("import", RETINANET, words).exits(0).stdout
}

#[test]
fn a_dictionary_merges_into_a_dictionary() {
    let expected = imported(&["++workload.reader.batch_size=2", "++workload.reader.read_threads=1"]);
    assert!(["batch = 2\n", "workers = 1\n", "shuffle"].iter().all(|text| expected.contains(text)), "{expected}");
    for word in [
        "++workload.reader={batch_size:2,read_threads:1}",
        "+workload.reader={ batch_size : 2 , read_threads: 1 }",
        "++workload={reader:{batch_size:2,read_threads:1}}",
    ] {
        assert_eq!(imported(&[word]), expected, "{word}");
    }
}

#[test]
fn a_dictionary_and_a_plain_value_replace_each_other() {
    let time = "++workload.train.computation_time";
    let normal = format!("{time}={{mean:0.05,stdev:0.01}}");
    assert!(imported(&[&normal]).contains("compute = normal(50 ms, stdev: 10 ms)\n"));
    assert!(imported(&[&normal, &format!("{time}={{mean:0.07}}")]).contains("normal(70 ms, stdev: 10 ms)"));
    assert!(imported(&[&normal, &format!("{time}_stdev=0.02")]).contains("normal(50 ms, stdev: 20 ms)"));
    assert!(imported(&[&normal, &format!("{time}=0.07")]).contains("compute = 70 ms\n"));
    assert!(!imported(&[&format!("{time}={{}}")]).contains("compute"));
    for rest in ["={stdev:0.01}", ".stdev=0.01", "={maen:0.05}"] {
        assert!(run("import", RETINANET, &[&format!("{time}{rest}")]).exits(2).stderr.contains("needs `mean`"));
    }
}

#[test]
fn an_unknown_key_of_a_time_gets_a_warning() {
    for time in ["train.computation_time", "reader.preprocess_time", "evaluation.eval_time"] {
        let shown = run("plan", RETINANET, &[&format!("++workload.{time}={{mean:0.05,stddev:0.01}}")]).exits(0).stderr;
        assert!(shown.contains("unknown_key") && shown.contains(&format!("did you mean `{time}.stdev`")), "{shown}");
    }
}

#[test]
fn texts_follow_hydras_grammar() {
    for (value, folder) in [
        (r"a\,b\=c", "a,b=c"),
        (r#""a, b""#, "a, b"),
        ("a: b", "a: b"),
        ("@a", "@a"),
        ("${workload.model.name}", "retinanet"),
    ] {
        let text = imported(&[&format!("++workload.dataset.data_folder={value}")]);
        assert!(text.contains(&format!("\"{folder}/train\"")), "{text}");
    }
    let deep = "[".repeat(1000);
    for (value, named) in [
        ("1,2", "sweep"),
        ("range(1,4)", "functions"),
        ("{a}", "KEY:VALUE"),
        ("{a:1", "expected `,` or `}`"),
        ("[1,]", "expected a value"),
        ("[1]2", "the end"),
        ("\"é", "never closed"),
        ("${a", "never closed"),
        (&deep, "nest"),
    ] {
        let shown = run("import", RETINANET, &[&format!("++workload.reader.batch_size={value}")]).exits(2).stderr;
        assert!(shown.contains(named), "{shown}");
    }
}

#[test]
fn a_compression_that_dlio_never_applies_gets_a_note() {
    for format in ["tfrecord", "npz", "npy"] {
        let format = format!("++workload.dataset.format={format}");
        let ran = run("import", RESNET50, &[&format, "++workload.dataset.compression=gzip"]).exits(0);
        assert!(ran.stderr.contains("never compresses") && !ran.stdout.contains("compression"), "{}", ran.stderr);
    }
}

#[test]
fn an_evaluation_without_files_names_the_key() {
    let evaluates = "++workload.workflow.evaluation=True";
    assert!(run("plan", RETINANET, &[evaluates]).exits(2).stderr.contains("`dataset.num_files_eval` is not set"));
    let none = [evaluates, "++workload.dataset.num_files_eval=0"];
    assert!(run("plan", RETINANET, &none).exits(2).stderr.contains("`dataset.num_files_eval` is 0"));
    run("plan", RETINANET, &[evaluates, "--set", "eval_data.files=4"]).exits(0);
}

#[test]
fn fewer_files_than_ranks_are_a_difference() {
    let two = "++workload.dataset.num_files_train=2";
    let few_for_eval = "++workload={workflow:{evaluation:true},dataset:{num_files_eval:2}}";
    for (word, key) in [(two, "num_files_train"), (few_for_eval, "num_files_eval")] {
        let shown = run("plan", RESNET50, &[word, "--set", "ranks=3"]).exits(2).stderr;
        assert!(shown.contains("reads every file") && shown.contains(&format!("make `dataset.{key}`")), "{shown}");
    }
    run("plan", RESNET50, &[two, "--set", "ranks=2"]).exits(0);
    let plan = run("plan --format json --approximate", RESNET50, &[two, "--set", "ranks=3"]).exits(0).json();
    assert_eq!(plan["phases"][0]["steps_per_epoch"], 2 * 1251 / 3 / 400);
    let swept = run("sweep --vary ranks=2,3 --out out", RESNET50, &[two]).exits(2).stderr;
    assert!(swept.contains("fewer files than ranks"), "{swept}");
}
