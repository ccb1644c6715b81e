//! Past a limit, the refusal comes within 20 s of the processor's time and 500 MB.

use crate::support::sandbox::Sandbox;

fn lines(count: usize, line: impl Fn(usize, usize) -> String) -> String {
    (1..=count).map(|nth| line(nth, nth - 1) + "\n").collect()
}

#[test]
fn small_inputs_cannot_take_much() {
    let using = |lets: String, value: &str| {
        format!("{lets}workload w {{ ranks = count([{value}]); dataset d {{ format = raw; file_size = 1 B }} }}")
    };
    let doubled = |first: &str, double: &str| {
        using(
            format!("let v0 = {first}\n")
                + &lines(60, |n, m| format!("let v{n} = {}", double.replace('@', &format!("v{m}")))),
            "v60",
        )
    };
    let phases = |body: String| format!("workload w {{ dataset d {{ format = raw; file_size = 1 B }}\n{body} }}");
    let aliases = |first: String, ten: &dyn Fn(usize) -> String| {
        format!("framework: pytorch\nv0: &v0 {first}\n") + &lines(9, |n, m| format!("v{n}: &v{n} {}", ten(m)))
    };
    let cases = [
        ("w.wl", "#".repeat(2 << 20), "1 MiB"),
        ("w.wl", using(String::new(), &format!("{}1{}", "(".repeat(100_000), ")".repeat(100_000))), "nest"),
        ("w.wl", using(String::new(), &"match ".repeat(100_000)), ""),
        ("w.wl", using(String::new(), &format!("1{}", " + 1".repeat(100_000))), "200"),
        ("w.wl", using("let v0 = 1\n".to_string() + &lines(5000, |n, m| format!("let v{n} = v{m}")), "v5000"), "256"),
        ("w.wl", doubled("\"x\"", "\"{@}{@}\""), "65"),
        ("w.wl", doubled("1", "[@, @]"), "10000"),
        ("w.wl", doubled("1", "record(a: @, b: @)"), "10000"),
        ("w.wl", using(lines(2000, |_, _| "import \"w\"".into()), "1"), "imports"),
        ("w.wl", using("import \"f1\"\n".into(), "1"), "files"),
        ("w.wl", phases("phase train { read = d; phase eval extends train {} }".into()), "nest"),
        (
            "w.wl",
            phases(
                "phase p0 { read = d }\n".to_string()
                    + &lines(40, |n, m| {
                        format!("phase p{n} {{ phase a extends p{m} {{}}; phase b extends p{m} {{}} }}")
                    }),
            ),
            "nest",
        ),
        ("w.yaml", format!("framework: {}", "[".repeat(100_000)), ""),
        ("w.yaml", aliases("x".repeat(20_000), &|m| format!("[{}]", format!("*v{m}, ").repeat(10))), "values"),
        ("w.yaml", format!("framework: pytorch\n{}", lines(50_000, |n, _| format!("k{n}: 1"))), "keys"),
        ("w.wl", phases("ranks = 16_777_216; model m { size = 1 PB; zero = 3 }; phase p { save = m }".into()), "2^22"),
        (
            "w.wl",
            phases(
                "ranks = 16_777_216; dataset e { format = npy; files = 2e7; samples_per_file = 3; sample_size = 1 kB }
                phase p { read = e | samples | group(7) | shard }"
                    .into(),
            ),
            "524288",
        ),
        ("w.wl", phases("dataset e { format = hdf5; shape = [1701, 1701]; type = int64; samples_per_file = 99; samples_per_chunk = 99; chunk_shape = [1700, 1700] }".into()), "1 GiB"),
        ("w.fio", format!("[global]\nsize=1m\n{}", "[a]\n".repeat(100_000)), "jobs"),
    ];
    let sandbox = Sandbox::new();
    (1..1100).for_each(|nth| sandbox.write(&format!("f{nth}.wl"), format!("import \"f{}\"", nth + 1)));
    for (name, text, cause) in cases {
        sandbox.write(name, &text);
        let command = if name == "w.fio" { "import" } else { "plan" };
        let ran = sandbox
            .shell(&format!("ulimit -t 20; ulimit -d 500000; \"$WLRUN\" {command} {name} --format json 2>/dev/null"));
        assert_eq!(ran.status, Some(2), "{}", &text[..100]);
        let errors = ran.json()["errors"].take();
        let mut messages =
            errors.as_array().unwrap().iter().map(|error| error["message"].as_str().unwrap().replace(',', ""));
        assert!(messages.any(|message| message.contains(cause)), "{cause}: {}", errors[0]);
    }
}

#[test]
fn shuffled_samples_whose_index_outgrows_the_memory_are_refused() {
    let sandbox = Sandbox::with(
        "dataset data { format = tfrecord; files = 1e6; samples_per_file = 1e6; sample_size = uniform(10 B, 30 B) }
         phase p { read = data | samples | shuffle }",
    );
    assert!(sandbox.run("exec w.wl").exits(2).stderr.contains("the index of `data` needs 24 TB"));
}
