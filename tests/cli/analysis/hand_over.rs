//! What a result says of the system, and the page of several workloads.

use crate::support::mpi::column;
use crate::support::sandbox::Sandbox;

fn page(sandbox: &Sandbox, arguments: &str) -> String {
    sandbox.run(&format!("report {arguments} --out -")).exits(0).stdout
}

fn headline(page: &str) -> &str {
    page.split_once("<h1").unwrap().1.split_once('>').unwrap().1.split_once("</h1>").unwrap().0
}

#[test]
fn a_result_records_its_mount_as_findmnt_shows_it() {
    let sandbox = Sandbox::in_memory("dataset data { format = raw; file_size = 1 kB }; phase p { read = data }");
    let result = sandbox.json("exec w.wl --label rack-7");
    let findmnt =
        sandbox.shell("findmnt --noheadings --raw --output FSTYPE,SOURCE,TARGET,OPTIONS --target . | tail -1");
    let recorded =
        ["file_system", "source", "mount_point", "mount_options"].map(|key| result["systems"][0][key].as_str());
    assert_eq!(recorded.map(Option::unwrap).join(" "), findmnt.exits(0).stdout.trim());
    assert_eq!(result["label"], "rack-7");
    assert!(result["preparation_seconds"].as_f64() > Some(0.0));
}

#[test]
fn the_page_of_several_workloads_leads_with_the_worst_news() {
    let sandbox = Sandbox::new();
    // An H100 on ResNet-50 needs 205 MB/s, so 10 GB/s feeds 48 in full and 64 to 76%.
    sandbox.write("array.wl", "storage array { bandwidth = 10 GB/s }");
    let resnet = "simulate std/mlperf/v2.0/resnet50 --storage array.wl --set data.files=20000";
    sandbox.run(&format!("{resnet} --set ranks=48 --out all/fed")).exits(0);
    sandbox.run(&format!("{resnet} --set ranks=64 --out starved")).exits(1);
    sandbox.run("simulate std/io500/ior_easy --storage array.wl --out all/ior").exits(0);
    for arguments in ["all/fed all/ior", "all"] {
        assert_eq!(headline(&page(&sandbox, arguments)), "The simulated storage feeds 48 H100s on ResNet-50.");
    }
    let all = page(&sandbox, "all/fed all/ior starved");
    assert_eq!(headline(&all), "The simulated storage does not feed 64 H100s on ResNet-50.");
    assert!(all.contains("feeds 48 H100s") && all.contains("Workload ior_easy"));
    assert!(page(&sandbox, "all/fed starved").contains("a comparison"));
}

#[test]
fn the_acceptance_suite_grows_with_its_ranks() {
    let sandbox = Sandbox::new();
    let bytes = |ranks: u64| {
        column(&sandbox.json(&format!("plan std/acceptance --set ranks={ranks}"))["phases"], "bytes_per_epoch")
    };
    assert_eq!([&bytes(1)[0], &bytes(8)[0]], [16 * 1251 * 114_660_u64, 8 * 16 * 1251 * 114_660]);
    sandbox.write("array.wl", "storage array { bandwidth = 10 GB/s; latency = 1 ms }");
    sandbox.run("plan std/acceptance --set scale=0.01 --set ranks=3").exits(0);
    sandbox.run("simulate std/acceptance --storage array.wl --set ranks=8 --out out").exits(0);
    let page = String::from_utf8(sandbox.read("out/report.html")).unwrap();
    assert_eq!(headline(&page), "The simulated storage feeds 8 H100s on ResNet-50.");
    assert!(["files/s", "operations/s", "saves 4 GB in", "ready in"].iter().all(|words| page.contains(words)));
}
