//! The examples in README and `docs`. `editors/test` follows the editors' own set-ups.

use crate::support::sandbox::Sandbox;

/// The declarations that the manual's `.wl` fragments refer to.
const CONTEXT: &str = r#"import "std/mlperf/v2.0/unet3d"
import "std/warehouse/rm1"
import "std/warehouse/rm2"
import "std/warehouse/rm3"
workload dlrm { dataset data { format = raw; file_size = 1 MB }; phase train { read = data; batch = 1; compute = 1 ms; min_au = 90% } }
"#;
const DATASETS: &str = "dataset data { format = raw; file_size = 1 MiB }; dataset entries extends data {}";
const TABLE: &str = "dataset table { format = parquet; files = 7; partitions = 7; column label { type = float32 }
    column dense { type = float32; count = 100 }; column sparse { type = int64; count = 100; length = 20 } }";
const SMALL: &str = "dataset data { format = raw; files = 96; file_size = 100 kB }
    phase train { read = data | shard; batch = 1; compute = 5 ms; min_au = 1% }";

/// Commands with these words take minutes, hundreds of GB or another machine. Only their arguments are checked.
const TOO_MUCH: [&str; 11] = [
    "--hosts",
    "max job/",
    "gen $W",
    "exec $W",
    "results/",
    "s3://",
    "probe",
    "exec std/warehouse",
    "exec std/io500",
    "exec std/inference",
    "exec std/mlperf/v3.0/kv_cache",
];

fn examples(language: &str) -> Vec<(String, String)> {
    let root = env!("CARGO_MANIFEST_DIR");
    let mut pages = Sandbox::new().tree(&format!("{root}/docs"));
    pages.insert("README.md".into(), include_bytes!("../../README.md").into());
    let blocks = |(page, bytes): (String, Vec<u8>)| {
        let (text, start) = (String::from_utf8(bytes).unwrap(), format!("```{language}\n"));
        Vec::from_iter(text.split(&start).skip(1).map(|rest| (page.clone(), rest.split("```").next().unwrap().into())))
    };
    pages.into_iter().filter(|(page, _)| page.ends_with(".md")).flat_map(blocks).collect()
}

#[test]
fn every_workload_checks() {
    let sandbox = Sandbox::new();
    for (page, text) in examples("wl") {
        let source = match text.split(' ').next().unwrap() {
            "dataset" => format!("workload w {{\n{text}}}"),
            "phase" => format!("workload w {{ {DATASETS}\n{text}}}"),
            "read" => format!("workload w {{ {TABLE}\nphase p {{ {text} }} }}"),
            "transform" => format!("workload w {{ {TABLE}\nphase p {{ read = table; decode = full; {text} }} }}"),
            _ => format!("{CONTEXT}{text}"),
        };
        sandbox.write("w.wl", source);
        let ran = sandbox.run("lint w.wl");
        assert_eq!(ran.status, Some(0), "{page}: {text}{}", ran.stderr);
    }
}

#[test]
fn every_command_runs() {
    let sandbox = Sandbox::with(SMALL);
    let first_workload = examples("wl").into_iter().find(|(page, _)| page == "getting-started.md").unwrap().1;
    sandbox
        .write("resnet.wl", first_workload.replace("115 kB, stdev: 10 kB", "1 kB, stdev: 100 B").replace("90%", "1%"));
    sandbox.write(
        "unet3d_h100.yaml",
        "framework: pytorch\ndataset: {format: npz, num_files_train: 168}\ntrain: {computation_time: 0.3}",
    );
    sandbox.write("job.fio", "[job]\nrw=read\nsize=1m");
    (0..64).for_each(|index| sandbox.write(&format!("imagenet/train/{index}.bin"), "a sample"));
    sandbox.shell("mkdir workloads; for f in train.wl in.wl workloads/w.wl; do cp w.wl $f; done").exits(0);
    let traces = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/traces");
    sandbox.shell(&format!("cp {traces}/full.strace.gz job.strace; cp -r {traces}/strace_ff logs")).exits(0);
    let (mut variables, mut count) = (String::new(), 0);
    for (page, line) in examples("sh").iter().flat_map(|(page, text)| text.lines().map(move |line| (page, line))) {
        if line.starts_with("W=") {
            variables = line.into();
        }
        let Some(arguments) = line.strip_prefix("wlrun ").or_else(|| Some(line.split_once(" wlrun ")?.1)) else {
            continue;
        };
        let arguments = arguments.split(" #").next().unwrap().replace("/mnt/test", "mnt").replace("/data/", "");
        let arguments = arguments.replace("/mnt/other", "imagenet/train").replace("/shared/job", "job");
        if arguments.contains("--out job") {
            sandbox.shell("rm -rf job").exits(0);
        }
        let arguments = match arguments.split_once(" > ~").map_or(&*arguments, |(command, _)| command) {
            command if TOO_MUCH.iter().any(|words| command.contains(words)) => {
                format!("{} --help", command.split(" > ").next().unwrap())
            }
            command if command.starts_with("record ") => {
                format!("{} -- cat imagenet/train/*", command.split(" -- ").next().unwrap())
            }
            "exec workload.wl" => "exec workload.wl --set train.min_au=1%".into(),
            command => command.replace("ranks=32", "ranks=4").replace("ranks=64", "ranks=4"),
        };
        sandbox.write("disk.wl", "storage disk { bandwidth = 1 GB/s }");
        let ran = sandbox.shell(&format!("{variables}\n\"$WLRUN\" {arguments}"));
        assert_eq!(ran.status, Some(0), "{page}: {line}\n{}", ran.stderr);
        count += 1;
    }
    assert!(count > 30, "only {count} commands were found");
}

#[test]
fn every_link_leads_somewhere() {
    let docs = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("docs");
    let pages = Sandbox::new().tree(docs.to_str().unwrap()).into_keys().filter(|name| name.ends_with(".md"));
    for page in pages.map(|name| docs.join(name)).chain([docs.join("../README.md")]) {
        let text = std::fs::read_to_string(&page).unwrap();
        for link in
            text.split("](").skip(1).map(|rest| rest.split(')').next().unwrap()).filter(|link| !link.contains("://"))
        {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let as_anchor = |line: &str| {
                line.trim_start_matches(['#', ' '])
                    .to_lowercase()
                    .replace(' ', "-")
                    .replace(|char: char| !char.is_alphanumeric() && !"-_".contains(char), "")
            };
            let has_heading =
                |text: String| text.lines().any(|line| line.starts_with('#') && as_anchor(line) == anchor);
            assert!(
                target.exists() && (anchor.is_empty() || std::fs::read_to_string(&target).is_ok_and(has_heading)),
                "{}: {link}",
                page.display()
            );
        }
    }
}
